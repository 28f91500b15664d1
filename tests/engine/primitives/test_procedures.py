"""A procedure's C and CUDA have the bits of its Python, at sizes that reach each tile and panel."""

import numpy as np
import pytest
import scipy.special

import isoarch_kernels as ik
from isoarch_kernels.api.functional import apply
from isoarch_kernels.core.dtypes import FLOAT64
from isoarch_kernels.primitives.routines.language import each, procedure
from isoarch_kernels.primitives.routines.work import _translated
from suite.inputs import uniform
from tests.engine.runtime.test_cuda import assert_ptx_is_exact, needs_nvrtc
from tests.engine.runtime.test_products import check, each_cpu  # noqa: F401
from tests.engine.support import module_of

linalg, fft = ik.linalg, ik.fft


def numbers(*shape, dtype="float64"):
    return uniform("procedures", shape, dtype)


def awkward(size):
    """A batch of them."""
    a, steps = numbers(size, size), 10.0 ** -np.linspace(0, 150, size)
    holed = [np.where(np.eye(size, k=-1) * (a > 0), x, a) for x in (np.nan, np.inf, -0.0, 5e-324)]
    plain = np.zeros_like(a), np.ones_like(a), np.eye(size, k=1), np.eye(size)[::-1], np.tril(a)
    return np.stack([*holed, *plain, a * 1e300, a * 1e-310, a * steps, a * steps[::-1]])


def eliminations(a):
    definite = a @ a.mT + np.eye(int(a.shape[-2]))
    return linalg.lu(a), linalg.cholesky(definite), linalg.solve(definite, a)


def orthogonal_factors(a):
    packed = apply("reflectors", a)
    return linalg.qr(a), linalg.svd(a), apply("reflected", *packed, a, transposed=True)


def of_squares(a):
    return linalg.eigh(a), linalg.matrix_exp(a), apply("eigenvalues", a)


def transforms(x):
    half = fft.rfft(x, norm="ortho")
    down = fft.ifft(half, 6, axis=max(x.ndim - 2, 0), norm="ortho")
    return half, fft.irfft(half), fft.fft(half), fft.ifft(half), down


SQUARES = [numbers(37, 37), numbers(1, 1), numbers(0, 0), numbers(0, 2, 2), awkward(5)]
OTHERS = [numbers(71, 19), numbers(2, 19, 35)[..., ::-1], numbers(3, 0)]
SIGNALS = [numbers(11, 2 * 8 * 4 * 3 * 5), numbers(9, 2 * 2 * 7 * 11, dtype="float32"), awkward(6)]
CASES = {
    eliminations: [*SQUARES, *OTHERS, numbers(131, 131)],
    orthogonal_factors: [*SQUARES, *OTHERS, numbers(300, 18)],
    of_squares: SQUARES,
    transforms: [*SIGNALS, numbers(2), numbers(0, 4)],
}


def test_a_compiled_solve_has_the_bits_of_its_python():
    check(linalg.solve, *([numbers(n, n), numbers(n, 45)] for n in (3, 131)))


@pytest.mark.slow
@pytest.mark.usefixtures("each_cpu")
@pytest.mark.parametrize("function", CASES)
def test_every_cpu_gives_the_bits_of_the_python(function):
    check(function, *([x] for x in CASES[function]))


@pytest.mark.slow
@pytest.mark.parametrize("function", CASES)
def test_simulated_cuda_gives_the_bits_of_the_python(function):
    small = [numbers(18, 18), awkward(4)[::3]] + [numbers(67, 9)] * (function is eliminations)
    given = [SIGNALS[1], SIGNALS[0][:2, :48]] if function is transforms else small
    check(function, *([x] for x in given), device="cuda-simulated")


@needs_nvrtc
@pytest.mark.slow
@pytest.mark.parametrize("function", CASES)
def test_the_cuda_compiles_and_its_ptx_is_exact(function):
    assert_ptx_is_exact(module_of(function, [numbers(6, 6)]).source)


@pytest.mark.slow
def test_threads_share_a_large_product_with_the_same_bits():
    check(linalg.inv, [numbers(600, 600)])


def run(function, *args):
    return ik.jit(function, "oracle")(*args)


def test_two_equal_rows_make_a_determinant_of_exactly_zero():
    a = numbers(40, 40)
    a[:, 31] = a[:, 2]
    assert run(linalg.det, a) == 0


def test_awkward_matrices_are_rebuilt_from_their_spectra():
    a = awkward(9)[2:]
    a = np.concatenate([a, np.triu(np.tril(a, 1)), np.triu(np.tril(a, 1), 1)])
    (u, s, vh), (values, vectors) = run(linalg.svd, a), run(linalg.eigh, a)
    limit = abs(a).max((1, 2), keepdims=True) * 1e-14 + 1e-322
    assert (abs(u * s[:, None] @ vh - a) <= limit).all()
    assert (abs(np.tril(vectors * values[:, None] @ vectors.swapaxes(1, 2) - a)) <= limit).all()
    assert (np.diff(s) <= 0).all() and (s >= 0).all() and (np.diff(values) >= 0).all()
    for q in (u, vh, vectors):
        assert abs(q @ q.swapaxes(1, 2) - np.eye(9)).max() < 1e-14


def test_polynomials_take_one_degree_or_a_degree_for_each_element():
    def legendre(x, degrees):
        return apply("polynomial", x, x, apply("expand", degrees, shape=x.shape), family="legendre")

    x = numbers(3, 400) / 2
    for degrees in (np.array(4.0), np.arange(400.0) % 5 + 1, np.array([[2.0], [2], [2]])):
        expected = scipy.special.eval_legendre(degrees.astype(int), x)
        np.testing.assert_allclose(run(legendre, x, degrees), expected, rtol=0, atol=1e-14)
        check(legendre, [x, degrees])


@pytest.mark.parametrize("function", [linalg.svd, linalg.eigh])
def test_a_matrix_that_is_not_finite_has_a_spectrum_of_nans(function):
    assert all(np.isnan(x).all() for x in run(function, awkward(9)[:2]))


def test_values_alone_have_the_bits_that_they_have_with_vectors():
    def both(a):
        alone = apply("svdvals", a), apply("eigvalsh", a + a.mT)
        return ik.cat(alone), ik.cat([linalg.svd(a)[1], linalg.eigh(a + a.mT)[0]])

    alone, together = run(both, numbers(6, 6))
    assert alone.tobytes() == together.tobytes()


@procedure
def _goes_on(x):
    for _ in range(len(x)):
        continue


@procedure
def _branches_in_lanes(x):
    for i in each(range(len(x))):
        x[i] = 1.0 if x[0] > 0 else 0.0


@procedure
def _changes_type(x):
    total = 0
    total += x[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [(_goes_on, "continue"), (_branches_in_lanes, "branch"), (_changes_type, "changes its type")],
)
def test_what_c_would_do_differently_is_refused(body, message):
    with pytest.raises(AssertionError, match=message):
        _translated(body, ((FLOAT64, 1),), ())
