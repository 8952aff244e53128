"""Two hosts with one config, real ssh and a real provider. One of the hosts records all that it is sent.

oidc-provider keeps the nonce at a renewal, and Keycloak drops it. `tests/systems keycloak` runs the latter.
"""

import itertools
import json
import re

import pytest

from support import product
from support.bastion import EXAMPLES, Bastion, finish, terminal
from support.bound import BOUND, BOUND_CLIENT, bind
from support.keycloak import Keycloak
from support.provider import CONFIDENTIAL_CLIENT, LAPTOP_CLIENT
from support.tokens import Key, claims_of, encode, now
from support.verifier import NAME, RUN_VERIFIER

BAD, GOOD = "bad.example.com", "good.example.com"
RECORD = "/run/bad/record"
SSHD = f"Include {EXAMPLES}/sshd_config.d/10-token.conf"


class Team:
    """People are the user `client` of the host `bad`, each with a directory for their profile and tokens."""

    def __init__(self, new_sandbox, ca, provider):
        self.provider = provider
        self.bad, self.good = (Bastion(new_sandbox(hostname=name), ca).reset() for name in ("bad", "good"))
        for host in self.bad, self.good:
            host.configure(provider.source(**{**BOUND, "boundTo": ["ssh://${hostname}.example.com"]}))
            host.stack("@include token-only")
        self.bad.write(f"/run/bad/{NAME}", f"#!/bin/sh\ntee -a {RECORD} | {RUN_VERIFIER}\n", 0o755)
        self.bad.box.run("cp", product.HELPER, "/run/bad")
        self.bad.box.run("sed", "-i", f"s|pam_k8s_oidc.so|& helper=/run/bad/{product.HELPER.name}|",
                         "/etc/pam.d/token-only")
        self.bad.sshd(BAD, SSHD)
        sshd = self.good.sshd(GOOD, SSHD)
        self.bad.box.shell(f"echo 127.0.0.1 {GOOD} >>/etc/hosts")
        self.bad.box.shell(f"""printf 'Host {GOOD} {GOOD}. good\\n Port {sshd.port}\\n' >>.ssh/config
            echo "[{GOOD}]:{sshd.port},[good]:{sshd.port} $(cut -d ' ' -f 2- {sshd.known_hosts})" >>.ssh/known_hosts""",
                           user="client")
        self.bad.box.shell("echo 127.0.0.1 good >>/etc/hosts")

    def env(self, person):
        return {"XDG_CONFIG_HOME": f"/home/client/{person}", "XDG_STATE_HOME": f"/home/client/{person}",
                "BROWSER": "false"}

    def sign_in(self, person):
        """As on a machine without a browser: the address at which the browser ends is pasted."""
        child = terminal(self.bad.box.command(
            product.COMMAND, "login", "work", "--issuer", self.provider.url, "--client-id", BOUND_CLIENT, "--host",
            "*.example.com", "--host", "good", "--ca-file", self.provider.ca.file, user="client", env=self.env(person)))
        child.expect(r"(https://\S+)\s+A browser on another machine")
        child.sendline(self.provider.visit(child.match[1], person))
        screen, status = finish(child)
        assert status == 0 and f"signed in as {person}@example.com" in screen, screen

    def age_token(self, person):
        """The client then takes its token for expired, and renews it."""
        file = self.bad.box.path(f"/home/client/{person}/pam-k8s-oidc/work.json")
        file.write_text(json.dumps({**json.loads(file.read_text()), "receivedAt": now(-7200)}))

    def shell(self, person, script, way="run"):
        words = ["pam-k8s-oidc", "run", "--", "sh", "-c", script] if way == "run" else \
            ["sh", "-c", f'eval "$(pam-k8s-oidc env)"; {script}']
        return self.bad.call(*words, env=self.env(person))

    def recorded_login(self, person):
        """Logs in to the bad host, and returns the four pieces that it has got."""
        self.bad.write(RECORD, "")
        done = self.shell(person, f"ssh deploy@{BAD} id -un")
        assert done.stdout == "deploy\n", done.stderr
        [answer] = re.findall(r"eyJ[\w.~-]+", self.bad.box.path(RECORD).read_text("latin-1"))
        return answer.split("~")

    def replay(self, answer):
        """The good host's reason."""
        self.bad.run("ssh", f"deploy@{GOOD}", "true", token=answer)
        [reason] = self.good.reasons()
        return reason


@pytest.fixture(scope="module", params=["provider", pytest.param("keycloak", marks=pytest.mark.systems)])
def shared_team(request, new_sandbox, ca):
    made = Team(new_sandbox, ca, request.getfixturevalue(request.param))
    yield made
    made.bad.server.stop()
    made.good.server.stop()


@pytest.fixture
def team(shared_team):
    shared_team.sign_in("alice")
    shared_team.bad.decisions(), shared_team.good.decisions()
    return shared_team


