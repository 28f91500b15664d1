"""Our own gradients, where PyTorch's differ by release or by device, or take many steps."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.core.shapes import resized
from isoarch_kernels.primitives.formulas import cast, like
from isoarch_kernels.torch import scope
from isoarch_kernels.torch.loops import Loop, are_plain, lone_mode

aten = torch.ops.aten


def _needs_gradient(*given: Any) -> bool:
    return torch.is_grad_enabled() and any(torch.is_tensor(x) and x.requires_grad for x in given)


def _cumprod_gradient(dim: int, given: Term, gradient: Term) -> list[Term]:
    """The arithmetic of `_Cumprod.backward` as one graph, whose rounds stay in the cache."""
    x, tail, size = cast(given, FLOAT64), cast(gradient, FLOAT64), given.shape[dim]
    first = like(x, 1).expand(resized(x.shape, dim, 1))
    before = x.builder.cat([first, x.narrow(dim, 0, size - 1)], dim).apply("cumprod", dim=dim)
    factors, step = x.narrow(dim, 1, size - 1), 1
    while step < size:
        kept = size - step
        sums = tail.narrow(dim, 0, kept) + factors * tail.narrow(dim, step, kept)
        tail = x.builder.cat([sums, tail.narrow(dim, kept, step) + 0], dim)
        if step < kept:
            factors = factors.narrow(dim, 0, kept - step) * factors.narrow(dim, step, kept - step)
        step *= 2
    return [cast(before * tail, given.dtype)]


class _Cumprod(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any, dim: int) -> Any:
        context.dim = dim
        context.save_for_backward(x)
        return x.cumprod(dim)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        """With no division, so a zero needs no care. Each round doubles the terms in `tail`."""
        given, dim = context.saved_tensors[0], context.dim
        mode = None if torch.is_grad_enabled() else lone_mode()
        if mode and given.ndim and are_plain([given, gradient]):
            with scope.Aside():
                loop, shape = Loop(given, mode.device), tuple(given.shape)
                kernel = loop.kernel(_cumprod_gradient, (dim % given.ndim,), (shape, shape))
                result = loop.empty(*shape)
                loop.run(kernel, *([loop.row(y)] for y in (given, gradient, result)))
            return result, None
        x, tail = (torch.atleast_1d(t).double().movedim(dim, -1) for t in (given, gradient))
        before, step = F.pad(x, (1, 0), value=1)[..., :-1].cumprod(-1), 1
        factors = F.pad(x, (0, 1))[..., 1:]
        while step < x.size(-1):
            tail = tail + F.pad(factors[..., :-step] * tail[..., step:], (0, step))
            factors, step = F.pad(factors[..., :-step] * factors[..., step:], (0, step)), 2 * step
        return (before * tail).movedim(-1, dim).reshape(given.shape).to(given.dtype), None


def _cumprod(theirs: Any, x: Any, dim: int, dtype: Any = None) -> Any:
    if _needs_gradient(x):
        return _Cumprod.apply(x.to(dtype or x.dtype), dim)
    return theirs(x, dim, dtype=dtype)


def _renorm(theirs: Any, x: Any, *settings: Any) -> Any:
    """PyTorch's gradient has float64 steps on a CPU alone, so a GPU's tensor goes by way of it."""
    if x.is_cpu or not _needs_gradient(x):
        return theirs(x, *settings)
    return x.cpu().renorm(*settings).to(x.device)


def _renorm_in_place(theirs: Any, x: Any, *settings: Any) -> Any:
    if x.is_cpu or not _needs_gradient(x):
        return theirs(x, *settings)
    return x.copy_(x.renorm(*settings))


def _with_derivatives_of(value: Any, formula: Any) -> Any:
    """Subtracting zero changes no bit of the value."""
    zeros = formula.detach() - formula
    return value - zeros.where(zeros == 0, 0)


def _reflected(packed: Any, taus: Any, x: Any, transposed: bool) -> Any:
    """Q x, as I - V T Vᵀ. PyTorch's gradient takes several operators for each reflection."""
    v, weights = packed.double()[..., : taus.size(-1)].tril(-1), taus.double().unsqueeze(-1)
    v = v + torch.eye(*v.shape[-2:], dtype=v.dtype, device=v.device)
    overlaps, sums = weights * (v.mT @ v), weights * (v.mT @ x.double())
    shares = torch.linalg.solve_triangular(overlaps, sums, upper=not transposed, unitriangular=True)
    return (x - v @ shares).to(packed.dtype)


