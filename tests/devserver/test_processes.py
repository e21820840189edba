import os
import signal
import subprocess
import sys
import time

import pytest

from surecall import ConfigurationError
from surecall.devserver.processes import Child, is_free

PARENT = """
import signal, sys, time
from pathlib import Path
from surecall.testing import PostgresServer, TemporalServer
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
servers = [TemporalServer().start(), PostgresServer(Path(sys.argv[1])).start()]
try:
    print(*(server.port for server in servers), flush=True)
    time.sleep(600)
except KeyboardInterrupt:
    print(len(servers[1].create_database()) > 0, flush=True)
    time.sleep(600)
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_servers_survive_ctrl_c_but_not_their_parent(tmp_path):
    with Child([sys.executable, "-c", PARENT, tmp_path], stdout=subprocess.PIPE, text=True) as parent:
        with parent.process.stdout as output:
            ports = [int(port) for port in output.readline().split()]
            os.killpg(os.getpgid(parent.pid), signal.SIGINT)
            assert output.readline() == "True\n"
        assert [is_free(port) for port in ports] == [False, False]
        parent.kill()
    eventually(lambda: all(map(is_free, ports)))


def test_stop_kills_a_child_that_ignores_it_and_the_childs_own_children():
    child = Child(["sh", "-c", "trap '' TERM; sleep 600 & echo ready; wait"], stdout=subprocess.PIPE)
    with child.process.stdout as output:
        assert output.readline() == b"ready\n"
        assert child.stop(grace=0.05) == -signal.SIGKILL
        assert output.read() == b""  # Ends only when `sleep` has let go of the pipe.


def test_a_child_that_dies_while_starting_is_reported_with_its_output(tmp_path):
    child = Child(["sh", "-c", "echo disk full; exit 3"], log=tmp_path / "log")
    with pytest.raises(ConfigurationError, match=r"(?s)Thing exited with status 3.*disk full"):
        child.wait_until(lambda: False, "Thing")
