"""`run` by itself: which prompts get the token, where the token can be seen, and how the command is treated."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import product
from support.bastion import finish, terminal
from support.client import WHOLE, ask, asker, logins
from support.system import NOBODY, need_program, need_root, wait_until
from support.tokens import Key, now, parts, ssh_parts
from support.verifier import alone

TOKEN, OTHER = (Key().sign({"iss": "https://a.test", "aud": "b", "exp": now(86400), "padding": letter * 1300})
                for letter in "xy")
ONE, TWO, THREE = ssh_parts(TOKEN)
SHORT = Key().sign({"iss": "https://a.test", "aud": "b", "exp": now(86400), "padding": "x" * 500})  # 3 parts for sudo
FIRST, SECOND, THIRD = (f"(deploy@bastion) {text}: " for text in ("Password", "Token part 2/3", "Token part 3/3"))


@pytest.fixture
def given(host):
    return ["--token-file", host.write("token", TOKEN + "\n")]


def start(given, *command):
    """Starts `run`, and returns once the command has printed a line."""
    process = subprocess.Popen([*product.launcher(), product.COMMAND, "run", *given, "--", *command],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
    process.line = process.stdout.readline().strip()
    return process


@pytest.mark.parametrize("prompts, answers", [
    ([FIRST, SECOND, THIRD], [ONE, TWO, THREE]),
    ([WHOLE], [TOKEN]),
    (["(alice@example.com@fd00::1) Password: "], [ONE]),
    (["alice@example.com@fd00::1's password: "], [TOKEN]),
    ([FIRST, SECOND, THIRD, FIRST, SECOND, WHOLE], [ONE, TWO, THREE, None, None, None]),
    ([FIRST, FIRST, SECOND], [ONE, None, None]),
    ([FIRST, THIRD, SECOND], [ONE, None, None]),
    ([FIRST, "(deploy@bastion) Verification code: "], [ONE, None]),
    ([FIRST, "(deploy@other) Token part 2/3: ", SECOND], [ONE, None, TWO]),
    (["(deploy@bastion) Verification code: ", FIRST], [None, ONE]),
    ([WHOLE, WHOLE], [TOKEN, None]),
])
def test_order_of_prompts(host, given, prompts, answers):
    assert ask(host, given, *prompts).answers == answers


def test_sudos_second_factor_gets_nothing(host, given):
    host.write("token", SHORT)
    done = ask(host, given, "Verification code: ", "[sudo] password for ops: ", "Token part 2/3: ", "Token part 3/3: ",
               "Code: ", variable="SUDO_ASKPASS")
    assert done.answers == [None, *parts(SHORT), None] and 'sudo asks "Code: "' in done.stderr


def test_sudo_rs_wraps_each_prompt(host, given):
    host.write("token", SHORT)
    texts = ["Code: ", "Password: ", "Verification code: ", "Password: "]
    whole = ["Verification code: ", "Password: ", "Token part 2/3: ", "Token part 3/3: ", "Password: "]
    for lead in "[sudo: authenticate] ", "[sudo: my own prompt] ":
        def answers(texts):
            return ask(host, given, *(lead + text for text in texts), variable="SUDO_ASKPASS").answers

        assert answers(texts) == [None, parts(SHORT)[0], None, None]
        assert answers(whole) == [None, *parts(SHORT), None]


@pytest.mark.skipif(not os.path.exists("/usr/share/locale/de/LC_MESSAGES/Linux-PAM.mo"), reason="needs PAM's catalog")
def test_sudo_rs_may_show_pams_prompt_translated(host, given):
    host.write("token", SHORT)
    prompts = [f"[sudo: Anmeldung] {text}: " for text in ("PIN", "Passwort", "Token part 2/3", "Token part 3/3")]
    assert ask(host, given, *prompts, variable="SUDO_ASKPASS", env={"LANGUAGE": "de"}).answers == [None, *parts(SHORT)]
    assert ask(host, given, *prompts, variable="SUDO_ASKPASS").answers == [None] * 4


def test_a_command_in_a_pid_namespace_of_its_own_keeps_its_logins(host, given):
    others = 'for n in 1 2 3 4; do sh -c \'"$SSH_ASKPASS" "$0"; true\' "$1" >/dev/null; done'
    done = host.command("run", *given, "--", *alone(), "sh", "-c",
                        f'"$SSH_ASKPASS" "$1"; {others}; "$SSH_ASKPASS" "$2"; true', "sh", FIRST, SECOND)
    assert done.stdout.split() == [ONE, TWO]


def test_host_takes_patterns(host, given):
    prompts = [f"deploy@{name}'s password: " for name in ("db.example.com", "A.B.Example.com", "example.com",
                                                          "db.example.com.evil.test")]
    assert ask(host, [*given, "--host", "*.example.com"], *prompts).answers == [TOKEN, TOKEN, None, None]


def test_a_token_command_is_told_the_host(host):
    command = f'echo "${{PAM_K8S_OIDC_HOST-unset}}" >>{host.dir}/hosts; echo {SHORT}'
    options, env = ["--token-command", command, "--host", "*"], {"PAM_K8S_OIDC_HOST": "inherited"}
    ask(host, options, "(a@DB.Example.com.) Password: ", "a@$(id);x's password: ", env=env)
    ask(host, options, "Password: ", variable="SUDO_ASKPASS", env=env)
    assert (host.dir / "hosts").read_text().split() == ["db.example.com", "$(id);x", "unset"]


@pytest.mark.parametrize("proc", ["none", "another namespace's"])
def test_without_proc_the_host_must_be_named(host, given, proc):
    only_self = f"mount -t tmpfs none /proc && mkdir /proc/self && ln -s {product.COMMAND} /proc/self/exe"
    hide = ["sh", "-c", f'{only_self} && "$@"', "-"] if proc == "none" else ["unshare", "--pid", "--fork"]
    under = alone(*hide, "setsid", "--wait")
    done = ask(host, given, WHOLE, under=under)
    assert TOKEN not in done.stdout and "/proc does not show it" in done.stderr
    assert ask(host, [*given, "--host", "bastion"], WHOLE, under=under).answers == [TOKEN]


def test_an_expired_token_is_never_sent(host):
    old = Key().sign({"exp": 1300})
    for options in ["--token-file", host.write("old", old)], ["--token-command", f"echo {old}"]:
        done = ask(host, options, FIRST, WHOLE)
        assert done.answers == [None, None] and "expired at 1970-01-01T00:21:40Z, so it is not sent" in done.stderr


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize("until, answer", [("2999-01-01T00:00:00Z", TOKEN), ("2001-01-01T00:00:00Z", None)],
                         ids=["fresh", "expired"])
def test_token_command_may_print_an_exec_credential(host, version, until, answer):
    printed = host.write("printed", json.dumps({
        "kind": "ExecCredential", "apiVersion": f"client.authentication.k8s.io/{version}",
        "status": {"token": TOKEN, "expirationTimestamp": until}}, indent=2))
    assert logins(host, ["--token-command", f"cat {printed}"]) == [answer]


def test_no_server_can_pose_as_another_asker(host, given):
    prompts = ["(deploy@evil) " + text for text in (
        "Password: ", FIRST, WHOLE, "[sudo] password for ops: ", "x@bastion) Password: ", "\n" + WHOLE, "\r" + FIRST,
        "password: ")]
    assert ask(host, [*given, "--host", "bastion"], *prompts, FIRST).answers == [None] * len(prompts) + [ONE]


def test_prompts_that_are_not_the_modules_get_nothing(host, given):
    prompts = [
        "", "Password: ", "check", "--help", "[sudo] password for ops: ", SECOND, "(deploy@bastion) " + WHOLE,
        "(deploy@bastion) Password: \nagain: ", "(deploy@bastion) New password: ", "(deploy@) Password: ",
        "Enter passphrase for key '/home/a@bastion's password: ", "Enter deploy@bastion's old password: ",
        "Password for 'https://deploy@bastion': ", "Are you sure you want to continue connecting (yes/no)? ",
        "(deploy@bastion) " + "x" * 100000]
    done = ask(host, given, *prompts)
    assert done.answers == [None] * len(prompts)
    assert done.stderr.count("there is no terminal") == len(prompts)


def test_prompt_reaches_the_terminal_as_text(host, given):
    prompt = "(deploy@bastion) \x1b]0;title\x07Code: "
    assert "\x1b" not in ask(host, given, prompt).stderr
    child = terminal([*product.launcher(), product.COMMAND, "run", *given, "--", *asker(prompt)])
    child.expect_exact(r"(deploy@bastion) \x1b]0;title\x07Code: ")
    child.sendline("123456")
    assert finish(child) == ('\r\n["123456"]\r\n', 0)


def test_interrupted_prompt_gives_the_terminal_back(given):
    child = terminal([*product.launcher(), product.COMMAND, "run", *given, "--", "sh", "-c",
                      'trap : INT; "$SSH_ASKPASS" "Phrase: "; echo status $?; stty -a'])
    child.expect_exact("Phrase: ")
    child.sendintr()
    screen, status = finish(child)
    assert "status 1" in screen and " echo " in screen and status == 0


@pytest.mark.parametrize("typed, printed", [("", "[null]"), ("yes", '["yes"]')])
def test_confirmation_needs_a_yes(given, typed, printed):
    child = terminal([*product.launcher({"SSH_ASKPASS_PROMPT": "confirm"}), product.COMMAND, "run", *given, "--",
                      *asker("Allow shared connection to bastion?")])
    child.expect_exact("(yes/no) ")
    child.sendline(typed)
    assert printed in finish(child)[0]


def test_token_is_in_no_argument_variable_or_file(host, given):
    trace = host.dir / "trace"
    done = ask(host, given, FIRST, SECOND, THIRD, env={"LSAN_OPTIONS": "detect_leaks=0"}, under=[
        "setsid", "--wait", need_program("strace"), "-fv", "-s100000", "-o", trace, "-etrace=%file"])
    assert done.answers == [ONE, TWO, THREE]
    calls = trace.read_text()
    assert "SSH_ASKPASS=" in calls and not any(part[-40:] in calls for part in (ONE, TWO, THREE))
    assert not any(word in calls for word in ("O_CREAT", "O_TMPFILE", "mkdir", "mknod"))


def test_only_the_commands_own_processes_are_answered(host, given):
    need_root()
    with start([*given, "--host", "bastion"], "sh", "-c", 'echo "$SSH_ASKPASS $PAM_K8S_OIDC_RUN"; cat') as process:
        askpass, address = process.line.split()

        def call(address, **options):
            return subprocess.run([*product.launcher({"PAM_K8S_OIDC_RUN": address}, **options), askpass, WHOLE],
                                  capture_output=True, text=True).stdout

        assert call(f"{address.split(':')[0]}:{'A' * 24}:2") == ""
        query = "import socket, sys; s = socket.socket(socket.AF_UNIX); " \
                "s.connect(('\\0' + sys.argv[1].split(':')[0]).ljust(108, '\\0'))\n" \
                "field = lambda tag, text: bytes([tag]) + len(text).to_bytes(4, 'big') + text.encode() + b'\\0'\n" \
                "try: s.send(field(0, sys.argv[1]) + field(3, sys.argv[2]) + field(4, '1') + b'?'); " \
                "s.shutdown(1); " \
                "print(s.recv(9999)[12:-2].decode(), end='')\nexcept OSError: pass"
        for uid, answer in ((NOBODY, ""), (0, TOKEN)):
            assert subprocess.check_output([*product.launcher(uid=uid), sys.executable, "-c", query, address, WHOLE],
                                           text=True) == answer
    assert call(address) == "", "run has ended"


def test_subcommands_work_under_run(host, given):
    done = host.command("run", *given, "--", product.COMMAND, "split", input=TOKEN)
    assert done.stdout.split() == parts(TOKEN)


@pytest.mark.parametrize("text", ["{}", "{}\r\n", "\ufeff{}\r\n", "\n  {}  \n\n"])
def test_token_file_as_editors_save_it(host, text):
    assert logins(host, ["--token-file", host.write("token", text.format(TOKEN))]) == [TOKEN]


def test_each_login_reads_the_file_again(host, given):
    other = host.write("other", OTHER)
    assert logins(host, given, f"mv {other} {given[1]}", f"rm {given[1]}") == [TOKEN, OTHER, None]


def test_token_that_changes_in_mid_login_is_not_mixed(host, given):
    script = f'"$SSH_ASKPASS" "$1"; echo {OTHER} >{given[1]}; "$SSH_ASKPASS" "$2"; "$SSH_ASKPASS" "$3"; true'
    done = host.command("run", *given, "--", "sh", "-c", script, "sh", FIRST, SECOND, THIRD)
    assert done.stdout.split() == [ONE, TWO, THREE]


def test_token_from_a_pipe_serves_every_login(host):
    assert logins(host, ["--token-file", "/dev/stdin"], "true", input=TOKEN) == [TOKEN, TOKEN]


def test_token_command_runs_once_for_each_login(host):
    queue = host.write("queue", f"{TOKEN}\n{OTHER}\n")
    options = ["--token-command", f"head -n 1 {queue} && sed -i 1d {queue}"]
    assert ask(host, options, FIRST, SECOND, THIRD).answers == [ONE, TWO, THREE]
    assert logins(host, options, "true") == [OTHER, None]


def test_token_command_leaves_standard_input_to_the_command(host, given):
    done = host.command("run", "--token-command", f'cat - {given[1]}; test -z "$SSH_ASKPASS"', "--", "sh", "-c",
                        '"$SSH_ASKPASS" "$1" </dev/null; cat', "sh", WHOLE, input="data")
    assert done.stdout == f"{TOKEN}\ndata"


@pytest.mark.parametrize("command, cause", [
    ("echo hunter2-hunter2", "not a compact JWS"), ("true", "the token is empty"), ("exit 3", "exit status 3"),
    ("kill -9 $$", "signal 9"), ("yes", "more than the limit"), ("printf 'a\\0b'", "NUL"),
    ("echo k8s-aws-v1.hunter2.hunter2", "base64url")])
def test_token_command_that_gives_no_token(host, command, cause):
    done = ask(host, ["--token-command", command], WHOLE)
    assert done.answers == [None] and cause in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("content, cause", [
    (None, "No such file"), ("", "empty"), ("hunter2", "not a compact JWS"), (TOKEN.encode("utf-16"), "UTF-16"),
    (f"{TOKEN}\n{TOKEN}", "not a compact JWS"), ("eyJ" + "a" * 70000, "limit of 65536")], ids=range(6))
def test_bad_token_file_stops_the_run_before_the_command(host, content, cause):
    path = host.dir / "token" if content is None else host.write("token", content)
    done = host.command("run", "--token-file", path, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and str(path) in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("arguments, cause", [
    (["--", "true"], "there is no profile"), (["--token-file=a", "--token-command=b", "--", "true"], "give one of"),
    (["--token-file=a", "--context=b", "--", "true"], "--context needs"), (["--token-file=a"], "give a command"),
    (["--token-file", TOKEN, "--", "true"], "not the token")])
def test_bad_usage(host, arguments, cause):
    done = host.command("run", *arguments)
    assert done.returncode == 2 and cause in done.stderr and TOKEN[-40:] not in done.stderr


@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
    (["no-such-program"], 127), (["/etc/passwd"], 126)])
@pytest.mark.parametrize("under", [[], ["env", "--ignore-signal=CHLD"]])
def test_exits_as_the_command_does(host, given, command, status, under):
    assert host.command("run", *given, "--", *command, under=under).returncode == status


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signals_reach_the_command(given, name):
    script = f"import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIG{name}]); print(flush=True); " \
             f"raise SystemExit(40 + s.sigwait([s.SIG{name}]))"
    with start(given, sys.executable, "-BIS", "-c", script) as process:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(30) == 40 + signal.Signals[f"SIG{name}"]


def test_command_inherits_signals_and_descriptors_as_without_run(host, given):
    probe = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status | grep -Eo '.{7}$'; ls /proc/self/fd"]
    plain = subprocess.run([*product.launcher(under=["nohup"]), *probe], input="", capture_output=True, text=True)
    assert host.command("run", *given, "--", *probe, under=["nohup"]).stdout == plain.stdout


def test_signal_ends_a_run_whose_token_command_hangs(host):
    mark = host.dir / "pid"
    with start(["--token-command", f"echo $$ >{mark}.new; mv {mark}.new {mark}; exec sleep 600"], "sh", "-c",
               'echo; "$SSH_ASKPASS" "$1" & wait', "sh", WHOLE) as process:
        wait_until(mark.exists, "the token command")
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    command_line = Path(f"/proc/{mark.read_text().strip()}/cmdline")
    wait_until(lambda: not command_line.exists() or not command_line.read_bytes(), "the token command to end")


def test_token_command_may_leave_a_browser_open(host, given):
    os.mkfifo(host.dir / "open")
    try:
        assert logins(host, ["--token-command", f"cat {host.dir}/open 2>&- & cat {given[1]}"]) == [TOKEN]
    finally:
        (host.dir / "open").write_text("")


def test_command_that_suspends_itself_suspends_the_job(given):
    """As ssh does on ~^Z."""
    child = terminal([*product.launcher(), "sh", "-mc", '"$@"; echo stopped $?; fg', "sh", product.COMMAND, "run",
                      *given, "--", "sh", "-c", "kill -TSTP $$; echo resumed; exit 5"])
    screen, status = finish(child)
    assert screen.index(f"stopped {128 + signal.SIGTSTP}") < screen.rindex("resumed") and status == 5
