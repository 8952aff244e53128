"""pamtester, with a real cluster and a real provider in one config."""

import pytest


def reasons(done):
    return done.returncode, [decision["reason"] for decision in done.decisions]


@pytest.mark.parametrize("who", ["deploy", "ops"])
def test_each_identity_opens_its_own_roles_account(host, cluster, provider, who):
    host.configure(
        issuers=[provider.source()], clusters=[cluster.source(serviceAccountRoles={"*:runner": ["deployer"]})],
        bindings=[{"from": "corp", "groups": ["corp:/sre"], "roles": ["operator"]}],
        roles={"deployer": {"services": ["sshd"], "accounts": ["deploy"]},
               "operator": {"services": ["sshd"], "accounts": ["ops"]}})
    token = cluster.token() if who == "deploy" else provider.id_token()
    done = host.pamtester(token, user=who, operations=["authenticate", "acct_mgmt", "setcred"])
    assert reasons(done) == (0, ["ok"]), done.stderr
    assert reasons(host.pamtester(token, user="ops" if who == "deploy" else "deploy")) == (1, ["no-role"])
    assert reasons(host.pamtester(token, user=who, service="sudo")) == (1, ["no-role"])


def test_a_long_token_is_cut_unless_it_is_split(host, issuer):
    host.trust(issuer.source())
    token = issuer.token_of_size(16384)
    assert reasons(host.pamtester(token)) == (1, ["truncated"])
    assert reasons(host.pamtester(*host.command("split", input=token).stdout.splitlines())) == (0, ["ok"])
