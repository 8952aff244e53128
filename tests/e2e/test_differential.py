"""The same tokens go to kube-apiserver's OIDC authenticator and to the module.

They must agree on the verdict, the username and the groups, except where doc/init.md lists the case's title.
There they must differ as the list says.

Why the module is stricter: a token checked offline cannot be revoked, and a later `iat` would hide a long lifetime.
Usernames reach logs and terminals. kube-apiserver reads a null as a group with an empty name, replaces bad Unicode
(which makes different names equal), reads only up to the first space, and ignores the case of claim names. Parsers
disagree on repeated keys, and C would cut a string at NUL. Stray bits and line breaks would give one token several
spellings. RFC 7519 makes dates numbers, and RFC 7518 requires 2048 bits. The limits bound a stranger's work.
"""

import re

import pytest

from support import forgery
from support.host import to_yaml
from support.https import Server
from support.issuer import CLIENT_ID, Issuer
from support.system import CHECKOUT, wait_until
from support.tokens import ABSENT, ALGORITHMS, Key, now


def mapping(username, username_prefix, groups_prefix):
    return {"claimMappings": {"username": {"claim": username, "prefix": username_prefix},
                              "groups": {"claim": "groups", "prefix": groups_prefix}}}


# Each issuer's settings in the module's words, then in those of an AuthenticationConfiguration or of flags.
PROFILES = {
    "plain": ({"usernamePrefix": "u:", "groupsPrefix": "g:"}, mapping("sub", "u:", "g:")),
    "email": ({"usernameClaim": "email"}, mapping("email", "", "")),
    "bare": ({"usernameClaim": "a.b", "usernamePrefix": "-"}, mapping("a.b", "", "")),
    "pinned": ({"usernamePrefix": "u:", "requiredClaims": {"tenant": "1"}},
               {**mapping("sub", "u:", ""), "claimValidationRules": [{"claim": "tenant", "requiredValue": "1"}]}),
    "flags": ({}, [f"--oidc-client-id={CLIENT_ID}", "--oidc-groups-claim=groups"]),
}
STRANGER = Key(name="stranger")
EMAIL = "alice@example.com"


def made(make, profile="plain"):
    return [(profile, make)]


def claims(profile="plain", **changes):
    return made(lambda i: i.token(**changes), profile)


def each(claim, *values, profile="plain", **changes):
    return [case for value in values for case in claims(profile, **{claim: value}, **changes)]


def dated(**offsets):
    return made(lambda i: i.token(**{claim: now(offset) for claim, offset in offsets.items()}))


def headers(*changes):
    return [("plain", lambda i, header=header: i.token(header=header)) for header in changes]


def members(*texts, **changes):
    return [("plain", lambda i, text=text: i.token_with(text, **changes)) for text in texts]


def signature(change, alg="RS256"):
    return made(lambda i: forgery.with_signature(i, change, Key(alg)))


