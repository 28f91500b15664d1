"""Dataclasses as JSON. The controller reads them back with msgspec, which a target may lack."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any


def to_json(item: Any) -> str:
    """Fields at their default, and fields that do not compare, are left out."""
    return json.dumps(item, default=_as_dict)


def _as_dict(item: Any) -> dict[str, Any]:
    defaults = _defaults(item.__class__)
    return {name: value for name in defaults if (value := getattr(item, name)) != defaults[name]}


@functools.cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(kind)
        if field.compare
    }
