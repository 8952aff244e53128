"""enable and disable without systemd, under a real sshd, sudo and sudo-rs. test_people_guide.py has a booted host."""

import json
import re

import pytest

from support import product
from support.bastion import CONFIG, EXAMPLES, KEY, PASSWORD, Bastion
from support.guide import block, install_authselect, install_sudo_rs
from support.plain import (SRE, be_rhel, by_key, by_password, by_token, enable_refuses, give_key, login_files,
                           make_plain, restore, sudo_by_password, write_policy)
from support.sandbox import Sandbox
from support.tokens import parts

OWN_SETTINGS = "/etc/ssh/sshd_config.d/50-own.conf"
KEYS_BLOCK = "/etc/ssh/sshd_config.d/00-pam-k8s-oidc-keys.conf"
SUDO = "--sudo", "host-admins"


@pytest.fixture(scope="module")
def shared_plain(new_dir, ca):
    root = Sandbox(new_dir("root"), overlays=True, shared=[product.PREFIX, EXAMPLES])
    try:
        made = Bastion(root, ca)
        make_plain(made)
        yield made
        made.server.stop()
    finally:
        root.stop()


@pytest.fixture
def plain(shared_plain):
    return restore(shared_plain)


@pytest.mark.parametrize("layout", ["Debian", "authselect"])
@pytest.mark.parametrize("setting, options, stay_on", [
    ("PasswordAuthentication yes", [], True), ("PasswordAuthentication no", [], False),
    ("PasswordAuthentication no\nKbdInteractiveAuthentication yes", [], True),
    ("PasswordAuthentication yes", ["--no-passwords"], False)], ids=["on", "off", "interactive", "turned off"])
def test_enable_and_disable(plain, layout, setting, options, stay_on):
    if layout == "authselect":
        be_rhel(plain)
    plain.write(OWN_SETTINGS, setting + "\n")
    before, had_passwords = login_files(plain), by_password(plain)
    diff = plain.command("enable", "--dry-run", *SUDO, *options)
    assert "$ groupadd -- host-admins" in diff and "+++ /etc/pam.d/sshd" in diff and login_files(plain) == before

    said = plain.command("enable", *SUDO, *options)
    assert "Left to do: reload sshd" in said and "pam-k8s-oidc refresh --sessions-only" in said
    assert all(line in login_files(plain) for line in re.findall(r"(?m)^\+(?!\+\+)(.*)", diff))
    assert re.search(r"pam_loginuid.so\nsession .*pam_k8s_oidc.so", plain.box.read("/etc/pam.d/sshd"))
    assert (by_key(plain, "ops"), by_password(plain), sudo_by_password(plain, "ops")) == (True, stay_on, True)
    assert by_token(plain, "alice", "sudo -n id -un; sudo -i id -un") == "root\nroot"
    assert by_token(plain, "bob", "id -un; sudo -n id", "engineer") == "bob"

    enabled = login_files(plain)
    assert "Nothing to change" in plain.command("enable") and login_files(plain) == enabled
    if "run disable again" in plain.command("disable"):
        assert not had_passwords and not by_password(plain)
        plain.command("disable")
    assert login_files(plain) == before and by_password(plain) == had_passwords


def test_a_run_after_a_change_adds_what_is_new(plain):
    plain.box.add_user("build")
    plain.command("enable", *SUDO)
    plain.box.shell("sed -i '/^auth/s/oidc.so/& debug/' /etc/pam.d/sshd")
    write_policy(plain, "staff", ci={"services": ["sshd"], "accounts": ["build", "runner"], "unixGroups": ["builders"]},
                 db={"services": ["postgresql"], "accounts": ["reader"]},
                 admin={"services": ["sudo"], "accounts": ["ops"]})
    assert by_token(plain, "build", role="ci") == ""
    [line] = plain.decisions()
    assert line["reason"] == "config" and "run pam-k8s-oidc enable again" in line["detail"]
    assert "the account build in sso-shared" in plain.command("check")

    plain.write(OWN_SETTINGS, "PasswordAuthentication no\n")
    plain.command("enable")
    assert [by_token(plain, name, "id -Gn", "ci") for name in ("build", "runner")] == [
        "build sso-shared builders", "sso-shared builders"]
    assert by_token(plain, "carol", "id -gn") == "staff" and by_key(plain, "ops") and not by_password(plain)
    assert "Match Group sso-shared,sso-users,staff\n" in plain.box.read(KEYS_BLOCK)
    assert " debug " in plain.box.read("/etc/pam.d/sshd") and "reader" not in plain.box.read("/etc/passwd")


