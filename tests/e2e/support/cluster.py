"""A real etcd and kube-apiserver, and a stand-in for the faults that they cannot produce."""

import base64
import contextlib
import functools
import http.client
import json
import os
import secrets
import shutil
from pathlib import Path

from . import pki
from .host import to_yaml
from .https import Reply
from .system import Daemon, free_port, install_once, listening, run, wait_until
from .tokens import ABSENT, Key, merged, now

ISSUER_URL = "https://kubernetes.default.svc.cluster.local"
AUDIENCE = "ssh://bastion.example.com"
TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@functools.lru_cache(maxsize=None)
def program(name):
    """The path of etcd, kube-apiserver or kubectl: from KUBEBUILDER_ASSETS, PATH or conda-forge. Else skips."""
    found = shutil.which(name, path=os.environ.get("KUBEBUILDER_ASSETS", "")) or shutil.which(name)
    return Path(found) if found else install_once("kube", lambda directory: [
        "micromamba", "create", "--yes", "--prefix", directory, "--override-channels", "--channel", "conda-forge",
        "kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]) / "bin" / name


def inline(path):
    """A file's content as a kubeconfig's *-data keys hold it."""
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig(cluster, user, name="test"):
    """A kubeconfig, as a dict, with one cluster, user and context."""
    return {"apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}], "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}]}


class Etcd(Daemon):
    def __init__(self, directory):
        port, peer = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"http://127.0.0.1:{port}"
        super().__init__([program("etcd"), f"--data-dir={directory}/data", "--unsafe-no-fsync",
                          f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}",
                          f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                          f"--initial-cluster=default={peer}"], directory / "log",
                         env={**os.environ, "ETCD_UNSUPPORTED_ARCH": "arm64"} if os.uname().machine == "aarch64"
                         else None)
        self.wait_until(lambda: listening(port))


