"""Finding the arrays inside an object that is no array, such as a layer's dataclass of results."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections import deque
from collections.abc import Iterable, Mapping, Set, ValuesView
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from isoarch.capture.arrays import Part, capture_array

_NUMBERS = (int, float, complex)
_SEQUENCES = (tuple, list, deque, ValuesView)


def parts_inside(holder: Any) -> list[Part]:
    """Every array that it reaches, and the plain numbers in its containers and dataclasses.

    The numbers in any other object are left out: a logger's or a cache's would vary by themselves.
    """
    parts: list[Part] = []
    # Each object is kept, so that its id is never another's.
    seen: dict[int, Any] = {}
    pending = deque([(holder, True)])
    while pending:
        item, in_record = pending.popleft()
        if isinstance(item, _NUMBERS):
            parts += capture_array(item) if in_record else []
        elif _is_array(item):
            # A meta tensor has no data.
            with contextlib.suppress(TypeError):
                parts += capture_array(item)
        elif id(item) not in seen:
            seen[id(item)] = item
            in_record = in_record and _is_record(item)
            pending += ((member, in_record) for member in _members(item))
    return parts


def _is_array(item: Any) -> bool:
    return hasattr(type(item), "shape") and hasattr(type(item), "dtype")


def _is_record(item: Any) -> bool:
    plain = isinstance(item, (*_SEQUENCES, Mapping, Set, SimpleNamespace))
    return plain or dataclasses.is_dataclass(item)


def _members(item: Any) -> Iterable[Any]:
    if isinstance(item, _SEQUENCES):
        return item
    if isinstance(item, Mapping):
        return [item[key] for key in sorted(item, key=repr)]
    if isinstance(item, Set):
        # A set has no order, and only numbers and arrays can be given one.
        sortable = (each for each in item if isinstance(each, _NUMBERS) or _is_array(each))
        return sorted(sortable, key=lambda each: [part.data for part in parts_inside(each)])
    if inspect.ismodule(item) or inspect.isclass(item) or inspect.isroutine(item):
        return ()
    slots = {
        name
        for kind in type(item).__mro__
        for name, attribute in vars(kind).items()
        if isinstance(attribute, MemberDescriptorType)
    }
    return [getattr(item, name, None) for name in sorted({*getattr(item, "__dict__", ()), *slots})]
