"""Live PyTorch on emulated aarch64, and of the oldest release that we support."""

import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
pytest.importorskip("transformers")

TESTS = """
import pytest, torch
import isoarch_kernels.torch as ikt
from models import MODELS, build

@pytest.mark.parametrize("name", MODELS)
def test_a_training_step(golden, name):
    with ikt.same_bits():
        model, batch = build(name)
        output = model.train()(**batch)
        output.loss.backward()
        torch.optim.AdamW(model.parameters()).step()
    golden.array({"logits": output.logits, **model.state_dict()})

def test_what_the_releases_compute_by_different_formulas(golden):
    with ikt.same_bits():
        torch.manual_seed(0)
        x = torch.randn(9, 3, requires_grad=True)
        results = [x.trace(), x.cumprod(0), x.ldexp(x)]
        golden.array([results, [torch.autograd.grad(y.sum(), x) for y in results]])
"""


def test_training_gives_this_machines_bits(workspace, emulation):
    workspace.profile("arm", 'extends = "aarch64"\nrequirements = ["torch==2.9.1", "transformers"]')
    workspace.write("test_training.py", TESTS)
    shutil.copy(Path(__file__).with_name("models.py"), workspace.root)
    ran = workspace.matrix("--no-goldens", "--arch=x86_64", "--arch=arm", "--timeout=2000")
    assert ran.code == 0, ran.out
    assert re.search(r"2\.9\.1\S* on arm", ran.out)
    assert "OK: 16 passed" in ran.out
