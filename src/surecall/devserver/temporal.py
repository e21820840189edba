"""The real Temporal development server, as a child process."""

import os
import signal
import socket
import subprocess
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.errordetails.v1 import NotFoundFailure
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionRequest
from temporalio.service import ConnectConfig, RPCError, ServiceClient

from surecall.devserver.binaries import run_blocking, temporal_binary
from surecall.devserver.processes import LOOPBACK, Child, free_port, require_free

NAMESPACE = "default"

# Without these the server waits about 50 ms at each hop between a workflow and its activities.
_SETTINGS = ("history.transferProcessorMaxPollRPS=2000", "system.enableActivityEagerExecution=true")
_FOR_TESTS = (
    # The server otherwise rounds every short timer and retry up to about a second.
    'history.timerProcessorMaxTimeShift="10ms"',
    # Each test has a task queue of its own, and would load four partitions of it.
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)
# Newer releases of the UI fetch a news feed unless given this flag, which older ones refuse.
_NO_NEWS = "--ui-disable-news-fetch"
_STAY_OFFLINE = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}


class TemporalServer:
    """Listens on loopback. State is kept in `directory`, or else in memory. Ports default to free ones.

    A server that is not `tuned` has Temporal's stock settings.
    """

    def __init__(
        self,
        directory: Path | None = None,
        *,
        port: int | None = None,
        ui_port: int | None = None,
        ui: bool = False,
        codec_endpoint: str | None = None,
        exact_timers: bool = False,
        tuned: bool = True,
        metrics_port: int | None = None,
    ) -> None:
        self.directory = directory
        self.port = port or free_port()
        self.ui_port = ui_port or (free_port() if ui else None)
        self._codec_endpoint = codec_endpoint
        self.metrics_port = metrics_port
        self._settings = (*(_SETTINGS if tuned else ()), *(_FOR_TESTS if exact_timers else ()))
        self._child: Child | None = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def ui_url(self) -> str | None:
        return f"http://{LOOPBACK}:{self.ui_port}" if self.ui_port else None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point Temporal's SDKs and CLI at this server."""
        return {"TEMPORAL_ADDRESS": self.address, "TEMPORAL_NAMESPACE": NAMESPACE}

    def start(self) -> Self:
        """Return once the default namespace serves. Starting a running server does nothing."""
        if self._child and self._child.running:
            return self
        self.kill()
        require_free(self.port, "Temporal")
        if self.ui_port:
            require_free(self.ui_port, "the Temporal UI")
        if self.directory:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="surecall-") as scratch:
            log = (self.directory or Path(scratch)) / "temporal.log"
            log.write_bytes(b"")
            child = Child(self._command(), log=log, env=os.environ | _STAY_OFFLINE, umask=0o077)
            child.wait_until(self._ready, "Temporal")
        self._child = child
        return self

    def stop(self) -> None:
        # An orderly shutdown takes seconds, and is wasted on a server with nothing to keep.
        self._end(signal.SIGTERM if self.directory else signal.SIGKILL)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        """Stop if running, and start on the same ports and file."""
        self.stop()
        self.start()

    def _end(self, number: signal.Signals) -> None:
        if self._child:
            self._child.stop(number, grace=3)
            self._child = None

    def _command(self) -> list[str]:
        command = [str(temporal_binary()), "server", "start-dev", f"--ip={LOOPBACK}", f"--port={self.port}"]
        if (
            self.ui_port
            and _NO_NEWS in subprocess.run([*command, "--help"], capture_output=True, text=True).stdout
        ):
            command += [_NO_NEWS]
        command += [f"--dynamic-config-value={setting}" for setting in self._settings]
        command += [f"--ui-port={self.ui_port}" if self.ui_port else "--headless"]
        if self.metrics_port:
            command += [f"--metrics-port={self.metrics_port}"]
        if self._codec_endpoint:
            command += [f"--ui-codec-endpoint={self._codec_endpoint}"]
        if self.directory:
            command += [f"--db-filename={self.directory / 'temporal.db'}"]
            command += ["--sqlite-pragma=journal_mode=wal"]  # Faster, and still synced at each commit.
        return command

    def _ready(self) -> bool:
        try:
            for port in filter(None, (self.port, self.ui_port)):
                socket.create_connection((LOOPBACK, port), timeout=1).close()
        except OSError:
            return False
        return run_blocking(self._serves())

    async def _serves(self) -> bool:
        """Only a server whose namespace and history are up can say that a workflow does not exist."""
        request = DescribeWorkflowExecutionRequest(
            namespace=NAMESPACE, execution=WorkflowExecution(workflow_id="surecall-readiness-probe")
        )
        service = await ServiceClient.connect(ConnectConfig(self.address, lazy=True))
        try:
            await service.workflow_service.describe_workflow_execution(request, timeout=timedelta(seconds=2))
        except RPCError as error:
            return any(detail.Is(NotFoundFailure.DESCRIPTOR) for detail in error.grpc_status.details)
        except RuntimeError:  # How the SDK reports a failed connection.
            return False
        return True

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
