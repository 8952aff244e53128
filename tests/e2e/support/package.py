"""The Debian package, built once for all tests from a copy of the source."""

import pytest

from . import source
from .system import CHECKOUT, need_program, run

NAME = "libpam-k8s-oidc"


@pytest.fixture(scope="session")
def deb(new_dir):
    """The binary package. The source package is beside it."""
    need_program("dpkg-buildpackage", "dpkg-dev")
    if (missing := run("dpkg-checkbuilddeps", "-Pnocheck", cwd=CHECKOUT, check=False)).returncode != 0:
        pytest.skip(missing.stderr.strip())
    tree = source.copy(new_dir("package") / NAME)
    source.build(tree, "dpkg-buildpackage", "--no-sign", f"--jobs={source.JOBS}", "-Pnocheck",
                 env={"DEB_BUILD_OPTIONS": "nocheck noautodbgsym"})  # distcheck runs the unit tests.
    return next(tree.parent.glob(f"{NAME}_*.deb"))
