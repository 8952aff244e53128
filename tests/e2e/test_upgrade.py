"""A program that keeps running through an upgrade talks to the programs of the new release."""

import os
import shutil
import subprocess

import pytest

from support import audit, product, source
from support.bastion import RECORDS
from support.bound import BOUND, SignIn
from support.client import WHOLE
from support.system import CHECKOUT, run
from support.verifier import RUN_VERIFIER, frame, stand_in

pytest_plugins = ["support.people", "support.workplace"]

RELEASE = "3b995d1"  # 0.2.0
TAGS = ["""REQUEST_CONFIG REQUEST_HELPER REQUEST_ACCOUNT REQUEST_SERVICE REQUEST_TOKEN REQUEST_CUT_AT REQUEST_DEBUG
           REQUEST_FROM_SSHD REQUEST_FROM_BROWSER REQUEST_DEVICE REQUEST_DEVICE_CODE REQUEST_RHOST
           REQUEST_SSH_CONNECTION
           REPLY_REASON REPLY_DETAIL REPLY_MESSAGE REPLY_TRACE REPLY_HAS_CONFIG REPLY_MAY_OPEN REPLY_VERIFIED
           REPLY_SOURCE REPLY_USERNAME REPLY_ISS REPLY_SUB REPLY_ROLES REPLY_UNANSWERED REPLY_JTI REPLY_POD REPLY_RUN
           REPLY_GROUPS REPLY_LINK REPLY_USER_CODE REPLY_QR_CODE REPLY_DEVICE_CODE REPLY_TOKEN REPLY_TOKEN_ID
           REPLY_SESSION_ID REPLY_LOG_LINE REPLY_SESSION REPLY_NEW_ACCOUNT REQUEST_VERSION REPLY_AUDIENCE
           REPLY_SIGN_IN_ID REPLY_TMUX_DIRECTORY""",
        """HELPER_DEADLINE HELPER_RETRY HELPER_URL HELPER_CONTENT_TYPE HELPER_AUTHORIZATION HELPER_CA HELPER_CERTIFICATE
           HELPER_KEY HELPER_PROXY HELPER_SERVER_NAME HELPER_ARGUMENTS HELPER_ENVIRONMENT HELPER_BODY HELPER_STATUS
           HELPER_DATE HELPER_AGE HELPER_ERROR HELPER_OWN_ERROR HELPER_RESENT HELPER_METHOD
           HELPER_RETIRED HELPER_VERSION HELPER_IS_BATCH""",
        "RETRY_429 RETRY_429_AND_5XX RETRY_NO_STATUS"]


def test_the_tags_keep_their_numbers():
    checks = "".join(f'_Static_assert({name} == {number}, "{name}");\n'
                     for names in TAGS for number, name in enumerate(names.split()))
    headers = "".join(f'#include "common/{name}.h"\n'
                      for name in ("nolibs/verifier_protocol", "https/protocol", "nolibs/clock"))
    run("cc", "-D_GNU_SOURCE", f"-I{CHECKOUT}", "-fsyntax-only", "-xc", "-", input=headers + checks)


def change_request(host, old, new):
    """Has the verifier get its request with these bytes replaced."""
    script = f"import sys; sys.stdout.buffer.write(sys.stdin.buffer.read().replace({old!r}, {new!r}))"
    stand_in(host, f"/usr/bin/python3 {host.write('change.py', script)} | {RUN_VERIFIER}")


def version(number):
    return frame({"REQUEST_VERSION": number})[:-1]


def test_a_module_of_another_version_is_told_to_restart(host, issuer):
    host.trust(issuer.offline_source(host))
    change_request(host, version("1"), version("2"))
    host.login(issuer.token()).expect("unavailable", "another release", "restart the application")


def test_a_module_that_sends_no_version_gets_no_reason_that_is_new(host, issuer):
    host.trust(issuer.offline_source(host, **BOUND))
    change_request(host, version("1"), b"")
    host.login(SignIn(issuer).later()).expect("ok")
    result = host.login(SignIn(issuer).later("ssh://other")).expect("unavailable", "restart the application")
    assert "connect by the host's own name" in result.messages[0]


def test_the_helper_tells_a_caller_of_another_version_to_restart():
    request = b"\x15\0\0\0\x012\0?"
    assert b"restart that program" in subprocess.run([product.HELPER, "https"], input=request,
                                                     capture_output=True).stdout


