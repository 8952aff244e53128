"""The sandbox changes nothing outside itself.

Each test runs in a throw-away root, which plays the machine. So a broken sandbox harms only that.
"""

import shutil

import pytest

from support.sandbox import Sandbox
from support.system import SUPPORT

JAIL = "/run/jail"
START = """
import pathlib, subprocess, tempfile
from support.sandbox import Sandbox
directory = pathlib.Path(tempfile.mkdtemp())
directory.chmod(0o755)
"""


def make_jail(machine):
    """Makes a chroot at JAIL, with an /etc of its own."""
    shutil.copytree(SUPPORT, machine.dir / "support")
    machine.shell(f"""
        mkdir {JAIL}
        mount --rbind / {JAIL}
        cp -a /etc /run/jail-etc
        echo jail >/run/jail-etc/where
        mount --bind /run/jail-etc {JAIL}/etc""")


def change_times(machine):
    return machine.shell(f"find /etc /home /run/jail-etc {JAIL}/home -printf '%p %C@\\n'").stdout


def run_python(machine, script, under=()):
    """Runs START and the script. Fails if they change the machine or its chroot."""
    before = change_times(machine)
    done = machine.run(*under, "/usr/bin/python3", "-Bc", START + script, env={"PYTHONPATH": machine.dir}, check=False)
    assert change_times(machine) == before, done.stderr
    return done


@pytest.fixture
def machine(new_dir):
    made = Sandbox(new_dir("root"), overlays=True)
    try:
        top = made.run("nsenter", "--mount=/proc/self/ns/mnt", "stat", "--format=%d", "/etc").stdout.strip()
        if top != made.etc_device:
            pytest.skip("needs to run outside a chroot, where a broken sandbox could reach the real machine")
        make_jail(made)
        yield made
    finally:
        made.stop()


def test_it_works_in_a_chroot(machine):
    done = run_python(machine, """
box = Sandbox(directory)
box.add_user("visitor")
box.path("/etc/by-path").write_text("path")
print(box.shell("cat /etc/where /etc/by-path").stdout, box.user("visitor").home)
print(subprocess.check_output([*box.enter(), "cat", "etc/where"], text=True))
box.stop()
""", under=["chroot", JAIL])
    assert done.stdout.split() == ["jail", "path", "/home/visitor", "jail"], done.stderr


def test_it_does_not_start_if_commands_would_run_outside(machine):
    done = run_python(machine, """
Sandbox.enter = lambda self: ["nsenter", f"--mount=/proc/{self.holder.pid}/ns/mnt"]
Sandbox(directory).add_user("visitor")
""", under=["chroot", JAIL])
    assert "commands get another /etc" in done.stderr


def test_it_does_not_start_without_a_namespace_of_its_own(machine):
    machine.write("/usr/local/bin/unshare", '#!/bin/sh\n[ "$2" = true ] || { shift 3; exec "$@"; }\n', 0o755)
    assert "the mount namespace is the caller's" in run_python(machine, "Sandbox(directory)").stderr


def test_it_does_not_start_if_etc_was_not_replaced(machine):
    machine.write("/usr/local/bin/mount", '#!/bin/sh\n[ "$1" = --bind ] || exec /bin/mount "$@"\n', 0o755)
    assert "/etc is not the copy" in run_python(machine, "Sandbox(directory)").stderr


@pytest.mark.parametrize("path, words", [("/run/link/file", "has a link"), ("/usr/file", "may be the machine's"),
                                         ("/etc/../usr/file", "may be the machine's")])
def test_a_path_does_not_lead_outside(machine, path, words):
    done = run_python(machine, f"""
box = Sandbox(directory)
box.run("ln", "-s", "/etc", "/run/link")
box.path("{path}").touch()
""")
    assert words in done.stderr


@pytest.mark.parametrize("use", ["enter()", "path('/etc/file').touch()"])
def test_the_pid_of_another_process_is_refused(machine, use):
    done = run_python(machine, f"""
box = Sandbox(directory)
box.proc = pathlib.Path("/proc/self")
box.{use}
""")
    assert "is not the sandbox's" in done.stderr
