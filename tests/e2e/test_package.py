"""The Debian package: built from a copy of the source, then installed, enabled and removed in a throw-away root."""

import re
import shlex
from pathlib import Path

import pytest

from support import source
from support.host import to_yaml
from support.https import Reply
from support.issuer import JWKS
from support.package import CLIENT, NAME, released_debs
from support.sandbox import Sandbox
from support.system import CHECKOUT, need_program

pytest_plugins = ["support.package"]
pytestmark = pytest.mark.systems

FIRST_RELEASE, SECOND_RELEASE = "2ff6218", "3b995d1"
FETCH_USER = "_pam-k8s-oidc"
CONFIG = "/etc/security/k8s_oidc.yaml"
CACHE, STATE = "/var/cache/pam-k8s-oidc", "/var/lib/pam-k8s-oidc"
COMMON_AUTH = "/etc/pam.d/common-auth"
PROFILE = "/usr/share/pam-configs/k8s-oidc"
SERVICE = "/lib/systemd/system/pam-k8s-oidc-refresh.service"
TIMER_LINK = "/etc/systemd/system/timers.target.wants/pam-k8s-oidc-refresh.timer"
ACCOUNT, PASSWORD = "packaged", "correct horse"


class Machine(Sandbox):
    """A Debian machine with its stock PAM stacks, an account with a password, and the package at hand."""

    def __init__(self, directory, debs):
        super().__init__(directory, overlays=True)
        self.debs = debs

    def prepare(self):
        self.run("rm", "-f", CONFIG, "/var/lib/man-db/auto-update")  # Indexing every man page is slow.
        self.dpkg("--purge", NAME, CLIENT)
        self.pam_auth_update("--force")
        self.add_user(ACCOUNT, password=PASSWORD)
        self.stock = self.stacks()

    def install(self):
        self.dpkg("--install", *self.debs)

    def pam_auth_update(self, *arguments):
        self.run("pam-auth-update", *arguments, env={"DEBIAN_FRONTEND": "noninteractive"})

    def stacks(self):
        return self.shell("cd /etc/pam.d; cat common-auth common-account common-password common-session "
                          "common-session-noninteractive ../nsswitch.conf").stdout

    def trust(self, issuer, **changes):
        self.write(CONFIG, to_yaml({
            "version": 1, "timeout": "20s", "issuers": [issuer.source(**changes)],
            "bindings": [{"from": "corp", "everyone": True, "roles": ["user"]}],
            "roles": {"user": {"services": ["su", "sshd", "sudo"], "accounts": [ACCOUNT], "unixGroups": ["adm"]}}}))

    def su(self, answer):
        """What `id` prints after su by a user without rights, or None if su refuses."""
        done = self.run("su", "-c", "id", ACCOUNT, user="nobody", input=f"{answer}\n", check=False)
        return done.stdout if done.returncode == 0 else None

    def reasons(self):
        return [line["reason"] for line in self.decisions(clear=True)]

    def opened(self):
        """The log line of each session since the last call."""
        return [line for line in self.syslog(clear=True) if "session=opened" in line]

    def expect_password_login(self):
        assert f"({ACCOUNT})" in (self.su(PASSWORD) or ""), self.syslog()


@pytest.fixture
def machine(new_dir, debs):
    made = Machine(new_dir("root"), debs)
    try:
        made.prepare()
        made.install()
        yield made
    finally:
        made.stop()


def watch_owners(issuer):
    """Returns a list that gets the uid of each process that asks the issuer for its keys."""
    owners = []

    def serve(request):
        ends = [f":{port:04X}" for port in (request.client_address[1], issuer.server.port)]
        for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()):
            if [row[1][-5:], row[2][-5:]] == ends:
                owners.append(int(row[7]))
        return issuer.jwks

    issuer.server.routes[JWKS] = serve
    return owners


