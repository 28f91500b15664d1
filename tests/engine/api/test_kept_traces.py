"""`jit` keeps a trace when it knows that to be safe, and only then."""

import abc
import array
import collections
import contextvars
import dataclasses
import enum
import functools
import itertools
import logging
import math
import os
import random
import re
import sys
import threading
import types
import typing

import numpy as np
import pytest

import isoarch_kernels as ik
from suite import models

LOG = logging.getLogger(__name__)
ZERO = np.zeros(())


def answers(function, count=3):
    jitted = ik.jit(function, "reference")
    return [float(jitted(ZERO)) for _ in range(count)]


def counters():
    """Functions that add one more at each call than at the last."""
    count, stream = itertools.count(), (n for n in range(99))
    table, queue = {"next": iter(range(99))}, list(range(99, 0, -1))
    box, held, log, cell = types.SimpleNamespace(n=0), np.zeros(1), [], [0]
    method, n, m, tally = itertools.count().__next__, 0, 0, {"n": 0}

    def rebinds(x):
        nonlocal n
        n += 1
        return x + n

    def rebinds_for_another(x):
        nonlocal m
        m += 1
        return reads_m(x)

    def reads_m(x):
        return x + m

    def sets_for_another(x):
        box.n += 1
        return reads_box(x)

    def reads_box(x):
        return x + box.n

    def writes_an_item(x):
        cell[0] += 1
        return x + cell[0]

    def writes_a_key(x):
        tally["n"] += 1
        return x + tally["n"]

    def writes_an_array(x):
        held[0] += 1
        return x + held[0]

    def length():
        return len(log)

    class Ticket:
        numbers = itertools.count()

        def __init__(self):
            self.number = next(self.numbers)

    class Lazy:
        def __call__(self, x):
            self.n = getattr(self, "n", 0) + 1
            return x + self.n

    @functools.cache
    def shared():
        return itertools.count()

    class Names:
        def keys(self):
            return [str(next(count))]

        def __getitem__(self, name):
            return None

    def on_itself(x):
        on_itself.n = getattr(on_itself, "n", 0) + 1
        return x + on_itself.n

    default = itertools.count()
    return {
        "next": lambda x: x + next(count),
        "a generator": lambda x: x + next(stream),
        "a default": lambda x, numbers=default: x + next(numbers),
        "in a dict": lambda x: x + next(table["next"]),
        "a bound method": lambda x: x + method(),
        "pop": lambda x: x + queue.pop(),
        "append": lambda x: (log.append(1), x + length())[1],
        "a constructor": lambda x: x + Ticket().number,
        "a new attribute": Lazy(),
        "a method that Python calls": lambda x: x + int(*dict(Names())),
        "behind a cache": lambda x: x + next(shared()),
        **{f.__name__: f for f in (rebinds, rebinds_for_another, sets_for_another)},
        **{f.__name__: f for f in (writes_an_item, writes_a_key, writes_an_array, on_itself)},
    }


@pytest.mark.parametrize("name", counters())
def test_a_function_that_counts_gives_what_python_gives(name):
    plain = counters()[name]
    assert answers(counters()[name], 4) == [float(plain(ZERO)) for _ in range(4)]


def imports_random(x):
    import random

    return x + random.random()


def imports_from_numpy(x):
    from numpy.random import rand

    return x + rand()


@pytest.mark.parametrize(
    "function",
    [
        imports_random,
        imports_from_numpy,
        lambda x: x + __import__("random").random(),
        lambda x: x + sys.modules["random"].random(),
        lambda x: x + eval("np.random.rand()"),
        lambda x, name="random": x + getattr(np, name).rand(),
        lambda x: x + globals()["np"].random.rand(),
        lambda x: x + int.from_bytes(os.urandom(6)),
    ],
)
def test_chance_is_drawn_afresh_however_it_is_reached(function):
    assert len(set(answers(function))) == 3


def test_pytorchs_generator_and_tensors_are_read_afresh():
    torch = pytest.importorskip("torch")
    assert len(set(answers(lambda x: x + torch.rand(()).item()))) == 3
    w = torch.zeros(3)
    function = ik.jit(lambda x: x + float(w[0]), "reference")
    assert [function(ZERO), w.add_(1)[0], function(ZERO)] == [0, 1, 1]


def settings(monkeypatch):
    """Ways to read a number, each with a way to set it."""
    variable, local = contextvars.ContextVar("v"), threading.local()
    buffer, objects, big = array.array("d", [0]), np.zeros(1, object), np.ones(2000)
    on_device = ik.to_device(np.zeros(1), "cuda-simulated")
    overwrite = ik.jit(lambda old, new: old * 0 + new, "cuda-simulated", donate=0)

    class Base:
        value = 0

    class Derived(Base):
        pass

    cached = functools.lru_cache(4)(lambda: {"value": 0})
    return {
        "a context variable": (variable.get, variable.set),
        "a thread's own": (lambda: local.value, lambda n: setattr(local, "value", n)),
        "the environment": (
            lambda: int(os.environ["SCALE"]),
            lambda n: monkeypatch.setenv("SCALE", str(n)),
        ),
        "a buffer": (lambda: buffer[0], lambda n: buffer.__setitem__(0, n)),
        "an array of objects": (lambda: objects[0][0], lambda n: objects.__setitem__(0, [n])),
        "a new override": (lambda: Derived.value, lambda n: n > 1 and setattr(Derived, "value", n)),
        "a cached result": (lambda: cached()["value"], lambda n: cached().update(value=n)),
        "a device's array": (
            lambda: on_device.numpy()[0],
            lambda n: overwrite(on_device, ik.to_device(np.full(1, n * 1.0), "cuda-simulated")),
        ),
        "an exponent": (
            lambda: ik.max(ik.detach(big) * 0 + 2) ** big[0],
            lambda n: big.fill(n),
        ),
    }


