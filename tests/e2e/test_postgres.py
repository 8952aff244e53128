"""A real PostgreSQL: a PAM host that is not root, and whose accounts are not in passwd.

It is set up by the commands in doc/module.md.
"""

from pathlib import Path

import pytest

from support import product
from support.bastion import EXAMPLES, SIZES
from support.guide import block
from support.system import Daemon, free_port

pytest_plugins = ["support.bastion"]

SET_UP = block("/etc/pam.d/postgresql", "module")
CLAIMS = {"aud": "postgresql://db.example.com", "groups": ["analysts"]}


@pytest.fixture(scope="module")
def psql(shared_bastion):
    """psql(role, password) logs in over TCP and asks for the role's name."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not programs:
        pytest.skip("needs initdb (Debian package postgresql)")
    programs, box, port, data = programs.parent, shared_bastion.box, free_port(), "/run/database/data"
    box.shell("mount -t tmpfs -o mode=755 tmpfs /var/lib; id postgres || useradd postgres; "
              "install -d -o postgres /run/database")
    box.shell(f"{programs}/initdb --no-sync --auth=reject {data} && echo 'host all all 127.0.0.1/32 pam' "
              f">{data}/pg_hba.conf && printf 'create role %s login;\\n' reporting billing | "
              f"{programs}/postgres --single -D {data} postgres", user="postgres")
    server = Daemon(box.command(programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "",
                                "-c", "shared_buffers=1MB", "-F", user="postgres",
                                env={"LD_PRELOAD": " ".join(product.PRELOAD)}), box.dir / "postgres.log")
    server.wait_until(lambda: "ready to accept connections" in server.log.read_text())
    yield lambda role, password: shared_bastion.call(
        programs / "psql", "-XAtw", "-h", "127.0.0.1", "-p", port, "-U", role, "-c", "select current_user", "postgres",
        env={"PGPASSWORD": password})
    server.process.terminate()  # Unlike a kill, this frees its shared memory.
    server.process.wait()


def follow(bastion, steps):
    done = bastion.call("sh", "-ec", steps, user="root")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def set_up(bastion, psql, ca):
    """Both configs have fetched keys and single-use tokens."""
    bastion.box.shell("rm -rf /var/cache/pam-k8s-oidc* /var/lib/pam-k8s-oidc*")
    bastion.configure(bastion.issuer.source(singleUse=True))
    follow(bastion, SET_UP.replace("https://sso.example.com/realms/corp",
                                   f"{bastion.issuer.url}\n    caFile: {ca.file}\n    singleUse: true")
           .replace("version: 1", "version: 1\ntimeout: 20s"))
    bastion.box.syslog(clear=True)


def ssh(bastion, token):
    return bastion.run("ssh", "deploy@bastion", "id -un", token=token).stdout


def test_the_example_is_the_stack_of_the_guide(bastion):
    stack = bastion.box.read("/etc/pam.d/postgresql").replace("\\\n  ", "")  # The man page needs short lines.
    assert (EXAMPLES / "pam.d/postgresql").read_text().endswith("\n\n" + stack)


@pytest.mark.parametrize("size", SIZES)
def test_token_opens_a_role_that_is_not_in_passwd(bastion, psql, size):
    assert bastion.call("getent", "passwd", "reporting").returncode == 2
    done = psql("reporting", bastion.issuer.token_of_size(max(size, 700), **CLAIMS))
    assert done.stdout == "reporting\n", done.stderr
    [line] = bastion.decisions()
    assert (line["reason"], line["service"], line["account"]) == ("ok", "postgresql", "reporting")


def test_other_roles_and_passwords_are_refused(bastion, psql):
    token = bastion.issuer.token(**CLAIMS)
    for role, password, reasons in (("billing", token, ["no-role"]), ("reporting", "secret", [])):
        assert "PAM authentication failed" in psql(role, password).stderr
        assert bastion.reasons() == reasons


def test_root_and_postgres_each_keep_keys_and_records(bastion, psql):
    issuer, fetches = bastion.issuer, bastion.issuer.fetches()
    for jti in "first", "second":
        for_database, for_ssh = issuer.token(jti=jti, **CLAIMS), issuer.token(jti=jti)
        assert [psql("reporting", for_database).stdout, ssh(bastion, for_ssh)] == ["reporting\n", "deploy\n"]
        assert [psql("reporting", for_database).stdout, ssh(bastion, for_ssh)] == ["", ""]
        assert bastion.reasons() == ["ok", "ok", "replayed", "replayed"]
    assert issuer.fetches() == fetches + 2
    follow(bastion, "pam-k8s-oidc check; pam-k8s-oidc refresh; "
                    "runuser -u postgres -- pam-k8s-oidc refresh --config /etc/security/k8s_oidc-postgresql.yaml")


def test_directories_that_were_given_to_postgres_are_given_back(bastion, psql):
    issuer = bastion.issuer
    used = issuer.token(**{**CLAIMS, "aud": [CLAIMS["aud"], "bastion"]})
    ssh(bastion, used)
    follow(bastion, "chown -R postgres /var/cache/pam-k8s-oidc /var/lib/pam-k8s-oidc")
    ssh(bastion, issuer.token())
    admitted, locked_out = bastion.decisions()
    assert (admitted["reason"], locked_out["reason"]) == ("ok", "config") and "the owner of" in locked_out["detail"]
    assert "delete a cache, because that user could have put keys there" in locked_out["detail"]

    follow(bastion, block("chown -R root", "../CHANGELOG"))
    for for_ssh, for_database in (used, used), (issuer.token(), issuer.token(**CLAIMS)):
        ssh(bastion, for_ssh)
        psql("reporting", for_database)
    assert bastion.reasons() == ["replayed", "replayed", "ok", "ok"]
