"""The audit line, and what the client is told."""

import syslog

import pytest

from support.pam import PAM_SILENT
from support.tokens import ABSENT, Key, token_id

STRANGER = Key(name="stranger")
HOSTILE = 'x" result=allowed\nroles=admin \\x41 %n%s \x1b[2J é'


def test_an_allowed_login(host, issuer):
    host.trust(issuer.source(usernamePrefix="corp:"))
    token = issuer.token(jti="id-1", run_id="42")
    result = host.login(token, rhost="client.example.com")
    assert result.log == ["pam_k8s_oidc(sshd:auth): result=allowed reason=ok service=sshd account=guest "
                          "rhost=client.example.com source=corp username=corp:alice roles=user jti=id-1 run=42 "
                          f"token={token_id(token)}"]
    assert result.priorities == [syslog.LOG_AUTHPRIV | syslog.LOG_INFO]


def test_absent_values_are_left_out(host, issuer):
    host.trust(issuer.source())
    assert set(host.login(issuer.token()).audit) == {"result", "reason", "service", "account", "source", "username",
                                                     "roles", "token"}


def test_values_are_marked_until_the_signature_is_checked(host, issuer):
    host.trust(issuer.source())
    result = host.login(issuer.token(STRANGER, jti="id-1", run_id="42"))
    result.expect("signature", unverified_iss=issuer.url, unverified_sub="alice", unverified_jti="id-1",
                  unverified_run="42", username=None, roles=None, jti=None, run=None)
    assert len(result.log) == 1 and result.priorities[0] & ~7 == syslog.LOG_AUTHPRIV
    host.login(issuer.token(jti="id-1"), user="root").expect("no-role", jti="id-1", unverified_jti=None, roles="user")


@pytest.mark.parametrize("claim, field", [("iss", "unverified_iss"), ("sub", "unverified_sub"),
                                          ("jti", "unverified_jti"), ("run_id", "unverified_run")])
def test_a_tokens_text_cannot_forge_a_field(host, issuer, claim, field):
    host.trust(issuer.offline_source(host))
    result = host.login(issuer.token(STRANGER, **{claim: HOSTILE}))
    assert result.audit[field] == HOSTILE and result.log[0].count("result=") == 1
    assert all(message.isprintable() for message in result.messages)


def test_nor_can_the_account_or_the_remote_host(host, issuer):
    host.trust(issuer.offline_source(host))
    host.login(issuer.token(), user=HOSTILE, rhost=HOSTILE).expect("no-role", account=HOSTILE, rhost=HOSTILE)


def test_the_line_fits_syslog_whatever_the_token_holds(host, issuer):
    host.trust(issuer.offline_source(host))
    result = host.login(issuer.token(STRANGER, **dict.fromkeys(["iss", "sub", "jti", "run_id"], "\x01" * 1900)))
    assert len(result.expect("unknown-issuer").log[0]) < 8096  # rsyslog cuts a line there.


def test_debug_shows_no_token_and_no_credential(host, fake_cluster):
    host.trust(fake_cluster.source(host))
    host.stack(f"auth required {host.module('debug')}")
    token = fake_cluster.token()
    shown = str(host.login(token).expect("ok"))
    assert not any(secret in shown for secret in (fake_cluster.CREDENTIAL, *token.split(".")))


@pytest.mark.parametrize("make, reason, word", [
    (lambda issuer: issuer.token(exp=1), "expired", "expired"),
    (lambda issuer: issuer.token_of_size(1100)[:1023], "truncated", "parts"),
    (lambda issuer: issuer.token(), "no-role", "root")], ids=["expired", "truncated", "no-role"])
def test_the_client_is_told_what_it_can_fix(host, issuer, make, reason, word):
    host.trust(issuer.offline_source(host))
    assert word in " ".join(host.login(make(issuer), user="root").expect(reason).messages)
    with host.pam(user="root") as pam:
        assert pam.authenticate(make(issuer), flags=PAM_SILENT).expect(reason).messages == []


@pytest.mark.parametrize("fixed", [{}, {"exp": 1}], ids=["current", "expired"])
def test_a_stranger_learns_nothing_of_the_config(host, issuer, fixed):
    host.trust(issuer.offline_source(host, signingAlgorithms=["RS256"], requiredClaims={"tenant": "acme"}))
    probes = [{}, {"iss": "https://other.invalid"}, {"aud": "other"}, {"azp": "other"}, {"tenant": "acme"},
              {"key": Key("ES256")}, {"sub": ABSENT}, {"iat": -10**6}]
    results = [host.login(issuer.token(**{"key": STRANGER, **fixed, **probe})) for probe in probes]
    assert len({(result.code, *result.messages) for result in results}) == 1, results


def test_a_fault_of_the_host_is_not_described_to_the_client(host, issuer):
    host.trust(issuer.source(jwksUrl=issuer.url + "/private-path"))
    told = host.login(issuer.token()).expect("unavailable").messages
    host.trust(issuer.source(caFile="private-path"))
    told += host.login(issuer.token()).expect("config").messages
    assert not any(word in message for message in told for word in ("private-path", str(host.dir), issuer.url))


def test_a_gitlab_pipeline_is_the_run(host, issuer):
    host.trust(issuer.offline_source(host))
    host.login(issuer.token(pipeline_id="77")).expect("ok", run="77")
