"""Transforms, special functions and every routine, in float64 so that each bit of them shows."""

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply

from .inputs import arrays

pytestmark = pytest.mark.same_everywhere


def flat(*results):
    return ik.cat([x.reshape(-1).astype("float64") for x in results])


def transforms(x):
    # Two stages of a real transform, and Bluestein's convolution.
    return flat(*ik.fft.rfft(x[:66]), ik.fft.irfft((x[:66], x[65:]), 131))


def special_functions(x):
    return flat(ik.special.lgamma(x), ik.special.digamma(x), ik.special.i0e(x), ik.special.erfcx(x))


def factorisations(a):
    factor = ik.linalg.cholesky(a @ a.mT)
    return flat(factor, ik.linalg.solve(a, a.mT), ik.linalg.matrix_exp(a))


def spectra(a):
    return flat(*ik.linalg.qr(a), *ik.linalg.svd(a), *ik.linalg.eigh(a))


def reflections(a):
    given = apply("reflectors", a)
    return flat(
        apply("orthogonal", *given, columns=3), apply("reflected", *given, a, transposed=True)
    )


def values_alone(a):
    return flat(apply("svdvals", a), apply("eigvalsh", a + a.mT))


def eigenvalues(a):
    return flat(*apply("eigenvalues", a))


def recurrences(x):
    a, share = abs(x) + 1, 1 / (abs(x) + 2)
    return flat(
        apply("gamma_fraction", a, a, share, x > 99),
        apply("beta_fraction", a, a, a, share),
        apply("polynomial", x, x, ik.floor(a), family="legendre"),
        apply("ctc_paths", x.reshape(3, 2, 3), x[:6].reshape(2, 3) > 0),
    )


def draws(x):
    key, mean = np.array(7, np.int64), ik.floor(abs(x)) + 1
    counts = apply("draw_poisson", key, mean), apply("draw_binomial", key, mean * 3, x * 0 + 0.3)
    return flat(apply("draw_gamma", key, abs(x) / 9), *counts)


# Each function, with its operand's shape and greatest magnitude.
CASES = {
    transforms: ((131,), 2.0),
    special_functions: ((18,), 25.0),
    factorisations: ((2, 3, 3), 2.0),
    spectra: ((2, 3, 3), 2.0),
    reflections: ((19, 18), 2.0),
    values_alone: ((5, 5), 2.0),
    eigenvalues: ((4, 4), 2.0),
    recurrences: ((18,), 4.0),
    draws: ((18,), 25.0),
}


def operand(function):
    shape, limit = CASES[function]
    return arrays(function.__name__, [shape], "float64", limit)[0]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_values(golden, target, function):
    golden.array(ik.jit(function, target.device)(operand(function)))
