"""`use_session`: sudo asks nothing inside a session whose identity has a role with useSession."""

import time

import pytest

from support import audit, product
from support.bastion import CONFIG, KEY, OPERATOR, STAFF
from support.bound import BOUND, SignIn
from support.people import start_afresh
from support.system import free_port, wait_until
from support.tokens import now, token_id
from support.workplace import USE_SESSION

pytest_plugins = ["support.people"]

SUDOER = {"services": ["sudo"], "accounts": ["deploy"], "useSession": "1h"}
ADMINS = {"from": "corp", "users": ["corp:alice"], "roles": ["sudoer"]}
TRY = "sudo -n id -un 2>/dev/null || echo asked"
DETACHED = f"setsid -f sh -c 'sleep 0.2; {TRY}' | cat"


def policy(people, sudoer=SUDOER, **keys):
    people.policy(**{"roles": {"sudoer": sudoer}, "bindings": [STAFF, ADMINS], **keys})


@pytest.fixture
def people(shared_people):
    made = start_afresh(shared_people)
    policy(made)
    made.stack(USE_SESSION, "@include common-auth")
    made.sudoers("Defaults noninteractive_auth", "deploy ALL=(ALL:ALL) ALL")
    return made


def attempt(shell, variables=""):
    """Either "root" or "asked". sudo shows the module's messages on the terminal."""
    return shell.run(f"{variables} {TRY}").split()[-1]


def refusals(people):
    return [(line["reason"], line.get("username")) for line in audit.events(people.box.syslog(), "use_session")]


def test_sudo_asks_nothing_and_the_log_names_the_person(people):
    shell = people.login()
    assert shell.run("sudo id -un") == attempt(shell) == "root"
    login, first, second = people.box.decisions()
    assert first == second == {"result": "allowed", "reason": "ok", "service": "sudo", "account": "deploy",
                               "source": "corp", "username": "corp:alice", "roles": "operator,sudoer",
                               "token": login["token"], "session_id": shell.id}
    assert [line.get("inside") for line in people.events("opened")] == [None, shell.id, shell.id]


def test_a_remote_command_and_a_detached_one_can_use_it(people):
    assert people.run("ssh", "deploy@bastion", "sudo -n id -un", token=people.token()).stdout == "root\n"
    assert people.login().run(DETACHED.replace("sleep 0.2", "sudo sleep 2 >/dev/null & sleep 1")) == "root"


def test_no_one_else_on_the_account_gets_anything(people):
    alice, bob, by_key = people.login(), people.login("bob"), people.key_login()
    forged = f"K8S_OIDC_USER=corp:alice K8S_OIDC_ROLES=sudoer XDG_SESSION_ID={alice.run('cat /proc/self/sessionid')}"
    assert attempt(bob, forged) == attempt(by_key, forged) == "asked"
    assert people.call("sh", "-c", TRY, user="deploy").stdout == "asked\n"  # as from cron without pam_loginuid
    cron = f"echo {people.box.user('deploy').uid} >/proc/self/loginuid; setpriv --reuid deploy sh -c '{TRY}'"
    assert people.box.shell(cron).stdout == "asked\n"
    assert refusals(people) == [("no-role", "corp:bob")]
    assert "no session that can stand in for a token" in bob.run("sudo -n true")
    assert attempt(alice) == "root"


def test_otherwise_it_prompts_and_takes_a_token(people):
    shell = people.key_login()
    people.write("/home/deploy/token", people.token() + "\n")
    assert shell.run(f"{product.COMMAND} split <token | sudo -S -p '' id -un") == "root"
    assert "session_id" not in people.decisions()[0]


@pytest.mark.parametrize("change, reason", [
    ({"deny": [{"users": ["corp:alice"]}]}, "denied"),
    ({"deny": [{"from": "corp", "claims": {"email": "eve@example.com"}}]}, "denied"),
    ({"source": {"requiredClaims": {"hd": "example.com"}}}, "claim"),
    ({"bindings": [STAFF]}, "no-role"),
    ({"sudoer": {"services": ["sudo"], "accounts": ["deploy"]}}, "no-role"),
    ({"sudoer": {**SUDOER, "services": ["sudo-i"]}}, "no-role"),
    ({"sudoer": {**SUDOER, "accounts": ["ops"]}}, "no-role"),
    ({"version": 2}, "config"),
])
def test_the_identity_is_judged_now(people, change, reason):
    shell = people.login()
    policy(people, **change)
    assert attempt(shell) == "asked"
    assert [found for found, _ in refusals(people)] == [reason]


def test_it_ends_with_the_sessions_age_and_sudo_renews_nothing(people):
    policy(people, {**SUDOER, "useSession": "20s"})
    people.sudoers("Defaults noninteractive_auth, !use_pty", "deploy ALL=(ALL:ALL) ALL")
    shell = people.login()
    people.edit_record(shell.id, startedAfterBootMs=lambda started: started - 5000)
    shell.child.sendline("sudo -u deploy -g adm sh")
    people.wait_for("opened", 2)
    people.edit_record(shell.id, startedAfterBootMs=lambda started: started - 15000)
    assert (shell.run("id -gn").split()[-1], attempt(shell)) == ("adm", "asked")
    shell.child.sendline("exit")
    people.wait_for("closed")
    assert attempt(shell) == "asked"
    assert refusals(people) == [("no-role", "corp:alice")] * 2