@pytest.mark.parametrize("name", settings(None))
def test_a_setting_is_read_as_it_is_at_the_call(name, monkeypatch):
    read, write = settings(monkeypatch)[name]
    function = ik.jit(lambda x: x + read(), "reference")
    for n in (1, 1, 1, 2, 3):
        write(n)
        assert function(ZERO) == ik.jit(lambda x: x + read(), "reference")(ZERO)


def changes_in_place():
    """Functions, each with a change after which it gives another result."""

    class Layer:
        def __init__(self):
            self.scale = 1.0

        def __call__(self, x):
            return x + self.scale

        def keys(self):
            return ["a"]

        def __getitem__(self, name):
            return 0

    class Other(Layer):
        def __call__(self, x):
            return x - self.scale

    class Derived(Layer):
        pass

    def helper(x, a=1.0, *, b=1.0):
        return x + a + b

    def setting(*args):
        return functools.partial(setattr, *args)

    layer, derived, big, space = Layer(), Derived(), np.ones((2, 1000), "float32"), {}
    template, table, rescale = "{0.scale}".format, {"a": 1, "b": 2}, setting(layer, "scale", 2)
    return {
        "__call__": (layer, setting(Layer, "__call__", Other.__call__)),
        "__init__": (lambda x: Layer()(x), setting(Layer, "__init__", lambda y: fill(y, 2))),
        "keys": (lambda x: x + len(dict(layer)), setting(Layer, "keys", lambda _: "ab")),
        "__class__": (layer, setting(layer, "__class__", Other)),
        "__bases__": (derived, setting(Derived, "__bases__", (Other,))),
        "__dict__": (layer, setting(layer, "__dict__", {"scale": 2})),
        "__code__": (helper, setting(helper, "__code__", (lambda x, a, *, b: x - a).__code__)),
        "__defaults__": (lambda x: helper(x), setting(helper, "__defaults__", (2,))),
        "__kwdefaults__": (lambda x: helper(x), lambda: helper.__kwdefaults__.update(b=2)),
        "shape": (lambda x: ik.sum(big, 0)[0], setting(big, "shape", (1000, 2))),
        "dtype": (lambda x: ik.max(ik.cast(big, "float64")), setting(big, "dtype", "int32")),
        "format": (lambda x: x + float("{0.scale}".format(layer)), rescale),  # noqa: UP030, UP032
        "a bound format": (lambda x: x + float(template(layer)), rescale),
        "a built-in": (eval("lambda x: x + round(2.4)", space), lambda: space.update(round=abs)),
        "an item": (lambda x: x + table["a"] + table["b"], lambda: table.update(a=2)),
    }


def fill(layer, scale):
    layer.scale = scale


@pytest.mark.parametrize("name", changes_in_place())
def test_a_change_in_place_costs_one_new_trace(name, traces):
    function, change = changes_in_place()[name]
    jitted = ik.jit(function, "reference")
    before = jitted(ZERO), jitted(ZERO)
    change()
    after = jitted(ZERO), jitted(ZERO)
    assert len(traces) == 2
    assert before[1] != after[0] == ik.jit(function, "reference")(ZERO)


@pytest.mark.parametrize("now", [lambda: np.datetime64("now"), lambda: np.array("now", "M8[s]")])
def test_numpys_clock_is_read_at_every_call(now, traces):
    answers(lambda x: x + int(now().astype("int64")))
    assert len(traces) == 3


def test_the_methods_of_an_arguments_own_class_are_followed():
    scale = 1.0

    class Weights(typing.NamedTuple):
        w: object

        def scaled(self):
            return self.w * scale

    function = ik.jit(lambda weights: weights.scaled(), "reference")
    assert function(Weights(1.0)) == 1
    scale = 2.0
    assert function(Weights(1.0)) == 2


def test_a_large_captured_array_that_changes_after_its_use_is_an_error():
    w = np.zeros(2000)

    def function(x):
        y = x + w
        w[:] += 1
        return y

    with pytest.raises(ik.TraceError, match="changes a large array after using it"):
        ik.jit(function, "reference")(ZERO)


class Activation(enum.Enum):
    TANH = "tanh"


@dataclasses.dataclass(frozen=True)
class Config:
    depth: int = 2
    activation: Activation = Activation.TANH


