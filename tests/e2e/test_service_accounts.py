"""ServiceAccount tokens from a real kube-apiserver, by TokenReview and by its key set."""

import json

import pytest

from support.cluster import AUDIENCE, ISSUER_URL
from support.system import free_port, wait_until
from support.tokens import ABSENT, Key, claims_of, merged, now

RUNNER = "system:serviceaccount:ci:runner"
either_way = pytest.mark.parametrize("verify", ["TokenReview", "JWKS"])


def refusal(verify):
    return "rejected-by-cluster" if verify == "TokenReview" else "signature"


@either_way
def test_the_identity_is_the_one_that_kubernetes_gives(host, cluster, verify):
    host.trust(cluster.source(verify=verify))
    token = cluster.token(pod="job-1")
    decision, user = host.judge(token), cluster.review(token, [AUDIENCE])["user"]
    assert (decision["username"], sorted(decision["groups"])) == (RUNNER, sorted(user["groups"]))
    host.login(token).expect("ok", source="prod", pod="ci/job-1", jti=claims_of(token)["jti"])


@either_way
def test_a_token_from_kubectl_opens_its_roles_account(host, cluster, verify):
    cluster.service_account("ops", "admin")
    token = cluster.kubectl("create", "token", "admin", "--namespace=ops", f"--audience={AUDIENCE}")
    host.configure(clusters=[cluster.source(verify=verify, serviceAccountRoles={"ops:admin": ["operator"]})],
                   roles={"operator": {"services": ["sshd"], "accounts": ["ops"]}})
    host.login(token, user="ops").expect("ok", roles="operator")
    host.login(token, user="root").expect("no-role")
    host.login(cluster.token(), user="ops").expect("no-role")


@either_way
def test_refusals(host, cluster, verify):
    host.trust(cluster.source(verify=verify, audiences=["another", AUDIENCE]))
    host.login(cluster.forge()).expect("ok")
    host.login(cluster.token(audiences=())).expect("audience")
    host.login(cluster.forge(exp=now(-1))).expect("expired")
    host.login(cluster.forge(nbf=now(300))).expect("not-yet-valid")
    forged = Key(name="stranger").sign(claims_of(cluster.token()), {"kid": cluster.key.kid})
    host.login(forged).expect(refusal(verify), username=None, unverified_sub=RUNNER)


@either_way
def test_claim_rules_see_the_pod(host, cluster, verify):
    host.trust(cluster.source(verify=verify, requiredClaims={"/kubernetes.io/pod/name": {"glob": "job-*"}}))
    host.login(cluster.token(pod="job-1")).expect("ok")
    host.login(cluster.token(pod="shell")).expect("claim")
    host.login(cluster.token()).expect("claim")


@pytest.mark.parametrize("settings, reason", [({}, "ok"), ({"maxLifetime": "24h"}, "lifetime"),
                                              ({"verify": "JWKS"}, "lifetime")], ids=str)
def test_only_token_review_takes_a_year_long_token(host, cluster, settings, reason):
    host.trust(cluster.source(**settings))
    host.login(cluster.token(seconds=365 * 86400)).expect(reason)


@pytest.mark.parametrize("kind", ["pods", "serviceaccounts"])
def test_only_token_review_sees_a_deletion(host, cluster, kind):
    name = f"deleted-{kind}"
    token = cluster.token(name=name, pod=name)
    cluster.api("DELETE", f"/api/v1/namespaces/ci/{kind}/{name}")
    # The server remembers each verdict for ten seconds, so every try asks about a token that it has not seen.
    fresh = (cluster.key.sign({**claims_of(token), "jti": str(number)}) for number in range(10000))
    wait_until(lambda: not cluster.review(next(fresh), [AUDIENCE]).get("authenticated"), "the deletion")
    host.trust(cluster.source())
    host.login(token).expect("rejected-by-cluster")
    host.trust(cluster.source(verify="JWKS"))
    host.login(token).expect("ok")


def test_clusters_with_one_issuer_url_stay_apart(host, cluster, start_cluster):
    staging = start_cluster()
    for verify in "TokenReview", "JWKS":
        host.trust(cluster.source(verify=verify), staging.source(name="staging", verify=verify, audiences=["staging"]))
        host.login(cluster.token()).expect("ok", source="prod")
        host.login(staging.token(audiences=["staging"])).expect("ok", source="staging")
        host.login(staging.token()).expect(refusal(verify))
        host.login(cluster.token(audiences=["staging"])).expect(refusal(verify))
        host.login(cluster.token(audiences=[AUDIENCE, "staging"])).expect("audience")


@either_way
def test_a_refused_credential_is_unavailable(host, cluster, verify):
    host.trust(cluster.source(verify=verify, kubeconfig=cluster.kubeconfig({"token": "not-a-known-credential"})))
    result = host.login(cluster.token()).expect("unavailable", "401")
    assert "not-a-known-credential" not in str(result)


