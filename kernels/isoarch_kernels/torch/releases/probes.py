"""A small call of each operator, whose results and gradients have a stored digest.

A probe takes the operator of its name and an `Inputs`. Besides the operators that have rules, there
are the common ones that PyTorch builds from others, and its optimisers.
"""

from __future__ import annotations

from typing import Any

import torch

from isoarch_kernels.torch.releases import mathematics
from isoarch_kernels.torch.releases.inputs import Inputs, Probe

aten = torch.ops.aten
OPTIMISERS = "SGD Adam AdamW RMSprop Adagrad Adadelta Adamax NAdam RAdam ASGD Rprop Adafactor"


def _running(t: Inputs) -> tuple[Any, Any]:
    return t.fixed(3), t.positive(3)


def _batch_norm(f: Any, t: Inputs, *more: Any) -> Any:
    running = _running(t)
    given = t(2, 3, 4), t(3), t(3)
    inferred = f(*given, *_running(t), False, 0.1, 1e-5, *more)
    return f(*given, *running, True, 0.1, 1e-5, *more), inferred, running


def _weights(t: Inputs, gates: int) -> list[Any]:
    return [t(2 * gates, 3), t(2 * gates, 2), t(2 * gates), t(2 * gates)]


def _recurrent(gates: int) -> Probe:
    def probe(f: Any, t: Inputs) -> Any:
        start = [t(1, 2, 2), t(1, 2, 2)] if gates == 4 else t(1, 2, 2)
        return f(t(2, 2, 3), start, _weights(t, gates), True, 1, 0.0, True, False, False)

    return probe


def _stepped(kind: Any, t: Inputs) -> Any:
    weight = torch.nn.Parameter(t.fixed(3, 4))
    optimiser = kind([weight], lr=0.1)
    # RAdam's formula changes at the sixth step.
    for _ in range(6 if kind is torch.optim.RAdam else 2):
        weight.grad = t.fixed(3, 4)
        optimiser.step()
    return weight.detach()


def _image(t: Inputs, rank: int) -> Any:
    return t(1, 2, *[3, 4, 5][-rank:])


def _of_rank(n: int) -> dict[str, Probe]:
    linear = f"upsample_{['linear', 'bilinear', 'trilinear'][n - 1]}{n}d"
    return {
        f"upsample_nearest{n}d _upsample_nearest_exact{n}d": lambda f, t: f(_image(t, n), [7] * n),
        linear + " upsample_bicubic2d" * (n == 2): lambda f, t: [
            f(_image(t, n), [7, 2, 4][:n], corners) for corners in (False, True)
        ],
        f"reflection_pad{n}d replication_pad{n}d": lambda f, t: f(_image(t, n), [2, 1] * n),
        f"avg_pool{n}d": lambda f, t: f(_image(t, n), [3] * n, [2] * n, [1] * n, True, False),
        f"max_pool{n}d_with_indices": lambda f, t: f(_image(t, n), [2] * n, [1] * n, [1] * n),
        f"{'_' * (n > 1)}adaptive_avg_pool{n}d adaptive_max_pool{n}d": lambda f, t: f(
            _image(t, n), [2] * n
        ),
    }


