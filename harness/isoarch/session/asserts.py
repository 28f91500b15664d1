"""The pytest plugin behind `--asserts`. It is named with `-p`, so it loads before any conftest.

Each numeric assertion is wrapped: its operands are kept, and then it runs as it would have.
"""

from __future__ import annotations

import functools
import os
import random
import sys
import threading
import zlib
from collections.abc import Callable, Generator
from types import FrameType, ModuleType
from typing import Any

import pytest

from isoarch.session.after_import import AfterImport
from isoarch.session.operands import Operands

_ASSERTIONS = {
    "numpy.testing": (
        "assert_allclose",
        "assert_almost_equal",
        "assert_approx_equal",
        "assert_array_almost_equal",
        "assert_array_almost_equal_nulp",
        "assert_array_equal",
        "assert_array_less",
        "assert_array_max_ulp",
        "assert_equal",
    ),
    "numpy.ma.testutils": ("assert_almost_equal", "assert_array_almost_equal", "assert_equal"),
    "pandas.testing": ("assert_frame_equal", "assert_series_equal", "assert_extension_array_equal"),
    "torch.testing": ("assert_close", "assert_allclose"),
}
_PREDICATES = {
    "numpy": ("allclose", "isclose", "array_equal"),
    "torch": ("allclose", "isclose", "equal"),
    "jax.numpy": ("allclose",),
    "cupy": ("allclose",),
    "math": ("isclose",),
}
"""Libraries use these for their own ends, so only a call in a test's own code counts."""
_OPERAND_NAMES = (
    ("actual", "x", "a", "first", "input", "left"),
    ("desired", "expected", "y", "b", "second", "other", "right"),
)


class _Recorder:
    def __init__(self) -> None:
        self.operands = Operands()
        self.root = os.getcwd()
        self.test_file = ""
        self.seed = 0
        self.inside: set[int] = set()
        """The threads that are in an assertion, which may be made of others."""
        self.main_thread = threading.main_thread().ident
        self._places: dict[tuple[str, str], tuple[str, bool] | None] = {}

    def note(self, frame: FrameType | None, actual: object, desired: object, direct: bool) -> None:
        """Keep the operands under the nearest line of the project's own."""
        if not self.test_file or threading.get_ident() != self.main_thread:
            return
        while frame:
            if own := self.own(frame.f_code.co_filename):
                if own[1] or not direct:
                    self.operands.add(f"{own[0]}:{frame.f_lineno}", actual, desired)
                return
            frame = None if direct else frame.f_back

    def own(self, file: str) -> tuple[str, bool] | None:
        """The name of a file of the project's, and whether it is among the tests."""
        key = (file, self.test_file)
        if key not in self._places:
            name = os.path.relpath(file, self.root)
            installed = "-packages/" in name or name.startswith("..") or file.startswith("<")
            if os.path.dirname(file) == os.path.dirname(self.test_file) and installed:
                name, installed = name.rpartition("-packages/")[2], False
            ours = file.startswith(os.path.dirname(os.path.dirname(__file__)) + os.sep)
            is_test = file == self.test_file or "test" in name.lower()
            self._places[key] = None if installed or ours else (name, is_test)
        return self._places[key]

    def reseed(self, key: str) -> None:
        self.set_seed(zlib.crc32(ascii(key).encode()))

    def set_seed(self, seed: int) -> None:
        self.seed = seed
        random.seed(seed)
        for name, apply in _GENERATORS.items():
            if name in sys.modules:
                apply(sys.modules[name])


_RECORDER = _Recorder()


def _seed_torch(torch: Any) -> None:
    torch.default_generator.manual_seed(_RECORDER.seed)
    if torch.version.cuda or torch.version.hip:
        torch.cuda.manual_seed_all(_RECORDER.seed)


_GENERATORS: dict[str, Callable[[Any], None]] = {
    "numpy.random": lambda module: module.seed(_RECORDER.seed),
    "torch": _seed_torch,
}


