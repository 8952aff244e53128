"""sudo and su: setuid hosts with a short prompt, whose caller chooses the environment."""

import pytest

from support.bastion import PASSWORD, ROLE_GROUP, SIZES, WHO, finish, who
from support.cluster import ISSUER_URL, AUDIENCE, FakeCluster
from support.host import to_yaml
from support.issuer import Issuer
from support.tokens import ABSENT, now, parts

pytest_plugins = ["support.bastion"]

SUDO_WHO = ("sudo", "-A", "sh", "-c", WHO)


def lines(token):
    return "".join(f"{part}\n" for part in parts(token))


@pytest.mark.parametrize("size", SIZES)
def test_run_answers_sudo(bastion, size):
    done = bastion.run(*SUDO_WHO, user="ops", token=bastion.issuer.token_of_size(size))
    assert who(done)[0] == "root" and done.stderr == ""
    [line] = bastion.decisions()
    assert (line["reason"], line["service"], line["account"]) == ("ok", "sudo", "ops")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("command, user, account", [("sudo -S id -un", "ops", "root"),
                                                    ("su deploy -c 'id -un'", "client", "deploy")])
def test_split_feeds_sudo_and_su(bastion, size, command, user, account):
    done = bastion.call("sh", "-c", f"pam-k8s-oidc split | {command}", user=user,
                        input=bastion.issuer.token_of_size(size))
    assert (done.stdout, bastion.reasons()) == (f"{account}\n", ["ok"]), done.stderr


HIDDEN_NUMBERS = {
    "-p": (["-p", "Secret? "], {}, []),
    "empty": (["-p", ""], {}, []),
    "like-ssh": (["-p", "ops@elsewhere's password: "], {}, []),
    "SUDO_PROMPT": ([], {"SUDO_PROMPT": "Secret? "}, []),
    "override": ([], {}, ["Defaults passprompt_override"]),
}


@pytest.mark.parametrize("arguments, env, sudoers", HIDDEN_NUMBERS.values(), ids=HIDDEN_NUMBERS)
def test_run_counts_when_sudo_hides_the_part(bastion, arguments, env, sudoers):
    bastion.sudoers(*sudoers)
    done = bastion.run("sudo", "-A", *arguments, "id", "-un", user="ops", env=env,
                       token=bastion.issuer.token_of_size(4096))
    assert (done.stdout, bastion.reasons()) == ("root\n", ["ok"]), done.stderr


@pytest.mark.parametrize("arguments", [[], ["-p", "Secret? "]])
def test_refused_token_is_not_sent_again(bastion, arguments):
    token = bastion.issuer.token_of_size(1100, nbf=now(900))
    done = bastion.run("sudo", "-A", *arguments, "true", user="ops", token=token)
    assert done.returncode == 1 and "s in the future" in done.stderr
    assert "sudo asks again: it refused the token" in done.stderr and "511" not in done.stderr
    assert bastion.reasons() == ["not-yet-valid"]


@pytest.mark.parametrize("stack, audience, reason", [
    (["auth requisite pam_k8s_oidc.so", "auth required pam_unix.so"], {}, "ok"),
    (["@include token-or-password"], {"aud": "wiki"}, "audience")], ids=["both", "refused"])
@pytest.mark.parametrize("typed, status", [(PASSWORD + "\n", 0), ("\x04", 1)], ids=["password", "end of input"])
def test_person_answers_when_sudo_asks_again(bastion, stack, audience, reason, typed, status):
    bastion.stack(*stack)
    words = bastion.words("sudo", "-A", "true", user="ops", token=bastion.issuer.token(**audience))
    child = bastion.terminal(*words, user="ops")
    child.expect_exact("sudo asks again")
    child.expect_exact("password for ops: ")
    child.send(typed)
    assert finish(child)[1] == status
    assert "authentication failure" not in bastion.log() and bastion.reasons() == [reason]


def test_each_sudo_of_a_job_starts_at_part_one(bastion):
    done = bastion.run("sh", "-c", "sudo -A -p x id -un; sudo -A -p x id -un", user="ops",
                       token=bastion.issuer.token_of_size(1100))
    assert (done.stdout.split(), bastion.reasons()) == (["root"] * 2, ["ok"] * 2), done.stderr


