"""`run --kubeconfig` takes the token that kubectl would, and renews an oidc auth-provider's as kubectl does."""

import concurrent.futures
import json
import os
import urllib.parse

import pytest
import yaml

from support import product
from support.bastion import finish, terminal
from support.client import WHOLE, ask, asker, logins
from support.cluster import inline, kubeconfig, program
from support.host import to_yaml
from support.https import Reply
from support.provider import CLIENT_SECRET, CONFIDENTIAL_CLIENT, POST_CLIENT, PUBLIC_CLIENT
from support.system import NOBODY, need_root, run
from support.tokens import ABSENT, Key, claims_of, merged, now


def token(name, seconds=3600):
    return Key().sign({"iss": "https://a.test", "aud": "b", "sub": "alice", "jti": name, "exp": now(seconds)})


ONE, TWO, EXPIRED = token("one"), token("two"), token("old", -60)
CLUSTER = {"server": "https://127.0.0.1:1"}
V1 = "client.authentication.k8s.io/v1"


def given(host, user, cluster=CLUSTER):
    return ["--kubeconfig", host.write("kubeconfig", kubeconfig(cluster, user), 0o600)]


def refusal(host, options, **more):
    done = ask(host, options, WHOLE, **more)
    assert (done.returncode, done.answers) == (2, None), done.output
    return done.stderr


def kubectl_view(path):
    return json.loads(run(program("kubectl"), f"--kubeconfig={path}", "config", "view", "--raw", "-ojson").stdout)


def test_token_and_token_file(host):
    host.write("token", TWO + "\n")
    assert logins(host, given(host, {"token": ONE})) == [ONE]
    assert logins(host, given(host, {"token": ONE, "tokenFile": "token"}), f"echo {ONE} >{host.dir}/token") == [
        TWO, ONE]


def test_context_is_chosen_once(host):
    config = kubeconfig(CLUSTER, {"token": ONE})
    for key, entries in kubeconfig(CLUSTER, {"token": TWO}, "second").items():
        if isinstance(entries, list):
            config[key] += entries
    path = host.write("kubeconfig", config)
    assert logins(host, ["--kubeconfig", path, "--context", "second"]) == [TWO]
    assert 'there is no context "third"' in refusal(host, ["--kubeconfig", path, "--context", "third"])
    assert logins(host, ["--kubeconfig", path], f"sed -i '/^current/s/test/second/' {path}") == [ONE, ONE]
    assert logins(host, ["--kubeconfig", path]) == [TWO]


@pytest.mark.parametrize("user, cause", [
    ({"token": "hunter2-static"}, "not a compact JWS"),
    ({"client-certificate": "a", "client-key": "b"}, "has no token"),
    ({"auth-provider": {"name": "gcp", "config": {"access-token": "hunter2"}}}, "name: oidc"),
    ({"auth-provider": {"name": "oidc", "config": {"client-id": "a"}}}, "idp-issuer-url"),
    ({"auth-provider": {"name": "oidc", "config": {"client-id": "a", "idp-issuer-url": "http://localhost"}}}, "https"),
    ({"exec": {"apiVersion": V1, "command": "no-such-plugin", "installHint": "get it"}}, "get it"),
    ({"exec": {"apiVersion": V1, "command": "false"}}, "exit status 1"),
    ({"exec": {"apiVersion": V1, "command": "echo", "args": ["hunter2"]}}, "the output of the exec plugin"),
    ({"exec": {"apiVersion": V1, "command": "true", "interactiveMode": "Always"}}, "needs a terminal"),
])
def test_user_without_a_usable_token(host, user, cause):
    message = refusal(host, given(host, user))
    assert cause in message and "hunter2" not in message


def plugin(host, script, version=V1, **keys):
    """A user whose plugin runs this shell script, which sets $token, in the host's directory."""
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}})
    host.write("plugin", f"#!/bin/sh\ncd {host.dir}\n{script}\nprintf '{credential}' \"$token\"\n", 0o755)
    return {"exec": {"apiVersion": version, "command": "./plugin", **keys}}


@pytest.mark.parametrize("version", [V1, V1 + "beta1"])
def test_plugin_runs_in_the_users_environment(host, ca, version):
    user = plugin(host, f'token={ONE}; echo "$1 $MINE $BOTH $(cat)" >seen; echo "$KUBERNETES_EXEC_INFO" >info; '
                        'echo "note from the plugin" >&2', version,
                  args=["an argument"], env=[{"name": "BOTH", "value": "file"}], provideClusterInfo=True)
    done = ask(host, given(host, user, {**CLUSTER, "certificate-authority": ca.file}), WHOLE,
               env={"MINE": "mine", "BOTH": "user"}, input="for the command")
    assert (done.answers, done.stderr) == ([ONE], "note from the plugin\n")
    assert (host.dir / "seen").read_text() == "an argument mine file \n"
    assert json.loads((host.dir / "info").read_text()) == {"apiVersion": version, "kind": "ExecCredential", "spec": {
        "interactive": False, "cluster": {**CLUSTER, "certificate-authority-data": inline(ca.file)}}}


