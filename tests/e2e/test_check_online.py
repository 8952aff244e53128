"""`check --online`: each step that it tries, and the fix that it prints for each failure."""

import email.utils
import re

import pytest

from support.cluster import TOKEN_REVIEWS
from support.https import Reply
from support.issuer import DISCOVERY, JWKS
from support.system import free_port
from support.tokens import Key, now


def online(host, *failed, words=()):
    """Asserts which steps fail, that each has a fix, and words in the output. Returns the steps that passed."""
    done = host.check("--online")
    steps = re.findall(r"^(ok|FAIL|skip) +(\w+) +.*((?:\n +.*)*)", done.stdout, re.MULTILINE)
    assert [step for verdict, step, _ in steps if verdict == "FAIL"] == [*failed], done.output
    assert all("fix:" in more for verdict, _, more in steps if verdict == "FAIL"), done.output
    assert done.returncode == bool(failed) and done.stdout.endswith("FAILED\n" if failed else "ok\n"), done.output
    for word in words:
        assert word in done.stdout, done.output
    return [step for verdict, step, _ in steps if verdict == "ok"]


def test_a_real_provider(host, provider):
    host.trust(provider.source(deviceFlow={}))
    assert online(host) == ["TLS", "clock", "discovery", "device", "keys"]


def test_a_real_cluster(host, cluster):
    host.trust(cluster.source(), bindings=[{"from": "prod", "rbac": {"cluster": "prod"}, "roles": ["user"]}])
    assert online(host) == ["TLS", "user", "issuer", "clock", "review", "rbac"]
    assert cluster.reviewer_token[-24:] not in host.check("--online").output


def test_a_real_cluster_that_serves_keys(host, cluster):
    host.trust(cluster.source(verify="JWKS"))
    assert online(host) == ["TLS", "user", "issuer", "clock", "keys"]


def test_without_the_option_no_request_is_made(host, issuer, fake_cluster):
    host.trust(issuer.source(), fake_cluster.source(host))
    assert host.check().returncode == 0
    assert not issuer.server.connections and not fake_cluster.server.connections


def test_keys_in_a_file_need_no_request(host, issuer):
    host.trust(issuer.offline_source(host))
    assert online(host) == ["keys"] and not issuer.server.connections


def test_a_key_set_url_needs_no_discovery(host, issuer):
    del issuer.server.routes[DISCOVERY]
    host.trust(issuer.source(jwksUrl=issuer.jwks_url))
    assert online(host) == ["TLS", "clock", "keys"]


def test_cached_keys_hide_no_fault(host, issuer):
    host.trust(issuer.source())
    host.login(issuer.token()).expect("ok")
    issuer.server.routes[JWKS] = Reply("<html>", 503)
    online(host, "keys", words=["HTTP 503"])


@pytest.mark.parametrize("fault, word", [("authority", "caFile"), ("name", "127.0.0.1"), ("expired", "expired")])
def test_a_wrong_certificate(host, issuer, ca, other_ca, fault, word):
    issuer.server.present({"authority": other_ca.server(), "name": ca.server("other.example.com"),
                           "expired": ca.server(days=-1)}[fault])
    host.trust(issuer.source())
    online(host, "TLS", words=[word])


def test_a_source_that_hangs_takes_no_time_from_the_next(host, issuer, serve):
    silent = serve()
    silent.routes[DISCOVERY] = lambda request: silent.stopping.wait() and None
    host.trust(issuer.source(name="silent", issuerUrl=silent.url), issuer.source(), timeout="3s")
    assert online(host, "TLS", words=["timed out"]) == ["TLS", "clock", "discovery", "keys"]


def test_an_issuer_url_that_is_nearly_right(host, issuer):
    issuer.discovery["issuer"] += "/"
    host.trust(issuer.source())
    online(host, "discovery", words=["trailing slash"])


