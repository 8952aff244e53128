"""doc/fleet.md and examples/fleet, with ansible-playbook, three fresh hosts that run sshd, and kube-apiserver.

A run of the playbook takes seconds, so the tests share the hosts. A test that changes their policy commits it.
"""

import concurrent.futures
import json
import re

import pytest
import yaml

from support import guide
from support.bastion import CONFIG, EXAMPLES
from support.cluster import program
from support.fleet import NAMES, NAMESPACE, STORE, Fleet, drop_ins_of, policy_files, simulate, start_sshd, try_login
from support.system import PATH, run, wait_until

pytest_plugins = ["support.package"]
pytestmark = pytest.mark.systems

POLICY = "ansible-playbook playbook.yml --tags policy --skip-tags test"
MAIN, DROP_INS = "policy/k8s_oidc.yaml", "policy/k8s_oidc.d"
PEOPLE = f"{DROP_INS}/people.yaml"
BAN = f"{DROP_INS}/ban-mallory.yaml"


def block(sign):
    return guide.block(sign, "fleet")


@pytest.fixture(scope="module")
def installed(new_sandbox, new_dir, debs, cluster, ca):
    made = Fleet(new_sandbox, new_dir, debs, cluster, ca)
    try:
        made.edit(MAIN, "deny:\n", "deny:\n  - users: ['carol@example.com']\n")
        made.path(f"{DROP_INS}/urban-dave.yaml").write_text(  # The second name is a typo for trudy.
            "deny: [users: ['dave@example.com', 'trudi@example.com']]\n")
        made.play(block("cd fleet").partition("cd fleet\n")[2])
        made.commit()
        for host in made.hosts:
            start_sshd(host)
        yield made
    finally:
        made.stop()


@pytest.fixture
def fleet(installed):
    installed.check_out()
    return installed


def test_each_host_is_set_up_from_nothing(fleet):
    for host in fleet.hosts:
        done = host.run("ssh", "alice@bastion", "sudo -n id -un", token=fleet.token("alice", host))
        assert done.stdout == "root\n", done.stderr
        key = " ".join(host.box.read("/etc/ssh/ssh_host_ed25519_key.pub").split()[:2])
        assert f"{host.box.hostname}.example.com {key}\n" in fleet.path("known_hosts").read_text()
    assert fleet.hosts[1].box.read(f"{STORE}/before-fleet.yaml") == "# From before the fleet\n"
    people = yaml.safe_load(guide.block("version: 1", "people").partition("<<'END'\n")[2].removesuffix("END\n"))
    main, drop_in = (yaml.safe_load((EXAMPLES / "fleet" / name).read_text()) for name in (MAIN, PEOPLE))
    assert people == {"version": 1, "issuers": main["issuers"], **drop_in}


def test_a_second_run_changes_nothing(fleet):
    assert re.findall(r"changed=(\d+)", fleet.play("ansible-playbook playbook.yml --limit web-2*")) == ["0"]


def test_a_wrong_cluster_issuer_stops_at_the_first_host(fleet):
    before = [policy_files(host) for host in fleet.hosts[1:]]
    for name in MAIN, "claims/deployer.json":
        fleet.edit(name, "cluster.local", "cluster.example")
    printed = fleet.play(fails_at="Check the copy")
    assert "the cluster's real issuer is not issuerUrl" in printed and "web-2" not in printed
    assert [policy_files(host) for host in fleet.hosts[1:]] == before
    assert "cluster.local" in fleet.hosts[0].box.read(CONFIG)


def test_a_token_opens_only_the_host_that_it_names(fleet, cluster):
    for name in NAMES[:2]:
        token = cluster.token("ci", "deployer", audiences=[f"ssh://{name}"])
        assert [try_login(host, token, "ci") for host in fleet.hosts] == [
            "ok" if other == name else "audience" for other in NAMES]
    assert [try_login(host, fleet.token("alice", fleet.hosts[0])) for host in fleet.hosts] == ["ok", *["binding"] * 2]


def test_one_host_cannot_log_in_to_another(fleet, cluster):
    token = cluster.token(NAMESPACE, "web-1", audiences=["ssh://web-2"])
    assert try_login(fleet.hosts[1], token, "ci") == "denied"


def test_a_rolebinding_opens_one_host(fleet, cluster):
    def follow(sign):
        run("sh", "-ec", block(sign), cwd=EXAMPLES, env={
            "PATH": f"{program('kubectl').parent}:{PATH}", "KUBECONFIG": cluster.admin_kubeconfig, "HOME": cluster.dir})

    def allowed():
        return cluster.allows("bob@example.com", verb="use", group="pam-k8s-oidc", resource="hostroles",
                              name="operator", namespace="host-web-1")

    tokens = [fleet.token("bob", host, "/engineering") for host in fleet.hosts]
    token, first = tokens[0], fleet.hosts[0]
    try:
        follow("create rolebinding")
        wait_until(allowed, "the RoleBinding")
        assert [try_login(host, own) for host, own in zip(fleet.hosts, tokens)] == ["ok", "no-role", "no-role"]
        shell = first.login(account="ops", token=token)

        follow("delete rolebinding")
        wait_until(lambda: not allowed(), "the RoleBinding to go")
        assert try_login(first, token) == "no-role"
        first.refresh()
        first.expect_ended(shell, "no-role")
    finally:
        cluster.kubectl("delete", "--ignore-not-found", "clusterrole/host-operator",
                        "clusterrolebinding/host-operators")


