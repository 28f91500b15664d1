"""What to change at a line of Python."""

from __future__ import annotations

from isoarch.session.probes.callees import SET
from isoarch.session.probes.plan import Origin

_ROUNDING = "compare this result with a tolerance, or round it before anything exact depends on it"
_BY_FUNCTION = {
    "hash": "use a fixed hash here, such as zlib.crc32 or one of hashlib's",
    "id": "use a number that the object is given when it is made, in place of its id",
    "as_completed": "go through the futures in the order in which they were submitted",
    "imap_unordered": "use imap here, which keeps the order",
    "walk": "sort the folders and the files, in place, at the top of this loop",
    "cpu_count": "split the work into chunks of a fixed size, whatever the number of cores",
}
_BY_FACTOR = {
    "hash-seed": "sort the items here, since their order comes from a set",
    "address-order": "order and print objects here by a name or a serial number, not by address",
    "directory-order": "put sorted() around this listing",
    "random": "seed the generator that this line uses, or derive the value from the input",
    "clock": "take the time from SOURCE_DATE_EPOCH or an argument here, or leave it out",
    "locale": "state the time zone (UTC), the encoding or the format here",
    "path": "make this path relative to the project before it reaches the output",
    "uninitialised": "use np.zeros or np.full here, or set every element before it is read",
    "history": "reset the state that this line reads before each test, or pass it in",
    "threads": "fix the number of threads for this call, or add in chunks of a fixed size",
    "race": "combine the threads' results in a fixed order",
    "alignment": _ROUNDING,
    "float-to-int": "deal with NaN and clip to the integer's range before this cast",
    "nan-bits": "replace each NaN that this makes with np.nan before its bits or sign are read",
    "signed-zero": "add 0.0 to this result, which makes -0.0 into 0.0",
    "byte-order": 'state the byte order here, as in "<u4", "<I" or "little"',
    "word-size": 'state the width here, as in np.int64 or "<q"',
    "long-double": "use np.float64 here, since a long double differs between machines",
    "char-sign": "use np.int8, np.uint8 or ctypes.c_byte here",
    "library-version": "pin the version of the library that this line calls",
    "simd": _ROUNDING,
    "libm": _ROUNDING,
    "fma": _ROUNDING,
    "reduction-order": "add with math.fsum here, or compare the result with a tolerance",
    "excess-precision": _ROUNDING,
}


def change_for(factor: str, origin: Origin) -> str:
    if origin.what == SET:
        key = " by a name or a serial number" if factor == "address-order" else ""
        return f"sort the set here{key}, or keep its items in a dict"
    return _BY_FUNCTION.get(origin.what) or _BY_FACTOR.get(factor, "")
