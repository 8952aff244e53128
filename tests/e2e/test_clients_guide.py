"""The examples of doc/clients.md for a person who signs in once, against a real provider, ssh and sshd.

The page's CronJob runs in test_examples_kubernetes.py, and its `run` and askpass.sh lines in test_ssh_guide.py.
"""

import concurrent.futures
import sys
import time

import pytest

from support import guide, product
from support.bastion import EXAMPLES, ROLE_GROUP, Bastion
from support.bound import BOUND, BOUND_CLIENT
from support.provider import Provider
from support.system import PATH, need_program, wait_until
from support.tokens import claims_of

ID_TOKEN_SECONDS = 12
HOSTS = ("bastion.example.com", "db.example.com")
OUTSIDER = "db.example.com.other.test"


def block(sign, language="sh"):
    return guide.block(sign, "clients", language)


LOGIN, EVAL, JUMP = block("login --issuer").splitlines()


class Laptop(Bastion):
    """`client` has signed in as dave, whose token takes many parts. ssh logs in as deploy."""

    def set_up(self, provider):
        self.reset()
        self.configure(provider.source(**{**BOUND, "boundTo": [f"ssh://{name}" for name in (*HOSTS, OUTSIDER)]}))
        self.sudoers(f"%{ROLE_GROUP} ALL=(ALL) NOPASSWD: ALL")
        self.sshds = {name: self.sshd(name, f"Include {EXAMPLES}/sshd_config.d/10-token.conf")
                      for name in (*HOSTS, OUTSIDER)}
        self.ssh_config = self.box.read("/home/client/.ssh/config") + "Host *\n User deploy\n"
        self.write("/home/client/browser", '#!/bin/sh\necho "$1" >>/home/client/links\n', 0o755)
        self.write("/home/client/links", "", owner="client")

        command = LOGIN.replace("https://sso.example.com/realms/corp", provider.url)
        assert f"--client-id {BOUND_CLIENT} " in command
        command += f" --ca-file {provider.ca.file}"
        with concurrent.futures.ThreadPoolExecutor() as pool:
            login = pool.submit(self.script, command)
            wait_until(lambda: self.links() or login.done() and login.result(), "the browser")
            # `login` takes the redirect only from its own user.
            self.call(need_program("curl"), "--silent", provider.visit(self.links()[0], "dave"))
            assert "dave" in login.result()

    def links(self):
        return self.box.path("/home/client/links").read_text().split()

    def try_script(self, script, under=()):
        """A new shell, whose profile has the guide's second line."""
        return self.call(*under, "sh", "-ec", f"{EVAL}\n{script}", input="", env={"BROWSER": "/home/client/browser"})

    def script(self, script):
        done = self.try_script(script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def signed_in(new_sandbox, new_dir, ca):
    provider = Provider(new_dir("provider"), ca, ttl={"IdToken": ID_TOKEN_SECONDS})
    made = Laptop(new_sandbox(), ca)
    try:
        made.set_up(provider)
        yield made
    finally:
        provider.stop()
        made.server.stop()


@pytest.fixture
def laptop(signed_in):
    signed_in.write("/home/client/.ssh/config", signed_in.ssh_config, owner="client")
    signed_in.box.syslog(clear=True)
    return signed_in


def test_one_sign_in_serves_many_logins_across_the_tokens_expiry(laptop):
    first = laptop.script("pam-k8s-oidc token --audience ssh://any").split("~")[0]
    laptop.script("""mkfifo go
        setsid --fork sh -c 'read line <go; ssh db.example.com id -un >result; mv result detached' >/dev/null 2>&1""")
    ten = "for n in 1 2 3 4 5 6 7 8 9 10; do ssh bastion.example.com id -un; done"
    assert laptop.script(ten) == "deploy\n" * 10
    wait_until(lambda: time.time() > claims_of(first)["exp"], "the first token's expiry")

    laptop.box.shell("echo >go", user="client")
    assert laptop.script(f"{ten}; {JUMP} id -un") == "deploy\n" * 11
    wait_until(laptop.box.path("/home/client/detached").exists, "the detached process")
    assert laptop.box.read("/home/client/detached") == "deploy\n"

    logins = [(line["reason"], line["username"]) for line in laptop.decisions()]
    assert logins == [("ok", "dave@example.com")] * 23 and len(laptop.links()) == 1


def test_a_host_outside_the_patterns_gets_nothing(laptop):
    laptop.write("/home/client/earlier", '#!/bin/sh\necho "the person is asked: $1" >&2\necho wrong\n', 0o755)
    done = laptop.try_script(f"ssh -oNumberOfPasswordPrompts=1 -oPreferredAuthentications=keyboard-interactive "
                             f"-J {HOSTS[0]} {OUTSIDER} true",
                             under=["env", "SSH_ASKPASS=/home/client/earlier", "SSH_ASKPASS_REQUIRE=force"])
    assert done.returncode == 255 and f"the person is asked: (deploy@{OUTSIDER}) Password: " in done.stderr
    assert laptop.reasons() == ["ok"]  # That is the jump host. The other would have accepted the token too.


def test_no_token_is_in_an_argument_or_the_environment(laptop):
    """The token is near its expiry, so the trace has a renewal too."""
    first = laptop.script("pam-k8s-oidc token --audience ssh://any").split("~")[0]
    wait_until(lambda: time.time() > claims_of(first)["exp"] - 5, "the token to age")
    kept = "grep -rahoE '[A-Za-z0-9_-]{40,}' .config .local .cache 2>/dev/null || true"
    secrets = laptop.script(kept).split()
    # Only root's strace can read the arguments in a process that forbids core files.
    laptop.box.run(need_program("strace"), "--user=client", "-fv", "-s100000", "-etrace=execve,execveat", "-o", "trace",
                   "sh", "-ec", f"{EVAL}; {JUMP} true", input="", env={
                       "HOME": "/home/client", "PATH": f"{product.COMMAND.parent}:{PATH}",
                       "LSAN_OPTIONS": "detect_leaks=0"})
    secrets += laptop.script(kept).split()
    calls = laptop.box.read("/home/root/trace")
    assert "Token part 2/" in calls and "pam-k8s-oidc-fetch" in calls
    assert len(secrets) >= 8 and "eyJ" not in calls and not any(secret[-40:] in calls for secret in secrets)


def test_control_persist(laptop):
    laptop.write("/home/client/.ssh/config", laptop.ssh_config + block("ControlPath", "text"), owner="client")
    assert laptop.script("for n in 1 2 3; do ssh db.example.com id -un 2>/dev/null; done") == "deploy\n" * 3
    assert laptop.call("ssh", "db.example.com", "true").returncode == 0  # as an editor without the variables
    laptop.script("ssh -O exit db.example.com")
    assert laptop.reasons() == ["ok"]


@pytest.mark.parametrize("before", ["", "pam-k8s-oidc run --"], ids=["env", "run"])
def test_ansible(laptop, before):
    need_program("ansible", "ansible-core")
    laptop.write("/home/client/ansible.cfg", block("ssh_args", "ini"))
    printed = laptop.script(f"""{before} {block("--become")}
        for socket in .ansible/cp/*; do ssh -S "$socket" -O exit any; done""")
    assert all(f"{name} | CHANGED | rc=0 >>\nuid=0(root)" in printed for name in HOSTS)
    assert laptop.reasons() == ["ok", "ok"]


def test_paramiko(laptop):
    pytest.importorskip("paramiko", reason="needs the Debian package python3-paramiko")
    known = laptop.box.read("/home/client/.ssh/known_hosts")
    server, other = (laptop.sshds[name] for name in HOSTS)
    laptop.write("/home/client/example.py", block("paramiko", "python").replace(", 22\n", f", {server.port}\n"))

    def run_trusting(sshd):
        key = sshd.known_hosts.read_text().split(" ", 1)[1]
        laptop.write("/home/client/.ssh/known_hosts", f"{known}{HOSTS[0]} {key}", owner="client")
        return laptop.try_script(f"{sys.executable} example.py")

    assert "Bad host key" in run_trusting(other).stderr and laptop.reasons() == []
    done = run_trusting(server)
    assert "(deploy)" in done.stdout and laptop.reasons() == ["ok"], done.stderr
