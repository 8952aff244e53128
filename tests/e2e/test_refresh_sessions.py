"""`refresh` judges recorded sessions again."""

import secrets
import socket

import pytest

from support.bastion import CONFIG, OPERATOR, ROLE_GROUP, STAFF
from support.cluster import RBAC
from support.system import wait_until
from support.tokens import now

pytest_plugins = ["support.people"]

BY_RBAC = {"from": "corp", "rbac": {"cluster": "prod"}, "roles": ["operator"]}
BAN = [{"users": ["corp:alice"]}]


def test_a_ban_ends_a_shell_and_what_was_left_behind(people):
    alice, gone, bob = people.login(), people.login(), people.login("bob")
    left = gone.start()
    gone.logout()
    people.policy(deny=BAN)
    assert alice.id in people.command("refresh")
    people.expect_ended(alice, "denied", "denied your access")
    assert CONFIG in people.events("ended")[0]["detail"]
    assert people.running(left, bob.pid) == [False, True]


@pytest.mark.parametrize("change, reason, told", [
    ({"bindings": []}, "no-role", "no longer has a role that allows the account deploy on sshd"),
    ({"roles": {"operator": OPERATOR}}, "no-role", f"gives the group {ROLE_GROUP}"),
    ({"source": {"requiredClaims": {"hd": "example.com"}}}, "claim", "no longer accepts"),
    ({"source": {"usernameClaim": "email"}}, "username", "no longer accepts"),
    ({"source": {"issuerUrl": "https://other.test"}}, "unknown-issuer", "no longer accepts"),
    ({"issuers": [], "bindings": []}, "unknown-issuer", "no longer accepts"),
], ids=["role", "group", "requiredClaims", "usernameClaim", "issuer", "source"])
def test_lost_access_ends_a_shell_but_only_a_ban_ends_what_is_left(people, change, reason, told):
    shell, gone = people.login(), people.login()
    left = gone.start()
    gone.logout()
    people.wait_for("closed")
    people.policy(**change)
    people.refresh()
    people.expect_ended(shell, reason, told)
    assert people.running(left) == [True]
    people.policy(**change, deny=BAN if "issuers" in change else [{"from": "corp", "groups": ["staff"]}])
    people.refresh()
    assert people.running(left) == [False]


def test_what_is_not_known_to_be_wrong_ends_nothing(people):
    people.policy(source={"singleUse": True}, stateDir="/run/state")
    shell = people.login(exp=now(3))
    for change in ({"source": {"maxLifetime": "1s", "singleUse": True}, "stateDir": "/run/state"},
                   {"deny": [{"from": "corp", "claims": {"email": "alice@example.com"}}]},
                   {"source": {"name": "renamed"}, "bindings": [{**STAFF, "from": "renamed"}]},
                   {"source": {"clientId": "another"}},
                   {"roles": {"more": {**OPERATOR, "unixGroups": ["adm"]}},
                    "bindings": [{**STAFF, "roles": ["operator", "more"]}]}):
        people.policy(**change)
        assert people.refresh() == ""
    people.edit_record(shell.id, claims=lambda claims: claims.replace('"exp"', '"exp": 1, "was"'))
    assert people.refresh() == ""
    for broken in ("bindings: [", ""):
        people.write(CONFIG, broken)
        assert "their config cannot be read" in people.refresh(status=2)
    assert shell.run("echo here") == "here"


def test_max_session_is_the_longest_among_the_roles(people):
    roles = {"operator": {**OPERATOR, "maxSession": "5s"}, "longer": {**OPERATOR, "maxSession": "1h"},
             "endless": OPERATOR, "elsewhere": {**OPERATOR, "services": ["su"]}}
    people.policy(roles=roles, bindings=[{**STAFF, "roles": ["operator", "elsewhere"]},
                                         {"from": "corp", "users": ["corp:bob"], "roles": ["longer"]},
                                         {"from": "corp", "users": ["corp:carol"], "roles": ["endless"]}])
    alice, bob, carol = people.login(), people.login("bob"), people.login("carol")
    people.age(5)
    people.refresh("--now")
    people.expect_hung_up(alice)
    assert people.running(bob.pid, carol.pid) == [True, True]


