"""Three fresh hosts, and a machine that runs the playbook of examples/fleet against them by ssh."""

import json
import re
import shutil

from . import product
from .bastion import CONFIG, EXAMPLES, Bastion
from .bound import BOUND_CLIENT, SignIn
from .cluster import program
from .package import CLIENT, NAME
from .sandbox import Sandbox
from .system import need_program

NAMES = ("web-1", "web-2", "web-3")
NAMESPACE = "pam-k8s-oidc-hosts"
REPOSITORY = "/home/admin/fleet"
STORE = "/etc/security/k8s_oidc.versions"


def make_fresh(host, public_key):
    """Leaves the distribution's files, the account `ansible` and a client. Returns the Sshd for Ansible."""
    assert host.box.overlays
    host.record_sessions()
    host.box.shell("""
        umount "$(findmnt --noheadings --output TARGET --list | grep /security$)"
        rm -rf /etc/pam.d/token-* /etc/ssh/sshd_config.d/* /var/lib/man-db/auto-update /home/client/.ssh/config
        userdel -r deploy; userdel -r ops; ssh-keygen -A""")
    host.box.dpkg("--purge", NAME, CLIENT)
    host.box.add_user("ansible")
    host.box.write("/home/ansible/.ssh/authorized_keys", public_key, owner="ansible")
    host.write("/etc/sudoers", "ansible ALL=(ALL) NOPASSWD: ALL\n@includedir /etc/sudoers.d\n", 0o440)
    return host.box.sshd("Subsystem sftp internal-sftp")


def start_sshd(host):
    """What enable leaves to do without systemd."""
    host.sshd("bastion", "Include /etc/ssh/sshd_config.d/*.conf")


def try_login(host, token, account="ops"):
    """The reason that the host logs for a real ssh login."""
    host.decisions()
    done = host.run("ssh", f"{account}@bastion", "hostname", token=token)
    [reason] = host.reasons()
    assert done.stdout == (f"{host.box.hostname}\n" if reason == "ok" else ""), done.stderr
    return reason


def policy_files(host):
    """Each name under /etc/security, with its inode and the time of its last change."""
    return host.box.run("find", "/etc/security", "-printf", r"%p %i %C@\n").stdout


def drop_ins_of(host):
    return host.box.run("ls", "/etc/security/k8s_oidc.d/").stdout.split()


def simulate(host, claims):
    """The reason that the installed policy gives for these claims."""
    done = host.call(product.COMMAND, "explain", "--claims=-", "--user=ops", "--service=sshd", "--json",
                     user="root", input=json.dumps(claims))
    return json.loads(done.stdout)["reason"]


class Fleet:
    """`admin` has a copy of examples/fleet in `box`, with `issuer` in place of the example's provider."""

    def __init__(self, new_sandbox, new_dir, debs, cluster, ca):
        need_program("ansible-playbook", "ansible-core")
        self.box, self.cluster, self.hosts = new_sandbox(), cluster, []
        self.box.add_user("admin")
        self.box.shell(f"""rm -rf /etc/ssh/ssh_config /etc/ansible; mount -t tmpfs -o mode=755 tmpfs /usr/local/bin
            ln -s {product.COMMAND} /usr/local/bin; cp {program("kubectl")} /usr/local/bin""")
        self.box.write("/home/admin/.kube/config", cluster.admin_kubeconfig.read_text(), owner="admin")
        self.box.shell("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519", user="admin")
        for name in NAMES:
            root = Sandbox(new_dir("root"), pids=True, hostname=name, overlays=True, shared=[product.PREFIX, EXAMPLES])
            host = Bastion(root, ca)
            self.hosts.append(host)
            sshd = make_fresh(host, self.box.read("/home/admin/.ssh/id_ed25519.pub"))
            self.box.shell(f"""printf '%s\\n' 'Host {name}.example.com' 'HostName 127.0.0.1' >>.ssh/config \\
                'Port {sshd.port}' 'UserKnownHostsFile {sshd.known_hosts}'""", user="admin")
        self.issuer = self.hosts[0].issuer
        self.hosts[1].write(CONFIG, "# From before the fleet\n")

        self.committed = EXAMPLES / "fleet"
        self.check_out()
        self.path("packages").mkdir()
        for deb in debs:
            shutil.copy(deb, self.path("packages"))
        self.edit("policy/k8s_oidc.yaml", "    boundTo:", f"    caFile: {ca.file}\n    boundTo:")
        for file in [*self.path("policy").rglob("*.yaml"), *self.path("claims").rglob("*.json")]:
            file.write_text(self.localized(file.read_text()))

    def commit(self):
        self.committed = self.box.dir / "committed"
        shutil.rmtree(self.committed, ignore_errors=True)
        shutil.copytree(self.path("."), self.committed)

    def check_out(self):
        """Undoes every change to the repository since commit()."""
        shutil.rmtree(self.path("."), ignore_errors=True)
        shutil.copytree(self.committed, self.path("."))
        self.box.run("chown", "-R", "admin", REPOSITORY)

    def localized(self, text):
        return text.replace("https://sso.example.com/realms/corp", self.issuer.url)

    def path(self, name):
        return self.box.path(f"{REPOSITORY}/{name}")

    def edit(self, name, old, new):
        text = self.path(name).read_text()
        assert old in text
        self.path(name).write_text(text.replace(old, new))

    def shell(self, script, **options):
        return self.box.shell(f"cd {REPOSITORY}\n{self.localized(script)}", user="admin", timeout=300, **options)

    def play(self, command="ansible-playbook playbook.yml", fails_at=None):
        """Runs the playbook, and returns what it printed. It must succeed, or end at the task `fails_at`."""
        done = self.shell(command, check=False)
        assert (done.returncode != 0) == bool(fails_at), done.stdout + done.stderr
        assert not fails_at or re.findall(r"TASK \[(.*)\]", done.stdout)[-1].startswith(fails_at), done.stdout
        return done.stdout

    def claims(self, name, group="/sre"):
        return self.issuer.claims(aud=BOUND_CLIENT, sub=name, email=f"{name}@example.com", email_verified=True,
                                  groups=[group])

    def token(self, name, host, group="/sre"):
        """A token that is bound to this host."""
        return SignIn(self.issuer, **self.claims(name, group)).fresh(f"ssh://{host.box.hostname}.example.com")

    def stop(self):
        for host in self.hosts:
            for shell in host.shells:
                shell.child.close(force=True)
            host.server.stop()
            host.box.stop()
