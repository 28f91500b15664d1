"""The programs that a run started and the files that it wrote, as `shims/follow.c` logs them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from isoarch.record.recording import Unexamined, UnexaminedKind
from isoarch.record.variation import Observed
from isoarch.record.wire import SessionSpec
from isoarch.session.host_tools import SHELLS, START_NOTHING, is_tool
from isoarch.session.ready_made import ReadyMade, is_an_interpreter, stem_of

LOG, INSIDE, TARGETS_PLACES = "ISOARCH_LOG", "ISOARCH_INSIDE", "ISOARCH_TARGETS_PLACES"
LIBRARIES = "ISOARCH_LIBRARIES"
"""If it is set, the libraries that programs load and the files that they read are logged too."""
BUILD = "the build"
BUILD_LOG = "ISOARCH_BUILD_LOG"
"""A tool that both builds and runs, as cargo does, moves its log here while it builds."""
_EXEC = re.compile(rb'(\d*) ?execve(?:at)?\((?:-?\w+,)?"([^"]*)"')


class Kind(StrEnum):
    HOST = "host"
    TARGET = "target"
    HOST_STATIC = "host-static"
    """Or any other that our libraries can't be loaded into."""
    TARGET_STATIC = "target-static"
    ALLOCATOR = "allocator"
    """The program has its own."""
    HELD = "held"
    """The program was built to hold its own clock still, as Go's are under a shake."""
    FILE = "file"
    """One that was written."""
    LIBRARY = "library"
    READ = "read"


@dataclass(frozen=True)
class Entry:
    kind: Kind
    path: str
    started_as: str = ""
    """The script or the link that led to it. For a library, the program."""
    argument: str = ""
    writer: bytes = b""
    """For a file, the process."""

    @property
    def name(self) -> str:
        """As a user would know it: a link's own name, but a script's interpreter."""
        is_link = os.path.realpath(self.started_as) == self.path
        return os.path.basename(self.started_as if is_link else self.path)

    @property
    def is_a_program(self) -> bool:
        return self.kind not in (Kind.FILE, Kind.LIBRARY, Kind.READ, Kind.ALLOCATOR, Kind.HELD)

    @property
    def is_static(self) -> bool:
        return self.kind in (Kind.HOST_STATIC, Kind.TARGET_STATIC)


def read_log(folder: Path, *, keep: bool = False) -> list[Entry]:
    """Each entry once. Unless they are kept, the next reading has only newer ones."""
    entries: dict[Entry, None] = {}
    logged: set[tuple[bytes, bytes]] = set()
    traced: set[tuple[bytes, bytes]] = set()
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):
            path = folder / name if keep else (folder / name).rename(folder / "read")
            with open(path, "rb") as file:
                if name != "log":
                    traced.update(found for line in file for found in _EXEC.findall(line))
                fields = iter(file.read().split(b"\0"))
            for *described, process in zip(*[fields] * 5, strict=False):
                entries[_entry(*described, process if described[0] == b"file" else b"")] = None
                logged.add((process, os.path.basename(described[2])))
            if not keep:
                path.unlink()
    # A static program of the target's started these, and not so that they could log themselves.
    missed = (name for process, name in traced if (process, os.path.basename(name)) not in logged)
    for name in sorted(map(os.fsdecode, missed)):
        if not os.path.isabs(name) or os.path.isfile(name):
            entries[Entry(Kind.HOST_STATIC, os.path.realpath(name), name)] = None
    return list(entries)


def loaded() -> list[Entry]:
    """The libraries of this process."""
    paths = re.findall(rb" r-xp [^/\n]*(/.*)", Path("/proc/self/maps").read_bytes())
    return [_entry(b"library", path, b"", b"", b"") for path in dict.fromkeys(paths)]


@functools.lru_cache(1 << 12)
def _entry(kind: bytes, path: bytes, started_as: bytes, argument: bytes, writer: bytes) -> Entry:
    paths = (os.fsdecode(each and os.path.normpath(each)) for each in (path, started_as))
    return Entry(Kind(kind.decode()), next(paths), next(paths), os.fsdecode(argument), writer)


