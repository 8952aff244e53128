"""The commands of doc/people.md, and some of doc/bad-days.md, on a host with the package and a real systemd."""

import re

import pytest

from support.bastion import CONFIG, PASSWORD
from support.bound import BOUND_CLIENT
from support.guide import block, booted, install_sudo_rs, type_in
from support.package import NAME
from support.system import need_program, wait_until

pytest_plugins = ["support.package", "support.guide"]
pytestmark = pytest.mark.systems


@pytest.fixture(params=["sudo", "sudo-rs"])
def with_sudo(request, guided):
    """The host after the guide's sudo step, with one of the two programs first on the PATH as `sudo`."""
    if request.param == "sudo-rs":
        install_sudo_rs(guided)
        guided.follow("enable --sudo")
    return guided


def last_decision(host, *fields):
    return [host.decisions()[-1].get(field) for field in fields]


def processes_of(host, account):
    return host.run("pgrep", "--uid", account, "--list-full", check=False).stdout


def test_onboard(guided):
    guided.sign_in("alice", "/engineering")  # in place of the block's first line, which needs a browser
    login, rest = block("login --issuer", "people").split("\n", 1)
    assert f"--client-id {BOUND_CLIENT} --host '*.example.com'" in login
    assert re.fullmatch(r"uid=\d+\(alice\) gid=(\d+\(sso-users\)) groups=\1\n",
                        guided.shell(rest, user="client").stdout)
    assert guided.ssh("deploy", "true").returncode == 255 and last_decision(guided, "reason") == ["no-role"]
    guided.sign_in("deploy", "/engineering")
    assert guided.ssh("deploy", "true").returncode == 255 and last_decision(guided, "reason") == ["no-role"]


def files_of(host):
    listing = host.shell("find /etc -type f -exec sha256sum {} + -printf '%m:%U:%G %p\\n' -o -printf '%y%l %p\\n'")
    return {tuple(line.split(None, 1)) for line in listing.stdout.splitlines()}


def test_disable_leaves_every_file_as_it_was_but_for_what_it_lists(new_dir, debs, ca):
    with booted(new_dir("booted"), debs, ca, enabled=False) as host:
        host.systemctl("disable", "--now", "pam-k8s-oidc-refresh.timer")
        before = files_of(host)
        assert "the timer" in host.run("pam-k8s-oidc", "check").stdout
        host.follow("enable --sudo")
        assert host.systemctl("is-active", "pam-k8s-oidc-refresh.timer") == "active"
        host.sign_in("alice")
        assert host.ssh("alice", "sudo id -un").stdout == "root\n"
        checked = host.run("pam-k8s-oidc", "check").stdout
        assert re.findall(r"(?m)^(\S+): takes tokens and records sessions.$", checked) == ["sshd", "sudo", "sudo-i"]
        assert "enable would" not in checked and "first login" not in checked

        assert "--force" in host.ssh("alice", "sudo pam-k8s-oidc disable").stderr
        listed = host.ssh("alice", "sudo pam-k8s-oidc disable --force").stdout.partition("These stay:")[2]
        changed = {path for _, path in before ^ files_of(host)}
        named = {re.sub(r"-$|/alice$|.*/(?=.*timer$)", "", path) for path in changed if not re.search(
            "/sub.id|wants$", path)}
        assert "/etc/passwd" in named and [path for path in named if path not in listed] == []
        assert host.ssh("alice", "true").returncode == 255


@pytest.mark.parametrize("passwords", ["yes", "no"])
def test_a_kill_at_any_step_or_the_packages_removal_leaves_logins_as_they_were(new_dir, debs, ca, passwords):
    """Each run is killed as it starts its second step, so the host goes through every state."""
    def ssh(*arguments, answer="wrong", user="client"):
        return host.run("ssh", "-oNumberOfPasswordPrompts=1", *arguments, "true", user=user, check=False, env={
            "SSH_ASKPASS": "/usr/local/bin/tell", "SSH_ASKPASS_REQUIRE": "force", "ANSWER": answer}).returncode == 0

    def expect_logins_as_before():
        assert ssh("-i", "key", "admin@bastion") and not ssh("-i", "key", "deploy@bastion")
        for after_a_reboot in [], ["-oProxyCommand=/usr/sbin/sshd -i"]:
            assert ssh(*after_a_reboot, "admin@bastion", answer=PASSWORD, user="root") == (passwords == "yes")
        assert host.run("sudo", "-S", "id", "-un", user="admin", input=PASSWORD + "\n").stdout == "root\n"

    def kill_each_step(*command):
        for steps in range(30):
            done = host.shell(f"""strace -o /dev/null -P /run/out -e inject=write:signal=KILL:when=2 \\
                pam-k8s-oidc {" ".join(command)} >/run/out""", check=False)
            expect_logins_as_before()
            if done.returncode == 0 or "Nothing to change" in host.read("/run/out"):
                return steps

    need_program("strace")
    with booted(new_dir("booted"), debs, ca, enabled=False) as host:
        host.write("/usr/local/bin/tell", '#!/bin/sh\necho "$ANSWER"\n', 0o755)
        host.write("/etc/ssh/sshd_config.d/50-own.conf", f"PasswordAuthentication {passwords}\n")
        host.shell("sed -i 's/pam_unix.so nullok/& nodelay/' /etc/pam.d/common-auth; systemctl restart ssh")
        host.add_user("admin", ["sudo"], PASSWORD)
        host.shell("ssh-keygen -q -t ed25519 -N '' -f key", user="client")
        host.write("/home/admin/.ssh/authorized_keys", host.read("/home/client/key.pub"))
        assert kill_each_step("enable", "--sudo", "host-admins") >= 12
        host.sign_in("alice")
        assert host.ssh("deploy", "sudo id -un").stdout == "root\n"
        assert kill_each_step("disable") >= 8

        host.follow("enable --sudo")
        host.shell(f"echo typo >>{CONFIG}")
        assert "still name" not in host.dpkg("--remove", NAME).stderr
        expect_logins_as_before()
        assert host.run("grep", "-r", "k8s.oidc", "/etc/pam.d", "/etc/ssh", "/etc/sudoers.d", "/etc/nsswitch.conf",
                        check=False).stdout == ""


