"""A throw-away root that runs a real systemd as process 1, with journald, logind and sshd.

It has its own processes, network, IPC, host name and terminals. It sees one cgroup, which is made for it.
"""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from . import audit
from .pids import LIBC
from .sandbox import Sandbox
from .system import SUPPORT, Daemon, need_program, run, wait_until

NAMESPACES = ["--pid", "--net", "--ipc", "--uts", "--cgroup"]
CLONE_NEWNET = 0x40000000


def make_cgroup(name):
    """A new cgroup below that of the tests."""
    mounts = run("findmnt", "--types=cgroup2", "--options=rw", "--noheadings", "--output=TARGET", check=False).stdout
    if not mounts:
        pytest.skip("needs a cgroup2 file system that root can write")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = Path(mounts.split()[0], own, name)
    cgroup.mkdir()
    return cgroup


class BootedSandbox(Sandbox):
    """A Sandbox on overlays. After boot(), commands run in the booted machine, and its log is the journal."""

    def __init__(self, directory):
        self.systemd = self.cgroup = None
        super().__init__(directory, overlays=True)

    def boot(self):
        for program, package in (("systemctl", "systemd"), ("dbus-daemon", "dbus"), ("sshd", "openssh-server")):
            need_program(program, package)
        self.write("/usr/local/sbin/boot", (SUPPORT / "boot.sh").read_text(), 0o755)
        self.shell("rm -f /usr/sbin/policy-rc.d /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f "
                   "/etc/ssh/ssh_host_ed25519_key")
        self.cgroup = make_cgroup(f"pam-k8s-oidc-{self.dir.name}")
        self.unshare = Daemon(["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.cgroup, *self.enter(),
                               "unshare", "--mount", *NAMESPACES, "--kill-child", "/usr/local/sbin/boot"],
                              self.dir / "boot.log")
        self.daemons.append(self.unshare)
        self.unshare.wait_until(self._find_systemd)
        self.unshare.wait_until(lambda: self.systemctl("is-active", "test.target", check=False) == "active")

    def _find_systemd(self):
        pid = run("pgrep", "--exact", "--parent", self.unshare.process.pid, "systemd", check=False).stdout.strip()
        if pid:
            self.systemd = Path("/proc", pid)
        return pid

    def enter(self):
        if not self.systemd:
            return super().enter()
        assert self.unshare.process.poll() is None, "systemd has ended"
        return ["nsenter", f"--target={self.systemd.name}", "--mount", *NAMESPACES, "--root", "--wd"]

    @contextlib.contextmanager
    def network(self):
        """A socket that this thread makes meanwhile is on the booted machine's loopback."""
        with open("/proc/thread-self/ns/net") as ours, open(self.systemd / "ns/net") as theirs:
            assert LIBC.setns(theirs.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert LIBC.setns(ours.fileno(), CLONE_NEWNET) == 0

    def systemctl(self, *arguments, **options):
        return self.run("systemctl", *arguments, **options).stdout.strip()

    def journal(self, *arguments):
        """The entries that journalctl finds, each as a dict of its fields."""
        self.run("journalctl", "--sync")
        found = self.run("journalctl", "--all", "--output=json", *arguments, check=False).stdout
        return [json.loads(line) for line in found.splitlines()]

    def syslog(self):
        return [entry["MESSAGE"] for entry in self.journal("_TRANSPORT=syslog")]

    def decisions(self):
        return [line for line in audit.decisions(self.syslog()) if line["reason"] != "not-a-token"]

    def stop(self):
        if self.systemd and self.unshare.process.poll() is None:
            os.kill(int(self.systemd.name), signal.SIGKILL)  # The kernel ends the rest of its namespace.
            self.unshare.process.wait()
        super().stop()
        if self.cgroup:
            wait_until(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text(), "the cgroup to empty")
            for directory, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(directory)
