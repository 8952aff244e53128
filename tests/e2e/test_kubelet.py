"""examples/kubernetes/ under a real kubelet, by the commands of doc/kubernetes.md. Run by `tests/systems kubelet`."""

import contextlib
import time

import pytest
import yaml

from support import audit, kubelet
from support.bastion import terminal
from support.cluster import program
from support.guide import block, type_in
from support.system import CHECKOUT, PATH, run, wait_until

pytestmark = pytest.mark.systems

[*_, CLIENT] = yaml.safe_load_all((CHECKOUT / "examples/kubernetes/client-pod.yaml").read_text())
[CONTAINER] = CLIENT["spec"]["containers"]
SSH = [*CONTAINER["command"], *CONTAINER["args"][:-1]]
BAN = "deny: [{users: ['system:serviceaccount:ci:deployer']}]"


class Deployment:
    """The guide's bastion, and a pod like its client that stays. `printed` is what the guide's commands printed."""

    def __init__(self, cluster, home):
        self.cluster = cluster
        self.env = {"PATH": f"{program('kubectl').parent}:{PATH}", "HOME": str(home),
                    "KUBECONFIG": str(cluster.admin_kubeconfig)}
        for name, profile in (("bastion", "baseline"), ("ci", "restricted")):
            cluster.namespace(name)
            cluster.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={profile}")
        self.printed = self.follow("kubectl apply -k")
        cluster.apply({**CLIENT, "metadata": {"name": "client", "namespace": "ci"}, "spec": {
            **CLIENT["spec"], "containers": [{**CONTAINER, "command": ["sleep"], "args": ["infinity"]}]}})
        cluster.kubectl("-n", "ci", "wait", "--for=condition=Ready", "--timeout=50s", "pod/client")

    def follow(self, sign):
        return run("sh", "-ec", block(sign, "kubernetes"), cwd=CHECKOUT, env=self.env, timeout=400).stdout

    def kubectl(self, *arguments):
        return self.cluster.kubectl("-n", "bastion", *arguments, timeout=200)

    def pods(self, stopping=False):
        return [pod["metadata"]["name"] for pod in self.cluster.api("GET", "/api/v1/namespaces/bastion/pods")["items"]
                if ("deletionTimestamp" in pod["metadata"]) == stopping]

    def log(self):
        return "".join(self.kubectl("logs", pod) for pod in self.pods())

    def roll_out(self, *change):
        self.kubectl(*change, "deploy/bastion")
        self.kubectl("rollout", "status", "deploy/bastion")

    def ssh(self, command):
        return run("kubectl", "-n", "ci", "exec", "client", "--", *SSH, command, env=self.env, check=False)

    @contextlib.contextmanager
    def shell(self):
        """A login on a terminal, as a pexpect.spawn, and the name of the pod that took it."""
        with terminal(["env", *(f"{name}={value}" for name, value in self.env.items()),
                       "kubectl", "-n", "ci", "exec", "-it", "client", "--", *SSH]) as shell:
            shell.expect(r"deploy@(bastion-[\w-]+):~\$ ")
            yield shell, shell.match[1]

    def has_ban(self, pod):
        return "ban.yaml" in self.kubectl("exec", pod, "--", "ls", "/etc/security/k8s_oidc.d")

    @contextlib.contextmanager
    def ban(self):
        self.kubectl("create", "configmap", "bastion-drop-ins", f"--from-literal=ban.yaml={BAN}")
        try:
            wait_until(lambda: all(map(self.has_ban, self.pods())), "the ban in each pod", 90, 1)
            yield
        finally:
            self.kubectl("delete", "configmap", "bastion-drop-ins")
            wait_until(lambda: not any(map(self.has_ban, self.pods())), "the end of the ban", 90, 1)


@pytest.fixture(scope="module")
def bastion(start_cluster, new_dir, ca):
    kubelet.assert_confined()
    cluster = start_cluster(*kubelet.api_server_flags(ca))
    with kubelet.node(cluster, new_dir("node")):
        yield Deployment(cluster, new_dir("home"))


def test_the_guide_ends_with_a_login_from_a_restricted_pod(bastion):
    assert bastion.printed.splitlines()[-1].startswith("uid=2000(deploy)"), bastion.printed
    assert "warning" not in bastion.printed and "skip" not in bastion.printed
    assert [(line["reason"], line["pod"]) for line in audit.decisions(bastion.log().splitlines())] == [
        ("ok", "ci/deploy")]


def test_each_pod_logs_one_probe_and_no_more(bastion):
    time.sleep(22)  # A probe's default period is 10 s.
    assert bastion.log().count(f"Connection closed by {kubelet.ADDRESS} ") == len(bastion.pods()) == 2, bastion.log()


def test_a_ban_ends_a_session_and_its_terminal_is_told_why(bastion):
    with bastion.shell() as (shell, pod), bastion.ban():
        shell.expect(r"pam_k8s_oidc: ([^\r]*)\r")
        assert shell.match[1] == "this session ends now, because this host's administrator has denied your access"
        shell.expect("Connection to .* closed")
        assert "session=ended" in bastion.kubectl("logs", pod)
        assert bastion.ssh("id").returncode != 0
        assert "denied" in [line["reason"] for line in audit.decisions(bastion.log().splitlines())]


def test_a_roll_out_warns_a_session_and_waits_for_it(bastion):
    with bastion.shell() as (shell, pod):
        bastion.roll_out("rollout", "restart")
        shell.expect("This bastion stops soon")
        wait_until(lambda: bastion.pods(stopping=True) == [pod], "the end of the idle replica", 60, 1)
        assert bastion.ssh("hostname").stdout.strip() in bastion.pods()
        time.sleep(35)  # Kubernetes' default grace period is 30 s.
        assert "Connection refused" in type_in(shell, "! (: </dev/tcp/127.0.0.1/22)")
        shell.sendline("exit")
        wait_until(lambda: not bastion.pods(stopping=True), "the end of the pod with its last session", 30, 1)


def test_a_stopping_pod_gets_no_ban_but_its_sessions_can_be_ended(bastion):
    with bastion.shell() as (shell, pod):
        bastion.kubectl("delete", "--wait=false", "pod", pod)
        shell.expect("This bastion stops soon")
        bastion.kubectl("rollout", "status", "deploy/bastion")
        with bastion.ban():
            time.sleep(10)
            assert not bastion.has_ban(pod)
        bastion.follow("sessions end")
        shell.expect("this host's administrator has ended it")


def test_an_fs_group_neither_stops_sshd_nor_opens_the_secrets(bastion):
    bastion.roll_out("patch", '--patch={"spec": {"template": {"spec": {"securityContext": {"fsGroup": 2000}}}}}')
    wait_until(lambda: not bastion.pods(stopping=True), "the end of the old pods", 60, 1)
    key, token = "/etc/bastion/host-key/key", "/var/run/secrets/kubernetes.io/serviceaccount/token"
    assert bastion.kubectl("exec", "deploy/bastion", "--", "stat", "-Lc%a %G", key) == "440 deploy\n"
    done = bastion.ssh(f"id; cat {key} {token} /run/host-key")
    assert done.stdout.startswith("uid=2000(deploy)"), done.stderr + bastion.log()
    assert done.stderr.count("Permission denied") == 3
    checked = bastion.kubectl("exec", "deploy/bastion", "--", "pam-k8s-oidc", "check", "--online")
    assert checked.count("warning") == 1 and f"{token} is readable by its group" in checked
