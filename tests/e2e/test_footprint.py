"""What the module links, exports and starts."""

import re
from pathlib import Path

from support import product
from support.system import need_program, need_root, run
from support.tokens import parts

RUNTIME = re.compile(r"lib(c|asan|ubsan|m|gcc_s)\.|ld-linux")


def linked(path):
    found = re.findall(r"\(NEEDED\).*\[(.*)\]", run(need_program("readelf", "binutils"), "--dynamic", path).stdout)
    return {name.split(".")[0] for name in found if not RUNTIME.match(name)}


def test_only_the_hooks_are_exported():
    listing = run(need_program("nm", "binutils"), "--dynamic", "--defined-only", product.MODULE).stdout
    assert {line.split()[-1] for line in listing.splitlines()} == {
        "pam_sm_authenticate", "pam_sm_setcred", "pam_sm_acct_mgmt", "pam_sm_open_session", "pam_sm_close_session"}


def test_the_module_links_only_libpam_and_libc():
    assert linked(product.MODULE) == {"libpam"}


def test_only_the_helper_links_libcurl():
    assert linked(product.VERIFIER) == {"libcrypto", "libjansson", "libyaml-0"}
    assert "libcurl" in linked(product.HELPER) and "libcurl" not in linked(product.COMMAND)


def test_the_binaries_are_hardened_and_not_setuid():
    for path in product.MODULE, product.VERIFIER, product.HELPER, product.COMMAND:
        headers = run(need_program("readelf", "binutils"), "-W", "--headers", "--dynamic", "--dyn-syms", path).stdout
        for mark in r"Type: +DYN", "GNU_RELRO", "BIND_NOW", r"GNU_STACK.* RW ", "__stack_chk_fail":
            assert re.search(mark, headers), f"{path} lacks {mark}"
        assert not path.stat().st_mode & 0o6000


def footprint(host, answer, reason):
    """Logs in. Returns how many processes that made, the programs that it ran, and whether it used the network."""
    need_root()  # The verifier lets no other user see its memory.
    trace = host.dir / "trace"
    host.login(answer, under=[need_program("strace"), "-f", "-o", trace, "-e", "%process,%network,openat"],
               env={"ASAN_OPTIONS": "detect_leaks=0"}).expect(reason)  # LeakSanitizer cannot run under ptrace.
    text = trace.read_text()
    calls = text[text.index(str(product.MODULE)):]
    return (len(re.findall(r"(?:clone3?|fork)\(", calls)), set(map(Path, re.findall(r'execve\("(.*?)"', calls))),
            "AF_INET" in calls)


def test_a_login_with_cached_keys_starts_only_the_verifier_and_its_reader(host, issuer):
    host.trust(issuer.source())
    assert footprint(host, issuer.token(), "ok")[1:] == ({product.VERIFIER, product.HELPER}, True)
    assert footprint(host, issuer.token(), "ok") == (2, {product.VERIFIER}, False)


def test_a_password_starts_nothing(host, issuer):
    host.trust(issuer.source())
    assert footprint(host, "a password", "not-a-token") == (0, set(), False)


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
