"""Windows that outlast a connection: sudo in them, and tmux on a shared account."""

import re
import shlex

import pytest

from support import audit, product
from support.bastion import RECORDS
from support.bound import BOUND, SignIn
from support.system import wait_until
from support.tokens import now
from support.workplace import BOTH, STARTERS

pytest_plugins = ["support.people", "support.workplace"]

PARENT = "/tmp/pam-k8s-oidc-tmux"
WINDOW = """cd; touch "ready$1"
while :; do
    until [ -e "go$1" ]; do sleep 0.05; done; rm -f "go$1"
    sudo -n id -un >"saying$1" 2>&1; mv "saying$1" "said$1"
done
"""


class Window:
    """A program in tmux, screen or mosh that tries sudo when it is told to."""

    def __init__(self, work, where, name="dana", **claims):
        self.people, self.name = work.people, name
        self.home = work.box.path(f"/home/{name if name == 'dana' else 'deploy'}")
        self.file("ready").unlink(missing_ok=True)
        work.people.write("/run/window", WINDOW)
        self.shell = work.mosh(name) if where == "mosh" else work.login(name, **claims)
        self.shell.child.sendline(STARTERS.get(where, "{}").format(f"sh /run/window {name}"))
        wait_until(self.file("ready").exists, "the window")
        if where in STARTERS:
            work.logout(self.shell)

    def file(self, word):
        return self.home / f"{word}{self.name}"

    def sudo(self):
        self.file("said").unlink(missing_ok=True)
        self.file("go").touch()
        wait_until(self.file("said").exists, "sudo")
        return self.file("said").read_text().strip()


def refusals(people):
    return [line["reason"] for line in audit.events(people.box.syslog(), "use_session")]


@pytest.mark.parametrize("where", ["ssh", "mosh", "tmux", "screen"])
def test_on_an_own_account_a_new_login_renews_sudo_in_every_window(people, work, where):
    window = Window(work, where)
    assert window.sudo() == "root"
    work.policy(use="59s")
    people.age(60)
    work.logout(work.login("erin"))
    assert window.sudo() != "root" and refusals(people) == ["no-role"]
    assert "whose useSession is over the login's age" in people.log() and "not their own" not in people.log()
    work.logout(work.login("dana"))
    assert window.sudo() == "root"

    work.logout(work.login("dana", groups=["staff"], iat=now(2)))
    assert window.sudo() != "root" and refusals(people) == ["no-role"] * 2


def test_a_login_with_an_older_token_has_its_own_age_but_the_newest_claims(people, work):
    work.policy(use="59s", limit="59s")
    work.logout(work.login("dana", iat=now(-10)))
    people.age(60)
    window = Window(work, "tmux", iat=now(-30), groups=["staff"])
    assert window.sudo() == "root"
    work.start("tmux", "dana", iat=now(-30))
    assert people.refresh("--now") == ""


def test_a_name_brings_no_sudo_back_after_a_hang_up(people, work):
    shell = work.login()
    people.write("/run/window", WINDOW)
    people.write("/home/deploy/again", "sh /run/window job & while :; do ./mosh-server 600; done\n")
    shell.run("cp /bin/sleep mosh-server; rm -f saidjob")
    shell.start("sh again")
    work.policy(limit="1s")
    people.refresh("--now")
    people.write("/home/deploy/gojob", "")
    wait_until(people.box.path("/home/deploy/saidjob").exists, "sudo")
    assert "has no terminal left" in people.log()


def test_a_newest_login_that_cannot_be_read_gives_no_sudo_and_ends_nothing(people, work):
    window = Window(work, "tmux")
    for file in people.box.path(RECORDS).with_name("logins").iterdir():
        file.write_text("{")
    assert window.sudo() != "root" and refusals(people) == ["unavailable"] and "/logins/" in people.log()
    assert people.refresh() == ""
    work.logout(work.login("dana"))
    assert window.sudo() == "root"


def test_a_job_gets_nothing_from_a_new_login(people, work):
    window = Window(work, "job")
    work.login("dana")
    assert window.sudo() != "root" and "has no terminal left" in people.log()


def test_a_new_login_does_not_revive_a_denied_session(people, work):
    window = Window(work, "tmux", jti="stolen")
    work.policy(deny=[{"tokens": [people.events("opened")[0]["token"]]}])
    assert work.login("dana").run("sudo -n id -un") == "root"
    assert window.sudo() != "root" and refusals(people) == ["denied"]


