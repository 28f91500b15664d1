"""Scalar programs: what an elementwise operation does to one element.

An operation's body is written once, over `Lane`s. The reference interpreter, the C back end and
the CUDA back end each give a meaning to the same few primitives, all of which IEEE 754 or integer
arithmetic defines exactly:

    load, const                      the n-th operand; a literal
    add sub mul div fma sqrt neg     rounded once, to nearest even
    lt le eq ne, select              comparisons give bool
    least, most                      `a < b ? a : b` and `a > b ? a : b`
    and or xor                       on bool and on unsigned integers
    iadd isub shl shr                on unsigned integers, wrapping
    bitcast, convert                 the same bits; the nearest value (towards zero for integers)
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

UNSIGNED = {"float32": "uint32", "float64": "uint64"}
CANONICAL_NAN = {"float32": 0x7FC0_0000, "float64": 0x7FF8_0000_0000_0000}

Operand: TypeAlias = "Lane | float"


class Instruction(NamedTuple):
    primitive: str
    dtype: str
    args: tuple[int, ...] = ()
    literal: int = 0  # a constant's bits, an operand's number or a shift's count


class Program(NamedTuple):
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


def bits_of(value: float, dtype: str) -> int:
    if dtype not in UNSIGNED:
        return int(value) % (1 << (32 if dtype.endswith("32") else 64))
    if math.isnan(value):
        return CANONICAL_NAN[dtype]
    return int.from_bytes(struct.pack("<f" if dtype == "float32" else "<d", value), "little")


class Builder:
    """Collects instructions, each distinct one once."""

    def __init__(self) -> None:
        self._numbers: dict[Instruction, int] = {}

    def emit(self, primitive: str, dtype: str, *args: Lane, literal: int = 0) -> Lane:
        instruction = Instruction(primitive, dtype, tuple(a.number for a in args), literal)
        return Lane(self, self._numbers.setdefault(instruction, len(self._numbers)), dtype)

    def load(self, operand: int, dtype: str) -> Lane:
        return self.emit("load", dtype, literal=operand)

    def const(self, value: float, dtype: str) -> Lane:
        return self.emit("const", dtype, literal=bits_of(value, dtype))

    def finish(self, *results: Lane) -> Program:
        return Program(tuple(self._numbers), tuple(lane.number for lane in results))


@dataclass(frozen=True, eq=False, slots=True)
class Lane:
    """One element of a value. A Python number beside it becomes a constant of its type."""

    builder: Builder
    number: int
    dtype: str

    def like(self, other: Operand) -> Lane:
        return other if isinstance(other, Lane) else self.builder.const(other, self.dtype)

    def apply(self, primitive: str, *others: Operand, dtype: str | None = None) -> Lane:
        return self.builder.emit(primitive, dtype or self.dtype, self, *map(self.like, others))

    def __add__(self, other: Operand) -> Lane:
        return self.apply("add" if self.dtype in UNSIGNED else "iadd", other)

    def __sub__(self, other: Operand) -> Lane:
        return self.apply("sub" if self.dtype in UNSIGNED else "isub", other)

    def __rsub__(self, other: float) -> Lane:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Lane:
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> Lane:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Lane:
        return self.like(other) / self

    def __neg__(self) -> Lane:
        return self.apply("neg")

    def __abs__(self) -> Lane:
        return (self.bits() & (bits_of(-0.0, self.dtype) - 1)).bitcast(self.dtype)

    def __lt__(self, other: Operand) -> Lane:
        return self.apply("lt", other, dtype="bool")

    def __le__(self, other: Operand) -> Lane:
        return self.apply("le", other, dtype="bool")

    def __gt__(self, other: Operand) -> Lane:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Lane:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Lane:
        return self.apply("eq", other, dtype="bool")

    def ne(self, other: Operand) -> Lane:
        return self.apply("ne", other, dtype="bool")

    def __and__(self, other: Operand) -> Lane:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Lane:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Lane:
        return self.apply("xor", other)

    def __lshift__(self, count: int) -> Lane:
        return self.builder.emit("shl", self.dtype, self, literal=count)

    def __rshift__(self, count: int) -> Lane:
        return self.builder.emit("shr", self.dtype, self, literal=count)

    def bitcast(self, dtype: str) -> Lane:
        return self.apply("bitcast", dtype=dtype)

    def bits(self) -> Lane:
        return self.bitcast(UNSIGNED[self.dtype])

    def at_most(self, limit: float) -> Lane:
        """Clamp from above. NaN stays NaN."""
        return self.like(limit).apply("least", self)

    def at_least(self, limit: float) -> Lane:
        return self.like(limit).apply("most", self)


def fma(a: Lane, b: Operand, c: Operand) -> Lane:
    return a.apply("fma", b, c)


def select(condition: Lane, yes: Operand, no: Lane) -> Lane:
    return no.builder.emit("select", no.dtype, condition, no.like(yes), no)
