"""TVMScript, both TIR and Relax. It is Python's syntax, and is parsed but never run."""

from __future__ import annotations

import re

from isoarch.ir import Dialect, Graph
from isoarch.readers.source import HASH_REMARKS, Format, Source
from isoarch.readers.tvm.meaning import is_buffer, meaning
from isoarch.readers.tvm.syntax import DECORATOR

_START = re.compile(rf"^[ \t]*+{DECORATOR.pattern}", re.M)


def _find(text: str) -> int | None:
    match = _START.search(text) if "@" in text else None
    return match.start() if match else None


def _read(source: Source) -> list[Graph]:
    from isoarch.readers.tvm.module import read_modules

    return read_modules(source)


FORMAT = Format(Dialect("tvm", meaning, is_buffer), _find, _read, remarks=HASH_REMARKS)
