"""`login`, `logout` and the kept tokens. A scripted issuer gives the replies that oidc-provider cannot."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.https import Reply
from support.issuer import DISCOVERY
from support.laptop import come_back, finish, sign_in
from support.provider import LAPTOP_CLIENT
from support.tokens import ABSENT, now

pytest_plugins = ["support.laptop"]


@pytest.fixture
def expired(laptop, scripted):
    assert sign_in(laptop, scripted)[0] == 0
    laptop.expire(scripted)
    scripted.server.requests.clear()
    return scripted


def test_sign_in_renew_once_and_sign_out(laptop, provider, issuer):
    script = laptop.home / "my browser"
    script.write_text(f"#!{sys.executable} -B\nimport ssl, sys, types\nsys.path[0] = {str(Path(__file__).parent)!r}\n"
                      "from support.provider import Browser\n"
                      f"context = ssl.create_default_context(cafile={str(laptop.ca.file)!r})\n"
                      "context.verify_flags &= ~ssl.VERIFY_X509_STRICT\n"
                      "browser = Browser(types.SimpleNamespace(client_context=lambda: context))\n"
                      "browser.open(sys.argv[1])\nbrowser.sign_in('alice')\n")
    script.chmod(0o755)
    laptop.env["BROWSER"] = script
    status, said = laptop.run("login", "work", "--issuer", provider.url, "--client-id", LAPTOP_CLIENT, "--host", "*.a",
                              "--bearer", "--ca-file", os.path.relpath(laptop.ca.file, laptop.home))
    assert status == 0 and "signed in as alice@example.com" in said and "prompt=consent" in said
    assert [path.stat().st_mode & 0o777 for path in (laptop.config, laptop.kept, laptop.state)] == [0o600, 0o600, 0o700]

    first = laptop.tokens()
    laptop.expire(issuer)
    results = {finish(process) for process in [laptop.start("token") for _ in range(20)]}
    second = laptop.tokens()
    assert results == {(0, second["idToken"] + "\n")} and second["refreshToken"] != first["refreshToken"]

    assert laptop.run("logout") == (0, "You are signed out.\n")
    assert "not signed in" in laptop.run("token")[1]
    laptop.kept.write_text(json.dumps(second))
    laptop.expire(issuer)
    said = laptop.run("token")[1]
    assert "invalid_grant" in said and "run: pam-k8s-oidc login work" in said


def test_device(laptop, provider):
    laptop.profile(provider.url)
    process = laptop.start("login", "--device")
    process.stderr.readline()
    provider.approve(process.stderr.readline().split()[-1])
    assert "signed in as alice@example.com" in finish(process)[1] and laptop.tokens()["refreshToken"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
@pytest.mark.parametrize("host, address", [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"),
                                           ("[::1]", "::1"), ("localhost", "::1")])
def test_only_the_own_user_with_the_state_ends_the_wait(laptop, scripted, host, address):
    laptop.profile(scripted.url, redirectUrl=f"http://{host}/back")
    process, _, fields = laptop.begin()
    place = address, urlsplit(fields["redirect_uri"]).port
    scripted.server.routes["/token"] = {"id_token": scripted.token(nonce=fields["nonce"])}

    def connect(code, state=fields["state"], path="/back", uid=0):
        os.seteuid(uid)
        try:
            connection = socket.create_connection(place, 10)
        finally:
            os.seteuid(0)
        connection.sendall(f"GET {path}?code={code}&state={state} HTTP/1.1\r\n\r\n".encode())
        return connection

    def status(*arguments, **options):
        with connect(*arguments, **options) as connection:
            return connection.recv(100).split()[1]

    idle = [socket.create_connection(place) for _ in range(40)]
    process.send_signal(signal.SIGSTOP)  # so it finds the next socket closed, which then looks like root's
    connect("closed", uid=65534).close()
    process.send_signal(signal.SIGCONT)
    assert status("other", uid=65534) == b"403"
    assert status("wrong", state="wrong") == status("icon", path="/favicon.ico") == b"404"
    assert status("mine") == b"200"
    code, said = process.wait(30), process.stderr.read()
    assert code == 0 and b"code=mine&" in scripted.server.requests[-1].body
    assert said.count("not from a program of your user") == said.count("from another sign-in") == 1
    for connection in idle:
        connection.close()


@pytest.mark.parametrize("claim, value", [("iss", "https://other"), ("aud", "other"), ("azp", "other"),
                                          ("nonce", "other"), ("nonce", ABSENT), ("sub", ABSENT)])
def test_wrong_id_token(laptop, scripted, claim, value):
    status, said = sign_in(laptop, scripted, **{claim: value})
    assert status == 2 and f'"{claim}"' in said and not laptop.kept.exists()


def test_discovery_must_name_the_issuer(laptop, scripted):
    scripted.discovery["issuer"] += "/"
    assert "does not name this issuer" in laptop.run("login")[1]


@pytest.mark.parametrize("query, status, text", [({"error": "no\x1b[2J<b>"}, 1, r"no\x1b[2J<b>"),
                                                 ({"iss": "https://other"}, 2, 'redirect\'s "iss"')])
def test_refusal_in_the_redirect(laptop, scripted, query, status, text):
    process, _, fields = laptop.begin()
    assert "<b>" not in come_back(laptop, fields, **query)
    result = finish(process)
    assert result[0] == status and text in result[1]


@pytest.mark.parametrize("browser", ["./open -n", "./open -n %s", "./open -n '%s'", "missing:./open -n", "~/open -n"])
def test_browser_gets_the_link_as_text(laptop, scripted, browser):
    scripted.discovery["authorization_endpoint"] += "?a=$(false)';"
    (laptop.home / "open").write_text('#!/bin/sh\nprintf %s "$2" >link\n')
    (laptop.home / "open").chmod(0o755)
    os.mkfifo(laptop.home / "link")
    laptop.env["BROWSER"] = browser
    process, link, fields = laptop.begin()
    come_back(laptop, fields, error="no")
    assert finish(process)[0] == 1  # while the browser still waits for its reader
    assert subprocess.check_output(["cat", laptop.home / "link"], text=True, timeout=10) == link


@pytest.mark.parametrize("reply, text", [(Reply("", 503), "the provider is down or overloaded"),
                                         (Reply("", 404), "try again later"),
                                         (Reply({"error": "invalid_request"}, 500), "run: pam-k8s-oidc login work"),
                                         (Reply({"error": "invalid_grant"}, 400), "run: pam-k8s-oidc login work")])
def test_waiting_callers_share_one_failure(laptop, expired, reply, text):
    def when_all_wait(request):
        inode, end = f":{(laptop.state / 'work.lock').stat().st_ino} ", time.monotonic() + 10
        while Path("/proc/locks").read_text().count(inode) < 10 and time.monotonic() < end:
            time.sleep(0.02)
        return reply

    expired.server.routes["/token"] = when_all_wait
    callers = [laptop.start("token") for _ in range(10)]
    assert all(text in finish(process)[1] for process in callers)
    assert expired.server.paths().count("/token") == 1
    expired.server.routes["/token"] = {"id_token": expired.token()}
    assert laptop.run("token")[0] == 0 and laptop.tokens()["refreshToken"] == "first-refresh"


def test_new_refresh_token_is_kept_from_a_bad_reply(laptop, expired):
    for number, (more, text) in enumerate([({}, "no id_token"), ({"id_token": expired.token(sub="bob")}, '"sub"')]):
        expired.server.routes["/token"] = {"refresh_token": f"next-{number}", **more}
        assert text in laptop.run("token")[1] and laptop.tokens()["refreshToken"] == f"next-{number}"


@pytest.mark.parametrize("offset", [-2 * 3600, 2 * 3600, -30 * 3600, 30 * 3600])
def test_a_clock_that_is_hours_off(laptop, scripted, host, offset):
    laptop.set_clock(host, offset)
    until = re.search(r"valid until (\S+)\.", sign_in(laptop, scripted)[1])[1]
    assert until == time.strftime("%FT%TZ", time.gmtime(laptop.tokens()["receivedAt"] + 600))
    assert f"ends at {until}" in laptop.run("status")[1]
    first, second = laptop.tokens()["idToken"], scripted.token(jti="second")
    scripted.server.routes["/token"] = {"id_token": second}
    assert laptop.run("token") == (0, first + "\n")
    laptop.set_clock(host, offset + 600)
    assert laptop.run("token") == (0, second + "\n")


def test_tokens_that_were_kept_without_the_time_of_their_arrival(laptop, scripted, host):
    sign_in(laptop, scripted)
    laptop.change_kept(receivedAt=ABSENT)
    first, second = laptop.tokens()["idToken"], scripted.token(jti="second")
    scripted.server.routes["/token"] = {"id_token": second}
    assert laptop.run("token") == (0, first + "\n")
    laptop.set_clock(host, -2 * 3600)
    assert laptop.run("token") == (0, second + "\n")


def test_a_provider_that_is_down(laptop, expired):
    expired.server.routes[DISCOVERY] = Reply("<html>", 503)
    assert all(re.search("provider is down or overloaded.*HTTP 503; try again later", laptop.run(command)[1])
               for command in ("token", "login"))
    expired.server.stop()
    assert all("cannot reach the provider" in laptop.run(command)[1] for command in ("token", "login"))


def test_no_refresh_token(laptop, scripted):
    assert "no refresh token" in sign_in(laptop, scripted, refresh=None)[1]
    laptop.expire(scripted)
    assert "no refresh token; run: pam-k8s-oidc login work" in laptop.run("token")[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_caller_that_is_ended_during_a_renewal_loses_nothing(laptop, expired, number):
    def end_caller(request):
        os.killpg(laptop.started[-1].pid, number)
        return {"id_token": expired.token(), "refresh_token": "next"}

    expired.server.routes["/token"] = end_caller
    assert laptop.run("token")[0] == -number and laptop.tokens()["refreshToken"] == "next"


def test_a_token_with_seconds_left_serves_in_an_outage(laptop, expired):
    token = expired.token(iat=now(-300), exp=now(9))
    laptop.kept.write_text(json.dumps({**laptop.tokens(), "idToken": token, "receivedAt": now(-300)}))
    expired.server.routes["/token"] = Reply("", 503)
    assert laptop.run("token") == (0, token + "\n") and "cannot renew" in laptop.tokens()["failure"]


def test_new_tokens_that_cannot_be_saved_are_an_error(laptop, expired):
    def block_the_file(request):
        (laptop.state / "work.new").unlink()
        (laptop.state / "work.new").mkdir()
        return {"id_token": expired.token(), "refresh_token": "next"}

    expired.server.routes["/token"] = block_the_file
    status, said = laptop.run("token")
    assert status == 1 and "cannot save" in said


def test_a_secret_does_not_follow_a_profile_to_another_issuer(laptop, scripted):
    laptop.profile("https://old.test", clientSecretFile="~/secret")
    status, said = laptop.run("login", "work", "--issuer", scripted.url, "--client-id", "bastion")
    assert status == 2 and "clientSecretFile for another issuer" in said and not scripted.server.requests


def test_a_mistyped_issuer_can_be_corrected(laptop, scripted):
    laptop.config.unlink()
    words = "--client-id", "bastion", "--host", "*.test", "--ca-file", str(laptop.ca.file)
    status, said = laptop.run("login", "--issuer", scripted.url + "/", *words)
    assert status == 2 and "does not name this issuer" in said and not laptop.config.exists()
    laptop.write(f"version: 1\nprofiles:\n- name: 127.0.0.1\n  hosts: '*.test'\n  issuerUrl: {scripted.url}/\n"
                 "  clientId: bastion\n")
    assert sign_in(laptop, scripted, "--issuer", scripted.url, *words)[0] == 0
    assert laptop.config.read_text().count("issuerUrl") == 1


def test_tokens_that_were_written_but_not_renamed_are_used(laptop, expired):
    token = expired.token()
    (laptop.state / "work.new").write_text(json.dumps({**laptop.tokens(), "idToken": token}) + " " * 1000)
    assert laptop.run("token") == (0, token + "\n") and laptop.tokens()["idToken"] == token


def test_nothing_is_spent_that_cannot_be_saved(laptop, expired):
    (laptop.state / "work.new").mkdir()
    assert "cannot save" in laptop.run("token")[1] and not expired.server.requests


def test_edited_profile_sends_nothing(laptop, expired):
    laptop.profile(expired.url, "other")
    assert "not signed in" in laptop.run("token")[1]
    assert "another issuer or client" in laptop.run("logout")[1] and not expired.server.requests


def test_logout_deletes_when_revocation_fails(laptop, expired):
    expired.server.routes["/revocation"] = Reply({"error": "invalid_client"}, 401)
    status, said = laptop.run("logout")
    assert status == 1 and "not revoked" in said and not laptop.kept.exists()


@pytest.mark.parametrize("answer", [None, Reply({"error": "invalid_client"}, 401),
                                    Reply({"error": "unsupported_token_type"}, 400)])
def test_logout_where_there_is_no_revocation(laptop, expired, answer):
    expired.discovery["revocation_endpoint"] = f"{expired.url}/application/o/revoke/"  # Authentik's
    expired.server.routes["/application/o/revoke/"] = answer
    if not answer:
        del expired.discovery["revocation_endpoint"]
    status, said = laptop.run("logout")
    assert status == 0 and "only deleted" in said and not laptop.kept.exists()


@pytest.mark.parametrize("indent, end", [("", "\n"), ("    ", "\r\n")])
def test_writing_keeps_the_rest(laptop, scripted, indent, end):
    before = f"# mine\nprofiles:\n{indent}- name: old # first\n{indent}  hosts:\n{indent}  - '*.a'\n" \
             f"{indent}  tokenFile: ~/token\n".replace("\n", end)
    after, real = f"version: 1{end}# last{end}", laptop.home / "dotfile"
    laptop.write(before + after)
    laptop.config.rename(real)
    laptop.config.symlink_to(real)
    words = "--issuer", scripted.url, "--client-id", 'a": #b', "--ca-file", laptop.ca.file
    said = sign_in(laptop, scripted, *words, "--host", "db.a", "--host", "b", aud='a": #b')[1]
    assert 'db.a gets its token from the earlier profile "old"' in said
    said = sign_in(laptop, scripted, *words, "--host", "c", "--scope", "x", "--scope", "y", aud='a": #b')[1]
    assert 'now has the hosts "c", in place of ["db.a", "b"]' in said and b'scopes: ["x","y"]' in real.read_bytes()
    text = real.read_bytes().decode()
    assert text.startswith(before) and text.endswith(after) and text.count("name:") == 2 and "db.a" not in text
    (laptop.home / "token").write_text(token := scripted.token())
    assert laptop.run("token", "old") == (0, token + "\n")


@pytest.mark.parametrize("changes, text", [
    ({"name": "../a"}, "a profile's name"), ({"hosts": "a,b"}, "one host name"), ({"tokenFile": "a"}, "exactly one"),
    ({"context": "a"}, "only together with kubeconfig"), ({"redirectUrl": "http://localhost.a/"}, "redirectUrl must"),
    ({"redirectUrl": "http://127.0.0.1:1@a/"}, "redirectUrl must")])
def test_bad_profile(laptop, scripted, changes, text):
    laptop.profile(scripted.url, **changes)
    assert text in laptop.run("login")[1]


def test_file_that_others_can_write(laptop, scripted):
    laptop.config.chmod(0o664)
    assert "chmod go-w" in laptop.run("token")[1]


def test_file_that_cannot_be_changed_by_lines_is_left(laptop, scripted):
    before = laptop.config.read_text()
    said = laptop.run("login", "new", "--issuer", scripted.url, "--client-id", "a", "--host", "a")[1]
    assert "edit the profile by hand" in said and laptop.config.read_text() == before
