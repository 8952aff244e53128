"""The NSS module, its file, and what `check` says about both."""

import re
import signal

import pytest

from support.bastion import CONFIG, KEY, PASSWORD, method
from support.newcomers import (ANY_NAME_KEY, NSS_MODULE, TEMPLATE, admit_every_account, configure_accounts,
                               explain_login, gid_in, nsswitch, ssh_as, traces_of, try_command, uid_of)
from support.system import need_program, run, wait_until
from support.tokens import ABSENT, parts

pytest_plugins = ["support.newcomers"]

OTHER = "/etc/security/other.yaml"


def look_up(site, name="alice", program="sshd", user="root", mode="755"):
    """What getent finds when it has this name."""
    site.box.run("install", "-D", "-m", mode, need_program("getent", "libc-bin"), f"/run/bin/{program}")
    return site.call(f"/run/bin/{program}", "passwd", "--", name, user=user).stdout.strip()


def by_key(site, name, host="people"):
    return site.call("ssh", "-i", KEY, *method("publickey"), f"{name}@{host}", "id -un")


def test_it_links_only_libc():
    dynamic = run(need_program("readelf", "binutils"), "--dynamic", NSS_MODULE).stdout
    assert re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) == ["libc.so.6"]


def test_it_answers_only_roots_sshd_and_only_for_new_names(site, first_files):
    for program in "sshd", "sshd-session":
        assert look_up(site, program=program) == f"alice:!:{uid_of('alice')}:{gid_in(first_files)}::/home/alice:/bin/sh"
    assert look_up(site, program="su") == look_up(site, program="sshd2") == ""
    assert look_up(site, user="client", mode="4755") == ""
    for name in "postgres", "shared", "Alice", "-r", "a:b", "a/b", "a" * 33, str(uid_of("alice")):
        assert look_up(site, name) == "", name
    assert look_up(site, "remote").startswith("remote:*:50000:")


@pytest.mark.parametrize("script", ["rm", "chown client", "chmod g+w", "truncate -s -1"])
def test_it_answers_only_while_a_whole_file_of_roots_asks(site, script):
    site.box.shell(f"{script} {TEMPLATE}")
    assert look_up(site) == ""


def test_no_key_opens_a_provisional_account(site):
    sshd = site.sshd("without-pam", ANY_NAME_KEY)
    config = sshd.known_hosts.with_name("config")
    config.write_text(config.read_text().replace("UsePAM yes", "UsePAM no"))
    sshd.process.send_signal(signal.SIGHUP)
    wait_until(lambda: site.log().count(f"listening on 127.0.0.1 port {sshd.port}") == 2, "sshd to start again")
    assert by_key(site, "deploy").stdout == by_key(site, "deploy", "without-pam").stdout == "deploy\n"
    assert by_key(site, "alice", "without-pam").returncode == 255 and "account is locked" in site.log()
    assert by_key(site, "alice").returncode == 255 and "denied for user alice by PAM account" in site.log()
    admit_every_account(site)
    assert by_key(site, "alice").returncode == 255 and "new_account=stopped account=alice" in site.log()
    assert traces_of(site, "alice") == []


@pytest.mark.parametrize("by", ["password", "keyboard-interactive"])
def test_no_password_opens_a_provisional_account(site, by):
    """Not even that of an old line in shadow."""
    site.box.shell("sed -n s/^ops:/alice:/p /etc/shadow >/run/line; cat /run/line >>/etc/shadow")
    assert ssh_as(site, "ops", by=by, token=PASSWORD).stdout == "ops\n"
    done = ssh_as(site, "alice", by=by, token=PASSWORD)
    assert (done.returncode, done.stdout) == (255, "")
    # A newer pam_unix checks the password in another program, which gets no provisional entry.
    assert re.search("new_account=stopped account=alice|authentication failure.* user=alice", site.log())


def test_the_session_line_guards_a_stack_that_never_reaches_the_module(site):
    site.stack("auth sufficient pam_unix.so", "auth required pam_k8s_oidc.so", "session optional pam_k8s_oidc.so")
    admit_every_account(site)
    assert by_key(site, "deploy").stdout == "deploy\n"
    assert by_key(site, "alice").stdout == "" and "new_account=stopped account=alice" in site.log()


def test_check_warns_of_a_line_that_never_reaches_the_nss_module(site):
    nsswitch(site, "files [NOTFOUND=return] k8s_oidc")
    assert "has [NOTFOUND=return]" in try_command(site, "check").stdout


