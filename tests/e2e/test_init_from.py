"""`init --from` reads files as people save them, and names the line of whatever it cannot convert."""

import json
import resource

import pytest

from support.cluster import kubeconfig
from support.host import to_yaml
from support.initial import (as_authentication, as_kind, as_kubeadm, as_oci_output, as_oke, as_pairs, as_pod, as_shell,
                             convert, encoded, follow_example, init, refusal, relaxed)
from support.tokens import ABSENT, now

URL = "https://sso.example.com/realms/staff"
FLAGS = [f"--oidc-issuer-url={URL}", "--oidc-client-id=kube", "--oidc-username-prefix=a b#",
         "--oidc-required-claim=k=v"]
OKE = {"issuerUrl": URL, "clientId": "kube", "usernamePrefix": "a b#", "requiredClaim": ["k=v"]}
ENTRY = {"issuer": {"url": URL, "audiences": ["kube"]},
         "claimMappings": {"username": {"claim": "sub", "prefix": "a b#"}},
         "claimValidationRules": [{"claim": "k", "requiredValue": "v"}]}
EXPECTED = {"name": "sso.example.com", "issuerUrl": URL, "clientId": "kube", "usernameClaim": "sub",
            "usernamePrefix": "a b#", "requiredClaims": {"k": "v"}}
ONE_LINE = f"--oidc-issuer-url={URL} --oidc-client-id=kube --oidc-username-prefix='a b#' --oidc-required-claim=k=v"
BARE = [flag[2:] for flag in FLAGS]
PAIRS = as_pairs(FLAGS)
ARGUMENTS = {pair["name"]: pair["value"] for pair in PAIRS}
KOPS = {"oidcIssuerURL": URL, "oidcClientID": "kube", "oidcUsernamePrefix": "a b#", "oidcRequiredClaim": ["k=v"],
        "oidcCAFile": None}
PATCH = [{"op": "add", "path": f"/cluster/apiServer/extraArgs/{name}", "value": ARGUMENTS[name]} for name in ARGUMENTS]

