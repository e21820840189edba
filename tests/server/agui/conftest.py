import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from surecall.devserver.binaries import _user_cache
from surecall.testing.harness import harness
from tests.helpers.http_api import serving
from tests.helpers.voucher_bank import Desk
from tests.server.agui.pages import Driver, Stage, respond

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
async def shared_stage(temporal_server, tmp_path_factory):
    desk, database = Desk(), tmp_path_factory.mktemp("agui") / "surecall.db"
    async with harness(temporal_server.address, f"sqlite:///{database}") as rig:
        rig.gemini.responder = respond
        agents = [desk.agent(), desk.agent("hasty", expires=Stage.HASTE)]
        async with rig.worker(agents), serving(rig, agents) as api:
            yield Stage(rig, api, desk, temporal_server.address)


@pytest.fixture
def stage(shared_stage):
    """One worker and one server for a module, with the books as new."""
    shared_stage.desk.__init__()
    shared_stage.rig.gemini.requests.clear()
    yield shared_stage
    assert shared_stage.rig.gemini.rejections == []


@pytest.fixture
def page(stage, driver):
    return stage.page(driver)
