"""C for elementwise loops, in the vector types of gcc and clang.

A loop is compiled for its program and for how each operand steps along a row. Sizes and strides
are arguments, so a new batch size needs no new code.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from isoarch_kernels.codegen import C_TYPES, COMPARISONS, OPERATORS, SUM_ORDER, native
from isoarch_kernels.graph import FLOATS
from isoarch_kernels.plan import Map
from isoarch_kernels.scalar import Instruction, Program

# With more operands, four copies of a loop ran at half the speed of two on arrays beyond the cache.
MANY_OPERANDS = 16
# The time to compile grows faster than a loop does.
MANY_INSTRUCTIONS = 300

_VECTORS = {
    "float32": "f32",
    "float64": "f64",
    "int32": "i32",
    "int64": "i64",
    "uint32": "u32",
    "uint64": "u64",
    "bool": "mask",
}
_EXPRESSIONS = {
    **OPERATORS,
    **{name: f"CONVERT({{0}} {sign} {{1}}, mask)" for name, sign in COMPARISONS.items()},
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "fma_{type}({0}, {1}, {2})",
    "sqrt": "sqrt_{type}({0})",
    "least": "least_{type}({0}, {1})",
    "most": "most_{type}({0}, {1})",
    "select": "select_{type}({0}, {1}, {2})",
    "bitcast": "({type}){0}",
    "convert": "CONVERT({0}, {type})",
}


class Access(enum.Enum):
    SAME = enum.auto()
    CONTIGUOUS = enum.auto()
    STRIDED = enum.auto()

    @classmethod
    def of(cls, stride: int) -> Access:
        return {0: cls.SAME, 1: cls.CONTIGUOUS}.get(stride, cls.STRIDED)


class Loop(NamedTuple):
    program: Program
    access: tuple[Access, ...]  # the operands that are read, then the results

    @classmethod
    def of(cls, step: Map) -> Loop:
        reads = [view.strides[-1] for view in step.reads]
        # A result has a stride of 0 only if it is one element, which is stored like any row.
        writes = [view.strides[-1] or 1 for view in step.writes]
        return cls(step.program, tuple(map(Access.of, reads + writes)))

    @property
    def widest(self) -> int:
        return 8 if any(i.dtype.endswith("64") for i in self.program.instructions) else 4


def prelude(vector_bytes: int, widest: int) -> str:
    sizes = f"#define VECTOR_BYTES {vector_bytes}\n#define WIDE {widest}\n"
    return sizes + SUM_ORDER + native("team.h", "soft_fma.h", "lanes.h")


def fixed_source(name: str, vector_bytes: int, itemsize: int) -> str:
    """The function ik_<name>, for floats of this size."""
    return prelude(vector_bytes, itemsize) + native(f"{name}.c")


def runtime_source() -> str:
    return "#define _GNU_SOURCE\n" + native("team.h", "pool.c", "call.c")


def loops_source(loops: Sequence[Loop], interleave: int) -> str:
    """Functions named loop_0, loop_1 ..."""
    return "\n".join(
        line for i, loop in enumerate(loops) for line in _function(f"loop_{i}", loop, interleave)
    )


def _function(name: str, loop: Loop, interleave: int) -> Iterator[str]:
    instructions, results = loop.program
    if len(loop.access) > MANY_OPERANDS or len(instructions) > MANY_INSTRUCTIONS:
        interleave = min(interleave, 2)
    dtypes = {i.literal: i.dtype for i in instructions if i.primitive == "load"}
    dtypes |= {n: instructions[result].dtype for n, result in enumerate(results, len(dtypes))}
    yield f"void {name}(char *const *at, const word *row_bytes, const word *steps,"
    yield "        word rows, word columns) {"
    for number, instruction in enumerate(instructions):
        if instruction.primitive == "const":
            yield f"  const {_VECTORS[instruction.dtype]} v{number} = {_constant(instruction)};"
    yield "  for (word row = 0; row < rows; row++) {"
    for n, dtype in sorted(dtypes.items()):
        pointer = f"{C_TYPES[dtype]} *"
        yield f"    {pointer}p{n} = ({pointer})(at[{n}] + row * row_bytes[{n}]);"
    yield "    word i = 0;"
    yield f"    for (; i + {interleave} * LANES <= columns; i += {interleave} * LANES) {{"
    yield from _body(loop, interleave, "LANES")
    yield "    }"
    yield "    for (; i < columns; i += LANES) {"
    yield from _body(loop, 1, "columns - i")
    yield "    }"
    yield "  }"
    yield "}"


def _constant(instruction: Instruction) -> str:
    if instruction.dtype == "bool":
        return f"(mask){{0}} - {instruction.literal}"
    bits = instruction.dtype[-2:]
    return f"({_VECTORS[instruction.dtype]})((u{bits}){{0}} + {instruction.literal:#x}u)"


def _body(loop: Loop, copies: int, count: str) -> Iterator[str]:
    """Copies take turns, so that one's work fills the time that another waits for a result."""
    instructions, results = loop.program
    first_result = len(loop.access) - len(results)

    def name(number: int, copy: int) -> str:
        return f"v{number}" if instructions[number].primitive == "const" else f"v{number}_{copy}"

    def value(instruction: Instruction, copy: int) -> str:
        primitive, dtype, args, literal = instruction
        if primitive == "load":
            return _load(literal, dtype, loop.access[literal], copy, count)
        names = [name(arg, copy) for arg in args]
        return _EXPRESSIONS[primitive].format(*names, type=_VECTORS[dtype], literal=literal)

    for number, instruction in enumerate(instructions):
        dtype = instruction.dtype
        if instruction.primitive != "const":
            for copy in range(copies):
                yield f"      {_VECTORS[dtype]} {name(number, copy)} = {value(instruction, copy)};"
        outputs = [n for n, result in enumerate(results, first_result) if result == number]
        for n, copy in itertools.product(outputs, range(copies)):
            yield f"      {_store(n, dtype, loop.access[n], copy, count, name(number, copy))};"


def _address(n: int, access: Access, copy: int, count: str) -> tuple[bool, str]:
    """Whether the operand is a whole vector in memory, and the arguments that find it."""
    if access is Access.STRIDED:
        return False, f"p{n} + (i + {copy} * LANES) * steps[{n}], steps[{n}], {count}"
    if count == "LANES":
        return True, f"p{n} + i + {copy} * LANES"
    return False, f"p{n} + i, 1, {count}"


def _load(n: int, dtype: str, access: Access, copy: int, count: str) -> str:
    stored = "u8" if dtype == "bool" else _VECTORS[dtype]
    if access is Access.SAME:
        value = f"splat_{stored}(*p{n})"
    else:
        whole, address = _address(n, access, copy, count)
        value = f"{'load' if whole else 'gather'}_{stored}({address})"
    return f"from_bytes({value})" if dtype == "bool" else value


def _store(n: int, dtype: str, access: Access, copy: int, count: str, value: str) -> str:
    stored = "u8" if dtype == "bool" else _VECTORS[dtype]
    if dtype == "bool":
        value = f"to_bytes({value})"
    elif dtype in FLOATS:
        value = f"canonical_{stored}({value})"
    whole, address = _address(n, access, copy, count)
    return f"{'store' if whole else 'scatter'}_{stored}({address}, {value})"
