"""Copying what a test prints to a file, before its runner alters it."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

LOST = "line endings, and whatever else the runner drops"
"""What goes unexamined in a test that could not be tapped."""


def tap(script: Path, streams: str) -> list[str]:
    """The words to put before a test's, or none if this machine lacks the tools.

    `streams` is bash that sends each stream to `>(copy FILE)`, and then waits for that. So the
    test has no child that it did not start, and its runner still sees how it ends.
    """
    bash, tee = shutil.which("bash"), shutil.which("tee")
    if not bash or not tee:
        return []
    copy = f'copy() {{ {shlex.quote(tee)} -a -- "$1" <&0 & }}'
    script.write_text(f'{copy}\n{streams}\nexec "$@"\n')
    return [bash, "-p", str(script)]
