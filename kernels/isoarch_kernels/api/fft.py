"""Fourier transforms of any length, with numpy's names and arguments.

A complex array is a tuple of its real and imaginary parts. An operand may also be a real array, or
one of numpy's complex arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from isoarch_kernels.api.functional import of_terms
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.locations import located
from isoarch_kernels.errors import DTypeError, ShapeError
from isoarch_kernels.primitives import fourier
from isoarch_kernels.primitives.checks import float_dtype, integers, natural, normal_axis
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import together

__all__ = ["fft", "fftn", "ifft", "ifftn", "irfft", "irfftn", "rfft", "rfftn", "stft"]
# How many times a forward transform is divided by the square root of its size.
_HALVES = {None: 0, "backward": 0, "ortho": 1, "forward": 2}


def _plan(x: Term, sizes: Any, axes: Any, is_half: bool) -> dict[int, int]:
    """The length of the transform along each axis."""
    if axes is None:
        axes = range(-x.ndim if sizes is None else -len(integers(sizes, "a length")), 0)
    dims = [normal_axis(axis, x.shape) for axis in integers(axes, "an axis")]
    lengths = [x.shape[dim] for dim in dims] if sizes is None else [*integers(sizes, "a length")]
    if not 0 < len(set(dims)) == len(dims) == len(lengths):
        raise ShapeError(f"needs distinct axes and a length for each, not {axes} and {sizes}")
    if is_half and sizes is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    return {dim: natural(n, "a length", 1) for dim, n in zip(dims, lengths, strict=True)}


def _transform(*parts: Term, sizes: Any, axes: Any, norm: Any, inverse: bool, real: bool) -> Any:
    dtype = float_dtype(*(x.value.type for x in parts))
    if norm not in _HALVES:
        raise ShapeError(f'norm is "backward", "ortho" or "forward", not {norm!r}')
    if real and not inverse and len(parts) == 2:
        raise DTypeError("takes a real array, not a complex one")
    given = list(together(*parts))
    lengths = _plan(given[0], sizes, axes, real and inverse)
    dims = list(lengths)
    for dim, n in lengths.items():
        is_half = real and inverse and dim == dims[-1]
        given = [fourier.fitted(x, dim, n // 2 + 1 if is_half else n) for x in given]
    z = Complex(*given) if len(given) == 2 else given[0]
    halves = 2 - _HALVES[norm] if inverse else _HALVES[norm]
    ending = fourier.Ending.of(list(lengths.values()), halves, dtype)
    if real and inverse:
        return fourier.to_real(Complex.of(z), dims, lengths[dims[-1]], ending)
    result = (
        fourier.from_real(given[0], dims, ending)
        if real
        else fourier.transform(z, dims, inverse, ending)
    )
    return result.re, result.im


def _call(name: str, x: Any, sizes: Any, axes: Any, norm: str | None) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind == "c":
        x = x.real, x.imag
    if isinstance(x, tuple) and len(x) != 2:
        raise located(ShapeError(f"a complex array is a tuple of two parts, not of {len(x)}"), name)
    how = {"norm": norm, "inverse": name.startswith("i"), "real": "r" in name}
    return of_terms(
        name, _transform, *x if isinstance(x, tuple) else [x], sizes=sizes, axes=axes, **how
    )


def fft(x: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The transform along one axis, which is first cut or filled with zeros to the length n."""
    return _call("fft", x, n, axis, norm)


def ifft(x: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The inverse of `fft`."""
    return _call("ifft", x, n, axis, norm)


def rfft(x: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The first n // 2 + 1 terms of a real array's transform."""
    return _call("rfft", x, n, axis, norm)


def irfft(x: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The inverse of `rfft`: a real array of length n, which by default is even."""
    return _call("irfft", x, n, axis, norm)


_Numbers = Sequence[int] | None


def fftn(x: Any, s: _Numbers = None, axes: _Numbers = None, norm: str | None = None) -> Any:
    """The transform along several axes, by default all, with the lengths s."""
    return _call("fftn", x, s, axes, norm)


def ifftn(x: Any, s: _Numbers = None, axes: _Numbers = None, norm: str | None = None) -> Any:
    """The inverse of `fftn`."""
    return _call("ifftn", x, s, axes, norm)


def rfftn(x: Any, s: _Numbers = None, axes: _Numbers = None, norm: str | None = None) -> Any:
    """As `fftn` of a real array, with only the first half along the last of the axes."""
    return _call("rfftn", x, s, axes, norm)


def irfftn(x: Any, s: _Numbers = None, axes: _Numbers = None, norm: str | None = None) -> Any:
    """The inverse of `rfftn`."""
    return _call("irfftn", x, s, axes, norm)


def _stft(x: Term, window: Term, hop: int) -> Any:
    if window.ndim != 1:
        raise ShapeError(f"the window has one axis, not the shape {window.shape}")
    frames = x.apply("windows", dim=-1, size=window.size, step=hop, dilation=1) * window
    parts = _transform(frames, sizes=None, axes=-1, norm=None, inverse=False, real=True)
    return tuple(part.mT for part in parts)


def stft(x: Any, window: Any, hop: int) -> Any:
    """`rfft` of each frame times the window, as [..., frequencies, frames]. Nothing is padded."""
    return of_terms("stft", _stft, x, window, hop=hop)
