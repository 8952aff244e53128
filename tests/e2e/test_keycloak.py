"""The Keycloak recipe of doc/providers.md, step by step, on a new realm. `tests/systems keycloak` runs it."""

import json
import re
import time

import pytest
import yaml

from support import product
from support.bastion import CONFIG, EXAMPLES, Bastion, finish
from support.host import to_yaml
from support.keycloak import PASSWORD, client
from support.provider import Browser
from support.system import CHECKOUT, PATH
from support.tokens import now

pytestmark = pytest.mark.systems

HOST = "bastion.example.com"
RECIPE = (CHECKOUT / "doc/providers.md").read_text().split("\n## Keycloak\n")[1].split("\n## ")[0]


class Site(Bastion):
    """The realm `corp`, a host with the recipe's config, and a laptop."""

    def set_up(self, keycloak):
        self.keycloak, self.url, self.count = keycloak, f"{keycloak.server}/realms/corp", 0
        keycloak.admin("", {"realm": "corp", "enabled": True})
        self.admin("groups", {"name": "oncall"})
        self.admin("clients", client("ssh", device=False))
        self.admin("clients", {**client("ssh-browser", device=True), "standardFlowEnabled": False})
        self.reset()
        self.box.shell("sed -i '/^auth/s|pam_k8s_oidc.so|& device=keycloak|' /etc/pam.d/token-only")
        self.stack("@include token-only")
        self.sshd(HOST, f"Include {EXAMPLES}/sshd_config.d/10-token.conf")

    def admin(self, path, body=None, method=None):
        return self.keycloak.admin(f"/corp/{path}", body, method)

    def follow_config(self, **changes):
        config = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", RECIPE)[1])
        config["issuers"][0].update(issuerUrl=self.url, caFile=self.keycloak.ca.file, **changes)
        self.write(CONFIG, to_yaml(config))

    def command_of(self, subcommand):
        line = re.search(rf"pam-k8s-oidc {subcommand} --issuer(?:\\\n|[^`\n])*", RECIPE)[0]
        return line.replace("https://sso.example.com/realms/corp", self.url) + f" --ca-file {self.keycloak.ca.file}"

    def new_person(self, groups=("/oncall",), verified=True):
        """They have the laptop from now on. Returns their path in the admin API."""
        self.count += 1
        self.name = f"person{self.count}"
        self.admin("users", {"username": self.name, "email": f"{self.name}@example.com", "emailVerified": verified,
                             "enabled": True, "firstName": "A", "lastName": "Person", "groups": groups,
                             "credentials": [{"type": "password", "value": PASSWORD}]})
        self.box.shell("rm -rf .config .local", user="client")
        return "users/" + self.admin(f"users?exact=true&username={self.name}")[0]["id"]

    def sign_in(self):
        """Returns all that it has printed."""
        child, said = self.terminal("env", f"PATH={product.COMMAND.parent}:{PATH}", "BROWSER=false", "sh", "-c",
                                    self.command_of("login")), ""
        while child.expect([r"(https://\S+)\s+A browser on another", "You are signed in"]) == 0:
            said += child.before
            child.sendline(self.keycloak.visit(child.match[1], self.name))
        return said + child.before + child.after + finish(child)[0]

    def script(self, script):
        done = self.call("sh", "-c", f'eval "$(pam-k8s-oidc env)"; {script}')
        return done.stdout + done.stderr

    def ssh(self):
        return self.script(f"ssh ops@{HOST} id -un")

    def kept(self):
        return self.box.path("/home/client/.local/state/pam-k8s-oidc/127.0.0.1.json")

    def after_five_minutes(self):
        """Logs in with a token that the client has had to renew."""
        self.kept().write_text(json.dumps({**json.loads(self.kept().read_text()), "receivedAt": now(-7200)}))
        return self.ssh()


@pytest.fixture(scope="module")
def shared_site(new_sandbox, ca, keycloak):
    made = Site(new_sandbox(hostname="bastion"), ca)
    made.set_up(keycloak)
    yield made
    made.server.stop()


@pytest.fixture
def site(shared_site):
    shared_site.follow_config()
    shared_site.decisions()
    return shared_site


def test_init_and_check(site):
    printed = site.call("sh", "-c", site.command_of("init"), user="root")
    [source] = yaml.safe_load(printed.stdout)["issuers"]
    assert (source["boundClientId"], source["usernameClaim"], source["groupsClaim"]) == (
        "ssh", "preferred_username", "groups")
    for _ in "the recipe's config", "that of init":
        done = site.call("pam-k8s-oidc", "check", "--online", user="root")
        assert done.returncode == 0 and "is off for" in done.stdout, done.stdout
        site.write(CONFIG, printed.stdout)


