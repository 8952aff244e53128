"""`env`, and this program as an askpass with no `run` above it; also `run` and `token` with profiles."""

import json
import os
import re
import signal

import pytest

from support import product
from support.bastion import PASSWORD, finish, terminal
from support.client import WHOLE, ask, asker
from support.host import to_yaml
from support.system import need_program, run, wait_until
from support.tokens import Key, now, parts, ssh_parts
from support.verifier import alone

pytest_plugins = ["support.bastion"]

TOKEN, OTHER = (Key().sign({"iss": "https://a.test", "aud": "b", "exp": now(86400), "padding": letter * 1300})
                for letter in "xy")
FIRST, SECOND, THIRD = (f"(deploy@bastion) {text}: " for text in ("Password", "Token part 2/3", "Token part 3/3"))
WITH_ENV = ["sh", "-c", f'eval "$({product.COMMAND} env)"; exec "$@"', "sh"]


class Laptop:
    def __init__(self, host):
        self.host, self.env = host, {"HOME": host.dir, "XDG_RUNTIME_DIR": host.dir}
        self.profiles({"name": "main", "hosts": ["bastion", "*.example.com"], "tokenFile": host.write("token", TOKEN)})
        self.earlier = host.write("it's earlier", '#!/bin/sh\necho "earlier:$1:$SSH_ASKPASS_REQUIRE"\n', 0o755)

    def profiles(self, *profiles):
        self.host.write(".config/pam-k8s-oidc/client.yaml", {"version": 1, "profiles": list(profiles)})

    def words(self, *command, **env):
        return [*product.launcher({**self.env, **env}), *WITH_ENV, *command]

    def run(self, *command, input="", **env):
        return run(*self.words(*command, **env), input=input, check=False, start_new_session=True)

    def answers(self, *prompts, **env):
        self.done = self.run(*asker(*prompts), **env)
        return json.loads(self.done.stdout)

    def kept(self):
        return "".join(path.read_text("latin-1") for path in self.host.dir.rglob("logins/*"))


@pytest.fixture
def laptop(host):
    return Laptop(host)


def test_env_can_be_run_again_and_never_touches_sudo(laptop):
    show = ["sh", "-c", "env | grep ASKPASS | sort"]
    once = laptop.run(*show, SSH_ASKPASS=laptop.earlier).stdout
    assert once == laptop.run(*WITH_ENV, *show, SSH_ASKPASS=laptop.earlier).stdout
    again = ["env", f"SSH_ASKPASS={laptop.earlier}", *WITH_ENV]  # as when the shell's profile is read twice
    assert once == laptop.run(*again, *show, SSH_ASKPASS=laptop.earlier).stdout
    assert f"={laptop.earlier}\n" in once and "SSH_ASKPASS_REQUIRE=force" in once and "SUDO" not in once


@pytest.mark.parametrize("prompts, answers", [
    ([FIRST, SECOND, THIRD, FIRST, SECOND, WHOLE], [*ssh_parts(TOKEN), None, None, None]),
    ([WHOLE, WHOLE, "(deploy@db.example.com) Password: "], [TOKEN, None, ssh_parts(TOKEN)[0]]),
    ([FIRST, FIRST, SECOND], [ssh_parts(TOKEN)[0], None, None]),
    ([FIRST, "(deploy@db.example.com) Token part 2/3: ", SECOND], [ssh_parts(TOKEN)[0], None, ssh_parts(TOKEN)[1]]),
], ids=["parts", "whole", "refused-early", "two-hosts"])
def test_one_token_for_each_process_and_host(laptop, prompts, answers):
    assert laptop.answers(*prompts) == laptop.answers(*prompts) == answers


def test_only_sshs_exact_prompts_from_a_listed_host_get_a_token(laptop):
    prompts = ["Password for 'https://deploy@bastion': ", "Password: ", "[sudo] password for deploy: ", "token", SECOND,
               "deploy@example.com's password: ", "(deploy@evil) " + FIRST, "(deploy@evil) " + WHOLE,
               "(deploy@bastion) Verification code: ", "(bastion@evil) Password: ", "(deploy@../../x) Password: "]
    assert laptop.answers(*prompts) == [None] * len(prompts)
    assert re.findall(r'(?m)^pam-k8s-oidc: (?:no profile has "(.*?)")?', laptop.done.stderr) == [
        "example.com", "evil", "../../x"]