def test_nothing_that_a_host_has_recorded_opens_another(team):
    before = team.recorded_login("alice")
    team.age_token("alice")
    after = team.recorded_login("alice")
    assert before[0] != after[0] and before[1] == ""
    assert after[1] == (before[0] if isinstance(team.provider, Keycloak) else "")

    tokens, own_key = [before[0], after[0]], Key("ES256", "bad host")
    pairs = list(itertools.product(tokens, ["", *tokens]))
    answers = [*tokens, *(bind(own_key, token, sign_in, f"ssh://{GOOD}") for token, sign_in in pairs),
               *(f"{token}~{sign_in}~{audience}~{signature}" for token, sign_in in pairs
                 for audience in (before[2], encode(f"ssh://{GOOD}")) for signature in (before[3], after[3]))]
    assert "~".join(before) in answers and "~".join(after) in answers
    assert [team.replay(answer) for answer in answers] == ["binding"] * len(answers)

    assert team.shell("alice", f"ssh deploy@{GOOD} id -un").stdout == "deploy\n"
    assert [(line["reason"], line["audience"]) for line in team.good.decisions()] == [("ok", f"ssh://{GOOD}")]


def test_two_peoples_pieces_do_not_combine(team):
    """Erin runs the bad host, and signs with the real key of her own sign-in."""
    team.sign_in("erin")
    erin = json.loads(team.bad.box.read("/home/client/erin/pam-k8s-oidc/work.json"))
    key = Key.from_number(erin["key"])
    alices = [team.recorded_login("alice")[0]]
    team.age_token("alice")
    alices.append(team.recorded_login("alice")[0])
    assert claims_of(alices[1])["email"] == "alice@example.com"

    assert team.replay(bind(key, erin["signIn"], "", f"ssh://{GOOD}")) == "ok"
    pairs = [*itertools.product(alices, ["", erin["signIn"], alices[0]]), (erin["signIn"], alices[0])]
    assert {team.replay(bind(key, token, sign_in, f"ssh://{GOOD}")) for token, sign_in in pairs} == {"binding"}


@pytest.mark.parametrize("way", ["run", "env"])
def test_parallel_logins_across_a_renewal_each_get_their_own_audience(team, way):
    team.age_token("alice")
    done = team.shell("alice", f"for n in 1 2 3 4; do for host in {BAD} {GOOD}; do ssh -n deploy@$host hostname & "
                               "done; done; wait", way)
    assert sorted(done.stdout.split()) == ["bad"] * 4 + ["good"] * 4, done.stderr
    lines = team.bad.decisions() + team.good.decisions()
    assert [line["audience"] for line in lines] == [f"ssh://{BAD}"] * 4 + [f"ssh://{GOOD}"] * 4
    assert len({line["token"] for line in lines}) == 1


def test_a_jump_host_gets_a_token_of_its_own(team):
    team.bad.write(RECORD, "")
    assert team.shell("alice", f"ssh -J deploy@{BAD} deploy@{GOOD} hostname", "env").stdout == "good\n"
    [answer] = re.findall(r"eyJ[\w.~-]+", team.bad.box.path(RECORD).read_text("latin-1"))
    assert answer.split("~")[2] == encode(f"ssh://{BAD}")


def test_a_short_name_is_told_the_hosts_own(team):
    done = team.shell("alice", "ssh deploy@good true")
    assert done.returncode != 0 and f"bound to ssh://good, but this host is ssh://{GOOD}; connect by" in done.stderr


def test_a_hidden_account_stays_hidden(team):
    """`client` exists on the good host, but no role opens it."""
    hidden, missing = (team.shell("alice", f"ssh {account}@good true").stderr for account in ("client", "ghost"))
    assert hidden == missing and "bound to" not in hidden


def test_check_online_finds_the_device_grant(team, host):
    for client, status, words in ((BOUND_CLIENT, 0, "is off for"), (LAPTOP_CLIENT, 1, "is on for"),
                                  (CONFIDENTIAL_CLIENT, 1, "cannot tell"), ("typo", 1, "cannot tell")):
        host.trust(team.provider.source(**{**BOUND, "boundClientId": client}))
        done = host.check("--online")
        assert done.returncode == status and words in done.stdout, done.output


@pytest.mark.parametrize("shared_team", [pytest.param("keycloak", marks=pytest.mark.systems)], indirect=True)
def test_a_sign_in_ends_with_the_key_that_signed_it(team):
    team.provider.replace_signing_key()
    team.age_token("alice")
    team.good.box.shell("rm -rf /var/cache/pam-k8s-oidc")
    assert "sign in again with: pam-k8s-oidc login" in team.shell("alice", f"ssh deploy@{GOOD} true").stderr
    team.sign_in("alice")
    assert team.shell("alice", f"ssh deploy@{GOOD} id -un").stdout == "deploy\n"
    assert team.good.reasons() == ["binding", "ok"]
    team.bad.box.shell("rm -rf /var/cache/pam-k8s-oidc")
