"""CUDA kernels for a plan. Each reads its sizes and strides from a table, so one serves them all.

The text is also C, so that the simulator compiles the very same source for the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, assert_never

from isoarch_kernels.codegen import procedures
from isoarch_kernels.codegen.branches import Block, Branch, branched
from isoarch_kernels.codegen.common import (
    COMPARISONS,
    OPERATORS,
    SUM_ORDER,
    c_type,
    instantiate,
    line_body,
    line_operands,
    native,
)
from isoarch_kernels.core.dtypes import BOOL, FLOAT32
from isoarch_kernels.core.plan import (
    PRODUCT_BLOCK,
    SUM_LANES,
    Attention,
    Chain,
    Combine,
    Lines,
    Map,
    Matmul,
    Plan,
    Reduce,
    Routine,
    Spread,
    Step,
    views_of,
)
from isoarch_kernels.core.procedure import Procedure
from isoarch_kernels.core.scalar import Instruction, Program
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import greater, lesser
from isoarch_kernels.core.views import COUNTING, Buffer, View

THREADS = 256
# Every kernel loops if the grid is smaller than its work.
MAX_BLOCKS = 1 << 20
# With fewer tiles than this, a large GPU would leave multiprocessors idle.
ENOUGH_TILES = 100
# A product with so few rows, and at least so many terms, is cut into strips of a few columns.
FEW_ROWS, STRIP_TERMS = 4, 64

_EXPRESSIONS = {
    **OPERATORS,
    **{name: f"{{0}} {sign} {{1}}" for name, sign in COMPARISONS.items()},
    **{name: f"{name}_{{type}}({{0}}, {{1}})" for name in ("add", "sub", "mul", "div")},
    "fma": "fma_{type}({0}, {1}, {2})",
    "sqrt": "sqrt_{type}({0})",
    "least": "{0} < {1} ? {0} : {1}",
    "most": "{0} > {1} ? {0} : {1}",
    "select": "{0} ? {1} : {2}",
    "bitcast": "as_{type}({0})",
    "convert": "({type}){0}",
}
_EACH_THREAD = (
    "  const place first = (place)blockIdx.x * THREADS + (place)threadIdx.x;\n"
    "  for (place item = first; item < {}; item += (place)gridDim.x * THREADS) {{"
)


@dataclass(frozen=True, eq=False)
class Launch:
    """The kernel's arguments are the address of the sizes, and then the buffers."""

    kernels: tuple[str, ...]
    choice: int  # which of them suits the sizes
    blocks: int
    sizes: tuple[int, ...]
    buffers: tuple[Buffer, ...]


@dataclass(frozen=True)
class Module:
    source: str
    kernels: Mapping[str, int]  # the number of arguments of each
    launches: tuple[Launch, ...]


class _Lowered(NamedTuple):
    bodies: list[str]
    blocks: int  # as many as would cover the work
    choice: int = 0
    # A launch for each. It holds the kernel's last sizes.
    passes: Sequence[tuple[int, ...]] = ((),)


class _Operands:
    """Names for a step's buffers and sizes in its kernel."""

    def __init__(self, step: Step) -> None:
        self.views = (*step.reads, *step.writes)
        self.buffers = tuple({v.buffer: None for v in self.views if v.buffer is not COUNTING})
        self.sizes: list[int] = []
        self.lines: list[str] = []

    def size(self, value: int, kind: str = "place") -> str:
        self.lines.append(f"  const {kind} s{len(self.sizes)} = sizes[{len(self.sizes)}];")
        self.sizes.append(value)
        return f"s{len(self.sizes) - 1}"

    def stride(self, value: int) -> str:
        return "0" if value == 0 else "1" if value == 1 else self.size(value)

    def start(self, view: View) -> str:
        offset = self.size(view.offset, "int64_t")
        if view.buffer is COUNTING:
            return offset
        return f"(p{self.buffers.index(view.buffer)} + {offset})"

    def coordinates(self, index: str, shape: Sequence[int]) -> list[str]:
        """Those of the index-th element, in row-major order."""
        found, rest = [], f"({index})"
        for axis in reversed(range(len(shape))):
            if shape[axis] == 1:
                found.append("0")
            elif all(size == 1 for size in shape[:axis]):
                found.append(rest)
            else:
                size = self.size(shape[axis])
                found.append(f"({rest} % {size})")
                rest = f"({rest} / {size})"
        return found[::-1]

    def element(self, view: View, coordinates: Sequence[str]) -> str:
        """Its address, or for a counting view its value."""
        pairs = zip(coordinates, view.strides, strict=False)
        terms = [f"{at} * {self.stride(stride)}" for at, stride in pairs if at != "0"]
        return f"({self.start(view)} + ({' + '.join(terms) or 0}))"


