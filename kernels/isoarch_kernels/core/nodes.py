"""What a graph is made of: typed values, and nodes that each hold a primitive.

Values hash by identity, so they go in dicts, which keep their order. A set of them is only ever
asked about membership.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.shapes import Shape


class Type(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


# The types of the results, and the attributes in their one normal form.
Checked: TypeAlias = tuple[Sequence[Type], dict[str, Any]]


class Source(NamedTuple):
    """The user's line, or the derivative rule, that made a node."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Kind(enum.Enum):
    ELEMENTWISE = enum.auto()
    CONTRACTION = enum.auto()
    SPLIT_OR_JOIN = enum.auto()
    VIEW = enum.auto()
    INDEXING = enum.auto()
    ROUTINE = enum.auto()
    SHORTCUT = enum.auto()  # its composite formula defines it, and a CPU has a kernel for speed


@dataclass(frozen=True)
class Sample:
    """One call that the tests and the suite make."""

    shapes: tuple[Shape, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    positive: bool = False
    masks: int = 0  # this many operands, from the first, are bool
    integers: Mapping[int, range] = field(default_factory=dict)  # the values of int64 operands


def _no_check(*types: Type, **attrs: Any) -> Checked:
    raise AssertionError("constants and groups are not applied")


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """An operation, its rules and its traits. The default of each trait allows no rewriting.

    check        (*types, **attrs): the one shape and type check, for every device and form
    kernel       elementwise: (*lanes, **attrs); otherwise (planner, *views, **attrs)
    gpu_kernel   the same, where a GPU needs other steps
    composite    (*terms, **attrs): the same bits from other primitives
    suits        (*types, **attrs): whether the kernel takes this call; else the composite does
    routine      (run, *arrays, **attrs): a loop of steps, where no kernel runs
    vjp          (grad, out, *terms, **attrs): a gradient for each operand, or None. Autodiff
                 sums away what was broadcast. With no rule, the composite is differentiated.
    arguments    (**attrs): what follows the tensors in PyTorch's schema, for the graph's text
    promotes     from this operand on, numbers and masks take the dtype of the arrays beside them
    widens       (dtype): the dtype to compute in, and that of the result, or None to leave it
    gives_many   the result is a tuple, and so are the rule's `grad` and `out`
    keeps_order  a result of the first operand's type is that operand
    neutral      beside this constant, the result is the other operand
    axes         (rank, **attrs): it only permutes the axes, in this way
    """

    name: str
    kind: Kind | None
    check: Callable[..., Checked] = _no_check
    samples: tuple[Sample, ...] = ()
    kernel: Callable[..., Any] | None = None
    gpu_kernel: Callable[..., Any] | None = None
    composite: Callable[..., Any] | None = None
    suits: Callable[..., bool] = lambda *types, **attrs: True
    routine: Callable[..., Any] | None = None
    vjp: Callable[..., Any] | None = None
    arguments: Callable[..., Sequence[Any]] = lambda **attrs: tuple(attrs.values())
    namespace: str = "aten"
    promotes: int | None = None
    widens: Callable[[DType], tuple[DType, DType | None]] | None = None
    gives_many: bool = False
    keeps_order: bool = False
    neutral: float | None = None
    axes: Callable[..., Shape] | None = None

    @property
    def in_subgraph(self) -> bool:
        """A view stays out: as a subgraph's output it would hide that it shares its base."""
        return self.kind not in (Kind.VIEW, None)

    def __repr__(self) -> str:
        return f"{self.namespace}::{self.name}"


CONSTANT, FUSION_GROUP, DIFFERENTIABLE_GRAPH, GRAD_OF = (
    Primitive(name, None, namespace="prim")
    for name in ("Constant", "FusionGroup", "DifferentiableGraph", "GradOf")
)


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    type: Type


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One operation, or a group of them.

    A group's body uses the very values of the graph around it, so making a group and inlining
    it rename nothing.
    """

    primitive: Primitive
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    source: Source | None = None
    body: tuple[Node, ...] = ()

    @property
    def is_constant(self) -> bool:
        return self.primitive is CONSTANT

    @property
    def is_scalar_constant(self) -> bool:
        return self.is_constant and not self.outputs[0].type.shape
