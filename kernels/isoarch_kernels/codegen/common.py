"""What the back ends' source texts share."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

from isoarch_kernels.core.dtypes import (
    BFLOAT16,
    BOOL,
    CANONICAL_NAN,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    DType,
)
from isoarch_kernels.core.plan import SUM_BLOCK, SUM_LANES, Combine, Lines, Routine
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import View

# The instructions that C spells the same for scalars and for vectors.
OPERATORS = {
    "neg": "-{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "iadd": "{0} + {1}",
    "isub": "{0} - {1}",
    "imul": "{0} * {1}",
    "idiv": "{0} / {1}",
    "shlv": "{0} << {1}",
    "shrv": "{0} >> {1}",
    "shl": "{0} << {literal}",
    "shr": "{0} >> {literal}",
}
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
SUM_ORDER = f"#define SUM_LANES {SUM_LANES}\n#define SUM_BLOCK {SUM_BLOCK}\n"
# The most lines that a sequential routine takes together.
WIDEST_STRIP = 1024
_ONE_LINE = "for (int w = 0; w < 1; w++)"
_HALF_INFINITY = {FLOAT16: 0x7C00, BFLOAT16: 0x7F80}


@functools.cache
def native(*names: str) -> str:
    """Files of native/, as one text, so that the cache's key covers all that is compiled."""
    folder = Path(__file__).parent.parent / "native"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def c_type(dtype: DType) -> str:
    """That of the dtype in memory."""
    named = {FLOAT32: "float", FLOAT64: "double", BOOL: "uint8_t"}
    return named.get(dtype, f"{dtype.storage}_t")


def instantiate(file: str, macros: Mapping[str, object]) -> str:
    """A body from native/, with macros that hold for it alone."""
    defines = [f"#define {macro} {value}" for macro, value in macros.items()]
    undefines = [f"#undef {macro.partition('(')[0]}" for macro in macros]
    return "\n".join([*defines, native(file), *undefines])


def line_operands(step: Lines) -> dict[str, View]:
    """By their names in native/lines.h."""
    names = "abcd"[: len(step.reads)] + "yz"[: len(step.writes)]
    return dict(zip(names, (*step.reads, *step.writes), strict=True))


def lines_together(step: Lines) -> int:
    """How many a CPU takes: a strip if they lie side by side, or else enough to hide a latency."""
    *_, across, along = (abs(hint(stride)) for stride in step.writes[-1].strides)
    if step.routine is Routine.SCAN and along == 0:
        return WIDEST_STRIP if hint(step.reads[0].strides[-2]) == 1 else 8
    if 0 < across < along and step.routine is not Routine.SORT:
        return WIDEST_STRIP
    if step.routine is Routine.SCATTER and hint(step.reads[0].shape[-1]) <= 4:
        # Starting so short a line would take longer than running it.
        return WIDEST_STRIP
    shares_places = step.routine is Routine.SCATTER and hint(step.reads[0].strides[-2]) == 0
    return 4 if step.routine is Routine.SCAN or shares_places else 1


def _canonical(dtype: DType) -> str:
    if dtype in _HALF_INFINITY:
        return f"((x) & 0x7fff) > {_HALF_INFINITY[dtype]} ? {CANONICAL_NAN[dtype]} : (x)"
    if dtype is BOOL:
        return "(x) != 0"
    return f"canonical_{c_type(dtype)}(x)" if dtype.is_float else "x"


def line_body(step: Lines, together: int = 1, each_line: str = _ONE_LINE) -> str:
    total = c_type(step.total)
    is_narrow = step.total is FLOAT32 and any(view.dtype is BFLOAT16 for view in step.reads)
    combined = "(y)" if step.combine is Combine.SET else f"{step.combine.value}_{total}(x, y)"
    macros = {
        f"ROUTINE_{step.routine.name}": 1,
        "total": total,
        "COMBINE(x, y)": combined,
        "IS_MAX": int(step.combine is Combine.MAX),
        "IS_SET": int(step.combine is Combine.SET),
        "IS_STOPPED": "*c" if len(step.reads) == 3 else 0,
        "CANONICAL(x)": f"({_canonical(step.writes[0].dtype)})",
        "WIDENED(x)": "as_float((uint32_t)(x) << 16)" if is_narrow else "(x)",
        "TOGETHER": together,
        "EACH_LINE": each_line,
    }
    return instantiate("lines.h", macros)
