"""Debian's own PyTorch, at one version, on x86_64 and on POWER."""

import pytest
import torch

NAMES = ("x", "hx", "cx", "w_ih", "w_hh", "bias")
SHAPES = ((3, 10), (3, 20), (3, 20), (80, 10), (80, 20), (80,))


def cell(x, hx, cx, w_ih, w_hh, bias):
    gates = x.mm(w_ih.t()) + hx.mm(w_hh.t()) + bias
    chunks = gates.chunk(4, 1)
    cy = torch.sigmoid(chunks[1]) * cx + torch.sigmoid(chunks[0]) * torch.tanh(chunks[2])
    return torch.sigmoid(chunks[3]) * torch.tanh(cy), cy


def arguments():
    """Made from integers by one division, so that they are the same bits on every machine."""
    counts = (torch.arange(torch.Size(shape).numel()).reshape(shape) for shape in SHAPES)
    return [((n * (37 + 2 * i) % 101 - 50).float() / 77) for i, n in enumerate(counts)]


@pytest.fixture(scope="module")
def differentiated():
    """The cell's optimised plan, and its gradients."""
    # The profiling executor would change the graph, and the bits, from one call to the next.
    torch._C._jit_set_profiling_executor(False)
    torch._C._debug_set_autodiff_subgraph_inlining(False)
    scripted = torch.jit.script(cell)
    inputs = [tensor.requires_grad_() for tensor in arguments()]
    hy, cy = scripted(*inputs)
    gradients = torch.autograd.grad([hy, cy], inputs, [torch.ones_like(hy), torch.ones_like(cy)])
    state = scripted.get_debug_state()
    (plan,) = state.execution_plans.values()
    yield plan, dict(zip(NAMES, gradients, strict=True))


@pytest.mark.same_everywhere
def test_forward_graph(golden, differentiated):
    plan, _ = differentiated
    golden.graph(plan.graph)


@pytest.mark.same_everywhere
def test_backward_graph(golden, differentiated):
    plan, _ = differentiated
    # chunk is a view, so it parts the cell into two differentiable subgraphs.
    for state in plan.code.grad_executor_states():
        (backward,) = state.execution_plans.values()
        golden.graph(backward.graph)


def test_gradients(golden, differentiated):
    _, gradients = differentiated
    golden.array(gradients, name="gradients")


def test_where_the_difference_starts(golden):
    golden.trace(cell, *arguments())
