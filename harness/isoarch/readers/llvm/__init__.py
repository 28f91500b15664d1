"""LLVM IR as text, from LLVM 7's typed pointers to today's debug records."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph, Op, Parts
from isoarch.readers.llvm.meaning import meaning
from isoarch.readers.source import Format, Source

_START = re.compile(
    r"""^[ \t]*+(?:; ModuleID = ['"]|source_filename = "|target (?:datalayout|triple) = "|"""
    r'(?:define|declare) [^\n@]{1,2000}+@(?:[-\w$.]++|"[^"\n]*+") ?\(|; (?:Preheader|Loop):$|'
    r'@(?:[-\w$.]++|"[^"\n]*+") = (?:\w++(?:\(\w++\))? ){0,8}(?:global|constant|alias) |'
    r'%(?:[-\w$.]++|"[^"\n]*+") = type [{<o])',
    re.M,
)
_REMARKS = re.compile(r"^[ \t]*+;.*+", re.M)


def _find(text: str) -> int | None:
    match = _START.search(text)
    return match.start() if match else None


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.llvm.module import read_modules

    return read_modules(source)


def _parts(op: Op) -> Parts:
    from isoarch.readers.llvm.parts import parts

    return parts(op)


FORMAT = Format(Dialect("llvm", meaning, parts=_parts), _find, _read, remarks=_REMARKS)
