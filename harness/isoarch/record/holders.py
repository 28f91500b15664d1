"""Finding the arrays inside an object that is no array, such as a layer's dataclass of results."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections import deque
from collections.abc import Iterable, Mapping, Set, ValuesView
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from isoarch.record.arrays import Part, capture_array

_SEQUENCES = (tuple, list, deque, ValuesView)


def parts_inside(holder: Any) -> list[Part]:
    """Every array that it reaches, and the plain numbers in its containers and dataclasses.

    The numbers in any other object are left out: a logger's or a cache's would vary by themselves.
    """
    parts: list[Part] = []
    seen: set[int] = set()
    pending = deque([(holder, True)])
    while pending:
        item, in_record = pending.popleft()
        if isinstance(item, int | float | complex):
            parts += capture_array(item) if in_record else []
        elif hasattr(type(item), "shape") and hasattr(type(item), "dtype"):
            # A meta tensor has no data.
            with contextlib.suppress(TypeError):
                parts += capture_array(item)
        elif id(item) not in seen:
            seen.add(id(item))
            in_record = in_record and _is_record(item)
            pending += ((member, in_record) for member in _members(item))
    return parts


def _is_record(item: Any) -> bool:
    plain = isinstance(item, (*_SEQUENCES, Mapping, Set, SimpleNamespace))
    return plain or dataclasses.is_dataclass(item)


def _members(item: Any) -> Iterable[Any]:
    if isinstance(item, _SEQUENCES):
        return item
    if isinstance(item, Mapping):
        return [item[key] for key in sorted(item, key=repr)]
    if isinstance(item, Set):
        return sorted(item, key=lambda member: [part.data for part in parts_inside(member)])
    if inspect.ismodule(item) or inspect.isclass(item) or inspect.isroutine(item):
        return ()
    slots = {
        name
        for kind in type(item).__mro__
        for name, attribute in vars(kind).items()
        if isinstance(attribute, MemberDescriptorType)
    }
    return [getattr(item, name, None) for name in sorted({*getattr(item, "__dict__", ()), *slots})]
