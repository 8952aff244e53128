"""The reviewer's credential from a kubeconfig's exec plugin, by client-go's ExecCredential protocol."""

import concurrent.futures
import datetime
import json
import os
import pwd
import shlex
from pathlib import Path

import pytest

from support.cluster import TOKEN_REVIEWS, inline, program
from support.https import Reply
from support.system import NOBODY, need_root, run, wait_until
from support.tokens import ABSENT, merged, now, parts

V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
SECRET = "the-credential-from-the-plugin"


def date(offset, hours_east=0):
    zone = datetime.timezone(datetime.timedelta(hours=hours_east))
    return datetime.datetime.fromtimestamp(now(offset), zone).isoformat().replace("+00:00", "Z")


def credential(version=V1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": merged({"token": SECRET}, status)})


class Plugin:
    """A script that counts its runs, for the reviewer of a FakeCluster. It may write to `dir`, whoever runs it."""

    def __init__(self, host, fake_cluster):
        self.host, self.cluster, self.dir, self.path = host, fake_cluster, host.dir / "notes", host.dir / "bin/plugin"
        self.dir.mkdir()
        self.dir.chmod(0o1777)
        self.prints(credential())
        self.configure()

    def does(self, script):
        self.host.write(self.path, f"#!/bin/sh\necho >>{self.dir}/runs\n{script}\n", 0o755)

    def prints(self, output, first=""):
        self.does(f"{first}\nprintf '%s\\n' {shlex.quote(output)}")

    def user(self, **changes):
        return {"exec": merged({"apiVersion": V1, "command": str(self.path), "interactiveMode": "Never"}, changes)}

    def configure(self, timeout="20s", entry=None, **changes):
        self.kubeconfig = self.host.write("kubeconfig", self.cluster.kubeconfig(self.user(**changes), **entry or {}))
        self.host.trust(self.cluster.source(self.host, kubeconfig=self.kubeconfig), timeout=timeout)

    def login(self, **options):
        result = self.host.login(self.cluster.token(), **options)
        assert SECRET not in "".join(result.log + result.messages)
        return result

    def runs(self):
        return len((self.dir / "runs").read_text()) if (self.dir / "runs").exists() else 0

    def noted(self, name):
        """The NUL-separated strings that the script left in this file."""
        return (self.dir / name).read_text().split("\0")[:-1]

    def refuse(self, token):
        review = self.cluster.server.routes[TOKEN_REVIEWS]
        self.cluster.server.routes[TOKEN_REVIEWS] = lambda request: (
            Reply({"message": "Unauthorized"}, 401) if request.headers["Authorization"] == f"Bearer {token}"
            else review(request))

    def crowd(self):
        with concurrent.futures.ThreadPoolExecutor(20) as pool:
            return [*pool.map(lambda _: self.login(), range(20))]


@pytest.fixture
def plugin(host, fake_cluster):
    return Plugin(host, fake_cluster)


@pytest.mark.parametrize("version", [V1, V1BETA1])
@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_a_real_cluster_takes_the_credential(plugin, host, cluster, ca, version, kind):
    cluster.make_reviewer("plugin-user")
    files = ca.client("plugin-user")
    plugin.prints(credential(version, token=cluster.reviewer_token) if kind == "token" else credential(
        version, token="", clientCertificateData=files.cert.read_text(), clientKeyData=files.key.read_text()))
    host.trust(cluster.source(kubeconfig=cluster.kubeconfig(plugin.user(apiVersion=version))))
    for _ in range(2):
        host.login(cluster.token()).expect("ok")
    assert plugin.runs() == 1


@pytest.mark.parametrize("version", [V1, V1BETA1])
@pytest.mark.parametrize("wants_cluster", [False, True])
def test_the_plugin_is_told_what_kubectl_tells_it(plugin, host, cluster, version, wants_cluster):
    plugin.prints(credential(version, token=cluster.reviewer_token),
                  f"""printf '%s\\0' "$KUBERNETES_EXEC_INFO" "$@" >{plugin.dir}/told""")
    settings = {"audience": "a", "port": 1, "quoted": "1", "on": True, "nested": {"list": [None, "b"]}}
    kubeconfig = cluster.kubeconfig(
        plugin.user(apiVersion=version, provideClusterInfo=wants_cluster, args=["a b", "", "$HOME; *", "'"]),
        extensions=[{"name": "other", "extension": {"a": 1}},
                    {"name": "client.authentication.k8s.io/exec", "extension": settings}],
        **{"tls-server-name": "localhost"})

    def told():
        info, *arguments = plugin.noted("told")
        return json.loads(info, object_hook=lambda members: {
            name: value for name, value in members.items() if (name, value) != ("config", None)}), arguments

    run(program("kubectl"), f"--kubeconfig={kubeconfig}", "get", "--raw", "/version", env={"HOME": str(host.dir)})
    expected = told()
    host.trust(cluster.source(kubeconfig=kubeconfig))
    host.login(cluster.token()).expect("ok")
    assert plugin.runs() == 2 and told() == expected
    assert not wants_cluster or expected[0]["spec"]["cluster"]["certificate-authority-data"] == inline(cluster.ca.file)


def test_it_gets_a_fixed_environment_and_no_input(plugin):
    plugin.prints(credential(), f"cat /proc/$$/environ >{plugin.dir}/env; cat >{plugin.dir}/input")
    plugin.configure(env=[{"name": "AWS_PROFILE", "value": "a=b c"}, {"name": "EMPTY", "value": ""}])
    plugin.login(env={"HOME": "/nowhere", "AWS_SECRET_ACCESS_KEY": "x", "https_proxy": "x"}).expect("ok")
    environment = dict(entry.split("=", 1) for entry in plugin.noted("env"))
    assert json.loads(environment.pop("KUBERNETES_EXEC_INFO"))["spec"] == {"interactive": False}
    assert environment == {"HOME": pwd.getpwuid(os.geteuid()).pw_dir, "PATH": "/usr/local/bin:/usr/bin:/bin",
                           "AWS_PROFILE": "a=b c", "EMPTY": ""}
    assert (plugin.dir / "input").read_text() == ""


def test_under_sudo_it_has_none_of_the_callers_ids(plugin, host, sandbox):
    status = plugin.dir / "status"
    plugin.configure(command="/bin/bash", args=["-pc", f"cat /proc/$$/status >{status}; {plugin.path}"])
    caller = sandbox.add_user("guest", ["callers"])
    sandbox.write("/etc/sudoers", "guest ALL=(ALL) ALL\n", 0o440)
    sandbox.write("/etc/pam.d/sudo", f"auth required {host.module()}\naccount required pam_permit.so\n"
                                     "session required pam_permit.so\n")
    sandbox.run("sudo", "-S", "true", user=caller.name, input="\n".join([*parts(plugin.cluster.token()), ""]))
    ids = dict(line.split(":", 1) for line in status.read_text().splitlines())
    assert {*ids["Uid"].split(), *ids["Gid"].split(), *ids["Groups"].split()} == {"0"}


def test_an_unprivileged_host_runs_it_each_time_if_it_cannot_use_the_cache(plugin):
    need_root()
    for _ in range(2):
        plugin.login(uid=NOBODY).expect("ok")
    assert plugin.runs() == 2 and (plugin.dir / "runs").stat().st_uid == NOBODY


@pytest.mark.parametrize("changes", [
    {"command": "./bin/plugin"}, {"command": "bin/plugin"}, {"command": "echo", "args": [credential()]},
    {"args": None, "env": None, "provideClusterInfo": False, "installHint": "a\nb", "interactiveMode": "IfAvailable"},
    {"interactiveMode": ABSENT}], ids=["dot", "relative", "on-path", "as-kubectl-writes-it", "no-mode"])
def test_ways_to_write_the_entry(plugin, changes):
    plugin.configure(**changes)
    plugin.login().expect("ok")
    assert plugin.cluster.credentials() == [SECRET]


@pytest.mark.parametrize("changes, words", [
    ({"command": "no-such-plugin", "installHint": "apt install it"}, "apt install it"),
    ({"command": "bin/missing"}, "bin/missing"),
    ({"interactiveMode": "Always"}, "needs a terminal"),
    ({"apiVersion": "client.authentication.k8s.io/v1alpha1"}, "v1beta1")])
def test_an_entry_that_cannot_work_is_a_config_error_that_check_finds(plugin, host, changes, words):
    plugin.configure(**changes)
    plugin.login().expect("config", words)
    done = host.check()
    assert done.returncode == 1 and words in done.output and plugin.runs() == 0


@pytest.mark.parametrize("part", ["file", "directory"])
def test_a_program_that_others_could_replace_is_not_run(plugin, part):
    (plugin.path if part == "file" else plugin.path.parent).chmod(0o777)
    plugin.login().expect("config", "chmod go-w")
    assert plugin.runs() == 0


@pytest.mark.parametrize("expiry, runs", [
    (lambda: ABSENT, 1), (lambda: None, 1), (lambda: date(600), 1), (lambda: date(600, -8), 1),
    (lambda: date(600).replace("Z", ".123456789Z"), 1), (lambda: date(-5), 2), (lambda: date(-5, 5.5), 2)])
def test_the_credential_is_kept_privately_until_it_expires(plugin, host, expiry, runs):
    plugin.prints(credential(expirationTimestamp=expiry()))
    for _ in range(2):
        plugin.login().expect("ok")
    assert plugin.runs() == runs
    assert {path.stat().st_mode & 0o777 for path in host.cache.iterdir()} == {0o600}


@pytest.mark.parametrize("changes", [{"args": ["other"]}, {"env": [{"name": "A", "value": "b"}]}, "server"], ids=str)
def test_a_kept_credential_serves_only_its_own_command_and_server(plugin, changes):
    plugin.login().expect("ok")
    if changes == "server":
        changes = {"entry": {"server": f"https://localhost:{plugin.cluster.server.port}"}}
    plugin.configure(**changes)
    plugin.login().expect("ok")
    assert plugin.runs() == 2


def test_a_withdrawn_credential_is_replaced_within_the_login(plugin):
    plugin.login().expect("ok")
    plugin.refuse(SECRET)
    plugin.prints(credential(token="renewed"))
    for _ in range(2):
        plugin.login().expect("ok")
    assert plugin.cluster.credentials() == [SECRET, SECRET, "renewed", "renewed"] and plugin.runs() == 2


def test_a_new_credential_that_is_refused_is_not_kept(plugin, host):
    plugin.refuse(SECRET)
    plugin.login().expect("unavailable", "401", "own credential")
    assert plugin.runs() == 1 and not [*host.cache.iterdir()]


def test_a_crowd_runs_it_once_and_once_more_when_it_is_withdrawn(plugin):
    for runs, token in enumerate([SECRET, "renewed"], 1):
        plugin.prints(credential(token=token), "sleep 0.5")
        for result in plugin.crowd():
            result.expect("ok")
        assert plugin.runs() == runs
        plugin.refuse(token)


@pytest.mark.parametrize("output, words", [
    ("", "JSON"), (SECRET, "JSON"), (credential()[:-3], "JSON"), ("[]", "object"), ("{}", "ExecCredential"),
    (credential(V1BETA1), V1), (credential(token=ABSENT), "no token"), (credential(token=7), "no token"),
    (credential(token=f"{SECRET}\r\nX-Injected: 1"), "odd character"),
    (credential(clientKeyData=SECRET), "only one of"), (credential(expirationTimestamp="soon"), "RFC 3339"),
], ids=lambda value: value[-20:])
def test_rubbish_is_unavailable_and_does_not_block_the_next_login(plugin, output, words):
    plugin.prints(output)
    plugin.login().expect("unavailable", plugin.path, words)
    assert not plugin.cluster.server.connections
    plugin.prints(credential())
    plugin.login().expect("ok")


@pytest.mark.parametrize("script, words", [
    (f"echo '{credential()}' | tee /dev/stderr; exit 3", "exit status 3"), ("kill -9 $$", "signal 9"),
    ("exec yes", "more than the limit")])
def test_a_plugin_that_fails_is_unavailable(plugin, script, words):
    plugin.does(script)
    plugin.login().expect("unavailable", words)


def has_ended(pid_file):
    try:
        return Path(f"/proc/{pid_file.read_text().strip()}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_plugin_that_hangs_is_ended_with_its_children(plugin):
    plugin.does(f"trap '' TERM; sleep 600 & echo $! >{plugin.dir}/child; wait")
    plugin.configure(timeout="2s")
    plugin.login().expect("unavailable", "timed out")
    assert plugin.runs() == 1
    wait_until(lambda: has_ended(plugin.dir / "child"), "the child's end")


def test_a_child_that_keeps_the_pipe_open_is_not_waited_for(plugin):
    plugin.prints(credential(), f"sleep 600 & echo $! >{plugin.dir}/child")
    plugin.login().expect("ok")
    wait_until(lambda: has_ended(plugin.dir / "child"), "the child's end")


def test_a_token_that_fails_a_local_check_runs_nothing(plugin, host):
    host.login(plugin.cluster.token(exp=1)).expect("expired")
    assert plugin.runs() == 0
