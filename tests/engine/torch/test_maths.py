"""Python's and numpy's maths under the launcher: the same everywhere, and accurate."""

import ctypes
import hashlib
import itertools
import json
import math
import shutil
import sys

import mpmath
import numpy as np
import pytest

from isoarch_kernels.torch.maths import library
from isoarch_kernels.torch.maths.functions import BINARY, UNARY

from .support import LAUNCHER, LEVELS, SCRIPTS, output_of

NAMES = [*UNARY, *BINARY]
ORACLES = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "erfc": lambda x: mpmath.erfc(max(min(x, 99), -99)),
    "pow": mpmath.power,
}
LIMITS = {"erf": 2, "erfc": 4, "pow": 0.7}
EDGES = [0.0, 5e-324, 1e-300, 1e-20, 0.5, 1.0, 2.0, 3.0, 709.9, 1e4, 1e308, math.inf, math.nan]
EDGES += [-x for x in EDGES]


@pytest.fixture(scope="module")
def ours():
    return ctypes.CDLL(str(library.build()))


def computed(ours, name, *operands):
    """Through the loop that numpy is given."""
    arrays = [*(np.array(x, float) for x in operands), np.empty(len(operands[0]))]
    words = ctypes.c_int64 * len(arrays)
    at, steps = words(*(x.ctypes.data for x in arrays)), words(*[8] * len(arrays))
    ours[f"ik_{name}_double"](at, words(len(arrays[0])), steps, None)
    return arrays[-1]


def samples(seed, count):
    """Of every size, and many near 0 and 1."""
    numbers = np.random.default_rng(seed)

    def spread(low, high):
        return np.ldexp(numbers.random(count) * 2 - 1, numbers.integers(low, high, count))

    return np.r_[
        spread(-1070, 1024), spread(-60, 0), spread(0, 11), spread(0, 3), 1 + spread(-50, 0)
    ]


@pytest.mark.parametrize("count", [25, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_a_result_is_within_a_hair_of_half_an_ulp(ours, name, count):
    operands = [samples(0, count)]
    if name in BINARY:
        operands.append(samples(1, count))
        operands = [np.r_[x, np.roll(x, count * i)] for i, x in enumerate(operands)]
    oracle, checked = ORACLES.get(name) or getattr(mpmath, name), 0
    libm = ctypes.CFUNCTYPE(*[ctypes.c_double] * (len(operands) + 1))((name, ctypes.CDLL(None)))
    with mpmath.workprec(160):
        for *given, result in zip(*operands, computed(ours, name, *operands), strict=True):
            theirs = libm(*given)
            if not math.isfinite(theirs) or theirs == 0:
                assert repr(float(result)) == repr(theirs), given
                continue
            error = abs(oracle(*map(mpmath.mpf, given)) - result) / math.ulp(theirs)
            # A subnormal result is rounded twice.
            limit = LIMITS.get(name, 0.51) + (abs(theirs) < sys.float_info.min) * 0.5
            assert error <= limit, given
            checked += 1
    assert checked > count


@pytest.mark.parametrize("name", NAMES)
def test_zeros_infinities_and_nans_are_as_in_c(ours, name):
    rows = list(itertools.product(EDGES, repeat=1 + (name in BINARY)))
    libm = ctypes.CFUNCTYPE(*[ctypes.c_double] * (len(rows[0]) + 1))((name, ctypes.CDLL(None)))
    results = computed(ours, name, *zip(*rows, strict=True)).tolist()
    for row, result in zip(rows, results, strict=True):
        theirs = libm(*row)
        assert repr(result) == repr(theirs) or 0 < abs(result - theirs) < 1e-15 * abs(theirs), row


def test_a_result_that_a_float_can_hold_is_exact(ours):
    whole, exponents = np.arange(1.0, 2000), np.arange(-1074.0, 1024)
    twos = np.ldexp(1.0, exponents.astype(int))
    assert (computed(ours, "pow", whole, whole * 0 + 4) == (whole * whole) * (whole * whole)).all()
    assert (computed(ours, "pow", whole * whole, whole * 0 + 1.5) == whole * whole * whole).all()
    assert (computed(ours, "cbrt", whole * whole * whole) == whole).all()
    assert (computed(ours, "hypot", whole * 3, whole * 4) == whole * 5).all()
    assert (computed(ours, "pow", twos * 0 + 2, exponents) == twos).all()
    assert (computed(ours, "exp2", exponents) == twos).all()
    assert (computed(ours, "log2", twos) == exponents).all()
    tens = [float(f"1e{n}") for n in range(-22, 23)]
    assert computed(ours, "pow", [10] * 45, range(-22, 23)).tolist() == tens
    assert computed(ours, "log10", tens).tolist() == list(range(-22, 23))


def test_the_functions_have_the_bits_that_they_were_released_with(ours):
    x, y = samples(2, 400), samples(3, 400)
    results = [computed(ours, name, *[x, y][: 1 + (name in BINARY)]) for name in sorted(NAMES)]
    assert hashlib.sha256(np.array(results).tobytes()).hexdigest()[:16] == "963fd4b21ce19386"


@pytest.mark.slow
def test_a_script_and_its_child_have_one_result_at_each_cpu_level_and_the_same_errors():
    def run(*launcher, level):
        return json.loads(output_of(*launcher, SCRIPTS / "maths.py", **LEVELS[level]))

    stock, best, least = run(level="best"), *(run(*LAUNCHER, level=level) for level in LEVELS)
    assert best == least
    assert best["hashes"] == best["child"]
    assert best["in turn"] == [64, 2, 8, 64]
    assert best["behaviour"] == stock["behaviour"]
    # Each way really goes to other functions than it did.
    assert [way for way, found in best["hashes"].items() if found == stock["hashes"][way]] == []


ON_A_TARGET = """
import os, sys, types
import isoarch_kernels

def test_maths(golden):
    # These targets have no PyTorch, which the package would import and the functions don't need.
    package = sys.modules["isoarch_kernels.torch"] = types.ModuleType("isoarch_kernels.torch")
    package.__path__ = [os.path.join(isoarch_kernels.__path__[0], "torch")]
    from isoarch_kernels.torch.maths import library
    library.install()
    import maths
    # numpy's own code for its samplers has an fma on some.
    golden.text(repr(maths.hashes() | {"numpy.random": None}).replace(", ", "\\n"))
"""


@pytest.mark.slow
def test_other_architectures_and_debians_python_have_this_machines_bits(workspace, emulation):
    workspace.write("test_maths.py", ON_A_TARGET)
    shutil.copy(SCRIPTS / "maths.py", workspace.root)
    targets = [f"--arch={name}" for name in ("x86_64", "x86_64-debian", "ppc64le", "aarch64")]
    ran = workspace.matrix("--no-goldens", "--no-repeat", "--timeout=2000", *targets)
    assert ran.code == 0, ran.out
    assert "OK: 4 passed" in ran.out
