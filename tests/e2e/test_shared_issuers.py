"""A binding on an issuer that serves many customers must name one of them."""

import re

import pytest
import yaml

from support.system import CHECKOUT
from support.tokens import ABSENT

GITHUB = "https://token.actions.githubusercontent.com"
GITLAB = "https://gitlab.com"
GOOGLE = "https://accounts.google.com"
BUILDKITE = "https://agent.buildkite.com"
TERRAFORM = "https://app.terraform.io"
CIRCLECI = "https://oidc.circleci.com"
WORKFLOW = "acme/workflows/.github/workflows/deploy.yml@refs/heads/main"


def glob(pattern):
    return {"glob": pattern}


@pytest.fixture
def pins(host, issuer):
    """Writes a config with one binding, and says whether `check` takes it. A refusal must be about the pin."""
    def check(url, conditions, **keys):
        host.trust(issuer.offline_source(host, **{"issuerUrl": url, "usernamePrefix": "u:", **keys}),
                   bindings=[{"from": "corp", "roles": ["user"], **conditions}])
        done = host.check()
        assert (done.returncode, "has a pin" in done.output) in ((0, False), (1, True)), done.output
        return done.returncode == 0
    return check


def documented():
    """Each issuer in the docs' table, with the claims and the forms of `sub` that pin it."""
    page = (CHECKOUT / "doc/providers.md").read_text()
    rows = re.findall(r"(?m)^\|[^|]+\| (`https://.*) \|$", page)
    cells = [[re.findall("`(.*?)`", cell) for cell in row.split("|")] for row in rows]
    return {url: (claims, subs) for urls, claims, subs in cells for url in urls}


ISSUERS = documented()
assert {GITHUB, GITLAB, GOOGLE, BUILDKITE, TERRAFORM} <= set(ISSUERS), "the table in the docs has another layout"


@pytest.mark.parametrize("url", ISSUERS)
def test_the_documented_claims_pin_and_no_others(url, pins):
    for claim in {claim for claims, _ in ISSUERS.values() for claim in claims}:
        value = "organization:acme:project:p:workspace:w" if claim == "terraform_full_workspace" else "acme"
        assert pins(url, {"claims": {claim: value}}) == (claim in ISSUERS[url][0]), claim
    for claim in ISSUERS[url][0]:
        assert not pins(url, {"claims": {claim: glob("acme*")}}), claim


@pytest.mark.parametrize("url, form", [(url, form) for url, (_, forms) in ISSUERS.items() for form in forms])
def test_a_glob_on_sub_needs_the_whole_name(url, form, pins):
    assert pins(url, {"claims": {"sub": glob(form)}})
    before, name = re.match("([^A-Z]*)([A-Z]+)", form).groups()
    for loose in (f"{before}{name}*", f"{before}*", form.replace(name, "*"), f"*{form}", "*"):
        assert not pins(url, {"claims": {"sub": glob(loose)}}), loose


@pytest.mark.parametrize("url", ISSUERS)
def test_the_error_gives_a_rule_that_keeps_strangers_out(url, pins, host, issuer):
    assert not pins(url, {"everyone": True})
    host.login(issuer.token(iss=url)).expect("config")
    rule = yaml.safe_load(re.search(r"add a rule such as (\{.*?\})", host.check().output)[1])
    assert pins(url, {"everyone": True}, requiredClaims=rule)
    host.judge(issuer.token(iss=url, **rule))
    host.judge(issuer.token(iss=url, **dict.fromkeys(rule, "stranger")), "claim")


RULES = [
    (GITHUB, {"ref": "refs/heads/main", "environment": "production", "actor": "ana"}, False),
    (GITHUB, {"job_workflow_ref": WORKFLOW}, False),
    (GITHUB, {"ref": "refs/heads/main", "repository_id": 42}, True),
    (GITHUB, {"repository_owner": ["acme", "acme-labs"]}, True),
    (GITHUB, {"repository_owner": glob("acme")}, True),
    (GITHUB, {"repository_owner": {"contains": "acme"}}, True),
    (GITHUB, {"repository": glob("acme/*")}, True),
    (GITHUB, {"repository": glob("*/site")}, False),
    (GITHUB, {"repository": ["acme/site", glob("*")]}, False),
    (GITHUB, {"workflow_ref": glob("acme/site/*")}, True),
    (GITHUB, {"/repository": "acme/site"}, True),
    (GITHUB, {"/repository/0": "acme/site"}, False),
    (GITHUB, {"/sub": "environment:production"}, False),
    (GITHUB, {"sub": {"contains": "environment:production"}}, False),
    (GITHUB, {"sub": glob("repo:acme@*")}, True),
    (GITHUB, {"sub": glob("repo:*@1/*")}, False),
    (GITHUB, {"sub": glob("repository_owner:acme:*")}, True),
    (GITHUB, {"sub": glob("repository_owner_id:1*")}, False),
    (GITHUB, {"sub": glob("job_workflow_ref:acme/*")}, False),
    (GITHUB, {"sub": glob("job_workflow_ref:acme/*:repo:acme/site")}, True),
    (GITHUB, {"sub": glob("ref:refs/heads/*")}, False),
    (GITLAB, {"project_path": glob("acme/*")}, True),
    (GITLAB, {"namespace_path": glob("acme/*")}, True),
    (GITLAB, {"user_login": "ana", "ci_config_ref_uri": "gitlab.com/acme/ci//a.yml@refs/heads/main"}, False),
    (GOOGLE, {"email": glob("*@example.com")}, False),
    (GOOGLE, {"email_verified": True}, False),
    (BUILDKITE, {"pipeline_slug": "site", "build_branch": "main"}, False),
    (TERRAFORM, {"terraform_workspace_name": "prod", "terraform_project_name": "site"}, False),
    (TERRAFORM, {"terraform_full_workspace": glob("organization:acme:*")}, True),
    (TERRAFORM, {"terraform_full_workspace": glob("organization:*:workspace:prod")}, False),
    (CIRCLECI, {"/oidc.circleci.com~1org-id": "1"}, True),
    (CIRCLECI, {"/oidc.circleci.com/org-id": "1"}, False),
]


