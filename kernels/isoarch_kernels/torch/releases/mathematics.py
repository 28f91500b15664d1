"""The probes of special functions, complex numbers, linear algebra and the rarer layers.

Their matrices are tiny, since the reference interpreter takes each step of each loop.
"""

from __future__ import annotations

from typing import Any

import torch

from isoarch_kernels.torch.releases.inputs import Inputs, Probe

aten = torch.ops.aten


def _complex(t: Inputs, *shape: int) -> Any:
    return torch.complex(t(*shape), t(*shape))


def _complex_arithmetic(f: Any, t: Inputs) -> Any:
    a, b = f(t(6), t(6)), f(t(6), t(6))
    square = a.view(2, 3) @ b.view(2, 3).mH
    return a * b.conj() + 1j, a / b, a.abs(), a.angle(), a.exp(), a.log(), a.sqrt(), square.sum()


def _positive_definite(t: Inputs) -> Any:
    return t.of([2.5, 0.3, 0.3, 1.7], 2, 2)


def _pivots(t: Inputs) -> Any:
    return torch.tensor([2, 2], dtype=torch.int32).to(t.place)


def _counts(t: Inputs) -> Any:
    return t.of([0.0, 3.0, 400.0], 3, varies=False)


def _ctc(f: Any, t: Inputs) -> Any:
    return f(t(4, 2, 3), t.index(2, 2, 2) + 1, [4, 3], [2, 1])[0]


def _bags(f: Any, t: Inputs) -> Any:
    given = t.index(4, 5), torch.tensor([0, 3]).to(t.place), False
    weight, factors = t(4, 2), t(5)
    return [f(weight, *given, mode, False, None if mode else factors)[0] for mode in range(3)]


def _polynomials() -> str:
    families = [f"{x}chebyshev_polynomial_{kind}" for x in ("", "shifted_") for kind in "tuvw"]
    families += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l"]
    return " ".join(f"special_{name}" for name in [*families, "legendre_polynomial_p"])


