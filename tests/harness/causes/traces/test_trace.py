import dataclasses
import functools
import hashlib
import inspect
import logging
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from isoarch.capture.trace import place
from isoarch.causes.between_targets.sides import Difference
from isoarch.causes.changes import Comparer, Subject
from isoarch.errors import InputError
from isoarch.judge.matching import compare
from isoarch.judge.values import Judge, as_golden
from isoarch.project import Project
from isoarch.record.values import Check
from isoarch.session.golden import Golden, close
from isoarch.store import envelope, trace_format
from isoarch.store.goldens import Store, parse_golden
from isoarch.store.names import Key

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
NUDGED = np.nextafter(X, np.float32(2))


def traced(fn, *args):
    golden = Golden()
    golden.trace(fn, *args)
    (value,), _ = close(golden)
    return dataclasses.replace(value, sha256=hashlib.sha256(value.data).hexdigest())


def finding(a, b):
    return compare(as_golden(a), b)


def line_of(fn, text):
    lines, start = inspect.getsourcelines(fn)
    return f"test_trace.py:{start + next(i for i, line in enumerate(lines) if text in line)}"


def assert_starts_at(found, operation, place):
    assert not found.passed
    assert found.evidence.operation == operation
    assert found.evidence.source.endswith(place)
    assert "first operation whose inputs agree" in found.summary


def engine_function(scale):
    import isoarch_kernels as ik

    def fn(x):
        y = ik.exp(x)
        z = y @ np.full((4, 4), 0.5, np.float32)
        return ik.sum(ik.tanh(z * scale))

    return fn


def test_engine_trace_names_the_first_operation_that_diverges(monkeypatch):
    from isoarch_kernels.reference import interpreter

    fn = engine_function(0.1)
    before, evaluate = traced(fn, X), interpreter._evaluate
    assert finding(before, traced(fn, X)).passed

    def other_matmul(node, *rest):
        result = evaluate(node, *rest)
        return np.nextafter(result, np.float32(9)) if node.primitive.name == "matmul" else result

    monkeypatch.setattr(interpreter, "_evaluate", other_matmul)
    assert_starts_at(finding(before, traced(fn, X)), "matmul", line_of(fn, "@"))


def test_compiled_engine_function_is_checked_as_a_whole_too():
    import isoarch_kernels as ik

    steps = trace_format.open_value(traced(ik.jit(ik.grad(engine_function(0.1)), "reference"), X))
    assert steps[-1].operation == "compiled"
    assert steps[-1].type == "float32[3, 4]"


def test_a_line_of_an_installed_package_is_named_from_the_package():
    assert place("/env/lib/python3.11/site-packages/models/gpt.py", 7) == "models/gpt.py:7"


def test_other_argument_is_not_blamed_on_an_operation():
    fn = engine_function(0.1)
    assert "an argument differs" in finding(traced(fn, X), traced(fn, NUDGED)).summary
    assert not finding(
        traced(lambda a, b: a + b, X, NUDGED), traced(lambda a, b: b + a, NUDGED, X)
    ).passed


def jax_function(jax, scale):
    def step(carry, row):
        carry = jax.numpy.tanh(carry + row)
        return carry * scale, carry

    def fn(x):
        last, rows = jax.lax.scan(step, x[0], jax.nn.relu(x), reverse=True)
        grown = jax.lax.while_loop(lambda v: v.sum() < 50, lambda v: v + 7, last)
        return jax.lax.cond(grown[0] > 0, jax.numpy.sin, jax.numpy.cos, rows)

    return fn, step


def test_jax_trace_looks_inside_jit_and_loops():
    jax = pytest.importorskip("jax")
    (fn, step), (other, _) = jax_function(jax, 0.5), jax_function(jax, 0.5000001)
    found = finding(traced(jax.jit(fn), X), traced(jax.jit(other), X))
    assert_starts_at(found, "mul", line_of(step, "scale"))


def test_jaxpr_is_evaluated_as_jax_evaluates_it():
    jax = pytest.importorskip("jax")
    fn, _ = jax_function(jax, 0.5)
    steps = trace_format.open_value(traced(jax.make_jaxpr(fn)(X), X))
    with jax.disable_jit():
        expected, _ = trace_format.open_value(traced(lambda x: x, fn(jax.numpy.asarray(X))))
    assert (steps[-2].operation, steps[-2].digest) == ("sin", expected.digest)


def test_jax_functions_with_static_arguments_and_refs_are_traced():
    jax = pytest.importorskip("jax")

    def bumped(x, n):
        ref = jax.new_ref(x)
        ref[0] += n
        return ref[...]

    power = jax.jit(lambda x, n: x**n, static_argnums=1)
    x = jax.numpy.asarray(X)
    for fn in (power, lambda x, n: x.reshape(n, -1), bumped):
        assert finding(traced(fn, x, 2), traced(fn, x, 2)).passed
        assert not finding(traced(fn, x, 2), traced(fn, x, 3)).passed


def test_jax_random_keys_are_traced():
    jax = pytest.importorskip("jax")
    runs = [traced(lambda key: jax.random.uniform(key), jax.random.key(n)) for n in (0, 0, 1)]
    assert finding(runs[0], runs[1]).passed
    assert not finding(runs[0], runs[2]).passed


def torch_module(torch, scale):
    class Model(torch.nn.Module):
        def forward(self, x):
            left, right = torch.sigmoid(x).chunk(2, 1)
            left = left * scale
            return torch.tanh(left + right).reshape(x.size(0), -1)

    return Model()


