"""What a traced function may use and still have its trace kept. Nothing else is assumed."""

from __future__ import annotations

import abc
import builtins
import cmath
import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator
import re
import sys
import types
import typing
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np


def _named(module: object, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


def _by_id(*groups: Iterable[Any]) -> dict[int, Any]:
    return {id(x): x for group in groups for x in group}


def _public(*modules: types.ModuleType) -> list[Any]:
    return [x for module in modules for name, x in vars(module).items() if name[0] != "_"]


ATOMS = _by_id(
    (bool, int, float, complex, str, bytes, range, slice, object, types.NoneType),
    (
        types.EllipsisType,
        types.NotImplementedType,
        types.UnionType,
        re.Pattern,
        re.Match,
        re.RegexFlag,
    ),
    map(type, (sys.float_info, sys.int_info, sys.version_info)),
    # How Python lays out a class: slots, a named tuple's fields, an abstract class's registry.
    (types.MemberDescriptorType, type(vars(collections.namedtuple("_", "x"))["x"])),
    (type(vars(abc.ABC)["_abc_impl"]),),
)
"""The types of values that never change."""

CONTAINERS = (tuple, frozenset, list, set, dict, collections.deque, types.MappingProxyType)
TRANSPARENT = ATOMS | _by_id(
    CONTAINERS, (collections.OrderedDict, collections.defaultdict, types.SimpleNamespace)
)
"""The built-in types whose whole state is their items and their attributes."""

REFLECTIVE = _by_id(
    _named(builtins, "getattr vars"),
    _named(operator, "attrgetter methodcaller"),
    _named(dataclasses, "asdict astuple fields replace"),
    _named(copy, "copy deepcopy"),
    _named(str, "format format_map"),
)
"""These read attributes that the code does not name."""

BLIND = _by_id(
    _named(builtins, "len range zip enumerate reversed tuple list dict sum map iter next slice"),
    _named(
        builtins, "isinstance hasattr callable type super object print staticmethod classmethod"
    ),
    _named(functools, "partial reduce wraps"),
    _named(operator, "add sub mul truediv matmul neg"),
    (x for x in _public(builtins) if isinstance(x, type) and issubclass(x, BaseException)),
    REFLECTIVE.values(),
    (warnings.warn, types.SimpleNamespace, abc.ABCMeta, typing.Generic, typing.cast),
)
"""Pure functions that can't turn an array's elements into a Python value."""

PURE = _by_id(
    _named(builtins, "abs all any bin chr divmod filter format hex issubclass max min ord pow"),
    _named(builtins, "property repr round setattr sorted __build_class__"),
    _named(np, "array asarray asanyarray ascontiguousarray asfortranarray arange zeros ones full"),
    _named(np, "empty eye identity tri indices tril_indices triu_indices fromiter frombuffer"),
    _named(np, "fromfunction dtype finfo iinfo ndarray ndindex issubdtype isscalar errstate"),
    _named(np, "broadcast_shapes promote_types hanning hamming blackman"),
    _named(re, "compile escape findall finditer fullmatch match search split sub subn"),
    (types.GenericAlias,),
    # numpy gives this attribute to its functions of arrays.
    (x for x in _public(np, np.linalg) if callable(x) and hasattr(x, "_implementation")),
    _public(math, cmath, operator, itertools),
    BLIND.values(),
    TRANSPARENT.values(),
)
"""Functions whose result depends on their arguments alone."""

_ARRAY_NAMES = {*dir(np.ndarray), *dir(np.float64)}
REVEALING = _ARRAY_NAMES - {"T", "mT", "shape", "ndim", "size", "dtype", "reshape", "transpose"}
REVEALING -= {"view", "swapaxes", "squeeze", "ravel", "sum", "mean", "max", "cumsum", "take"}
"""An array's attributes, but for those that give a layout, or floats that a trace would record."""

SPECIAL_NAMES = {*dir(float), *dir(list), "__name__", "__qualname__", "__call__", "__dict__"}
SPECIAL_NAMES |= {"__post_init__", "__enter__", "__exit__", "__wrapped__", "__getattr__"}
SPECIAL_NAMES -= {"__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__"}
"""The attributes with two underscores that lead to no state of the interpreter's."""

DATES = {"datetime64", "M8"}
"""The names of numpy's dates, which read the clock when they are given "now" or "today"."""

_FIXED_MODULES = {"isoarch_kernels", "numpy", "math", "builtins", "operator", "itertools"}
_FIXED_MODULES |= {"functools", "collections", "dataclasses", "copy", "typing", "re"}
_PURE_ENGINE = re.compile(
    r"isoarch_kernels\.(core\..*|errors|api\.(functional|nn|gradients|compiler|inspection|tensor))"
    r"|isoarch_kernels\.api\.(fft|linalg|special)"
)
_C_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def is_engines(module: object) -> bool:
    return bool(_PURE_ENGINE.fullmatch(str(module)))


def is_constant(x: Any) -> bool:
    kind = type(x)
    is_numpys = issubclass(kind, np.generic | np.dtype) and kind is not np.void
    is_output = x is sys.stdout or x is sys.stderr
    return id(kind) in ATOMS or is_numpys or is_output or is_engines(kind.__module__)


def is_annotation(x: Any) -> bool:
    kind = type(x)
    return kind is types.GenericAlias or (kind.__module__ == "typing" and not isinstance(x, type))


def is_pure(x: Any) -> bool:
    if type(x) is np.ufunc:
        return "O" not in x.types[0] or id(x) in map(id, vars(np).values())
    if isinstance(x, _C_METHODS):
        return is_pure(x.__objclass__)
    is_numpys = isinstance(x, type) and issubclass(x, np.generic | np.dtype)
    return id(x) in PURE or (is_numpys and x is not np.datetime64)


def is_pythons(kind: type) -> bool:
    """Whether a `class` statement made it, so that it adds no state that Python can't see."""
    is_on_heap = kind.__flags__ & 1 << 9
    return bool(is_on_heap) and not any(
        (isinstance(x, _C_METHODS) and x.__objclass__ is kind)
        or (isinstance(x, types.BuiltinFunctionType) and x.__self__ is kind)
        for x in vars(kind).values()
    )


def is_fixed_module(x: object) -> bool:
    """Nobody replaces these or their attributes, so no call spends time on checking them."""
    return type(x) is types.ModuleType and x.__name__ in _FIXED_MODULES


def is_sink(x: object) -> bool:
    """Whether code that only adds to it learns nothing from it, as with a count of the traces."""
    logging = sys.modules.get("logging")
    is_logger = logging is not None and type(x) in (logging.Logger, logging.RootLogger)
    return is_logger or type(x) in (int, list, set, dict, collections.Counter)


def may_run_unnamed(owner: object, name: object, x: object) -> bool:
    """Python calls special methods by itself, and a library may call others, such as `keys`."""
    if not isinstance(owner, type):
        return name == "__getattr__"
    if str(name).startswith("__"):
        return (callable(x) and not isinstance(x, type)) or isinstance(x, classmethod | property)
    return type(x.fget if type(x) is property else x) is types.FunctionType


def describe(x: Any) -> str:
    is_named = isinstance(x, type | types.BuiltinFunctionType)
    named = x if is_named else type(x)
    return f"{'' if is_named else 'a '}{named.__module__}.{named.__name__}".replace("builtins.", "")
