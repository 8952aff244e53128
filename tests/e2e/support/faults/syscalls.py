"""Has strace kill, stop or fail a login at one chosen system call."""

import collections
import re

from ..system import need_program
from .application import Application

CHANGES = "mkdirat,write,fchmod,fchmodat,fsync,renameat,renameat2,unlinkat,flock,openat"
NO_LEAK_CHECK = {"LSAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer cannot work under strace.


class Call(collections.namedtuple("Call", "name number line")):
    """The `number`th call of `name` that an Application makes."""

    def inject(self, effect):
        """For `under=`. `effect` is strace's, such as "signal=KILL" or "error=EIO"."""
        return [need_program("strace"), "-D", "-qq", "-o/dev/null", f"-etrace={self.name}",
                f"-einject={self.name}:{effect}:when={self.number}"]


def changes(host, answer, directory):
    """Logs in, and returns each Call that changed something in `directory`."""
    log, counts, calls = host.dir / "strace.log", collections.Counter(), []
    with Application(host, under=[need_program("strace"), "-qq", "-y", "-o", log, f"-etrace={CHANGES}"],
                     env=NO_LEAK_CHECK) as application:
        application.login(answer).expect("ok")
    for line in log.read_text().splitlines():
        if match := re.match(r"\w+(?=\()", line):
            counts[name := match[0]] += 1
            if f"<{directory}" in line and (name != "openat" or "O_CREAT" in line):
                calls.append(Call(name, counts[name], line))
    return calls
