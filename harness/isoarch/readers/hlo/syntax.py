"""The patterns of HLO text, and one spelling for its shapes."""

from __future__ import annotations

import re
from functools import lru_cache

from isoarch.readers.scan import STRING, nested

_NAME = r"[A-Za-z_][\w.-]*+"
_CURLY = nested("{", "}")
_ARRAY = rf"[a-z]\w*+\s?\[[\d\s,<=?]*+\](?>(?:[ ]?(?=\{{[\d\s,]*+[:}}]){_CURLY})?)"
_GAP = r"(?>(?:\s++|//.*+|/\*[^*]*+\*/)*)"
_INSTRUCTION = rf"(?:ROOT\s++)?%?{_NAME}\s*+=\s*+(?:[a-z]\w*+\[|\(|[a-z-]++\()"
_SIGNATURE = (
    rf"\({_GAP}(?:\){_GAP}->\s*+(?:[a-z]\w*+\[|\()|"
    rf"%?{_NAME}:\s*+(?:[a-z]\w*+\[[\d\s,<=?]*+\]|\()[^\n]*?(?:->|\n))"
)
_COMPUTATION = (
    rf"ENTRY\s++(?:%?{_NAME}\s*+)?[({{]"
    rf"|%?{_NAME}\s*+(?:\{{{_GAP}{_INSTRUCTION}|{_SIGNATURE})"
)

START = re.compile(
    rf"HloModule(?=[ \t]++%?(?:[\w.<>-]++)?:?[ \t]*+(?:,|//|\n|ENTRY))"
    rf"|^[ \t]*+(?:HloModule\b(?=[^\n=]*+=)|{_COMPUTATION})",
    re.M,
)
STRAY = re.compile(rf"^[ \t]*+(?:ROOT )?%?{_NAME} = (?:{_ARRAY}|\([^\n=]*\)) [a-z-]++\(", re.M)
HEADER = re.compile(r"HloModule\b[ \t]*+%?([\w.<>-]*+):?")
COMPUTATION = re.compile(_COMPUTATION)
ENTRY = re.compile(r"ENTRY\b(?![.-])")
NAME = re.compile(rf"%?({_NAME})")
INLINE = re.compile(rf"(?=\{{\s*+{_INSTRUCTION})")
TABLE = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)(?=\s*+(?:\d|\n))")
ROW = re.compile(rf"(\d++)\s++({STRING}|\{{[\w\s=]*+\}})")

ARRAY = re.compile(_ARRAY)
RESULT = re.compile(rf"(ROOT\s++(?!=))?%?({_NAME})\s*+=")
OPCODE = re.compile(r"[a-z][\w-]*+(?=\s*+\()")
KEY = re.compile(r",\s*+([A-Za-z_][\w.-]*+)\s*+=")
WORD = re.compile(rf"(?>(?:{STRING}|[^\s,(){{}}\[\]\"]++)+)")
BRACKET = re.compile(r"[({\[]|[ ](?=\{)")
NAMES = re.compile(rf"\s*+(?:%?{_NAME}\s*+(?>(?:,\s*+%?{_NAME}\s*+)*))?")
FIELD = re.compile(rf"(\w++)=({STRING}|\d++)")

_FLAT = r"(?>(?:[^\n(){}]++|\{[^{}\n]*+\})*)"
QUICK = re.compile(
    rf"\s*+((ROOT )?%?({_NAME}) = ((?>(?:\({_FLAT}\))?){_FLAT})\(({_FLAT})\)"
    rf"((?>(?:[^,\"\n]++|{STRING}|,(?! metadata=))*)))"
    rf"(?:, metadata=(\{{(?>(?:[^\"{{}}\n]++|{STRING})*)\}}))?(.*+)(?=\n\s*+[^\s,])"
)
"""An instruction on one line: its text up to the metadata, ROOT, its name, its shape and opcode,
its operands, the attributes before the metadata, the metadata, and the attributes after it."""

_ARRAYS = re.compile(rf"(\w++\[([^\[\]]*+)\])({_CURLY})?")
_ELEMENT_ARRAY = r"(?:pred|token|opaque|[a-z]{1,2}\d\w*+)\[(?>(?:(?:<=)?\d++,?|\?,?)*)\]"
_SHAPE = re.compile(rf"(?>(?:b?\(|\)|,|{_ELEMENT_ARRAY}(?:{_CURLY})?)+)")


@lru_cache(maxsize=4096)
def shape(text: str) -> str:
    """Shapes without white space, and without a layout where it is the default."""
    return _ARRAYS.sub(_without_default, "".join(text.split()))


@lru_cache(maxsize=4096)
def dimensions(text: str) -> str:
    """What two shapes must share to be compatible."""
    return _ARRAYS.sub(r"\1", "".join(text.split())).replace("<=", "")


def is_shape(text: str) -> bool:
    """Whether the result of `shape` holds nothing but shapes."""
    return _SHAPE.fullmatch(text) is not None


def _without_default(match: re.Match[str]) -> str:
    rank = match[2].count(",") + 1 if match[2] else 0
    default = ",".join(map(str, reversed(range(rank))))
    return match[1] if match[3] == f"{{{default}}}" else match[0]
