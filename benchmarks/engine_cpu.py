"""The engine against PyTorch, JAX and OpenBLAS, as a caller sees it: allocation included.

    python benchmarks/engine_cpu.py [--threads N]... [SECTION]...

Each thread count runs in a process of its own that is confined to that many cores, since JAX has
no other setting. A ratio above 1 means that the engine is faster.
"""

import argparse
import functools
import os
import subprocess
import sys

import numpy as np
import torch
from engine_workloads import (
    PASSES,
    POINTWISE,
    best_seconds,
    cell_inputs,
    engine_call,
    jax_namespace,
    lstm_cell,
    print_header,
    print_row,
    random_arrays,
    torch_call,
    with_backward,
)

import isoarch_kernels as ik

SIZES = [(16, 128), (64, 512), (512, 1024)]
SILU_SIZES = [1 << 10, 1 << 16, 1 << 22]


def jax_call(cell, arrays, backward):
    import jax

    forward = functools.partial(cell, jax_namespace())
    function = jax.jit(with_backward(jax.vjp, forward) if backward else forward)
    args = [jax.device_put(x) for x in (arrays if backward else arrays[2:])]
    return lambda: jax.block_until_ready(function(*args))


def pointwise():
    print_header(
        "Pointwise", "Batch × hidden", "Engine", "PyTorch eager", "torch.compile", "jax.jit"
    )
    for name, cell in POINTWISE.items():
        for label, backward in PASSES.items():
            for batch, hidden in SIZES:
                torch.compiler.reset()
                work = cell, cell_inputs(cell, batch, hidden), backward
                compiled = torch_call(*work, functools.partial(torch.compile, dynamic=False))
                calls = [engine_call(*work), torch_call(*work), compiled, jax_call(*work)]
                print_row([f"{name} {label}", f"{batch} × {hidden}"], best_seconds(calls))


def against_eager(ours, theirs, arrays):
    tensors = [torch.tensor(x) for x in arrays]
    return best_seconds(
        [functools.partial(ik.jit(ours), *arrays), functools.partial(theirs, *tensors)]
    )


def silu():
    print_header("silu_backward, elements", "Engine", "PyTorch eager")
    for size in SILU_SIZES:
        arrays = random_arrays(size, size)
        seconds = against_eager(ik.silu_backward, torch.ops.aten.silu_backward.default, arrays)
        print_row([f"{size:,}"], seconds)


# Each form's dtype, and the order in memory of a and of b.
PRODUCTS = {
    "a @ b": ("float32", "C", "C"),
    "a.T @ b": ("float32", "F", "C"),
    "a @ b.T": ("float32", "C", "F"),
    "a.T @ b.T": ("float32", "F", "F"),
    "a @ b, float64": ("float64", "C", "C"),
}
PRODUCT_CASES = [
    *(("a @ b", n, n, n) for n in (256, 512, 1024, 2048)),
    ("a @ b", 257, 255, 259),
    ("a @ b", 1001, 777, 1333),
    *((form, n, n, n) for form in ("a.T @ b", "a @ b.T", "a.T @ b.T") for n in (256, 1023)),
    ("a @ b, float64", 1024, 1024, 1024),
]


def product_operands(form, m, k, n):
    dtype, a_order, b_order = PRODUCTS[form]
    a, b = random_arrays((m, k), (k, n))
    return a.astype(dtype, a_order), b.astype(dtype, b_order)


def matmul():
    print_header("matmul", "m × k × n", "Engine", "OpenBLAS")
    for form, m, k, n in PRODUCT_CASES:
        a, b = product_operands(form, m, k, n)
        calls = [functools.partial(f, a, b) for f in (ik.jit(ik.matmul), np.matmul)]
        print_row([f"`{form}`", f"{m} × {k} × {n}"], best_seconds(calls, rest=openblas_rest()))


def products_alone(arrays, backward):
    """The cell's matrix products in OpenBLAS, alone: about the least that it can take."""
    _, _, x, hx, _, w_ih, w_hh, _, _ = arrays

    def run():
        for a, w in ((x, w_ih), (hx, w_hh)):
            gates = a @ w.T
            if backward:
                np.matmul(gates, w)
                np.matmul(gates.T, a)

    return run


def openblas_rest():
    # Its idle threads spin for about a tenth of a second.
    return 0.12 if ik.get_num_threads() > 1 else 0


def cell():
    columns = "Engine", "PyTorch eager", "its products alone, in OpenBLAS"
    print_header("Whole LSTM cell", "Batch × hidden", *columns)
    for label, backward in PASSES.items():
        for batch, hidden in SIZES:
            arrays = cell_inputs(lstm_cell, batch, hidden)
            work = lstm_cell, arrays, backward
            calls = [engine_call(*work), torch_call(*work), products_alone(arrays, backward)]
            seconds = best_seconds(calls, rest=openblas_rest(), agreeing=2)
            print_row([label, f"{batch} × {hidden}"], seconds)


def multiply_add(a, b):
    return a * b + a


def overhead():
    print_header("A cached call on 2 × 4 arrays", "Engine", "PyTorch eager")
    arrays = random_arrays((2, 4), (2, 4))
    print_row(["`a * b`"], against_eager(ik.mul, torch.mul, arrays))
    print_row(["`a * b + a`"], against_eager(multiply_add, multiply_add, arrays))
    work = lstm_cell, cell_inputs(lstm_cell, 2, 4), False
    print_row(["LSTM cell"], best_seconds([engine_call(*work), torch_call(*work)]))


SECTIONS = {f.__name__: f for f in (pointwise, silu, matmul, cell, overhead)}


def run_confined(threads, sections):
    cores = sorted(os.sched_getaffinity(0))[:threads]
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    subprocess.run(
        [sys.executable, __file__, "--here", *sections],
        env=env | {"OMP_NUM_THREADS": str(threads), "JAX_PLATFORMS": "cpu"},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        check=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--threads", type=int, action="append", help="default: one, then all")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]}")
    if options.here:
        for name in options.sections or SECTIONS:
            SECTIONS[name]()
        return
    for threads in options.threads or dict.fromkeys([1, len(os.sched_getaffinity(0))]):
        print("\n### 1 thread" if threads == 1 else f"\n### {threads} threads", flush=True)
        run_confined(threads, options.sections)


if __name__ == "__main__":
    main()
