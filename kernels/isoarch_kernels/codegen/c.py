"""C for elementwise loops, in the vector types of gcc and clang.

A loop is compiled for its program and for how each operand steps along a row. Sizes and strides
are arguments, so a new batch size needs no new code.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from isoarch_kernels.codegen.branches import Block, Branch, branched
from isoarch_kernels.codegen.common import (
    COMPARISONS,
    OPERATORS,
    SUM_ORDER,
    WIDEST_STRIP,
    c_type,
    line_body,
    line_operands,
    lines_together,
    native,
)
from isoarch_kernels.core.dtypes import BOOL, FLOAT16, DType
from isoarch_kernels.core.plan import (
    PRODUCT_BLOCK,
    Attention,
    Lines,
    Map,
    Matmul,
    Reduce,
    Routine,
    Spread,
)
from isoarch_kernels.core.scalar import ON_OPERANDS, Instruction, Program
from isoarch_kernels.core.sizes import hint

# With more operands, four copies of a loop ran at half the speed of two on arrays beyond the cache.
MANY_OPERANDS = 16
# The time to compile grows faster than a loop does.
MANY_INSTRUCTIONS = 300
# A stencil computes so many lines at once, and is compiled for its window, of up to this size.
STENCIL_LINES, STENCIL_TAPS = 4, 7

_PRODUCTS = ("crew.h", "product.h")
_TILES = (*_PRODUCTS, "epilogue.h", "tiles.h")
_TAKE_LINES = """static inline __attribute__((always_inline)) void take_lines(
    char **at, const word *steps, const word *across, word first, word width, word count, word size
) {"""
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


def _vector(dtype: DType) -> str:
    return "mask" if dtype is BOOL else f"{dtype.kind}{dtype.width}"


class Access(enum.Enum):
    SAME = enum.auto()
    CONTIGUOUS = enum.auto()
    EVERY_OTHER = enum.auto()
    STRIDED = enum.auto()

    @classmethod
    def of(cls, stride: int) -> Access:
        if hint(stride) == 2 == stride:
            return cls.EVERY_OTHER
        return cls.SAME if stride == 0 else cls.CONTIGUOUS if stride == 1 else cls.STRIDED


class Loop(NamedTuple):
    program: Program
    access: tuple[Access, ...]  # the operands that are read, then the results
    sums: int = 0

    @classmethod
    def of(cls, step: Map) -> Loop:
        reads = [view.strides[-1] for view in step.reads]
        # A result has a stride of 0 only if it is one element, which is stored like any row.
        writes = [view.strides[-1] or 1 for view in step.writes]
        return cls(step.program, tuple(map(Access.of, reads + writes)), step.sums)

    def uniform(self) -> set[int]:
        """The instructions whose value is the same all along a row."""
        found: set[int] = set()
        for number, (opcode, _, args, operand) in enumerate(self.program.instructions):
            varies = opcode in ON_OPERANDS and self.access[operand] is not Access.SAME
            if not varies and found.issuperset(args):
                found.add(number)
        return found

    def hoisted(self) -> list[int]:
        """The uniform instructions that are computed once for each row."""
        found, uniform = [], self.uniform() - set(self.program.results)
        ready = {n for n, i in enumerate(self.program.instructions) if i.opcode == "const"}
        for number in branched(self.program):
            if not isinstance(number, Branch) and number in uniform and number not in ready:
                opcode, _, args, _ = self.program.instructions[number]
                if opcode not in ("fetch", "report") and ready.issuperset(args):
                    found.append(number)
                    ready.add(number)
        return found

    @property
    def widest(self) -> int:
        return 8 if any(i.dtype.itemsize == 8 for i in self.program.instructions) else 4


def prelude(vector_bytes: int, widest: int) -> str:
    sizes = f"#define VECTOR_BYTES {vector_bytes}\n#define WIDE {widest}\n"
    return (
        sizes + SUM_ORDER + native("team.h", "soft_fma.h", "lanes.h", "shuffles.h", "running_sum.h")
    )


class Unit(NamedTuple):
    """The function ik_<name>, for floats of one size."""

    name: str
    itemsize: int
    files: tuple[str, ...]  # those that come before its own
    element: str = "real"  # the type of a product's right operand
    loops: tuple[Loop, ...] = ()
    of_integers: bool = False  # of int64, in place of floats
    macros: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, step: Reduce | Matmul | Attention | Spread) -> Unit:
        itemsize = step.writes[0].dtype.itemsize
        match step:
            case Reduce():
                of_integers = not step.writes[0].dtype.is_float
                return cls("reduce", itemsize, ("row_sums.h",), of_integers=of_integers)
            case Matmul() if macros := _stencil(step):
                return cls("stencil", itemsize, _PRODUCTS, macros=macros)
            case Matmul() if step.ranks != (1, 1):
                return cls("matmul", itemsize, (*_TILES, "read_windows.c"))
            case Matmul() if (half := step.reads[1].dtype).computed_as:
                files = (*_TILES, "few_rows.c", "read_halves.c")
                macros = (("IS_FLOAT16", int(half is FLOAT16)),)
                return cls("matmul", itemsize, files, c_type(half), macros=macros)
            case Matmul():
                return cls.plain_matmul(itemsize)
            case Attention():
                power = Loop(step.power, (Access.CONTIGUOUS, Access.CONTIGUOUS))
                return cls("attention", itemsize, (*_PRODUCTS, "row_sums.h"), loops=(power,))
            case Spread():
                return cls("spread", itemsize, _PRODUCTS)
            case _:
                assert_never(step)

    @classmethod
    def plain_matmul(cls, itemsize: int) -> Unit:
        return cls("matmul", itemsize, (*_TILES, "few_rows.c", "read_plain.c"))

    def source(self, vector_bytes: int, interleave: int) -> str:
        parts = [
            "#define OF_INTEGERS\n" * self.of_integers + prelude(vector_bytes, self.itemsize),
            f"#define PRODUCT_BLOCK {PRODUCT_BLOCK}\ntypedef {self.element} element;",
            *(f"#define {name} {value}" for name, value in self.macros),
            loops_source(self.loops, interleave),
            native(*self.files, f"{self.name}.c"),
        ]
        return "\n".join(parts)


def _stencil(step: Matmul) -> tuple[tuple[str, int], ...]:
    """The macros of native/stencil.c, if it can take this product."""
    a, b, *_ = step.reads
    if step.ranks != (2, 2) or a.shape[-2] != 1 or step.program:
        return ()
    (*taps, lines, _), (down, dilation, apart, across) = b.shape[-4:], b.strides[-4:]
    rows = hint(apart) // max(hint(down), 1)
    if not (max(map(hint, taps)) <= STENCIL_TAPS and 0 < rows < hint(taps[0])):
        return ()
    if apart != rows * down or lines < STENCIL_LINES or across < 1:
        return ()
    names = "LINES", "STEP_DOWN", "TAPS_DOWN", "TAPS_ACROSS", "TAPS_APART"
    return tuple(zip(names, (STENCIL_LINES, rows, *map(int, (*taps, dilation))), strict=True))


def lines_source(step: Lines) -> str:
    """The function ik_lines, for this routine, these dtypes, and the strides that are 0 or 1."""
    if step.routine is Routine.SORT:
        return native("team.h", "sort.c", "lines.c")
    together, views = lines_together(step), line_operands(step).values()
    is_strip, lines = together == WIDEST_STRIP, []
    for i, (name, view) in enumerate(line_operands(step).items()):
        across, along = (int(n) if n in (0, 1) else None for n in view.strides[-2:])
        lines += [
            f"  {c_type(view.dtype)} *{name} = (void *)(at[{i}] + first * across[{i}]);",
            f"  const word {name}_step = {f'steps[{i}]' if along is None else along};",
            f"  const word {name}_across = "
            + (f"across[{i}] / {view.dtype.itemsize};" if across is None else f"{across};"),
        ]
    is_dense = all(hint(view.strides[-2]) in (0, 1) for view in views)
    pragma = "GCC unroll 8" if not is_strip else "omp simd" if is_dense else "GCC unroll 1"
    body = line_body(step, together, f'_Pragma("{pragma}") for (word w = 0; w < width; w++)')
    macros = f"#define ARE_SIDE_BY_SIDE {int(is_strip)}\n#define MOST_LINES {together}"
    start = native("team.h", "intrinsics.h", "device.cuh")
    return "\n".join([start, macros, _TAKE_LINES, *lines, body, "}", native("lines.c")])


def runtime_source() -> str:
    return "#define _GNU_SOURCE\n" + native("team.h", "pool.c", "call.c", "crew.h", "chain.c")


def loops_source(loops: Sequence[Loop], interleave: int) -> str:
    """Functions named loop_0, loop_1 ..."""
    return "\n".join(
        line for i, loop in enumerate(loops) for line in _function(f"loop_{i}", loop, interleave)
    )


def _function(name: str, loop: Loop, interleave: int) -> Iterator[str]:
    instructions, results = loop.program
    if len(loop.access) > MANY_OPERANDS or len(instructions) > MANY_INSTRUCTIONS:
        interleave = min(interleave, 2)
    dtypes = {i.literal: i.dtype for i in instructions if i.opcode in ON_OPERANDS}
    dtypes |= {n: instructions[result].dtype for n, result in enumerate(results, len(dtypes))}
    yield f"void {name}(char *const *at, const word *row_bytes, const word *steps,"
    yield "        word rows, word columns) {"
    for number, instruction in enumerate(instructions):
        if instruction.opcode == "const":
            yield f"  const {_vector(instruction.dtype)} v{number} = {_constant(instruction)};"
    for n in sorted(dtypes):
        yield f"  char *row{n} = at[{n}];"
    yield "  for (; rows > 0; rows--) {"
    for n, dtype in sorted(dtypes.items()):
        yield f"    {c_type(dtype)} *p{n} = (void *)row{n};"
        yield f"    row{n} += row_bytes[{n}];"
    yield "    word i = 0;"
    first_result = len(loop.access) - len(results)
    summed = {n: _vector(dtypes[n]) for n in range(first_result, first_result + loop.sums)}
    yield from (f"    {kind} lanes{n}[SUM_VECTORS] = {{0}};" for n, kind in summed.items())
    yield from _body(loop, loop.hoisted(), 1, "LANES")
    hoisted = set(loop.hoisted())
    rest = [x for x in branched(loop.program) if isinstance(x, Branch) or x not in hoisted]
    yield f"    for (; i + {interleave} * LANES <= columns; i += {interleave} * LANES) {{"
    yield from _body(loop, rest, interleave, "LANES")
    yield "    }"
    yield "    for (; i < columns; i += LANES) {"
    yield from _body(loop, rest, 1, "columns - i")
    yield "    }"
    yield from (f"    *p{n} = folded_{kind}(lanes{n})[0];" for n, kind in summed.items())
    yield "  }"
    yield "}"


def _constant(instruction: Instruction) -> str:
    if instruction.dtype is BOOL:
        return f"(mask){{0}} - {instruction.literal}"
    bits = instruction.dtype.width
    return f"({_vector(instruction.dtype)})((u{bits}){{0}} + {instruction.literal:#x}u)"


def _body(loop: Loop, block: Block, copies: int, count: str) -> Iterator[str]:
    """Copies take turns, so that one's work fills the time that another waits for a result."""
    instructions, results = loop.program
    first_result = len(loop.access) - len(results)

    uniform, hoisted, widest = loop.uniform(), set(loop.hoisted()), loop.widest

    def name(number: int, copy: int) -> str:
        is_shared = number in hoisted or instructions[number].opcode == "const"
        return f"v{number}" if is_shared else f"v{number}_{copy}"

    def value(instruction: Instruction, copy: int) -> str:
        opcode, dtype, args, n = instruction
        names = [name(arg, copy) for arg in args]
        if opcode == "load":
            if loop.access[n] is Access.EVERY_OTHER and dtype.itemsize == widest:
                return f"EVENS({_vector(dtype)}, p{n} + 2 * (i + {copy} * LANES), {count})"
            return _load(n, dtype, loop.access[n], copy, count)
        if opcode == "index":
            step = "0" if loop.access[n] is Access.SAME else f"steps[{n}]"
            return f"counting((word)p{n} + (i + {copy} * LANES) * {step}, {step})"
        if opcode == "fetch":
            stored = "u8" if dtype is BOOL else _vector(dtype)
            is_row = args[0] in uniform and loop.access[n] is Access.CONTIGUOUS
            (read, _), address = _address(
                n, loop.access[n] if is_row else Access.STRIDED, copy, count
            )
            fetched = f"fetch_{stored}({address}, CONVERT({names[0]}, mask))"
            if args[0] in uniform:
                fetched = f"{read}_{stored}({names[0]}[0] + {address})"
            return f"from_bytes({fetched})" if dtype is BOOL else fetched
        if opcode == "report":
            return f"(report(p{n}, {count}, {names[0]}), {names[0]})"
        return _EXPRESSIONS[opcode].format(*names, type=_vector(dtype), literal=n)

    def branch(condition: int, when: bool, made: int, body: Block) -> Iterator[str]:
        names = [name(made, copy) for copy in range(copies)]
        taken = " | ".join(f"{'' if when else '~'}{name(condition, c)}" for c in range(copies))
        yield from (f"      {_vector(instructions[made].dtype)} {x} = {{0}};" for x in names)
        yield f"      if (any({taken})) {{"
        yield from statements(body, made)
        yield "      }"

    def statements(block: Block, declared: int | None = None) -> Iterator[str]:
        for number in block:
            if isinstance(number, Branch):
                yield from branch(*number)
                continue
            instruction = instructions[number]
            dtype = instruction.dtype
            kind = "" if number == declared else f"{_vector(dtype)} "
            if instruction.opcode != "const":
                for copy in range(copies):
                    yield f"      {kind}{name(number, copy)} = {value(instruction, copy)};"
            outputs = [n for n, result in enumerate(results, first_result) if result == number]
            for n, copy in itertools.product(outputs, range(copies)):
                x = name(number, copy)
                if n < first_result + loop.sums:
                    yield f"      add_terms_{_vector(dtype)}(lanes{n}, {count}, {x});"
                else:
                    yield f"      {_store(n, dtype, loop.access[n], copy, count, x)};"

    return statements(block)


def _address(n: int, access: Access, copy: int, count: str) -> tuple[tuple[str, str], str]:
    """The functions that read and write the operand, and the arguments that find it."""
    if access in (Access.STRIDED, Access.EVERY_OTHER):
        place = f"p{n} + (i + {copy} * LANES) * steps[{n}], steps[{n}], {count}"
        return ("gather", "scatter"), place
    if count == "LANES":
        return ("load", "store"), f"p{n} + i + {copy} * LANES"
    return ("load_some", "store_some"), f"p{n} + i, {count}"


def _load(n: int, dtype: DType, access: Access, copy: int, count: str) -> str:
    stored = "u8" if dtype is BOOL else _vector(dtype)
    if access is Access.SAME:
        value = f"splat_{stored}(*p{n})"
    else:
        (read, _), address = _address(n, access, copy, count)
        value = f"{read}_{stored}({address})"
    return f"from_bytes({value})" if dtype is BOOL else value


def _store(n: int, dtype: DType, access: Access, copy: int, count: str, value: str) -> str:
    stored = "u8" if dtype is BOOL else _vector(dtype)
    if dtype is BOOL:
        value = f"to_bytes({value})"
    elif dtype.is_float:
        value = f"canonical_{stored}({value})"
    (_, write), address = _address(n, access, copy, count)
    return f"{write}_{stored}({address}, {value})"
