"""Puts a program of the test's own in the verifier's place, and speaks the verifier's protocol."""

import contextlib
import functools
import os
import shlex
import struct
import tempfile
from pathlib import Path

from .. import product
from ..system import CHECKOUT, need_root, run

NAME = "pam-k8s-oidc-verify"
VERIFIER = product.HELPER.with_name(NAME)
RUN_VERIFIER = f'{shlex.quote(str(VERIFIER))} "$@"'  # for a script


def alone(*under):
    """For `under=`. The module kills process groups, so the application gets a PID namespace of its own."""
    need_root()
    return ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *under]


def children(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


def descendants(pam):
    """The ids of the live processes that an application has started. It must run alone(), and so inherits orphans."""
    def below(pid):
        return [each for child in children(pid) for each in (child, *below(child))]

    [application] = children(pam.process.pid)
    return [pid for pid in below(application) if status(pid).get("State", "Z")[0] != "Z"]


def status(pid):
    """The kernel's facts about a process, or none if it has gone."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {name: " ".join(value.split()) for name, _, value in (line.partition(":") for line in lines)}
    return {}


def stand_in(host, script, *arguments):
    """Has the host's module run this shell script as its verifier. Returns the script's path."""
    path = host.write(f"libexec/{NAME}", f"#!/bin/sh\n{script}\n", 0o755)
    helper = path.with_name(product.HELPER.name)
    if not helper.exists():
        helper.symlink_to(product.HELPER)
    host.stack(f"auth required {host.module(f'helper={helper}', *arguments)}")
    return path


def replying(host, output):
    """A script that reads its request, and prints these bytes."""
    return f"cat >/dev/null; cat {host.write('reply', output)}"


def compile_c(directory, name, *flags):
    """Compiles a C file of this directory."""
    run("cc", "-std=c11", "-O1", "-D_GNU_SOURCE", "-o", directory / name, Path(__file__).with_name(f"{name}.c"), *flags)
    return directory / name


@functools.lru_cache(maxsize=None)
def tag(name):
    """The number of a field, such as "REPLY_REASON". The compiler reads it from the product's headers."""
    text = ('#include <stdio.h>\n#include "common/nolibs/verifier_protocol.h"\n#include "host/decision/reader.h"\n'
            f'int main(void) {{ printf("%d", {name}); }}')
    with tempfile.TemporaryDirectory() as directory:
        run("cc", "-D_GNU_SOURCE", f"-I{CHECKOUT}", "-o", f"{directory}/tag", "-xc", "-", input=text)
        return int(run(f"{directory}/tag").stdout)


def frame(fields):
    """A frame, from a dict of tag names and values. A value is text, bytes, a list of those, or None for no field."""
    def field(name, value):
        data = b"".join(os.fsencode(each) + b"\0" for each in value) if isinstance(value, list) else os.fsencode(value)
        return struct.pack(">BI", tag(name), len(data)) + data + b"\0"

    return b"".join(field(name, value) for name, value in fields.items() if value is not None) + b"?"
