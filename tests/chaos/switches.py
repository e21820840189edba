"""Conditions that the harness sets and every worker sees at once, even one that has only just started."""

import time
from pathlib import Path


class Switches:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def turn_on(self, name):
        (self.folder / name).touch()

    def turn_off(self, name):
        (self.folder / name).unlink(missing_ok=True)

    def is_on(self, name):
        return (self.folder / name).exists()

    def wait_until_off(self, name):
        while self.is_on(name):
            time.sleep(0.1)