@pytest.mark.parametrize("queue, used", [([ONE, TWO], [ONE, ONE]), ([EXPIRED, TWO, ONE], [TWO, TWO])], ids=["", "old"])
def test_plugins_credential_serves_until_it_expires(host, queue, used):
    host.write("queue", "\n".join(queue) + "\n")
    assert logins(host, given(host, plugin(host, "token=$(head -n 1 queue); sed -i 1d queue")), "true") == used


@pytest.mark.parametrize("mode, interactive", [("Always", True), ("IfAvailable", True), ("Never", False)])
def test_plugin_may_talk_to_the_person(host, mode, interactive):
    user = plugin(host, f'printf "Name? " >&2; read -r name; echo "$name$KUBERNETES_EXEC_INFO" >seen; token={ONE}',
                  interactiveMode=mode)
    child = terminal([*product.launcher(), product.COMMAND, "run", *given(host, user), "--", *asker(WHOLE)])
    child.expect_exact("Name? ")
    if interactive:
        child.sendline("alice")
    assert ONE in finish(child)[0]
    seen = (host.dir / "seen").read_text()
    assert seen.startswith("alice{" if interactive else "{") and f'"interactive":{json.dumps(interactive)}' in seen


def oidc(url, ca, **changes):
    return {"auth-provider": {"name": "oidc", "config": merged({
        "client-id": PUBLIC_CLIENT, "id-token": EXPIRED, "idp-certificate-authority": str(ca.file),
        "idp-issuer-url": url, "refresh-token": "first-refresh-token"}, changes)}}


def settings(config):
    return config["users"][0]["user"]["auth-provider"]["config"]


@pytest.mark.parametrize("client", [PUBLIC_CLIENT, CONFIDENTIAL_CLIENT, POST_CLIENT])
def test_real_provider_renews_and_kubectl_reads_the_result(host, provider, ca, client):
    first = provider.tokens("alice", client)["refresh_token"]
    options = given(host, oidc(provider.url, ca, **{
        "client-id": client, "client-secret": CLIENT_SECRET if client != PUBLIC_CLIENT else ABSENT,
        "refresh-token": first, "idp-certificate-authority": ABSENT,
        "idp-certificate-authority-data": inline(ca.file)}))
    expected = kubectl_view(options[1])

    with concurrent.futures.ThreadPoolExecutor() as pool:  # A second use of a refresh-token would revoke them all.
        [renewed] = {tokens[0] for tokens in pool.map(lambda _: logins(host, options), range(4))}
    host.trust(provider.source(clientId=client))
    host.login(renewed).expect("ok", username="alice@example.com")

    saved = kubectl_view(options[1])
    rotated = settings(saved)["refresh-token"]
    settings(expected).update({"id-token": renewed, "refresh-token": rotated})
    assert saved == expected and (rotated != first) == (client == PUBLIC_CLIENT)

    options[1].write_text(options[1].read_text().replace(renewed, EXPIRED))
    assert claims_of(logins(host, options)[0])["sub"] == "alice"


def test_real_provider_refuses_an_unknown_refresh_token(host, provider, ca):
    options = given(host, oidc(provider.url, ca))
    before = options[1].read_bytes()
    message = refusal(host, options)
    assert "invalid_grant" in message and "sign in" in message and "first-refresh-token" not in message
    assert options[1].read_bytes() == before and not os.path.exists(f"{options[1]}.lock")


def serve_refresh(issuer):
    """Adds a token endpoint that answers with `reply`. `redeemed` has the refresh-tokens that it was sent."""
    def answer(request):
        issuer.redeemed += urllib.parse.parse_qs(request.body.decode())["refresh_token"]
        return issuer.reply

    issuer.redeemed, issuer.reply = [], {"id_token": ONE, "refresh_token": "second-refresh-token"}
    issuer.discovery["token_endpoint"] = issuer.url + "/token"
    issuer.server.routes["/token"] = answer
    return issuer


@pytest.fixture
def idp(issuer):
    return serve_refresh(issuer)


def test_fresh_id_token_needs_no_request(host, idp, ca):
    assert logins(host, given(host, oidc(idp.url, ca, **{"id-token": TWO}))) == [TWO]
    assert idp.server.requests == []
    assert logins(host, given(host, oidc(idp.url, ca, **{"id-token": token("nearly", 5)}))) == [ONE]


def test_token_that_expires_during_a_job_is_renewed(host, idp, ca):
    options = given(host, oidc(idp.url, ca, **{"id-token": TWO}))
    assert logins(host, options, f"sed -i s/{TWO}/{EXPIRED}/ {options[1]}") == [TWO, ONE]


STYLES = {
    "kubectl": to_yaml,
    "comments": lambda config: "# Mine, naïvely\n---\n" + to_yaml(config).replace("-token\n", "-token  # keep\n"),
    "windows": lambda config: "\ufeff" + to_yaml(config).replace("\n", "\r\n"),
    "json": lambda config: json.dumps(config, indent=2),
    "one-line": json.dumps,
    "flow": lambda config: yaml.dump(config, default_flow_style=True, width=1 << 20),
    "quoted": lambda config: yaml.dump(config, default_style="'"),
}