def test_all_parts_come_from_one_token_which_is_then_forgotten(laptop, host):
    queue = host.write("queue", f"{TOKEN}\n{OTHER}\n")
    laptop.profiles({"name": "main", "hosts": ["*"], "tokenCommand": f"head -n 1 {queue}; sed -i 1d {queue}"})
    assert laptop.answers(FIRST, SECOND, THIRD) == ssh_parts(TOKEN)
    assert laptop.kept() != "" and TOKEN[-40:] not in laptop.kept()

    assert laptop.answers(FIRST) == ssh_parts(OTHER)[:1] and OTHER in laptop.kept()
    [directory] = host.dir.rglob("logins")
    assert {path.stat().st_mode & 0o77 for path in (directory, *directory.iterdir())} == {0}
    for path in directory.iterdir():
        os.utime(path, (now(-301),) * 2)
    laptop.answers(FIRST)
    assert OTHER not in laptop.kept()


def test_it_works_without_a_runtime_directory(laptop):
    for gone in "", "/nonexistent":
        assert laptop.answers(FIRST, SECOND, THIRD, XDG_RUNTIME_DIR=gone) == ssh_parts(TOKEN)


def test_an_expired_token_is_never_sent(laptop, host):
    host.write("token", Key().sign({"iss": "https://a.test", "aud": "b", "exp": 1300}))
    assert laptop.answers(FIRST) == [None] and "so it is not sent" in laptop.done.stderr
    done = host.command("token", env=laptop.env)
    assert (done.returncode, done.stdout) == (1, "") and "expired" in done.stderr


