"""Finds the dump of each pass, in a compiler's log or in its folder of dumps."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from isoarch.readers.paste import as_text, unpaste

INPUT = "(input)"
"""Stands for a pass's name where the input of the first pass is meant."""

HEADER = re.compile(
    r"^[ \t]*+(?:(?:// -----//|(?:[;#] |// )?\*\*\*) IR Dump (After|Before|At Start)"
    r"|(After|Before) Running Pass:) ?(.*+)",
    re.M,
)
"""The line above each dump, as LLVM, MLIR and TVM print it."""
_FRAME = re.compile(r" ?(?:\*\*\*:?|//----- //)\s*+$")
_NAME = re.compile(
    r"(?:The meta data of the pass - pass name: )?(.*?)(?: on | \(|: |, opt_level|$)"
)
_SCOPE = re.compile(r"operation: (@.*)\)| in function (.*)| on (?!\[module\])(.*)")
_XLA = re.compile(r"(module_\d++\..+?)\.(?:(\d{4,})\.([^.]++)\.after_([^.]++)\..*|(\w++)\.)txt")
_XLA_LLVM = re.compile(r"(module_\d++\..+)\.ir-(no-opt|with-opt)\.ll")
# TVM's DumpIR, --mlir-print-ir-tree-dir and LLVM's -ir-dump-directory.
_NUMBERED = re.compile(
    r"(.*/)?(\d++(?:_\d++)*)[_-](?:\w++-\w++-(?=.*-after))?(.+?)(?:-after)?\.(?:py|mlir|ll)"
)


@dataclass(frozen=True)
class PassDump:
    name: str
    """The pass whose output this is."""
    heading: str
    origin: str
    text: bytes
    lines_above: int = 0

    def data(self) -> bytes:
        """The dump, with the line numbers of its file."""
        return b"\n" * self.lines_above + self.text


def is_pass_log(data: bytes) -> bool:
    """Whether it holds a dump after, or before, each pass."""
    # With its NULs, "IR Dump" in UTF-16 is found too.
    if not any(mark in data for mark in (b"IR Dump ", b" Running Pass:", b"D\0u\0m\0p")):
        return False
    return bool(_headers(as_text(data))[1])


def _headers(text: str) -> tuple[str, list[re.Match[str]]]:
    text = unpaste(text)
    return text, list(HEADER.finditer(text))


def dumps_in_log(data: bytes, origin: str) -> list[PassDump]:
    text, headers = _headers(as_text(data))
    dumps: list[PassDump] = []
    earlier: list[tuple[str, str]] = []
    line = position = 0
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        line += text.count("\n", position, header.start())
        position = header.start()
        heading = _FRAME.sub("", header[3])
        name = found[1] if (found := _NAME.match(heading)) else heading
        scope = "".join(filter(None, found.groups())) if (found := _SCOPE.search(heading)) else ""
        when = header[1] or header[2]
        maker = name if when == "After" else _maker(earlier, scope)
        earlier.append((name, scope))
        body = text[position : following.start() if following else None]
        heading = f"{when.lower()} {heading}".strip()
        dumps.append(PassDump(maker, heading, origin, body.encode("utf-8", "surrogatepass"), line))
    return dumps


def _maker(earlier: list[tuple[str, str]], scope: str) -> str:
    """What a pass is given was made by the last one that ran on that function or on the module."""
    for other, where in reversed(earlier):
        if not (scope and where) or where == scope:
            return other
    return INPUT


def dumps_in_folder(files: Mapping[str, bytes], origin: str) -> list[PassDump]:
    """In the order in which they were made. Files that are no pass's output are left out."""
    found = [(*place, file) for file in files for place in _place(file)]
    return [
        PassDump(name, file, f"{origin}/{file}", files[file]) for _, name, file in sorted(found)
    ]


def _place(file: str) -> Iterator[tuple[tuple[str, tuple[int, ...]], str]]:
    """Its place in the order, and its pass."""
    if found := _XLA.fullmatch(file):
        module, number, pipeline, name, stage = found.groups("")
        if number:
            yield (module[:11], (1, int(number))), pipeline if name == "pipeline-start" else name
        elif stage == "before_optimizations":
            yield (module[:11], (0,)), INPUT
        elif stage.endswith("after_optimizations"):
            yield (module[:11], (2,)), stage
    elif found := _XLA_LLVM.fullmatch(file):
        optimised = found[2] == "with-opt"
        yield (file[:11], (3 + optimised,)), "LLVM's passes" if optimised else "code generation"
    elif found := _NUMBERED.fullmatch(file):
        yield ("", tuple(map(int, found[2].split("_")))), found[3]
