"""A real Keycloak, with a realm that is set up as doc/providers.md says. It needs Java and Maven."""

import json
import os
import signal
import urllib.request

from .bound import BOUND_CLIENT
from .provider import ACCOUNTS, CONFIDENTIAL_CLIENT, LAPTOP_CLIENT, Browser
from .system import Daemon, free_port, install_once, need_program
from .tokens import merged

VERSION = "26.7.3"
PASSWORD = "a password"


def client(name, device):
    """A public client with a Group Membership mapper."""
    mapper = {"name": "groups", "protocol": "openid-connect", "protocolMapper": "oidc-group-membership-mapper",
              "config": {"claim.name": "groups", "id.token.claim": "true", "full.path": "true"}}
    return {"clientId": name, "publicClient": True, "redirectUris": ["http://127.0.0.1/callback"],
            "protocolMappers": [mapper], "attributes": {
                "pkce.code.challenge.method": "S256", "oauth2.device.authorization.grant.enabled": str(device).lower()}}


class Keycloak(Daemon):
    """Like provider.Provider. BOUND_CLIENT has no device grant, and the other clients have."""

    def __init__(self, directory, ca):
        need_program("java", "default-jre-headless")
        need_program("mvn", "maven")
        home = install_once(f"keycloak-{VERSION}", lambda prefix: ["sh", "-ec", f"""mkdir {prefix}; cd {prefix}
            mvn -q -B dependency:copy -Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz -DoutputDirectory=.
            tar -x --strip-components=1 -f *.tar.gz; rm *.tar.gz"""])
        port, serving = free_port(), ca.server()
        self.ca, self.server = ca, f"https://127.0.0.1:{port}"
        self.url = f"{self.server}/realms/staff"
        super().__init__([home / "bin/kc.sh", "start-dev", "--db", "dev-mem", "--http-host", "127.0.0.1", "--http-port",
                          free_port(), "--https-port", port, "--https-certificate-file", serving.cert,
                          "--https-certificate-key-file", serving.key], directory / "log", start_new_session=True,
                         env={**os.environ, "KC_BOOTSTRAP_ADMIN_USERNAME": "admin",
                              "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD})
        try:
            self.wait_until(self._admin_token, timeout=600)
            self.admin("", self._realm())
        except BaseException:
            self.stop()
            raise

    def _realm(self):
        clients = [client(BOUND_CLIENT, device=False), client(LAPTOP_CLIENT, device=True)]
        clients.append({**clients[1], "clientId": CONFIDENTIAL_CLIENT, "publicClient": False})
        users = [{"username": name, "email": ACCOUNTS[name]["email"], "emailVerified": True, "enabled": True,
                  "firstName": name, "lastName": "Example", "groups": ["/sre"], "realmRoles": ["default-roles-staff"],
                  "credentials": [{"type": "password", "value": PASSWORD}]} for name in ("alice", "erin")]
        return {"realm": "staff", "enabled": True, "groups": [{"name": "sre"}], "clients": clients, "users": users}

    def _admin_token(self):
        try:
            return json.loads(Browser(self.ca).open(f"{self.server}/realms/master/protocol/openid-connect/token", {
                "grant_type": "password", "client_id": "admin-cli", "username": "admin",
                "password": PASSWORD})).get("access_token")
        except (OSError, ValueError):
            return None

    def admin(self, path, body=None, method=None):
        """A request below /admin/realms. Returns the parsed reply, if there is one."""
        request = urllib.request.Request(
            f"{self.server}/admin/realms{path}", body and json.dumps(body).encode(),
            {"Authorization": f"Bearer {self._admin_token()}", "Content-Type": "application/json"}, method=method)
        with Browser(self.ca).opener.open(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")

    def source(self, **changes):
        return merged({"name": "corp", "issuerUrl": self.url, "caFile": self.ca.file, "usernameClaim": "email",
                       "groupsClaim": "groups", "groupsPrefix": "corp:"}, changes)

    def visit(self, link, account):
        browser = Browser(self.ca, stop_at_loopback=True)
        browser.open(link)
        browser.submit(username=account, password=PASSWORD)
        return browser.url

    def replace_signing_key(self, realm="staff", keep_old=False):
        old = [part for part in self.admin(f"/{realm}/components?type=org.keycloak.keys.KeyProvider")
               if part["providerId"] == "rsa-generated"]
        self.admin(f"/{realm}/components", {"config": {"priority": [str(1000 + len(old))]}, **{
            key: old[0][key] for key in ("name", "providerId", "providerType", "parentId")}})
        for part in [] if keep_old else old:
            self.admin(f"/{realm}/components/{part['id']}", method="DELETE")

    def stop(self):
        os.killpg(self.process.pid, signal.SIGKILL)  # kc.sh may have Java as its child.
        self.process.wait()
