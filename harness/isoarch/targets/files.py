"""Which files make up a project."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path

from isoarch.errors import IsoarchError
from isoarch.project import Project

MAX_FILES = 200_000
_SKIPPED = {".git", ".hg", ".tox", ".nox", "__pycache__", "node_modules"}
_CODE = re.compile(
    r".*\.(py[ix]?|px[di]|[ch](c|h|pp|xx|\+\+)?|inc|in|cuh?|s|rs|go|sh|cmake|mk)"
    r"|.*\.f(or|tn|77|9[05]|0[38])?|cargo\.toml|go\.mod"
    r"|(gnu)?makefile|cmakelists\.txt|configure(\.ac)?|meson(\.build|\.options|_options\.txt)"
    r"|(pyproject|pytest|isoarch)\.toml|(pytest|tox)\.ini|setup\.cfg",
    re.IGNORECASE,
)
_BUILT = (".so", ".o", ".pyc")
_NO_INPUT = (".md", ".rst", ".log", ".whl", ".golden")
_OWN_REPORT = re.compile(rb'\{\n "schema": \d|<testsuites name="isoarch"|<title>isoarch: ')
IMPORT_FOLDERS = (".", "src", "python", "lib")
"""Where a project usually keeps its Python packages."""
Files = dict[Path, bool]
"""Each file or link, with whether git tracks it."""


class GitFailed(IsoarchError):
    pass


def is_code(path: Path) -> bool:
    """Source, or what says how to build or test it."""
    return _CODE.fullmatch(path.name) is not None


def listed_by_git(root: Path) -> Files | None:
    """What git tracks or would track below `root`. None if that is in no checkout, or ignored."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    if not (root / ".git").exists() and _git(root, "check-ignore", ".", allowed=1):
        return None
    files: Files = {}
    for options, tracked in ((["--others", "--exclude-standard"], False), (["--cached"], True)):
        for name in filter(None, _git(root, "ls-files", "-z", *options).split(b"\0")):
            path = root / os.fsdecode(name)
            # git lists a submodule or a nested repository as one entry. Each has its own rules.
            if not path.is_symlink() and (path / ".git").exists():
                nested = listed_by_git(path) or {}
                files |= {each: tracked and known for each, known in nested.items()}
            elif path.is_symlink() or path.is_file():
                files[path] = tracked
    environments = {path.parent for path in files if path.name == "pyvenv.cfg"}
    return {path: known for path, known in files.items() if environments.isdisjoint(path.parents)}


def walked(root: Path) -> Files:
    """All but caches and environments."""
    files: Files = {}
    for folder, folders, names in os.walk(root):
        links = [name for name in folders if Path(folder, name).is_symlink()]
        folders[:] = [name for name in folders if not _is_generated(Path(folder, name))]
        files |= {Path(folder, name): False for name in (*names, *links)}
        if len(files) > MAX_FILES:
            raise IsoarchError(f"{root} holds more than {MAX_FILES:,} files; is it the project?")
    return files


def unignored(root: Path) -> Files:
    """Outside a checkout, as in an unpacked archive: all that its own .gitignore files allow."""
    files = walked(root)
    if not any(path.name == ".gitignore" for path in files):
        return files
    with tempfile.TemporaryDirectory() as empty:
        _git(Path(empty), "init", "--bare", "--quiet")
        options = [f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", "--others", "--ignored"]
        ignored = set(_git(root, *options, "--exclude-standard").split(b"\0"))
    return {path: False for path in files if os.fsencode(path.relative_to(root)) not in ignored}


def _is_our_output(path: Path) -> bool:
    """Whether it is a report or a recording, which changes with every run."""
    if (path.parent / "recording.json").exists() and path.name in ("recording.json", "values.bin"):
        return True
    with open(path, "rb") as file:
        return _OWN_REPORT.search(file.read(512)) is not None


def sources_of(project: Project) -> Files:
    """What the project is made of: not its goldens, nor what a build leaves."""
    try:
        files = listed_by_git(project.root)
    except GitFailed:
        # For work on this machine, it does no harm to take too many.
        files = None
    goldens, build = project.root / project.golden, project.root / "build"
    return {
        path: tracked
        for path, tracked in sorted((walked(project.root) if files is None else files).items())
        if path.suffix not in _BUILT and path.parent.suffix != ".egg-info" and path.is_file()
        if goldens not in path.parents and (tracked or build not in path.parents)
    }


def is_input(source: Path) -> bool:
    """Whether a build or a test may depend on it: all but documentation, logs and our reports."""
    return is_code(source) or (source.suffix not in _NO_INPUT and not _is_our_output(source))


def _git(root: Path, *arguments: str, allowed: int = 0) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True)
        if done.returncode in (0, allowed):
            return done.stdout
        cause = done.stderr.decode(errors="replace").strip()
    except OSError as error:
        cause = f"can't run git: {error.strerror}"
    raise GitFailed(f"git can't say which files in {root} are private, so none was sent: {cause}")


def _is_generated(folder: Path) -> bool:
    markers = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
    return folder.name in _SKIPPED or any((folder / marker).exists() for marker in markers)
