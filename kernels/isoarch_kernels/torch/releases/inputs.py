"""The tensors that the probes take. A change here changes the digests."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

_PLAIN = [0.0, 1.0, -1.0, 0.5, 0.1, -0.7, 2.5, 1.0, -3.0, 0.3, 3.0, -0.0, 1.7, 6.0, -2.2, 0.9, 0.5]
_EDGES = [0.0, -0.0, 1.0, math.inf, -1.0, 0.5, 1e-40, math.nan, -2.5, 3.0, -math.inf, 90.5, -1e30]
_WHOLE = {False: [3, 1, -2, 5, 1, 2, -7, 4, 2, 6, -1], True: [0, 1, -1, 127, -128, 2, 0, 7, 64]}
# Each case is a dtype, and whether the values include infinities, NaNs and the like.
CASES = {
    **{name: (name, False) for name in ("float32", "float64", "bfloat16", "float16")},
    **{f"{name} edges": (name, True) for name in ("float32", "float64", "bfloat16")},
    "int64": ("int64", False),
    "int8 edges": ("int8", True),
    "bool": ("bool", True),
}
# What each case has a digest of.
PARTS = ("result", "gradient", "second derivative")


class Inputs:
    """Makes one probe's tensors, with no arithmetic, and keeps those that take a gradient."""

    def __init__(self, case: str, place: str = "cpu") -> None:
        name, has_edges = CASES[case]
        self.dtype, self.place = getattr(torch, name), place
        self.options = {"dtype": self.dtype, "device": place}
        floats = _EDGES if has_edges else _PLAIN
        self.values: list[Any] = floats if self.dtype.is_floating_point else _WHOLE[has_edges]
        self.variables: list[Any] = []
        self.made = 0

    def of(self, values: list[Any], *shape: int, varies: bool = True) -> Any:
        """These values, over and over."""
        x = torch.tensor(
            [values[i % len(values)] for i in range(math.prod(shape))], dtype=self.dtype
        )
        x = x.reshape(shape).to(self.place).detach()
        if varies and self.dtype.is_floating_point:
            self.variables.append(x.requires_grad_())
        return x

    def __call__(self, *shape: int, varies: bool = True) -> Any:
        self.made += 1
        start = (self.made - 1) * 4 % len(self.values)
        return self.of(self.values[start:] + self.values[:start], *shape, varies=varies)

    def fixed(self, *shape: int) -> Any:
        return self(*shape, varies=False)

    def each(self) -> Any:
        return self(len(self.values))

    def pairs(self) -> tuple[Any, Any]:
        """Every value against every value."""
        n = len(self.values)
        return self.of(self.values, n * n), self.of(
            [x for x in self.values for _ in range(n)], n * n
        )

    def unit(self, *shape: int, varies: bool = True) -> Any:
        return self.of([0.3, 1.0, 0.5, 0.0, 0.9, 0.5, 0.1], *shape, varies=varies)

    def positive(self, *shape: int) -> Any:
        return self.of([0.3, 1.0, 2.5], *shape, varies=False)

    def index(self, limit: int, *shape: int) -> Any:
        places = [(2, 0, 2, 1, 3)[i % 5] % limit for i in range(math.prod(shape))]
        return torch.tensor(places).reshape(shape).to(self.place)

    def mask(self, *shape: int) -> Any:
        return (
            torch.tensor([i % 3 != 1 for i in range(math.prod(shape))])
            .reshape(shape)
            .to(self.place)
        )


# It takes the operator of its name.
Probe = Callable[[Any, Inputs], Any]
