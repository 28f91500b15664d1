"""Arguments and results may be nested tuples, lists and dicts of arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """The leaves in order, and the structure that `unflatten` puts them back in."""
    found: list[Any] = []

    def walk(item: Any) -> Hashable:
        if isinstance(item, dict):
            return dict, tuple(item), tuple(map(walk, item.values()))
        if isinstance(item, tuple | list):
            return type(item), (), tuple(map(walk, item))
        if item is None:
            return ()
        found.append(item)
        return None

    return found, walk(tree)


def unflatten(structure: Hashable, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if not structure:
        return None
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
