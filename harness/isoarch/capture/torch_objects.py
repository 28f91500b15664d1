"""For TorchScript and FX alike: tensors that overlap, and operators written in Python."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from isoarch.capture.objects import UNSEEN, Parts, digest_of

_MAX_DEPTH = 40
_NAMESPACES = """
    aten prim prims rngprims debugprims inductor quantized quantized_decomposed profiler export
    c10d _c10d_functional onednn mkldnn mkl onnx
"""
_OWN_NAMESPACES = frozenset(_NAMESPACES.split())


def tensors_in(obj: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each tensor of a layer, a list or a dict, with its path."""
    torch = sys.modules["torch"]
    members: Mapping[Any, Any] = {}
    if isinstance(obj, torch.Tensor):
        yield path, obj
    elif isinstance(obj, torch.nn.Module):
        fields = {name: value for name, value in vars(obj).items() if name[:1] != "_"}
        members = {**fields, **obj._parameters, **obj._buffers, **obj._modules}
    elif isinstance(obj, list | tuple | dict):
        members = obj if isinstance(obj, dict) else dict(enumerate(obj))
    for name, member in members.items() if depth < _MAX_DEPTH else ():
        yield from tensors_in(member, f"{path}.{name}", depth + 1)


def overlaps(tensors: Mapping[str, Any]) -> dict[str, str]:
    """For each tensor whose memory another's overlaps: all of them, each as `path@byte offset`.

    A write to one of them changes the others.
    """
    spans = sorted((*span, path) for path, tensor in tensors.items() if (span := _span(tensor)))
    groups: list[list[tuple[str, int]]] = []
    reach = ("", 0)
    for device, start, end, path in spans:
        if (device, start) >= reach:
            groups.append([])
        groups[-1].append((path, start))
        reach = max(reach, (device, end))
    found = {}
    for group in groups:
        if len(group) > 1:
            text = " ".join(f"{path}@{start - group[0][1]}" for path, start in sorted(group))
            found.update({path: text for path, _ in group})
    return found


def _span(tensor: Any) -> tuple[str, int, int] | None:
    torch = sys.modules["torch"]
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not plain or tensor.is_meta or tensor.is_nested or not tensor.numel():
        return None
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.data_ptr()
    return str(tensor.device), start, start + (last + 1) * tensor.element_size()


def torch_digest(obj: object) -> str | None:
    return digest_of(obj, _torch_parts)


def _torch_parts(obj: Any) -> Parts | None:
    torch = sys.modules["torch"]
    if name := operator_name(obj):
        return ["operator", str(obj), python_kernels(name)]
    compiled = (torch.jit.ScriptModule, torch.fx.GraphModule) if "torch.fx" in sys.modules else ()
    if isinstance(obj, torch.nn.Module) and not isinstance(obj, compiled):
        # A module's other fields differ between releases, and its hooks' keys between runs.
        own = set(vars(torch.nn.Module())) - {"training", "_parameters", "_buffers", "_modules"}
        fields = {
            k: v for k, v in sorted(vars(obj).items()) if k not in {*own, "_flat_weight_refs"}
        }
        fields |= {k: dict(fields[k]) for k in ("_parameters", "_buffers", "_modules")}
        hooks = [list(obj._forward_pre_hooks.values()), list(obj._forward_hooks.values())]
        return [type(obj), fields, hooks, overlaps(dict(tensors_in(obj, "")))]
    return None


def operator_name(obj: Any) -> str:
    """`aten::add` for one of `torch.ops`; otherwise ""."""
    kind = type(obj)
    if kind.__module__ != "torch._ops" or "OpOverload" not in kind.__name__:
        return ""
    return str(getattr(obj, "overloadpacket", obj)._qualified_op_name)


def python_kernels(name: str) -> Any:
    """The Python behind a custom operator. None if it is compiled, and so goes by its name."""
    if name.partition("::")[0] in _OWN_NAMESPACES:
        return None
    custom = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {}).get(name)
    if custom is not None:
        kernels = {str(device): kernel for device, kernel in custom._backend_fns.items()}
        # Each is a wrapper around the user's function.
        return {device: _wrapped(kernel) for device, kernel in sorted(kernels.items())}
    registered = getattr(sys.modules.get("torch.library"), "_impls", ())
    prefixes = tuple(name.replace("::", "/") + end for end in "/.")
    # The dispatcher doesn't give back a function that `torch.library.impl` has registered.
    hidden = any(key.startswith(prefixes) and not key.endswith("/Meta") for key in registered)
    return UNSEEN if hidden else None


def _wrapped(kernel: Any) -> Any:
    while hasattr(kernel, "__wrapped__") and _is_pytorchs(kernel):
        kernel = kernel.__wrapped__
    if not _is_pytorchs(kernel):
        return kernel
    cells = dict(zip(kernel.__code__.co_freevars, kernel.__closure__ or (), strict=True))
    return cells["fn"].cell_contents if "fn" in cells else UNSEEN


def _is_pytorchs(function: Any) -> bool:
    return bool(getattr(function, "__globals__", {}).get("__name__", "").startswith("torch."))
