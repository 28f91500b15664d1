"""A revision's files in a folder of their own. The user's repository is only ever read."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.wording import plain

_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
"""A hook of git's has these, and they would lead every command here to the user's repository."""
_SUBMODULE = b"160000"


def git(folder: Path, *words: str | Path, allowed: int = 0) -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    quiet = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
    try:
        done = subprocess.run(["git", *quiet, *words], cwd=folder, env=env, capture_output=True)
    except OSError as error:
        raise IsoarchError(f"--against needs git: {error.strerror}") from None
    if done.returncode not in (0, allowed):
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise IsoarchError(f"--against: git {words[0]} failed in {folder}: {cause}")
    return done.stdout


def _said(folder: Path, *words: str, allowed: int = 0) -> str:
    return os.fsdecode(git(folder, *words, allowed=allowed)).removesuffix("\n")


def _commit(checkout: Path, name: str) -> str:
    words = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    # In two steps, since a search such as :/fix takes all that follows for its text.
    found = _said(checkout, *words, name, allowed=1)
    return found and _said(checkout, *words, f"{found}^{{commit}}", allowed=1)


@dataclass(frozen=True)
class Revision:
    name: str
    """As the user gave it."""
    commit: str
    checkout: Path

    @classmethod
    def named(cls, name: str, folder: Path) -> Revision:
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            raise IsoarchError(f"--against needs a git checkout, and {folder} is in none")
        checkout = Path(_said(folder, "rev-parse", "--show-toplevel"))
        if commit := _commit(checkout, name):
            return cls(name, commit, checkout)
        hint = "Give a branch, a tag or a commit, such as main or HEAD~1."
        if _said(checkout, "rev-parse", "--is-shallow-repository") == "true":
            hint = "This clone is shallow, so fetch more: git fetch --unshallow, or fetch-depth: 0."
        elif _commit(checkout, f"origin/{name}"):
            hint = f"Did you mean origin/{plain(name)}?"
        raise IsoarchError(f'--against: unknown revision "{plain(name)}" in {checkout}. {hint}')


def export(checkout: Path, commit: str, tree: Path) -> None:
    """It gets a repository that borrows the checkout's objects, since a build may ask git."""
    common = checkout / _said(checkout, "rev-parse", "--git-common-dir")
    tree.mkdir(parents=True, exist_ok=True)
    form = _said(checkout, "rev-parse", "--show-object-format")
    git(tree, "init", "--quiet", "--template=", f"--object-format={form}")
    own = tree / ".git"
    (own / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    tags = git(checkout, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (own / "packed-refs").write_bytes(tags)
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", own)
    if (common / "lfs/objects").is_dir():
        git(tree, "config", "lfs.storage", common / "lfs")
    git(tree, "checkout", "--quiet", "--detach", commit)
    for entry in git(tree, "ls-files", "--stage", "-z").split(b"\0"):
        if entry.startswith(_SUBMODULE):
            name = os.fsdecode(entry.partition(b"\t")[2])
            # One that the user has not checked out is empty on both sides.
            if (checkout / name / ".git").exists():
                export(checkout / name, entry.split()[1].decode(), tree / name)
