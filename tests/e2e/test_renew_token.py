"""The host's own credential: the warnings of `check`, and `renewToken`."""

import concurrent.futures
import os

import pytest
import yaml

from support import product
from support.cluster import ISSUER_URL, inline, program
from support.guide import block
from support.https import Reply
from support.metrics import refresh
from support.system import CHECKOUT, need_root, wait_until
from support.tokens import ABSENT, claims_of, now

EXAMPLES = CHECKOUT / "examples/kubernetes"
HOSTS = "pam-k8s-oidc-hosts"
DENY = [{"from": "prod", "groups": [f"system:serviceaccounts:{HOSTS}"]}]
DAY = 86400


def enrol(cluster, name):
    cluster.apply(EXAMPLES / "reviewer-namespace.yaml", "--validate=strict")
    cluster.apply((EXAMPLES / "reviewer-host.yaml").read_text().replace("HOST", name), "--validate=strict")
    wait_until(lambda: cluster.allows(f"system:serviceaccount:{HOSTS}:{name}", verb="create", namespace=HOSTS,
                                      resource="serviceaccounts", subresource="token", name=name), "the binding")


@pytest.fixture(scope="module")
def prod(cluster):
    enrol(cluster, "web-1")
    return cluster


def dates(gone, life):
    start = now(-int(gone * life))
    return {"iat": start, "nbf": start, "exp": start + life}


def aged(cluster, gone=0.6, life=30 * DAY, name="web-1", **changes):
    """A host's token, of whose life this part is gone."""
    return cluster.forge(HOSTS, name, **{"aud": [ISSUER_URL], **dates(gone, life), **changes})


def configure(host, cluster, token, user=(), deny=DENY, **changes):
    """A host that renews this token. Returns the token's file."""
    path = host.write("keys/token", token + "\n", 0o600)
    kubeconfig = cluster.kubeconfig({"tokenFile": path, **dict(user)})
    host.trust(cluster.source(**{"kubeconfig": kubeconfig, "renewToken": True, **changes}), deny=deny)
    return path


def life_of(token):
    return claims_of(token)["exp"] - claims_of(token)["iat"]


def warnings(host):
    report = host.report()
    assert report["ok"], report
    return "\n".join(report["warnings"])


def shows(output, *tokens):
    return any(piece in output for token in tokens for piece in token.strip().split(".")[1:])


@pytest.mark.parametrize("gone, renew, said", [(0.7, False, None), (0.8, False, "less than a quarter"),
                                               (0.7, True, None), (0.8, True, "renewal is overdue"),
                                               (1.1, False, "expired at"),
                                               (1.1, True, "expired at")])
def test_check_warns_about_a_token(host, prod, gone, renew, said):
    token = aged(prod, gone)
    configure(host, prod, token, renewToken=renew)
    found = warnings(host)
    assert said in found if said else "expire" not in found
    assert not shows(found, token)


@pytest.mark.parametrize("days, said", [(8, None), (7, "less than a quarter"), (-1, "expired at")])
def test_check_warns_about_a_certificate(host, cluster, ca, days, said):
    pair = ca.server(days=days)  # It lasts 30 days.
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig({
        "client-certificate-data": inline(pair.cert), "client-key-data": inline(pair.key),
        "token": cluster.reviewer_token if days < 0 else ""})))
    found = warnings(host)
    assert said in found and "client certificate" in found if said else "expire" not in found


def test_a_token_that_the_kubelet_renews_gets_no_warning(host, prod):
    token = aged(prod, 0.8, **{"kubernetes.io": {"pod": {"name": "bastion"}}})
    path = configure(host, prod, token, renewToken=False)
    assert "less than a quarter" in warnings(host)  # A copy, which nothing renews.
    path.unlink()
    path.symlink_to(host.write("keys/..data/token", token, 0o600))
    assert "expire" not in warnings(host)


def test_a_pods_own_token_gets_no_warning(host, prod, sandbox):
    sandbox.write("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", prod.ca.pem)
    host.trust(prod.source(kubeconfig=ABSENT))
    for gone in 0.8, 1.1:
        sandbox.write("/var/run/secrets/kubernetes.io/serviceaccount/token", aged(prod, gone), 0o600)
        done = host.check(sandbox=sandbox)
        assert done.returncode == 0 and ("expire" in done.stdout) == (gone > 1), done.output


