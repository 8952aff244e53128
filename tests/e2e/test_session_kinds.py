"""The table in doc/sessions.md, with real ssh, mosh, tmux, screen and sudo."""

import datetime
import json
import time

import pytest
import yaml

from support.bastion import CONFIG, OPERATOR, RECORDS, STAFF
from support.bound import BOUND_CLIENT, SignIn
from support.host import to_yaml
from support.system import wait_until
from support.tokens import now, token_id
from support.workplace import ADMINS, BOTH

pytest_plugins = ["support.people", "support.workplace"]

KINDS = {"ssh": "open", "mosh": "open", "tmux": "shell", "screen": "shell", "job": "job"}
ALL, PLAIN, NONE = ["plain", "sudo"], ["plain"], []


def rfc3339(seconds):
    return time.strftime("%FT%TZ", time.gmtime(now(seconds)))


def seconds_to(text):
    return datetime.datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp() - time.time()


def listed(people, shell):
    return next(session for session in people.sessions() if session["id"] == shell.id)


def reasons(people, event, shell):
    return [line["reason"] for line in people.events(event) if line["id"] == shell.id]


@pytest.mark.parametrize("where", KINDS)
def test_a_deny_rule_ends_every_kind(people, work, where):
    shell = work.start(where)
    assert set(people.kinds().values()) == {KINDS[where]} and len(people.kinds()) == 2
    assert people.refresh() == ""
    work.policy(deny=[{"users": ["corp:alice"]}])
    people.refresh()
    assert work.alive() == NONE and reasons(people, "ended", shell) == ["denied"] and people.sessions() == []


@pytest.mark.parametrize("where", KINDS)
def test_sessions_end_ends_every_kind(people, work, where):
    shell = work.start(where)
    people.command("sessions", "end", "--id", shell.id)
    assert work.alive() == NONE and people.sessions() == []


@pytest.mark.parametrize("where, left", [("ssh", NONE), ("mosh", NONE), ("tmux", NONE), ("screen", NONE), ("job", ALL)])
def test_a_lost_role_ends_all_but_a_job(people, work, where, left):
    shell = work.start(where)
    work.policy(bindings=[])
    people.refresh()
    assert work.alive() == left and reasons(people, "ended", shell) == ([] if left else ["no-role"])


@pytest.mark.parametrize("where, left", [("ssh", PLAIN), ("mosh", PLAIN), ("tmux", PLAIN), ("job", ALL)])
def test_a_sudo_is_also_judged_for_its_own_service(people, work, where, left):
    work.start(where)
    work.policy(bindings=[STAFF])
    people.refresh()
    assert work.alive() == left
    assert [(line["service"], line["reason"]) for line in people.events("ended")] == (
        [] if left == ALL else [("sudo", "no-role")])


@pytest.mark.parametrize("where, event, left", [
    ("ssh", "hung-up", NONE), ("mosh", "hung-up", NONE), ("tmux", "sudo-ended", PLAIN),
    ("screen", "sudo-ended", PLAIN), ("job", None, ALL)])
def test_max_session(people, work, where, event, left):
    shell = work.start(where)
    work.policy(limit="1s")
    people.age(1)
    people.refresh("--now")
    wait_until(lambda: work.alive() == left, "the terminal's programs to end")
    assert [found for found in ("ended", "hung-up", "sudo-ended") if reasons(people, found, shell)] == (
        [event] if event else [])
    assert people.refresh("--now") == ""


@pytest.mark.parametrize("where", ["ssh", "mosh"])
def test_a_hang_up_leaves_nohup_and_tmux_but_not_their_sudo(people, work, where):
    shell = work.mosh() if where == "mosh" else work.login()
    shell.child.sendline("nohup sleep 801 >/dev/null 2>&1 & TERM=xterm tmux new-session sh /run/work 90")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    work.policy(limit="1s")
    people.refresh("--now")
    assert work.alive(80) == work.alive() == PLAIN and people.kinds() == {shell.id: "shell"}


