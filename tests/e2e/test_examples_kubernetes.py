"""examples/kubernetes/ as it stands, on a real API server, by the steps of doc/kubernetes.md."""

import contextlib
import os
import socket
import subprocess

import pytest
import yaml

from support import audit
from support.bound import SignIn
from support.forward import Forwarder
from support.guide import block
from support.node import Container
from support.system import CHECKOUT, Daemon, free_port, listening, need_program, need_root, run, wait_until

EXAMPLES = CHECKOUT / "examples/kubernetes"
REVIEWER = "system:serviceaccount:bastion:reviewer"
SERVICE = "bastion.bastion.svc"


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """Not the shared one, where other tests give the reviewer rights."""
    return start_cluster()


def apply(cluster, *names):
    cluster.kubectl("apply", "--validate=strict", "--warnings-as-errors", *(f"--filename={EXAMPLES / name}"
                                                                            for name in names))


@contextlib.contextmanager
def reviewer(cluster, name):
    def allowed():
        return cluster.allows(REVIEWER, verb="create", group="authentication.k8s.io", resource="tokenreviews")

    apply(cluster, "account.yaml", name)
    try:
        wait_until(allowed, "the reviewer's rights")
        yield
    finally:
        cluster.kubectl("delete", "--wait=false", f"--filename={EXAMPLES / name}")
        wait_until(lambda: not allowed(), "the end of the reviewer's rights")


def configure_as_in_the_guide(host, cluster, issuer, **rbac):
    """The guide's config and the example kubeconfig, with the addresses of the servers under test."""
    config = yaml.safe_load(block("rbac:", "kubernetes", "yaml"))
    config["issuers"][0].update(issuerUrl=issuer.url, caFile=issuer.ca.file)
    config["clusters"][0].update(server=cluster.url, renewToken=False)  # This token is a fixed one.
    for binding in config["bindings"]:
        binding["rbac"].update(rbac)
    host.configure(**config)
    directory = host.write(config["clusters"][0]["kubeconfig"], (EXAMPLES / "reviewer.kubeconfig").read_text()).parent
    host.write(directory / "ca.crt", cluster.ca.pem)
    host.write(directory / "reviewer.token", cluster.token("bastion", "reviewer", audiences=()) + "\n", 0o600)


def test_the_minimal_reviewer_can_review_tokens_and_no_more(host, cluster, issuer):
    with reviewer(cluster, "reviewer-minimal.yaml"):
        configure_as_in_the_guide(host, cluster, issuer)
        token = cluster.token("ci", "deployer")
        host.login(token, user="deploy").expect("ok", roles="deployer")
        host.login(token, user="ops").expect("unavailable", "subjectaccessreviews", "403")


def test_host_roles_with_the_full_reviewer(host, cluster, issuer):
    this_host = f"ssh://{socket.gethostname().lower()}.example.com"

    def reasons():
        people = [SignIn(issuer, email="someone@example.com", email_verified=True, groups=[group]).fresh(this_host)
                  for group in ("/sre", "/engineering", "/sales")]
        return [host.login(token, user="ops").audit["reason"] for token in [*people, cluster.token("ci", "deployer")]]

    with reviewer(cluster, "reviewer.yaml"):
        apply(cluster, "hostroles.yaml")
        configure_as_in_the_guide(host, cluster, issuer)
        wait_until(lambda: reasons() == ["ok", "ok", "no-role", "ok"], "the bindings")
        assert host.check("--online").returncode == 0
        configure_as_in_the_guide(host, cluster, issuer, namespace="production-hosts")
        assert reasons() == ["ok", "no-role", "no-role", "no-role"]
        cluster.kubectl("delete", "clusterrolebinding", "host-operators")
        wait_until(lambda: reasons() == ["no-role"] * 4, "the deletion")


def test_the_client_pod_meets_the_restricted_profile(cluster):
    cluster.service_account("restricted", "deployer")
    cluster.kubectl("label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted")
    [*_, pod] = yaml.safe_load_all((EXAMPLES / "client-pod.yaml").read_text())
    pod["metadata"]["namespace"] = "restricted"
    status, reply = cluster.request("POST", "/api/v1/namespaces/restricted/pods", pod)
    assert status == 201, reply


