"""What the manual shows of the engine's errors, graphs and arithmetic."""

import ctypes
import re
import runpy

import numpy as np
import pytest

import isoarch_kernels as ik

from .pages import claims

CELL = """\
import isoarch_kernels as ik

def cell(x):
    return ik.sum(ik.sigmoid(x))

def product(x):
    return x @ x

def branch(x):
    return x if ik.sum(x) > 0 else -x
"""


@pytest.fixture
def cell(reader, monkeypatch):
    reader.write("cell.py", CELL)
    monkeypatch.chdir(reader.root)
    return runpy.run_path("cell.py")


@claims("docs/reference/engine.md", errors="can't multiply")
def test_the_errors_shown_are_real(cell, errors):
    for name, shown in zip(("product", "branch"), errors.lines, strict=True):
        with pytest.raises(ik.KernelError) as caught:
            ik.trace(cell[name], np.ones((2, 3), "float32"))
        assert str(caught.value) == shown


@claims("docs/reference/engine.md", graph="aten::sigmoid")
def test_the_operations_shown_are_in_a_real_gradient(cell, graph):
    def lines(text):
        """Less the line numbers of the engine's own source."""
        return [
            re.sub(r"(isoarch_kernels/.*):\d+", r"\1", line.strip()) for line in text.splitlines()
        ]

    real = str(ik.trace(ik.grad(cell["cell"]), np.ones((3, 20), "float32")))
    assert set(lines(graph.text)) <= set(lines(real)), real


@claims("docs/reference/same-bits.md", step="fma(")
def test_a_loop_around_the_step_shown_gives_the_bits_of_matmul(reader, step):
    reader.write(
        "product.c",
        f"""
        #include <math.h>
        double element(double a[3][99], double b[99][5], int i, int j) {{
          double total = 0;
          for (int k = 0; k < 99; k++) {step.text.strip()}
          return total;
        }}
        """,
    )
    reader.follow("cc -shared -fPIC -ffp-contract=off product.c -o product.so -lm")
    element = ctypes.CDLL(str(reader.root / "product.so")).element
    element.restype = ctypes.c_double
    random = np.random.default_rng(0)
    a, b = random.normal(size=(3, 99)), random.normal(size=(99, 5))
    looped = [[element(a.ctypes, b.ctypes, i, j) for j in range(5)] for i in range(3)]
    assert ik.matmul(a, b).tolist() == looped


@claims("docs/reference/mathematics.md", example="ik.linalg")
def test_the_example_of_linear_algebra_runs(example):
    exec(example.text, {})