def test_a_hang_up_leaves_a_job_under_sudo(people, work):
    shell = work.login()
    shell.child.sendline("nohup sh /run/work 90 >/dev/null 2>&1 &")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    assert "pts/" in people.box.shell("ps -o tty= $(pgrep -xf 'sleep 902')").stdout  # sudo's own
    work.policy(limit="1s")
    people.refresh("--now")
    assert shell.last_words().count("pam_k8s_oidc: ") == 1
    assert work.alive() == ALL and list(people.kinds().values()) == ["job"] * 2


def test_a_program_named_mosh_server_keeps_no_session_open(people, work):
    shell = work.login()
    people.write("/home/deploy/again", "while :; do ./mosh-server 600; done\n")
    shell.run("cp /bin/sleep mosh-server")
    shell.start("sh again")
    work.policy(limit="1s")
    people.age(1)
    people.refresh("--now")
    assert people.kinds() == {shell.id: "job"}


def test_max_session_ends_a_sudo_that_pam_did_not_judge(people, work):
    people.sudoers("deploy ALL=(ALL) NOPASSWD: ALL")
    shell = work.start("tmux")
    assert list(people.kinds()) == [shell.id]
    work.policy(limit="1s")
    people.age(1)
    people.refresh("--now")
    assert work.alive() == PLAIN


def test_a_session_without_an_audit_session_ends_whole(people, work):
    people.edit_stack("sshd", r"session.*pam_loginuid.so", "")
    shell = work.login()
    job = int(shell.run("nohup sleep 600 >/dev/null 2>&1 & echo $!").split()[-1])
    work.policy(limit="1s")
    people.age(1)
    people.refresh("--now")
    people.expect_ended(shell, "max-session", "time limit")
    assert people.running(job) == [False]


@pytest.mark.parametrize("where, left", [("screen", PLAIN), ("job", ALL)])
def test_a_sudo_that_outlives_a_login_without_an_audit_session(people, work, where, left):
    people.edit_stack("sshd", r"session.*pam_loginuid.so", "")
    shell = work.login("dana")
    if where == "screen":
        shell.child.sendline("TERM=xterm screen sh /run/work 90")
    else:
        shell.child.sendline("setsid -w sh /run/work 90 >/dev/null 2>&1 </dev/null &")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    shell.child.close(force=True)
    wait_until(lambda: [session["service"] for session in people.sessions()] == ["sudo"], "the logout")
    work.policy(bindings=[])
    people.refresh()
    assert work.alive() == left


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize("banned, left", [("group", NONE), ("token", ALL), ("sign-in", ALL)])
def test_a_ban_on_the_newest_login(people, work, banned, left, broken):
    source = {"boundClientId": BOUND_CLIENT, "boundTo": ["ssh://bastion"]}
    newer = SignIn(people.issuer, groups=[*BOTH, "contractors"])
    work.policy(source=source)
    work.start("tmux", iat=now(-60))
    work.logout(people.login(token=newer.later("ssh://bastion")))
    rules = {"group": {"from": "corp", "groups": ["contractors"]}, "sign-in": {"tokens": [token_id(newer.first)]},
             "token": {"tokens": [people.events("opened")[-1]["token"]]}}
    work.policy(source=source, deny=[rules[banned]], **({"bindings": [{**STAFF, "roles": ["typo"]}]} if broken else {}))
    people.refresh(status=2 * broken)
    assert work.alive() == left


def add_source(people, **role):
    """A second client of the same issuer, whose users hold one role."""
    config = yaml.safe_load(people.box.read(CONFIG))
    config["issuers"].append(people.issuer.source(name="tools", clientId="tools", usernamePrefix="tools:"))
    config["roles"]["tool"] = {**OPERATOR, **role}
    config["bindings"].append({"from": "tools", "everyone": True, "roles": ["tool"]})
    people.write(CONFIG, to_yaml(config))


