"""A compiled function never gives a stale answer, or one that numpy would not."""

import dataclasses
import functools
import math
import random
import time
import tracemalloc
import types

import numpy as np
import pytest

import isoarch
import isoarch_kernels as ik
from tests.engine.support import assert_same_bits, reference, run_python

ONE = np.ones(2)
RATE = 1.0


class Scale:
    w = 1.0

    def __call__(self, x):
        return self.forward(x)

    def forward(self, x):
        return x * self.w


class Slotted:
    __slots__ = ("w",)

    def __call__(self, x):
        return x * self.w


@pytest.mark.parametrize("kind", [Scale, Slotted])
def test_a_callable_objects_new_state_is_seen(kind):
    model = kind()
    if kind is Slotted:
        model.w = 1.0
    passed, own = ik.jit(lambda m, x: m(x)), ik.jit(model)
    calls = [lambda: passed(model, ONE), lambda: passed(model.__call__, ONE), lambda: own(ONE)]
    assert [call()[0] for call in calls] == [1, 1, 1]
    model.w = 5
    assert [call()[0] for call in calls] == [5, 5, 5]


def test_new_globals_closures_and_items_are_seen(monkeypatch):
    settings, shift = types.SimpleNamespace(layers=[{"w": 1.0}], step=0), 0.0
    traces = []

    def scaled(x):
        traces.append(1)
        return x * RATE * settings.layers[-1]["w"] + shift

    function = ik.jit(functools.partial(ik.jit(lambda x: scaled(x))))
    answers = [function(ONE)[0]]
    monkeypatch.setitem(globals(), "RATE", 2.0)
    answers.append(function(ONE)[0])
    settings.layers[0]["w"] = 3.0
    answers.append(function(ONE)[0])
    settings.layers.append({"w": 4.0})
    answers.append(function(ONE)[0])
    shift = 0.5
    answers.append(function(ONE)[0])
    settings.step += 1
    answers.append(function(ONE)[0])
    assert (answers, len(traces)) == ([1, 2, 6, 8, 8.5, 8.5], 5)


USES = {
    "itself": lambda x, w: x * w,
    "a view": lambda x, w: x * w[::-1],
    "a small part": lambda x, w: x * w[:1],
    "an element": lambda x, w: x * w[0],
    "through numpy": lambda x, w: x * np.abs(w),
}


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated", "reference"])
@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
@pytest.mark.parametrize("size", [1, 2000])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_captured_array_is_read_as_it_is_at_the_call(use, size, dtype, device):
    w = np.ones(size, dtype)
    function = ik.jit(lambda x: use(x, w), device)
    assert function(ONE[:1])[0] == 1
    w[:] = 5
    assert function(ONE[:1])[0] == 5


DERIVED = {
    "a number": lambda x, w: x * float(w.max()),
    "a branch": lambda x, w: x * 5 if w[7] > 1 else x,
    "a branch, beside itself": lambda x, w: ik.max(x * w) if w[7] > 1 else ik.max(w * x) - 9,
    "a flag, beside itself": lambda x, w: (lambda high: ik.max(x * w) - (0 if high else 9))(
        w[7] > 1
    ),
    "a builtin, beside itself": lambda x, w: ik.max(x * w) * max(1.0, w[7]) / 5,
    "a position, beside itself": lambda x, w: (x * w)[w.argmax()],
    "a count, beside itself": lambda x, w: ik.max((x * w)[: 7 + (w > 1).sum()]),
    "numpy's count, beside itself": lambda x, w: ik.max((x * w)[: 7 + np.greater(w, 1).sum()]),
    "a number, beside itself": lambda x, w: ik.max(x * w) * w.max().item() / 5,
    "math, beside itself": lambda x, w: ik.max(x * w) * math.fsum(w[7:8]) / 5,
    "a scalar, beside itself": lambda x, w: ik.max(x * w) * w.max() / 5,
    "an array, beside itself": lambda x, w: ik.max(x * w * np.abs(w)) / 5,
}


@pytest.mark.parametrize("size", [20_000, 1 << 20])
@pytest.mark.parametrize("use", DERIVED.values(), ids=DERIVED)
def test_what_was_computed_from_a_large_captured_array_follows_it(use, size):
    w = np.ones(size)
    function = ik.jit(lambda x: use(x, w))
    assert function(1.0) <= 1
    w[7] = 5
    assert function(1.0) == 5


def test_an_integer_that_the_kernels_also_read_is_followed_as_a_position():
    w = np.arange(20_000)
    function = ik.jit(lambda x: (x + w)[: w[3]])
    assert len(function(np.int64(0))) == 3
    w[3] = 5
    assert len(function(np.int64(0))) == 5


