"""PyTorch's `.expect` files: which test each belongs to, and the value that it holds."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from isoarch.cli.files import read_input
from isoarch.comparison.canonical import golden_text
from isoarch.comparison.hidden import first_hidden
from isoarch.errors import InputError, NoGraph
from isoarch.ir import Document
from isoarch.readers import paste, read
from isoarch.readers.limits import MAX_BYTES
from isoarch.record.values import Value
from isoarch.wording import counted

_NAME = re.compile(r"(?:\w+\.)*?(\w+)\.(test\w*)(?:-(.+))?\.expect", re.IGNORECASE)
_PROSE = re.compile(r"\s*(?!class )\w")
_MAX_TRIED = 20


def class_files(folder: Path) -> dict[str, list[Path]]:
    homes: dict[str, list[Path]] = {}
    for path in sorted([*folder.glob("*.py"), *folder.glob("*/test*.py")]):
        for name in set(
            re.findall(r"^class (\w+)", path.read_text(errors="replace"), re.MULTILINE)
        ):
            homes.setdefault(name, []).append(path)
    return homes


def place_of(
    file: Path, homes: dict[str, list[Path]], given: str | None
) -> tuple[Path, str, str | None]:
    """The test's file, the test within it, and the value's own name if it has one."""
    found = _NAME.fullmatch(file.name)
    if not found:
        raise InputError("its name is not Class.test.expect or Class.test-name.expect", str(file))
    candidates = [Path(given).absolute()] if given else homes.get(found[1], [])
    if len(candidates) != 1:
        cause = f"{counted(len(candidates), 'file')} nearby define {found[1]}; give --test-file"
        raise InputError(cause, str(file))
    return candidates[0], f"{found[1]}::{found[2]}", found[3]


def value_of(file: Path, name: str | None, as_text: bool) -> tuple[Value, list[str]]:
    """The value, and what its author should know of it."""
    notes = []
    data = read_input(str(file), MAX_BYTES)
    text = paste.as_text(data)
    paste.refuse_conflict(text, str(file))
    if not as_text:
        try:
            notes = _caveats(read(data, str(file)), text)
            return Value(name or "graph", "graph", origin=str(file), data=data), notes
        except NoGraph:
            pass
        except InputError as error:
            notes = [f"it is no graph: {error}"]
    # Decoding ends every text with a newline, but here one that was not there would count.
    if not data.rstrip(b"\0").endswith((b"\n", b"\r")):
        text = text.removesuffix("\n")
    return Value(name or "text", "text", data=text.encode("utf-8", "surrogatepass")), notes


def _caveats(document: Document, text: str) -> list[str]:
    notes = []
    if first_hidden(document):
        notes.append("it hides data, so pass ignore_hidden=True, or accept the live object")
    if line := _first_ignored(document, text):
        notes.append(f"line {line} is outside the graph, so is not compared; --as-text keeps it")
    return notes


def _first_ignored(document: Document, text: str) -> int | None:
    """The first line around the graphs that says something, and yet changes no golden."""
    lines = text.split("\n")
    inside = {n for block in document.blocks() for n in range(block.line, block.end_line + 1)}
    outside = [n for n, line in enumerate(lines, 1) if n not in inside and _PROSE.match(line)]
    golden = golden_text(document)
    for number in outside[:_MAX_TRIED]:
        without = "\n".join([*lines[: number - 1], "", *lines[number:]])
        with contextlib.suppress(InputError):
            if golden_text(read(without.encode("utf-8", "replace"), "")) == golden:
                return number
    return None
