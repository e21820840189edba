import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

# With -S, Python reads no .pth file, and so cannot find the checkout.
PYTHON = (sys.executable, "-S")


@dataclass
class Installation:
    site: Path

    @property
    def env(self):
        return {"PYTHONPATH": f"{self.site}:{sysconfig.get_path('purelib')}"}

    @property
    def program(self):
        return (*PYTHON, self.site / "bin/surecall")

    def files(self):
        package = self.site / "surecall"
        found = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {str(path.relative_to(package)) for path in found}


def install(site, *what, cwd=None):
    """With no index. The other libraries are this environment's."""
    options = ["--no-deps", "--no-index", "--no-compile", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", site, *what], check=True, cwd=cwd
    )
    return Installation(site)
