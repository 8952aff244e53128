"""What a person who cannot read the host's log is told, by real ssh and sshd."""

import json
import signal

import pytest

from support import guide, product
from support.bastion import CONFIG, KEY, finish
from support.host import to_yaml
from support.https import Reply
from support.tokens import now

pytest_plugins = ["support.bastion"]

ENV = 'eval "$(pam-k8s-oidc env)";'
WAYS = pytest.mark.parametrize("way", [ENV, "pam-k8s-oidc run --"], ids=["env", "run"])
STATE = "/home/client/.local/state/pam-k8s-oidc"


@pytest.fixture
def person(bastion):
    """`client` has signed in, before they were added to the group that the host wants."""
    issuer, ssh_config = bastion.issuer, bastion.box.read("/home/client/.ssh/config")
    issuer.discovery["token_endpoint"] = f"{issuer.url}/token"
    issuer.server.routes["/token"] = lambda request: {"id_token": issuer.token_of_size(1100, groups=["new"])}
    issuer.server.requests.clear()
    bastion.configure(issuer.source(usernamePrefix="corp:", groupsClaim="groups", groupsPrefix="corp:"),
                      bindings=[{"from": "corp", "groups": ["corp:new"], "roles": ["operator"]}])
    bastion.box.shell(f"rm -rf .local; mkdir -p {STATE} .config/pam-k8s-oidc", user="client")
    set_hosts(bastion, "bastion")
    keep(bastion, groups=["old"])
    yield bastion
    bastion.write("/home/client/.ssh/config", ssh_config, owner="client")


def set_hosts(bastion, pattern):
    bastion.write("/home/client/.config/pam-k8s-oidc/client.yaml", to_yaml({"version": 1, "profiles": [
        {"name": "work", "hosts": [pattern], "issuerUrl": bastion.issuer.url, "clientId": "bastion",
         "caFile": bastion.issuer.ca.file}]}), owner="client")


def keep(bastion, refresh_token="r", size=1100, **claims):
    bastion.write(f"{STATE}/work.json", json.dumps({
        "issuerUrl": bastion.issuer.url, "clientId": "bastion", "idToken": bastion.issuer.token_of_size(size, **claims),
        "refreshToken": refresh_token, "receivedAt": now()}), owner="client")


def ssh(bastion, way=ENV, words="deploy@bastion"):
    return bastion.call("sh", "-c", f"{way.replace(';', '; exec')} ssh {words} id -un")


@WAYS
def test_after_a_refusal_the_next_login_gets_a_fresh_token(person, way):
    said = ssh(person, way).stderr
    assert "has no role" in said and "If you were just added to a group, try again" in said
    assert [ssh(person, way).stdout for _ in range(2)] == ["deploy\n"] * 2
    assert person.reasons() == ["no-role", "ok", "ok"] and person.issuer.server.paths().count("/token") == 1


def test_a_refusal_when_no_fresh_token_can_be_had(person):
    person.issuer.server.routes["/token"] = Reply({"error": "invalid_grant"}, 400)
    ssh(person)
    for said in ssh(person).stderr, person.call("pam-k8s-oidc", "status").stdout:
        assert "invalid_grant; run: pam-k8s-oidc login work" in said
    keep(person, refresh_token=None, groups=["old"])
    assert "added to a group, run: pam-k8s-oidc login work" in ssh(person).stderr


@WAYS
def test_a_host_that_fits_no_profile(person, way):
    set_hosts(person, "*.example.com")
    done = ssh(person, way)
    assert done.returncode in (255, -signal.SIGTERM) and "Too many" not in done.stderr
    assert 'no profile has "bastion" among its hosts' in done.stderr and 'fits "*.example.com"' in done.stderr
    assert "pam_unix(sshd:auth)" not in person.log(), "ssh went on with empty passwords"

    child = person.terminal("env", f"PATH={product.COMMAND.parent}:/usr/bin", "sh", "-c",
                            f"{way} ssh ops@bastion id -un")
    child.expect_exact("no profile has")
    child.expect_exact("Password: ")
    child.sendline("correct horse")
    assert finish(child)[0].split()[-1] == "ops"


def test_six_keys_in_an_agent(person):
    keep(person, groups=["new"])
    person.box.shell("for n in 1 2 3 4 5 6; do ssh-keygen -q -t ed25519 -N '' -f key$n; done", user="client")

    def with_agent(words):
        return person.call("ssh-agent", "sh", "-c", f"ssh-add -q key? {KEY}; {ENV} ssh {words} id -un")

    assert "Too many authentication failures" in with_agent("deploy@bastion").stderr
    suggested = guide.block("IdentitiesOnly", "clients", "text").replace("*.example.com", "bastion")
    suggested = suggested.partition("    Control")[0]
    person.box.shell("cat >>.ssh/config", user="client", input=suggested)
    assert with_agent("deploy@bastion").stdout == "deploy\n" and person.reasons() == ["ok"]
    assert with_agent(f"-oIdentityFile={KEY}.pub ops@bastion").stdout == "ops\n" and person.reasons() == []


@WAYS
@pytest.mark.parametrize("size", [700, 1100])
def test_a_broken_config_on_the_host(person, way, size):
    person.write(CONFIG, "version: [")
    keep(person, size=size)
    host, client = ssh(person, way).stderr.split("pam-k8s-oidc: ")
    assert "its config is broken" in host and "tell its administrator" in host
    assert "if it has printed no reason" in client


def test_a_full_home(person):
    keep(person, groups=["new"])
    person.box.shell(f"""cp -a {STATE} /run/copy; touch /run/copy/work.lock; chown -R client /run/copy
        mount -t tmpfs -o size=16k tmpfs {STATE}; cp -a /run/copy/. {STATE}; cat /dev/zero >{STATE}/fill || true""")
    shared = f"/dev/shm/pam-k8s-oidc-{person.box.user('client').uid}"
    try:
        assert ssh(person).stdout == "deploy\n" and person.reasons() == ["ok"]
        assert "bastion did not ask for part 2" in ssh(person, words="nobody-here@bastion").stderr
        # Where the login cannot be noted, a refused token would be sent again and again.
        person.box.shell(f"rm -r {shared}; ln -s /home/client/.ssh {shared}; chown -h client {shared}")
        person.box.shell("chmod 700 .ssh; touch -d yesterday .ssh/*", user="client")
        assert "No space left on device" in ssh(person).stderr and person.reasons() == []
        assert person.box.path(KEY).exists()
    finally:
        person.box.shell(f"umount {STATE}; rm -rf {shared} /run/copy")
