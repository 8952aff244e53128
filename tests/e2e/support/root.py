"""A throw-away root, in which a test may install packages."""

import os

import pytest

from .sandbox import Sandbox
from .system import SUPPORT, run


class Root(Sandbox):
    """A Sandbox that sees the whole machine through overlays. Only the tests' own directory is shared."""

    def __init__(self, directory):
        super().__init__(directory)
        (directory / "layers").mkdir()
        done = run(*self.enter(), "sh", SUPPORT / "root.sh", directory / "layers", directory.parent, check=False)
        if done.returncode != 0:
            self.stop()
            assert "mount: " in done.stderr, done.stderr
            pytest.skip(f"needs overlay mounts: {done.stderr.strip()}")
        for path in ("/", "/etc", "/usr", "/var/lib"):
            assert os.stat(f"/proc/{self.holder.pid}/root{path}").st_dev != os.stat(path).st_dev, f"{path} is shared"

    def exists(self, path):
        return self.run("test", "-e", path, check=False).returncode == 0
