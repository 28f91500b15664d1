"""Traces and arrays that differ are never called the same."""

import collections
import dataclasses
import functools
import types

import numpy as np
import pytest

from isoarch.capture.arrays import capture_array
from isoarch.capture.tracers import capture_trace
from isoarch.comparison.values.arrays import Arrays, compare_arrays
from isoarch.comparison.values.trace import compare_traces
from isoarch.record.values import Check
from isoarch.store import trace_format
from tests.harness.support.graphs import assert_undecided, captured, verdict


def steps(fn, *args):
    data = "".join(capture_trace(fn, args).lines).encode()
    return trace_format.open_value(types.SimpleNamespace(read=lambda: data, name="trace"))


def assert_traces_differ(make, a, b):
    assert compare_traces(make(a), make(a)).verdict == "identical"
    found = compare_traces(make(a), make(b))
    assert found.verdict == "different"
    return found


@pytest.mark.parametrize("mode", ["foreach", "fused"])
def test_a_trace_sees_what_an_optimiser_writes(torch, mode):
    def make(rate):
        weight = torch.nn.Parameter(torch.ones(3))
        weight.grad = torch.ones(3)
        optimiser = torch.optim.AdamW([weight], lr=rate, **{mode: True})
        return steps(lambda _: optimiser.step(), weight)

    assert f"aten._{mode}" in assert_traces_differ(make, 0.1, 0.2).summary


@pytest.mark.parametrize("form", ["eager", "fx", "export"])
def test_a_trace_sees_running_statistics(torch, form):
    x = torch.arange(6.0).reshape(3, 2)

    def make(momentum):
        module = torch.nn.Sequential(torch.nn.BatchNorm1d(2, momentum=momentum))
        return steps(module if form == "eager" else captured(torch, form, module, x), x)

    assert_traces_differ(make, 0.1, 0.5)


@dataclasses.dataclass
class Out:
    y: object = None
    z: object = None


Pair = collections.namedtuple("Pair", "a b")
RESULTS = {
    "absent": (lambda x: Out(), lambda x: Out(y=x)),
    "field": (lambda x: Out(y=x), lambda x: Out(z=x)),
    "text": (lambda x: Out(x, "mean"), lambda x: Out(x, "sum")),
    "key": (lambda x: {"a": x}, lambda x: {"b": x}),
    "named": (lambda x: Pair(x, x), lambda x: (x, x)),
    "nesting": (lambda x: (x, (x, x)), lambda x: ((x, x), x)),
    "dtype": (lambda x: (x, x.dtype), lambda x: (x, x.double().dtype)),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_trace_sees_all_of_a_result(torch, name):
    assert_traces_differ(lambda fn: steps(fn, torch.ones(2)), *RESULTS[name])


def test_a_trace_of_an_fx_module_sees_its_hooks(torch):
    def make(k):
        module = torch.fx.symbolic_trace(torch.nn.ReLU())
        module.register_forward_hook(lambda module, inputs, result: result * k)
        return steps(module, torch.ones(2))

    assert_traces_differ(make, 2, 3)


def test_fx_code_hides_the_keys_of_its_result(torch):
    class Keyed(torch.nn.Module):
        def forward(self, x):
            return {"a": x + 1}

    module = torch.export.export(Keyed(), (torch.ones(2),)).module(check_guards=False)
    assert_undecided(module.code)
    assert verdict(module, module) == "identical"


def test_a_trace_of_jax_sees_keys_and_what_is_left_in_a_ref(jax):
    x = jax.numpy.ones(2)
    assert_traces_differ(lambda key: steps(lambda x: {key: x}, x), "a", "b")
    assert_traces_differ(
        lambda k: steps(lambda r: jax.ref.addupdate(r, 0, k), jax.new_ref(x)), 1.0, 2.0
    )


def test_a_trace_whose_result_cannot_be_read_is_undecided(torch):
    trace = steps(lambda x: (row for row in x), torch.ones(2))
    assert compare_traces(trace, trace).verdict == "undecided"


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