@pytest.mark.parametrize("env, prompt, used", [
    ({"DISPLAY": ":0"}, "Enter passphrase for key 'k': ", True),
    ({}, "Enter passphrase for key 'k': ", False),
    ({"SSH_ASKPASS_REQUIRE": "force"}, "deploy@other's password: ", True),
    ({"SSH_ASKPASS_REQUIRE": "force"}, "(deploy@bastion) Verification code: ", True),
    ({"SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ":0"}, "deploy@other's password: ", False),
    ({}, "Password for 'https://deploy@bastion': ", True),
])
def test_the_earlier_askpass_is_used_when_it_was_before(laptop, env, prompt, used):
    expected = f"earlier:{prompt}:{env.get('SSH_ASKPASS_REQUIRE', '')}" if used else None
    assert laptop.answers(prompt, SSH_ASKPASS=laptop.earlier, **env) == [expected]


def test_a_terminal_comes_before_the_earlier_askpass_unless_that_was_preferred(laptop):
    def start(**env):
        return terminal(laptop.words(*asker("Phrase: "), SSH_ASKPASS=laptop.earlier, DISPLAY=":0", **env))

    child = start()
    child.expect_exact("Phrase: ")
    child.sendline("typed")
    assert finish(child)[0].strip() == '["typed"]'
    assert "earlier:Phrase" in finish(start(SSH_ASKPASS_REQUIRE="prefer"))[0]


def test_a_prompt_is_never_a_subcommand(laptop):
    script = 'unset PAM_K8S_OIDC_EARLIER_ASKPASS_REQUIRE; "$SSH_ASKPASS" token; "$SSH_ASKPASS" "$0"; true'
    assert laptop.run("sh", "-c", script, WHOLE).stdout == f"{TOKEN}\n"


def test_an_answer_stays_hidden_after_ctrl_z(laptop):
    child = terminal(laptop.words("sh", "-mc", '"$@"; stty echo; echo stopped; fg >/dev/null', "sh",
                                  *asker("Código: ")))
    child.expect_exact("Código: ")
    child.sendcontrol("z")
    child.expect_exact("stopped")
    child.expect_exact("Código: ")
    child.sendline("typed")
    assert finish(child)[0].strip() == '["typed"]'


def test_run_does_not_wait_for_a_file_that_never_answers(laptop, host):
    os.mkfifo(host.dir / "fifo")
    laptop.profiles({"name": "main", "hosts": ["*"], "tokenFile": host.dir / "fifo"})
    script = f'"$SSH_ASKPASS" "$0" & exec 3>{host.dir}/fifo; sleep 600 >/dev/null 2>&1 &'
    assert host.command("run", "--", "sh", "-c", script, WHOLE, env=laptop.env, under=alone()).returncode == 0


def test_git_may_forbid_the_terminal(laptop):
    child = terminal(laptop.words(*asker("Username for 'https://a.test': "), GIT_TERMINAL_PROMPT="0"))
    assert finish(child)[0].strip() == "[null]"


def test_ssh_keygen_still_reads_a_passphrase_from_its_input(laptop, host):
    need_program("ssh-keygen", "openssh-client")
    key = host.dir / "key"
    assert laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-f", key, input="secret phrase\n" * 2).returncode == 0
    assert run("ssh-keygen", "-y", "-P", "", "-f", key, check=False).returncode != 0
    run("ssh-keygen", "-y", "-P", "secret phrase", "-f", key)


def test_a_broken_file_leaves_passwords_working(laptop, host):
    host.write(".config/pam-k8s-oidc/client.yaml", "profiles: [")
    assert laptop.answers(WHOLE, SSH_ASKPASS=laptop.earlier, SSH_ASKPASS_REQUIRE="force") == [f"earlier:{WHOLE}:force"]
    assert "client.yaml" in laptop.done.stderr


def test_a_token_command_does_not_get_this_askpass(laptop):
    laptop.profiles({"name": "main", "hosts": ["*"], "tokenCommand": f'test -z "$SSH_ASKPASS" && echo {TOKEN}'})
    assert laptop.answers(WHOLE) == [TOKEN]


def test_a_process_that_outlives_run_falls_back_on_the_profiles(laptop, host):
    later = f'(while kill -0 $PPID; do sleep 0.1; done; "$SSH_ASKPASS" "$0" >{host.dir}/later; true) >/dev/null 2>&1 &'
    laptop.run(product.COMMAND, "run", "--token-file", host.write("other", OTHER), "--", "sh", "-c",
               later, WHOLE)
    assert wait_until(lambda: (host.dir / "later").exists() and (host.dir / "later").read_text(), "it") == TOKEN + "\n"


def test_run_and_token_use_the_first_profile_that_fits(laptop, host):
    laptop.profiles({"name": "db", "hosts": ["db.*", "localhost"], "tokenCommand": f"echo {OTHER}"},
                    {"name": "main", "hosts": ["*.example.com"], "tokenFile": host.dir / "token"})
    prompts = [f"deploy@{name}'s password: " for name in ("db.example.com", "web.example.com", "example.org")]
    done = ask(host, [], *prompts, env=laptop.env)
    assert done.answers == [OTHER, TOKEN, None] and 'no profile has "example.org"' in done.stderr
    assert ask(host, ["--host", "web.*"], *prompts, env=laptop.env).answers == [None, TOKEN, None]
    assert ask(host, [], "[sudo] password for a: ", variable="SUDO_ASKPASS", env=laptop.env).answers == parts(OTHER)[:1]
    for name, token in ("db", OTHER), ("main", TOKEN):
        assert host.command("token", name, env=laptop.env).stdout == f"{token}\n"


def give_profile(bastion, token):
    bastion.write("/home/client/.config/pam-k8s-oidc/client.yaml", to_yaml({"version": 1, "profiles": [
        {"name": "main", "hosts": ["bastion"], "tokenFile": bastion.token_file(token)}]}), owner="client")


def test_a_password_can_follow_a_refused_token(bastion):
    give_profile(bastion, bastion.issuer.token_of_size(1100, aud="wiki"))
    child = bastion.terminal(*WITH_ENV, "ssh", "ops@bastion", "id -un")
    child.expect_exact("asks again")
    child.expect_exact("(ops@bastion) Password: ")
    child.sendline(PASSWORD)
    screen, status = finish(child)
    assert (screen.split()[-1], status, bastion.reasons()) == ("ops", 0, ["audience"])


@pytest.mark.parametrize("env", [{}, {"DISPLAY": ":0", "SSH_ASKPASS": "/bin/false"}], ids=["no-askpass", "cancelled"])
def test_without_a_terminal_a_refused_token_is_the_only_attempt(bastion, env):
    give_profile(bastion, bastion.issuer.token_of_size(1100, aud="wiki"))
    assert bastion.call(*WITH_ENV, "ssh", "ops@bastion", "true", env=env).returncode == -signal.SIGTERM
    assert bastion.reasons() == ["audience"] and "pam_unix(sshd:auth)" not in bastion.log()


def test_a_host_key_is_asked_about_on_the_terminal(bastion):
    give_profile(bastion, bastion.issuer.token_of_size(1100))
    child = bastion.terminal(*WITH_ENV, "ssh", "-o", "UserKnownHostsFile=new", "deploy@bastion", "id -un")
    child.expect_exact("(yes/no")
    child.sendline("yes")
    assert finish(child)[0].split()[-1] == "deploy"
