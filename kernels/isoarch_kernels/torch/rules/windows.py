"""Convolution, pooling and resampling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT32, INT32, INT64
from isoarch_kernels.core.plan import SUM_LANES, Overlap
from isoarch_kernels.core.shapes import along, resized
from isoarch_kernels.core.sizes import greater
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import formulas
from isoarch_kernels.primitives.formulas import cast, like
from isoarch_kernels.primitives.spreading import overlapped
from isoarch_kernels.torch.rules.base import Rules, backward_of, pull_back
from isoarch_kernels.torch.rules.reductions import mean

RULES = Rules()
# The maximum or the sum of a window up to this size is one fused loop.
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


def _spread(
    x: Term, weight: Term, sizes: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Term:
    """The transpose of `_correlate`, for an input of these sizes."""
    if x.ndim == 5:
        # Each plane is spread alone, for each tap of the depth, and those are added up last.
        (batch, channels, planes, *plane), (_, each, taps, *kernel) = x.shape, weight.shape
        x = x.permute([0, 2, 1, 3, 4]).reshape((batch * planes, channels, *plane))
        weight = weight.reshape((channels, each * taps, *kernel))
        terms = _spread(x, weight, sizes[1:], stride[1:], padding[1:], dilation[1:], groups)
        terms = terms.reshape((batch, planes, each * groups, taps, *sizes[1:]))
        depth = Overlap(planes, taps, stride[0], dilation[0], padding[0], sizes[0])
        return overlapped(terms.permute([0, 2, 1, 4, 5, 3]), 2, depth)
    settings = {"steps": stride, "before": padding, "dilations": dilation, "groups": groups}
    return x.apply("spread", weight, sizes=sizes, **settings)


def _extents(x: Term, weight: Term, stride: Any, dilation: Any) -> list[int]:
    """What the windows of a transposed convolution cover."""
    axes = zip(x.shape[2:], weight.shape[2:], stride, dilation, strict=True)
    return [(n - 1) * step + (k - 1) * apart + 1 for n, k, step, apart in axes]


@RULES("convolution")
def _convolution(x: Term, weight: Term, bias: Term | None, *settings: Any) -> Term:
    *lists, is_transposed, extra, groups = settings
    stride, padding, dilation, extra = (_each(values, x.ndim - 2) for values in (*lists, extra))
    if is_transposed:
        axes = zip(_extents(x, weight, stride, dilation), padding, extra, strict=True)
        sizes = [n - 2 * cut + more for n, cut, more in axes]
        result = _spread(x, weight, sizes, stride, padding, dilation, groups)
    else:
        result = _correlate(x, weight, stride, padding, dilation, groups)
    return result if bias is None else result + bias.reshape(along(1, x.ndim, bias.size))


@RULES("convolution_backward")
def _convolution_backward(grad: Term, x: Term, weight: Term, _: Any, *settings: Any) -> Any:
    *lists, is_transposed, _, groups, _ = settings
    stride, padding, dilation = (_each(values, x.ndim - 2) for values in lists)
    # The correlation takes the wide side to the narrow one.
    wide, narrow = (grad, x) if is_transposed else (x, grad)
    wide = _padded(wide, padding, padding)
    for dim, size in enumerate(_extents(narrow, weight, stride, dilation), 2):
        wide = wide.narrow(dim, 0, size)
    rest = stride, [0] * len(padding), dilation, groups
    (by_weight,) = pull_back(lambda weight: _correlate(wide, weight, *rest), narrow, weight)
    if is_transposed:
        by_x = _correlate(wide, weight, *rest)
    else:
        by_x = _spread(grad, weight, x.shape[2:], stride, padding, dilation, groups)
    return by_x, by_weight, grad.sum([0, *range(2, x.ndim)])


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


def _taps(windows: Term, rank: int) -> Iterator[Term]:
    """Each place in the windows, in row-major order."""
    for offsets in itertools.product(*map(range, windows.shape[-rank:])):
        x = windows
        for dim, offset in enumerate(offsets, -rank):
            x = x.narrow(dim, offset, 1)
        yield x.reshape(x.shape[:-rank])


def _total(windows: Term, rank: int) -> Term:
    """The sum of each window. In a small one each term has a lane, and one loop folds them."""
    if math.prod(windows.shape[-rank:]) > min(_UNROLLED, SUM_LANES):
        return windows.sum(range(-rank, 0))
    lanes, half = list(_taps(windows, rank)), SUM_LANES
    while half := half // 2:
        lanes = [
            x + lanes[i + half] if i + half < len(lanes) else x for i, x in enumerate(lanes[:half])
        ]
    # Lanes start from zero, so no sum is -0.
    return lanes[0] + 0


def _greatest(values: Term, places: Term, rank: int, area: int) -> tuple[Term, Term]:
    """Of each window: the first of equal values, or the last NaN. A place of -1 is padding."""
    kernel, over = values.shape[-rank:], range(-rank, 0)
    if math.prod(kernel) > _UNROLLED:
        # The winner has the greatest rank, so one maximum finds it. A float32 has the most lanes.
        top, none = values.max(over, True), places.dtype.limits[1]
        numbers = cast(places, FLOAT32 if area < 2**24 else INT64)
        ranks = (values.eq(top) & (places >= 0)).where(-numbers, -area)
        best = cast(values.ne(values).where(numbers + 1, ranks).max(over), places.dtype)
        place = (best > 0).where(best - 1, best.eq(-area).where(none, -best))
        return top.reshape(place.shape), place

    pairs = list(zip(_taps(values, rank), _taps(places, rank), strict=True))
    best, place = pairs[0]
    for value, here in pairs[1:]:
        # No value is less than the padding, so only the place must tell the two apart.
        wins = (value > best) | value.ne(value)
        best, place = wins.where(value, best), (wins | (place < 0)).where(here, place)
    return best, place.expand(best.shape)


def _max_pool(rank: int, x: Term, *settings: Any) -> tuple[Term, Term]:
    pooling = _Pooling(x, rank, settings[:4], settings[4])
    least = -math.inf if x.dtype.is_float else x.dtype.limits[0]
    return _greatest(
        pooling.windows(x, least, least),
        pooling.windows(_places(x, rank), -1, -1),
        rank,
        math.prod(x.shape[-rank:]),
    )


def _by_planes(values: Term, places: Term, plane: Sequence[int]) -> tuple[Term, Term, Term]:
    """A scatter's operands, with a line for each plane."""
    planes, area = math.prod(values.shape[: -len(plane)]), math.prod(plane)
    lines = planes, math.prod(values.shape[-len(plane) :])
    index = formulas.checked(places, area, negative=False).reshape(lines)
    return values.zeros((planes, area)), index, values.reshape(lines)


