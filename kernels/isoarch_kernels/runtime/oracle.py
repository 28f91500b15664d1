"""The reference interpreter's slow operations in plain scalar C, to check whole models with."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from isoarch_kernels.codegen.common import native
from isoarch_kernels.core.dtypes import Array
from isoarch_kernels.reference.interpreter import Arithmetic
from isoarch_kernels.runtime import cpu, toolchain


def arithmetic() -> Arithmetic:
    library = toolchain.compiler().load(native("oracle.c"), cpu.current_cpu())

    def call(name: str, sizes: Any, *arrays: Array) -> None:
        function = library[f"{name}_{'float' if arrays[0].itemsize == 4 else 'double'}"]
        dense = [np.ascontiguousarray(x) for x in arrays]
        function(*map(ctypes.c_long, sizes), *(ctypes.c_void_p(x.ctypes.data) for x in dense))

    def fma(a: Array, b: Array, c: Array) -> Array:
        operands = np.broadcast_arrays(a, b, c)
        result = np.empty(operands[0].shape, a.dtype)
        call("fma", [result.size], *operands, result)
        return result

    def matmul(a: Array, b: Array) -> Array:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
        result = np.zeros((*batch, a.shape[-2], b.shape[-1]), a.dtype)
        for i in np.ndindex(batch):
            call("matmul", [*a.shape[-2:], b.shape[-1]], a[i], b[i], result[i])
        return result

    return Arithmetic(fma, matmul)
