"""What a pre-forking server does. It ends with an iterator open."""

import atexit
import os
import secrets
import sys
import threading
from itertools import islice

from surecall import ConfigurationError, Principal, connect_blocking

client = connect_blocking()
atexit.register(client.close)
chat = client.conversation("support", secrets.token_hex(6), principal=Principal(tenant="acme", user="u1"))
print(threading.active_count(), "thread")


def in_child(work):
    sys.stdout.flush()
    if not (child := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0


def use_what_the_parent_made():
    print(chat.send("late child").text)
    try:
        next(events)
    except ConfigurationError as error:
        print(error)


in_child(lambda: print(chat.send("early child").text))
print(chat.send("parent").text)
events = chat.events()
next(events)
in_child(use_what_the_parent_made)
print(chat.send("parent again").text)
print(len(list(islice((event for event in events if event.type == "turn"), 4))), "turns")