RNG = np.random.default_rng(0)
RESTLESS = {
    "a generator": lambda x: x + RNG.random(),
    "numpy's own": lambda x: x + np.random.rand(),
    "Python's": lambda x: x + random.random(),
    "a clock": lambda x: x + float(time.perf_counter_ns()),
}


@pytest.mark.parametrize("use", RESTLESS.values(), ids=RESTLESS)
def test_a_clock_or_a_generator_is_read_at_each_call(use):
    function = ik.jit(use, "reference")
    assert function(0.0) != function(0.0)


def test_a_file_is_read_at_each_call(tmp_path):
    path = tmp_path / "scale"
    name = str(path)

    def opened(x):
        with open(name) as file:
            return x * float(file.read())

    uses = [opened, lambda x: x * np.loadtxt(name), lambda x: x * float(path.read_text())]
    functions = [ik.jit(use, "reference") for use in uses]
    for scale in (2, 3):
        path.write_text(str(scale))
        assert [function(1.0) for function in functions] == [scale] * 3


def test_a_weight_that_only_the_kernels_read_may_change_with_no_new_trace():
    w, scale, traces = np.ones(20_000), np.float64(2), []
    function = ik.jit(lambda x: (traces.append(1), ik.max(x * w) * scale)[1])
    function(1.0)
    w[:] = 5
    assert (function(1.0), len(traces)) == (10, 1)


def test_no_answer_depends_on_how_many_signatures_came_between():
    w = np.ones(1)
    function = ik.jit(lambda x, n: x * w, "reference")
    function(ONE, 0)
    w[0] = 5
    before = function(ONE, 0)
    for n in range(300):
        function(ONE, n)
    assert before[0] == function(ONE, 0)[0] == 5


def test_an_array_that_the_function_itself_rewrites_is_read_as_it_was():
    def function(x):
        scratch = np.ones(2000)
        y = x * scratch
        scratch[:] = 3
        return y + scratch

    assert ik.jit(function)(1.0)[0] == 4


def test_a_captured_weight_is_never_copied():
    w = np.ones((1000, 1000))
    function = ik.jit(lambda x: x @ w.T)
    tracemalloc.start()
    try:
        results = [function(np.ones(shape)).max() for shape in [1000, (1, 1000), (3, 1000)]]
        assert tracemalloc.get_traced_memory()[1] < w.nbytes / 2
    finally:
        tracemalloc.stop()
    assert results == [1000] * 3


@pytest.mark.parametrize(("a", "b"), [(1, True), (0.0, -0.0), ((1,), (1.0,))])
def test_keys_that_are_equal_but_not_alike_share_no_trace(a, b):
    function = ik.jit(lambda given: dict(given))
    assert [repr(*function({key: ONE})) for key in (a, b)] == [repr(a), repr(b)]


def test_a_graph_keeps_the_keys_of_its_arguments_and_results():
    def results(first, second):
        return ik.trace(lambda x: {first: x * 2, second: x * 3}, ONE)

    def arguments(first, second):
        return ik.trace(lambda d: d[first] - d[second], {first: ONE, second: ONE})

    def keywords(first, second):
        return ik.trace(lambda **d: d[first] - d[second], **{first: ONE, second: ONE})

    for graph in (results, arguments, keywords):
        assert isoarch.compare(graph("a", 'b"'), graph("a", 'b"')).verdict == "identical"
        assert isoarch.compare(graph("a", "b"), graph("b", "a")).verdict == "different"
    assert list([*ik.steps(lambda x: {"a": -x}, ONE)][-1].result) == ["['a']"]


def test_a_numpy_scalar_keeps_its_dtype_whether_captured_or_passed():
    one = np.float32(1)
    assert_same_bits(ik.jit(lambda: ik.exp(one))(), ik.jit(ik.exp)(one))
    assert_same_bits(ik.jit(lambda: ik.mul(one, 0.1))(), np.array(0.1, "float32"))


def test_integers_are_exact():
    large, ints = 2**53 + 1, np.arange(2)
    assert ik.cast(large, "int64") == ik.jit(lambda: ik.cast(large, "int64"))() == np.int64(large)
    assert ik.jit(lambda x: ik.where(x > 0, x, 2**40))(ints).tolist() == [2**40, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ik.where(x > 0, 2**53 + 1, 0),
        lambda x: (x, np.int64(2**53 + 1)),
        lambda x: ik.scatter_add(x, 0, 2**53 + 1),
        lambda x: ik.pad(x.astype("int32"), 1, 2**40),
    ],
)
def test_an_integer_that_would_lose_digits_is_an_error(function):
    with pytest.raises(ik.DTypeError, match=r".py:\d+: .*(be rounded|not fit)"):
        reference(function, np.arange(2))