def _householder_product(theirs: Any, packed: Any, taus: Any) -> Any:
    if not (_needs_gradient(packed, taus) and taus.numel()):
        return theirs(packed, taus)
    value = aten.linalg_householder_product(packed.detach(), taus.detach())
    first = torch.eye(*packed.shape[-2:], dtype=torch.float64, device=packed.device)
    return _with_derivatives_of(value, _reflected(packed, taus, first, False))


def _ormqr(
    theirs: Any, packed: Any, taus: Any, x: Any, left: bool = True, transpose: bool = False
) -> Any:
    if not (_needs_gradient(packed, taus) and taus.numel() and x.numel()):
        return theirs(packed, taus, x, left, transpose)
    value = aten.ormqr(packed.detach(), taus.detach(), x.detach(), left, transpose)
    formula = _reflected(packed, taus, x if left else x.mT, transpose == left)
    return _with_derivatives_of(value, formula if left else formula.mT)


def _in_row_major_order(theirs: Any, x: Any) -> Any:
    """For another layout, the gradient of a determinant would expect other factors."""
    return theirs(x.contiguous())


def _is_inside(x: Any, low: Any = None, high: Any = None) -> Any:
    if low is None or high is None:
        return x <= high if low is None else x >= low
    return (x >= low) & (x <= high)


def _clamped(chosen: Any, x: Any, low: Any = None, high: Any = None) -> Any:
    """At a tie, x takes the whole gradient. A NaN passes none."""
    if _needs_gradient(low):
        chosen = torch.where(x < low if high is None else (x < low) & (low < high), low, chosen)
    if _needs_gradient(high):
        chosen = torch.where(x > high if low is None else (x > high) | (high < low), high, chosen)
    return torch.where(_is_inside(x, low, high), x, chosen)


def _signs(value: Any) -> Any:
    """At a tie of two zeros, the operand that takes the gradient may have the other sign.

    `(x * signs + 0) * signs` gives a zero the value's sign, and changes nothing else.
    """
    return torch.ones_like(value).copysign(value)


def _choosing(choice: Callable[..., Any], theirs: Any, *given: Any) -> Any:
    """The operator's value, with the gradient of `choice`, which picks one of the operands."""
    if not _needs_gradient(*given):
        return theirs(*given)
    with torch.no_grad():
        value = theirs(*given).detach()
    signs = _signs(value)
    # A bound that is NaN spoils the value, though the other bound may take the gradient.
    return (choice(value, *given) * signs + value.where(value.isnan(), 0)) * signs


def _clamp_in_place(skipped: tuple[None, ...], theirs: Any, x: Any, *given: Any) -> Any:
    ends = *skipped, *given
    if _needs_gradient(*ends):
        return x.copy_(x.clamp(*ends))
    if not _needs_gradient(x):
        return theirs(x, *given)
    value, is_inside = x.detach().clamp(*ends), _is_inside(x, *ends)
    signs, rest = _signs(value), value.abs().masked_fill(is_inside, 0)
    return x.masked_fill_(~is_inside, 0).mul_(signs).add_(rest).mul_(signs)


_CHOICES: dict[Any, Callable[..., Any]] = {
    aten.clamp: _clamped,
    aten.clamp_min: _clamped,
    aten.clamp_max: lambda value, x, high: _clamped(value, x, None, high),
    aten.fmax: lambda _, a, b: torch.where((a >= b) | b.isnan(), a, b),
    aten.fmin: lambda _, a, b: torch.where((a <= b) | b.isnan(), a, b),
}
AT_TIES: dict[Any, Callable[..., Any]] = {
    **{
        getattr(packet, form): functools.partial(_choosing, choice)
        for packet, choice in _CHOICES.items()
        for form in packet.overloads()
        if form in ("default", "Tensor")
    },
    **{
        op: functools.partial(_clamp_in_place, (None,) if packet is aten.clamp_max_ else ())
        for packet in (aten.clamp_, aten.clamp_min_, aten.clamp_max_)
        for op in (packet.default, packet.Tensor)
    },
}
# Each takes PyTorch's kernel, and then the operator's arguments.
OURS: dict[Any, Callable[..., Any]] = {
    aten.cumprod.default: _cumprod,
    aten._linalg_det.default: _in_row_major_order,
    aten._linalg_slogdet.default: _in_row_major_order,
    aten.linalg_householder_product.default: _householder_product,
    aten.ormqr.default: _ormqr,
    aten.renorm.default: _renorm,
    aten.renorm_.default: _renorm_in_place,
}
# Until then PyTorch's own gradients at ties are these, and take fewer steps.
if torch.__version__ >= "2.14":
    OURS |= AT_TIES
