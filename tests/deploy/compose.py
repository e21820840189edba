"""The Compose file as the real `docker-compose config` resolves it."""

import json
import os
import shutil
import subprocess

from surecall.devserver.binaries import compose_binary
from tests.helpers.paths import ROOT


class Deployment:
    """A copy of the files, so that the developer's own .env plays no part."""

    def __init__(self, folder):
        self.folder, self.env_file = folder, folder / ".env"
        shutil.copytree(ROOT / "deploy", folder / "deploy")
        for name in ("docker-compose.yml", ".env.example"):
            shutil.copy(ROOT / name, folder)

    def make_env(self):
        subprocess.run(["sh", self.folder / "deploy/make-env.sh"], check=True, cwd="/")
        return dict(
            line.split("=", 1) for line in self.env_file.read_text().splitlines() if line[:1].isupper()
        )

    def set(self, **settings):
        with self.env_file.open("a") as file:
            file.writelines(f"{name}='{value}'\n" for name, value in settings.items())

    def config(self):
        command = [compose_binary(), "config", "--format=json"]
        env = {"PATH": os.defpath, "HOME": str(self.folder)}
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def services(self):
        resolved = self.config()
        assert (resolved.returncode, resolved.stderr) == (0, "")
        # Its output is a Compose file again, with each $ doubled.
        return json.loads(resolved.stdout.replace("$$", "$"))["services"]
