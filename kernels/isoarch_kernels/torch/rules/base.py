"""What a rule is, and the helpers that rules share.

A rule takes an operator's arguments, with terms for tensors, and gives its results. Unless it only
moves data or asks otherwise, float16 and bfloat16 reach it as float32. Its results are then cast to
the dtypes that PyTorch says they have. What a rule computes is part of the contract: a change
changes users' bits.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from isoarch_kernels.core.builder import Builder, Term
from isoarch_kernels.core.dtypes import DType
from isoarch_kernels.core.shapes import Shape
from isoarch_kernels.passes.autodiff import Tape
from isoarch_kernels.primitives.formulas import cast

_F = TypeVar("_F", bound=Callable[..., Any])


class Promote(enum.Enum):
    """How a pointwise rule's tensors and numbers come to one dtype."""

    NUMBERS = enum.auto()  # PyTorch's promotion, and bool as an integer
    FLOATS = enum.auto()  # the same, and integers become the default float
    BITS = enum.auto()  # the same, and bool stays


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    promote: Promote | None = None
    fixed: tuple[str, ...] = ()  # the arguments that promotion leaves as they are
    takes_call: bool = False  # the first parameter is the `Call`
    moves: bool = False  # it computes nothing
    as_stored: bool = False  # float16 and bfloat16 reach it as they are
    needs_axis: bool = False  # a tensor of no axes reaches it with one
    random: bool = False


class Rules(dict[str, Rule]):
    """By the operator's name, with no overload and no trailing underscore."""

    def add(self, names: str, function: Callable[..., Any], **options: Any) -> None:
        self.update(dict.fromkeys(names.split(), Rule(function, **options)))

    def __call__(self, names: str, **options: Any) -> Callable[[_F], _F]:
        def register(function: _F) -> _F:
            self.add(names, function, **options)
            return function

        return register


@dataclass
class Call:
    builder: Builder
    result_dtype: DType  # that of the first result
    key: Term | None = None  # of a random operator
    # The new values of operands that the operator writes besides its results.
    updates: list[tuple[Term, Term]] = field(default_factory=list)

    @property
    def dtype(self) -> DType:
        return self.result_dtype.compute if self.result_dtype.is_float else self.result_dtype


def axes(x: Term, dim: int | Sequence[int] | None) -> Shape:
    """With none named, all of them."""
    named = [dim] if isinstance(dim, int) else dim
    return tuple(i % x.ndim for i in named) if named and x.ndim else tuple(range(x.ndim))


def element_of(x: Term, value: Any) -> Term:
    """A number or a tensor, to be put in x. A narrow float comes by way of float32."""
    dtype = x.dtype.compute if x.dtype.is_float else x.dtype
    wide = cast(value, dtype) if isinstance(value, Term) else x.builder.full((), value, dtype)
    return cast(wide, x.dtype)


def pull_back(function: Callable[..., Term], grad: Term, *operands: Term) -> list[Term]:
    """The operands' gradients, by the engine's own rules."""
    tape = Tape(grad.builder, lambda given: [function(*given)], operands)
    (result,) = tape.outputs
    return tape.pull_back([cast(grad, result.dtype).expand(result.shape)])


def backward_of(function: Callable[..., Term], skipped: int = 0) -> Callable[..., Term]:
    """The rule for `f_backward(grad, x, *rest)`, whose last `skipped` arguments `f` lacks."""

    def rule(grad: Term, x: Term, *rest: Any) -> Term:
        given = rest[: len(rest) - skipped]
        return pull_back(lambda x: function(x, *given), grad, x)[0]

    return rule
