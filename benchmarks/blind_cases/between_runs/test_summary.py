import numpy as np


def test_weights_summary(golden):
    golden.text(str(np.arange(1, 5) / 7))


def test_short_form():
    """Not a case itself: it leaves numpy's print options changed."""
    np.set_printoptions(precision=2)
    assert str(np.array([1 / 3])) == "[0.33]"