def test_a_reviewer_without_the_right_is_told_the_role(host, cluster):
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig({"token": cluster.token(audiences=())})))
    host.login(cluster.token()).expect("unavailable", "403", "system:auth-delegator")
    done = host.explain(cluster.token())
    assert done.returncode == 2 and "system:auth-delegator" in done.output


def test_token_review_does_not_fall_back_to_cached_keys(host, cluster):
    host.trust(cluster.source(verify="JWKS"))
    host.login(cluster.token()).expect("ok")
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig({"token": "revoked"})))
    host.login(cluster.token()).expect("unavailable")


def test_keys_do_not_fall_back_to_token_review(host, fake_cluster):
    host.trust(fake_cluster.source(host, verify="JWKS"))
    host.login(fake_cluster.token()).expect("unavailable", "404")
    assert {request.command for request in fake_cluster.server.requests} == {"GET"}


def test_an_unreachable_cluster_is_unavailable(host, cluster):
    host.trust(cluster.source(server=f"https://127.0.0.1:{free_port()}"))
    host.login(cluster.token()).expect("unavailable", "connect")


@pytest.mark.parametrize("location", ["jwksFile", "jwksUrl", "discoveryUrl"])
def test_published_keys_need_no_credential(host, cluster, issuer, location):
    issuer.jwks, issuer.discovery["issuer"] = cluster.api("GET", "/openid/v1/jwks"), ISSUER_URL
    where = {"jwksFile": host.write("keys.json", json.dumps(issuer.jwks)), "jwksUrl": issuer.jwks_url,
             "discoveryUrl": issuer.url + "/.well-known/openid-configuration"}[location]
    host.trust(cluster.source(verify="JWKS", kubeconfig=ABSENT, **{location: where},
                              caFile=ABSENT if location == "jwksFile" else issuer.ca.file))
    host.login(cluster.token()).expect("ok", username=RUNNER)
    assert not any("Authorization" in request.headers for request in issuer.server.requests)


@pytest.mark.parametrize("subject", ["alice", "system:admin", "system:serviceaccount:ci", "system:serviceaccount::x",
                                     "system:serviceaccount:ci:runner:x", "system:serviceaccount:*:runner", ABSENT])
def test_a_cluster_speaks_only_for_service_accounts(host, cluster, subject):
    host.trust(cluster.source(verify="JWKS"))
    host.login(cluster.forge(sub=subject)).expect("username")


def test_the_review_names_the_token_and_the_audiences(host, fake_cluster):
    host.trust(fake_cluster.source(host))
    token = fake_cluster.token(aud=[AUDIENCE, "another"])
    host.login(f" {token}\n").expect("ok")
    (request,) = fake_cluster.server.requests
    assert request.json()["spec"] == {"token": token, "audiences": [AUDIENCE]}
    assert fake_cluster.credentials() == [fake_cluster.CREDENTIAL]


def test_no_verdict_is_cached(host, fake_cluster):
    host.trust(fake_cluster.source(host))
    token, good = fake_cluster.token(), fake_cluster.status
    for fake_cluster.status, reason in (good, "ok"), ({"error": "revoked"}, "rejected-by-cluster"), (good, "ok"):
        host.login(token).expect(reason)


def test_local_checks_come_before_the_review(host, fake_cluster):
    host.trust(fake_cluster.source(host))
    host.login("a password").expect("not-a-token")
    host.login(fake_cluster.token() + " junk").expect("malformed")
    host.login(fake_cluster.token(iss="https://other.invalid")).expect("unknown-issuer")
    host.login(fake_cluster.token(aud="other")).expect("audience")
    host.login(fake_cluster.token(exp=1)).expect("expired")
    host.login(fake_cluster.token(sub="alice")).expect("username")
    assert fake_cluster.server.connections == 0


@pytest.mark.parametrize("changes", [
    {"authenticated": False}, {"authenticated": ABSENT}, {"authenticated": "true"}, {"audiences": ABSENT},
    {"audiences": []}, {"audiences": [ISSUER_URL]}, {"user": ABSENT}, {"user": {"username": "system:anonymous"}},
    {"user": {"username": "system:serviceaccount:ops:admin"}}], ids=str)
def test_a_review_must_vouch_for_this_token(host, fake_cluster, changes):
    host.trust(fake_cluster.source(host))
    fake_cluster.status = merged(fake_cluster.status, changes)
    host.login(fake_cluster.token()).expect("rejected-by-cluster")


def test_a_token_echoed_in_an_error_stays_out_of_the_log(host, fake_cluster):
    host.trust(fake_cluster.source(host))
    token = fake_cluster.token()
    fake_cluster.status = {"error": f"invalid token {token}"}
    result = host.login(token).expect("rejected-by-cluster", "invalid token")
    assert token[:60] not in str(result) + host.explain(token).output


def test_a_stranger_cannot_blot_words_out_of_the_clusters_reply(host, cluster):
    host.trust(cluster.source())
    result = host.login(cluster.token().rsplit(".", 1)[0] + ".TokenReview").expect("rejected-by-cluster")
    assert result.messages == []
