"""The factors that lie in how a CPU lays out and converts numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

from isoarch.causes.between_targets.factors.base import (
    Experiment,
    Factor,
    Signs,
    Weight,
    all_flags,
    among,
    built,
    others_char,
)
from isoarch.causes.between_targets.look import Look, Setup
from isoarch.causes.between_targets.numbers import Pair
from isoarch.comparison.values.floats import FORMATS, LONG_FORMATS
from isoarch.provision.languages.base import Build, Language
from isoarch.record.usage import Held
from isoarch.variation.trial import Alteration

_LIMITS = {n for bits in (32, 64) for n in (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)}
_LIMITS |= {2**31, 2**32 - 1, 2**63, 2**64 - 1}
_RAW_BYTES = r"(to|from)(bytes|file)|frombuffer|(un)?pack\w*|memoryview\.\w+|(?!_?Tensor)\w+\.view"
_SIGNS = "signbit|copysign"


def _each(look: Look, fits: Callable[[Pair], bool]) -> bool:
    return bool(look.pairs) and all(map(fits, look.pairs))


def _used(look: Look, pattern: str, on: str = "") -> Signs:
    """For a factor that changes more than the last bits."""
    name = among(look.usage.own, pattern)
    if name and look.home.arch != look.away.arch and not look.is_rounding:
        yield Weight.USED, f"The test called {name}{on}, and no experiment can rebuild a library."


def _integers(pair: Pair) -> tuple[int, int] | None:
    whole = all(isinstance(n, int) or n.is_integer() for n in (pair.a, pair.b))
    return (int(pair.a), int(pair.b)) if whole else None


def _long_double(look: Look) -> Signs:
    home, away, (ours, theirs) = look.home, look.away, look.dtypes
    if (ours ^ theirs) & LONG_FORMATS.keys():
        here, there = (", ".join(sorted(only)) for only in (ours - theirs, theirs - ours))
        yield Weight.PLAIN, f"long double is {here} on {home.name}, and {there} on {away.name}."
    used = among(look.usage.own, "c?long(double|float)|float128|complex256")
    if home.arch.long_double != away.arch.long_double and (
        used or Held.LONG_DOUBLE in look.usage.held
    ):
        yield Weight.USED, "The test used long doubles, and no experiment can rebuild a library."


def _others_format(side: Setup, other: Setup, language: Language) -> Alteration | None:
    if not side.arch.long_double == "float80" != other.arch.long_double:
        return None
    only_double = other.arch.long_double == "float64"
    return built(language, Build.ONLY_DOUBLE if only_double else Build.QUADRUPLE)


LONG_DOUBLE = Factor(
    "long-double",
    "long double has another format",
    Build.QUADRUPLE,
    "another long double dtype; a test that uses long doubles",
    _long_double,
    "`-mlong-double-128` or `-mlong-double-64` on x86",
    (Experiment(7, _others_format),),
)


def _reverses(pair: Pair) -> bool:
    x, y = _integers(pair) or (0, 1)
    return any(
        (x % 256**n).to_bytes(n) == (y % 256**n).to_bytes(n, "little")
        for n in (2, 4, 8)
        if max(abs(x), abs(y)) < 256**n
    )


def _byte_order(look: Look) -> Signs:
    home, away = look.home, look.away
    if look.same_bytes or _each(look, _reverses):
        yield Weight.PLAIN, "The same bytes come in another order, as they do in memory."
    yield from _used(look, _RAW_BYTES)
    endian = f"{away.name} is {away.arch.byte_order}-endian"
    for name, (arch, agrees) in look.bystanders.items():
        between = arch.byte_order == home.arch.byte_order and arch.bits == away.arch.bits
        if agrees and between and arch != home.arch:
            yield Weight.OTHERWISE, f"{endian}, and {name} agrees with {home.name}."
    if not look.bystanders:
        yield Weight.LAST, f"{endian}, and nothing else fits. Add ppc64le to tell."


BYTE_ORDER = Factor(
    "byte-order",
    "raw bytes follow the machine's byte order",
    'Record the array and not its bytes, or state the order, as in astype("<f4").',
    "the same bytes in another order; a test that takes raw bytes; only the big-endian "
    "target differs",
    _byte_order,
    is_possible=lambda look: look.home.arch.byte_order != look.away.arch.byte_order,
)


def _both_nan(pair: Pair) -> bool:
    if isinstance(pair.a, float) or isinstance(pair.b, float):
        return pair.a != pair.a and pair.b != pair.b
    # A NaN may have been recorded as an integer. A saturated cast has such bits too.
    numbers = (pair.a, pair.b)
    return not {*numbers} & {*_LIMITS, -1} and any(
        all(-form.sign <= n < 2 * form.sign for n in numbers)
        and all(n & (form.sign - 1) >= form.first_nan and abs(n) > form.sign >> 12 for n in numbers)
        for form in (FORMATS["float32"], FORMATS["float64"])
    )


def _nan_bits(look: Look) -> Signs:
    if _each(look, _both_nan):
        yield Weight.PLAIN, "Only the bits of NaNs differ."
    if Held.NAN in look.usage.held:
        yield from _used(look, f"{_RAW_BYTES}|{_SIGNS}", " while it held a NaN")


NAN_BITS = Factor(
    "nan-bits",
    "a NaN's sign and payload follow the CPU",
    "Don't compare NaNs by their bits, or replace each with one constant NaN.",
    "only the bits of NaNs differ; a test that holds a NaN and takes raw bytes or signs",
    _nan_bits,
)


def _saturated(pair: Pair) -> bool:
    if (numbers := _integers(pair)) is None:
        return False
    low, high = sorted(numbers)
    # x86 gives the least integer, or wraps around. The others give the nearest limit, or zero.
    wrapped = low == 0 and any(0 < 2**bits - high <= 2**20 for bits in (32, 64))
    narrow = pair.dtype in ("int8", "int16", "uint8", "uint16")
    if narrow and (low, high) in ((-1, 0), (0, 255), (0, 65535)):
        return True
    return wrapped or bool({low, high} & _LIMITS)


def _wrapped(pair: Pair, at_home: bool) -> bool:
    """Whatever dtype the integers were put into afterwards."""
    wrapped, other = _integers(pair if at_home else Pair(pair.b, pair.a)) or (0, 1)
    if other == 0:
        return (
            any(2 ** (bits - 1) <= wrapped < 2**bits for bits in (8, 16, 32, 64)) or wrapped == -1
        )
    limits = {8: (-128, 127, 255), 16: (-32768, 32767, 65535)}
    return any(
        other in ends and -(2 ** (bits - 1)) <= wrapped < 2**bits for bits, ends in limits.items()
    )


def _float_to_int(look: Look) -> Signs:
    at_home, held = look.home.arch.casts_wrap, look.usage.held
    if _each(look, _saturated):
        yield Weight.PLAIN, "The integers that differ are at the limits of their type."
    if at_home != look.away.arch.casts_wrap and _each(look, lambda pair: _wrapped(pair, at_home)):
        yield Weight.FAINT, "One CPU wraps these integers around, where the other stops at a limit."
    unsigned = Held.NEGATIVE in held and among(look.usage.own, r"uint\d*")
    if unsigned or held & {Held.NAN, Held.HUGE}:
        yield from _used(look, "astype|to|int|long", " while it held floats that no integer fits")


FLOAT_TO_INT = Factor(
    "float-to-int",
    "casting a float that is out of range gives another integer",
    "Clamp the value, and deal with NaN, before the cast.",
    "integers at the limits of a type, or wrapped around on x86, in any dtype; a test that casts "
    "while it holds floats out of range; a sanitizer's report alone",
    _float_to_int,
    "a sanitizer's report at the line that is proved; or a report, and then clang with and without "
    "`-fno-strict-float-cast-overflow`",
    reported=lambda report: report.is_cast,
)


def _opposite_poles(pair: Pair) -> bool:
    is_pole = not pair.a or math.isinf(pair.a) or math.isclose(abs(pair.a), math.pi, rel_tol=1e-5)
    return pair.a == -pair.b and is_pole


def _signed_zero(look: Look) -> Signs:
    if _each(look, lambda pair: pair.a == 0 == pair.b):
        yield Weight.PLAIN, "Only the signs of zeros differ."
    if _each(look, _opposite_poles):
        yield Weight.FAINT, "Each is an infinity or π of the other sign, as 1/-0.0 is."
    yield from _used(look, f"{_SIGNS}|a(rc)?tan2")


SIGNED_ZERO = Factor(
    "signed-zero",
    "only the signs of zeros differ",
    "fmax, fmin and vector code may give either zero. Add 0.0 to the result, which makes "
    "-0.0 into 0.0, or compare and select explicitly.",
    "only the signs of zeros differ, or of infinities made from them; a test that reads signs",
    _signed_zero,
)


def _flushed(pair: Pair) -> bool:
    small, large = sorted([abs(pair.a), abs(pair.b)])
    if small or not isinstance(large, float):
        return False
    forms = [FORMATS[name] for name in ([pair.dtype] if pair.dtype else ["float32", "float64"])]
    return any(f.value(1) / 2 < large < f.value(1 << f.fraction_bits) for f in forms)


def _subnormals(look: Look) -> Signs:
    if _each(look, _flushed):
        yield Weight.PLAIN, "Only subnormal numbers differ, and one side has zero for each."


SUBNORMALS = Factor(
    "subnormals",
    "subnormal numbers are flushed to zero on one side",
    "Don't build or link with -ffast-math, and set the flush mode alike everywhere.",
    "only subnormals differ, and one side has zeros",
    _subnormals,
)


def _sign_of_a_byte(pair: Pair) -> bool:
    low, high = sorted(_integers(pair) or (0, 0))
    return 128 <= high <= 255 and high - low == 256


def _char_sign(look: Look) -> Signs:
    differs = any(
        others_char(look.home, look.away, language) for language in look.home.sources.languages
    )
    if differs and _each(look, _sign_of_a_byte):
        yield Weight.PLAIN, "Each number is a byte, read with the other sign."


def _other_char(side: Setup, other: Setup, language: Language) -> Alteration | None:
    return built(language, others_char(side, other, language))


CHAR_SIGN = Factor(
    "char-sign",
    "plain char is signed on x86 and unsigned elsewhere",
    Build.SIGNED_CHAR,
    "bytes that differ by 256",
    _char_sign,
    "`-fsigned-char` or `-funsigned-char`",
    (Experiment(1, _other_char, all_flags),),
    worth_any_experiment=True,
)