def generate(plan: Plan) -> Module:
    names: dict[str, str] = {}
    counts: dict[str, int] = {}
    launches = []
    for step in plan.steps:
        operands = _Operands(step)
        bodies, blocks, choice, passes = _lower(step, operands)
        head = _head(step, operands)
        texts = [f"{head}\n{body}\n}}\n" for body in bodies]
        kernels = tuple(names.setdefault(text, f"kernel_{len(names)}") for text in texts)
        counts |= dict.fromkeys(kernels, 1 + len(operands.buffers))
        for last in passes:
            sizes = (*operands.sizes[: len(operands.sizes) - len(last)], *last)
            launches.append(
                Launch(kernels, choice, lesser(blocks, MAX_BLOCKS), sizes, operands.buffers)
            )
    texts = [text.replace("KERNEL_NAME", name) for text, name in names.items()]
    if any(isinstance(step, Procedure) for step in plan.steps):
        texts.insert(0, procedures.cuda_prelude())
    return Module("\n".join([_prelude(), *texts]), counts, tuple(launches))


def _prelude() -> str:
    return f"#define THREADS {THREADS}\n{SUM_ORDER}{native('device.cuh', 'halves.cuh')}"


def word_writer() -> Module:
    """The kernel `put` stores its second argument, so a number needs no copy from the host."""
    kernel = "KERNEL put(int64_t *target, const char *word) { *target = (int64_t)word; }\n"
    return Module(f"{_prelude()}\n{kernel}", {"put": 2}, ())


def _lower(step: Step, operands: _Operands) -> _Lowered:
    match step:
        case Map():
            return _map(step, operands)
        case Reduce():
            return _reduce(step, operands)
        case Matmul():
            return _matmul(step, operands)
        case Lines() if step.routine is Routine.SORT:
            return _sort(step, operands)
        case Lines() if step.routine is Routine.SORTED_SCATTER:
            return _each_element(step, operands, lambda: line_body(step))
        case Lines():
            return _lines(step, operands)
        case Procedure():
            body = procedures.cuda_body(step, operands.start, operands.size)
            return _Lowered([body], step.workers)
        case Attention() | Spread():
            raise AssertionError("a GPU takes a shortcut's composite formula")
        case Chain():
            raise AssertionError("only a CPU's plan has chains")
        case _:
            assert_never(step)


def _head(step: Step, operands: _Operands) -> str:
    # A map's result may lie in the memory of a donated operand.
    restrict = "" if isinstance(step, Map | Lines | Procedure) else "__restrict__ "
    pointers = [f"{c_type(b.dtype)} *{restrict}p{i}" for i, b in enumerate(operands.buffers)]
    parameters = ", ".join(["const int64_t *__restrict__ sizes", *pointers])
    index = "int32_t" if all(_reach(view) < 2**30 for view in operands.views) else "int64_t"
    lines = [f"KERNEL KERNEL_NAME({parameters}) {{", f"  typedef {index} place;", *operands.lines]
    return "\n".join(lines)


def _reach(view: View) -> int:
    """A bound on every index that a kernel forms for this view."""
    axes = zip(view.shape, view.strides, strict=True)
    return greater(view.size, sum((n + THREADS) * greater(s, -s) for n, s in axes))


def _map(step: Map, operands: _Operands) -> _Lowered:
    views = operands.views
    coordinates = operands.coordinates("item", views[0].shape)
    places = [operands.element(view, coordinates) for view in views]
    lines = [_EACH_THREAD.format(operands.size(views[0].size))]
    lines += _computed(step.program, places, step.writes)
    return _Lowered(["\n".join([*lines, "  }"])], ceil_div(views[0].size, THREADS))