_POINTWISE: dict[str, Probe] = {
    """abs acos acosh angle asin asinh atan atanh bitwise_not ceil celu cos cosh deg2rad elu erf
    erfc erfinv exp exp2 expm1 floor frac hardshrink hardsigmoid hardswish hardtanh isinf isnan
    isneginf isposinf leaky_relu log log10 log1p log2 logical_not mish nan_to_num neg rad2deg
    reciprocal relu rsqrt sgn sigmoid sign signbit silu sin sinc sinh softplus softshrink
    special_entr sqrt tan tanh trunc square selu relu6""": lambda f, t: f(t.each()),
    """atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor __lshift__
    __rshift__ floor_divide fmax fmin fmod heaviside hypot logaddexp logaddexp2 logical_and
    logical_or logical_xor maximum minimum nextafter remainder special_xlog1py _prelu_kernel
    """: lambda f, t: f(*t.pairs()),
    "clamp_min clamp_max copysign mul true_divide xlogy": lambda f, t: (
        f(*t.pairs()),
        f(t.each(), 0.5),
        f(t.each(), 1),
    ),
    "eq ge gt le lt ne": lambda f, t: (f(*t.pairs()), f(t.each(), 0.5)),
    "add sub rsub": lambda f, t: (f(*t.pairs()), f(t(2, 9), t(9), alpha=3), f(t.each(), 0.3)),
    "div": lambda f, t: [f(*t.pairs(), rounding_mode=how) for how in (None, "floor", "trunc")],
    "pow": lambda f, t: (f(*t.pairs()), [f(t.each(), n) for n in (2, 3, 0.5)], f(1.5, t.each())),
    "clamp": lambda f, t: (
        [f(t.each(), *ends) for ends in ((-1, 1), (0, None), (None, 1), (1, 1))],
        f(*t.pairs()),
        f(t(13, 13), t(13, 1), t(13)),
    ),
    "ldexp": lambda f, t: (
        f(*t.pairs()),
        f(t.fixed(18), t.fixed(18), out=torch.empty(18, device=t.place)),
    ),
    "addcdiv addcmul": lambda f, t: f(t(18), t(18), t(18), value=3),
    "lerp": lambda f, t: (f(t(18), t(18), t(18)), f(*t.pairs(), 0.3)),
    "gelu": lambda f, t: (f(t.each()), f(t.each(), approximate="tanh")),
    "logit": lambda f, t: (f(t.each()), f(t.each(), 0.2)),
    "round": lambda f, t: (f(t.each()), t.dtype.is_floating_point and f(t.each(), decimals=1)),
    "log_sigmoid_forward": lambda f, t: f(t.each())[0],
    "threshold": lambda f, t: f(t.each(), 1, 2),
    "where": lambda f, t: f(t.mask(18), t(18), t(18)),
    "masked_fill": lambda f, t: f(t(18), t.mask(18), 1),
}
_REDUCTIONS: dict[str, Probe] = {
    "all any argmax argmin count_nonzero max median min nanmedian prod": lambda f, t: (
        f(t(4, 5)),
        f(t(4, 9), 1),
    ),
    "amax amin logsumexp mean nansum std std_mean sum var var_mean": lambda f, t: (
        f(t(6, 4), [1]),
        f(t(300, 2), [0]),
    ),
    "cummax cummin cumprod cumsum sort": lambda f, t: (f(t(6, 4), 1), f(t(19), 0)),
    "aminmax": lambda f, t: f(t.fixed(6, 4), dim=1),
    "kthvalue topk": lambda f, t: f(t(3, 9), 3),
    "linalg_vector_norm norm": lambda f, t: [f(t(6, 4), n, [1]) for n in (1, 2, 3, torch.inf)],
    "renorm": lambda f, t: f(t(6, 4), 2, 0, 3),
    "bucketize": lambda f, t: f(t.fixed(18), t.of([0, 1, 1, 3], 4, varies=False)),
    "searchsorted": lambda f, t: f(t.of([0, 1, 1, 3], 4, varies=False), t.fixed(18), right=True),
    "isin": lambda f, t: f(t.fixed(18), t.fixed(5)),
}
_LAYERS: dict[str, Probe] = {
    "mm": lambda f, t: (f(t(4, 3), t(3, 2)), f(t(2, 300), t(300, 2))),
    "bmm": lambda f, t: f(t(2, 4, 3), t(2, 3, 2)),
    "matmul": lambda f, t: (f(t(2, 4, 3), t(3, 2)), f(t(2, 1, 2, 3), t(2, 3, 2))),
    "mv": lambda f, t: f(t(4, 3), t(3)),
    "dot vdot dist": lambda f, t: f(t(7), t(7)),
    "addmm": lambda f, t: f(t(2), t(4, 3), t(3, 2), beta=2, alpha=3),
    "addmv": lambda f, t: f(t(4), t(4, 3), t(3)),
    "addr": lambda f, t: f(t(4, 3), t(4), t(3)),
    "addbmm baddbmm": lambda f, t: f(t(4, 2), t(2, 4, 3), t(2, 3, 2)),
    "linear": lambda f, t: f(t(2, 4, 3), t(2, 3), t(2)),
    "einsum": lambda f, t: f("bij,bkj->bik", [t(2, 4, 3), t(2, 2, 3)]),
    "linalg_cross cosine_similarity pairwise_distance": lambda f, t: f(t(6, 3), t(6, 3)),
    "trace": lambda f, t: f(t(3, 3)),
    "glu _safe_softmax softmax log_softmax": lambda f, t: f(t(6, 4), 1),
    "_softmax _log_softmax": lambda f, t: f(t(6, 4), 1, False),
    "scaled_dot_product_attention": lambda f, t: f(
        t(1, 2, 3, 2), t(1, 2, 3, 2), t(1, 2, 3, 2), is_causal=True
    ),
    "native_layer_norm layer_norm": lambda f, t: f(t(6, 4), [4], t(4), t(4), 1e-5),
    "rms_norm": lambda f, t: (f(t(6, 4), [4], t(4), 1e-5), f(t(2, 3, 4), [3, 4])),
    "native_group_norm": lambda f, t: f(t(2, 4, 3), t(4), t(4), 2, 4, 3, 2, 1e-5)[0],
    "group_norm": lambda f, t: f(t(2, 4, 3), 2, t(4), t(4)),
    "native_batch_norm _native_batch_norm_legit": _batch_norm,
    "batch_norm instance_norm": lambda f, t: _batch_norm(f, t, False),
    "_native_batch_norm_legit_functional": lambda f, t: f(
        t.fixed(2, 3, 4), t.fixed(3), t.fixed(3), *_running(t), True, 0.1, 1e-5
    ),
    "_native_batch_norm_legit_no_training": lambda f, t: f(
        t.fixed(2, 3, 4), t.fixed(3), t.fixed(3), *_running(t), 0.1, 1e-5
    )[0],
    "mse_loss huber_loss l1_loss": lambda f, t: (f(*t.pairs(), 0), f(t(7), t(7))),
    "smooth_l1_loss": lambda f, t: (f(*t.pairs(), 0), f(t(7), t(7), 1, 0.5)),
    "soft_margin_loss": lambda f, t: (f(t(18), t.fixed(18), 0), f(t(7), t.fixed(7))),
    "binary_cross_entropy": lambda f, t: f(t.unit(14), t.unit(2, 8).flatten()[2:], t.fixed(14), 0),
    "binary_cross_entropy_with_logits": lambda f, t: (
        f(t(18), t.unit(18), t.positive(18), t.positive(18), 0),
        f(t(7), t.unit(7)),
    ),
    "kl_div": lambda f, t: f(t(18), t.unit(18), 0),
    "nll_loss_forward": lambda f, t: f(t(5, 4), t.index(4, 5), t.positive(4), 1, 3),
    "nll_loss2d_forward": lambda f, t: f(t(2, 4, 2, 2), t.index(4, 2, 2, 2), None, 0, 3),
    "cross_entropy_loss": lambda f, t: [f(t(5, 4), t.index(4, 5), None, 1, 3, s) for s in (0, 0.1)],
    "convolution": lambda f, t: [
        f(t(1, 2, 4, 4), t(2, 1, 3, 2), t(2), [2, 1], [1, 0], [1, 2], is_transposed, [0, 0], 2)
        for is_transposed in (False, True)
    ],
    "max_unpool2d": lambda f, t: f(t(1, 2, 2, 2), t.index(4, 1, 2, 2, 2), [3, 3]),
    "max_unpool3d": lambda f, t: f(
        t(1, 2, 1, 2, 2), t.index(4, 1, 2, 1, 2, 2), [2, 3, 3], [1] * 3, [0] * 3
    ),
    "lstm": _recurrent(4),
    "gru": _recurrent(3),
    "rnn_tanh rnn_relu": _recurrent(1),
    "lstm_cell": lambda f, t: f(t(2, 3), [t(2, 2), t(2, 2)], *_weights(t, 4)),
    "gru_cell": lambda f, t: f(t(2, 3), t(2, 2), *_weights(t, 3)),
    "_weight_norm": lambda f, t: f(t(2, 3, 4), t(1, 3, 1), 1),
}
_BY_INDEX: dict[str, Probe] = {
    "embedding": lambda f, t: f(t(4, 3), t.index(4, 2, 3), 1, True),
    "gather": lambda f, t: f(t(4, 3), 0, t.index(4, 5, 3)),
    "index _unsafe_index": lambda f, t: f(t(4, 3), [t.index(4, 6)]),
    "index_select": lambda f, t: f(t(4, 3), 0, t.index(4, 6)),
    "index_add index_copy": lambda f, t: f(t(4, 3), 0, t.index(4, 6), t(6, 3)),
    "index_fill": lambda f, t: f(t(4, 3), 0, t.index(4, 3), 1),
    "index_put _index_put_impl _unsafe_index_put": lambda f, t: [
        f(
            t.fixed(4, 3),
            [t.index(4, 6)],
            t.fixed(6, 3) if f is aten._index_put_impl else t(6, 3),
            a,
        )
        for a in (False, True)
    ],
    "masked_scatter": lambda f, t: f(t(4, 3), t.mask(4, 3), t(12)),
    "put": lambda f, t: f(t(4, 3), t.index(4, 6), t(6), True),
    "take": lambda f, t: f(t(4, 3), t.index(4, 6)),
    "scatter scatter_add": lambda f, t: f(t(4, 3), 0, t.index(4, 5, 3), t(5, 3)),
    "scatter_reduce": lambda f, t: f(t(4, 3), 0, t.index(4, 5, 3), t(5, 3), "mean"),
}
_RANDOM: dict[str, Probe] = {
    "rand randn": lambda f, t: f([9], **t.options),
    "rand_like randn_like normal_functional uniform exponential log_normal random": lambda f, t: f(
        t.fixed(9)
    ),
    "normal": lambda f, t: f(t.fixed(9), t.positive(9)),
    "geometric bernoulli": lambda f, t: f(t.fixed(9), 0.3),
    "randint": lambda f, t: f(2, 90, [9], **t.options),
    "randint_like": lambda f, t: f(t.fixed(9), 90),
    "randperm": lambda f, t: f(9, **t.options),
    "multinomial": lambda f, t: [f(t.positive(2, 7), *how) for how in ([1], [3], [3, True])],
    "native_dropout dropout feature_dropout alpha_dropout": lambda f, t: f(t(2, 4, 3), 0.3, True),
}
_MOVEMENT: dict[str, Probe] = {
    """alias clone detach lift_fresh lift_fresh_copy _conj_physical t tril triu diagonal diag_embed
    rot90 unbind zero empty_like ones_like zeros_like""": lambda f, t: f(t(3, 4)),
    "view _unsafe_view _reshape_copy": lambda f, t: f(t(3, 4), [2, 6]),
    "_reshape_alias": lambda f, t: f(t(3, 4), [2, 6], [6, 1]),
    "expand repeat": lambda f, t: f(t(3, 1), [2, 3, 4]),
    "permute flip": lambda f, t: f(t(3, 4), [1, 0]),
    "transpose select": lambda f, t: f(t(3, 4), 0, 1),
    "squeeze unsqueeze": lambda f, t: f(t(3, 1), 1),
    "slice unfold narrow_copy": lambda f, t: f(t(3, 4), 1, 2, 2 if f is not aten.slice else 4),
    "split unsafe_split fill full_like": lambda f, t: f(t(3, 4), 2),
    "split_with_sizes unsafe_split_with_sizes constant_pad_nd": lambda f, t: f(t(3, 4), [1, 2]),
    "roll": lambda f, t: f(t(3, 4), [1], [1]),
    "slice_scatter": lambda f, t: f(t(3, 4), t(3, 2), 1, 0, 4, 2),
    "select_scatter": lambda f, t: f(t(3, 4), t(4), 0, 1),
    "diagonal_scatter": lambda f, t: f(t(3, 4), t(3)),
    "cat stack block_diag": lambda f, t: f([t(3, 4), t(3, 4)]),
    "pixel_shuffle pixel_unshuffle channel_shuffle": lambda f, t: f(t(1, 4, 2, 2), 2),
    "im2col": lambda f, t: f(t(1, 2, 3, 3), [2, 2], [1, 1], [0, 0], [1, 1]),
    "col2im": lambda f, t: f(t(1, 4, 4), [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
    "_to_copy": lambda f, t: [f(t.each(), dtype=to) for to in (torch.float16, torch.uint8)],
    "copy": lambda f, t: f(torch.zeros(2, 18, device=t.place), t.fixed(18)),
    "zeros ones empty": lambda f, t: f([3], **t.options),
    "_efficientzerotensor": lambda f, t: f([3], **t.options).clone(),
    "empty_strided": lambda f, t: f([3], [1], **t.options),
    "full": lambda f, t: f([3], 1.1, **t.options),
    "scalar_tensor eye": lambda f, t: f(3, **t.options),
    "new_zeros new_ones new_empty": lambda f, t: f(t(2), [3]),
    "new_empty_strided": lambda f, t: f(t(2), [3], [1]),
    "new_full": lambda f, t: f(t(2), [3], 1.1),
    "arange": lambda f, t: (
        f(5, **t.options),
        t.dtype.is_floating_point and f(0.1, 9, 1.3, **t.options),
    ),
    "linspace logspace": lambda f, t: f(0.1, 2, 7, **t.options),
}

_TABLES: list[dict[str, Probe]] = [
    *(_POINTWISE, _REDUCTIONS, _LAYERS, _BY_INDEX, _RANDOM, _MOVEMENT),
    *map(_of_rank, (1, 2, 3)),
    *mathematics.TABLES,
    {OPTIMISERS: _stepped},
]
PROBES = {
    name: probe for table in _TABLES for names, probe in table.items() for name in names.split()
}


def call(name: str, inputs: Inputs) -> Any:
    return PROBES[name](getattr(torch.optim if name[0].isupper() else aten, name), inputs)