@pytest.mark.parametrize("script, words", [
    (f"printf 'Match User ops\\n PasswordAuthentication=no\\n' >{OWN_SETTINGS}", '"Match User ops" in'),
    ("printf 'Match Address 10.0.0.0/8\\n challengeresponseauthentication yes\\n' >>/etc/ssh/sshd_config", "differs"),
    (f"echo UsePAM no >{OWN_SETTINGS}", "UsePAM is off"),
    (f"printf 'Match User x\\n AuthenticationMethods publickey,password\\n' >{OWN_SETTINGS}", "AuthenticationMethods"),
    ("sed -i /^Include/d /etc/ssh/sshd_config", "make this its first line"),
    ("sed -i '1i KbdInteractiveAuthentication no' /etc/ssh/sshd_config", "move that line down"),
    ("printf 'Match User x\\n AuthorizedKeysFile k\\n' >/etc/ssh/sshd_config.d/00-a.conf", "before ours could"),
    ("echo auth required pam_google_authenticator.so >>/etc/pam.d/sshd", "pam_google_authenticator.so, which is not"),
    ("printf -- '-auth \\\\\\n [default=die] /lib/pam_duo.so\\n' >>/etc/pam.d/common-auth", "common-auth has an auth"),
    ("echo auth required pam_krb5.so >>/etc/pam.d/sudo-i", "pam_krb5.so"),
    ("sed -i '1i auth required pam_deny.so' /etc/pam.d/common-auth", "pam_deny.so"),
    ("sed -i 's/^@include common-auth/auth required pam_unix.so/' /etc/pam.d/sshd", "is not the distribution's"),
    (f"install -D -o deploy {KEY}.pub /home/deploy/.ssh/authorized_keys2", "/home/deploy/.ssh/authorized_keys2 would"),
    ("groupadd sso-users; usermod --gid sso-users ops", "/home/ops/.ssh/authorized_keys would"),
    ("groupadd host-admins; gpasswd --add client host-admins", "would get root without a role"),
    ("groupadd -U client host-admins; echo '%host-admins ALL=(nobody) ALL' >>/etc/sudoers", "without a role"),
    ("echo Defaults timestamp_timeout=15 >>/etc/sudoers", "would outlive the role"),
    ("echo Defaults:deploy timestamp_timeout = 15 >>/etc/sudoers", "would outlive the role"),
    ("echo Defaults:ops, nobody-yet timestamp_timeout=15 >>/etc/sudoers", "would outlive the role"),
    ("printf 'User_Alias A = %%sso-shared\\nDefaults:A timestamp_timeout=9\\n' >>/etc/sudoers", "would outlive"),
    ("sed -i '1i Defaults!/usr/bin/id timestamp_timeout=15' /etc/sudoers", "would outlive the role; remove it"),
    ("sed -i '1i auth requisite pam_k8s_oidc.so' /etc/pam.d/common-auth", "pam_k8s_oidc.so, which is not"),
    ("sed -i '1i auth requisite pam_k8s_oidc.so' /etc/pam.d/sshd", "pam_k8s_oidc.so, which is not"),
    ("echo 'auth [success=ok default=die] pam_krb5.so' >>/etc/pam.d/sshd", "pam_krb5.so"),
    ("echo 'auth required pam_succeed_if.so uid >= 1000 user ingroup a' >>/etc/pam.d/sshd", "pam_succeed_if.so"),
    ("sed -i /includedir/d /etc/sudoers", "make this its last line")])
def test_it_refuses_and_prints_the_lines(plain, script, words):
    plain.box.shell(script)
    said = enable_refuses(plain, *SUDO)
    assert words in said and re.search(r"(?m)^\+#?auth .*pam_k8s_oidc.so", said)
    assert "might skip it" not in said or "+#auth [success=N " in said