def test_sudo_works_where_proc_hides_it(bastion):
    words = bastion.box.command(*bastion.words(*SUDO_WHO, user="ops"), user="ops")[len(bastion.box.enter()):]
    done = bastion.box.run("unshare", "--mount", "sh", "-ec", 'mount -t proc -o hidepid=2 proc /proc; exec "$@"', "sh",
                           *words)
    assert who(done)[0] == "root"


def test_whole_token_at_sudo_explains_the_limit(bastion):
    done = bastion.call("sudo", "-S", "true", user="ops", input=bastion.issuer.token_of_size(600) + "\n")
    assert done.returncode == 1
    for text in (done.stderr, bastion.log()):
        assert "511 bytes" in text and "pam-k8s-oidc run" in text


def test_whole_token_at_su_works_up_to_its_limit(bastion):
    for size, status, reason in ((4000, 0, "ok"), (4200, 1, "truncated")):
        done = bastion.call("su", "deploy", "-c", "true", input=bastion.issuer.token_of_size(size) + "\n")
        assert (done.returncode, bastion.reasons()) == (status, [reason])


def test_every_typed_part_is_read_before_a_refusal(bastion):
    """A part typed after the module had given up would run in the user's shell."""
    child = bastion.terminal("su", "deploy", "-c", "true")
    pieces = parts(bastion.issuer.token_of_size(1100, iss="https://other.test"))
    for prompt, piece in zip(["Password: ", "Token part 2/3: ", "Token part 3/3: "], pieces):
        child.expect_exact(prompt)
        child.sendline(piece)
    screen, status = finish(child)
    assert (status, bastion.reasons()) == (1, ["unknown-issuer"]) and pieces[2][-20:] not in screen


@pytest.mark.parametrize("arguments, account", [([], "root"), (["-u", "deploy"], "deploy"), (["-P"], "root"),
                                                (["-i"], "root")])
def test_groups_do_not_reach_sudos_target(bastion, arguments, account):
    done = bastion.run("sudo", "-A", *arguments, "id", "-Gn", user="ops")
    assert account in done.stdout.split() and ROLE_GROUP not in done.stdout.split(), done
    assert bastion.reasons() == ["ok"]


def test_no_signed_grant_reaches_sudos_target(bastion):
    assert "K8S_OIDC_GRANT" not in who(bastion.run(*SUDO_WHO, user="ops"))[2]


def test_sudo_i_is_a_service_of_its_own(bastion):
    bastion.configure(roles={"operator": {"services": ["sudo"], "accounts": ["ops"]}})
    done = bastion.run("sudo", "-A", "-i", "true", user="ops")
    [line] = bastion.decisions()
    assert (done.returncode, line["service"], line["reason"]) == (1, "sudo-i", "no-role")


@pytest.mark.parametrize("arguments, service", [([], "su"), (["-"], "su-l")])
def test_su_gives_groups_and_variables(bastion, arguments, service):
    bastion.configure(roles={"operator": {"services": [service], "accounts": ["deploy"], "unixGroups": [ROLE_GROUP]}})
    done = bastion.call("su", *arguments, "deploy", "-c", WHO, input=lines(bastion.issuer.token()))
    account, groups, variables = who(done)
    assert (account, groups, variables["K8S_OIDC_USER"]) == ("deploy", {"deploy", ROLE_GROUP}, "corp:alice")


@pytest.mark.parametrize("stack", ["token-only", "token-or-password"])
def test_sudo_without_authentication_still_works(bastion, stack):
    """With NOPASSWD or a timestamp, acct_mgmt and setcred run alone."""
    bastion.stack(f"@include {stack}", "account [success=ok ignore=ignore default=bad] pam_k8s_oidc.so")
    bastion.sudoers("deploy ALL=(ALL) NOPASSWD: ALL", "Defaults timestamp_timeout=5")
    assert who(bastion.call("sudo", "-n", "sh", "-c", WHO, user="deploy")) == ("root", {"root"}, {})
    done = bastion.run("sh", "-c", "sudo -A true && sudo -n id -un && sudo -K", user="ops")
    assert (done.stdout, bastion.reasons()) == ("root\n", ["ok"]), done.stderr


