"""A private mount namespace, in which a test may change accounts, PAM stacks and sudoers. Needs root.

It has its own copy of /etc, its own /dev/log, and an empty /run, /home, /var/lib/sudo, /var/log, /var/cache and
/var/mail. Its /tmp has only the tests' and the product's directories. Root's home is /home/root. Everything else, the
network included, is the machine's.

Reach it only by Sandbox.enter and Sandbox.path, which prove that they lead inside.
"""

import collections
import contextlib
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from . import audit, product
from .system import CHECKOUT, DOWNLOADS, SUPPORT, Daemon, free_port, listening, need_program, need_root, run

User = collections.namedtuple("User", "name uid gid home")
# OpenSSH's default key exchange costs more than all the rest of a login.
CHEAP_KEX = "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org"


class Sshd(Daemon):
    """sshd at `port`. `known_hosts` is a file with its key, and `options` are ssh's arguments for reaching it."""

    def __init__(self, sandbox, settings):
        program, self.port = need_program("sshd", "openssh-server"), free_port()
        directory = sandbox.dir / f"sshd-{self.port}"
        directory.mkdir()
        key, config, self.known_hosts = directory / "key", directory / "config", directory / "known_hosts"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {key.with_suffix('.pub').read_text()}")
        self.options = ["-o", f"Port={self.port}", "-o", f"UserKnownHostsFile={self.known_hosts}"]
        if b"persourcepenalties" in Path(program).read_bytes():  # Every refused login here is from one address.
            settings = ["PerSourcePenalties no", *settings]
        config.write_text("\n".join([f"ListenAddress 127.0.0.1:{self.port}", f"HostKey {key}", "PidFile none",
                                     "UsePAM yes", *settings, CHEAP_KEX, "KbdInteractiveAuthentication no", ""]))
        super().__init__([*product.launcher(preload=product.PRELOAD, sandbox=sandbox), program, "-D", "-f", config],
                         directory / "log")
        self.wait_until(lambda: listening(self.port))


