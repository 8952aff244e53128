"""The module is thin, finds its verifier, and lives through whatever becomes of that process."""

import os
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest

from support import product
from support.system import NOBODY, need_program, need_root, run, wait_until
from support.verifier import NAME, RUN_VERIFIER, VERIFIER, alone, children, descendants, frame, replying, stand_in

ALLOWED = {"REPLY_REASON": "ok", "REPLY_VERIFIED": "", "REPLY_SOURCE": "corp", "REPLY_USERNAME": "made-up",
           "REPLY_ROLES": "user"}
INCOMPLETE = "without a complete reply"
# For alone(), which gives the application its own mounts.
HIDE_INSTALLED = ["sh", "-c", f'mount -t tmpfs -o mode=755 none {VERIFIER.parent} && exec "$@"', "sh"]


@pytest.fixture
def token(host, issuer):
    host.trust(issuer.source())
    return issuer.token()


def notice(end_ms):
    return struct.pack("=cq", b"@", end_ms)


def expect_recovery(host, token, script, *words):
    """One login with this verifier is `unavailable`, and leaves nothing. The next, on the same handle, works."""
    path = stand_in(host, script)
    with host.pam(under=alone(), timeout=30) as pam:
        failed = pam.authenticate(token).expect("unavailable", path, *words, username=None)
        assert failed.env == {} and len(failed.messages) == 1 and str(path) not in failed.messages[0]
        wait_until(lambda: descendants(pam) == [], "the end of all that the verifier started")
        stand_in(host, f"exec {RUN_VERIFIER}")
        pam.authenticate(token).expect("ok")


def test_the_module_needs_only_libpam_and_libc():
    dynamic = run(need_program("readelf", "binutils"), "--dynamic", product.MODULE).stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", dynamic)
    assert {name for name in needed if not re.fullmatch(r"ld-linux.*|ld64|lib(a|ub)san", name)} == {"libpam", "libc"}


def test_a_login_loads_no_other_library_into_the_application(host, token):
    with host.pam(under=alone()) as pam:
        pam.authenticate(token).expect("ok")
        [application] = children(pam.process.pid)
        maps = Path(f"/proc/{application}/maps").read_text()
    assert str(product.MODULE) in maps and re.findall(r"lib(?:crypto|ssl|jansson|yaml|curl)", maps) == []


def test_a_password_starts_no_process(host, token):
    def started(answer, reason):
        log = host.dir / "strace.log"
        strace = [need_program("strace"), "-qq", "-o", log, "-etrace=/^(clone3?|v?fork)$", "-esignal=none"]
        host.login(answer, under=alone(*strace), env={"LSAN_OPTIONS": "detect_leaks=0"}).expect(reason)
        return len(re.findall(r"= \d+$", log.read_text(), re.M))

    assert [started("secret", "not-a-token"), started("long " * 40, "not-a-token"), started(token, "ok")] == [0, 0, 1]


def test_the_verifier_gets_no_token_in_its_arguments_and_little_of_the_environment(host, token):
    stand_in(host, f"cat /proc/$$/cmdline /proc/$$/environ >{host.dir}/seen; exec {RUN_VERIFIER}")
    host.login(token, under=alone(), env={"KUBECONFIG": "/kube", "LD_LIBRARY_PATH": "/none"}).expect("ok")
    assert (host.dir / "seen").read_text().split("\0")[2:] == ["decide", "KUBECONFIG=/kube", ""]


# A verifier that fails


@pytest.mark.parametrize("script, words", [
    ("exit 0", INCOMPLETE),
    ("ulimit -c 0; cat >/dev/null; kill -SEGV $$", INCOMPLETE),
    ("kill -KILL $$", INCOMPLETE),
    (f"ulimit -d 1; exec {RUN_VERIFIER}", INCOMPLETE),
    ("sleep 600 & sleep 600", "timed out"),
    ("exec cat /dev/zero", "more than the limit"),
    ("exec cat", "without a known reason"),
], ids=["silent", "crashes", "killed", "no-memory", "hangs", "floods", "echoes"])
def test_a_verifier_that_fails(host, token, script, words):
    expect_recovery(host, token, script, words)


