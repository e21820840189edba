"""Running a Compose service's own command, environment and health check as a plain process."""

import os
import re
import subprocess
import sysconfig

from surecall.devserver.binaries import postgres_binaries, temporal_binary
from surecall.devserver.processes import LOOPBACK, Child


class Native:
    """`ports` maps each port in the file to one on loopback. `folder` stands for the container's root."""

    def __init__(self, services, ports, folder):
        self.services, self.folder = services, folder
        self._ports = {str(inside): str(outside) for inside, outside in ports.items()}
        programs = (sysconfig.get_path("scripts"), postgres_binaries(), temporal_binary().parent, os.defpath)
        self._base = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        self._base |= {"PATH": os.pathsep.join(map(str, programs)), "HOME": str(folder / "home")}

    def local(self, text):
        text = re.sub(rf"\b({'|'.join(self.services)})(?=:\d)|0\.0\.0\.0", LOOPBACK, text)
        text = re.sub(rf"(^|[:=])({'|'.join(self._ports)})\b", lambda it: it[1] + self._ports[it[2]], text)
        return text.replace("=/data/", f"={self.folder}/data/")

    def _options(self, name):
        given = self.services[name].get("environment", {}).items()
        env = {key: self.local(value) for key, value in given if value is not None}
        hosts = {"PGHOST": LOOPBACK} if env.get("PGHOST") in self.services else {}
        return {"env": self._base | env | hosts, "cwd": self.folder / "app"}

    def _command(self, name):
        return [*(self.services[name]["entrypoint"] or ()), *map(self.local, self.services[name]["command"])]

    def exec(self, name, *command):
        return subprocess.run(command, capture_output=True, text=True, **self._options(name))

    def run(self, job):
        return self.exec(job, *self._command(job))

    def log(self, name, replica):
        return self.folder / f"{name}-{replica}.log"

    def start(self, name, replica=1):
        return Child(self._command(name), log=self.log(name, replica), **self._options(name))

    def is_healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.exec(name, *map(self.local, command)).returncode == 0
