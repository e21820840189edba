"""What a new project holds. Everything comes from this installation, and nothing from the network."""

import hashlib
import io
import re
import tarfile
import time
import tomllib
import unicodedata
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from surecall.cli.app_loader import load_shop
from surecall.cli.check import VERSIONS_FILE
from surecall.lint import versions

Files = dict[str, bytes]

_PACKAGE = Path(__file__).parents[2]
_TEMPLATES = Path(__file__).with_name("templates")
# A wheel carries these in surecall/shop, and a checkout has them at its root.
_SHOP = (
    *("activities", "workflows", "worker", "constraints.txt", ".gitignore"),
    *("docker-compose.yml", "Dockerfile", ".dockerignore", ".env.example"),
    *("deploy/.gitattributes", "deploy/make-env.sh", "deploy/temporal-cloud.yml"),
)
_METADATA = ("pyproject.toml", "README.md", "LICENSE")


class _Template(Template):
    delimiter = "@@"


def project_files(folder_name: str) -> Files:
    packaged = _PACKAGE / "shop"
    root = packaged if packaged.is_dir() else _PACKAGE.parents[1]
    shop = _read(root, *_SHOP)
    archive_path, archive = _own_source(shop | _read(root, *_METADATA))
    values = {"name": project_name(folder_name), "archive": archive_path}
    own = {
        path.removesuffix(".in"): _Template(text.decode()).substitute(values).encode()
        for path, text in _read(_TEMPLATES, ".").items()
    }
    made = {archive_path: archive, str(VERSIONS_FILE): _versions()}
    return _adapted(shop, values["name"]) | own | made


def _adapted(shop: Files, name: str) -> Files:
    changes = (
        # The name keeps this project's containers and volumes apart from those of others on the host.
        ("docker-compose.yml", "name: surecall-shop", f"name: {name}"),
        # The shop's image builds Surecall from its source, and a project's installs the copy in vendor.
        ("Dockerfile", "COPY . .", "COPY requirements.txt constraints.txt ./\nCOPY vendor vendor"),
        ("Dockerfile", '--constraint constraints.txt ".[telemetry]"', "-r requirements.txt"),
    )
    files = dict(shop)
    for path, old, new in changes:
        files[path] = files[path].replace(old.encode(), new.encode())
    return files


def project_name(folder_name: str) -> str:
    """Valid for pip and Compose. The ending keeps it from being that of a dependency, such as surecall."""
    latin = unicodedata.normalize("NFKD", folder_name).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", latin.lower())
    if not folder_name.isascii() or not words:
        words.append(hashlib.sha256(ascii(folder_name).encode()).hexdigest()[:6])
    return f"{'-'.join(words)[:50].strip('-').removesuffix('-agent')}-agent"


def _read(root: Path, *names: str) -> Files:
    found = (path for name in names for path in (root / name, *sorted((root / name).rglob("*"))))
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in found
        if not path.is_dir() and path.suffix != ".pyc"
    }


def _versions() -> bytes:
    with TemporaryDirectory() as scratch:
        versions.record(scratch / VERSIONS_FILE, load_shop().agents)
        return (scratch / VERSIONS_FILE).read_bytes()


def _own_source(beside_package: Files) -> tuple[str, bytes]:
    """This installation, as an archive that pip can install.

    Surecall is on no index. The place that it was installed from may be gone, and is out of reach of a
    colleague, CI or a Docker build.
    """
    stem = f"surecall-{tomllib.loads(beside_package['pyproject.toml'].decode())['project']['version']}"
    package = {
        f"src/surecall/{path}": data
        for path, data in _read(_PACKAGE, ".").items()
        if not path.startswith("shop/")
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, data in (package | beside_package).items():
            entry = tarfile.TarInfo(f"{stem}/{path}")
            entry.size, entry.mtime = len(data), int(time.time())
            tar.addfile(entry, io.BytesIO(data))
    return f"vendor/{stem}.tar.gz", archive.getvalue()