CASES = {
    **{f"Signed with {alg}": made(lambda i, alg=alg: i.token(Key(alg))) for alg in ALGORITHMS},
    "Unsigned": made(forgery.unsigned) + made(lambda i: forgery.unsigned(i, "RS256")),
    "HMAC with the public key": made(forgery.public_key_as_hmac_secret),
    "A stranger's key": claims(key=STRANGER) + claims(key=STRANGER, header={"kid": Key().kid}),
    "A key in the header": made(forgery.own_key_in_header),
    "Another payload": made(forgery.other_payload),
    "A damaged signature": signature(forgery.flip_last_bit) + signature(lambda s: s[:-1]) + signature(
        lambda s: b"\0" + s) + signature(forgery.as_der, "ES256") + signature(lambda s: bytes(64), "ES256"),
    "The twin of an ECDSA signature": signature(forgery.negate_s, "ES256"),
    "No `kid`": headers({"kid": ABSENT}, {"kid": ""}, {"kid": None}),
    "A wrong `kid`": headers({"kid": "unknown"}, {"kid": Key("ES256").kid}, {"kid": 7}),
    "A wrong `alg`": headers({"alg": ABSENT}, {"alg": "rs256"}, {"alg": "RS384"}, {"alg": "ES256"}, {"alg": 1}),
    "Other header members": headers({"typ": "JWT"}, {"typ": "at+jwt"}, {"cty": "JWT"}, {"unknown": [1]}),
    "An unknown critical header": headers({"crit": ["unknown"], "unknown": 1}),
    "A key whose `alg` is not the token's": claims(key=Key("PS256"), header={"kid": Key().kid}),
    "An encryption key": claims(key=Key(name="encryption")),
    "An RSA key under 2048 bits": claims(key=Key(name="short", bits=1024)),
    "Too few or too many segments": made(lambda i: i.token().rsplit(".", 1)[0]) + made(lambda i: i.token() + ".AAAA"),
    "Base64 with padding": made(lambda i: i.token() + "=="),
    "Base64 with stray bits": made(forgery.stray_bits),
    "A payload that is no object": made(lambda i: i.key.sign("[]")) + made(lambda i: i.key.sign("text")),
    "Broken JSON": members("", '"a":01', '"a":1} {', "'a':1"),
    "A repeated JSON key": members('"sub":"bob"', '"a":{"b":1,"b":2}'),
    "NUL in a string": claims(sub="alice\0x") + claims(note="\0"),
    "Text that is not valid Unicode": members(b'"note":"\xff"', r'"note":"\ud800"'),
    "Big numbers": members('"n":123456789012345678901234567890', '"n":-1.5e300'),
    "Nested claims": members('"n":' + "[" * 20 + "]" * 20),
    "Escaped names": members(r'"s\u0075b":"b\u006fb"', sub=ABSENT),
    "A long token": made(lambda i: i.token_of_size(65536)),
    "More than 64 KiB": made(lambda i: i.token_of_size(65537)),
    "A wrong issuer": each("iss", ABSENT, None, "", 1, "https://other.invalid") + made(
        lambda i: i.token(iss=i.url + "/")) + made(lambda i: i.token(iss=i.url.upper())) + made(
        lambda i: i.token(iss=[i.url])),
    "Audiences": each("aud", [CLIENT_ID], ["other", CLIENT_ID], [CLIENT_ID, CLIENT_ID], "other", "Bastion", [],
                      "bastion other", ABSENT, None, 1, [CLIENT_ID, 1], [[CLIENT_ID]], {CLIENT_ID: True}),
    "`azp` names this client": claims(azp=CLIENT_ID, aud=["other", CLIENT_ID]),
    "`azp` names another client": claims(azp="other", aud=["other", CLIENT_ID]),
    "Expired": dated(exp=-2) + each("exp", 0, -1, ABSENT, None, True, "soon"),
    "Fractional dates": made(lambda i: i.token(exp=now(600) + 0.5, iat=now() - 0.5, nbf=now() - 0.5)),
    "A date that is not a number": made(lambda i: i.token(exp=str(now(600)))) + each("nbf", "1", None),
    "`exp` or `aud` in capitals": made(lambda i: i.token(exp=ABSENT, EXP=now(600))) + claims(aud=ABSENT, AUD=CLIENT_ID),
    "A second, past `exp` in capitals": claims(EXP=1),
    "Other standard claims of the wrong type": claims(nonce=1) + claims(at_hash=1) + claims(jti=1),
    "A broken key in the header": headers({"jwk": {"kty": "RSA"}}, {"x5c": ["AAAA"]}),
    "The `b64` extension": headers({"crit": ["b64"], "b64": True}),
    "A repeated header member": headers('{"alg":"RS256","alg":"RS256"}'),
    "A line break inside": made(lambda i: i.token().replace(".", "\n.")),
    "Words after the token": made(lambda i: i.token() + " junk"),
    "More than 64 levels of nesting": members('"n":' + "[" * 70 + "]" * 70),
    "A number beyond a double": members('"n":1e400'),
    "Broken `_claim_names`": claims(_claim_names=1) + claims(_claim_names={"other": "s"}) + claims(_claim_sources=1),
    "Groups both given and left out": claims(groups=["a"], _claim_names={"groups": "s"}, _claim_sources={"s": {}}),
    "Control characters in a group": claims(groups=["a\nb"]),
    "No `iat`": claims(iat=ABSENT),
    "Slightly early": dated(nbf=30) + dated(iat=30) + dated(nbf=-30),
    "Far too early": dated(nbf=120) + dated(nbf=500),
    "`iat` over a minute ahead": dated(iat=200),
    "A lifetime over `maxLifetime`": dated(exp=25 * 3600) + dated(iat=-25 * 3600),
    "A logout token": claims(events={"http://schemas.openid.net/event/backchannel-logout": {}}),
    "Subjects": each("sub", "Al Smith", "é世🙂", "a:b/c#d|e", "system:admin", " a ", "x" * 255, ABSENT, 7, True, ["a"]),
    "An empty or null username": each("sub", "", None),
    "A control character in the username": each("sub", "alice\nroot", "a\x1b[2J", "a\x7f"),
    "Groups": each("groups", ["a", "b"], "a", "a,b", [], None, ["a", "a"], ["/a/b", "é", "a b"], ["system:masters"],
                   [""], "", [f"g{n}" for n in range(200)], 1, True, ["a", 1], [["a"]], {"a": 1}),
    "A null among the groups": claims(groups=["a", None]),
    "Groups left out": claims(_claim_names={"groups": "s"}, _claim_sources={}),
    "Groups left out, with no endpoint": claims(_claim_names={"groups": "s"}, _claim_sources={"s": {}}),
    "Another claim left out": claims(groups=["a"], _claim_names={"other": "s"}, _claim_sources={"s": {}}),
    "Emails": each("email_verified", True, False, "false", 1, None, profile="email", email=EMAIL) + claims(
        "email", email_verified=True) + claims("email", email="Alice@Example.com", email_verified=True, groups=["a"]),
    '`email_verified` is the string `"true"`': claims("email", email=EMAIL, email_verified="true"),
    "An email without `email_verified`": claims("email", email=EMAIL),
    "`email_verified` beside another username": claims(email=EMAIL, email_verified=False),
    "A claim name with a dot": claims("bare", **{"a.b": "alice"}) + claims("bare", a={"b": "alice"}),
    "A username that starts with `system:`": claims("bare", **{"a.b": "system:admin"}),
    "A group that starts with `system:`": claims("bare", groups=["system:masters"], **{"a.b": "alice"}),
    "Required claims": each("tenant", "1", "2", "1 ", "", ABSENT, None, ["1"], True, profile="pinned"),
    "A required claim as an integer": claims("pinned", tenant=1),
    "The flags' default prefix": claims("flags") + claims("flags", groups=["a", "b"]),
}


