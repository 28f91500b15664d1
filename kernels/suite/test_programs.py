"""Small PyTorch models, exported on x86_64. tests/engine/torch checks them against live ones."""

from pathlib import Path

import pytest

import isoarch_kernels as ik

from .inputs import integers, uniform

FOLDER = Path(__file__).with_name("programs")
NAMES = ["gpt2", "llama", "bert", "t5", "vit", "resnet", "lstm"]


def inputs_for(program):
    kinds = [value.type for value in program.graph.inputs]
    return [
        uniform(i, shape) if dtype.is_float else integers(i, shape, range(1, 60))
        for i, (dtype, shape) in enumerate(kinds)
    ]


@pytest.mark.same_everywhere
@pytest.mark.parametrize("name", NAMES)
def test_an_exported_model(golden, target, name):
    program = ik.load(FOLDER / f"{name}.ik", target.device)
    golden.array(program(*inputs_for(program)), name="logits")
