import numpy as np
import pytest

import isoarch_kernels as ik

from . import models
from .inputs import DTYPES, arrays, edges

pytestmark = pytest.mark.same_everywhere
each_model = pytest.mark.parametrize("name", models.MODELS)
each_case = pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "float32") for name in models.MODELS), ("lstm", "float64")]
)


@each_model
def test_forward_graph(golden, name):
    model = models.MODELS[name]
    golden.graph(ik.trace(model.forward, *model.inputs("float32")))


@each_model
def test_backward_graph(golden, name):
    model = models.MODELS[name]
    golden.graph(ik.trace(model.backward, model.inputs("float32"), model.output_grads("float32")))


@pytest.mark.parametrize("name", ["lstm", "views"])
def test_unoptimised_backward_graph(golden, name):
    model = models.MODELS[name]
    arguments = model.inputs("float32"), model.output_grads("float32")
    golden.graph(ik.trace(model.backward, *arguments, optimize=False))


@each_case
def test_outputs(golden, target, name, dtype):
    model = models.MODELS[name]
    outputs = ik.jit(model.forward, device=target.device)(*model.inputs(dtype))
    for result, output in zip(model.results, outputs, strict=True):
        golden.array(output, name=result)


@each_case
def test_gradients(golden, target, name, dtype):
    model = models.MODELS[name]
    backward = ik.jit(model.backward, device=target.device)
    grads = backward(model.inputs(dtype), model.output_grads(dtype))
    for variable, grad in zip(model.variables, grads, strict=True):
        golden.array(grad, name=f"d_{variable}")


def both_silu_backwards(grad, x):
    return ik.silu_backward(grad, x), models.silu_backward_composite(grad, x)


def test_silu_backward_graphs(golden):
    grad, x = arrays("silu", [(3, 20), (3, 20)])
    golden.graph(ik.trace(ik.silu_backward, grad, x), name="fused")
    golden.graph(ik.trace(models.silu_backward_composite, grad, x), name="composite")


@pytest.mark.parametrize("dtype", DTYPES)
def test_silu_backward(golden, target, dtype):
    x = np.concatenate([*arrays("silu", [(64,)], dtype, limit=12.0), edges(dtype)])
    (grad,) = arrays("silu grad", [x.shape], dtype)
    fused, composite = ik.jit(both_silu_backwards, device=target.device)(grad, x)
    assert fused.tobytes() == composite.tobytes()
    golden.array(fused, name="fused", nan_bits=True)
    golden.array(composite, name="composite", nan_bits=True)


def test_nested_gradients(golden, target):
    (x,) = arrays("silu", [(24,)], limit=6.0)
    golden.array(np.stack(ik.jit(models.silu_derivatives, device=target.device)(x)))


def test_training_run(golden, target):
    losses, weights = models.train(target.device)
    assert losses[-1] < losses[0] / 2
    golden.array(np.concatenate([w.ravel() for w in weights]), name="final_weights")
