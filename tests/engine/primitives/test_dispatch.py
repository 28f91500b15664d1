import itertools
import random

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels.errors import DispatchError
from isoarch_kernels.primitives import dispatch
from isoarch_kernels.primitives.dispatch import COMPOSITE, Registration, build_table
from suite.inputs import arrays
from tests.engine.support import assert_same_bits, run_python

SILU = [r for r in dispatch.registrations() if r.op == "silu_backward"]
X, Y = arrays("dispatch", [(3, 5), (3, 5)])


def other_kernel(grad, x):
    return grad


def test_a_kernel_and_a_composite_formula_coexist_in_any_order():
    assert {r.key for r in SILU} == {"cpu", "cuda", COMPOSITE}
    op = dispatch.primitives()["silu_backward"]
    for order in itertools.permutations(SILU):
        built = build_table(order)
        assert built.kernel(op.name, "cpu") is built.kernel(op.name, "cuda") is op.kernel
        assert built.composite(op.name) is op.composite


def test_the_order_of_registrations_does_not_change_the_table():
    wanted = list(dispatch.default_table().entries.items())
    for seed in range(20):
        shuffled = dispatch.registrations()
        random.Random(seed).shuffle(shuffled)
        assert list(build_table(shuffled).entries.items()) == wanted


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (Registration("silu_backward", "cpu", other_kernel), "conflicting cpu .*other_kernel"),
        (Registration("silu_backward", COMPOSITE, other_kernel), "conflicting composite"),
        (SILU[0], "silu_backward: redundant cpu registration"),
        (Registration("silu_backward", "tpu", other_kernel), "unknown key 'tpu'"),
        (Registration("gelu", "cpu", other_kernel), "'gelu', which is not an operation"),
    ],
)
def test_a_bad_registration_gives_one_error_in_any_order(extra, message):
    messages = set()
    for order in itertools.permutations([*SILU, extra]):
        with pytest.raises(DispatchError, match=message) as caught:
            build_table(order)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_an_operation_with_neither_kernel_nor_formula_is_an_error(monkeypatch):
    monkeypatch.setattr(dispatch, "default_table", lambda: build_table(SILU))
    with pytest.raises(DispatchError, match="exp has no kernel"):
        ik.jit(ik.exp)(X)


def test_the_table_is_built_on_first_use_whatever_the_order_of_imports():
    code = """
        import importlib, sys
        for name in sys.argv[1:]:
            importlib.import_module("isoarch_kernels.primitives." + name)
        import isoarch_kernels as ik
        table = ik.primitives.dispatch.default_table
        assert table.cache_info().currsize == 0
        second = ik.grad(ik.grad(ik.silu))
        print(ik.trace(second, 0.5), second(0.5).tobytes(), list(table().entries))
    """
    names = ["elementwise", "contraction", "layout", "indexing"]
    orders = names, names[::-1]
    assert len({run_python(code, *order) for order in orders}) == 1


def test_every_device_and_form_shares_one_check():
    wrong = Y[:, :2]
    calls = [ik.jit(ik.silu_backward, device) for device in ("cpu", "cuda", "reference")]
    calls += [ik.silu_backward, lambda *args: ik.silu_backward(*args, out=np.empty_like(X))]
    for call in calls:
        with pytest.raises(ik.ShapeError, match=r"silu_backward: the shapes \(3, 5\) and \(3, 2\)"):
            call(X, wrong)


def test_out_is_filled_and_returned_even_if_it_is_strided_or_overlaps_an_operand():
    out = np.empty((5, 3), ">f4").T
    assert ik.silu_backward(X, Y, out=out) is out
    assert_same_bits(out.astype("float32"), ik.silu_backward(X, Y))
    square = X[:, :3].copy()
    wanted = ik.matmul(square, square)
    assert_same_bits(ik.matmul(square, square, out=square), wanted)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((3, 5)), "out= is float64, but the result is float32"),
        (np.zeros((2, 3, 5), "float32"), r"out= has the shape \(2, 3, 5\)"),
        (np.broadcast_to(np.float32(0), (3, 5)), "writable"),
    ],
)
def test_a_wrong_out_is_refused_and_left_alone(out, message):
    with pytest.raises(ik.KernelError, match=f"test_dispatch.py:\\d+: exp: .*{message}"):
        ik.exp(X, out=out)
    assert not out.any()
