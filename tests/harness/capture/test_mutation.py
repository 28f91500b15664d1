"""Changes one thing in a real program and runs both: other results never come with the same graph.

A program is a function of its settings. Equal settings must give equal graphs, hashes and traces.
"""

import random

import numpy as np
import pytest

import isoarch
from isoarch.capture.arrays import capture_array
from isoarch.capture.tracers import capture_trace

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]


def bits(value):
    return [(part.leaf, part.data) for part in capture_array(value)]


def weights(seed, shape, flipped):
    """With `flipped`, one bit of one element is the other."""
    array = np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
    if flipped:
        rng = random.Random(seed)
        array.reshape(-1).view(np.uint32)[rng.randrange(array.size)] ^= 1 << rng.randrange(12, 23)
    return array


def check(observe, mutations):
    """`observe(mutation)` gives a program's results, and what isoarch makes of it."""
    results, seen = observe(None)
    assert observe(None) == (results, seen)
    effective = 0
    for mutation in mutations:
        other_results, other = observe(mutation)
        if other_results != results:
            effective += 1
            assert [form for form in seen if other[form] == seen[form]] == [], mutation
    assert effective >= len(mutations) - 2


def trace_of(fn, *args):
    return [line.partition("  #")[0] for line in capture_trace(fn, args).lines]


def torch_program(torch, seed, mutation):
    def changed(name, usual, other):
        return other if mutation == name else usual

    scale, key = changed("constant", 0.5, 0.5000001), changed("name", "y", "out")
    called = changed("function", torch.tanh, torch.sin)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(
                4,
                4,
                3,
                bias=False,
                padding=1,
                padding_mode=changed("attribute", "zeros", "reflect"),
            )
            self.conv.weight.data = torch.from_numpy(weights(seed, (4, 4, 3, 3), mutation == "bit"))
            self.conv.to(
                memory_format=changed("layout", torch.contiguous_format, torch.channels_last)
            )
            self.norm = torch.nn.BatchNorm2d(4, momentum=changed("state", 0.1, 0.2))
            memory = torch.zeros(8)
            self.register_buffer("total", memory[:4])
            self.register_buffer("shift", memory[changed("overlap", 4, 2) :][:4])

        def forward(self, x):
            y = called(self.norm(self.conv(x) * scale))
            self.total.add_(y.detach().sum((0, 2, 3)))
            return {key: y.mean((2, 3)) + self.shift}

    return Net()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ["fx", "export", "torchscript"])
def test_pytorch(form, seed):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(weights(seed + 1, (2, 4, 6, 6), False))

    def live(module):
        if form == "export":
            return torch.export.export(module, (x,))
        if form == "torchscript":
            return torch.jit.trace(module, x, strict=False, check_trace=False)
        tracer = torch.fx.Tracer()
        tracer.proxy_buffer_attributes = True
        return torch.fx.GraphModule(module, tracer.trace(module))

    def observe(mutation):
        module, graph = (torch_program(torch, seed, mutation) for _ in range(2))
        graph = live(graph)
        seen = {"hash": isoarch.graph_hash(graph)}
        traced = torch_program(torch, seed, mutation) if form == "torchscript" else graph
        seen["trace"] = trace_of(traced, x)
        return bits((module(x), dict(module.named_buffers()))), seen

    check(
        observe, ["bit", "constant", "attribute", "layout", "name", "function", "state", "overlap"]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_jax(seed):
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(weights(seed + 1, (4, 4), False))

    def observe(mutation):
        def changed(name, usual, other):
            return other if mutation == name else usual

        w, on_host = weights(seed, (4, 4), mutation == "bit"), changed("function", np.tanh, np.sin)

        def program(x):
            y = jax.lax.cumsum(
                x @ w * changed("constant", 0.5, 0.5000001), changed("attribute", 0, 1)
            )
            state = jax.new_ref(jax.pure_callback(lambda v: on_host(v), y, y))
            state[changed("state", 0, 1)] += 1
            return {
                changed("name", "y", "out"): state[changed("layout", slice(0, 2), slice(0, 4, 2))]
            }

        traced = jax.jit(program).trace(x)
        stages = {"jaxpr": traced, "lowered": traced.lower(), "compiled": traced.lower().compile()}
        seen = {name: isoarch.graph_hash(stage) for name, stage in stages.items()}
        return bits(stages["compiled"](x)), {**seen, "trace": trace_of(program, x)}

    check(observe, ["bit", "constant", "attribute", "layout", "name", "function", "state"])


@pytest.mark.parametrize("seed", SEEDS)
def test_onnx(seed):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    feeds = {name: weights(seed + n, (4, 4), False) for n, name in enumerate("ab", 1)}

    def observe(mutation):
        def changed(name, usual, other):
            return other if mutation == name else usual

        (a, b), y = changed("inputs", "ab", "ba"), changed("name", "y", "out")
        alpha, transposed = changed("attribute", 0.5, 0.5000001), changed("layout", 0, 1)
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
            g (float[4, 4] {a}, float[4, 4] {b}) => (float[4, 4] {y}) {{
                d = Sub({a}, {b})
                e = Gemm<alpha = {alpha}, transB = {transposed}>(d, w)
                {y} = local.f(e)
            }}
            <domain: "local", opset_import: ["" : 17]>
            f (v) => (r) {{ r = {changed("function", "Atan", "Sin")}(v) }}
        """)
        w = weights(seed, (4, 4), mutation == "bit")
        model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        forms = {"live": model, "binary": model.SerializeToString(), "text": str(model)}
        (result,) = ReferenceEvaluator(model).run(None, feeds)
        return bits({y: result}), {name: isoarch.graph_hash(form) for name, form in forms.items()}

    check(observe, ["bit", "attribute", "layout", "inputs", "name", "function"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GPT2", "Bert", "Llama"])
def test_real_models_built_twice_are_the_same(name):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 50}
    tokens = torch.arange(6)[None]

    def model(seed, **more):
        torch.manual_seed(seed)
        config = getattr(transformers, f"{name}Config")(**sizes, **more)
        return getattr(transformers, f"{name}Model")(config).eval()

    a, b, c = (torch.export.export(model(seed, use_cache=False), (tokens,)) for seed in (0, 0, 1))
    assert (isoarch.compare(a, b).verdict, isoarch.compare(a, c).verdict) == (
        "identical",
        "different",
    )
    assert isoarch.compare(a.module(), b.module()).verdict == "identical"
    trace = trace_of(model(0), tokens)
    assert trace == trace_of(model(0), tokens) != trace_of(model(1), tokens)
    assert "<unseen>" not in "".join(trace)