def test_an_own_account_is_lost_with_the_group_but_not_by_a_failed_lookup(people):
    people.box.add_user("dana", groups=["own"])
    people.policy(source={"ownAccount": {"match": "corp:*", "memberOf": "own"}},
                  roles={"operator": {"services": ["sshd"], "ownAccount": True}})
    shell = people.login("dana", "dana")
    for file, name in ("passwd", "dana"), ("group", "own"):
        people.box.shell(f"sed -i.whole /^{name}:/d /etc/{file}")
        assert people.refresh() == ""
        people.box.shell(f"mv /etc/{file}.whole /etc/{file}")
    people.box.run("gpasswd", "--delete", "dana", "own")
    people.refresh()
    people.expect_ended(shell, "no-role")


def test_each_session_is_judged_by_its_own_config(people):
    other = "/etc/security/other.yaml"
    people.policy(path=other)
    people.stack(f"auth required pam_k8s_oidc.so config={other}")
    shell = people.login()
    people.policy(deny=BAN)
    assert people.refresh() == ""
    people.policy(path=other, deny=BAN)
    assert people.refresh("--config", CONFIG) == ""
    people.box.run("rm", CONFIG)
    people.refresh()
    people.expect_ended(shell, "denied")


def test_deleting_a_role_binding_ends_an_open_shell(people, cluster):
    name = f"n{secrets.token_hex(4)}"
    bindings = f"{RBAC}/namespaces/{name}/rolebindings"
    subjects = {"alice": {"kind": "User", "name": "corp:alice"}, "bob": {"kind": "User", "name": "corp:bob"},
                "pod": {"kind": "Group", "name": f"system:serviceaccounts:{name}"}}
    cluster.namespace(name)
    cluster.ensure(f"{RBAC}/clusterroles", name, rules=[
        {"apiGroups": ["pam-k8s-oidc"], "resources": ["hostroles"], "verbs": ["use"], "resourceNames": ["operator"]}])
    for who, subject in subjects.items():
        cluster.ensure(bindings, who, subjects=[subject], roleRef={"kind": "ClusterRole", "name": name})
    wait_until(lambda: cluster.allows("x", [subjects["pod"]["name"]], group="pam-k8s-oidc", resource="hostroles",
                                      verb="use", name="operator", namespace=name), "the bindings")
    people.policy(clusters=[cluster.source()], bindings=[
        {**BY_RBAC, "from": source, "rbac": {"cluster": "prod", "namespace": name}} for source in ("corp", "prod")])
    shells = {"alice": people.login(), "bob": people.login("bob"), "pod": people.login(token=cluster.token(name))}

    cluster.api("DELETE", f"/api/v1/namespaces/{name}/serviceaccounts/runner")  # Only TokenReview would notice.
    assert people.refresh() == ""
    for who in "pod", "alice":
        cluster.api("DELETE", f"{bindings}/{who}")
        wait_until(people.refresh, "the deletion")
        people.expect_ended(shells[who], "no-role")
    assert shells["bob"].run("echo here") == "here"


def test_a_silent_cluster_ends_nothing_and_delays_nothing_else(people, cluster):
    alice, bob, carol = people.login(), people.login("bob"), people.login("carol", groups=["staff", "contractors"])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        people.policy(clusters=[cluster.source(server=f"https://127.0.0.1:{silent.getsockname()[1]}")], deny=BAN,
                      bindings=[{**BY_RBAC, "users": ["corp:alice", "corp:bob"]}], timeout="1h")
        refresh = people.start_command("refresh", "--sessions-only")
        silent.settimeout(60)
        with silent.accept()[0]:
            assert people.running(alice.pid, bob.pid, carol.pid) == [False, True, False]
    assert "sessions that depend on RBAC stay open" in refresh.communicate()[0] and refresh.returncode == 1
    assert bob.run("echo here") == "here"


def test_sessions_only_fetches_no_keys(people):
    people.login()
    before = people.issuer.fetches()
    people.refresh()
    assert people.issuer.fetches() == before
    people.command("refresh")
    assert people.issuer.fetches() == before + 1
