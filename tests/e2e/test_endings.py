"""An ending loses no work, nothing holds it up, and none comes by accident."""

import contextlib
import fcntl
import os
import socket
import time

import pytest

from support import metrics, product
from support.bastion import CONFIG, EXAMPLES, KEY, OPERATOR, PASSWORD, RECORDS, STAFF, method
from support.cluster import ISSUER_URL
from support.host import to_yaml
from support.newcomers import install_nss_modules
from support.system import need_program, run, wait_until
from support.tokens import now
from support.workplace import ADMINS, BOTH

pytest_plugins = ["support.people", "support.workplace"]

DROP_INS = "/etc/security/k8s_oidc.d"
BAN = [{"users": ["corp:alice"]}]
# Its child gets SIGHUP first. Without the loop, it could end for that before its own signal comes.
SLOW_SAVER = "trap 'sleep 0.5; touch saved; exit' HUP; echo ready; while :; do sleep 600 & wait; done\n"
OWN_ACCOUNT = {"source": {"ownAccount": {"match": "corp:*", "memberOf": "own"}},
               "roles": {"operator": {**OPERATOR, "ownAccount": True}}}


@pytest.fixture(autouse=True)
def no_drop_ins(people):
    yield
    people.box.shell(f"rm -rf {DROP_INS}")


@pytest.mark.parametrize("ending", ["ban", "hang-up", "sudo"])
@pytest.mark.parametrize("editor, keys, saved", [("vim -u NONE -N", "i", ".{}.swp"), ("nano -I", "", "{}.save")],
                         ids=["vim", "nano"])
def test_editors_keep_their_text(people, work, editor, keys, saved, ending):
    need_program(editor.split()[0])
    people.box.shell("rm -rf /home/deploy/texts; install -d -o deploy /home/deploy/texts")
    names = [f"text{number}" for number in range(8 if ending == "hang-up" else 40)]
    if ending == "hang-up":
        for name in names:
            shell = work.login()
            shell.child.sendline(f"cd texts; LC_ALL=C.UTF-8 TERM=vt100 {editor} {name}")
            shell.child.expect(f"{name}.*(New|\\[)")
            shell.child.send(f"{keys}my-work")
            shell.child.expect("k")
    else:
        shell = work.login()
        for name in names:
            shell.run(f"tmux new-session -d -s {name} -c texts {'sudo' * (ending == 'sudo')} {editor} {name}")
        for name in names:
            wait_until(lambda: name in shell.run(f"tmux capture-pane -p -t ={name}:"), "the editor")
            shell.run(f"tmux send-keys -t ={name}: {keys}my-work")
            wait_until(lambda: "my-work" in shell.run(f"tmux capture-pane -p -t ={name}:"), "the text")
        work.logout(shell)
    work.policy(limit="1s", **({"deny": BAN} if ending == "ban" else {}))
    people.age(1)
    people.refresh("--now")
    wait_until(lambda: not people.call("pgrep", "-x", editor.split()[0], user="root").stdout, "the editors to end")
    files = [people.box.path(f"/home/deploy/texts/{saved.format(name)}") for name in names]
    assert [file.name for file in files if not file.exists() or b"my-work" not in file.read_bytes()] == []


def test_nothing_follows_sighup_at_once(people):
    people.write("/home/deploy/save", SLOW_SAVER)
    shell = people.login()
    shell.child.sendline("setsid -w sh save")
    shell.child.expect("ready")
    people.command("sessions", "end", "--id", shell.id)
    people.box.shell("rm /home/deploy/saved")


def test_a_sudo_with_a_token_of_its_own_gets_time_too(people, work):
    people.stack("@include token-or-password")
    people.write("/home/deploy/save", SLOW_SAVER)
    people.write("/home/deploy/token", people.token(groups=BOTH) + "\n")
    shell = work.login()
    shell.child.sendline(f"{product.COMMAND} split <token | sudo -S sh save")
    shell.child.expect("ready")
    people.command("sessions", "end", "--id", people.events("opened")[-1]["id"])
    people.box.shell("rm /home/deploy/saved")


