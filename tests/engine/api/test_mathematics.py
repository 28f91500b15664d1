"""ik.fft, ik.linalg and ik.special, against numpy, scipy and finite differences."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import isoarch_kernels as ik
from isoarch_kernels.core import tree
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.routines import reflections
from suite import test_mathematics as suite
from suite.inputs import uniform
from tests.engine.support import assert_matches_reference, assert_same_bits

linalg = ik.linalg


def run(function, *args):
    """The oracle compiles no kernels."""
    return ik.jit(function, "oracle")(*args)


def numbers(*shape):
    return uniform("mathematics", shape, "float64")


def assert_near(got, expected, tolerance=1e-13):
    assert got.shape == expected.shape
    scale = max(abs(expected).max(initial=0), np.finfo(float).tiny)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)


def joined(parts):
    return parts[0] + 1j * parts[1]


@pytest.mark.parametrize("n", [1, 2, 7, 37, 64, 127, 131, 400, 2 * 131, 37 * 41, 3 << 15])
def test_transforms_of_any_length_are_numpys(n):
    x, y = numbers(2, 2, n)
    assert_near(joined(run(ik.fft.fft, (x, y))), np.fft.fft(x + 1j * y), 3e-15)
    assert_near(joined(run(ik.fft.rfft, x)), np.fft.rfft(x), 3e-15)
    assert_near(run(ik.fft.irfft, (x, y), n), np.fft.irfft(x + 1j * y, n), 3e-15)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_lengths_axes_and_norms_are_numpys(name, norm):
    x = numbers(3, 4, 5)
    for s, axes in [(None, None), ((6, 2), (2, 0)), (None, (1,))]:
        got = run(lambda x: getattr(ik.fft, name)(x, s, axes, norm), x)  # noqa: B023
        expected = getattr(np.fft, name)(x, s, axes, norm)
        assert_near(got if name == "irfftn" else joined(got), expected)


def test_stft_is_the_transform_of_each_windowed_frame():
    x, window = numbers(2, 21), np.hanning(8)
    frames = np.lib.stride_tricks.sliding_window_view(x, 8, -1)[:, ::3]
    assert_near(joined(run(ik.fft.stft, x, window, 3)), np.fft.rfft(frames * window).swapaxes(1, 2))


@pytest.mark.parametrize("shape", [(5, 5), (2, 7, 4), (4, 7), (1, 1), (0, 3), (0, 2, 2)])
def test_factors_are_lapacks_across_panels(shape, monkeypatch):
    monkeypatch.setattr(reflections, "PANEL", 3)
    a = numbers(*shape)
    for got, expected in zip(run(linalg.qr, a), np.linalg.qr(a), strict=True):
        assert_near(got, expected)
    p, lower, upper = run(linalg.lu, a)
    assert_near(p @ lower @ upper, a)
    assert abs(lower).max(initial=0) <= 1
    square = a @ a.swapaxes(-1, -2) + np.eye(shape[-2])
    assert_near(run(linalg.cholesky, np.tril(square)), np.linalg.cholesky(square))
    assert_near(run(linalg.solve, square, a), np.linalg.solve(square, a))


AWKWARD = {
    "random": numbers(6, 6),
    "ones": np.ones((13, 13)),
    "zeros": np.zeros((3, 3)),
    "repeated": np.kron(np.eye(2), numbers(2, 2)),
    "opposite": np.array([[0.0, 1], [1, 0]]),
    "hilbert": scipy.linalg.hilbert(7),
    "huge": numbers(3, 3) * 1e300,
    "tiny": numbers(3, 3) * 1e-300,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_vectors_are_orthonormal_and_rebuild_the_matrix(name):
    a = AWKWARD[name]
    for x in (a, a[1:], a[:, : len(a) // 2]):
        u, s, vh = run(linalg.svd, x)
        assert_near(s, np.linalg.svd(x, compute_uv=False))
        assert_near(u * s @ vh, x)
        assert_near(np.stack([u.T @ u, vh @ vh.T]), np.stack([np.eye(len(s))] * 2))
    values, vectors = run(linalg.eigh, a)
    assert_near(values, np.linalg.eigvalsh(a))
    assert_near(vectors * values @ vectors.T, np.tril(a) + np.tril(a, -1).T)
    assert_near(vectors.T @ vectors, np.eye(len(a)))


def test_what_is_built_on_the_factors_is_numpys():
    a, low = numbers(2, 4, 4), numbers(5, 2) @ numbers(2, 3)
    assert_near(run(linalg.inv, a), np.linalg.inv(a))
    assert_near(run(linalg.det, a), np.linalg.det(a))
    assert_near(np.stack(run(linalg.slogdet, a)), np.stack(np.linalg.slogdet(a)))
    assert_near(run(linalg.matrix_exp, a * 9), scipy.linalg.expm(a * 9), 1e-12)
    assert_near(run(linalg.pinv, low), np.linalg.pinv(low))
    assert_near(run(linalg.lstsq, low, numbers(5)), np.linalg.lstsq(low, numbers(5))[0])


@pytest.mark.parametrize("name", ["qr", "eigh", "svd", "inv", "matrix_exp"])
def test_a_matrix_has_the_same_bits_in_any_batch(name):
    a = np.stack([np.diag([1.0, -0.0, 3]), numbers(3, 3) * 50, np.full((3, 3), np.nan)])
    together = tree.flatten(run(getattr(linalg, name), a))[0]
    for i in range(3):
        alone = tree.flatten(run(getattr(linalg, name), a[i]))[0]
        assert_same_bits(alone, [x[i] for x in together])


SPECIAL = {
    "lgamma": scipy.special.gammaln,
    **{x: getattr(scipy.special, x) for x in ("digamma", "i0", "i0e", "i1", "i1e", "erfcx")},
    **{x: getattr(scipy.special, x) for x in ("log_ndtr", "ndtri")},
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_are_scipys(name):
    edges = [0, 1, 2, 0.5, 1 + 2**-4, 10, 20, 1e-300, 600, -3, np.nan]
    x = np.concatenate([numbers(99) / 2, numbers(99) * 12, edges])
    np.testing.assert_allclose(run(getattr(ik.special, name), x), SPECIAL[name](x), rtol=2e-13)


DIFFERENTIABLE = {
    **{
        f"{name} {shape}": (getattr(linalg, name), shape)
        for name in ("qr", "lu", "svd", "pinv")
        for shape in [(3, 2), (2, 3)]
    },
    **{
        name: (getattr(linalg, name), (3, 3))
        for name in ("eigh", "inv", "det", "slogdet", "matrix_exp", "lu")
    },
    "cholesky": (lambda a: linalg.cholesky(a + 9 * np.eye(3)), (3, 3)),
    "solve": (lambda a: linalg.solve(a[:, :3], a[:, 3]), (3, 4)),
    "solve_triangular": (lambda a: linalg.solve_triangular(a, a.mT, upper=True), (3, 3)),
    "rfft": (ik.fft.rfft, (6,)),
    "irfft": (lambda x: ik.fft.irfft((x[0], x[1])), (2, 4)),
    "fft": (lambda x: ik.fft.fft((x[0], x[1]), norm="ortho"), (2, 5)),
    "fftn": (lambda x: ik.fft.fftn((x[0], x[1])), (2, 3, 2)),
    **{
        name: (lambda x, name=name: getattr(ik.special, name)(x * 11), (9,))
        for name in ("lgamma", "digamma", "i0e", "i1e", "log_ndtr")
    },
    "erfcx": (lambda x: ik.special.erfcx(x + 1), (9,)),
    "ndtri": (lambda x: ik.special.ndtri(x / 4 + 0.5), (9,)),
    "polygamma": (lambda x: ik.special.polygamma(2, x), (4,)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_match_finite_differences(name):
    function, shape = DIFFERENTIABLE[name]
    x, direction = numbers(*shape), uniform("direction", shape, "float64")
    if name in ("log_ndtr", "ndtri"):
        x[0] = 0  # where their formulas change sides

    def total(x):
        results = enumerate(tree.flatten(function(x))[0])
        return sum(ik.sum(y * uniform(i, tuple(map(int, y.shape)), "float64")) for i, y in results)

    jitted, step = ik.jit(total, "oracle"), 1e-6
    expected = (jitted(x + step * direction) - jitted(x - step * direction)) / (2 * step)
    assert (run(ik.grad(total), x) * direction).sum() == pytest.approx(expected, rel=1e-6)


def test_the_suite_runs_every_routine():
    text = "".join(str(ik.trace(function, suite.operand(function))) for function in suite.CASES)
    assert [name for name in dispatch.routines() if f"::{name}(" not in text] == []


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda-simulated"])
@pytest.mark.parametrize("function", suite.CASES)
def test_compiled_routines_match_the_reference(function, device):
    assert_matches_reference(function, suite.operand(function), device=device)


def test_a_compiled_routine_takes_new_sizes_and_layouts_and_can_be_saved(tmp_path):
    def function(a):
        return linalg.cholesky(a), a, np.ones(2)

    jitted = ik.jit(function)
    for size in (3, 70, 3):
        a = numbers(size, size) + 99 * np.eye(size)
        for x in (a, np.asfortranarray(a), a.astype(">f8")):
            factor, same, _ = jitted(x)
            assert_near(factor, np.linalg.cholesky(a))
            assert not np.shares_memory(same, x)
    ik.save(ik.trace(function, a), tmp_path / "factor.ik")
    assert_same_bits(ik.load(tmp_path / "factor.ik")(a), jitted(a))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: linalg.inv(np.ones((2, 3))),
            r"inv: takes square matrices, not the shape \(2, 3\)",
        ),
        (lambda: linalg.qr(np.ones(3)), "qr: takes matrices"),
        (lambda: linalg.det(np.ones((2, 2), int)), "det: takes floats, not int64"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), "solve: the shapes .* need as many rows"),
        (lambda: ik.fft.fft(np.ones(0)), "fft: a length must be positive, not 0"),
        (lambda: ik.fft.fft(np.ones(2), norm="unit"), "fft: norm is"),
        (lambda: ik.fft.rfft(np.ones(2, complex)), "rfft: takes a real array"),
        (lambda: ik.fft.fftn(np.ones(2), axes=(0, -1)), "fftn: needs distinct axes"),
    ],
)
def test_a_wrong_call_names_its_line_and_cause(call, message):
    with pytest.raises(ik.KernelError, match=rf"test_mathematics.py:\d+: {message}"):
        call()
