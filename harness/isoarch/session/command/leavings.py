"""All that a command left on disk, as values. What is left out is listed."""

from __future__ import annotations

import fnmatch
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.copying import Stamp, stamps
from isoarch.record import wire
from isoarch.record.elf import head_of, is_compiled
from isoarch.record.recording import Unexamined, UnexaminedKind
from isoarch.record.values import MAX_VALUE_BYTES, Value
from isoarch.session.command.programs import Fault
from isoarch.session.command.suites import runner_of
from isoarch.session.command.tool_files import (
    TESTS_OUTPUT,
    is_a_by_product,
    is_a_device,
    is_a_log,
    is_a_tools_own,
    is_cargos_product,
)
from isoarch.session.command.workplace import Workplace

MAX_FILES = 10_000
OTHER_CHANGES = "other changes to files"
TEMPORARY = "$TMPDIR/"


@dataclass
class Leavings:
    values: list[Value] = field(default_factory=list)
    left_out: list[Unexamined] = field(default_factory=list)
    wrote_outside: bool = False


class Collector:
    """Made just before the command runs."""

    def __init__(self, place: Workplace, command: wire.Command, ignored: Sequence[str]) -> None:
        self._place, self._command, self._ignored = place, command, ignored
        self._before = stamps(place.area)
        self._found = Leavings()
        os.umask(umask := os.umask(0))
        self._usual_modes = (stat.S_IFREG | 0o666 & ~umask, stat.S_IFDIR | 0o777 & ~umask)

    def collect(self, logged: Iterable[str], *, succeeded: bool) -> Leavings:
        """`logged` has the files that its programs were seen to write."""
        area, after = self._place.area, stamps(self._place.area)
        changed = {path for path, stamp in after.items() if self._before.get(path) != stamp}
        # An overlay marks what was removed from an environment with a device of that name.
        gone = (self._before.keys() - after) | {p for p in changed if stat.S_ISCHR(after[p].mode)}
        changed -= gone
        for name in self._command.outputs if succeeded else ():
            changed |= self._built(name, changed, after)
        outputs = (Path(os.path.normpath(self._place.folder / o)) for o in self._command.outputs)
        named_logs = [p for p in outputs if p.is_relative_to(area) and is_a_log(p, area)]
        own = [p for p in sorted(changed | gone) if not p.is_relative_to(area / "git")]
        paths = [
            path
            for path in own
            if path.parent not in gone
            if not is_a_log(path, area) or any(map(path.is_relative_to, named_logs))
        ]
        logs = [] if runner_of(self._command.words) else sorted({*own} - {*paths})
        for log in (path for path in logs if path.as_posix().endswith(TESTS_OUTPUT)):
            self._leave_out(self._name(log), "what the tests printed; have the runner show it")
        temporary = {path for path in paths if path.is_relative_to(self._place.temporary)}
        named = {self._name(path): path for path in paths if path not in temporary}
        files = {name: path for name, path in named.items() if path in changed and _is_file(path)}
        others = named.keys() - files
        of_pytest = f"{self._place.temporary}/pytest-of-"
        files |= self._numbered(p for p in temporary if _is_file(p) and of_pytest not in str(p))
        outside = self._outside(logged)
        kept = {name: path for name, path in (files | outside).items() if self._counts(name, path)}
        self._found.wrote_outside = not kept.keys().isdisjoint(outside)
        if len(kept) > MAX_FILES or sum(p.stat().st_size for p in kept.values()) > MAX_VALUE_BYTES:
            raise Fault(
                f"it wrote more than the limit of {MAX_FILES:,} files or {MAX_VALUE_BYTES >> 30} "
                "GiB. Name those that matter with --output, or the others with --ignore."
            )
        notes = {
            name: self._note(path, None if path in gone else after[path], after)
            for name, path in named.items()
            if name in kept or (name in others and self._is_wanted(name))
        }
        self._found.values += _listings(notes, kept, self._command.outputs)
        self._found.values += (
            Value(name, "output", origin=name, data=path.read_bytes())
            for name, path in kept.items()
        )
        return self._found

    def _name(self, path: Path) -> str:
        name = os.path.relpath(path, self._place.folder)
        # No file may be taken for one of the command's other values.
        return (
            f"./{name}" if name in (wire.STDOUT, wire.STDERR, wire.STATUS, OTHER_CHANGES) else name
        )

    def _numbered(self, paths: Iterable[Path]) -> dict[str, Path]:
        """Temporary files have random names, so they are sorted by their contents."""
        paths = list(paths)
        if sum(path.stat().st_size for path in paths) <= MAX_VALUE_BYTES:
            paths.sort(key=Path.read_bytes)
        return {f"{TEMPORARY}{number}": path for number, path in enumerate(paths, 1)}

    def _outside(self, logged: Iterable[str]) -> dict[str, Path]:
        found = {}
        for path in sorted({Path(os.path.realpath(name)) for name in logged}):
            if is_a_device(path) or self._place.is_private(path) or not _is_file(path):
                continue
            home = Path(os.path.expanduser("~"))
            at_home = len(home.parts) > 1 and path.is_relative_to(home)
            name = f"~/{path.relative_to(home)}" if at_home else str(path)
            cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
            if is_a_tools_own(path, Path("/")):
                continue
            if path.is_relative_to(cache):
                self._leave_out(str(cache / path.relative_to(cache).parts[0]), "a cache")
            else:
                found[name] = path
        return found

    def _built(self, name: str, changed: set[Path], after: dict[Path, Stamp]) -> set[Path]:
        """The files of an `--output` that the build wrote. One that was only copied is an error."""
        output = self._place.folder / name
        if not os.path.lexists(output):
            raise Fault(f"it never wrote {name}")
        inside = [path for path in after if path.is_relative_to(output) and _is_file(path)]
        built = {path for path in inside if path not in changed and self._is_new(path)}
        if built and (strangers := self._place.prepared.strangers):
            why = f"the build wrote it, and ran the host's {strangers[0].what}"
            for path in sorted(built):
                self._leave_out(self._name(path), why)
            if changed.isdisjoint(inside):
                raise Fault(f"it never wrote {name}: {why}, so it would say nothing")
            return set()
        if not built and changed.isdisjoint([output, *inside]):
            raise Fault(f"it never wrote {name}, which was there before and is unchanged")
        return built

    def _is_new(self, path: Path) -> bool:
        is_a_copy = self._place.is_as_copied(Path(self._place.original_of(str(path))))
        return bool(self._command.builds) and not is_a_copy

    def _is_wanted(self, name: str) -> bool:
        outputs = self._command.outputs
        return not _matches(name, self._ignored) and (not outputs or _is_within(name, outputs))

    def _counts(self, name: str, path: Path) -> bool:
        if not self._is_wanted(name):
            why = wire.IGNORED if _matches(name, self._ignored) else "no --output names it"
        elif not self._command.outputs and self._builds_differ() and is_compiled(head_of(path)):
            why = "it is compiled; --output compares it"
        elif not self._command.outputs and self._builds_differ() and is_a_by_product(path):
            why = "a compiler's by-product; --output compares it"
        elif not self._command.outputs and is_cargos_product(path):
            why = "cargo built it; --output compares it"
        else:
            return True
        self._leave_out(name, why)
        return False

    def _builds_differ(self) -> bool:
        return self._command.across or (self._command.rebuilt and self._place.called_the_compiler())

    def _leave_out(self, name: str, why: str) -> None:
        self._found.left_out.append(Unexamined(UnexaminedKind.FILE, name, why, left_out=True))

    def _note(self, path: Path, stamp: Stamp | None, after: dict[Path, Stamp]) -> str | None:
        """What there is to say of it beyond its contents. None for a folder that others imply."""
        if stamp is None:
            return " was removed"
        if stat.S_ISLNK(stamp.mode):
            return f" -> {path.readlink()}"
        if stamp.mode not in self._usual_modes:
            return f" has the mode {stat.filemode(stamp.mode)}"
        if stat.S_ISDIR(stamp.mode):
            return None if os.listdir(path) else "/"
        return ""


