"""Source text for each back end."""

from __future__ import annotations

import functools
from pathlib import Path

from isoarch_kernels.exact import SUM_BLOCK, SUM_LANES

C_TYPES = {
    "float32": "float",
    "float64": "double",
    "int32": "int32_t",
    "int64": "int64_t",
    "uint32": "uint32_t",
    "uint64": "uint64_t",
    "bool": "uint8_t",
}
# The primitives that C spells the same for scalars and for vectors.
OPERATORS = {
    "neg": "-{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "iadd": "{0} + {1}",
    "isub": "{0} - {1}",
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
