"""The module beside passwords and keys, under sshd."""

import pytest

from support.bastion import CONFIG, KEY, PASSWORD, WHO, method, who
from support.system import free_port

pytest_plugins = ["support.bastion"]

METHODS = ["keyboard-interactive", "password"]


def break_config(bastion):
    bastion.write(CONFIG, "version: [\n")
    return "config"


def remove_config(bastion):
    bastion.box.run("rm", CONFIG)
    return "config"


def kill_issuer(bastion):
    bastion.configure(bastion.issuer.source(jwksUrl=f"https://127.0.0.1:{free_port()}/keys"))
    return "unavailable"


@pytest.mark.parametrize("fault", [break_config, remove_config, kill_issuer])
def test_passwords_and_keys_outlive_a_fault(bastion, fault):
    reason = fault(bastion)
    done = bastion.run("ssh", "deploy@bastion", "true")
    assert done.returncode == 255 and "this host cannot check the login now" in done.stderr
    assert bastion.reasons() == [reason]

    for name in METHODS:
        assert who(bastion.ssh_answering(PASSWORD, *method(name), "ops@bastion", WHO))[0] == "ops"
    assert who(bastion.call("ssh", "-i", KEY, "deploy@bastion", WHO))[0] == "deploy"
    assert who(bastion.call("sudo", "-S", "sh", "-c", WHO, user="ops", input=PASSWORD + "\n"))[0] == "root"
    assert who(bastion.call("su", "ops", "-c", WHO, input=PASSWORD + "\n"))[0] == "ops"
    assert bastion.reasons() == []


def test_passwords_outlive_the_module_itself(bastion):
    bastion.stack(bastion.box.read("/etc/pam.d/token-or-password").replace("pam_k8s_oidc.so", "pam_removed.so"))
    assert who(bastion.ssh_answering(PASSWORD, "ops@bastion", WHO))[0] == "ops"


@pytest.mark.parametrize("stack", ["token-only", "token-or-password"])
@pytest.mark.parametrize("name", METHODS)
def test_key_works_after_a_refused_token(bastion, stack, name):
    bastion.stack(f"@include {stack}")
    done = bastion.run("ssh", "-i", KEY, "-o", "NumberOfPasswordPrompts=1", *method(name, "publickey"),
                       "deploy@bastion", WHO, token=bastion.issuer.token(aud="wiki"))
    assert who(done) == ("deploy", {"deploy"}, {})
    assert bastion.reasons() == ["audience"]


@pytest.mark.parametrize("claims", [{}, {"aud": "wiki"}], ids=["allowed", "refused"])
def test_later_module_never_gets_a_token(bastion, claims):
    """That module finds no answer waiting and has to ask, which a password spares it."""
    bastion.write("/run/record", "#!/bin/sh\ncat >>/run/recorded\n", 0o755)
    bastion.write("/run/recorded", "")
    bastion.stack("auth optional pam_k8s_oidc.so", "auth optional pam_exec.so expose_authtok /run/record",
                  "auth required pam_deny.so")
    bastion.run("ssh", "deploy@bastion", "true", token=bastion.issuer.token_of_size(1100, **claims))
    assert len(bastion.reasons()) == 1 and bastion.box.read("/run/recorded") == ""

    bastion.ssh_answering(PASSWORD, *method("keyboard-interactive"), "ops@bastion", "true")
    assert bastion.box.read("/run/recorded").strip("\0") == PASSWORD


def test_password_goes_nowhere(bastion):
    before = len(bastion.server.requests)
    assert who(bastion.ssh_answering(PASSWORD, "ops@bastion", WHO))[0] == "ops"
    assert len(bastion.server.requests) == before and PASSWORD not in bastion.log()


@pytest.mark.parametrize("answer", ["", PASSWORD, "eyJ" + "A" * 100])
def test_required_module_lets_no_other_admit_the_login(bastion, answer):
    bastion.stack("auth required pam_k8s_oidc.so", "auth required pam_permit.so")
    assert bastion.ssh_answering(answer, "ops@bastion", "true").returncode == 255


def test_refused_token_does_not_open_an_account_with_an_empty_password(bastion):
    """Debian's pam_unix has nullok."""
    bastion.box.add_user("open")
    bastion.box.run("passwd", "-d", "open")
    done = bastion.call("su", "open", "-c", "true", input=bastion.issuer.token() + "\n")
    assert (done.returncode, bastion.reasons()) == (1, ["no-role"])


def test_control_without_ignore_drops_password_logins(bastion):
    """The reason for the examples' ignore=ignore: the password is right, and setcred then fails."""
    bastion.stack(bastion.box.read("/etc/pam.d/token-or-password").replace(" ignore=ignore", ""))
    assert bastion.ssh_answering(PASSWORD, *method("keyboard-interactive"), "ops@bastion", "true").returncode == 255
    assert "pam_setcred" in bastion.log()