@pytest.mark.parametrize("account, left", [("ops", ALL), ("deploy", PLAIN)])
def test_a_login_through_another_source_counts_only_on_the_same_account(people, work, account, left):
    work.start("tmux", iat=now(-60))
    add_source(people, accounts=[account])
    work.logout(people.login(account=account, aud="tools"))
    people.refresh()
    assert work.alive() == left


def test_su_through_another_source_does_not_count_for_an_ssh_session(people, work):
    work.start("tmux", iat=now(-60))
    add_source(people, services=["su"])
    shell = people.key_login("ops")
    shell.child.sendline("su deploy")
    shell.child.expect("Password: ")
    shell.child.sendline(people.token(aud="tools"))
    assert people.wait_for("opened", 3)[-1]["username"] == "tools:alice"
    assert people.refresh() == "" and work.alive() == ALL


@pytest.mark.parametrize("order", [1, -1])
def test_a_login_through_another_source_hides_no_demotion(people, work, order):
    work.start("tmux", iat=now(-60))
    add_source(people)
    for claims in [{"iat": now(-30)}, {"account": "ops", "aud": "tools"}][::order]:
        work.logout(people.login(**claims))
    people.refresh()
    assert work.alive() == PLAIN


def test_a_shell_is_judged_by_the_newest_login(people, work):
    old, other = work.start("tmux", iat=now(-60)), work.start("tmux", "bob", 80)
    still_open = work.login(iat=now(-60))
    work.logout(work.login(groups=["staff"], iat=now(-30)))
    work.logout(work.login(iat=now(-45)))  # An older token brings nothing back.
    people.refresh()
    assert (work.alive(), work.alive(80)) == (PLAIN, ALL)

    people.policy(roles={"guest": {**OPERATOR, "accounts": ["ops"]}},
                  bindings=[STAFF, {"from": "corp", "groups": ["guests"], "roles": ["guest"]}])
    work.logout(people.login(account="ops", groups=["guests"]))
    people.refresh()
    assert work.alive() == NONE and reasons(people, "ended", old) == ["no-role"]
    assert people.kinds() == {other.id: "shell", still_open.id: "open"}


def test_a_new_login_puts_off_the_end_of_a_shells_sudo(people, work):
    work.start("tmux"), work.start("tmux", "bob", 80)
    people.age(60)
    work.logout(work.login())
    work.policy(limit="59s")
    people.refresh("--now")
    assert (work.alive(), work.alive(80)) == (ALL, PLAIN)


def test_a_sudo_is_no_login(people, work):
    shell = work.login()
    people.age(60)
    shell.run("tmux new-session -d sh /run/work 90")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    work.logout(shell)
    people.edit_record(shell.id, startedAfterBootMs=lambda started: started - 60000)
    work.policy(limit="59s")
    people.refresh("--now")
    assert work.alive() == PLAIN


def test_a_newest_login_is_kept_while_it_can_matter(people, work):
    def kept():
        people.refresh()
        return sorted({json.loads(file.read_text())["username"] for file in logins.iterdir()})

    logins = people.box.path(RECORDS).with_name("logins")
    work.start("job")
    work.logout(work.login("bob"))
    assert kept() == ["corp:alice", "corp:bob"]
    for file in logins.iterdir():
        file.write_text(file.read_text().replace(r'\"exp\"', r'\"exp\": 1, \"was\"'))
    assert kept() == ["corp:alice"]


def test_nothing_ends_sooner_than_five_minutes_after_the_warning(people, work):
    shell = work.login()
    shell.run("tmux new-session -d sh /run/work 90")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    before = listed(people, shell)
    assert before["ending"] == "connection" and 3500 < seconds_to(before["ends"]) <= 3600
    assert f" {before['ends'][:15]}" in people.command("sessions") and "(connection)" in people.command("sessions")

    work.policy(limit="1s")
    people.age(1)
    assert 290 < seconds_to(listed(people, shell)["ends"]) <= 300
    assert people.refresh() == ""
    shell.child.expect("this connection ends in 5 minutes, at .*, because it is at its time limit")
    people.age_warnings(240)
    assert people.refresh() == "" and reasons(people, "will-end", shell) == ["max-session"]
    assert work.alive() == ALL and seconds_to(listed(people, shell)["ends"]) <= 60

    people.age_warnings(60)
    people.refresh()
    people.expect_hung_up(shell)
    assert work.alive() == PLAIN
    assert (listed(people, shell)["kind"], listed(people, shell)["ends"]) == ("shell", None)


