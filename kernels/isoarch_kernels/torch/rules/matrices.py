"""Factorisations and solvers. Each is computed in float64, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from isoarch_kernels.core.builder import Term
from isoarch_kernels.core.dtypes import FLOAT64, INT64
from isoarch_kernels.errors import UnsupportedError
from isoarch_kernels.primitives import linalg
from isoarch_kernels.primitives.complexes import Complex
from isoarch_kernels.primitives.formulas import cast, require, squeeze, unsqueeze
from isoarch_kernels.primitives.linalg import diagonal, first_failure, identity
from isoarch_kernels.torch.rules.base import Call, Rules
from isoarch_kernels.torch.rules.parts import REFUSAL

RULES = Rules()


def _rule(names: str, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def wide(x: Any) -> Any:
        return cast(x, FLOAT64) if isinstance(x, Term) and x.dtype.is_float else x

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def rule(*args: Any, **kwargs: Any) -> Any:
            return function(*map(wide, args), **{name: wide(x) for name, x in kwargs.items()})

        RULES.add(names, rule, **options)
        return function

    return register


def _turned(x: Term, turns: bool) -> Term:
    return x.mT if turns else x


def _nothing(x: Term) -> Term:
    """What PyTorch gives for a result that was not asked for."""
    return x.zeros((0,))


@_rule("linalg_solve_triangular")
def _solve_triangular(a: Term, b: Term, upper: bool, left: bool, unitriangular: bool) -> Term:
    a, b = _turned(a, not left), _turned(b, not left)
    return _turned(linalg.solve_triangular(a, b, upper == left, unitriangular), not left)


@_rule("triangular_solve")
def _triangular_solve(b: Term, a: Term, upper: bool, transpose: bool, is_unit: bool) -> Any:
    x = linalg.solve_triangular(_turned(a, transpose), b, upper != transpose, is_unit)
    return x, linalg.in_one_batch(a, b)[0]


def _checked(x: Term, info: Term, checks: bool, problem: str) -> Term:
    return require(x, info.ne(0), problem) if checks else x


@_rule("linalg_cholesky_ex")
def _cholesky(a: Term, upper: bool, check_errors: bool) -> tuple[Term, Term]:
    factor = _turned(a, upper).apply("cholesky")
    info = first_failure(~(diagonal(factor) > 0))
    factor = _checked(factor, info, check_errors, "the input is not positive-definite")
    return _turned(factor, upper), info


_rule("cholesky")(lambda a, upper: _cholesky(a, upper, True)[0])
_rule("cholesky_solve")(lambda b, a, upper: linalg.cholesky_solve(_turned(a, upper), b))


@_rule("cholesky_inverse")
def _cholesky_inverse(a: Term, upper: bool) -> Term:
    a = _checked(a, diagonal(a).eq(0).astype(INT64), True, "a diagonal element is zero")
    return linalg.symmetric(linalg.cholesky_solve(_turned(a, upper), identity(a)))


def _factored(a: Term, checks: bool = False) -> tuple[Term, Term, Term]:
    packed, swaps = a.builder.apply("lu", a)
    info = first_failure(diagonal(packed).eq(0))
    return _checked(packed, info, checks, "the input matrix is singular"), swaps, info


@_rule("linalg_lu_factor_ex")
def _lu_factor(a: Term, pivot: bool, check_errors: bool) -> tuple[Term, Term, Term]:
    packed, swaps, info = _factored(a, check_errors)
    return packed, swaps + 1, info


def _swaps(pivots: Term, packed: Term) -> Term:
    swaps = cast(pivots, INT64) - 1
    is_wrong = (swaps < 0) | (swaps >= packed.shape[-2])
    return require(swaps, is_wrong, "a pivot is out of range for the matrix")


@_rule("lu_unpack")
def _lu_unpack(packed: Term, pivots: Term, has_data: bool, has_pivots: bool) -> Any:
    blank, swaps = _nothing(packed), _swaps(pivots, packed)
    triangles = linalg.lu_triangles(packed) if has_data else (blank, blank)
    return linalg.permutation(swaps, packed.shape[-2]) if has_pivots else blank, *triangles


_rule("linalg_lu")(lambda a, pivot: _lu_unpack(*_lu_factor(a, pivot, False)[:2], True, True))


@_rule("linalg_lu_solve")
def _lu_solve(packed: Term, pivots: Term, b: Term, left: bool, adjoint: bool) -> Term:
    x = linalg.lu_solve(packed, _swaps(pivots, packed), _turned(b, not left), adjoint == left)
    return _turned(x, not left)


@_rule("_linalg_solve_ex")
def _solve(a: Term, b: Term, left: bool, check_errors: bool) -> tuple[Term, ...]:
    packed, pivots, info = _lu_factor(a, True, check_errors)
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    x = _lu_solve(packed, pivots, unsqueeze(b, -1) if is_vector else b, left, False)
    return squeeze(x, -1) if is_vector else x, packed, pivots, info


@_rule("linalg_inv_ex")
def _inverse(a: Term, check_errors: bool) -> tuple[Term, Term]:
    packed, swaps, info = _factored(a, check_errors)
    return linalg.lu_solve(packed, swaps, identity(a)), info


@_rule("_linalg_det")
def _determinant(a: Term) -> tuple[Term, ...]:
    """PyTorch's gradient takes these to be the factors of the transpose."""
    packed, swaps, _ = _factored(a.mT)
    return linalg.determinant(packed, swaps), packed, swaps + 1


