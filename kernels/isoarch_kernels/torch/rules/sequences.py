"""CTC, margin losses and bags of embeddings."""

from __future__ import annotations

import math
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64
from isoarch_kernels.core.sizes import lesser
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import functions as f
from isoarch_kernels.primitives.formulas import (
    Selection,
    cast,
    checked,
    flat,
    like,
    require,
    squeeze,
    take,
    unsqueeze,
    widened,
)
from isoarch_kernels.torch.rules.base import Rules, backward_of
from isoarch_kernels.torch.rules.layers import reduced
from isoarch_kernels.torch.rules.positions import scatter_reduce
from isoarch_kernels.torch.rules.reductions import search

RULES = Rules()
# PyTorch's numbers for a bag's mode.
_SUM, _MEAN, _MAX = range(3)


def longest_target(times: int, targets: Any) -> int:
    """Of targets that lie end to end, one that is longer than the input has no alignment."""
    return int(targets.shape[1]) if targets.ndim == 2 else lesser(targets.shape[0], times + 1)


class _Alignment:
    """CTC's states, which are each target's labels with a blank around each. All is in float64."""

    def __init__(self, x: Term, targets: Term, times: Term, lengths: Term, blank: int) -> None:
        (most, batch, classes), builder = x.shape, x.builder
        self.x, longest = cast(x, FLOAT64), longest_target(most, targets)
        times, lengths = (cast(n, INT64).reshape((batch, 1)) for n in (times, lengths))
        ends = lengths.apply("cumsum", dim=0) if targets.ndim == 1 else lengths
        self.times = require(times, (times < 0) | (times > most), "an input's length is too great")
        is_wrong = (lengths < 0) | (ends > targets.shape[-1])
        lengths = require(lengths, is_wrong, "a target's length does not fit the targets")
        self.last = lengths.minimum(longest) * 2
        self.states = builder.arange(2 * longest + 1).reshape((1, -1))
        first = ends - lengths if targets.ndim == 1 else lengths.positions(0) * longest
        places = first + (self.states >> 1)
        labels = take(flat(cast(targets, INT64)), places, 0) if targets.size else places
        is_label = (self.states & 1).eq(1) & (self.states < self.last)
        self.labels = checked(is_label.where(labels, blank), classes, negative=False)
        self.scores = self.x.apply("gather", self.labels.expand((most, *places.shape)), dim=2)

    def _paths(self, labels: Term, scores: Term) -> Term:
        before = labels.apply("gather", (self.states - 2).expand(labels.shape), dim=1)
        return scores.apply("ctc_paths", labels.ne(before))

    def forward(self) -> tuple[Term, Term]:
        """The loss, and the forward variables."""
        paths = self._paths(self.labels, self.scores)
        end = paths.apply("gather", (self.times - 1).expand((1, *paths.shape[1:])), dim=0)
        end = (self.times > 0).where(squeeze(end, 0), self.states.eq(0).astype(FLOAT64).log())
        blank, label = (end.apply("gather", self.last - n, dim=1) for n in (0, 1))
        return -flat(f.logaddexp(blank, (self.last > 0).where(label, -math.inf))), paths

    def _reversed(self, x: Term) -> Term:
        x = x.apply("gather", (self.last - self.states).expand(x.shape), dim=-1)
        if x.ndim == 2:
            return x
        return x.apply("gather", (self.times - 1 - x.positions(0)).expand(x.shape), dim=0)

    def gradient(self) -> tuple[Term, Term]:
        """The loss, and PyTorch's gradient, which is that by the logits before `log_softmax`."""
        loss, forward = self.forward()
        backward = self._reversed(self._paths(*map(self._reversed, (self.labels, self.scores))))
        shares = (forward + backward - self.scores + unsqueeze(loss, 1)).exp()
        shares = (self.states <= self.last).where(shares, 0)
        visits = self.x.zeros().apply(
            "scatter_add", self.labels.expand(shares.shape), shares, dim=2
        )
        return loss, unsqueeze(loss, 1).eq(math.inf).where(math.nan, self.x.exp() - visits)


@RULES("_ctc_loss")
def _ctc_loss(*given: Any) -> tuple[Term, Term]:
    loss, paths = _Alignment(*given[:5]).forward()
    return loss, paths.transpose(0, 1)


@RULES("_ctc_loss_backward")
def _ctc_loss_backward(grad: Term, *given: Any) -> Term:
    *operands, _, _, blank, drops_infinite = given
    alignment = _Alignment(*operands, blank)  # type: ignore[call-arg]
    loss, slopes = alignment.gradient()
    counts = slopes.positions(0) < alignment.times
    counts = counts & unsqueeze(loss, 1).ne(math.inf) if drops_infinite else counts
    return counts.where(slopes * unsqueeze(cast(grad, FLOAT64), 1), 0)


def _as_rows(x: Term) -> Term:
    return x if x.ndim == 2 else x.reshape((1, x.size))


@RULES("multi_margin_loss")
def _multi_margin(x: Term, target: Term, p: int, margin: Any, weight: Any, reduction: int) -> Term:
    x = _as_rows(x)
    classes = checked(target.reshape((x.shape[0], 1)), x.shape[1], negative=False)
    gaps = (margin - x.apply("gather", classes, dim=1) + x).apply("relu")
    gaps = gaps if p == 1 else gaps * gaps
    gaps = gaps if weight is None else gaps * take(flat(weight), classes, 0)
    return reduced(x.positions(1).eq(classes).where(0, gaps).sum(1) / x.shape[1], reduction)