def test_the_lines_for_an_unknown_stack_open_nothing_as_they_stand(plain):
    install_sudo_rs(plain.box)
    plain.write(OWN_SETTINGS, "PasswordAuthentication no\n")
    edit = "echo 'auth optional pam_echo.so' >>/etc/pam.d/common-auth"
    plain.box.shell(edit)
    said = enable_refuses(plain, *SUDO)
    assert "\n+#KbdInteractiveAuthentication yes\n" in said and "\n+#%sso-shared,%sso-users ALL=" in said

    plain.box.shell("sed -i /pam_echo/d /etc/pam.d/common-auth")
    plain.command("enable", *SUDO)
    plain.box.shell(edit)
    assert not re.search(r"(?m)^-(?!--)", enable_refuses(plain, "--no-passwords"))

    follow_old_guides(restore(plain), "Debian", "token-sudo")
    plain.box.shell(edit.replace("common-auth", "sudo"))
    assert "+++ /dev/null" not in enable_refuses(plain, *SUDO)


@pytest.mark.parametrize("line", ["Defaults timestamp_timeout = 0, use_pty", "Defaults:ops timestamp_timeout=15"])
def test_a_harmless_timestamp_may_come_last(plain, line):
    plain.box.shell(f"echo {line} >>/etc/sudoers; sed -i '1i Defaults>root timestamp_timeout=15' /etc/sudoers")
    assert "sudo gives root to" in plain.command("enable", *SUDO)


@pytest.mark.parametrize("setting, options, script", [
    ("no", [], f"echo KbdInteractiveAuthentication yes >>{OWN_SETTINGS}"),
    ("no", [], "cp /run/saved/etc/pam.d/sshd /etc/pam.d"),
    ("no", [], f"cp /run/saved/etc/pam.d/sshd /etc/pam.d; echo KbdInteractiveAuthentication yes >>{OWN_SETTINGS}"),
    ("yes", ["--no-passwords"], "cp /run/saved/etc/pam.d/sshd /etc/pam.d"),
    ("yes", [], r"sed -i '/^auth/s/\[.*\]/[success=done ignore=ignore default=die]/' /etc/pam.d/sshd")])
def test_a_second_run_keeps_passwords_off(plain, setting, options, script):
    plain.write(OWN_SETTINGS, f"PasswordAuthentication {setting}\n")
    plain.command("enable", *options)
    plain.box.shell(script)
    assert "and no passwords" in plain.command("enable")
    assert not by_password(plain) and by_token(plain, "deploy") == "deploy"


def test_a_run_that_stopped_while_it_turned_passwords_on_is_finished(plain):
    plain.write(OWN_SETTINGS, "PasswordAuthentication no\n")
    plain.command("enable")
    plain.write(OWN_SETTINGS, "PasswordAuthentication yes\n")
    before = {path: plain.box.read(path) for path in ("/etc/pam.d/sshd", KEYS_BLOCK.replace("-keys", ""))}
    _, last = re.findall(r"(?m)^write (.*)", plain.command("enable"))
    plain.write(last, before[last])
    assert "This turns passwords on" in plain.command("enable") and by_password(plain)


def test_a_second_run_widens_no_edited_line(plain):
    plain.command("enable", *SUDO)
    plain.box.shell("sed -i '/^auth/s/use_session/& require_group=ops/' /etc/pam.d/sudo")
    assert "Nothing to change" in plain.command("enable")
    plain.box.shell("sed -i '/^auth/s/success=done/success=ok/' /etc/pam.d/sshd")
    assert "might skip it" in enable_refuses(plain)


def test_it_takes_over_from_pam_auth_update(plain):
    control = "[success=2 cred_insufficient=ignore ignore=ignore module_unknown=ignore default=die]"
    plain.box.shell(f"sed -i '1i auth {control} {product.MODULE}' /etc/pam.d/common-auth")
    plain.command("enable")
    assert by_token(plain, "deploy") == "deploy" and by_password(plain)


