"""What a difference looks like. A signature alone makes a factor suspected, never confirmed."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

from isoarch.causes.between_targets.experiments import X86, char_flag
from isoarch.causes.between_targets.numbers import Pair, printed_epsilon
from isoarch.causes.between_targets.sides import Difference
from isoarch.comparison.values.arrays import ArrayDifferences
from isoarch.comparison.values.distance import ArrayDifference
from isoarch.comparison.values.floats import FORMATS, LONG_FORMATS, real_type
from isoarch.comparison.values.trace import Divergence
from isoarch.record.values import Value
from isoarch.store.kinds import shown_kind
from isoarch.verdict import Verdict

Suspicion = tuple[str, str]
"""A factor, and the evidence for it."""

BIG_ENDIAN = ("s390x", "ppc64")
ROUNDING_EPSILONS = 256
_LIMITS = {n for bits in (32, 64) for n in (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)}
_LIMITS |= {2**31, 2**32 - 1, 2**63, 2**64 - 1}
_RAW_BYTES = r"tobytes|from(buffer|file)|tofile|\.view\b|\bstruct\b|memoryview|byteorder|ctypes"
_REDUCTION = re.compile(r"mm|matmul|dot|linear|conv(?!ert)|sum|mean|norm|einsum|softmax|lstm|gru")
_TRANSCENDENTAL = re.compile(r"exp(?!and)|log|sin|cos|tan|erf|pow|sigmoid|silu|gelu")


def specific(difference: Difference) -> list[Suspicion]:
    """Signatures that few other causes would leave."""
    a, b = difference.values
    home, away = difference.home, difference.away
    pairs, found = difference.pairs, []
    if (home.arch in BIG_ENDIAN) != (away.arch in BIG_ENDIAN) and _swapped(a, b, pairs):
        found.append(("byte-order", "The same bytes come in another order, as they do in memory."))
    formats = [{real_type(leaf.dtype) for leaf in value.leaves} for value in (a, b)]
    if (formats[0] ^ formats[1]) & LONG_FORMATS.keys():
        ours, theirs = (", ".join(sorted(f - formats[1 - i])) for i, f in enumerate(formats))
        evidence = f"long double is {ours} on {home.name}, and {theirs} on {away.name}."
        found.append(("long-double", evidence))
    tests = {
        "nan-bits": (_both_nan, "Only the bits of NaNs differ."),
        "signed-zero": (_both_zero, "Only the signs of zeros differ."),
        "subnormals": (_flushed, "Only subnormal numbers differ, and one side has zero for each."),
        "float-to-int": (_saturated, "The integers that differ are at the limits of their type."),
    }
    if char_flag(home) != char_flag(away):
        tests["char-sign"] = (_sign_of_a_byte, "Each number is a byte, read with the other sign.")
    fitting = [
        (name, why) for name, (fits, why) in tests.items() if pairs and all(map(fits, pairs))
    ]
    if (home.arch == X86) != (away.arch == X86) and pairs and not found + fitting:
        on_x86 = pairs if home.arch == X86 else [Pair(p.b, p.a, p.dtype) for p in pairs]
        if all(map(_wrapped_on_x86, on_x86)):
            why = "x86 wraps each of these integers around, where the other CPU stops at a limit."
            fitting.append(("float-to-int", why))
    if pairs and not found + fitting and all(map(_opposite_poles, pairs)):
        fitting.append(("signed-zero", "Each is an infinity or π of the other sign, as 1/-0.0 is."))
    return found + fitting


def hinted(difference: Difference) -> Iterator[Suspicion]:
    """What the test's own words suggest, where its result's dtype and range don't show it."""
    home, away = difference.home, difference.away
    if home.arch == away.arch:
        return
    swaps = (home.arch in BIG_ENDIAN) != (away.arch in BIG_ENDIAN)
    rounded = is_rounding(difference)
    for factor, applies, words in (
        ("long-double", True, r"c?longdouble|float128|longfloat"),
        ("byte-order", swaps and not rounded, _RAW_BYTES),
        (
            "nan-bits",
            not rounded,
            rf"(?s)(?=.*(\bnan|\binf|errstate)).*({_RAW_BYTES}|signbit|copysign)",
        ),
        ("float-to-int", not rounded, r"astype\((np\.|')?u?int\d*|\.to\(torch\.u?int\d*"),
        ("signed-zero", not rounded, r"signbit|copysign|arctan2"),
    ):
        if applies and (found := re.search(words, difference.source)):
            word = re.findall(r"\w+", found[0])[-1]
            yield factor, f"The test uses {word}, and no experiment can rebuild a library."


def is_rounding(difference: Difference) -> bool:
    return _epsilons(difference) <= ROUNDING_EPSILONS


