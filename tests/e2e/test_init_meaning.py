"""A config from `init --from` and the real kube-apiserver give each token the same verdict, username and groups."""

import json

import pytest

from support.host import to_yaml
from support.initial import as_authentication, as_oci_output, as_oke, as_pod, as_shell, convert, encoded
from support.issuer import CLIENT_ID, Issuer
from support.system import wait_until
from support.tokens import ABSENT, Key, now

KEYS = [Key(), Key("ES256"), Key("PS384"), Key("EdDSA")]
CLAIMS = {"email": "alice@example.com", "email_verified": True, "groups": ["dev", "ops"], "oid": "0a1b",
          "team": "a=b, c", "level": "3", "mfa": "true", "blank": "", "/a~b/c": "slashed", "/g": ["odd"],
          "a~b": {"c": "nested"}, "g": ["plain"]}
CHANGES = [
    {}, {"key": KEYS[1]}, {"key": KEYS[2]}, {"key": KEYS[3]},
    {"aud": "second"}, {"aud": "stranger"}, {"aud": [CLIENT_ID, "other"], "azp": "other"}, {"exp": now(90 * 86400)},
    {"email_verified": ABSENT}, {"email_verified": False}, {"email": ABSENT},
    {"groups": "one"}, {"groups": ABSENT}, {"oid": ABSENT}, {"oid": 7},
    {"team": "a"}, {"team": ABSENT}, {"level": 3}, {"mfa": True}, {"blank": "x"}, {"blank": ABSENT},
]

# Each is some flags, and the same in OKE's words.
SETTINGS = {
    "defaults": (["--oidc-username-prefix=", "--oidc-groups-prefix=unused:"],
                 {"usernamePrefix": "", "groupsPrefix": "unused:", "signingAlgorithms": []}),
    "email": (["--oidc-username-claim=oid", "--oidc-username-claim", "email", "--oidc-groups-claim=groups",
               "--oidc_groups_prefix=-", "--oidc-signing-algs=RS256,ES256", "--oidc-signing-algs=RS512",
               "--oidc-required-claim=level=2", "--oidc-required-claim= team = a=b, c", "--oidc-required-claim=level=3",
               "--oidc-required-claim=mfa=true", "--oidc-required-claim=blank="],
              {"usernameClaim": "email", "groupsClaim": "groups", "groupsPrefix": "-",
               "signingAlgorithms": ["RS256", "ES256", "RS512"], "requiredClaim": ["team=a=b, c", "level=3"],
               "requiredClaims": [{"key": "mfa", "value": "true"}, {"key": "blank", "value": ""}]}),
    "slashes": (["--oidc-username-claim=/a~b/c", "--oidc-username-prefix=-", "--oidc-groups-claim=/g",
                 "--oidc-required-claim=/a~b/c=slashed"],
                {"usernameClaim": "/a~b/c", "usernamePrefix": "-", "groupsClaim": "/g",
                 "requiredClaims": [{"key": "/a~b/c", "value": "slashed"}]}),
}


def verdicts_of_cluster(cluster, issuer):
    """Pairs of a token and what the cluster makes of it: its username and groups, or None."""
    issuer.publish(*KEYS)
    wait_until(lambda: cluster.review(issuer.token(**CLAIMS)).get("authenticated"), "the OIDC authenticator")
    verdicts = []
    for changes in CHANGES:
        token = issuer.token(**{**CLAIMS, **changes})
        status = cluster.review(token)
        groups = [group for group in status["user"].get("groups", []) if group != "system:authenticated"]
        verdicts.append((token, (status["user"]["username"], groups) if status.get("authenticated") else None))
    assert {verdict is None for _, verdict in verdicts} == {True, False}
    return verdicts


def assert_same(host, sources, verdicts):
    host.trust(*sources)
    for changes, (token, expected) in zip(CHANGES, verdicts):
        decision = host.decision(token)
        assert decision["reason"] not in ("config", "unavailable"), decision
        assert ((decision["username"], decision["groups"]) if decision["allowed"] else None) == expected, changes
    host.login(verdicts[0][0]).expect("ok")


@pytest.mark.parametrize("name", SETTINGS)
def test_flags_manifest_and_oke(name, host, issuer, ca, start_cluster):
    flags, oke = SETTINGS[name]
    flags = [f"--oidc-issuer-url={issuer.url}", f"--oidc-client-id={CLIENT_ID}", f"--oidc-ca-file={ca.file}", *flags]
    oke = {"issuerUrl": issuer.url, "clientId": CLIENT_ID, "caCertificate": encoded(ca.pem), **oke}
    cluster = start_cluster(*flags)
    verdicts = verdicts_of_cluster(cluster, issuer)
    cluster.stop()

    for form in (as_shell(flags), as_pod(flags), json.dumps(as_oke(oke)), as_oci_output(oke)):
        connections = issuer.server.connections
        sources = convert(host, form)
        assert issuer.server.connections == connections, "--from made a request"
        assert_same(host, sources, verdicts)


def test_authentication_configuration(host, serve, ca, start_cluster):
    server = serve()
    issuers = [Issuer(server, ca, f"/{number}") for number in range(4)]
    plain, email, moved, slashes = entries = [
        {"issuer": {"url": issuer.url, "audiences": [CLIENT_ID], "certificateAuthority": ca.pem}} for issuer in issuers]
    plain["claimMappings"] = {"username": {"claim": "sub", "prefix": ""}, "groups": None}
    email["claimMappings"] = {"username": {"claim": "email", "prefix": "é: "}, "uid": {"claim": "oid"},
                              "groups": {"claim": "groups", "prefix": "corp:"}}
    email["claimValidationRules"] = [{"claim": "team", "requiredValue": "a=b, c"}, {"claim": "blank"},
                                     {"claim": "level", "requiredValue": "3"},
                                     {"claim": "mfa", "requiredValue": "true"}]
    moved["claimMappings"] = {"username": {"claim": "email", "prefix": ""}, "groups": {"claim": "groups", "prefix": ""}}
    moved["issuer"].update(audiences=[CLIENT_ID, "second"], audienceMatchPolicy="MatchAny",
                           discoveryURL=f"{server.url}/elsewhere")
    server.routes["/elsewhere"] = server.routes.pop("/2/.well-known/openid-configuration")
    slashes["claimMappings"] = {"username": {"claim": "/a~b/c", "prefix": "--"},
                                "groups": {"claim": "/g", "prefix": "-"}}
    text = to_yaml(as_authentication(*entries))
    cluster = start_cluster(f"--authentication-config={host.write('authentication.yaml', text)}")

    sources = convert(host, text)
    assert convert(host, as_oci_output({"configurationFile": encoded(text)})) == sources
    for issuer in issuers:
        assert_same(host, sources, verdicts_of_cluster(cluster, issuer))