@pytest.mark.parametrize("style", STYLES)
def test_only_the_two_values_change(host, idp, ca, style):
    text = STYLES[style](kubeconfig(CLUSTER, oidc(idp.url, ca)))
    path = host.write("kubeconfig", text, 0o640)
    assert logins(host, ["--kubeconfig", path]) == [ONE]
    assert path.read_bytes().decode() == text.replace(EXPIRED, ONE).replace("first-refresh", "second-refresh")
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("old, refresh", [(ABSENT, "1//0g: #x'\"\\"), ("", "12345678"), (None, "true")],
                         ids=["absent", "empty", "null"])
def test_first_id_token_and_odd_refresh_token_are_saved(host, idp, ca, style, old, refresh):
    config = kubeconfig(CLUSTER, oidc(idp.url, ca, **{"id-token": old}))
    path = host.write("kubeconfig", STYLES[style](config).replace("!!null 'null'", "null"))
    idp.reply = {"id_token": (first := idp.token(aud=PUBLIC_CLIENT)), "refresh_token": refresh}
    assert logins(host, ["--kubeconfig", path]) == [first]
    settings(config).update({"id-token": first, "refresh-token": refresh})
    assert yaml.safe_load(path.read_bytes()) == config
    assert style != "comments" or old is None or "# keep" in path.read_text()


def test_file_that_is_written_afresh_means_the_same_to_kubectl(host, idp, ca):
    config = kubeconfig({**CLUSTER, "insecure-skip-tls-verify": "YES", "extensions": [
        {"name": "mine", "extension": {"list": [1, [], {}, [["a: b"]], None, "007", 1.5], "text": "two\nlines é"}}]},
        oidc(idp.url, ca))
    text = to_yaml(config).replace("'YES'", "True").replace(EXPIRED, f'"{EXPIRED[:50]}\\\n          {EXPIRED[50:]}"')
    path = host.write("kubeconfig", text)
    expected = kubectl_view(path)
    assert logins(host, ["--kubeconfig", path]) == [ONE]
    settings(expected).update({"id-token": ONE, "refresh-token": "second-refresh-token"})
    assert kubectl_view(path) == expected


def test_link_and_owner_are_kept(host, idp, ca):
    need_root()
    path, link = given(host, oidc(idp.url, ca))[1], host.dir / "link"
    os.chown(path, NOBODY, NOBODY)
    link.symlink_to(path.name)
    assert logins(host, ["--kubeconfig", link]) == [ONE]
    assert link.is_symlink() and ONE in path.read_text()
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (NOBODY, NOBODY, 0o600)


@pytest.mark.parametrize("refresh", ["shorter", "longer" * 1000], ids=["shorter", "longer"])
def test_bind_mounted_file_is_written_in_place(host, idp, ca, refresh):
    need_root()
    path, point = given(host, oidc(idp.url, ca))[1], host.write("mounted", "")
    text, idp.reply["refresh_token"] = path.read_text(), refresh
    mount = ["unshare", "--mount", "sh", "-ec", f'mount --bind {path} {point}; exec "$@"', "sh"]
    assert logins(host, ["--kubeconfig", point], under=mount) == [ONE]
    assert path.read_text() == text.replace(EXPIRED, ONE).replace("first-refresh-token", refresh)


def test_refresh_token_is_not_spent_if_it_cannot_be_saved(host, idp, ca):
    need_root()
    options = given(host, oidc(idp.url, ca))
    options[1].chmod(0o444)
    assert "cannot create" in refusal(host, options, uid=NOBODY)
    os.chown(host.dir, NOBODY, NOBODY)
    assert "cannot save" in refusal(host, options, uid=NOBODY)
    assert idp.redeemed == []


def test_lock_left_by_kubectl_is_named_and_respected(host, idp, ca):
    options, lock = given(host, oidc(idp.url, ca)), host.write("kubeconfig.lock", "")
    os.utime(lock, (now(-600),) * 2)
    assert str(lock) in refusal(host, options)
    assert lock.exists() and idp.redeemed == []


@pytest.mark.parametrize("reply, cause, kept", [
    ({"refresh_token": "second-refresh-token"}, "no id_token", "second-refresh-token"),
    (Reply({"error": "temporarily_unavailable"}, 503), "HTTP 503", "first-refresh-token"),
    ({"id_token": "opaque"}, "not a compact JWS", "first-refresh-token")])
def test_failed_renewal_keeps_a_usable_refresh_token(host, idp, ca, reply, cause, kept):
    options, idp.reply = given(host, oidc(idp.url, ca)), reply
    assert cause in refusal(host, options)
    assert settings(yaml.safe_load(options[1].read_text()))["refresh-token"] == kept


def test_provider_must_be_trusted(host, idp, other_ca):
    assert "certificate" in refusal(host, given(host, oidc(idp.url, other_ca))) and idp.redeemed == []


def test_expired_token_without_a_refresh_token(host, idp, ca):
    assert "no refresh-token" in refusal(host, given(host, oidc(idp.url, ca, **{"refresh-token": ABSENT})))
