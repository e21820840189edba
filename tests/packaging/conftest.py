import subprocess
import sys

import pytest

from tests.cli.conftest import shared_bytecode  # noqa: F401
from tests.packaging.installing import install


@pytest.fixture(scope="session")
def installed(tmp_path_factory, pytestconfig):
    """Surecall as a user has it: from a wheel that was built from the sdist."""
    folder = tmp_path_factory.mktemp("installed")
    build = ["build", "--no-isolation", "--outdir", folder, pytestconfig.rootpath]
    subprocess.run([sys.executable, "-m", *build], check=True)
    return install(folder / "site", *folder.glob("*.whl"))
