"""Browser sign-in as a person meets it: real ssh and sudo on a terminal, and a real provider."""

import re
import signal

import pytest

from support.provider import CLIENT_SECRET, CONFIDENTIAL_CLIENT, POST_CLIENT, SCOPES
from support.screen import Screen, scan
from support.system import need_program, wait_until
from support.tokens import parts

FIRST_PROMPT = "Password or token (Enter to use a browser): "
LAST_PROMPT = "press Enter: "
PASSWORD = "correct horse"
GREETING = 'echo "in as $(id -un)"'


class Prompts:
    """Debian's own stacks with the module above pam_unix, and an account for alice, who may use sudo."""

    def __init__(self, sandbox, host, provider):
        need_program("sudo")
        self.sandbox, self.host, self.provider = sandbox, host, provider
        sandbox.add_user("alice", ["sso-users"], PASSWORD)
        sandbox.write("/etc/sudoers", "alice ALL=(ALL) ALL\nDefaults timestamp_timeout=0, passwd_tries=1, !lecture\n",
                      0o440)
        sandbox.write("/etc/pam.d/common-auth", "\n".join([
            f"auth [success=2 cred_insufficient=ignore ignore=ignore default=die] {host.module('device=corp')}",
            "auth [success=1 default=ignore] pam_unix.so try_first_pass nodelay",
            "auth requisite pam_deny.so", "auth required pam_permit.so", ""]))
        self.sshd = sandbox.sshd("KbdInteractiveAuthentication yes", "PasswordAuthentication no")

    def configure(self, **changes):
        source = self.provider.source(**{"deviceFlow": {"scopes": SCOPES}, **changes},
                                      ownAccount={"match": "*@example.com", "memberOf": "sso-users"})
        self.host.configure(issuers=[source], bindings=[{"from": "corp", "groups": ["corp:/sre"], "roles": ["sre"]}],
                            roles={"sre": {"services": ["sshd", "sudo"], "ownAccount": True}})

    def ssh(self, tries=1, locale="C.UTF-8", account="alice"):
        return Screen(self.sandbox.command("ssh", "-F", "none", *self.sshd.options, "-o",
                                           f"NumberOfPasswordPrompts={tries}", f"{account}@127.0.0.1", GREETING,
                                           env={"LC_ALL": locale}))

    def sudo(self, *options):
        return Screen(self.sandbox.command("sudo", *options, "sh", "-c", GREETING, user="alice"))

    def su(self):
        return Screen(self.sandbox.command("su", "alice", "-c", GREETING, user="alice"))

    def verifiers(self):
        return self.sandbox.shell("pgrep --ns $$ --nslist mnt --full 'pam-k8s-oidc-verif[y] ' || true").stdout

    def decisions(self, *names):
        return [tuple(line.get(name) for name in names) for line in self.sandbox.decisions()]


@pytest.fixture(scope="module")
def shared_bastion(new_sandbox, new_host, provider):
    return Prompts(new_sandbox(), new_host(), provider)


@pytest.fixture
def bastion(shared_bastion):
    shared_bastion.configure()
    shared_bastion.sandbox.syslog(clear=True)
    return shared_bastion


@pytest.fixture(params=["ssh", "sudo"])
def program(request):
    return request.param


@pytest.fixture
def screen(bastion, program):
    with getattr(bastion, program)() as started:
        yield started


def ask_for_code(screen, prompt=FIRST_PROMPT, last_prompt=LAST_PROMPT):
    screen.answer(prompt)
    return re.findall(r"code (\w{4}-\w{4})", screen.wait_for(last_prompt))[-1]


def expect_shell(screen, program):
    assert screen.finish() == 0, screen.text
    assert screen.text.endswith("in as root" if program == "sudo" else "in as alice")


def expect_refusal(screen):
    assert screen.finish() != 0 and "in as" not in screen.text, screen.text


def test_approved(bastion, screen, program):
    bastion.provider.approve(ask_for_code(screen))
    screen.answer(LAST_PROMPT)
    expect_shell(screen, program)
    assert bastion.decisions("reason", "service", "account", "username", "roles") == [
        ("ok", "sshd" if program == "ssh" else "sudo", "alice", "alice@example.com", "sre")]


def test_the_picture_on_the_screen_scans_as_the_link(bastion, screen, tmp_path):
    link = f"{bastion.provider.url}/device?user_code={ask_for_code(screen)}"
    assert link in screen.text.split()
    assert scan(screen.text, tmp_path) == link


def test_the_link_is_readable_in_a_client_without_utf8(bastion):
    with bastion.ssh(locale="C") as screen:
        link = f"{bastion.provider.url}/device?user_code={ask_for_code(screen)}"
        assert link in screen.text.split()


def test_approved_after_enter(bastion):
    with bastion.ssh() as screen:
        code = ask_for_code(screen)
        screen.answer(LAST_PROMPT)
        bastion.provider.approve(code)
        expect_shell(screen, "ssh")


@pytest.mark.parametrize("client", [CONFIDENTIAL_CLIENT, POST_CLIENT])
def test_a_confidential_client(bastion, screen, program, client):
    secret = bastion.host.write("secret", CLIENT_SECRET + "\n", 0o600)
    bastion.configure(clientId=client, deviceFlow={"scopes": SCOPES, "clientSecretFile": secret})
    bastion.provider.approve(ask_for_code(screen))
    screen.answer(LAST_PROMPT)
    expect_shell(screen, program)