FORMS = {
    "shell": as_shell(FLAGS),
    "one line": f"root 812 3.1 ? Ssl 09:00 kube-apiserver {ONE_LINE} 2>&1 | tee log",
    "values apart": f"""--oidc-issuer-url "{URL}"
--oidc-client-id \\\n  ku'be'  # the team's own
# --oidc-client-id=old \\
--oidc-username-prefix a\\ b# \\ \t
--oidc-required-claim="k=v"\\
--v=2
""",
    "environment file": f'KUBE_API_ARGS="{ONE_LINE}"\n',
    "systemd unit": f"[Unit]\nDescription=API server\n\n[Service]\nExecStart={as_shell(FLAGS)}Restart=always\n",
    "unit with comments": f"; Don't edit\n[Service]\nExecStart={as_shell(FLAGS)} ;ExecStart=k --oidc-client-id=old\n",
    "other variables": f"""test -n "$IP" || exit
sudo -u $WHO $BIN/kube-apiserver --bind-address=$IP --etcd-servers "$ETCD" --v=$(cat $F) \\
  {ONE_LINE} --token-auth-file $F 2>&1 > $LOG | tee $COPY
$KUBECTL get --raw /livez
""",
    "pod with a variable": to_yaml(as_pod(["--advertise-address=$(IP)", *FLAGS])),
    "list": to_yaml(FLAGS),
    "JSON list": json.dumps(FLAGS),
    "pod": to_yaml(as_pod(FLAGS)),
    "pod as JSON": json.dumps(as_pod(FLAGS), indent="\t"),
    "pods from kubectl": to_yaml({"kind": "List", "items": [as_pod(FLAGS)]}),
    "script and sidecar": to_yaml({"spec": {"containers": [
        {"name": "proxy", "args": ["--oidc-issuer-url=https://other.example.com"]},
        {"name": "kube-apiserver", "command": ["sh", "-c"], "args": [f"# start\nexec {as_shell(FLAGS)}"]}]}}),
    "pods of two nodes": to_yaml({"items": [as_pod(FLAGS), {**as_pod(FLAGS), "metadata": {"labels": {"oidc": "a"}}}]}),
    "kubeadm v1beta3": to_yaml(as_kubeadm({"v": "2", **ARGUMENTS})),
    "kubeadm v1beta4": "kind: InitConfiguration\n---\n" + to_yaml(as_kubeadm([{"name": "v", "value": "2"}, *PAIRS])),
    "kubeadm's ConfigMap": json.dumps({"data": {"ClusterConfiguration": to_yaml(as_kubeadm(PAIRS))}}),
    "kind": to_yaml(as_kind({"kind": "InitConfiguration"}, as_kubeadm(ARGUMENTS), as_kubeadm(PAIRS[::-1]))),
    "k3s": to_yaml({"tls-san": ["oidc.example.com"], "kube-apiserver-arg": ["v=2", *BARE]}),
    "k3s drop-in": f"kube-apiserver-arg+: {json.dumps([*BARE, 'v=2'])}",
    "k3s with hyphens": to_yaml({"kube-apiserver-arg": FLAGS}),
    "kops": to_yaml({"spec": {"hooks": [{"execContainer": {"command": ["true"]}}], "kubeAPIServer": KOPS}}),
    "Talos": to_yaml({"machine": {"files": [{"op": "create", "path": "/var/oidc-ca.crt", "content": "a"}]},
                      "cluster": {"apiServer": {"extraArgs": ARGUMENTS}, "inlineManifests": [
                          {"name": "oidc-admins", "contents": "subjects:\n- name: oidc:admins\n"}]}}),
    "JSON patch": to_yaml(PATCH),
    "authentication in a string": to_yaml({**as_kubeadm({"authentication-config": "/a.yaml"}), "files": [
        {"path": "/a.yaml", "content": to_yaml(as_authentication(ENTRY))}]}),
    "authentication": to_yaml(as_authentication(ENTRY)),
    "authentication as JSON": json.dumps(as_authentication(ENTRY)),
    "anchors": f"""kind: AuthenticationConfiguration
shared: &shared
  claimMappings: {{username: {{claim: sub, prefix: "a b#"}}, extra: []}}
  userValidationRules:
jwt:
  - <<: *shared  # as for the others
    issuer: {{url: "{URL}", audiences: [kube], discoveryURL: "", egressSelectorType: cluster}}
    claimValidationRules: [{{claim: k, requiredValue: v}}]
---
""",
    "OKE": json.dumps(as_oke(OKE), indent=2),
    "OKE as YAML": to_yaml(as_oke(OKE)["options"]),
    "OKE alone": json.dumps(OKE),
    "OCI CLI": as_oci_output(OKE),
}
SAVINGS = {
    "clean": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "heading": lambda text: f"# Don't edit: it's a copy\n\n---\n{text}\n\n".encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, saving, host):
    [source] = convert(host, SAVINGS[saving](FORMS[form]))
    assert {key: source.get(key) for key in EXPECTED} == EXPECTED


def test_standard_input_and_a_file_that_others_can_write(host):
    assert init(host, "--from", "-", input=ONE_LINE) == init(host, "--from", host.write("flags", ONE_LINE, 0o666))


def test_audience_replaces_the_client(host):
    assert convert(host, ONE_LINE, "--audience", "bastion")[0]["clientId"] == "bastion"


def test_example_lets_one_person_in(host, issuer, ca):
    convert(host, f"--oidc-issuer-url={issuer.url} --oidc-client-id=bastion", "--ca-file", ca.file)
    follow_example(host, NAME="alice")
    host.judge(issuer.token())
    host.judge(issuer.token(sub="bob"), "no-role")


@pytest.mark.parametrize("key, claims, reason, word", [
    ("authorizedParties", {"azp": "other"}, "audience", "azp"),
    ("maxLifetime", {"exp": now(90 * 86400)}, "lifetime", "24h"),
    ("assumeEmailVerified", {"email_verified": ABSENT}, "claim", "email_verified")])
def test_safety_defaults_stay_on(key, claims, reason, word, host, issuer, ca):
    host.trust(*convert(host, f"--oidc-issuer-url={issuer.url} --oidc-client-id=bastion --oidc-username-claim=email",
                        "--ca-file", ca.file))
    token = issuer.token(**{"email": "alice@example.com", "email_verified": True, **claims})
    host.judge(token, reason)
    remark = host.printed.split(f"\n    #{key}:")[0].splitlines()[-1]
    assert f"reason={reason}" in remark and word in remark
    host.trust(*relaxed(host, key))
    host.judge(token)


@pytest.mark.parametrize("claim, name", [("email", "al@example.com"), ("upn", "al@example.com"),
                                         ("sub", "Al@Example.com")])