def _wrapped(original: Any, *, direct: bool = False, skip: int = 0) -> Any:
    """`skip` counts the arguments before the operands, such as `self`."""

    @functools.wraps(original, updated=())
    def wrapper(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if _is_compiling() or (thread := threading.get_ident()) in _RECORDER.inside:
            return original(*args, **options)
        _RECORDER.inside.add(thread)
        try:
            operands = args[skip : skip + 2]
            for names in _OPERAND_NAMES[len(operands) :]:
                operands += (next((options[name] for name in names if name in options), None),)
            _RECORDER.note(sys._getframe(1), operands[0], operands[1], direct)
            return original(*args, **options)
        finally:
            _RECORDER.inside.remove(thread)

    return wrapper


def _is_compiling() -> bool:
    compiler = sys.modules.get("torch.compiler")
    return bool(compiler and getattr(compiler, "is_compiling", bool)())


def _wrap_for_tests(module: ModuleType, names: tuple[str, ...]) -> None:
    """Only a test's own code gets the wrappers: libraries and compilers know these by identity."""
    namespace = vars(module)
    originals = {name: namespace.pop(name) for name in names if name in namespace}
    wrappers = {name: _wrapped(original, direct=True) for name, original in originals.items()}
    look_up, listed = namespace.get("__getattr__"), namespace.get("__dir__", namespace.keys)

    def attribute(name: str) -> Any:
        if name in originals:
            own = _RECORDER.own(sys._getframe(1).f_code.co_filename)
            return (wrappers if own and own[1] else originals)[name]
        if look_up:
            return look_up(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    namespace |= {"__getattr__": attribute, "__dir__": lambda: sorted({*listed(), *originals})}


def _wrap_module(module: ModuleType) -> None:
    name = module.__name__
    for each in _ASSERTIONS.get(name, ()):
        if hasattr(module, each):
            setattr(module, each, _wrapped(getattr(module, each)))
    if name in _PREDICATES:
        _wrap_for_tests(module, _PREDICATES[name])
    if name == "torch":
        module.Tensor.allclose = _wrapped(module.Tensor.allclose, direct=True)
    if name == "unittest":
        case = module.TestCase
        for each in ("assertAlmostEqual", "assertNotAlmostEqual"):
            setattr(case, each, _wrapped(getattr(case, each), skip=1))
    if name in _GENERATORS:
        _GENERATORS[name](module)


def _wrap_approx() -> None:
    def wrap(kind: Any) -> None:
        if original := vars(kind).get("__eq__"):

            def equals(self: Any, actual: object) -> Any:
                __tracebackhide__ = True
                if (thread := threading.get_ident()) in _RECORDER.inside:
                    return original(self, actual)
                _RECORDER.inside.add(thread)
                try:
                    # pytest compares again to explain a failure, and that must not count.
                    caller = sys._getframe(1)
                    if not caller.f_globals.get("__name__", "").startswith("_pytest.assertion"):
                        _RECORDER.note(caller, actual, self.expected, direct=False)
                    return original(self, actual)
                finally:
                    _RECORDER.inside.remove(thread)

            kind.__eq__ = equals
        for child in kind.__subclasses__():
            wrap(child)

    # pytest does not export the base of its approximations.
    wrap([kind for kind in type(pytest.approx(0)).__mro__ if "approx" in kind.__name__.lower()][-1])


def pytest_addoption() -> None:
    # The first hook that a plugin gets, and so before a conftest can import any of these.
    names = {*_ASSERTIONS, *_PREDICATES, *_GENERATORS, "unittest"}
    _RECORDER.reseed("")
    AfterImport(dict.fromkeys(names, _wrap_module))
    _wrap_approx()


def pytest_sessionstart(session: pytest.Session) -> None:
    _RECORDER.root = str(session.config.rootpath)
    if worker := session.config.pluginmanager.get_plugin("isoarch-worker"):
        worker.more_values = _RECORDER.operands.take


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, pytest.File):
        _RECORDER.reseed(collector.nodeid)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    _RECORDER.operands.take()
    _RECORDER.test_file = str(item.path)
    _RECORDER.reseed(item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    """A wider fixture is set up for whichever test comes first, and must owe nothing to that."""
    if fixturedef.scope == "function":
        return (yield)
    seed, file = _RECORDER.seed, _RECORDER.test_file
    _RECORDER.test_file = ""
    _RECORDER.reseed(f"{fixturedef.argname} {getattr(request, 'param_index', 0)}")
    try:
        return (yield)
    finally:
        _RECORDER.test_file = file
        _RECORDER.set_seed(seed)
