"""The rows of engine_cpu.py, for this engine and for that of an earlier commit, in one process.

    python benchmarks/engine_regression.py [--threads N] COMMIT

A ratio above 1 means that this engine is faster. Exits with 1 if a row is a tenth slower.
"""

import argparse
import functools
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import engine_cpu
from engine_workloads import (
    PASSES,
    POINTWISE,
    best_seconds,
    cell_inputs,
    engine_call,
    lstm_cell,
    print_header,
    print_row,
    random_arrays,
)

import isoarch_kernels as ik

RETRIES = 3


def earlier_engine(commit, folder):
    """That commit's package, under another name."""
    root, package = Path(__file__).parent.parent, Path(folder, "earlier_kernels")
    package.mkdir()
    command = ["git", "-C", root, "archive", f"{commit}:kernels/isoarch_kernels"]
    archive = subprocess.run(command, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", package], input=archive, check=True)
    for path in package.rglob("*.py"):
        path.write_text(path.read_text().replace("isoarch_kernels", package.name))
    sys.path.insert(0, folder)
    return importlib.import_module(package.name)


def cell_row(cell, batch, hidden, backward):
    arrays = cell_inputs(cell, batch, hidden)
    return lambda engine: engine_call(cell, arrays, backward, ik=engine)


def function_row(name, arrays):
    return lambda engine: functools.partial(engine.jit(getattr(engine, name)), *arrays)


def rows():
    for name, cell in {**POINTWISE, "Whole LSTM cell": lstm_cell}.items():
        for label, backward in PASSES.items():
            for batch, hidden in engine_cpu.SIZES:
                yield f"{name} {label}, {batch} × {hidden}", cell_row(cell, batch, hidden, backward)
    for size in engine_cpu.SILU_SIZES:
        yield f"silu_backward, {size:,}", function_row("silu_backward", random_arrays(size, size))
    for form, m, k, n in engine_cpu.PRODUCT_CASES:
        arrays = engine_cpu.product_operands(form, m, k, n)
        yield f"`{form}`, {m} × {k} × {n}", function_row("matmul", arrays)
    tiny = random_arrays((2, 4), (2, 4))
    yield "`a * b`, tiny", function_row("mul", tiny)
    yield "`a * b + a`, tiny", lambda e: functools.partial(e.jit(engine_cpu.multiply_add), *tiny)
    yield "LSTM cell, tiny", cell_row(lstm_cell, 2, 4, False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        engines = ik, earlier_engine(options.commit, folder)
        for engine in engines:
            engine.set_num_threads(options.threads)
        print_header("Work", "Engine", options.commit)
        for label, make in rows():
            calls = list(map(make, engines))
            seconds = best_seconds(calls)
            # On a shared machine a best time only improves with more tries, for both sides.
            for _ in range(RETRIES if not 0.95 < seconds[1] / seconds[0] < 1.05 else 0):
                seconds = list(map(min, seconds, best_seconds(calls)))
            print_row([label], seconds)
            ratios.append(seconds[1] / seconds[0])
    print(f"\nFrom {min(ratios):.2f}× to {max(ratios):.2f}×, in {len(ratios)} rows.")
    return int(min(ratios) < 1 / 1.1)


if __name__ == "__main__":
    sys.exit(main())