def rounding(difference: Difference) -> Iterator[Suspicion]:
    """Errors of a few roundings, which several factors leave."""
    evidence = difference.finding.evidence
    if isinstance(evidence, Divergence):
        where = f"The first operation to diverge is {evidence.operation}."
        for factor, names in (("reduction-order", _REDUCTION), ("libm", _TRANSCENDENTAL)):
            if names.search(evidence.operation.lower()):
                yield factor, where
                return
    elif (epsilons := _epsilons(difference)) <= ROUNDING_EPSILONS:
        size = f"The error is that of rounding, {epsilons:.2g} epsilon of the largest number"
        if isinstance(evidence, ArrayDifferences):
            in_last_bits = all(each.worst_ulp <= 2 for each in evidence.arrays)
        else:
            in_last_bits = evidence is not None and epsilons <= 2
        if in_last_bits:
            yield "libm", f"{size}, and is in the last bit or two."
        yield "reduction-order", f"{size}."
        if len({(s.arch, s.profile.device) for s in (difference.home, difference.away)}) > 1:
            yield "fma", f"{size}. A library that comes compiled can't be rebuilt to test this."


def is_rearranged(difference: Difference) -> bool:
    """Whether both sides hold the same things, in another order or under other numbers."""
    a, b = difference.values
    if difference.subject.name is None:
        numbers = [sorted(pair[side] for pair in difference.pairs) for side in (0, 1)]
        return bool(difference.pairs) and numbers[0] == numbers[1]
    if shown_kind(a) == "graph":
        return difference.finding.verdict.within(Verdict.REASSOCIATED)
    ours, theirs = (value.read() for value in (a, b))
    if a.kind == "text":
        unnumbered = [re.sub(rb"(?<=[%$a-zA-Z_])\d+", b"", text) for text in (ours, theirs)]
        return Counter(unnumbered[0]) == Counter(unnumbered[1])
    return shown_kind(a) == "array" and a.leaves == b.leaves and Counter(ours) == Counter(theirs)


def _epsilons(difference: Difference) -> float:
    evidence = difference.finding.evidence
    if isinstance(evidence, ArrayDifferences):
        return max(map(_array_epsilons, evidence.arrays))
    pairs = [pair for pair in difference.pairs if not _both_nan(pair)]
    if not pairs or not all(type(p.a) is type(p.b) is float for p in pairs):
        return math.inf
    errors = [abs(p.a - p.b) / (max(abs(p.a), abs(p.b)) or 1) for p in pairs]
    error = max(errors) if all(map(math.isfinite, errors)) else math.inf
    return error / printed_epsilon(pairs)


def _array_epsilons(found: ArrayDifference) -> float:
    is_rounded = real_type(found.leaf.dtype) in FORMATS and not found.not_finite
    return found.epsilons if is_rounded else math.inf


def _swapped(a: Value, b: Value, pairs: list[Pair]) -> bool:
    def reverses(pair: Pair) -> bool:
        x, y = _integers(pair) or (0, 1)
        return any(
            (x % 256**n).to_bytes(n) == (y % 256**n).to_bytes(n, "little")
            for n in (2, 4, 8)
            if max(abs(x), abs(y)) < 256**n
        )

    # numpy's own files and type strings mark the order with < or >.
    ours, theirs = (Counter(value.read().replace(b">", b"<")) for value in (a, b))
    return (shown_kind(a) != "graph" and ours == theirs) or (
        bool(pairs) and all(map(reverses, pairs))
    )


def _integers(pair: Pair) -> tuple[int, int] | None:
    whole = all(isinstance(n, int) or n.is_integer() for n in (pair.a, pair.b))
    return (int(pair.a), int(pair.b)) if whole else None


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


def _both_zero(pair: Pair) -> bool:
    return pair.a == 0 == pair.b


def _opposite_poles(pair: Pair) -> bool:
    is_pole = math.isinf(pair.a) or math.isclose(abs(pair.a), math.pi, rel_tol=1e-5)
    return _both_zero(pair) or (pair.a == -pair.b and is_pole)


def _wrapped_on_x86(pair: Pair) -> bool:
    """Whatever dtype the integers were put into afterwards."""
    x86, other = _integers(pair) or (0, 1)
    if other == 0:
        return any(2 ** (bits - 1) <= x86 < 2**bits for bits in (8, 16, 32, 64)) or x86 == -1
    limits = {8: (-128, 127, 255), 16: (-32768, 32767, 65535)}
    return any(
        other in ends and -(2 ** (bits - 1)) <= x86 < 2**bits for bits, ends in limits.items()
    )


def _flushed(pair: Pair) -> bool:
    small, large = sorted([abs(pair.a), abs(pair.b)])
    if small or not isinstance(large, float):
        return False
    forms = [FORMATS[name] for name in ([pair.dtype] if pair.dtype else ["float32", "float64"])]
    return any(f.value(1) / 2 < large < f.value(1 << f.fraction_bits) for f in forms)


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


def _sign_of_a_byte(pair: Pair) -> bool:
    low, high = sorted(_integers(pair) or (0, 0))
    return 128 <= high <= 255 and high - low == 256
