"""What a host makes of bound tokens. The tokens come from support/bound.py, and not from our client."""

import json
import re
import time

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.bound import BOUND, BOUND_CLIENT, HERE, SignIn, bind, point_of
from support.faults.clock import Clock
from support.guide import block
from support.https import Reply
from support.issuer import CLIENT_ID, JWKS, Issuer
from support.tokens import ABSENT, Key, claims_of, encode, now, parts, token_id

HOUR = 3600
AGAIN = "sign in again with: pam-k8s-oidc login"


def trust(host, issuer, source=(), **keys):
    host.trust(issuer.offline_source(host, **{**BOUND, **dict(source)}), **keys)


@pytest.fixture
def alice(host, issuer):
    trust(host, issuer)
    return SignIn(issuer)


def refused(host, answer, *words, reason="binding"):
    """The module and `explain` both refuse it. Returns what the client is told."""
    assert host.decision(answer)["reason"] == reason
    return " ".join(host.login(answer).expect(reason, *words).messages)


def date(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def test_before_and_after_a_renewal(host, alice):
    host.login(alice.fresh()).expect("ok", audience=HERE, token=token_id(alice.first), sign_in=None)
    host.login(*parts(alice.later())).expect("ok", audience=HERE, token=token_id(alice.renewed),
                                             sign_in=token_id(alice.first))
    report = host.decision(alice.later())
    assert (report["audience"], report["signIn"]) == (HERE, token_id(alice.first))
    assert [step["step"] for step in report["steps"]][3:7] == ["dates", "sign-in", "bound", "identity"]


def test_the_test_vector_of_the_page(host):
    vector = json.loads(block('"bound"', "security", "json"))
    host.write("keys.json", json.dumps({"keys": [vector["issuerKey"]]}))
    claims, clock = claims_of(vector["bound"]), Clock(host)
    host.trust({"name": "corp", "issuerUrl": claims["iss"], "jwksFile": host.dir / "keys.json",
                "boundClientId": claims["aud"], "boundTo": [vector["audience"]]})
    clock.set(claims["iat"] - now())
    host.login(vector["bound"], **clock.options).expect("ok", audience=vector["audience"])
    point = point_of(Key.from_number(vector["key"]))
    assert claims["nonce"] == vector["nonce"] == f"pamkey.{encode(point)}.{claims['iat']}"


def test_only_the_current_token_gives_the_identity(host, issuer):
    trust(host, issuer, {"groupsClaim": "groups", "usernameClaim": "name"},
          bindings=[{"from": "corp", "groups": ["sre"], "roles": ["user"]}])
    alice = SignIn(issuer, age=HOUR, groups=["sre"], name="old")
    assert host.judge(alice.later(token=alice.renewed_with(name="new")))["username"].endswith("#new")
    host.judge(alice.later(token=alice.renewed_with(groups=[])), "no-role")
    host.judge(alice.later(token=alice.renewed_with(exp=now(-1))), "expired")


def test_another_host_is_told_both_names(host, alice):
    for answer in alice.fresh("ssh://other"), alice.later("ssh://other"):
        told = refused(host, answer)
        assert f"bound to ssh://other, but this host is {HERE}; connect by the host's own name" in told
    host.login(alice.fresh("ssh://other")).expect("binding", audience="ssh://other", username=None, sub="alice")


@pytest.mark.parametrize("audience",
                         [HERE + ".", HERE.upper(), HERE + ":22", HERE[:-1], HERE[6:], "", "ssh://${address}",
                          "ssh://\x1b[2J\n result=allowed"])
def test_the_audience_is_compared_exactly(host, issuer, audience):
    trust(host, issuer, {"boundTo": [HERE, "ssh://${address}"]})
    assert "\x1b" not in refused(host, SignIn(issuer).fresh(audience), "bound to")


def test_an_audience_is_not_cut_at_a_nul(host, alice):
    refused(host, alice.fresh(HERE + "\0more"), "audience is not text")


def test_which_side_lacks_the_setting(host, issuer, alice):
    for bare in alice.first, alice.renewed, issuer.token(aud=[BOUND_CLIENT, "other"]):
        assert "your profile in client.yaml needs boundClientId" in refused(host, bare, "only bound tokens")
    host.trust(issuer.offline_source(host, clientId=BOUND_CLIENT))
    assert "this host does not have its client as boundClientId" in refused(host, alice.fresh())


@pytest.mark.parametrize("nonce", ["pamkey.", "pamkey.anything"])
def test_a_bare_token_with_a_key_is_refused_for_every_client(host, issuer, nonce):
    host.trust(issuer.offline_source(host))
    refused(host, issuer.token(nonce=nonce), "came bare")
    host.judge(issuer.token(nonce="pamkey"))


def test_a_clusters_token_cannot_be_bound(host, cluster):
    for verify in "TokenReview", "JWKS":
        host.trust(cluster.source(verify=verify))
        refused(host, bind(Key("ES256"), cluster.token()), "does not have its client as boundClientId")


def test_both_clients_while_a_team_moves_over(host, issuer, alice):
    trust(host, issuer, {"clientId": CLIENT_ID, "authorizedParties": "*"})
    host.login(issuer.token()).expect("ok", audience=None)
    host.judge(alice.later())
    refused(host, issuer.token(aud=[CLIENT_ID, BOUND_CLIENT]), "only bound tokens")
    refused(host, alice.fresh(aud=CLIENT_ID), "does not have its client as boundClientId")
    # The other client may have the device grant, with which a host could choose the nonce.
    refused(host, alice.later(first=alice.first_with(aud=CLIENT_ID)), "lacks boundClientId")
    refused(host, alice.later(first=alice.first_with(azp=CLIENT_ID)), "another application")
    refused(host, alice.fresh(azp=CLIENT_ID), "another application", reason="audience")


def test_nothing_is_said_until_the_token_has_verified(host, issuer, alice):
    forged = alice.first_with(key=Key(name="other"), header={"kid": issuer.key.kid})
    for answer in forged, bind(alice.key, forged, "", "ssh://other"), bind(alice.key, forged, "junk"):
        assert host.login(answer).expect("signature", audience=None).messages == []


@pytest.mark.parametrize("changes, words", [
    ({"sub": "bob"}, 'another "sub"'), ({"sub": ABSENT}, 'another "sub"'), ({"sid": "two"}, 'another "sid"'),
    ({"iss": "alias"}, 'another "iss"'), ({"iss": "https://other.test"}, "no source has"), ({"aud": "other"}, '"aud"'),
    ({"azp": "other"}, '"azp"'), ({"events": {}}, "logout token"), ({"hd": "other"}, "requiredClaims"),
    ({"nonce": ABSENT}, "nonce is not"), ({"nonce": "random"}, "nonce is not"), ({"iat": ABSENT}, "has no time"),
    ({"key": Key(name="other"), "header": {"kid": "main-RS256"}}, "no key of the issuer"),
    ({"header": {"alg": "none"}}, "signingAlgorithms"), ({"exp": ABSENT}, 'no "exp"')])
def test_a_wrong_sign_in(host, issuer, changes, words):
    trust(host, issuer, {"issuerAliases": ["alias"], "requiredClaims": {"hd": "example.com"}})
    alice = SignIn(issuer, sid="one", hd="example.com")
    host.judge(alice.later())
    answer = alice.later(first=alice.first_with(**changes))
    told = " ".join(host.login(answer).expect("binding").messages)
    assert words in host.decision(answer)["detail"] and AGAIN in told and "example.com" not in told


def test_sign_ins_that_pass(host, issuer, alice):
    host.judge(alice.later(first=alice.first_with(exp=1, nbf=now(HOUR))))
    host.judge(alice.later(first=alice.first_with(sid="one")))
    host.judge(alice.later(token=alice.renewed_with(sid="one", nonce="random")))


def test_an_empty_sub_ties_nothing_together(host, issuer):
    trust(host, issuer, {"usernameClaim": "name"})
    for sub in "", ABSENT:
        refused(host, SignIn(issuer, sub=sub, name="a").later(), "or with none")


def test_a_sign_in_from_another_source_is_not_even_verified(host, issuer, serve, ca):
    other = Issuer(serve(), ca, key=Key(name="other"))
    host.trust(issuer.source(**BOUND), other.source(**BOUND, name="other"))
    alice = SignIn(issuer)
    refused(host, alice.later(first=SignIn(other).first), "another source")
    assert other.fetches() == 0


def test_the_sign_in_is_there_exactly_if_the_nonce_is_not(host, issuer, alice):
    thief = SignIn(issuer, laptop="thief")
    refused(host, thief.later(token=alice.first), "came with a sign-in's token too")
    refused(host, bind(alice.key, alice.renewed), "came without the sign-in's token")
    refused(host, alice.later(first="junk"), "not a compact JWS")


def test_a_key_that_the_provider_has_retired(host, issuer):
    host.trust(issuer.source(**BOUND))
    alice, new = SignIn(issuer), Key(name="new")
    issuer.publish(new)
    answer = alice.later(token=alice.renewed_with(key=new))
    assert f"the provider has changed its keys; {AGAIN}" in refused(host, answer, "no usable key")

    issuer.server.routes[JWKS] = Reply(status=503)  # That is no reason to sign in again.
    host.age_cache(60)
    host.login(answer).expect("unavailable", "503")


def test_the_nonce_has_one_form(host, alice):
    key, at = encode(point_of(alice.key)), alice.time
    long_point = alice.key.public.public_bytes(serialization.Encoding.X962,
                                               serialization.PublicFormat.UncompressedPoint)
    for nonce in (f"{key}", f"{key}.", f"{key}.0{at}", f"{key}.+{at}", f"{key}.{at}.1", f"{key}..{at}",
                  f".{key}.{at}", f"{key}.{at} ", f"{key}=.{at}", f"{key}.{at}000", f"{key[:-4]}.{at}",
                  f"{encode(long_point)}.{at}", f"{key}.-1"):
        refused(host, alice.fresh(nonce=f"pamkey.{nonce}"), "nonce is not pamkey.KEY.TIME")
    for point in b"\2" + b"\xff" * 32, b"\4" + point_of(alice.key)[1:], bytes(33):
        refused(host, alice.fresh(nonce=f"pamkey.{encode(point)}.{at}"), "not a P-256 key")


def test_the_signature_covers_every_piece(host, issuer, alice):
    token, first, audience, signature = alice.later("ssh://other").split("~")
    signed = f"{token}~{first}~{encode(HERE)}"
    der = alice.key.private.sign(signed.encode(), ec.ECDSA(hashes.SHA256()))
    good = alice.later()
    for answer in (f"{signed}~{signature}", f"{signed}~{encode(bytes(64))}", f"{signed}~{encode(der)}", good + "AA",
                   good[:-1] + chr(ord(good[-1]) + 1), bind(Key("ES256", "thief"), token, first),
                   good.replace(token, alice.renewed_with(jti="2")), good.replace(first, alice.first_with(jti="2"))):
        assert AGAIN in refused(host, answer, "did not make the bound token's signature")


@pytest.mark.parametrize("ahead, reason", [(300, "ok"), (600, "ok"), (601, "binding")])
def test_the_nonces_time_against_iat(host, issuer, alice, ahead, reason):
    host.judge(alice.fresh(iat=alice.time - ahead), reason)
    host.judge(alice.later(first=alice.first_with(iat=alice.time - ahead)), reason)


@pytest.mark.parametrize("setting, limit", [({}, 24 * HOUR), ({"maxSignInAge": "1h"}, HOUR)])
def test_the_age_of_the_sign_in(host, issuer, setting, limit):
    trust(host, issuer, setting)
    young, old = SignIn(issuer, age=limit - 100), SignIn(issuer, age=limit + 1)
    host.judge(young.later())
    assert AGAIN in refused(host, old.later(), "maxSignInAge")
    refused(host, old.fresh(iat=now(), exp=now(600)), "maxSignInAge")  # The provider has kept the nonce.
    refused(host, young.later(first=young.first_with(iat=young.time - 200)), "maxSignInAge")
    assert host.command("explain", "--config", host.config, "--user", "guest", "--service", "sshd", "--claims", "-",
                        input=json.dumps(claims_of(old.first_with(iat=now(), exp=now(600))))).returncode == 0


def test_a_deny_rule_matches_either_token(host, issuer, alice):
    for token in alice.first, alice.renewed:
        trust(host, issuer, deny=[{"tokens": [token_id(token)]}])
        refused(host, alice.later(), reason="denied")
        host.judge(SignIn(issuer, jti="new").later())


def test_a_stolen_laptop_cannot_renew_past_issued_before(host, issuer):
    stolen = SignIn(issuer, age=HOUR)
    trust(host, issuer, deny=[{"issuedBefore": date(now(-60))}])
    kept_nonce = stolen.fresh(iat=now(), exp=now(600))
    for answer in stolen.later(), kept_nonce:
        assert AGAIN in refused(host, answer, reason="denied")
    assert "(denied)" in host.command("explain", "--config", host.config, "--user", "guest", "--service", "sshd",
                                      "--claims", "-", input=json.dumps(claims_of(kept_nonce))).stdout
    host.judge(SignIn(issuer).later())

    trust(host, issuer, deny=[{"issuedBefore": date(now(-60))}, {"users": [f"{issuer.url}#alice"]}])
    assert AGAIN not in refused(host, stolen.later(), reason="denied")


def test_single_use_goes_by_the_current_token(host, issuer, alice):
    trust(host, issuer, {"singleUse": True, "boundTo": [HERE, "ssh://alias"]})
    host.login(alice.later("ssh://other")).expect("binding")
    host.login(alice.later()).expect("ok")
    host.login(alice.later("ssh://alias")).expect("replayed")
    host.login(alice.later(token=alice.renewed_with(jti="next"))).expect("ok")


def test_an_answer_that_was_cut_after_the_token(host, alice):
    whole = alice.later()
    for end in sorted({match.end() + more for match in re.finditer("~", whole) for more in (0, 5)} | {len(whole) - 1}):
        assert "cut before the end of its signature" in refused(host, whole[:end], reason="truncated")
    assert "cut at 1023 bytes" in refused(host, whole[:1023], reason="truncated")
    assert "cut at 1023 bytes" in refused(host, alice.issuer.token_of_size(1023, aud=BOUND_CLIENT), reason="truncated")


def test_answers_that_are_not_four_pieces(host, alice):
    for answer in alice.later() + "~", alice.later().replace("~", "~ ", 1), alice.later().replace(".", "~", 1):
        refused(host, answer, reason="malformed")
    refused(host, alice.later(first="x" * 65000), reason="too-large")
