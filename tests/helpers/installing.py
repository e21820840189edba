"""Surecall as a user has it: installed, and out of reach of the checkout."""

import os
import shlex
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from tests.helpers.paths import ROOT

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

    def activated(self):
        """The variables that make a shell's `surecall`, `python` and `pytest` this installation's."""
        (folder := self.site.with_name(f"{self.site.name}-programs")).mkdir(exist_ok=True)
        programs = {"surecall": self.program, "python": PYTHON, "pytest": (*PYTHON, "-m", "pytest")}
        for name, command in programs.items():
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
            (folder / name).chmod(0o755)
        return self.env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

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


def install_wheel(folder):
    """From a wheel that was built from the sdist."""
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    return install(folder / "site", *folder.glob("*.whl"))