RESTART = "from another release than is installed now; restart it"


@pytest.mark.parametrize("ending", ["", ":1", ":3"])
@pytest.mark.parametrize("after_env", ["", "PAM_K8S_OIDC_EARLIER_ASKPASS_REQUIRE="], ids=["", "env"])
def test_an_askpass_tells_a_run_of_another_version_to_restart(host, issuer, ending, after_env):
    given = ["--token-file", host.write("token", issuer.token())]
    done = host.command("run", *given, "--", "sh", "-c",
                        f'{after_env} PAM_K8S_OIDC_RUN=${{PAM_K8S_OIDC_RUN%:2}}{ending} "$SSH_ASKPASS" "$0"', WHOLE)
    assert done.stdout == "" and RESTART in done.stderr


@pytest.fixture(scope="module")
def release(new_dir):
    """The last release, built from its commit."""
    top = new_dir("release")
    run("sh", "-ec", 'git archive "$0" | tar -x -C "$1"', RELEASE, top, cwd=CHECKOUT)
    source.build(top, "sh", "-ec", f"""autoreconf -fi
        ./configure --prefix={top}/prefix --with-pamdir={top}/prefix/lib/security CFLAGS=-O0
        make -j{source.JOBS}""")
    return top


@pytest.fixture
def installed(release):
    source.build(release, "make", "install")
    return release / "prefix"


def upgrade(prefix):
    for program in product.COMMAND, product.HELPER, product.VERIFIER:
        target = prefix / program.relative_to(product.PREFIX)
        os.replace(shutil.copy(program, target.with_suffix(".new")), target)


@pytest.mark.systems
def test_the_last_releases_module_closes_its_session_and_takes_bound_tokens(host, issuer, installed, new_sandbox):
    box, module = new_sandbox(pids=True), f"{installed}/lib/security/pam_k8s_oidc.so config={host.config}"
    host.trust(issuer.source())
    host.stack(f"auth required {module}", f"session required {module}")
    with host.pam(sandbox=box) as pam:
        pam.authenticate(issuer.token()).expect("ok")
        assert pam.open_session().code == "PAM_SUCCESS" and len(list(box.path(RECORDS).iterdir())) == 1
        upgrade(installed)
        assert "alice" in host.command("sessions", sandbox=box).stdout
        closed = pam.close_session()
        assert closed.code == "PAM_SUCCESS" and [line["session"] for line in audit.events(closed.log)] == ["closed"]
        assert list(box.path(RECORDS).iterdir()) == []

        host.trust(issuer.source(**BOUND))
        pam.authenticate(SignIn(issuer).later()).expect("ok")
        pam.authenticate(SignIn(issuer).renewed).expect("unavailable", "restart the application")


@pytest.mark.systems
@pytest.mark.parametrize("change, printed", [
    ({"deny": [{"users": ["corp:alice"]}]}, "ended (denied)"), ({"bindings": []}, "ended (no-role)"),
    ({"limit": "1s"}, "hung-up (max-session)")])
def test_the_last_releases_records_are_judged(people, work, installed, change, printed):
    module = f"{installed}/lib/security/pam_k8s_oidc.so"
    people.stack(f"auth required {module}")
    people.session_lines(f"session required {module}")
    people.sudoers("deploy ALL=(ALL) NOPASSWD: ALL")
    still_open = work.login()
    work.start("tmux")
    assert not any("sharesAccount" in file.read_text() for file in people.box.path(RECORDS).iterdir())
    assert people.refresh() == "" and sorted(people.kinds().values()) == ["open", "shell"]
    work.policy(**change)
    people.age(1)
    assert f"{still_open.id} of corp:alice as deploy: {printed}" in people.refresh("--now")
    assert work.alive() == (["plain"] if "limit" in change else []) and people.running(still_open.pid) == [False]


@pytest.mark.systems
def test_the_last_releases_run_is_told_to_restart(host, issuer, installed):
    command, token = installed / "bin/pam-k8s-oidc", issuer.token()
    script = f'cp {product.COMMAND} {command}.new; mv {command}.new {command}; "$SSH_ASKPASS" "$0"; true'
    done = run(command, "run", "--token-file", host.write("token", token), "--", "sh", "-c", script, WHOLE)
    assert done.stdout == "" and RESTART in done.stderr
