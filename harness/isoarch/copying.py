"""Copying a project: a private copy for a command, or a light one to run tests elsewhere."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import stat
import subprocess
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from isoarch.record.elf import head_of, is_compiled

MAX_BYTES = 2 << 30
MAX_FILES = 200_000
LIGHT_FILES, LIGHT_BYTES = 3000, 1 << 20
STALE, GENERATED = 1, 2
"""The times of a compiled file and of one that git ignores, in a copy that is to be built."""
PATH_START = r"(?:(?<![\w./+-])|(?<=://))"
PATH_END = r"(?![\w.+-])"
"""What stands around an absolute path in a text, so that it is not a part of a longer one."""
_MAX_RELOCATED_BYTES = 4 << 20
_BUILD_SCRIPTS = ("CMakeLists.txt", "configure")


def light_copy(root: Path, copy: Path) -> None:
    """Make `copy` serve as `root`. What is large, hidden or beside the project is linked."""
    (plan := Plan(light=True)).add(root, copy)
    beside = os.listdir(root.parent) if os.access(root.parent, os.R_OK) else []
    names = sorted({*beside} - {copy.name})[:LIGHT_FILES]
    plan.links += [(root.parent / name, copy.parent / name) for name in names]
    plan.carry_out()


def is_environment(folder: Path) -> bool:
    """Whether it is a virtual environment, a conda one or `node_modules`."""
    signs = ("pyvenv.cfg", "conda-meta")
    return folder.name == "node_modules" or any(os.path.exists(folder / sign) for sign in signs)


def spellings(folder: Path, text: str) -> set[str]:
    """The absolute paths in `text` that lead to `folder`, as through a link."""
    found, real = set(), os.path.realpath(folder)
    for start in re.finditer(rf"(?:{PATH_START}|(?<=-\w))/(?=[^/*\s])", text):
        rest = text[start.start() : start.start() + 1024]
        for end in re.finditer(r"(?<=.)[^\w.+-]|$", rest):
            if (leads_to := _folder_at(rest[: end.start()])) == real:
                found.add(rest[: end.start()])
            if leads_to == real or end[0] in ("\n", "\0") or (end[0] == "/" and not leads_to):
                break
    return found


@functools.lru_cache(1 << 12)
def _folder_at(path: str) -> str:
    return os.path.realpath(path) if os.path.isdir(path) else ""


def reached(folder: Path, words: Iterable[str]) -> list[Path]:
    """The working folder, and all that the words reach from it by `..`, with nothing nested."""
    names = (
        name for word in words for name in re.findall(r"(?<![\w./])\.\.(?:/[^\s'\";]*)?", word)
    )
    paths = {folder, *(Path(os.path.normpath(folder / name)) for name in names)}
    present = {path for path in paths if path.exists()}
    return sorted(path for path in present if present.isdisjoint(path.parents))


@dataclass
class Plan:
    """Each entry is a path of the user's and its place in the copy."""

    light: bool = False
    build_markers: tuple[str, ...] = ()
    """A folder with one of these files is an earlier build, and is left out."""
    folders: list[tuple[Path, Path]] = field(default_factory=list)
    files: list[tuple[Path, Path]] = field(default_factory=list)
    links: list[tuple[Path, Path]] = field(default_factory=list)
    """Here the first is where the link is to lead."""
    environments: list[tuple[Path, Path]] = field(default_factory=list)
    """Too large to be copied file by file, and no part of the limit."""
    builds: list[Path] = field(default_factory=list)
    """The earlier builds that were left out."""
    size: int = 0

    def add(self, source: Path, copy: Path) -> None:
        pending, real = deque([(source, copy)]), source.resolve()
        while pending:
            path, place = pending.popleft()
            leads_to = path.resolve() if path.is_symlink() and path != source else None
            if self.light and path != source and self._is_heavy(path):
                # Bytecode holds the path that it was compiled at.
                self.links += [(path, place)] if path.name != "__pycache__" else []
            elif leads_to and (leads_to.is_relative_to(real) or real.is_relative_to(leads_to)):
                counterpart = os.path.normpath(copy / os.path.relpath(leads_to, real))
                self.links.append((Path(os.path.relpath(counterpart, place.parent)), place))
            elif path.is_file():
                if os.access(path, os.R_OK) and path.name not in self.build_markers:
                    self.size += path.stat().st_size
                    self.files.append((path, place))
            elif leads_to and (not path.is_dir() or path.parent.resolve().is_relative_to(leads_to)):
                self.links.append((leads_to, place))
            elif path != source and self._is_built(path):
                self.builds.append(path)
            elif path.is_dir():
                pending += self._folder(path, place, source, copy)
            count = len(self.files) + len(self.folders)
            if not self.light and (self.size > MAX_BYTES or count > MAX_FILES):
                raise OSError(
                    f"{source} holds more than the {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files "
                    "that are copied for each run. Run it from a smaller folder."
                )

    def _is_built(self, folder: Path) -> bool:
        """One that was built among its sources stays, without the file that marks it."""
        marked = any(os.path.exists(folder / name) for name in self.build_markers)
        return marked and not any(os.path.exists(folder / name) for name in _BUILD_SCRIPTS)

    def _is_heavy(self, path: Path) -> bool:
        if path.is_symlink() or not os.access(path, os.R_OK) or len(self.files) >= LIGHT_FILES:
            return True
        if path.is_file():
            return path.stat().st_size > LIGHT_BYTES
        return (
            path.name.startswith((".", "__pycache__")) or is_environment(path) or is_our_cache(path)
        )

    def _folder(self, path: Path, place: Path, source: Path, copy: Path) -> list[tuple[Path, Path]]:
        """What is in it and is still to be planned."""
        self.folders.append((path, place))
        in_git = os.path.exists(path.parent / "HEAD") and os.path.isdir(path.parent / "refs")
        if not os.access(path, os.R_OK | os.X_OK) or (in_git and path.name == "worktrees"):
            return []
        stores = in_git and path.name in ("objects", "lfs")
        if path != source and (stores or is_environment(path) or is_our_cache(path)):
            self.environments.append((path.resolve(), place))
            if is_environment(path):
                self._follow_links(path.resolve(), place, source.resolve(), copy)
        else:
            names = (name for name in os.listdir(path) if not copy.is_relative_to(path / name))
            return [(path / name, place / name) for name in names]
        return []

    def _follow_links(self, environment: Path, place: Path, source: Path, copy: Path) -> None:
        """A package that is linked into an environment is the user's own work."""
        for name in _listed("find", ".", "-type", "l", "-print0", folder=environment):
            leads_to = Path(os.path.realpath(environment / name))
            if leads_to.is_relative_to(source) and not leads_to.is_relative_to(environment):
                counterpart = copy / leads_to.relative_to(source)
            elif leads_to.is_dir() and not leads_to.is_relative_to(environment):
                if source.is_relative_to(leads_to):
                    continue
                counterpart = copy.with_name(f".linked-{len(self.environments)}")
                self.folders.append((leads_to, counterpart))
                self.environments.append((leads_to, counterpart))
            else:
                continue
            link = place / name
            self.links.append((Path(os.path.relpath(counterpart, link.parent)), link))

    def age_what_was_built(self, source: Path) -> list[Path]:
        """Give an earlier build's files an old time, so that make rebuilds them.

        Returns the other untracked files that were written during that build.
        """
        known = _listed("git", "ls-files", "-z", folder=source)
        ignored = _listed("git", "ls-files", "-zoi", "--exclude-standard", folder=source)
        built, tracked = ({source / name for name in names} for names in (ignored, known))
        times = {
            path: place.stat().st_mtime_ns for path, place in self.files if path not in tracked
        }
        compiled = []
        for path, place in self.files:
            if is_compiled(head_of(place)):
                compiled += [times.pop(path)] if path in times else []
                os.utime(place, (STALE, STALE))
            # Where git ignores the whole folder, that says nothing.
            elif path in built and tracked:
                del times[path]
                os.utime(place, (GENERATED, GENERATED))
        first, last = min(compiled, default=0), max(compiled, default=0)
        return [path for path, time in times.items() if first < time < last]

    def carry_out(self, copy: Callable[[Path, Path], object] = shutil.copy2) -> None:
        for _, place in self.folders:
            place.mkdir(parents=True, exist_ok=True)
        self._make_links()
        for path, place in self.files:
            place.parent.mkdir(parents=True, exist_ok=True)
            copy(path, place)

    def _make_links(self) -> None:
        for leads_to, place in self.links:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            place.symlink_to(leads_to)

    def stand_alone(self, relocate: Callable[[bytes], bytes]) -> None:
        """Where nothing can be mounted: copy the environments, and have texts name the copy."""
        texts = [place for _, place in self.files if place.name != ".git"]
        for path, place in self.environments:
            if is_our_cache(path):
                place.rmdir()
                place.symlink_to(path)
            elif path.name == "objects":
                (place / "info").mkdir(exist_ok=True)
                with open(place / "info/alternates", "ab") as alternates:
                    alternates.write(os.fsencode(path) + b"\n")
            else:
                copy_tree(path, place)
                texts += [*place.glob("bin/*"), *place.glob("lib/*/site-packages/*.pth")]
        self._make_links()
        for text in texts:
            _rewrite(text, relocate)


