"""A program that loads Surecall's libraries once, and forks a `surecall` command for each request.

Loading them is most of the CPU that a command costs. `forked.py` is the other end.
"""

import gc
import json
import os
import pkgutil
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

LIBRARIES = ("alembic.command", "google.genai", "psycopg", "sqlalchemy.dialects.postgresql", "uvicorn")
NOT_PRELOADED = ("__main__", "migrations", "mcp", "testing")


def preload(package="surecall"):
    for module in pkgutil.iter_modules(import_module(package).__path__):
        if module.name not in NOT_PRELOADED:
            (preload if module.ispkg else import_module)(f"{package}.{module.name}")


def serve(requests):
    """Returns in each new process, with its request, and in this one with None at the end."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return fork_and_watch(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    with suppress(ChildProcessError):
        while True:
            os.wait()


def fork_and_watch(line, *streams):
    """Only a parent learns how a process ended, so each command has one that passes this on."""
    with socket.socket(fileno=line) as caller:
        request = json.load(caller.makefile())
        if (pid := os.fork()) == 0:
            os.setpgid(0, request["group"])
            caller.sendall(os.getpid().to_bytes(4))
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            return request
        for stream in streams:
            os.close(stream)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(OSError):
            caller.sendall(status.to_bytes(4, signed=True))
    os._exit(0)


def become(request):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Also under nohup.
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["command"]
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    # The old ones remember what they knew of the old descriptors.
    for number, (name, mode) in enumerate([("stdin", "r"), ("stdout", "w"), ("stderr", "w")]):
        old = getattr(sys, name)
        buffering = 1 if old is sys.stderr else -1
        setattr(sys, name, os.fdopen(number, mode, buffering, old.encoding, old.errors, "\n", closefd=False))


if __name__ == "__main__":
    from temporalio.worker._worker import load_default_build_id

    from surecall.cli import main

    preload()
    for library in LIBRARIES:
        import_module(library)
    load_default_build_id()  # It reads every module.
    gc.freeze()
    if request := serve(socket.socket(fileno=int(sys.argv[1]))):
        become(request)
        main()
