"""Reading the numbers and the text in an object of any type."""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
import re
import struct
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from isoarch.capture.arrays import capture_array
from isoarch.capture.elements import from_numbers
from isoarch.capture.frames import pandas_parts
from isoarch.session.asserts.places import PLACES
from isoarch.session.asserts.scrub import scrubbed

NUMBERS, OBJECTS, EVERYTHING = range(3)
"""How much of an operand counts. NUMBERS: numbers and arrays, also in containers and dataclasses.
OBJECTS: also bytes, and the numbers in any object that defines equality. EVERYTHING: also text."""
_MANY = 10_000
pack_float, pack_int = struct.Struct("<d").pack, struct.Struct("<q").pack
_CACHE = re.compile(r"_.*(cache|hash(_?(code|value))?$)")
"""A private attribute that is filled in lazily. `_hashes` or `_hash_table` may be the contents."""
_NUMERIC = re.compile(r"bool|u?int|b?float|complex|datetime|timedelta")


class Uncaptured(Exception):
    """An object of this type holds numbers that can't be read."""


class Flat:
    """An operand's numbers, end to end by their type, and an outline of where each belongs."""

    def __init__(self, limit: int = sys.maxsize) -> None:
        self.streams: dict[tuple[str, int], bytearray] = {}
        self.outline: list[str] = []
        self.shape: tuple[int, ...] = ()
        self.has_text = self.on_device = False
        self._limit, self._opened = limit, 0
        """How many containers it may open, and how many it has."""
        self._open: dict[int, tuple[int, Any]] = {}
        """Those that are not opened again, since one may hold itself. Each has its number."""

    def add(self, value: Any, depth: int) -> None:
        reader_of(type(value))(self, value, depth)

    def numbers(self, dtype: str, size: int, shape: tuple[int, ...], data: bytes) -> None:
        if size:
            self.streams.setdefault((dtype, size), bytearray()).extend(data)
        self.outline.append(f"{dtype}{shape}" if shape else dtype)
        self.shape = shape

    def text(self, text: str, counts: bool) -> None:
        self.has_text |= counts
        self.outline.append(f"{len(text)}:{text}" if counts else "")

    def each(self, owner: Any, items: Iterable[Any], depth: int, *, ordered: bool = True) -> None:
        if id(owner) in self._open:
            self.outline.append(f"container {self._open[id(owner)][0]}")
            return
        if self._opened >= self._limit:
            return
        self._opened += 1
        self._open[id(owner)] = self._opened, owner
        self.has_text |= depth == EVERYTHING
        self.outline.append("(")
        if ordered:
            for item in items:
                reader_of(type(item))(self, item, depth)
        else:
            for item in sorted(items, key=self._order):
                self.add(item, depth)
        self.outline.append(")")
        # Where objects point at each other, following every path would never end.
        if self._opened < _MANY:
            del self._open[id(owner)]

    def _order(self, item: Any) -> Any:
        flat = Flat(min(self._limit, 256) // 8)
        flat.add(item, EVERYTHING)
        return flat.outline, [data[::-1] for data in flat.streams.values()]


def _float(flat: Flat, value: Any, depth: int) -> None:
    flat.numbers("float64", 8, (), pack_float(value))


def _complex(flat: Flat, value: Any, depth: int) -> None:
    plain = complex.__complex__(value)
    flat.numbers("complex128", 16, (), pack_float(plain.real) + pack_float(plain.imag))


def _int(flat: Flat, value: Any, depth: int) -> None:
    if int.bit_length(value) < 64:
        flat.numbers("int64", 8, (), pack_int(value))
    else:
        flat.text(hex(value), True)


def _text(flat: Flat, value: Any, depth: int) -> None:
    if depth < EVERYTHING:
        flat.outline.append("")
    else:
        text = str.__str__(value) if issubclass(type(value), str) else str(value)
        flat.text(scrubbed(text, PLACES.root), True)


def _bytes(flat: Flat, value: Any, depth: int) -> None:
    counts = depth >= OBJECTS
    flat.text(scrubbed(str(value, "latin-1"), PLACES.root) if counts else "", counts)


def _opaque(flat: Flat, value: Any, depth: int) -> None:
    """It equals only itself, as a function or a module does."""
    flat.outline.append("")


def _sequence(flat: Flat, value: Any, depth: int) -> None:
    base: Any = list if issubclass(type(value), list) else tuple
    items = list(base.__iter__(value))
    kinds = set(map(type, items))
    if kinds == {float} or (kinds == {int} and max(map(int.bit_length, items)) < 64):
        if part := from_numbers(items, (len(items),), ""):
            flat.numbers(part.leaf.dtype, 8, part.leaf.shape, part.data)
    else:
        flat.each(value, items, depth)


def _set(flat: Flat, value: Any, depth: int) -> None:
    base: Any = set if issubclass(type(value), set) else frozenset
    items = list(base.__iter__(value))
    if (kinds := set(map(type, items))) == {int}:
        _sequence(flat, sorted(items), depth)
    elif depth == EVERYTHING or kinds != {str}:
        flat.each(value, items, depth, ordered=False)


def _dict(flat: Flat, value: Any, depth: int) -> None:
    # Its order is no part of its value, and may follow the hash seed.
    entries = list(dict.items(value))
    kinds = {type(key) for key, _ in entries}
    if kinds == {str}:
        entries.sort(key=lambda entry: scrubbed(entry[0], PLACES.root))
    elif kinds == {int}:
        entries.sort(key=lambda entry: entry[0])
    flat.each(value, entries, depth, ordered=kinds in ({str}, {int}))


def fields_of(value: Any) -> list[tuple[str, Any]]:
    names = (field.name for field in dataclasses.fields(value) if field.compare)
    found = []
    for name in names:
        with contextlib.suppress(AttributeError):
            found.append((name, object.__getattribute__(value, name)))
    return found


def _dataclass(flat: Flat, value: Any, depth: int) -> None:
    flat.each(value, fields_of(value), depth)


def _approximation(flat: Flat, value: Any, depth: int) -> None:
    flat.add(value.expected, depth)


def _arrays(flat: Flat, value: Any, depth: int) -> None:
    try:
        parts = capture_array(value)
    except Exception as error:
        raise Uncaptured(type(value).__name__) from error
    for part in parts:
        leaf = part.leaf
        flat.on_device |= part.on_device
        flat.outline += [leaf.path] if leaf.path else []
        if _NUMERIC.match(leaf.dtype):
            flat.numbers(leaf.dtype, leaf.itemsize, leaf.shape, part.data)
        else:
            flat.text(f"{leaf.dtype}{leaf.shape}{part.data.hex()}", True)


def _numpy(flat: Flat, value: Any, depth: int) -> None:
    numpy = sys.modules["numpy"]
    if value.dtype.kind in "OUST" or value.dtype.hasobject:
        flat.outline.append(str(value.shape))
        items = value.tolist() if value.dtype.names else numpy.ravel(value).tolist()
        flat.each(value, [items], EVERYTHING)
    elif not hasattr(value, "__dict__") or hasattr(type(value), "mask"):
        _arrays(flat, value, depth)
    else:
        # A subclass may keep more beside its elements, such as a unit.
        _arrays(flat, numpy.ndarray.view(value, numpy.ndarray), depth)
        if beside := {k: v for k, v in getattr(value, "__dict__", {}).items() if "unit" in k}:
            flat.text(str(beside), True)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """A mode of PyTorch's that watches the test's operations must not see ours."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        yield


def _tensor(flat: Flat, value: Any, depth: int) -> None:
    with unwatched():
        quantized = value.is_quantized
        _arrays(flat, [value.int_repr(), value.dequantize()] if quantized else value, depth)


def _pandas(flat: Flat, value: Any, depth: int) -> None:
    flat.each(value, [pandas_parts(value)], EVERYTHING)


def _number(flat: Flat, value: Any, depth: int) -> None:
    """It may hold more than a float does, as a decimal or a fraction can."""
    real = isinstance(value, numbers.Real) or not isinstance(value, numbers.Complex)
    with contextlib.suppress(ArithmeticError, TypeError, ValueError):
        flat.add(float(value) if real else complex(value), depth)
    if not _state(flat, value, EVERYTHING):
        flat.text(scrubbed(repr(value), PLACES.root), True)


def _like_a_number(flat: Flat, value: Any, depth: int) -> None:
    """An unknown object that converts to a number or an array.

    Converting runs its code, which a test may be watching. So that is done only where the
    assertion itself is about to compare it, or where its state shows no number.
    """
    if hasattr(type(value), "__array__") and depth >= OBJECTS:
        with contextlib.suppress(Uncaptured):
            return _arrays(flat, value, depth)
        if not any(hasattr(type(value), name) for name in ("coords", "units", "null_count")):
            raise Uncaptured(type(value).__name__)
    before = sum(map(len, flat.streams.values()))
    known = _state(flat, value, max(depth, OBJECTS))
    if sum(map(len, flat.streams.values())) > before:
        return None
    if hasattr(type(value), "__array__"):
        return _arrays(flat, value, depth)
    try:
        return flat.add(complex(value), depth)
    except Exception as error:
        # A symbolic expression has the method, and no value.
        if not (known and isinstance(error, TypeError)):
            raise Uncaptured(type(value).__name__) from error
    return None


def _object(flat: Flat, value: Any, depth: int) -> None:
    """An unknown object that defines equality."""
    standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    if depth < OBJECTS or not _state(flat, value, depth):
        if depth >= OBJECTS and not standard:
            raise Uncaptured(type(value).__name__)
        flat.outline.append("")


def _collection(flat: Flat, value: Any, depth: int) -> None:
    """One of the standard library's, which can be read without being used up."""
    if hasattr(value, "keys"):
        flat.each(value, [dict(value)], depth)
    else:
        flat.each(value, list(value), depth, ordered=not hasattr(value, "isdisjoint"))


def _typed_list(flat: Flat, value: Any, depth: int) -> None:
    (_collection if value.typecode in "uw" else _arrays)(flat, value, depth)


def _range(flat: Flat, value: Any, depth: int) -> None:
    _sequence(flat, [value.start, value.stop, value.step], depth)


def _state(flat: Flat, value: Any, depth: int) -> bool:
    """Read what pickle would: a class that has caches or handles says there what to leave out."""
    kind: Any = type(value)
    try:
        reduced = kind.__reduce_ex__(value, 4)
    except Exception:
        reduced = (None, (), state) if (state := object.__getstate__(value)) else None
    if reduced is None:
        return False
    parts = [reduced] if isinstance(reduced, str) else reduced[1:5]
    flat.each(value, map(_without_caches, parts), depth)
    return True


def _without_caches(part: Any) -> Any:
    if type(part) is tuple:
        return tuple(_without_caches(each) if type(each) is dict else each for each in part)
    if type(part) is dict:
        return {k: v for k, v in part.items() if not _CACHE.match(str(k))}
    return list(part) if isinstance(part, Iterator) else part


Reader = Callable[[Flat, Any, int], None]
_READERS: dict[str, Reader] = {
    # By the name of a class that it derives from, the nearest first, so that nothing is imported.
    **dict.fromkeys(("builtins.bool", "numpy.bool", "numpy.bool_", "builtins.NoneType"), _text),
    **dict.fromkeys(("builtins.str", "enum.Enum", "pathlib.PurePath", "uuid.UUID"), _text),
    **dict.fromkeys(("datetime.date", "datetime.time", "datetime.tzinfo"), _text),
    **dict.fromkeys(("numpy.dtype", "torch.dtype"), _text),
    **dict.fromkeys(("builtins.bytes", "builtins.bytearray", "pickle.PickleBuffer"), _bytes),
    **dict.fromkeys(("builtins.list", "builtins.tuple"), _sequence),
    **dict.fromkeys(("builtins.set", "builtins.frozenset"), _set),
    **dict.fromkeys(("builtins.range", "builtins.slice"), _range),
    **dict.fromkeys(("builtins.dict_keys", "builtins.dict_values"), _collection),
    **dict.fromkeys(("builtins.dict_items", "builtins.mappingproxy"), _collection),
    **dict.fromkeys(("builtins.memoryview", "cupy.ndarray", "jax.Array"), _arrays),
    **dict.fromkeys(("numpy.ndarray", "numpy.generic"), _numpy),
    **dict.fromkeys(("pandas.NDFrame", "pandas.Index", "pandas.ExtensionArray"), _pandas),
    **dict.fromkeys(("builtins.type", "builtins.module", "builtins.method"), _opaque),
    **dict.fromkeys(("unittest.NonCallableMock", "os._Environ", "torch.device"), _opaque),
    # These stand for an array while a compiler traces, and hold no number.
    **dict.fromkeys(("jax.Tracer", "torch.FakeTensor", "torch.FunctionalTensor"), _opaque),
    **dict.fromkeys(("torch.Proxy", "torch.SymInt", "torch.SymFloat", "torch.SymBool"), _opaque),
    **dict.fromkeys(("_pytest.ApproxBase", "_pytest.Approx", "pytest.Approx"), _approximation),
    "collections.deque": _collection,
    "array.array": _typed_list,
    "builtins.dict": _dict,
    "builtins.float": _float,
    "builtins.int": _int,
    "builtins.complex": _complex,
    "torch.Tensor": _tensor,
}
_BUILT_IN: dict[type, Reader] = {}
_OTHERS: weakref.WeakKeyDictionary[type, Reader] = weakref.WeakKeyDictionary()
"""A test may check that a class of its own is freed."""


def reader_of(kind: type) -> Reader:
    if type(kind) is not type:
        try:
            hash(kind)
        except TypeError:
            return _choose(kind)
    if found := _BUILT_IN.get(kind) or _OTHERS.get(kind):
        return found
    known = _BUILT_IN if kind.__module__ in ("builtins", "numpy", "torch") else _OTHERS
    found = known[kind] = _choose(kind)
    return found


def is_approximation(value: Any) -> bool:
    return reader_of(type(value)) is _approximation


def _choose(kind: type) -> Reader:
    names = [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__]
    if reader := next(filter(None, map(_READERS.get, names)), None):
        return reader
    has = {name for base in kind.__mro__[:-1] for name in vars(base)}
    if _is_a_number(kind):
        return _number
    if "__dataclass_fields__" in has:
        return _dataclass
    if has & {"__array__", "__float__", "__index__", "__complex__"}:
        return _like_a_number
    return _object if "__eq__" in has else _opaque


def _is_a_number(kind: type) -> bool:
    try:
        return issubclass(kind, numbers.Number)
    except TypeError:
        return False