def test_the_manuals_stack_keeps_a_second_factor(plain):
    plain.command("enable")
    stack = re.sub(r"(?m)^(auth|@include common-auth).*\n", "", plain.box.read("/etc/pam.d/sshd"))
    for factor, passes in ("pam_permit.so", True), ("pam_succeed_if.so user = nobody", False):
        lines = block("auth substack", "module", "text").replace("pam_google_authenticator.so", factor)
        plain.write("/etc/pam.d/sshd", lines + stack)
        assert (by_token(plain, "deploy") == "deploy", by_password(plain)) == (passes, passes)


def test_passwords_follow_sshds_setting_unless_they_were_turned_off(plain):
    def after(setting, *options):
        plain.write(OWN_SETTINGS, f"PasswordAuthentication {setting}\n")
        checked = plain.command("check")
        plain.command("enable", *options)
        return by_password(plain), "passwords, which it still takes" in checked

    assert [after("yes"), after("no"), after("yes"), after("yes", "--no-passwords"), after("yes")] == [
        (True, False), (False, True), (True, False), (False, False), (False, False)]


def test_without_systemd_the_old_stack_waits_for_the_reload(plain):
    plain.write(OWN_SETTINGS, "PasswordAuthentication no\n")
    plain.command("enable", *SUDO)
    plain.write("/run/sshd.pid", "1\n")
    for _ in range(2):
        assert "run disable again" in plain.command("disable") and "k8s_oidc" in plain.box.read("/etc/pam.d/sshd")
    plain.write("/run/sshd.pid", "1\n")  # as sshd does when it reloads
    plain.command("disable")
    assert "k8s_oidc" not in plain.box.read("/etc/pam.d/sshd")


def test_without_a_pid_file_the_administrator_confirms_the_reload(plain):
    plain.write(OWN_SETTINGS, "PasswordAuthentication no\nPidFile none\n")
    plain.command("enable")
    for _ in range(2):
        path = re.search(r"Then remove (\S+) and run disable again", plain.command("disable"))[1]
        assert "k8s_oidc" in plain.box.read("/etc/pam.d/sshd")
    plain.box.shell(f"rm {path}")
    plain.command("disable")
    assert "k8s_oidc" not in plain.box.read("/etc/pam.d/sshd")


def test_a_typo_in_sshds_settings_holds_up_only_sshds_part(plain):
    plain.command("enable", "--no-passwords", *SUDO)
    plain.write(OWN_SETTINGS, "Prot 22\n")
    assert "takes no passwords" in plain.command("disable", status=1)
    assert "k8s_oidc" not in plain.box.read("/etc/pam.d/sudo") + plain.box.read("/etc/nsswitch.conf")


def test_a_sudo_that_takes_only_tokens_stays_so(plain):
    plain.box.shell(f"cp {EXAMPLES}/pam.d/token-only /etc/pam.d; sed -i s/common-auth/token-only/ /etc/pam.d/sudo")
    plain.command("enable", *SUDO)
    assert not sudo_by_password(plain, "ops") and by_token(plain, "deploy", "sudo -n id -un") == "root"


@pytest.mark.parametrize("script, words", [
    (f"echo 'deny: [users: []]' >>{CONFIG}", "check fails"), (f"echo typo: 1 >>{CONFIG}", "unknown key"),
    (f"echo Prot 22 >{OWN_SETTINGS}", "Bad configuration option"), ("echo typo >>/etc/sudoers", "syntax error"),
    (f"sed -i s/host-admins/admins/ {CONFIG}", "no role has host-admins"),
    (f"sed -i 's/sso-users/\"a ALL\"/' {CONFIG}", "is not one"), (f"sed -i s/deploy/jenkins/ {CONFIG}", "well-known")])
def test_it_checks_first(plain, script, words):
    plain.box.shell(script)
    assert words in enable_refuses(plain, *SUDO)


def test_the_advice_of_a_refusal_works(plain):
    plain.write(OWN_SETTINGS, "PasswordAuthentication no\nMatch User ops\n PasswordAuthentication yes\n")
    give_key(plain, "deploy")
    enable_refuses(plain, "--no-passwords")
    give_key(plain, "deploy", "/etc/ssh/authorized_keys/deploy")
    plain.command("enable", "--no-passwords")
    assert by_key(plain, "deploy") and not by_password(plain)
    assert "only root" in plain.command("disable", status=2, user="client")


