"""Scalar programs: what an elementwise operation does to one element.

An operation's body is written once, over `Lane`s. The reference interpreter, the C back end and
the CUDA back end each give a meaning to the same few instructions, all of which IEEE 754 or integer
arithmetic defines exactly:

    load, const                      an operand's element; a literal
    index                            an operand that is its own position: a size, or a count
    fetch                            an operand's element, so many elements further on
    report                           store a value in an operand, unless it is zero
    add sub mul div fma sqrt neg     rounded once, to nearest even
    lt le eq ne, select              comparisons give bool
    least, most                      `a < b ? a : b` and `a > b ? a : b`
    and or xor                       on bool and on integers
    iadd isub imul                   on unsigned integers, wrapping
    idiv                             on signed integers, towards zero; the divisor is not 0 or -1
    shl shr, shlv shrv               by a literal, or by a value; by less than the width
    bitcast, convert                 the same bits; the nearest value (towards zero for integers)
"""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from isoarch_kernels.core.dtypes import BOOL, CANONICAL_NAN, FLOAT32, UNSIGNED, DType

Operand: TypeAlias = "Lane | float"
# The instructions whose literal is the number of an operand.
ON_OPERANDS = ("load", "index", "fetch", "report")
_COSTS = {"const": 0, "bitcast": 0, "div": 8, "sqrt": 8, "idiv": 32}


class Instruction(NamedTuple):
    opcode: str
    dtype: DType
    args: tuple[int, ...] = ()
    literal: int = 0  # a constant's bits, an operand's number or a shift's count

    @property
    def cost(self) -> int:
        """Roughly, in plain instructions."""
        return _COSTS.get(self.opcode, 1)


class Program(NamedTuple):
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


def bits_of(value: float, dtype: DType) -> int:
    if not dtype.is_float:
        return int(value) % (1 << dtype.width)
    if math.isnan(value):
        return CANONICAL_NAN[dtype]
    return int.from_bytes(struct.pack("<f" if dtype is FLOAT32 else "<d", value), "little")


class Assembler:
    """Collects instructions, each distinct one once."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._numbers: dict[Instruction, int] = {}
        # By a value's number and the dtype that it was rounded to: what it was before.
        self.unrounded: dict[tuple[int, DType], Lane] = {}

    def emit(self, opcode: str, dtype: DType, *args: Lane, literal: int = 0) -> Lane:
        instruction = Instruction(opcode, dtype, tuple(a.number for a in args), literal)
        if instruction not in self._numbers:
            self._numbers[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return Lane(self, self._numbers[instruction], dtype)

    def load(self, operand: int, dtype: DType) -> Lane:
        return self.emit("load", dtype, literal=operand)

    def const(self, value: float, dtype: DType) -> Lane:
        return self.emit("const", dtype, literal=bits_of(value, dtype))

    def finish(self, *results: Lane) -> Program:
        return Program(tuple(self.instructions), tuple(lane.number for lane in results))


@dataclass(frozen=True, eq=False, slots=True)
class Lane:
    """One element of a value. A Python number beside it becomes a constant of its type."""

    assembler: Assembler
    number: int
    dtype: DType

    @property
    def constant(self) -> float | None:
        """Its value, if it is a float that is known."""
        opcode, dtype, _, bits = self.assembler.instructions[self.number]
        if opcode != "const" or not dtype.is_float:
            return None
        stored = bits.to_bytes(dtype.itemsize, "little")
        return float(struct.unpack("<f" if dtype is FLOAT32 else "<d", stored)[0])

    def like(self, other: Operand) -> Lane:
        return other if isinstance(other, Lane) else self.assembler.const(other, self.dtype)

    def apply(self, opcode: str, *others: Operand, dtype: DType | None = None) -> Lane:
        return self.assembler.emit(opcode, dtype or self.dtype, self, *map(self.like, others))

    def _arithmetic(self, opcode: str, other: Operand) -> Lane:
        if self.dtype.is_float:
            return self.apply(opcode, other)
        # In C only unsigned integers wrap.
        return self.bits().apply(f"i{opcode}", self.like(other).bits()).convert(self.dtype)

    def __add__(self, other: Operand) -> Lane:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Lane:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Lane:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Lane:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Lane:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Lane:
        return self.like(other) / self

    def __neg__(self) -> Lane:
        return self.apply("neg") if self.dtype.is_float else 0 - self

    def __abs__(self) -> Lane:
        if not self.dtype.is_float:
            return select(self < 0, -self, self)
        return (self.bits() & (bits_of(-0.0, self.dtype) - 1)).bitcast(self.dtype)

    def __lt__(self, other: Operand) -> Lane:
        return self.apply("lt", other, dtype=BOOL)

    def __le__(self, other: Operand) -> Lane:
        return self.apply("le", other, dtype=BOOL)

    def __gt__(self, other: Operand) -> Lane:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Lane:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Lane:
        return self.apply("eq", other, dtype=BOOL)

    def ne(self, other: Operand) -> Lane:
        return self.apply("ne", other, dtype=BOOL)

    def __and__(self, other: Operand) -> Lane:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Lane:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Lane:
        return self.apply("xor", other)

    def __lshift__(self, count: int) -> Lane:
        return self.assembler.emit("shl", self.dtype, self, literal=count)

    def __rshift__(self, count: int) -> Lane:
        return self.assembler.emit("shr", self.dtype, self, literal=count)

    def convert(self, dtype: DType) -> Lane:
        return self if dtype is self.dtype else self.apply("convert", dtype=dtype)

    def bitcast(self, dtype: DType) -> Lane:
        """Between a float and the unsigned integer of its size."""
        return self.apply("bitcast", dtype=dtype)

    def bits(self) -> Lane:
        unsigned = UNSIGNED[self.dtype.itemsize]
        return self.bitcast(unsigned) if self.dtype.is_float else self.convert(unsigned)

    def with_sign_of(self, other: Lane) -> Lane:
        """For a value whose own sign is clear."""
        return (self.bits() | (other.bits() & bits_of(-0.0, self.dtype))).bitcast(self.dtype)

    def at_most(self, limit: float) -> Lane:
        """Clamp from above. NaN stays NaN."""
        return self.like(limit).apply("least", self)

    def at_least(self, limit: float) -> Lane:
        return self.like(limit).apply("most", self)


def fma(a: Lane, b: Operand, c: Operand) -> Lane:
    return a.apply("fma", b, c)


def select(condition: Lane, yes: Operand, no: Lane) -> Lane:
    return no.assembler.emit("select", no.dtype, condition, no.like(yes), no)
