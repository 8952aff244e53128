"""`check --no-host`, `check --json` and `explain --claims`: a policy is tested before any host has it."""

import json

import pytest

from support import product
from support.system import need_program
from support.tokens import ABSENT, now

POLICY = """\
version: 1
stateDir: /tmp
issuers:
  - name: staff
    issuerUrl: https://sso.invalid
    clientId: "ssh://${hostname}"
    caFile: /missing/ca.crt
    usernamePrefix: "-"
    groupsClaim: groups
    requiredClaims: {tenant: [a, {glob: "b*"}]}
    ownAccount: {match: "*", memberOf: no-such-group, create: true}
    singleUse: true
clusters:
  - name: prod
    issuerUrl: https://prod.invalid
    audiences: ["ssh://${hostname}"]
    kubeconfig: /missing/kubeconfig
    serviceAccountRoles: {"ci:deploy": [deploy]}
bindings:
  - {from: staff, groups: [ops], roles: [own]}
  - {from: staff, users: [bob], rbac: {cluster: prod, namespace: "${hostname}"}, roles: [deploy]}
roles:
  own: {services: [sshd], ownAccount: true, unixGroups: [no-such-group], maxSession: 1h}
  deploy: {services: [sshd], accounts: [no-such-account]}
deny:
  - {users: [eve]}
  - {users: [carol], issuedBefore: "2020-01-01T00:00:00Z"}
  - {tokens: [00000000000000000000000000000000]}
"""
PERSON = {"iss": "https://sso.invalid", "aud": "ssh://${hostname}", "sub": "alice", "groups": ["ops"], "tenant": "a"}
POD = {"iss": "https://prod.invalid", "aud": ["ssh://${hostname}"], "sub": "system:serviceaccount:ci:deploy",
       "kubernetes.io": {"namespace": "ci", "serviceaccount": {"name": "deploy"}}}


@pytest.fixture
def checkout(host):
    """As a CI runner has it: writable by all, and with none of the files that it names."""
    host.write(host.config, POLICY, 0o666)
    host.drop_in("a.yaml", "{}").chmod(0o666)
    return host


def simulate(host, claims, *arguments, user="alice", **options):
    path = host.write("claims.json", json.dumps({key: value for key, value in claims.items() if value is not ABSENT}))
    return host.explain("", "--claims", path, *arguments, user=user, **options)


def test_no_host_needs_nothing_of_this_host(checkout):
    report = checkout.report("--no-host")
    assert report["ok"] and not [text for text in report["warnings"] if "no-such" in text or "first login" in text]
    assert checkout.check("--no-host").returncode == 0
    assert "writable" in checkout.check().stderr


@pytest.mark.parametrize("arguments", [["check"], ["explain", "--claims=-", "--user=alice", "--service=sshd"]])
def test_no_host_opens_no_other_file_and_no_socket(checkout, arguments):
    log = checkout.dir / "strace"
    done = checkout.command(*arguments, "--no-host", "--config", checkout.config, input=json.dumps(PERSON),
                            under=[need_program("strace"), "-f", "-o", log, "-e", "trace=%file,%network,uname"])
    calls = log.read_text().partition(f'"{checkout.config}", O_RDONLY')[2].splitlines()[1:]
    assert done.returncode == 0 and calls
    harmless = str(checkout.dir), '""', "/etc/localtime", "+++", *(f'readlink("{up}"' for up in checkout.dir.parents)
    assert [call for call in calls if not any(text in call for text in harmless)] == []


def test_no_host_still_finds_errors(checkout):
    path = checkout.drop_in("b.yaml", "bindings: [{from: staff, users: [x], roles: [deplyo]}]")
    done = checkout.check("--no-host", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False) and report["errors"][0].startswith(f"{path}:1: ")


def test_the_table_as_json(checkout):
    def at(line):
        return {"file": str(checkout.config), "line": line}

    tenant = [{"claim": "tenant", "anyOf": [{"value": "a"}, {"glob": "b*"}]}]
    report = checkout.report("--no-host")
    assert report["roles"] == [
        {**at(23), "name": "own", "services": ["sshd"], "accounts": [], "ownAccount": True, "maxSession": 3600,
         "unixGroups": ["no-such-group"],
         "holders": [{**at(20), "source": "staff", "kind": "group", "name": "ops", "claims": tenant}]},
        {**at(24), "name": "deploy", "services": ["sshd"], "accounts": ["no-such-account"], "ownAccount": False,
         "unixGroups": [], "holders": [
            {**at(18), "source": "prod", "kind": "serviceAccount", "name": "ci:deploy", "claims": []},
            {**at(21), "source": "staff", "kind": "user", "name": "bob", "claims": tenant,
             "rbac": {"cluster": "prod", "namespace": "${hostname}"}}]}]
    assert report["ownAccounts"] == [{"source": "staff", "match": "*", "memberOf": "no-such-group", "create": True}]
    assert report["denied"] == [
        {**at(26), "kind": "user", "name": "eve", "claims": []},
        {**at(27), "kind": "user", "name": "carol", "claims": [], "issuedBefore": "2020-01-01T00:00:00Z"},
        {**at(28), "kind": "everyone", "claims": [], "tokens": ["0" * 32]}]


