"""A digest of a whole Python object: its state, its code, and all that its code can reach.

Nothing here trusts a `repr`. Only the frameworks' and Python's own functions and classes go by
their names, as operators do. Whatever else can't be taken whole gives no digest.
"""

from __future__ import annotations

import builtins
import enum
import functools
import hashlib
import logging
import re
import struct
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from isoarch.capture.bits import array_token, tensor_token
from isoarch.capture.code import code_text, uses

Parts = Iterable[Any]
Special = Callable[[Any], Parts | None]
"""Takes apart a framework's own objects, and gives None for any other."""

UNSEEN = object()
"""A part that can't be seen."""
MAX_OBJECTS = 1_000_000
_FRAMEWORKS = frozenset({"torch", "jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "sympy"})
# The standard modules whose answers follow from their arguments. `os` and `time` are not such.
_STANDARD_NAMES = """
    abc array bisect builtins cmath collections contextlib copy copyreg dataclasses decimal enum
    fractions functools heapq itertools json logging math numbers operator re statistics string
    struct types typing typing_extensions warnings
"""
_STANDARD = frozenset(_STANDARD_NAMES.split())
_REACHES_ANYTHING = ("eval", "exec", "globals", "input", "open", "__import__")
_READS_FILES = frozenset({"load", "loadtxt", "genfromtxt", "fromfile", "from_file", "memmap"})
_ABOUT_A_CLASS = re.compile(
    r"_abc_impl|__(module|qualname|dict|weakref|doc|annotat\w+|firstlineno|static_attributes"
    r"|slotnames|orig_bases|parameters|dataclass_\w+|match_args|classdictcell|replace)__"
)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_BUILT_IN = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
    types.ClassMethodDescriptorType,
)


class _Unknowable(Exception):
    pass


def digest_of(obj: object, special: Special | None = None, *, code: bool = True) -> str | None:
    """32 hex digits, or None if some part can't be seen.

    Without `code` it is for data that nothing will call: classes and functions go by their names.
    """
    try:
        return _Walk(special, code).digest(obj)
    except (_Unknowable, RecursionError):
        return None


def is_library(module: str | None) -> bool:
    root = (module or "").partition(".")[0]
    return root in _FRAMEWORKS or root.lstrip("_") in _STANDARD


def goes_by_name(obj: Any) -> bool:
    """Whether it is a function, a class or an operator of a library, with no state of its own."""
    if isinstance(obj, types.FunctionType):
        # `functools.wraps` copies `__module__`, so the globals say where the code really is.
        return is_library(obj.__globals__.get("__name__")) and (
            not obj.__closure__ or _is_exported(obj)
        )
    if isinstance(obj, type):
        return is_library(obj.__module__) and "<locals>" not in obj.__qualname__
    if isinstance(obj, _BUILT_IN):
        owner = getattr(obj, "__self__", None)
        if owner is not None and not isinstance(owner, type | types.ModuleType):
            return type(owner).__name__.startswith(("PyCapsule", "pybind11"))
        home = getattr(obj, "__objclass__", owner if isinstance(owner, type) else obj)
        return is_library(home.__module__) and obj.__name__ not in _REACHES_ANYTHING
    if isinstance(obj, types.MethodType):
        return isinstance(obj.__self__, type) and goes_by_name(obj.__self__)
    return callable(obj) and is_library(type(obj).__module__) and _is_exported(obj)


def _is_exported(obj: Any) -> bool:
    """Whether a library's module has this very object under its name."""
    module = getattr(obj, "__module__", None) or type(obj).__module__
    names = (getattr(obj, "__name__", None), getattr(obj, "__qualname__", None))
    found = getattr(sys.modules.get(module), "__dict__", {})
    return is_library(module) and any(isinstance(n, str) and found.get(n) is obj for n in names)


def _name(obj: Any) -> str:
    """Libraries move things between their private modules, so only the package is named."""
    module = getattr(obj, "__module__", None) or type(obj).__module__
    package = module.partition(".")[0] if isinstance(obj, type) else module
    return f"{package}.{getattr(obj, '__qualname__', None) or obj.__name__}"


class _Walk:
    def __init__(self, special: Special | None, code: bool) -> None:
        self._special = special
        self._code = code
        # Each object is kept, so that its id is never another's.
        self._done: dict[int, tuple[Any, str]] = {}
        self._open: dict[int, int] = {}

    def digest(self, obj: Any) -> str:
        kind = type(obj)
        if obj is None or obj is ... or obj is NotImplemented or kind in (bool, str, bytes, range):
            return _hashed([ascii(obj)])
        if kind is int:
            return _hashed([hex(obj)])
        if kind in (float, complex):
            return _hashed([kind.__name__, struct.pack("<dd", obj.real, obj.imag).hex()])
        key = id(obj)
        if key in self._open:
            return _hashed([f"cycle of {len(self._open) - self._open[key]}"])
        if key not in self._done:
            if obj is UNSEEN or len(self._done) > MAX_OBJECTS:
                raise _Unknowable
            self._open[key] = len(self._open)
            self._done[key] = obj, _hashed([self.digest(part) for part in self._parts(obj)])
            del self._open[key]
        return self._done[key][1]

    def _parts(self, obj: Any) -> Parts:
        kind = type(obj)
        if kind in (tuple, list, deque):
            return kind.__name__, *obj
        if kind in (dict, types.MappingProxyType):
            return "dict", *obj.items()
        if kind in (set, frozenset):
            return "set", *sorted(map(self.digest, obj))
        for take_apart in (self._special, _array, _plain):
            if take_apart and (parts := take_apart(obj)) is not None:
                return parts
        if isinstance(obj, types.ModuleType):
            # Whoever holds the module itself may read anything in it.
            if self._code and not is_library(obj.__name__):
                raise _Unknowable
            return "module", obj.__name__
        if goes_by_name(obj):
            return "named", _name(obj)
        if not self._code and isinstance(obj, (type, types.FunctionType, *_BUILT_IN)):
            return "named", obj.__qualname__
        if isinstance(obj, types.FunctionType):
            return self._function(obj)
        if isinstance(obj, type):
            return _class(obj)
        return _instance(obj)

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        code, scope = function.__code__, function.__globals__
        own = not is_library(scope.get("__name__"))
        used = uses(code) if own else None
        attributes = used.attributes if used else []
        # A library's inner function is known by its name, and by what it has closed over.
        yield code_text(code) if own else f"{scope['__name__']}.{code.co_qualname}"
        yield function.__defaults__, function.__kwdefaults__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                yield name, _through(cell.cell_contents, attributes, ())
            except ValueError:
                yield name
        if used is None:
            return
        yield {key: value for key, value in vars(function).items() if not key.startswith("__")}
        if not _READS_FILES.isdisjoint([*attributes, *used.globals]):
            raise _Unknowable
        dynamic = not {"getattr", "vars"}.isdisjoint(used.globals)
        for name in used.globals:
            value = scope.get(name, getattr(builtins, name, None))
            yield name, value if dynamic else _through(value, attributes, ())
        for name in used.imports:
            # A relative import, or one that has not run yet, names nothing that can be looked at.
            if not is_library(name) and name not in sys.modules:
                raise _Unknowable
            if not is_library(name):
                yield _through(sys.modules[name], attributes, ())


def _through(value: Any, attributes: list[str], above: tuple[Any, ...]) -> Any:
    """A module of the user's stands for those of its members that the code names."""
    if not isinstance(value, types.ModuleType) or is_library(value.__name__):
        return value
    if value.__name__.partition(".")[0] in sys.stdlib_module_names or "__getattr__" in vars(value):
        raise _Unknowable
    members = {name: vars(value)[name] for name in attributes if name in vars(value)}
    if not members:
        raise _Unknowable
    above = (*above, value)
    return {
        name: _through(member, attributes, above)
        for name, member in members.items()
        if not any(member is module for module in above)
    }


def _array(obj: Any) -> Parts | None:
    numpy, torch, jax = map(sys.modules.get, ("numpy", "torch", "jax"))
    if torch and isinstance(obj, torch.Tensor):
        return [tensor_token(obj) or UNSEEN]
    if torch and isinstance(obj, torch.dtype | torch.layout | torch.memory_format | torch.device):
        return ["torch", str(obj)]
    if torch and isinstance(obj, torch.Generator):
        return ["generator", obj.get_state()]
    if jax and isinstance(obj, jax.Array) and not isinstance(obj, jax.core.Tracer):
        is_key = jax.dtypes.issubdtype(obj.dtype, jax.dtypes.prng_key)
        return [str(obj.dtype), (jax.random.key_data(obj) if is_key else obj).__array__()]
    if numpy and isinstance(obj, numpy.dtype):
        return ["dtype", obj.name, ascii(obj.descr) if obj.names else ""]
    if numpy and isinstance(obj, numpy.ndarray | numpy.generic):
        array = numpy.asarray(obj)
        data = array.tolist() if array.dtype.hasobject else array_token(array)
        return [type(obj), array.dtype, array.strides, data, _state(obj)]
    return None


def _plain(obj: Any) -> Parts | None:
    """Python's own objects that hold others."""
    if isinstance(obj, logging.Logger):
        return ["logger"]
    if isinstance(obj, enum.Enum):
        return [type(obj).__qualname__, obj.name, obj.value]
    if isinstance(obj, types.MethodType | types.MethodWrapperType) and not goes_by_name(obj):
        return ["method", getattr(obj, "__func__", obj.__name__), obj.__self__]
    if isinstance(obj, staticmethod | classmethod):
        return [type(obj).__name__, obj.__func__]
    if isinstance(obj, property):
        return ["property", obj.fget, obj.fset, obj.fdel]
    if isinstance(obj, functools.cached_property):
        return ["property", obj.func]
    if type(obj).__name__ == "_lru_cache_wrapper":
        return ["cached", obj.__wrapped__]
    if isinstance(obj, types.GenericAlias | types.UnionType):
        return ["type", getattr(obj, "__origin__", None), obj.__args__]
    if isinstance(obj, type({}.values()) | type({}.keys()) | type({}.items())):
        return ["view", *obj]
    if isinstance(obj, re.Pattern):
        return ["pattern", obj.pattern, obj.flags]
    return ["object"] if type(obj) is object else None


def _class(kind: type) -> Parts:
    if _is_native(kind):
        raise _Unknowable
    if issubclass(kind, enum.Enum):
        # The rest of an enum's class differs between versions of Python.
        functions = {name: getattr(item, "fget", item) for name, item in vars(kind).items()}
        methods = {
            name: function
            for name, function in sorted(functions.items())
            if isinstance(getattr(function, "__func__", function), types.FunctionType)
            and not goes_by_name(getattr(function, "__func__", function))
        }
        return "enum", kind.__name__, kind.__bases__, dict(kind.__members__), methods
    members = {
        name: member
        for name, member in sorted(vars(kind).items())
        if not (_ABOUT_A_CLASS.fullmatch(name) or _is_generated(member))
    }
    return "class", kind.__name__, kind.__bases__, members


def _is_generated(member: Any) -> bool:
    """Slots, and the methods that a dataclass or a named tuple writes for its fields."""
    if isinstance(member, _DESCRIPTORS) or type(member).__name__ == "_tuplegetter":
        return True
    function = getattr(member, "__func__", getattr(member, "__wrapped__", member))
    code = getattr(function, "__code__", None)
    return code is not None and (
        code.co_qualname.startswith(("__create_fn__.", "namedtuple."))
        or function.__globals__.get("__name__", "").startswith("namedtuple_")
    )


def _is_native(kind: type) -> bool:
    """Whether its instances have state that Python can't see."""
    # A class statement gives its instances a dict or slots, and a `__new__` that is inherited.
    written = kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE
    has_fields = "__slots__" in vars(kind) or kind.__dictoffset__
    return not (written and has_fields) or isinstance(vars(kind).get("__new__"), _BUILT_IN)


def _instance(obj: Any) -> Parts:
    native = next(filter(_is_native, type(obj).__mro__))
    if native is object:
        return type(obj), _state(obj)
    if native in (tuple, list, dict, set, frozenset, int, float, complex, bytes):
        return type(obj), native(obj), _state(obj)
    unbound = isinstance(getattr(obj, "__self__", 0), types.ModuleType | None)
    if not is_library(native.__module__) or (isinstance(obj, _BUILT_IN) and unbound):
        raise _Unknowable
    # By its contract, what a library's object gives to pickle is all of it.
    try:
        reduced = obj.__reduce_ex__(4)
    except Exception:
        raise _Unknowable from None
    if isinstance(reduced, str):
        return type(obj), reduced
    return type(obj), *reduced[:3], *(list(items or ()) for items in reduced[3:5])


def _state(obj: Any) -> dict[str, Any]:
    state = dict(getattr(obj, "__dict__", {}))
    for kind in type(obj).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(obj, name):
                state[name] = slot.__get__(obj)
    return dict(sorted(state.items()))


def _hashed(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]
