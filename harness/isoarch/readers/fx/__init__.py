"""torch.fx: the graph, code and `print_readable` forms, and exported programs."""

from __future__ import annotations

import re

from isoarch.errors import InputError
from isoarch.ir import Dialect, Graph
from isoarch.readers.aten import is_mutable
from isoarch.readers.fx import code_form, graph_form, modules
from isoarch.readers.fx.function import Function, Reading
from isoarch.readers.fx.meaning import meaning
from isoarch.readers.fx.sequences import mark_sequences
from isoarch.readers.fx.signature import read_signature
from isoarch.readers.scan import excerpt
from isoarch.readers.source import HASH_COMMENT, Format, Source

# A header counts only above a clean line: otherwise a log prefix is still to be removed.
_GAP = r"\s*+(?>(?:#[^\n]*+\s*+){0,50})"
_GRAPH = re.compile(
    rf"{graph_form.HEADER.pattern}{_GAP}"
    r"(?:%?\w++ ?[:=][^\n]{0,2000}?(?:users=|\[target=)|return (?!\(%|\(\)))",
    re.M,
)
_CLASS = re.compile(
    rf'{modules.CLASS.pattern}{_GAP}(?>(?:[\w.]*wrap\("\w++"\)\s*+)*)def \w++\(', re.M
)
_DEF = re.compile(r"^[ \t]*+def (?!__)\w++\(\s*+self\b", re.M)
_PRINTED = re.compile(r";  \w++ = |torch\.ops\.|# No stacktrace found|# File: |_pytree\.")
_NODE = re.compile(r"%\w++ : .{0,200}?\[(?:num_users|#users)=\d++\] = \w++\[target=")
_FREEING = re.compile(r"\w++(?: ?: [^=]*+)? ?= [^;]*+;  (?>(?:\w++ = )+)None$")
_IS_SOURCE = re.compile(r"^[ \t]*+(?:def __init__|import \w|from [\w.]++ import )", re.M)
_REMARKS = re.compile(
    rf"{HASH_COMMENT}|^[ \t]*+(?:ExportedProgram:|{modules.WRAP.pattern}"
    r"|TRACED GRAPH(?:\s++===== .* =====)?|Output code written to: \S++)[ \t]*+$",
    re.M,
)
# TORCH_LOGS puts the file of the generated code before its class.
_FILE = re.compile(r"\s*+(?:<eval_with_key>\.\d++(?: from \S++ in \S++)?|\S+\.py) ")
_LOOKAHEAD = 2**16
_MAX_PASSED_OVER = 50


def _find(text: str) -> int | None:
    starts = []
    if "graph(" in text and (match := _GRAPH.search(text)):
        # TorchScript has the same header, and would win a tie.
        starts.append(match.start() - 1)
    if "def " in text and (match := _CLASS.search(text) or _DEF.search(text)):
        # A model's own source may stand above a dump in another format, which must then win.
        printed = _PRINTED.search(text, match.start(), match.start() + _LOOKAHEAD)
        if "def forward" not in text:
            starts += [match.start()] if printed and ";  " in text else []
        elif printed or not _IS_SOURCE.search(text):
            starts.append(match.start() if printed else len(text))
    return min(starts, default=None)


def _read(source: Source) -> list[Graph]:
    reading = Reading(source)
    lines = reading.lines
    graphs: list[Graph] = []
    passed_over: list[InputError] = []
    index = floor = 0
    while index < len(lines):
        try:
            found = _graph_at(reading, index, floor)
        except InputError as error:
            if _is_printed(lines, index) or len(passed_over) == _MAX_PASSED_OVER:
                raise
            passed_over.append(error)
            # A model's own source is text. Code with no end may be a graph that was cut short.
            source.unread += [] if _returns(lines, index) else [index + 1]
            found = None
        if found is None:
            _refuse_stray(reading, index)
            index += 1
            continue
        function, end = found
        source.consume_lines(index + 1, end, column=_header_column(lines[index]))
        floor = index = end
        mark_sequences(function)
        graphs.append(Graph(function.block, tuple(function.names)))
    if passed_over and not graphs:
        raise passed_over[0]
    return graphs


def _graph_at(reading: Reading, index: int, floor: int) -> tuple[Function, int] | None:
    """The graph that starts at this line, and the index of the line after it."""
    lines = reading.lines
    text = lines[index].strip()
    if text == "graph():" or (graph_form.HEADER.search(text) and _has_nodes(reading, index)):
        return graph_form.read_graph(reading, index)
    if (match := modules.CLASS.search(text)) and not _has_constructor(reading, index):
        module, end = modules.read_class(reading, index, match[1])
        exported = any("ExportedProgram:" in line for line in lines[max(floor, index - 2) : index])
        return module.function, read_signature(module.function, end, required=exported)
    if code_form.HEADER.match(text) and not text.startswith("def __"):
        function, end = code_form.read_code(reading, index)
        modules.describe_submodules(function, floor)
        return function, end
    return None


def _header_column(line: str) -> int:
    header = modules.CLASS.search(line) or graph_form.HEADER.search(line)
    if header is None or _FILE.fullmatch(line, 0, header.start()):
        return 0
    return header.start()


def _has_nodes(reading: Reading, index: int) -> bool:
    following = modules.next_line(reading, index + 1)
    text = "\n".join([reading.lines[index], *reading.lines[following : following + 1]])
    return "def " not in reading.lines[index] and _GRAPH.search(text) is not None


def _has_constructor(reading: Reading, index: int) -> bool:
    """`to_folder` and Inductor's reproductions wrap the code in a class that can be run."""
    following = modules.next_line(reading, index + 1)
    return "def __init__" in "".join(reading.lines[following : following + 1])


def _is_printed(lines: list[str], start: int) -> bool:
    """Whether FX printed the function that starts here, rather than a person wrote it."""
    if graph_form.HEADER.search(lines[start]):
        return True
    for index in range(start, len(lines)):
        text = lines[index].strip()
        if _PRINTED.search(text):
            return True
        if text.startswith("return") or (index > start + 1 and text.startswith(("def ", "class "))):
            break
    return False


def _returns(lines: list[str], start: int) -> bool:
    return any(line.strip().startswith("return") for line in lines[start + 1 : start + 1000])


def _refuse_stray(reading: Reading, index: int) -> None:
    """A node outside any graph means that a header is damaged, and its graph would be lost."""
    text = reading.lines[index].strip()
    if _NODE.match(text) or _FREEING.match(text):
        cause = f"{excerpt(text)} belongs to no graph. Is a header above it damaged or missing?"
        raise reading.source.error(cause, index + 1)


FORMAT = Format(Dialect("fx", meaning, is_mutable), _find, _read, remarks=_REMARKS)