class Module(abc.ABC):
    def __call__(self, x):
        return self.forward(x)

    @abc.abstractmethod
    def forward(self, x): ...


class Linear(Module):
    def __init__(self):
        self.w = np.random.default_rng(0).normal(size=(40, 40))

    def forward(self, x):
        return x @ self.w


class Network(Linear):
    def __init__(self):
        super().__init__()
        self.config, self.layers = Config(), collections.OrderedDict(a=Linear(), b=Linear())

    @property
    def scale(self):
        return 1 / math.sqrt(self.config.depth)

    def forward(self, x):
        for name, layer in self.layers.items():
            assert isinstance(layer, Linear), f"{type(self).__name__} has {name}"
            x = getattr(ik, self.config.activation.value)(layer(x))
        return super().forward(x) * self.scale


def imports_math(x):
    import math

    return x * math.pi


def logs(x):
    LOG.debug("the shape is %s", x.shape)
    return x


def for_either_library(library, x, training=False):
    if library is random:
        return x * random.random()
    if training:
        x = x * np.random.rand()
    return library.exp(x)


def annotates(x):
    def inner(y: typing.Optional[int] = None, z: list[int] = ()):  # noqa: UP045
        return x

    return inner()


SETTINGS = {"scale": 2, "rng": np.random.default_rng(0)}
Pair = collections.namedtuple("Pair", "first second")
ORDINARY = {
    "os.sep": lambda x: x * len(os.sep),
    "numpy": lambda x: ik.where(np.tril(np.ones((40, 40), bool)), x, np.finfo(np.float32).min),
    "a named tuple": lambda x: Pair(x, x)._replace(first=-x).first,
    "a gradient": ik.grad(lambda x: ik.sum(functools.reduce(ik.add, [x, x]))),
    "a saved program": ik.Program(ik.trace(ik.exp, np.ones((40, 40)))),
    "a dataclass": lambda x: x * dataclasses.replace(Config(), depth=3).depth,
    "a layer": Linear(),
    "a generator that it leaves alone": functools.partial(
        lambda held, x: x * held.scale, types.SimpleNamespace(scale=2, rng=itertools.count())
    ),
    "a network": Network(),
    "chance on a path that is not taken": functools.partial(for_either_library, ik),
    "an import": imports_math,
    "a log": logs,
    "sys": lambda x: print(end="", file=sys.stderr) or x[: sys.maxsize] + sys.float_info.epsilon,
    "annotations": annotates,
    "a pattern": lambda x: x * len(re.match("re", "RELU", re.IGNORECASE).group()),
    "a generator beside the item that it reads": lambda x: x * SETTINGS["scale"],
}


@pytest.fixture
def traces(monkeypatch):
    found = []
    record = ik.api.forms.record
    monkeypatch.setattr(
        ik.api.forms, "record", lambda *args, **kwargs: found.append(1) or record(*args, **kwargs)
    )
    return found


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_function_is_traced_once(name, traces):
    function = ik.jit(ORDINARY[name], "reference")
    for _ in range(3):
        function(np.ones((40, 40)))
    assert len(traces) == 1


def test_the_suites_models_are_traced_once(traces):
    calls = [(models.training_step, models.training_problem())]
    for model in models.MODELS.values():
        calls.append((model.backward, (model.inputs("float32"), model.output_grads("float32"))))
    for function, args in calls:
        traces.clear()
        jitted = ik.jit(function, "reference")
        jitted(*args), jitted(*args)
        assert len(traces) == 1, function


def test_counting_the_traces_causes_none():
    count, box, items, log = 0, types.SimpleNamespace(n=0), {"n": 0}, []

    def function(x):
        nonlocal count
        count += 1
        box.n += 1
        items["n"] += 1
        log.append(x.shape)
        return x

    answers(function)
    assert [count, box.n, items["n"], len(log)] == [1] * 4


def test_a_table_that_fills_at_the_first_call_is_then_kept(traces):
    mask = functools.lru_cache(8)(lambda n: np.tri(n))
    function = ik.jit(lambda x: x * mask(len(x)), "reference")
    for size in (2, 3) * 4:
        traces.clear()
        function(np.ones(size))
    assert not traces


def test_the_reason_for_tracing_at_every_call_is_logged_once(caplog):
    def ticking(x, numbers=itertools.count()):  # noqa: B008
        return x + next(numbers)

    answers(ticking, 5)
    (message,) = caplog.messages
    assert message.startswith("ticking is traced at every call")
    assert "itertools.count" in message


@pytest.mark.parametrize("hooks", [["trace"], ["profile"], ["trace", "profile"]])
def test_a_debugger_or_profiler_keeps_its_hook_and_hides_nothing(hooks):
    def hook(*_):
        return None

    before = {name: getattr(sys, f"get{name}")() for name in hooks}
    try:
        for name in hooks:
            getattr(sys, f"set{name}")(hook)
        assert answers(counters()["next"]) == [0, 1, 2]
        assert all(getattr(sys, f"get{name}")() is hook for name in hooks)
    finally:
        for name, old in before.items():
            getattr(sys, f"set{name}")(old)
