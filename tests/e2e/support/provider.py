"""A real OpenID provider, npm's oidc-provider, and a browser that signs in to it."""

import base64
import hashlib
import html
import io
import json
import re
import secrets
import urllib.error
import urllib.parse
import urllib.request

from .bound import BOUND_CLIENT
from .system import SUPPORT, Daemon, free_port, install_once, listening, need_program
from .tokens import Key, encode, merged, number

PUBLIC_CLIENT = "bastion"
CONFIDENTIAL_CLIENT = "bastion-confidential"
POST_CLIENT = "bastion-post"  # confidential too, and registered for client_secret_post
LAPTOP_CLIENT = "laptop"  # public, and may redirect to any port on loopback
NO_DEVICE_CLIENT = "website"
CLIENT_SECRET = "a secret: with+odd/characters%"
SCOPES = ["openid", "email", "groups"]
ACCOUNTS = {
    "alice": {"email": "alice@example.com", "email_verified": True, "groups": ["/engineering", "/sre"]},
    "bob": {"email": "bob@example.com", "email_verified": True, "groups": ["/sales"]},
    "carol": {"email": "carol@example.com", "email_verified": False, "groups": ["/sre"]},
    "dave": {"email": "dave@example.com", "email_verified": True,
             "groups": ["/sre", *(f"/departments/team-{n}" for n in range(200))]},
    "erin": {"email": "erin@example.com", "email_verified": True, "groups": ["/sre"]},
}


def private_jwk(key):
    numbers = key.private.private_numbers()
    members = {"d": numbers.d, "p": numbers.p, "q": numbers.q, "dp": numbers.dmp1, "dq": numbers.dmq1,
               "qi": numbers.iqmp}
    return key.jwk(**{name: encode(number(value)) for name, value in members.items()})


class OtherMachine(urllib.request.HTTPHandler):
    """For a browser that cannot reach `login`. Only the redirect to that is plain HTTP."""

    def http_open(self, request):
        raise urllib.error.HTTPError(request.full_url, 503, "the page does not load", {}, io.BytesIO())


