"""The guides on an enforcing SELinux host, where every account but root and alice is staff_u.

These tests change the host, so they run only in the guest of `tests/systems selinux`. Each builds on those before it.
"""

import os
import re
import shlex
import time
import tty
from pathlib import Path

import pexpect.fdpexpect
import pytest

from support import audit
from support.bastion import CONFIG, terminal
from support.bound import SignIn
from support.cluster import TOKEN_REVIEWS, FakeCluster
from support.guide import HOST, block, type_in
from support.host import to_yaml
from support.https import Reply, Server
from support.issuer import Issuer
from support.system import run, wait_until
from support.tokens import Key, now

IN_GUEST = "pam-k8s-oidc-guest" in Path("/proc/cmdline").read_text().split()
pytestmark = [pytest.mark.systems, pytest.mark.skipif(not IN_GUEST, reason="needs the guest of tests/systems selinux")]

SLOW = 90  # seconds, for an emulated processor
PATIENT = {"version: 1": "version: 1\ntimeout: 30s"}
AUDIT_LOG = Path("/var/log/audit/audit.log")
RUN = Path("/run/pam-k8s-oidc")
ENDED = "this session ends now"
VERIFIER, HELPER = "pam_k8s_oidc_verify_t", "pam_k8s_oidc_fetch_t"


def shell(commands, **options):
    return run("bash", "-ec", commands, timeout=SLOW, **options)


def follow(sign, page, changes=None):
    """Runs a block of a page, with a reader's own values in place of the examples."""
    commands = block(sign, page)
    for example, value in (changes or {}).items():
        assert example in commands
        commands = commands.replace(example, value)
    return shell(commands).stdout


def as_client(*command):
    return ["setpriv", "--reuid=client", "--regid=client", "--clear-groups", "--reset-env", *command]


def ssh_command(account, *command, options=()):
    return as_client("pam-k8s-oidc", "run", *options, "--", "ssh", f"{account}@{HOST}", *command)


def ssh(account, command, options=(), check=True):
    """It has no terminal, where it would ask for a password after a refusal."""
    return run(*ssh_command(account, command, options=options), timeout=SLOW, check=check, start_new_session=True)


def type_of(path):
    return os.getxattr(path, "security.selinux").decode().split(":")[2]


def journal():
    run("journalctl", "--sync")
    return run("journalctl", "--boot", "--output=cat", "--facility=auth,authpriv", timeout=SLOW).stdout.splitlines()


def last_decision(*fields):
    decision = audit.decisions(journal())[-1]
    return [decision.get(field) for field in fields]


def allowed(source, target, kind):
    """What the running kernel lets a domain do to a type."""
    kind = Path("/sys/fs/selinux/class", kind)
    question = f"system_u:system_r:{source}:s0 system_u:object_r:{target}:s0 {(kind / 'index').read_text()}"
    with open("/sys/fs/selinux/access", "r+b", buffering=0) as access:
        access.write(question.encode())
        vector = int(access.read(100).split()[0], 16)
    return {right.name for right in (kind / "perms").iterdir() if vector >> (int(right.read_text()) - 1) & 1}


def is_our_denial(line):
    """One that names our domains, types or files. useradd's count too, because only our programs start it here."""
    if not re.search(r"avc: +denied|^type=SELINUX_ERR", line):
        return False
    return re.search(r"pam.k8s.oidc|:(useradd|groupadd)_t:", line)


@pytest.fixture(scope="module")
def audit_log():
    with AUDIT_LOG.open(errors="replace") as log:
        yield log


@pytest.fixture(autouse=True)
def no_denial_of_ours(audit_log):
    def has_mark():
        text.append(audit_log.read())
        return mark in "".join(text)

    yield
    mark, text = f"mark-{time.time_ns()}", []
    run("auditctl", "-m", mark)
    wait_until(has_mark, "auditd to catch up")
    denials = list(filter(is_our_denial, "".join(text).splitlines()))
    assert not denials, "\n".join(denials)


