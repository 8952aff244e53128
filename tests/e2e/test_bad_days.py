"""The commands of doc/bad-days.md, on a host with the config of doc/people.md and a real sshd, in a PID namespace."""

import re
import time
from pathlib import Path

import pytest
import yaml

from support import guide
from support.bastion import CONFIG, KEY, Bastion
from support.bound import SignIn
from support.cluster import program
from support.host import to_yaml
from support.https import Reply
from support.newcomers import OWNERS, install_nss_modules
from support.system import CHECKOUT, PATH, need_audit_sessions, run, wait_until
from support.tokens import ABSENT, now

HOST = "web-1.example.com"
UIDS = [6000000, 6999999]  # Other tests' userdel must not find these accounts' processes.
KNOWN_HOSTS = "/home/client/.ssh/known_hosts"
KEYS = "/etc/ssh/authorized_keys"


def block(sign):
    return guide.block(sign, "bad-days")


class Team(Bastion):
    """People sign in at `corp`. The source `ci` has bare tokens, which open `deploy`."""

    def set_up(self):
        self.reset()
        self.record_sessions()
        self.stack("@include common-auth")
        self.box.shell("rm -r /etc/pam.d/token-* /home/deploy/.ssh; ssh-keygen -A")
        self.write("/etc/sudoers", "@includedir /etc/sudoers.d\n", 0o440)
        install_nss_modules(self.box)

        config = yaml.safe_load(guide.block("version: 1", "people").partition("<<'END'\n")[2].removesuffix("END\n"))
        [corp] = config["issuers"]
        corp.update(self.issuer.source(clientId=ABSENT, boundTo=[f"ssh://{HOST}"]))
        corp["ownAccount"].update(uidRange=UIDS, shell="/bin/sh")
        config["issuers"].append(self.issuer.source(name="ci", usernamePrefix="ci:"))
        config["bindings"].append({"from": "ci", "everyone": True, "roles": ["job"]})
        config["roles"]["job"] = {"services": ["sshd"], "accounts": ["deploy"]}
        self.write(CONFIG, to_yaml({**config, "timeout": "20s", "cache": {"ttl": "1s"}}))
        self.command("enable", "--sudo", "host-admins")

        sshd = self.sshd(HOST, "Include /etc/ssh/sshd_config.d/*.conf")
        self.box.shell(f"echo ' HostKeyAlias {HOST}' >>.ssh/config", user="client")  # As if it had the port 22.
        self.host_key = f"{HOST} {sshd.known_hosts.read_text().split(' ', 1)[1]}"

    def start_afresh(self):
        while self.shells:
            self.shells.pop().child.close(force=True)
        self.box.shell(f"""
            pkill -KILL -U deploy,client || true
            for name in alice bob; do pkill -KILL -U $name || true; sed -i /^$name:/d /etc/passwd /etc/shadow; done
            rm -rf {OWNERS} {KEYS}/alice /etc/security/k8s_oidc.d /run/pam-k8s-oidc /home/alice /home/bob""")
        self.write(KNOWN_HOSTS, self.host_key, owner="client")
        self.command("refresh")
        self.box.syslog(clear=True)

    def follow(self, sign, user="root", status=0, before=""):
        """Runs a block of the page under a strict umask. Returns what it printed."""
        done = self.call("sh", "-ec", f"umask 077\n{before}\n{block(sign)}", user=user)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def sign_in(self, person, **options):
        return SignIn(self.issuer, sub=person, email=f"{person}@example.com", email_verified=True, groups=["/sre"],
                      **options)

    def bound(self, person, host=HOST, **options):
        return self.sign_in(person, **options).later(f"ssh://{host}")

    def open(self, account, token):
        return self.login(account=account, token=token, host=HOST)

    def attempt(self, account, token):
        """The reason that the host logs for a login."""
        self.decisions()
        done = self.run("ssh", f"{account}@{HOST}", "true", token=token)
        [reason] = self.reasons()
        assert (done.returncode == 0) == (reason == "ok"), done.stderr
        return reason

    def by_key(self, account, command):
        return self.call("ssh", "-oBatchMode=yes", "-i", KEY, f"{account}@{HOST}", command)


@pytest.fixture(scope="module")
def shared_team(new_sandbox, ca):
    need_audit_sessions()
    made = Team(new_sandbox(pids=True), ca)
    made.set_up()
    yield made
    made.start_afresh()
    made.server.stop()


@pytest.fixture
def team(shared_team):
    shared_team.start_afresh()
    return shared_team


def test_the_provider_is_down(team, monkeypatch):
    alice = team.open("alice", team.bound("alice"))
    team.follow("check --online")
    monkeypatch.setattr(team.server, "routes", dict.fromkeys(team.server.routes, Reply("down", 503)))
    time.sleep(2)  # The cached keys are now past their ttl.
    assert "503" in team.follow("check --online", status=1)
    assert team.refresh() == "" and alice.run("sudo id -un") == "root"
    assert team.run("ssh", f"bob@{HOST}", "id -un", token=team.bound("bob")).stdout == "bob\n"
    assert "stale keys served" in team.log()
    assert "The ban hits" in team.command("ban", "bob@example.com")
    assert team.attempt("bob", team.bound("bob")) == "denied"

    assert "Permission denied" in team.by_key("alice", "true").stderr
    team.follow("expiry-time", before=f"cp {KEY}.pub alice.pub")
    done = team.by_key("alice", "id -Gn; sudo -n true")
    assert done.stdout == "sso-users\n" and "password is required" in done.stderr
    assert [session["id"] for session in team.sessions() if session["account"] == "alice"] == [alice.id]

    team.box.run("rm", f"{KEYS}/alice")
    team.follow("expiry-time", before='date() { command date -d "$2 -241 minutes" "$3"; }')
    assert "Permission denied" in team.by_key("alice", "true").stderr and "Refused by key options" in team.log()


