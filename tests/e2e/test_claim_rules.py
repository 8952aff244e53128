"""Claim names and rules, in `requiredClaims` and in a binding's `claims`."""

import pytest

# The rule as YAML, the claim as JSON, and whether the rule holds.
RULES = [
    ("main", '"main"', True), ("main", '"Main"', False), ("main", '"main "', False), ("main", '"mai"', False),
    ("main", '["main"]', False), ("main", "null", False), ("'null'", "null", False), ("'*'", '"main"', False),
    ("true", "true", True), ("'true'", "true", True), ("true", '"true"', True), ("true", "false", False),
    ("true", "1", False), ("yes", "true", False), ("no", '"no"', True),
    ("42", "42", True), ("'42'", "42", True), ("42", '"42"', True), ("-7", "-7", True), ("042", "42", False),
    ("010", '"010"', True), ("0x10", "16", False), ("1.10", '"1.10"', True), ("42", "42.5", False),
    ("9007199254740993", "9007199254740993", True), ("9007199254740992", "9007199254740993", False),
    ("18446744073709551616", "18446744073709551617", False), ("9223372036854775807", "9223372036854775808", False),
    ("[a, b]", '"b"', True), ("[a, b]", '"c"', False), ("[a, 7]", "7", True), ("[a, b]", '["a", "b"]', False),
    ("{glob: 'refs/tags/v*'}", '"refs/tags/v1/x"', True), ("{glob: 'refs/tags/v*'}", '"refs/tags/v"', True),
    ("{glob: 'refs/tags/v*'}", '"x/refs/tags/v1"', False), ("{glob: '*@example.com'}", '"a@example.com.evil"', False),
    ("{glob: 'a*b*c'}", '"abxbcxc"', True), ("{glob: 'a*a'}", '"a"', False), ("{glob: 'a?[b]'}", '"axb"', False),
    ("{glob: 'a?[b]'}", '"a?[b]"', True), ("{glob: '*'}", '""', True), ("{glob: '*'}", "null", False),
    ("{glob: '*'}", '["a"]', False), ("{glob: '*a*a*a*a*a*a*a*a*b'}", f'"{"a" * 20000}"', False),
    ("{contains: mfa}", '["pwd", "mfa"]', True), ("{contains: mfa}", '"mfa"', True),
    ("{contains: mfa}", '"pwd mfa"', False), ("{contains: mfa}", '["mfa2"]', False), ("{contains: mfa}", "[]", False),
    ("{contains: mfa}", '[["mfa"]]', False), ("{contains: mfa}", '{"mfa": true}', False),
    ("{contains: 7}", "[7]", True),
]


def trust_with_rule(host, issuer, rule, name="c"):
    host.trust(issuer.offline_source(host, requiredClaims={name: "RULE"}))
    host.config.write_text(host.config.read_text().replace("RULE", rule))


@pytest.mark.parametrize("rule, claim, holds", RULES, ids=lambda value: str(value)[:30])
def test_rule(host, issuer, rule, claim, holds):
    trust_with_rule(host, issuer, rule)
    host.login(issuer.token_with(f'"c":{claim}')).expect("ok" if holds else "claim")


@pytest.mark.parametrize("rule", ["''", "[a]", "{glob: '*'}", "{contains: a}"])
def test_a_missing_claim_fails_every_rule(host, issuer, rule):
    trust_with_rule(host, issuer, rule, "tenant")
    host.login(issuer.token()).expect("claim", "tenant")


@pytest.mark.parametrize("rule, claim, reason", [("42", 42, "ok"), ("9007199254740992", 9007199254740993, "claim")])
def test_a_huge_number_elsewhere_changes_no_rule(host, issuer, rule, claim, reason):
    trust_with_rule(host, issuer, rule)
    host.login(issuer.token(c=claim, huge=10**30)).expect(reason)


@pytest.mark.parametrize("name, claims, holds", [
    ("cognito:groups", {"cognito:groups": "x"}, True),
    ("https://example.com/roles", {"https://example.com/roles": "x"}, True),
    ("a.b", {"a.b": "x"}, True), ("a.b", {"a": {"b": "x"}}, False), ("a/b", {"a": {"b": "x"}}, False),
    ("/a/b", {"a": {"b": "x"}}, True), ("/a/b", {"/a/b": "x"}, False), ("/a/b", {"a": "x"}, False),
    ("/kubernetes.io/pod/name", {"kubernetes.io": {"pod": {"name": "x"}}}, True),
    ("/a~1b/c~0d", {"a/b": {"c~d": "x"}}, True), ("/~01", {"~1": "x"}, True),
    ("/a/1", {"a": ["w", "x"]}, True), ("/a/2", {"a": ["w", "x"]}, False), ("/a/01", {"a": ["w", "x"]}, False),
], ids=str)
def test_a_name_is_literal_unless_it_is_a_pointer(host, issuer, name, claims, holds):
    trust_with_rule(host, issuer, "x", name)
    host.login(issuer.token(**claims)).expect("ok" if holds else "claim")


def test_all_required_claims_must_hold(host, issuer):
    host.trust(issuer.offline_source(host, requiredClaims={"tenant": "acme", "amr": {"contains": "mfa"}}))
    host.login(issuer.token(tenant="acme", amr=["mfa"])).expect("ok")
    host.login(issuer.token(tenant="acme", amr=["pwd"])).expect("claim", "amr")
    host.login(issuer.token(tenant="evil", amr=["mfa"])).expect("claim", "tenant")