def test_renewal_starts_at_half_and_keeps_the_audiences_and_the_life(host, prod):
    path = configure(host, prod, young := aged(prod, 0.49))
    assert "due for renewal at" in refresh(host).stdout and path.read_text().strip() == young

    configure(host, prod, old := aged(prod, 0.51, aud=[ISSUER_URL, 'a "second" one']))
    done, new = refresh(host), path.read_text().strip()
    assert "is renewed until" in done.stdout and not shows(done.output, old, new)
    assert (claims_of(new)["aud"], life_of(new)) == (claims_of(old)["aud"], 30 * DAY)
    assert done.metrics["credential_expiry_timestamp_seconds:prod"] == claims_of(new)["exp"] > claims_of(old)["exp"]
    assert done.metrics["token_renewal_success:prod"] == 1
    host.login(prod.token()).expect("ok")
    assert "due for renewal at" in host.refresh().stdout and os.listdir(path.parent) == ["token"]


def test_a_link_stays_and_its_target_keeps_group_and_mode(host, prod):
    need_root()
    link = configure(host, prod, old := aged(prod))
    target = host.write("elsewhere/real", old, 0o640)
    os.chown(target, 0, 4321)
    link.unlink()
    link.symlink_to("../elsewhere/real")
    refresh(host)
    assert link.is_symlink() and target.read_text().strip() != old
    assert (target.stat().st_uid, target.stat().st_gid, target.stat().st_mode & 0o7777) == (0, 4321, 0o640)


def test_a_bound_token_stays_bound(host, prod):
    secret = prod.ensure(f"/api/v1/namespaces/{HOSTS}/secrets", "anchor")["metadata"]
    bound = {**claims_of(aged(prod))["kubernetes.io"], "secret": {"name": "anchor", "uid": secret["uid"]}}
    path = configure(host, prod, aged(prod, **{"kubernetes.io": bound}))
    assert "is renewed" in refresh(host).stdout and claims_of(path.read_text())["kubernetes.io"] == bound


def test_a_clusters_limit_shortens_the_life_once(host, start_cluster):
    capped = start_cluster("--service-account-max-token-expiration=2h")
    enrol(capped, "web-1")
    path = configure(host, capped, aged(capped))
    assert "shortened its life" in refresh(host).stdout and life_of(path.read_text()) == 7200
    assert "due for renewal at" in refresh(host).stdout
    configure(host, capped, aged(capped, life=7200))
    assert "shortened" not in refresh(host).stdout and life_of(path.read_text()) == 7200


def test_a_very_short_token_gets_a_warning_and_the_shortest_life(host, prod):
    path = configure(host, prod, aged(prod, life=500))
    assert "less than an hour" in warnings(host)
    refresh(host)
    assert life_of(path.read_text()) == 600


def test_runs_at_once_and_clusters_that_share_the_file(host, prod):
    path = configure(host, prod, old := aged(prod))
    kubeconfig = prod.kubeconfig({"tokenFile": path})
    host.trust(*(prod.source(name=name, audiences=[name], kubeconfig=kubeconfig, renewToken=True) for name in "ab"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: host.refresh(), range(4)))
    assert [done.returncode for done in runs] == [0] * 4, [done.output for done in runs]
    new = path.read_text().strip()
    assert new != old and prod.review(new)["authenticated"] and os.listdir(path.parent) == ["token"]


@pytest.mark.parametrize("name, gone, said", [("not-enrolled", 0.6, "reviewer-host.yaml"),
                                              ("web-1", 1.1, "cannot renew itself")])
def test_a_refusal_shows_and_the_token_stays(host, prod, name, gone, said):
    path = configure(host, prod, old := aged(prod, gone, name=name))
    done = refresh(host, 1)
    assert said in done.stderr and path.read_text().strip() == old and not shows(done.output, old)
    assert (done.metrics["token_renewal_success:prod"], done.metrics["source_up:prod"]) == (0, gone < 1)
    online = host.check("--online")
    assert online.returncode == 1 and (said if gone < 1 else "expired at") in online.output