@pytest.mark.parametrize("form", ["eager", "fx", "export"])
def test_torch_trace_names_the_operation_and_its_line(form):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X)

    def capture(scale):
        module = torch_module(torch, scale)
        if form == "export":
            return traced(torch.export.export(module, (x,)), x)
        if form == "fx":
            tracer = torch.fx.Tracer()
            tracer.record_stack_traces = True
            module = torch.fx.GraphModule(module, tracer.trace(module))
        return traced(module, x)

    assert finding(capture(0.5), capture(0.5)).passed
    operation = {"eager": "aten.mul", "fx": "mul", "export": "mul.Tensor"}[form]
    place = line_of(torch_module(torch, 0).forward, "scale")
    assert_starts_at(finding(capture(0.5), capture(0.5000001)), operation, place)


@dataclasses.dataclass
class Output:
    y: object
    extra: object = None


class Slotted:
    __slots__ = ("_y",)

    def __init__(self, y):
        self._y = y


HOLDERS = {
    "dict": lambda y: {"y": y, "dtype": y.dtype},
    "namespace": lambda y: SimpleNamespace(y=y, spec=y.to("meta")),
    "dataclass": lambda y: Output(y, logging.getLogger("model")),
    "number": lambda y: Output(y.sum().item() + y[0, 0].item()),
    "in a tuple": lambda y: (1, [Output(y)]),
    "slots": Slotted,
    "deque": lambda y: deque([y]),
    "set": lambda y: {y, -y},
    "deep": lambda y: functools.reduce(lambda inner, _: Output(inner), range(30), y),
}


def layer_trace(hold, scale):
    """One step, of which only the result is seen."""
    torch = pytest.importorskip("torch")

    def layer(x):
        return hold(x * scale)

    graph = torch.fx.Graph()
    graph.output(graph.call_function(layer, (graph.placeholder("x"),)))
    return traced(torch.fx.GraphModule(torch.nn.Module(), graph), torch.from_numpy(X))


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_array_inside_an_object_is_part_of_the_trace(holder):
    first = layer_trace(HOLDERS[holder], 2)
    logging.getLogger(f"unrelated to {holder}")
    assert layer_trace(HOLDERS[holder], 2).data == first.data
    assert finding(first, layer_trace(HOLDERS[holder], 3)).evidence.operation == "layer"


@pytest.mark.parametrize("holder", ["dataclass", "in a tuple"])
def test_a_golden_without_the_contents_of_objects_says_to_accept_again(holder):
    now = layer_trace(HOLDERS[holder], 2)
    found = finding(dataclasses.replace(now, data=now.data.replace(b"<whole>", b"")), now)
    assert not found.passed
    assert "accept it again" in found.detail[-1]


def test_unwritten_memory_does_not_reach_a_digest():
    torch = pytest.importorskip("torch")
    runs = []
    for fill in range(4):
        torch.full((3, 4), float(fill))
        runs.append(traced(lambda x: torch.empty_like(x).copy_(x), torch.from_numpy(X)))
    assert all(finding(runs[0], run).passed for run in runs)


def test_other_operations_are_not_called_a_rounding_difference():
    import isoarch_kernels as ik

    found = finding(traced(lambda x: ik.exp(x), X), traced(lambda x: ik.exp(x) + x, X))
    assert not found.passed
    assert found.summary.startswith("other operations run, starting with add at")


def test_independent_operations_may_run_in_any_order_but_not_return_in_any():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X)

    def backwards(x, scale):
        second = x * scale
        return x.exp(), second

    before = traced(lambda x: (x.exp(), x * 0.5), x)
    assert finding(before, traced(backwards, x, 0.5)).passed
    assert finding(before, traced(backwards, x, 0.6)).evidence.operation == "aten.mul"
    assert not finding(before, traced(lambda x: backwards(x, 0.5)[::-1], x)).passed


def test_golden_reads_back_without_source_lines_and_damage_names_its_line():
    value = traced(engine_function(0.1), X)
    body = b"".join(trace_format.write(trace_format.open_value(value)))
    stored = envelope.header("trace", Key("t", "trace"), None) + body
    assert b"test_trace.py" not in stored
    assert compare(parse_golden(stored.replace(b"\n", b"\r\n"), "g"), value).passed
    with pytest.raises(InputError, match="g:6"):
        parse_golden(stored.replace(b"%1 =", b"%9 ="), "g")


def test_what_cannot_be_traced_is_refused():
    with pytest.raises(TypeError, match="can't trace this str"):
        traced("graph")


def test_an_experiment_on_a_trace_is_judged_where_the_trace_starts_to_differ(tmp_path):
    torch = pytest.importorskip("torch")

    def trace(x=X, first=2.0, second=3.0):
        return traced(lambda x: x * first + second, torch.from_numpy(x))

    home, away = object(), object()
    comparer = Comparer(Judge(Store(Project(tmp_path))), None)
    values = trace(), trace(first=2.5, second=3.5)
    difference = Difference(Subject("t", "trace"), home, away, values, Check(), comparer)
    assert difference.start_mended(home, trace(first=2.5)) == "aten.mul"
    assert difference.start_mended(away, trace(second=9.0)) == "aten.mul"
    assert difference.start_mended(home, trace(first=9.0)) is None
    assert difference.start_mended(home, trace(second=3.5)) is None
    assert difference.start_moved(home, trace(first=9.0))
    assert not difference.start_moved(home, trace(second=9.0))
    assert not difference.start_moved(home, trace(NUDGED))
