"""Recording sessions, and `sessions end`: with real sshd, su and pam_loginuid."""

import json
import re

import pytest

from support import audit, product
from support.bastion import PASSWORD, RECORDS, method
from support.people import SESSION_LINE
from support.system import run, wait_until
from support.tokens import token_id

pytest_plugins = ["support.people"]


@pytest.fixture(scope="module", autouse=True)
def more_hosts(shared_people):
    shared_people.sshd("stock")


@pytest.mark.parametrize("host", ["bastion", "stock"], ids=["keyboard-interactive", "password"])
def test_a_session_is_recorded_from_login_to_logout(people, host):
    people.write("/home/deploy/.pam_environment", 'SSH_CONNECTION OVERRIDE="a b c d"\n', owner="deploy")
    token = people.token(department="first floor")
    shell = people.login(token=token, host=host)
    sshd = int(shell.run("ps -o ppid= $PPID"))
    [opened] = people.events("opened")
    assert opened == {
        "session": "opened", "id": shell.id, "service": "sshd", "account": "deploy", "rhost": "127.0.0.1",
        "rport": shell.run("echo $SSH_CLIENT").split()[1], "pid": str(sshd),
        "audit_session": shell.run("cat /proc/self/sessionid"), "source": "corp", "username": "corp:alice",
        "token": token_id(token)}

    [listed] = people.sessions()
    same = ("id", "username", "source", "account", "service", "rhost", "token")
    assert [listed[key] for key in same] == [opened[key] for key in same] and listed["open"]
    head, row = people.command("sessions").splitlines()
    assert dict(zip(head.split(), row.split())) == {
        "ID": shell.id, "KIND": "open", "STARTED": listed["started"], "ENDS": "-", "SERVICE": "sshd",
        "ACCOUNT": "deploy", "FROM": "127.0.0.1", "USERNAME": "corp:alice"}

    record = people.box.read(f"{RECORDS}/{shell.id}")
    assert "first floor" in record and not any(part in record for part in token.split("."))
    assert people.box.shell("find /run/pam-k8s-oidc -perm /077 -o ! -user root").stdout == ""
    assert "only root" in people.command("sessions", user="deploy", status=2)

    shell.logout()
    assert people.wait_for("closed") == [{**opened, "session": "closed"}]
    wait_until(lambda: people.sessions() == [], "the last process")
    assert people.box.shell(f"ls -A {RECORDS}").stdout == ""


def test_keys_and_passwords_are_not_recorded(people):
    people.key_login()
    assert people.ssh_answering(PASSWORD, *method("keyboard-interactive"), "ops@bastion", "true").returncode == 0
    assert people.sessions() == [] and audit.events(people.box.syslog()) == []


def test_two_session_lines_make_one_record(people):
    people.session_lines(SESSION_LINE, f"{SESSION_LINE} config=/etc/security/k8s_oidc.yaml")
    people.login().logout()
    people.wait_for("closed")
    assert [line["session"] for line in audit.events(people.box.syslog())] == ["opened", "closed"]


@pytest.mark.parametrize("control, opens", [("optional", True), ("required", False)])
def test_a_record_that_cannot_be_written(people, control, opens):
    people.session_lines(f"session {control} pam_k8s_oidc.so")
    people.box.shell(f"install -d -m 700 /run/pam-k8s-oidc; touch {RECORDS}")
    assert (people.run("ssh", "deploy@bastion", "echo in", token=people.token()).stdout == "in\n") == opens
    [line] = people.events("failed")
    assert line["username"] == "corp:alice" and RECORDS in line["detail"]


def test_text_from_a_token_stays_text(people):
    name = 'a session=closed "\u202e\\'
    people.login(name)
    assert [line["username"] for line in audit.events(people.box.syslog())] == [f"corp:{name}"]
    assert people.sessions()[0]["username"] == f"corp:{name}"
    assert re.fullmatch(r"([ -~]*\n){2}", people.command("sessions"))
    people.command("sessions", "end", "--user", people.command("sessions").splitlines()[1].split(None, 7)[7])