def test_sudo_from_a_token_login_by_password(bastion):
    done = bastion.run("ssh", "ops@bastion", "sudo -S id -un", input=PASSWORD + "\n")
    assert (done.stdout, bastion.reasons()) == ("root\n", ["ok"])


SETUID_HOSTS = {
    "sudo": ("ops", ["sudo", "-S", "true"]),
    "sudoedit": ("ops", ["env", "EDITOR=true", "sudo", "-S", "-e", "/etc/hosts"]),
    "su": ("client", ["su", "deploy", "-c", "true"]),
}


@pytest.fixture(params=SETUID_HOSTS)
def attempt(request, bastion):
    """attempt(token, env) gives the token to one setuid host, and returns the reason."""
    user, command = SETUID_HOSTS[request.param]

    def call(token, env):
        done = bastion.call(*command, user=user, env=env, input=lines(token))
        [reason] = bastion.reasons()
        assert (done.returncode == 0) == (reason == "ok"), done.stderr
        return reason

    return call


def test_caller_cannot_redirect_or_record_a_request(bastion, attempt, serve, new_dir):
    proxy, loot = serve(), new_dir("loot")
    loot.chmod(0o777)
    (loot / "openssl.cnf").write_text("openssl_conf = a\n[a]\nproviders = b\n[b]\nnull = c\n[c]\nactivate = 1\n")
    env = {**dict.fromkeys(["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"], proxy.url),
           "SSLKEYLOGFILE": loot / "keys", "OPENSSL_CONF": loot / "openssl.cnf", "TMPDIR": loot, "CURL_HOME": loot,
           "XDG_CACHE_HOME": loot}
    before = bastion.issuer.fetches()
    assert attempt(bastion.issuer.token(), env) == "ok"
    assert bastion.issuer.fetches() == before + 1
    assert [path.name for path in loot.iterdir()] == ["openssl.cnf"]


def test_caller_cannot_add_an_authority(bastion, attempt, serve, other_ca):
    issuer = Issuer(serve(other_ca.server()), other_ca)
    bastion.configure(issuer.source(caFile=ABSENT))
    env = {"SSL_CERT_FILE": other_ca.file, "CURL_CA_BUNDLE": other_ca.file, "SSL_CERT_DIR": other_ca.file.parent}
    assert attempt(issuer.token(), env) == "unavailable"
    assert issuer.server.requests == []


def test_caller_cannot_choose_the_cluster(bastion, attempt, serve, ca):
    real, callers = FakeCluster(serve(), ca), FakeCluster(serve(), ca)
    real.status = {"error": "no"}
    bastion.write("/home/root/.kube/config", to_yaml(real.kubeconfig()), 0o600)
    bastion.write("/run/callers/.kube/config", to_yaml(callers.kubeconfig()))
    bastion.configure({"name": "prod", "issuerUrl": ISSUER_URL, "audiences": [AUDIENCE], "context": "test"})
    env = {"KUBECONFIG": "/run/callers/.kube/config", "HOME": "/run/callers", "KUBERNETES_SERVICE_HOST": "127.0.0.1",
           "KUBERNETES_SERVICE_PORT": callers.server.port}
    assert attempt(real.token(), env) == "rejected-by-cluster"
    assert callers.server.requests == []


def test_caller_cannot_forge_a_grant_or_loosen_the_cache(bastion):
    done = bastion.call("sh", "-c", f"umask 0; exec su ops -c '{WHO}'", input=PASSWORD + "\n",
                        env={"K8S_OIDC_GRANT": "a.b"})
    assert who(done)[:2] == ("ops", {"ops"})
    bastion.call("sh", "-c", "umask 0; exec su deploy -c true", input=lines(bastion.issuer.token()))
    assert bastion.reasons() == ["ok"]
    assert bastion.box.shell("find /var/cache/pam-k8s-oidc -perm /022 -o ! -user root").stdout == ""


def test_caller_may_ignore_sigchld(bastion):
    done = bastion.call("env", "--ignore-signal=CHLD", "sudo", "-S", "id", "-un", user="ops",
                        input=lines(bastion.issuer.token()))
    assert (done.stdout, bastion.reasons()) == ("root\n", ["ok"]), done.stderr