@pytest.fixture(scope="module")
def server(ca):
    """The guest's /etc/hosts gives it the guides' name, and the guest trusts its CA."""
    with open("/etc/ssl/certs/ca-certificates.crt", "a") as trusted:
        trusted.write(ca.pem)
    started = Server(ca.server("sso.example.com"), ("127.0.0.1", 443))
    started.url = "https://sso.example.com"
    yield started
    started.stop()


@pytest.fixture(scope="module")
def issuer(server, ca):
    return Issuer(server, ca, "/realms/corp", Key("ES256"))


def sign_in(issuer, person):
    """Leaves the client's files as `login` would for this SRE."""
    signed_in = SignIn(issuer, sub=person, email=f"{person}@example.com", email_verified=True, groups=["/sre"])
    for path, content in signed_in.client_files("*.example.com").items():
        run(*as_client("sh", "-ec", f'cd; umask 077; mkdir -p "$(dirname {path})"; cat >{path}'), input=content)
    return signed_in


def open_shell(issuer, person):
    sign_in(issuer, person)
    opened = terminal(ssh_command(person))
    opened.timeout = SLOW
    opened.expect(r"\$ ")
    return opened


def test_the_guest_enforces_and_has_no_network():
    assert Path("/sys/fs/selinux/enforce").read_text() == "1"
    assert os.listdir("/sys/class/net") == ["lo"]
    assert ":sshd_t:" in run("ps", "-C", "sshd", "-o", "label").stdout


def test_a_service_account_logs_in_by_token_review_and_the_hosts_token_is_renewed(server, ca):
    def own_token(age):
        return cluster.token(sub=own_name, iat=now(-age), exp=now(86400 - age), **{"kubernetes.io": {
            "namespace": "pam-k8s-oidc-hosts", "serviceaccount": {"name": "bastion", "uid": "2"}}})

    def review(request):
        status = cluster.status
        if request.json()["spec"]["token"] in (old, new):
            status = {"authenticated": True, "user": {"username": own_name}}
        return Reply({**request.json(), "status": status}, 201)

    cluster = FakeCluster(server, ca)
    cluster.status["user"]["username"] = username = "system:serviceaccount:bastion:deployer"
    own_name = "system:serviceaccount:pam-k8s-oidc-hosts:bastion"
    old, new = own_token(60000), own_token(0)
    server.routes[TOKEN_REVIEWS] = review
    server.routes["/api/v1/namespaces/pam-k8s-oidc-hosts/serviceaccounts/bastion/token"] = Reply(
        {"status": {"token": new}}, 201)
    kubeconfig = to_yaml(cluster.kubeconfig({"tokenFile": "reviewer.token"}))
    shell(f"umask 077; mkdir -p /etc/security/k8s_oidc; cd $_; echo {old} >reviewer.token; cat >reviewer.kubeconfig",
          input=kubeconfig)
    follow("renewToken: true", "bastion", {**PATIENT, "check --online": "check"})
    shell("pam-k8s-oidc enable; systemctl start pam-k8s-oidc-refresh.service")

    token = cluster.token(sub=username, **{"kubernetes.io": {
        "namespace": "bastion", "serviceaccount": {"name": "deployer", "uid": "1"}}})
    run(*as_client("sh", "-c", "umask 077; cat >~/token"), input=token)
    assert "(deployers)" in ssh("deploy", "id", ["--token-file", "/home/client/token"]).stdout
    assert server.requests[-1].json()["spec"]["token"] == token
    assert cluster.credentials()[-1] == new


