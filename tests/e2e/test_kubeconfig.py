"""Kubeconfigs as the usual tools write them, and the ones that cannot be used."""

import json
import shutil

import pytest
import yaml

from support.cluster import inline, program
from support.host import to_yaml
from support.system import run
from support.tokens import ABSENT, Key

INLINE = """\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: {server}
  name: {name}
contexts:
- context:
    cluster: {name}
    user: {user}
  name: {context}
current-context: {context}
kind: Config
preferences: {{}}
users:
- name: {user}
  user:
    client-certificate-data: {cert}
    client-key-data: {key}
"""

MINIKUBE = """\
apiVersion: v1
clusters:
- cluster:
    certificate-authority: {home}/ca.crt
    extensions:
    - extension:
        last-update: Mon, 01 Jan 2024 10:00:00 UTC
        provider: minikube.sigs.k8s.io
        version: v1.32.0
      name: cluster_info
    server: {server}
  name: minikube
contexts:
- context:
    cluster: minikube
    extensions:
    - extension:
        provider: minikube.sigs.k8s.io
      name: context_info
    namespace: default
    user: minikube
  name: minikube
current-context: minikube
kind: Config
preferences: {{}}
users:
- name: minikube
  user:
    client-certificate: {home}/profiles/minikube/client.crt
    client-key: {home}/profiles/minikube/client.key
"""


def log_in(host, cluster, kubeconfig, **settings):
    host.trust(cluster.source(kubeconfig=host.write("kube/config", kubeconfig, 0o600), **settings))
    return host.login(cluster.token())


@pytest.fixture(scope="module")
def reviewer(cluster, ca):
    cluster.make_reviewer("certified")
    return ca.client("certified")


@pytest.mark.parametrize("tool, name, user, context", [
    ("kubeadm", "kubernetes", "kubernetes-admin", "kubernetes-admin@kubernetes"),
    ("kind", "kind-kind", "kind-kind", "kind-kind"), ("k3s", "default", "default", "default")])
def test_inline_certificates(host, cluster, ca, reviewer, tool, name, user, context):
    if tool == "k3s":  # An EC key, and the CA after the client's certificate.
        cert, key = host.write("chain", reviewer.cert.read_text() + ca.pem), reviewer.key
    else:
        cert, key = ca.client("certified", key=Key().private)
    log_in(host, cluster, INLINE.format(ca=inline(ca.file), server=cluster.url, name=name, user=user, context=context,
                                        cert=inline(cert), key=inline(key))).expect("ok")


@pytest.mark.parametrize("home", ["{dir}/.minikube", "../.minikube"])
@pytest.mark.parametrize("verify", ["TokenReview", "JWKS"])
def test_minikube(host, cluster, ca, home, verify):
    cert, key = ca.client("minikube-user", "system:masters")
    host.write(".minikube/ca.crt", ca.pem)
    host.write(".minikube/profiles/minikube/client.crt", cert.read_text())
    host.write(".minikube/profiles/minikube/client.key", key.read_text(), 0o600)
    text = MINIKUBE.format(home=home.format(dir=host.dir), server=cluster.url)
    log_in(host, cluster, text, verify=verify).expect("ok")


def test_what_kubectl_itself_writes(host, cluster, reviewer):
    path = host.dir / "written"
    for arguments in (["set-cluster", "c", f"--server={cluster.url}", "--embed-certs",
                       f"--certificate-authority={cluster.ca.file}"],
                      ["set-credentials", "u", f"--client-certificate={shutil.copy(reviewer.cert, host.dir)}",
                       f"--client-key={shutil.copy(reviewer.key, host.dir)}"],
                      ["set-context", "x", "--cluster=c", "--user=u"], ["use-context", "x"]):
        run(program("kubectl"), "config", f"--kubeconfig={path}", *arguments)
    host.trust(cluster.source(kubeconfig=path))
    host.login(cluster.token()).expect("ok")


@pytest.mark.parametrize("form", [lambda text: "\ufeff---\n# saved on Windows\n" + text.replace("\n", "\r\n"),
                                  lambda text: json.dumps(yaml.safe_load(text), indent=4)], ids=["Windows", "JSON"])
def test_a_kubeconfig_works_as_people_save_it(host, cluster, form):
    log_in(host, cluster, form(cluster.kubeconfig().read_text())).expect("ok")


def test_a_token_file_is_read_at_each_login(host, cluster):
    host.write("kube/token", "expired\n")
    log_in(host, cluster, cluster.kubeconfig({"tokenFile": "token"}).read_text()).expect("unavailable", "401")
    host.write("kube/token", cluster.reviewer_token + "\n")
    host.login(cluster.token()).expect("ok")


