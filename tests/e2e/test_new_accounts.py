"""Accounts on first login: real sshd, and the real useradd."""

import fcntl
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import product
from support.bastion import method
from support.newcomers import (GROUP, OWNERS, TEMPLATE, admit_every_account, configure_accounts, explain_login,
                               install_nss_modules, nsswitch, owner_record, ssh_as, start_ssh, token_of, traces_of,
                               try_command, uid_of, useradd_hook)
from support.provider import SCOPES
from support.screen import Screen
from support.system import wait_until
from support.tokens import ABSENT

pytest_plugins = ["support.newcomers", "support.people"]

METHODS = ["keyboard-interactive", "password"]
WHOLE = ["passwd", "shadow", "/home/alice", f"{OWNERS}/alice"]
WORKER = "$(cut -d' ' -f4 /proc/$PPID/stat)"  # in a hook: the process that started useradd
WAIT_IN_HOOK = "touch /run/hook-reached; until [ -e /run/hook-go ]; do sleep 0.05; done"


def expect_in(done, output="alice"):
    assert (done.returncode, done.stdout.strip()) == (0, output), done.stderr


def expect_refusal(site, done, reason, *words):
    """The holder is told, and the log says the same."""
    line = site.decisions()[-1]
    assert (done.returncode, done.stdout, line["reason"]) == (255, "", reason), line
    for word in words:
        assert word in line["detail"] and (reason != "no-role" or word in done.stderr), (line, done.stderr)


def start(command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                            start_new_session=True)


@pytest.mark.parametrize("by", METHODS)
def test_the_first_login_makes_the_account(site, by, first_files):
    configure_accounts(site, own={"shell": "/bin/bash"})
    site.box.shell("truncate -s 1T /var/log/lastlog /var/log/faillog")
    expect_in(ssh_as(site, "alice",
                     'echo $(id -un) $(id -u) $(id -Gn) $PWD $SHELL $(stat -c %a:%U .) $K8S_OIDC_USER', by),
              f"alice {uid_of('alice')} {GROUP} /home/alice /bin/bash 700:alice alice@example.com")
    assert traces_of(site, "alice") == WHOLE and site.box.path("/home/alice/.profile").exists()
    assert all(site.box.read(f"/etc/{name}") == first_files[name] for name in ("group", "subuid"))
    assert site.box.shell("stat -c %b /var/log/lastlog /var/log/faillog").stdout.split() == ["0", "0"]
    assert owner_record(site, "alice") == {"issuer": site.issuer.url, "sub": "id-of-alice",
                                           "username": "alice@example.com",
                                           "uid": uid_of("alice"), "created": True, "finished": True}

    expect_in(ssh_as(site, "alice", by=by))
    assert site.log().count(f"new_account=created account=alice uid={uid_of('alice')} ") == 1


def test_a_token_in_parts_and_match_group_work_at_the_first_login(site):
    site.sshd("matching", f"Match Group {GROUP}", "KbdInteractiveAuthentication yes", "SetEnv BLOCK=matched",
              "Match all")
    expect_in(site.run("ssh", "a.b-c_1@matching", "echo $USER $BLOCK", token=token_of(site, "a.b-c_1", pad="x" * 3000)),
              "a.b-c_1 matched")


def test_browser_sign_in_makes_the_account(site, provider):
    configure_accounts(site, provider.source(deviceFlow={"scopes": SCOPES}))
    site.stack("auth [success=ok ignore=ignore default=die] pam_k8s_oidc.so device=corp", "auth required pam_permit.so")
    with Screen(site.box.command("ssh", *method(METHODS[0]), "alice@people", "id -un", user="client")) as screen:
        screen.answer("use a browser): ")
        provider.approve(re.findall(r"code (\w{4}-\w{4})", screen.wait_for("press Enter: "))[-1])
        screen.answer("press Enter: ")
        assert screen.finish() == 0 and screen.text.endswith("alice"), screen.text
    assert traces_of(site, "alice") == WHOLE