@pytest.mark.parametrize("failures", [1, 2])
def test_a_reload_that_fails_after_it_has_happened_turns_no_password_on(new_dir, debs, ca, failures):
    with booted(new_dir("booted"), debs, ca, enabled=False) as host:
        host.add_user("admin", password=PASSWORD)
        host.write("/etc/ssh/sshd_config.d/50-own.conf", "PasswordAuthentication no\n")
        host.write("/usr/bin/late", f"#!/bin/sh\nsleep 0.5; echo >>/run/runs; [ $(wc -l </run/runs) -gt {failures} ]\n",
                   0o755)
        host.write("/usr/bin/tell", f"#!/bin/sh\necho {PASSWORD}\n", 0o755)
        host.write("/etc/systemd/system/ssh.service.d/test.conf", "[Service]\nExecReload=/usr/bin/late\n")
        host.shell("systemctl daemon-reload; systemctl restart ssh")
        before = files_of(host)
        done = host.run("pam-k8s-oidc", "enable", "--sudo", "host-admins", check=False)
        changed = {path for _, path in before ^ files_of(host) if re.search("pam.d|ssh|sudo|nsswitch", path)}
        assert done.returncode == 2 and ("the files are as they were" in done.stderr) == (failures == 1)
        assert changed == (set() if failures == 1 else {"/etc/pam.d/sshd"})
        assert "Permission denied" in host.run("ssh", "admin@bastion", "true", user="client", check=False, env={
            "SSH_ASKPASS": "tell", "SSH_ASKPASS_REQUIRE": "force"}).stderr


def test_a_planted_key_opens_nothing(guided):
    guided.shell("ssh-keygen -q -t ed25519 -N '' -f key", user="client")
    plant = f"mkdir .ssh && echo '{guided.read('/home/client/key.pub').strip()}' >.ssh/authorized_keys"
    guided.add_user("admin")
    guided.shell(plant, user="admin")
    guided.sign_in("alice")
    assert [guided.ssh(account, plant).returncode for account in ("alice", "deploy")] == [0, 0]

    def by_key(account):
        return guided.run("ssh", "-oBatchMode=yes", "-i", "key", f"{account}@bastion", "id -un", user="client",
                          check=False)

    assert by_key("admin").stdout == "admin\n"
    assert all("Permission denied (publickey" in by_key(account).stderr for account in ("alice", "deploy"))


def test_sudo_and_ansible_need_no_second_token(with_sudo):
    host = with_sudo
    need_program("ansible", "ansible-core")
    host.sign_in("alice")
    for command in ("sudo id -un", "sudo -n id -un", "sudo -i id -un"):
        done = host.ssh("alice", command)
        assert (done.stdout, done.stderr) == ("root\n", "")
        username, session_id = last_decision(host, "username", "session_id")
        assert username == "alice@example.com" and session_id

    host.write("/home/client/ansible.cfg", block("ssh_args", "clients", "ini"))
    assert "uid=0(root)" in host.follow("--become", user="client")
    assert last_decision(host, "service", "username") == ["sudo", "alice@example.com"]

    host.sign_in("bob", "/engineering")
    refused = host.ssh("bob", "sudo -n id -un")
    assert refused.stdout == "" and re.search("password is required|interactive authentication", refused.stderr)

    # sudo does not remember its last success, so the ban needs no timer to stop it.
    host.systemctl("stop", "pam-k8s-oidc-refresh.timer")
    shell = host.open_shell("alice", "deploy")
    type_in(shell, "sudo true")
    host.deny("alice")
    assert re.search("password is required|interactive authentication", type_in(shell, "! sudo -n true"))


def leave_work_behind(host):
    """Alice's shell, after she has started what outlasts it."""
    alice = host.open_shell("alice", "alice")
    host.run("loginctl", "enable-linger", "alice")
    type_in(alice, "systemd-run --user sleep 1001 && systemd-run --user --scope tmux new -d sleep 1002")
    host.shell("setsid --fork sleep 1003 >/dev/null 2>&1", user="alice")  # As cron would, outside her slice.
    return alice