class Cluster(Daemon):
    """A kube-apiserver with RBAC at `url`, ready for use, with its own keys and its own part of `etcd`.

    `flags` are added to its command line. It trusts client certificates from `ca`, which also signs its own.
    `key` signs its ServiceAccount tokens. `admin_token` and the file `admin_kubeconfig` may do anything.
    Objects last as long as the server, which tests share: give yours names of their own.
    """

    def __init__(self, directory, etcd, ca, *flags, issuer_url=ISSUER_URL):
        self.dir, self.ca, self.issuer_url, self.port = directory, ca, issuer_url, free_port()
        self.url, self.admin_token = f"https://127.0.0.1:{self.port}", secrets.token_hex(16)
        self.key, self.tls = Key(name=directory.name), ca.client_context()
        signing_key, users = directory / "sa.key", directory / "users.csv"
        for path, content in ((signing_key, pki.private_pem(self.key.private)),
                              (users, f"{self.admin_token},admin,admin,system:masters\n".encode())):
            path.touch(0o600)
            path.write_bytes(content)
        serving = ca.server("127.0.0.1", "localhost", "kubernetes.default.svc")
        super().__init__([program("kube-apiserver"), f"--etcd-servers={etcd.url}", f"--etcd-prefix=/{directory.name}",
                          "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}",
                          "--permit-address-sharing", f"--tls-cert-file={serving.cert}",
                          f"--tls-private-key-file={serving.key}", f"--client-ca-file={ca.file}",
                          f"--token-auth-file={users}", "--authorization-mode=RBAC",
                          f"--service-account-issuer={issuer_url}", f"--service-account-key-file={signing_key}",
                          f"--service-account-signing-key-file={signing_key}", "--endpoint-reconciler-type=none",
                          "--service-cluster-ip-range=10.0.0.0/24", "--enable-priority-and-fairness=false",
                          "--watch-cache=false", *flags],
                         directory / "log", env={"PATH": os.environ["PATH"], "GOGC": "400"})
        self.wait_until(self._ready)
        self.key.kid = self.api("GET", "/openid/v1/jwks")["keys"][0]["kid"]
        self.admin_kubeconfig = self.kubeconfig({"token": self.admin_token})

    def _ready(self):
        with contextlib.suppress(OSError):
            return all(self.request("GET", path)[0] == 200 for path in ("/readyz", "/api/v1/namespaces/default"))
        return False

    def request(self, method, path, body=None, token=None):
        """One request, as the administrator unless `token` is given. Returns the status and the body's bytes."""
        headers = {"Authorization": f"Bearer {token or self.admin_token}", "Content-Type": "application/json"}
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60,
                                                            context=self.tls)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def api(self, method, path, body=None):
        """A request that must succeed. Returns the parsed reply."""
        status, reply = self.request(method, path, body)
        assert status < 300, f"{method} {path}: {status} {reply}"
        return json.loads(reply)

    def ensure(self, collection, name, **fields):
        """Creates an object in the collection at this API path, unless it exists. Returns it."""
        status, reply = self.request("POST", collection, {"metadata": {"name": name}, **fields})
        assert status in (201, 409), f"POST {collection}: {status} {reply}"
        return json.loads(reply) if status == 201 else self.api("GET", f"{collection}/{name}")

    def kubectl(self, *arguments, **options):
        """Runs kubectl as the administrator. Returns its output. `options` are those of system.run."""
        return run(program("kubectl"), f"--kubeconfig={self.admin_kubeconfig}", f"--cache-dir={self.dir}/kubectl",
                   *arguments, **options).stdout

    def apply(self, manifest, *arguments):
        """`kubectl apply` of a Path, of YAML text, or of a dict."""
        text = manifest.read_text() if isinstance(manifest, Path) else manifest
        return self.kubectl("apply", "-f", "-", *arguments, input=text if isinstance(text, str) else to_yaml(text))

    def namespace(self, name):
        return self.ensure("/api/v1/namespaces", name)

    def service_account(self, namespace, name):
        self.namespace(namespace)
        return self.ensure(f"/api/v1/namespaces/{namespace}/serviceaccounts", name)

    def pod(self, namespace, name, service_account):
        self.service_account(namespace, service_account)
        return self.ensure(f"/api/v1/namespaces/{namespace}/pods", name, spec={
            "serviceAccountName": service_account, "containers": [{"name": "main", "image": "none"}]})

    def token(self, namespace="ci", name="runner", audiences=(AUDIENCE,), seconds=3600, pod=None):
        """A token issued by the server, bound to `pod` if given. Makes whatever does not exist yet.

        With no `audiences` it is a credential for the API server itself.
        """
        self.service_account(namespace, name)
        spec = {"audiences": list(audiences), "expirationSeconds": seconds}
        if pod:
            self.pod(namespace, pod, name)
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.api("POST", path, {"spec": spec})["status"]["token"]

    def forge(self, namespace="ci", name="runner", **changes):
        """A token signed with the server's key, for claims that it would not issue, such as a past `exp`."""
        uid, start = self.service_account(namespace, name)["metadata"]["uid"], now()
        return self.key.sign(merged({
            "iss": self.issuer_url, "aud": [AUDIENCE], "sub": f"system:serviceaccount:{namespace}:{name}",
            "iat": start, "nbf": start, "exp": start + 600,
            "kubernetes.io": {"namespace": namespace, "serviceaccount": {"name": name, "uid": uid}}}, changes))

    def review(self, token, audiences=()):
        """The `status` of the server's TokenReview."""
        spec = {"token": token, "audiences": list(audiences)}
        return self.api("POST", TOKEN_REVIEWS, {"spec": spec})["status"]

    def allows(self, user, groups=(), **attributes):
        """Whether RBAC allows this now. `attributes` are a SubjectAccessReview's: verb, group, resource, name."""
        spec = {"user": user, "groups": list(groups), "resourceAttributes": attributes}
        return self.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                        {"spec": spec})["status"]["allowed"]

    def make_reviewer(self, user):
        """Binds a username to system:auth-delegator, and waits until that has taken effect."""
        self.ensure(f"{RBAC}/clusterrolebindings", f"reviewer:{user}", subjects=[{"kind": "User", "name": user}],
                    roleRef={"kind": "ClusterRole", "name": "system:auth-delegator"})
        wait_until(lambda: self.allows(user, verb="create", group="authentication.k8s.io", resource="tokenreviews"),
                   "the reviewer's binding")

    @functools.cached_property
    def reviewer_token(self):
        """The credential of a ServiceAccount that holds system:auth-delegator."""
        self.make_reviewer("system:serviceaccount:pam:reviewer")
        return self.token("pam", "reviewer", audiences=(), seconds=86400)

    def kubeconfig(self, user=None, **changes):
        """Writes a new kubeconfig file, mode 0600, whose context is "test". Returns its path.

        `user` is its user entry, by default the reviewer's token. `changes` apply to its cluster entry.
        """
        entry = merged({"server": self.url, "certificate-authority-data": inline(self.ca.file)}, changes)
        path = self.dir / f"{secrets.token_hex(4)}.kubeconfig"
        path.touch(0o600)
        path.write_text(to_yaml(kubeconfig(entry, {"token": self.reviewer_token} if user is None else user)))
        return path

    def source(self, **changes):
        """An entry for the config's `clusters`, named "prod", with the reviewer's kubeconfig."""
        named = ABSENT if "kubeconfig" in changes else self.kubeconfig()
        return merged({"name": "prod", "issuerUrl": self.issuer_url, "audiences": [AUDIENCE], "kubeconfig": named},
                      changes)


class FakeCluster:
    """Answers TokenReviews on an https.Server, for replies that a real cluster cannot be made to give.

    Each review is answered with `status`, which at first vouches for token().
    """

    USERNAME = "system:serviceaccount:ci:runner"
    CREDENTIAL = "the-credential-of-the-reviewer"

    def __init__(self, server, ca):
        self.server, self.ca = server, ca
        self.status = {"authenticated": True, "audiences": [AUDIENCE], "user": {
            "username": self.USERNAME,
            "groups": ["system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"]}}
        server.routes[TOKEN_REVIEWS] = lambda request: Reply({**request.json(), "status": self.status}, 201)

    def token(self, **changes):
        return Key().sign(merged({
            "iss": ISSUER_URL, "aud": [AUDIENCE], "sub": self.USERNAME, "iat": now(), "exp": now(600),
            "kubernetes.io": {"namespace": "ci", "serviceaccount": {"name": "runner", "uid": "1"}}}, changes))

    def kubeconfig(self, user=None, **changes):
        """A kubeconfig for it, as a dict. `changes` apply to the cluster entry."""
        return kubeconfig(merged({"server": self.server.url, "certificate-authority-data": inline(self.ca.file)},
                                 changes), {"token": self.CREDENTIAL} if user is None else user)

    def source(self, host, **changes):
        """An entry for the config's `clusters`, named "prod", whose kubeconfig is written to this Host."""
        path = host.write(f"{self.server.port}.kubeconfig", self.kubeconfig(), 0o600)
        return merged({"name": "prod", "issuerUrl": ISSUER_URL, "audiences": [AUDIENCE], "kubeconfig": path}, changes)

    def credentials(self):
        """The bearer token of each request so far."""
        return [request.headers.get("Authorization", "").removeprefix("Bearer ") for request in self.server.requests]