def test_lintian_has_no_error_or_warning(debs):
    done = source.build(debs[0].parent, need_program("lintian"), "--allow-root", "--fail-on", "error,warning",
                        *debs[0].parent.glob("*.changes"), check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_client_alone_signs_in_and_changes_nothing(new_dir, debs, issuer, ca):
    machine = Machine(new_dir("root"), debs[:1])
    try:
        machine.prepare()
        machine.install()
        assert machine.stacks() == machine.stock and not machine.exists(SERVICE) and not machine.exists(PROFILE)
        assert "libpam" not in machine.run("dpkg-deb", "--field", debs[0], "Depends").stdout
        done = machine.run(CLIENT, "login", "--issuer", issuer.url, "--client-id", "a", "--host", "b", "--ca-file",
                           ca.file, check=False)
        assert 'no https URL as "' in done.stderr, "the helper has fetched the discovery document"
    finally:
        machine.stop()


def test_an_upgrade_from_the_first_release_keeps_everything(new_dir, debs, issuer):
    machine = Machine(new_dir("root"), released_debs(FIRST_RELEASE, new_dir("released")))
    try:
        machine.prepare()
        machine.install()
        machine.pam_auth_update("--enable", "k8s-oidc")
        machine.trust(issuer, singleUse=True)
        config, used = machine.read(CONFIG), issuer.token(jti="before")
        assert "0.1.0" in machine.run(CLIENT, "--version").stdout
        assert machine.su(used) and machine.reasons() == ["ok"]

        step = re.search(r"dpkg-deb -x .*", (CHECKOUT / "CHANGELOG.md").read_text())[0].replace("sudo ", "")
        built = new_dir("built")
        released_debs(SECOND_RELEASE, built)  # The step is among 0.2.0's.
        early = machine.shell(f"mkdir {built}/source; cd {built}/source; {step}")
        assert " by su" in early.stdout and re.search("the verifier .* is missing", early.stdout + early.stderr)

        issuer.server.routes[JWKS] = Reply(status=503)
        machine.dpkg("--auto-deconfigure", "--install", *debs)
        assert "0.1.0" not in machine.run(CLIENT, "--version").stdout and machine.read(CONFIG) == config
        assert machine.su(used) is None and machine.su(issuer.token(jti="after"))
        assert machine.reasons() == ["replayed", "ok"] and issuer.fetches() == 1
        machine.expect_password_login()
    finally:
        machine.stop()


def test_installing_changes_no_login(machine, issuer):
    assert machine.stacks() == machine.stock
    assert not machine.exists(CONFIG)
    machine.expect_password_login()
    machine.trust(issuer)
    assert machine.su(issuer.token()) is None
    assert machine.reasons() == []


def test_what_is_installed(machine):
    assert machine.run("stat", "-c", "%U:%G %a %F", CACHE, STATE).stdout == "root:root 755 directory\n" * 2
    files = machine.dpkg("--listfiles", NAME, CLIENT).stdout.split()
    assert machine.run("find", *files, "-maxdepth", "0", "-type", "f", "(", "-perm", "/6022", "-o", "!", "-user",
                       "root", ")").stdout == ""
    assert not [path for path in files if path.startswith("/etc")]
    assert not {"CONTRIBUTING.md", "local.am", "man-page.sh", "demo"} & {Path(path).name for path in files}
    assert {f"/usr/share/man/{page}.gz" for page in source.MAN_PAGES} <= set(files)
    assert {"/usr/libexec/pam-k8s-oidc-verify", "/usr/libexec/pam-k8s-oidc-fetch"} <= set(files)
    assert [Path(path).name for path in files if "libnss" in path] == ["libnss_k8s_oidc.so.2"]
    assert "libnss_k8s_oidc.so.2" in machine.run("ldconfig", "--print-cache").stdout
    assert "/usr/share/bash-completion/completions/pam-k8s-oidc" in files

    _, _, uid, _, _, home, shell = machine.run("getent", "passwd", FETCH_USER).stdout.strip().split(":")
    assert (0 < int(uid) < 1000, home, shell) == (True, "/nonexistent", "/usr/sbin/nologin")

    example = machine.run("pam-k8s-oidc", "check", "--config", f"/usr/share/doc/{NAME}/examples/k8s_oidc.yaml",
                          check=False)
    assert " by sshd " in example.stdout, example.stderr


def test_enable_log_in_upgrade_remove_and_purge(machine, issuer):
    machine.pam_auth_update("--enable", "k8s-oidc")
    assert re.search(r"^auth.*", machine.read(COMMON_AUTH), re.M)[0].split()[-1] == "pam_k8s_oidc.so"
    machine.expect_password_login()
    assert machine.su("wrong") is None
    assert (machine.su(issuer.token()), machine.reasons()) == (None, ["config"])

    owners = watch_owners(issuer)
    machine.trust(issuer, singleUse=True)
    assert "(adm)" in machine.su(token := issuer.token())
    assert owners == [machine.user(FETCH_USER).uid]
    assert (machine.su(token), machine.reasons()) == (None, ["ok", "replayed"])
    assert "(adm)" not in machine.su(PASSWORD)

    machine.install()
    assert machine.su(issuer.token(jti="after an upgrade")) and machine.reasons() == ["ok"]
    machine.expect_password_login()

    assert "still name" not in machine.dpkg("--remove", NAME).stderr
    assert machine.stacks() == machine.stock
    assert machine.exists(f"{STATE}/used")
    machine.expect_password_login()

    machine.dpkg("--purge", NAME)
    assert machine.stacks() == machine.stock
    assert machine.run("find", CACHE, STATE, TIMER_LINK, check=False).stdout == ""
    assert machine.exists(CONFIG)
    machine.expect_password_login()

    machine.install()
    assert machine.stacks() == machine.stock


def test_ssh_with_the_profile_takes_tokens_passwords_and_keys(machine, issuer):
    machine.trust(issuer)
    machine.pam_auth_update("--enable", "k8s-oidc")
    sshd = machine.sshd("KbdInteractiveAuthentication yes")
    machine.shell("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f key; cp key.pub .ssh/authorized_keys", user=ACCOUNT)
    machine.write("/run/token", issuer.token_of_size(4000))
    machine.write("/usr/local/bin/askpass", f"#!/bin/sh\necho {PASSWORD}\n", mode=0o755)
    ssh = ["ssh", "-F", "none", *sshd.options, f"{ACCOUNT}@127.0.0.1"]

    assert "(adm)" in machine.run("pam-k8s-oidc", "run", "--token-file", "/run/token", "--", *ssh, "id").stdout
    by_password = machine.run(*ssh, "id", env={"SSH_ASKPASS": "askpass", "SSH_ASKPASS_REQUIRE": "force"})
    by_key = machine.run(*ssh, "-oBatchMode=yes", "-i", "key", "id", user=ACCOUNT)
    assert by_password.stdout == by_key.stdout == machine.run("id", ACCOUNT).stdout
    assert machine.reasons() == ["ok"]

    # The session line is below pam_loginuid, and sudo has it too.
    audit_session = machine.run("pam-k8s-oidc", "run", "--token-file", "/run/token", "--", *ssh,
                                "cat /proc/self/sessionid").stdout
    assert f" audit_session={audit_session} " in machine.opened()[0]
    machine.write("/etc/sudoers.d/test", f"{ACCOUNT} ALL=(ALL) ALL\n", mode=0o440)
    machine.shell("pam-k8s-oidc split | sudo -S true", user=ACCOUNT, input=issuer.token())
    assert " service=sudo " in machine.opened()[0]

    machine.pam_auth_update("--disable", "k8s-oidc")
    assert machine.stacks() == machine.stock


def test_an_enabled_profile_gains_the_session_line_on_upgrade(machine, issuer):
    machine.trust(issuer)
    machine.run("sed", "-i", "/^Session/,$d", PROFILE)
    machine.pam_auth_update("--enable", "k8s-oidc")
    assert machine.su(issuer.token()) and machine.opened() == []
    machine.install()
    assert machine.su(issuer.token()) and len(machine.opened()) == 1


def test_passwords_outlive_removal_from_a_stack_edited_by_hand(machine):
    machine.pam_auth_update("--enable", "k8s-oidc")
    machine.run("sed", "-i", "/pam_k8s_oidc/i auth optional pam_echo.so", COMMON_AUTH)
    machine.run("sed", "-i", "/^passwd:/s/$/ k8s_oidc/", "/etc/nsswitch.conf")
    warnings = machine.dpkg("--purge", NAME).stderr
    assert f"being removed:\n{COMMON_AUTH}\n" in warnings and "nsswitch.conf still names k8s_oidc" in warnings
    assert "pam_k8s_oidc.so" in machine.read("/etc/pam.d/common-session")
    machine.add_user("added-later")
    machine.expect_password_login()
    assert machine.su("wrong") is None


def test_refresh_timer(machine, issuer):
    analyze = need_program("systemd-analyze", "systemd")
    verified = machine.shell(f"{analyze} verify /lib/systemd/system/pam-k8s-oidc-*")
    assert "pam-k8s-oidc" not in verified.stdout + verified.stderr
    assert machine.exists(TIMER_LINK)

    unit = dict(re.findall(r"^(\w+)=(.*)", machine.read(SERVICE), re.M))
    condition = [analyze, "condition", f"ConditionPathExists={unit['ConditionPathExists']}"]
    assert "Conditions failed" in machine.run(*condition, check=False).stderr
    machine.trust(issuer)
    machine.run(*condition)

    # The unit's command, with no more privilege than systemd would leave it, fills the cache that logins read.
    owners = watch_owners(issuer)
    capabilities = unit["CapabilityBoundingSet"].lower().replace("cap_", "+").split()
    machine.run("setpriv", "--no-new-privs", f"--bounding-set=-all,{','.join(capabilities)}",
                *shlex.split(unit["ExecStart"]))
    assert owners == [machine.user(FETCH_USER).uid]
    issuer.server.routes[JWKS] = Reply(status=503)
    machine.pam_auth_update("--enable", "k8s-oidc")
    assert machine.su(issuer.token()) and issuer.fetches() == 1
