"""What an operator's results are like, by PyTorch's own word and with no arithmetic.

Its meta kernels let some wrong calls through that its real ones refuse, so those are checked here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from isoarch_kernels.torch import layouts
from isoarch_kernels.torch.rules.base import Promote
from isoarch_kernels.torch.rules.sequences import longest_target
from isoarch_kernels.torch.rules.table import Operator

_META = torch.device("meta")


def _meta(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return list(map(_meta, x))
    if isinstance(x, torch.Tensor):
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=_META)
    return x


def _without(shape: Sequence[int], dim: int) -> list[int]:
    return [n for i, n in enumerate(shape) if i != dim % len(shape)]


# What must hold of an operator's arguments, and the message if it doesn't.
_REQUIRED: dict[str, tuple[Callable[..., Any], str]] = {
    "bernoulli": (
        lambda x, p=0, *_: not isinstance(p, float) or 0 <= p <= 1,
        "expects p to be in [0, 1]",
    ),
    "bucketize": (lambda x, edges, *_: edges.ndim == 1, "boundaries tensor must be 1 dimension"),
    "convolution": (
        lambda x, w, b, stride, padding, dilation, *_: min(padding) >= 0 < min(*stride, *dilation),
        "padding must not be negative, and stride and dilation must be greater than zero",
    ),
    **dict.fromkeys(
        ["complex", "polar"],
        (lambda a, b: a.dtype is b.dtype, "Expected both inputs to have the same dtype"),
    ),
    "embedding": (lambda weight, *_: weight.ndim == 2, "'weight' must be 2-D"),
    "index_add": (
        lambda x, dim, index, source, *_: _without(x.shape, dim) == _without(source.shape, dim),
        "source tensor shape must match self tensor shape, excluding the specified dimension",
    ),
    **dict.fromkeys(
        ["linalg_lu", "linalg_lu_factor_ex"],
        (lambda a, pivot, *_: pivot, "LU without pivoting is not implemented on the CPU"),
    ),
    "masked_scatter": (lambda x, mask, _: mask.dtype is torch.bool, "only supports boolean masks"),
    "multinomial": (
        lambda p, n, replaces, *_: (
            p.is_floating_point() and p.ndim and n > 0 and (replaces or n <= p.size(-1))
        ),
        "needs floating-point weights, and from 1 sample up to as many as there are to draw",
    ),
    "uniform": (lambda x, low, high, *_: low <= high, "expects to return a [from, to) range"),
}
# The dtypes that `out` must have. None stands for the input's.
_OUT_DTYPES = {"aminmax": None, "multinomial": torch.int64}


def _like_second(grad: Any, x: Any, *_: Any) -> Any:
    return x.new_empty(x.shape)


def _ctc_loss(x: Any, targets: Any, times: Any, lengths: Any, blank: int, _: bool) -> Any:
    if x.ndim != 3 or targets.ndim not in (1, 2) or targets.is_floating_point() or not x.numel():
        raise RuntimeError("ctc_loss: needs [time, batch, classes], and targets of integers")
    most, batch, classes = x.shape
    if {times.numel(), lengths.numel(), *targets.shape[:-1]} != {batch} or not 0 <= blank < classes:
        raise RuntimeError("ctc_loss: lengths must be of size batch_size, and blank in label range")
    return x.new_empty(batch), x.new_empty(batch, most, 2 * longest_target(most, targets) + 1)


def _geqrf(a: Any) -> Any:
    if a.ndim < 2:
        raise RuntimeError("torch.geqrf: input must have at least 2 dimensions.")
    return a.mT.new_empty(a.mT.shape).mT, a.new_empty(*a.shape[:-2], min(a.shape[-2:]))


def _of_floats(*given: Any) -> Any:
    operands = [x for x in given if torch.is_tensor(x)]
    if any(x.dtype is not given[0].dtype or not x.is_floating_point() for x in operands):
        raise RuntimeError("Expected floating-point tensors of one dtype")
    return given[0].new_empty(given[0].shape)


# Some release of PyTorch has no meta kernel for these, or one that is not like its CPU's.
_OURS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["_standard_gamma_grad", "_dirichlet_grad", "_sample_dirichlet"], _of_floats),
    **dict.fromkeys(
        ["multi_margin_loss_backward", "multilabel_margin_loss_backward"], _like_second
    ),
    "_ctc_loss_backward": _like_second,
    "_ctc_loss": _ctc_loss,
    "_cdist_backward": lambda grad, a, *_: a.new_empty(*grad.shape[:-1], a.size(-1)),
    "_weight_norm_interface_backward": lambda grad, v, g, *_: (_of_floats(v), _of_floats(g)),
    **dict.fromkeys(["binomial", "_standard_gamma"], _of_floats),
    "geqrf": _geqrf,
}


def _check(found: Operator, values: Sequence[Any], targets: Sequence[Any]) -> None:
    holds, message = _REQUIRED.get(found.name, (None, ""))
    if holds and not holds(*values):
        raise RuntimeError(f"{found.name}: {message}")
    if found.name in ("amax", "amin", "aminmax") and (dims := values[1]) not in (None, []):
        x, dims = values[0], dims if isinstance(dims, list) else [dims]
        if x.ndim and any(x.size(dim) == 0 for dim in dims):
            raise IndexError(f"{found.name}: Expected reduction dim to have non-zero size.")
    promote = found.rule and found.rule.promote
    for target in targets:
        axes = zip(target.shape, target.stride(), strict=True)
        if target.numel() and any(n > 1 and not step for n, step in axes):
            raise RuntimeError(
                "unsupported operation: more than one element of the written-to tensor refers to "
                "a single memory location. Please clone() the tensor before the operation."
            )
        if promote is Promote.FLOATS and not (target.is_floating_point() or target.is_complex()):
            raise RuntimeError(f"a float can't be cast to the desired output type {target.dtype}")
        wanted = _OUT_DTYPES.get(found.name, target.dtype) or values[0].dtype
        if found.name in ("complex", "polar"):
            wanted = values[0].dtype.to_complex()
        if target.dtype is not wanted:
            raise RuntimeError(
                f"Expected out tensor to have dtype {wanted}, but got {target.dtype}"
            )
    if found.written == ("self",):
        operands = values if promote else values[:2] if found.name == "masked_scatter" else []
        shape = torch.broadcast_shapes(
            *(x.shape for x in [values[0], *operands] if torch.is_tensor(x))
        )
        if found.name == "addr":
            shape = values[1].shape + values[2].shape
        if shape != values[0].shape:
            raise RuntimeError(
                f"output with shape {list(values[0].shape)} doesn't match "
                f"the broadcast shape {list(shape)}"
            )


def call_of(
    found: Operator, values: Sequence[Any], targets: Sequence[Any], place: Any
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as the overload takes them."""
    named = list(zip(found.parameters, values, strict=True))
    kwargs = {p.name: place if p.name == "device" else x for p, x in named if p.is_keyword}
    names = {p.name for p in found.parameters}
    kwargs |= {n: x for n, x in zip(found.written, targets, strict=True) if n not in names}
    return [x for p, x in named if not p.is_keyword], kwargs


