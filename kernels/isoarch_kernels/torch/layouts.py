"""The order in memory of an operator's results, where PyTorch's meta kernels are not its CPU's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from isoarch_kernels.torch import tensors
from isoarch_kernels.torch.rules.table import Operator

_ROW_MAJOR = {
    *("masked_fill", "log_sigmoid_forward", "nll_loss2d_forward", "normal"),
    *("_log_softmax_backward_data", "glu_backward", "mvlgamma"),
    *("huber_loss_backward", "mse_loss_backward", "smooth_l1_loss_backward"),
}
# These follow `channels_last`, in any of the arguments at these places.
_BY_CHANNELS = {
    "convolution": (0, 1),
    "convolution_backward": (1, 2),
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit", "max_unpool2d"], (0,)),
    "native_group_norm": (0,),
    "native_batch_norm_backward": (1,),
    **{f"{kind}_pad{n}d_backward": (1,) for kind in ("reflection", "replication") for n in (2, 3)},
}
# Their kernels take the input before the gradient.
_INPUT_FIRST = ("threshold_backward", "leaky_relu_backward", "_prelu_kernel_backward")


def _iterator_order(shape: Sequence[int], operands: Sequence[Any]) -> list[int]:
    """As TensorIterator sorts axes: the first operand that tells two apart decides."""
    if all(x.shape == shape and x.is_contiguous() for x in operands):
        return list(range(len(shape)))
    strides = [x.expand(shape).stride() for x in operands]

    def is_outer(a: int, b: int) -> bool | None:
        for steps in strides:
            if steps[a] and steps[b] and (steps[a] != steps[b] or shape[a] > shape[b]):
                return bool(steps[a] >= steps[b])
        return None

    inward = list(reversed(range(len(shape))))
    for i in range(1, len(shape)):
        moving = i
        for j in reversed(range(i)):
            verdict = is_outer(inward[j], inward[moving])
            if verdict:
                inward[j], inward[moving], moving = inward[moving], inward[j], j
            elif verdict is not None:
                break
    return inward[::-1]


def _transform_order(name: str, x: Any, named: Sequence[int]) -> list[int]:
    """As with MKL: the batch's axes and then the signal's, each in the order that they had."""
    dims, order = [i % x.ndim for i in named], sorted(range(x.ndim), key=lambda i: -x.stride(i))
    last = [] if name == "_fft_c2c" else [dims.pop()]
    if name == "_fft_c2r":
        # Its other axes have a transform of their own first.
        order, dims = sorted(order, key=dims.__contains__), []
    return sorted(order, key=lambda i: (i in last, i in dims))


def _order(found: Operator, values: Sequence[Any], result: Any) -> Sequence[int] | None:
    axes = range(result.ndim)
    if found.name in _ROW_MAJOR or found.op is torch.ops.aten.pow.Scalar:
        return axes
    if found.name == "angle" and values[0].is_complex():
        return axes
    if found.name == "_linalg_svd" and result.ndim == values[0].ndim:
        return [*axes[:-2], axes[-1], axes[-2]]
    if found.name in ("_fft_c2c", "_fft_r2c", "_fft_c2r") and values[1]:
        return _transform_order(found.name, *values[:2])
    if places := _BY_CHANNELS.get(found.name):
        given = [values[i] for i in places if values[i].ndim == result.ndim]
        if result.ndim == 3 and found.name.startswith("convolution"):
            # PyTorch makes the input contiguous, and gives the weight a second spatial axis.
            given = [given[1].unsqueeze(2)]
        is_last = any(suggest_memory_format(x) != torch.contiguous_format for x in given)
        return [0, *axes[2:], 1] if is_last else axes
    if found.rule and found.rule.promote:
        operands = [x for x in values if torch.is_tensor(x)]
        if found.name in _INPUT_FIRST:
            operands = [*operands[1:], operands[0]]
        return _iterator_order(result.shape, operands)
    return None


def as_on_a_cpu(found: Operator, values: Sequence[Any], result: Any) -> Any:
    order = None if result is None or result.ndim < 2 else _order(found, values, result)
    if order is None:
        return result
    return result.new_empty_strided(result.shape, tensors.strides_in(tuple(order), result.shape))