def test_a_first_login_fetches_the_keys_and_makes_the_account(issuer):
    follow("ownAccount: {", "people", PATIENT)
    follow("enable --sudo", "people")
    # From here on, no timer does what a login or a command should do.
    shell("systemctl stop pam-k8s-oidc-{refresh,sessions}.{timer,service}; rm -rf /var/cache/pam-k8s-oidc")
    fetches = issuer.fetches()
    sign_in(issuer, "alice")
    assert re.match(r"uid=\d+\(alice\) gid=\d+\(sso-users\)", ssh("alice", "id").stdout)
    assert issuer.fetches() == fetches + 1
    made = f"type=ADD_USER .*:useradd_t:.*id={os.stat('/home/alice').st_uid} .*res=success"
    assert re.search(made, AUDIT_LOG.read_text(errors="replace"))
    assert type_of("/home/alice") == "user_home_dir_t"
    assert type_of("/etc/pam-k8s-oidc-accounts/alice") == "pam_k8s_oidc_owner_t"


def test_an_unconfined_users_sudo_uses_the_session():
    assert ssh("alice", "id -Z; sudo -n id -un").stdout.split(":")[0] == "unconfined_u"
    assert last_decision("result", "service", "account") == ["allowed", "sudo", "alice"]


def test_a_confined_users_sudo_uses_the_session(issuer):
    carol = open_shell(issuer, "carol")
    assert "staff_u:staff_r:staff_t" in type_in(carol, "id -Z")
    assert "uid=0(root)" in type_in(carol, "sudo -n id")
    result, service, username, session = last_decision("result", "service", "username", "session_id")
    assert [result, service, username] == ["allowed", "sudo", "carol@example.com"]
    assert (RUN / "sessions" / session).exists()
    assert ":sysadm_t:" in type_in(carol, "sudo -n -r sysadm_r id -Z")
    carol.sendline("exit")
    carol.expect(pexpect.EOF)


def test_tmux_on_a_shared_account_has_its_directory_even_if_a_user_took_the_name(issuer):
    shell("rm -rf /tmp/pam-k8s-oidc-tmux")
    run(*as_client("mkdir", "/tmp/pam-k8s-oidc-tmux"))
    sign_in(issuer, "alice")
    socket = ssh("deploy", "tmux new -d; tmux display -p '#{socket_path}'; tmux kill-server").stdout
    assert socket.startswith("/tmp/pam-k8s-oidc-tmux/")


def test_a_console_login_is_recorded_and_keeps_its_context(issuer):
    """Debian's profile puts the session line below `pam_selinux.so open`."""
    config = Path(CONFIG)
    config.write_text(config.read_text().replace("services: [sshd, sudo,", "services: [login, sshd, sudo,"))
    shell("DEBIAN_FRONTEND=noninteractive pam-auth-update --enable k8s-oidc")
    assert "login: takes tokens and records sessions." in shell("pam-k8s-oidc check").stdout
    shell("systemctl stop serial-getty@ttyS1")  # until it is raw, the wire echoes getty's banner back as a name
    wire = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(wire)
    shell("systemctl start serial-getty@ttyS1")
    with pexpect.fdpexpect.fdspawn(wire, encoding="utf-8", codec_errors="replace", timeout=SLOW) as console:
        console.expect("login: ")
        while console.expect(["login: ", pexpect.TIMEOUT], timeout=15) == 0:
            pass  # an earlier getty's prompt can arrive late; only the last one takes a name
        console.sendline("carol")
        asked = console.expect(["(?i)(token|password)[^\n]*: ", pexpect.TIMEOUT])
        assert asked == 0, (console.before, journal()[-12:])
        console.sendline(sign_in(issuer, "carol").fresh(f"ssh://{HOST}"))
        assert console.expect([r"\$ ", "incorrect", pexpect.TIMEOUT]) == 0, (console.before, journal()[-12:])
        assert "staff_u:staff_r:staff_t" in type_in(console, "id -Z")
        assert re.search(r"(?m)^(?=.*\blogin\b).*carol@example.com", shell("pam-k8s-oidc sessions").stdout)
        console.sendline("exit")
        console.expect("login: ")
    assert [line["session"] for line in audit.events(journal()) if line["service"] == "login"][-2:] == [
        "opened", "closed"]
    shell("DEBIAN_FRONTEND=noninteractive pam-auth-update --disable k8s-oidc")


