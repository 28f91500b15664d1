"""Skipping the side of a `select` that no element takes changes no bit."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.codegen.branches import WORTH_SKIPPING, Branch, branched
from isoarch_kernels.core.dtypes import FLOAT32
from isoarch_kernels.core.scalar import Assembler, select
from isoarch_kernels.primitives import special
from suite.inputs import edges
from tests.engine.support import assert_matches_reference, assert_same_bits


def costly(x, factor):
    for _ in range(WORTH_SKIPPING // 8):
        x = factor / (x + 1)
    return x


def test_only_what_one_side_alone_needs_is_skipped():
    assembler = Assembler()
    x = assembler.load(0, FLOAT32)
    own, returned = costly(assembler.load(1, FLOAT32), 2), costly(x, 3)
    program = assembler.finish(select(x < 0, own, returned), returned)
    (branch,) = (item for item in branched(program) if isinstance(item, Branch))
    assert (branch.when, branch.value) == (True, own.number)
    assert {program.instructions[n].opcode for n in branch.body} == {"add", "div"}


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nested_sides_that_one_element_takes_match_the_reference(device, dtype):
    def function(x):
        inner = ik.where(x < -5, costly(x, 2), x)
        return ik.where(x > 0, costly(x, 3), costly(inner, 4))

    # Each row has one odd element, in another lane.
    x = np.concatenate([1 - 9 * np.eye(70), 9 * np.eye(70) - 8, -1 - 9 * np.eye(70)])
    x = np.concatenate([x.ravel().astype(dtype), edges(dtype)])
    assert_matches_reference(function, x, device=device)


@pytest.mark.parametrize("every", [4099, pytest.param(1, marks=pytest.mark.slow)])
def test_the_quick_sine_and_cosine_have_the_bits_of_the_long_ones(every, monkeypatch):
    """Of every float32 that may take the short formula. Both work on the magnitude."""
    size, end = 1 << 16, int(np.float32(2 * special.QUICK_LIMIT).view(np.uint32))
    offsets = np.arange(size, dtype=np.uint32) * np.uint32(every)
    quick, long = ik.jit(lambda x: (ik.sin(x), ik.cos(x))), ik.jit(lambda y: (ik.sin(y), ik.cos(y)))
    quick(offsets.view(np.float32))
    monkeypatch.setattr(special, "_quick_sine", special._sine)
    for start in range(0, end, size * every):
        x = (offsets + np.uint32(start)).view(np.float32)
        assert_same_bits(quick(x), long(x))
