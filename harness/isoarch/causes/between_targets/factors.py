"""The table of factors: what each one is, and its usual remedy."""

from __future__ import annotations

from typing import NamedTuple

from isoarch.record.recording import UNKNOWN, Cause


class Factor(NamedTuple):
    meaning: str
    """A phrase that can stand as a golden's reason."""
    remedy: str
    tolerance: str = ""
    """Added where the value is floats in a golden.array, which alone can be given one."""


FACTORS = {
    "evaluation-order": Factor(
        "C and C++ evaluate operands in an unspecified order",
        "Operands are evaluated in an unspecified order, so name the temporaries, one statement "
        "each. That keeps the arithmetic; reordering the expression would not.",
    ),
    "fma": Factor(
        "the compiler contracts a multiply and an add into one rounding",
        "Build with -ffp-contract=off, and call fma() where you want it.",
    ),
    "simd": Factor(
        "a library chooses its kernel by the CPU's vector instructions",
        "Fix the dispatch in the profile's [env], or use an algorithm whose result is specified.",
        "Or allow a few ULP with ulp= or atol=.",
    ),
    "libm": Factor(
        "the C library's mathematical functions round differently",
        "Ship your own exp, log and sin.",
        "Or allow a few ULP with ulp=.",
    ),
    "reduction-order": Factor(
        "a sum is added up in another order",
        "Add in a fixed order that doesn't follow the vector width.",
        "Or allow for it with atol=.",
    ),
    "subnormals": Factor(
        "subnormal numbers are flushed to zero on one side",
        "Don't build or link with -ffast-math, and set the flush mode alike everywhere.",
    ),
    "char-sign": Factor(
        "plain char is signed on x86 and unsigned elsewhere",
        "Write signed char or int8_t, or build with -fsigned-char.",
    ),
    "byte-order": Factor(
        "raw bytes follow the machine's byte order",
        'Record the array and not its bytes, or state the order, as in astype("<f4").',
    ),
    "long-double": Factor(
        "long double has another format",
        "Use double, or _Float128 where you need more.",
    ),
    "float-to-int": Factor(
        "casting a float that is out of range gives another integer",
        "Clamp the value, and deal with NaN, before the cast.",
    ),
    "undefined-behaviour": Factor(
        "the program does what C and C++ leave undefined",
        "Mend that line: check the shift count or the index, or use unsigned arithmetic. "
        "Keep -fsanitize=undefined in a build of your CI.",
    ),
    "signed-zero": Factor(
        "only the signs of zeros differ",
        "fmax, fmin and vector code may give either zero. Add 0.0 to the result, which makes "
        "-0.0 into 0.0, or compare and select explicitly.",
    ),
    "nan-bits": Factor(
        "a NaN's sign and payload follow the CPU",
        "Don't compare NaNs by their bits, or replace each with one constant NaN.",
    ),
    "library-version": Factor(
        "the targets have other versions of a library",
        "Pin the same versions everywhere, or make x86_64-debian the reference.",
    ),
    "emulator": Factor(
        "the emulator computes otherwise than the hardware",
        "Try another cpu in the profile, and check on real hardware with the ssh runner.",
    ),
    UNKNOWN: Factor("", ""),
}


def cause(factor: str, confidence: str, evidence: str, replay: str = "") -> Cause:
    return Cause(factor, confidence, evidence, replay, FACTORS[factor].remedy)