@pytest.fixture
def api_address(cluster):
    """A loopback address whose port 443 leads to the cluster, as the Service `kubernetes` does."""
    need_root()
    address = f"127.{128 + (os.getpid() >> 16)}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
    with Forwarder((address, 443), cluster.port):
        yield address


class Replica(Container):
    """A pod of the Deployment, whose sshd is at `port`."""

    def __init__(self, sandbox, cluster, name, api_address, start='exec "$@"'):
        template = cluster.api("GET", "/apis/apps/v1/namespaces/bastion/deployments/bastion")["spec"]["template"]
        super().__init__(sandbox, cluster, cluster.ensure("/api/v1/namespaces/bastion/pods", name,
                                                          spec=template["spec"]), EXAMPLES / "Dockerfile")
        sandbox.shell(f"echo {api_address} kubernetes.default.svc >>/etc/hosts")
        self.port = free_port()
        self.sshd = Daemon(["sh", "-ec", start, "-", *self.command(), "-o", f"ListenAddress=127.0.0.1:{self.port}"],
                           sandbox.dir / "pod.log")
        sandbox.daemons.append(self.sshd)
        self.sshd.wait_until(lambda: listening(self.port))

    def decisions(self):
        return [(line["reason"], line.get("pod")) for line in audit.decisions(self.sshd.log.read_text().splitlines())]


