"""A real PostgreSQL: a PAM host that is not root, and whose accounts are not in passwd."""

from pathlib import Path

import pytest

from support import product
from support.bastion import SIZES
from support.system import Daemon, free_port

pytest_plugins = ["support.bastion"]


@pytest.fixture(scope="module")
def psql(shared_bastion):
    """psql(role, password) logs in over TCP and asks for the role's name."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not programs:
        pytest.skip("needs initdb (Debian package postgresql)")
    programs, box, port, data = programs.parent, shared_bastion.box, free_port(), "/home/database/data"
    box.add_user("database")
    box.shell(f"{programs}/initdb --no-sync --auth=reject {data} && echo 'host all all 127.0.0.1/32 pam' "
              f">{data}/pg_hba.conf && printf 'create role %s login;\\n' reporting billing | "
              f"{programs}/postgres --single -D {data} postgres", user="database")
    server = Daemon(box.command(programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "",
                                "-c", "shared_buffers=1MB", "-F", user="database",
                                env={"LD_PRELOAD": " ".join(product.PRELOAD)}), box.dir / "postgres.log")
    server.wait_until(lambda: "ready to accept connections" in server.log.read_text())
    yield lambda role, password: shared_bastion.call(
        programs / "psql", "-XAtw", "-h", "127.0.0.1", "-p", port, "-U", role, "-c", "select current_user", "postgres",
        env={"PGPASSWORD": password})
    server.process.terminate()  # Unlike a kill, this frees its shared memory.
    server.process.wait()


@pytest.fixture(autouse=True)
def roles(bastion):
    bastion.configure(roles={"operator": {"services": ["postgresql"], "accounts": ["reporting"]}})


@pytest.mark.parametrize("size", SIZES)
def test_token_opens_a_role_that_is_not_in_passwd(bastion, psql, size):
    assert bastion.call("getent", "passwd", "reporting").returncode == 2
    done = psql("reporting", bastion.issuer.token_of_size(size))
    assert done.stdout == "reporting\n", done.stderr
    [line] = bastion.decisions()
    assert (line["reason"], line["service"], line["account"]) == ("ok", "postgresql", "reporting")


def test_other_roles_and_passwords_are_refused(bastion, psql):
    for role, password, reasons in (("billing", bastion.issuer.token(), ["no-role"]), ("reporting", "secret", [])):
        assert "PAM authentication failed" in psql(role, password).stderr
        assert bastion.reasons() == reasons