def test_a_frozen_login_holds_up_no_other(people):
    people.login()
    directory = os.open(people.box.path(RECORDS).with_name("logins"), os.O_RDONLY)
    fcntl.flock(directory, fcntl.LOCK_EX)
    try:
        people.login("bob")
    finally:
        os.close(directory)
    assert len(people.sessions()) == 2


@pytest.mark.parametrize("name, text", [("README", "Bans go here.\n"), ("team.yaml", "roles: ["),
                                        ("team.yaml", "bindings: [{from: nobody, everyone: true, roles: [x]}]\n")])
@pytest.mark.parametrize("where", [CONFIG, f"{DROP_INS}/bans.yaml"])
def test_a_ban_applies_while_another_file_is_broken(people, name, text, where):
    alice, bob = people.login(), people.login("bob")
    people.policy(bindings=[], **({"deny": BAN} if where == CONFIG else {}))
    if where != CONFIG:
        people.write(where, to_yaml({"deny": BAN}))
    people.write(f"{DROP_INS}/{name}", text)
    assert name in people.refresh(status=2)
    people.expect_ended(alice, "denied")
    assert bob.run("echo here") == "here"


def test_a_ban_on_a_group_applies_while_the_main_file_is_broken(people):
    alice, bob = people.login(groups=["staff", "contractors"]), people.login("bob")
    people.write(f"{DROP_INS}/bans.yaml", to_yaml({"deny": [{"from": "corp", "groups": ["contractors"]}]}))
    people.write(CONFIG, "bindings: [")
    people.refresh(status=2)
    people.expect_ended(alice, "denied")
    assert bob.run("echo here") == "here"


@pytest.mark.parametrize("name, more, options", [
    ("bans.yaml", "", {"owner": "deploy"}), ("bans.yaml", "", {"mode": 0o666}), ("bans.yaml", "dney: []\n", {}),
    ("bans.yaml.off", "", {}), (".bans.yaml", "", {})], ids=["owner", "mode", "typo", "suffix", "hidden"])
def test_a_file_that_does_not_count_bans_nobody(people, name, more, options):
    shell = people.login()
    people.write(f"{DROP_INS}/README", "Bans go here.\n")
    people.write(f"{DROP_INS}/{name}", to_yaml({"deny": BAN}) + more, **options)
    people.refresh(status=2)
    assert shell.run("echo here") == "here"


@pytest.mark.parametrize("known_from", ["login", "refresh"])
def test_a_broken_config_keeps_the_last_max_session(people, work, known_from):
    work.policy(limit="30s" if known_from == "login" else "1h")
    work.start("tmux", "bob")
    shell = work.login()
    if known_from == "refresh":
        work.policy(limit="30s")
        people.refresh()
    people.write(CONFIG, "bindings: [")
    people.age(30)
    people.refresh("--now", status=2)
    people.expect_hung_up(shell)
    assert work.alive() == ["plain", "sudo"]


def test_a_broken_config_ends_no_sudo_within_a_login(people, work):
    people.policy(roles={"sudoer": {**OPERATOR, "services": ["sudo"], "useSession": "1h", "maxSession": "1s"}},
                  bindings=[STAFF, ADMINS])
    work.start("ssh")
    people.write(CONFIG, "bindings: [")
    people.age(1)
    people.refresh("--now", status=2)
    assert work.alive() == ["plain", "sudo"]


def test_an_expired_binding_does_not_count_for_the_last_max_session(people):
    shell = people.login()
    people.edit_record(shell.id, started=1000, unixGroups=[])
    people.policy(roles={"short": {**OPERATOR, "maxSession": "1s"}},
                  bindings=[{**STAFF, "until": "2020-01-01T00:00:00Z"}, {**STAFF, "roles": ["short"]}])
    people.refresh()
    people.write(CONFIG, "bindings: [")
    people.refresh("--now", status=2)
    people.expect_hung_up(shell)


@pytest.fixture
def directory(people):
    """Puts the NSS source "directory" first. Returns a function that makes it "slow", or makes it "hangs"."""
    install_nss_modules(people.box)
    before = people.box.read("/etc/nsswitch.conf")
    people.box.shell("sed -i -E 's/^(passwd|group):/& directory/' /etc/nsswitch.conf")
    yield lambda state: people.write(f"/run/directory-{state}", "")
    for file in people.box.path("/run").glob("directory-*"):
        file.unlink()
    people.write("/etc/nsswitch.conf", before)


