"""An upgrade loses nothing, and a program that keeps running through it talks to the programs of the new release."""

import json
import os
import re
import shutil
import subprocess

import pytest

from support import audit, product, source
from support.bastion import CONFIG, RECORDS, terminal
from support.bound import BOUND, SignIn
from support.client import WHOLE
from support.guide import HOST, PeopleHost, type_in
from support.package import CLIENT, NAME, released_debs
from support.provider import ACCOUNTS, LAPTOP_CLIENT, Provider
from support.system import CHECKOUT, run, wait_until
from support.tokens import claims_of, now
from support.verifier import RUN_VERIFIER, frame, stand_in

pytest_plugins = ["support.package", "support.people", "support.workplace"]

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


class ReleasedHost(PeopleHost):
    """A booted host with the last release's packages, set up by that release's guide, and a real provider."""

    def set_up(self, debs, ca):
        self.debs, self.ca = debs, ca
        self.shell(f"rm -f {CONFIG} /var/lib/man-db/auto-update /etc/update-motd.d/* /etc/sudoers.d/*")
        self.shell(f"echo 127.0.0.1 {HOST} >>/etc/hosts")
        self.boot()
        self.dpkg("--purge", NAME, CLIENT)
        self.install()
        self.write("/etc/ssh/ssh_known_hosts", f"{HOST} " + self.read("/etc/ssh/ssh_host_ed25519_key.pub"))
        (self.dir / "provider").mkdir()
        with self.network():
            self.provider = Provider(self.dir / "provider", ca, {**ACCOUNTS, "namesake": ACCOUNTS["alice"]},
                                     ttl={"IdToken": 30})
        self.daemons.append(self.provider)

        blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", self.read(f"/usr/share/doc/{NAME}/doc/people.md"))
        script = "".join(block for block in blocks if re.search("version: 1|examples/", block))
        script = script.replace("https://sso.example.com/realms/corp", f"{self.provider.url}\n    caFile: {ca.file}")
        self.shell(f"cd /usr/share/doc/{NAME}\n" + script.replace("clientId: bastion", f"clientId: {LAPTOP_CLIENT}"))

    def sign_in(self, person):
        """Runs `login` as the user PERSON-laptop."""
        self.add_user(f"{person}-laptop")
        login = terminal(self.command(
            CLIENT, "login", "work", "--issuer", self.provider.url, "--client-id", LAPTOP_CLIENT, "--host", HOST,
            "--scope", "email", "--scope", "groups", "--scope", "offline_access", "--ca-file", self.ca.file,
            user=f"{person}-laptop"))
        login.expect(r"(https://\S+code_challenge\S+)\s")
        with self.network():
            redirect = self.provider.visit(login.match[1], person)
        self.run("/usr/bin/python3", "-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()",
                 redirect, user=f"{person}-laptop")  # `login` takes it only from its own user.
        login.expect("You are signed in")
        login.wait()

    def tokens(self, person):
        return json.loads(self.read(f"/home/{person}-laptop/.local/state/pam-k8s-oidc/work.json"))

    def ssh(self, person, account, command):
        return self.run(CLIENT, "run", "--", "ssh", f"{account}@{HOST}", command, user=f"{person}-laptop", check=False)

    def open_shell(self, person, account):
        shell = terminal(self.command(CLIENT, "run", "--", "ssh", f"{account}@{HOST}", user=f"{person}-laptop"))
        shell.expect(r"\$ ")
        return shell

    def sessions(self):
        listed = json.loads(self.run(CLIENT, "sessions", "--json").stdout)
        return sorted((found["username"], found["account"], found["id"]) for found in listed)


@pytest.fixture
def released(new_dir, ca):
    debs = released_debs(RELEASE, new_dir("released"))
    made = ReleasedHost(new_dir("booted"))
    try:
        made.set_up(debs, ca)
        yield made
    finally:
        made.stop()


@pytest.mark.systems
def test_the_packages_upgrade_keeps_sessions_accounts_and_sign_ins(debs, released):
    host = released
    for person in "alice", "erin", "namesake":
        host.sign_in(person)
    alice, erin = host.open_shell("alice", "alice"), host.open_shell("erin", "deploy")
    type_in(alice, "echo mine >notes")
    type_in(erin, "setsid --fork sleep 1001")
    sessions, account, kept = host.sessions(), host.run("getent", "passwd", "alice").stdout, host.tokens("alice")
    assert [found[:2] for found in sessions] == [("alice@example.com", "alice"), ("erin@example.com", "deploy")]
    assert "0.2.0" in host.run(CLIENT, "--version").stdout

    host.dpkg("--install", *debs)
    assert host.run(CLIENT, "--version").stdout == run(product.COMMAND, "--version").stdout
    host.run(CLIENT, "check", "--online")
    host.systemctl("start", "pam-k8s-oidc-refresh.service")
    assert host.sessions() == sessions
    assert "uid=0(root)" in type_in(alice, "sudo -n id")
    host.run(CLIENT, "enable", "--sudo", "host-admins")
    assert host.sessions() == sessions and "uid=0(root)" in type_in(alice, "sudo -n id")

    # The namesake has Alice's address and another `sub`, and comes before her first login since the upgrade.
    done = host.ssh("namesake", "alice", "true")
    assert done.returncode == 255 and "someone with another" in done.stderr
    assert host.decisions()[-1]["reason"] == "no-role"

    wait_until(lambda: now() > claims_of(kept["idToken"])["exp"], "the end of the kept id_token")
    done = host.ssh("alice", "alice", "cat notes")
    assert done.stdout == "mine\n", done.stderr
    assert host.tokens("alice")["refreshToken"] != kept["refreshToken"]
    assert host.run("getent", "passwd", "alice").stdout == account
    assert host.ssh("erin", "erin", "id -un").stdout == "erin\n"

    host.deny("erin")
    erin.expect(f"Connection to {HOST} closed", timeout=120)
    assert "denied" in erin.before
    wait_until(lambda: host.sessions() == sessions[:1], "the end of the timer's run")
    assert host.run("pgrep", "--exact", "sleep", check=False).stdout == ""
    type_in(alice, "true")

    assert "1 account" in host.run(CLIENT, "ban", "alice@example.com").stdout
    alice.expect(f"Connection to {HOST} closed")
    assert host.sessions() == [] and host.run("getent", "shadow", "alice").stdout.split(":")[7] != ""
