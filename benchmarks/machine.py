"""The hardware and versions that a measurement was taken on."""

import os
import platform
import re
import sqlite3
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.contenders import Contender
from surecall.devserver.binaries import postgres_binaries, temporal_binary


def describe(contenders: Sequence[Contender]) -> dict[str, str]:
    parts = {
        "Processor": f"{_processor()}, {os.cpu_count()} cores",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": platform.platform(),
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
        "Python": platform.python_version(),
        "Temporal, in memory": _version(temporal_binary()),
    }
    for contender in contenders:
        versions = [f"{package} {version}" for package, version in contender.versions().items()]
        if contender.database == "sqlite":
            versions.append(f"SQLite {sqlite3.sqlite_version}")
        elif contender.database:
            versions.append(_version(postgres_binaries() / "postgres"))
        parts[contender.name] = ", ".join(versions)
    return parts


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    return named[1] if named else platform.machine()


def _version(program: Path) -> str:
    return subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout.strip()
