"""The error of special functions, transforms and factorisations, beside PyTorch's own.

engine_accuracy.py prints these with --operators. Each is run on the same inputs in the engine and
in PyTorch. A function's error is the largest against mpmath, relative to the true value, or where
it has zeros to at least 1. A transform's is that against numpy's long doubles, and a
factorisation's is its residual; both are relative to the largest element.
"""

import math
import time

import mpmath
import numpy as np
import torch
from torch import fft, linalg, special

import isoarch_kernels.torch as ikt

POINTS = 300


def spread(low, high):
    return np.random.default_rng(0).uniform(low, high, POINTS)


def sizes(low, high):
    return 10.0 ** spread(low, high)


def gamma_slope(a, x):
    density = x ** (a - 1) * mpmath.exp(-x) / mpmath.gamma(a)
    return mpmath.diff(lambda a: mpmath.gammainc(a, x, regularized=True), a) / density


def beta_slope(x, a, total):
    b = total - a
    density = x ** (a - 1) * (1 - x) ** b / mpmath.beta(a, b)
    return -mpmath.diff(lambda a: mpmath.betainc(a, b, 0, x, regularized=True), a) / density


def quantile(p):
    start = float(special.ndtri(torch.tensor(float(p), dtype=torch.float64)))
    return mpmath.findroot(lambda y: mpmath.log(mpmath.ncdf(y) / p), start)


def functions():
    """The function, the true one, the operands, and the least magnitude for an error."""
    mp, shapes, wide = mpmath, sizes(-1, 2.5), np.concatenate([spread(-30, 30), sizes(-6, 1.9)])
    both = np.concatenate([spread(-20, 20), sizes(-8, 8)])
    draws = np.random.default_rng(1).gamma(shapes) + 1e-6
    others = shapes[::-1].clip(max=30)
    shares = np.random.default_rng(1).beta(shapes.clip(max=30), others).clip(1e-4, 1 - 1e-4)
    beta = [x[:40] for x in (shares, shapes.clip(max=30), shapes.clip(max=30) + others)]
    return {
        "lgamma": (torch.lgamma, lambda x: mp.log(abs(mp.gamma(x))), [both], 1),
        "digamma": (torch.digamma, mp.digamma, [both], 1),
        "trigamma": (lambda x: x.polygamma(1), lambda x: mp.zeta(2, x), [both], 0),
        "zeta": (special.zeta, mp.zeta, [spread(1.1, 9), sizes(-1, 2)[::-1]], 0),
        "igammac": (
            torch.igammac,
            lambda a, x: mp.gammainc(a, x, regularized=True),
            [shapes, draws],
            0,
        ),
        "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [spread(-3, 9)], 0),
        "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [spread(-30, 6)], 0),
        "ndtri": (special.ndtri, quantile, [np.concatenate([spread(0, 1), sizes(-30, -1)])], 0),
        "i0": (special.i0, lambda x: mp.besseli(0, x), [wide], 0),
        "i1e": (special.i1e, lambda x: mp.besseli(1, x) / mp.exp(abs(x)), [wide], 0),
        "k1": (special.modified_bessel_k1, lambda x: mp.besselk(1, x), [sizes(-3, 1.8)], 0),
        "j0": (special.bessel_j0, lambda x: mp.besselj(0, x), [wide], 1),
        "y1": (special.bessel_y1, lambda x: mp.bessely(1, x), [sizes(-2, 2)], 1),
        "gradient of a gamma draw": (
            torch._standard_gamma_grad,
            gamma_slope,
            [shapes[:40], draws[:40]],
            0,
        ),
        "gradient of a beta draw": (torch._dirichlet_grad, beta_slope, beta, 0),
    }


def function_row(function, truth, operands, least):
    # The same values serve both dtypes.
    operands = [torch.tensor(x.copy()).float() for x in operands]
    true = [truth(*map(mpmath.mpf, at)) for at in zip(*(x.tolist() for x in operands), strict=True)]

    def error(got):
        pairs = zip(got.tolist(), true, strict=True)
        return max(math.inf if y != y else float(abs(y - t) / max(abs(t), least)) for y, t in pairs)

    return function, operands, lambda got, *_: error(got)


def long(x):
    return x.numpy().astype(np.clongdouble if x.is_complex() else np.longdouble)


def gap(got, true):
    return float(abs(got - true).max() / abs(true).max())


def crooked(q):
    return gap(long(q).T @ long(q), np.eye(q.shape[1]))


def exponential(a):
    x = long(a) / 64
    total = term = np.eye(len(x), dtype=np.longdouble)
    for n in range(1, 25):
        term = term @ x / n
        total = total + term
    return np.linalg.matrix_power(total, 64)


def array_rows():
    """The function, the operands, and the error from the results and the operands."""
    torch.manual_seed(0)
    a, b = torch.randn(256, 256), torch.randn(256, 8)
    positive = a @ a.T / 256 + torch.eye(256)
    positive = positive.tril() + positive.tril(-1).T

    def of_transform(y, x):
        return gap(long(y), np.fft.rfft(long(x)))

    return {
        "rfft, 3,001 of 400": (fft.rfft, [torch.randn(3001, 400)], of_transform),
        "rfft of 65,537, a prime": (fft.rfft, [torch.randn(65537)], of_transform),
        "qr, 256²": (
            linalg.qr,
            [a],
            lambda y, a: max(gap(long(y.Q) @ long(y.R), long(a)), crooked(y.Q)),
        ),
        "cholesky, 256²": (
            linalg.cholesky,
            [positive],
            lambda y, a: gap(long(y) @ long(y).T, long(a)),
        ),
        "solve, 256²": (linalg.solve, [a, b], lambda y, a, b: gap(long(a) @ long(y), long(b))),
        "eigh, 256²": (
            linalg.eigh,
            [a + a.T],
            lambda y, a: max(gap(long(y[1]) * long(y[0]) @ long(y[1]).T, long(a)), crooked(y[1])),
        ),
        "svd, 256²": (
            linalg.svd,
            [a],
            lambda y, a: max(gap(long(y.U) * long(y.S) @ long(y.Vh), long(a)), crooked(y.U)),
        ),
        "matrix_exp, 64²": (
            linalg.matrix_exp,
            [a[:64, :64]],
            lambda y, a: gap(long(y), exponential(a)),
        ),
    }


def report():
    """Whether each float32 error is within twice PyTorch's, or else within one rounding."""
    torch.set_num_threads(1)
    print("| | float32 | PyTorch's | float64 | PyTorch's | ms of CPU | PyTorch's |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    rows = {name: function_row(*row) for name, row in functions().items()} | array_rows()
    is_near = True
    for name, (function, operands, error) in rows.items():
        errors, times = [], []
        for dtype in (torch.float32, torch.float64):
            given = [x.to(dtype) for x in operands]
            for run in (ikt.same_bits()(function), function):
                errors.append(error(run(*given), *given))
        for block in (ikt.same_bits(), torch.no_grad()):
            with block:
                function(*operands)
                start = time.process_time()
                function(*operands)
                times.append(1000 * (time.process_time() - start))
        cells = [f"{x:.1e}" for x in errors] + [f"{x:.2f}" for x in times]
        print("|", " | ".join([name, *cells]), "|", flush=True)
        is_near &= errors[0] <= max(2 * errors[1], 2**-23)
    return is_near