@_rule("_linalg_slogdet")
def _log_determinant(a: Term) -> tuple[Term, ...]:
    packed, swaps, _ = _factored(a.mT)
    return *linalg.log_determinant(packed, swaps), packed, swaps + 1


@_rule("linalg_qr")
def _qr(a: Term, mode: str) -> tuple[Term, Term]:
    q, r = linalg.householder_qr(a, full=mode == "complete")
    return _nothing(a) if mode == "r" else q, r


_rule("geqrf")(lambda a: a.builder.apply("reflectors", a))
_rule("linalg_householder_product")(
    lambda a, taus: a.apply("orthogonal", taus, columns=a.shape[-1])
)
_rule("linalg_matrix_exp")(lambda a: a.apply("matrix_exp"))


@_rule("ormqr")
def _ormqr(packed: Term, taus: Term, x: Term, left: bool, transpose: bool) -> Term:
    return _turned(
        linalg.reflected(packed, taus, _turned(x, not left), transpose == left), not left
    )


@_rule("_linalg_eigh")
def _eigh(a: Term, triangle: str, has_vectors: bool) -> tuple[Term, Term]:
    whole = linalg.symmetric(_turned(a, triangle in "Uu"))
    if not has_vectors:
        return whole.apply("eigvalsh"), _nothing(a)
    values, vectors = a.builder.apply("eigh", whole)
    return values, vectors


def _finite(a: Term) -> Term:
    return require(a, ~(abs(a) < math.inf), "the input matrix contained non-finite values")


@_rule("_linalg_eigvals")
def _eigenvalues(a: Term | Complex) -> Complex:
    if isinstance(a, Complex):
        raise UnsupportedError(REFUSAL)
    real, imaginary = a.builder.apply("eigenvalues", _finite(a))
    return Complex(require(real, real.ne(real), "the algorithm failed to converge"), imaginary)


@_rule("_linalg_svd")
def _svd(a: Term, full: bool, has_vectors: bool, driver: Any = None) -> tuple[Term, Term, Term]:
    if not has_vectors:
        return _nothing(a), _finite(a).apply("svdvals"), _nothing(a)
    u, s, vh = a.builder.apply("svd", _finite(a), full=full)
    return u, s, vh


@_rule("linalg_pinv", takes_call=True)
def _pseudo_inverse(call: Call, a: Term, atol: Any, rtol: Any, hermitian: bool) -> Term:
    atol = a.zeros(()) if atol is None else cast(atol, FLOAT64)
    usual = (atol > 0).where(0, linalg.usual_tolerance(a, call.result_dtype))
    limits = [unsqueeze(cast(x, FLOAT64), -1) for x in (usual if rtol is None else rtol, atol)]
    if hermitian:
        values, vectors = _eigh(a, "L", True)
        return linalg.pseudo_inverse(vectors, values, vectors.mT, *limits)
    return linalg.pseudo_inverse(*_svd(a, False, True), *limits)
