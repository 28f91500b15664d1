"""Which names can be ignored. Assembly, a back end or a driver may look a symbol up by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from isoarch.readers.llvm.syntax import STRING

_ASSEMBLY = re.compile(rf"\basm (?:\w++ ){{0,4}}({STRING})")
_ESCAPE = re.compile(r"\\([0-9A-Fa-f]{2}|\\)")
_MAKES_NAMES = re.compile(r"\.(?:macro|irpc?|include|altmacro)\b|__unnamed_", re.I)
_WORD = re.compile(r"[\w.]++")
# What an object format puts before a symbol's name.
_PREFIXES = ("", "_", ".", ".L", "L", "l", "L_", "l_", "L..")
# A back end calls these, for `llvm.memcpy` or for arithmetic that the processor lacks.
_RUNTIME = re.compile(
    r"mem(?:cpy|move|set|cmp)|bcmp|bzero|__[a-z]++\d|__(?:fix|float)[a-z]++"
    r"|__(?:aeabi|atomic|sync|stack_chk|tls|gcc|gnu)_\w++"
    r"|(?:a?(?:sin|cos|tan)h?|sincos|atan2|exp(?:2|10)?|log(?:2|10)?|pow|sqrt|cbrt|fmod|fma|fmin"
    r"|fmax|floor|ceil|trunc|l{0,2}rint|nearbyint|l{0,2}round|ldexp|frexp)[fl]?"
)
_C_TYPE = re.compile(r'"?(?:struct|class|union)\.')
_LAID_OUT = re.compile(
    r'"(?:x86|i\d86|amd64|aarch64|arm|thumb|p(?:ower)?pc|riscv|s390x|systemz|mips|wasm|loongarch'
    r'|sparc|nvptx|amdgcn|r600|avr|hexagon|msp430|m68k|xtensa|bpf|unknown|")'
)
_BUILT_IN_TYPE = re.compile(r'"?(?:opencl|spirv|dx)\.')


def reached(
    private: Iterable[str], lines: Sequence[str], assembly: str, strings: Iterable[str]
) -> set[str]:
    """The private globals that something may find by name.

    `lines` are the module's and `assembly` its own. `strings` are of attributes and metadata.
    """
    inline = [each for line in lines if "asm " in line for each in _ASSEMBLY.findall(line)]
    text = _unescaped("\n".join([assembly, *dict.fromkeys(inline)]))
    if _MAKES_NAMES.search(text):
        return set(private)
    words, whole = set(_WORD.findall(text)), {_unescaped(each) for each in strings}

    def is_reached(name: str) -> bool:
        if name in whole or _RUNTIME.fullmatch(name):
            return True
        if name not in text:
            return False
        return not _WORD.fullmatch(name) or any(prefix + name in words for prefix in _PREFIXES)

    return {
        name
        for name in private
        if not name.isdigit() and is_reached(_unescaped(name.strip('"')).removeprefix("\1"))
    }


def is_only_a_layout(name: str, body: str, triple: str) -> bool:
    """Whether a type's name says nothing. To SPIR-V, DXIL, Metal and QIR, it says what it is."""
    if _BUILT_IN_TYPE.match(name) or not _LAID_OUT.match(triple or '""'):
        return name.isdigit()
    return body != "opaque" or name.isdigit() or _C_TYPE.match(name) is not None


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\\" if match[1] == "\\" else chr(int(match[1], 16)), text)
