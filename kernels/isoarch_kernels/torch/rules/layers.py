"""Products, softmax, norms and losses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT64
from isoarch_kernels.core.shapes import along, count, resized
from isoarch_kernels.primitives import attention, formulas
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import cast, require, squeeze, unsqueeze
from isoarch_kernels.torch.rules.base import Call, Rules, backward_of, pull_back
from isoarch_kernels.torch.rules.reductions import mean, norm

RULES = Rules()
# PyTorch's numbers for a loss's reduction.
_NONE, _MEAN = 0, 1


@RULES("mm bmm mv dot vdot")
def _product(a: Term, b: Term) -> Term:
    if a.dtype.is_float:
        return a.apply("blocked_matmul", b)
    if b.ndim == 1:
        return (a * b).sum(-1)
    return (unsqueeze(a, -1) * unsqueeze(b, -3)).sum(-2)


def _adding(product: Callable[[Term, Term], Term]) -> Callable[..., Term]:
    """The bias is added last, so `addmm` has the bits of `mm` and then `add`."""

    def rule(call: Call, x: Term, a: Term, b: Term, beta: Any = 1, alpha: Any = 1) -> Term:
        result: Term = product(a, b) * alpha
        if call.result_dtype.computed_as:
            result = result.astype(call.result_dtype).astype(result.dtype)
        return result if beta == 0 else result + cast(x, result.dtype).apply("mul", beta)

    return rule


RULES.add("addmm addmv baddbmm", _adding(_product), takes_call=True)
RULES.add("addbmm", _adding(lambda a, b: _product(a, b).sum(0)), takes_call=True)
RULES.add("addr", _adding(lambda a, b: unsqueeze(a, 1) * b), takes_call=True)
RULES.add("dist", lambda a, b, order: norm(a - b, order))


def _contract(a: Term, b: Term, over: Sequence[int]) -> Term:
    """The sum of a * b over these axes, which are kept, as one product."""
    dtype = a.dtype if a.dtype.is_float else INT64
    a, b = (
        x.sum(alone, True) if (alone := [i for i in over if y.shape[i] != x.shape[i] != 1]) else x
        for x, y in ((a, b), (b, a))
    )
    rest = [i for i in range(a.ndim) if i not in over]
    both = [i for i in rest if a.shape[i] == b.shape[i]]
    rows = [i for i in rest if i not in both and b.shape[i] == 1]
    columns = [i for i in rest if i not in both and i not in rows]
    order = [*both, *rows, *columns, *over]
    left, right = (
        cast(x, dtype)
        .permute(order)
        .reshape([count(x.shape, tuple(group)) for group in (both, own, over)])
        for x, own in ((a, rows), (b, columns))
    )
    shape = [1 if i in over else (b if i in columns else a).shape[i] for i in order]
    return _product(left, right.mT).reshape(shape).permute([*map(order.index, range(a.ndim))])


@RULES("_trilinear")
def _trilinear(a: Term, b: Term, c: Term, *settings: Any) -> Term:
    *added, over, _ = settings
    a, b, c = (
        functools.reduce(unsqueeze, sorted(n), x) for x, n in zip((a, b, c), added, strict=True)
    )
    early = [i for i in over if i in added[2]]
    result = _contract(_contract(a, b, early), c, [i for i in over if i not in early])
    return functools.reduce(squeeze, sorted(over, reverse=True), result)


@RULES("linalg_cross")
def _cross(a: Term, b: Term, dim: int) -> Term:
    a0, a1, a2, b0, b1, b2 = (x.narrow(dim, i, 1) for x in (a, b) for i in range(3))
    return a.builder.cat([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], dim)


@RULES("_softmax", needs_axis=True)
def _softmax(x: Term, dim: int, widens: bool = False) -> Term:
    return attention.softmax(x, dim) if x.size else x


@RULES("_safe_softmax", needs_axis=True, takes_call=True)
def _safe_softmax(call: Call, x: Term, dim: int) -> Term:
    x = cast(x, call.dtype)
    return attention.safe_softmax(x, dim) if x.size else x


@RULES("_log_softmax", needs_axis=True)
def _log_softmax(x: Term, dim: int, widens: bool) -> Term:
    if not x.size:
        return x
    shifted = x - x.max(dim, True)
    return shifted - shifted.exp().sum(dim, True).log()


@RULES("_softmax_backward_data", needs_axis=True)
def _softmax_backward(grad: Term, y: Term, dim: int, _: Any) -> Term:
    return attention.softmax_backward(grad, y, dim)


def _attend(name: str, query: Term, key: Term, value: Term, mask: Any, *rest: Any) -> Any:
    """The keys and values may have fewer heads, each for a group of the query's."""
    is_causal, scale, _, *grads = rest
    given = [query, key, value]
    if mask is not None:
        mask = cast(mask, query.dtype) if mask.dtype.is_float else mask
        given.append(mask.expand((*query.shape[:-1], key.shape[-2])))
    if query.shape[:-2] == key.shape[:-2]:
        return query.apply(name, *given[1:], *grads, scale=scale, is_causal=is_causal)
    batch = (*key.shape[:-2], query.shape[-3] // key.shape[-3])
    given = [x.reshape((*batch[:-1], -1, *x.shape[-2:])) for x in given]
    given = [x.expand((*batch, *x.shape[-2:])) for x in given]
    result = query.builder.apply(name, *given, scale=scale, is_causal=is_causal)
    return result.reshape((*query.shape[:-1], value.shape[-1]))


RULES.add("isoarch.attention.default", partial(_attend, "attention"))
RULES.add(
    "isoarch.attention_backward.default",
    lambda grad, *given: _attend("attention_backward", *given, grad),
)


@RULES("_log_softmax_backward_data", needs_axis=True)
def _log_softmax_backward(grad: Term, y: Term, dim: int, _: Any) -> Term:
    return grad - y.exp() * grad.sum(dim, True)


@RULES("glu")
def _glu(x: Term, dim: int) -> Term:
    half = x.shape[dim] // 2
    return x.narrow(dim, 0, half) * x.narrow(dim, half, half).sigmoid()


def _statistics(x: Term, over: Sequence[int]) -> tuple[Term, Term]:
    centre = mean(x, over, True)
    return centre, mean((x - centre) * (x - centre), over, True)


def _affine(x: Term, weight: Term | None, bias: Term | None, shape: Sequence[int]) -> Term:
    x = x if weight is None else x * cast(weight, x.dtype).reshape(shape)
    return x if bias is None else x + cast(bias, x.dtype).reshape(shape)


def _normalised_backward(grad: Term, normalised: Term, scale: Term, over: Sequence[int]) -> Term:
    """The gradient of x, from that of (x - mean) * scale."""
    along_x = mean(grad * normalised, over, True)
    return (grad - mean(grad, over, True) - normalised * along_x) * scale


@RULES("native_layer_norm")
def _layer_norm(x: Term, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    centre, variance = _statistics(x, range(x.ndim - len(shape), x.ndim))
    scale = 1 / (variance + eps).sqrt()
    return _affine((x - centre) * scale, weight, bias, shape), centre, scale


@RULES("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Term, x: Term, shape: Sequence[int], centre: Term, scale: Term, weight: Any, *_: Any
) -> Any:
    first = x.ndim - len(shape)
    normalised, weighted = (x - centre) * scale, _affine(grad, weight, None, shape)
    by_x = _normalised_backward(weighted, normalised, scale, range(first, x.ndim))
    return by_x, (grad * normalised).sum(range(first)), grad.sum(range(first))


@RULES("native_group_norm")
def _group_norm(
    x: Term, weight: Any, bias: Any, n: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    # With one shape for the groups and the channels, the operations on both fuse.
    each = groups, channels // groups
    grouped = x.reshape((n, *each, area))
    centre, variance = _statistics(grouped, [2, 3])
    scale = 1 / (variance + eps).sqrt()
    result = _affine((grouped - centre) * scale, weight, bias, (*each, 1))
    return result.reshape(x.shape), centre.reshape((n, groups)), scale.reshape((n, groups))


@RULES("native_group_norm_backward")
def _group_norm_backward(grad: Term, x: Term, centre: Term, scale: Term, *rest: Any) -> Any:
    weight, n, channels, area, groups, _ = rest
    each = groups, channels // groups
    grad, grouped = (y.reshape((n, *each, area)) for y in (grad, x))
    centre, scale = (y.reshape((n, groups, 1, 1)) for y in (centre, scale))
    normalised, weighted = (grouped - centre) * scale, _affine(grad, weight, None, (*each, 1))
    by_x = _normalised_backward(weighted, normalised, scale, [2, 3]).reshape(x.shape)
    return by_x, *(y.sum([0, 3]).reshape((channels,)) for y in (grad * normalised, grad))


@RULES("native_batch_norm _native_batch_norm_legit", takes_call=True)
def _batch_norm(call: Call, x: Term, weight: Any, bias: Any, *rest: Any) -> Any:
    *running, training, momentum, eps = rest
    shape, over = along(1, x.ndim, x.shape[1]), [0, *range(2, x.ndim)]
    if training:
        centre, variance = _statistics(x, over)
        terms = count(x.shape, tuple(over))
        for old, new in zip(running, [centre, variance * terms / (terms - 1)], strict=False):
            if old is not None:
                moved = old * (1 - momentum) + cast(new, old.dtype).reshape(old.shape) * momentum
                call.updates.append((old, moved))
    else:
        centre, variance = (cast(y, x.dtype).reshape(shape) for y in running)
    scale = 1 / (variance + eps).sqrt()
    saved = [y.reshape((x.shape[1],)) if training else x.zeros((0,)) for y in (centre, scale)]
    return _affine((x - centre) * scale, weight, bias, shape), *saved


@RULES("_native_batch_norm_legit_functional", takes_call=True)
def _batch_norm_functional(call: Call, *given: Any) -> Any:
    results = _batch_norm(call, *given)
    running = [new for _, new in call.updates] or given[3:5]
    call.updates.clear()
    return *results, *running


@RULES("_native_batch_norm_legit_no_training", takes_call=True)
def _batch_norm_no_training(call: Call, *given: Any) -> Any:
    return _batch_norm(call, *given[:5], False, *given[5:])


@RULES("native_batch_norm_backward")
def _batch_norm_backward(grad: Term, x: Term, weight: Any, *rest: Any) -> Any:
    running_mean, running_variance, centre, scale, training, eps, _ = rest
    if not training:
        centre, scale = running_mean, 1 / (running_variance + eps).sqrt()
    shape, over = along(1, x.ndim, x.shape[1]), [0, *range(2, x.ndim)]
    centre, scale = centre.reshape(shape), scale.reshape(shape)
    normalised, weighted = (x - centre) * scale, _affine(grad, weight, None, shape)
    by_x = _normalised_backward(weighted, normalised, scale, over) if training else weighted * scale
    return by_x, (grad * normalised).sum(over), grad.sum(over)


def reduced(loss: Term, reduction: int) -> Term:
    return loss if reduction == _NONE else mean(loss) if reduction == _MEAN else loss.sum()


def _spread(grad: Term, x: Term, reduction: int) -> Term:
    return grad / x.size if reduction == _MEAN else grad


def _targets(x: Term, target: Term, weight: Any, ignored: int) -> tuple[int, Term, Term]:
    """The axis of the classes, and each row's class and weight, with that axis kept."""
    dim = min(1, x.ndim - 1)
    target = target.reshape(resized(x.shape, dim, 1))
    counts = target.ne(ignored)
    classes = formulas.checked(counts.where(target, 0), x.shape[dim], negative=False)
    weights = (
        x.builder.full((), 1, x.dtype) if weight is None else formulas.take(weight, classes, 0)
    )
    return dim, counts.where(classes, -1), counts.where(weights, 0)


@RULES("nll_loss_forward nll_loss2d_forward")
def _nll_loss(x: Term, target: Term, weight: Any, reduction: int, ignored: int) -> Any:
    dim, classes, weights = _targets(x, target, weight, ignored)
    losses = (classes < 0).where(0, -x.apply("gather", classes, dim=dim) * weights)
    if reduction == _NONE:
        return squeeze(losses, dim), weights.sum() if x.ndim == 1 else x.zeros(())
    return losses.sum() / weights.sum() if reduction == _MEAN else losses.sum(), weights.sum()


@RULES("nll_loss_backward nll_loss2d_backward", takes_call=True)
def _nll_loss_backward(call: Call, grad: Term, x: Term, target: Term, *rest: Any) -> Term:
    weight, reduction, ignored, total = rest
    dim, classes, weights = _targets(x, target, weight, ignored)
    grad = grad.reshape(classes.shape) if reduction == _NONE else grad
    grad = grad / total if reduction == _MEAN else grad
    slopes = cast((classes < 0).where(0, -weights * grad), call.result_dtype)
    return slopes.zeros(x.shape).apply("overwrite", classes, slopes, dim=dim)


def _huber(x: Term, target: Term, reduction: int, delta: float, *, scaled: bool) -> Term:
    gap = x - target
    near = gap * gap * 0.5 if scaled else gap * gap * 0.5 / (delta or 1)
    far = (abs(gap) - 0.5 * delta) * (delta if scaled else 1)
    return reduced((abs(gap) < delta).where(near, far), reduction)


def _mse(x: Term, target: Term, reduction: int) -> Term:
    return reduced((x - target) * (x - target), reduction)


@RULES("binary_cross_entropy")
def _binary_cross_entropy(x: Term, target: Term, weight: Any, reduction: int) -> Term:
    x = require(x, ~((x >= 0) & (x <= 1)), "all elements of the input should be between 0 and 1")
    loss = (target - 1) * f.log1p(-x).maximum(-100) - target * x.log().maximum(-100)
    return reduced(loss if weight is None else loss * weight, reduction)


@RULES("binary_cross_entropy_backward")
def _binary_cross_entropy_backward(
    grad: Term, x: Term, target: Term, weight: Any, reduction: int
) -> Term:
    result = _spread(grad, x, reduction) * (x - target) / ((1 - x) * x).maximum(1e-12)
    return result if weight is None else result * weight


@RULES("binary_cross_entropy_with_logits")
def _with_logits(x: Term, target: Term, weight: Any, positive: Any, reduction: int) -> Term:
    missed = f.softplus(-x)
    loss = (1 - target) * x + (
        missed if positive is None else missed * ((positive - 1) * target + 1)
    )
    return reduced(loss if weight is None else loss * weight, reduction)


def _loss_backward(
    loss: Callable[..., Term], grad: Term, x: Term, target: Term, *rest: Any
) -> Term:
    """PyTorch's has the shape of the operands broadcast together."""
    whole = x.expand((x + target).shape)
    return pull_back(lambda x: loss(x, target, *rest), grad, whole)[0]


_LOSSES: dict[str, Callable[..., Term]] = {
    "mse_loss": _mse,
    "huber_loss": partial(_huber, scaled=True),
    "smooth_l1_loss": partial(_huber, scaled=False),
}
for _name, _loss in _LOSSES.items():
    RULES.add(_name, _loss)
    RULES.add(f"{_name}_backward", partial(_loss_backward, _loss))
RULES.add("soft_margin_loss", lambda x, y, reduction: reduced(f.softplus(-x * y), reduction))
RULES.add(
    "soft_margin_loss_backward",
    lambda grad, x, y, reduction: -_spread(grad, x, reduction) * y * (-x * y).sigmoid(),
)
RULES.add("glu_backward", backward_of(_glu))
