import os

import numpy as np
import pytest

IS_TWO = os.environ["WHO"] == "two"
LAST_BIT = 1 + 2.0**-52 * IS_TWO


@pytest.fixture(scope="module")
def x():
    values = np.arange(1.0, 5.0)
    assert values.sum() > 1
    return values


def test_lines(x):
    np.testing.assert_allclose(x * LAST_BIT, x * LAST_BIT)
    np.testing.assert_allclose(x * (1 + 2e-8 * IS_TWO), x)
    np.testing.assert_array_equal([np.nan if IS_TWO else -np.nan], [np.nan])
    count = 1 + IS_TWO
    assert count > 0