def published():
    """Title -> (kube-apiserver's verdict, the module's reason), from the lists in the docs."""
    page = (CHECKOUT / "doc/init.md").read_text().replace("\n  ", " ")
    stricter, laxer = page.split("### The module is stricter")[1].split("### The module accepts more")
    listed = {title: ("refuses", "ok") for title in re.findall(r"(?m)^- (.+)\.$", laxer)}
    for reason, titles in re.findall(r"(?m)^- `([a-z-]+)`: (.+)\.$", stricter):
        listed.update({title[0].upper() + title[1:]: ("accepts", reason) for title in titles.split("; ")})
    return listed


@pytest.fixture(scope="module")
def judges(ca, start_cluster, new_host):
    """Profile -> its Issuer, the Cluster that trusts it, and the Host that does."""
    server = Server(ca.server())
    issuers = {name: Issuer(server, ca, f"/{name}") for name in PROFILES}
    for issuer in issuers.values():
        issuer.publish(*map(Key, ALGORITHMS), Key(name="encryption").jwk(use="enc"), Key(name="short", bits=1024))
    host = new_host()
    host.trust(*(issuers[name].source(name=name, groupsClaim="groups", **ours) for name, (ours, _) in PROFILES.items()))
    structured = start_cluster("--authentication-config", host.write("authentication.yaml", to_yaml({
        "apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration",
        "jwt": [{"issuer": {"url": issuers[name].url, "audiences": [CLIENT_ID], "certificateAuthority": ca.pem},
                 **theirs} for name, (_, theirs) in PROFILES.items() if name != "flags"]})))
    by_flags = start_cluster(f"--oidc-issuer-url={issuers['flags'].url}", f"--oidc-ca-file={ca.file}",
                             *PROFILES["flags"][1])
    found = {name: (issuer, by_flags if name == "flags" else structured, host) for name, issuer in issuers.items()}
    for issuer, cluster, _ in found.values():
        token = issuer.token(email=EMAIL, tenant="1", **{"a.b": "alice"})
        wait_until(lambda: cluster.review(token).get("authenticated"), "the OIDC authenticator to start")
    yield found
    server.stop()


def test_the_table_lists_only_cases_that_are_run():
    assert published() and set(published()) <= set(CASES)
    assert sum(map(len, CASES.values())) >= 80


@pytest.mark.parametrize("title, profile, make", [pytest.param(title, *case, id=f"{title} {index}")
                                                  for title, cases in CASES.items()
                                                  for index, case in enumerate(cases, 1)])
def test_token(judges, title, profile, make):
    issuer, cluster, host = judges[profile]
    token = make(issuer)
    theirs, reason = cluster.review(token), host.login(token).audit["reason"]
    accepted = theirs.get("authenticated", False)
    ours = host.judge(token, reason)
    assert reason not in ("unavailable", "config"), ours
    if title in published():
        assert ("accepts" if accepted else "refuses", reason) == published()[title], (theirs, ours)
        assert accepted != ours["allowed"], "the docs list a difference that is none"
        return
    assert accepted == ours["allowed"], f"an unlisted difference: {theirs} {ours}"
    if accepted:
        # The API server adds this group after its authenticator has answered.
        groups = [group for group in theirs["user"]["groups"] if group != "system:authenticated"]
        assert (ours["username"], ours["groups"]) == (theirs["user"]["username"], groups)
