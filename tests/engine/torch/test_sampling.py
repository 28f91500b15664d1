"""Random numbers: their definition, their seeds and their distributions."""

import pytest
import torch
import torch.nn.functional as F
from scipy import stats

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

from .support import digest

N = 20_000
WEIGHTS = torch.tensor([0.1, 0.0, 0.2, 0.7])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_uniform_numbers_are_the_documented_ones():
    state, mask, wanted = int(torch.empty((), dtype=torch.int64).random_()), 2**64 - 1, []
    for _ in range(5):
        z = state = (state + 0x9E3779B97F4A7C15) & mask
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & mask
        z = (z ^ z >> 27) * 0x94D049BB133111EB & mask
        wanted.append(((z ^ z >> 31) >> 40) / 2**24)
    torch.manual_seed(0)
    with ikt.same_bits():
        assert torch.rand(5).tolist() == wanted


def test_a_truncated_normal_is_the_quantile_of_one_uniform_number_in_any_release():
    with ikt.same_bits("oracle"):
        torch.manual_seed(0)
        drawn = torch.nn.init.trunc_normal_(torch.nn.Parameter(torch.empty(100)))
        torch.manual_seed(0)
        uniform = torch.rand(100, dtype=torch.float64)
        with pytest.raises(ik.UnsupportedError, match="almost none"):
            torch.nn.init.trunc_normal_(drawn, a=10, b=12)
    assert drawn.tolist() == stats.truncnorm(-2, 2).ppf(uniform).astype("float32").tolist()


def test_numbers_follow_the_seed_the_generator_and_its_saved_state():
    with ikt.same_bits("reference"):
        first, state, second = torch.randn(9), torch.get_rng_state(), torch.randn(9)
        own = torch.randn(9, generator=torch.Generator().manual_seed(0))
        torch.set_rng_state(state)
        assert digest(own) == digest(first) != digest(second) == digest(torch.randn(9))


CONTINUOUS = {
    "uniform": (lambda x: x.uniform_(-1, 3), stats.uniform(-1, 4)),
    "normal": (lambda x: x.normal_(2, 3), stats.norm(2, 3)),
    "randn": (lambda x: torch.randn_like(x), stats.norm()),
    "normal of tensors": (lambda x: torch.normal(x + 1, x + 2), stats.norm(1, 2)),
    "exponential": (lambda x: x.exponential_(2), stats.expon(0, 0.5)),
    "log_normal": (lambda x: x.log_normal_(0, 0.5), stats.lognorm(0.5)),
    "trunc_normal": (lambda x: torch.nn.init.trunc_normal_(x), stats.truncnorm(-2, 2)),
    "its tail": (
        lambda x: torch.nn.init.trunc_normal_(x, 1, 2, 9, 13),
        stats.truncnorm(4, 6, 1, 2),
    ),
}
DISCRETE = {
    "randint": (lambda: torch.randint(-2, 2, (N,)) + 2, [0.25] * 4),
    "random": (lambda: torch.empty(N).random_(3), [1 / 3] * 3),
    "bernoulli": (lambda: torch.full((N,), 0.3).bernoulli(), [0.7, 0.3]),
    "dropout": (lambda: F.dropout(torch.full((N,), 0.25), 0.75), [0.75, 0.25]),
    "geometric": (lambda: torch.empty(N).geometric_(0.6).clamp(max=3), [0, 0.6, 0.24, 0.16]),
    "one of many": (lambda: WEIGHTS.expand(N, 4).multinomial(1), WEIGHTS),
    "the first of two": (lambda: WEIGHTS.expand(N, 4).multinomial(2)[:, 0], WEIGHTS),
    "with replacement": (lambda: WEIGHTS.multinomial(N, True), WEIGHTS),
    "randperm": (lambda: torch.randperm(4 * N)[:N] % 4, [0.25] * 4),
}


@pytest.mark.parametrize(("draw", "truth"), CONTINUOUS.values(), ids=CONTINUOUS)
def test_continuous_numbers_have_their_distribution(draw, truth):
    with ikt.same_bits("oracle"):
        x = draw(torch.zeros(N))
    assert stats.kstest(x.numpy(), truth.cdf).pvalue > 1e-3
    assert abs(stats.spearmanr(x[1:], x[:-1]).statistic) < 0.03


@pytest.mark.parametrize(("draw", "truth"), DISCRETE.values(), ids=DISCRETE)
def test_discrete_numbers_have_their_distribution(draw, truth):
    with ikt.same_bits("oracle"):
        x = draw()
    shares, truth = x.flatten().long().bincount() / N, torch.as_tensor(truth)
    torch.testing.assert_close(shares, truth, rtol=0, atol=0.012)
    assert not shares[truth == 0].any()