def test_a_look_up_that_hangs_holds_up_nothing_else(people, work, directory, cluster):
    user = "system:serviceaccount:hang:a"
    old = cluster.forge("hang", "a", aud=[ISSUER_URL], iat=now(-7200), exp=now(3600))
    cluster.kubectl("-n", "hang", "create", "role", "renew", "--verb=create", "--resource=serviceaccounts/token")
    cluster.kubectl("-n", "hang", "create", "rolebinding", "renew", "--role=renew", f"--user={user}")
    cluster.make_reviewer(user)
    people.write("/etc/security/token", old, 0o600)
    dana, erin, alice = work.login("dana"), work.login("erin", groups=["staff", "leavers"]), work.login()
    prod = cluster.source(kubeconfig=cluster.kubeconfig({"tokenFile": "/etc/security/token"}), renewToken=True)
    people.policy(**OWN_ACCOUNT, clusters=[prod], deny=[{"from": "corp", "groups": ["leavers"]}],
                  bindings=[{"from": "corp", "users": ["corp:dana", "corp:erin"], "roles": ["operator"]}])
    directory("hangs")
    done = run(*product.launcher(sandbox=people.box), product.COMMAND, "refresh", "--metrics", "/run/host.prom",
               check=False)  # Sandbox.run would look up root's groups.
    assert done.returncode == 1 and "1 of 1 accounts were not looked up in time" in done.stderr
    assert people.running(dana.pid, erin.pid, alice.pid) == [True, False, False]
    assert people.box.path("/etc/security/token").read_text().strip() != old
    assert metrics.parse(people.box.path("/run/host.prom").read_text())["refresh_success"] == 0


def test_many_slow_look_ups_all_get_their_answer(people, directory):
    people.box.add_group("own")
    people.policy(**OWN_ACCOUNT)
    shell = people.key_login()
    people.su(shell, "alice", "deploy")
    [record] = people.box.path(RECORDS).iterdir()
    people.box.shell("for n in $(seq 120); do echo u$n:x:$((7000 + n)):100::/:/bin/sh; done >>/etc/passwd")
    for number in range(1, 121):
        record.with_name(f"{number}").write_text(record.read_text().replace(record.name, f"{number}").replace(
            "alice", f"u{number}").replace('"deploy"', f'"u{number}"'))
    record.unlink()
    directory("slow")
    assert people.refresh().count("ended (no-role)") == 120


@contextlib.contextmanager
def stuck_syslog(people):
    path = str(people.box.dir / "stuck")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon, contextlib.ExitStack() as writers:
        daemon.bind(path)
        for _ in range(100):  # One writer's own buffer is full before the daemon's queue is.
            writer = writers.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
            with contextlib.suppress(BlockingIOError):
                while True:
                    writer.sendto(b"x", path)
        people.box.shell(f"mv /dev/log /dev/log.good; ln -s {path} /dev/log")
        try:
            yield
        finally:
            people.box.shell(f"mv /dev/log.good /dev/log; rm {path}")


def test_a_syslog_that_does_not_read_holds_up_no_ending(people):
    shells = [people.login() for _ in range(3)]
    people.policy(deny=BAN)
    with stuck_syslog(people):
        printed = people.refresh()
    assert people.running(*(shell.pid for shell in shells)) == [False] * 3
    assert all(f"may have lost: session=ended id={shell.id} " in printed for shell in shells)


@contextlib.contextmanager
def full_run(people):
    people.box.shell("""mkdir -p /run/pam-k8s-oidc; cp -a /run/pam-k8s-oidc /run/copy
        mount -t tmpfs -o size=256k,mode=700 tmpfs /run/pam-k8s-oidc; cp -a /run/copy/. /run/pam-k8s-oidc
        chmod 700 /run/pam-k8s-oidc; rm -r /run/copy; ! cat /dev/zero >/run/pam-k8s-oidc/filler""")
    try:
        yield
    finally:
        people.box.shell("umount --lazy /run/pam-k8s-oidc")


