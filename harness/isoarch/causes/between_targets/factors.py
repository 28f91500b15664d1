"""The table of factors: what each one is, and its usual remedy."""

from __future__ import annotations

from typing import NamedTuple

from isoarch.record.recording import Cause

CONFIRMED, SUSPECTED = "confirmed", "suspected"
UNKNOWN = "unknown"


class Factor(NamedTuple):
    meaning: str
    """A phrase that can stand as a golden's reason."""
    remedy: str
    tolerance: str = ""
    """Added where the value is floats in a golden.array, which alone can be given one."""


FACTORS = {
    "hash-seed": Factor(
        "the order of a set of strings follows Python's hash seed",
        "Sort the set before iterating, or use a dict, which keeps the order of insertion.",
    ),
    "address-order": Factor(
        "the value follows memory addresses",
        "Don't iterate a set or map that is keyed by pointer or by identity, and don't print "
        "addresses. Key by an id given at creation, or keep the order of insertion.",
    ),
    "uninitialised": Factor(
        "the value follows memory that nothing set",
        "Set the memory before it is read: np.zeros for np.empty, calloc for malloc, and memset "
        "for a struct that is written whole. Valgrind or -fsanitize=memory finds the read.",
    ),
    "alignment": Factor(
        "the value follows a buffer's address modulo the vector width",
        "Allocate the buffer at a multiple of 64 bytes, or use unaligned loads, so that the loop "
        "is split at the same element wherever the buffer lies.",
    ),
    "race": Factor(
        "the value follows the order in which threads arrive",
        "Give each piece of work a slot of its own, and combine the slots in a fixed order once "
        "the threads have ended. A lock or an atomic does not fix the order.",
    ),
    "directory-order": Factor(
        "the value follows the order in which a directory is listed",
        "Sort what glob, listdir or readdir gives.",
    ),
    "threads": Factor(
        "the value follows the number of threads or cores",
        "Split the work into chunks of a fixed size, and combine them in a fixed order.",
    ),
    "history": Factor(
        "the value follows what ran or was imported before",
        "Restore the global state that is left behind (a counter, a cache, a seed, the "
        "floating-point mode), or set it in this test. Don't link libraries with -ffast-math.",
    ),
    "random": Factor(
        "the value follows unseeded random numbers",
        "Seed the generator in the test, and keep UUIDs and temporary names out of the value.",
    ),
    "clock": Factor(
        "the value follows the date or the time",
        "Leave the timestamp out, take it from SOURCE_DATE_EPOCH, or mask it with scrub=.",
    ),
    "path": Factor(
        "the value follows the working or the temporary folder",
        "Make paths relative to the project (in C, -ffile-prefix-map), or mask them with scrub=.",
    ),
    "locale": Factor(
        "the value follows the locale or the time zone",
        "Format numbers and sort in the C locale (LC_ALL=C), and give times in UTC.",
    ),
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
