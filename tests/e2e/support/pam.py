"""Drives a PAM stack through libpam, one call at a time, by way of pam_driver.c."""

import dataclasses
import os
import select
import subprocess
import tempfile
import time

from . import audit, product
from .system import SUPPORT, run

PAM_SILENT = 0x8000
PAM_ESTABLISH_CRED, PAM_DELETE_CRED, PAM_REINITIALIZE_CRED, PAM_REFRESH_CRED = 0x2, 0x4, 0x8, 0x10

CODES = {0: "PAM_SUCCESS", 3: "PAM_SERVICE_ERR", 4: "PAM_SYSTEM_ERR", 5: "PAM_BUF_ERR", 6: "PAM_PERM_DENIED",
         7: "PAM_AUTH_ERR", 8: "PAM_CRED_INSUFFICIENT", 9: "PAM_AUTHINFO_UNAVAIL", 10: "PAM_USER_UNKNOWN",
         14: "PAM_SESSION_ERR", 17: "PAM_CRED_ERR", 19: "PAM_CONV_ERR", 20: "PAM_AUTHTOK_ERR",
         21: "PAM_AUTHTOK_RECOVERY_ERR", 25: "PAM_IGNORE", 28: "PAM_MODULE_UNKNOWN"}
CODE_OF_REASON = {"ok": "PAM_SUCCESS", "not-a-token": "PAM_CRED_INSUFFICIENT",
                  "unavailable": "PAM_AUTHINFO_UNAVAIL", "config": "PAM_SERVICE_ERR"}


def compile_driver(directory):
    driver = directory / "pam_driver"
    # A sanitizer's runtime is linked too, because a setuid host ignores LD_PRELOAD.
    run("cc", "-std=c11", "-O1", "-rdynamic", "-o", driver, SUPPORT / "pam_driver.c", "-Wl,--no-as-needed",
        *product.PRELOAD, "-lpam")
    return driver


@dataclasses.dataclass
class Result:
    """All that one PAM call did."""

    code: str = ""  # by name, such as "PAM_AUTH_ERR"
    prompts: list = dataclasses.field(default_factory=list)
    echoed_prompts: list = dataclasses.field(default_factory=list)  # the prompts that showed the answer
    messages: list = dataclasses.field(default_factory=list)  # errors and information for the client
    log: list = dataclasses.field(default_factory=list)  # syslog lines
    priorities: list = dataclasses.field(default_factory=list)  # facility | level, one for each of `log`
    env: dict = dataclasses.field(default_factory=dict)  # PAM's environment afterwards
    groups: list = dataclasses.field(default_factory=list)  # the process's supplementary group ids afterwards
    user: str = ""  # PAM_USER afterwards
    seconds: float = 0

    @property
    def audit(self):
        """The fields of the audit line, of which there must be exactly one."""
        decisions = audit.decisions(self.log)
        assert len(decisions) == 1, f"expected one audit line: {self}"
        return decisions[0]

    def expect(self, reason, *words, **fields):
        """Asserts the reason, the return code that goes with it, words in `detail`, and other audit fields.

        A field given as None must be absent. A password ("not-a-token") must leave no audit line.
        """
        assert self.code == CODE_OF_REASON.get(reason, "PAM_AUTH_ERR"), f"expected {reason}: {self}"
        if reason == "not-a-token":
            assert not audit.decisions(self.log), self
            return self
        line = self.audit
        wanted = {"result": "allowed" if reason == "ok" else "refused", "reason": reason, **fields}
        assert {name: line.get(name) for name in wanted} == wanted, self.log
        for word in words:
            assert str(word).lower() in line.get("detail", "").lower(), f"{word!r} is not in {self.log}"
        return self


class Handle:
    """One PAM handle in a process of its own; Host.pam() makes it. Each method returns a Result.

    As a context manager it calls pam_end, and fails the test unless the process then exits cleanly.
    """

    def __init__(self, command, timeout=60):
        self.timeout = timeout
        self.stderr = tempfile.TemporaryFile()
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.stderr)
        self.unread = b""

    def authenticate(self, *answers, flags=0):
        """Answers the prompts in turn. An answer is text, bytes, or a function from the prompt to one of those.

        None, or a prompt after the last answer, is a conversation error. Fails if the end of an answer, which
        for a token is its signature, shows in the log or in a message.
        """
        return self._call("authenticate", str(flags), answers)

    def acct_mgmt(self):
        return self._call("acct_mgmt", "0")

    def setcred(self, flags=PAM_ESTABLISH_CRED):
        return self._call("setcred", str(flags))

    def open_session(self):
        return self._call("open_session", "0")

    def close_session(self):
        return self._call("close_session", "0")

    def set_user(self, name):
        return self._call("user", name)

    def set_rhost(self, name):
        return self._call("rhost", name)

    def putenv(self, assignment):
        return self._call("putenv", assignment)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self.stderr, self.process:
            try:
                if not failure:
                    self.process.communicate(timeout=self.timeout)
                    assert self.process.returncode == 0, self._last_words()
            finally:
                self.process.kill()

    def _last_words(self):
        status = self.process.wait()
        self.stderr.seek(0)
        return f"the PAM host ended with status {status}: {self.stderr.read().decode(errors='replace')}"

    def _send(self, word, text):
        self.process.stdin.write(word.encode() + b" " + os.fsencode(text) + b"\0")
        self.process.stdin.flush()

    def _receive(self):
        while b"\0" not in self.unread:
            poll = select.poll()
            poll.register(self.process.stdout, select.POLLIN)
            assert poll.poll(self.timeout * 1000), f"the PAM host hung for {self.timeout} s"
            chunk = os.read(self.process.stdout.fileno(), 65536)
            assert chunk, self._last_words()
            self.unread += chunk
        record, self.unread = self.unread.split(b"\0", 1)
        return os.fsdecode(record).split(" ", 1)

    def _call(self, command, argument, answers=()):
        result, answers, secrets, start = Result(), iter(answers), [], time.monotonic()
        self._send(command, argument)
        while not result.code:
            word, text = self._receive()
            if word in ("prompt", "echoed_prompt"):
                result.prompts.append(text)
                if word == "echoed_prompt":
                    result.echoed_prompts.append(text)
                answer = next(answers, None)
                answer = answer(text) if callable(answer) else answer
                self._send("fail" if answer is None else "answer", answer or "")
                secrets.append(os.fsdecode(answer or "").strip()[-24:])
            elif word == "message":
                result.messages.append(text)
            elif word == "log":
                result.log.append(text)
            elif word == "priority":
                result.priorities.append(int(text))
            elif word == "env":
                result.env.update([text.split("=", 1)])
            elif word == "group":
                result.groups.append(int(text))
            elif word == "user":
                result.user = text
            else:
                result.code = CODES.get(int(text), text)
        result.seconds = time.monotonic() - start
        shown = "\n".join(result.log + result.messages + result.prompts)
        assert not any(len(secret) >= 16 and secret in shown for secret in secrets), f"an answer leaked: {result}"
        return result
