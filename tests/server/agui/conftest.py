import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from surecall.devserver.binaries import _user_cache
from tests.helpers.http_api import serving
from tests.helpers.voucher_bank import VoucherBank
from tests.server.agui.pages import Driver, Endpoint, respond

HERE = Path(__file__).parent


def installed_client():
    """Once for each version, outside the repository."""
    manifest = (HERE / "package.json").read_bytes()
    folder = _user_cache() / f"ag-ui-{hashlib.sha256(manifest).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete := folder / ".complete").exists():
            (folder / "package.json").write_bytes(manifest)
            install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(install, cwd=folder, check=True, timeout=150)
            complete.touch()
    return folder / "node_modules"


@pytest.fixture(scope="session")
def node_environment():
    if not shutil.which("node") and not os.environ.get("CI"):
        pytest.skip("runs the official AG-UI client; install Node.js")
    return os.environ | {"NODE_PATH": str(installed_client())}


@pytest.fixture(scope="session")
def driver(node_environment):
    with subprocess.Popen(
        ["node", HERE / "driver.cjs"],
        env=node_environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        yield Driver(process)
        process.kill()


@pytest.fixture(scope="module")
async def shared_endpoint(open_surecall, temporal_server):
    bank = VoucherBank()
    async with open_surecall() as surecall:
        surecall.gemini.responder = respond
        agents = [bank.agent(), bank.agent("hasty", expires=Endpoint.HASTE)]
        async with surecall.worker(agents), serving(surecall, agents) as api:
            yield Endpoint(surecall, api, bank, temporal_server.address)


@pytest.fixture
def endpoint(shared_endpoint):
    """One worker and one server for a module, with the books as new."""
    shared_endpoint.bank.__init__()
    shared_endpoint.surecall.gemini.requests.clear()
    yield shared_endpoint
    assert shared_endpoint.surecall.gemini.rejections == []


@pytest.fixture
def page(endpoint, driver):
    return endpoint.page(driver)