def test_end_takes_one_person_off_a_shared_account(people):
    alice, again, bob, by_key = people.login(), people.login(), people.login("bob"), people.key_login()
    left = [shell.start() for shell in (alice, again, bob, by_key)]
    again.logout()
    people.wait_for("closed")
    assert [session["open"] for session in people.sessions()] == [True, False, True]

    printed = people.command("sessions", "end", "--user", "corp:alice")
    assert alice.id in printed and again.id in printed
    people.expect_ended(alice, "by-command", "administrator has ended it")
    assert people.running(*left) == [False, False, True, True]
    assert [session["id"] for session in people.sessions()] == [bob.id]
    assert sorted(line["id"] for line in people.events("closed")) == sorted([alice.id, again.id])
    assert bob.run("echo here") == by_key.run("echo here") == "here"

    people.command("sessions", "end", "--id", bob.id)
    assert people.running(bob.pid, left[2], left[3]) == [False, False, True]


def test_a_program_may_save_its_work(people):
    shell = people.login()
    shell.run("(trap 'sleep 0.2; touch saved; exit' TERM; trap '' HUP; while :; do sleep 0.05; done) & true")
    people.command("sessions", "end", "--id", shell.id)
    people.box.shell("rm /home/deploy/saved")


@pytest.mark.parametrize("arguments, status, words", [
    (["--user", "alice"], 1, "prefix"), (["--id", "../x"], 1, "no session has that id"), ([], 2, "either"),
    (["--id", "a", "--user", "b"], 2, "either")])
def test_end_with_no_match_ends_nothing(people, arguments, status, words):
    shell = people.login()
    assert words in people.command("sessions", "end", *arguments, status=status)
    assert shell.run("echo here") == "here"


ELUSIVE = {
    "forks-and-exits": "for (;;) { pwrite(fd, &fd, 1, 0); if (fork() > 0) _exit(0); }",
    "first-thread-gone": "pthread_create(&thread, 0, beat, 0); pthread_exit(0);",
    "odd-name": 'prctl(PR_SET_NAME, "a) Z 1 1 1 0"); beat(0);',
}


@pytest.mark.parametrize("body", ELUSIVE.values(), ids=ELUSIVE)
def test_a_process_that_is_hard_to_see_is_ended_too(people, new_dir, body):
    program = new_dir("elusive") / "program"
    run("cc", "-w", "-xc", "-o", program, "-", input=f"""
        #include <pthread.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int fd = 3;
        pthread_t thread;
        void *beat(void *_) {{ for (;;) pwrite(fd, &fd, 1, 0), usleep(10000); }}
        int main(void) {{ alarm(60); {body} }}""")
    shell = people.login()
    shell.start(f"{program} 3>beat")
    shell.logout()
    people.wait_for("closed")

    def beats():
        return people.box.shell("cd /home/deploy; : >beat; sleep 0.3; cat beat").stdout != ""

    assert [len(people.sessions()) for _ in range(5)] == [1] * 5 and beats()
    people.command("sessions", "end", "--id", shell.id)
    assert not beats()


@pytest.mark.parametrize("outer", ["key", "token"])
def test_su_inside_a_login_ends_alone(people, outer):
    shell = people.key_login() if outer == "key" else people.login()
    neighbour = shell.start()
    inner = people.su(shell)
    child = int(shell.run("(trap '' HUP TERM; exec sleep 600) & echo $!").split()[-1])
    shell.run("(trap 'sleep 600 & exit' HUP TERM; sleep 600 & wait) & true")
    line = people.events("opened")[-1]
    assert (line["service"], line["account"], line.get("audit_session")) == ("su", "ops", None)

    people.command("sessions", "end", "--user", "corp:bob")
    assert people.running(inner, child, shell.pid, neighbour) == [False, False, True, True]
    shell.child.expect("your su session ends now")
    assert shell.run("id -un").split()[-1] == "deploy"
    assert people.call("pgrep", "-U", "ops", user="root").stdout == ""


