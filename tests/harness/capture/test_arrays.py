"""Tables, sparse tensors and nested values are captured whole."""

import functools

import numpy as np
import pytest

from isoarch.capture.arrays import capture_array
from isoarch.comparison.values.arrays import Arrays, compare_arrays
from isoarch.record.values import Check


def passes(a, b, **tolerance):
    def arrays(value):
        parts = capture_array(value)
        return Arrays(tuple(part.leaf for part in parts), b"".join(part.data for part in parts))

    return compare_arrays(arrays(a), arrays(b), Check(**tolerance)).passed


TABLES = {
    "columns": lambda pd, k: pd.DataFrame([[1, 2]], columns=list(["ab", "ba"][k])),
    "wide integers": lambda pd, k: pd.DataFrame({"n": [2**60 + k], "x": [0.5]}),
    "index": lambda pd, k: pd.Series([1, 2], index=[k, 1 - k]),
    "name": lambda pd, k: pd.Series([1], name="ab"[k]),
    "levels": lambda pd, k: pd.MultiIndex.from_tuples([("a", k)]),
    "missing": lambda pd, k: pd.Series([0, None if k else 0], dtype="Int64"),
    "strings": lambda pd, k: pd.Series(["a", None if k else "None"]),
    "categories": lambda pd, k: pd.Categorical(["a"], categories=["a", "bc"[k]]),
    "zone": lambda pd, k: pd.Series(pd.to_datetime([0], utc=True)).dt.tz_convert(
        ["UTC", "+01:00"][k]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_captured_whole(name):
    make = functools.partial(TABLES[name], pytest.importorskip("pandas"))
    assert passes(make(0), make(0))
    assert not passes(make(0), make(1))


def test_an_unknown_object_is_more_than_its_array():
    class Wrapper:
        def __init__(self, **fields):
            vars(self).update(fields)

        def __array__(self):
            return np.ones(2)

    assert passes(Wrapper(data=[1, 1]), np.ones(2))
    assert not passes(Wrapper(data=[1, 1], scale=2), Wrapper(data=[1, 1], scale=3))
    with pytest.raises(TypeError, match="would lose its units"):
        capture_array(Wrapper(units="m"))
    with pytest.raises(TypeError, match="by a key of type Wrapper"):
        capture_array({Wrapper(): 1})


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_tensor_keeps_its_layout_and_its_zeros(torch):
    def sparse(value):
        return torch.sparse_coo_tensor([[0]], [value], (2**40,))

    assert passes(sparse(0.0), sparse(0.0))
    assert not passes(sparse(0.0), sparse(-0.0))
    eye = torch.eye(2)
    assert not passes(eye, eye.to_sparse())
    assert not passes(eye.to_sparse_csr(), eye.to_sparse_csc())


@pytest.mark.parametrize("nest", [lambda *v: list(v), lambda *v: v, lambda n, x: [[n, n], [x, x]]])
def test_a_tolerance_never_covers_an_integer(nest):
    assert not passes(nest(1000, 0.5), nest(1001, 0.5), atol=1)
    assert passes(nest(1000, 0.5), nest(1000, 0.75), atol=1)


def test_a_huge_view_is_refused_before_it_is_copied(torch):
    views = np.broadcast_to(1.0, 2**45), torch.ones(1).expand(2**45), range(2**45)
    for view in views:
        with pytest.raises(ValueError, match="larger than the limit of 1 GiB"):
            capture_array({"view": view})
