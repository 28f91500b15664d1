"""Factorisations and solvers, for matrices in the last two axes. Other axes broadcast.

Each is computed in float64 and rounded once. Nothing is raised for a singular matrix, or for one
that is not positive definite: the result then holds infinities or NaNs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from isoarch_kernels.api.functional import of_terms
from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, DType
from isoarch_kernels.core.nodes import Type
from isoarch_kernels.errors import ShapeError
from isoarch_kernels.primitives import linalg
from isoarch_kernels.primitives.checks import float_dtype
from isoarch_kernels.primitives.formulas import cast, squeeze, unsqueeze
from isoarch_kernels.primitives.routines.base import matrices

__all__ = [
    *("cholesky", "det", "eigh", "inv", "lstsq", "lu", "matrix_exp", "pinv", "qr", "slogdet"),
    *("solve", "solve_triangular", "svd"),
]
_OF_ANY_SHAPE = ("qr", "lu", "svd", "pinv", "lstsq")


def _in_float64(name: str, a: Term, *sides: Term, **settings: Any) -> Any:
    dtype = float_dtype(*(x.value.type for x in (a, *sides)))
    _, rows, _ = matrices(Type(FLOAT64, a.shape), square=name not in _OF_ANY_SHAPE)
    is_vector = any(b.ndim == 1 for b in sides)
    columns = [unsqueeze(b, 1) if is_vector else b for b in sides]
    if any(b.ndim < 2 or b.shape[-2] != rows for b in columns):
        raise ShapeError(f"the shapes {a.shape} and {sides[0].shape} need as many rows")
    settings |= {"dtype": dtype} if "rtol" in settings else {}
    made = _FORMULAS[name](*(cast(x, FLOAT64) for x in (a, *columns)), **settings)
    if isinstance(made, Term):
        return cast(squeeze(made, -1) if is_vector else made, dtype)
    return tuple(cast(x, dtype) for x in made)


def _call(name: str, *operands: Any, **settings: Any) -> Any:
    return of_terms(name, functools.partial(_in_float64, name), *operands, **settings)


def _factors(a: Term) -> tuple[Term, Term]:
    packed, swaps = a.builder.apply("lu", a)
    return packed, swaps


def _lu(a: Term) -> tuple[Term, Term, Term]:
    packed, swaps = _factors(a)
    return linalg.permutation(swaps, a.shape[-2]), *linalg.lu_triangles(packed)


def _pinv(a: Term, rtol: float | None, dtype: DType) -> Term:
    limit = linalg.usual_tolerance(a, dtype) if rtol is None else rtol
    u, s, vh = a.builder.apply("svd", a, full=False)
    return linalg.pseudo_inverse(u, s, vh, limit)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "cholesky": lambda a: a.apply("cholesky"),
    "qr": lambda a: a.builder.apply("qr", a),
    "lu": _lu,
    "eigh": lambda a: a.builder.apply("eigh", linalg.symmetric(a)),
    "svd": lambda a: a.builder.apply("svd", a, full=False),
    "solve_triangular": linalg.solve_triangular,
    "solve": lambda a, b: linalg.lu_solve(*_factors(a), b),
    "inv": lambda a: linalg.lu_solve(*_factors(a), linalg.identity(a)),
    "det": lambda a: linalg.determinant(*_factors(a.mT)),
    "slogdet": lambda a: linalg.log_determinant(*_factors(a.mT)),
    "pinv": _pinv,
    "lstsq": lambda a, b, **settings: linalg.product(_pinv(a, **settings), b),
    "matrix_exp": lambda a: a.apply("matrix_exp"),
}


def cholesky(a: Any) -> Any:
    """The lower triangular L with L @ L.mT = a. Only a's lower triangle is read."""
    return _call("cholesky", a)


def qr(a: Any) -> Any:
    """The reduced Q and R, with LAPACK's signs."""
    return _call("qr", a)


def lu(a: Any) -> Any:
    """P, L and U with P @ L @ U = a, by partial pivoting."""
    return _call("lu", a)


def eigh(a: Any) -> Any:
    """Eigenvalues in rising order, and eigenvectors as columns. Only the lower triangle is read."""
    return _call("eigh", a)


def svd(a: Any) -> Any:
    """The reduced U, the singular values in falling order, and Vh."""
    return _call("svd", a)


def solve_triangular(a: Any, b: Any, *, upper: bool = False, unit_diagonal: bool = False) -> Any:
    """The x with a @ x = b. Only one triangle of a is read."""
    return _call("solve_triangular", a, b, is_upper=upper, is_unit=unit_diagonal)


def solve(a: Any, b: Any) -> Any:
    """The x with a @ x = b, where b is one vector, or matrices."""
    return _call("solve", a, b)


def inv(a: Any) -> Any:
    """The inverse."""
    return _call("inv", a)


def det(a: Any) -> Any:
    """The determinant."""
    return _call("det", a)


def slogdet(a: Any) -> Any:
    """The determinant's sign, and the logarithm of its magnitude."""
    return _call("slogdet", a)


def pinv(a: Any, rtol: float | None = None) -> Any:
    """The pseudo-inverse. Singular values up to `rtol` times the greatest count as 0."""
    return _call("pinv", a, rtol=rtol)


def lstsq(a: Any, b: Any, rtol: float | None = None) -> Any:
    """The shortest x that brings a @ x nearest to b: `pinv(a, rtol) @ b`, rounded once."""
    return _call("lstsq", a, b, rtol=rtol)


def matrix_exp(a: Any) -> Any:
    """The matrix exponential."""
    return _call("matrix_exp", a)