def test_an_orphaned_su_does_not_own_what_it_inherited(people):
    shell = people.key_login()
    people.write("/home/deploy/token", people.token("bob") + "\n")
    shell.run("setsid -f sh -c 'sleep 0.2; exec su ops -c \"sleep 600\"' <token >/dev/null 2>&1")
    assert "audit_session" not in people.wait_for("opened")[0]
    people.command("sessions", "end", "--user", "corp:bob")
    assert shell.run("pgrep -U ops; echo here") == "here"


@pytest.mark.parametrize("inherited", [False, True], ids=["unset", "inherited"])
def test_without_pam_loginuid_only_descendants_end(people, inherited):
    people.edit_stack("sshd", r"session.*pam_loginuid.so", "")
    host = people.sshd_from_a_login() if inherited else "bastion"
    alice, bob = people.login(host=host), people.login("bob", host=host)
    assert alice.run("cat /proc/self/sessionid") == bob.run("cat /proc/self/sessionid")
    people.command("sessions", "end", "--id", alice.id)
    people.expect_ended(alice, "by-command")
    assert bob.run("echo here") == "here"
    people.login("carol", host=host)


def test_a_reused_pid_is_never_signalled(people):
    bystander, shell = people.key_login(), people.key_login()  # Start times count in steps of 10 ms.
    people.su(shell)
    [session] = people.sessions()
    people.edit_record(session["id"], pid=bystander.pid)
    people.command("sessions", "end", "--id", session["id"], status=1)
    assert bystander.run("echo here") == "here"


def test_a_record_from_another_boot_is_dropped(people):
    shell = people.login()
    people.edit_record(shell.id, bootId="earlier")
    people.command("sessions", "end", "--id", shell.id, status=1)
    assert shell.run("echo here") == "here" and people.box.shell(f"ls {RECORDS}").stdout == ""


def test_another_pid_namespace_leaves_the_records_alone(people):
    shell = people.login()
    done = people.call("unshare", "--pid", "--fork", "--mount-proc", product.COMMAND, "sessions", user="root")
    assert done.returncode == 2 and "another PID namespace" in done.stderr
    assert [session["id"] for session in people.sessions()] == [shell.id]


def test_a_hidden_process_is_not_taken_for_an_ended_one(people):
    shell = people.login()
    done = people.call("unshare", "--mount", "sh", "-c", "mount -t proc -o hidepid=invisible,gid=4242 proc /proc && "
                       f"setpriv --bounding-set=-sys_ptrace {product.COMMAND} sessions", user="root")
    assert done.returncode == 2 and "hidepid" in done.stderr
    assert [session["id"] for session in people.sessions()] == [shell.id]


def test_a_damaged_record_hides_no_other(people):
    shell = people.login()
    people.write(f"{RECORDS}/0123", json.dumps({"id": "0123"}), 0o600)
    assert f"{RECORDS}/0123" in people.command("sessions", "end", "--user", "corp:alice", status=2)
    people.expect_ended(shell, "by-command")


def test_an_sshd_that_was_killed_still_gets_its_closing_line(people):
    shell = people.login()
    left = shell.start()
    people.box.run("kill", "-KILL", people.sessions()[0]["pid"])
    wait_until(lambda: not people.sessions()[0]["open"], "the record to close")
    people.command("sessions", "end", "--id", shell.id)
    assert len(people.events("closed")) == 1 and people.running(left) == [False]


def test_an_administrator_can_end_their_own_session(people):
    people.sudoers("deploy ALL=(ALL) NOPASSWD: ALL")
    shell = people.login()
    left = shell.start()
    shell.child.sendline(f"sudo {product.COMMAND} sessions end --id {shell.id}")
    people.expect_ended(shell, "by-command")
    wait_until(lambda: people.sessions() == [], "the last process")
    assert people.running(left) == [False]
