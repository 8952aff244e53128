"""Ports, background processes, and the programs that the tests take from the machine or install."""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
SUPPORT = Path(__file__).resolve().parent
DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pam-k8s-oidc-tests"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NOBODY = 65534


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def need_audit_sessions():
    if not Path("/proc/self/sessionid").exists():
        pytest.skip("needs a kernel with audit session ids")


def need_program(name, package=None):
    """Returns the program's path, or skips the test."""
    found = shutil.which(name) or shutil.which(name, path=PATH)
    if not found:
        pytest.skip(f"needs {name} (Debian package {package or name})")
    return found


def run(*command, input="", check=True, timeout=60, **options):
    """subprocess.run with text pipes. With `check`, a failure shows what the command printed."""
    done = subprocess.run([str(word) for word in command], input=input, capture_output=True, encoding="utf-8",
                          errors="surrogateescape", timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def install_once(name, command):
    """Returns DOWNLOADS/name, filled by running `command(directory)` the first time. Skips if that fails."""
    directory = DOWNLOADS / name
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with open(DOWNLOADS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        unfinished = DOWNLOADS / f"{name}.unfinished"
        if unfinished.exists() or not directory.exists():
            unfinished.touch()
            shutil.rmtree(directory, ignore_errors=True)
            program, *arguments = command(directory)
            if not shutil.which(program):
                pytest.skip(f"needs {program} to install {name} in {directory}")
            done = run(program, *arguments, check=False, timeout=900)
            if done.returncode != 0:
                pytest.skip(f"{program} could not install {name}: {' '.join(done.stderr.split())[-300:]}")
            unfinished.unlink()
    return directory


def free_port():
    """A loopback port that is free now.

    A closed connection leaves it in TIME_WAIT, so for a minute the kernel gives it to no one else, while a
    server that sets SO_REUSEADDR can bind it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def wait_until(condition, what, timeout=30, interval=0.05):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(interval)
    return value


class Daemon:
    """A background process with its output in the file `log`. It ends with pytest, even if that is killed."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with open(log, "wb") as output:
            self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    def wait_until(self, ready, timeout=120):
        def poll():
            assert self.process.poll() is None, f"{self.process.args} ended:\n{self.log.read_text()[-3000:]}"
            return ready()

        wait_until(poll, f"the process that writes {self.log}", timeout)

    def stop(self):
        self.process.kill()
        self.process.wait()
