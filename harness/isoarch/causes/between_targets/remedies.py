"""The remedy and the advice that fit one value, of those that its factor has."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Sequence

from isoarch.causes.between_targets.factors import FACTORS
from isoarch.causes.between_targets.sides import Difference
from isoarch.causes.between_targets.signatures import is_rearranged, is_rounding
from isoarch.record.recording import CONFIRMED, UNKNOWN, Cause

_BUGS = ("undefined-behaviour", "emulator", UNKNOWN)
"""A golden of the target's own would only make these look intended."""
_ROUNDING = ("simd", "libm", "reduction-order")
_STABLE_SORT = 'Ties come out in another order, so use a stable sort, such as kind="stable".'
_SAME_BITS = "Inside isoarch_kernels.torch.same_bits(), PyTorch gives the same bits everywhere."


def fitted(cause: Cause, difference: Difference) -> Cause:
    value, parts = difference.values[0], [cause.remedy]
    floats = value.kind == "array" and is_rounding(difference)
    if floats:
        parts.append(FACTORS[cause.factor].tolerance)
    elif cause.factor == "simd" and _is_a_ranking(difference):
        parts.insert(0, _STABLE_SORT)
    if cause.factor in _ROUNDING and _uses_torch(difference):
        parts.append(_SAME_BITS)
    return dataclasses.replace(cause, remedy=" ".join(filter(None, parts)))


def reason_for(causes: Sequence[Cause]) -> str | None:
    """For an override, quoted for a shell. None unless the evidence points to this cause alone."""
    first = causes[0]
    if first.factor in _BUGS or (first.confidence != CONFIRMED and len(causes) > 1):
        return None
    doubt = "" if first.confidence == CONFIRMED else " (suspected)"
    return shlex.quote(f"{first.factor}{doubt}: {FACTORS[first.factor].meaning}".replace("'", "’"))


def _is_a_ranking(difference: Difference) -> bool:
    return is_rearranged(difference) or bool(re.search(r"sort|partition|topk", difference.source))


def _uses_torch(difference: Difference) -> bool:
    file = difference.home.recorder.project.root / difference.subject.test.partition("::")[0]
    imported = "torch" in difference.home.recording.environment.versions
    return (
        imported
        and file.is_file()
        and re.search(rb"torch|transformers", file.read_bytes()) is not None
    )