def names(namespace, name):
    return {"sub": f"system:serviceaccount:{namespace}:{name}",
            "kubernetes.io": {"namespace": namespace, "serviceaccount": {"name": name}}}


@pytest.mark.parametrize("changes", [None, {"exp": ABSENT}, {"iat": ABSENT}, {"kubernetes.io": ABSENT},
                                     {"iss": "kubernetes/serviceaccount"}, names("..", "a"), names("a", ".."),
                                     names("a", "b/token?x=")], ids=str)
def test_a_token_that_cannot_be_renewed(host, prod, changes):
    configure(host, prod, token := aged(prod, **changes) if changes else "07401b.f395accd246ae52d")
    for done in host.check(), host.refresh():
        assert done.returncode == 1 and "needs a ServiceAccount's token that expires" in done.stderr
        assert not shows(done.output, token)


def test_a_kubeconfig_that_cannot_be_renewed(host, prod, ca):
    host.trust(prod.source(renewToken=True))
    for done in host.check(), host.refresh():
        assert done.returncode == 1 and "needs a tokenFile" in done.stderr
    host.login(prod.token()).expect("ok")

    pair = ca.client("both")
    configure(host, prod, aged(prod), {"client-certificate": pair.cert, "client-key": pair.key})
    for done in host.check(), host.refresh():
        assert done.returncode == 1 and "also has a client certificate" in done.stderr


def test_a_read_only_volume(host, prod, sandbox):
    path = configure(host, prod, aged(prod, 0.1))
    sandbox.run("mount", "--bind", "-o", "ro", path.parent, path.parent)
    for done in host.check(sandbox=sandbox), host.refresh(sandbox=sandbox):
        assert done.returncode == 1 and "read-only file system" in done.stderr


def test_a_mounted_file_is_refused_and_a_mounted_directory_is_renewed(host, prod, sandbox):
    path = configure(host, prod, old := aged(prod))
    sandbox.run("mount", "--bind", host.write("outside", old, 0o600), path)
    for done in host.check(sandbox=sandbox), host.refresh(sandbox=sandbox):
        assert done.returncode == 1 and f"renewToken cannot replace {path}, which is a mount point" in done.stderr
        assert "mount its directory instead" in done.stderr

    sandbox.run("umount", path)
    sandbox.run("mount", "--bind", path.parent, path.parent)
    assert host.check(sandbox=sandbox).returncode == 0
    assert "is renewed until" in host.refresh(sandbox=sandbox).stdout and path.read_text().strip() != old


class Minting:
    """A host with an old token for a FakeCluster, which answers that token's TokenRequests with `answer()`."""

    def __init__(self, host, fake, answer, works=False):
        self.old = fake.token(**dates(0.6, DAY))
        self.path = host.write("token", self.old, 0o600)

        def mint(request):
            sent = request.headers["Authorization"].removeprefix("Bearer ")
            if sent == self.old or works:
                return Reply({"status": {"token": answer()}}, 201)
            return Reply({"message": f"{sent} is not valid"}, 401)

        fake.server.routes["/api/v1/namespaces/ci/serviceaccounts/runner/token"] = mint
        kubeconfig = host.write("kubeconfig", fake.kubeconfig({"tokenFile": self.path}), 0o600)
        self.source = fake.source(host, kubeconfig=kubeconfig, renewToken=True)
        host.trust(self.source)


@pytest.mark.parametrize("new, said", [({}, "the new token does not work"), (names("ci", "other"), "something else"),
                                       ("a\r\nX: b.c.d.of-the-new-token", "something else"), (None, "holds no token")])
def test_a_bad_new_token_is_dropped(host, fake_cluster, new, said):
    new = fake_cluster.token(**new) if isinstance(new, dict) else new
    minting = Minting(host, fake_cluster, lambda: new)
    done = refresh(host, 1)
    assert said in done.stderr and minting.path.read_text() == minting.old
    assert (new or minting.old)[-16:] not in done.output


