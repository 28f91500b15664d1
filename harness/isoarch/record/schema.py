"""Dataclasses to JSON and back. Reading checks every type, since a recording is untrusted."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def to_json(item: Any) -> Any:
    """Plain JSON data. Fields at their default, and fields that do not compare, are left out."""
    if isinstance(item, tuple | list):
        return [to_json(element) for element in item]
    if dataclasses.is_dataclass(item):
        pairs = (
            (field, getattr(item, field.name))
            for field in _stored_fields(typing.cast(Any, type(item)))
        )
        return {field.name: to_json(value) for field, value in pairs if value != field.default}
    return item


def from_json(kind: type[T], data: Any) -> T:
    """Build a `kind` from JSON data, or raise ValueError."""
    return typing.cast(T, _decoder(typing.cast(Any, kind))(data))


@functools.cache
def _stored_fields(kind: Any) -> tuple[dataclasses.Field[Any], ...]:
    return tuple(field for field in dataclasses.fields(kind) if field.compare)


def _expect(data: Any, *kinds: type) -> Any:
    if type(data) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, found {type(data).__name__}")
    return data


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        present = _decoder(arguments[0])
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        element = _decoder(arguments[0])
        return lambda data: tuple(map(element, _expect(data, list)))
    if origin is dict:
        entry = _decoder(arguments[1])
        return lambda data: {key: entry(value) for key, value in _expect(data, dict).items()}
    if dataclasses.is_dataclass(kind):
        return _dataclass_decoder(kind)
    if issubclass(kind, enum.Enum):
        return lambda data: kind(_expect(data, str))
    if kind is float:
        return lambda data: float(_expect(data, float, int))
    return lambda data: _expect(data, kind)


def _dataclass_decoder(kind: Any) -> Callable[[Any], Any]:
    hints = typing.get_type_hints(kind)
    fields = {field.name: _decoder(hints[field.name]) for field in _stored_fields(kind)}

    def decode(data: Any) -> Any:
        values = {}
        for name, value in _expect(data, dict).items():
            if name not in fields:
                raise ValueError(f"unknown field {name!r}")
            try:
                values[name] = fields[name](value)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"{name}: {error}") from None
        try:
            return kind(**values)
        except TypeError:
            raise ValueError(f"a field is missing from {sorted(values)}") from None

    return decode
