"""Convolution, pooling and resampling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import INT32, INT64
from isoarch_kernels.core.shapes import along
from isoarch_kernels.core.sizes import greater
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.formulas import cast, like
from isoarch_kernels.torch.rules.base import Rules, backward_of, pull_back
from isoarch_kernels.torch.rules.reductions import mean

RULES = Rules()
# The maximum of a window up to this size is one fused loop.
_UNROLLED = 27


def _each(values: Sequence[int], rank: int) -> list[int]:
    return list(values) * (rank // len(values))


def _padded(x: Term, before: Sequence[int], after: Sequence[int], fill: float = 0) -> Term:
    """On its last axes."""
    if not any([*before, *after]):
        return x
    zeros = [0] * (x.ndim - len(before))
    widths = {"before": [*zeros, *before], "after": [*zeros, *after]}
    return x.apply("pad", like(x, fill), **widths, steps=[1] * x.ndim)


def _windows(
    x: Term, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Term:
    """[..., *sizes] to [..., *counts, *kernel]."""
    first = x.ndim - len(kernel)
    for dim, (size, step, apart) in enumerate(zip(kernel, stride, dilation, strict=True), first):
        x = x.apply("windows", dim=dim, size=size, step=step, dilation=apart)
    return x


def _correlate(
    x: Term, weight: Term, stride: Any, padding: Any, dilation: Any, groups: int
) -> Term:
    """One product, over the group's channels and then the kernel in row-major order."""
    rank, (outputs, *each) = x.ndim - 2, weight.shape
    patches = _windows(_padded(x, padding, padding), each[1:], stride, dilation)
    counts = patches.shape[2 : 2 + rank]
    turned = patches.permute([0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    columns = turned.reshape((x.shape[0], groups, math.prod(each), math.prod(counts)))
    rows = weight.reshape((groups, outputs // groups, math.prod(each)))
    return rows.apply("blocked_matmul", columns).reshape((x.shape[0], outputs, *counts))


@RULES("convolution")
def _convolution(x: Term, weight: Term, bias: Term | None, *settings: Any) -> Term:
    *lists, is_transposed, extra, groups = settings
    stride, padding, dilation, extra = (_each(values, x.ndim - 2) for values in (*lists, extra))
    if is_transposed:
        axes = zip(x.shape[2:], weight.shape[2:], stride, dilation, strict=True)
        full = [(n - 1) * step + (k - 1) * apart + 1 for n, k, step, apart in axes]
        blank = x.zeros((x.shape[0], weight.shape[1] * groups, *full))
        zeros = [0] * len(full)
        (spread,) = pull_back(
            lambda y: _correlate(y, weight, stride, zeros, dilation, groups), x, blank
        )
        result = _padded(spread, zeros, extra)
        for dim, cut in enumerate(padding, 2):
            result = result.narrow(dim, cut, result.shape[dim] - 2 * cut)
    else:
        result = _correlate(x, weight, stride, padding, dilation, groups)
    return result if bias is None else result + bias.reshape(along(1, x.ndim, bias.size))


@RULES("convolution_backward")
def _convolution_backward(grad: Term, x: Term, weight: Term, _: Any, *settings: Any) -> Any:
    grads = pull_back(lambda *given: _convolution(*given, None, *settings[:-1]), grad, x, weight)
    return *grads, grad.sum([0, *range(2, x.ndim)])


class _Pooling:
    def __init__(self, x: Term, rank: int, lists: Sequence[Sequence[int]], rounds_up: bool) -> None:
        kernel, stride, padding, dilation = lists
        self.kernel, self.stride, self.padding, self.dilation = (
            _each(values, rank) for values in (kernel, stride or kernel, padding, dilation)
        )
        self.beyond: list[int] = []
        axes = x.shape[-rank:], self.kernel, self.stride, self.padding, self.dilation
        for size, k, step, pad, apart in zip(*axes, strict=True):
            spare = size + 2 * pad - (k - 1) * apart - 1
            last = (spare + (step - 1 if rounds_up else 0)) // step
            # The last window must start inside the image.
            last -= 1 if rounds_up and last * step >= size + pad else 0
            self.beyond.append(greater(last * step - spare, 0))

    def windows(self, x: Term, fill: float, beyond: float) -> Term:
        x = _padded(
            _padded(x, self.padding, self.padding, fill),
            [0] * len(self.beyond),
            self.beyond,
            beyond,
        )
        return _windows(x, self.kernel, self.stride, self.dilation)


def _places(x: Term, rank: int) -> Term:
    """Each element's number in its own plane."""
    area = math.prod(x.shape[-rank:])
    return x.builder.arange(area).astype(INT32 if area < 2**31 else INT64).reshape(x.shape[-rank:])


def _greatest(values: Term, places: Term, rank: int) -> tuple[Term, Term]:
    """Of each window: the first of equal values, or the last NaN. A place of -1 is padding."""
    kernel, over = values.shape[-rank:], range(-rank, 0)
    if math.prod(kernel) > _UNROLLED:
        top = values.max(over, True)
        first = -(values.eq(top) & (places >= 0)).where(-places, -places.dtype.limits[1]).max(over)
        last_nan = values.ne(values).where(places, -1).max(over)
        return top.reshape(first.shape), (last_nan < 0).where(first, last_nan)

    def at(x: Term, offsets: Sequence[int]) -> Term:
        for dim, offset in zip(over, offsets, strict=True):
            x = x.narrow(dim, offset, 1)
        return x.reshape(x.shape[:-rank])

    pairs = [(at(values, i), at(places, i)) for i in itertools.product(*map(range, kernel))]
    best, place = pairs[0]
    for value, here in pairs[1:]:
        wins = (value > best) | value.ne(value) | (place < 0)
        best, place = wins.where(value, best), wins.where(here, place)
    return best, place.expand(best.shape)


def _max_pool(rank: int, x: Term, *settings: Any) -> tuple[Term, Term]:
    pooling = _Pooling(x, rank, settings[:4], settings[4])
    least = -math.inf if x.dtype.is_float else x.dtype.limits[0]
    return _greatest(
        pooling.windows(x, least, least), pooling.windows(_places(x, rank), -1, -1), rank
    )


def _to_places(name: str, values: Term, places: Term, plane: Sequence[int]) -> Term:
    outer = values.shape[: -len(plane)]
    lines = (*outer, math.prod(values.shape[-len(plane) :]))
    index = formulas.checked(places, math.prod(plane), negative=False).reshape(lines)
    blank = values.zeros((*outer, math.prod(plane)))
    return blank.apply(name, index, values.reshape(lines), dim=-1).reshape((*outer, *plane))


def _max_pool_backward(rank: int, grad: Term, x: Term, *rest: Any) -> Term:
    return _to_places("scatter_add", grad, rest[-1], x.shape[-rank:])


def _avg_pool(rank: int, x: Term, *settings: Any) -> Term:
    kernel, stride, padding, rounds_up, counts_padding, divisor = settings
    if not x.dtype.is_float:
        raise UnsupportedError("it has no rule for integers")
    pooling, over = _Pooling(x, rank, (kernel, stride, padding, [1]), rounds_up), range(-rank, 0)
    ones = x.builder.full(x.shape[-rank:], 1, x.dtype)
    terms = divisor or pooling.windows(ones, int(counts_padding), 0).sum(over)
    return pooling.windows(x, 0, 0).sum(over) / terms


def _adaptive(x: Term, counts: Sequence[int], fill: float) -> Term:
    """Windows of the longest one's size, where the shorter ones end with `fill`."""
    rank, first = len(counts), x.ndim - len(counts)
    for dim, count in enumerate(map(int, counts), first):
        size, steps = int(x.shape[dim]), np.arange(count)
        starts, ends = steps * size // count, -(-(steps + 1) * size // count)
        index = starts[:, None] + np.arange((ends - starts).max(initial=1))
        ended = x.builder.cat([x, like(x, fill).expand(x.narrow(dim, 0, 1).shape)], dim)
        x = formulas.take(
            ended, x.builder.constant(np.where(index < ends[:, None], index, size)), dim
        )
        x = x.permute([*range(dim + 1), *range(dim + 2, x.ndim), dim + 1])
    assert x.ndim == first + 2 * rank
    return x


@RULES("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_avg_pool(x: Term, counts: Sequence[int]) -> Term:
    over = range(-len(counts), 0)
    if all(n == 1 for n in counts):
        return mean(x, over, True)
    ones = x.builder.full(x.shape[-len(counts) :], 1, x.dtype)
    return _adaptive(x, counts, 0).sum(over) / _adaptive(ones, counts, 0).sum(over)


@RULES("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(x: Term, counts: Sequence[int]) -> tuple[Term, Term]:
    places = _adaptive(_places(x, len(counts)), counts, -1)
    return _greatest(_adaptive(x, counts, -math.inf), places, len(counts))


def cubic(t: Any) -> list[Any]:
    def near(x: Any) -> Any:
        return (1.25 * x - 2.25) * x * x + 1

    def far(x: Any) -> Any:
        return ((-0.75 * x + 3.75) * x - 6) * x + 3

    return [far(t + 1), near(t), near(1 - t), far(2 - t)]


def _resample(kind: str, x: Term, sizes: Sequence[int], *rest: Any) -> Term:
    """One axis at a time, from the last. Positions are found in x's dtype, as in PyTorch."""
    corners, scales = (False, rest) if kind.startswith("nearest") else (rest[0], rest[1:])
    real = x.dtype.host.type if x.dtype.is_float and not kind.startswith("nearest") else np.float32
    if not x.dtype.is_float and not kind.startswith("nearest"):
        raise UnsupportedError("it has no rule for integers")
    for dim, count, factor in reversed(list(zip(range(2, x.ndim), sizes, scales, strict=True))):
        size, count = int(x.shape[dim]), int(count)
        steps, half = np.arange(count).astype(real), real(0.5)
        scale = real(1 / factor) if factor else real(size) / real(count)
        if kind == "nearest":
            at = steps * (real(size / count) if count in (size, 2 * size) else scale)
        elif kind == "nearest_exact":
            at = (steps + half) * scale
        elif corners:
            at = steps * (real(size - 1) / real(max(count - 1, 1)))
        else:
            at = scale * (steps + half) - half
        at = (steps if count == size else np.maximum(at, 0)) if kind == "linear" else at
        whole = np.minimum(np.floor(at), size - 1)
        t = np.clip(at - whole, 0, 1).astype(real)
        weights = {"linear": [1 - t, t], "cubic": cubic(t)}.get(kind)
        terms: list[Term] = []
        for offset in range(-1, 3) if kind == "cubic" else range(2 if weights else 1):
            index = np.clip(whole.astype(np.int64) + offset, 0, size - 1)
            term = formulas.take(x, x.builder.constant(index), dim)
            if weights:
                weight = x.builder.constant(weights[len(terms)].reshape(along(dim, x.ndim, count)))
                term = term * cast(weight, x.dtype)
            terms.append(term)
        x = sum(terms[1:], terms[0])
    return x


def resample_backward(
    forward: Callable[..., Term], grad: Term, sizes: Any, shape: Any, *rest: Any
) -> Term:
    return pull_back(lambda x: forward(x, sizes, *rest), grad, grad.zeros(tuple(shape)))[0]


for _rank in (2, 3):
    _pool = partial(_avg_pool, _rank)
    RULES.add(f"avg_pool{_rank}d", _pool)
    RULES.add(f"avg_pool{_rank}d_backward", backward_of(_pool))
    RULES.add(f"max_pool{_rank}d_with_indices", partial(_max_pool, _rank))
    _names = f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward"
    RULES.add(_names, partial(_max_pool_backward, _rank))
    RULES.add(
        f"_adaptive_avg_pool{_rank}d_backward",
        lambda grad, x, n=_rank: backward_of(_adaptive_avg_pool)(grad, x, grad.shape[-n:]),
    )
RULES.add("max_unpool2d max_unpool3d", lambda x, at, plane, *_: _to_places("scatter", x, at, plane))
for _name, _kind in {
    **{f"upsample_nearest{n}d": "nearest" for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": "nearest_exact" for n in (1, 2, 3)},
    **dict.fromkeys(["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], "linear"),
    "upsample_bicubic2d": "cubic",
}.items():
    RULES.add(_name, partial(_resample, _kind))
    RULES.add(f"{_name}_backward", partial(resample_backward, partial(_resample, _kind)))