def _computed(program: Program, places: Sequence[str], writes: Sequence[View]) -> Iterator[str]:
    """One element. The last results are stored, in the last places."""
    yield from _statements(program, branched(program), places)
    for view, result, place in zip(writes[::-1], program.results[::-1], places[::-1], strict=False):
        dtype = view.dtype.storage
        stored = f"canonical_{c_type(dtype)}(v{result})" if dtype.is_float else f"v{result}"
        yield f"    *{place} = {stored};"


def _statements(
    program: Program, block: Block, places: Sequence[str], declared: int | None = None
) -> Iterator[str]:
    for number in block:
        if isinstance(number, Branch):
            condition, when, made, body = number
            yield f"    {c_type(program.instructions[made].dtype)} v{made} = 0;"
            yield f"    if ({'' if when else '!'}v{condition}) {{"
            yield from _statements(program, body, places, made)
            yield "    }"
        elif (instruction := program.instructions[number]).opcode == "report":
            (value,) = instruction.args
            yield f"    if (v{value}) *{places[instruction.literal]} = v{value};"
        else:
            kind = "" if number == declared else f"const {c_type(instruction.dtype)} "
            yield f"    {kind}v{number} = {_value(instruction, places)};"


def _value(instruction: Instruction, places: Sequence[str]) -> str:
    opcode, dtype, args, literal = instruction
    scalar, names = c_type(dtype), [f"v{n}" for n in args]
    if opcode == "index":
        return places[literal]
    if opcode in ("load", "fetch"):
        return f"{places[literal]}[{names[0] if names else 0}]" + (" != 0" if dtype is BOOL else "")
    if opcode == "const":
        return f"as_{scalar}({literal:#x}u)" if dtype.is_float else f"({scalar}){literal:#x}u"
    return _EXPRESSIONS[opcode].format(*names, type=scalar, literal=literal)


def _of_real(file: str, view: View, macros: Mapping[str, object]) -> str:
    real = c_type(view.dtype)
    return instantiate(file, {**macros, "real": real, "OF_REAL(name)": f"name##_{real}"})


