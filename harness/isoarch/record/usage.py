"""What a test was seen to use, in a run that was watched."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum

WATCHED = "ISOARCH_WATCHED"
"""Names the folder in which a session leaves a `Usage` for each test. The loader logs there too."""
LOADER_LOG = "LD_DEBUG_OUTPUT"


class Held(StrEnum):
    LONG_DOUBLE = "long double"
    NAN = "NaN"
    HUGE = "float beyond 2**31"
    NEGATIVE = "negative float"


@dataclass
class Usage:
    functions: set[str] = field(default_factory=set)
    """Built-in ones and numpy's, whoever used them, and those that its programs import."""
    own: set[str] = field(default_factory=set)
    """Those that the project's own Python used, such as `ndarray.tobytes`."""
    held: set[Held] = field(default_factory=set)
    """What that code had in its variables, or called a method of."""
    packages: set[str] = field(default_factory=set)
    """Those whose code ran."""


def file_for(test: str) -> str:
    return hashlib.sha256(test.encode(errors="replace")).hexdigest()
