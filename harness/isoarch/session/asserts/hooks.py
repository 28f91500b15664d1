"""What rewritten code calls. It knows this module as `__isoarch__`."""

from __future__ import annotations

import functools
import re
import sys
from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any, TypeVar

from isoarch.record.tolerances import ACTUAL, BOUND, DESIRED
from isoarch.session.asserts import measuring
from isoarch.session.asserts.contents import EVERYTHING, NUMBERS, OBJECTS, is_approximation
from isoarch.session.asserts.formulas import formula_of
from isoarch.session.asserts.journal import JOURNAL
from isoarch.session.asserts.nodes import NAME
from isoarch.session.asserts.places import PLACES
from isoarch.session.asserts.shares import FAR, Formula

T = TypeVar("T")
TRUTH_TESTS = ("assert_", "assertTrue", "assertFalse")
"""They are handed only the answer, so their argument is read as a plain `assert` is."""
_OF_EVENTS = re.compile(r"_(raise[sd]?|warn(s|ings?)?)(_|$)|^assert(_no)?_(logs|gc_cycles)$")
"""Assertions that have no operands. Both patterns match whole words of a name in snake case."""
_NOT_OF_EQUALITY = re.compile(
    r"assert(_|_in|.*with|_(true|false|is|isinstance|not|regexp?|less|greater|any)(_.*)?)$"
)
"""These check only a part of a text. The rest may hold a time or a random name."""
_ONE_SIDED = {measuring.less: ((ACTUAL,), (DESIRED,)), measuring.greater: ((DESIRED,), (ACTUAL,))}
"""The `Roles` of an error and its bound, which are not expected to be near each other."""
_rewritten: set[str] = set()
"""The lines of plain assertions."""
_of_addresses: set[str] = set()
"""The lines that hand an `id` or a `hash` to an assertion."""
_of_errors: set[str] = set()
"""The lines that hand an error and its bound to an assertion such as `assertLess`."""
_held: dict[tuple[int, str, str], Any] = {}
"""By the thread, the comparison and the operand: values that are waiting for `gauge`."""
is_compiling: Callable[[], bool] = bool
"""True while `torch.compile` reads this code, which must then find nothing to do."""


def begin(place: str) -> None:
    if not is_compiling():
        JOURNAL.begin(place)


def keep(value: T, place: str, role: str, depth: int) -> T:
    if not is_compiling():
        JOURNAL.keep(place, role, value, depth)
    return value


def below(error: Any, place: str, bound: Any, roles: Any) -> Any:
    """The left side of `error < bound`, where the bound is a literal or a name."""
    if not is_compiling():
        if (
            issubclass(type(error), float)
            and type(bound) is float
            and error >= 0
            and 0 < bound < 1e300
        ):
            share = float(error) / bound
            share = share if share < FAR else FAR
            JOURNAL.read(place, roles, (share, ((BOUND, bound),), 0.0, bound, False))
        else:
            JOURNAL.gauge(place, roles, measuring.below, error, bound)
    return error


def hold(value: T, site: str, key: str) -> T:
    if not is_compiling():
        _held[get_ident(), site, key] = value
    return value


def gauge(last: T, place: str, site: str, form: str, keys: tuple[str, ...], roles: Any) -> T:
    if not is_compiling():
        thread = get_ident()
        held = {key: _held.pop((thread, site, key), None) for key in keys[:-1]}
        JOURNAL.gauge(place, roles, measuring.PLAIN[form], held | {keys[-1]: last})
    return last


class Importing:
    """The context that a rewritten module's top-level statements run in."""

    def __init__(self, file: str, *lines: Iterable[int]) -> None:
        self._file = file
        for known, numbers in zip((_rewritten, _of_addresses, _of_errors), lines, strict=True):
            known.update(f"{file}:{line}" for line in numbers)

    def __enter__(self) -> None:
        self._before = JOURNAL.enter(import_of(self._file))

    def __exit__(self, *ending: object) -> None:
        JOURNAL.leave(self._before)


def import_of(file: str) -> str:
    return f"the import of {file}"