def test_only_an_address_is_made_lower_case(claim, name, host, issuer, ca):
    convert(host, f"--oidc-issuer-url={issuer.url} --oidc-client-id=bastion --oidc-username-claim={claim}",
            "--ca-file", ca.file)
    follow_example(host, NAME=name)
    host.judge(issuer.token(**{claim: "Al@Example.com", "email_verified": True}))


@pytest.mark.parametrize("name", ["token.actions.githubusercontent.com", "accounts.google.com", "gitlab.com",
                                  "agent.buildkite.com", "app.terraform.io"])
def test_example_is_pinned(name, host):
    convert(host, as_oke({"issuerUrl": f"https://{name}", "clientId": "kube", "usernameClaim": "actor"}))
    assert "users:" not in host.printed
    follow_example(host, ORGANIZATION="example")
    assert host.check().returncode == 0


def test_ca_is_copied_without_a_key_beside_it(host, ca, other_ca):
    key = ca.server().key.read_text()
    host.write("bundle.pem", f"Staff CA \u2028\n{ca.pem}{key}{other_ca.pem}".replace("\n", "\r\n"))
    assert convert(host, f"{ONE_LINE} --oidc-ca-file=bundle.pem")[0]["caData"] == ca.pem + other_ca.pem


def test_ca_of_another_machine(host, ca):
    path = host.write("flags", f"{ONE_LINE}\n--oidc-ca-file={host.dir}/pki/oidc.crt")
    message = refusal(host, "--from", path)
    assert f"{path}:2: cannot read a PEM certificate" in message and "as --ca-file" in message
    assert init(host, "--from", path, "--ca-file", ca.file)["issuers"][0]["caData"] == ca.pem


def test_one_ca_file_for_two_issuers(host, ca):
    path = host.write("two", as_authentication(ENTRY, {**ENTRY, "issuer": {"url": f"{URL}2", "audiences": ["kube"]}}))
    assert "cannot say which" in refusal(host, "--from", path, "--ca-file", ca.file)


@pytest.mark.parametrize("text", ['"}\\', "a: b # c", "*alias", "null", "\u2028bindings: []", "é😀\ufeff", "%s%n", " "])
def test_text_stays_text(text, host):
    value = f"{text}\n\x85\r\x7f\x1b"
    [source] = convert(host, json.dumps(as_authentication({
        "issuer": {"url": URL, "audiences": [text, "b"], "audienceMatchPolicy": "MatchAny"},
        "claimMappings": {"username": {"claim": text, "prefix": text}, "groups": {"claim": text, "prefix": text}},
        "claimValidationRules": [{"claim": text, "requiredValue": value}]})).replace("\\ud83d\\ude00", "😀"))
    assert [source[key] for key in ("usernameClaim", "usernamePrefix", "groupsClaim", "groupsPrefix")] == [text] * 4
    assert (source["clientId"], source["requiredClaims"]) == ([text, "b"], {text: value})


def entry(**changes):
    return to_yaml(as_authentication({**ENTRY, **changes}))


def mappings(**changes):
    return entry(claimMappings={**ENTRY["claimMappings"], **changes})


def rule(expression):
    return entry(claimValidationRules=[{"expression": expression}])


def flags(line):
    return f"--oidc-issuer-url={URL}\n--oidc-client-id=kube\n{line}\n"


def oke(**changes):
    return json.dumps(as_oke({**OKE, **changes}), indent=2)


