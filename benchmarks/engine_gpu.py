"""The engine's CUDA kernels against PyTorch eager and cuBLAS, with all arrays on the GPU.

    python benchmarks/engine_gpu.py

A ratio above 1 means that the engine is faster. cuBLAS runs in true float32, without TF32.
"""

import argparse
import functools
import sys

import torch
from engine_workloads import (
    PASSES,
    POINTWISE,
    best_seconds,
    cell_inputs,
    engine_call,
    print_header,
    print_row,
    random_arrays,
    torch_call,
)

import isoarch_kernels as ik

CELL_SIZES = [(64, 512), (512, 1024), (4096, 2048)]
MATMUL_SIZES = [(1024,) * 3, (2048,) * 3, (4096,) * 3, (2001, 1777, 2333)]


def cells(sizes, ours, theirs, wait):
    print_header("Pointwise", "Batch × hidden", "Engine", "PyTorch eager")
    for name, cell in POINTWISE.items():
        for label, backward in PASSES.items():
            for batch, hidden in sizes:
                arrays = cell_inputs(cell, batch, hidden)
                calls = [
                    engine_call(cell, [ik.to_device(x, ours) for x in arrays], backward, ours),
                    torch_call(cell, arrays, backward, device=theirs),
                ]
                print_row([f"{name} {label}", f"{batch} × {hidden}"], best_seconds(calls, wait))


def products(sizes, ours, theirs, wait):
    print_header("matmul", "m × k × n", "Engine", "cuBLAS")
    forms = {"a @ b": lambda a, b: a @ b, "a @ b.T": lambda a, b: a @ b.T}
    for form, product in forms.items():
        for m, k, n in sizes:
            arrays = random_arrays((m, k), (n, k) if "b.T" in form else (k, n))
            calls = [
                functools.partial(ik.jit(product, ours), *(ik.to_device(x, ours) for x in arrays)),
                functools.partial(product, *(torch.tensor(x, device=theirs) for x in arrays)),
            ]
            print_row([f"`{form}`", f"{m} × {k} × {n}"], best_seconds(calls, wait))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rehearse", action="store_true", help="check this script with no GPU")
    if parser.parse_args().rehearse:
        print("A rehearsal on the simulator: these figures say nothing about a GPU.")
        cells([(2, 8)], "cuda-simulated", "cpu", lambda: None)
        products([(5, 6, 7)], "cuda-simulated", "cpu", lambda: None)
        return
    if not torch.cuda.is_available():
        sys.exit("Nothing was measured: this needs an NVIDIA GPU and a PyTorch built for CUDA.")
    torch.set_float32_matmul_precision("highest")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    # Both share the GPU's primary context, so this waits for the engine's kernels too.
    cells(CELL_SIZES, "cuda", "cuda", torch.cuda.synchronize)
    products(MATMUL_SIZES, "cuda", "cuda", torch.cuda.synchronize)


if __name__ == "__main__":
    main()
