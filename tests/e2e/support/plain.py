"""Functions for a Bastion as its distribution leaves it, before enable."""

from .bastion import CONFIG, KEY, PASSWORD
from .host import to_yaml
from .newcomers import install_nss_modules
from .sandbox import CHEAP_KEX

SRE = {"services": ["sshd", "sudo", "sudo-i"], "ownAccount": True, "accounts": ["deploy"],
       "unixGroups": ["host-admins"], "useSession": "1h"}

SHARED = "auth required pam_env.so\nauth [default=1 ignore=ignore success=ok] pam_localuser.so\n" \
         "auth sufficient pam_unix.so nullok nodelay\nauth required pam_deny.so\n" \
         "account required pam_unix.so\nsession required pam_unix.so\n"
RHEL = {"password-auth": SHARED, "system-auth": SHARED, "postlogin": "session optional pam_umask.so silent\n",
        "sshd": "#%PAM-1.0\nauth       substack     password-auth\nauth       include      postlogin\n"
                "account    include      password-auth\nsession    optional     pam_selinux.so close\n"
                "session    required     pam_loginuid.so\nsession    optional     pam_selinux.so open env_params\n"
                "session    include      password-auth\n",
        "sudo": "".join(f"{kind:11}include      system-auth\n" for kind in ("auth", "account", "session")),
        "sudo-i": "".join(f"{kind:11}include      sudo\n" for kind in ("auth", "account", "session"))}


def make_plain(plain):
    """Leaves the distribution's files. ops is an administrator with KEY and PASSWORD. deploy has neither."""
    install_nss_modules(plain.box)
    plain.write("/home/root/tell", '#!/bin/sh\necho "$ANSWER"\n', 0o755)
    plain.write("/etc/sudoers", "ops ALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n", 0o440)
    plain.box.shell(f"""
        rm -rf /etc/pam.d/token-* /etc/ssh/sshd_config.d/* /home/deploy/.ssh; ssh-keygen -A
        sed -i 's/pam_unix.so nullok/& nodelay/' /etc/pam.d/common-auth
        echo "here $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/etc/ssh/ssh_known_hosts
        printf 'ProxyCommand /usr/sbin/sshd -i\\nNumberOfPasswordPrompts 1\\n{CHEAP_KEX}\\n' >/etc/ssh/ssh_config
        mkdir /run/saved; cp -a /etc /home /run/saved""")


def restore(plain):
    assert plain.box.overlays
    plain.box.shell("rm -rf /run/pam-k8s-oidc /run/sshd.pid /usr/local/bin/sudo /var/lib/authselect\n"
                    "for top in etc home; do rsync -a --checksum --delete /run/saved/$top/ /$top; done")
    write_policy(plain)
    plain.box.syslog(clear=True)
    return plain


def write_policy(plain, member_of="sso-users", **roles):
    roles = {"sre": SRE, "engineer": {"services": ["sshd"], "ownAccount": True}, **roles}
    plain.write(CONFIG, to_yaml({
        "version": 1, "roles": roles, "bindings": [{"from": "corp", "groups": [r], "roles": [r]} for r in roles],
        "issuers": [plain.issuer.source(usernamePrefix="-", groupsClaim="groups",
                                        ownAccount={"match": "*", "memberOf": member_of, "create": True})]}))


def login_files(plain):
    return plain.box.shell("cd /etc; grep -R '' pam.d ssh/sshd_config* sudoers* nsswitch.conf | sort").stdout


def enable_refuses(plain, *arguments):
    """What enable prints. It must change nothing."""
    before = login_files(plain) + plain.box.read("/etc/group")
    said = plain.command("enable", *arguments, status=1)
    assert "nothing is changed" in said and login_files(plain) + plain.box.read("/etc/group") == before
    return said


# Each of these starts an sshd of its own, which reads today's settings.
def by_token(plain, account, command="id -un", role="sre"):
    token = plain.issuer.token(sub=account, groups=[role], pad="x" * 1500)
    return plain.run("ssh", f"{account}@here", command, token=token, user="root").stdout.strip()


def by_key(plain, account):
    return plain.call("ssh", "-oBatchMode=yes", "-i", KEY, f"{account}@here", "true", user="root").returncode == 0


def by_password(plain):
    return plain.call("ssh", "ops@here", "true", user="root", env={
        "SSH_ASKPASS": "/home/root/tell", "SSH_ASKPASS_REQUIRE": "force", "ANSWER": PASSWORD}).returncode == 0


def sudo_by_password(plain, account):
    return plain.call("sudo", "-S", "true", user=account, input=PASSWORD + "\n").returncode == 0


def give_key(plain, account, path=None):
    plain.write(path or f"/home/{account}/.ssh/authorized_keys", plain.box.read(f"{KEY}.pub"))


def be_rhel(plain):
    for name, text in RHEL.items():
        plain.write(f"/etc/pam.d/{name}", text)