# The file, something on the line that must be named, and the cause.
REFUSED = [
    (mappings(username={"expression": "claims.sub + 'a'"}), "claims.", "convert claimMappings.username.expression"),
    (mappings(groups={"expression": "claims.g.split(',')"}), "claims.", "convert claimMappings.groups.expression"),
    (mappings(uid={"expression": "claims.u.v"}), "claims.u", "cannot convert claimMappings.uid.expression"),
    (mappings(uid={"expression": "claims.u", "claim": "v"}), "claims.u", "beside its claim"),
    (mappings(username={"expression": "'-' + claims.sub"}), "claims.", 'puts "-" before each name'),
    (entry(claimValidationRules=[{"expression": "claims.a == 'b'", "claim": "c"}]), "claims.a", "beside its claim"),
    *[(rule(text), "expression", "init converts only") for text in [
        "claims.a == 'b' || true", "claims.a == 'b' && claims.c == 'd'", "claims.a != 'b'", "claims.a == 7",
        r"claims.a == '\x62'", "claims.a == '''b'''", "claims.a == 'b", "claims.a.b == 'c'", "claims.a in []",
        "claims.a in ['b', 7]", "claims.a in ['b' 'c']", "claims.a__dot__b == 'c'", "has(claims.a)",
        "has(claims.a) && claims.b == 'c'", "!claims.email_verified", "claims.email_verified == false",
        "claims.exp - claims.nbf <= 60", "claims.exp - claims.iat <= 0", "claims.exp - claims.iat <= 60 * 60"]],
    (rule("claims.mfa == false"), "expression", "cannot convert"),
    (entry(claimValidationRules=[{"claim": "a", "requiredValue": "b"}, {"expression": "claims.a in ['c', 'd']"}]),
     "expression", "required twice"),
    *[(entry(userValidationRules=[{"expression": text}]), "expression", "cannot convert userValidationRules")
      for text in ["!user.username.startsWith('admin')", "user.groups.all(g, g.startsWith('system:'))"]],
    (entry(claimValidationRules=[{"expression": "1", "message": "m"}]), "'1'", "claimValidationRules.expression"),
    (entry(userValidationRules=[{"expression": "true"}]), "expression", "cannot convert userValidationRules"),
    (entry() + "userValidationRules: []\n", "userValidationRules", "belongs in an entry of jwt"),
    (entry(claimValidationRule=[]), "claimValidationRule:", 'did you mean "claimValidationRules"'),
    (entry(claimValidationRules=[{"requiredValue": "v"}]), "requiredValue", "has no name"),
    (mappings(username={"claim": "sub", "prefix": "-"}), "prefix", 'puts "-" before each name'),
    (mappings(username={"claim": "sub"}), "claim: sub", "needs a prefix"),
    (mappings(username={"prefix": "a"}), "prefix", 'needs the key "claim"'),
    (mappings(username={"claim": "sub", "prefix": "\t"}), "prefix", "control character"),
    (entry(issuer={"url": URL, "audiences": ["a", "b"]}), "url", "must be MatchAny"),
    (entry(issuer={"url": "http://a", "audiences": ["a"]}), "url", "not a plain https URL"),
    (entry(issuer={**ENTRY["issuer"], "certificateAuthority": "/ca.crt"}), "/ca.crt", "holds no PEM"),
    (to_yaml(as_authentication(ENTRY, {"userValidationRules": [], **ENTRY})), "userVal", "is repeated"),
    (to_yaml(as_authentication(*[ENTRY] * 65)), "- issuer", "limit of 64"),
    (to_yaml(as_authentication()), "jwt", "trusts no issuer"),
    (flags("--oidc-required-claims=a=b"), "claims", 'did you mean "--oidc-required-claim"'),
    (flags("--oidc-required-claim=hd"), "=hd", "write CLAIM=VALUE"),
    (flags("--oidc-required-claim=job=Nightly build"), "job", "cannot tell where the value"),
    (flags("--oidc-required-claim=sub=idp|7"), "idp", 'has a "|"'),
    (flags("–oidc-required-claim=a=b"), "a=b", "two hyphens"),
    (flags("--v=2;--oidc-required-claim=a=b"), "a=b", "cannot read this as a flag"),
    (f"[Service]\nExecStart=k {ONE_LINE}\nExecStart=\nExecStart=new {ONE_LINE}", "new", "is also on line 2"),
    (flags(f"kubectl oidc-login setup --oidc-issuer-url={URL}"), "kubectl", "is also on line 1"),
    (flags('--oidc-groups-claim="$CLAIM"'), "$", 'has a "$"'),
    (flags('"--oidc-groups-claim=groups",'), "groups", 'has a ","'),
    (flags('"--oidc-groups-claim=g --oidc-required-claim=a=b"'), "a=b", "cannot tell where the value"),
    (flags("--oidc-groups-prefix='a\n--v=2"), "'", "never closed"),
    (flags("--oidc-groups-claim\n--v=2"), "groups", "has no value"),
    (flags("--oidc-groups-claim"), "groups", "has no value"),
    (flags("--oidc-signing-algs=RS256,HS256"), "HS256", 'no such signing algorithm'),
    (f"--oidc-issuer-url={URL}", "url", "there is no --oidc-client-id"),
    (to_yaml(as_pod([])), "- name", "there is no --oidc-issuer-url"),
    (to_yaml(as_pod(["--authentication-config=/a.yaml"])), "/a.yaml", "give that file as --from"),
    (to_yaml(as_pod([*FLAGS, "--oidc-groups-claim=$(CLAIM)"])), "$", 'has a "$"'),
    (to_yaml(as_pod([*FLAGS, "$(EXTRA)"])), "$", "is not expanded"),
    (to_yaml({"command": ["sh", "-c", f"exec kube-apiserver {ONE_LINE} $A"]}), "exec", "is not expanded"),
    (f"[Service]\nExecStart=/bin/kube-apiserver $B {ONE_LINE}", "$", "is not expanded"),
    (f'[Service]\nEnvironment="A={ONE_LINE}"\nExecStart=/bin/kube-apiserver $C', "$", "is not expanded"),
    (f"k {ONE_LINE} \\\r\n; note\r\n  ${{D}}", "$", "is not expanded"),
    (f'k {ONE_LINE} --bind-address=$(ip a | head) --profiling "$@"', "$", "is not expanded"),
    (flags("$(cat more)"), "$", "is not expanded"),
    (flags("--$E=1"), "$", "is not expanded"),
    (flags("--v=$(cat\n$F"), "$", '"$(" is never closed'),
    (to_yaml(as_pod([*FLAGS, {"--oidc-groups-prefix=corp": None}])), "corp", "put quotes around"),
    (to_yaml(as_pod(FLAGS)).replace("    - --oidc-client", "\t- --oidc-client"), "\t", "not valid YAML"),
    (f"```yaml\n{FORMS['pod']}```\n", "`", "not valid YAML"),
    (to_yaml(kubeconfig({}, {"exec": {"command": "kubelogin", "args": FLAGS}})), "apiVersion", "this is a kubeconfig"),
    (to_yaml({"containers": [{"args": FLAGS}, {"command": FLAGS[:3]}]}), "command", "differ from those at"),
    *[(to_yaml({"a": ARGUMENTS, "b": {"oidcGroupsPrefix": None, **ARGUMENTS, name: value}}), "oidcGroupsPrefix",
       "differ from those at") for name, value in [
        ("oidc-issuer-url", f"{URL}2"), ("oidc-client-id", "b"), ("oidc-username-claim", "b"), ("oidc-ca-file", "b"),
        ("oidc-username-prefix", "b"), ("oidc-groups-claim", "b"), ("oidc-signing-algs", "ES256"),
        ("oidc-required-claim", "k=w")]],
    (to_yaml(as_kubeadm(ARGUMENTS)) + "---\n" + entry(), "apiVersion: apiserver", "differ from those at"),
    (to_yaml({"a": BARE, "a+": ["oidc-required-claim=c=d"]}), "c=d", "there is no --oidc-issuer-url"),
    (to_yaml(as_kubeadm({**ARGUMENTS, "oidc-required-claims": "c=d"})), "c=d", "cannot read it"),
    (to_yaml(as_kubeadm([*PAIRS, {"name": "oidc-groups-claim", "valeu": "g"}])), "groups", "cannot read it"),
    (to_yaml(as_kubeadm({"authentication-config": "/a.yaml"})), "/a.yaml", "give that file as --from"),
    (to_yaml({**KOPS, "oidcRequiredClaim": {"c": "d"}}), "c: d", "must be a single value"),
    (to_yaml({**KOPS, "oidcClientID": "${CLIENT}"}), "$", 'has a "$"'),
    (to_yaml({"a": KOPS, "oidc": {"requiredClaims": ["c=d"]}}), "oidc:", "cannot read it"),
    (to_yaml({"a": KOPS, "arg": "--kube-apiserver-arg=oidc-required-claim=c=d"}), "c=d", "cannot read it"),
    (to_yaml({"a": [*BARE, "oidc-required-claim c=d"]}), "c=d", "cannot read it"),
    (to_yaml({"a": [*BARE, {"oidc-groups-prefix=corp": None}]}), "corp", "put quotes around"),
    (to_yaml([*PATCH, {"op": "remove", "path": "/a/oidc-required-claim"}]), "remove", "cannot read it"),
    ("a: 1\npatch: |\n  b: 2\n  oidc-typo: c\n", "patch", "inner YAML:2: this looks like"),
    ("a: 1\npatch: |\n  oidc-client-id: a: b\n", "patch", "inner YAML:1: not valid YAML"),
    (json.dumps([json.dumps([json.dumps([json.dumps([json.dumps(KOPS)])])])]), "[", "too much YAML"),
    (oke(isOpenIdConnectAuthEnabled=False), "Enabled", "trusts no issuer"),
    ("data:\n  open-id-connect-token-authentication-config: null\n", "null", "trusts no issuer"),
    (oke(isOpenIdConnectAuthEnabled=None), "Enabled", "is not true"),
    (as_oci_output({**OKE, "isOpenIdConnectAuthEnabled": None}), "enabled", "is not true"),
    (to_yaml({"options": {**as_oke(OKE)["options"], "requiredClaims": ["a=b"]}}), "requiredClaims", "is outside"),
    (to_yaml({"groups-prefix": "a", **as_oke(OKE)}), "groups-prefix", "groups-prefix is outside"),
    (oke(requiredClaimz=[]), "Claimz", "unknown key"),
    (oke(requiredClaims=["k=w"]), "k=w", "required twice"),
    (oke(client_id="other"), "client_id", "two spellings"),
    (oke(caCertificate=encoded("text")), "caCert", "holds no PEM"),
    (oke(configurationFile=encoded(entry())), "issuerUrl", "cannot be used together with configurationFile"),
    (as_oci_output({"configurationFile": "%"}), "%", "not base64"),
    (as_oci_output({"configurationFile": encoded(mappings(uid={"expression": "1"}))}), "configuration-file", "no CEL"),
    (as_oci_output({"issuerUrl": URL}), "open-id", 'needs the key "clientId"'),
    (to_yaml([as_oke(OKE), {"isOpenIdConnectAuthEnabled": False}]), "false", "trusts no issuer"),
    ("apiVersion: v1\nkind: Service\n", "apiVersion", "found no OIDC settings"),
    ("", "", "found no OIDC settings"),
]


