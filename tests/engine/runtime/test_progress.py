"""Compiling shows on a terminal, and nowhere else."""

import os
import pty
import subprocess
import sys

from tests.engine.support import ROOT

PROGRAM = """
import fcntl, os, sys, termios
from isoarch_kernels.runtime import cache, progress
if os.isatty(2):
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)
progress.QUIET_SECONDS = float(sys.argv[1])
cache.fetch(["a kernel"], ".so", lambda: b"")
"""


def run(folder, quiet_seconds, stderr):
    return subprocess.run(
        [sys.executable, "-c", PROGRAM, str(quiet_seconds)],
        cwd=ROOT,
        env=os.environ | {"ISOARCH_CACHE": str(folder), "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,
        check=True,
    )


def on_a_terminal(folder, quiet_seconds):
    reader, writer = pty.openpty()
    with open(reader, "rb", 0) as screen, open(writer, "wb", 0) as terminal:
        assert run(folder, quiet_seconds, terminal).stdout == b""
        terminal.write(b"\n")
        return screen.readline().strip()


def test_a_terminal_sees_long_compiling_and_the_line_is_then_erased(tmp_path):
    assert on_a_terminal(tmp_path / "short", 60) == b""
    assert b"\x1b[K" in on_a_terminal(tmp_path, 0).partition(b"compiling kernels")[2]
    assert on_a_terminal(tmp_path, 0) == b""


def test_a_pipe_sees_nothing(tmp_path):
    done = run(tmp_path, 0, subprocess.PIPE)
    assert done.stdout == done.stderr == b""
