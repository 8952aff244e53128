"""The commands of a page in doc/, and a booted host that is set up by those of doc/people.md."""

import contextlib
import re
import shutil

import pytest

from .bastion import CONFIG, terminal
from .boot import BootedSandbox
from .bound import SignIn
from .https import Server
from .issuer import Issuer
from .package import CLIENT, NAME
from .system import CHECKOUT, SUPPORT, install_once, need_program

HOST = "bastion.example.com"


def block(sign, page, language="sh"):
    """The one block of the page that holds the text `sign`."""
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (CHECKOUT / f"doc/{page}.md").read_text())
    [found] = [text for text in blocks if sign in text]
    return found


class PeopleHost(BootedSandbox):
    """`client` reaches it as HOST, with a bound profile. Tokens come from `issuer`."""

    server = None

    def set_up(self, debs, ca, enabled=True):
        need_program("sudo")
        self.debs = debs
        self.shell(f"rm -f {CONFIG} /var/lib/man-db/auto-update /etc/update-motd.d/* /etc/sudoers.d/*")
        self.shell(f"echo 127.0.0.1 bastion {HOST} >>/etc/hosts")
        self.boot()
        self.dpkg("--purge", NAME, CLIENT)
        self.install()
        with self.network():
            self.server = Server(ca.server())
        self.issuer = Issuer(self.server, ca)
        self.add_user("client")
        self.write("/etc/ssh/ssh_known_hosts", f"bastion,{HOST} " + self.read("/etc/ssh/ssh_host_ed25519_key.pub"))

        self.follow("version: 1", {"https://sso.example.com/realms/corp": f"{self.issuer.url}\n    caFile: {ca.file}",
                                   "${hostname}": "bastion"})
        if enabled:
            self.follow("enable --sudo")

    def install(self):
        self.dpkg("--install", *self.debs)

    def follow(self, sign, changes=None, user="root", page="people"):
        """Runs a block of the guide, with a reader's own values in place of the examples. Returns what it printed."""
        commands = block(sign, page)
        for example, value in (changes or {}).items():
            assert example in commands
            commands = commands.replace(example, value)
        directory = f"/usr/share/doc/{NAME}" if user == "root" else "."
        return self.shell(f"cd {directory}\n{commands}", user=user).stdout

    def sign_in(self, person, group="/sre"):
        """Leaves the client's files as `login` would for this person."""
        sign_in = SignIn(self.issuer, sub=person, email=f"{person}@example.com", email_verified=True, groups=[group])
        for path, content in sign_in.client_files("*.example.com").items():
            self.shell(f'umask 077; mkdir -p "$(dirname {path})"; cat >{path}', user="client", input=content)

    def deny(self, person):
        """A ban that is left to the timer."""
        self.write("/etc/security/k8s_oidc.d/ban.yaml", f"deny: [{{users: [{person}@example.com]}}]")

    def ssh(self, account, command):
        return self.run("pam-k8s-oidc", "run", "--", "ssh", f"{account}@{HOST}", command, user="client", check=False)

    def open_shell(self, person, account):
        """A login on a terminal, as a pexpect.spawn."""
        self.sign_in(person)
        shell = terminal(self.command("pam-k8s-oidc", "run", "--", "ssh", f"{account}@{HOST}", user="client"))
        shell.expect(r"\$ ")
        return shell

    def stop(self):
        if self.server:
            self.server.stop()
        super().stop()


def type_in(shell, command):
    """Runs a command in a shell from open_shell, and returns the screen. It must succeed."""
    shell.sendline(f"{command}; echo status=$?.")
    shell.expect(r"status=(\d+)\.")
    assert shell.match[1] == "0", shell.before
    return shell.before


@contextlib.contextmanager
def booted(directory, *arguments, **options):
    made = PeopleHost(directory)
    try:
        made.set_up(*arguments, **options)
        yield made
    finally:
        made.stop()


@pytest.fixture
def guided(new_dir, debs, ca):
    with booted(new_dir("booted"), debs, ca) as made:
        yield made


def from_trixie(name, *more):
    return install_once(f"{name}-trixie", lambda to: ["sh", SUPPORT / "from-trixie.sh", to, name, *more])


def install_authselect(root):
    copy = shutil.copytree(from_trixie("authselect", "libauthselect3"), root.dir / "authselect", dirs_exist_ok=True)
    root.shell(f"cp -r {copy}/usr /; mkdir -p /etc/authselect/custom /var/lib/authselect")


def install_sudo_rs(box):
    """Puts it first on the PATH as `sudo`. Its visudo needs a newer C library."""
    unpacked = from_trixie("sudo-rs")
    box.run("install", "-m4755", shutil.copy(unpacked / "usr/bin/sudo-rs", box.dir), "/usr/local/bin/sudo")
