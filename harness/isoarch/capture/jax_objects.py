"""Taking apart JAX's own objects, in an equation's parameters or a callback's closure."""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections.abc import Callable
from typing import Any

from isoarch.capture.objects import Parts, digest_of

# Where things came from, which changes no result.
_DEBUGGING = frozenset({"debug_info", "origin", "name_and_src_info", "source_info"})
_PRINTED_WHOLE_NAMES = """
    UnspecifiedValue PartitionSpec P AbstractMesh ShapedArray AbstractRef ShapeDtypeStruct
    Layout AutoLayout PRNGImpl KeyTy SingleDeviceSharding
"""
_PRINTED_WHOLE = frozenset(_PRINTED_WHOLE_NAMES.split())


def is_jaxs(obj: Any) -> bool:
    return type(obj).__module__.partition(".")[0] in ("jax", "jaxlib")


def prints_whole(value: Any) -> bool:
    """Whether `str` gives all of a parameter, so that a live jaxpr can keep JAX's own text."""
    numpy, kind = sys.modules["numpy"], type(value)
    if value is None or kind in (bool, int, str, bytes) or isinstance(value, numpy.dtype):
        return True
    if isinstance(value, float | complex | numpy.number | numpy.bool_):
        return bool(value == value)
    if isinstance(value, tuple | list | frozenset | set):
        return (kind.__module__ == "builtins" or is_jaxs(value)) and all(map(prints_whole, value))
    if kind is dict:
        return prints_whole(list(value.items()))
    if isinstance(value, type):
        return value.__module__.partition(".")[0] in ("builtins", "numpy", "jax", "ml_dtypes")
    if not is_jaxs(value):
        return False
    if kind.__name__ == "Mesh":
        ids = [] if value.empty else value.device_ids.ravel().tolist()
        return ids == list(range(len(ids)))
    if kind.__name__ == "NamedSharding":
        return prints_whole(value.mesh)
    if kind.__name__ == "PyTreeDef":
        data = value.node_data()
        plain = data is None or (data[0].__module__ == "builtins" and prints_whole(data[1]))
        return plain and all(map(prints_whole, value.children()))
    return isinstance(value, enum.Enum) or kind.__name__ in _PRINTED_WHOLE


def jax_digest(obj: object, jaxpr_text: Callable[[Any], str], *, code: bool = True) -> str | None:
    core = sys.modules["jax._src.core"]

    def parts(item: Any) -> Parts | None:
        name = type(item).__name__
        if isinstance(item, core.ClosedJaxpr | core.Jaxpr):
            return ["jaxpr", jaxpr_text(item), getattr(item, "consts", ())]
        if not is_jaxs(item) or isinstance(item, type):
            return None
        if name == "PyTreeDef":
            return [name, item.node_data(), item.children()]
        if name == "Device":
            return [name, item.platform, item.id]
        if name in ("Mesh", "NamedSharding"):
            return [name, str(item), getattr(getattr(item, "mesh", item), "device_ids", None)]
        if name == "PjitFunction":
            return [name, item.__wrapped__]
        if name in _PRINTED_WHOLE:
            return [name, str(item)]
        if dataclasses.is_dataclass(item):
            names = [field.name for field in dataclasses.fields(item)]
            return [name, {key: getattr(item, key) for key in names if key not in _DEBUGGING}]
        return None

    return digest_of(obj, parts, code=code)


def has_names(tree: Any, *, keys: bool = True) -> bool:
    """Whether arguments or results have keys, fields or static data, which their flat list lacks.

    Without `keys`, dicts and named tuples don't count.
    """
    kind, static = tree.node_data() or (tuple, None)
    keyed = (kind is dict and static) or hasattr(kind, "_fields")
    own = keys if keyed else kind not in (tuple, list, dict, type(None))
    return own or any(has_names(child, keys=keys) for child in tree.children())