def test_a_broken_policy_changes_no_host(fleet):
    """The drop-in is valid alone, and wrong only beside another."""
    before = [policy_files(host) for host in fleet.hosts]
    fleet.path("policy/k8s_oidc.d/twice.yaml").write_text("roles: {deployer: {services: [sshd], accounts: [ops]}}\n")
    printed = fleet.play(fails_at="Test the policy")
    assert "twice.yaml" in printed and "deploy.yaml" in printed
    assert [policy_files(host) for host in fleet.hosts] == before


@pytest.mark.parametrize("change, message", [
    (f"sed -i s/mallory@/malory@/ {BAN}", "mallory.json as root on sshd must give the reason denied"),
    ("sed -i s/ssh/shh/ claims/banned/mallory.json", "mallory.json as root on sshd must give the reason denied"),
    (f"sed -i s/mallory@/malory@/ {BAN}\n"
     f"echo 'deny: [users: [mallory@example.com]]' >{DROP_INS}/urban-mallory.yaml", "from /ban-mallory.yaml"),
    ("rm claims/banned/mallory.json", f"nothing proves {BAN}"),
    (f"mv {BAN} policy/k8s_oidc.d/ban.yml", "is not a .yaml file"),
    ("sed -i 's/\\[ops/[ops, root/' policy/k8s_oidc.d/operators.yaml", "as root on sshd must give the reason no-role"),
], ids=["typo-in-ban", "typo-in-claims", "typo-hidden-by-another-rule", "no-claims", "yml", "wider-role"])
def test_the_ci_script_finds(fleet, change, message):
    done = fleet.shell(f"{change}\n{block('./test-policy')}", check=False)
    assert done.returncode == 1 and message in done.stdout + done.stderr


def test_drop_ins_that_are_kept_elsewhere_stop_the_playbook(fleet):
    """Replacing the link would lift their bans."""
    link = "/etc/security/k8s_oidc.d"
    host = fleet.hosts[0]
    host.box.shell(f"mv {link} {link}.ours; ln -s /srv/bans {link}")
    try:
        fleet.play(f"{POLICY} --limit web-1*", fails_at="Stop if the drop-ins")
        assert host.box.run("readlink", link).stdout == "/srv/bans\n"
    finally:
        host.box.shell(f"mv -T {link}.ours {link}")


def test_a_roll_out_keeps_a_ban_that_was_written_on_a_host(fleet):
    host = fleet.hosts[0]
    host.command("ban", "--unseen", "trudy@example.com")
    try:
        assert "ban-trudy@example.com" in fleet.play(f"{POLICY} --limit web-1*", fails_at="Stop for a ban")
        assert simulate(host, fleet.claims("trudy")) == "denied"
    finally:
        host.command("unban", "trudy@example.com")


def test_each_host_fails_a_ban_with_a_typo_or_in_another_file(fleet):
    """The policy is the one that is installed, so this run must also change nothing."""
    for name in "trudy", "dave":
        fleet.path(f"claims/banned/{name}.json").write_text(json.dumps(fleet.claims(name)))
    copies = [host.box.run("ls", STORE).stdout for host in fleet.hosts]
    printed = fleet.play(POLICY, fails_at="Prove each ban")
    assert re.findall(r"changed=(\d+).*failed=(\d+)", printed) == [("0", "1")] * 3
    failures = re.findall(r"does not deny (\w+).json. The reason is ([a-z-]+)", printed)
    assert sorted(failures) == [("dave", "denied")] * 3 + [("trudy", "no-role")] * 3
    assert [host.box.run("ls", STORE).stdout for host in fleet.hosts] == copies


def test_a_ban_reaches_all_hosts_and_no_login_sees_half_of_the_change(fleet):
    """Two older bans also change places between the config and a drop-in. Either file alone would lift one."""
    meanwhile = set()
    shells = [[host.login(account="ops", token=fleet.token(name, host)) for name in ("eve", "alice")]
              for host in fleet.hosts]
    fleet.edit(MAIN, "carol", "dave")
    fleet.edit(f"{DROP_INS}/urban-dave.yaml", "dave", "carol")
    fleet.path(f"{DROP_INS}/urban-dave.yaml").rename(fleet.path(f"{DROP_INS}/new.yaml"))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        play = pool.submit(fleet.play, block("ban-eve.yaml"))
        while not concurrent.futures.wait([play], timeout=0.1).done:
            meanwhile |= {simulate(fleet.hosts[0], fleet.claims(name)) for name in ("carol", "dave")}
        play.result()
    fleet.commit()

    assert meanwhile == {"denied"}
    for host, (banned, other) in zip(fleet.hosts, shells):
        assert drop_ins_of(host) == ["ban-eve.yaml", "ban-mallory.yaml", "deploy.yaml", "new.yaml", "operators.yaml",
                                     "people.yaml"]
        host.expect_ended(banned, "denied")
        assert other.run("id -un") == "ops"
        assert [try_login(host, fleet.token(name, host)) for name in ("eve", "alice")] == ["denied", "ok"]


def test_a_ban_travels_while_the_provider_and_the_first_host_are_down(fleet):
    """It comes last, since it leaves a host without its provider."""
    fleet.edit("inventory.ini", "[fleet]\n", "[fleet]\ndown ansible_host=127.0.0.1 ansible_port=1\n")
    fleet.edit(MAIN, "    boundTo:", "    jwksUrl: https://127.0.0.1:1/keys\n    boundTo:")
    fleet.edit(BAN, '"mallory@example.com"', '"mallory@example.com", "frank@example.com"')
    host = fleet.hosts[2]
    assert fleet.shell(f"{POLICY} --limit down,web-3*", check=False).returncode == 4  # A host was unreachable.
    assert simulate(host, fleet.claims("frank")) == "denied"
    assert "frank" not in host.box.read(f"{STORE}/previous/k8s_oidc.d/ban-mallory.yaml")