def test_disable_keeps_later_edits_and_wakes_no_planted_key(plain):
    stack = plain.box.read("/etc/pam.d/sshd")
    plain.command("enable")
    by_token(plain, "eve", f"mkdir .ssh; echo '{plain.box.read(KEY + '.pub').strip()}' >.ssh/authorized_keys; mkfifo "
             ".ssh/authorized_keys2")
    give_key(plain, "deploy", "/etc/ssh/authorized_keys/deploy")
    plain.box.shell("echo 'session optional pam_umask.so' >>/etc/pam.d/sshd\n"
                    "sed -i '/^passwd/s/$/ sss/' /etc/nsswitch.conf")
    homes = plain.box.shell("find /home -printf '%p %C@\\n'").stdout

    said = plain.command("disable")
    assert "  /home/eve/.ssh/authorized_keys\n" in said and "  /etc/ssh/authorized_keys/deploy\n" in said
    assert plain.box.shell("find /home -printf '%p %C@\\n'").stdout == homes
    assert (by_key(plain, "eve"), by_key(plain, "deploy"), by_token(plain, "deploy")) == (False, True, "")
    assert plain.box.read("/etc/pam.d/sshd") == stack + "session optional pam_umask.so\n"
    assert re.search(r"(?m)^passwd:(?!.*k8s_oidc).* sss$", plain.box.read("/etc/nsswitch.conf"))

    plain.box.shell("rm /home/eve/.ssh/authorized_keys")
    give_key(plain, "deploy")
    plain.command("disable")
    assert not plain.box.path(KEYS_BLOCK).exists() and by_key(plain, "deploy")


def follow_old_guides(plain, layout, rules):
    """What the commands of 0.2.0's People guide left, with browser sign-in."""
    plain.box.shell(f"""
        groupadd sso-users; groupadd sso-shared; groupadd host-admins; usermod -aG sso-shared deploy
        sed -i '/^passwd:/s/$/ k8s_oidc/' /etc/nsswitch.conf
        cp {EXAMPLES}/sshd_config.d/10-token.conf /etc/ssh/sshd_config.d/
        install -m 440 {EXAMPLES}/sudoers.d/{rules} /etc/sudoers.d/; cd /etc/pam.d
        sed '/^auth/s/oidc.so/& device=corp/' {EXAMPLES}/pam.d/token-only >token-only
        cp {EXAMPLES}/pam.d/token-sudo .; echo 'session  optional  pam_k8s_oidc.so' >token-session""" + {"Debian": """
        sed -i 's/^@include common-auth$/@include token-only/' sshd
        sed -i 's/^@include common-auth$/@include token-sudo/' sudo sudo-i
        sed -i '/^@include common-session/a @include token-session' sshd sudo sudo-i""", "authselect": r"""
        mv token-only token
        sed -i -E -e 's/^(auth +substack +)password-auth/\1token/' \
            -e '/loginuid/a session optional pam_k8s_oidc.so' sshd
        sed -i -e "/^auth/i $(grep ^auth token-sudo)" -e '/^session/a session optional pam_k8s_oidc.so' sudo
        rm token-sudo token-session"""}[layout])


@pytest.mark.parametrize("layout, rules", [("Debian", "token-sudo"), ("Debian", "token-sudo-rs"),
                                           ("authselect", "token-sudo")])
def test_it_takes_over_from_the_guides_of_0_2_0(plain, layout, rules):
    if layout == "authselect":
        be_rhel(plain)
    if rules.endswith("rs"):
        install_sudo_rs(plain.box)
    stock = login_files(plain)
    follow_old_guides(plain, layout, rules)
    give_key(plain, "deploy")  # It was planted, and does not work.
    assert by_token(plain, "deploy", "sudo id -un") == "root" and not by_password(plain)
    assert "with --sudo GROUP" in plain.command("check")

    plain.command("enable", *SUDO)
    assert by_token(plain, "deploy", "sudo id -un") == "root" and not by_password(plain) and not by_key(plain, "deploy")
    assert "device=corp" in plain.box.read("/etc/pam.d/sshd") and "enable would" not in plain.command("check")

    plain.box.shell("rm -r /home/deploy/.ssh")
    assert "/etc/pam.d/token" in plain.command("disable")
    plain.box.shell("rm /etc/pam.d/token*")
    assert login_files(plain) == stock


