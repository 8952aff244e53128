"""A terminal as a person sees it, and a phone's camera pointed at it."""

import time

import pytest

from .system import need_program, run, wait_until

# For each character of a picture, whether its upper and its lower half have ink.
HALVES = {" ": (False, False), "\u2580": (True, False), "\u2584": (False, True), "\u2588": (True, True)}


class Screen:
    """Runs a command on a terminal of 80 columns and 24 lines. As a context manager it ends the command."""

    def __init__(self, command):
        pexpect = pytest.importorskip("pexpect", reason="needs the Debian package python3-pexpect")
        pyte = pytest.importorskip("pyte", reason="needs the Debian package python3-pyte")
        self.pexpect, self.display = pexpect, pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.display)
        self.child = pexpect.spawn(command[0], command[1:], dimensions=(24, 80))
        self.child.delaybeforesend, self.child.ptyproc.delayafterclose = None, 0.02

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.display.display).rstrip()

    def _read_until(self, done):
        """Returns False if the command ends first."""
        deadline = time.monotonic() + 60
        while not done():
            try:
                self.stream.feed(self.child.read_nonblocking(1 << 16, max(deadline - time.monotonic(), 0)))
            except self.pexpect.EOF:
                return False
            except self.pexpect.TIMEOUT:
                pytest.fail(f"the screen stays at:\n{self.text}")
        return True

    def wait_for(self, prompt):
        """Waits until the cursor stands behind this text. Returns the screen's text."""
        def shown():
            return self.display.display[self.display.cursor.y].rstrip().endswith(prompt.rstrip())

        assert self._read_until(shown), f"no {prompt!r} came after:\n{self.text}"
        return self.text

    def answer(self, prompt, line=""):
        self.wait_for(prompt)
        row = self.display.cursor.y, self.text
        self.child.sendline(line)
        self._read_until(lambda: (self.display.cursor.y, self.text) != row)

    def interrupt(self):
        """Presses Ctrl-C until the command ends: sudo misses one that comes just as its prompt appears."""
        wait_until(lambda: not self.child.isalive() or self.child.sendintr(), "Ctrl-C to work", interval=0.2)

    def finish(self):
        """Waits for the command to end. Returns its exit status, or None if a signal ended it."""
        self._read_until(lambda: False)
        return self.child.wait()


def scan(text, directory):
    """What a QR code reader finds in this text on a dark terminal, whose other characters count as grey."""
    program, scale = need_program("zbarimg", "zbar-tools"), 6
    lines = [line.ljust(84) for line in ["", *(f"  {line}" for line in text.splitlines()), ""]]
    rows = [b"".join(bytes([255 * HALVES[cell][half] if cell in HALVES else 90]) * scale for cell in line[:84])
            for line in lines for half in (0, 1)]
    picture = directory / "screen.pgm"
    picture.write_bytes(b"P5 %d %d 255\n" % (84 * scale, len(rows) * scale) + b"".join(row * scale for row in rows))
    return run(program, "--quiet", "--raw", "--nodbus", "-Sdisable", "-Sqrcode.enable", picture,
               check=False).stdout.strip()
