"""Arguments and results may be nested tuples, lists and dicts of arrays."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import ShapeError, TraceError

_SEQUENCES = (tuple, list)


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """The leaves in order, and the structure that `unflatten` puts them back in."""
    found: list[Any] = []
    return found, _walk(tree, found)


def _walk(item: Any, found: list[Any]) -> Hashable:
    """A leaf is None, None is (), and a container is its type, its keys and its children."""
    if isinstance(item, _SEQUENCES):
        if type(item) not in _SEQUENCES and getattr(item, "__dict__", None):
            _refuse(item, "attributes")
        return type(item), (), tuple([_walk(child, found) for child in item])
    if isinstance(item, dict):
        if type(item) is not dict and _reads_its_own_way(type(item)):
            _refuse(item, "methods")
        return (
            dict,
            tuple(map(_exactly, item)),
            tuple([_walk(child, found) for child in item.values()]),
        )
    if item is None:
        return ()
    found.append(item)
    return None


@functools.lru_cache(256)
def _reads_its_own_way(kind: type) -> bool:
    own = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "collections")]
    harmless = {"__doc__", "__init__", "__new__", "__repr__", "__str__", "__hash__", "__setattr__"}
    return any((vars(base).keys() & dir(dict)) - harmless for base in own)


def _refuse(item: Any, what: str) -> None:
    cause = f"a {type(item).__name__} would lose its own {what}. Use a plain tuple, list or dict."
    raise located(TraceError(cause), "jit")


def _exactly(key: Any) -> Any:
    """The key, and what tells it from an equal one: 1 from True, and 0.0 from -0.0."""
    return key, type(key), None if type(key) is str else repr(key)


def keys(structure: Hashable) -> dict[int, str]:
    """The path to each leaf that is found by a name, such as "[0]['bias']", by its number."""
    return {i: path for i, (path, is_named) in enumerate(_paths(structure, "", False)) if is_named}


def _paths(structure: Any, path: str, is_named: bool) -> Iterator[tuple[str, bool]]:
    if structure is None:
        yield path, is_named
    elif structure:
        kind, names, children = structure
        fields = getattr(kind, "_fields", ())
        for i, child in enumerate(children):
            step = f"[{names[i][0]!r}]" if names else f".{fields[i]}" if fields else f"[{i}]"
            yield from _paths(child, path + step, is_named or bool(names or fields))


def of_tuple(length: int) -> Hashable:
    """The structure of a plain tuple of leaves."""
    return tuple, (), (None,) * length


def unflatten(structure: Hashable, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if not structure:
        return None
    kind, keys, children = structure
    items = [next(leaves) if child is None else _build(child, leaves) for child in children]
    if kind is dict:
        return {key[0]: item for key, item in zip(keys, items, strict=True)}
    is_named = kind not in _SEQUENCES and hasattr(kind, "_fields")
    return kind(*items) if is_named else kind(items)


def ordered_like(tree: Any, model: Any) -> Any:
    """The tree, with each dict's keys in the order of its counterpart, so that leaves pair up."""
    if isinstance(tree, dict) and isinstance(model, dict):
        needed = {key for key in model if flatten(model[key])[0]}
        if not needed <= tree.keys() <= model.keys():
            raise ShapeError(f"the keys {list(tree)} are not the result's, {list(model)}")
        return {key: ordered_like(tree[key], model[key]) for key in model if key in tree}
    if isinstance(tree, _SEQUENCES) and isinstance(model, _SEQUENCES) and len(tree) == len(model):
        return list(map(ordered_like, tree, model))
    return tree
