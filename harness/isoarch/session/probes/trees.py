"""Live values as trees of plain tuples, which are equal on any two machines if the values are.

A number or a text stands for itself, and anything else is a tuple that starts with a tag. None of
the project's code is run to make one.
"""

from __future__ import annotations

import collections
import functools
import marshal
import os
import sys
from _blake2 import blake2b
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

Tree = Any
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
SPELLED = frozenset({"datetime", "decimal", "fractions", "uuid", "pathlib", "pathlib._local"})
"""The modules whose values can be made again from their `repr`."""
BIRTHS: dict[int, int] = {}
"""By address, the order in which the project's objects were made. It tells equal ones apart."""
_MOST_PARTS, _DEEPEST, _LARGEST_ARRAY = 200_000, 8, 32 << 20
_WRAPS_AN_ARRAY = ("pandas.", "jax")


class TooLarge(Exception):
    pass


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=8).digest()


def tag(tree: Tree) -> str:
    return str(tree[0]) if type(tree) is tuple else ""


class Encoder:
    """For one value, or for the inputs of one event."""

    def __init__(self, is_own: Callable[[str], bool], between_targets: bool, given: bool) -> None:
        self._is_own, self._between_targets, self._given = is_own, between_targets, given
        self.work = 1
        self.hides = False
        """Whether some part has state that the tree lacks."""

    def tree(self, value: Any, depth: int = 0) -> Tree:
        kind = type(value)
        if kind is str or kind is bytes:
            self.work += len(value) >> 9
            # Each target has its own folders, and its own Python.
            if self._between_targets and value[:1] == "/":
                return ("path", value.rpartition("/")[2])
        if kind in SCALARS:
            return value
        if depth > _DEEPEST:
            self.hides = True
            return ("object", "", ())
        if issubclass(kind, (list, tuple, collections.deque)) and kind.__name__ != "stat_result":
            return ("tuple" if issubclass(kind, tuple) else "list", self.items(value, depth))
        if issubclass(kind, (set, frozenset)):
            return ("set", tuple(sorted(self.items(value, depth), key=_bytes)))
        if issubclass(kind, dict) and not (dict.get(value, "__builtins__") and depth):
            parts = (self.items(list(each(value)), depth) for each in (dict.keys, dict.values))
            return ("dict", *parts)
        return self._other(value, kind, depth)

    def items(self, values: Any, depth: int = 0) -> tuple[Tree, ...]:
        items = members(values)
        self._spend(len(items))
        trees = [self.tree(each, depth + 1) for each in items]
        twins = collections.defaultdict(list)
        for at, tree in enumerate(trees):
            if tag(tree) == "object" and id(items[at]) in BIRTHS:
                twins[tree].append(at)
        for places in twins.values():
            births = sorted({BIRTHS[id(items[at])] for at in places})
            ranks = {birth: rank for rank, birth in enumerate(births)}
            for at in places if len(births) > 1 else ():
                trees[at] += (ranks[BIRTHS[id(items[at])]],)
        return tuple(trees)

    def _spend(self, parts: int) -> None:
        self.work += parts
        if parts > _MOST_PARTS or self.work > 4 * _MOST_PARTS:
            raise TooLarge

    def _other(self, value: Any, kind: type, depth: int) -> Tree:
        module = str(kind.__module__)
        if (array := as_array(value)) is not None:
            return self._array(array, depth)
        if module in SPELLED:
            if self._between_targets and module.startswith("pathlib"):
                return ("path", getattr(value, "name", ""))
            return ("spelled", repr(value))
        if kind is bytearray or module == "array" or kind is range:
            return ("list", self.items(list(value[: _MOST_PARTS + 1]), depth))
        if module.startswith(("random", "numpy.random")) or value is os.environ:
            # Its state is where a difference comes from, so it is no input.
            state = None if self._given else state_of(value)
            return ("object", kind.__name__, ()) if state is None else ("generator", repr(state))
        self.hides |= not (callable(value) or module.startswith("numpy"))
        if self._is_own(module) or not _is_third_party(module):
            return self._label(value, 2)
        found = ((name, self._state(each, depth)) for name, each in attributes(value).items())
        return ("object", kind.__name__, tuple(pair for pair in found if pair[1] is not None))

    def _state(self, value: Any, depth: int) -> Tree:
        """The numbers in a library's object, such as a layer's weights."""
        kind = type(value)
        self._spend(1)
        if kind is float or as_array(value) is not None:
            return self.tree(value, depth + 1)
        if depth > 3:
            return None
        if kind in (dict, collections.OrderedDict) and len(value) < 64:
            named = ((k, self._state(v, depth + 1)) for k, v in value.items() if type(k) is str)
            parts = tuple(pair for pair in named if pair[1] is not None)
            return ("object", "dict", parts) if parts else None
        is_layer = str(kind.__module__).startswith("torch.nn.")
        return self._other(value, kind, depth + 1) if is_layer else None

    def _label(self, value: Any, levels: int) -> Tree:
        """Enough to know an object again in another run. Its lists may have another order there."""
        kind = type(value)
        self._spend(1)
        if kind is int:
            # A larger one may be an address or a hash.
            return value if abs(value) < 1 << 24 else 0
        if kind in (str, bool, bytes):
            return self.tree(value[:200] if kind is not bool else value)
        if issubclass(kind, (type, FunctionType, BuiltinFunctionType, ModuleType)):
            # numpy's types have other names on other machines.
            is_numpys = getattr(value, "__module__", "") == "numpy"
            return ("object", "" if is_numpys else value.__name__, ())
        if kind is tuple and levels:
            return ("tuple", tuple(self._label(each, levels - 1) for each in value[:8]))
        named: Iterable[tuple[str, Any]] = ()
        if kind.__name__ == "DirEntry":
            named = [("name", value.name)]
        elif kind.__name__ == "Future":
            return ("object", "Future", (("result", self.tree(value._result, _DEEPEST - 2)),))
        elif levels and self._is_own(str(kind.__module__)):
            named = sorted(attributes(value).items())[:24]
        parts = ((name, self._label(each, levels - 1)) for name, each in named)
        name = "" if kind.__module__.startswith("numpy") else kind.__name__
        return ("object", name, tuple(parts))

    def _array(self, array: Any, depth: int) -> Tree:
        numpy, dtype = sys.modules["numpy"], array.dtype
        if dtype.hasobject:
            return ("objects", array.shape, self.items(array.ravel().tolist(), depth))
        self.work += 8 + (array.nbytes >> 9)
        name = dtype.newbyteorder("<").descr if dtype.names else dtype.newbyteorder("<").str
        if dtype.char in "gG":
            # Machines lay it out differently, but it is always the sum of three doubles.
            name, parts = dtype.char, []
            with numpy.errstate(all="ignore"):
                for _ in range(3):
                    parts.append(array.astype("<f8" if name == "g" else "<c16"))
                    array = numpy.where(numpy.isfinite(parts[-1]), array - parts[-1], 0)
            plain = numpy.stack(parts)
            shape = plain.shape[1:]
        else:
            plain, shape = array.astype(dtype.newbyteorder("<"), order="C", copy=False), array.shape
        if plain.nbytes > _LARGEST_ARRAY:
            return ("large", digest(plain.reshape(-1).view("u1")))
        return ("array", repr(name), shape, plain.tobytes())