@pytest.mark.parametrize("script, words", [
    ("sed -i '1i MaxAuthTries 2' /etc/ssh/sshd_config.d/10-token.conf", "a line of your own"),
    ("echo 'deploy ALL=NOPASSWD: /bin/id' >>/etc/sudoers.d/token-sudo", "another line"),
    ("echo Defaults:%sso-users log_output >>/etc/sudoers.d/token-sudo", "another line"),
    ("echo session optional pam_tty_audit.so >>/etc/pam.d/token-session", "a line of your own"),
    (f"sed -i s/token-only/token-sudo/ /etc/pam.d/sshd; echo PasswordAuthentication no >{OWN_SETTINGS}", "work today"),
    ("echo @include common-auth >>/etc/pam.d/token-only", "might skip it"),
    ("sed -i '/^@include token-only/a auth required pam_unix.so' /etc/pam.d/sshd", "might skip it"),
    ("echo auth required pam_oath.so >>/etc/pam.d/token-only", "pam_oath.so"),
    ("sed -i 's|device=corp|config=/etc/other.yaml|' /etc/pam.d/token-only", "--config /etc/other.yaml"),
    (f"printf 'PasswordAuthentication no\\nKbdInteractiveAuthentication yes\\n' >{OWN_SETTINGS}", "only the stack")])
def test_taking_over_loses_no_edit(plain, script, words):
    follow_old_guides(plain, "Debian", "token-sudo")
    plain.box.shell(script)
    assert words in enable_refuses(plain, *SUDO)


@pytest.mark.parametrize("is_rs", [False, True], ids=["sudo", "sudo-rs"])
def test_sudo_needs_the_role_each_time(plain, is_rs):
    if is_rs:
        install_sudo_rs(plain.box)
    plain.box.add_user("bob", ["sso-users"], PASSWORD)
    plain.write("/etc/sudoers.d/own", "Defaults timestamp_timeout=15\ndeploy ALL=NOPASSWD: /usr/bin/id\n", 0o440)
    plain.command("enable", *SUDO)
    assert (sudo_by_password(plain, "bob"), sudo_by_password(plain, "ops")) == (False, True)
    assert plain.call("sudo", "-n", "id", "-un", user="deploy").stdout == "root\n"
    assert by_token(plain, "bob", f"echo {PASSWORD} | sudo -S id -un", "engineer") == ""

    write_policy(plain, later={"services": ["sshd", "sudo"], "ownAccount": True, "useSession": "1h"})
    assert by_token(plain, "bob", "id -un; sudo -n id -un", "later") == "bob"

    write_policy(plain, sre={**SRE, "useSession": "1s"})
    plain.write("/run/parts", "\n".join(parts(plain.issuer.token(sub="bob", groups=["sre"]))) + "\n")
    assert by_token(plain, "bob", "sleep 1.1; sudo -S id -un </run/parts; sleep 1.1; sudo -n id -un") == "root"


@pytest.mark.parametrize("script, roles, words", [
    ("", {"logs": {"services": ["sudo"], "accounts": ["deploy"]}}, 'the role "logs" would give root'),
    ("groupadd sso-users; usermod -aG sso-users ops; rm -r /home/ops/.ssh", {}, "ops would lose the sudo"),
    ("echo '%adm ALL=ALL' >>/etc/sudoers; usermod -aG adm -p x deploy", {}, "deploy would lose"),
    ("sed -i '1i deploy ALL=NOPASSWD: ALL' /etc/sudoers", {}, "deploy would lose")])
def test_what_only_sudo_rs_cannot_do(plain, script, roles, words):
    plain.box.shell(script)
    write_policy(plain, **roles)
    plain.command("enable", "--dry-run", *SUDO)
    install_sudo_rs(plain.box)
    assert words in enable_refuses(plain, *SUDO)


def test_sudo_rs_takes_no_group_with_a_member_that_tokens_open(plain):
    install_sudo_rs(plain.box)
    plain.box.shell("groupadd -U client host-admins")
    plain.command("enable", *SUDO)
    plain.box.add_user("bob", ["sso-users", "host-admins"])
    assert "would get root without a role" in enable_refuses(plain)


