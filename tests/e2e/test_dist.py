"""The release tarball: it is whole, and it installs and logs in with no checkout."""

import os
import re
import shutil

import pytest

from support import product, source
from support.system import CHECKOUT, NOBODY, PATH, need_program, run

MAINTAINER_TOOLS = ["aclocal", "autoconf", "automake", "autoreconf", "libtoolize", "lowdown", "git"]
INSTALLED = {
    "bin/pam-k8s-oidc",
    "libexec/pam-k8s-oidc-fetch",
    "libexec/pam-k8s-oidc-verify",
    "lib/libnss_k8s_oidc.so.2",
    "lib/security/pam_k8s_oidc.so",
    *(f"lib/systemd/system/pam-k8s-oidc-{name}.{kind}" for name in ("refresh", "sessions")
      for kind in ("service", "timer")),
    "share/bash-completion/completions/pam-k8s-oidc",
    *(f"share/man/{page}" for page in source.MAN_PAGES),
}


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def tree(new_dir):
    """A copy of the source, with `configure` made."""
    need_program("autoreconf", "autoconf")
    copy = source.copy(new_dir("dist") / "source")
    source.build(copy, "autoreconf", "-fi")
    return copy


@pytest.fixture(scope="module")
def tarball(new_dir, tree):
    need_program("lowdown")
    directory = new_dir("tarball")
    source.build(directory, tree / "configure")
    source.build(directory, "make", "dist")
    return next(directory.glob("*.tar.gz"))


@pytest.mark.parametrize("name, pattern", [("CHANGELOG.md", r"^## (\d\S*)"), ("debian/changelog", r"\((.*?)\)"),
                                           ("packaging/rpm/*.spec", r"^Version: *(\S+)")])
def test_one_version_everywhere(name, pattern):
    [path] = CHECKOUT.glob(name)
    assert re.search(pattern, path.read_text(), re.M)[1] == run(product.COMMAND, "--version").stdout.split()[-1]


@pytest.mark.systems
def test_a_checkout_needs_lowdown_only_for_man_pages(new_dir, tree):
    directory = new_dir("plain")
    source.build(directory, tree / "configure", "LOWDOWN=no")
    plan = source.build(directory, "make", "--dry-run", "all").stdout
    assert "pam_k8s_oidc.la" in plan and "lowdown" not in plan
    source.build(directory, "make", "install-man", f"DESTDIR={directory}/stage")
    assert files_in(directory / "stage") == set()

    release = source.build(directory, "make", "dist", check=False)
    assert release.returncode != 0 and "The man pages need lowdown" in release.stderr


@pytest.mark.systems
def test_the_tarball_holds_the_whole_source(new_dir, tarball):
    shipped = {name.split("/", 1)[1] for name in run("tar", "-tf", tarball).stdout.splitlines()}
    missing = files_in(source.copy(new_dir("listing") / "source")) - shipped
    assert {name for name in missing if "/" in name and not name.startswith(".") and "/." not in name} == set()


@pytest.mark.systems
def test_the_tarball_installs_under_its_prefix_and_logs_in(new_dir, tarball, host, issuer):
    work, prefix, tools = new_dir("unpacked"), new_dir("prefix"), new_dir("tools")
    for name in MAINTAINER_TOOLS:
        (tools / name).symlink_to(shutil.which("false"))
    run("tar", "-xf", tarball, "-C", work, "--strip-components=1")

    # Without root, an install that reaches outside its prefix fails.
    as_user = []
    if os.geteuid() == 0:
        run("chown", "-R", f"{NOBODY}:{NOBODY}", work, prefix)
        as_user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    for step in (["./configure", f"--prefix={prefix}", f"--with-pamdir={prefix}/lib/security", "LOWDOWN=no",
                  "CFLAGS=-O0"],
                 ["make", f"-j{source.JOBS}"], ["make", "install", f"DESTDIR={work}/stage"], ["make", "install"]):
        source.build(work, *as_user, *step, env={"PATH": f"{tools}:{PATH}"})
    assert files_in(prefix) == INSTALLED
    assert files_in(work / "stage") == {str((prefix / name).relative_to("/")) for name in INSTALLED}
    shutil.rmtree(work)

    host.trust(issuer.source())
    host.stack(f"auth required {prefix}/lib/security/pam_k8s_oidc.so config={host.config}")
    host.login(issuer.token()).expect("ok", account="guest")
    host.login(issuer.token(aud="other")).expect("audience")
    assert issuer.fetches() == 1
    run(prefix / "bin/pam-k8s-oidc", "check", "--online", "--config", host.config)

    fetches, moved = issuer.fetches(), prefix.rename(new_dir("moved") / "prefix")
    run("chown", "-R", os.geteuid(), moved)  # A moved verifier is not run if another user owns it.
    host.trust(issuer.source(jwksUrl=issuer.jwks_url), cache={"dir": new_dir("cache")})
    host.stack(f"auth required {moved}/lib/security/pam_k8s_oidc.so config={host.config}")
    host.login(issuer.token()).expect("ok", account="guest")
    assert issuer.fetches() == fetches + 1
