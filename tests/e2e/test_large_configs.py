"""`check` on configs whose report is far larger than the config, and the workers that try many sources."""

import json
import os
import signal
import subprocess
import threading

import pytest

from support import product
from support.system import run

MEMORY_CAP = 100 << 20
USERS, ROLES = 2000, 250
needs_plain_build = pytest.mark.skipif(bool(product.PRELOAD), reason="a sanitizer reserves terabytes of memory")


def configure(host, users, roles, **keys):
    names = [f"role{number}" for number in range(roles)]
    host.write(host.config, json.dumps({
        "version": 1,
        "issuers": [{"name": "corp", "issuerUrl": "https://sso.invalid", "clientId": "ssh", "usernamePrefix": "corp:"}],
        "roles": {name: {"services": ["sshd"], "accounts": ["guest"]} for name in names},
        "bindings": [{"from": "corp", "users": [f"corp:user{number}" for number in range(users)], "roles": names,
                      **keys}],
        "deny": [{"users": ["corp:eve"]}]}))


def count_rows(host, *options):
    """How many lines name a user of the binding, when `check` runs under the cap. The report is never kept whole."""
    done = run("bash", "-o", "pipefail", "-c", '"$@" | grep -cF corp:user', "bash",
               *product.launcher(under=["prlimit", f"--data={MEMORY_CAP}"]),
               product.COMMAND, "check", "--no-host", "--config", host.config, *options)
    return int(done.stdout)


@needs_plain_build
@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_one_binding_of_many_users_and_roles(host, options):
    configure(host, USERS, ROLES)
    assert count_rows(host, *options) == USERS * ROLES


@needs_plain_build
def test_more_rows_than_are_saved_for_the_next_role(host):
    configure(host, 1200, 2, claims={"team": "x" * 15000})
    assert count_rows(host) == 1200 * 2


@pytest.mark.parametrize("users", [0, 1, 3])
def test_the_streamed_json_has_the_layout_of_a_whole_document(host, users):
    configure(host, users, 2, claims={"team": ["line\nbreak", {"glob": "a*"}]})
    text = host.check("--no-host", "--json").stdout
    assert text == json.dumps(json.loads(text), indent=2) + "\n"
    assert [len(role["holders"]) for role in json.loads(text)["roles"]] == [users, users]


def test_many_sources_are_reported_in_the_order_of_the_config(host, issuer):
    names = [f"corp{number}" for number in range(70)]
    host.trust(*(issuer.offline_source(host, name=name, clientId=name, usernamePrefix=f"{name}:") for name in names))
    done = host.refresh(uid=65534 if os.geteuid() == 0 else None)  # Root would judge this machine's sessions.
    assert done.returncode == 0, done.output
    assert done.stdout.splitlines() == [f"{name}: nothing to fetch for jwksFile" for name in names]


def test_a_killed_worker_is_reported_and_the_next_source_goes_on(host, issuer, serve):
    silent, was_asked = serve(), threading.Event()

    def hang(request):
        was_asked.set()
        silent.stopping.wait()

    silent.routes["/.well-known/openid-configuration"] = hang
    host.trust(issuer.source(name="silent", issuerUrl=silent.url), issuer.source())
    with subprocess.Popen([*product.launcher(), product.COMMAND, "check", "--online", "--config", host.config],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as check:
        assert was_asked.wait(60)
        first_worker = run("pgrep", "--oldest", "--parent", str(check.pid)).stdout
        os.kill(int(first_worker), signal.SIGKILL)
        output, errors = check.communicate(timeout=60)
    assert check.returncode == 1 and "Issuer corp:" in output and "1 usable" in output
    assert errors == "pam-k8s-oidc: silent: the process for this source ended without a complete reply\n"