def test_a_token_too_long_for_any_prompt_needs_no_parts(bastion):
    bastion.sandbox.add_user("dave", ["sso-users"])
    bastion.sandbox.write("/etc/sudoers", bastion.sandbox.read("/etc/sudoers") + "dave ALL=(ALL) ALL\n", 0o440)
    with Screen(bastion.sandbox.command("sudo", "sh", "-c", GREETING, user="dave")) as screen:
        bastion.provider.approve(ask_for_code(screen), "dave")
        screen.answer(LAST_PROMPT)
        expect_shell(screen, "sudo")


def test_denied(bastion, screen):
    bastion.provider.deny(ask_for_code(screen))
    screen.answer(LAST_PROMPT)
    expect_refusal(screen)
    [(reason, detail)] = bastion.decisions("reason", "detail")
    assert reason == "no-role" and "access_denied" in detail
    assert "denied in the browser" in screen.text


@pytest.mark.parametrize("person", ["bob", "dave"], ids=["without-the-role", "with-the-role-for-another-account"])
def test_approved_by_someone_who_may_not_use_the_account(bastion, screen, person):
    bastion.provider.approve(ask_for_code(screen), person)
    screen.answer(LAST_PROMPT)
    expect_refusal(screen)
    assert bastion.decisions("reason", "username") == [("no-role", f"{person}@example.com")]
    assert f"{person}@example.com has no role" in screen.text


def test_abandoned_then_approved_opens_nothing(bastion, screen, program):
    code = ask_for_code(screen)
    screen.interrupt()
    expect_refusal(screen)
    bastion.provider.approve(code)
    with getattr(bastion, program)() as second:
        assert ask_for_code(second) != code
    assert ("allowed",) not in bastion.decisions("result")


@pytest.mark.parametrize("how", ["ctrl-c", "hangup"])
@pytest.mark.parametrize("program, cause", [("ssh", "the ssh client has gone"), ("sudo", "interrupted"),
                                            ("su", "interrupted")])
def test_leaving_after_enter_ends_the_wait_and_is_logged(bastion, screen, program, cause, how):
    """Left alone, the wait would take 100 s, and end as "not approved in time"."""
    ask_for_code(screen)
    screen.answer(LAST_PROMPT)
    wait_until(bastion.verifiers, "the wait")
    if how == "ctrl-c":
        screen.interrupt()
        expect_refusal(screen)
    else:
        screen.child.kill(signal.SIGHUP)
    [(reason, source, detail)] = wait_until(lambda: bastion.decisions("reason", "source", "detail"), "the audit line")
    assert (reason, source) == ("expired", "corp") and "abandoned" in detail and cause in detail
    assert not bastion.verifiers()
    if program == "ssh":
        wait_until(lambda: "Connection " in "".join(bastion.sandbox.syslog()), "sshd to drop the connection")


def test_an_ignored_hangup_does_not_end_the_wait(bastion):
    bastion.host.configure(issuers=[bastion.provider.source(deviceFlow={"scopes": SCOPES})],
                           bindings=[{"from": "corp", "everyone": True, "roles": ["any"]}],
                           roles={"any": {"services": ["su"], "accounts": ["alice"]}})
    with Screen(bastion.sandbox.command("env", "--ignore-signal=HUP", "su", "alice", "-c", GREETING,
                                        user="alice")) as screen:
        code = ask_for_code(screen)
        screen.answer(LAST_PROMPT)
        wait_until(bastion.verifiers, "the wait")
        screen.child.kill(signal.SIGHUP)
        bastion.provider.approve(code)
        expect_shell(screen, "su")


def test_an_account_that_does_not_exist_gets_a_link_that_opens_nothing(bastion):
    with bastion.ssh(account="dora") as screen:
        bastion.provider.approve(ask_for_code(screen))
        screen.answer(LAST_PROMPT)
        expect_refusal(screen)
    assert bastion.decisions("reason", "account") == [("no-role", "dora")]


def test_a_password_works_after_a_denial(bastion):
    with bastion.ssh(tries=2) as screen:
        bastion.provider.deny(ask_for_code(screen))
        screen.answer(LAST_PROMPT)
        screen.answer(FIRST_PROMPT, PASSWORD)
        expect_shell(screen, "ssh")


def test_a_password_works_at_the_same_prompt(bastion, screen, program):
    screen.answer(FIRST_PROMPT, PASSWORD)
    expect_shell(screen, program)
    assert bastion.decisions("reason") == []


def test_a_token_works_at_the_same_prompt(bastion, screen, program):
    pieces = parts(bastion.provider.id_token())
    for number, piece in enumerate(pieces, 1):
        screen.answer(FIRST_PROMPT if number == 1 else f"Token part {number}/{len(pieces)}: ", piece)
    expect_shell(screen, program)
    assert bastion.decisions("reason") == [("ok",)]


def test_the_link_shows_when_sudo_replaces_every_prompt(bastion):
    with bastion.sudo("-p", "secret? ") as screen:
        bastion.provider.approve(ask_for_code(screen, "secret? ", "secret? "))
        screen.answer("secret? ")
        expect_shell(screen, "sudo")


def test_a_person_whose_own_account_is_missing_is_told_so(bastion):
    with bastion.ssh(account="erin", tries=2) as screen:
        bastion.provider.approve(ask_for_code(screen), "erin")
        screen.answer(LAST_PROMPT)
        assert "your account erin does not exist on this host" in " ".join(screen.wait_for(FIRST_PROMPT).split())
    assert bastion.decisions("reason", "account")[0] == ("no-role", "erin")