_SPECIAL: dict[str, Probe] = {
    """lgamma digamma i0 special_i1 special_i0e special_i1e special_erfcx special_log_ndtr
    special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 frexp
    special_modified_bessel_k0 special_modified_bessel_k1 special_scaled_modified_bessel_k0
    special_scaled_modified_bessel_k1 special_spherical_bessel_j0 _neg_view
    """: lambda f, t: f(t.each()),
    "special_ndtri": lambda f, t: f(t.of([0.3, 0.001, 0.95, 1.0], 4)),
    "polygamma": lambda f, t: f(1, t(5)),
    "mvlgamma": lambda f, t: f(t.of([1.5, 20.0], 2), 3),
    "special_zeta": lambda f, t: f(t.of([2.0, 3.5], 2, varies=False), t.fixed(2)),
    "igamma igammac": lambda f, t: f(t.of([1.0, 3.0], 2, varies=False), t.of([0.01, 30.0], 2)),
    _polynomials(): lambda f, t: f(t.fixed(5), 3),
    "hann_window hamming_window blackman_window bartlett_window kaiser_window": lambda f, t: f(
        5, **t.options
    ),
}
_COMPLEX: dict[str, Probe] = {
    "complex": _complex_arithmetic,
    "conj_physical": lambda f, t: (aten.conj_physical_(t.fixed(2)), f(_complex(t, 3))),
    "polar": lambda f, t: f(t(5), t(5)),
    "view_as_complex": lambda f, t: f(t(3, 2)),
    "view_as_real _conj": lambda f, t: f(_complex(t, 3)),
    "_fft_r2c": lambda f, t: f(t(2, 5), [0, 1], 1, True),
    "_fft_c2c": lambda f, t: f(_complex(t, 3), [0], 2, False),
    "_fft_c2r": lambda f, t: f(_complex(t, 3), [0], 2, 4),
    "fft_fftfreq fft_rfftfreq": lambda f, t: f(7, 0.3, **t.options),
    "stft": lambda f, t: f(t(8), 4, 2, 4, t(4), False, True, True),
}
_MATRICES: dict[str, Probe] = {
    """linalg_qr linalg_lu linalg_lu_factor_ex linalg_inv_ex _linalg_det _linalg_slogdet
    _linalg_eigh _linalg_svd linalg_pinv""": lambda f, t: f(t(2, 2)),
    "geqrf linalg_matrix_exp": lambda f, t: f(
        t.of([0.5, -0.7, 0.3, 0.1], 2, 2, varies=f is not aten.geqrf)
    ),
    "linalg_cholesky_ex cholesky cholesky_inverse": lambda f, t: f(_positive_definite(t)),
    "cholesky_solve triangular_solve": lambda f, t: f(t(2, 1), _positive_definite(t)),
    "linalg_solve_triangular": lambda f, t: f(_positive_definite(t), t(2, 1), upper=True),
    "_linalg_eigvals": lambda f, t: f(t.of([0.5, -0.7, 0.3, 0.1, 2.5], 3, 3, varies=False)),
    "_linalg_solve_ex": lambda f, t: f(t(2, 2), t(2)),
    "linalg_lstsq": lambda f, t: f(t.fixed(3, 2), t.fixed(3, 1), driver="gelsd"),
    "lu_unpack": lambda f, t: f(t(2, 2), _pivots(t)),
    "linalg_lu_solve": lambda f, t: f(_positive_definite(t), _pivots(t), t(2, 1)),
    "linalg_householder_product": lambda f, t: f(t(3, 2), t.of([1.5, 0.3], 2)),
    "ormqr": lambda f, t: f(t.fixed(3, 2), t.fixed(2), t(3, 1)),
}
_RANDOM: dict[str, Probe] = {
    "_standard_gamma": lambda f, t: f(t.positive(3)),
    "_sample_dirichlet": lambda f, t: f(t.positive(2, 3)),
    "_standard_gamma_grad": lambda f, t: f(t.positive(2), t.of([0.01, 30.0], 2, varies=False)),
    "_dirichlet_grad": lambda f, t: f(
        *(t.of(x, 2, varies=False) for x in ([0.01, 0.99], [0.5], [2.5]))
    ),
    "poisson": lambda f, t: f(_counts(t)),
    "binomial": lambda f, t: f(_counts(t), t.of([0.7], 3, varies=False)),
    "cauchy": lambda f, t: f(t.fixed(9)),
    "rrelu_with_noise": lambda f, t: [f(t(9), t.fixed(9), 0.1, 0.3, x) for x in (False, True)],
}
_OTHERS: dict[str, Probe] = {
    "logcumsumexp mode": lambda f, t: f(t(2, 5), 1),
    "histc": lambda f, t: f(t.fixed(17), 4, -1, 3),
    "histogram": lambda f, t: f(t.fixed(17), 4, density=True),
    "bincount": lambda f, t: f(t.index(4, 7), t.fixed(7)),
    "_unique2 unique_consecutive": lambda f, t: f(t.of([1, 1, 0, 3], 6, varies=False), True, True),
    "_cdist_forward": lambda f, t: [f(t.fixed(2, 3), t.fixed(3, 3), p, None) for p in (1, 3)],
    "cdist": lambda f, t: f(t(2, 3), t(3, 3)),
    "_euclidean_dist": lambda f, t: f(t(2, 3), t(3, 3)),
    "_pdist_forward": lambda f, t: f(t(3, 2)),
    "_weight_norm_interface": lambda f, t: f(t(2, 3), t(2, 1))[0],
    "_trilinear": lambda f, t: f(t(2, 3), t(2, 3, 2), t(2, 2), [1, 3], [0], [1, 2], [2, 3]),
    "index_reduce": lambda f, t: [f(t(4), 0, t.index(4, 5), t(5), x) for x in ("prod", "amax")],
    "_unsafe_masked_index": lambda f, t: f(t(4), t.mask(5), [t.index(4, 5)], 1),
    "_unsafe_masked_index_put_accumulate": lambda f, t: f(t(4), t.mask(5), [t.index(4, 5)], t(5)),
    "_ctc_loss": _ctc,
    "multi_margin_loss": lambda f, t: f(t(2, 4), t.index(4, 2), 2),
    "multilabel_margin_loss_forward": lambda f, t: f(t(2, 4), t.index(4, 2, 4) - 1, 1),
    "_embedding_bag": _bags,
    "grid_sampler_2d": lambda f, t: [
        f(t(1, 1, 2, 3), t(1, 1, 2, 2), n, n, False) for n in range(2)
    ],
    "affine_grid_generator": lambda f, t: f(t(1, 2, 3), [1, 1, 2, 3], False),
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa": lambda f, t: f(t(1, 1, 5, 3), [2, 4], False),
}
TABLES = (_SPECIAL, _COMPLEX, _MATRICES, _RANDOM, _OTHERS)
