import numpy as np
from heatmap import darkest_share


def test_most_cells_are_not_dark():
    rows = np.array([[1.0, 4, 9, 16], [5, 5, 5, 5], [2, 3, 5, 7], [8, 6, 3, 0]])
    share = darkest_share(rows)
    assert share < 0.6
