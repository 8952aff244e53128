"""Algorithms, the keys that fit them, and where keys come from."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from support import forgery, pki
from support.https import Reply
from support.issuer import DISCOVERY, JWKS, Issuer
from support.tokens import ABSENT, ALGORITHMS, Key, encode

STRANGER = Key(name="stranger")
SPARE = Key("ES384", "spare")  # Keeps a set valid when the key under test is unusable.


def trust_keys(host, issuer, *keys, **settings):
    issuer.publish(*keys)
    host.trust(issuer.offline_source(host, **settings))


def x5c(key):
    name = [(pki.NameOID.COMMON_NAME, "signer")]
    return [base64.b64encode(pki.certificate(name, key.public, name, key.private).public_bytes(Encoding.DER)).decode()]


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_each_algorithm_takes_its_own_signature_only(host, issuer, alg):
    key = Key(alg)
    trust_keys(host, issuer, *map(Key, ALGORITHMS))
    host.login(issuer.token(key)).expect("ok")
    host.login(issuer.token(key, {"kid": ABSENT})).expect("ok")
    host.login(issuer.token(Key(alg, "stranger"), {"kid": key.kid})).expect("signature")
    host.login(forgery.other_payload(issuer, key)).expect("signature")
    for change in forgery.flip_last_bit, lambda s: s[:-1], lambda s: s + b"\0", lambda s: bytes(len(s)):
        host.login(forgery.with_signature(issuer, change, key)).expect("signature")


@pytest.mark.parametrize("alg", ["none", "None", "HS256", "HS512", "rs256", "RS256 ", "RS1", "ES256K", ""])
def test_other_algorithms_are_refused_without_a_request(host, issuer, alg):
    host.trust(issuer.source())
    host.login(forgery.unsigned(issuer, alg, "AAAA")).expect("algorithm")
    assert issuer.server.connections == 0


def test_classic_forgeries(host, issuer):
    trust_keys(host, issuer, Key().jwk(alg=ABSENT), Key("ES256"), {"kty": "oct", "k": encode("secret")})
    host.login(forgery.unsigned(issuer)).expect("algorithm")
    host.login(forgery.public_key_as_hmac_secret(issuer)).expect("algorithm")
    host.login(forgery.own_key_in_header(issuer)).expect("signature")
    host.login(issuer.token(STRANGER, {"x5c": x5c(STRANGER), "kid": ABSENT})).expect("signature")
    host.login(forgery.with_signature(issuer, forgery.as_der, Key("ES256"))).expect("signature")


def test_no_url_in_a_header_is_fetched(host, issuer, serve, ca):
    stranger = Issuer(serve(), ca, key=STRANGER)
    host.trust(issuer.source())
    host.login(issuer.token(STRANGER, {"jku": stranger.jwks_url, "x5u": stranger.jwks_url})).expect("signature")
    assert stranger.server.connections == 0


def test_signing_algorithms_narrows_the_choice(host, issuer):
    trust_keys(host, issuer, Key("RS256"), Key("ES256"), signingAlgorithms=["ES256"])
    host.login(issuer.token(Key("ES256"))).expect("ok")
    host.login(issuer.token(Key("RS256"))).expect("algorithm", "RS256")


@pytest.mark.parametrize("changes, reason", [
    ({"alg": ABSENT}, "ok"), ({"use": ABSENT}, "ok"), ({"key_ops": ["verify"]}, "ok"), ({"unknown": {}}, "ok"),
    ({"use": "enc"}, "signature"), ({"alg": "RS512"}, "algorithm"), ({"alg": "RSA-OAEP"}, "signature"),
    ({"kty": "EC"}, "signature"), ({"kid": "another"}, "signature"), ({"e": "AQ"}, "signature")], ids=str)
def test_a_key_must_fit(host, issuer, changes, reason):
    trust_keys(host, issuer, issuer.key.jwk(**changes), SPARE)
    host.login(issuer.token()).expect(reason)


def test_a_key_without_alg_serves_every_algorithm_of_its_type(host, issuer):
    trust_keys(host, issuer, issuer.key.jwk(alg=ABSENT))
    host.login(issuer.token(Key("PS512"), {"kid": issuer.key.kid})).expect("ok")
    host.login(issuer.token(Key("ES256"), {"kid": issuer.key.kid})).expect("algorithm")


def test_the_curve_must_be_the_algorithms(host, issuer):
    key = Key("ES384")
    trust_keys(host, issuer, key.jwk(alg=ABSENT))
    host.login(key.seal(forgery.signed_part(issuer, alg="ES256", kid=key.kid), "ES256")).expect("algorithm")


@pytest.mark.parametrize("bits, reason", [(1024, "signature"), (2047, "signature"), (3072, "ok")])
def test_rsa_needs_2048_bits(host, issuer, bits, reason):
    key = Key(bits=bits)
    trust_keys(host, issuer, key, SPARE)
    host.login(issuer.token(key)).expect(reason)


@pytest.mark.parametrize("alg", ["RS256", "ES256"])
def test_a_key_may_be_only_a_certificate(host, issuer, alg):
    key = Key(alg)
    trust_keys(host, issuer, key.jwk(x5c=x5c(key), **dict.fromkeys(["n", "e", "crv", "x", "y"], ABSENT)))
    host.login(issuer.token(key)).expect("ok")


def test_unusable_keys_are_skipped_one_by_one(host, issuer):
    good = issuer.key
    trust_keys(host, issuer, None, 7, "text", [], {}, {"kty": "unknown"}, good.jwk(n=ABSENT), good.jwk(n="!"),
               good.jwk(e=5), good.jwk(n=ABSENT, x5c=["AAAA"]), Key("ES256").jwk(y=encode(bytes(32))),
               Key("EdDSA").jwk(crv="X25519"), good.jwk(use="enc"), STRANGER.jwk(kid=good.kid), good)
    host.login(issuer.token()).expect("ok")


def test_discovery_is_under_the_issuer(host, serve, ca):
    issuer = Issuer(serve(), ca, "/realms/corp")
    host.trust(issuer.source())
    host.login(issuer.token()).expect("ok")
    assert issuer.server.paths() == ["/realms/corp" + DISCOVERY, "/realms/corp" + JWKS]


def test_an_issuer_may_end_in_a_slash(host, issuer):
    issuer.url = issuer.discovery["issuer"] = issuer.url + "/"
    host.trust(issuer.source())
    host.login(issuer.token()).expect("ok")


@pytest.mark.parametrize("key, path, requests", [("discoveryUrl", DISCOVERY, [DISCOVERY, JWKS]),
                                                 ("jwksUrl", JWKS, [JWKS])])
def test_keys_may_be_somewhere_else(host, issuer, serve, key, path, requests):
    elsewhere = serve()
    issuer.url = issuer.discovery["issuer"] = elsewhere.url
    host.trust(issuer.source(**{key: issuer.server.url + path}))
    host.login(issuer.token()).expect("ok")
    assert (issuer.server.paths(), elsewhere.connections) == (requests, 0)


def test_a_key_file_is_relative_to_the_config_and_read_at_each_login(host, issuer):
    host.write("keys/set.json", json.dumps(issuer.jwks))
    host.trust(issuer.source(jwksFile="keys/set.json", caFile=ABSENT))
    host.login(issuer.token()).expect("ok")
    host.write("keys/set.json", json.dumps({"keys": [STRANGER.jwk()]}))
    host.login(issuer.token()).expect("signature")
    assert issuer.server.connections == 0


@pytest.mark.parametrize("content", ["", "<html>", "[]", '{"keys": []}'])
def test_a_bad_key_file_is_named(host, issuer, content):
    host.trust(issuer.source(jwksFile=host.write("set.json", content), caFile=ABSENT))
    host.login(issuer.token()).expect("config", "set.json")


@pytest.mark.parametrize("changes, word", [
    ({"issuer": "https://other.invalid"}, "other.invalid"), ({"issuer": ABSENT}, "issuer"),
    ({"jwks_uri": ABSENT}, "jwks_uri"), ({"jwks_uri": 7}, "jwks_uri"), ({"jwks_uri": "file:///dev/null"}, "https")],
    ids=str)
def test_a_bad_discovery_document(host, issuer, changes, word):
    issuer.discovery = {name: value for name, value in {**issuer.discovery, **changes}.items() if value is not ABSENT}
    host.trust(issuer.source())
    host.login(issuer.token()).expect("unavailable", word)
    assert issuer.fetches() == 0


def test_keys_are_never_fetched_over_http(host, issuer, serve, ca):
    plain = Issuer(serve(None), ca)
    issuer.discovery["jwks_uri"] = plain.jwks_url
    host.trust(issuer.source())
    host.login(issuer.token()).expect("unavailable", "https")
    assert plain.server.connections == 0


@pytest.mark.parametrize("reply, word", [(Reply("<html>"), "JSON"), (Reply({}), "keys"), (Reply({"keys": {}}), "keys"),
                                         (Reply({"keys": [{"kty": "oct", "k": "AAAA"}]}), "usable"),
                                         (Reply({"keys": [Key().jwk()]}, 404), "404")])
def test_a_bad_key_set_is_named_and_not_kept(host, issuer, reply, word):
    good, issuer.jwks = issuer.jwks, reply
    host.trust(issuer.source())
    host.login(issuer.token()).expect("unavailable", word)
    issuer.jwks = good
    host.age_cache(11)
    host.login(issuer.token()).expect("ok")
