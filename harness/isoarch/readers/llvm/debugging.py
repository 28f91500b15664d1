"""Undoes what `-g` changes in a dump, beyond the debug information that the reader skips.

The dump of one function shows only the numbers of its metadata and attribute groups. LLVM assigns
those in order of appearance, with debug information among them, so they are renumbered here.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from isoarch.ir import Document, SSAValue
from isoarch.readers.llvm.syntax import SYNTAX

_HAS_DEBUG = re.compile(rb"!dbg !\d|debug-location !")
_DEFINES_METADATA = re.compile(rb"^[^\n\"]*!\d++ = ", re.M)
_RECORD = re.compile(
    rb"^[ \t]*+(?:#dbg_|(?:tail )?call void @llvm\.dbg\.|DBG_(?:VALUE|INSTR_REF|PHI|LABEL)).*+",
    re.M,
)
_STRING = rb'"[^"\n]*+"'
_PLACE = re.compile(
    rb"(" + _STRING + rb")|,? !(?:dbg|DIAssignID|srcloc|heapallocsite) !\d++"
    rb"|,? debug-instr-number \d++"
)
# With -g every loop has a node, for its place, which can't be told from one that holds hints.
_LOOP = re.compile(rb"(" + _STRING + rb")|,? !llvm\.loop !\d++")
_HINTS = re.compile(r'distinct !\{self, !\{!"llvm\.loop\.')
_MACHINE_PLACE = re.compile(
    rb",? debug-location !(?:\d++|DILocation\((?>(?:[^()]|\([^()]*+\))*)\))(.*); [^;\n]*+$", re.M
)
# A function's own attributes are spelled out above it.
_ATTRIBUTES = re.compile(rb"^(; Function Attrs: ([^\r\n]*+)\r?\n)(de(?:fine|clare) .* )#\d++", re.M)
_CODE = re.compile(rb"^(?:[ \t]|define |declare |\d++B\t)[^!#\n]*+[!#].*+", re.M)
_NUMBER = re.compile(_STRING + rb"|(?<![\w.])([!#])(\d++)\b")


def merge_equal_loop_hints(a: Document, b: Document) -> None:
    """If only one has debug information, give loops with equal hints one node. Changes both.

    With `-g`, each inlined copy of a loop gets its own `!llvm.loop` node, to hold its location.
    Without it, the copies share one.
    """
    if len({any(node.source for node in each.nodes()) for each in (a, b)}) == 1:
        return
    for document in (a, b):
        texts = {node: node.op.attr(SYNTAX) or "" for node in document.nodes()}
        # This older hint names a loop by its node.
        if any("llvm.mem.parallel_loop_access" in text for text in texts.values()):
            continue
        merged: dict[SSAValue, SSAValue] = {}
        for body in (graph.body for graph in document.graphs):
            first: dict[str, SSAValue] = {}
            for node in body.nodes:
                if node.op.name == "metadata" and _HINTS.match(texts[node]) and not node.operands:
                    kept = first.setdefault(texts[node], node.results[0])
                    merged |= {value: kept for value in node.results if value is not kept}
            body.nodes = [n for n in body.nodes if merged.keys().isdisjoint(n.results)]
        for node in texts:
            node.operands = [merged.get(value, value) for value in node.operands]


def debug_level(dumps: Sequence[bytes]) -> int:
    """0 for none, 1 for locations, and 2 with the intrinsics, which have their own attributes."""
    if not any(map(_HAS_DEBUG.search, dumps)):
        return 0
    return 2 if any(b"@llvm.dbg." in dump for dump in dumps) else 1


def without_debug_information(dump: bytes, *, on_both_sides: bool) -> bytes:
    """Line numbers are kept. A whole module is unchanged, since its reader handles `-g`.

    If both logs have one `debug_level`, it accounts for no difference in loops or attributes.
    """
    if b"Machine code for function" not in dump and _DEFINES_METADATA.search(dump):
        return dump
    numbers: defaultdict[bytes, dict[bytes, int]] = defaultdict(dict)

    def renumbered(match: re.Match[bytes]) -> bytes:
        if not match[1] or (on_both_sides and match[1] == b"#"):
            return match[0]
        given = numbers[match[1]]
        return b"%b%d" % (match[1], given.setdefault(match[2], len(given)))

    text = _MACHINE_PLACE.sub(rb"\1", _RECORD.sub(b"", dump))
    text = _PLACE.sub(lambda match: match[1] or b"", text)
    if not on_both_sides:
        text = _ATTRIBUTES.sub(rb"\1\3\2", _LOOP.sub(lambda match: match[1] or b"", text))
    return _CODE.sub(lambda line: _NUMBER.sub(renumbered, line[0]), text)
