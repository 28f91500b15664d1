"""Describes the Python objects that an FX graph holds: arguments, attributes and layers.

What can't be described exactly is written as `hidden(…)`, which the reader takes for hidden data.
"""

from __future__ import annotations

import enum
import functools
import math
import re
import struct
import sys
import types
from collections.abc import Iterator
from typing import Any

from isoarch.capture.bits import array_token, tensor_token
from isoarch.capture.raw import storage_address

_MAX_DEPTH = 20
_QUIET_NAN = "7ff8000000000000"
_ELEMENT = (("bfloat", "bf"), ("float", "f"), ("complex", "c"), ("uint", "u"), ("int", "i"))
_PLAIN = ("Tensor", "Parameter", "FakeTensor", "TensorMetadata")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_HIDDEN = re.compile(r"\bhidden\(")


def qualified_name(target: Any) -> str:
    try:
        return str(sys.modules["torch.fx.node"]._get_qualified_name(target))
    except (AttributeError, RuntimeError):
        return _class_name(type(target))


def _class_name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def annotation(node: Any, value: Any) -> str:
    """A node's type as `print_readable` shows it: `f32[3, 4]`, `Sym(s0)`; "" if unknown."""
    torch = sys.modules["torch"]
    meta = node.meta
    value = meta.get("val", meta.get("tensor_meta", meta.get("example_value", value)))
    kind = type(value).__name__
    if kind in ("SymInt", "SymFloat", "SymBool"):
        return f"Sym({value!r})"
    if kind == "TensorMetadata" or (isinstance(value, torch.Tensor) and _has_shape(value)):
        text = f"{_element(value.dtype)}[{', '.join(map(str, value.shape))}]"
        return text if kind in _PLAIN else f"{kind}({text})"
    if node.type is None:
        return ""
    return re.sub(r"[\"'\n]", "", sys.modules["torch.fx.node"]._type_repr(node.type))


def _has_shape(tensor: Any) -> bool:
    return not tensor.is_nested or type(tensor).__name__ == "NestedTensor"


