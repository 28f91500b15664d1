"""Softmax, layer norm and attention, built from the operations. They have no kernels or rules."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from isoarch_kernels.api import functional as F
from isoarch_kernels.api.tracing import state
from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import ShapeError


def _shifted(x: Any, axis: int) -> Any:
    # The shift cancels, so it needs no gradient.
    return x - x.max(axis, keepdims=True).detach()


def _softmax(x: Any, axis: int) -> Any:
    powers = F.exp(_shifted(x, axis))
    return powers / powers.sum(axis, keepdims=True)


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = _shifted(x, axis)
    return shifted - F.log(F.exp(shifted).sum(axis, keepdims=True))


def _layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    result = centred / F.sqrt((centred * centred).mean(-1, keepdims=True) + eps)
    if weight is not None:
        result = result * weight
    return result if bias is None else result + bias


def _attention(query: Any, key: Any, value: Any, mask: Any) -> Any:
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise located(ShapeError("query, key and value each need two axes or more"), "attention")
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    if mask is not None:
        scores = F.where(mask, scores, -math.inf)
    return _softmax(scores, -1) @ value


def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x) / sum(exp(x)) along an axis, without overflow."""
    return F.compose("softmax", _softmax, x, axis=axis)


def log_softmax(x: Any, axis: int = -1) -> Any:
    """The logarithm of softmax, without overflow or underflow."""
    return F.compose("log_softmax", _log_softmax, x, axis=axis)


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    """Normalise the last axis to mean 0 and variance 1, then scale and shift it."""
    if isinstance(eps, np.floating):
        if state.trace is not None:
            state.trace.lifted.append(eps)
        eps = float(eps)
    if isinstance(eps, np.ndarray) and state.trace is None:
        # Settings are told apart by their text, and numpy's leaves out digits.
        return F.compose("layer_norm", _layer_norm, x, weight, bias, eps)
    return F.compose("layer_norm", _layer_norm, x, weight, bias, eps=eps)


def attention(query: Any, key: Any, value: Any, mask: Any = None) -> Any:
    """Scaled dot-product attention over the last two axes. `mask` is True where a key counts."""
    return F.compose("attention", _attention, query, key, value, mask)