def assertion(function: Any, name: str, place: str) -> Any:
    """What to call in place of a function that is named like an assertion."""
    if is_compiling():
        return function
    inner = getattr(function, "__func__", function)
    code = getattr(inner, "__code__", None)
    if isinstance(function, type) or not callable(function) or code is _WRAPPER:
        return function
    if isinstance(code, CodeType) and PLACES.name(code.co_filename):
        # If a project's helper has assertions of its own, those are recorded instead.
        return function if NAME in code.co_names else _planted(function, OBJECTS, place)
    return _planted(function, _depth_of(name), place)


def predicate(function: Any, place: str) -> Any:
    """What to call in place of a function such as `allclose`, whose answer a test may use later."""
    if is_compiling():
        return function
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, ModuleType | type)
    formula = formula_of(function)
    return _planted(function, OBJECTS, place, (owner,) if is_method else (), formula)


def _planted(
    function: Any,
    depth: int | None,
    place: str,
    bound: tuple[Any, ...] = (),
    formula: Formula | None = None,
) -> Any:
    def planted(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        _note(place, depth, bound + args, options, formula)
        if not formula:
            JOURNAL.borrow(place)
        return function(*args, **options)

    return planted


def wrapped(original: Any, name: str, *, skip: int = 0) -> Any:
    """A library's assertion, for all who call it. `skip` is 1 for a method."""
    if getattr(original, "__code__", None) is _WRAPPER:
        return original
    wrapper = _wrapper(original, _depth_of(name), skip, in_plain=name not in TRUTH_TESTS)
    return functools.wraps(original)(wrapper)


def wrapped_approximation(original: Any) -> Any:
    return _wrapper(original, OBJECTS, 0, in_plain=False, swapped=True)


@functools.cache
def _depth_of(name: str) -> int | None:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if _OF_EVENTS.search(name):
        return None
    return NUMBERS if _NOT_OF_EQUALITY.match(name) else EVERYTHING


def _wrapper(
    original: Any, depth: int | None, skip: int, *, in_plain: bool = True, swapped: bool = False
) -> Any:
    """`in_plain` is false where a plain assertion that calls it has kept its operands already."""
    name = getattr(original, "__name__", "")
    lists, bounding = name == "assertCountEqual", measuring.BOUNDS.get(name)
    formula = measuring.equality if swapped else formula_of(original)

    def wrapper(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if lists:
            # It would list them itself, and an iterator can be read only once.
            args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        if not is_compiling():
            at = place_of(sys._getframe(1))
            if at and (in_plain or at not in _rewritten):
                how = bounding if bounding and at in _of_errors else formula
                _note(at, depth, args[::-1] if swapped else args[skip:], options, how)
        return original(*args, **options)

    return wrapper


_WRAPPER = _wrapper(None, None, 0).__code__


def place_of(frame: FrameType | None) -> str:
    """The project's nearest line on the stack. Empty inside another assertion function."""
    while frame:
        code = frame.f_code
        if name := PLACES.name(code.co_filename):
            return f"{name}:{frame.f_lineno}"
        # pytest compares again to explain a failure.
        if code is _WRAPPER or "/_pytest/assertion/" in code.co_filename:
            return ""
        frame = frame.f_back
    return JOURNAL.test


def _note(
    place: str,
    depth: int | None,
    args: tuple[Any, ...],
    options: dict[str, Any],
    formula: Formula | None,
) -> None:
    JOURNAL.begin(place)
    if depth is None or place in _of_addresses:
        return
    operands, others = measuring.split(args, options)
    for role, value in operands.items():
        JOURNAL.keep(place, role, value, depth)
    if depth == EVERYTHING and not formula and any(map(is_approximation, args[:2])):
        formula = measuring.equality
    if formula:
        roles = _ONE_SIDED.get(formula, ())
        JOURNAL.gauge(place, roles, formula, *operands.values(), *args[2:], **others)
        return
    # What follows two operands is mostly a tolerance or a message, but may be a third operand.
    for number, value in enumerate(args[2:], 3):
        JOURNAL.keep(place, f"argument {number}", value, NUMBERS)
    for name, value in others.items() if len(operands) < 2 else ():
        JOURNAL.keep(place, name, value, NUMBERS)