def test_a_ban_ends_the_session_and_locks_the_account(issuer):
    alice = open_shell(issuer, "alice")
    shell("pam-k8s-oidc ban alice@example.com")
    alice.expect(pexpect.EOF)
    assert ENDED in alice.before
    assert "1970" in shell("chage --list alice | grep Account").stdout
    assert ssh("deploy", "true", check=False).returncode == 255
    assert ("denied", "deploy") in [(line["reason"], line["account"]) for line in audit.decisions(journal())]
    shell("pam-k8s-oidc unban alice@example.com")
    assert ssh("alice", "id -un").stdout == "alice\n"


@pytest.mark.parametrize("unit, person", [("refresh", "dave"), ("sessions", "erin")])
def test_the_timers_services_carry_out_a_ban(issuer, unit, person):
    session = open_shell(issuer, person)
    Path("/etc/security/k8s_oidc.d").mkdir(exist_ok=True)
    Path(f"/etc/security/k8s_oidc.d/{person}.yaml").write_text(f"deny: [{{users: [{person}@example.com]}}]")
    shell(f"systemctl start pam-k8s-oidc-{unit}.service")
    session.expect(pexpect.EOF)
    assert ENDED in session.before
    assert "1970" in shell(f"chage --list {person} | grep Account").stdout


def test_postgresql_takes_a_single_use_token_once(issuer):
    follow("/etc/pam.d/postgresql", "module", {**PATIENT, "  clientId:": "  singleUse: true\n    clientId:"})
    shell("""sed -i '1i hostssl all reporting 127.0.0.1/32 pam' /etc/postgresql/*/main/pg_hba.conf
             systemctl reload 'postgresql@*.service'
             cd /; runuser -u postgres -- createuser reporting""")
    assert ":postgresql_t:" in run("ps", "-C", "postgres", "-o", "label").stdout
    token = issuer.token(aud="postgresql://db.example.com", groups=["analysts"], jti="1")
    psql = "psql 'host=127.0.0.1 user=reporting dbname=postgres sslmode=require' -Atc 'select current_user'"
    assert shell(f"PGPASSWORD={shlex.quote(token)} {psql}").stdout == "reporting\n"
    assert os.listdir("/var/cache/pam-k8s-oidc-postgresql")
    assert shell(f"PGPASSWORD={shlex.quote(token)} {psql}", check=False).returncode == 2
    assert last_decision("service", "reason") == ["postgresql", "replayed"]


def test_every_file_has_the_type_that_restorecon_would_give_it():
    assert shell("""restorecon -nvR /etc/pam-k8s-oidc-accounts /etc/pam.d /etc/ssh /etc/sudoers.d /etc/nsswitch.conf \\
        /etc/passwd /etc/shadow /etc/group /home/alice /home/carol /run/pam-k8s-oidc /var/{cache,lib}/pam-k8s-oidc*
        """).stdout == ""


def test_only_useradd_can_write_shadow():
    shadow = type_of("/etc/shadow")
    assert "write" in allowed("useradd_t", shadow, "file")
    assert allowed(VERIFIER, shadow, "file") <= {"getattr"}
    assert not allowed(VERIFIER, type_of("/etc/passwd"), "file") & {"write", "append", "rename", "unlink"}
    assert allowed(HELPER, shadow, "file") == set()


def test_sshd_and_the_helper_cannot_read_the_records(issuer):
    session = open_shell(issuer, "carol")
    assert "read" in allowed("sshd_t", type_of(RUN / "new-accounts"), "file")
    for directory in RUN / "sessions", RUN / "logins":
        [record] = {type_of(path) for path in directory.iterdir()}
        assert "read" in allowed(VERIFIER, record, "file")
        assert allowed("sshd_t", record, "file") <= {"getattr"}
        assert allowed(HELPER, record, "file") == set()
    session.close()
