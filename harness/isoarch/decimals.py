"""One short, exact decimal for a float16 or a float32."""

from __future__ import annotations

import struct
from contextlib import suppress

# Any decimal of this many digits survives the type, so a shorter one needs no search.
_SAFE_DIGITS = {"e": 3, "f": 6}


def shortest(number: float, code: str = "f") -> str:
    """The decimal that reads back to the same bits. `code` is the type as `struct` names it."""
    with suppress(OverflowError):
        (number,) = struct.unpack(f"<{code}", struct.pack(f"<{code}", number))
    for digits in range(_SAFE_DIGITS[code], 10):
        short = float(f"{number:.{digits}g}")
        with suppress(OverflowError):
            if struct.pack(f"<{code}", short) == struct.pack(f"<{code}", number):
                return repr(short)
    return repr(number)
