"""Our own formulas for what PyTorch computes in more than one way, by device or by release."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.torch import attention, recurrent
from isoarch_kernels.torch.rules import parts

aten = torch.ops.aten


def truncated_normal(
    tensor: Any, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Any:
    """By the inverse of the distribution function. PyTorch's method differs between releases."""
    spread = std * math.sqrt(2)
    ends = torch.tensor([a - mean, b - mean], dtype=torch.float64, device="cpu") / spread
    low, high = ends.erf().tolist()
    if high - low < 1e-9 < abs(low):
        cause = f"[{a}, {b}] holds almost none of the distribution"
        raise located(UnsupportedError(cause), "trunc_normal_")
    with torch.no_grad():
        drawn = torch.rand(
            tensor.shape, dtype=torch.float64, device=tensor.device, generator=generator
        )
        return tensor.copy_(((drawn * (high - low) + low).erfinv() * spread + mean).clamp(a, b))


def _ldexp(x: Any, n: Any, out: Any = None) -> Any:
    dtype = torch.result_type(x, n)
    if dtype.is_complex:
        raise located(UnsupportedError(parts.REFUSAL), "ldexp")
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    exact = x.double() * n.double().exp2()
    if out is None:
        return exact.to(dtype)
    if not out.is_floating_point():
        raise RuntimeError(f"ldexp can't be cast to the desired output type {out.dtype}")
    if out is x:
        return x.copy_(exact.to(dtype))
    return out.resize_(exact.shape).copy_(exact.to(torch.promote_types(dtype, torch.float32)))


def _trace(x: Any) -> Any:
    if x.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got tensor with dim {x.ndim}")
    return x.diagonal().sum()


def _needs_vectors(a: Any) -> bool:
    """Under any mode PyTorch would always find them, though only a gradient needs them."""
    is_dual = torch.autograd.forward_ad.unpack_dual(a).tangent is not None
    return is_dual or (a.requires_grad and torch.is_grad_enabled())


def _eigenvalues(a: Any) -> Any:
    return aten.linalg_eig(a)[0] if _needs_vectors(a) else aten._linalg_eigvals(a)


def _symmetric_eigenvalues(a: Any, UPLO: str = "L") -> Any:
    return aten._linalg_eigh(a, UPLO, _needs_vectors(a))[0]


def _singular_values(a: Any, *, driver: str | None = None) -> Any:
    return aten._linalg_svd(a, False, _needs_vectors(a), driver=driver)[1]


def composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own formula, from C++."""
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _blank(grad: Any, sizes: Any) -> Any:
    """Under any mode PyTorch would fill a tensor with zeros, only to copy it."""
    return grad.new_zeros(()).expand(sizes)


def _gather_backward(grad: Any, x: Any, dim: int, index: Any, is_sparse: bool) -> Any:
    if is_sparse:
        return composite(aten.gather_backward.default, grad, x, dim, index, is_sparse)
    return _blank(grad, x.shape).scatter_add(dim, index, grad)


def _index_select_backward(grad: Any, sizes: Any, dim: int, index: Any) -> Any:
    return _blank(grad, sizes).index_add(dim, index, grad)


def _selected_backward(grad: Any, dim: int, index: Any, sizes: Any, keepdim: bool) -> Any:
    if sizes and not keepdim:
        grad, index = grad.unsqueeze(dim), index.unsqueeze(dim)
    return _blank(grad, sizes).scatter(dim, index, grad)


OURS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: attention.attention,
    aten.dropout.default: attention.dropout,
    **recurrent.OURS,
    # A GPU has a kernel for this, and a CPU has the formula.
    aten._fused_rms_norm.default: functools.partial(composite, aten._fused_rms_norm.default),
    aten.ldexp.Tensor: _ldexp,
    aten.ldexp_.default: lambda x, n: _ldexp(x, n, x),
    aten.ldexp.out: _ldexp,
    aten.trace.default: _trace,
    aten.linalg_eigvals.default: _eigenvalues,
    aten.linalg_eigvalsh.default: _symmetric_eigenvalues,
    aten.linalg_svdvals.default: _singular_values,
    aten.gather_backward.default: _gather_backward,
    aten.index_select_backward.default: _index_select_backward,
    aten.value_selecting_reduction_backward.default: _selected_backward,
}


def each(op: Any) -> Callable[..., Any]:
    """A `_foreach_` operator, one tensor at a time."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")
    single = torch.linalg.vector_norm if name == "norm" else getattr(aten, name, None)
    if single is None or op._overloadname.endswith("out"):
        raise UnsupportedError("the engine has no rule for it")

    def loop(*args: Any, **kwargs: Any) -> Any:
        results = []
        lengths = {len(x) for x in args if isinstance(x, list | tuple)}
        if len(lengths) > 1 or 0 in lengths:
            raise RuntimeError(
                "Tensor lists must have the same number of tensors, and at least one"
            )
        for i in range(*lengths):
            given = [x[i] if isinstance(x, list | tuple) else x for x in args]
            if name.startswith("addc") and len(given) == 4:
                value = given.pop()
                kwargs["value"] = value[i].item() if isinstance(value, torch.Tensor) else value
            results.append(single(*given, **kwargs))
        if not name.endswith("_"):
            return results
        # Autograd counts the writes of other operators itself, before they reach a mode.
        torch.autograd.graph.increment_version(args[0])
        return None

    return loop


WITHOUT_GRADIENT: dict[Any, Callable[..., Any]] = {
    aten.equal.default: lambda a, b: a.shape == b.shape and bool((a == b).all()),
    aten.allclose.default: lambda *args, **kwargs: bool(torch.isclose(*args, **kwargs).all()),
}
