"""What an operation is, and the checks that operations share."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from isoarch_kernels.errors import DTypeError, ShapeError
from isoarch_kernels.graph import FLOATS, Shape, Type

# The types of the results, and the attributes in their one normal form.
Checked: TypeAlias = tuple[Sequence[Type], dict[str, Any]]


class Kind(enum.Enum):
    ELEMENTWISE = enum.auto()
    CONTRACTION = enum.auto()
    SPLIT_OR_JOIN = enum.auto()
    VIEW = enum.auto()


@dataclass(frozen=True)
class Sample:
    """One call that the tests and the suite make."""

    shapes: tuple[Shape, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    positive: bool = False
    masks: int = 0  # this many operands, from the first, are bool


def sample(*shapes: Shape, **attrs: Any) -> Sample:
    return Sample(shapes, attrs)


@dataclass(frozen=True)
class Op:
    """A row of the table of operations.

    check       (*types, **attrs): the one shape and type check, for every device and form
    reference   (*arrays, **attrs): the specification
    kernel      elementwise: (*lanes, **attrs); otherwise (planner, *views, **attrs)
    composite   (*tensors, **attrs): the same bits from other operations
    vjp         (grad, out, *tensors, **attrs): a gradient for each operand, or None. Autodiff
                sums away what was broadcast. With no rule, the composite is differentiated.
    arguments   (**attrs): what follows the tensors in PyTorch's schema, for the dump
    promotes    from this operand on, numbers and masks take the dtype of the arrays beside them
    gives_many  the result is a tuple, and so are the rule's `grad` and `out`
    """

    name: str
    kind: Kind
    check: Callable[..., Checked]
    reference: Callable[..., Any]
    samples: tuple[Sample, ...]
    kernel: Callable[..., Any] | None = None
    composite: Callable[..., Any] | None = None
    vjp: Callable[..., Any] | None = None
    arguments: Callable[..., Sequence[Any]] = lambda **attrs: tuple(attrs.values())
    namespace: str = "aten"
    promotes: int | None = None
    gives_many: bool = False

    @property
    def in_subgraph(self) -> bool:
        """A view stays out: as a subgraph's output it would hide that it shares its base."""
        return self.kind is not Kind.VIEW


def same_dtype(*types: Type) -> str:
    if any(t.dtype != types[0].dtype for t in types):
        raise DTypeError(f"the dtypes differ: {', '.join(map(str, types))}. Convert with ik.cast.")
    return types[0].dtype


def float_dtype(*types: Type) -> str:
    for t in types:
        if t.dtype not in FLOATS:
            raise DTypeError(f"takes float32 or float64, not {t.dtype}. Convert with ik.cast.")
    return same_dtype(*types)


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ShapeError(f"{what} must be an integer, not {value!r}") from None


def integers(values: Any, what: str) -> Shape:
    """One integer, or a sequence of them."""
    many = isinstance(values, tuple | list | range)
    return tuple(integer(value, what) for value in (values if many else [values]))


def normal_axis(axis: Any, shape: Shape) -> int:
    index = integer(axis, "an axis")
    if not -len(shape) <= index < len(shape):
        raise ShapeError(f"axis {index} is out of range for the shape {shape}")
    return index % len(shape)