def test_a_list_of_kubeconfigs_is_merged_as_kubectl_does(host, cluster):
    whole = yaml.safe_load(cluster.kubeconfig({"tokenFile": "token"}).read_text())
    host.write("second/token", cluster.reviewer_token)
    files = [host.write("first/config", {"clusters": whole["clusters"], "users": None}), host.dir / "missing", "",
             host.write("second/config", {**whole, "clusters": [{"name": "test", "cluster": {"server": "shadowed"}}]})]
    env = {"KUBECONFIG": ":".join(map(str, files))}
    run(program("kubectl"), "get", "--raw=/version", env={**env, "HOME": host.dir})
    host.trust(cluster.source(kubeconfig=ABSENT, inCluster=False, context="test"))
    host.login(cluster.token(), env=env).expect("ok")


def test_context_overrides_current_context(host, fake_cluster):
    config = fake_cluster.kubeconfig({"token": "current"})
    config["users"].append({"name": "other", "user": {"token": "other"}})
    config["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "other"}})
    for settings in {}, {"context": "other"}:
        host.trust(fake_cluster.source(host, kubeconfig=host.write("config", config), **settings))
        host.login(fake_cluster.token()).expect("ok")
    assert fake_cluster.credentials() == ["current", "other"]


def try_fake(host, fake_cluster, config):
    host.trust(fake_cluster.source(host, kubeconfig=host.write("broken.kubeconfig", config)))
    return host.login(fake_cluster.token())


@pytest.mark.parametrize("certified, asked, reason", [
    ("api.internal", "api.internal", "ok"), ("api.internal", ABSENT, "unavailable"),
    ("127.0.0.1", "api.internal", "unavailable")])
def test_tls_server_name(host, fake_cluster, ca, certified, asked, reason):
    fake_cluster.server.present(ca.server(certified))
    try_fake(host, fake_cluster, fake_cluster.kubeconfig(**{"tls-server-name": asked})).expect(reason)
    assert len(fake_cluster.server.requests) == (reason == "ok")


def test_the_server_may_have_a_path_as_behind_rancher(host, fake_cluster):
    server = fake_cluster.server
    server.routes = {"/k8s/clusters/c-1" + path: reply for path, reply in server.routes.items()}
    try_fake(host, fake_cluster, fake_cluster.kubeconfig(server=server.url + "/k8s/clusters/c-1/")).expect("ok")


@pytest.mark.parametrize("user, entry, word", [
    (None, {"insecure-skip-tls-verify": True, "certificate-authority-data": ABSENT}, "insecure-skip-tls-verify"),
    (None, {"server": "http://127.0.0.1:1"}, "https"),
    (None, {"server": ABSENT}, "server"),
    (None, {"certificate-authority-data": "DATA+OMITTED!"}, "certificate-authority-data"),
    (None, {"certificate-authority-data": ABSENT, "certificate-authority": "gone.crt"}, "gone.crt"),
    ({}, {}, "token"),
    ({"tokenFile": "gone.token"}, {}, "gone.token"),
    ({"token": "a\r\nX-Injected: b"}, {}, "token"),
    ({"token": ["a"]}, {}, "token"),
    ({"client-certificate-data": "AAAA"}, {}, "client-certificate-data"),
    ({"username": "admin", "password": "secret"}, {}, "token"),
], ids=ascii)
def test_an_unusable_entry_is_named(host, fake_cluster, user, entry, word):
    try_fake(host, fake_cluster, fake_cluster.kubeconfig(user, **entry)).expect("config", word)
    assert fake_cluster.server.connections == 0


def test_a_certificate_needs_its_key(host, fake_cluster, ca):
    user = {"client-certificate-data": inline(ca.client("someone").cert)}
    try_fake(host, fake_cluster, fake_cluster.kubeconfig(user)).expect("config", "certificate", "key")


@pytest.mark.parametrize("spoil, word", [
    (lambda config: "", "broken.kubeconfig"),
    (lambda config: to_yaml(config) + "a: b: c\n", "broken.kubeconfig:18"),
    (lambda config: {**config, "current-context": ""}, "context"),
    (lambda config: {**config, "current-context": "gone"}, "gone"),
    (lambda config: {**config, "users": []}, "user"),
    (lambda config: {**config, "clusters": "text"}, "cluster"),
    (lambda config: {**config, "contexts": [7, None, {"name": "test"}]}, "broken.kubeconfig"),
], ids=["empty", "syntax", "no context", "unknown context", "no user", "wrong type", "odd entries"])
def test_a_broken_file_is_named(host, fake_cluster, spoil, word):
    result = try_fake(host, fake_cluster, spoil(fake_cluster.kubeconfig())).expect("config", word)
    assert fake_cluster.CREDENTIAL not in str(result) + host.check().output
