"""Values of two kinds say how they differ."""

import io

import numpy as np

from isoarch.record.values import Check
from tests.harness.cli.test_outputs import under_run


def test_a_truncated_array_says_why_it_is_none_and_shows_its_bytes():
    np.save(file := io.BytesIO(), np.arange(9.0))
    whole, cut = {"x.npy": file.getvalue()}, {"x.npy": file.getvalue()[:-8]}
    for side, pair in (("found", (whole, cut)), ("expected", (cut, whole))):
        found = under_run(*pair, Check())["x.npy"]
        assert not found.passed
        assert found.summary.startswith(f"{side} 192 bytes in place of an array: not a readable")
        assert "NUMPY" in found.detail[0]
