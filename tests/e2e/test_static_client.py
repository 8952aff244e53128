"""The tarball that `tests/systems static` names in STATIC_CLIENT, in a root with no C library and no shell."""

import json
import os
import re
import shlex
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest

from support.bastion import EXAMPLES, Bastion, finish, terminal
from support.bound import BOUND, BOUND_CLIENT
from support.provider import Provider
from support.system import run
from support.tokens import now

pytestmark = pytest.mark.systems

PROVIDER, HOST, NAME_SERVER = "login.example.com", "bastion.example.com", "127.53.53.53"
HOME = "/home/person"


class AllIsLoopback(socketserver.BaseRequestHandler):
    """DNS, in which every name has the address 127.0.0.1 and no other."""

    def handle(self):
        query, server = self.request
        question = query[12:query.index(0, 12) + 5]
        answer = bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001") if question[-4:-2] == b"\0\1" else b""
        counts = bytes([0, 1, 0, bool(answer), 0, 0, 0, 0])
        server.sendto(query[:2] + b"\x81\x80" + counts + question + answer, self.client_address)


@pytest.fixture(scope="module")
def provider(new_dir, ca):
    """The client finds it by DNS, and the tests' browser by a patch."""
    look_up = socket.getaddrinfo
    with socketserver.UDPServer((NAME_SERVER, 53), AllIsLoopback) as names, pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", lambda _, *rest: look_up("127.0.0.1", *rest))
        made = Provider(new_dir("provider"), ca, host=PROVIDER)
        threading.Thread(target=names.serve_forever, daemon=True).start()
        yield made
        names.shutdown()
        made.stop()


@pytest.fixture(scope="module")
def bastion(new_sandbox, ca, provider):
    made = Bastion(new_sandbox(), ca).reset()
    made.box.shell(f"echo 127.0.0.1 {PROVIDER} >>/etc/hosts")
    made.configure(provider.source(**{**BOUND, "boundTo": [f"ssh://{HOST}"]}))
    made.stack("@include token-only")
    made.sshd(HOST, f"Include {EXAMPLES}/sshd_config.d/10-token.conf")
    yield made
    made.server.stop()


class Laptop:
    """A root inside the bastion's sandbox. Its one user has unpacked the client at home, under umask 002."""

    def __init__(self, bastion, provider, uid=1234, directory="."):
        self.box, self.provider, self.uid = bastion.box, provider, uid
        self.root = "/home/" + Path(tempfile.mkdtemp(dir=self.box.path("/home"))).name
        tarball = Path(os.environ["STATIC_CLIENT"])
        self.command = f"{HOME}/{directory}/{tarball.name.removesuffix('.tar.gz')}/bin/pam-k8s-oidc"
        self.prepare(f"""chmod 755 .; mkdir -p dev etc/ssl/certs proc .{HOME}; chown {uid}:{uid} .{HOME}
            touch dev/null; mount --bind /dev/null dev/null; mount -t proc proc proc
            echo nameserver {NAME_SERVER} >etc/resolv.conf
            umask 002; cd .{HOME}; setpriv --reuid={uid} --regid={uid} --clear-groups \
                sh -ec 'mkdir -p {directory}; tar -C {directory} -xz' <{tarball}""")

    def prepare(self, script):
        self.box.shell(f"cd {self.root}; {script}")

    def trust(self, ca, place="cert.pem"):
        self.prepare(f"cp {ca.file} etc/ssl/{place}; openssl rehash etc/ssl/certs")

    def add_ssh(self):
        libraries = " ".join(re.findall(r"/\S+", run("ldd", "/usr/bin/ssh").stdout))
        self.prepare(f"""cp --parents -L /usr/bin/ssh {libraries} .; mkdir -m 1777 tmp
            echo person:x:{self.uid}:{self.uid}::{HOME}: >etc/passwd
            cp -r /home/client/.ssh .{HOME}; chown -R {self.uid} .{HOME}/.ssh""")

    def words(self, *command, env=None):
        return self.box.command("sh", "-c", 'umask 002; exec "$@"', "-", "chroot", f"--userspec={self.uid}:{self.uid}",
                                self.root, *command, env={"HOME": HOME, **(env or {})})

    def run(self, *command, env=None, **options):
        return run(*self.words(*command, env=env), start_new_session=True, **options)

    def login(self, *options):
        return [self.command, "login", "work", "--issuer", self.provider.url, "--client-id", BOUND_CLIENT, "--host",
                HOST, *options]

    def sign_in(self):
        child = terminal(self.words(*self.login()))
        child.expect(r"(https://\S+)\s+A browser on another machine")
        child.sendline(self.provider.visit(child.match[1], "alice"))
        screen, status = finish(child)
        assert status == 0 and "signed in as alice@example.com" in screen, screen

    def refusal(self, *options):
        screen, status = finish(terminal(self.words(*self.login(*options))))
        assert status != 0, screen
        return screen

    def age_token(self):
        file = self.box.path(f"{self.root}{HOME}/.local/state/pam-k8s-oidc/work.json")
        file.write_text(json.dumps({**json.loads(file.read_text()), "receivedAt": now(-7200)}))


@pytest.mark.parametrize("uid", [1234, 0])
def test_it_signs_in_and_logs_in_and_renews(bastion, provider, ca, uid):
    laptop, ssh = Laptop(bastion, provider, uid), ["ssh", f"deploy@{HOST}", "id", "-un"]
    laptop.trust(ca, "certs/company.pem")  # as on Debian
    laptop.sign_in()

    laptop.add_ssh()
    exports = dict(word.split("=", 1) for word in shlex.split(laptop.run(laptop.command, "env").stdout.replace(";", ""))
                   if word != "export")
    for command, env in ([laptop.command, "run", "--", *ssh], {}), (ssh, exports):
        assert laptop.run(*command, env=env).stdout == "deploy\n"
        laptop.age_token()
        assert laptop.run(*command, env=env).stdout == "deploy\n"
        lines = bastion.decisions()
        assert [(line["reason"], line["audience"]) for line in lines] == [("ok", f"ssh://{HOST}")] * 2
        assert lines[0]["token"] != lines[1]["token"]


def test_it_trusts_the_systems_cas_unless_it_is_given_one(bastion, provider, ca, other_ca):
    laptop = Laptop(bastion, provider)
    laptop.trust(other_ca)
    assert "SSL certificate problem" in laptop.refusal()
    laptop.trust(ca)
    laptop.sign_in()
    laptop.trust(other_ca, "other.pem")
    assert "SSL certificate problem" in laptop.refusal("--ca-file", "/etc/ssl/other.pem")


def test_it_names_a_directory_that_a_group_can_write(bastion, provider, ca):
    laptop = Laptop(bastion, provider, directory="opt")
    laptop.trust(ca)
    assert f"run: chmod go-w {HOME}/opt\r" in laptop.refusal()
    laptop.prepare(f"chmod go-w .{HOME}/opt")
    laptop.sign_in()