def test_a_warning_that_came_to_nothing_is_given_again(people, work):
    shell = work.login()
    for count in 1, 2:
        work.policy(limit="1s")
        people.age(1)
        assert people.refresh() == "" and reasons(people, "will-end", shell) == ["max-session"] * count
        work.policy()
        people.age_warnings(300)
        assert people.refresh() == ""
    assert shell.run("echo here").endswith("here")


def test_a_shell_is_warned_in_its_windows(people, work):
    shell = work.start("tmux")
    work.policy(limit="1s")
    people.age(1)
    people.refresh()
    assert work.alive() == ALL and listed(people, shell)["ending"] == "sudo"
    assert "sudo and su end in 5 minutes" in work.login().run("tmux capture-pane -Jp")


@pytest.mark.parametrize("change, words", [
    ({"limit": "1s"}, "sudo and su end in 5 minutes"),
    ({"bindings": [STAFF, {**ADMINS, "until": "2020-01-01T00:00:00Z"}]}, "your sudo session ends in 5 minutes")])
def test_a_sudo_without_a_terminal_is_announced_in_the_windows(people, work, change, words):
    shell = work.login()
    shell.run("tmux new-session -d; nohup sh /run/work 90 >/dev/null 2>&1 & true")
    wait_until(lambda: work.alive() == ALL, "the work to start")
    work.logout(shell)
    people.edit_record(people.events("opened")[-1]["id"], started=1000)
    work.policy(**change)
    people.refresh()
    assert work.alive() == ALL and words in work.login().run("tmux capture-pane -Jp")


@pytest.mark.parametrize("where, left", [("ssh", NONE), ("tmux", NONE), ("job", ALL)])
def test_a_session_ends_with_its_binding(people, work, where, left):
    work.policy(bindings=[{**STAFF, "until": rfc3339(1800)}, ADMINS])
    shell = work.start(where)
    assert people.refresh() == "" and people.events("will-end") == []
    if not left:
        assert listed(people, shell)["ending"] == "session" and 1700 < seconds_to(listed(people, shell)["ends"]) <= 1800

    people.age(10)
    work.policy(bindings=[{**STAFF, "until": rfc3339(-1)}, ADMINS])
    assert people.refresh() == "" and work.alive() == ALL
    assert reasons(people, "will-end", shell) == ([] if left else ["until"])
    people.age_warnings(300)
    people.refresh()
    assert work.alive() == left and reasons(people, "ended", shell) == ([] if left else ["until"])
    assert people.run("ssh", "deploy@bastion", "true", token=people.token(groups=BOTH)).returncode == 255
    assert people.reasons()[-1] == "no-role"


def test_a_binding_that_expires_ends_only_what_depends_on_it(people, work):
    work.start("ssh")
    people.age(10)
    work.policy(bindings=[STAFF, {**STAFF, "until": rfc3339(-1)}, {**ADMINS, "until": rfc3339(-1)}])
    people.refresh("--now")
    assert work.alive() == PLAIN
    assert [(line["service"], line["reason"]) for line in people.events("ended")] == [("sudo", "until")]


def test_a_record_without_the_newer_members_is_judged(people, work):
    shell = work.start("tmux")
    people.box.shell(f"rm -r {RECORDS}/../logins")
    for file in people.box.path(RECORDS).iterdir():
        record = json.loads(file.read_text())
        del record["maxSession"], record["sharesAccount"]
        file.write_text(json.dumps(record))
    work.policy(bindings=[])
    people.refresh()
    assert work.alive() == NONE and reasons(people, "ended", shell) == ["no-role"]