def test_a_token_that_someone_has_just_put_there_stays(host, fake_cluster):
    theirs = fake_cluster.token(**names("ci", "other"))
    minting = Minting(host, fake_cluster, lambda: host.write("token", theirs, 0o600) and fake_cluster.token(), True)
    assert "another process" in refresh(host).stdout and minting.path.read_text() == theirs


def test_keys_that_cannot_be_fetched_do_not_stop_renewal(host, fake_cluster):
    new = fake_cluster.token()
    minting = Minting(host, fake_cluster, lambda: new, True)
    host.trust({**minting.source, "verify": "JWKS"})
    done = refresh(host, 1)
    assert "404" in done.stderr and minting.path.read_text().strip() == new
    assert (done.metrics["token_renewal_success:prod"], done.metrics["source_up:prod"]) == (1, 0)


def test_the_shipped_rules_allow_reviews_and_own_tokens_and_no_more(prod):
    def rules(token, namespace):
        status, reply = prod.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
                                     {"spec": {"namespace": namespace}}, token)
        assert status == 201
        return {(verb, resource, *rule.get("resourceNames", ())) for rule in yaml.safe_load(reply)["status"][
            "resourceRules"] for verb in rule["verbs"] for resource in rule["resources"]}

    def mint(namespace, name):
        prod.service_account(namespace, name)
        return prod.request("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", {"spec": {}},
                            own)[0]

    own, anyone = aged(prod), prod.token("nobody", "nobody", audiences=())
    reviews = {("create", "tokenreviews"), ("create", "subjectaccessreviews")}
    assert rules(own, HOSTS) - rules(anyone, HOSTS) == {*reviews, ("create", "serviceaccounts/token", "web-1")}
    assert rules(own, "default") - rules(anyone, "default") == reviews
    assert [mint(HOSTS, "web-1"), mint(HOSTS, "web-2"), mint("ci", "web-1")] == [201, 403, 403]


def test_deleting_the_service_account_ends_the_renewals_for_good(host, prod):
    enrol(prod, "retired")
    path = configure(host, prod, aged(prod, name="retired"))
    prod.kubectl("-n", HOSTS, "delete", "serviceaccount", "retired")
    enrol(prod, "retired")
    old = path.read_text()
    assert "HTTP 401" in refresh(host, 1).stderr and path.read_text() == old


def test_check_warns_if_the_hosts_own_service_account_could_log_in(host, prod):
    token = prod.token(HOSTS, "web-1")
    for deny in [], [{"from": "prod", "issuedBefore": "2020-01-01T00:00:00Z"}]:
        configure(host, prod, aged(prod), deny=deny)
        host.login(token).expect("ok")
        advice = warnings(host).split("add to deny: ")[1].splitlines()[0]
    configure(host, prod, aged(prod), deny=[yaml.safe_load(advice)])
    host.login(token).expect("denied")
    assert "own ServiceAccount" not in warnings(host)


def test_the_guide(host, prod, sandbox):
    path = f"{program('kubectl').parent}:{os.environ['PATH']}"
    sandbox.shell(f"cd {CHECKOUT}\nhostname() {{ echo Web-1; }}\n{block('reviewer-host.yaml', 'bastion')}",
                  env={"KUBECONFIG": prod.admin_kubeconfig, "PATH": path})
    config = "/etc/security/k8s_oidc.yaml"
    sandbox.write(config, block("[deployer]\nroles:", "kubernetes", "yaml"))
    done = host.command("check", "--online", "--config", config, sandbox=sandbox)
    assert done.returncode == 0 and "may renew its own token" in done.stdout, done.output
    assert "ServiceAccount" not in "".join(line for line in done.stdout.splitlines() if "warning" in line)
    assert "due for renewal at" in host.command("refresh", "--config", config, sandbox=sandbox).stdout
    host.stack(f"auth required {product.MODULE}")
    host.login(prod.token("ci", "deployer"), user="deploy", sandbox=sandbox).expect("ok")
    host.login(prod.token(HOSTS, "web-1"), user="deploy", sandbox=sandbox).expect("denied")
