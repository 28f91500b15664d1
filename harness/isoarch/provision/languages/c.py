"""C and C++, with gcc or clang."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from isoarch.provision.languages.base import Build, Language, Sanitizer, Undefined
from isoarch.record.wire import Driver
from isoarch.targets.arches import Arch

_CXX = (".cpp", ".cc", ".cxx", ".c++", ".C", ".CPP")
# Misaligned loads and null arguments are undefined too, but move no value on these CPUs.
_CHECKS = "shift,signed-integer-overflow,integer-divide-by-zero,bounds,bool,enum,builtin,return"
_REPORT = re.compile(r"^(\S.*?:\d+):\d+: runtime error: (.*)", re.MULTILINE)
_WRAPS_ALIKE = ("signed integer overflow", "negation of", "left shift of")


def _as_built(arch: Arch, compiler: str, flags: Sequence[str]) -> Arch:
    signs = [f == "-fsigned-char" for f in flags if f in ("-fsigned-char", "-funsigned-char")]
    units = ["387" in flag for flag in flags if flag.startswith("-mfpmath=")]
    return dataclasses.replace(
        arch,
        signed_char=[arch.signed_char, *signs][-1],
        fma=arch.fma or any(flag.startswith(("-mfma", "-march=")) for flag in flags),
        excess_precision=[arch.excess_precision, *units][-1],
        right_to_left=arch.right_to_left and compiler == "gcc",
    )


def _reports(log: str) -> list[Undefined]:
    cast = "outside the range of representable values"
    return [
        Undefined(place, what, cast in what, not what.startswith(_WRAPS_ALIKE))
        for place, what in _REPORT.findall(log)
    ]


C = Language(
    name="C",
    sources=re.compile(r"\.(c|cc|cpp|cxx|c\+\+|cu)$", re.IGNORECASE),
    drivers=(
        Driver("C", "CC", ("cc", "gcc"), {"gcc": "gcc", "clang": "clang"}, (".c",)),
        Driver("C++", "CXX", ("c++", "g++"), {"gcc": "g++", "clang": "clang++"}, _CXX),
    ),
    flags={
        Build.FUSED: ("-mfma",),
        Build.UNFUSED: ("-ffp-contract=off",),
        Build.SIGNED_CHAR: ("-fsigned-char",),
        Build.UNSIGNED_CHAR: ("-funsigned-char",),
        Build.QUADRUPLE: ("-mlong-double-128",),
        Build.ONLY_DOUBLE: ("-mlong-double-64",),
        Build.ON_X87: ("-mfpmath=387",),
        Build.OFF_X87: ("-msse2", "-mfpmath=sse"),
        Build.PLAIN_FLOATS: ("-fexcess-precision=fast",),
        Build.SUMS_IN_ORDER: ("-fno-associative-math",),
        Build.UNOPTIMISED: ("-O0", "-fno-builtin"),
        Build.WRAPPING: ("-O0", "-fwrapv"),
        Build.SANITIZED: (f"-fsanitize={_CHECKS},float-cast-overflow",),
        Build.SATURATING: ("-fno-strict-float-cast-overflow",),
    },
    remedies={
        Build.UNFUSED: "Build with -ffp-contract=off, and call fma() where you want it.",
        Build.SIGNED_CHAR: "Write signed char or int8_t, or build with -fsigned-char.",
        Build.QUADRUPLE: "Use double, or _Float128 where you need more.",
        Build.OFF_X87: "On i686, build with -msse2 -mfpmath=sse. On s390x, build with "
        "-fexcess-precision=fast. Or store each result in a volatile before you compare it.",
        Build.SANITIZED: "Mend that line: check the shift count or the index, or use unsigned "
        "arithmetic. Keep -fsanitize=undefined in a build of your CI.",
    },
    changes={
        "fma": "call fma() here, or put the product in a volatile",
        "char-sign": "cast to unsigned char here (signed char, if it may be negative)",
        "excess-precision": "store the result in a volatile here",
        "reduction-order": "move this sum to a file that is built without -ffast-math",
        "evaluation-order": "give each argument a variable and a statement of its own",
        "byte-order": "take the bytes apart, or put them together, with shifts here",
        "word-size": "use a type of a fixed width here, such as uint64_t",
        "long-double": "use _Float128 here, or double if that is precise enough",
        "float-to-int": "check the range, and for NaN, before this cast",
        "undefined-behaviour": "keep the operands within range here, or make them unsigned",
        "nan-bits": "replace a NaN with the constant NAN here",
        "signed-zero": "add 0.0 to this result",
        "libm": "call a function of your own here",
        "simd": "take the same path on every CPU here",
    },
    as_built=_as_built,
    rival={"gcc": "clang", "clang": "gcc"},
    # gcc comes with its runtime, which an emulated target has only as an archive.
    sanitizer=Sanitizer(
        "gcc",
        ("-static-libubsan",),
        lambda log: {"UBSAN_OPTIONS": f'log_path="{log}"'},
        _reports,
        "clang",
    ),
)
