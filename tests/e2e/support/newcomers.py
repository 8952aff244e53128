"""A Bastion set up as doc/accounts.md says: NAME@example.com gets the account NAME, in GROUP, at the first login."""

import json

import pytest

from . import product
from .bastion import KEY, Bastion, method
from .system import SUPPORT, need_program, run
from .tokens import merged

GROUP = "people"
FIRST_UID, LAST_UID = 1879048192, 2147352575
TEMPLATE = "/run/pam-k8s-oidc/new-accounts"
OWNERS = "/etc/pam-k8s-oidc-accounts"
NSS_MODULE = product.PREFIX / "lib/libnss_k8s_oidc.so.2"
RESTORED = ("passwd", "shadow", "group", "gshadow", "subuid", "login.defs", "default/useradd", "pam.d/common-account")
# An administrator's mistake: sshd takes KEY for any name.
ANY_NAME_KEY = "AuthorizedKeysFile /etc/any-name.pub"


def uid_of(name, first=FIRST_UID, last=LAST_UID):
    """As doc/accounts.md defines it."""
    number = 0xcbf29ce484222325
    for byte in name.encode():
        number = (number ^ byte) * 0x100000001b3 % 2**64
    return first + number % (last - first + 1)


def gid_in(files):
    """GROUP's id, in `first_files`."""
    return int(files["group"].partition(f"\n{GROUP}:")[2].split(":")[1])


def install_nss_modules(sandbox):
    """Ours, and "directory": see nss_directory.c."""
    run("cc", "-shared", "-fPIC", "-o", sandbox.dir / "libnss_directory.so.2", SUPPORT / "nss_directory.c")
    sandbox.shell(f"""
        install -D -t /run/lib {NSS_MODULE} {sandbox.dir}/libnss_directory.so.2
        echo /run/lib >/etc/ld.so.conf.d/test.conf
        ldconfig -X""")


def nsswitch(site, passwd):
    site.write("/etc/nsswitch.conf", f"passwd: {passwd}\ngroup: files directory\nshadow: files\nhosts: files\n")


def configure_accounts(site, source=None, own=None, refresh=True, **keys):
    """`own` changes ownAccount. The role opens people's own accounts, and "shared", which does not exist."""
    own = merged({"match": "*@example.com", "memberOf": GROUP, "create": True}, own or {})
    site.configure({**(source or site.issuer.source(usernameClaim="email")), "ownAccount": own}, **{
        "roles": {"operator": {"services": ["sshd"], "ownAccount": True, "accounts": ["shared"]}}, **keys})
    if refresh:
        done = try_command(site, "refresh")
        assert done.returncode == 0, done.stderr


def try_command(site, *arguments, user="root", **options):
    return site.call(product.COMMAND, *arguments, user=user, **options)


def token_of(site, name, **claims):
    return site.issuer.token(**{"sub": f"id-of-{name}", "email": f"{name}@example.com", "email_verified": True,
                                **claims})


def ssh_as(site, name, command="id -un", by="keyboard-interactive", token=None, host="people"):
    return site.ssh_answering(token or token_of(site, name), *method(by), "-l", name, host, command)


def start_ssh(site, name, token, by="keyboard-interactive"):
    """The words of an ssh that can run beside others."""
    site.write("/home/client/tell", '#!/bin/sh\necho "$ANSWER"\n', 0o755)
    return site.box.command("ssh", "-n", "-o", "NumberOfPasswordPrompts=1", *method(by), f"{name}@people", "id -u",
                            user="client", env={"SSH_ASKPASS": "/home/client/tell", "ANSWER": token,
                                                "SSH_ASKPASS_REQUIRE": "force"})


def owner_record(site, name):
    return json.loads(site.box.read(f"{OWNERS}/{name}"))


def explain_login(site, name, token=None):
    done = try_command(site, "explain", "--json", "--user", name, "--service", "sshd",
                       input=token or token_of(site, name))
    return json.loads(done.stdout)


def useradd_hook(site, when, script):
    """Has useradd run this before ("pre") or after ("post") its work."""
    site.write(f"/etc/shadow-maint/useradd-{when}.d/test", f"#!/bin/sh\n{script}\n", 0o755)


def admit_every_account(site):
    """An account stack without pam_unix, so that only the product can stop a login."""
    site.write("/etc/pam.d/common-account", "account required pam_permit.so\n")


def traces_of(site, name):
    """Which files know the account."""
    lines = [file for file in ("passwd", "shadow", "group")
             if f"\n{name}:" in site.box.path(f"/etc/{file}").read_text()]
    return lines + [path for path in (f"/home/{name}", f"{OWNERS}/{name}") if site.box.path(path).exists()]


@pytest.fixture(scope="module")
def shared_newcomers(new_sandbox, ca):
    need_program("useradd", "passwd")
    made = Bastion(new_sandbox(), ca)
    made.box.add_group(GROUP)
    install_nss_modules(made.box)
    made.box.shell(f"install -m 644 {KEY}.pub /etc/any-name.pub")
    made.box.shell("sed -i /^postgres:/d /etc/passwd /etc/shadow /etc/group /etc/gshadow")
    made.sshd("people", "KbdInteractiveAuthentication yes", "PasswordAuthentication yes", ANY_NAME_KEY)
    yield made
    made.server.stop()


@pytest.fixture(scope="module")
def first_files(shared_newcomers):
    """The text of each file in RESTORED, before any test."""
    return {name: shared_newcomers.box.path(f"/etc/{name}").read_text() for name in RESTORED}


@pytest.fixture
def site(shared_newcomers, first_files):
    for name, text in first_files.items():
        shared_newcomers.box.path(f"/etc/{name}").write_text(text)
    shared_newcomers.box.shell(f"""
        rm -rf {OWNERS} /run/pam-k8s-oidc /run/directory-down /run/nscd /run/hook* /etc/shadow-maint /etc/*.lock
        rm -rf /etc/nscd.conf /etc/security/k8s_oidc.d
        cd /home; ls | grep -vxE 'root|client|deploy|ops' | xargs rm -rf""")
    nsswitch(shared_newcomers, "files directory k8s_oidc")
    configure_accounts(shared_newcomers)
    return shared_newcomers.reset(keep_config=True)
