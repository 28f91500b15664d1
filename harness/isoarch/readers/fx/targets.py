"""The Python functions, methods and layers that FX may call, beside ATen's own operators.

Anything that is in none of these tables, and is no ATen operator, is a barrier.
"""

from __future__ import annotations

from isoarch.readers.vocabulary import each, words

OPERATORS = {
    **{name: name for name in words("add sub mul pow matmul neg abs eq ne lt gt le ge")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "xor": "bitwise_xor",
    "invert": "bitwise_not",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
"""The ATen operator behind each function of `operator`."""
OTHER_OPERATORS = words("pos not_ is_ is_not truth index contains concat")

BUILTINS = words("abs bool complex divmod float int len max min pow round slice sum")
MATH = words(
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp expm1 fabs floor "
    "fmod gcd hypot isfinite isinf isnan log log10 log1p log2 pow sin sinh sqrt tan tanh trunc"
)
SYMBOLIC = words(
    "torch.sym_float torch.sym_int torch.sym_ite torch.sym_max torch.sym_min torch.sym_not "
    "torch.sym_sum torch._sym_sqrt"
)
TORCH_FUNCTIONAL = words(
    "atleast_{n}d block_diag broadcast_shapes broadcast_tensors cartesian_prod cdist einsum istft "
    "meshgrid split stft unique unique_consecutive"
)
PRIMS = words("broadcast_in_dim convert_element_type fma iota rev squeeze sum transpose view_of")

DESCRIBING_ATTRIBUTES = words("shape dtype device ndim layout is_cuda is_cpu is_sparse itemsize")
VIEWING_ATTRIBUTES = words("T mT H mH real imag data values indices")
DESCRIBING_METHODS = words(
    "dim element_size is_contiguous item ndimension nelement numel size stride tolist"
)
CONVERTING_METHODS = words(
    "bfloat16 bool byte cdouble cfloat char cpu cuda double float half int long short to type"
)
"""Each returns the tensor itself if there is nothing to convert."""
UNSAFE_METHODS = words(
    "append apply_ backward clear copy extend insert map_ map2_ numpy pop remove resize resize_as "
    "retain_grad reverse update"
)
"""ATen has operators of some of these names, which do something else."""

ACTIVATIONS = {
    **each("relu relu6 selu silu mish hardsigmoid hardswish", 1),
    **each("elu celu leaky_relu", 2),
    **each("threshold _threshold hardtanh", 3),
}
"""The position of `inplace`."""
DROPOUTS = words("dropout dropout{n}d alpha_dropout feature_alpha_dropout")
PURE_FUNCTIONALS = words(
    "adaptive_avg_pool{n}d adaptive_max_pool{n}d affine_grid binary_cross_entropy "
    "binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss fold gelu glu "
    "grid_sample group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm linear "
    "log_softmax lp_pool{n}d margin_ranking_loss max_pool{n}d max_pool{n}d_with_indices "
    "max_unpool{n}d mse_loss nll_loss rms_norm sigmoid smooth_l1_loss softmax softmin softsign "
    "tanh tanhshrink unfold"
)
ALIASING_FUNCTIONALS = words("interpolate local_response_norm pad upsample")
GUARDED_FUNCTIONALS = {
    "batch_norm": ("training", 5, "False", "False"),
    "instance_norm": ("running_mean", 1, "None", "None"),
    "embedding": ("max_norm", 3, "None", "None"),
    "embedding_bag": ("max_norm", 3, "None", "None"),
    "normalize": ("out", 4, "None", "None"),
}
"""The argument that makes each write: its name, position, default and harmless value."""

HIGHER_ORDER = {
    **each("cond while_loop flex_attention autograd_function_apply", 2),
    **each("associative_scan hints_wrapper invoke_subgraph map map_impl scan strict_mode", 1),
    **each("tag_activation_checkpoint wrap wrap_with_autocast wrap_with_set_grad_enabled", 1),
}
"""Operators that do nothing but run their graphs, and how many they take."""

PURE_LAYERS = words(
    "AdaptiveAvgPool{n}d AdaptiveMaxPool{n}d AvgPool{n}d Bilinear CELU Conv{n}d ConvTranspose{n}d "
    "CrossEntropyLoss ELU Embedding GELU GLU GRUCell GroupNorm Hardshrink Hardsigmoid Hardswish "
    "Hardtanh L1Loss LSTMCell LayerNorm LeakyReLU Linear LogSigmoid LogSoftmax MSELoss MaxPool{n}d "
    "Mish NLLLoss PReLU RMSNorm RNNCell ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus "
    "Softshrink Softsign Tanh Tanhshrink Threshold"
)
VIEWING_LAYERS = words("Flatten Identity PixelShuffle PixelUnshuffle Unflatten Upsample")
DROPOUT_LAYERS = words("AlphaDropout Dropout Dropout{n}d FeatureAlphaDropout")
TRACKING_LAYERS = words("BatchNorm{n}d InstanceNorm{n}d")
