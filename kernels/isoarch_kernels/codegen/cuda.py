"""CUDA kernels for a plan, with its sizes and strides written in.

The text is also C, so that the simulator compiles the very same source for the host.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from isoarch_kernels.codegen import C_TYPES, COMPARISONS, OPERATORS, SUM_ORDER, native
from isoarch_kernels.exact import SUM_LANES
from isoarch_kernels.graph import FLOATS, Shape
from isoarch_kernels.plan import Buffer, Map, Matmul, Plan, Reduce, Step, View
from isoarch_kernels.scalar import Instruction
from isoarch_kernels.shapes import ceil_div

THREADS = 256
# Every kernel loops if the grid is smaller than its work.
MAX_BLOCKS = 1 << 20
# With fewer tiles than this, a large GPU would leave multiprocessors idle.
ENOUGH_TILES = 100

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


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    buffers: tuple[Buffer, ...]  # the kernel's arguments


@dataclass(frozen=True)
class Module:
    source: str
    launches: tuple[Launch, ...]


def generate(plan: Plan) -> Module:
    names: dict[str, str] = {}
    launches = []
    for step in plan.steps:
        buffers = tuple(dict.fromkeys(view.buffer for view in (*step.reads, *step.writes)))
        text, blocks = _kernel(step, buffers)
        name = names.setdefault(text, f"kernel_{len(names)}")
        launches.append(Launch(name, min(blocks, MAX_BLOCKS), buffers))
    kernels = [text.replace("KERNEL_NAME", name) for text, name in names.items()]
    prelude = f"#define THREADS {THREADS}\n{SUM_ORDER}{native('device.cuh')}"
    return Module("\n".join([prelude, *kernels]), tuple(launches))


def _kernel(step: Step, buffers: Sequence[Buffer]) -> tuple[str, int]:
    """The kernel's text, and the number of blocks that would cover its work."""
    written = {view.buffer for view in step.writes}
    parameters = ", ".join(
        f"{'' if buffer in written else 'const '}{C_TYPES[buffer.dtype]} *__restrict__ p{i}"
        for i, buffer in enumerate(buffers)
    )
    views = (*step.reads, *step.writes)
    starts = [f"(p{buffers.index(view.buffer)} + {view.offset})" for view in views]
    if isinstance(step, Map):
        body, blocks = "\n".join(_map(step, starts)), ceil_div(views[0].size, THREADS)
    elif isinstance(step, Reduce):
        body, blocks = _reduce(step, starts)
    else:
        body, blocks = _matmul(step, starts)
    index = "int32_t" if all(_reach(view) < 2**30 for view in views) else "int64_t"
    return f"KERNEL KERNEL_NAME({parameters}) {{\n  typedef {index} place;\n{body}\n}}\n", blocks


def _reach(view: View) -> int:
    """A bound on every index that a kernel forms for this view."""
    span = sum((n + THREADS) * abs(s) for n, s in zip(view.shape, view.strides, strict=True))
    return max(view.size, span)


def _offset(index: str, shape: Shape, strides: Shape) -> str:
    """Where the index-th element lies. The compiler turns division by a constant into products."""
    terms = []
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=False)):
        wrap = f" % {size}" if math.prod(shape[:axis]) > 1 else ""
        if size > 1 and stride:
            terms.append(f"({index}) / {math.prod(shape[axis + 1 :])}{wrap} * {stride}")
    return f"({' + '.join(terms) or 0})"


def _map(step: Map, starts: Sequence[str]) -> Iterator[str]:
    views = (*step.reads, *step.writes)
    elements = [
        f"{start}[{_offset('i', view.shape, view.strides)}]"
        for start, view in zip(starts, views, strict=True)
    ]
    yield "  const place first = (place)blockIdx.x * THREADS + (place)threadIdx.x;"
    yield f"  for (place i = first; i < {views[0].size}; i += (place)gridDim.x * THREADS) {{"
    for number, instruction in enumerate(step.program.instructions):
        yield f"    const {C_TYPES[instruction.dtype]} v{number} = {_value(instruction, elements)};"
    for n, result in enumerate(step.program.results, len(step.reads)):
        dtype = views[n].buffer.dtype
        value = f"canonical_{C_TYPES[dtype]}(v{result})" if dtype in FLOATS else f"v{result}"
        yield f"    {elements[n]} = {value};"
    yield "  }"


def _value(instruction: Instruction, elements: Sequence[str]) -> str:
    primitive, dtype, args, literal = instruction
    scalar = C_TYPES[dtype]
    if primitive == "load":
        return elements[literal] + (" != 0" if dtype == "bool" else "")
    if primitive == "const":
        return f"as_{scalar}({literal:#x}u)" if dtype in FLOATS else f"({scalar}){literal:#x}u"
    return _EXPRESSIONS[primitive].format(*(f"v{n}" for n in args), type=scalar, literal=literal)


def _instantiate(file: str, dtype: str, macros: Mapping[str, object]) -> str:
    """A body from native/, with macros that hold for it alone."""
    real = C_TYPES[dtype]
    macros = {**macros, "real": real, "OF_REAL(name)": f"name##_{real}"}
    defines = [f"#define {macro} {value}" for macro, value in macros.items()]
    undefines = [f"#undef {macro.partition('(')[0]}" for macro in macros]
    return "\n".join([*defines, native(file), *undefines])


def _reduce(step: Reduce, starts: Sequence[str]) -> tuple[str, int]:
    (x,), (y,) = step.reads, step.writes
    outer = x.shape[:-1]
    macros = {
        "ROWS": math.prod(outer),
        "TERMS": x.shape[-1],
        "BLOCKS": y.shape[-1],
        "ALONG_TERMS": int(x.strides[-1] == 1 or x.strides[-2] != 1),
        "IS_MAX": int(step.combine == "max"),
        "SOURCE(r, i)": f"{starts[0]}[{_offset('r', outer, x.strides)} + (i) * {x.strides[-1]}]",
        "TARGET(r, b)": f"{starts[1]}[{_offset('r', outer, y.strides)} + (b) * {y.strides[-1]}]",
    }
    blocks = ceil_div(y.size, THREADS // SUM_LANES)
    return _instantiate("reduce.cuh", x.buffer.dtype, macros), blocks


def _matmul(step: Matmul, starts: Sequence[str]) -> tuple[str, int]:
    (a, b), (c,) = step.reads, step.writes
    batch, (m, n) = c.shape[:-2], c.shape[-2:]

    def tiles(size: int) -> int:
        return math.prod(batch) * ceil_div(m, size) * ceil_div(n, size)

    def element(start: str, view: View) -> str:
        row, column = view.strides[-2:]
        return f"{start}[{_offset('z', batch, view.strides)} + (i) * {row} + (j) * {column}]"

    large = c.buffer.dtype == "float32" and min(m, n) > 64 and tiles(128) >= ENOUGH_TILES
    tile = 128 if large else 64
    macros = {
        "M": m,
        "N": n,
        "K": a.shape[-1],
        "TILE": tile,
        "TILES": tiles(tile),
        "DEPTH": 8 if large else 16,
        "A_ALONG_K": int(a.strides[-1] == 1),
        "B_ALONG_K": int(b.strides[-1] != 1),
        "A(z, i, j)": element(starts[0], a),
        "B(z, i, j)": element(starts[1], b),
        "C(z, i, j)": element(starts[2], c),
    }
    return _instantiate("matmul.cuh", c.buffer.dtype, macros), tiles(tile)