@RULES("max_unpool2d max_unpool3d")
def _max_unpool(x: Term, places: Term, plane: Sequence[int], *_: Any) -> Term:
    lines: Term = x.builder.apply("scatter", *_by_planes(x, places, plane), dim=1)
    return lines.reshape((*x.shape[: -len(plane)], *plane))


def _max_pool_backward(rank: int, grad: Term, x: Term, *rest: Any) -> Term:
    return formulas.add_at(*_by_planes(grad, rest[-1], x.shape[-rank:]), dim=1).reshape(x.shape)


def _averaging(rank: int, x: Term, *settings: Any) -> tuple[_Pooling, Term | int]:
    """With what each window's sum is divided by."""
    kernel, stride, padding, rounds_up, counts_padding, divisor = settings
    if not x.dtype.is_float:
        raise UnsupportedError("it has no rule for integers")
    pooling = _Pooling(x, rank, (kernel, stride, padding, [1]), rounds_up)
    ones = x.builder.full(x.shape[-rank:], 1, x.dtype)
    return pooling, divisor or _total(pooling.windows(ones, int(counts_padding), 0), rank)


def _avg_pool(rank: int, x: Term, *settings: Any) -> Term:
    pooling, terms = _averaging(rank, x, *settings)
    return _total(pooling.windows(x, 0, 0), rank) / terms