def test_on_a_shared_account_nothing_renews_it(people, work):
    still_open, left = Window(work, "ssh", "alice"), Window(work, "tmux", "bob")
    assert still_open.sudo() == "root" and left.sudo() != "root"
    assert "on a shared account, a session counts only until its logout" in people.log()
    work.policy(use="59s")
    people.age(60)
    work.logout(work.login("alice"))
    assert still_open.sudo() != "root"
    still_open.shell.child.expect(r"older than useSession \(59s\)\. .* ssh -S none -p \d+ deploy@")


def test_the_advice_for_an_old_tmux_on_a_shared_account_works(people, work):
    Window(work, "tmux", "alice")
    shell = work.login()
    shell.run("tmux new-session -d -s old 'sudo id -un'; tmux -L $$ new-session -d 'sudo id -un; sleep 60'")
    wait_until(lambda: "`tmux -L $$`" in shell.run("tmux capture-pane -Jp -t old"), "the advice")
    wait_until(lambda: shell.run("tmux -L $$ capture-pane -p") == "root", "sudo")


def test_the_message_comes_before_the_prompt_and_its_command_works(people, work):
    own = {"ownAccount": {"match": "corp:*", "memberOf": "own"}}
    work.policy(use="59s", source={**BOUND, "boundTo": ["ssh://bastion"], **own})
    for path, content in SignIn(people.issuer, sub="dana", groups=BOTH).client_files("bastion").items():
        people.box.shell(f'umask 077; mkdir -p "$(dirname {path})"; cat >{path}', user="client", input=content)
    run = [product.COMMAND, "run", "--"]
    settings = "Host bastion\n ControlMaster auto\n ControlPath ~/master\n ControlPersist 60\n"
    before = people.box.read("/home/client/.ssh/config")
    people.write("/home/client/.ssh/config", before + settings, owner="client")
    try:
        shell = people.shell(*run, "ssh", "dana@bastion")
        people.age(60)
        assert people.call(*run, "ssh", "dana@bastion", "true").returncode == 0  # It takes the old connection.
        shell.child.sendline("sudo id -un")
        shell.child.expect(r"your newest login is 1 minutes old, and useSession is 59s\..* machine: (ssh .*)\r\n")
        command = shlex.split(shell.child.match[1])
        shell.child.expect("assword")
        shell.child.sendintr()
        assert people.call(*run, *command).returncode == 0
        assert shell.run("sudo id -un").endswith("root")
    finally:
        people.write("/home/client/.ssh/config", before, owner="client")
        people.box.shell("rm -rf .config .local master", user="client")


def test_plain_tmux_on_a_shared_account_keeps_people_apart(people, work):
    for number, name in (70, "alice"), (80, "bob"), (90, "carol"):
        work.start("tmux", name, number)
    assert [line["username"] for line in people.events("opened") if line["service"] == "sudo"] == [
        "corp:alice", "corp:bob", "corp:carol"]
    assert work.login("bob").run("tmux list-panes -a -F '#{pane_start_command}'") == "sh /run/work 80"

    work.policy(deny=[{"users": ["corp:alice", "corp:bob"]}])
    people.refresh()
    assert [work.alive(number) for number in (70, 80, 90)] == [[], [], ["plain", "sudo"]]


def test_only_a_shared_account_gets_a_tmux_directory(people, work):
    directory = work.login().run("echo $TMUX_TMPDIR")
    assert re.fullmatch(rf"{PARENT}/[0-9a-f]{{24}}", directory)
    assert len(set(people.box.run("stat", "-c%d", directory, RECORDS).stdout.split())) == 2
    assert work.login("dana").run("echo $TMUX_TMPDIR") == people.key_login().run("echo $TMUX_TMPDIR") == ""
    assert people.call("rmdir", directory, user="deploy").returncode != 0


@pytest.mark.parametrize("squat", ["mkdir -m 777 {}", "ln -s /home/deploy {}", "touch {}"])
def test_a_user_cannot_take_the_directory_first(people, work, squat):
    people.box.shell(f"rm -rf {PARENT}*")
    people.box.shell(squat.format(PARENT), user="deploy")
    shell = work.login()
    assert shell.run(f"stat -c '%U %a %F' {PARENT} $TMUX_TMPDIR").splitlines() == [
        "root 711 directory", "root 1777 directory"]


def test_unused_tmux_directories_do_not_pile_up(people, work):
    people.box.shell(f"rm -rf {PARENT}")
    work.start("tmux")
    kept = work.login("bob").run("echo $TMUX_TMPDIR")
    work.logout(work.login("carol"))
    people.box.shell(f"touch -d -2min {PARENT}/*")
    wait_until(lambda: len(people.sessions()) == 3, "the last process")
    people.refresh()
    left = people.box.shell(f"ls -d {PARENT}/*").stdout.split()
    assert len(left) == 2 and kept in left
