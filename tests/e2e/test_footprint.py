"""What the module links, exports and starts."""

import re
from pathlib import Path

from support import product
from support.system import need_program, run
from support.tokens import parts

RUNTIME = re.compile(r"lib(c|asan|ubsan|m|gcc_s)\.|ld-linux")


def linked(path):
    found = re.findall(r"\(NEEDED\).*\[(.*)\]", run(need_program("readelf", "binutils"), "--dynamic", path).stdout)
    return {name.split(".")[0] for name in found if not RUNTIME.match(name)}


def test_only_the_hooks_are_exported():
    listing = run(need_program("nm", "binutils"), "--dynamic", "--defined-only", product.MODULE).stdout
    assert {line.split()[-1] for line in listing.splitlines()} == {"pam_sm_authenticate", "pam_sm_setcred",
                                                                   "pam_sm_acct_mgmt"}


def test_only_the_helper_links_libcurl():
    assert linked(product.MODULE) == {"libpam", "libcrypto", "libjansson", "libyaml-0"}
    assert "libcurl" in linked(product.HELPER) and "libcurl" not in linked(product.COMMAND)


def test_the_binaries_are_hardened_and_not_setuid():
    for path in product.MODULE, product.HELPER, product.COMMAND:
        headers = run(need_program("readelf", "binutils"), "-W", "--headers", "--dynamic", "--dyn-syms", path).stdout
        for mark in r"Type: +DYN", "GNU_RELRO", "BIND_NOW", r"GNU_STACK.* RW ", "__stack_chk_fail":
            assert re.search(mark, headers), f"{path} lacks {mark}"
        assert not path.stat().st_mode & 0o6000


def test_a_login_with_cached_keys_starts_nothing_and_connects_nowhere(host, issuer):
    host.trust(issuer.source())
    trace = host.dir / "trace"

    def traced():
        host.login(issuer.token(), under=[need_program("strace"), "-f", "-o", trace, "-e", "%process,%network,openat"],
                   env={"ASAN_OPTIONS": "detect_leaks=0"}).expect("ok")  # LeakSanitizer cannot run under ptrace.
        text = trace.read_text()
        calls = text[text.index(str(product.MODULE)):]
        return [sign for sign in (r"clone|fork", r"execve\(", r"connect\(", "libcurl") if re.search(sign, calls)]

    assert len(traced()) == 4
    assert traced() == []


def heap_of(pid):
    start, end = re.search(r"^(\w+)-(\w+) .*\[heap\]$", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE).groups()
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(int(start, 16))
        return memory.read(int(end, 16) - int(start, 16))


def test_no_copy_of_the_token_stays_in_the_heap(host, issuer, fake_cluster):
    """Only the module joins the parts, so a piece that spans two of them can be no one else's copy."""
    host.trust(issuer.source(), fake_cluster.source(host))
    for token in issuer.token(), fake_cluster.token():
        joint = len(token) - 100
        with host.pam() as pam:
            pam.authenticate(*parts(token, joint)).expect("ok")
            heap = heap_of(pam.process.pid)
        assert b"K8S_OIDC_USER=" in heap and token[joint - 10:joint + 10].encode() not in heap
