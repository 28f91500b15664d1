"""PyTorch's exporters, control flow and the user's own operators work in the engine."""

import pytest
import torch
from torch import nn

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

from .support import digest
from .ways import Branching, X, custom, formula

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_the_engine():
    with ikt.same_bits("reference"):
        yield


def convolution():
    return nn.Sequential(nn.Conv1d(1, 2, 3), nn.BatchNorm1d(2), nn.GELU()).eval()


@pytest.mark.parametrize("sign", [1, -1])
def test_cond_has_the_gradient_of_the_branch_that_runs(sign):
    def gradient(function):
        return digest(torch.func.grad(lambda x: function(x).square().sum())(X * sign))

    assert gradient(Branching()) == gradient(formula if sign == 1 else torch.cos)


def test_a_traced_convolution_is_in_the_trace():
    model = convolution()
    assert digest(torch.jit.trace(model, -X[:, None])(X[:, None])) == digest(model(X[:, None]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "dynamo"), [(convolution, True), (convolution, False), (Branching, True)]
)
def test_an_onnx_file_computes_what_the_model_does(make, dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator
    model, x = make(), X if make is Branching else X[:, None]
    torch.onnx.export(model, (-x,), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo)
    (found,) = evaluator(str(tmp_path / "m.onnx")).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), model(x))


def test_what_takes_functions_or_is_opaque_to_a_graph_is_refused():
    for use in (
        lambda: torch._higher_order_ops.map(formula, X),
        lambda: ikt.export(custom, (X,)),
        lambda: ikt.export(Branching(), (X,)),
    ):
        with pytest.raises(ik.UnsupportedError, match=r"^test_exporters.py:\d+"):
            use()