def test_useradds_defaults_give_the_home_and_shell_and_cannot_spoil_the_account(site):
    site.write("/etc/default/useradd", "HOME=/home/staff\nSHELL=/bin/bash\nEXPIRE=2001-01-01\nINACTIVE=0\nGROUP=0\n")
    site.write("/etc/login.defs", "HOME_MODE 0777\nUMASK 000\nPASS_MAX_DAYS 1\nUSERGROUPS_ENAB yes\nCREATE_HOME no\n")
    configure_accounts(site, own={"uidRange": [70000, 70999]})
    expect_in(ssh_as(site, "alice", "echo $(id -u) $(id -Gn) $PWD $SHELL $(stat -c %a . ..)"),
              f"{uid_of('alice', 70000, 70999)} {GROUP} /home/staff/alice /bin/bash 700 755")
    password, _, _, longest, _, inactive, expires, _ = site.box.shell("getent shadow alice").stdout.split(":")[1:]
    assert (password, longest, inactive, expires) == ("!", "", "", "")


def test_nothing_is_made_before_the_whole_stack_has_succeeded(site):
    explained = explain_login(site, "alice")
    assert explained["allowed"] and "would make it" in str(explained["steps"]) and "warning" not in explained
    expect_refusal(site, ssh_as(site, "alice", token=token_of(site, "alice", exp=1)), "expired")
    expect_refusal(site, ssh_as(site, "alice", token=token_of(site, "bob")), "no-role")
    site.stack("auth required pam_k8s_oidc.so", "auth required pam_deny.so")
    for by in METHODS:
        expect_refusal(site, ssh_as(site, "alice", by=by), "ok")
    assert traces_of(site, "alice") == traces_of(site, "bob") == []


def test_someone_without_the_role_learns_nothing_of_what_is_in_the_way(site):
    configure_accounts(site, bindings=[{"from": "corp", "users": ["bob@example.com"], "roles": ["operator"]}])
    site.box.run("mkdir", "/home/alice")
    done = ssh_as(site, "alice")
    expect_refusal(site, done, "no-role", "has no role")
    assert "taken" not in done.stderr and traces_of(site, "alice") == ["/home/alice"]


def test_the_record_holds_whatever_the_config_becomes(site):
    expect_in(ssh_as(site, "alice"))
    moved = site.issuer.source(usernameClaim="email", issuerUrl="https://new.test", jwksUrl=site.issuer.jwks_url)

    def allows(**claims):
        explained = explain_login(site, "alice", token_of(site, "alice", **claims))
        assert explained["allowed"] or "accounts release" in explained["detail"], explained
        return explained["allowed"]

    configure_accounts(site, own={"create": ABSENT}, stateDir="/run/another-state")
    assert (allows(), allows(sub="other"), allows(sub=ABSENT)) == (True, False, False)
    configure_accounts(site, {**moved, "issuerAliases": [site.issuer.url]})
    assert (allows(), allows(iss="https://new.test"), allows(sub="other")) == (True, True, False)
    configure_accounts(site, moved)
    assert not allows(iss="https://new.test")


def test_a_record_is_read_without_root_and_a_broken_one_refuses(site):
    expect_in(ssh_as(site, "alice"))
    done = try_command(site, "explain", "--user", "alice", "--service", "sshd", user="client",
                       input=token_of(site, "alice", sub="other"))
    assert done.returncode == 1 and "accounts release alice" in done.stdout
    site.box.path(f"{OWNERS}/alice").chmod(0o666)
    expect_refusal(site, ssh_as(site, "alice"), "unavailable", "is not trusted")
    site.write(f"{OWNERS}/alice", "{}")
    expect_refusal(site, ssh_as(site, "alice"), "unavailable", f"{OWNERS}/alice")


@pytest.mark.parametrize("script, claims, words", [
    (f"useradd -l -u {uid_of('alice')} other", {}, f"uid {uid_of('alice')} is taken by another account"),
    (f"echo ops:{uid_of('alice') - 9}:10 >>/etc/subuid", {}, "is taken by a range in /etc/subuid"),
    ("mkdir /home/alice", {}, "/home/alice is taken"),
    ("ln -s /nowhere /home/alice", {}, "/home/alice is taken"),
    ("groupadd alice", {}, "a group has that name"),
    ("true", {"sub": ABSENT}, "owner must have one"),
    ("echo 'Alice ALL=(ALL) ALL' >>/etc/sudoers", {}, "/etc/sudoers has that name"),
    ("sed -i '/^adm:/s/:[^:]*$/:ops,alice/' /etc/group", {}, "the group adm in /etc/group has that name")],
    ids=["uid", "subuid", "home", "link", "group", "sub", "sudoers", "member"])
