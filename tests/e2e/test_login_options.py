"""What `login` asks a provider for, and what it says when the provider refuses."""

import re
import shlex
from urllib.parse import parse_qsl

import pytest
import yaml

from support import product
from support.https import Reply
from support.issuer import Issuer
from support.laptop import sign_in
from support.provider import CLIENT_SECRET, CONFIDENTIAL_CLIENT
from support.system import CHECKOUT, free_port
from support.tokens import ABSENT

pytest_plugins = ["support.laptop"]

USUAL = ["openid", "email", "profile", "offline_access"]
PORT = free_port()  # in place of the recipes' 8000
ANY_PORT, FIXED = r"http://127\.0\.0\.1:\d+/callback", f"http://localhost:{PORT}/callback"

# As each provider's documentation or source has it: the scopes that it lists, those that it allows the recipe's client,
# those that the recipe's claims or renewal need, and the redirects that it takes.
PROVIDERS = {
    "Keycloak": (USUAL, USUAL, {"profile"}, ANY_PORT),
    "Entra ID": (USUAL, USUAL, {"profile", "offline_access"}, r"http://localhost:\d+"),
    "Okta": ([*USUAL, "groups"], [*USUAL, "groups"], {"email", "groups", "offline_access"}, FIXED),
    "Authentik": (USUAL, USUAL, {"email", "profile", "offline_access"}, FIXED),
    "Zitadel": (USUAL, USUAL, {"offline_access"}, ANY_PORT),
    "Dex": ([*USUAL, "groups"], [*USUAL, "groups"], {"email", "groups", "offline_access"}, FIXED),
    "Google": (USUAL[:3], USUAL[:3], {"email"}, ANY_PORT),
    "GitLab for people": (["api", *USUAL[:3]], ["openid"], set(), ANY_PORT),
}


def grant(issuer, fields, **claims):
    token = issuer.token(aud=fields["client_id"], nonce=fields["nonce"], **claims)
    issuer.server.routes["/token"] = {"id_token": token}
    return {}


