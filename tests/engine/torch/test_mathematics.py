"""Complex numbers, linear algebra and samplers, as scripts use them."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
import torch.nn.functional as F
from torch import distributions, nn

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from suite.inputs import uniform

from .support import compiled, digest

pytestmark = pytest.mark.filterwarnings("ignore")


def numbers(*shape, dtype="float32"):
    return torch.from_numpy(uniform("torch mathematics", shape, dtype))


def spectrogram(x):
    window = torch.hann_window(12)
    spectrum = torch.stft(x, 12, 5, window=window, return_complex=True)
    return spectrum.abs() ** 2, torch.istft(spectrum * 1j, 12, 5, window=window)


def rotary(x):
    turns = torch.polar(torch.ones(3, 2), torch.arange(6.0).view(3, 2))
    return torch.view_as_real(torch.view_as_complex(x.view(-1, 3, 2, 2)) * turns.conj()).flatten(2)


def marked(x):
    """Conjugates and negations that PyTorch only marks."""
    z = torch.complex(x[0], x[1]).view(6, 6)
    return z.mH @ z, z.conj().imag.double(), torch.fft.ifft(x), z.conj().to(torch.complex128)


def gaussian(x):
    square = x[0, :9].view(3, 3)
    normal = distributions.MultivariateNormal(x[1, :3], square @ square.T + torch.eye(3))
    return normal.log_prob(x[1, 3:9].view(2, 3)), normal.entropy(), normal.precision_matrix


def determinants(x):
    a = x[0, :9].view(3, 3)
    return a.det(), a.T.det(), a.T.slogdet()[1], torch.linalg.solve(a.T, x[1, :3])


def reflections(x):
    packed, taus, other = x[0, :12].view(4, 3), x[1, :3], x[1, 4:12].view(2, 4)
    turned = [torch.ormqr(packed, taus, other, False, transpose) for transpose in (False, True)]
    return torch.linalg.householder_product(packed, taus[:2]), turned


def alignment(x):
    scores = x.view(6, 3, 4).log_softmax(2)
    given = torch.tensor([1, 1, 2, 3, 3, 3, 3]), [6, 4, 5], [3, 0, 4]
    return F.ctc_loss(scores, *given, reduction="none", zero_infinity=True)


def packed(x):
    batch = nn.utils.rnn.pack_padded_sequence(x.view(6, 3, 4), [2, 6, 3], enforce_sorted=False)
    weights = [x[0, :8].view(2, 4), x[1, :4].view(2, 2)]
    settings = False, 1, 0.0, False, False
    data, _ = torch.rnn_tanh(*batch[:2], torch.zeros(1, 3, 2), weights, *settings)
    return nn.utils.rnn.pad_packed_sequence(batch._replace(data=data))[0]


def weight_norm(x):
    return [
        torch._weight_norm(x.view(4, 3, 6), g, dim)
        for g, dim in [(x[0, :4].view(4, 1, 1), 0), (x[1, :6].view(1, 1, 6), 2)]
    ]


def resized_bytes(x):
    image = (x.detach().view(1, 1, 8, 9) * 63 + 128).to(torch.uint8)
    return [F.interpolate(image, (3, 13), mode=m, antialias=True) for m in ("bilinear", "bicubic")]


def counts(x):
    whole = (x.detach().flatten() * 2 + 4).long()
    return (
        whole.bincount(minlength=12),
        whole.bincount(x.detach().flatten()),
        *whole.unique(return_counts=True),
    )


def bounded_bags(x):
    weight = x.detach().view(18, 4).clone()
    return F.embedding_bag(torch.tensor([[1, 2], [5, 1]]), weight, max_norm=2.0), weight


def with_gradient(function):
    x = numbers(2, 36).requires_grad_()
    results = torch.utils._pytree.tree_leaves(function(x))
    total = sum(
        (y * (2 + 1j)).real.square().sum() if y.is_complex() else y.sin().sum() for y in results
    )
    return results, total.requires_grad and torch.autograd.grad(total, x)


@pytest.mark.parametrize(
    "function",
    [
        spectrogram,
        rotary,
        marked,
        gaussian,
        determinants,
        reflections,
        alignment,
        packed,
        weight_norm,
        resized_bytes,
        counts,
        bounded_bags,
    ],
)
def test_values_and_gradients_are_near_pytorchs(function):
    with ikt.same_bits("oracle"):
        got = with_gradient(function)
    torch.testing.assert_close(got, with_gradient(function), rtol=2e-4, atol=2e-4)


def test_a_marked_conjugate_is_heeded_inside_a_composite_operator():
    z = torch.complex(*numbers(2, 4))
    with ikt.same_bits("oracle"), torch.inference_mode():
        got = torch.fft.hfft(z), torch.linalg.vecdot(z, z)
    torch.testing.assert_close(got, (torch.fft.hfft(z), torch.linalg.vecdot(z, z)))


@pytest.mark.slow
@pytest.mark.parametrize("function", [rotary, marked, determinants, weight_norm])
def test_compiled_results_have_the_same_bits(function):
    with ikt.same_bits("oracle"):
        eager, fused = (f(numbers(2, 36)) for f in (function, compiled(function, fullgraph=True)))
        assert digest(*(x.resolve_conj() for x in eager)) == digest(
            *(x.resolve_conj() for x in fused)
        )


@pytest.mark.slow
def test_a_compiled_factorisation_has_a_gradient_and_still_fails_on_a_wrong_matrix():
    x = torch.eye(2, requires_grad=True)
    with ikt.same_bits("oracle"):
        factor = compiled(lambda x: torch.linalg.cholesky(x), fullgraph=True)
        factor(x).trace().backward()
        assert x.grad.tolist() == [[0.5, 0], [0, 0.5]]
        with pytest.raises(RuntimeError, match="not positive-definite"):
            factor(-x)


def test_an_exported_program_holds_transforms_and_solvers(tmp_path):
    def model(x):
        features = torch.stft(x, 8, 4, window=torch.hann_window(8), return_complex=True).abs()
        return torch.linalg.solve(features @ features.mT + torch.eye(5), features)

    x = numbers(2, 36)
    with ikt.same_bits("oracle"):
        expected = model(x)
        ikt.export(model, (x,)).save(tmp_path / "model.ik")
    assert digest(ik.load(tmp_path / "model.ik", "oracle")(x.numpy())) == digest(expected)
    with pytest.raises(ik.BoundsError, match="not positive-definite"):
        program = ikt.export(torch.linalg.cholesky, (torch.eye(2),))
        ik.Program(program.graph, "oracle")(np.zeros((2, 2), "float32"))


@pytest.mark.parametrize(
    "name", ["qr", "eigh", "svd", "inv", "det", "slogdet", "pinv", "matrix_exp"]
)
def test_both_front_ends_give_the_same_bits(name):
    a = numbers(4, 4, dtype="float64")
    with ikt.same_bits("oracle"):
        got = getattr(torch.linalg, name)(a)
    assert digest(got) == digest(ik.jit(getattr(ik.linalg, name), "oracle")(a.numpy()))


def test_an_exported_program_takes_and_gives_complex_numbers_as_pairs():
    pairs = numbers(3, 2)
    program = ikt.export(lambda z: z * 1j, (torch.view_as_complex(pairs),))
    got = ik.Program(program.graph, "oracle")(pairs.numpy())
    assert got.tolist() == [[-im, re] for re, im in pairs.tolist()]


def test_adam_steps_complex_weights_as_pytorch_does():
    def stepped():
        weight = nn.Parameter(torch.complex(*numbers(2, 5)))
        optimiser = torch.optim.Adam([weight], lr=0.1)
        for _ in range(2):
            (weight * weight + 1j).abs().sum().backward()
            optimiser.step()
        return weight

    with ikt.same_bits("oracle"):
        got = stepped()
    torch.testing.assert_close(got, stepped())


def test_failures_raise_pytorchs_errors():
    with ikt.same_bits("oracle"):
        with pytest.raises(torch.linalg.LinAlgError, match="leading minor of order 2"):
            torch.linalg.cholesky(torch.tensor([[1.0, 2], [2, 1]]))
        with pytest.raises(torch.linalg.LinAlgError, match="singular"):
            torch.linalg.inv(torch.ones(3, 3))
        with pytest.raises(ik.UnsupportedError, match="no rule for it on complex numbers"):
            torch.linalg.qr(torch.ones(2, 2, dtype=torch.complex64))


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1", "k0", "k1"])
def test_bessels_functions_are_scipys_near_and_far(name):
    x = torch.logspace(-2, 2.5, 200, dtype=torch.float64)
    with ikt.same_bits("oracle"):
        got = getattr(torch.special, f"{'modified_' * ('k' in name)}bessel_{name}")(x)
    truth = getattr(scipy.special, f"{name[0]}v")(int(name[1]), x.numpy())
    np.testing.assert_allclose(got, truth, rtol=1e-13, atol=0 if "k" in name else 1e-15)


def test_a_pivot_or_a_degree_out_of_range_is_refused():
    with ikt.same_bits("oracle"):
        with pytest.raises(ik.BoundsError, match="pivot is out of range"):
            torch.linalg.lu_solve(torch.eye(2), torch.tensor([1, 3]).int(), torch.eye(2))
        with pytest.raises(ik.BoundsError, match="degree is at most 131072"):
            torch.special.legendre_polynomial_p(torch.ones(2), 131073)


def test_orthogonal_initial_weights_are_orthogonal():
    with ikt.same_bits("oracle"):
        weight = nn.init.orthogonal_(torch.empty(5, 9))
    torch.testing.assert_close(weight @ weight.T, torch.eye(5))


SAMPLERS = {
    **{
        f"gamma {a}": (distributions.Gamma, (a, 2.0), scipy.stats.gamma(a, scale=0.5))
        for a in (0.1, 1.0, 30.0)
    },
    "beta": (distributions.Beta, (0.5, 3.0), scipy.stats.beta(0.5, 3)),
    "cauchy": (distributions.Cauchy, (1.0, 2.0), scipy.stats.cauchy(1, 2)),
    **{
        f"poisson {x}": (distributions.Poisson, (x,), scipy.stats.poisson(x))
        for x in (0.3, 9.5, 10.0, 1e9)
    },
    **{
        f"binomial {n} {p}": (distributions.Binomial, (n, p), scipy.stats.binom(n, p))
        for n, p in [(12, 0.3), (20, 0.5), (999, 0.9)]
    },
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_draws_follow_their_distribution(name):
    kind, settings, truth = SAMPLERS[name]
    with ikt.same_bits("oracle"):
        torch.manual_seed(0)
        drawn = kind(*torch.tensor(settings, dtype=torch.float64)).sample([8000]).numpy()
    # A whole number stands for a uniform point in its step of the distribution function.
    step = truth.pmf(drawn) if hasattr(truth, "pmf") else 0
    shares = truth.cdf(drawn) - step * np.random.default_rng(0).random(len(drawn))
    assert scipy.stats.kstest(shares, "uniform").pvalue > 1e-3


def test_a_draws_gradient_keeps_its_quantile():
    a = torch.tensor([0.2, 1, 4, 90], dtype=torch.float64).repeat(5).requires_grad_()
    with ikt.same_bits("oracle"):
        torch.manual_seed(0)
        drawn = distributions.Gamma(a, 1).rsample(), distributions.Beta(a, 2.5).rsample()
        slopes = [torch.autograd.grad(x.sum(), a)[0] for x in drawn]
    a = a.detach().numpy()
    for x, slope, truth in zip(
        drawn, slopes, [scipy.stats.gamma, lambda a: scipy.stats.beta(a, 2.5)], strict=True
    ):
        quantile = truth(a).cdf(x.detach().numpy())
        expected = (truth(a * 1.00001).ppf(quantile) - truth(a * 0.99999).ppf(quantile)) / (
            a * 2e-5
        )
        np.testing.assert_allclose(slope, expected, rtol=1e-5)


SQUARES = {
    "empty": torch.zeros(2, 0, 0),
    "zero": torch.zeros(3, 3),
    "a batch, transposed": numbers(2, 5, 5).mT,
    "a turn": torch.tensor([[0.0, -1], [1, 0]]),
    "a swap": torch.tensor([[0.0, 1], [1, 0]]),
    "a cycle, which stalls the usual shifts": torch.eye(4).roll(1, 0),
    "defective": torch.eye(5) + torch.ones(4).diag(-1),
    "of rank 1": torch.ones(4, 4),
    "unbalanced": numbers(4, 4) * torch.logspace(-9, 9, 4) / torch.logspace(-9, 9, 4)[:, None],
    "huge": numbers(3, 3, dtype="float64") * 1e300,
    "tiny": numbers(3, 3, dtype="float64") * 1e-300,
}


@pytest.mark.parametrize("name", SQUARES)
def test_eigenvalues_of_any_real_matrix_are_pytorchs_in_some_order(name):
    a = SQUARES[name].double()
    with ikt.same_bits("oracle"):
        got = torch.linalg.eigvals(a)
    expected = torch.linalg.eigvals(a)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if a.numel():
        got, expected = (np.sort_complex(x.numpy()) for x in (got, expected))
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-13 * abs(expected).max())


@pytest.mark.parametrize("a", [torch.eye(2, requires_grad=True), torch.eye(2) * 1j])
def test_eigenvalues_with_a_gradient_or_of_complex_numbers_are_refused(a):
    with ikt.same_bits("oracle"), pytest.raises(ik.UnsupportedError, match="linalg_eig"):
        torch.linalg.eigvals(a)


@pytest.mark.parametrize(
    "fail",
    [
        lambda a: torch.linalg.svd(a / 0 * 0),
        lambda a: torch.linalg.pinv(a / 0 * 0),
        lambda a: torch.linalg.inv_ex(a, check_errors=True),
        lambda a: torch.linalg.solve_ex(a, a, check_errors=True),
        lambda a: torch.linalg.cholesky_ex(a, check_errors=True),
        lambda a: torch.cholesky_inverse(a * 0),
    ],
)
def test_a_handler_for_linalg_error_catches_each_failed_factorisation(fail):
    with pytest.raises(torch.linalg.LinAlgError):
        fail(torch.ones(2, 2))
    with ikt.same_bits("oracle"), pytest.raises(torch.linalg.LinAlgError):
        fail(torch.ones(2, 2))


def test_incomplete_gamma_functions_of_vast_numbers_are_prompt_and_right():
    a = torch.tensor([[1e8], [1e13], [1e30]], dtype=torch.float64)
    x = torch.cat([a + a.sqrt() * torch.tensor([-3, 0, 0.5, 4]), a / 2, a * 2], 1)
    with ikt.same_bits("oracle"):
        got = torch.special.gammainc(a, x), torch.special.gammaincc(a, x)
    # Wilson and Hilferty's cube root is normal, with an error in proportion to 1 / a.
    z = ((((x - a) / a).log1p() / 3).expm1() + 1 / (9 * a)) * (9 * a).sqrt()
    expected = torch.special.ndtr(z), torch.special.ndtr(-z)
    torch.testing.assert_close(got, expected, rtol=1e-7, atol=0)


def test_frequencies_and_a_complex_expm1_are_pytorchs():
    def values():
        forms = torch.fft.fftfreq, torch.fft.rfftfreq
        z = torch.tensor([1e-20 + 1e-9j, -3 + 2j])
        return z.expm1(), [f(n, 0.3) for f in forms for n in (1, 4, 5)], torch.fft.fftfreq(0)

    with ikt.same_bits("oracle"):
        got = values()
    torch.testing.assert_close(got, values(), rtol=1e-6, atol=0)


def test_operators_that_are_made_of_others_have_their_out_forms():
    def written():
        x, outs = numbers(3, 2), [torch.empty(0) for _ in range(8)]
        torch.softmax(x, 0, out=outs[0])
        torch.log_softmax(x, 1, out=outs[1])
        F.linear(x, x, out=outs[2])
        torch.histogram(x, 3, out=outs[3:5])
        rank = torch.empty(0, dtype=torch.int64)
        torch.linalg.lstsq(x, x + 1, out=(outs[5], outs[6], rank, outs[7]))
        return outs, rank

    with ikt.same_bits("oracle"):
        got = written()
    torch.testing.assert_close(got, written())
