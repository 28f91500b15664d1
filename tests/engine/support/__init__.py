"""What the engine's tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.codegen import cuda as codegen
from isoarch_kernels.core import tree
from isoarch_kernels.core.shapes import row_major
from isoarch_kernels.runtime import devices
from suite import models, table
from suite.inputs import DTYPES, arrays

ROOT = Path(__file__).resolve().parents[3]


def assert_same_bits(got, expected):
    (got, structure), (expected, expected_structure) = tree.flatten(got), tree.flatten(expected)
    assert structure == expected_structure
    for i, (a, b) in enumerate(zip(got, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"result {i}"
        bits = f"u{a.itemsize}"
        np.testing.assert_array_equal(a.view(bits), b.view(bits), err_msg=f"result {i}")


def reference(fn, *args):
    return ik.jit(fn, "reference")(*args)


def assert_matches_reference(fn, *args, device="cpu", fuse=True):
    assert_same_bits(ik.jit(fn, device, fuse=fuse)(*args), reference(fn, *args))


def blocked_matmul(a, b):
    """The product that PyTorch's operators use."""
    return apply("blocked_matmul", a, b)


def module_of(function, args):
    graph = ik.trace(function, *args, optimize=False)
    strides = [row_major(value.type.shape) for value in graph.inputs]
    return codegen.generate(devices.plan(graph, strides, "cuda"))


def suite_programs():
    """The suite's own functions and inputs, by name."""
    found = {}
    for dtype in DTYPES:
        for family in table.FAMILIES:
            found[f"{family}-{dtype}"] = table.run_family, [table.family_inputs(family, dtype)]
        found[f"edges-{dtype}"] = table.at_edges, table.edge_inputs(dtype)
        found[f"special-{dtype}"] = table.special_at_edges, table.special_inputs(dtype)
    for dtype in ("int64", "int32", "int8"):
        found[dtype] = table.integer_arithmetic, table.integer_inputs(dtype)
    for dtype in table.HALVES:
        found[dtype] = table.half_arithmetic, [*table.half_inputs(), dtype]
    for name, model in models.MODELS.items():
        found[name] = model.backward, [model.inputs("float32"), model.output_grads("float32")]
    found["nested"] = models.silu_derivatives, arrays("silu", [(24,)], limit=6.0)
    found["training"] = models.training_step, models.training_problem()
    return found


PROGRAMS = suite_programs()


def start_python(code, *args, **env):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *args],
        cwd=ROOT,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, out + err
    return out.strip()


def run_python(code, *args, **env):
    return output_of(start_python(code, *args, **env))