@pytest.mark.parametrize("heading", PROVIDERS)
def test_the_recipes_line(laptop, scripted, heading):
    listed, allowed, needed, redirect = PROVIDERS[heading]
    recipe = (CHECKOUT / "doc/providers.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    [line] = re.findall(r"(?m)^pam-k8s-oidc login ((?:.*\\\n)*.*)", recipe)
    source = yaml.safe_load(re.search(r"(?s)```yaml\n(version: 1.*?)```", recipe)[1])["issuers"][0]
    words = shlex.split(line.replace("\\\n", "").replace(":8000/", f":{PORT}/"))
    words[words.index(source["issuerUrl"])] = scripted.url
    scripted.discovery["scopes_supported"] = listed
    laptop.config.unlink()
    (laptop.home / ".google-secret").write_text("GOCSPX-secret\n")

    def answer(fields):
        assert fields["client_id"] == source["boundClientId"] and re.fullmatch(redirect, fields["redirect_uri"])
        assert needed <= set(fields["scope"].split()) <= set(allowed)
        return grant(scripted, fields, email="a@example.com", groups=["oncall"])

    status, said = laptop.follow_links(answer, *words, "--ca-file", laptop.ca.file)
    assert status == 0, said
    assert ("Authorization" in scripted.server.requests[-1].headers) == (heading == "Google")
    assert laptop.run("status", "db.example.com")[0] == 0


def test_the_link_comes_with_what_the_provider_must_allow(laptop, scripted):
    scripted.discovery["scopes_supported"] = [*USUAL, "groups", "phone"]
    said = laptop.follow_links(lambda fields: grant(scripted, fields))[1]
    assert re.search(rf"client +bastion .*\n +redirect +{ANY_PORT} .*\n"
                     " +scopes +email profile groups offline_access openid ", said)


@pytest.mark.parametrize("place, code", [("redirect", "invalid_scope"), ("exchange", "invalid_scope"),
                                         ("exchange", "not_allowed")])
def test_refused_default_scopes_get_one_more_try(laptop, scripted, place, code):
    def answer(fields):
        asked.append(fields["scope"])
        if refuses not in fields["scope"]:
            return grant(scripted, fields)
        scripted.server.routes["/token"] = Reply({"error": code}, 400)
        return {"error": code} if place == "redirect" else {}

    scripted.discovery["scopes_supported"] = [*USUAL, "groups"]
    laptop.write(yaml.safe_dump(yaml.safe_load(laptop.config.read_text())))
    asked, refuses = [], "offline_access"
    status, said = laptop.follow_links(answer)
    assert status == 0 and asked == ["email profile groups offline_access openid", "email profile openid"]
    assert "Trying once more, without the scopes groups and offline_access" in said

    asked, refuses = [], "email"
    status, refusal = laptop.follow_links(answer)
    assert status != 0 and len(asked) == 2 and 'scopes "email profile openid", so give others with --scope' in refusal

    asked, refuses = [], "offline_access"
    assert laptop.follow_links(answer, *re.search("run login with: (.*)", said)[1].split())[0] == 0
    assert laptop.follow_links(answer)[0] == 0 and asked == ["email profile openid"] * 2
    assert laptop.follow_links(answer, "--scope", "offline_access")[0] != 0 and len(asked) == 3


def test_the_device_grant_gets_one_more_try_too(laptop, scripted):
    def start(request):
        if "groups" in dict(parse_qsl(request.body.decode()))["scope"]:
            return Reply({"error": "invalid_scope"}, 400)
        return {"device_code": "a", "user_code": "b", "verification_uri": scripted.url}

    scripted.discovery.update(scopes_supported=["groups"], device_authorization_endpoint=f"{scripted.url}/device")
    scripted.server.routes.update({"/device": start, "/token": {"id_token": scripted.token()}})
    status, said = laptop.run("login", "--device")
    assert status == 0 and "Trying once more" in said


def test_a_confidential_client(laptop, provider):
    def login(*more):
        process = laptop.start("login", "--device", *more)
        first = process.stderr.readline()
        if first.startswith("Open this link"):
            provider.approve(process.stderr.readline().split()[-1])
        return first + process.communicate(timeout=60)[0]

    words = "--issuer", provider.url, "--client-id", CONFIDENTIAL_CLIENT, "--bearer", "--host", "a"
    assert f'id "{CONFIDENTIAL_CLIENT}" and no secret, so check --client-id, and add --client-secret-file' in login(
        *words, "--ca-file", laptop.ca.file)
    secret = laptop.home / "secret"
    secret.write_text('{"installed": {"client_secret": "a"}}')
    words += "--ca-file", laptop.ca.file, "--client-secret-file", "secret"
    assert "holds JSON" in login(*words)
    secret.write_text("a wrong secret")
    said = login(*words)
    assert f"and the secret in {secret}, so check --client-id and --client-secret-file" in said and "wrong" not in said
    secret.write_text(f"\ufeff{CLIENT_SECRET}\r\n")
    assert "You are signed in" in login(*words) and "You are signed in" in login()


@pytest.mark.parametrize("reply", [{"error": "unauthorized_client"},
                                   {"error": "invalid_request", "error_description": "client_secret is missing."}])
def test_other_words_for_a_missing_secret(laptop, scripted, reply):
    scripted.server.routes["/token"] = Reply(reply, 400)
    assert "add --client-secret-file" in laptop.follow_links(lambda fields: {})[1]


@pytest.mark.parametrize("words, text", [
    (["--redirect-url", "https://example.com/"], "--redirect-url must be like"),
    (["--client-secret-file", "."], "needs --issuer"),
    (["--issuer", "https://a.test", "--client-id", "a", "--client-secret-file", "missing"],
     "--client-secret-file names: No such file"),
    (["--ca-file", "missing"], "missing"),
    (["--issuer", "https://a.test"], "give --issuer, --client-id and --host"),
    (["new", "--issuer", "https://a.test", "--client-id", "a"], "a new profile needs --host")])
def test_a_bad_option_changes_nothing(laptop, scripted, words, text):
    laptop.write(before := yaml.safe_dump(yaml.safe_load(laptop.config.read_text())))
    status, said = laptop.run("login", *words)
    assert status == 2 and text in said and laptop.config.read_text() == before and not scripted.server.requests


def test_a_sign_in_that_fails_changes_nothing(laptop, scripted):
    def edit(fields):
        laptop.write(before + "# a note\n")
        return grant(scripted, fields)

    laptop.write(before := yaml.safe_dump(yaml.safe_load(laptop.config.read_text())))
    status, said = laptop.follow_links(lambda fields: {"error": "invalid_client"}, "--client-id", "typo", "--host", "a")
    assert status == 1 and "The options were not saved" in said and laptop.config.read_text() == before
    assert "was changed during the sign-in" in laptop.follow_links(edit, "--host", "a")[1]
    assert laptop.config.read_text() == before + "# a note\n"


@pytest.mark.parametrize("claims, notes", [
    ({"email": "a@b", "email_verified": True, "groups": []}, []), ({}, ['no "email"', 'no "groups"']),
    ({"email": "a@b", "email_verified": False, "groups": ["a"]}, ["not verified"])])
def test_what_the_id_token_lacks(laptop, scripted, claims, notes):
    scripted.discovery["scopes_supported"] = ["email", "groups"]
    status, said = sign_in(laptop, scripted, **claims)
    assert status == 0 and re.findall(r'no "\w+"|not verified', said) == notes


@pytest.mark.parametrize("keys, warns", [({}, True), ({"hosts": ["a", "b"]}, True), ({"hosts": "a"}, False),
                                         ({"clientId": ABSENT, "boundClientId": "bastion"}, False)])
def test_bare_tokens_for_more_than_one_host(laptop, scripted, keys, warns):
    laptop.profile(scripted.url, **keys)
    for status, said in sign_in(laptop, scripted), laptop.run("status"):
        assert status == 0 and ("sends bare tokens to more than one host" in said) == warns


def test_entra_id_is_not_asked_for_consent(sandbox, serve, ca):
    names = ["login.microsoftonline.com", "login.microsoftonline.us", "login.partner.microsoftonline.cn",
             "sts.windows.net", "sso.example.com"]
    server = serve(ca.server(*names))
    sandbox.shell(f"echo 127.0.0.1 {' '.join(names)} >>/etc/hosts")
    issuer = Issuer(server, ca)
    for name in names:
        url = f"https://{name}:{server.port}"
        issuer.discovery.update(issuer=url, authorization_endpoint=url, token_endpoint=url, scopes_supported=USUAL)
        link = sandbox.shell(f"""mkfifo {name}
            BROWSER=false {product.COMMAND} login --issuer {url} --client-id a --host {name} \
                --ca-file {ca.file} 2>{name} &
            grep -m 1 ^https: {name}; kill $! || true""").stdout
        assert "offline_access" in link and ("prompt=consent" in link) == (name == "sso.example.com")