def test_the_group_for_sudo_rs_does_not_stay_for_sudo(plain):
    install_sudo_rs(plain.box)
    plain.command("enable", *SUDO)
    plain.box.shell("rm /usr/local/bin/sudo")
    write_policy(plain, sre={**SRE, "unixGroups": ["admins"]})
    plain.command("enable", "--sudo", "admins")
    assert by_token(plain, "deploy", "sudo -n id -un") == "root"


@pytest.mark.parametrize("version, knows", [("Sudo version 1.9.9", False), ("Sudo version 1.9.10", True),
                                            ("Sudo version 1.9.5p2", False), ("sudo-rs 0.2.8", False),
                                            ("sudo-rs 0.2.9", True), ("sudo-rs 0.2.15", True)])
def test_each_sudo_gets_only_the_settings_that_it_knows(plain, version, knows):
    plain.box.write("/usr/local/bin/sudo", f"#!/bin/sh\necho {version}\n", 0o755)
    assert ("noninteractive_auth" in plain.command("enable", "--dry-run", *SUDO)) == knows


@pytest.mark.parametrize("profile, is_edited", [("sssd", False), ("custom/site", False), ("local", True)])
def test_under_authselect_a_copy_of_the_profile_gets_the_source(plain, profile, is_edited):
    def current():
        return plain.box.shell("authselect check >/dev/null; authselect current --raw").stdout.split()

    be_rhel(plain)
    install_authselect(plain.box)
    plain.box.shell("authselect create-profile site --base-on winbind\n"
                    f"authselect select {profile} with-faillock with-pam-u2f-2fa --force --nobackup")
    assert "pam_u2f.so" in enable_refuses(plain)
    plain.box.run("authselect", "disable-feature", "with-pam-u2f-2fa")
    before = login_files(plain)
    plain.command("enable", *SUDO)
    assert current() == ["custom/k8s-oidc", "with-faillock"] and "Nothing to change" in plain.command("enable")
    assert by_token(plain, "alice", "sudo -n id -un") == "root" and by_password(plain)

    if is_edited:
        plain.box.shell("echo 'aliases: files' >>/etc/authselect/custom/k8s-oidc/nsswitch.conf")
    plain.command("disable")
    assert current() == ["custom/k8s-oidc" if is_edited else profile, "with-faillock"]
    assert plain.box.path("/etc/authselect/custom/k8s-oidc").exists() == is_edited
    assert set(login_files(plain).splitlines()) ^ set(before.splitlines()) <= {"nsswitch.conf:aliases: files"}


@pytest.mark.parametrize("script, line", [
    ("", "takes tokens and records sessions."),
    ("sed -i /^session.*k8s_oidc/d /etc/pam.d/sshd", "takes tokens and records no sessions. enable would mend: the"),
    ("sed -i -e '/^session.*loginuid/{h;d}' -e '$G' /etc/pam.d/sshd", "no sessions, since the session line belongs"),
    ("rm /etc/ssh/sshd_config.d/00-pam-k8s-oidc.conf", "takes no tokens and records no sessions, since KbdInteractive"),
    ("sed -i 's/ k8s_oidc/& sss/' /etc/nsswitch.conf", "enable would mend: first logins."),
    (f"echo AllowUsers ops >{OWN_SETTINGS}", 'sessions. But "allowusers ops" in'),
    (f"printf 'Match User a\\n KbdInteractiveAuthentication no\\n' >{OWN_SETTINGS}", "which most tokens need"),
    (f"sed -i s/deploy/root/ {CONFIG}", "PermitRootLogin lets no token open it"),
    ("echo auth required pam_oath.so >>/etc/pam.d/sshd", "enable would stop, because /etc/pam.d/sshd has an auth")])
def test_check_reads_the_host(plain, script, line):
    assert "sshd: takes no tokens" in plain.command("check", user="client")
    plain.command("enable")
    plain.box.shell(script)
    [printed] = re.findall(r"(?m)^sshd: .*", plain.command("check"))
    assert line in printed and printed.endswith(" records sessions.") != bool(script)
    assert json.loads(plain.command("check", "--json"))["services"][0]["takesTokens"] == ("takes tokens" in printed)
