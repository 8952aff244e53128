"""The commands of doc/bastion.md, run as they stand against a real cluster, and the remedies of doc/security.md."""

import re

from support import product
from support.bastion import WHO, who
from support.cluster import program
from support.system import CHECKOUT, PATH, wait_until

pytest_plugins = ["support.bastion"]

BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```", (CHECKOUT / "doc/bastion.md").read_text())


def test_expired_account_shuts_out_a_token_and_a_locked_password_does_not(bastion):
    bastion.box.run("usermod", "--lock", "ops")
    assert who(bastion.run("ssh", "ops@bastion", WHO))[0] == "ops"
    bastion.box.run("usermod", "--expiredate", "1", "ops")
    assert bastion.run("ssh", "ops@bastion", "true").returncode == 255
    assert "account ops has expired" in bastion.log()


def test_from_nothing_to_a_first_login(bastion, start_cluster):
    box, cluster = bastion.box, start_cluster()
    env = {"KUBECONFIG": cluster.admin_kubeconfig, "PATH": f"/run/tools:{product.COMMAND.parent}:{PATH}"}

    def follow(sign, user="root"):
        [commands] = [block for block in BLOCKS if sign in block]
        start = "systemctl() { :; }; cd /run" if user == "root" else ""
        return box.shell(f"{start}\n{commands}", user=user, env=env).stdout

    bastion.stack("@include common-auth")
    bastion.write("/etc/sudoers", "@includedir /etc/sudoers.d\n", 0o440)
    box.shell("rm /etc/pam.d/token-* /etc/security/k8s_oidc.yaml; userdel -rf deploy; ssh-keygen -A")
    box.shell(f"mkdir /run/tools; ln -s {program('kubectl')} /run/tools/kubectl")

    follow("kubectl apply")
    wait_until(lambda: cluster.allows("system:serviceaccount:bastion:reviewer", verb="create",
                                      group="authentication.k8s.io", resource="tokenreviews"), "the binding")
    follow("useradd")
    assert "Allowed" in follow("pam-k8s-oidc explain")
    follow("sshd -t")
    token = box.read("/home/root/token").strip()
    bastion.token_file(token)
    assert "(deployers)" in follow("ssh deploy@bastion id", user="client")

    follow("/etc/sudoers.d/")
    assert "systemctl restart app" in bastion.run("ssh", "deploy@bastion", "sudo -nl", token=token).stdout
    follow("/etc/pam.d/sudo-i")
    bastion.write("/etc/sudoers.d/deployers", "%deployers ALL=(root) ALL\n", 0o440)
    done = bastion.run("ssh", "deploy@bastion", f"{product.COMMAND} split | sudo -S id -un", token=token, input=token)
    assert done.stdout == "root\n", done.stderr