def test_login_status_renewal_and_logout(site):
    site.new_person()
    assert f"You are signed in as {site.name}@example.com" in site.sign_in()
    assert "groups    /oncall" in site.script(f"pam-k8s-oidc status {HOST}")
    assert site.ssh() == site.after_five_minutes() == "ops\n"
    first, second = site.decisions()
    assert first["username"] == second["username"] == f"keycloak:{site.name}" and first["token"] != second["token"]

    copy = site.kept().read_text()
    assert site.script("pam-k8s-oidc logout") == "You are signed out.\n" and "you are not signed in" in site.ssh()
    site.write(f"/home/client/.local/state/pam-k8s-oidc/{site.kept().name}", copy, owner="client")
    assert re.search("invalid_grant.*run: pam-k8s-oidc login", site.after_five_minutes())


def test_browser_sign_in(site):
    site.new_person()
    child = site.terminal("ssh", f"ops@{HOST}", "id -un")
    child.expect_exact("Enter to use a browser")
    child.sendline("")
    child.expect(r"(https://\S+)\s")
    browser = Browser(site.keycloak.ca)
    browser.open(child.match[1])
    browser.submit(username=site.name, password=PASSWORD)
    browser.submit(accept="Yes")
    child.expect_exact("press Enter")
    child.sendline("")
    assert finish(child)[0].split()[-1] == "ops"
    assert [(line["reason"], line["username"]) for line in site.decisions()] == [("ok", f"keycloak:{site.name}")]


def test_a_person_joins_and_leaves_the_group(site):
    membership = f"{site.new_person(groups=())}/groups/{site.admin('groups')[0]['id']}"
    site.sign_in()
    site.admin(membership, method="PUT")
    assert "has no role" in site.ssh() and site.ssh() == "ops\n"
    site.admin(membership, method="DELETE")
    assert "has no role" in site.after_five_minutes()
    assert site.reasons() == ["no-role", "ok", "no-role"]


def test_what_ends_a_sign_in(site):
    person = site.new_person()
    site.sign_in()
    site.admin(f"{person}/reset-password", {"type": "password", "value": PASSWORD}, "PUT")
    assert site.after_five_minutes() == "ops\n"
    site.admin(person, {"enabled": False}, "PUT")
    assert re.search("(?i)user disabled.*run: pam-k8s-oidc login", site.after_five_minutes())
    site.admin(person, {"enabled": True}, "PUT")
    assert site.after_five_minutes() == "ops\n"
    time.sleep(1)  # Keycloak ends only the tokens from before the second of the sign-out.
    site.admin(f"{person}/logout", method="POST")
    assert re.search("invalid_grant.*run: pam-k8s-oidc login", site.after_five_minutes())
    assert site.reasons() == ["ok", "ok"]


def test_an_address_that_is_not_verified(site):
    site.new_person(verified=False)
    assert "has not verified your e-mail address" in site.sign_in()
    assert site.ssh() == "ops\n"
    site.follow_config(usernameClaim="email")
    assert "this host refuses it (claim)" in site.ssh() and site.reasons() == ["ok", "claim"]
    assert "has not verified this address" in site.script("pam-k8s-oidc status")


def test_a_person_without_the_role_offline_access(site):
    roles = f"{site.new_person()}/role-mappings/realm"
    site.admin(roles, site.admin(roles), "DELETE")
    assert re.search("(?s)not_allowed.*Trying once more.*You are signed in", site.sign_in())
    assert site.ssh() == site.after_five_minutes() == "ops\n"


def test_a_scope_that_the_realm_lacks(site):
    site.new_person()
    child = site.terminal("env", "BROWSER=false", "sh", "-c",
                          f"{product.COMMAND.parent}/{site.command_of('login')} --scope groups")
    child.expect(r"(https://\S+)\s+A browser on another")
    browser = Browser(site.keycloak.ca, stop_at_loopback=True)
    browser.open(child.match[1])
    child.sendline(browser.url)
    assert re.search('invalid_scope.*"groups openid", so give others with --scope', finish(child)[0])


def test_key_rotation(site):
    site.new_person()
    site.sign_in()
    assert site.ssh() == "ops\n"
    site.keycloak.replace_signing_key("corp", keep_old=True)
    site.call("pam-k8s-oidc", "refresh", user="root")
    assert site.after_five_minutes() == "ops\n"
    site.keycloak.replace_signing_key("corp")
    site.call("pam-k8s-oidc", "refresh", user="root")
    assert "sign in again with: pam-k8s-oidc login" in site.after_five_minutes()
    site.sign_in()
    assert site.ssh() == "ops\n" and site.reasons() == ["ok", "ok", "binding", "ok"]