def test_no_discovery_document(host, issuer):
    host.trust(issuer.source(issuerUrl=f"{issuer.url}/realm"))
    online(host, "discovery", words=["HTTP 404", "check issuerUrl"])


def test_a_provider_without_the_device_grant_still_has_its_keys_tried(host, issuer):
    host.trust(issuer.source(deviceFlow={}))
    assert "keys" in online(host, "device", words=["device_authorization_endpoint"])


def test_no_usable_key(host, issuer):
    issuer.publish(issuer.key.jwk(use="enc"), Key(bits=1024))
    host.trust(issuer.source())
    online(host, "keys")


def test_no_key_for_the_algorithms_of_the_source(host, issuer):
    host.trust(issuer.source(signingAlgorithms=["ES256"]))
    online(host, "keys", words=["signingAlgorithms"])


@pytest.mark.parametrize("offset, word", [(600, "behind"), (-600, "ahead of")])
def test_clock_skew(host, issuer, offset, word):
    def discovery(request):
        request.date_time_string = lambda: email.utils.formatdate(now(offset), usegmt=True)
        return issuer.discovery

    issuer.server.routes[DISCOVERY] = discovery
    host.trust(issuer.source())
    assert "keys" in online(host, "clock", words=[f"this host {word} the server"])


def test_text_from_a_server_stays_text(host, issuer):
    issuer.server.routes[DISCOVERY] = Reply({"message": "\x1b[2J\nok    forged    step"}, 500)
    host.trust(issuer.source())
    assert "forged" not in online(host, "discovery", words=[r"\x1b[2J\x0a"])


def test_the_real_issuer_of_a_cluster_is_shown(host, cluster):
    host.trust(cluster.source(issuerUrl="https://kubernetes.default.svc"))
    online(host, "issuer", words=[f'actual:   "{cluster.issuer_url}"'])


def test_a_cluster_that_is_down(host, cluster):
    host.trust(cluster.source(server=f"https://127.0.0.1:{free_port()}"))
    assert online(host, "TLS") == []


def test_a_credential_that_the_cluster_refuses(host, cluster):
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig({"token": "withdrawn"})))
    online(host, "user", words=["HTTP 401", "renew"])


def test_a_plugin_that_fails(host, cluster):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig({"exec": plugin})))
    assert online(host, "user", words=["exit status 1"]) == []


def test_a_reviewer_without_rights(host, cluster):
    kubeconfig = cluster.kubeconfig({"token": cluster.token("online", "powerless", audiences=())})
    host.trust(cluster.source(kubeconfig=kubeconfig),
               bindings=[{"from": "prod", "rbac": {"cluster": "prod"}, "roles": ["user"]}])
    online(host, "review", "rbac", words=["system:auth-delegator"])


@pytest.mark.parametrize("verify, failed", [("TokenReview", []), ("JWKS", ["keys"])])
def test_a_reviewer_who_may_not_read_the_issuer(host, cluster, ca, verify, failed):
    cluster.make_reviewer("online-user")
    files = ca.client("online-user")
    user = {"client-certificate": files.cert, "client-key": files.key}
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig(user), verify=verify))
    assert "issuer" not in online(host, *failed, words=["system:service-account-issuer-discovery"])


def test_a_server_that_is_no_cluster(host, fake_cluster):
    fake_cluster.server.routes[TOKEN_REVIEWS] = {"welcome": True}
    host.trust(fake_cluster.source(host))
    online(host, "review")


@pytest.mark.parametrize("offset, failed", [(-1800, []), (0, []), (-2400, ["clock"])])
def test_the_age_of_a_cached_reply_is_no_skew(host, issuer, offset, failed):
    def discovery(request):
        request.date_time_string = lambda: email.utils.formatdate(now(offset), usegmt=True)
        return Reply(issuer.discovery, headers={"Age": 1800})

    issuer.server.routes[DISCOVERY] = discovery
    host.trust(issuer.source())
    assert "keys" in online(host, *failed)
