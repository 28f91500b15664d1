"""The product that a mixture of experts takes: one ordinary product for each group."""

from __future__ import annotations

import itertools
from typing import Any

import torch


def grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """What lies beyond the last group is zero. PyTorch leaves it unset."""
    if bias is not None or out_dtype not in (None, a.dtype) or {a.ndim, b.ndim} - {2, 3}:
        raise RuntimeError("grouped_mm takes 2 or 3 dimensions, no bias, and no other out_dtype")
    if (offs is None) != (a.ndim == b.ndim == 3):
        raise RuntimeError("Have to provide offsets if there is a 2d matrix, and otherwise none")
    if offs is None:
        return a.bmm(b)
    spans = [slice(*ends) for ends in itertools.pairwise([0, *offs.tolist()])]
    if a.ndim == b.ndim:
        return torch.stack([a[:, span] @ b[span] for span in spans])
    if len(spans) != len(a if a.ndim == 3 else b):
        raise RuntimeError("matrix batch sizes have to match")
    result = a.new_zeros(a.size(-2), b.size(-1))
    for i, span in enumerate(spans):
        if a.ndim == 2:
            result[span] = a[span] @ b[i]
        else:
            result[:, span] = a[i] @ b[:, span]
    return result
