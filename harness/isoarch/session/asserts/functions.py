"""Wrapping the libraries' assertions where they are defined, so that any caller is seen."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from isoarch.session.after_import import AfterImport
from isoarch.session.asserts import hooks

_MODULES = (
    "numpy.testing",
    "numpy.ma.testutils",
    "pandas.testing",
    "pandas._testing",
    "torch.testing",
)


def wrap_libraries() -> None:
    actions = {"unittest": _wrap_unittest, "pytest": _wrap_approx, "torch": _follow_dynamo}
    AfterImport(dict.fromkeys(_MODULES, _wrap_module) | actions)


def _assertions(owner: Any) -> list[tuple[str, FunctionType]]:
    members = vars(owner).items()
    return [(n, f) for n, f in members if n.startswith("assert") and isinstance(f, FunctionType)]


def _wrap_module(module: Any) -> None:
    for name, original in _assertions(module):
        wrapper = hooks.wrapped(original, name)
        if wrapper is not original:
            # This is where pickle will look for it.
            wrapper.__module__, wrapper.__qualname__ = module.__name__, name
            setattr(module, name, wrapper)


def _wrap_unittest(unittest: Any) -> None:
    for name, original in _assertions(unittest.TestCase):
        setattr(unittest.TestCase, name, hooks.wrapped(original, name, skip=1))


def _wrap_approx(pytest: Any) -> None:
    def wrap(kind: Any) -> None:
        if original := vars(kind).get("__eq__"):
            kind.__eq__ = hooks.wrapped_approximation(original)
        for child in kind.__subclasses__():
            wrap(child)

    # pytest does not export the base of its approximations.
    wrap([kind for kind in type(pytest.approx(0)).__mro__ if "approx" in kind.__name__.lower()][-1])


def _follow_dynamo(torch: Any) -> None:
    hooks.is_compiling = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
