"""The commands of doc/bastion.md, run as they stand against a real cluster, and the remedies of doc/security.md."""

import re

import pytest
import yaml

from support import guide, product
from support.bastion import CONFIG, EXAMPLES, KEY, WHO, Bastion, who
from support.bound import SignIn
from support.cluster import kubeconfig, program
from support.host import to_yaml
from support.system import PATH, need_program, wait_until
from support.tokens import ABSENT

pytest_plugins = ["support.bastion"]


def block(sign, page="bastion", language="sh"):
    return guide.block(sign, page, language)


def as_root(commands):
    return f"systemctl() {{ :; }}; cd /run\n{commands}"


@pytest.fixture
def fresh(new_sandbox, ca):
    """A host of the test's own, with Debian's stacks."""
    made = Bastion(new_sandbox(), ca).reset()
    made.stack("@include common-auth")
    made.box.shell("rm /etc/pam.d/token-*; ssh-keygen -A")
    yield made
    made.server.stop()


def test_with_a_key_and_a_token_the_administrator_stays_exempt(bastion):
    settings = (EXAMPLES / "sshd_config.d/10-key-and-token.conf").read_text()
    exemption = re.findall(r"(?m)^#   (.*)", settings.replace("User admin", "User deploy"))
    bastion.stack("@include token-only")
    bastion.write("/etc/ssh/20-key-alone.conf", "\n".join(exemption) + "\n")
    bastion.sshd("both", f"Include {EXAMPLES}/sshd_config.d/10-key-and-token.conf /etc/ssh/20-key-alone.conf")
    exempt, other = (bastion.call("ssh", "-oBatchMode=yes", "-i", KEY, f"{name}@both", "id -un")
                     for name in ("deploy", "ops"))
    assert exempt.stdout == "deploy\n" and "Permission denied (keyboard-interactive" in other.stderr


def test_account_of_the_browser_guide(fresh):
    config = yaml.safe_load(block("deviceFlow", "clients", "yaml"))
    config["issuers"][0].update(fresh.issuer.source(clientId=ABSENT, boundTo=["ssh://bastion"]))
    fresh.write(CONFIG, to_yaml(config))
    fresh.box.shell(block("useradd", "clients") + f"{product.COMMAND} enable")
    token = SignIn(fresh.issuer, email="alice@example.com", email_verified=True, groups=["/sre"]).fresh("ssh://bastion")
    assert who(fresh.run("ssh", "alice@bastion", WHO, token=token))[0] == "alice"


def test_expired_account_shuts_out_a_token_and_a_locked_password_does_not(bastion):
    bastion.box.run("usermod", "--lock", "ops")
    assert who(bastion.run("ssh", "ops@bastion", WHO))[0] == "ops"
    bastion.box.run("usermod", "--expiredate", "1", "ops")
    assert bastion.run("ssh", "ops@bastion", "true").returncode == 255
    assert "account ops has expired" in bastion.log()


def use_the_clients(bastion, token, admin_kubeconfig):
    """Gives the commands of doc/clients.md what they name, and runs them."""
    box = bastion.box
    for name in ("git", "rsync"):
        need_program(name)
    bastion.sshd("db", "Include /etc/ssh/sshd_config.d/*.conf")
    box.add_user("alice")
    bastion.write(CONFIG, box.read(CONFIG).replace("sudo], accounts: [deploy]", "sudo, su], accounts: [deploy, alice]"))
    box.shell("cp /run/examples/pam.d/token-or-password /etc/pam.d/\n"
              "sed -i 's/^@include common-auth$/@include token-or-password/' /etc/pam.d/su")
    box.run(product.COMMAND, "enable")
    bastion.write("/run/tools/systemctl", '#!/bin/sh\necho "$(id -un) would $*"\n', 0o755)
    bastion.write("/etc/sudoers.d/path", "Defaults secure_path=/run/tools:/usr/bin\n", 0o440)
    bastion.write("/run/secrets/bastion/token", token)
    bastion.write("/home/client/admin", admin_kubeconfig.read_text())
    bastion.write("/home/client/.kube/config", to_yaml(kubeconfig({"server": "https://127.0.0.1:1"}, {"token": token})))
    bastion.token_file(token, "deploy")
    box.shell("git init -q --bare repo", user="deploy")
    box.shell("""mkdir site; echo page >site/index; cp /run/examples/askpass.sh .
        git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
        git remote add origin deploy@bastion:repo; git config push.default current""", user="client")
    bastion.decisions()

    bastion.sshd("bastion.example.com", "Include /etc/ssh/sshd_config.d/*.conf")
    bastion.write("/home/client/roll-out", "#!/bin/sh\nssh deploy@bastion.example.com true\n", 0o755)
    printed, commands = "", "".join(block(sign, "clients") for sign in ("rsync", "./roll-out", "TOKEN_HOSTS"))
    env = {"KUBECONFIG": "/home/client/admin", "PATH": f"/run/tools:{product.COMMAND.parent}:{PATH}",
           "XDG_RUNTIME_DIR": "/home/client"}
    for command in commands.replace("\\\n", "").splitlines():
        if "sudo" in command:  # It is for a session on the host, which has the role's group.
            command = f"pam-k8s-oidc run --token-file token -- ssh deploy@bastion 'PATH={env['PATH']} {command}'"
        done = bastion.call("sh", "-c", command, env=env, input="")
        assert done.returncode == 0 and set(bastion.reasons()) == {"ok"}, (command, done.stderr)
        printed += done.stdout
    assert "root would restart app" in printed and "(deployers)" in printed
    assert box.read("/home/deploy/site/index") == "page\n"


