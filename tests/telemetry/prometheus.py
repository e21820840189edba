"""Prometheus' programs."""

import asyncio
import os
import shutil
import subprocess

import pytest

from surecall.devserver import binaries
from tests.helpers.paths import ROOT

MONITORING = ROOT / "monitoring"
_CACHE = binaries._user_cache() / "prometheus"


def prometheus_program(name):
    """From PATH, else from Debian's package. conda-forge's has no promtool."""
    if installed := shutil.which(name):
        return installed
    if not shutil.which("apt-get"):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs {name} on PATH, since there is no apt-get to fetch Debian's")
    return binaries._fetch_once("Prometheus", _CACHE, _unpack_debians) / name


async def _unpack_debians(prefix):
    """Installing the package would also start it as a service."""
    prefix.mkdir()
    unpack = """
        apt-get download -qq '^(prometheus|promtool)$'
        for package in *.deb; do dpkg --extract "$package" .; rm "$package"; done
        ln -s usr/bin bin
    """
    await asyncio.to_thread(subprocess.run, ["sh", "-ec", unpack], cwd=prefix, check=True)