class Browser:
    """Keeps cookies, follows redirects and submits forms. `url` and `page` are where it is now."""

    def __init__(self, ca, stop_at_loopback=False):
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ca.client_context()),
            urllib.request.HTTPCookieProcessor(), *([OtherMachine()] if stop_at_loopback else []))

    def open(self, url, form=None, headers=None):
        request = urllib.request.Request(url, form and urllib.parse.urlencode(form).encode(), headers or {})
        try:
            response = self.opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.url, self.page = response.url, response.read().decode()
        return self.page

    def submit(self, **fields):
        """Submits the page's first form, with its hidden fields."""
        form = re.search(r'<form[^>]* action="([^"]*)".*?</form>', self.page, re.DOTALL)
        assert form, f"no form at {self.url}: {self.page}"
        hidden = dict(re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', form[0]))
        self.open(urllib.parse.urljoin(self.url, html.unescape(form[1])), {**hidden, **fields})

    def sign_in(self, account):
        self.submit(login=account, password="any")
        self.submit()  # the consent page


class Provider(Daemon):
    """The provider at `url`, with the clients above and `accounts`. It signs with `key`.

    `ttl` sets lifetimes in seconds by oidc-provider's names, such as IdToken and DeviceCode.
    """

    def __init__(self, directory, ca, accounts=ACCOUNTS, ttl=None, host="127.0.0.1"):
        node = need_program("node", "nodejs")
        packages = install_once("oidc-provider", lambda prefix: [
            "npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", "oidc-provider@8"])
        port, serving = free_port(), ca.server(host)
        self.ca, self.url, self.key = ca, f"https://{host}:{port}", Key(name="provider")
        self.redirect_uri, self.token_endpoint = f"{self.url}/callback", f"{self.url}/token"
        client = {"redirect_uris": [self.redirect_uri], "grant_types": [
            "authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"]}
        settings = directory / "settings.json"
        settings.touch(0o600)
        settings.write_text(json.dumps({
            "packages": packages, "url": self.url, "port": port, "cert": serving.cert, "tlsKey": serving.key,
            "key": private_jwk(self.key), "cookieKey": secrets.token_hex(16), "accounts": accounts, "ttl": ttl or {},
            "clients": [{**client, "client_id": PUBLIC_CLIENT, "token_endpoint_auth_method": "none"},
                        {**client, "client_id": LAPTOP_CLIENT, "token_endpoint_auth_method": "none",
                         "application_type": "native", "redirect_uris": [
                             f"http://{host}/callback" for host in ("127.0.0.1", "[::1]", "localhost")]},
                        {"client_id": BOUND_CLIENT, "token_endpoint_auth_method": "none", "application_type": "native",
                         "grant_types": ["authorization_code", "refresh_token"],
                         "redirect_uris": ["http://127.0.0.1/callback"]},
                        {**client, "client_id": NO_DEVICE_CLIENT, "token_endpoint_auth_method": "none",
                         "grant_types": ["authorization_code"]},
                        {**client, "client_id": POST_CLIENT, "client_secret": CLIENT_SECRET,
                         "token_endpoint_auth_method": "client_secret_post"},
                        {**client, "client_id": CONFIDENTIAL_CLIENT, "client_secret": CLIENT_SECRET}]}, default=str))
        super().__init__([node, SUPPORT / "provider.mjs", settings], directory / "log")
        self.wait_until(lambda: listening(port))

    def source(self, **changes):
        """An entry for the config's `issuers`, named "corp": usernames are emails, and groups start "corp:"."""
        return merged({"name": "corp", "issuerUrl": self.url, "clientId": PUBLIC_CLIENT, "caFile": self.ca.file,
                       "usernameClaim": "email", "groupsClaim": "groups", "groupsPrefix": "corp:"}, changes)

    def post(self, path, client=PUBLIC_CLIENT, **form):
        """Posts a form as a client would, to "/token" or "/device/auth". Returns the parsed reply."""
        headers = {}
        if client == CONFIDENTIAL_CLIENT:
            pair = f"{client}:{urllib.parse.quote_plus(CLIENT_SECRET)}"
            headers["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
        if client == POST_CLIENT:
            form["client_secret"] = CLIENT_SECRET
        return json.loads(Browser(self.ca).open(self.url + path, {"client_id": client, **form}, headers))

    def tokens(self, account="alice", client=PUBLIC_CLIENT, **more):
        """Signs in by the authorization code flow. Returns the reply, with `id_token` and `refresh_token`."""
        verifier, browser = secrets.token_urlsafe(32), Browser(self.ca)
        browser.open(f"{self.url}/auth?" + urllib.parse.urlencode({
            "client_id": client, "response_type": "code", "scope": " ".join(SCOPES), "redirect_uri": self.redirect_uri,
            "code_challenge": encode(hashlib.sha256(verifier.encode()).digest()), "code_challenge_method": "S256",
            **more}))
        browser.sign_in(account)
        code = urllib.parse.parse_qs(urllib.parse.urlsplit(browser.url).query)["code"][0]
        return self.post("/token", client, grant_type="authorization_code", code=code, code_verifier=verifier,
                         redirect_uri=self.redirect_uri)

    def visit(self, link, account):
        """Signs in from the link that `login` prints. Returns the address at which the browser ends."""
        browser = Browser(self.ca, stop_at_loopback=True)
        browser.open(link)
        browser.sign_in(account)
        return browser.url

    def id_token(self, account="alice", client=PUBLIC_CLIENT):
        return self.tokens(account, client)["id_token"]

    def approve(self, user_code, account="alice"):
        """Enters a device grant's user code, confirms it and signs in."""
        browser = self._enter(user_code)
        browser.submit()
        browser.sign_in(account)
        assert "Sign-in Success" in browser.page, browser.page

    def deny(self, user_code):
        self._enter(user_code).submit(abort="yes")

    def _enter(self, user_code):
        browser = Browser(self.ca)
        browser.open(f"{self.url}/device")
        browser.submit(user_code=user_code)
        assert 'name="confirm"' in browser.page, f"the provider does not know the code {user_code}"
        return browser
