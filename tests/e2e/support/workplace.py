"""People at work on a host whose sudo has `use_session`: in ssh, mosh, tmux and screen, or with a job left behind.

Staff open deploy and their own accounts. Members of the group `admins` may also use sudo there.
"""

import contextlib

import pytest

from .bastion import OPERATOR, STAFF
from .screen import Screen
from .system import need_program, wait_until

USE_SESSION = "auth [success=done cred_insufficient=ignore ignore=ignore default=die] pam_k8s_oidc.so use_session"
ADMINS = {"from": "corp", "groups": ["admins"], "roles": ["sudoer"]}
BOTH = ["staff", "admins"]
OWN = ("dana", "erin")
STARTERS = {"tmux": "tmux new-session -d {}", "screen": "screen -dm {}", "job": "setsid -f {} >/dev/null 2>&1"}


class Workplace:
    def __init__(self, people):
        for program in "tmux", "screen", "mosh":
            need_program(program)
        self.people, self.box, self.stack = people, people.box, contextlib.ExitStack()
        for name in OWN:
            if name not in people.box.read("/etc/passwd"):
                people.box.add_user(name, groups=["own"])
        people.box.shell(f"pkill -KILL -U {','.join(OWN)} || true; pkill -KILL -x sleep || true; "
                         "install -d -m 777 /run/screen")
        people.write("/run/work", 'sudo sleep "$1"2 & exec sleep "$1"1\n')
        people.stack(USE_SESSION, "@include common-auth")
        people.sudoers("Defaults noninteractive_auth", "deploy,%own ALL=(ALL:ALL) ALL")
        self.policy()

    def policy(self, limit="1h", use="1h", **keys):
        operator = {**OPERATOR, "ownAccount": True, "maxSession": limit}
        self.people.policy(**{
            "source": {"ownAccount": {"match": "corp:*", "memberOf": "own"}}, "bindings": [STAFF, ADMINS],
            "roles": {"operator": operator, "sudoer": {**operator, "services": ["sudo", "sudo-i"], "useSession": use}},
            **keys})

    def login(self, name="alice", groups=BOTH, **claims):
        return self.people.login(name, name if name in OWN else "deploy", groups=groups, **claims)

    def mosh(self, name="alice"):
        """A Screen with a shell's prompt, after ssh has logged out. Its `id` is that of its record."""
        words = self.people.words("mosh", f"{name if name in OWN else 'deploy'}@bastion",
                                  token=self.people.token(name, groups=BOTH))
        closed = len(self.people.events("closed"))
        screen = self.stack.enter_context(Screen(self.box.command(*words, user="client", env={"TERM": "xterm"})))
        screen.wait_for("$")
        screen.id = self.people.wait_for("closed", closed + 1)[-1]["id"]
        return screen

    def start(self, where, name="alice", number=90, **claims):
        """A session in which a plain process and one under sudo run. It is logged out unless it is ssh or mosh."""
        work = f"sh /run/work {number}"
        shell = self.mosh(name) if where == "mosh" else self.login(name, **claims)
        shell.child.sendline(STARTERS.get(where, "{}").format(work))
        wait_until(lambda: self.alive(number) == ["plain", "sudo"], "the work to start")
        if where in STARTERS:
            self.logout(shell)
        return shell

    def logout(self, shell):
        shell.logout()
        wait_until(lambda: shell.id in [line["id"] for line in self.people.events("closed")], "the logout")

    def alive(self, number=90):
        """Which of the two processes from start() still run."""
        return [name for name, digit in (("plain", 1), ("sudo", 2))
                if self.people.call("pgrep", "-xf", f"sleep {number}{digit}", user="root").stdout]


@pytest.fixture
def work(people):
    made = Workplace(people)
    with made.stack:
        yield made