def test_fixed_arguments_that_are_equal_but_not_alike_share_no_trace():
    class Tagged(int):
        pass

    first, second = Tagged(1), Tagged(1)
    first.step, second.step = 4, 5
    function = ik.jit(lambda x, fixed: x * fixed.step, "reference")
    given = [range(0, 1, 2), range(0, 1, 3), first, second]
    assert [function(1.0, fixed) for fixed in given] == [2, 3, 4, 5]


def test_a_container_that_a_trace_would_change_is_an_error():
    class Doubling(dict):
        def __getitem__(self, key):
            return 2 * super().__getitem__(key)

    class Scaled(list):
        scale = 1

    scaled = Scaled([ONE])
    scaled.scale = 2
    for given in (Doubling({0: ONE}), scaled):
        with pytest.raises(ik.TraceError, match="would lose its own"):
            reference(lambda x: x[0], given)


def test_a_read_only_array_that_changes_through_a_view_is_uploaded_again():
    w = np.ones(2000)
    view, w.flags.writeable = w[:], False
    function = ik.jit(lambda x: ik.max(x * w), "cuda-simulated")
    assert function(1.0) == 1
    view[:] = 5
    assert function(1.0) == 5


def test_an_operator_in_place_is_seen_through_every_name_as_in_numpy():
    def function(x):
        y, total = x, 0.0
        y += 1
        y **= 2
        first = total = total + x.sum()
        total += 1
        return x, first, total

    given = np.ones(2)
    assert_same_bits(reference(function, given), tuple(map(np.asarray, function(np.ones(2)))))
    assert given.tolist() == [1, 1]


@pytest.mark.parametrize("view", [lambda x: x[:1], lambda x: x.T, lambda x: ik.chunk(x, 2)[0]])
def test_a_value_that_numpy_would_have_changed_through_a_view_is_an_error(view):
    def function(x):
        y = view(x)
        y += 1
        return x

    with pytest.raises(ik.TraceError, match=r"test_state.py:\d+: .*in-place operator"):
        ik.jit(function)(ONE)


def test_an_input_of_no_axes_that_was_changed_in_place_is_an_error():
    def function(x):
        y = x
        y += 1
        return x

    with pytest.raises(ik.TraceError, match="in-place operator"):
        reference(function, np.ones(()))


def test_an_unhashable_callable_is_refused_with_the_line():
    @dataclasses.dataclass
    class Model(Scale):
        w: float

    with pytest.raises(ik.TraceError, match=r"test_state.py:\d+: .*must be hashable"):
        ik.jit(lambda m, x: m(x))(Model(2.0), ONE)


def test_a_function_keeps_its_device_under_grad_vjp_and_jit():
    code = """
        import isoarch_kernels as ik
        f = ik.jit(ik.exp, device="cuda")
        wrapped = ik.grad(f), ik.value_and_grad(lambda x: f(x) * 2), ik.jit(ik.grad(f))
        for call in (*wrapped, lambda x: ik.vjp(f, x)):
            try:
                call(1.0)
            except ik.DeviceError as error:
                print(str(error).startswith("cuda is unavailable"))
        print(ik.jit(f, "reference")(0.0))
    """
    assert run_python(code, CUDA_VISIBLE_DEVICES="").split() == ["True"] * 4 + ["1.0"]


def test_functions_on_two_devices_need_a_choice():
    f, g = ik.jit(ik.exp, "cpu"), ik.jit(ik.exp, "reference")
    with pytest.raises(ik.DeviceError, match="on cpu and reference"):
        ik.grad(lambda x: f(x) + g(x))(1.0)


def update(weights, grad):
    w, m = weights
    m = m * 0.5 + grad
    return w - m, m


@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
def test_results_take_the_memory_of_donated_arguments(device):
    w, m, grad = arrays = [np.arange(50.0) * n for n in (1, 2, 3)]
    wanted = reference(update, (w, m), grad)
    if device != "cpu":
        w, m, grad = (ik.to_device(x, device) for x in arrays)
    results = ik.jit(update, device, donate=0)((w, m), grad)
    assert_same_bits(tuple(map(np.asarray, results)), wanted)
    assert set(map(id, results)) == {id(w), id(m)}


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x.T + y,
        lambda x, y: x @ y,
        lambda x, y: (y + 1, x * 2, ik.sum(x, 0)),
        lambda x, y: ik.cat([x[20:] + 1, x[:20] + 1]),
        lambda x, y: x[ik.arange(40)[::-1]],
        lambda x, y: x + y[::-1],
    ],
)
def test_donation_changes_no_result(function):
    x = np.arange(1600.0).reshape(40, 40)
    wanted, donating = reference(function, x, x), ik.jit(function, donate=0)
    assert_same_bits(donating(x.copy(), x), wanted)
    twice = x.copy()
    assert_same_bits(donating(twice, twice), wanted)
    x.flags.writeable = False
    assert_same_bits(donating(x, x.copy()), wanted)
