"""The patterns of MLIR text."""

from __future__ import annotations

import re

from isoarch.readers.scan import STRING, nested

SYNTAX = "syntax"
"""The attribute that holds the tokens of a custom form, with `%` for each operand."""
FUNCTIONS = ("func.func", "tt.func")
CALLS = ("func.call", "tt.call")

_ID = r"[A-Za-z_][\w$.]*+"
_SUFFIX = r"[\w$.-]++"
_SYMBOL = rf"@(?:[\w$.-]++|{STRING})"
_RESULTS = rf"%{_SUFFIX}(?:\s*+:\s*+\d++)?(?>(?:\s*+,\s*+%{_SUFFIX}(?:\s*+:\s*+\d++)?)*)\s*+="
_GENERIC = r'"\w++\.[\w$.-]++"\s*+\((?=\s*+[%)])'
_MODULE = rf'(?:builtin\.)?module(?: ++{_SYMBOL})?(?: ++attributes)?\s*+\{{|"builtin\.module"\('
_DOTTED = r"[a-z_]\w*+\.[a-z_][\w.]*+"
_OPERATION = (
    rf"func ++(?:public ++|private ++|nested ++)?@|{_GENERIC}"
    rf'|{_DOTTED} ++(?:(?:\w++|"\w++") ++){{0,4}}@[\w"]'
    rf"|{_RESULTS} *+(?:{_GENERIC}|(?:stablehlo|chlo|mhlo)\.\w|{_DOTTED}(?:[ \n]|\([%)][^\n]*? : ))"
    rf"|{_DOTTED}[ (][^\n]{{0,2000}}?\{{[ \t]*+\n\s*+(?:\^\w|{_RESULTS}|{_DOTTED}[ (\n])"
    rf"|{_DOTTED} ++(?:{STRING}|<\"|#\w)"
)
_ALIAS = rf"([#!]{_ID})[ \t]*+=[ \t]*+"
# Only a header that can't be prose may follow other words on its line.
_START = (
    rf'module {_SYMBOL} (?:attributes )?\{{|"builtin\.module"\(|^[ \t]*+(?:{_MODULE}|{_OPERATION})'
)

START = re.compile(_START, re.M)
START_OR_ALIAS = re.compile(rf"{_START}|^[ \t]*+{_ALIAS}(?=\S)", re.M)
STRAY = re.compile(
    rf"^[ \t]*+(?:%{_SUFFIX}(?::\d++)? = \"?\w++[.\w]|(?:\w++\.)?return %|module @.*\{{"
    rf"|{_DOTTED}[ (]%|\^bb\d)",
    re.M,
)
MODULE = re.compile(_MODULE)
OPERATION = re.compile(rf"{_OPERATION}|{_DOTTED}[ (](?:[%{{<\"]|attributes)|{_RESULTS} *+[a-z]")
"""What may go on a run of operations outside any module."""
ALIAS = re.compile(_ALIAS)

RESULTS = re.compile(_RESULTS)
RESULT = re.compile(rf"%({_SUFFIX})(?:\s*+:\s*+(\d++))?")
VALUE = re.compile(rf"%({_SUFFIX}(?:#[1-9]\d*+)?)(?:#0)?")
"""The first result of a group has the group's name, since `%0` and `%0#0` are the same."""
NAME = re.compile(_ID)
QUOTED = re.compile(STRING)
SYMBOL = re.compile(_SYMBOL)
LABEL = re.compile(rf"\^({_SUFFIX})")
TYPE_NAME = re.compile(r"!?[A-Za-z_][\w$.]*+")
BUILT_IN_TYPE = re.compile(
    r"!|[su]?i\d+$|[bt]?f\d|(?:index|none|tensor|memref|vector|complex|tuple)$"
)
ENTRY = re.compile(rf"(?:([\w$.-]++)|({STRING}))\s*+(?:=\s*+(.++))?", re.S)
WORD = re.compile(rf"[\w.+-]++|{STRING}")
LOCATION = re.compile(r'loc\s*+(?=\(\s*+(?:["#?]|(?:unknown|callsite|fused)\b))')

LINE = re.compile(r'\s*+([%a-z].*+)(?=\n\s*+(?:[%^}]|"?\w++\.\w|return\b))')
"""A line that is surely a whole operation, if it is one of a known form."""
SIMPLE_LOCATION = re.compile(rf"(?=\([\"#ucf]){nested('(', ')', 12)}\s*+")


def keyword(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{word})(?![\w$.])")