def _multilabel_margin(x: Term, target: Term, reduction: int) -> tuple[Term, Term]:
    rows, labels = _as_rows(x), _as_rows(target)
    labels = checked(labels + 1, rows.shape[1] + 1, negative=False) - 1
    counts = (labels < 0).apply("cumsum", dim=1).eq(0)
    is_target = labels.zeros().apply("scatter_add", labels, cast(counts, INT64), dim=1) > 0
    gaps = (1 - unsqueeze(rows.apply("gather", labels, dim=1), 2) + unsqueeze(rows, 1)).apply(
        "relu"
    )
    losses = (unsqueeze(counts, 2) & ~unsqueeze(is_target, 1)).where(gaps, 0).sum((1, 2))
    return reduced(losses / rows.shape[1], reduction), is_target.reshape(target.shape)


RULES.add("multi_margin_loss_backward", backward_of(_multi_margin))
RULES.add("multilabel_margin_loss_forward", _multilabel_margin)
RULES.add(
    "multilabel_margin_loss_backward",
    backward_of(lambda *given: _multilabel_margin(*given)[0], skipped=1),
)


def _factors(x: Term, given: Term | None, index: Term) -> Term:
    return like(x, 1 if given is None else given).expand(index.shape)


@RULES("_embedding_bag _embedding_bag_forward_only", as_stored=True)
def _embedding_bag(weight: Term, index: Term, offsets: Term, *settings: Any) -> tuple[Term, ...]:
    """The bags; each index's bag, or else -1; the bags' sizes; and each maximum's row."""
    _, mode, _, factors, has_end, padding = settings
    index, offsets = checked(index, weight.shape[0], negative=False), cast(offsets, INT64)
    count, positions = offsets.shape[0] - has_end, index.positions(0)
    is_wrong = (offsets > index.size) | (offsets.positions(0).eq(0) & offsets.ne(0))
    offsets = require(offsets, is_wrong, "the offsets must start at 0, and lie within the input")
    # One more bag takes what counts in none.
    bags = search(offsets, positions, right=True) - 1
    bags = ((bags < 0) | index.eq(padding)).where(count, bags)
    sizes = index.zeros((count + 1,)).apply(
        "scatter_add", bags, like(bags, 1).expand(bags.shape), dim=0
    )
    is_any_left_out = mode == _MAX or has_end or padding >= 0 or not count
    blank = widened(weight).zeros((count + bool(is_any_left_out), weight.shape[1]))
    winners = index.zeros((0,))
    if mode != _MAX:
        result = blank.apply("transfer", bags, weight, index, _factors(blank, factors, index))
        terms = unsqueeze(sizes.narrow(0, 0, blank.shape[0]), 1).maximum(1)
        result = result / cast(terms, blank.dtype) if mode == _MEAN else result
    else:
        rows = widened(take(weight, index, 0))
        places = unsqueeze(bags, 1).expand(rows.shape)
        result = scatter_reduce(blank, 0, places, rows, "amax", False)
        wins = rows.eq(result.apply("gather", places, dim=0)) | rows.ne(rows)
        given = wins.where(places, count), unsqueeze(index, 1).expand(rows.shape)
        # The last write wins, and the first maximum should.
        winners = index.zeros(blank.shape).apply("scatter", *(x.flip(0) for x in given), dim=0)
        winners = winners.narrow(0, 0, count)
    kept = bags.eq(count).where(-1, bags), sizes.narrow(0, 0, offsets.shape[0])
    return result.narrow(0, 0, count), *kept, winners


@RULES("_embedding_bag_backward")
def _embedding_bag_backward(grad: Term, index: Term, offsets: Term, *rest: Any) -> Term:
    bags, sizes, winners, rows, by_frequency, mode, is_sparse, factors, _ = rest
    if is_sparse:
        raise UnsupportedError("the engine has no sparse gradients. Leave out sparse=True.")
    blank, bags = grad.zeros((rows, grad.shape[1])), cast(bags, INT64)
    sizes = unsqueeze(cast(sizes.narrow(0, 0, grad.shape[0]), grad.dtype), 1)
    if mode == _MAX:
        return blank.apply("scatter_add", cast(winners, INT64), sizes.eq(0).where(0, grad), dim=0)
    grad = grad / sizes if mode == _MEAN else grad
    if not by_frequency and grad.shape[0]:
        # What counts in no bag takes a row of zeros.
        table = grad.builder.cat([grad.zeros((1, grad.shape[1])), grad], 0)
        factors = (bags < 0).where(0, _factors(grad, factors, index))
        return blank.apply("transfer", checked(index, rows), table, bags + 1, factors)
    terms = take(grad, bags, 0)
    terms = terms if factors is None else terms * unsqueeze(factors, 1)
    if by_frequency:
        uses = Selection((rows,), {0: index})
        terms = terms / unsqueeze(
            uses.read(uses.write(grad.zeros((rows,)), like(grad, 1), True)), 1
        )
    terms = unsqueeze(bags < 0, 1).where(0, terms)
    return Selection(blank.shape, {0: index}).write(blank, terms, True)


@RULES("_embedding_bag_per_sample_weights_backward")
def _factors_backward(grad: Term, weight: Term, index: Term, _: Term, bags: Term, *__: Any) -> Term:
    products = take(grad, cast(bags, INT64), 0) * take(weight, cast(index, INT64), 0)
    return (bags < 0).where(0, products.sum(1))