def results(found: Operator, values: Sequence[Any], targets: Sequence[Any]) -> Any:
    """It raises PyTorch's error if the call is wrong."""
    values = _meta(values)
    _check(found, values, targets)
    args, kwargs = call_of(found, values, _meta(targets), _META)
    # In place, this one resizes its target, which its meta kernel does not know.
    op = torch.ops.aten.addbmm.default if found.op is torch.ops.aten.addbmm_.default else found.op
    try:
        made = _OURS[found.name](*values) if found.name in _OURS else op(*args, **kwargs)
    except AssertionError as error:
        # Some meta kernels assert what the real ones check.
        raise RuntimeError(*error.args) from None
    if found.name == "_native_batch_norm_legit_no_training" or (
        found.name in ("native_batch_norm", "_native_batch_norm_legit") and not args[-3]
    ):
        # Outside training, the CPU's kernel saves no statistics.
        made = made[0], *(x.new_empty(0) for x in made[1:])
    # An `out` that must be resized is laid out as a new result would be.
    if targets and all(x.shape == y.shape for x, y in zip(targets, tree_leaves(made), strict=True)):
        return made
    if isinstance(made, list | tuple):
        return [layouts.as_on_a_cpu(found, values, x) for x in made]
    return layouts.as_on_a_cpu(found, values, made)
