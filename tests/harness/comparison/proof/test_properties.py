"""Seeded random programs, against networkx and PyTorch."""

import copy
import random
from collections import Counter

import pytest

import isoarch
from isoarch.comparison.canonical import golden_text
from isoarch.readers import read
from tests.harness.support.programs import (
    ARITY,
    INPUTS,
    isomorphic,
    mutate,
    random_body,
    render,
    shuffle,
)

MIXES = {
    "ties": ["aten::neg", "aten::mul"],
    "storage": ["aten::neg", "aten::mul", "aten::t", "aten::neg_", "aten::mul_"],
    "blocks": ["aten::neg", "aten::div", "prim::If", "prim::Constant", "prim::ConstantChunk"],
    "all": [*ARITY, "prim::If", "prim::Constant"],
}


@pytest.mark.parametrize("mix", MIXES)
def test_any_valid_shuffle_and_renaming_keeps_the_canonical_text_and_hash(mix):
    rng = random.Random(mix)
    for _ in range(120):
        body = random_body(rng, MIXES[mix], rng.randint(1, 16))
        a, b = render(body), render(shuffle(body, rng), rng)
        text = isoarch.canonical_text(a)
        assert isoarch.canonical_text(b) == text, (a, b)
        assert isoarch.graph_hash(a) == isoarch.graph_hash(b)
        assert isoarch.canonical_text(text) == text
        assert isoarch.compare(a, b).verdict.within("reordered")
        assert isoarch.compare(golden_text(read(b.encode(), "b")), b).verdict == "identical"


@pytest.mark.parametrize("mix", MIXES)
def test_one_change_or_careless_shuffle_agrees_with_networkx(mix):
    rng = random.Random(mix)
    seen = Counter()
    for _ in range(250):
        first = random_body(rng, MIXES[mix], rng.randint(2, 7))
        careless = rng.random() < 0.3
        second = shuffle(first if careless else mutate(first, rng), rng, mind_effects=not careless)
        a, b = render(first), render(second, rng)
        comparison = isoarch.compare(a, b)
        same = isomorphic(first, second)
        commuted = isomorphic(first, second, commuting=["aten::mul"])
        assert comparison.verdict.within("reordered") == same, (a, b)
        assert comparison.verdict.within("commuted") == commuted, (a, b)
        assert (isoarch.graph_hash(a) == isoarch.graph_hash(b)) == same, (a, b)
        assert same or (comparison.changes and comparison.explain()), (a, b)
        seen[same] += 1
    assert min(seen[True], seen[False]) > 30


def run(body, dtype, aliased):
    """The bits of the outputs and, afterwards, of the inputs. All NaNs count as one."""
    import torch

    torch.manual_seed(0)
    values = {}
    for value in INPUTS:
        data = (torch.randn(64, dtype=torch.complex128 if dtype.is_complex else None) * 5).to(dtype)
        data[:4] = torch.tensor([0.0, -0.0, 0.0, -0.0]).roll(value[1])
        values[value] = values[INPUTS[0]] if aliased and value[1] == 1 else data
    for step in body.steps:
        operands = [values[value] for value in step.operands]
        name = step.op.removeprefix("aten::")
        function = torch.rand_like if name == "rand_like" else getattr(torch.Tensor, name)
        values[step, 0] = function(*operands)
    results = [values[value] for value in (*body.outputs, *INPUTS)]
    parts = [torch.view_as_real(t) if t.is_complex() else t for t in results]
    return [t.nan_to_num(123).contiguous().view(torch.uint8).tolist() for t in parts]


@pytest.mark.parametrize(
    ("type", "dtype"),
    [
        ("Float", "float32"),
        ("Half", "float16"),
        ("BFloat16", "bfloat16"),
        ("ComplexFloat", "complex64"),
        ("Long", "int64"),
    ],
)
def test_commuted_or_milder_means_equal_bits_in_pytorch(type, dtype):
    torch = pytest.importorskip("torch")
    ops = ["aten::mul", "aten::add", "aten::sub", "aten::neg", "aten::t", "aten::neg_"]
    ops += [] if type == "ComplexFloat" else ["aten::maximum"]
    ops += [] if type == "Long" else ["aten::rand_like", "aten::div"]
    rng = random.Random(type)
    seen = Counter()
    for _ in range(150):
        first = random_body(rng, ops, rng.randint(2, 7), type=f"{type}(64)")
        second = copy.deepcopy(first)
        rng.choice(second.steps).operands.reverse()
        second = shuffle(second, rng, mind_effects=False)
        a, b = (render(body, type=f"{type}(64)") for body in (first, second))
        verdict = isoarch.compare(a, b).verdict
        same = all(
            run(first, getattr(torch, dtype), aliased)
            == run(second, getattr(torch, dtype), aliased)
            for aliased in (False, True)
        )
        assert same or not verdict.within("commuted"), (a, b)
        seen[verdict] += 1
        seen["other bits"] += not same
    assert min(seen["reordered"], seen["other bits"]) > 5
    assert bool(seen["commuted"]) == (type != "ComplexFloat")