def _listings(
    notes: dict[str, str | None], kept: Iterable[str], outputs: Sequence[str]
) -> Iterator[Value]:
    """One for each folder that was named, or else written to. A folder may hold passes' dumps."""
    lines = {name: f"{name}{note}\n" for name, note in notes.items() if note is not None}
    tops = (name.partition("/")[0] for name in kept if name in lines and "/" in name)
    folders = [f for f in outputs or dict.fromkeys(tops) if outputs or f not in (".", "..")]
    listed: set[str] = set()
    for folder in folders:
        if names := [name for name in lines if name != folder and _is_within(name, [folder])]:
            listed.update(names)
            yield _text(f"{folder}/", map(lines.__getitem__, names), is_listing=True)
    if rest := [lines[name] for name in lines if name not in listed and notes[name]]:
        yield _text(OTHER_CHANGES, rest)


def _text(name: str, lines: Iterable[str], *, is_listing: bool = False) -> Value:
    data = "".join(lines).encode(errors="backslashreplace")
    return Value(name, "output", data=data, is_listing=is_listing)


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_within(name: str, folders: Iterable[str]) -> bool:
    inside = not name.startswith(("/", "../", "~/", TEMPORARY))
    return any(Path(name).is_relative_to(f) and (inside or f != ".") for f in folders)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern names a file or a folder around it, and may have a shell's wildcards."""
    names = [str(path) for path in (Path(name), *Path(name).parents)]
    pairs = itertools.product(names, patterns)
    return any(each == pattern or fnmatch.fnmatchcase(each, pattern) for each, pattern in pairs)