def test_a_file_that_is_out_of_date_gives_no_session_the_wrong_ids(site):
    admit_every_account(site)
    configure_accounts(site, own={"uidRange": [70000, 70999]}, refresh=False,
                       roles={"operator": {"services": ["sshd"], "ownAccount": True, "accounts": ["listed"]}})
    for name in "alice", "listed":
        assert ssh_as(site, name).returncode == 255 and f"new_account=stopped account={name}" in site.log()
    assert ssh_as(site, "alice", "id -u").stdout == f"{uid_of('alice', 70000, 70999)}\n"


def test_a_stranger_cannot_tell_which_names_exist(site):
    def seen(name):
        site.write("/home/client/askpass", f'#!/bin/sh\necho "asked: $1" >&2\necho {part}\n', 0o755)
        done = site.call("ssh", "-o", "NumberOfPasswordPrompts=1", *method("keyboard-interactive"), f"{name}@people",
                         env={"SSH_ASKPASS": "/home/client/askpass", "SSH_ASKPASS_REQUIRE": "force"})
        return done.stderr.replace(f"{name}@", "NAME@")

    part = parts(site.issuer.token_of_size(1100))[0]
    site.stack("auth [success=done cred_insufficient=ignore default=die] pam_k8s_oidc.so",
               "auth required pam_unix.so nodelay")
    assert "Token part 2/3" in seen("ghost") == seen("ops")
    assert "Token part" not in seen("postgres") == seen("daemon")
    nsswitch(site, "files")
    assert "Token part" not in seen("ghost") == seen("ops")


def test_refresh_removes_the_file_when_create_is_off_or_cannot_work(site):
    configure_accounts(site, own={"create": ABSENT})
    assert look_up(site) == ""
    for own, words in [({"memberOf": "nobody-has-this"}, "does not exist"), ({"memberOf": "root"}, "root's group"),
                       ({"shell": "/bin/missing"}, "/bin/missing is missing")]:
        configure_accounts(site)
        configure_accounts(site, own=own, refresh=False)
        done = try_command(site, "refresh")
        assert done.returncode == 1 and words in done.stderr and look_up(site) == ""
        assert words in try_command(site, "check").stdout and explain_login(site, "alice")["reason"] == "config"


def test_refresh_leaves_what_another_config_asked_for(site):
    written, wanting = site.box.read(TEMPLATE), site.box.read(CONFIG)
    site.write(OTHER, wanting.replace("create: true", "create: false"))
    assert try_command(site, "refresh", "--config", OTHER).returncode == 0
    assert "new-accounts" not in try_command(site, "refresh", user="client").stderr
    site.write(OTHER, wanting)
    for text in wanting, "version: [\n":
        site.write(CONFIG, text)
        done = try_command(site, "refresh", "--config", OTHER)
        assert done.returncode == 1 and f"{CONFIG} has it" in done.stderr
    assert site.box.read(TEMPLATE) == written
    site.box.path(CONFIG).unlink()
    assert try_command(site, "refresh", "--config", OTHER).returncode == 0 and OTHER in site.box.read(TEMPLATE)


def test_check_says_what_keeps_first_logins_from_working(site):
    def warnings():
        done = try_command(site, "check")
        assert done.returncode == 0, done.stderr
        return "".join(re.findall(r"warning: .*(?:first login|nsswitch).*", done.stdout))

    assert warnings() == ""
    for line, words in [("files # k8s_oidc", "/etc/nsswitch.conf lacks k8s_oidc"), ("k8s_oidc files", "is not last")]:
        nsswitch(site, line)
        assert words in warnings()
    site.write("/run/nscd/socket", "")
    configure_accounts(site, own={"shell": "/bin/bash"}, refresh=False)
    assert "enable-cache passwd no" in warnings() and "out of date" in warnings()
    site.write("/etc/nscd.conf", "\tenable-cache\t\tpasswd\t\tyes\n")
    assert "nscd" in warnings()
    site.write("/etc/nscd.conf", "# enable-cache passwd yes\nenable-cache passwd no\nenable-cache group yes\n")
    assert "nscd" not in warnings()


def test_it_hides_no_account_of_a_source_that_was_added_after_it(site):
    nsswitch(site, "files k8s_oidc directory")
    assert look_up(site, "remote").startswith("remote:*:50000:") and look_up(site) == ""
    nsswitch(site, "files directory k8s_oidc [NOTFOUND=return] # sss")
    assert look_up(site).startswith("alice:")