def detach_from_git(plan: Plan, copy: Path, store: Path) -> None:
    """A worktree's or a submodule's `.git` names a repository elsewhere. It gets a copy of that."""
    pointers = [(path, place) for path, place in plan.files if path.name == ".git"]
    for number, (path, place) in enumerate(pointers):
        named = os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip()
        own = (path.parent / named).resolve()
        copied = (place.parent / named).resolve()
        if not own.is_dir() or (copied.is_relative_to(copy) and copied.is_dir()):
            continue
        common = own / "commondir"
        parts = [own / common.read_text().strip(), own] if common.exists() else [own]
        private = store / str(number)
        for part in parts:
            (each := Plan()).add(part.resolve(), private)
            each.carry_out()
            each.stand_alone(lambda text: text)
        for name in ("commondir", "gitdir"):
            (private / name).unlink(missing_ok=True)
        for config in private.glob("config*"):
            _rewrite(config, lambda text: re.sub(rb"(?mi)^\s*(worktree|bare)\s*=.*$", b"", text))
        place.write_bytes(b"gitdir: " + os.fsencode(private) + b"\n")


class Stamp(NamedTuple):
    mode: int
    change: tuple[int, ...]
    """It changes with any write."""


def stamps(top: Path) -> dict[Path, Stamp]:
    found, pending = {}, [str(top)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                change = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                is_folder = stat.S_ISDIR(status.st_mode)
                found[Path(entry.path)] = Stamp(status.st_mode, () if is_folder else change)
                pending += [entry.path] if is_folder else []
                if (is_folder or entry.is_file()) and not status.st_mode & stat.S_IRUSR:
                    os.chmod(
                        entry.path, status.st_mode | (stat.S_IRWXU if is_folder else stat.S_IRUSR)
                    )
    return found


def copy_tree(source: Path, copy: Path) -> None:
    """With the host's own `cp`, which an emulator doesn't slow."""
    done = subprocess.run(["cp", "-a", f"{source}/.", copy], capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"can't copy {source}: {done.stderr.strip()[-300:]}")


def remove_tree(folder: Path) -> None:
    """Even what a command has made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for at, folders, _ in os.walk(folder):
        for path in (Path(at), *(Path(at, name) for name in folders)):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def is_our_cache(folder: Path) -> bool:
    return folder.name == "targets" and os.path.exists(folder / "CACHEDIR.TAG")


def _listed(*command: str, folder: Path) -> list[str]:
    """The names that a program of the host's prints, or none where it is missing."""
    with contextlib.suppress(OSError):
        done = subprocess.run(command, cwd=folder, capture_output=True)
        return os.fsdecode(done.stdout).split("\0")[:-1]
    return []


def _rewrite(file: Path, change: Callable[[bytes], bytes]) -> None:
    status = file.lstat()
    if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_RELOCATED_BYTES:
        text = file.read_bytes()
        if b"\0" not in text and (changed := change(text)) != text:
            file.unlink()
            file.write_bytes(changed)
            file.chmod(status.st_mode)
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
