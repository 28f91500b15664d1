"""The stacks that shims/callers.c logs, and the line of the project's that each one comes from."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from isoarch.causes.locate.sites import Line, project_file
from isoarch.readers.symbols import demangled

Place = int
"""32 bits that name a loaded file, and 32 of an offset in it."""
_RUNTIME = re.compile(r"isoarch-|lib(c|m|stdc\+\+|c\+\+|gcc_s|gomp|gfortran|pthread)[.-]|ld[-\d]")
_POSITION = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_BRACKETED = re.compile(r"<[^<>]*>|(?<!operator)\([^()]*\)|\[abi:\w+\]")
_MADE_BY_THE_COMPILER = re.compile(r"\s*\[clone .*|\._omp_fn.*|\.(constprop|isra|part|cold).*")


@dataclass
class Log:
    """One run. A stack is known by its hash, and its places start with the innermost."""

    stacks: dict[str, tuple[Place, ...]] = field(default_factory=dict)
    gave: list[tuple[str, str]] = field(default_factory=list)
    turns: list[tuple[str, str, int]] = field(default_factory=list)
    """The stack, the process and the thread of each lock that was taken, in order."""

    @classmethod
    def read(cls, path: Path) -> Log:
        log = cls()
        text = path.read_bytes().decode(errors="replace") if path.exists() else ""
        for kind, stack, rest in re.findall(r"^(\w) (\w{16}) (.*)\n", text, re.MULTILINE):
            if kind == "s":
                log.stacks[stack] = tuple(int(place, 16) for place in re.findall(".{16}", rest))
            elif kind == "v":
                log.gave.append((stack, rest))
            else:
                process, thread = rest.split()
                log.turns.append((stack, process, int(thread, 16)))
        return log


class Frame(NamedTuple):
    function: str
    line: Line | None = None
    """Only in the project's own source."""


class Caller(NamedTuple):
    """Where a stack leaves the project's own code or, if there is none on it, a library's."""

    place: Place
    name: Line | str
    function: str = ""
    inside: str = ""


class Symbols:
    """`folder` has the copy of each loaded file."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self._root = folder, root
        self._frames: dict[Place, list[Frame]] = {}
        self._files: dict[str, str | None] = {}
        self._paths: dict[int, str] = {}

    def learn(self, stacks: Iterable[tuple[Place, ...]]) -> None:
        offsets = defaultdict(list)
        for place in {place for stack in stacks for place in stack} - self._frames.keys():
            offsets[place >> 32].append(place & 0xFFFFFFFF)
        for module, wanted in offsets.items():
            copy = self._folder / f"{module:08x}"
            named = copy.with_suffix(".path")
            self._paths[module] = named.read_text(errors="replace") if named.exists() else ""
            # Of a large file with no line tables, only the path was kept.
            file = copy if copy.exists() and copy.stat().st_size else Path(self._paths[module])
            has_lines, names = _read(
                file, wanted, is_ours=Path(self._paths[module]).match("isoarch-*.so")
            )
            inlined = dict(self._inlined(file, wanted)) if has_lines else {}
            for offset in wanted:
                frames = inlined.get(offset) or [Frame(names.get(offset, ""))]
                self._frames[module << 32 | offset] = frames

    def own_caller(self, stack: tuple[Place, ...], wrapper: re.Pattern[str]) -> Caller | None:
        """A function that only hands the call on, as `xmalloc` does, counts as a library's."""
        inside = ""
        for place in stack:
            for function, line in self._frames[place]:
                if line and not wrapper.search(function):
                    return Caller(place, line, function, inside)
                inside = function
        return None

    def any_caller(self, stack: tuple[Place, ...]) -> Caller | None:
        for place in stack:
            library = Path(self._paths[place >> 32]).name
            if library and not _RUNTIME.match(library):
                function = self._frames[place][-1].function
                return Caller(place, f"{function} in {library}" if function else library)
        return None

    def _inlined(self, file: Path, offsets: list[int]) -> Iterator[tuple[int, list[Frame]]]:
        """The innermost function first."""
        if not (tool := shutil.which("llvm-addr2line") or shutil.which("addr2line")):
            return
        asked = "".join(f"{offset:#x}\n" for offset in offsets).encode()
        said = subprocess.run([tool, "-afie", file], input=asked, capture_output=True).stdout
        _, *parts = re.split(r"^(0x\w+)\n", said.decode(errors="replace"), flags=re.MULTILINE)
        for offset, text in zip(parts[::2], parts[1::2], strict=True):
            lines = text.splitlines()
            yield int(offset, 16), list(map(self._frame, lines[::2], lines[1::2]))

    def _frame(self, function: str, position: str) -> Frame:
        function = short_name(function)
        if not (found := _POSITION.fullmatch(position)) or not int(found[2]):
            return Frame(function)
        if found[1] not in self._files:
            self._files[found[1]] = project_file(found[1], self._root)
        file = self._files[found[1]]
        return Frame(function, Line(file, int(found[2])) if file else None)


def short_name(symbol: str) -> str:
    """Without its parameters, the arguments of its templates and the compiler's suffixes."""
    name, count = demangled(_MADE_BY_THE_COMPILER.sub("", symbol)), 1
    if name.startswith("<"):
        # Rust's `<Type as Trait>::method`.
        return name
    name = name.replace("(anonymous namespace)::", "")
    while count and not re.search("operator[<>]", name):
        name, count = _BRACKETED.subn("", name)
    name = re.sub(
        r"( const| &+)+$", "", name.partition("(")[0] if "operator()" not in name else name
    )
    return "" if name == "??" else name if "operator" in name else name.rpartition(" ")[2]


def _read(file: Path, offsets: list[int], *, is_ours: bool) -> tuple[bool, dict[int, str]]:
    """Whether it has line tables, and if not, the function that each offset is known to lie in."""
    try:
        with file.open("rb") as stream:
            elf = ELFFile(stream)
            if elf.get_section_by_name(".debug_line"):
                return True, {}
            # Of a shim's functions, a program knows only those that stand for the C library's.
            table = None if is_ours else elf.get_section_by_name(".symtab")
            table = table or elf.get_section_by_name(".dynsym")
            symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
            found: dict[int, str] = {}
            for symbol in symbols:
                start, size = symbol["st_value"], symbol["st_size"]
                for offset in (each for each in offsets if 0 <= each - start < size):
                    # Of several names for one function, the plainest.
                    name = short_name(symbol.name)
                    found[offset] = min(found.get(offset, name), name, key=len)
            return False, found
    except (OSError, ELFError):
        return False, {}
