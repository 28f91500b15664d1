"""A plan: buffers, and the kernel launches that fill them. Every device runs the same plan."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.nodes import Source
from isoarch_kernels.core.procedure import Procedure
from isoarch_kernels.core.scalar import Program
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.core.views import COUNTING, Buffer, View

# A sum takes blocks of SUM_BLOCK terms. In a block, term i is added to lane i % SUM_LANES.
SUM_LANES = 32
SUM_BLOCK = 1024
# A blocked product starts again from zero after this many terms, and adds up the blocks in order.
PRODUCT_BLOCK = 256


class Combine(enum.Enum):
    ADD = "add"
    MUL = "mul"
    MAX = "max"
    MIN = "min"
    SET = "set"


class Routine(enum.Enum):
    """The functions of native/lines.h, and that of native/sort.c."""

    SCAN = "scan"
    RECORDS = "records"
    SCATTER = "scatter"
    TRANSFER = "transfer"
    SORTED_SCATTER = "sorted_scatter"
    SORT = "sort"


@dataclass(frozen=True, eq=False)
class Map:
    """Run a scalar program on each element. The views have one shape, with two axes or more."""

    program: Program
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    sums: int = 0  # on a CPU, so many first results are added up along rows of at most SUM_BLOCK


@dataclass(frozen=True, eq=False)
class Reduce:
    """Combine each block of SUM_BLOCK terms: [..., terms] to [..., blocks].

    On a GPU a program may compute the terms, as its first result. It has all the other views.
    """

    combine: Combine
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    program: Program | None = None
    terms: View | None = None  # how they would have lain


@dataclass(frozen=True, eq=False)
class Matmul:
    """[..., m, k] times [..., k, n], into [..., m, n], whose rows are contiguous.

    The right operand may be bfloat16 or float16 beside float32. Or its k and n may each be several
    axes, in row-major order.

    With a program, the other views are those of a loop over the result: [..., m, lines, width].
    """

    reads: tuple[View, ...]
    writes: tuple[View, ...]
    block: int = 0  # PRODUCT_BLOCK, for a blocked product
    ranks: tuple[int, int] = (1, 1)  # the number of axes in k and in n
    program: Program | None = None

    @property
    def epilogue(self) -> Map | None:
        return self.program and Map(self.program, self.reads[2:], self.writes[1:])


@dataclass(frozen=True, eq=False)
class Attention:
    """It reads the query, key and value, then any mask, and for the gradients the result's.

    The views share all axes but their last two. Each row of the mask and of a result is contiguous.
    """

    reads: tuple[View, ...]
    writes: tuple[View, ...]  # the result, or the three gradients
    power: Program  # the exponential
    scale: float
    is_causal: bool
    has_mask: bool


class Overlap(NamedTuple):
    """Along one axis, tap t of window w lies at w * step + t * dilation - before."""

    windows: int
    taps: int
    step: int
    dilation: int
    before: int
    size: int


@dataclass(frozen=True, eq=False)
class Spread:
    """A blocked product whose terms are added up where their windows overlap, in two axes.

    [groups, channels * taps, k] times [batches, groups, k, windows], into a row-major
    [batches, groups * channels, height, width].
    """

    reads: tuple[View, View]
    writes: tuple[View]
    axes: tuple[Overlap, Overlap]


@dataclass(frozen=True, eq=False)
class Lines:
    """Run a sequential routine along the last axis. The views share their other axes."""

    routine: Routine
    combine: Combine
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    total: DType  # the type that it computes in


class Link(NamedTuple):
    """A step of a chain, as its first block and its last take it. Both start at the first block."""

    whole: Step
    last: Step
    strides: tuple[int, ...]  # from one block to the next, for each view


@dataclass(frozen=True, eq=False)
class Chain:
    """Take each block through all the links. No block touches what another writes."""

    reads: tuple[View, ...]
    writes: tuple[View, ...]
    links: tuple[Link, ...]
    blocks: int
    local: tuple[Buffer, ...]  # each thread has its own, and they are not among the views above


Step: TypeAlias = Map | Reduce | Matmul | Attention | Spread | Lines | Chain | Procedure
_Step = TypeVar("_Step", bound=Step)


def views_of(step: Step) -> tuple[View, ...]:
    return (*step.reads, *step.writes)


def with_views(step: _Step, views: Sequence[View]) -> _Step:
    count = len(step.reads)
    parts: dict[str, Any] = {"reads": tuple(views[:count]), "writes": tuple(views[count:])}
    return replace(step, **parts)


def with_shape(loop: Map, shape: Shape) -> Map | None:
    """The same loop, if strides can express it."""
    views = [view.reshaped(shape) for view in views_of(loop)]
    return with_views(loop, list(filter(None, views))) if all(views) else None


class Check(NamedTuple):
    """A place where indices are checked against the size of an axis."""

    source: Source | None
    size: int
    problem: str  # what to say in place of the index


@dataclass(frozen=True)
class Plan:
    """Each output is a buffer of its own, in row-major order, that a step fills.

    If there are checks, the last output has a word for each: an index out of range, or else zero.
    An output that is `in_place` is never written: scatters turn that input into it, where it lies.
    """

    inputs: tuple[View, ...]
    steps: tuple[Step, ...]
    outputs: tuple[View, ...]
    checks: tuple[Check, ...] = ()
    in_place: Mapping[int, int] = field(default_factory=dict)

    def buffers(self) -> dict[Buffer, tuple[int, int]]:
        """Each buffer that is neither an input nor an output, with its first and last step."""
        outer = {COUNTING, *(view.buffer for view in (*self.inputs, *self.outputs))}
        spans: dict[Buffer, tuple[int, int]] = {}
        for i, step in enumerate(self.steps):
            for view in views_of(step):
                if view.buffer not in outer:
                    first, _ = spans.get(view.buffer, (i, i))
                    spans[view.buffer] = first, i
        return spans
