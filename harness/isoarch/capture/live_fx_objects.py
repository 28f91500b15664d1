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
from collections.abc import Iterator
from typing import Any

from isoarch.capture.bits import tensor_token
from isoarch.capture.objects import goes_by_name
from isoarch.capture.torch_objects import (
    operator_name,
    overlaps,
    python_kernels,
    tensors_in,
    torch_digest,
)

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


def _is_operator(target: Any) -> bool:
    """Whether its name says all that it does: a library's own function, or a compiled operator."""
    if name := operator_name(target):
        return python_kernels(name) is None
    higher_order = getattr(sys.modules["torch"]._ops, "HigherOrderOperator", ())
    built_in = isinstance(target, higher_order) and type(target).__module__.startswith("torch.")
    return built_in or goes_by_name(target)


def _only_checks(obj: Any) -> bool:
    """`ExportedProgram.module()` adds a layer and hooks that only check its inputs."""
    return getattr(obj, "__module__", None) == "torch.export._unlift"


class Describer:
    """Describes the objects of one graph."""

    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._tensors: dict[str, Any] = {}
        self._overlaps: dict[int, str] | None = None
        self._functions: dict[int, dict[str, str]] = {}
        self._tokens: dict[int, tuple[Any, str | None]] = {}
        self._module_fields = set(vars(self._torch.nn.Module())) - {"training"}

    def notice(self, obj: Any, path: str) -> None:
        """Call this for every attribute and layer, before any is described."""
        self._tensors.update(tensors_in(obj, path))

    def _sharers(self, obj: Any) -> list[str]:
        if self._overlaps is None:
            found = overlaps(self._tensors)
            self._overlaps = {id(self._tensors[path]): text for path, text in found.items()}
        groups = {self._overlaps.get(id(tensor), "") for _, tensor in tensors_in(obj, "")}
        return sorted(groups - {""})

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
        if not goes_by_name(type(module)):
            yield f"{prefix}.forward", self._whole(type(module))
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
        if id(target) not in self._functions:
            described = {}
            if not _is_operator(target):
                digest = torch_digest(target)
                described = {"code": digest} if digest else {"code": "unknown", "hidden": "yes"}
            self._functions[id(target)] = described
        return self._functions[id(target)]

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
            return self._whole(obj)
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
        return (depth < _MAX_DEPTH and self._composite(obj, depth + 1)) or self._opaque(obj)

    def _composite(self, obj: Any, depth: int) -> str | None:
        def each(items: Any) -> list[str]:
            return [self.argument(item, depth) for item in items]

        if not goes_by_name(type(obj)) and not (isinstance(obj, tuple) and hasattr(obj, "_fields")):
            return None
        if isinstance(obj, tuple) and hasattr(obj, "_fields"):
            fields = zip(obj._fields, each(obj), strict=True)
            return f"{type(obj).__name__}({', '.join(f'{key}={text}' for key, text in fields)})"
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
        if callable(obj) and _is_operator(obj):
            name = qualified_name(obj)
            return name if re.fullmatch(r"torch(\.\w+)+", name) else f"library({name!a})"
        return self._whole(obj)

    def _whole(self, obj: Any) -> str:
        name, digest = type(obj).__name__, torch_digest(obj)
        return f"object({name!a}, {digest!a})" if digest else f"hidden({name!a})"
