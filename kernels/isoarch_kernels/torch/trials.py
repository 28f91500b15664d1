"""Whether PyTorch's CPU kernel takes a call's dtypes and numbers, which its meta kernel can't say.

The kernel runs on tensors of one element, and its result is thrown away.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from isoarch_kernels.torch import metas, tensors
from isoarch_kernels.torch.rules.table import Operator

# Besides pointwise operators, a right call of these stays right when each size becomes 1.
_TRIED = {
    *("addmm", "addmv", "addbmm", "baddbmm", "mm", "bmm", "mv", "dot", "vdot"),
    *("native_layer_norm", "native_group_norm", "native_batch_norm"),
    *("nll_loss_forward", "nll_loss2d_forward", "binary_cross_entropy"),
    *("index_add", "index_copy", "index_fill", "index_select", "put", "take"),
    *("gather", "scatter", "scatter_add", "scatter_reduce"),
}
_SIZES = {"normalized_shape", "N", "C", "HxW", "group"}
_REMEMBERED = 64


def is_tried(found: Operator, inputs: Sequence[Any]) -> bool:
    if found.name in ("index_put", "_index_put_impl"):
        # Through a mask, which has become positions by now, one value may be of any dtype.
        return bool(inputs[-1].numel() != 1)
    return found.name in _TRIED or bool(found.rule and found.rule.promote)


def _shrunk(size: Any) -> Any:
    return min(size, 1) if isinstance(size, int) else [min(n, 1) for n in size]


def _range(dtype: Any) -> tuple[float, float]:
    limits = (torch.finfo if dtype.is_floating_point or dtype.is_complex else torch.iinfo)(dtype)
    return limits.min, limits.max


class Trial:
    """`fill` gives the operator's arguments, from its tensors and its numbers."""

    def __init__(
        self,
        found: Operator,
        fill: Callable[[Sequence[Any], Sequence[Any]], Any],
        inputs: Sequence[Any],
        targets: Sequence[Any],
    ) -> None:
        self.found, self.fill = found, fill
        self.inputs = [(_shrunk(x.shape), x.dtype) for x in inputs]
        self.targets = [x.dtype for x in targets]
        ranges = [_range(x.dtype) for x in inputs if x.dtype is not torch.bool]
        self.low = max((low for low, _ in ranges), default=-math.inf)
        self.high = min((high for _, high in ranges), default=math.inf)
        self.passed: set[tuple[Any, ...]] = set()

    def run(self, *numbers: Any) -> None:
        """It raises PyTorch's error if the call is wrong."""
        found = self.found
        # One is a safe divisor, and zero a safe index.
        new = torch.ones if found.rule and found.rule.promote else torch.zeros
        inputs = [new(shape, dtype=dtype, device=tensors.CPU) for shape, dtype in self.inputs]
        targets = [torch.empty(0, dtype=dtype, device=tensors.CPU) for dtype in self.targets]
        values = self.fill(inputs, numbers)
        for i, p in enumerate(found.parameters):
            if p.name in _SIZES:
                values[i] = _shrunk(values[i])
            elif p.name == "other" and type(values[i]) in (int, bool) and not values[i]:
                values[i] = type(values[i])(1)
        args, kwargs = metas.call_of(found, values, targets, tensors.CPU)
        # Which dtypes have a kernel differs by build and release, and the engine needs none.
        with contextlib.suppress(NotImplementedError):
            found.op(*args, **kwargs)

    def check(self, numbers: Sequence[Any]) -> None:
        """For each call, since a number's value is no part of its signature."""
        for x in numbers:
            if not self.low <= x <= self.high and (key := tuple(numbers)) not in self.passed:
                self.run(*numbers)
                if len(self.passed) >= _REMEMBERED:
                    self.passed.clear()
                self.passed.add(key)