def test_a_verifier_that_is_missing(host, token, copy):
    shutil.copy(VERIFIER, host.dir)
    (copy / "libexec" / NAME).unlink()
    with host.pam(under=alone(*HIDE_INSTALLED)) as pam:
        pam.authenticate(token).expect("unavailable", "cannot start the verifier", VERIFIER, "No such file")
        pam.authenticate("secret").expect("not-a-token")
        shutil.copy(host.dir / NAME, copy / "libexec")
        pam.authenticate(token).expect("ok")


def test_check_warns_of_a_missing_verifier(host, token, copy):
    def check():
        return host.check("--helper", copy / "libexec" / product.HELPER.name, under=alone(*HIDE_INSTALLED)).stdout

    assert "is missing" not in check()
    (copy / "libexec" / NAME).unlink()
    assert "/pam-k8s-oidc-verify is missing" in check()


def test_a_verifier_that_is_not_a_program(host, token):
    stand_in(host, "").write_text("text")
    host.login(token, under=alone()).expect("unavailable", "cannot start the verifier", "Exec format error")


def test_a_sound_reply_is_believed(host, token):
    """So each reply below is refused only for what is changed in it."""
    stand_in(host, replying(host, frame(ALLOWED)))
    host.login(token, under=alone()).expect("ok", username="made-up")


@pytest.mark.parametrize("changes, words", [
    *(({"REPLY_REASON": reason}, "without a known reason") for reason in (None, "", "OK", "ok ", "fine")),
    *(({name: None}, "without saying whose") for name in ALLOWED if name != "REPLY_REASON"),
    *(({name: ""}, "without saying whose") for name in ("REPLY_SOURCE", "REPLY_USERNAME", "REPLY_ROLES")),
], ids=str)
def test_a_reply_that_lacks_something(host, token, changes, words):
    expect_recovery(host, token, replying(host, frame({**ALLOWED, **changes})), words)


@pytest.mark.parametrize("damage", [
    lambda reply: reply + b"?",
    lambda reply: reply + reply,
    lambda reply: reply[:-1] + reply,
    lambda reply: b"\xf0" + reply[1:],
    lambda reply: reply[:1] + b"\xff" * 4 + reply[5:],
    lambda reply: reply[:-2] + b"x$",
    lambda reply: b"@" + reply,
], ids=["more", "twice", "repeated-field", "unknown-field", "huge-length", "no-nul", "cut-notice"])
def test_a_damaged_reply(host, token, damage):
    expect_recovery(host, token, replying(host, damage(frame(ALLOWED))))


def test_a_reply_that_is_cut_anywhere(host, token):
    reply = frame(ALLOWED)
    stand_in(host, replying(host, reply))
    with host.pam(under=alone()) as pam:
        for size in range(len(reply)):
            host.write("reply", reply[:size])
            pam.authenticate(token).expect("unavailable", INCOMPLETE)


@pytest.mark.parametrize("end_ms", [-2**63, 0, 2**62, 2**63 - 1])
def test_a_notice_with_an_impossible_time(host, token, end_ms):
    expect_recovery(host, token, f"{replying(host, notice(end_ms))}; sleep 600", "timed out")


@pytest.mark.parametrize("count, pause, words", [(1, 0.02, "timed out"), (100000, 0, "more than the limit")],
                         ids=["slow", "fast"])
def test_notices_without_end(host, token, count, pause, words):
    program = host.write("notices.py", f"""
import os, struct, time
while True:
    os.write(1, struct.pack("=cq", b"@", int(time.monotonic() * 1000) + 3000) * {count})
    time.sleep({pause})
""")
    expect_recovery(host, token, f"exec {sys.executable} {program}", words)