def _avg_pool_backward(rank: int, grad: Term, x: Term, *settings: Any) -> Term:
    pooling, terms = _averaging(rank, x, *settings)
    planes = (grad / terms).reshape((math.prod(x.shape[:-rank]), 1, *grad.shape[-rank:]))
    ones = x.builder.full((1, 1, *pooling.kernel), 1, x.dtype)
    rest = pooling.stride, pooling.padding, pooling.dilation
    return _spread(planes, ones, x.shape[-rank:], *rest, 1).reshape(x.shape)


def _adaptive(x: Term, counts: Sequence[int], fill: float) -> Term:
    """Windows of the longest one's size, where the shorter ones end with `fill`."""
    first = x.ndim - len(counts)
    for dim, count in zip(itertools.count(first, 2), map(int, counts)):
        size, steps = int(x.shape[dim]), np.arange(count)
        if size and count and not size % count:
            x = x.reshape((*x.shape[:dim], count, size // count, *x.shape[dim + 1 :]))
        else:
            starts, ends = steps * size // count, -(-(steps + 1) * size // count)
            index = starts[:, None] + np.arange((ends - starts).max(initial=1))
            ended = x.builder.cat([x, like(x, fill).expand(x.narrow(dim, 0, 1).shape)], dim)
            index = np.where(index < ends[:, None], index, size)
            x = formulas.take(ended, x.builder.constant(index), dim)
    return x.permute([*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2)])


def _adaptive_terms(x: Term, counts: Sequence[int]) -> Term:
    ones = x.builder.full(x.shape[-len(counts) :], 1, x.dtype)
    return _adaptive(ones, counts, 0).sum(range(-len(counts), 0))


@RULES("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_avg_pool(x: Term, counts: Sequence[int]) -> Term:
    if all(n == 1 for n in counts):
        return mean(x, range(-len(counts), 0), True)
    return _total(_adaptive(x, counts, 0), len(counts)) / _adaptive_terms(x, counts)


def _adaptive_avg_pool_backward(rank: int, grad: Term, x: Term) -> Term:
    counts = grad.shape[-rank:]
    if all(n == 1 for n in counts):
        return backward_of(_adaptive_avg_pool)(grad, x, counts)
    # An element adds up its windows' shares from zero, so none gets -0.
    shares = grad / _adaptive_terms(x, counts) + 0
    if not all(
        n and size and not size % n for n, size in zip(counts, x.shape[-rank:], strict=True)
    ):
        return pull_back(lambda x: _adaptive(x, counts, 0).sum(range(-rank, 0)), shares, x)[0]
    # From the last axis, so that the largest copy takes long rows.
    for dim in reversed(range(x.ndim - rank, x.ndim)):
        repeats = formulas.unsqueeze(shares, dim + 1)
        repeats = repeats.expand(resized(repeats.shape, dim + 1, x.shape[dim] // shares.shape[dim]))
        shares = repeats.reshape(resized(shares.shape, dim, x.shape[dim]))
    return shares


@RULES("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(x: Term, counts: Sequence[int]) -> tuple[Term, Term]:
    places = _adaptive(_places(x, len(counts)), counts, -1)
    return _greatest(
        _adaptive(x, counts, -math.inf), places, len(counts), math.prod(x.shape[-len(counts) :])
    )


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
    RULES.add(f"avg_pool{_rank}d", partial(_avg_pool, _rank))
    RULES.add(f"avg_pool{_rank}d_backward", partial(_avg_pool_backward, _rank))
    RULES.add(f"max_pool{_rank}d_with_indices", partial(_max_pool, _rank))
    _names = f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward"
    RULES.add(_names, partial(_max_pool_backward, _rank), as_stored=True)
    RULES.add(f"_adaptive_avg_pool{_rank}d_backward", partial(_adaptive_avg_pool_backward, _rank))
for _name, _kind in {
    **{f"upsample_nearest{n}d": "nearest" for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": "nearest_exact" for n in (1, 2, 3)},
    **dict.fromkeys(["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], "linear"),
    "upsample_bicubic2d": "cubic",
}.items():
    RULES.add(_name, partial(_resample, _kind))
    RULES.add(f"{_name}_backward", partial(resample_backward, partial(_resample, _kind)))
