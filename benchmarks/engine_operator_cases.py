"""A call of each operator, for engine_operators.py to time.

A case takes the operator of its name and an `Operands`, and gives a function and its arguments.
"""

import math

import torch
import torch.nn.functional as F

aten = torch.ops.aten
OTHER_DTYPE = {torch.float32: torch.bfloat16, torch.bfloat16: torch.float32}


class Operands:
    """A matrix is n by n. Images and the matrices to factorise have sides of m."""

    def __init__(self, n, dtype):
        self.n, self.m, self.dtype = n, max(n // 16, 4), dtype

    def __call__(self, *shape):
        return torch.randn(shape or (self.n, self.n)).to(self.dtype)

    def unit(self, *shape):
        return (torch.rand(shape or (self.n, self.n)) * 0.9 + 0.05).to(self.dtype)

    def index(self, *shape, limit=None):
        return torch.randint(limit or self.n, shape or (self.n, self.n))

    def mask(self):
        return self() > 0

    def image(self, rank=2):
        sides = {1: [self.m**2], 2: [self.m] * 2, 3: [4, self.m // 2, self.m // 2]}
        return self(4, self.m, *sides[rank])

    def square(self):
        return self(2 * self.m, 2 * self.m)

    def definite(self):
        a = self.square().float()
        return (a @ a.T / len(a) + torch.eye(len(a))).to(self.dtype)

    def complex(self):
        return torch.complex(self(), self())


def fixed(f, *settings, **named):
    """The function with its last arguments given. These take no gradient."""
    return lambda *operands: f(*operands, *settings, **named)


def of_rank(r):
    linear = ["linear", "bilinear", "trilinear"][r - 1]

    def doubled(f, t, *settings):
        x = t.image(r)[:1]
        return f, x, [2 * n for n in x.shape[2:]], *settings

    return {
        f"upsample_nearest{r}d _upsample_nearest_exact{r}d": doubled,
        f"upsample_{linear}{r}d"
        + " upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa" * (r == 2): (
            lambda f, t: doubled(f, t, False)
        ),
        f"reflection_pad{r}d replication_pad{r}d": lambda f, t: (f, t.image(r), [1, 1] * r),
        f"avg_pool{r}d max_pool{r}d_with_indices": lambda f, t: (f, t.image(r), [2] * r),
        f"{'_' * (r > 1)}adaptive_avg_pool{r}d adaptive_max_pool{r}d": lambda f, t: (
            (f, t.image(r), [2] * r)
        ),
    }


def unpooled(t, rank):
    pool, unpool = (getattr(F, f"max_{name}{rank}d") for name in ("pool", "unpool"))
    return unpool, *pool(t.image(rank), 2, return_indices=True), 2


def batch_norm(f, t, *training):
    running = t(t.m), t.unit(t.m)
    return fixed(f, *running, *training, 0.1, 1e-5), t.image(), t(t.m), t(t.m)


POLYNOMIALS = [f"{x}chebyshev_polynomial_{kind}" for x in ("", "shifted_") for kind in "tuvw"]
POLYNOMIALS += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l"]
POLYNOMIALS += ["legendre_polynomial_p"]

POINTWISE = {
    """abs angle asinh atan ceil celu cos cosh deg2rad elu erf erfc exp exp2 expm1 floor frac gelu
    hardshrink hardsigmoid hardswish hardtanh isinf isnan isneginf isposinf leaky_relu logical_not
    log_sigmoid_forward mish nan_to_num neg rad2deg reciprocal relu round sgn sigmoid sign signbit
    silu sin sinc sinh softplus softshrink tan tanh trunc frexp""": lambda f, t: (f, t()),
    """acos asin atanh erfinv log log10 log1p log2 logit rsqrt special_entr
    sqrt""": lambda f, t: (f, t.unit()),
    "acosh": lambda f, t: (f, t.unit() + 1),
    """add sub rsub mul div true_divide atan2 copysign floor_divide fmax fmin fmod heaviside hypot
    logaddexp logaddexp2 logical_and logical_or logical_xor maximum minimum nextafter remainder
    _prelu_kernel eq ge gt le lt ne""": lambda f, t: (f, t(), t()),
    "pow xlogy special_xlog1py": lambda f, t: (f, t.unit(), t.unit()),
    """bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor __lshift__
    __rshift__""": lambda f, t: (f, t.index(), t.index(limit=8)),
    "bitwise_not": lambda f, t: (f, t.index()),
    "clamp_min clamp_max": lambda f, t: (f, t(), 0.5),
    "clamp threshold": lambda f, t: (f, t(), -1, 1),
    "addcdiv addcmul lerp": lambda f, t: (f, t(), t(), t()),
    "where": lambda f, t: (f, t.mask(), t(), t()),
    "masked_fill": lambda f, t: (f, t(), t.mask(), 1),
    "_to_copy": lambda f, t: (fixed(f, dtype=torch.float16), t()),
    "_to_copy:bfloat16": lambda f, t: (fixed(f, dtype=OTHER_DTYPE[t.dtype]), t()),
    "gelu:tanh": lambda f, t: (fixed(f, approximate="tanh"), t()),
    "pow:square": lambda f, t: (f, t(), 2),
    "add:transposed": lambda f, t: (f, t(), t().T),
}
REDUCTIONS = {
    """all any argmax argmin count_nonzero max median min mode nanmedian prod cummax cummin cumprod
    cumsum logcumsumexp sort""": lambda f, t: (f, t(), 1),
    "amax amin logsumexp mean nansum std std_mean sum var var_mean": lambda f, t: (f, t(), [1]),
    "sum:columns amax:columns": lambda f, t: (f, t(), [0]),
    "argmax:columns cumsum:columns sort:columns": lambda f, t: (f, t(), 0),
    "sum:integers": lambda f, t: (f, t.index()),
    "cumsum:long argmax:long": lambda f, t: (f, t(t.n**2), 0),
    "sort:long": lambda f, t: (f, t(t.n * t.m)),
    "aminmax": lambda f, t: (fixed(f, dim=1), t()),
    "kthvalue": lambda f, t: (f, t(), t.n // 2),
    "topk": lambda f, t: (f, t(8, 49 * t.n), 50),
    "linalg_vector_norm norm": lambda f, t: (f, t(), 2, [1]),
    "renorm": lambda f, t: (f, t(), 2, 0, 3),
    "bucketize": lambda f, t: (f, t(), t(t.n).sort().values),
    "searchsorted": lambda f, t: (f, t(t.n).sort().values, t()),
    "isin": lambda f, t: (f, t(), t(8)),
    "histc histogram": lambda f, t: (f, t(), t.m),
}
LAYERS = {
    "mm": lambda f, t: (f, t(4 * t.m, t.n), t(t.n, 4 * t.m)),
    "addmm": lambda f, t: (f, t(4 * t.m), t(4 * t.m, t.n), t(t.n, 4 * t.m)),
    "bmm": lambda f, t: (f, t(8, t.m, t.n), t(8, t.n, t.m)),
    "addbmm baddbmm": lambda f, t: (f, t(t.m, t.m), t(8, t.m, t.n), t(8, t.n, t.m)),
    "mv": lambda f, t: (f, t(), t(t.n)),
    "addmv": lambda f, t: (f, t(t.n), t(), t(t.n)),
    "addr": lambda f, t: (f, t(), t(t.n), t(t.n)),
    "dot vdot": lambda f, t: (f, t(t.n**2), t(t.n**2)),
    "dist mse_loss huber_loss smooth_l1_loss": lambda f, t: (f, t(), t()),
    "linalg_cross": lambda f, t: (f, t(t.n * t.m, 3), t(t.n * t.m, 3)),
    "glu _safe_softmax": lambda f, t: (f, t(), 1),
    "_softmax _log_softmax": lambda f, t: (f, t(), 1, False),
    "native_layer_norm": lambda f, t: (f, t(), [t.n], t(t.n), t(t.n), 1e-5),
    "native_group_norm": lambda f, t: (f, t.image(), t(t.m), t(t.m), 4, t.m, t.m**2, 2, 1e-5),
    "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional": (
        lambda f, t: batch_norm(f, t, True)
    ),
    "_native_batch_norm_legit_no_training": batch_norm,
    "_weight_norm_interface": lambda f, t: (f, t(), t(t.n, 1)),
    "soft_margin_loss binary_cross_entropy binary_cross_entropy_with_logits": lambda f, t: (
        (fixed(f, t.unit()), t.unit())
    ),
    "nll_loss_forward": lambda f, t: (f, t(), t.index(t.n), None, 1, -100),
    "cross_entropy_loss": lambda f, t: (f, t(t.m, 16 * t.n), t.index(t.m)),
    "rms_norm": lambda f, t: (f, t(), [t.n], t(t.n)),
    "nll_loss2d_forward": lambda f, t: (f, t.image(), t.index(4, t.m, t.m, limit=4), None, 1, -100),
    "multi_margin_loss": lambda f, t: (f, t(), t.index(t.n)),
    "multilabel_margin_loss_forward": lambda f, t: (f, t(t.n, t.m), t.index(t.n, t.m, limit=4), 1),
    "_ctc_loss": lambda f, t: (
        (
            f,
            t(4 * t.m, 8, 32).log_softmax(2),
            t.index(8, t.m, limit=31) + 1,
            [4 * t.m] * 8,
            [t.m] * 8,
        )
    ),
    "convolution": lambda f, t: (F.conv2d, t.image()[:1], t(t.m, t.m, 3, 3), t(t.m), 1, 1),
    "max_unpool2d": lambda f, t: unpooled(t, 2),
    "max_unpool3d": lambda f, t: unpooled(t, 3),
    "im2col": lambda f, t: (F.unfold, t.image()[:1], 3),
    "col2im": lambda f, t: (F.fold, F.unfold(t.image()[:1], 3), t.m, 3),
    "grid_sampler_2d": lambda f, t: (f, t.image(), t.unit(4, t.m, t.m, 2), 0, 0, False),
    "grid_sampler_3d": lambda f, t: (f, t.image(3), t.unit(4, 4, t.m, 4, 3), 0, 0, False),
    "affine_grid_generator": lambda f, t: (f, t(t.m, 2, 3), [t.m, 1, t.m, t.m], False),
    "_cdist_forward": lambda f, t: (f, t(4 * t.m, t.m), t(4 * t.m, t.m), 1, None),
    "_euclidean_dist": lambda f, t: (f, t(t.n, t.m), t(t.n, t.m)),
    "_pdist_forward": lambda f, t: (f, t(4 * t.m, t.m)),
    "scaled_dot_product_attention": lambda f, t: (f, *(t(1, 2, t.n // 2, t.m) for _ in range(3))),
    "_trilinear": lambda f, t: (F.bilinear, t(t.m, t.m), t(t.m, t.m), t(t.m, t.m, t.m)),
}
BY_INDEX = {
    "embedding": lambda f, t: (f, t(), t.index(t.n)),
    "embedding:vocabulary": lambda f, t: (f, t(16 * t.n, 4 * t.m), t.index(t.n, limit=16 * t.n)),
    "index_select:columns": lambda f, t: (f, t(), 1, t.index(t.n)),
    "_embedding_bag _embedding_bag_forward_only": lambda f, t: (
        (f, t(), t.index(t.n), torch.arange(0, t.n, 4), False, 0, False, t(t.n))
    ),
    "gather": lambda f, t: (f, t(), 1, t.index()),
    "index _unsafe_index": lambda f, t: (f, t(), [t.index(t.n)]),
    "index_select": lambda f, t: (f, t(), 0, t.index(t.n)),
    "index_add index_copy": lambda f, t: (f, t(), 0, t.index(t.n), t()),
    "index_copy_:cache index_add_:cache": lambda f, t: (f, t(), 0, t.index(1), t(1, t.n)),
    "index_put_:cache": lambda f, t: (f, t(), [t.index(1)], t(1, t.n)),
    "scatter_:cache": lambda f, t: (f, t(), 1, t.index(t.n, 1), t(t.n, 1)),
    "index_reduce": lambda f, t: (f, t(), 0, t.index(t.n), t(), "amax"),
    "index_fill": lambda f, t: (f, t(), 0, t.index(t.n), 1),
    "index_put _unsafe_index_put": lambda f, t: (f, t(), [t.index(t.n)], t(), True),
    "_index_put_impl": lambda f, t: (f, t(), [t.index(t.n)], t(), True),
    "_unsafe_masked_index": lambda f, t: (f, t(t.n), t.mask(), [t.index()], 1),
    "_unsafe_masked_index_put_accumulate": lambda f, t: (f, t(t.n), t.mask(), [t.index()], t()),
    "constant_pad_nd": lambda f, t: (f, t(), [1, 1], 0.5),
    "unfold_backward": lambda f, t: (f, t(t.n, t.n // 2 - 1, 4), [t.n, t.n], 1, 4, 2),
    "masked_scatter": lambda f, t: (f, t(), t.mask(), t()),
    "put": lambda f, t: (f, t(), t.index(), t(), True),
    "take": lambda f, t: (f, t(), t.index()),
    "scatter scatter_add": lambda f, t: (f, t(), 1, t.index(), t()),
    "scatter_reduce": lambda f, t: (f, t(), 1, t.index(), t(), "mean"),
}
MADE = {
    "rand randn": lambda f, t: (fixed(f, dtype=t.dtype), [t.n, t.n]),
    """rand_like randn_like normal_functional uniform exponential log_normal random cauchy
    bernoulli poisson _standard_gamma _sample_dirichlet""": lambda f, t: (f, t.unit()),
    "normal": lambda f, t: (f, t(), t.unit()),
    "binomial": lambda f, t: (f, t.index().to(t.dtype), t.unit()),
    "geometric": lambda f, t: (f, t(), 0.3),
    "randint": lambda f, t: (f, 90, [t.n, t.n]),
    "randint_like": lambda f, t: (f, t(), 90),
    "randperm": lambda f, t: (f, t.n * t.m),
    "multinomial": lambda f, t: (f, t.unit(8, 49 * t.n), 1),
    "native_dropout": lambda f, t: (f, t(), 0.3, True),
    "rrelu_with_noise": lambda f, t: (fixed(F.rrelu, training=True), t()),
    "arange hann_window hamming_window blackman_window bartlett_window kaiser_window": (
        lambda f, t: (fixed(f, dtype=t.dtype), t.n**2)
    ),
    "fft_fftfreq fft_rfftfreq": lambda f, t: (fixed(f, dtype=t.dtype), t.n**2),
    "linspace logspace": lambda f, t: (fixed(f, dtype=t.dtype), 0, 1, t.n**2),
}
MATHEMATICS = {
    """lgamma digamma i0 special_i1 special_i0e special_i1e special_erfcx special_log_ndtr
    special_ndtri special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1
    special_modified_bessel_i0 special_modified_bessel_i1 special_modified_bessel_k0
    special_modified_bessel_k1 special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1
    special_spherical_bessel_j0""": lambda f, t: (f, t.unit(t.n, t.m)),
    "polygamma": lambda f, t: (f, 1, t.unit(t.n, t.m)),
    "mvlgamma": lambda f, t: (f, t.unit(t.n, t.m) + 2, 3),
    "special_zeta igamma igammac _standard_gamma_grad": lambda f, t: (
        (f, t.unit(t.n, t.m) + 1, t.unit(t.n, t.m))
    ),
    "_dirichlet_grad": lambda f, t: (f, *(t.unit(t.n, t.m) + shift for shift in (0, 0, 2))),
    " ".join(f"special_{name}" for name in POLYNOMIALS): lambda f, t: (f, t.unit(), 3),
    "complex polar": lambda f, t: (f, t.unit(), t()),
    "conj_physical": lambda f, t: (f, t.complex()),
    "_fft_r2c": lambda f, t: (torch.fft.rfft, t()),
    "_fft_c2c": lambda f, t: (torch.fft.fft, t.complex()),
    "_fft_c2r": lambda f, t: (torch.fft.irfft, t.complex()[:, : t.n // 2 + 1]),
    """linalg_qr linalg_lu linalg_lu_factor_ex linalg_inv_ex _linalg_det _linalg_slogdet
    _linalg_svd linalg_pinv _linalg_eigvals geqrf""": lambda f, t: (f, t.square()),
    "linalg_matrix_exp": lambda f, t: (f, t.square() / math.sqrt(t.m)),
    "linalg_cholesky_ex cholesky cholesky_inverse _linalg_eigh": lambda f, t: (f, t.definite()),
    "cholesky_solve triangular_solve": lambda f, t: (f, t.square(), t.definite()),
    "linalg_solve_triangular": lambda f, t: (fixed(f, upper=True), t.definite(), t.square()),
    "_linalg_solve_ex": lambda f, t: (f, t.definite(), t.square()),
    "linalg_lstsq": lambda f, t: (fixed(f, driver="gelsd"), t.definite(), t.square()),
    "lu_unpack": lambda f, t: (f, *torch.linalg.lu_factor(t.square())),
    "linalg_lu_solve": lambda f, t: (f, *torch.linalg.lu_factor(t.square()), t.square()),
    "linalg_householder_product": lambda f, t: (f, *torch.geqrf(t.square())),
    "ormqr": lambda f, t: (f, *torch.geqrf(t.square()), t.square()),
}
GROUPS = {
    "pointwise": POINTWISE,
    "reductions": REDUCTIONS,
    "layers": LAYERS,
    "images": of_rank(1) | of_rank(2) | of_rank(3),
    "indexing": BY_INDEX,
    "made": MADE,
    "mathematics": MATHEMATICS,
}
# By name: its group, and the case. After a colon, a name says which of an operator's cases it is.
CASES = {
    name: (group, case)
    for group, table in GROUPS.items()
    for names, case in table.items()
    for name in names.split()
}


def call_of(name, n, dtype):
    """The function, and its arguments."""
    torch.manual_seed(0)
    function, *given = CASES[name][1](getattr(aten, name.partition(":")[0]), Operands(n, dtype))
    return function, given
