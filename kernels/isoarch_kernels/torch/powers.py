"""Adam's `beta ** step`, which Python would hand to the C library."""

from __future__ import annotations

import functools
import math
from typing import Any

from isoarch_kernels.api import functional


@functools.lru_cache(16)
def _power(base: float, exponent: float) -> float:
    return math.sqrt(base) if exponent == 0.5 else float(functional.pow(base, exponent))


class Exact(float):
    """A float whose powers are the engine's, and likewise those of `1 - x ** n`."""

    def __pow__(self, exponent: Any, modulus: None = None) -> Any:
        if not isinstance(exponent, int | float):
            return float(self) ** exponent
        return Exact(_power(float(self), float(exponent)))

    def __rsub__(self, other: Any) -> Any:
        return Exact(other - float(self)) if isinstance(other, int | float) else NotImplemented


def convert_betas(optimizer: Any, kind: type[float]) -> None:
    for group in optimizer.param_groups:
        betas = group.get("betas")
        if isinstance(betas, tuple | list):
            group["betas"] = type(betas)(kind(x) if isinstance(x, float) else x for x in betas)
