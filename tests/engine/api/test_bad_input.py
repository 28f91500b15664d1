"""An error names the user's line and the operation."""

import math
import re

import numpy as np
import pytest

import isoarch_kernels as ik
from isoarch_kernels import DTypeError, ShapeError, TraceError

X = np.ones((2, 3), "float32")

MISTAKES = [
    (lambda x: x + x.T, ShapeError, "add: the shapes (2, 3) and (3, 2) do not broadcast"),
    (lambda x: x @ x, ShapeError, "matmul: can't multiply the shapes (2, 3) and (2, 3)"),
    (lambda x: x @ 2, DTypeError, "matmul: the dtypes differ"),
    (lambda x: x * np.ones(3), DTypeError, "mul: the dtypes differ: float32[2, 3], float64[3]"),
    (lambda x: np.ones(3) * x, DTypeError, "mul: the dtypes differ"),
    (lambda x: x + "1", DTypeError, "add: can't take an array of str"),
    (lambda x: x + None, DTypeError, "add: can't take this NoneType"),
    (lambda x: x + 1j, DTypeError, "add: can't take an array of complex128"),
    (lambda x: x + 10**400, DTypeError, "add: an integer is too large"),
    (lambda x: ik.exp(x > 0), DTypeError, "exp: takes floats, not bool"),
    (lambda x: ik.cast(x, "int32") / 2, DTypeError, "div: takes floats, not int32"),
    (lambda x: ik.cast(x, "int32") + 0.5, DTypeError, "add: the dtypes differ"),
    (lambda x: ik.cast(x, "int32") + 2**40, DTypeError, "add: 1099511627776 does not fit int32"),
    (lambda x: x.expand(2**62, 2, 3), ShapeError, "expand: an array of the shape"),
    (lambda x: x.expand(2**70, 2, 3), ShapeError, "expand: a size of"),
    (lambda x: x.permute(0, 0), ShapeError, "permute: (0, 0) is not an order of the axes"),
    (lambda x: ik.pad(x, -1), ShapeError, "pad: a width must be 0 or more"),
    (lambda x: ik.pad(x, [(1, 1)]), ShapeError, "pad: needs a pair of widths for each axis"),
    (lambda x: ik.arange(0, 5, 0), ShapeError, "arange: the step can't be 0"),
    (lambda x: x[x], DTypeError, "indexing: an index must be of integers"),
    (lambda x: x[:0][[0]], ik.BoundsError, "indexing: every index is out of range"),
    (lambda x: ik.scatter_add(x, [0], x), ShapeError, "scatter_add: can't expand"),
    (lambda x: ik.cast(x, "uint64"), DTypeError, "cast: can't cast to uint64"),
    (lambda x: ik.cast(x, "f4,,"), DTypeError, "cast: can't cast to 'f4,,'"),
    (lambda x: ik.cast(x, ("f4", -1)), DTypeError, "cast: can't cast to ('f4', -1)"),
    (lambda x: ik.where(x, x, x), DTypeError, "where: the condition must be bool"),
    (lambda x: x & x, DTypeError, "logical_and: takes bool"),
    (lambda x: ik.sum(x, 2), ShapeError, "sum: axis 2 is out of range for the shape (2, 3)"),
    (lambda x: ik.sum(x, (0, -2)), ShapeError, "sum: (0, -2) repeats an axis"),
    (lambda x: ik.sum(x, 0.5), ShapeError, "sum: an axis must be an integer"),
    (lambda x: ik.max(x[:0], 0), ShapeError, "max: an empty axis"),
    (lambda x: ik.chunk(x, 0, 1), ShapeError, "chunk: the number of chunks must be positive"),
    (lambda x: ik.cat([], 0), ShapeError, "cat: there is nothing to join"),
    (lambda x: ik.cat(3.0), DTypeError, "cat: takes a sequence of arrays, not 3.0"),
    (lambda x: ik.cat([x, x.T], 0), ShapeError, "cat: can't join the shapes (2, 3) and (3, 2)"),
    (lambda x: ik.reshape(x, (4, -1)), ShapeError, "reshape: can't reshape (2, 3) to (4, -1)"),
    (lambda x: x.expand(3), ShapeError, "expand: can't expand (2, 3) to (3,)"),
    (lambda x: ik.transpose(x, 0, 5), ShapeError, "transpose: axis 5 is out of range"),
    (lambda x: x[2], ShapeError, "indexing: index 2 is out of range"),
    (lambda x: x[x > 0], TraceError, "indexing: a mask would select"),
    (lambda x: x[::0], ShapeError, "indexing: a slice's step can't be 0"),
    (lambda x: x[0.5:], TraceError, "indexing: a slice's bounds and step must be fixed"),
    (lambda x: x[: ik.sum(x)], TraceError, "indexing: a slice's bounds"),
    (lambda x: x[::x], TraceError, "indexing: a slice's bounds and step"),
    (lambda x: x if ik.sum(x) > 0 else -x, TraceError, "bool: control flow"),
    (lambda x: max(x, -x), TraceError, "bool: control flow"),
    (lambda x: range(ik.sum(x)), TraceError, "int: a traced value is not known"),
    (lambda x: math.exp(ik.sum(x)), TraceError, "float: a traced value is not known"),
    (lambda x: np.sin(x), TraceError, "numpy.sin: not supported"),
    (lambda x: np.concatenate([x, x]), TraceError, "numpy.concatenate: not supported"),
    (lambda x: np.asarray(x), TraceError, "numpy.asarray: a traced value is not known"),
    (lambda x: x.ravel(), TraceError, ".ravel: not supported"),
    (lambda x: x % 2, DTypeError, "remainder: takes integers"),
    (lambda x: ik.exp(x, out=X), TraceError, "exp: out= can't be used in a traced function"),
    (lambda x: ik.grad(ik.exp)(x), ShapeError, "grad: the function must return a float scalar"),
    (lambda x: ik.grad(ik.sum, 1)(x), TraceError, "grad: argnums is 1, but the call has 1"),
    (
        lambda x: ik.grad(ik.sum)(x > 0),
        DTypeError,
        "grad: can't differentiate with respect to bool",
    ),
    (lambda x: ik.vjp(ik.exp, x)[1](x.T), ShapeError, "vjp: a gradient is float32[3, 2]"),
]


