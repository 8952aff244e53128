"""`status`, which reads only files."""

import json
import os
import re

import pytest

from support import product
from support.bound import BOUND_CLIENT
from support.https import Reply
from support.laptop import sign_in
from support.system import CHECKOUT, PATH, need_program, run
from support.tokens import ABSENT, now

pytest_plugins = ["support.laptop"]

BOUND = {"clientId": ABSENT, "boundClientId": BOUND_CLIENT, "hosts": "*.example.com"}


@pytest.fixture
def signed_in(laptop, scripted):
    laptop.profile(scripted.url, **BOUND)
    sign_in(laptop, scripted, aud=BOUND_CLIENT, email="ana@example.com", groups=["/sre", "a\x1b[2J"])
    scripted.server.requests.clear()
    return scripted


def report(laptop, *words):
    status, said = laptop.run("status", "--json", *words)
    return status, json.loads(said)


def test_who_and_until_when(laptop, signed_in):
    status, said = laptop.run("status", "ops@DB.example.com")
    assert status == 0 and re.fullmatch(rf"""Profile work, for \*.example.com
  source    {signed_in.url}
  you       ana@example.com
  groups    /sre, a\\x1b\[2J
  token     ends at \S+Z; a login renews it when needed
  sign-in   ends at \S+Z, at the latest
(?i:db).example.com fits this profile, with the audience ssh://db.example.com.
This shell has not run env. .*
""", said), said

    status, data = report(laptop, "db.example.com")
    [profile] = data["profiles"]
    assert (status, data["audience"], data["env"], profile["groups"][0]) == (0, "ssh://db.example.com", False, "/sre")
    assert profile["tokenEnds"] < profile["signInEnds"] and not signed_in.server.requests
    kept = laptop.tokens()
    assert not any(kept[name][-12:] in said + str(data) for name in ("idToken", "refreshToken", "key"))
    page = (CHECKOUT / "doc/command.md").read_text().split("\n## status\n")[1].split("\n## ")[0]
    assert {*data, *profile} <= set(re.findall(r"`(\w+)`", page))


def test_whether_the_shell_has_run_env(laptop, signed_in):
    done = run(*product.launcher(laptop.env), "sh", "-c", 'eval "$("$0" env)"; "$0" status', product.COMMAND)
    assert "This shell has run env" in done.stdout


def test_each_problem_names_its_fix(laptop, signed_in):
    def problem(*words):
        (status, data), said = report(laptop, *words), laptop.run("status", *words)[1]
        [found] = [part["problem"] for part in (data, *data["profiles"]) if part["problem"]]
        assert status == 1 and found in said
        return found

    assert 'no profile has "db" among its hosts' in problem("db")
    laptop.expire(signed_in)
    assert "ended at" in laptop.run("status")[1] and report(laptop)[0] == 0
    signed_in.server.routes["/token"] = Reply({"error": "invalid_grant"}, 400)
    laptop.run("token", "--audience", "ssh://a")
    assert "invalid_grant; run: pam-k8s-oidc login work" in problem()
    laptop.change_kept(refreshToken=ABSENT)
    assert "has run out" in problem()
    laptop.change_kept(signedInAt=now(-86401))
    assert "your sign-in ended" in problem()
    laptop.kept.unlink()
    assert "you are not signed in; run: pam-k8s-oidc login work" in problem()
    laptop.config.unlink()
    assert "there is no profile yet" in problem()


def test_no_source_is_run_or_used_up(laptop, scripted):
    token = scripted.token(aud="ssh://pod")
    (laptop.home / "token").write_text(token)
    os.mkfifo(laptop.home / "pipe")
    laptop.write(json.dumps({"version": 1, "profiles": [
        {"name": "file", "hosts": "a", "tokenFile": "~/token"}, {"name": "pipe", "hosts": "b", "tokenFile": "~/pipe"},
        {"name": "command", "hosts": "c*", "tokenCommand": f"touch ran; echo {token} $PAM_K8S_OIDC_HOST"},
        {"name": "cluster", "hosts": "d*", "kubeconfig": "~/pipe"}]}))
    status, data = report(laptop)
    assert status == 0 and [(each["username"], each["replayable"]) for each in data["profiles"]] == [
        ("alice", False), (None, False), (None, False), (None, True)]
    assert [report(laptop, host)[1]["audience"] for host in "ac"] == ["ssh://pod", None]
    (laptop.home / "token").write_text(scripted.token(exp=ABSENT))
    assert '"exp"' in report(laptop, "a")[1]["profiles"][0]["problem"]
    assert "eyJ" not in laptop.run("status")[1] + laptop.run("status", token)[1] and not (laptop.home / "ran").exists()


def test_the_host_has_the_name_that_sshs_config_gives_it(laptop, signed_in):
    (laptop.home / "config").write_text(f"""Match exec "{product.COMMAND} status %h"
        Host db
            HostName db.example.com
        Host tunnel
            HostKeyAlias far.example.com\n""")
    (laptop.home / "ssh").write_text(f'#!/bin/sh\nexec {need_program("ssh", "openssh-client")} -F config "$@"\n')
    (laptop.home / "ssh").chmod(0o755)
    laptop.env["PATH"] = f"{laptop.home}:{PATH}"
    assert [report(laptop, host)[1]["audience"] for host in ("db", "tunnel")] == [
        "ssh://db.example.com", "ssh://far.example.com"]