class Sandbox:
    """Pass it as `sandbox=` to Host's methods to run the product inside.

    With `pids` it also has a PID namespace and a /proc of its own, so that what it runs can end nothing outside.
    With `hostname` it has that name, in a UTS namespace of its own.
    With `overlays` it is a throw-away root, in which a test may install packages: it sees the whole machine through
    overlays. They do not show what is mounted, so only the tests' own directory and those in `shared` are kept.
    """

    def __init__(self, directory, pids=False, hostname=None, overlays=False, shared=()):
        need_root()
        if (refusal := run("unshare", "--mount", "true", check=False)).returncode != 0:
            pytest.skip(f"needs a mount namespace, and a / that is a mount point: {refusal.stderr.strip()}")
        self.dir, self.daemons, self.lines, self.caught_up = directory, [], [], threading.Event()
        self.init, self.hostname, self.overlays = None, hostname, overlays
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(directory / "log"))
        (directory / "log").chmod(0o666)
        (directory / "mounts").mkdir()
        tops = {Path(*path.resolve().parts[:3]) for path in (directory, product.PREFIX, CHECKOUT, DOWNLOADS)}
        kept = [top for top in tops if top.parent == Path("/tmp") and top.exists()]
        self.holder = subprocess.Popen(["unshare", "--mount", *(["--uts"] if hostname else []),
                                        "--propagation", "private", "sh", SUPPORT / "sandbox.sh",
                                        directory / "mounts", directory / "log", *kept],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/")
        self.proc = Path(f"/proc/{self.holder.pid}")
        try:
            self.etc_device = self.holder.stdout.readline().decode().strip()
            assert self.etc_device, "sandbox.sh failed"
            self.prove_private("/etc", "/home", "/run")
        except BaseException:
            self.holder.communicate()
            self.socket.close()
            raise
        self.namespace = os.readlink(self.proc / "ns/mnt")
        assert self.namespace != os.readlink("/proc/self/ns/mnt")
        self.reader = threading.Thread(target=self._read_syslog, daemon=True)
        self.reader.start()
        if hostname:
            self._take_name()
        if pids:
            self._start_init()
        if overlays:
            self._move_onto_overlays(shared)

    def _move_onto_overlays(self, shared):
        (self.dir / "layers").mkdir()
        done = run(*self.enter(), "sh", SUPPORT / "root.sh", self.dir / "layers", self.dir.parent, *shared, check=False)
        try:
            if done.returncode != 0:
                assert "mount: " in done.stderr or "pivot_root: " in done.stderr, done.stderr
                pytest.skip(f"needs overlay mounts and pivot_root: {done.stderr.strip()}")
            self.prove_private("/", "/etc", "/usr", "/var/lib")
        except BaseException:
            self.stop()
            raise

    def _take_name(self):
        assert self.run("readlink", "/proc/self/ns/uts").stdout.strip() != os.readlink("/proc/self/ns/uts")
        self.shell(f"hostname {self.hostname}; echo 127.0.0.1 {self.hostname} >>/etc/hosts")

    def _start_init(self):
        script = "mount -t proc proc /proc && echo $$ && exec env --ignore-signal=CHLD cat"  # It leaves no zombie.
        self.init = subprocess.Popen([*self.enter(), "unshare", "--pid", "--fork", "--kill-child", "sh", "-c", script],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.init.stdout.readline() == b"1\n"
        assert self.run("readlink", "/proc/self/ns/pid").stdout.strip() != os.readlink("/proc/self/ns/pid")

    def _root(self):
        """The sandbox's / as seen from outside. Fails if the sandbox has ended, or its pid names another process."""
        etc = self.proc / "root/etc"
        assert etc.exists() and str(etc.stat().st_dev) == self.etc_device, f"{etc} is not the sandbox's"
        return etc.parent

    def prove_private(self, *directories):
        """Fails unless commands and paths both find the same file system at each of these, and it is not ours."""
        devices = run(*self.enter(), "stat", "--dereference", "--format=%d", *directories).stdout.split()
        for directory, device in zip(directories, map(int, devices)):
            assert device == os.stat(f"{self._root()}{directory}").st_dev, f"commands get another {directory}"
            assert device != os.stat(directory).st_dev, f"{directory} is shared"

    def enter(self):
        """The words to put before a command so that it runs inside.

        --mount alone moves to the top of the namespace. When the tests run in a chroot, that is the outer machine.
        """
        root = self._root()
        words = ["nsenter", f"--mount={self.proc}/ns/mnt", f"--root={root}", f"--wd={root}"]
        if self.hostname:
            words.append(f"--uts={self.proc}/ns/uts")
        if self.init:  # nsenter would stop itself when its own child is stopped, so a shell stands between.
            words += [f"--pid=/proc/{self.init.pid}/ns/pid_for_children", "sh", "-c", '"$@"; exit', "-"]
        return words

    def path(self, path):
        """The Path by which this process reaches a file in the sandbox's own /etc, /home or /run."""
        found, (top, *names) = self._root(), Path(path).parts
        assert top == "/" and names[0] in ("etc", "home", "run") and ".." not in names, f"{path} may be the machine's"
        for name in names:
            found /= name
            assert not found.is_symlink(), f"{path} has a link, which may lead out of the sandbox"
        return found

    def command(self, *command, user="root", env=None):
        """The whole argument list that runs `command` inside as `user`, at home, for Popen or pexpect."""
        account = self.user(user)
        become = ["setpriv", f"--reuid={account.uid}", f"--regid={account.gid}", "--init-groups",
                  "env", f"--chdir={account.home if account.home.startswith('/home/') else '/'}"]
        variables = {"HOME": account.home, "USER": user, "LOGNAME": user, **(env or {})}
        return [*product.launcher(variables, under=become, sandbox=self), *map(str, command)]

    def run(self, *command, user="root", env=None, **options):
        """Runs a command inside with no terminal. `options` are those of system.run: input, check and timeout."""
        return run(*self.command(*command, user=user, env=env), start_new_session=True, **options)

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def read(self, path):
        return self.run("cat", path).stdout

    def write(self, path, content, mode=0o644, owner="root"):
        """Writes text to a file inside, making its directories."""
        self.run("install", "-D", "-m", f"{mode:o}", "-o", owner, "/dev/stdin", path, input=content)

    def exists(self, path):
        return self.run("test", "-e", path, check=False).returncode == 0

    def dpkg(self, *arguments):
        assert self.overlays, "without overlays, dpkg would change the machine"
        return self.run("dpkg", "--path-include=*", *arguments, env={"DEBIAN_FRONTEND": "noninteractive"}, timeout=300)

    def user(self, name):
        """The User with this name in the sandbox's passwd."""
        for line in self.path("/etc/passwd").read_text().splitlines():
            fields = line.split(":")
            if fields[0] == name:
                return User(name, int(fields[2]), int(fields[3]), fields[5])
        raise KeyError(name)

    def add_group(self, name):
        """Makes the group unless it exists. Returns its id."""
        return int(self.shell(f"groupadd -f {name}; getent group {name}").stdout.split(":")[2])

    def add_user(self, name, groups=(), password=None):
        """Makes an account with a home and a shell, and any `groups` that are missing. Returns its User."""
        for group in groups:
            self.add_group(group)
        self.run("useradd", "--create-home", "--shell=/bin/sh", "--password=*", "--groups", ",".join(groups), name)
        if password:
            self.run("chpasswd", "--crypt-method=SHA512", input=f"{name}:{password}\n")
        return self.user(name)

    def sshd(self, *settings):
        """Starts an Sshd on loopback with these lines of sshd_config.

        As on Debian, PAM is on, and keyboard-interactive is off unless a line turns it on.
        """
        self.daemons.append(Sshd(self, settings))
        return self.daemons[-1]

    def syslog(self, clear=False):
        """Every line logged inside so far. With `clear`, later calls give only newer lines."""
        self.caught_up.clear()
        self.socket.sendto(b"\0", self.socket.getsockname())
        assert self.caught_up.wait(30)
        lines = self.lines[:]
        if clear:
            del self.lines[:len(lines)]
        return lines

    def decisions(self, clear=False):
        """The parsed audit lines in syslog()."""
        return audit.decisions(self.syslog(clear))

    def stop(self):
        for daemon in self.daemons:
            daemon.stop()
        for link in Path("/proc").glob("[0-9]*/ns/mnt"):  # Whatever is in this namespace was started by the test.
            with contextlib.suppress(OSError):
                if int(link.parts[2]) != self.holder.pid and os.readlink(link) == self.namespace:
                    os.kill(int(link.parts[2]), signal.SIGKILL)
        if self.init:
            self.init.communicate()
        self.holder.communicate()
        self.socket.shutdown(socket.SHUT_RDWR)
        self.reader.join()
        self.socket.close()

    def _read_syslog(self):
        while datagram := self.socket.recv(1 << 18):
            if datagram == b"\0":
                self.caught_up.set()
            else:
                self.lines.append(os.fsdecode(datagram).rstrip("\n"))
