"""Whether a cluster is reached in-cluster or by a kubeconfig, and by which one."""

import os

import pytest

from support.cluster import FakeCluster
from support.host import to_yaml
from support.tokens import ABSENT

SECRETS = "/var/run/secrets/kubernetes.io"
SETUID = ["setpriv", "--ruid=4321"]  # The kernel then treats the next program as it does sudo.


def service_environment(port):
    return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}


def enter_pod(sandbox, ca, credential):
    """Mounts a credential as the kubelet projects it."""
    volume = f"{SECRETS}/serviceaccount"
    sandbox.write(f"{volume}/..2024_01_01/token", credential)
    sandbox.shell(f"cd {volume}; chmod 1777 .; cp {ca.file} ..2024_01_01; ln -sfn ..2024_01_01 ..data;"
                  "ln -sf ..data/token ..data/ca.crt .")


@pytest.fixture
def attempt(host, fake_cluster, sandbox):
    """Logs in with some of the ways to the cluster on offer. Each has its own name as its credential."""
    def kubeconfig(name):
        return to_yaml(fake_cluster.kubeconfig({"token": name}))

    def login(offers, settings, env=None, **options):
        env = {**service_environment(fake_cluster.server.port), **(env or {})}
        named = host.write("named", kubeconfig("named")) if "named" in offers else ABSENT
        if "pod" in offers:
            enter_pod(sandbox, fake_cluster.ca, "pod")
        if "variable" in offers:
            env["KUBECONFIG"] = host.write("variable", kubeconfig("variable"))
        if "home" in offers:
            sandbox.write("/home/root/.kube/config", kubeconfig("home"))
        host.trust(fake_cluster.source(host, kubeconfig=named, **settings))
        return host.login(fake_cluster.token(), sandbox=sandbox, env=env, **options)

    return login


CONTEXT = {"context": "test"}


@pytest.mark.parametrize("settings, offers, chosen", [
    ({}, "pod variable home", "pod"),
    ({"inCluster": "auto"}, "pod variable home", "pod"),
    ({}, "pod named variable home", "named"),
    ({}, "named variable home", "named"),
    (CONTEXT, "variable home", "variable"),
    (CONTEXT, "home", "home"),
    ({"inCluster": True}, "pod variable home", "pod"),
    ({"inCluster": False}, "pod named variable home", "named"),
    ({"inCluster": False, **CONTEXT}, "pod variable home", "variable"),
    ({"inCluster": False, **CONTEXT}, "pod home", "home"),
], ids=str)
def test_the_choice(attempt, fake_cluster, settings, offers, chosen):
    attempt(offers, settings).expect("ok")
    assert fake_cluster.credentials() == [chosen]


@pytest.mark.parametrize("settings, offers, word", [
    ({"inCluster": True}, "variable home", SECRETS),
    ({"inCluster": False, **CONTEXT}, "pod", ".kube/config"),
    (CONTEXT, "", ".kube/config"),
    ({}, "variable", "context"),
    ({}, "home", "context"),
], ids=str)
def test_no_choice(attempt, fake_cluster, settings, offers, word):
    attempt(offers, settings).expect("config", word)
    assert fake_cluster.server.connections == 0


def test_home_comes_from_passwd(attempt, fake_cluster, host, sandbox):
    host.write(".kube/config", fake_cluster.kubeconfig({"token": "environment"}))
    user = sandbox.add_user("postgres2")
    sandbox.write(f"{user.home}/.kube/config", to_yaml(fake_cluster.kubeconfig({"token": "own"})), 0o600, user.name)
    attempt("home", CONTEXT, {"HOME": host.dir}).expect("ok")
    attempt("home", CONTEXT, {"HOME": host.dir}, uid=user.uid).expect("ok")
    assert fake_cluster.credentials() == ["home", "own"]


def test_a_setuid_host_ignores_the_kubeconfig_variable(attempt, fake_cluster):
    attempt("variable home", CONTEXT, under=SETUID).expect("ok")
    assert fake_cluster.credentials() == ["home"]


@pytest.mark.parametrize("offers", ["pod", "named"])
def test_server_overrides_the_address(attempt, fake_cluster, serve, ca, offers):
    other = FakeCluster(serve(), ca)
    attempt(offers, {"server": other.server.url}).expect("ok")
    assert (other.credentials(), fake_cluster.server.connections) == ([offers], 0)


@pytest.mark.parametrize("options", [{"env": {"KUBERNETES_SERVICE_HOST": ""}}, {"under": SETUID}],
                         ids=["no variable", "a setuid host"])
def test_the_default_address_is_the_services_name(attempt, fake_cluster, sandbox, serve, ca, options):
    address = f"127.{1 + (os.getpid() >> 16)}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"  # Its port 443 is ours.
    service = FakeCluster(serve(ca.server("kubernetes.default.svc"), (address, 443)), ca)
    sandbox.shell(f"echo {address} kubernetes.default.svc >>/etc/hosts")
    attempt("pod", {}, **options).expect("ok")
    assert (service.credentials(), fake_cluster.server.connections) == (["pod"], 0)


def test_only_one_cluster_can_be_the_pods_own(host, fake_cluster, sandbox):
    enter_pod(sandbox, fake_cluster.ca, "pod")
    host.trust(fake_cluster.source(host, kubeconfig=ABSENT),
               fake_cluster.source(host, kubeconfig=ABSENT, name="second", audiences=["second"]))
    host.login(fake_cluster.token(aud="second"), sandbox=sandbox,
               env=service_environment(fake_cluster.server.port)).expect("config", "cluster")
    assert fake_cluster.server.connections == 0


@pytest.mark.parametrize("settings", [{}, {"verify": "JWKS", "inCluster": True}], ids=str)
def test_in_a_pod_of_a_real_cluster_with_a_rotating_credential(host, cluster, sandbox, settings):
    host.trust(cluster.source(kubeconfig=ABSENT, **settings))
    with host.pam(sandbox=sandbox, env=service_environment(cluster.port)) as pam:
        enter_pod(sandbox, cluster.ca, "expired")
        pam.authenticate(cluster.token()).expect("unavailable", "401")
        enter_pod(sandbox, cluster.ca, cluster.reviewer_token)
        host.age_cache(11)
        pam.authenticate(cluster.token()).expect("ok")


def test_keys_come_from_the_issuer_unless_the_cluster_is_asked_for(fake_cluster, issuer, host, sandbox):
    enter_pod(sandbox, issuer.ca, "pod")
    host.trust(fake_cluster.source(host, kubeconfig=ABSENT, verify="JWKS", issuerUrl=issuer.url, caFile=issuer.ca.file))
    host.login(fake_cluster.token(iss=issuer.url), sandbox=sandbox,
               env=service_environment(fake_cluster.server.port)).expect("ok")
    assert (issuer.fetches(), fake_cluster.server.connections) == (1, 0)
    assert not any("Authorization" in request.headers for request in issuer.server.requests)