@pytest.mark.parametrize(("function", "kind", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_names_the_line_and_the_operation(function, kind, message):
    with pytest.raises(kind) as caught:
        ik.jit(function)(X)
    line = function.__code__.co_firstlineno
    assert str(caught.value).startswith(f"test_bad_input.py:{line}: {message}")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (X.astype("complex64"), "can't take an array of complex64"),
        (X.astype("uint16"), "can't take an array of uint16"),
        (object(), "can't take this object"),
        (np.ma.masked_array(X, X > 0), "a masked array would lose its mask"),
    ],
)
def test_a_bad_argument_is_refused_even_after_a_good_call(argument, message):
    function = ik.jit(ik.neg)
    function(X)
    with pytest.raises(DTypeError, match=rf"test_bad_input.py:\d+: neg: {message}"):
        function(argument)


def test_a_traced_value_can_not_be_used_after_its_trace():
    kept = []
    ik.trace(lambda x: kept.append(x), X)
    for use in (
        lambda: kept[0] + 1,
        lambda: ik.exp(kept[0]),
        lambda: ik.trace(lambda: -kept[0]),
        lambda: ik.vjp(ik.exp, kept[0]),
    ):
        with pytest.raises(TraceError, match="outlived its trace"):
            use()


def test_an_unknown_device_or_setting_lists_the_choices(monkeypatch):
    with pytest.raises(ik.DeviceError, match=r"'gpu'\. The devices are cpu, cuda"):
        ik.jit(ik.neg, "gpu")
    with pytest.raises(ik.DeviceError, match="from 1 to 1024, not 0"):
        ik.set_num_threads(0)
    monkeypatch.setenv("ISOARCH_KERNELS_CPU", "sse")
    with pytest.raises(ik.CompileError, match="baseline, avx2, avx512"):
        ik.jit(ik.neg)(X)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-compiler -O2", "can't run the C compiler `no-such-compiler`"),
        ("false", "the C compiler `false` failed with status 1"),
        ("true", "`true` built nothing"),
        ("'cc", "can't read CC='cc"),
    ],
)
def test_a_missing_or_broken_compiler_is_one_clear_error(command, message, monkeypatch):
    monkeypatch.setenv("CC", command)
    with pytest.raises(ik.CompileError, match=re.escape(message)):
        ik.jit(ik.neg)(X)