def test_what_is_in_the_way_is_a_clear_refusal(site, script, claims, words):
    site.box.shell(script)
    done = ssh_as(site, "alice", token=token_of(site, "alice", **claims))
    expect_refusal(site, done, "no-role", words)
    assert "\nalice:" not in site.box.read("/etc/passwd") and not site.box.path(OWNERS).exists()

    command = re.search("useradd .* alice", done.stderr)
    site.box.shell(command[0] if "home directory" not in done.stderr else "mv /home/alice /home/alice.old")
    expect_in(ssh_as(site, "alice", "pwd", token=token_of(site, "alice", **claims)), "/home/alice")


@pytest.mark.parametrize("text, is_named", [
    ("bob, alice ALL = (root) ALL", True), ("User_Alias OLD = bob,\\\n  alice : NEW = carol", True),
    ('#1000,"alice" ALL=ALL', True), ("# alice ALL=(ALL) ALL", False), ("bob alice = (alice) /bin/id alice", False),
    ("%alice, alice2, !alice ALL=ALL", False), ("Defaults:alice !lecture\nHost_Alias H = alice", False)])
def test_only_a_user_in_sudoers_is_in_the_way(site, text, is_named):
    site.sudoers("@includedir /etc/more.d")
    site.write("/etc/more.d/skipped.bak", "alice ALL=ALL\n")
    site.write("/etc/more.d/first", "#include ../old rules\n")
    site.write("/etc/old rules", text + "\n")
    site.box.run("visudo", "--check", "--file", "/etc/old rules")
    explained = explain_login(site, "alice")
    assert (not explained["allowed"], "old rules has that name" in str(explained)) == (is_named, is_named)


def test_the_advice_for_a_name_that_is_never_made_works(site):
    site.box.shell(re.search("useradd .* admin", explain_login(site, "admin")["detail"])[0])
    expect_in(ssh_as(site, "admin"), "admin")
    assert "lowercaseUsername" in explain_login(site, "Jane.Doe")["detail"]
    for name in "o'neil", "a+b", "1234", "zo\u00eb":
        assert "a role that lists it" in explain_login(site, name)["detail"]
    configure_accounts(site, site.issuer.source(usernameClaim="email", lowercaseUsername=True))
    expect_in(ssh_as(site, "jane.doe", token=token_of(site, "Jane.Doe")), "jane.doe")


def test_default_groups_are_replaced_by_the_accounts_own(site):
    """Only useradd 4.14 and later read GROUPS."""
    site.write("/etc/default/useradd", "GROUPS=adm\n")
    expect_in(ssh_as(site, "alice", "id -Gn"), GROUP)
    assert site.box.shell(f"getent group {GROUP}").stdout.endswith(":alice\n")


def test_a_full_disk_leaves_no_half_copied_home(site):
    site.box.shell("""
        mkdir /home/small; mount -t tmpfs -o size=64k,mode=755 tmpfs /home/small
        cp -a /etc/skel /run/skel; head -c 200000 /dev/zero >/run/skel/large""")
    try:
        site.write("/etc/default/useradd", "HOME=/home/small\nSKEL=/run/skel\n")
        configure_accounts(site)
        assert ssh_as(site, "alice").returncode == 255 and traces_of(site, "alice") == []
        assert "new_account=failed" in site.log() and "new_account=created" not in site.log()
        assert site.box.shell("ls -A /home/small; mount -o remount,size=1m /home/small").stdout == ""
        expect_in(ssh_as(site, "alice", "wc -c <large"), "200000")
    finally:
        site.box.shell("umount --lazy /home/small; rm -r /run/skel")


def test_a_hook_may_change_the_home_and_a_failure_deletes_none_of_its_files(site):
    useradd_hook(site, "post", "echo >/home/alice/.bashrc; rm /home/alice/.profile")
    expect_in(ssh_as(site, "alice"))
    useradd_hook(site, "post", "echo mine >/home/bob/thesis; exit 1")
    assert ssh_as(site, "bob").returncode == 255 and site.box.read("/home/bob/thesis") == "mine\n"
    useradd_hook(site, "post",
                 "mkdir /home/storage; echo mine >/home/storage/.bashrc; mount --bind /home/storage /home/carol")
    try:
        assert ssh_as(site, "carol").returncode == 255 and site.box.read("/home/storage/.bashrc") == "mine\n"
    finally:
        site.box.run("umount", "/home/carol")


