"""What the back ends' source texts share."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping
from pathlib import Path

from isoarch_kernels.core.dtypes import BOOL, FLOAT32, FLOAT64, DType
from isoarch_kernels.core.plan import SUM_BLOCK, SUM_LANES, Combine, Lines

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


class Taken(enum.Enum):
    """How a routine takes its lines: one, or `width` of them. This finds an operand's element."""

    ALONE = "x[(i) * x##_step]"
    DENSE = "x[(i) * x##_step + w]"
    STRIDED = "x[(i) * x##_step + w * x##_across]"


def line_body(step: Lines, taken: Taken = Taken.ALONE) -> str:
    loop = '_Pragma("omp simd") ' * (taken is Taken.DENSE) + "for (int64_t w = 0; w < width; w++)"
    element = c_type(step.writes[0].dtype)
    combined = "(y)" if step.combine is Combine.SET else f"{step.combine.value}_{element}(x, y)"
    macros = {
        f"ROUTINE_{step.routine.name}": 1,
        "element": element,
        "COMBINE(x, y)": combined,
        "CANONICAL": f"canonical_{element}",
        "IS_ALONE": int(taken is Taken.ALONE),
        "IS_DENSE": int(taken is Taken.DENSE),
        "EACH_LINE": "" if taken is Taken.ALONE else loop,
        "AT(x, i)": taken.value,
    }
    return instantiate("lines.h", macros)