def _element(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    for long, short in _ELEMENT:
        if name.startswith(long):
            return short + name.removeprefix(long).replace("_", "")
    return "b8" if name == "bool" else name


def _float(value: float) -> str:
    bits = struct.pack(">d", value).hex()
    return f"float_bits('{bits}')" if math.isnan(value) and bits != _QUIET_NAN else repr(value)


def _is_named(function: Any) -> bool:
    """Whether a name tells this function from others. It doesn't for a lambda or a closure."""
    module = getattr(function, "__module__", None) or ""
    name = getattr(function, "__name__", "<lambda>")
    if isinstance(function, types.MethodType) and not isinstance(function.__self__, type):
        return False
    if getattr(sys.modules.get(module), name, None) is function or isinstance(function, type):
        return True
    if isinstance(function, types.FunctionType):
        return name != "<lambda>" and not function.__closure__
    builtin = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
    return name != "<lambda>" and (module.startswith("torch.") or isinstance(function, builtin))


def _only_checks(obj: Any) -> bool:
    """`ExportedProgram.module()` adds a layer and hooks that only check its inputs."""
    return getattr(obj, "__module__", None) == "torch.export._unlift"


def _tensors(obj: Any) -> Iterator[Any]:
    torch = sys.modules["torch"]
    if isinstance(obj, torch.nn.Module):
        yield from obj.parameters()
        yield from obj.buffers()
    elif isinstance(obj, torch.Tensor):
        yield obj


class Describer:
    """Describes the objects of one graph."""

    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._holders: dict[int, set[str]] = {}
        """For each storage, the paths of the attributes and layers that hold it."""
        self._tokens: dict[int, tuple[Any, str | None]] = {}
        self._module_fields = set(vars(self._torch.nn.Module())) - {"training"}

    def notice(self, obj: Any, path: str) -> None:
        """Call this for every attribute and layer, before any is described."""
        for tensor in _tensors(obj):
            if address := storage_address(tensor):
                self._holders.setdefault(address, set()).add(path)

    def _sharers(self, obj: Any) -> list[str]:
        groups = (self._holders.get(storage_address(tensor), set()) for tensor in _tensors(obj))
        return sorted({path for paths in groups if len(paths) > 1 for path in paths})

    def attribute(self, obj: Any) -> dict[str, str]:
        if isinstance(obj, self._torch.nn.Module):
            return self.layer(obj)
        token = self._token(obj) if isinstance(obj, self._torch.Tensor) else None
        return self._marked({"data": token or self.argument(obj)}, obj)

    def layer(self, module: Any) -> dict[str, str]:
        """Its class, settings and weights, and those of the layers inside it."""
        if not isinstance(module, self._torch.nn.Module):
            return self.attribute(module)
        if _only_checks(module) and type(module).__name__ == "GuardsFn":
            return {"class": _class_name(type(module))}
        return self._marked(dict(self._fields(module, "", 0)), module)

    def _marked(self, described: dict[str, str], obj: Any) -> dict[str, str]:
        if sharers := self._sharers(obj):
            described["shared"] = " ".join(sharers)
        if any(map(_HIDDEN.search, described.values())):
            described["hidden"] = "yes"
        return described

    def _fields(self, module: Any, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
        compiled = isinstance(module, self._torch.jit.ScriptModule | self._torch.fx.GraphModule)
        if compiled or depth > _MAX_DEPTH:
            yield f"{prefix}.forward", f"hidden({type(module).__name__!a})"
            return
        yield f"{prefix}.class" if prefix else "class", _class_name(type(module))
        fields = {k: v for k, v in vars(module).items() if k not in self._module_fields}
        fields.pop("_flat_weight_refs", None)
        for name, value in sorted((fields | module._parameters | module._buffers).items()):
            token = self._token(value) if isinstance(value, self._torch.Tensor) else None
            yield f"{prefix}.{name}", token or self.argument(value, depth)
        yield from ((f"{prefix}.{key}", text) for key, text in self._hooks(module))
        if module._modules:
            yield f"{prefix}.modules", ascii(list(module._modules))
        for name, child in module._modules.items():
            if child is not None:
                yield from self._fields(child, f"{prefix}.{name}", depth + 1)

    def hooks(self, module: Any) -> dict[str, str]:
        return self._marked(dict(self._hooks(module)), None)

    def _hooks(self, module: Any) -> Iterator[tuple[str, str]]:
        for kind in _HOOKS:
            if hooks := [h for h in getattr(module, kind, {}).values() if not _only_checks(h)]:
                yield kind.lstrip("_"), self.argument(hooks)

    def function(self, target: Any) -> dict[str, str]:
        return {} if _is_named(target) else {"hidden": "a lambda, a closure or a callable object"}

    def _token(self, tensor: Any) -> str | None:
        if id(tensor) not in self._tokens:
            self._tokens[id(tensor)] = tensor, tensor_token(tensor)
        return self._tokens[id(tensor)][1]

    def argument(self, obj: Any, depth: int = 0) -> str:
        """Python that the reader can read, on one line."""
        torch, kind = self._torch, type(obj)
        if isinstance(obj, torch.fx.Node):
            return "self_" if obj.name == "self" else str(obj.name)
        if obj is None or obj is ... or kind in (bool, int, str, bytes, range):
            return ascii(obj)
        if isinstance(obj, enum.Enum):
            return f"{kind.__name__}.{obj.name}" if obj.name else f"{kind.__name__}({obj.value!a})"
        if isinstance(obj, float):
            return _float(float(obj))
        if isinstance(obj, complex):
            exact = obj == obj
            return (
                repr(complex(obj)) if exact else f"complex({_float(obj.real)}, {_float(obj.imag)})"
            )
        if isinstance(obj, torch.dtype | torch.layout | torch.memory_format | torch.device):
            return repr(obj)
        # By name, since PyTorch 1.13, which Debian 12 has, lacks these classes.
        if kind.__module__ == "torch" and kind.__name__ in ("SymInt", "SymFloat"):
            return f"Sym({repr(obj)!a})"
        if isinstance(obj, torch.Tensor) and (token := self._token(obj)):
            return f"data({token!a})"
        if kind.__module__ == "numpy" and hasattr(obj, "dtype") and not obj.dtype.hasobject:
            return f"data({array_token(obj)!a})"
        return (depth < _MAX_DEPTH and self._composite(obj, depth + 1)) or self._opaque(obj)

    def _composite(self, obj: Any, depth: int) -> str | None:
        def each(items: Any) -> list[str]:
            return [self.argument(item, depth) for item in items]

        if isinstance(obj, tuple) and hasattr(obj, "_fields"):
            return f"{type(obj).__name__}({', '.join(each(obj))})"
        if isinstance(obj, tuple):
            return f"({', '.join(each(obj))}{',' if len(obj) == 1 else ''})"
        if isinstance(obj, list):
            return f"[{', '.join(each(obj))}]"
        if isinstance(obj, dict):
            pairs = zip(each(obj), each(obj.values()), strict=True)
            return f"{{{', '.join(f'{key}: {value}' for key, value in pairs)}}}"
        if isinstance(obj, set | frozenset):
            return f"set({', '.join(sorted(each(obj)))})"
        if isinstance(obj, slice):
            return f"slice({', '.join(each((obj.start, obj.stop, obj.step)))})"
        if isinstance(obj, functools.partial):
            return f"partial({', '.join(each((obj.func, obj.args, obj.keywords)))})"
        return None

    def _opaque(self, obj: Any) -> str:
        if callable(obj) and _is_named(obj):
            name = qualified_name(obj)
            return name if re.fullmatch(r"torch(\.\w+)+", name) else f"function({name!a})"
        return f"hidden({type(obj).__name__!a})"