@pytest.mark.parametrize("module", ["pam_k8s_oidc.so", "pam_removed.so"])
def test_the_example_refuses_only_a_token_login_that_it_cannot_record(people, module):
    people.session_lines((EXAMPLES / "pam.d/token-session").read_text().replace("pam_k8s_oidc.so", module))
    with full_run(people):
        if module == "pam_k8s_oidc.so":
            assert people.run("ssh", "deploy@bastion", "echo in", token=people.token()).stdout == ""
            assert "No space left" in people.events("failed")[0]["detail"]
        assert people.call("ssh", "-i", KEY, "deploy@bastion", "echo in").stdout == "in\n"
        by_password = people.ssh_answering(PASSWORD, *method("keyboard-interactive"), "ops@bastion", "echo in")
        assert by_password.stdout == "in\n"


def test_a_full_run_holds_up_no_ban(people):
    shell = people.login()
    with full_run(people):
        people.policy(deny=BAN)
        people.refresh()
        people.expect_ended(shell, "denied")


def test_on_a_full_run_the_five_minutes_count_from_the_limit(people):
    shell = people.login()
    people.edit_record(shell.id, started=1000)
    with full_run(people):
        for seconds in -1, -301:
            assert shell.run("echo here").endswith("here")
            people.policy(bindings=[{**STAFF, "until": time.strftime("%FT%TZ", time.gmtime(now(seconds)))}])
            assert "No space left" in people.refresh(status=1)
        assert len(people.events("will-end")) == 1
        people.expect_ended(shell, "until")


def test_a_refresh_between_rm_and_cp_ends_nothing(people):
    people.policy(bindings=[])
    people.write(f"{DROP_INS}/staff.yaml", to_yaml({"bindings": [STAFF]}))
    shell = people.login()
    people.box.shell(f"cp -r {DROP_INS} /run/new; rm -r {DROP_INS}; rm -f {RECORDS}/../tidied")
    refresh = people.start_command("refresh", "--sessions-only")
    wait_until(people.box.path(RECORDS).with_name("tidied").exists, "the first reading", interval=0.01)
    people.box.shell(f"cp -r /run/new {DROP_INS}; rm -r /run/new")
    assert refresh.communicate()[0] == "" and shell.run("echo here") == "here"


def test_a_terminal_in_a_container_is_not_taken_for_one_outside(people):
    people.sudoers("deploy ALL=(ALL) NOPASSWD: ALL")
    bob, alice = people.login("bob"), people.login()
    people.write("/home/deploy/container", f"""if 1:
        import os, time
        os.system("mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts; mount --bind /dev/pts/ptmx /dev/ptmx")
        while os.ttyname(terminal := os.openpty()[1]) != "{bob.run('tty')}":
            pass
        if os.fork() == 0:
            os.setsid()
            os.open(os.ttyname(terminal), os.O_RDWR)
            print("ready", flush=True)
        time.sleep(600)""")
    alice.child.sendline("sudo unshare --mount /usr/bin/python3 container")
    alice.child.expect("ready")
    people.command("sessions", "end", "--user", "corp:alice")
    bob.run("true")
    assert "pam_k8s_oidc" not in bob.child.before


@pytest.mark.parametrize("change, event, options", [
    ({"deny": BAN}, "ended", []), ({"bindings": []}, "ended", []), ({"limit": "1s"}, "will-end", []),
    ({"limit": "1s"}, "hung-up", ["--now"])])
def test_runs_side_by_side_announce_an_ending_once(people, work, change, event, options):
    shell = work.login()
    work.policy(**change)
    people.age(1)
    runs = [people.start_command("refresh", "--sessions-only", *options) for _ in range(4)]
    printed = "".join(one.communicate()[0] for one in runs)
    assert [one.returncode for one in runs] == [0] * 4 and len(people.events(event)) == 1
    assert printed.count(shell.id) == (event != "will-end")
    if event == "will-end":
        shell.child.sendline("exit")
    assert shell.last_words().count("pam_k8s_oidc: ") == 1
