"""A trace sees all that a function returns and writes."""

import collections
import dataclasses
import types

import pytest

from isoarch.capture.tracers import capture_trace
from isoarch.comparison.values.trace import compare_traces
from isoarch.store import trace_format
from tests.harness.support.graphs import captured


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


def test_a_trace_of_jax_sees_keys_and_what_is_left_in_a_ref(jax):
    x = jax.numpy.ones(2)
    assert_traces_differ(lambda key: steps(lambda x: {key: x}, x), "a", "b")
    assert_traces_differ(
        lambda k: steps(lambda r: jax.ref.addupdate(r, 0, k), jax.new_ref(x)), 1.0, 2.0
    )


def test_a_trace_whose_result_cannot_be_read_is_undecided(torch):
    trace = steps(lambda x: (row for row in x), torch.ones(2))
    assert compare_traces(trace, trace).verdict == "undecided"