def test_json_has_the_errors_of_this_host(host, issuer):
    host.trust(issuer.source(caFile="/missing/ca.crt"))
    done = host.check("--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False) and "/missing/ca.crt" in report["errors"][0]


@pytest.mark.parametrize("claims, user, reason, status", [
    (PERSON, "alice", "ok", 0), (POD, "no-such-account", "ok", 0), (POD, "alice", "no-role", 1),
    (PERSON, "bob", "no-role", 1), ({**PERSON, "sub": "root"}, "root", "no-role", 1),
    ({**PERSON, "groups": []}, "alice", "no-role", 1), ({**PERSON, "tenant": "c"}, "alice", "claim", 1),
    ({**PERSON, "sub": "Eve"}, "Eve", "denied", 1), ({**PERSON, "sub": "carol"}, "carol", "ok", 0),
    ({**PERSON, "sub": "carol", "iat": 1}, "carol", "denied", 1), ({**PERSON, "exp": 1}, "alice", "expired", 1),
    ({**PERSON, "nbf": 1 << 33}, "alice", "ok", 0), ({**PERSON, "aud": ["ssh://a", "ssh://b"]}, "alice", "config", 2),
    ({**PERSON, "aud": "ssh://web1", "azp": "ssh://web1"}, "alice", "ok", 0),
    ({**PERSON, "aud": "https://web1"}, "alice", "audience", 1), ({**PERSON, "azp": "x"}, "alice", "audience", 1),
    ({**PERSON, "iss": "x"}, "alice", "unknown-issuer", 1), ({**PERSON, "aud": ABSENT}, "alice", "malformed", 1),
    ({**PERSON, "sub": "bob"}, "no-such-account", "unavailable", 2)])
def test_claims_without_a_host(checkout, claims, user, reason, status):
    done = simulate(checkout, claims, "--no-host", "--json", user=user)
    report = json.loads(done.stdout)
    assert (report["reason"], done.returncode, report["simulation"]) == (reason, status, True)
    assert "warning" not in report


def test_a_simulation_says_so_first_and_last(checkout):
    lines = simulate(checkout, PERSON, "--no-host").stdout.splitlines()
    assert lines[0].startswith("This is a simulation") and lines[-1].startswith("Allowed in this simulation")


@pytest.mark.parametrize("changes", [{}, {"sub": "eve"}, {"sub": "system:x"}, {"groups": 1}, {"groups": []},
                                     {"aud": "x"}, {"nbf": 1 << 33}, {"iat": 1}, {"events": {}}], ids=str)
def test_a_simulation_agrees_with_the_module_and_makes_no_request(host, issuer, changes):
    host.trust(issuer.source(usernamePrefix="-", groupsClaim="groups", singleUse=True), deny=[{"users": ["eve"]}],
               bindings=[{"from": "corp", "groups": ["ops"], "roles": ["user"]}])
    claims = issuer.claims(**{"groups": ["ops"], "exp": now(600), **changes})
    report = json.loads(simulate(host, claims, "--json", user="guest").stdout)
    assert issuer.server.paths() == [] and list(host.state.iterdir()) == list(host.cache.iterdir()) == []
    host.login(issuer.key.sign(claims)).expect(report["reason"])


def test_on_a_host_a_simulation_looks_in_passwd(host, issuer):
    host.trust(issuer.source(usernamePrefix="-", ownAccount={"match": "*", "memberOf": "users"}),
               roles={"user": {"services": ["sshd"], "ownAccount": True}})
    done = simulate(host, issuer.claims(sub="no-such-account"), user="no-such-account")
    assert done.returncode == 1 and "does not exist in passwd" in done.stdout


def test_claims_never_open_a_login(host, issuer):
    host.trust(issuer.source())
    host.login(json.dumps(issuer.claims())).expect("not-a-token")
    programs = product.COMMAND, product.VERIFIER, product.MODULE
    assert [b"--claims" in program.read_bytes() for program in programs] == [True, False, False]


@pytest.mark.parametrize("content", ["", "[]", "iss: x", "eyJhIjoxfQ.eyJhIjoxfQ.c2VjcmV0", '{"a": 1, "a": 2}'])
def test_a_bad_file_of_claims_gives_no_answer(checkout, content):
    done = checkout.explain("", "--no-host", "--claims", checkout.write("claims.json", content))
    assert done.returncode == 2 and "claims.json" in done.stdout and "c2VjcmV0" not in done.output


@pytest.mark.parametrize("arguments", ["check --online --no-host", "check --online --json",
                                       "explain --user a --service b --no-host"])
def test_options_that_do_not_go_together(host, arguments):
    done = host.command(*arguments.split())
    assert done.returncode == 2 and "--no-host" in done.stderr


@pytest.mark.parametrize("role, cause, without_host", [
    ({"accounts": ["root"]}, '"root" has uid 0', True), ({"accounts": ["toor"]}, '"toor" has uid 0', False),
    ({"accounts": ["boss"]}, '"boss" is in the group "sudo"', False), ({"ownAccount": True}, '"wheel"', True),
    *[({"unixGroups": [name]}, f'joins the group "{name}"', True) for name in ("sudo", "wheel", "docker")],
    ({"accounts": ["nobody"], "unixGroups": ["adm"]}, None, False)])
def test_check_warns_of_a_role_that_leads_to_root(host, issuer, accounts, role, cause, without_host):
    host.trust(issuer.source(ownAccount={"match": "*", "memberOf": "wheel"}),
               roles={"user": {"services": ["sshd"], **role}})
    for arguments, expected in ([], bool(cause)), (["--no-host"], without_host):
        found = [text for text in host.report(*arguments, sandbox=accounts)["warnings"] if "leads to root" in text]
        assert [cause in text for text in found] == [True] * expected


@pytest.fixture(scope="module")
def accounts(new_sandbox):
    box = new_sandbox()
    box.shell("useradd -M -o -u 0 toor; useradd -M -G sudo boss")
    return box