def is_locked(host):
    has_expired = host.run("getent", "shadow", "alice").stdout.split(":")[7] != ""
    assert has_expired != host.exists("/var/lib/systemd/linger/alice")
    return has_expired


def test_end_sessions_ban_and_unban(guided):
    guided.systemctl("stop", "pam-k8s-oidc-refresh.timer")
    alice, bob = leave_work_behind(guided), guided.open_shell("bob", "deploy")
    listed = guided.follow("sessions end")
    assert "alice@example.com" in listed and "bob@example.com" in listed
    alice.expect("Connection to bastion.example.com closed")
    assert {"sleep 1001", "sleep 1003"} <= set(re.findall(r"sleep \d+", processes_of(guided, "alice")))

    assert "1 account" in guided.follow("ban alice")
    assert not processes_of(guided, "alice") and is_locked(guided)
    guided.sign_in("alice")
    assert guided.ssh("deploy", "true").returncode == 255 and last_decision(guided, "reason") == ["denied"]
    type_in(bob, "true")

    guided.run("pam-k8s-oidc", "unban", "alice@example.com")
    assert not is_locked(guided) and guided.ssh("alice", "true").returncode == 0
    guided.follow("--before-now", page="bad-days")
    assert "has ended your sign-in" in guided.ssh("alice", "true").stderr
    guided.sign_in("alice")
    assert guided.ssh("alice", "true").returncode == 0


@pytest.mark.parametrize("unit", ["sessions", "refresh"])
def test_each_unit_locks_and_unlocks_with_no_command_by_hand(guided, unit):
    guided.systemctl("stop", "pam-k8s-oidc-refresh.timer")
    leave_work_behind(guided)
    guided.run("pam-k8s-oidc", "sessions", "end", "--user", "alice@example.com")
    guided.deny("alice")
    guided.systemctl("start", f"pam-k8s-oidc-{unit}.service")
    assert not processes_of(guided, "alice") and is_locked(guided)
    assert guided.run("stat", "-c", "%G", "/etc/shadow").stdout == "shadow\n"
    guided.run("rm", "/etc/security/k8s_oidc.d/ban.yaml")
    guided.systemctl("start", f"pam-k8s-oidc-{unit}.service")
    assert not is_locked(guided)


def test_who_was_deploy_and_what_did_they_run(with_sudo):
    host = with_sudo
    # It lasts until journald has read sudo's line, so that a busy machine cannot fail the test.
    host.write("/usr/bin/task", "#!/bin/sh\nexec journalctl --sync\n", 0o755)
    host.write("/etc/sudoers.d/without-pam", "deploy ALL=(root) NOPASSWD: /usr/bin/task\n", 0o440)
    host.sign_in("earlier")
    assert host.ssh("deploy", "sudo task earlier").returncode == 0
    shells = {person: host.open_shell(person, "deploy") for person in ("alice", "bob", "ended")}
    shells["elsewhere"] = host.open_shell("elsewhere", "elsewhere")
    host.run("pam-k8s-oidc", "sessions", "end", "--user", "ended@example.com")
    type_in(shells["bob"], "logger -p authpriv.notice session=opened id=1 service=sshd account=deploy username=made-up")
    wait_until(lambda: any("session=closed" in line and "earlier@" in line for line in host.syslog()), "the logout")
    then = host.run("date", "+%F %T.%6N").stdout.strip()

    for person in ("alice", "bob"):
        type_in(shells[person], f"sudo task {person} && sudo env task {person}")
    host.sign_in("later")
    assert host.ssh("deploy", "sudo task later").returncode == 0
    shells["alice"].sendline("exit")
    shells["alice"].expect("Connection to bastion.example.com closed")

    host.run("journalctl", "--sync")
    printed = host.follow("--until", {"14:03": then}, page="bad-days")
    found = re.findall(r"audit_session=(\d+) .*username=(\w+)", printed)
    assert sorted(person for _, person in found) == ["alice", "bob"] and len(printed.splitlines()) == 2
    # This host is a container, where journald 257 and later record no audit session.
    has_numbers = int(host.run("journalctl", "--version").stdout.split()[1]) < 257
    for number, person in found if has_numbers else []:
        commands = re.findall("COMMAND=/usr/bin/(.*)", host.follow("_AUDIT_SESSION", {"42": number}, page="bad-days"))
        assert commands == [f"task {person}", f"env task {person}"]

    # When journald is behind, the process id still names the person.
    host.systemctl("kill", "--signal=STOP", "systemd-journald.service")
    type_in(shells["bob"], "sudo true late")
    host.systemctl("kill", "--signal=CONT", "systemd-journald.service")
    [late] = [entry for entry in host.journal("--identifier=sudo") if entry["MESSAGE"].endswith("true late")]
    assert "_AUDIT_SESSION" not in late
    printed = host.follow("result=allowed", page="bad-days")
    lines = "\n".join(line for line in printed.splitlines() if f"[{late['_PID']}]" in line)
    assert "username=bob@example.com" in lines and "true late" in lines
