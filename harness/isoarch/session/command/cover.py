"""Mounts that only a command sees, by which the user's own paths lead into its copy too."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

Pairs = Sequence[tuple[Path, Path]]


def covering(copies: Pairs, environments: Pairs, folder: Path) -> list[str]:
    """The words to put before a command, or none where this machine allows no such mounts.

    Each pair is a path of the user's and its copy. An environment is not copied: it shows through
    its empty place in the copy, which takes whatever is written.
    """
    steps = []
    folder.mkdir(exist_ok=True)
    for number, (environment, place) in enumerate(environments):
        # The options can't quote a comma or a colon, so they name links.
        for name, path in ((f"lower{number}", environment), (f"upper{number}", place)):
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(path)
        (folder / f"work{number}").mkdir(exist_ok=True)
        options = f"lowerdir=lower{number},upperdir=upper{number},workdir=work{number},userxattr"
        steps.append(["mount", "-t", "overlay", "-o", options, "overlay", str(place)])
    steps += [["mount", "--rbind", str(copy), str(original)] for original, copy in copies]
    mounts = " && ".join(map(shlex.join, steps))
    script = f'(PATH=/usr/bin:/bin:$PATH; cd {shlex.quote(str(folder))} && {mounts}) && exec "$@"'
    as_before = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
    ways = (
        ["unshare", "--mount", "/bin/sh", "-c", script, "sh"],
        ["unshare", "--mount", "--map-root-user", "/bin/sh", "-c", script, "sh", *as_before],
    )
    return next((words for words in ways if _works(words)), [])


def _works(words: list[str]) -> bool:
    try:
        return not subprocess.run([*words, "true"], capture_output=True).returncode
    except OSError:
        return False
