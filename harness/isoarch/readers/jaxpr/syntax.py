"""The patterns of a printed jaxpr."""

from __future__ import annotations

import re

from isoarch.capture.bits import TOKEN
from isoarch.readers.scan import nested

_SQUARE, _CURLY = nested("[", "]"), nested("{", "}")
_TYPE = rf"[\w~*]++(?>(?:{_SQUARE}|{_CURLY}|{nested('<', '>')}|{nested('(', ')')})*)"
# Variables are counted in letters, so a long jaxpr has some called in, let, inf and nan.
_NAME = r"[a-z_]\w*+"
_NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|nan)"
_LITERAL = (
    rf"(?:{TOKEN}|{_NUMBER}j?|\({_NUMBER}{_NUMBER}j\)|True|False|\[\.\.\.\]|\*|b'')"
    rf"(?!\w)(?>(?::{_TYPE})?)"
)
_ATOM = rf"(?>{_LITERAL}|{_NAME})"
_ATOMS = rf"(?>(?:\s*+{_ATOM}\s*+,?)*)"
_BINDER = rf"(?:{_NAME}|\*)(?>(?::{_TYPE})?)"
_TRANSFORMS = rf"(?>(?:{_SQUARE}|{_CURLY})+)"
_LAMBDA = r"\{\s{0,80}+lambda\b"
_SHARED = r"[^\s=][^\n=]{0,200}?"
_PRIMITIVE = r"[A-Za-z_][\w.:-]*+"

SPACE = re.compile(r"(?>(?:\s++|#.*+)*)")
LAMBDA = re.compile(_LAMBDA)
LET = re.compile(rf"let ({_SHARED}) = (?={_LAMBDA})")
START = re.compile(rf"let {_SHARED} = {_LAMBDA}|{_LAMBDA}")
BINDER = re.compile(rf"({_NAME}|\*)(?>(?::({_TYPE}))?)")
BODY = re.compile(r"\.\s*+let\b")
ATOM = re.compile(_ATOM)
LITERAL = re.compile(rf"(?={_LITERAL}\Z)({TOKEN}|[^:]++):?(.*)")
END = re.compile(
    rf"in\b\s*+(?:\(({_ATOMS})\s*+\)|\[({_ATOMS})\s*+\]|({_ATOM}))"
    # The list of effects, if it is printed, follows from the equations.
    rf"(?:\s*+:\s*+{_CURLY})?\s*+\}}"
)

RESULTS = re.compile(rf"((?>(?:{_BINDER}\s*+)*))=[ \t]*+")
PRIMITIVE = re.compile(rf"(?!in\b){_PRIMITIVE}")
OPERAND = re.compile(rf"[ \t]*+({_ATOM})(?=[\s;])")
MORE_OPERANDS = re.compile(rf"(?>(?:[ \t]*+(?:#.*+)?\n)+)([ \t]*+)(?=(?>(?:{_ATOM}[ \t]*+)+)[#\n])")
EQUATION_END = re.compile(r"[ \t]*+(?:;|(?=[#\n]|in\b))")

REF_READ = re.compile(rf"(?P<result>{_BINDER}) <- (?P<ref>{_NAME})(?P<index>{_TRANSFORMS})")
REF_WRITE = re.compile(
    rf"(?P<ref>{_NAME})(?P<index>{_TRANSFORMS}) (?P<sign><-|\+=) (?P<value>{_ATOM})"
)
REF_SWAP = re.compile(
    rf"(?P<result>{_BINDER}), (?P<ref>{_NAME})(?P<index>{_TRANSFORMS})"
    rf" <- (?P=ref)(?P=index), (?P<value>{_ATOM})"
)
REF_OPTION = re.compile(rf" (mask|other)=({_ATOM})")
INDEX_PART = re.compile(rf"{_CURLY}|{TOKEN}|(?<![\w.])({_NAME})")

SOURCE = re.compile(r"# (\S.*?:\d++)(?::\d++)?(?: \(|$)", re.M)
COMMENTS = re.compile(r"#.*+(?>(?:\n[ \t]*+#.*+)*)")

QUICK = re.compile(
    rf"([ \t]++)({_NAME})((?>(?::{_TYPE})?) = {_PRIMITIVE}"
    r"(?>(?:\[\n(?>(?: ++\w++=[^\n{]*+\n)+) ++\]|\[(?>(?:[^\]\n]++|\](?! ))*)\])?))"
    r"(?:((?>(?: (?!inf|nan)[a-z]\w*+)*)) *+(?=[#\n])|( [^\n#;]*+))(#.*+)?\n(?=\1[^\s#])"
)
"""A whole equation with one result, if the next is as far indented: the indentation, the result,
all from its type to its parameters, the operands if they are all variables, or else, a comment."""
