"""Making this run's value into the donor's, with this run's own objects in it."""

from __future__ import annotations

import collections
import contextlib
import marshal
import sys
from collections.abc import Iterator
from typing import Any

from isoarch.session.probes.trees import SPELLED, Tree, attributes, members, tag


class Unknown(Exception):
    """The donor's value holds something that this run has no counterpart of."""


def same(a: Tree, b: Tree) -> bool:
    return a is b or marshal.dumps(a, 2) == marshal.dumps(b, 2)


def mended(own: Any, mine: Tree, theirs: Tree, in_place: bool = False) -> Any:
    """`mine` is the tree of `own`. Lists always change in place, as `os.walk` needs."""
    if same(mine, theirs) and own is not None:
        return own
    if not (kind := tag(theirs)):
        return theirs
    if kind != tag(mine):
        own, mine = None, None
    match kind:
        case "list" | "tuple":
            items = reordered(
                members(own) if mine else [], mine[1] if mine else (), theirs[1], in_place
            )
            return _refilled(own, items, kind)
        case "set" if all(not tag(each) for each in theirs[1]):
            return (type(own) if mine else set)(theirs[1])
        case "dict":
            keys = reordered(list(own) if mine else [], mine[1] if mine else (), theirs[1])
            known = dict(zip(own, mine[2], strict=True)) if mine else {}
            values = [
                mended(own[key], known[key], tree) if key in known else mended(None, None, tree)
                for key, tree in zip(keys, theirs[2], strict=True)
            ]
            own = own if mine else {}
            own.clear()
            for key, value in zip(keys, values, strict=True):
                own[key] = value
            return own
        case "array":
            return _like(own, array_of(theirs), in_place)
        case "spelled":
            return spelled(theirs)
        case "generator" if mine:
            state = _literal(theirs[1])
            if isinstance(state, tuple):
                own.setstate(state)
            else:
                getattr(own, "bit_generator", getattr(own, "_bit_generator", own)).state = state
            return own
        case "object" if mine and mine[1] == theirs[1]:
            return _with_state(own, dict(mine[2]), dict(theirs[2]))
    raise Unknown


def reordered(
    items: list[Any], mine: tuple[Tree, ...], theirs: tuple[Tree, ...], in_place: bool = False
) -> list[Any]:
    """The donor's items. Each is an equal item of ours, or else made from ours at that index."""
    pool = collections.defaultdict(list)
    for item, tree in reversed(list(zip(items, mine, strict=True))):
        pool[marshal.dumps(tree, 2)].append(item)
    found = []
    for at, tree in enumerate(theirs):
        if alike := pool.get(marshal.dumps(tree, 2)):
            found.append(alike.pop())
        elif at < len(items):
            found.append(mended(items[at], mine[at], tree, in_place))
        else:
            found.append(mended(None, None, tree))
    return found


def in_order(original: Any, items: list[Any]) -> Any:
    """A set like `original` that gives its items in this order."""
    base: Any = frozenset if isinstance(original, frozenset) else set

    class Ordered(base):  # type: ignore[misc]
        def __iter__(self) -> Iterator[Any]:
            return iter(items) if len(self) == len(items) else base.__iter__(self)

        def __repr__(self) -> str:
            text = "{" + ", ".join(map(repr, self)) + "}"
            return text if base is set else f"frozenset({text})"

    return Ordered(items)


def array_of(tree: Tree) -> Any:
    numpy, (_, name, shape, data) = sys.modules["numpy"], tree
    if (dtype := _literal(name)) in ("g", "G"):
        parts = numpy.frombuffer(data, "<f8" if dtype == "g" else "<c16").astype(dtype)
        high, middle, low = parts.reshape(3, -1)
        return (high + (middle + low)).reshape(shape)
    found = numpy.frombuffer(data, dtype).reshape(shape)
    return found.astype(found.dtype.newbyteorder("="))


def spelled(tree: Tree) -> Any:
    modules = [sys.modules[name] for name in SPELLED if name in sys.modules]
    names = {name: each for module in modules for name, each in vars(module).items()}
    return eval(tree[1], names | {name: sys.modules.get(name) for name in ("datetime", "zoneinfo")})


def _literal(text: str) -> Any:
    return eval(text, {"__builtins__": {}})


def _refilled(own: Any, items: list[Any], kind: str) -> Any:
    if own is None:
        return tuple(items) if kind == "tuple" else items
    if isinstance(own, tuple):
        return own._make(items) if hasattr(own, "_make") else type(own)(items)
    for _ in range(len(own)):
        own.pop()
    own.extend(items)
    return own


def _like(own: Any, array: Any, in_place: bool) -> Any:
    numpy, kind = sys.modules["numpy"], type(own)
    if own is None or isinstance(own, numpy.generic):
        return array if array.ndim else array[()]
    if isinstance(own, numpy.ndarray):
        if in_place:
            own[...] = array
            return own
        if own.shape != array.shape or own.dtype.newbyteorder("=") != array.dtype:
            return array
        # It may be a view, and the layout decides the order of later sums.
        copy = own.copy(order="K")
        numpy.asarray(copy)[...] = array
        return copy
    if kind.__module__.startswith("pandas"):
        labels = {name: getattr(own, name) for name in ("index", "columns") if hasattr(kind, name)}
        return kind(array, **labels, **({"name": own.name} if own.ndim == 1 else {}))
    if kind.__module__.startswith("jax"):
        return sys.modules["jax.numpy"].asarray(array)
    # A tensor keeps its place in the graph of gradients.
    tensor = sys.modules["torch"].from_numpy(array).to(own.device, own.dtype)
    if own.shape != tensor.shape:
        own.data = tensor
    elif in_place or own._base is None:
        own.data.copy_(tensor)
    else:
        own = own.clone()
        own.data.copy_(tensor)
    return own


def _with_state(own: Any, mine: dict[str, Tree], theirs: dict[str, Tree]) -> Any:
    """Only numbers are put in. Objects that differ in anything else are not the same object."""
    parts = own if isinstance(own, dict) else attributes(own)
    changed = [name for name in theirs if not same(mine.get(name), theirs[name])]
    numeric = (tag(theirs[n]) in ("array", "object") or type(theirs[n]) is float for n in changed)
    if mine.keys() != theirs.keys() or not changed or not all(numeric):
        raise Unknown
    for name in changed:
        value = mended(parts[name], mine[name], theirs[name])
        if isinstance(own, dict):
            own[name] = value
        else:
            with contextlib.suppress(AttributeError):
                object.__setattr__(own, name, value)
    return own