def deploy(cluster, directory):
    """The kustomization, and what it needs. The host's key is left in the directory."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key")
    cluster.kubectl("apply", "--validate=strict", "--warnings-as-errors", f"--kustomize={EXAMPLES}")
    cluster.kubectl("-n", "bastion", "create", "secret", "generic", "host-key", f"--from-file={directory}/key")
    cluster.ensure("/api/v1/namespaces/bastion/configmaps", "kube-root-ca.crt", data={"ca.crt": cluster.ca.pem})


def cron_job(cluster, sandbox):
    """A pod of the CronJob in doc/clients.md."""
    cluster.apply(block("kind: CronJob", "clients", "yaml"), "--validate=strict", "--warnings-as-errors")
    job = cluster.api("GET", "/apis/batch/v1/namespaces/ci/cronjobs/nightly")["spec"]["jobTemplate"]
    pod = cluster.ensure("/api/v1/namespaces/ci/pods", "nightly", spec=job["spec"]["template"]["spec"])
    return Container(sandbox, cluster, pod, EXAMPLES / "Dockerfile")


def test_the_client_pod_logs_in_to_each_replica_of_the_bastion(cluster, new_sandbox, api_address, tmp_path):
    def log_in(replica, *command, pod=None):
        pod = pod or client
        pod.sandbox.write("/etc/ssh/ssh_config", f"HostName 127.0.0.1\nPort {replica.port}\nHostKeyAlias {SERVICE}\n"
                                                 "NumberOfPasswordPrompts 1\nRequestTTY force\n")
        return run(*pod.command(), *command, check=False, start_new_session=True)

    need_program("sshd", "openssh-server")
    with reviewer(cluster, "reviewer-minimal.yaml"):
        deploy(cluster, tmp_path)
        apply(cluster, "client-pod.yaml")
        cluster.ensure("/api/v1/namespaces/ci/configmaps", "known-hosts",
                       data={"known_hosts": f"{SERVICE} {(tmp_path / 'key.pub').read_text()}"})
        replicas = [Replica(new_sandbox(pids=True), cluster, name, api_address) for name in ("first", "second")]
        client = Container(new_sandbox(), cluster, cluster.api("GET", "/api/v1/namespaces/ci/pods/deploy"),
                           EXAMPLES / "Dockerfile")
        assert not cluster.review(client.sandbox.read("/run/secrets/bastion/token")).get("authenticated")

        checked = run(*replicas[0].command("pam-k8s-oidc", "check", "--online"))
        assert "warning" not in checked.stdout and "skip" not in checked.stdout
        for replica in replicas:
            done = log_in(replica)
            assert done.stdout.startswith("uid=2000(deploy)"), done.stderr + replica.sshd.log.read_text()
            assert wait_until(replica.decisions, "the pod's log") == [("ok", "ci/deploy")]

        wait_until(lambda: "session=closed" in replicas[0].sshd.log.read_text(), "the session's end in the pod's log")

        assert log_in(replicas[0], pod=cron_job(cluster, new_sandbox())).stdout.startswith("uid=2000(deploy)")
        wait_until(lambda: replicas[0].decisions()[-1] == ("ok", "ci/nightly"), "the CronJob's line in the pod's log")

        secrets = "/var/run/secrets/kubernetes.io/serviceaccount/token /etc/bastion/host-key/key /run/host-key"
        assert log_in(replicas[0], f"; cat {secrets}").stdout.count("Permission denied") == 3

        # pam_loginuid fails when the pod has a login uid already, as it has no right to change that.
        inheriting = Replica(new_sandbox(pids=True), cluster, "third", api_address,
                             'echo 0 >/proc/self/loginuid; exec "$@"')
        assert log_in(inheriting).stdout.startswith("uid=2000(deploy)")
        wait_until(lambda: "inherited_audit_session" in inheriting.sshd.log.read_text(), "the session's line")

        cluster.apply((EXAMPLES / "bastion.yaml").read_text().replace('"ci:deployer"', '"ci:another"'))
        replicas[1].update_volumes()
        assert log_in(replicas[1]).returncode == 255
        wait_until(lambda: replicas[1].decisions()[-1] == ("no-role", "ci/deploy"), "the refusal in the pod's log")


class ImageReplica(Replica):
    """The same in the real image, which tests/systems.d/image has built."""

    def command(self, *command):
        # buildah does not follow the image's link /var/run.
        volumes = [f"--volume=/run/volumes/{mount['name']}:{mount['mountPath'].replace('/var/run/', '/run/')}:ro"
                   for mount in self.spec["volumeMounts"]]
        # buildah shows the sandbox's /dev read-only. A pod has one that it can write.
        capabilities = ["SYS_ADMIN", "SETPCAP", *self.spec["securityContext"]["capabilities"]["add"]]
        script = 'mount -o remount,bind,rw /dev && exec "$@"'
        return [*self.sandbox.enter(), *os.environ["BUILDAH"].split(), "run", "--isolation=chroot",
                f"--cap-add={','.join('CAP_' + name for name in capabilities)}", *volumes,
                "bastion", "--", "sh", "-c", script, "-", *self.limits(), *(command or self.entry_point)]


@pytest.mark.systems
def test_the_image_takes_a_login_and_a_ban_ends_it(cluster, new_sandbox, api_address, tmp_path):
    def log_in(command):
        ssh = ["ssh", "-F", "none", f"-p{pod.port}", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null",
               "-oNumberOfPasswordPrompts=1", "deploy@127.0.0.1", command]
        return subprocess.Popen(pod.command("pam-k8s-oidc", "run", "--token-command",
                                            f"echo {cluster.token('ci', 'deployer')}", "--", *ssh),
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True)

    with reviewer(cluster, "reviewer-minimal.yaml"):
        deploy(cluster, tmp_path)
        pod = ImageReplica(new_sandbox(pids=True), cluster, "image", api_address)
        session = log_in("id; sleep 600")
        assert session.stdout.readline().startswith("uid=2000(deploy)"), pod.sshd.log.read_text()

        cluster.ensure("/api/v1/namespaces/bastion/configmaps", "bastion-drop-ins",
                       data={"ban.yaml": "deny: [{users: ['system:serviceaccount:ci:deployer']}]"})
        pod.update_volumes()
        assert session.wait(90) != 0 and "session=ended" in pod.sshd.log.read_text()
        assert log_in("id").wait(60) != 0
        wait_until(lambda: [reason for reason, _ in pod.decisions()] == ["ok", "denied"], "the pod's log")