def _reduce(step: Reduce, operands: _Operands) -> _Lowered:
    x, (y, *stored) = step.terms or step.reads[0], step.writes
    row = operands.coordinates("r", x.shape[:-1])
    places = [operands.element(view, [*row, "(i)"]) for view in (*step.reads, *stored)]
    if step.program:
        lines = [*_computed(step.program, places, stored), f"term = v{step.program.results[0]};"]
    else:
        lines = [f"term = *{places[0]};"]
    macros = {
        "ROWS": operands.size(math.prod(x.shape[:-1])),
        "TERMS": operands.size(x.shape[-1]),
        "BLOCKS": operands.size(y.shape[-1]),
        "ALONG_TERMS": int(x.strides[-1] == 1 or x.strides[-2] != 1),
        "IS_MAX": int(step.combine is Combine.MAX),
        "FIND_TERM(r, i)": " \\\n".join(lines),
        "TARGET(r, b)": f"(*{operands.element(y, [*row, '(b)'])})",
    }
    return _Lowered([_of_real("reduce.cuh", x, macros)], ceil_div(y.size, THREADS // SUM_LANES))


def _matmul(step: Matmul, operands: _Operands) -> _Lowered:
    (a, b, *_), c = step.reads, step.writes[0]
    batches, (m, n) = math.prod(c.shape[:-2]), c.shape[-2:]
    batch = operands.coordinates("z", c.shape[:-2])
    at, middle = [*batch, "(i)", "(j)"], len(batch) + step.ranks[0]
    in_b = operands.coordinates("i", b.shape[len(batch) : middle])
    in_b += operands.coordinates("j", b.shape[middle:])
    of_b = f"(*{operands.element(b, [*batch, *in_b])})"
    is_along_k = b.strides[-1] != 1 and step.ranks == (1, 1)
    macros = {
        "BATCHES": operands.size(batches),
        "M": operands.size(m),
        "N": operands.size(n),
        "BLOCK": step.block,
        "K": operands.size(a.shape[-1]),
        "A_ALONG_K": int(a.strides[-1] == 1),
        "B_ALONG_K": int(is_along_k),
        "A(z, i, j)": f"(*{operands.element(a, at)})",
        "B(z, i, j)": of_b if b.dtype is c.dtype else f"widened_{b.dtype.name}({of_b})",
        "C(z, i, j)": f"(*{operands.element(c, at)})",
        "HAS_EPILOGUE": int(bool(step.program)),
        "EPILOGUE(z, i, j)": " \\\n".join(_epilogue(step.epilogue, at, operands)),
    }
    if m == 1:
        found = _Lowered([_of_real("few_terms.cuh", c, macros)], ceil_div(c.size, THREADS))
    else:
        small, large = (batches * ceil_div(m, size) * ceil_div(n, size) for size in (64, 128))
        found = _Lowered([_of_real("matmul.cuh", c, {**macros, "TILE": 64, "DEPTH": 16})], small)
        if c.dtype is FLOAT32:
            body = _of_real("matmul.cuh", c, {**macros, "TILE": 128, "DEPTH": 8})
            found = _or_else(found, body, large, lesser(lesser(m, n) // 65, large // ENOUGH_TILES))
    # A strip of a row-major operand is a sector of memory wide.
    strip = 4 if is_along_k else 32 // c.dtype.itemsize
    slabs = (32 << 10) // (strip * PRODUCT_BLOCK * c.dtype.itemsize)
    macros |= {"STRIP": strip, "SLABS": slabs, "DEPTH": PRODUCT_BLOCK}
    body, strips = _of_real("few_rows.cuh", c, macros), batches * m * ceil_div(n, strip)
    return _or_else(found, body, strips, FEW_ROWS // m * (a.shape[-1] // STRIP_TERMS))


def _epilogue(loop: Map | None, at: Sequence[str], operands: _Operands) -> Iterator[str]:
    if loop:
        coordinates = [*at[:-1], *operands.coordinates("j", loop.writes[0].shape[-2:])]
        places = [operands.element(view, coordinates) for view in views_of(loop)]
        yield from _computed(loop.program, places, loop.writes)


def _or_else(found: _Lowered, body: str, blocks: int, when: int) -> _Lowered:
    """One more kernel, for calls in which `when` is positive. This puts no guard on a size."""
    is_taken = lesser(when, 1)
    blocks = found.blocks + is_taken * (blocks - found.blocks)
    choice = found.choice + is_taken * (len(found.bodies) - found.choice)
    return _Lowered([*found.bodies, body], blocks, choice)


def _line_at(index: str, step: Lines, operands: _Operands) -> list[str]:
    """The operands of that line, as lines.h and merge.cuh name them."""
    views = operands.views
    coordinates = operands.coordinates(index, views[0].shape[:-1])
    size = operands.size(views[-1].shape[-1])
    lines = [f"  const int64_t count = {operands.size(views[0].shape[-1])}, size = {size};"]
    for name, view in line_operands(step).items():
        lines.append(f"  {c_type(view.dtype)} *{name} = {operands.element(view, coordinates)};")
        stride = operands.stride(view.strides[-1])
        lines.append(f"  const int64_t {name}_step = {stride}, {name}_across = 0;")
    return lines


def _lines(step: Lines, operands: _Operands) -> _Lowered:
    """A thread takes a whole line."""
    total = math.prod(step.reads[0].shape[:-1])
    lines = [_EACH_THREAD.format(operands.size(total)), *_line_at("item", step, operands)]
    return _Lowered(["\n".join([*lines, line_body(step), "  }"])], ceil_div(total, THREADS))


def _each_element(step: Lines, operands: _Operands, body: Callable[[], str]) -> _Lowered:
    """A thread takes element `i` of a line. The body's own sizes come last."""
    x = step.reads[0]
    lines = [_EACH_THREAD.format(operands.size(x.size))]
    lines += _line_at(f"item / {(count := operands.size(x.shape[-1]))}", step, operands)
    lines += [f"  const int64_t i = item % {count};", body(), "  }"]
    return _Lowered(["\n".join(lines)], ceil_div(x.size, THREADS))


def _sort(step: Lines, operands: _Operands) -> _Lowered:
    runs = [1]
    while 2 * runs[-1] < step.reads[0].shape[-1]:
        runs.append(2 * runs[-1])

    def merge() -> str:
        macros = {"RUN": operands.size(0, "int64_t"), "IS_TO_RESULT": operands.size(0)}
        return instantiate("merge.cuh", macros)

    passes = [(run, (len(runs) - i) % 2) for i, run in enumerate(runs)]
    return _each_element(step, operands, merge)._replace(passes=passes)
