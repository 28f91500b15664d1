"""Each of torch.distributions: a sample, its density, the moments and a gradient."""

import torch
from common import report
from torch import distributions as d

p = torch.tensor([0.2, 0.3, 0.5], requires_grad=True)
a, matrix = p * 4 + 1, torch.eye(3) + p[:, None] * p
reals, counts, bits = p.detach() * 1.5, torch.tensor([0.0, 2, 3]), torch.tensor([0.0, 1, 0])
warm = torch.tensor(0.7)
TWO = "Beta Cauchy FisherSnedecor Gamma Gumbel InverseGamma Kumaraswamy Laplace LogNormal Normal"
CASES = [
    *[(getattr(d, name)(a, a + 1), reals) for name in f"{TWO} VonMises Weibull".split()],
    *[(kind(a), reals) for kind in (d.Chi2, d.Exponential, d.HalfCauchy, d.HalfNormal, d.StudentT)],
    *[(kind(5, p), counts) for kind in (d.Binomial, d.NegativeBinomial, d.Multinomial)],
    *[(kind(p), bits) for kind in (d.Bernoulli, d.Categorical, d.OneHotCategorical, d.Geometric)],
    (d.Poisson(a), counts),
    (d.ContinuousBernoulli(p), reals),
    (d.Uniform(-a, a), reals),
    (d.Pareto(p, a), reals + 1),
    (d.GeneralizedPareto(p, a, p), reals),
    (d.Dirichlet(a), p.detach()),
    (d.RelaxedBernoulli(warm, p), reals),
    (d.RelaxedOneHotCategorical(warm, p), p.detach()),
    (d.LogisticNormal(p[:2], a[:2]), p.detach()),
    (d.MultivariateNormal(p, matrix), reals),
    (d.MultivariateNormal(p, precision_matrix=matrix), reals),
    (d.LowRankMultivariateNormal(p, matrix[:, :2], a), reals),
    (d.Wishart(a[0] + 3, matrix), matrix.detach()),
    (d.LKJCholesky(3, a[0]), torch.eye(3)),
    (d.Independent(d.Normal(p, a), 1), reals),
    (d.MixtureSameFamily(d.Categorical(p), d.Normal(p, a)), reals),
    (d.TransformedDistribution(d.Normal(p, a), d.TanhTransform()), reals),
]

torch.manual_seed(0)
for i, (law, x) in enumerate(CASES):
    name, found = f"{i} {type(law).__name__}", [law.log_prob(x)]
    found += torch.autograd.grad(found[0].sum(), p, retain_graph=True)
    for quantity in ("law.mean", "law.variance", "law.entropy()", "d.kl_divergence(law, law) + 1"):
        try:
            found.append(eval(quantity))
        except NotImplementedError as error:
            # The engine's refusal is a kind of this, and must not pass for PyTorch's.
            if type(error) is not NotImplementedError:
                raise
    report(name, *found)
    drawn = [law.rsample((4,)) if law.has_rsample else law.sample((4,))]
    # PyTorch's own Wishart writes to what its gradient needs.
    if law.has_rsample and not isinstance(law, d.Wishart):
        drawn += torch.autograd.grad(drawn[0].square().sum(), p, retain_graph=True)
    report(f"{name}, drawn", *drawn, within=None)
