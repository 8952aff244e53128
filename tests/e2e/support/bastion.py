"""A sandbox set up as doc/bastion.md says: the module among the system's, the example stacks, and a client.

`deploy` has no password. `ops` has PASSWORD, and may use sudo. `client` runs ssh and `pam-k8s-oidc run`. A token
from `issuer` opens deploy and ops, with the group ROLE_GROUP. sudoers lets that group run anything.

After record_sessions() and policy(), members of the group `staff` hold the role `operator`, which opens deploy and
ops by ssh and su.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from . import audit, product
from .host import to_yaml
from .https import Server
from .issuer import Issuer
from .system import CHECKOUT, PATH, need_program, wait_until

EXAMPLES = CHECKOUT / "examples"
CONFIG = "/etc/security/k8s_oidc.yaml"
PASSWORD = "correct horse"
ROLE_GROUP = "operators"
SERVICES = ("sshd", "sudo", "sudo-i", "su")
SIZES = (600, 1100, 4096, 16384)
KEY = "/home/client/.ssh/spare_key"  # opens deploy and ops, but ssh offers it only with -i
WHO = "id -un; id -Gn; env | grep ^K8S_OIDC | sort"
RECORDS = "/run/pam-k8s-oidc/sessions"
OPERATOR = {"services": ["sshd", "su"], "accounts": ["deploy", "ops"]}
STAFF = {"from": "corp", "groups": ["staff"], "roles": ["operator"]}


def who(done):
    """The account, groups and K8S_OIDC variables that WHO printed."""
    assert done.returncode == 0, done.stderr
    account, groups, *variables = done.stdout.splitlines()
    return account, set(groups.split()), dict(line.split("=", 1) for line in variables)


def terminal(command):
    """Starts a command on a terminal of its own. Returns a pexpect.spawn."""
    pexpect = pytest.importorskip("pexpect", reason="needs pexpect (Debian package python3-pexpect)")
    child = pexpect.spawn(str(command[0]), list(map(str, command[1:])), encoding="utf-8", timeout=60)
    child.delaybeforesend = None
    return child


def finish(child):
    """The rest of the screen, and the exit status."""
    screen = child.read()
    child.wait()
    return screen, child.exitstatus


class Shell:
    """A shell on a terminal, reached by `command`. `pid` is its id in the sandbox."""

    def __init__(self, command):
        self.child = terminal(command)
        self.child.expect(r"\$ $")
        self.pid = int(self.run("echo $$"))

    def run(self, script):
        """What the script prints."""
        self.child.sendline(f"echo {{}}{{; {script}; echo }}{{}}".replace("{}", "''"))
        self.child.expect(r"(?s)\{\r\n(.*?)\}\r\n")
        return self.child.match[1].replace("\r", "").strip()

    def start(self, command="sleep 600"):
        """Leaves a process behind that has no parent, no terminal and ignores polite signals. Returns its id."""
        return int(self.run(f"setsid -w sh -c 'trap \"\" HUP TERM; {command} >/dev/null 2>&1 </dev/null & echo $!'"))

    def logout(self):
        self.child.sendline("exit")
        return self.last_words()

    def last_words(self):
        """Waits for the connection to end. Returns what the terminal showed."""
        screen = self.child.read()
        self.child.close()
        return screen


class Bastion:
    def __init__(self, sandbox, ca):
        for program, package in (("sudo", "sudo"), ("ssh", "openssh-client"), ("sshd", "openssh-server")):
            need_program(program, package)
        self.box, self.server, self.shells = sandbox, Server(ca.server()), []
        self.issuer = Issuer(self.server, ca)
        self.stacks = {service: sandbox.read(f"/etc/pam.d/{service}") for service in SERVICES}
        sandbox.add_group(ROLE_GROUP)
        sandbox.add_user("client")
        sandbox.add_user("deploy")
        sandbox.add_user("ops", password=PASSWORD)
        sandbox.shell(f"""
            modules=$(dirname "$(find /usr/lib /lib/ -maxdepth 3 -name pam_permit.so | head -n 1)")
            cp -a "$modules" /run/modules
            cp {product.MODULE} /run/modules/
            mount --bind /run/modules "$modules"
            cp {EXAMPLES}/pam.d/* /etc/pam.d/
            cp -r {EXAMPLES} /run/examples
            chmod -R a+rX /run/examples
            rm -f /etc/update-motd.d/* /etc/sudoers.d/* /etc/ssh/ssh_config""")
        sandbox.shell(f"mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f {KEY}", user="client")
        for account in ("deploy", "ops"):
            sandbox.write(f"/home/{account}/.ssh/authorized_keys", sandbox.read(f"{KEY}.pub"), owner=account)
        self.sshd("bastion", f"Include {EXAMPLES}/sshd_config.d/10-token.conf")

    def reset(self, keep_config=False):
        """Undoes what a test may have changed, and empties the log."""
        if not keep_config:
            self.configure()
        self.sudoers()
        self.stack("@include token-or-password")
        self.box.shell("rm -rf /home/*/.pam_environment /var/cache/pam-k8s-oidc")
        self.box.syslog(clear=True)
        return self

    def write(self, path, text, mode=0o644, owner="root"):
        """Like Sandbox.write, but starts no process."""
        file = self.box.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW), "w") as stream:
            stream.write(text)
        file.chmod(mode)
        os.chown(file, self.box.user(owner).uid, -1)

    def configure(self, source=None, **keys):
        source = source or self.issuer.source(usernamePrefix="corp:")
        self.write(CONFIG, to_yaml({
            "version": 1, "timeout": "20s", "clusters" if "audiences" in source else "issuers": [source],
            "bindings": [{"from": source["name"], "everyone": True, "roles": ["operator"]}],
            "roles": {"operator": {"services": list(SERVICES), "accounts": ["deploy", "ops"],
                                   "unixGroups": [ROLE_GROUP]}}, **keys}))

    def sudoers(self, *lines):
        self.write("/etc/sudoers", "\n".join([
            "Defaults env_reset, use_pty, timestamp_timeout=0, !lecture", f"%{ROLE_GROUP} ALL=(ALL:ALL) ALL",
            "ops ALL=(ALL:ALL) ALL", *lines, ""]), 0o440)

    def stack(self, *lines):
        """Puts these lines in place of "@include common-auth" in the system's own stacks."""
        for service, text in self.stacks.items():
            changed, count = re.subn(r"(?m)^@include common-auth$", "\n".join(lines), text)
            assert count == 1, f"/etc/pam.d/{service} is not as Debian ships it"
            self.write(f"/etc/pam.d/{service}", changed)

    def sshd(self, name, *settings, known=True):
        """Starts an sshd that the client reaches by this name."""
        sshd = self.box.sshd(*settings, "Subsystem sftp internal-sftp", "MaxStartups 50")
        key = sshd.known_hosts.read_text().split(" ", 1)[1].strip()
        self.box.shell(f"echo 127.0.0.1 {name} >>/etc/hosts")
        self.box.shell(f"printf 'Host {name}\\n Port {sshd.port}\\n' >>.ssh/config", user="client")
        if known:
            self.box.shell(f"echo '[{name}]:{sshd.port} {key}' >>.ssh/known_hosts", user="client")
        return sshd

    def token_file(self, token=None, user="client"):
        path = f"/home/{user}/token"
        self.write(path, (token or self.issuer.token()) + "\n", 0o600, user)
        return path

    def words(self, *command, token=None, user="client", options=()):
        return [product.COMMAND, "run", "--token-file", self.token_file(token, user), *options, "--", *command]

    def call(self, *command, user="client", env=None, **options):
        """Runs a command with no terminal, and with pam-k8s-oidc on its PATH. It may fail."""
        env = {"PATH": f"{product.COMMAND.parent}:{PATH}", **(env or {})}
        return self.box.run(*command, user=user, env=env, check=False, **options)

    def run(self, *command, token=None, user="client", options=(), **more):
        """`pam-k8s-oidc run` with this token, or a good one."""
        return self.call(*self.words(*command, token=token, user=user, options=options), user=user, **more)

    def terminal(self, *command, user="client"):
        return terminal(self.box.command(*command, user=user))

    def ssh_answering(self, answer, *arguments):
        """Plain ssh, which tries each method once and gives this answer to every prompt."""
        self.write("/home/client/answer", answer + "\n")
        self.write("/home/client/askpass", "#!/bin/sh\nexec cat /home/client/answer\n", 0o755)
        return self.call("ssh", "-o", "NumberOfPasswordPrompts=1", *arguments,
                         env={"SSH_ASKPASS": "/home/client/askpass", "SSH_ASKPASS_REQUIRE": "force"})

    def decisions(self):
        """The audit line of each token since the last call."""
        return [line for line in self.box.decisions(clear=True) if line["reason"] != "not-a-token"]

    def reasons(self):
        return [line["reason"] for line in self.decisions()]

    def log(self):
        return "\n".join(self.box.syslog())

    # The rest is for tests of sessions.

    def record_sessions(self):
        """Call it once, before session_lines()."""
        assert self.box.init, "this ends processes, so it needs a PID namespace"
        self.box.shell("sed -i -E '/pam_systemd|pam_k8s_oidc/d' /etc/pam.d/common-session*")
        self.common = {name: self.box.read(f"/etc/pam.d/{name}")
                       for name in ("common-session", "common-session-noninteractive")}

    def session_lines(self, *lines):
        for name, text in self.common.items():
            self.write(f"/etc/pam.d/{name}", text + "\n".join(lines) + "\n")

    def edit_stack(self, service, pattern, replacement):
        changed, count = re.subn(pattern, replacement, self.box.path(f"/etc/pam.d/{service}").read_text())
        assert count == 1
        self.write(f"/etc/pam.d/{service}", changed)

    def policy(self, source=(), roles=(), path=CONFIG, **keys):
        """Writes the config. `source` changes the issuer, and `roles` adds or replaces roles."""
        corp = self.issuer.source(**{"usernamePrefix": "corp:", "groupsClaim": "groups", **dict(source)})
        self.write(path, to_yaml({"version": 1, "timeout": "20s", "issuers": [corp], "bindings": [STAFF],
                                  "roles": {"operator": {**OPERATOR, "unixGroups": [ROLE_GROUP]}, **dict(roles)},
                                  **keys}))

    def token(self, name="alice", **claims):
        return self.issuer.token(**{"sub": name, "groups": ["staff"], **claims})

    def shell(self, *command, user="client"):
        self.shells.append(Shell(self.box.command(*command, user=user)))
        return self.shells[-1]

    def login(self, name="alice", account="deploy", token=None, host="bastion", **claims):
        """A Shell by ssh and a token. Its `id` is that of its record."""
        shell = self.shell(*self.words("ssh", f"{account}@{host}", token=token or self.token(name, **claims)))
        shell.id = self.events("opened")[-1]["id"]
        return shell

    def key_login(self, account="deploy", host="bastion"):
        return self.shell("ssh", "-i", KEY, f"{account}@{host}")

    def sshd_from_a_login(self):
        """The name of an sshd that has an audit session id to pass on, as one that was started by hand has."""
        name, enter = f"by-hand-{len(self.box.daemons)}", self.box.enter
        self.box.enter = lambda: [*enter(), "sh", "-c", 'echo 0 >/proc/self/loginuid && exec "$@"', "-"]
        try:
            self.sshd(name, "KbdInteractiveAuthentication yes")
        finally:
            del self.box.enter
        return name

    def su(self, shell, name="bob", account="ops"):
        """Turns the shell into one of `account`, by su and a token. Returns the new shell's id in the sandbox."""
        shell.child.sendline(f"su {account}")
        shell.child.expect("Password: ")
        shell.child.sendline(self.token(name))
        shell.child.expect(r"\$ $")
        assert shell.run("id -un") == account
        return int(shell.run("echo $$"))

    def command(self, *arguments, status=0, **options):
        done = self.call(product.COMMAND, *arguments, **{"user": "root", **options})
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start_command(self, *arguments):
        return subprocess.Popen(self.box.command(product.COMMAND, *arguments), stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True)

    def refresh(self, *arguments, status=0):
        return self.command("refresh", "--sessions-only", *arguments, status=status)

    def sessions(self):
        return json.loads(self.command("sessions", "--json"))

    def events(self, kind):
        return [line for line in audit.events(self.box.syslog()) if line["session"] == kind]

    def wait_for(self, kind, count=1):
        wait_until(lambda: len(self.events(kind)) >= count, f"session={kind}")
        return self.events(kind)

    def running(self, *pids):
        """For each of these ids in the sandbox, whether that process is still running."""
        def state(pid):
            try:
                return Path(f"{self.box.proc}/root/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
            except (FileNotFoundError, ProcessLookupError):
                return "Z"

        return [state(pid) not in "ZT" for pid in pids]

    def edit_record(self, session_id, **changes):
        """For what cannot be brought about at will: a reused pid, another boot, or a great age."""
        file = self.box.path(f"{RECORDS}/{session_id}")
        record = json.loads(file.read_text())
        file.write_text(json.dumps({**record, **{key: change(record[key]) if callable(change) else change
                                                 for key, change in changes.items()}}))

    def age(self, seconds):
        """Makes every login and every warning so far this much older. A later logout undoes that for its record."""
        for file in self.box.path(RECORDS).parent.glob("*/*"):
            record = json.loads(file.read_text())
            record.update(startedAfterBootMs=record["startedAfterBootMs"] - seconds * 1000,
                          started=record["started"] - seconds)
            file.write_text(json.dumps(record))
        self.age_warnings(seconds)

    def age_warnings(self, seconds):
        file = self.box.path(RECORDS).with_name("notes")
        notes = json.loads(file.read_text()) if file.exists() else {}
        for note in notes.values():
            if note["warnedAfterBootMs"]:
                note["warnedAfterBootMs"] -= seconds * 1000
        if notes:
            file.write_text(json.dumps(notes))

    def kinds(self):
        return {session["id"]: session["kind"] for session in self.sessions()}

    def expect_ended(self, shell, reason, told=""):
        assert told in shell.last_words().partition("this session ends now, because ")[2]
        assert [line["reason"] for line in self.events("ended") if line["id"] == shell.id] == [reason]
        assert self.running(shell.pid) == [False]

    def expect_hung_up(self, shell):
        assert "this connection ends now, because it is at its time limit" in shell.last_words()
        assert [line["reason"] for line in self.events("hung-up") if line["id"] == shell.id] == ["max-session"]


def method(*names):
    """ssh's arguments for using just these methods, in this order."""
    return "-o", "PreferredAuthentications=" + ",".join(names)


@pytest.fixture(scope="module")
def shared_bastion(new_sandbox, ca):
    made = Bastion(new_sandbox(), ca)
    yield made
    made.server.stop()


@pytest.fixture
def bastion(shared_bastion):
    return shared_bastion.reset()
