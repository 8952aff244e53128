"""The package's timers and services, under a real systemd."""

import json

import pytest
import yaml

from support.bastion import CONFIG
from support import metrics
from support.cluster import ISSUER_URL, RBAC
from support.forward import Forwarder
from support.guide import block, type_in
from support.host import to_yaml
from support.package import NAME
from support.system import need_program, wait_until
from support.tokens import now

pytest_plugins = ["support.package", "support.guide"]
pytestmark = pytest.mark.systems

REFRESH, SESSIONS = "pam-k8s-oidc-refresh", "pam-k8s-oidc-sessions"


def hide_processes(host):
    """With this, root needs CAP_SYS_PTRACE to see other processes. The services lack it, but get their own /proc."""
    host.run("mount", "-o", f"remount,hidepid=invisible,gid={host.add_group('proc')}", "/proc")
    assert host.run("setpriv", "--bounding-set=-sys_ptrace", "ls", "/proc/1", check=False).returncode != 0


def usernames(host):
    return sorted(found["username"] for found in json.loads(host.run("pam-k8s-oidc", "sessions", "--json").stdout))


def test_the_timer_ends_a_banned_persons_shell_and_fetches_no_keys(guided):
    guided.write(f"/etc/systemd/system/{REFRESH}.service.d/skip.conf", "[Unit]\nConditionPathExists=/nonexistent\n")
    guided.systemctl("daemon-reload")
    guided.systemctl("start", f"{REFRESH}.service")  # Waits for a run that has begun.
    hide_processes(guided)
    alice, bob = guided.open_shell("alice", "deploy"), guided.open_shell("bob", "deploy")
    type_in(alice, "mesg n; setsid --fork sleep 1001")
    type_in(bob, "setsid --fork sleep 1002")
    requests = len(guided.server.requests)

    guided.deny("alice")
    alice.expect("Connection to bastion.example.com closed", timeout=120)
    assert "denied" in alice.before
    wait_until(lambda: usernames(guided) == ["bob@example.com"], "the end of the run")
    assert guided.run("pgrep", "--list-full", "--exact", "sleep").stdout.split()[1:] == ["sleep", "1002"]
    type_in(bob, "true")
    assert len(guided.server.requests) == requests
    [ended] = [line for line in guided.syslog() if "session=ended" in line]
    assert " username=alice@example.com " in ended and " reason=denied " in ended


def test_the_service_that_fetches_keys_also_ends_sessions(guided):
    guided.systemctl("stop", f"{REFRESH}.timer")
    hide_processes(guided)
    alice = guided.open_shell("alice", "deploy")
    type_in(alice, "mesg n; setsid --fork sleep 1001")
    guided.systemctl("start", f"{REFRESH}.service")
    fetches = guided.issuer.fetches()

    guided.deny("alice")
    guided.systemctl("start", f"{REFRESH}.service")
    alice.expect("Connection to bastion.example.com closed")
    assert "denied" in alice.before and guided.issuer.fetches() == fetches + 1
    assert guided.run("pgrep", "--exact", "sleep", check=False).stdout == ""


@pytest.mark.parametrize("target", ["network-online", "nss-lookup", "nss-user-lookup"])
def test_the_refresh_waits_for_a_target_and_a_ban_does_not(guided, target):
    guided.systemctl("stop", f"{REFRESH}.timer", f"{REFRESH}.service", f"{target}.target")
    alice = guided.open_shell("alice", "deploy")
    guided.write("/etc/systemd/system/slow.service", f"""[Unit]
        Wants={target}.target
        Before={target}.target
        [Service]
        Type=oneshot
        ExecStart=sh -c 'until test -e /run/ready; do sleep 0.1; done'
        [Install]
        WantedBy={target}.target""")
    guided.systemctl("enable", "slow.service")
    if target != "network-online":  # A client pulls in this target. A provider pulls in the other two.
        guided.systemctl("start", "--no-block", "slow.service")
    fetches = guided.issuer.fetches()
    guided.systemctl("start", "--no-block", f"{REFRESH}.service")

    guided.deny("alice")
    guided.systemctl("start", f"{SESSIONS}.service")
    alice.expect("Connection to bastion.example.com closed")
    assert "waiting" in guided.systemctl("list-jobs", f"{REFRESH}.service") and guided.issuer.fetches() == fetches
    guided.write("/run/ready", "")
    wait_until(lambda: guided.issuer.fetches() > fetches, "the refresh")


def test_the_sessions_service_can_ask_a_cluster(guided, cluster):
    def allowed():
        return cluster.allows("alice@example.com", verb="use", group="pam-k8s-oidc", resource="hostroles", name="sre")

    guided.systemctl("stop", f"{REFRESH}.timer")
    config = yaml.safe_load(guided.read(CONFIG))
    config.update(clusters=[cluster.source()],
                  bindings=[{"from": "corp", "rbac": {"cluster": "prod"}, "roles": ["sre"]}])
    guided.write(CONFIG, to_yaml(config))
    cluster.ensure(f"{RBAC}/clusterroles", "timer", rules=[
        {"apiGroups": ["pam-k8s-oidc"], "resources": ["hostroles"], "verbs": ["use"], "resourceNames": ["sre"]}])
    cluster.ensure(f"{RBAC}/clusterrolebindings", "timer", subjects=[{"kind": "User", "name": "alice@example.com"}],
                   roleRef={"kind": "ClusterRole", "name": "timer"})
    wait_until(allowed, "the binding")
    with guided.network():
        forwarder = Forwarder(("127.0.0.1", cluster.port), cluster.port)
    with forwarder:
        alice = guided.open_shell("alice", "deploy")
        guided.systemctl("start", f"{SESSIONS}.service")
        type_in(alice, "true")

        cluster.api("DELETE", f"{RBAC}/clusterrolebindings/timer")
        wait_until(lambda: not allowed(), "the deletion")
        guided.systemctl("start", f"{SESSIONS}.service")
    alice.expect("Connection to bastion.example.com closed")
    assert any("session=ended" in line and " reason=no-role " in line for line in guided.syslog())


