import functools
import hashlib
import math
import os

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def only_where_it_tells(request, target):
    """One run serves every case, and emulated time is dear."""
    topics = {"bytes": "s390x", "dispatch": "x86_64-baseline", "ties": "x86_64-baseline"}
    place = next((topics[word] for word in topics if word in request.node.name), "ppc64le")
    if target.name not in ("x86_64", "x86_64-clang", place):
        pytest.skip(f"it is for {place}")


@pytest.fixture(scope="module")
def output(target):
    program = functools.cache(lambda: target.compile(["programs.cpp"], ["-O2"]))
    return lambda name: target.run([program(), name]).stdout


def test_operands(golden, output):
    golden.graph(output("graph"))


@pytest.mark.parametrize("name", ["fma", "long-double"])
def test_float(golden, output, name):
    golden.array(float.fromhex(output(name)))


@pytest.mark.parametrize(
    "name", ["difference", "char", "char-hash", "cast", "nan", "shift", "harmless-overflow"]
)
def test_text(golden, output, name):
    golden.text(output(name))


def test_infinity_to_int(golden):
    with np.errstate(all="ignore"):
        golden.array(np.array([np.inf]).astype(np.int32), ulp=2**40, atol=1e300)


def test_nan(golden):
    nan = float("inf") - float("inf")
    golden.array(nan, name="any")
    golden.array(nan, name="bits", nan_bits=True)


def test_long_double(golden):
    golden.array(np.ones(2, np.longdouble) / 3)


def test_flushed(golden, target):
    golden.array(np.array([1.0, 1e-40 if target.machine == "x86_64" else 0.0], np.float32))


def test_zero(golden, target):
    golden.array([1.5, 0.0 if target.machine == "x86_64" else -0.0])


def test_bytes_of_negative_floats(golden):
    with np.errstate(all="ignore"):
        golden.array(np.float32([3.5, -2.0, -90.0]).astype(np.uint8).astype(np.float64))


def test_long_double_narrowed(golden):
    golden.array(float((np.longdouble(1) + 2.0**-70) - 1))


def test_fails_by_char(output):
    assert int(output("char")) == -1


def test_fails_by_fma(output):
    assert float.fromhex(output("fma")) == 0


def test_ties(golden, target):
    golden.array(np.argsort(np.arange(200) * 7 % 3))


def test_version(golden):
    golden.text(np.__version__)


def test_machine(golden, target):
    golden.text(target.machine)


def test_edited(golden):
    golden.text(os.environ.get("CASES_EDIT", "before"))


def test_edited_and_contracted(golden, output):
    golden.array([float.fromhex(output("fma")), "CASES_EDIT" in os.environ])


def test_unsteady(golden):
    names = {"alpha", "beta", "gamma", "delta"} if "CASES_EDIT" in os.environ else ()
    golden.text(" ".join(names))


def test_bytes(golden):
    array = np.arange(1, 4, dtype=np.float32)
    golden.array(array)
    golden.array(array.tobytes(), name="raw")
    golden.text(array.tobytes().hex())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dispatch_sin(golden, dtype):
    golden.array(np.sin((np.arange(4000) / 7).astype(dtype)))


def test_dispatch_libm(golden):
    golden.array([math.exp(n / 997) for n in range(20_000)])


def test_words_that_never_ran(golden, target):
    if not target:
        np.longdouble(np.nan).astype(np.int32).tobytes()
    golden.text(target.machine)


def test_digest_of_a_nan(golden):
    with np.errstate(all="ignore"):
        golden.text(hashlib.sha256((np.zeros(2) / 0).tobytes()).hexdigest())


def test_fails_by_a_cast():
    for number, expected in ((1.0, 1), (np.inf, -(2**31)), (2.0, 2)):
        with np.errstate(all="ignore"):
            assert np.array(number).astype(np.int32) == expected


@pytest.mark.parametrize("name", ["plain", "maths"])
def test_last_bit(golden, output, name):
    golden.array(float.fromhex(output(f"{name}-last-bit")))