def test_a_laptop_is_stolen(team):
    stolen = team.sign_in("alice")
    thief, bob = team.open("alice", stolen.later(f"ssh://{HOST}")), team.open("deploy", team.bound("bob"))
    team.follow("--before-now")
    team.expect_ended(thief, "denied")
    assert bob.run("id -un") == "deploy"
    assert team.attempt("alice", stolen.later(f"ssh://{HOST}", token=stolen.renewed_with())) == "denied"
    assert team.attempt("alice", team.bound("alice", laptop="new")) == "ok"


def test_a_stolen_laptop_does_not_open_a_host_that_is_new_to_it(team):
    stolen = team.bound("alice")
    team.follow("--before-now")
    assert team.attempt("alice", stolen) == "denied"


def test_the_tokens_of_a_broken_host_stop_at_another(team):
    assert team.attempt("deploy", team.bound("alice", "web-2.example.com")) == "binding"
    bare = team.issuer.token(iat=now(-5))
    job, bob = team.open("deploy", bare), team.open("deploy", team.bound("bob", age=5))
    team.follow("issuedBefore")
    team.expect_ended(job, "denied")
    assert bob.run("id -un") == "deploy"
    assert [team.attempt("deploy", token) for token in (bare, team.issuer.token())] == ["denied", "ok"]


def test_a_broken_host_gets_no_more_tokens(team):
    assert team.attempt("deploy", team.bound("alice")) == "ok"
    team.follow("ssh-keygen -R", user="client")
    done = team.run("ssh", f"deploy@{HOST}", "true", token=team.bound("alice"))
    assert "ssh asks whether to trust a host key" in done.stderr and team.reasons() == []


def test_the_credential_of_a_broken_host_is_revoked(cluster):
    def works(token):
        return bool(cluster.review(token, ["any"]).get("authenticated"))

    # The API server remembers a good token for 10 s, so each is shown only once.
    first, second = (cluster.token("pam-k8s-oidc-hosts", "web-1", ["any"], seconds) for seconds in (3600, 7200))
    assert works(first)
    run("sh", "-ec", block("delete serviceaccount"),
        env={"KUBECONFIG": cluster.admin_kubeconfig, "PATH": f"{Path(program('kubectl')).parent}:{PATH}",
             "KUBECACHEDIR": Path(cluster.admin_kubeconfig).with_name("kubectl-cache")})
    wait_until(lambda: not works(second), "the refusal")


def test_someone_leaves(team):
    own, shared = (team.open(account, team.bound("alice")) for account in ("alice", "deploy"))
    job = own.start()
    assert re.search(r"(?m)^alice .* locked\b", team.follow("ban --unseen"))
    for shell in own, shared:
        team.expect_ended(shell, "denied")
    assert team.running(job) == [False] and team.box.exists("/home/alice")
    assert team.attempt("deploy", team.bound("alice")) == "denied"


def test_someone_leaves_who_never_logged_in_here(team):
    team.follow("ban --unseen")
    assert team.attempt("alice", team.bound("alice")) == "denied" and not team.box.exists("/home/alice")


def test_who_did_what(team):
    """The sandbox has no journald, so this tries the filters alone. test_people_guide.py has the real journalctl."""
    def search(sign, keep):
        team.write("/run/journal", "".join(f"{keep(line)}\n" for line in team.box.syslog()))
        return team.follow(sign, before="journalctl() { cat /run/journal; }")

    alice, bob = (team.open("deploy", team.bound(person)) for person in ("alice", "bob"))
    team.open("alice", team.bound("alice"))
    bob.logout()
    team.wait_for("closed")
    [line] = search("--until", lambda line: line.partition(": ")[2]).splitlines()
    assert f" audit_session={alice.run('cat /proc/self/sessionid; echo')} " in line and "username=alice@" in line

    alice.run("sudo true mine")
    assert re.findall(r"COMMAND=\S+ (.*)", search("_AUDIT_SESSION", str)) == ["mine"]
    allowed, command = search("COMMAND=|", lambda line: line * (" sudo" in line)).splitlines()
    assert "username=alice@example.com" in allowed and command.endswith("true mine")


def test_the_readmes_set_up_gives_what_it_says(team):
    config = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", (CHECKOUT / "README.md").read_text())[1])
    config["issuers"][0].update(team.issuer.source(clientId=ABSENT, boundTo=[f"ssh://{HOST}"]))
    config["issuers"][0]["ownAccount"]["uidRange"] = UIDS
    usual = team.box.read(CONFIG)
    try:
        team.write(CONFIG, to_yaml({**config, "timeout": "20s"}))
        team.command("enable", "--sudo", "host-admins")
        assert team.run("ssh", f"alice@{HOST}", "sudo id -un", token=team.bound("alice")).stdout == "root\n"
        assert "1 account" in team.command("ban", "alice@example.com")
    finally:
        team.write(CONFIG, usual)
        team.command("enable")