@pytest.mark.parametrize("url, rules, pinned", RULES, ids=str)
def test_rules(url, rules, pinned, pins):
    assert pins(url, {"claims": rules}) == pinned
    assert pins(url, {"everyone": True}, requiredClaims=rules) == pinned


@pytest.mark.parametrize("url, sub, pinned", [
    (GITHUB, "repo:acme/site:ref:refs/heads/main", True),
    (GITHUB, "repo:acme@1/site@2:ref:refs/heads/main", True),
    (GITHUB, "repo:acme/site:pull_request", True),
    (GITHUB, "repository_id:42", True),
    (GITHUB, "repository_owner:acme:repository_visibility:private", True),
    (GITHUB, "environment:prod%3Aeast:repository_owner:acme", True),
    (GITHUB, "pull_request:repo:acme/site", True),
    (GITHUB, f"job_workflow_ref:{WORKFLOW}:repo:acme/site", True),
    (GITHUB, f"job_workflow_ref:{WORKFLOW}", False),
    (GITHUB, "pull_request", False),
    (GITHUB, "ref:refs/heads/main", False),
    (GITHUB, "environment:repo:ref:refs/heads/main", False),
    (GITHUB, "repo_property_team:acme", False),
    (GITHUB, "project_path:acme/site", False),
    (GITLAB, "project_path:acme/site:ref_type:branch:ref:main", True),
    (GITLAB, "project_id:42", True),
    (GITLAB, "42", True),
    (GITLAB, "ref_type:branch:ref:main", False),
    (GOOGLE, "100000000000000000001", True),
    (BUILDKITE, "11111111-1111-1111-1111-111111111111", True),
    (TERRAFORM, "organization:acme:project:Default Project:workspace:prod:run_phase:apply", True),
])
def test_one_sub(url, sub, pinned, pins):
    assert pins(url, {"claims": {"sub": sub}}) == pinned
    assert pins(url, {"users": [f"u:{sub}"]}) == pinned


OURS = "u:repo:acme/site:ref:refs/heads/main"


@pytest.mark.parametrize("url, keys, conditions, pinned", [
    (GITHUB, {"usernameClaim": "environment"}, {"users": ["u:production"]}, False),
    (GITHUB, {"usernameClaim": "actor"}, {"users": ["u:ana"]}, False),
    (GITHUB, {"usernameClaim": "actor"}, {"users": ["u:ana"], "claims": {"repository_owner": "acme"}}, True),
    (GITHUB, {"usernameClaim": "actor"}, {"users": []}, True),
    (GITHUB, {"usernameClaim": "/repository"}, {"users": ["u:acme/site"]}, True),
    (GITHUB, {}, {"users": [OURS, "u:environment:production"]}, False),
    (GITHUB, {}, {"users": [OURS, "without:the-prefix"]}, True),
    (GITHUB, {"usernamePrefix": "repo:acme/"}, {"users": ["repo:acme/environment:production"]}, False),
    (GITHUB, {"usernamePrefix": "-"}, {"users": ["environment:production"]}, False),
    (GITHUB, {"usernamePrefix": ABSENT}, {"users": [f"{GITHUB}#environment:production"]}, False),
    (GITHUB, {"usernamePrefix": "GH:", "lowercaseUsername": True}, {"users": ["GH:environment:production"]}, False),
    (GITHUB, {"lowercaseUsername": True}, {"users": [OURS]}, True),
    (TERRAFORM, {"lowercaseUsername": True}, {"users": ["u:organization:acme:project:p"]}, False),
    (GOOGLE, {"usernameClaim": "email", "lowercaseUsername": True}, {"users": ["u:ana@example.com"]}, True),
    (GOOGLE, {"usernameClaim": "name"}, {"users": ["u:Ana"]}, False),
    (GITHUB, {}, {"groups": ["a"]}, False),
    (GITHUB, {"groupsClaim": "environment"}, {"users": [OURS], "groups": ["production"]}, False),
    (GITLAB, {"groupsClaim": "groups_direct", "groupsPrefix": "g:"}, {"groups": ["g:acme/oncall"]}, True),
    (GITLAB, {"groupsClaim": "groups_direct", "usernameClaim": "name"}, {"users": ["u:a"], "groups": ["b"]}, False),
])
def test_users_and_groups(url, keys, conditions, pinned, pins):
    assert pins(url, conditions, **keys) == pinned


@pytest.mark.parametrize("url, shared", [
    (f"{GITLAB}/", True), (f"{GITLAB}//", True), ("https://GitLab.com", True),
    ("https://gitlab.company.example", False), (f"{GITHUB}/acme", False), (f"{CIRCLECI}/org/1", False)])
def test_spellings_of_the_issuer(url, shared, pins):
    assert pins(url, {"everyone": True}) != shared


def test_each_alias_needs_its_own_pin(pins, host):
    assert not pins("https://sso.example.com", {"everyone": True}, issuerAliases=["accounts.google.com"])
    assert f"anyone can get a token from {GOOGLE}. " in host.check().output
    for url, alias in ((GITHUB, GITLAB), (GITLAB, GITHUB)):
        assert not pins(url, {"claims": {"repository_id": 1}}, issuerAliases=[alias])
        assert pins(url, {"claims": {"repository_id": 1, "project_id": 1}}, issuerAliases=[alias])
