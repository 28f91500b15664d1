"""Each instruction set converts, reverses and fetches lanes as the reference does."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.runtime import toolchain
from suite.inputs import edges
from tests.engine.support import assert_matches_reference

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "float16", "bfloat16", "float32"]


@pytest.mark.skipif(toolchain.least_cpu() not in toolchain.X86, reason="needs x86_64")
@pytest.mark.parametrize(
    "cpu", [pytest.param("baseline", marks=pytest.mark.slow), "avx2", "avx512"]
)
@pytest.mark.parametrize("wide", [[], ["int64", "float64"]], ids=["narrow", "wide"])
def test_every_width_is_read_and_written_as_the_reference_does(cpu, wide, monkeypatch):
    monkeypatch.setenv("ISOARCH_KERNELS_CPU", cpu)
    rng, dtypes = np.random.default_rng(0), DTYPES + wide
    kinds = rng.choice(edges("float32"), 50), rng.normal(size=51).astype("float32") * 200
    given = ik.jit(lambda x: [ik.cast(x, dtype) for dtype in dtypes], "reference")
    index = rng.integers(101, size=(1, 37))

    def function(given, index):
        # Sharing a mask puts all these in one loop, with one number of lanes.
        mask = given[-1] > 1
        widened = [ik.where(mask, ik.cast(x, dtypes[-1]), given[-1]) for x in given]
        narrowed = [ik.cast(x, to) for x, to in zip(widened, dtypes[::-1], strict=True)]
        rows = given[6].expand(3, 101)[:, ::-1]
        moved = rows + 1, apply("gather", rows, index.expand(3, 37), dim=1)
        return widened, narrowed, moved

    assert_matches_reference(function, given(np.concatenate(kinds)), index)
