"""The factors that lie in how wide a target's integers and floats are."""

from __future__ import annotations

from isoarch.causes.between_targets.factors.base import Experiment, Factor, Signs, Weight, built
from isoarch.causes.between_targets.look import Look, Setup
from isoarch.causes.between_targets.numbers import Pair
from isoarch.provision.languages.base import Build, Language
from isoarch.provision.languages.c import C
from isoarch.variation.trial import Alteration

_WORDS = ({"int64", "int32"}, {"uint64", "uint32"})
_LIMITS = {(2**63 - 1, 2**31 - 1), (-(2**63), -(2**31))}


def _is_cut(wide: int | float, narrow: int | float) -> bool:
    fits = isinstance(wide, int) and isinstance(narrow, int) and -(2**31) <= narrow < 2**32
    return fits and ((wide - narrow) % 2**32 == 0 or (wide, narrow) in _LIMITS)


def _is_a_size(wide: int | float, narrow: int | float) -> bool:
    return isinstance(wide, int) and wide == 2 * narrow and narrow % 4 == 0 and 0 < narrow <= 64


def _word_size(look: Look) -> Signs:
    wide, narrow = sorted((look.home, look.away), key=lambda side: -side.arch.bits)
    if look.is_rounding:
        return
    pairs = [pair if wide is look.home else Pair(pair.b, pair.a) for pair in look.pairs]
    if any(words <= look.dtypes[0] ^ look.dtypes[1] for words in _WORDS):
        yield Weight.PLAIN, f"Integers of 64 bits on {wide.name} have 32 on {narrow.name}."
    elif pairs and all(_is_cut(p.a, p.b) or _is_a_size(p.a, p.b) for p in pairs):
        how = "that number cut to 32 bits, or half that size"
        yield Weight.PLAIN, f"Where {wide.name} has a number, {narrow.name} has {how}."
    others = [(arch.bits == look.home.arch.bits, same) for arch, same in look.bystanders.values()]
    if (False, True) not in others:
        why = f"A pointer and a long have 32 bits on {narrow.name}, and 64 on {wide.name}."
        if (False, False) in others and (True, False) not in others:
            why += " All the targets part by their word size."
        yield Weight.OTHERWISE, why


WORD_SIZE = Factor(
    "word-size",
    "the value follows the size of a pointer, long or size_t",
    "Use a type of a fixed width, such as int64_t or np.int64, in place of long, size_t or "
    "numpy's default integer.",
    "integers cut to 32 bits, sizes that are halved, or int32 for int64; a 32-bit target differs, "
    "and no experiment helps",
    _word_size,
    is_possible=lambda look: look.home.arch.bits != look.away.arch.bits,
    worth_any_experiment=True,
)


def _on_x87(side: Setup) -> bool:
    return side.built(C).excess_precision


def _excess_precision(look: Look) -> Signs:
    for side, other in ((look.home, look.away), (look.away, look.home)):
        if _on_x87(side) and not _on_x87(other) and look.is_rounding:
            yield Weight.ROUNDING, f"The error is that of rounding, and {side.name} uses the x87."


def _into_x87(side: Setup, other: Setup, language: Language) -> Alteration | None:
    ours, theirs = (each.built(language).excess_precision for each in (side, other))
    has_one = side.arch.long_double == "float80"
    return built(language, Build.ON_X87) if has_one and theirs and not ours else None


def _narrow_floats(side: Setup, other: Setup, language: Language) -> Alteration | None:
    ours, theirs = side.built(language), other.built(language)
    if ours.excess_precision and not theirs.excess_precision:
        return built(language, Build.OFF_X87)
    differs = ours.iso_excess_precision and not theirs.iso_excess_precision
    return built(language, Build.PLAIN_FLOATS) if differs else None


def _only_scalar_sse(side: Setup, other: Setup, language: Language) -> Alteration | None:
    """-msse2 also brings vector code, which can change a value that owes nothing to the x87."""
    if not side.built(language).excess_precision:
        return None
    no_vectors = Alteration("no vector code", ("-fno-tree-vectorize", "-U__SSE__", "-U__SSE2__"))
    how = built(language, Build.OFF_X87)
    return how and how + no_vectors


EXCESS_PRECISION = Factor(
    "excess-precision",
    "floats are kept wider than their type",
    Build.OFF_X87,
    "an error of rounding size on i686",
    _excess_precision,
    "`-mfpmath=387` on x86_64, `-msse2 -mfpmath=sse` on i686, or "
    "`-fexcess-precision=fast` on s390x",
    (Experiment(0, _into_x87, spreads=True), Experiment(0, _narrow_floats, _only_scalar_sse)),
)