@dataclass(frozen=True)
class Accounts:
    """Finds the programs in a log that make a result `not-run`, or that a shake can't vary."""

    spec: SessionSpec
    own: tuple[Path, ...]
    """The folders whose programs are the user's, whatever they are called."""
    original: Callable[[str], str] = str
    """From a path in a private copy to the user's own."""
    is_private: Callable[[Path], bool] = lambda path: False
    """Whether a path is in this run's own copy of the project."""
    since: int = 0
    """When the session began, by the files' clock."""
    linked_from: Callable[[str], str] = str
    """From a path in a private copy to the outside file that the user's link there leads to."""
    products: set[str] = field(default_factory=set)
    """The names of the programs and libraries that the build made."""
    _shared: dict[tuple[Entry, bool], list[str]] = field(default_factory=dict)

    def strangers(self, entries: Iterable[Entry], where: str) -> list[Unexamined]:
        """What may have done the work in place of the target, or of this side of `--against`."""
        entries = list(entries)
        found = self._of_the_host(entries, where)
        if where == BUILD:
            found = [replace(each, left_out=True) for each in found]
        return found + self.ready_made(entries, where)

    def ready_made(
        self, entries: Iterable[Entry], where: str, folders: Iterable[Path] = ()
    ) -> list[Unexamined]:
        """What both sides of `--against` would share, though it may be made from the change."""
        if not (against := self.spec.against):
            return []
        allowed, building = self.spec.host_programs, where == BUILD
        judge = ReadyMade(against, allowed, self.is_private, self.since, self.products, building)
        found = [str(folder) for folder in folders if judge.is_a_build_folder(folder)]
        if against.rebuilds and not self.spec.target.follower:
            found.append("outside programs, if any: with no C compiler they can't be seen")
        stems = {stem for stem, _ in against.samples}
        for entry in entries:
            if (entry, building) not in self._shared:
                self._shared[entry, building] = self._shared_by(entry, judge, stems)
            found += self._shared[entry, building]
        return [Unexamined(UnexaminedKind.READY_MADE, path, where) for path in dict.fromkeys(found)]

    def _shared_by(self, entry: Entry, judge: ReadyMade, stems: set[str]) -> list[str]:
        if entry.kind in (Kind.FILE, Kind.ALLOCATOR, Kind.HELD) or self._is_our_compiler(entry):
            return []
        may_be_a_copy = entry.kind is Kind.READ and stem_of(entry.path) in stems
        if not (entry.is_a_program or may_be_a_copy or judge.against.rebuilds):
            return []
        # An emulator finds the sysroot's files under the system's paths.
        root = self.spec.target.sysroot
        if root and entry.kind is not Kind.HOST and os.path.lexists(root + entry.path):
            return []
        path = self.linked_from(entry.path)
        if not entry.is_a_program:
            is_shared = judge.is_compiled(path, loaded_by=entry.started_as)
            return [path] if is_shared or (may_be_a_copy and judge.is_a_copy(path)) else []
        if judge.is_compiled(path, entry.name):
            return [path]
        is_a_script = is_an_interpreter(entry.name) and os.path.isabs(entry.argument)
        scripts = [entry.started_as, *([entry.argument] if is_a_script else [])]
        return list(filter(judge.is_a_copy, map(self.linked_from, scripts)))

    def _of_the_host(self, entries: list[Entry], where: str) -> list[Unexamined]:
        """The host's programs that may have done an emulated target's work."""
        if self.spec.target.plain_cpu:
            return self._saw_the_real_cpu(entries, where)
        if not self.spec.target.guest_follower:
            return []
        found: dict[Unexamined, None] = {}
        for entry in entries:
            if entry.kind in (Kind.HOST, Kind.HOST_STATIC) and not self._is_harmless(entry):
                names = {entry.name, *map(os.path.basename, (entry.path, entry.started_as))}
                allowed = not names.isdisjoint(self.spec.host_programs)
                script = os.path.basename(entry.started_as)
                place = where if script == entry.name else f"{where}, running {script}"
                found[Unexamined(UnexaminedKind.PROGRAM, entry.name, place, allowed)] = None
        return list(found)

    def reached_the_target(self, entries: Iterable[Entry]) -> bool:
        return any(e.kind in (Kind.TARGET, Kind.TARGET_STATIC) for e in entries)

    def note_unreached(self, entries: Iterable[Entry], observed: Observed) -> None:
        """Each program that our libraries did not reach, or whose heap they did not."""
        emulated, entries = bool(self.spec.target.guest_follower), list(entries)
        held = {entry.path for entry in entries if entry.kind is Kind.HELD}
        for entry in entries:
            name = os.path.basename(entry.path)
            if entry.kind is Kind.READ:
                continue
            if name in START_NOTHING or name in SHELLS or self._is_our_compiler(entry):
                continue
            if entry.is_static or (emulated and entry.kind is Kind.HOST):
                is_held = os.path.realpath(entry.path) in held
                (observed.held if is_held else observed.static).append(entry.name)
            isolated = name.startswith("python") and re.fullmatch(r"-\w*[IE]\w*", entry.argument)
            if entry.kind is Kind.ALLOCATOR or isolated:
                observed.own_allocator.append(entry.name)

    def _saw_the_real_cpu(self, entries: list[Entry], where: str) -> list[Unexamined]:
        """The profile's variables reach their libraries, but not their own checks."""
        hidden = {entry.path for entry in entries if entry.kind is Kind.TARGET}
        native = (e for e in entries if e.kind in (Kind.HOST, Kind.HOST_STATIC))
        names = {e.name for e in native if e.path not in hidden and not self._is_harmless(e)}
        what = f"simd, in any check of the CPU by {', '.join(sorted(names))}"
        wanted = names and where != BUILD
        return [Unexamined(UnexaminedKind.FACTOR, what, where, left_out=True)] if wanted else []

    def _is_harmless(self, entry: Entry) -> bool:
        if entry.is_static and os.path.basename(entry.path) not in START_NOTHING:
            return self._is_our_compiler(entry)
        paths = (entry.path, entry.started_as)
        return self._is_our_compiler(entry) or any(
            is_tool(self.original(path), self.own) for path in paths
        )

    def _is_our_compiler(self, entry: Entry) -> bool:
        root = self.spec.target.compilers
        # In a container, it is a link to the root itself.
        inside = tuple(f"{path}/" for path in (root, os.path.realpath(root)) if path != "/")
        own = [*(inside if root else ()), *(p for t in self.spec.target.toolchains for p in t.own)]
        pairs = itertools.product((entry.path, entry.started_as), own)
        return any(
            path == each or (each[-1] == "/" and path.startswith(each)) for path, each in pairs
        )
