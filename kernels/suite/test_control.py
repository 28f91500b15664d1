"""The control: ordinary C does differ between targets, so the matrix can tell."""

import ctypes

import numpy as np


def test_silu_backward_in_plain_c(golden, target):
    library = target.compile(["silu_backward_plain.c"], flags=["-O2", "-lm"], shared=True)
    x = np.arange(-32, 32, dtype=np.float32) / np.float32(7)
    grad = np.arange(1, 65, dtype=np.float32) / np.float32(11)
    out = np.empty_like(x)
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in (grad, x, out))
    ctypes.CDLL(str(library)).silu_backward(x.size, *pointers)
    golden.array(out, name="dx")
