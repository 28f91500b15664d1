"""What an operator's results are like, by PyTorch's own word and with no arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from isoarch_kernels.torch.rules.table import Operator

_META = torch.device("meta")


def _meta(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return list(map(_meta, x))
    if isinstance(x, torch.Tensor):
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=_META)
    return x


def results(found: Operator, values: Sequence[Any], targets: Sequence[Any]) -> Any:
    """It raises PyTorch's error if the call is wrong."""
    named = list(zip(found.parameters, _meta(values), strict=True))
    args = [x for p, x in named if not p.is_keyword]
    kwargs = {p.name: _META if p.name == "device" else x for p, x in named if p.is_keyword}
    names = {p.name for p in found.parameters}
    for name, target in zip(found.written, targets, strict=True):
        if name not in names:
            kwargs[name] = _meta(target)
    made = found.op(*args, **kwargs)
    if found.name == "_native_batch_norm_legit_no_training" or (
        found.name in ("native_batch_norm", "_native_batch_norm_legit") and not args[-3]
    ):
        # Outside training, the CPU's kernel saves no statistics.
        made = made[0], *(x.new_empty(0) for x in made[1:])
    return made