def test_a_long_wait_for_the_config_stays_within_the_limit_of_notices(host, issuer, token):
    host.trust(issuer.source(), timeout="6s")
    with open(host.config, "a"):
        host.login(token, under=alone()).expect("unavailable", "open for writing")


# Finding the verifier


@pytest.fixture
def copy(new_dir, host):
    """A copy of the installation, whose module is in the host's stack with no argument but `config`."""
    prefix = new_dir("copy")
    for path in product.MODULE, product.HELPER, VERIFIER:
        (prefix / path.relative_to(product.PREFIX)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, prefix / path.relative_to(product.PREFIX))
    host.stack(f"auth required {prefix / product.MODULE.relative_to(product.PREFIX)} config={host.config}")
    return prefix


def programs_run(host, token):
    """Logs in, and returns the product's programs that this started."""
    log = host.dir / "strace.log"
    strace = [need_program("strace"), "-fqq", "-o", log, "-etrace=execve"]
    host.login(token, under=alone(*strace), env={"LSAN_OPTIONS": "detect_leaks=0"}).expect("ok")
    started = re.findall(r'execve\("([^"]*)"', log.read_text())
    return set(started[started.index(str(host.driver)) + 1:])


def test_the_installed_programs_are_the_default(host, token):
    assert programs_run(host, token) == {str(VERIFIER), str(product.HELPER)}


def test_a_copied_installation_runs_its_own_programs(host, token, copy):
    assert programs_run(host, token) == {str(path) for path in (copy / "libexec").iterdir()}


def test_a_moved_installation_works(host, token, copy):
    host.login(token, under=alone(*HIDE_INSTALLED)).expect("ok")


def test_a_moved_command_finds_its_helper(host, token, copy):
    (copy / "bin").mkdir()
    command = shutil.copy(product.COMMAND, copy / "bin")
    done = run(*product.launcher(under=alone(*HIDE_INSTALLED)), command, "check", "--config", host.config)
    assert "is missing" not in done.stdout and done.stdout.endswith(": ok\n")


def test_the_verifier_beside_the_helper_comes_first(host, token, copy):
    host.stack(f"auth required {host.module(f'helper={copy}/libexec/{product.HELPER.name}')}")
    assert programs_run(host, token) == {str(path) for path in (copy / "libexec").iterdir()}


def test_a_helper_with_no_verifier_beside_it(host, token):
    helper = shutil.copy(product.HELPER, host.dir / "fetch")
    host.stack(f"auth required {host.module(f'helper={helper}')}")
    assert programs_run(host, token) == {str(VERIFIER), str(helper)}


def link_to_another_program(path):
    """Whoever can write the directory can make this link, though the program is root's."""
    path.parent.chmod(0o1777)
    path.unlink()
    path.symlink_to(shutil.which("true"))
    os.lchown(path, NOBODY, NOBODY)


@pytest.mark.parametrize("by_helper", [False, True], ids=["copied", "beside-helper"])
@pytest.mark.parametrize("expose", [
    lambda path: path.chmod(0o775),
    lambda path: path.chmod(0o757),
    lambda path: os.chown(path, NOBODY, 0),
    lambda path: path.parent.chmod(0o775),
    lambda path: os.chown(path.parent, NOBODY, 0),
    lambda path: path.parent.parent.chmod(0o777),
    link_to_another_program,
], ids=["group", "others", "owner", "directory", "directory-owner", "higher-directory", "link"])
def test_a_verifier_that_others_could_write_is_not_run(host, token, copy, expose, by_helper):
    need_root()
    if by_helper:
        host.stack(f"auth required {host.module(f'helper={copy}/libexec/{product.HELPER.name}')}")
    expose(copy / "libexec" / NAME)
    assert {path for path in programs_run(host, token) if not path.endswith(product.HELPER.name)} == {str(VERIFIER)}