@pytest.mark.parametrize("text, culprit, cause", REFUSED, ids=[cause for _, _, cause in REFUSED])
def test_refused(text, culprit, cause, host):
    path = host.write("settings", text)
    message, line = refusal(host, "--from", path), text[:text.index(culprit)].count("\n") + 1
    assert f"{path}:{line}: " in message and cause in message


SECRET = "hunter2"


@pytest.mark.parametrize("text, cause", [
    (flags(f"'--oidc-client-secret {SECRET}'"), "no such flag"),
    (flags(f"--oidc-required-claim={SECRET}"), "CLAIM=VALUE"),
    (flags(f"--oidc-signing-algs={SECRET}"), "no such signing algorithm"),
    (flags(f"--oidc-ca-file={SECRET}"), "cannot read a PEM"),
    (flags(f"${SECRET}"), "is not expanded"),
    (oke(**{f"secret:{SECRET}": "a"}), "unknown key"),
    (oke(**{f"{SECRET}_a": "a", f"{SECRET}A": "a"}), "two spellings"),
    (oke(requiredClaims=[f"{SECRET}=a", f"{SECRET}=b"]), "required twice"),
    (to_yaml(as_authentication(*[{**ENTRY, "issuer": {"url": f"{URL}/{SECRET}", "audiences": ["a"]}}] * 2)), "repeat"),
    (rule(f"claims.a != '{SECRET}'"), "cannot convert"),
    (to_yaml({"a": [f"oidc-client-secret={SECRET}"]}), "cannot read it"),
], ids=range(11))
def test_message_repeats_no_value(text, cause, host):
    message = refusal(host, "--from", host.write("settings", text))
    assert cause in message and SECRET not in message


@pytest.mark.parametrize("encoding, line", [("utf-16", 1), ("latin-1", 3)])
def test_other_encodings(encoding, line, host):
    path = host.write("flags", flags("--oidc-username-prefix=é").encode(encoding))
    message = refusal(host, "--from", path)
    assert f"{path}:{line}: " in message and "UTF-8" in message


def test_many_rules_take_no_quadratic_time(host):
    """Comparing each value with every other value took minutes."""
    values = ", ".join(f"'v{number}'" for number in range(150_000))
    text = entry(claimValidationRules=[{"expression": f"claims.team in [{values}]"},
                                       {"expression": f"claims.team in [{values.replace('v', 'w')}, 'v7']"}])
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert convert(host, text)[0]["requiredClaims"] == {"team": "v7"}
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 15
