"""A whole cluster of one node, inside the namespaces of kubelet.sh. tests/systems.d/kubelet brings its programs."""

import contextlib
import json
import os
import socket
from pathlib import Path

from .cluster import program
from .system import PATH, Daemon, run, wait_until

ADDRESS, PODS = "10.88.0.1", "10.88.0.0/24"  # as in kubelet.sh
SOCKET = "/run/containerd/containerd.sock"

CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{programs}/debian/usr/lib/cni", conf_dir = "{directory}/cni"}}
"""
NETWORK = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{
    "type": "bridge", "bridge": "cni0", "isGateway": True,
    "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]}}]}
COREDNS = """cluster.local {{
    bind {address}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig} test
    }}
}}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{SOCKET}", "volumePluginDir": "/run/volume-plugins",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"}, "clusterDNS": [ADDRESS], "clusterDomain": "cluster.local",
    "resolvConf": "", "cgroupsPerQOS": False, "enforceNodeAllocatable": [], "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True}, "evictionHard": {"memory.available": "1Mi"},
    "syncFrequency": "3s"}  # By default, a ConfigMap takes up to a minute.


def assert_confined():
    assert socket.gethostname() == "node" and os.path.ismount("/proc/sys/kernel/panic") \
        and not run("ip", "route", "show", "default").stdout, "only tests/systems kubelet may start a kubelet"


def api_server_flags(ca):
    """With these, pods reach a Cluster at the Service `kubernetes`, and the Cluster reaches the kubelet."""
    serving = ca.server("127.0.0.1", "10.0.0.1", "kubernetes.default.svc")
    return ["--bind-address=0.0.0.0", f"--advertise-address={ADDRESS}", "--endpoint-reconciler-type=lease",
            f"--tls-cert-file={serving.cert}", f"--tls-private-key-file={serving.key}",
            "--kubelet-preferred-address-types=InternalIP", "--watch-cache=true"]


@contextlib.contextmanager
def node(cluster, directory):
    """Runs all that `cluster`, an API server with api_server_flags(), needs for pods and Services."""
    def write(name, text):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
        return directory / name

    def start(path, *arguments):
        daemon = Daemon([path, *arguments], directory / f"{Path(path).name}.log", env=env)
        stack.callback(daemon.stop)
        return daemon

    assert_confined()
    programs, kubeconfig = os.environ["PAM_K8S_OIDC_NODE"], cluster.admin_kubeconfig
    env = {"PATH": f"{programs}/debian/usr/bin:{programs}/debian/usr/sbin:{PATH}"}
    with contextlib.ExitStack() as stack:
        write("cni/pods.conflist", json.dumps(NETWORK))
        config = write("containerd.toml", CONTAINERD.format(programs=programs, directory=directory))
        start("containerd", f"--config={config}").wait_until(Path(SOCKET).exists)
        control = (f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0")
        start(program("kube-controller-manager"), *control, f"--root-ca-file={cluster.ca.file}",
              "--flex-volume-plugin-dir=/run/volume-plugins")
        start(program("kube-scheduler"), *control)
        for image in ("pause", "bastion"):
            run("ctr", "-n", "k8s.io", "images", "import", f"{os.environ['PAM_K8S_OIDC_IMAGES']}/{image}.tar", env=env,
                timeout=300)
        kubelet = start(program("kubelet"), f"--kubeconfig={kubeconfig}", f"--node-ip={ADDRESS}",
                        f"--config={write('kubelet.json', json.dumps(KUBELET))}")
        kubelet.wait_until(lambda: cluster.request("GET", "/api/v1/nodes/node")[0] == 200)
        start(program("kube-proxy"), f"--kubeconfig={kubeconfig}", f"--cluster-cidr={PODS}",
              "--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0",
              "--conntrack-tcp-timeout-close-wait=0")
        start(program("coredns"), "-conf", write("Corefile", COREDNS.format(address=ADDRESS, kubeconfig=kubeconfig)))
        wait_until(lambda: not cluster.api("GET", "/api/v1/nodes/node")["spec"].get("taints"), "a ready node", 120, 1)
        yield
