"""The Debian packages, built once for all tests from a copy of the source."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest

from . import source
from .system import CHECKOUT, PATH, install_once, need_program, run

NAME, CLIENT = "libpam-k8s-oidc", "pam-k8s-oidc"


def need_build_tools():
    need_program("dpkg-buildpackage", "dpkg-dev")
    if (missing := run("dpkg-checkbuilddeps", "-Pnocheck", cwd=CHECKOUT, check=False)).returncode != 0:
        pytest.skip(missing.stderr.strip())


def released_debs(commit, directory):
    """Copies the packages of an earlier release to the directory. They are built once for each version of Debian."""
    need_build_tools()
    script = f"""mkdir -p "$0/{NAME}"; git -C "$1" archive {commit} | tar -x -C "$0/{NAME}"; cd "$0/{NAME}"
        dpkg-buildpackage --no-sign --build=binary --jobs={source.JOBS} -Pnocheck; rm -r "$PWD" """
    debian = Path("/etc/debian_version").read_text().strip().replace("/", "-")
    built = install_once(f"debs-{commit}-{debian}", lambda to: [
        "env", "-i", f"PATH={PATH}", "DEB_BUILD_OPTIONS=nocheck noautodbgsym noopt", "sh", "-ec", script, to, CHECKOUT])
    return [shutil.copy(deb, directory) for deb in built.glob("*.deb")]


def build(tree):
    """Leaves the packages beside the source tree."""
    need_build_tools()
    source.build(tree, "dpkg-buildpackage", "--no-sign", f"--jobs={source.JOBS}", "-Pnocheck",
                 env={"DEB_BUILD_OPTIONS": "nocheck noautodbgsym"})


@pytest.fixture(scope="session")
def debs(new_dir, tmp_path_factory):
    """The client's package and the host's. The source package is beside them."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "packages"
    with open(shared.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(shared.glob("*.changes")):
            shutil.rmtree(shared, ignore_errors=True)
            build(source.copy(shared / NAME))
            shutil.rmtree(shared / NAME)
    copy = shutil.copytree(shared, new_dir("package") / "built")
    return [next(copy.glob(f"{name}_*.deb")) for name in (CLIENT, NAME)]
