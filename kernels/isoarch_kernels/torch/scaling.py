"""GradScaler's two operators, from others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch


def unscale(x: Any, inv_scale: Any) -> None:
    x.copy_(x.to(torch.promote_types(x.dtype, torch.float32)) * inv_scale.reshape(()))


def _check_and_unscale(gradients: Sequence[Any], found_inf: Any, inv_scale: Any) -> None:
    for x in gradients:
        found_inf.masked_fill_(~x.isfinite().all(), 1.0)
        unscale(x, inv_scale)


def _update_scale(
    scale: Any, successes: Any, found_inf: Any, growth: float, backoff: float, interval: int
) -> Any:
    if found_inf.item():
        successes.zero_()
        return scale.copy_(scale.double() * backoff)
    if successes.add_(1).item() != interval:
        return scale
    successes.zero_()
    grown = (scale.double() * growth).to(scale.dtype)
    return scale.copy_(grown.where(grown.isfinite(), scale))


OPERATORS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._amp_foreach_non_finite_check_and_unscale_.default: _check_and_unscale,
    torch.ops.aten._amp_update_scale_.default: _update_scale,
}
