"""A token's form, the source that it chooses, and its audience and dates."""

import pytest

from support import forgery
from support.issuer import Issuer
from support.tokens import ABSENT, Key, encode, now

MALFORMED = {
    "one segment": lambda i: i.token().replace(".", ""),
    "two segments": lambda i: i.token().rsplit(".", 1)[0],
    "four segments": lambda i: i.token() + ".AAAA",
    "an encrypted token": lambda i: encode({"alg": "RSA-OAEP", "enc": "A256GCM"}) + ".AAAAAAAAAAAAAAAA" * 4,
    "no payload": lambda i: i.key.sign(""),
    "padding": lambda i: i.token() + "==",
    "stray bits": forgery.stray_bits,
    "the other base64 alphabet": lambda i: i.token()[:-4] + "+/AA",
    "a space inside": lambda i: i.token().replace(".", ". "),
    "a line break inside": lambda i: i.token().replace(".", "\n."),
    "words after it": lambda i: i.token() + " junk",
    "a broken header": lambda i: i.token(header='{"alg":"RS256"'),
    "an array as payload": lambda i: i.key.sign([i.claims()]),
    "text after the payload": lambda i: i.token_with('"a":1} {'),
    "a repeated claim": lambda i: i.token_with('"sub":"root"'),
    "a repeated claim, escaped": lambda i: i.token_with(r'"s\u0075b":"root"'),
    "a repeated nested key": lambda i: i.token_with('"a":[{"b":1,"b":1}]'),
    "a repeated header member": lambda i: i.token(header='{"alg":"RS256","alg":"RS256"}'),
    "NUL in a claim": lambda i: i.token(note=["a\0b"]),
    "NUL in a claim's name": lambda i: i.token(**{"a\0b": 1}),
    "NUL in the header": lambda i: i.token(header={"kid": i.key.kid + "\0"}),
    "a raw NUL": lambda i: i.token_with(b'"a":1}\0'),
    "bad UTF-8": lambda i: i.token_with(b'"a":"\xc0\xaf"'),
    "deep nesting": lambda i: i.token_with('"a":' + "[" * 20000 + "]" * 20000),
    "a critical header": lambda i: i.token(header={"crit": ["b64"], "b64": False}),
    "no iss": lambda i: i.token(iss=ABSENT),
    "no aud": lambda i: i.token(aud=ABSENT),
    "no exp": lambda i: i.token(exp=ABSENT),
    "a number as iss": lambda i: i.token(iss=1),
    "a number in aud": lambda i: i.token(aud=["bastion", 1]),
    "a null exp": lambda i: i.token(exp=None),
    "exp in quotes": lambda i: i.token(exp=str(now(600))),
    "nbf in quotes": lambda i: i.token(nbf=str(now())),
    "iat in quotes": lambda i: i.token(iat=str(now())),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_token_is_refused_without_a_request(host, issuer, case):
    host.trust(issuer.source())
    host.login(MALFORMED[case](issuer)).expect("malformed")
    assert issuer.server.connections == 0


@pytest.mark.parametrize("number", ["1" + "0" * 30, "-" + "9" * 19, "1.5e300"])
def test_a_big_number_in_an_unread_claim_does_no_harm(host, issuer, number):
    host.trust(issuer.offline_source(host))
    host.login(issuer.token_with(f'"n":{number}')).expect("ok")


def test_a_logout_token_is_refused(host, issuer):
    host.trust(issuer.offline_source(host))
    token = issuer.token(events={"http://schemas.openid.net/event/backchannel-logout": {}})
    host.login(token).expect("claim", "logout")


@pytest.mark.parametrize("spelling", ["{}/", "{}/other", "{} ", "{}.evil.example", "{:.15}", ""])
def test_the_issuer_must_match_exactly(host, issuer, spelling):
    host.trust(issuer.source())
    host.login(issuer.token(iss=spelling.format(issuer.url))).expect("unknown-issuer")
    assert issuer.server.connections == 0


def test_an_unknown_issuer_is_not_contacted(host, issuer, serve, ca):
    stranger = Issuer(serve(), ca)
    host.trust(issuer.source())
    host.login(stranger.token()).expect("unknown-issuer")
    assert (stranger.server.connections, issuer.server.connections) == (0, 0)


def test_an_alias_is_the_same_issuer(host, issuer):
    host.trust(issuer.source(issuerAliases=["accounts.example.com"]))
    host.login(issuer.token(iss="accounts.example.com")).expect("ok", username=f"{issuer.url}#alice")
    host.login(issuer.token()).expect("ok")
    host.login(issuer.token(iss="https://accounts.example.com")).expect("unknown-issuer")


def test_each_issuer_vouches_only_for_itself(host, issuer, serve, ca):
    second = Issuer(serve(), ca, key=Key(name="stranger"))
    host.trust(issuer.source(), second.source(name="second"))
    host.login(issuer.token()).expect("ok", source="corp")
    assert second.server.connections == 0
    host.login(second.token()).expect("ok", source="second")
    host.login(issuer.token(second.key)).expect("signature")


def test_the_audience_chooses_among_sources_with_one_issuer(host, issuer):
    host.trust(issuer.source(name="a", clientId="a"), issuer.source(name="b", clientId="b"))
    host.login(issuer.token(aud="a")).expect("ok", source="a")
    host.login(issuer.token(aud=["c", "b"])).expect("ok", source="b")
    host.login(issuer.token(aud=["a", "b"])).expect("audience")


@pytest.mark.parametrize("settings, claims, reason", [
    ({}, {"aud": ["other", "bastion"]}, "ok"),
    ({}, {"aud": "Bastion"}, "audience"),
    ({}, {"aud": "bastion2"}, "audience"),
    ({}, {"aud": ["bast", "*"]}, "audience"),
    ({}, {"aud": []}, "audience"),
    ({"clientId": ["a", "b"]}, {"aud": "b", "azp": "a"}, "ok"),
    ({"clientId": ["a", "b"]}, {"aud": "c"}, "audience"),
    ({}, {"azp": "bastion"}, "ok"),
    ({}, {"aud": ["wiki", "bastion"], "azp": "wiki"}, "audience"),
    ({}, {"azp": "*"}, "audience"),
    ({}, {"azp": ["bastion"]}, "audience"),
    ({"authorizedParties": ["cli"]}, {"azp": "cli"}, "ok"),
    ({"authorizedParties": ["cli"]}, {}, "ok"),
    ({"authorizedParties": ["cli"]}, {"azp": "bastion"}, "audience"),
    ({"authorizedParties": ["cli"]}, {"aud": "cli", "azp": "cli"}, "audience"),
    ({"authorizedParties": ["*"]}, {"azp": "anything"}, "ok"),
    ({"authorizedParties": "*"}, {"azp": "anything"}, "ok"),
], ids=str)
def test_audience_and_authorized_party(host, issuer, settings, claims, reason):
    host.trust(issuer.offline_source(host, **settings))
    host.login(issuer.token(**claims)).expect(reason)


DAY = 24 * 3600


@pytest.mark.parametrize("lifetime, offsets, reason", [
    (ABSENT, {"iat": -600, "exp": 30}, "ok"),
    (ABSENT, {"iat": -600, "exp": 0}, "expired"),
    (ABSENT, {"iat": -600, "exp": -1}, "expired"),
    (ABSENT, {"nbf": 60, "iat": 60}, "ok"),
    (ABSENT, {"nbf": 90}, "not-yet-valid"),
    (ABSENT, {"iat": 90}, "not-yet-valid"),
    (ABSENT, {"iat": -0.5, "nbf": -0.25, "exp": 600.5}, "ok"),
    (ABSENT, {"iat": 0, "exp": DAY}, "ok"),
    (ABSENT, {"iat": 0, "exp": DAY + 1}, "lifetime"),
    (ABSENT, {"iat": -DAY, "exp": 60}, "lifetime"),
    (ABSENT, {"iat": ABSENT, "exp": DAY - 1}, "ok"),
    (ABSENT, {"iat": ABSENT, "exp": DAY + 30}, "lifetime"),
    ("10m", {"iat": 0, "exp": 600}, "ok"),
    ("599s", {"iat": 0, "exp": 600}, "lifetime"),
    ("48h", {"iat": 0, "exp": 2 * DAY}, "ok"),
], ids=str)
def test_dates(host, issuer, lifetime, offsets, reason):
    host.trust(issuer.offline_source(host, maxLifetime=lifetime))
    start = now()
    dates = {claim: offset if offset is ABSENT else start + offset for claim, offset in offsets.items()}
    host.login(issuer.token(**dates)).expect(reason)


@pytest.mark.parametrize("claim, value, reason", [
    ("exp", 2**63 - 1, "lifetime"), ("exp", 1e300, "lifetime"), ("exp", -2**63, "expired"),
    ("iat", -2**63, "lifetime"), ("iat", 2**64, "not-yet-valid"), ("nbf", 1e300, "not-yet-valid")])
def test_extreme_dates_do_not_wrap(host, issuer, claim, value, reason):
    host.trust(issuer.offline_source(host))
    host.login(issuer.token(**{claim: value})).expect(reason)
