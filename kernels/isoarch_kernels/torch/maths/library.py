"""Build the functions into a library, and have this process and its children use it."""

from __future__ import annotations

import os
from pathlib import Path

from isoarch_kernels.codegen import c
from isoarch_kernels.codegen.common import native
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.core.modes import ieee_modes
from isoarch_kernels.core.scalar import Assembler
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.runtime import cpu, toolchain
from isoarch_kernels.torch.maths.functions import BINARY, UNARY
from isoarch_kernels.torch.startup import isoarch_maths

_ARITIES = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2)


def _loops() -> list[c.Loop]:
    found = []
    for name, count in _ARITIES.items():
        assembler = Assembler()
        operands = [assembler.load(i, FLOAT64) for i in range(count)]
        result = UNARY[name](*operands) if name in UNARY else BINARY[name](*operands)
        found.append(c.Loop(assembler.finish(result), (c.Access.CONTIGUOUS,) * (count + 1)))
    return found


def build() -> Path:
    level = cpu.current_cpu()
    rows = [f"ROW({i}, {name}, {count})" for i, (name, count) in enumerate(_ARITIES.items())]
    with ieee_modes():
        loops = c.loops_source(_loops(), 1)
    parts = [
        "#define _GNU_SOURCE",
        c.prelude(level.vector_bytes, FLOAT64.itemsize),
        loops,
        f"#define FUNCTIONS(ROW) {' '.join(rows)}",
        native("maths.c"),
    ]
    return toolchain.compiler().library("\n".join(parts), level)


def install() -> None:
    """For good. A child of the launcher has usually done so as it started."""
    if not isoarch_maths.is_installed():
        os.environ[isoarch_maths.VARIABLE] = path = str(build())
        isoarch_maths.install(path)
    if missed := isoarch_maths.cover_numpy():
        raise UnsupportedError(
            f"the launcher can't replace {', '.join(missed)} in this build of Python and numpy. "
            "Use one that links the C library dynamically, or a same_bits() block."
        )