def test_from_nothing_to_a_first_login(fresh, start_cluster):
    bastion, box, cluster = fresh, fresh.box, start_cluster()
    env = {"KUBECONFIG": cluster.admin_kubeconfig, "PATH": f"/run/tools:{product.COMMAND.parent}:{PATH}"}

    def follow(sign, user="root"):
        return box.shell(as_root(block(sign)) if user == "root" else block(sign), user=user, env=env).stdout

    bastion.write("/etc/sudoers", "@includedir /etc/sudoers.d\n", 0o440)
    box.shell(f"rm {CONFIG}; userdel -rf deploy")
    box.shell(f"mkdir /run/tools; cp {program('kubectl')} /run/tools/")  # Other users may not enter root's home.

    follow("reviewer-host.yaml")
    wait_until(lambda: "yes" in cluster.kubectl("auth", "can-i", "create", "tokenreviews", "--all-namespaces",
                                                "--as=system:serviceaccount:pam-k8s-oidc-hosts:any", check=False),
               "the binding")
    follow("version: 1")
    assert "Allowed" in follow("pam-k8s-oidc explain")
    follow("enable\n")
    token = box.read("/home/root/token").strip()
    bastion.token_file(token)
    assert "(deployers)" in follow("ssh deploy@bastion id", user="client")
    assert "session=opened" in bastion.log()

    box.shell(as_root(re.sub("(?m)^name=.*", "name=a.test audience=ssh://b image=c/d:2", block("client-pod.yaml"))),
              env=env)
    pod = yaml.safe_load(cluster.kubectl("-n", "bastion", "get", "pod", "deploy", "-o", "yaml"))["spec"]
    assert "deploy@a.test" in pod["containers"][0]["args"] and pod["containers"][0]["image"] == "c/d:2"
    assert pod["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["audience"] == "ssh://b"
    known = cluster.kubectl("-n", "bastion", "get", "configmap", pod["volumes"][1]["configMap"]["name"], "-o",
                            "jsonpath={.data.known_hosts}")
    assert known.split()[:3] == ["a.test", *box.read("/etc/ssh/ssh_host_ed25519_key.pub").split()[:2]]

    assert "authorizedkeysfile /etc/ssh/authorized_keys/%u\n" in follow("sshd -T -C")
    planted = bastion.run("ssh", "deploy@bastion", "mkdir .ssh && cat >.ssh/authorized_keys", token=token,
                          input=box.read(f"{KEY}.pub"))
    assert planted.returncode == 0
    assert "Permission denied" in bastion.call("ssh", "-oBatchMode=yes", "-i", KEY, "deploy@bastion", "true").stderr

    follow("/etc/sudoers.d/")
    assert "systemctl restart app" in bastion.run("ssh", "deploy@bastion", "sudo -nl", token=token).stdout
    follow("enable --sudo")
    done = bastion.run("ssh", "deploy@bastion", f"{product.COMMAND} split | sudo -S id -un", token=token, input=token)
    assert done.stdout == "root\n", done.stderr
    use_the_clients(bastion, token, cluster.admin_kubeconfig)
