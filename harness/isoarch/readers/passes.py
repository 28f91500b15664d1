"""Finds the dump of each pass, in a compiler's log or in its folder of dumps."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from isoarch.readers.limits import searched
from isoarch.readers.paste import as_text, unpaste
from isoarch.readers.symbols import bare

INPUT = "(input)"
"""Stands for a pass's name where the input of the first pass is meant."""

_OPENING = (
    r"^[ \t]*+(?:(?:// -----//|(?:[;#] |// )?\*\*\*) IR Dump (After|Before|At Start)"
    r"|(After|Before) Running Pass:) ?"
)
HEADER = re.compile(rf"{_OPENING}(.*+)", re.M)
"""The line above each dump, as LLVM, MLIR and TVM print it."""
BANNER = re.compile(rf"{_OPENING}(?:.*?(?:\*\*\*:?|//----- //)|.*+)", re.M)
"""That line, without what something else may have printed after it."""
_FRAME = re.compile(r" ?(?:\*\*\*:?|//----- //)\s*+$")
_NAME = re.compile(
    r"(?:The meta data of the pass - pass name: )?(.*?)(?: on | \(|: |, opt_level|$)"
)
_SCOPE = re.compile(r"operation: (@.*)\)| in function (.*)| on (?!\[module\])(.*)")
_SCOPE_NAMES = re.compile(r"(?<=operation: @)[^)]*+|(?<= on )[^*]*+|(?<= in function )[^*]*+")
_OPTIONS = re.compile(r"(?<=\w)\{.*\}(?= \('|$)")
_DEFINED = re.compile(
    r'(?:\bdefine|\.func) [^@\n]*+@([-\w$.]++|"[^"\n]*+") ?\(|# Machine code for function (.*?): '
)
_SCOPE_OF_LOOP = re.compile(r" in function (.*)")
_XLA = re.compile(r"module_\d++\..+?\.(?:(\d{4,})\.([^.]++)\.after_([^.]++)\..*|(\w++)\.)txt")
_XLA_LLVM = re.compile(r"module_\d++\..+\.ir-(no-opt|with-opt)\.ll")
# TVM's DumpIR, --mlir-print-ir-tree-dir and LLVM's -ir-dump-directory.
_NUMBERED = re.compile(
    r"(.*/)?(\d++(?:_\d++)*)[_-](?:\w++-\w++-(?=.*-after))?(.+?)(?:-after)?\.(?:py|mlir|ll)"
)


@dataclass(frozen=True)
class PassDump:
    name: str
    """The pass whose output this is."""
    heading: str
    step: str
    """What the dumps of two runs must share to be paired: the heading, without names or options."""
    origin: str
    text: bytes
    lines_above: int = 0
    in_log: bool = False
    before: str = ""
    """The pass that is about to run, if the dump was printed before one."""
    options: str = ""
    """Those of the pass in the heading, as MLIR prints them."""

    def data(self) -> bytes:
        """The dump, with the line numbers of its file."""
        return b"\n" * self.lines_above + self.text


def is_pass_log(data: bytes) -> bool:
    """Whether it holds a dump after, or before, each pass."""
    data = searched(data)
    # With its NULs, "IR Dump" in UTF-16 is found too.
    if not any(mark in data for mark in (b"IR Dump ", b" Running Pass:", b"D\0u\0m\0p")):
        return False
    text = as_text(data)
    return "\0" not in text and HEADER.search(unpaste(text)) is not None


def split_log(data: bytes, origin: str) -> tuple[bytes, list[PassDump]]:
    """What stands above the first dump, and each dump with all that follows it up to the next."""
    raw = as_text(data)
    text, lines = unpaste(raw), raw.encode("utf-8", "surrogatepass").split(b"\n")
    headers = list(HEADER.finditer(text))
    offsets = [0, *(header.start() for header in headers)]
    starts = [*accumulate(text.count("\n", *pair) for pair in pairwise(offsets)), len(lines)]
    dumps: list[PassDump] = []
    latest: dict[str | None, tuple[int, str]] = {"": (-1, INPUT), None: (-1, INPUT)}
    for header, (start, end) in zip(headers, pairwise(starts), strict=True):
        heading = _FRAME.sub("", header[3])
        name = found[1] if (found := _NAME.match(heading)) else heading
        scope = "".join(filter(None, found.groups())) if (found := _SCOPE.search(heading)) else ""
        when = header[1] or header[2]
        # What a pass is given was made by the last one that ran on that function or on the module.
        before = max(latest[""], latest.get(scope, latest[""])) if scope else latest[None]
        latest[scope] = latest[None] = start, name
        heading = f"{when.lower()} {heading}".strip()
        step = _SCOPE_NAMES.sub("", _OPTIONS.sub("", heading))
        maker, following = (name, "") if when == "After" else (before[1], name)
        options = "".join(_OPTIONS.findall(heading))
        body = b"\n".join([*lines[start:end], b""])
        dumps.append(PassDump(maker, heading, step, origin, body, start, True, following, options))
    return b"\n".join(lines[: starts[0]]), dumps


def functions_in(dumps: Sequence[PassDump]) -> Iterator[frozenset[str]]:
    """The symbols that each dump of LLVM or MLIR defines. A loop is part of the function above."""
    last: frozenset[str] = frozenset()
    for dump in dumps:
        text = dump.text.decode(errors="replace")
        names = frozenset(bare("".join(found)) for found in _DEFINED.findall(text))
        if not names and "; Loop:" in text:
            names = frozenset(_SCOPE_OF_LOOP.findall(dump.heading)) or last
        yield (last := names)


def is_pass_file(file: str) -> bool:
    """Whether a file of this name, in a folder of dumps, is a pass's output."""
    return any(_place(file))


def dumps_in_folder(files: Mapping[str, bytes], origin: str) -> list[PassDump]:
    """In the order in which they were made. Files that are no pass's output are left out."""
    found = sorted((*place, file) for file in files for place in _place(file))
    return [PassDump(name, file, name, f"{origin}/{file}", files[file]) for _, name, file in found]


def _place(file: str) -> Iterator[tuple[tuple[str, tuple[int, ...]], str]]:
    """Its place in the order, and its pass."""
    folder, _, base = file.rpartition("/")
    module = f"{folder}/{base[:11]}"
    if found := _XLA.fullmatch(base):
        number, pipeline, name, stage = found.groups("")
        if number:
            yield (module, (1, int(number))), pipeline if name == "pipeline-start" else name
        elif stage == "before_optimizations":
            yield (module, (0,)), INPUT
        elif stage.endswith("after_optimizations"):
            yield (module, (2,)), stage
    elif found := _XLA_LLVM.fullmatch(base):
        optimised = found[1] == "with-opt"
        yield (module, (3 + optimised,)), "LLVM's passes" if optimised else "code generation"
    elif found := _NUMBERED.fullmatch(file):
        yield ("", tuple(map(int, found[2].split("_")))), found[3]