def test_a_container_without_the_uids_fails_check_and_makes_nothing(site):
    def inside(*command, **options):
        script = "until grep -q 65536 /proc/self/gid_map; do sleep 0.02; done; exec \"$@\""
        with subprocess.Popen(site.box.command("unshare", "--user", "sh", "-c", script, "-", *command), text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
            wait_until(lambda: os.readlink(f"/proc/{child.pid}/ns/user") != os.readlink("/proc/self/ns/user"), "it")
            for name in "uid_map", "gid_map":
                Path(f"/proc/{child.pid}/{name}").write_text("0 0 65536\n")
            output = child.communicate(**options)[0]
        return child.returncode, output

    explain = product.COMMAND, "explain", "--user", "alice", "--service", "sshd"
    status, output = inside(product.COMMAND, "check")
    assert status == 1 and "cannot use all uids from 1879048192" in output
    assert "cannot use all uids" in inside(*explain, input=token_of(site, "alice"))[1]
    configure_accounts(site, own={"uidRange": json.loads(re.search(r"uidRange: (\[.*?\])", output)[1])})
    assert inside(product.COMMAND, "check")[0] == inside(*explain, input=token_of(site, "alice"))[0] == 0


def test_another_name_does_not_get_the_uid_of_a_removed_account(site):
    configure_accounts(site, own={"uidRange": [70000, 70000]})
    assert ssh_as(site, "alice").stdout == "alice\n"
    site.box.run("userdel", "--force", "alice")
    assert "is taken by an earlier account" in ssh_as(site, "bob").stderr and traces_of(site, "bob") == []


def test_some_names_are_never_made(site):
    for name, words in [("postgres", "well-known"), ("systemd-new", "well-known"), ("-r", "must start with"),
                        ("Alice", "must start with"), ("../x", "must start with"), ("a" * 33, "at most 32")]:
        explained = explain_login(site, name)
        assert explained["reason"] == "no-role" and words in explained["detail"], explained
    configure_accounts(site, roles={"operator": {"services": ["sshd"], "ownAccount": True},
                                    "other": {"services": ["su"], "accounts": ["alice"]}}, refresh=False)
    expect_refusal(site, ssh_as(site, "alice"), "no-role", "a role lists it")
    assert ssh_as(site, "postgres").returncode == 255 and "sshd withheld the answer" in site.log()
    assert traces_of(site, "alice") == traces_of(site, "postgres") == []


def test_nothing_is_made_while_a_passwd_source_is_failing(site):
    site.write("/run/directory-down", "")
    for name in "alice", "remote":
        expect_refusal(site, ssh_as(site, name), "unavailable", "'directory' is failing")
    assert traces_of(site, "alice") == traces_of(site, "remote") == []
    nsswitch(site, "compat systemd k8s_oidc" if "libnss_systemd" in site.box.run("ldconfig", "-p").stdout else
             "compat k8s_oidc")
    expect_in(ssh_as(site, "alice"))


def test_a_source_that_is_missing_or_not_set_up_is_not_failing(site):
    site.write("/run/directory-down", "")
    nsswitch(site, "files missing sss k8s_oidc")
    assert explain_login(site, "alice")["allowed"] and "first login works" not in try_command(site, "check").stdout
    site.box.shell("cp /run/lib/libnss_directory.so.2 /run/lib/libnss_sss.so.2; mkdir -p /etc/sssd/conf.d")
    try:
        site.box.shell("ldconfig -X")
        expect_in(ssh_as(site, "alice"))
        for config in "sssd.conf", "conf.d/corp.conf":
            site.write(f"/etc/sssd/{config}", "[sssd]\n")
            expect_refusal(site, ssh_as(site, "bob"), "unavailable", "'sss' is failing")
            site.box.path(f"/etc/sssd/{config}").unlink()
    finally:
        site.box.shell("rm -r /etc/sssd /run/lib/libnss_sss.so.2; ldconfig -X")


def test_twenty_first_logins_at_once_make_one_account(site):
    useradd_hook(site, "pre", "echo >>/run/hook-runs")
    token = token_of(site, "alice")
    logins = list(map(start, [start_ssh(site, "alice", token, METHODS[n % 2]) for n in range(20)]))
    assert [login.communicate(timeout=120)[0] for login in logins] == [f"{uid_of('alice')}\n"] * 20, site.log()
    assert site.box.read("/run/hook-runs") == "\n" and traces_of(site, "alice") == WHOLE


@pytest.mark.parametrize("by", METHODS)
@pytest.mark.parametrize("exists", [False, True])
def test_whoever_loses_the_race_for_a_name_stays_out(site, by, exists):
    admit_every_account(site)
    if exists:
        site.box.add_user("alice", [GROUP])
    with site.box.path(f"{TEMPLATE}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        logins = {sub: start(start_ssh(site, "alice", token_of(site, "alice", sub=sub), by))
                  for sub in ("one", "other")}
        wait_until(lambda: site.log().count("result=allowed") == 2, "both decisions")
    winners = [sub for sub, login in logins.items() if login.communicate(timeout=60)[0]]
    assert winners == [owner_record(site, "alice")["sub"]]
    assert re.search("new_account=failed reason=no-role .*accounts release alice", site.log())


@pytest.mark.parametrize("by, when", [(METHODS[0], "pre"), (METHODS[1], "post")])
def test_a_useradd_that_fails_stops_the_login_and_leaves_no_account(site, by, when):
    admit_every_account(site)
    useradd_hook(site, when, "echo the disk is on fire >&2; exit 1")
    done = ssh_as(site, "alice", by=by)
    assert (done.returncode, done.stdout, traces_of(site, "alice")) == (255, "", [])
    assert re.search("new_account=failed reason=unavailable .*on fire.*exit status 1", site.log())
    useradd_hook(site, when, "true")
    expect_in(ssh_as(site, "alice", by=by))


def test_another_application_fails_its_account_step_and_lives_on(site, host):
    host.stack("auth required pam_k8s_oidc.so", "account required pam_unix.so")
    useradd_hook(site, "pre", "sed -i s/^ops:/alice:/ /etc/passwd /etc/shadow")
    with host.pam(user="alice", sandbox=site.box) as pam:
        assert pam.authenticate(token_of(site, "alice")).env == {}
        assert pam.acct_mgmt().code == "PAM_USER_UNKNOWN"
    assert traces_of(site, "alice") == ["passwd", "shadow"]


def test_useradd_finishes_although_the_verifier_is_killed(site):
    """With its process group, as the module does it."""
    useradd_hook(site, "pre", f"cut -d' ' -f4 /proc/{WORKER}/stat >/run/hook-verifier; {WAIT_IN_HOOK}")
    login = start(start_ssh(site, "alice", token_of(site, "alice")))
    wait_until(site.box.path("/run/hook-reached").exists, "useradd")
    verifier = int(site.box.read("/run/hook-verifier"))
    assert product.VERIFIER.samefile(f"/proc/{verifier}/exe")
    os.killpg(verifier, signal.SIGKILL)
    assert login.communicate(timeout=60)[0] == ""
    site.write("/run/hook-go", "")
    wait_until(lambda: json.loads(site.box.read(f"{OWNERS}/alice"))["finished"], "the account")
    expect_in(ssh_as(site, "alice"))


def test_after_a_crash_the_account_has_its_owner_who_finishes_it(site):
    """The hook leaves what useradd has written first, and kills useradd and the process that would clean up."""
    useradd_hook(site, "post", f"sed -i /^alice:/d /etc/shadow; rm -r /home/alice; kill -9 {WORKER} $PPID")
    assert ssh_as(site, "alice").returncode == 255 and traces_of(site, "alice") == ["passwd", f"{OWNERS}/alice"]
    useradd_hook(site, "post", "true")
    expect_refusal(site, ssh_as(site, "alice", token=token_of(site, "alice", sub="other")), "no-role",
                   "accounts release alice")
    expect_in(ssh_as(site, "alice", "pwd"), "/home/alice")
    assert traces_of(site, "alice") == WHOLE


def test_refresh_ends_a_session_for_another_owner_but_not_for_an_outage(people):
    def record(text):
        people.write(f"{OWNERS}/dana", text)

    uid = people.box.add_user("dana", groups=["own"]).uid
    install_nss_modules(people.box)
    people.write("/etc/nsswitch.conf", "passwd: files\ngroup: files directory\nhosts: files\n")
    people.policy(source={"ownAccount": {"match": "corp:*", "memberOf": "own"}},
                  roles={"operator": {"services": ["sshd"], "ownAccount": True}})
    shell = people.login("dana", "dana")
    people.box.shell("touch /run/directory-down; gpasswd --delete dana own")
    assert people.refresh() == ""
    people.box.shell("rm /run/directory-down; gpasswd --add dana own")
    record("{")
    assert "cannot be read" in people.refresh() and people.running(shell.pid) == [True]
    record(json.dumps({"issuer": people.issuer.url, "sub": "other", "uid": uid, "finished": True}))
    people.refresh()
    people.expect_ended(shell, "no-role")
