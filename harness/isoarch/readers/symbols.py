"""The names of functions: as the linker knows them, and as their authors wrote them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache

from isoarch.errors import IsoarchError

_LONG = 100
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}(?= \(|$)")
_RUST_ESCAPE = re.compile(r"(?:(?<=::)_|^_)?\$(?:u([0-9a-f]{2,5})|(SP|BP|RF|LT|GT|LP|RP|C))\$")
_RUST_SIGNS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_PARAMETERS = re.compile(r"(?<!operator)\([^()]*+\)|\[abi:\w++\]")
_ARGUMENTS = re.compile(r"(?:::)?<[^<>]*+>")


class NoSuchFunction(IsoarchError):
    def __init__(self, name: str, symbols: Iterable[str] = ()) -> None:
        known = {_without(_PARAMETERS, demangled(symbol)) for symbol in symbols}
        known |= {each.rpartition("::")[2] for each in known}
        near = difflib.get_close_matches(name, sorted(known), 1)
        hint = f' Did you mean "{near[0]}"?' if near else ""
        super().__init__(f'--function: neither side defines a function "{name}".{hint}')


def bare(name: str) -> str:
    """Without the sigil and the quotes that an IR puts around it."""
    return name.lstrip("@%").strip('"')


@lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    """A symbol of C++ or Rust as in the source, without Rust's hash; any other as it is."""
    if not symbol.startswith(("_Z", "__Z", "_R", "?")):
        return symbol
    import pycxxfilt

    try:
        name = pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
    if not _RUST_HASH.search(name):
        return name
    # Rust's older scheme is that of C++, with escapes for what a C++ name can't hold.
    name = _RUST_HASH.sub("", name).replace("..", "::")
    return _RUST_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _RUST_SIGNS[m[2]], name)


def is_rust(symbol: str) -> bool:
    return symbol.startswith("_R") or re.search(r"17h[0-9a-f]{16}E", symbol) is not None


def shown(symbol: str) -> str:
    """Demangled; and if that is long, without the arguments of templates."""
    name = demangled(symbol)
    if len(name) <= _LONG:
        return name
    return _without(_ARGUMENTS, name, "\0").replace("\0", "<…>")


def is_called(symbol: str, name: str) -> bool:
    """Whether a user may mean this symbol by `name`, which need have no scope or parameters."""
    full = demangled(symbol)
    if bare(name) in (symbol, full):
        return True
    plain = _without(_PARAMETERS, full)
    ending = re.compile(rf"(?:^|::| ){re.escape(name)}(?: const| volatile| &&?)* *$")
    return full != symbol and any(map(ending.search, (plain, _without(_ARGUMENTS, plain))))


def _without(brackets: re.Pattern[str], text: str, mark: str = "") -> str:
    count = 1
    while count:
        text, count = brackets.subn(mark, text)
    return text