def members(values: Any) -> list[Any]:
    """Without a subclass's own `__iter__`."""
    for base in (list, tuple, set, frozenset, collections.deque):
        if issubclass(type(values), base):
            return list(base.__iter__(values))
    return list(values)


def as_array(value: Any) -> Any:
    """The numbers of an array, a numpy scalar, a tensor or a table. Otherwise None."""
    kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
    if not hasattr(numpy, "asarray") or numpy is None:
        return None
    if issubclass(kind, (numpy.ndarray, numpy.generic)):
        return numpy.asarray(value)
    if issubclass(kind, getattr(torch, "Tensor", ())):
        plain = value.detach().cpu()
        return (plain.float() if "bfloat" in str(plain.dtype) else plain).resolve_conj().numpy()
    wraps = f"{kind.__module__}.".startswith(_WRAPS_AN_ARRAY) and hasattr(kind, "__array__")
    return numpy.asarray(value) if wraps else None


def state_of(value: Any) -> Any:
    """That of a random generator, as plain data. Otherwise None."""
    kind = type(value)
    if kind.__module__ == "random" and kind.__name__ == "Random":
        return value.getstate()
    if not str(kind.__module__).startswith("numpy.random"):
        return None
    holder = getattr(value, "bit_generator", getattr(value, "_bit_generator", value))
    return _plain(holder.state) if hasattr(holder, "random_raw") else None


def attributes(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in _slots(type(value)):  # type: ignore[arg-type]
        try:
            each = object.__getattribute__(value, name)
        except AttributeError:
            continue
        found |= each if name == "__dict__" else {name: each}
    return found


@functools.lru_cache(4096)
def _slots(kind: type) -> tuple[str, ...]:
    slots = (item for base in kind.__mro__ for item in vars(base).items())
    return ("__dict__", *(name for name, each in slots if type(each) is MemberDescriptorType))


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _plain(each) for name, each in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _is_third_party(module: str) -> bool:
    top = module.partition(".")[0]
    return top not in sys.stdlib_module_names and top not in ("numpy", "_pytest", "isoarch")


def _bytes(tree: Tree) -> bytes:
    return marshal.dumps(tree, 2)
