"""id_tokens from a real OpenID provider."""

import pytest

from support.provider import CONFIDENTIAL_CLIENT, PUBLIC_CLIENT
from support.tokens import parts


@pytest.fixture(autouse=True)
def trusted(host, provider):
    host.trust(provider.source(), bindings=[{"from": "corp", "groups": ["corp:/sre"], "roles": ["user"]}])


def test_a_member_of_the_group_logs_in(host, provider):
    decision = host.judge(provider.id_token("alice"))
    assert (decision["username"], decision["groups"]) == ("alice@example.com", ["corp:/engineering", "corp:/sre"])


@pytest.mark.parametrize("account, client, reason", [("bob", PUBLIC_CLIENT, "no-role"),
                                                     ("carol", PUBLIC_CLIENT, "claim"),
                                                     ("alice", CONFIDENTIAL_CLIENT, "audience")])
def test_others_are_refused(host, provider, account, client, reason):
    host.judge(provider.id_token(account, client), reason)


def test_a_token_with_200_groups_arrives_in_parts(host, provider):
    token = provider.id_token("dave")
    assert len(token) > 4096
    host.login(*parts(token)).expect("ok", username="dave@example.com")


def test_only_the_id_token_logs_in(host, provider):
    tokens = provider.tokens()
    host.login(tokens["access_token"]).expect("not-a-token")
    renewed = provider.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"])
    host.login(renewed["id_token"]).expect("ok")
