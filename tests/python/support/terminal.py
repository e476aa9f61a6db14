"""Runs the command on a pseudo-terminal, as a person would."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
from contextlib import suppress


def on_terminal(*words, columns=80, typed="", interrupt_at=None):
    """The exit status and the screen's text. Presses Ctrl-C once `interrupt_at` has appeared."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    screen = b""
    with subprocess.Popen(map(str, words), stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(ours, 1 << 16):
                screen += chunk
                if interrupt_at and interrupt_at.encode() in screen:
                    process.send_signal(signal.SIGINT)
                    interrupt_at = None
    os.close(ours)
    return process.returncode, screen.decode().replace("\r\n", "\n")