def test_the_service_renews_a_token_in_etc_and_writes_metrics(guided, cluster):
    directory, path, user = "/var/lib/prometheus/node-exporter", "/etc/security/token", "system:serviceaccount:timer:a"
    guided.systemctl("stop", f"{REFRESH}.timer", f"{REFRESH}.service")
    old = cluster.forge("timer", "a", aud=[ISSUER_URL], iat=now(-7200), exp=now(3600))
    cluster.kubectl("-n", "timer", "create", "role", "renew", "--verb=create", "--resource=serviceaccounts/token")
    cluster.kubectl("-n", "timer", "create", "rolebinding", "renew", "--role=renew", f"--user={user}")
    cluster.make_reviewer(user)
    guided.write(path, old, 0o640)
    guided.shell(f"chgrp daemon {path}")
    config = yaml.safe_load(guided.read(CONFIG))
    config.update(clusters=[cluster.source(kubeconfig=cluster.kubeconfig({"tokenFile": path}), renewToken=True)])
    guided.write(CONFIG, to_yaml(config))
    with guided.network():
        forwarder = Forwarder(("127.0.0.1", cluster.port), cluster.port)
    with forwarder:
        guided.shell(f"cd /usr/share/doc/{NAME}\n{block('metrics.conf', 'fleet')}")
        assert guided.read(path).strip() != old and guided.run("stat", "-c%G %a", path).stdout == "daemon 640\n"
        # As if it were node_exporter's.
        guided.shell(f"rm {directory}/pam_k8s_oidc.prom; chown daemon {directory}")
        guided.systemctl("start", f"{REFRESH}.service")
    found = metrics.parse(guided.read(f"{directory}/pam_k8s_oidc.prom"))
    assert (found["refresh_success"], found["token_renewal_success:prod"], found["source_up:corp"]) == (1, 1, 1)


def test_the_sessions_service_is_quiet_and_needs_no_default_config(guided):
    def run_service():
        """What one run adds to the journal under the product's name."""
        before = len(guided.journal())
        guided.systemctl("start", f"{SESSIONS}.service", check=False)
        return "\n".join(entry["MESSAGE"] for entry in guided.journal()[before:] if "pam-k8s-oidc" in str(entry))

    guided.systemctl("stop", f"{REFRESH}.timer", f"{REFRESH}.service")
    assert run_service() == ""
    assert guided.systemctl("show", "--value", "--property=ConditionResult", f"{SESSIONS}.service") == "no"

    guided.shell(f"mv {CONFIG} /etc/other.yaml; sed -i '/^[^#]/s|oidc.so|& config=/etc/other.yaml|' /etc/pam.d/sshd")
    alice = guided.open_shell("alice", "deploy")
    assert run_service() == ""

    guided.shell("echo 'zzz: 1' >>/etc/other.yaml")
    assert 'unknown key "zzz"' in run_service()
    type_in(alice, "true")

    guided.shell("sed -i 's/^zzz: 1/deny: [{users: [alice@example.com]}]/' /etc/other.yaml")
    assert "session=ended" in run_service()
    alice.expect("Connection to bastion.example.com closed")


def test_the_refresh_timer_brings_the_other_with_it(guided):
    def state():
        return guided.systemctl("is-active", f"{SESSIONS}.timer", check=False)

    assert state() == "active"
    guided.systemctl("stop", f"{SESSIONS}.timer")  # As on a host with a version that did not have it.
    guided.install()
    assert state() == "active"
    guided.systemctl("disable", "--now", f"{REFRESH}.timer")
    wait_until(lambda: state() == "inactive", "the timer to stop")
    guided.systemctl("enable", "--now", f"{REFRESH}.timer")
    wait_until(lambda: state() == "active", "the timer to start")
    guided.dpkg("--remove", NAME)
    wait_until(lambda: state() == "inactive", "the timer to stop")


def test_the_timer_takes_root_from_a_window_of_someone_who_was_demoted(guided):
    need_program("tmux")
    alice = guided.open_shell("alice", "alice")
    type_in(alice, "tmux new-session -d sudo -i sleep 1001; setsid --fork sleep 1002")
    wait_until(lambda: guided.run("pgrep", "-u0", "-xf", "sleep 1001", check=False).stdout, "sudo")
    alice.sendline("exit")
    alice.expect("Connection to bastion.example.com closed")
    bob = guided.open_shell("bob", "deploy")
    type_in(bob, "tmux new-session -d sudo sleep 1003")

    guided.sign_in("alice", "/engineering")
    assert guided.ssh("alice", "true").returncode == 0
    wait_until(lambda: guided.run("pgrep", "-ax", "sleep").stdout.split()[2::3] == ["1003"], "the timer", timeout=150)

    guided.shell(f"sed -i 's/maxSession: 12h/maxSession: 1s/' {CONFIG}")
    guided.systemctl("start", f"{SESSIONS}.service")
    bob.expect("this connection ends in 5 minutes")
    guided.shell("""sed -i -E 's/("warnedAfterBootMs": ?)[1-9][0-9]*/\\1-300000/g' /run/pam-k8s-oidc/notes""")
    guided.systemctl("start", f"{SESSIONS}.service")
    bob.expect("Connection to bastion.example.com closed")
    # It may be a run of the timer that has hung up, and is still at work. The next one comes after 25 s or more.
    wait_until(lambda: not guided.run("pgrep", "-x", "sleep", check=False).stdout, "the end of sudo", timeout=15)
