"""A bound profile: `login`, `token`, and what each prompt gets."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from support import product
from support.bastion import finish as finish_terminal, terminal
from support.bound import BOUND, BOUND_CLIENT, HERE
from support.client import WHOLE, ask, asker
from support.https import Reply
from support.laptop import come_back, sign_in
from support.system import run, wait_until
from support.tokens import ABSENT, claims_of, decode, now

pytest_plugins = ["support.laptop"]

HOUR = 3600
PROFILE = {"clientId": ABSENT, "boundClientId": BOUND_CLIENT}


@pytest.fixture
def bound(laptop, scripted, host):
    laptop.profile(scripted.url, **PROFILE)
    host.trust(scripted.offline_source(host, **BOUND))
    return scripted


@pytest.fixture
def signed_in(laptop, bound):
    assert sign_in(laptop, bound, aud=BOUND_CLIENT)[0] == 0
    bound.server.routes["/token"] = lambda request: {"id_token": bound.token(aud=BOUND_CLIENT, jti="renewed")}
    bound.server.requests.clear()
    return bound


def token(laptop, audience=HERE):
    status, said = laptop.run("token", "--audience", audience)
    assert status == 0, said
    return said.strip()


def audience_of(answer):
    return decode(answer.split("~")[2]).decode()


def test_the_sign_in_goes_along_once_the_nonce_is_dropped(laptop, signed_in, host):
    first = laptop.tokens()["idToken"]
    assert re.fullmatch(r"pamkey\.[\w-]{44}\.\d{10}", claims_of(first)["nonce"])
    assert token(laptop).split("~")[:2] == [first, ""] and audience_of(token(laptop, "ssh://DB.")) == "ssh://db"
    host.judge(token(laptop))
    laptop.expire(signed_in)
    assert token(laptop).split("~")[:2] == [laptop.tokens()["idToken"], first]
    host.judge(token(laptop))
    host.login(*host.command("split", input=token(laptop)).stdout.split()).expect("ok")
    assert not any(laptop.tokens()["key"].encode() in request.body for request in signed_in.server.requests)


def test_each_sign_in_has_a_key_of_its_own(laptop, signed_in):
    before = laptop.tokens()
    sign_in(laptop, signed_in, aud=BOUND_CLIENT)
    assert laptop.tokens()["key"] != before["key"] and laptop.kept.stat().st_mode & 0o777 == 0o600


def test_a_renewal_with_another_sign_ins_nonce(laptop, signed_in):
    laptop.expire(signed_in)
    signed_in.server.routes["/token"] = {"id_token": signed_in.token(aud=BOUND_CLIENT, nonce="pamkey.other.1")}
    assert "key of another sign-in; run: pam-k8s-oidc login work" in laptop.run("token", "--audience", HERE)[1]


def test_no_way_gives_a_bare_token(laptop, signed_in, host):
    status, said = laptop.run("token")
    assert status == 2 and "add --audience" in said and "eyJ" not in said
    done = ask(host, [], "[sudo] password for a: ", variable="SUDO_ASKPASS", env=laptop.env)
    assert done.answers == [None] and "binds its tokens to ssh hosts" in done.stderr
    laptop.profile(signed_in.url, BOUND_CLIENT)  # The same id, as clientId.
    assert "you are not signed in" in laptop.run("token")[1]
    assert "needs a profile with boundClientId" in laptop.run("token", "--audience", HERE)[1]


def test_a_bare_sign_in_does_not_serve_a_bound_profile(laptop, scripted):
    assert sign_in(laptop, scripted)[0] == 0
    assert set(laptop.tokens()) == {"issuerUrl", "clientId", "idToken", "refreshToken", "receivedAt"}
    laptop.profile(scripted.url, clientId=ABSENT, boundClientId="bastion")
    assert "you are not signed in; run: pam-k8s-oidc login work" in laptop.run("token", "--audience", HERE)[1]


@pytest.mark.parametrize("changes, words", [({"key": "short"}, "key of your sign-in is damaged"),
                                            ({"signIn": None}, "you are not signed in"),
                                            ({"signedInAt": 2 ** 63 - 1}, "your sign-in ended")])
def test_a_damaged_file(laptop, signed_in, changes, words):
    laptop.change_kept(**changes)
    status, said = laptop.run("token", "--audience", HERE)
    assert status == 1 and words in said


@pytest.mark.parametrize("way", [["run", "--"], ["env"]])
def test_the_audience_is_the_name_that_ssh_wrote(laptop, signed_in, host, way):
    laptop.profile(signed_in.url, **PROFILE, hosts=["*.example.com", "fd00:*"])
    prompts = ["a@b@Here.Example.COM.'s password: ", "(a@db.example.com) Password: ", "a@fd00::1's password: ",
               "(a@evil.example.com) (a@here.example.com) Password: "]
    before = [product.COMMAND, *way] if "run" in way else ["sh", "-c", f'eval "$({product.COMMAND} env)"; "$@"', "-"]
    done = run(*product.launcher(laptop.env), *before, *asker(*prompts), start_new_session=True)
    here, db, address, posing = json.loads(done.stdout)
    assert [audience_of(answer) for answer in (here, db, address)] == [HERE, "ssh://db.example.com", "ssh://fd00::1"]
    assert posing is None
    host.judge(here)


def test_logins_that_share_a_renewal_each_get_their_own_audience(laptop, signed_in, host):
    """The provider answers only once all the askpasses are waiting."""
    def renew(request):
        wait_until(lambda: len(list(laptop.home.glob("out-*"))) == 20, "all logins")
        return {"id_token": signed_in.token(aud=BOUND_CLIENT)}

    laptop.expire(signed_in)
    signed_in.server.routes["/token"] = renew
    assert laptop.run("run", "--", "sh", "-c", """for n in $(seq 20); do
        "$SSH_ASKPASS" "a@h$n's password: " >out-$n & done; wait""")[0] == 0
    answers = [(laptop.home / f"out-{n}").read_text() for n in range(1, 21)]
    assert [audience_of(answer) for answer in answers] == [f"ssh://h{n}" for n in range(1, 21)]
    assert signed_in.server.paths().count("/token") == 1


@pytest.mark.parametrize("setting, limit", [({}, 24 * HOUR), ({"maxSignInAge": "1h"}, HOUR)])
def test_an_old_sign_in_is_not_sent(laptop, signed_in, host, setting, limit):
    laptop.profile(signed_in.url, **PROFILE, **setting)
    laptop.change_kept(signedInAt=now(60 - limit))
    token(laptop)
    laptop.change_kept(signedInAt=now(-1 - limit))
    done = ask(host, [], WHOLE, env=laptop.env)
    assert done.answers == [None] and "(maxSignInAge); run: pam-k8s-oidc login work" in done.stderr
    assert not signed_in.server.requests


def sign_ins(laptop, issuer, early=0, life=HOUR):
    """Answers each link that `login` prints. Returns the times in their nonces, and all that it said."""
    def answer(fields):
        times.append(int(fields["nonce"].split(".")[2]))
        issuer.server.routes["/token"] = {"refresh_token": "r", "id_token": issuer.token(
            aud=BOUND_CLIENT, nonce=fields["nonce"], iat=now(-early), exp=now(life if early else 300))}
        return {}

    times = []
    status, said = laptop.follow_links(answer)
    assert status == 0, said
    return times, said


@pytest.mark.parametrize("offset, early, count", [(0, 0, 1), (0, 300, 1), (240, 300, 1), (500, 0, 1), (-40, 0, 1),
                                                  (400, 300, 2), (700, 0, 2), (-100, 0, 2), (30 * HOUR, 0, 2),
                                                  (-30 * HOUR, 300, 2)])
def test_a_wrong_clock_costs_one_more_sign_in(laptop, bound, host, offset, early, count):
    laptop.set_clock(host, offset)
    times, said = sign_ins(laptop, bound, early)
    assert len(times) == count and ("sign in once more" in said) == (count == 2)
    assert abs(times[-1] - (now(-early) if count == 2 else now(offset))) < 60
    bound.server.requests.clear()
    host.judge(token(laptop))
    assert not bound.server.requests

    bound.server.routes["/token"] = {"id_token": bound.token(aud=BOUND_CLIENT)}
    laptop.set_clock(host, offset + (HOUR if early else 300))  # The token's time is over.
    assert token(laptop).split("~")[1] and bound.server.paths().count("/token") == 1


def test_a_clock_that_is_set_right_after_the_sign_in(laptop, bound, host):
    laptop.set_clock(host, 2 * HOUR)
    sign_ins(laptop, bound)
    laptop.set_clock(host, 0)
    bound.server.routes["/token"] = {"id_token": bound.token(aud=BOUND_CLIENT)}
    host.judge(token(laptop))
    assert abs(laptop.tokens()["receivedAt"] - now()) < 60


@pytest.mark.parametrize("offset, life", [(-240, HOUR), (0, 600)])
def test_an_early_iat_does_not_lengthen_a_tokens_life(laptop, bound, host, offset, life):
    laptop.set_clock(host, offset)
    sign_ins(laptop, bound, 300, life)
    bound.server.routes["/token"] = {"id_token": bound.token(aud=BOUND_CLIENT)}
    laptop.set_clock(host, offset + life)
    assert token(laptop).split("~")[1]


def test_a_slow_clock_does_not_shorten_a_token_that_cannot_be_renewed(laptop, bound, host):
    laptop.set_clock(host, -40)
    sign_in(laptop, bound, aud=BOUND_CLIENT, refresh=None)
    laptop.set_clock(host, -40 + 500)
    token(laptop)
    laptop.set_clock(host, -40 + 600)
    assert "has run out" in laptop.run("token", "--audience", HERE)[1]


def test_a_renewal_that_brings_no_newer_token(laptop, signed_in, host):
    laptop.set_clock(host, HOUR)
    older = signed_in.token(aud=BOUND_CLIENT, iat=now(-HOUR), exp=now(-3000))
    for reply, words in (laptop.tokens()["idToken"], "so it is not sent"), (older, "an older id_token"):
        signed_in.server.routes["/token"] = {"id_token": reply}
        status, said = laptop.run("token", "--audience", HERE)
        assert status == 1 and words in said


def test_a_token_without_iat(laptop, bound):
    status, said = sign_in(laptop, bound, aud=BOUND_CLIENT, iat=ABSENT)
    assert status == 2 and 'lacks "iat"' in said and not laptop.kept.exists()


def test_which_profiles_login_binds(laptop, scripted):
    def client_after(client, *more):
        words = "--issuer", scripted.url, "--client-id", client, "--host", "a", "--ca-file", laptop.ca.file, *more
        assert sign_in(laptop, scripted, *words, aud=client)[0] == 0
        [profile] = yaml.safe_load(laptop.config.read_text())["profiles"]
        assert ("key" in json.loads((laptop.state / "127.0.0.1.json").read_text())) == ("boundClientId" in profile)
        return {key: value for key, value in profile.items() if "lientId" in key}

    laptop.config.unlink()
    assert client_after("old", "--bearer") == client_after("old") == {"clientId": "old"}
    assert client_after("new") == client_after("new") == {"boundClientId": "new"}
    laptop.write(laptop.config.read_text() + "    maxSignInAge: 1h\n")
    assert client_after("new", "--bearer") == {"clientId": "new"}
    laptop.config.unlink()
    assert client_after("new") == {"boundClientId": "new"}


def test_a_new_client_for_the_same_hosts_takes_over_their_profile(laptop, scripted):
    old = f"version: 1\nprofiles:\n- name: work\n  hosts: [b, a]\n  issuerUrl: {scripted.url}\n  clientId: old\n"
    words = ("login", "--issuer", scripted.url, "--client-id", "new", "--host", "a", "--host", "b", "--ca-file",
             laptop.ca.file)
    laptop.write(f"{old}  clientSecretFile: secret\n")
    assert "clientSecretFile for its old client" in laptop.run(*words)[1]
    laptop.write(old)
    said = sign_in(laptop, scripted, *words[1:], aud="new")[1]
    assert '"work" now binds its tokens. To go back, use: --client-id old --bearer' in said
    assert [profile["boundClientId"] for profile in yaml.safe_load(laptop.config.read_text())["profiles"]] == ["new"]


def test_the_password_method_drops_the_hosts_message_so_the_client_names_the_audience(laptop, signed_in, host):
    assert "the token is bound to the name bastion" in ask(host, [], WHOLE, WHOLE, env=laptop.env).stderr


def test_no_device_grant(laptop, bound):
    laptop.write(before := yaml.safe_dump(yaml.safe_load(laptop.config.read_text())))
    for words in [], ["new", "--issuer", bound.url, "--client-id", "a", "--host", "a"]:
        status, said = laptop.run("login", *words, "--device")
        assert status == 2 and "a bound profile cannot use --device" in said
    assert laptop.config.read_text() == before and not bound.server.requests


@pytest.mark.parametrize("changes, words", [
    ({"boundClientId": "a"}, "exactly one of boundClientId and clientId"),
    ({"clientId": ABSENT}, "exactly one of bound"),
    ({"maxSignInAge": "1h"}, "only together with boundClientId"), ({**PROFILE, "maxSignInAge": "0s"}, "is zero")])
def test_bad_profile(laptop, scripted, changes, words):
    laptop.profile(scripted.url, **changes)
    assert words in laptop.run("login")[1]


def test_a_pasted_address_must_have_the_state(laptop, bound):
    child = terminal([*product.launcher(laptop.env), product.COMMAND, "login"])
    child.expect(r"(https://\S+)\s+A browser on another machine")
    link = child.match[1]
    fields = dict(parse_qsl(urlsplit(link).query))
    back = fields["redirect_uri"]
    for wrong in link, f"{back}?code=other&state=other", f"{back}?code=other", "words":
        child.sendline(wrong)
        child.expect_exact("That is not the address")
    assert "/token" not in bound.server.paths()
    bound.server.routes["/token"] = {"id_token": bound.token(aud=BOUND_CLIENT, nonce=fields["nonce"])}
    child.sendline(f"  {back[7:]}?state={fields['state']}&code=a%2Fb# ")
    screen, status = finish_terminal(child)
    assert status == 0 and "You are signed in" in screen and b"code=a%2Fb&" in bound.server.requests[-1].body


def test_the_browser_still_counts_after_ctrl_d(laptop, bound):
    child = terminal([*product.launcher(laptop.env), product.COMMAND, "login"])
    child.expect(r"(https://\S+)\s+A browser on another machine")
    child.sendeof()
    bound.server.routes["/token"] = Reply({"error": "invalid_grant"}, 400)
    come_back(laptop, dict(parse_qsl(urlsplit(child.match[1]).query)))
    assert "invalid_grant" in finish_terminal(child)[0]