def test_nothing_that_is_left_after_logout_can_use_it(people):
    shell = people.login()
    people.write("/home/deploy/later", f"until [ -e go ]; do sleep 0.1; done; ({TRY}) >said\n")
    shell.start("sh later")
    shell.logout()
    people.wait_for("closed")
    people.write("/home/deploy/go", "")
    said = people.box.path("/home/deploy/said")
    assert wait_until(lambda: said.exists() and said.read_text(), "sudo") == "asked\n"


def test_a_lost_role_ends_a_running_sudo_but_not_after_logout(people):
    stays, leaves = people.login(), people.login()
    people.write("/home/deploy/job", "trap 'touch /home/deploy/saved; exit' TERM; while :; do sleep 779 & wait; done\n")
    jobs = [shell.start("sudo env --default-signal=TERM sh job") for shell in (stays, leaves)]
    people.wait_for("opened", 4)
    wait_until(lambda: people.call("pgrep", "-cxf", "sleep 779", user="root").stdout == "2\n", "both jobs")
    leaves.logout()
    people.wait_for("closed")
    policy(people, bindings=[STAFF])
    people.refresh()
    assert people.running(stays.pid, *jobs) == [True, False, True]
    people.box.run("rm", "/home/deploy/saved")
    people.command("sessions", "end", "--id", leaves.id)
    assert people.running(jobs[1]) == [False]


def test_without_an_audit_session_a_sudo_gets_no_time_to_leave_an_orphan(people):
    people.edit_stack("sshd", r"session.*pam_loginuid.so", "")
    people.write("/home/deploy/job", "trap 'setsid -f sleep 778; exit' HUP TERM; echo ready; sleep 600 & wait\n")
    shell = people.login()
    shell.child.sendline("sudo sh job")
    shell.child.expect("ready")
    people.command("sessions", "end", "--user", "corp:alice")
    assert people.call("pgrep", "-xf", "sleep (778|600)", user="root").stdout == ""


def test_a_session_of_su_counts_only_for_its_descendants(people):
    shell = people.key_login("ops")
    people.su(shell, "alice", "deploy")
    assert attempt(shell) == "root"
    assert shell.run(DETACHED) == "asked"


def test_a_key_login_that_inherits_the_audit_session_gets_nothing(people):
    """An sshd that someone starts from their login passes their id on, since the login uid is already the same."""
    port = people.box.daemons[0].port
    config = people.box.dir / f"sshd-{port}" / "config"
    shell = people.login()
    other = free_port()
    shell.run(f"sed s/:{port}/:{other}/ {config} >config; sudo /usr/sbin/sshd -f config -o PidFile=/run/inside.pid")
    try:
        done = people.call("ssh", "-i", KEY, "-o", "StrictHostKeyChecking=no", "-p", other, "deploy@127.0.0.1",
                           f"cat /proc/self/sessionid; echo; {TRY}; {DETACHED}")
        assert done.stdout.split() == [shell.run("cat /proc/self/sessionid"), "asked", "asked"]
        assert attempt(shell) == "root" and refusals(people) == [("no-role", None)]
    finally:
        people.command("sessions", "end", "--id", shell.id)


def test_a_session_from_another_config_does_not_count(people):
    shell = people.login()
    people.box.run("cp", CONFIG, "/etc/security/copy.yaml")
    people.stack(f"{USE_SESSION} config=/etc/security/copy.yaml", "@include common-auth")
    assert attempt(shell) == "asked"
    assert "another config" in people.log()


@pytest.mark.parametrize("bindings, warned", [
    ([{**ADMINS, "roles": ["operator", "sudoer"]}], False),
    ([{**ADMINS, "roles": ["operator", "sudoer"]}, STAFF], True),
    ([{**ADMINS, "roles": ["operator", "sudoer"]}, {**STAFF, "roles": ["asked"]}], False),
    ([{**ADMINS, "roles": ["operator", "sudoer"]}, {**STAFF, "roles": ["idle"]}], True),
    ([{**ADMINS, "roles": ["operator", "sudoer"], "rbac": {"cluster": "prod"}}], True),
], ids=["together", "others", "others-by-sudo-only", "useSession-for-sshd", "rbac"])
def test_check_warns_of_a_shared_account(host, issuer, fake_cluster, bindings, warned):
    host.configure(issuers=[issuer.source()], clusters=[fake_cluster.source(host)], bindings=bindings, roles={
        "operator": OPERATOR, "sudoer": SUDOER, "asked": {"services": ["sudo"], "accounts": ["deploy"]},
        "idle": {**SUDOER, "services": ["sshd"]}})
    printed = host.check().stdout
    assert "useSession 1h" in printed and "useSession does nothing for sshd" in printed
    assert printed.count("without a role that has useSession") == warned
    assert ('opens the account "deploy"' in printed) == warned


def test_a_bound_session_keeps_its_sign_ins_time_but_not_its_limit(people):
    alice, source = SignIn(people.issuer, age=7200, groups=["staff"]), {**BOUND, "boundTo": ["ssh://bastion"]}
    policy(people, source=source)
    shell = people.login(token=alice.later("ssh://bastion"))
    policy(people, source={**BOUND, "maxSignInAge": "1h"})
    people.refresh()
    assert attempt(shell) == "root"

    for rule in {"tokens": [token_id(alice.first)]}, {"issuedBefore": time.strftime("%FT%TZ", time.gmtime(now(-60)))}:
        policy(people, source=source)
        shell = people.login(token=alice.later("ssh://bastion"))
        policy(people, source=source, deny=[rule])
        assert attempt(shell) == "asked" and refusals(people)[-1] == ("denied", "corp:alice")
        people.refresh()
        people.expect_ended(shell, "denied")
