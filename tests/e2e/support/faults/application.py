"""Steers application.c, which makes logins in series, in threads or in processes, and times them itself."""

import collections
import contextlib
import dataclasses
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from .. import product
from ..host import ACCOUNT, SERVICE
from ..pam import CODES, Result
from ..system import wait_until
from .shims import compiled

SLACK = 0.5  # A login may take this many seconds longer than `timeout`.


@dataclasses.dataclass
class Outcome(Result):
    """A Result whose `seconds` were measured around pam_authenticate, and what followed it."""

    number: int = 0
    acct_mgmt: str = None
    setcred: str = None
    has_variables: bool = False
    group_count: int = 0
    descriptors_left: int = 0
    allocations: int = 0
    ended: float = 0  # on time.monotonic()

    @classmethod
    def parse(cls, text):
        *numbers, started, ended, line = text.split(" ", 10)
        number, code, account, credentials, *counts = map(int, numbers)
        names = ("has_variables", "group_count", "descriptors_left", "allocations")
        return cls(CODES.get(code, str(code)), log=[line], seconds=float(ended) - float(started), ended=float(ended),
                   number=number, acct_mgmt=CODES.get(account), setcred=CODES.get(credentials),
                   **dict(zip(names, counts)))

    def within(self, timeout):
        assert self.seconds <= timeout + SLACK, f"too slow for a timeout of {timeout} s: {self}"
        return self


class Application:
    """A process that logs in to a Host, in the PidNamespace `pids` if given. `options` are those of product.launcher.

    An answer is a token, parts joined by spaces, or "" for a browser sign-in. As a context manager it fails the
    test unless the process exits cleanly.
    """

    def __init__(self, host, *habits, user=ACCOUNT, preload=(), pids=None, **options):
        program = compiled(host.driver.with_name("application"), "-rdynamic", "-pthread", "application.c", "login.c",
                           "habits.c", "heap.c", "-lpam")
        launcher = product.launcher(preload=[*product.PRELOAD, *map(str, preload)], **options)
        self.stderr, self.unread, self.answers = tempfile.TemporaryFile(), b"", ()
        start = pids.start if pids else subprocess.Popen
        self.process = start([*launcher, program, host.dir / "pam.d", SERVICE, user], bufsize=0, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, stderr=self.stderr, start_new_session=True)
        self.pid = self.process.pid
        self.call("forget")
        for habit in habits:
            self.call(f"habit {habit}")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self.stderr, self.process:
            try:
                if not failure and self.process.returncode is None:
                    self.process.communicate(timeout=60)
                    assert self.process.returncode == 0, self.last_words()
            finally:
                if self.process.poll() is None:
                    os.killpg(self.pid, signal.SIGKILL)

    def last_words(self):
        self.stderr.seek(0)
        return f"the application's status is {self.process.poll()}: {self.stderr.read().decode(errors='replace')}"

    def send(self, command):
        self.process.stdin.write(f"{command}\n".encode())

    def receive(self):
        """The lines of the oldest unread reply, as word -> texts. None if the process has ended instead."""
        poll = select.poll()
        poll.register(self.process.stdout, select.POLLIN)
        while not self.unread.endswith(b"done\n"):
            assert poll.poll(90_000), "the application hangs"
            if not (chunk := self.process.stdout.read(1 << 20)):
                self.process.wait()
                return None
            self.unread += chunk
        reply = collections.defaultdict(list)
        for line in os.fsdecode(self.unread).splitlines()[:-1]:
            word, text = line.split(" ", 1)
            reply[word].append(text)
        self.unread = b""
        return reply

    def call(self, command):
        self.send(command)
        reply = self.receive()
        assert reply is not None, self.last_words()
        return reply

    def start(self, command, *answers):
        """Begins logins, without waiting for them. With no `answers`, the last ones serve again."""
        if answers and answers != self.answers:
            self.call("forget")
            for answer in answers:
                self.call(f"answers {answer}")
            self.answers = answers
        self.send(command)
        return self

    def finish(self):
        """The Outcome of each login that start() began, in order."""
        reply = self.receive()
        assert reply is not None and not reply["crash"], f"{reply and reply['crash']}: {self.last_words()}"
        return sorted(map(Outcome.parse, reply["login"]), key=lambda outcome: outcome.number)

    def begin(self, answer):
        return self.start("run 1", answer)

    def outcome(self):
        (outcome,) = self.finish()
        return outcome

    def login(self, answer):
        return self.begin(answer).outcome()

    def logins(self, command, *answers):
        return self.start(command, *answers).finish()

    def at_once(self, answers):
        """One login for each answer, each in a process of its own."""
        outcomes = self.logins(f"fork {len(answers)}", *answers)
        assert len(outcomes) == len(answers)
        return outcomes

    def children(self):
        return children(self.pid)

    def verifier(self):
        """The process id of the verifier of the one login that is under way."""
        (pid,) = self.children()
        return pid

    def state(self):
        """All that a login must leave as it was, and the count of heap blocks in "blocks"."""
        state, proc = collections.defaultdict(list), Path(f"/proc/{self.pid}")
        for line in self.call("state")["state"]:
            name, value = line.split(" ", 1)
            state[name].append(value)
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        return {**state, "blocks": int(state["blocks"][0]), "children": self.children(),
                "descriptors": {link.name: os.readlink(link) for link in (proc / "fd").iterdir()},
                "directory": os.readlink(proc / "cwd"), "limits": (proc / "limits").read_text(),
                **{name: status[name] for name in ("Umask", "Uid", "Gid", "Threads", "SigIgn", "NoNewPrivs")}}


def status_of(pid):
    """A process's state, such as "T" or "Z", and its parent. One that is gone has the state "X"."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[:2]
    except (OSError, IndexError):
        return "X", 0
    return state, int(parent)


def children(pid):
    """The ids of a process's children, zombies included."""
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and status_of(name)[1] == pid]


def helper_of(verifier):
    """The process id of the fetch helper that this verifier waits for. One that it has started early may be idle."""
    return children(verifier)[-1]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: status_of(pid)[0] == "T", f"process {pid} to stop", interval=0.005)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def login(host, answer, **options):
    """One timed login in a fresh process."""
    with Application(host, **options) as application:
        return application.login(answer)


def at_once(host, answers, **options):
    with Application(host, **options) as application:
        return application.at_once(answers)
