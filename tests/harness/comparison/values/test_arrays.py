import array as stdlib_array
import ctypes
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoarch.comparison.values.floats import FORMATS
from isoarch.judge.matching import compare
from isoarch.store import envelope
from isoarch.store.goldens import parse_golden
from isoarch.store.kinds import KINDS
from isoarch.store.names import Key
from tests.harness.support import TEST, accept, array, judge, recording, run

F32 = np.float32
NUMPY_TYPES = [*"?bBhHiIlLefdgFDG", "M8[ns]", "m8[s]", "S5", "V3"]


def stored(value):
    kind = KINDS["array"]
    return envelope.header("array", Key(TEST, "v"), None) + b"".join(kind.write(kind.open(value)))


def check(expected, actual, **options):
    """Through the stored form, as every real comparison is."""
    return compare(parse_golden(stored(array(expected)), "golden"), array(actual, **options))


def step(x, count=1):
    for _ in range(count):
        x = np.nextafter(x, type(x)(np.inf))
    return x


@pytest.mark.parametrize("count", [0, 7, 5000])
@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_any_bits_of_any_dtype_are_stored_exactly(dtype, count):
    noise = np.random.default_rng(1).bytes(count * np.dtype(dtype).itemsize)
    value = array(np.frombuffer(noise, dtype))
    assert parse_golden(stored(value), "golden").content.data == value.data


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"float16", "float32", "float64"}))
def test_small_floats_mean_what_ml_dtypes_says(name):
    dtype = np.dtype(getattr(pytest.importorskip("ml_dtypes"), name))
    bits = np.arange(0, 2 * FORMATS[name].sign, 17 if dtype.itemsize == 2 else 1)
    values = bits.astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):
        theirs = [repr(x) for x in values.astype(float).tolist()]
    assert [repr(float(FORMATS[name].value(int(b)))) for b in bits] == theirs
    assert check(values, values, nan_bits=True).verdict == "identical"
    assert check(values[1:3], values[2:4]).verdict == "different"


@pytest.mark.parametrize(
    "value",
    [
        np.array(["a b", 'q"', "é\n", ""]),
        np.array([1, "a b", None, 2.5, 2**80], object),
        np.array([(1, 2.5)], np.dtype([("a", "i1"), ("b", "f8")], align=True)),
        np.ma.array([1.0, 2.0], mask=[0, 1]),
        np.zeros((3, 0, 2)),
        F32(2),
        {"w\n": (np.eye(2), [1, 2]), "b": {"é": 1j, "none": None}, "e": {}},
        [[1], [2, 3]],
    ],
    ids=lambda value: type(value).__name__,
)
def test_unusual_values_match_themselves_and_nothing_else(value):
    assert check(value, value).verdict == "identical"
    assert check(value, [value, value]).verdict == "different"


def test_a_small_array_is_text_that_a_reviewer_can_read():
    body = stored(array(np.array([[0.1, -0.0], [np.inf, np.nan]], F32))).decode()
    assert body.endswith("@ float32 [2, 2]\n0.1 -0.0\ninf nan:0x7fc00000\n# end\n")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (F32(1), step(F32(1))),
        (0.0, -0.0),
        (F32(1), np.float64(1)),
        (np.zeros(4, "i4"), np.zeros(4, "u4")),
        (np.zeros((2, 3)), np.zeros((3, 2))),
        (np.zeros((0, 3)), np.zeros((3, 0))),
        (np.zeros(300_001), np.eye(1, 300_001, 200_000)[0] * 5e-324),
        (np.nan, 1.0),
        (complex(np.nan, 1), complex(np.nan, 2)),
        (np.longdouble(1), step(np.longdouble(1))),
        ({"a": 1.0}, {"b": 1.0}),
        ([2**53 + 1, 0.5], [2**53, 0.5]),
        (True, 1),
        ({"a": {}}, {"a": "{}"}),
        (namedtuple("A", "w b")(1.0, 2.0), namedtuple("B", "b w")(1.0, 2.0)),
        (np.ma.array([1], mask=[0]), np.ma.array([1], mask=[1])),
    ],
)
def test_the_least_change_is_a_difference(a, b):
    found = check(a, b)
    assert (found.verdict, found.passed) == ("different", False)


def test_the_form_that_a_value_comes_in_does_not_matter():
    base = np.arange(6.0).reshape(2, 3)
    strided = np.repeat(base, 2, 1)[:, ::2]
    buffer = memoryview(stdlib_array.array("d", range(6))).cast("B").cast("d", (2, 3))
    big_endian = (ctypes.c_double.__ctype_be__ * 3 * 2)((0, 1, 2), (3, 4, 5))
    lists = [(0.0, 1.0, 2.0), [3.0, 4.0, 5.0]]
    for form in (base.astype(">f8"), np.asfortranarray(base), strided, buffer, big_endian, lists):
        assert check(base, form).verdict == "identical"
    assert check(base + 1j, (base + 1j).astype(">c16")).verdict == "identical"
    assert check({"a": 1, "b": 2}, {"b": 2, np.str_("a"): 1}).verdict == "identical"


def test_torch_and_jax_arrays_equal_numpy_ones():
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    base = np.arange(6, dtype=F32).reshape(2, 3)
    assert check(base.T, torch.tensor(base, requires_grad=True).t()).verdict == "identical"
    assert check((base + 1j).conj(), torch.tensor(base + 1j).conj()).verdict == "identical"
    assert check(base, jnp.asarray(base)).verdict == "identical"
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        ours = torch.tensor(base).to(getattr(torch, name))
        assert check(ours, jnp.asarray(base, getattr(jnp, name))).verdict == "identical"
        assert check(ours, base).verdict == "different"


def test_any_nan_equals_any_nan_unless_its_bits_are_asked_for():
    assert check(np.nan, -np.nan).verdict == "identical"
    assert check(np.nan, -np.nan, nan_bits=True, ulp=2**64).verdict == "different"


@settings(max_examples=60)
@given(
    st.sampled_from([np.float16, F32, np.float64, np.longdouble]),
    st.sampled_from([0.0, 1.0, -1.0, 3.7, 1e-7, -1000.0, 2.0**-14]),
    st.integers(2, 40),
)
def test_ulp_is_counted_as_nextafter_steps(dtype, start, count):
    low = np.nextafter(np.nextafter(dtype(start), dtype(-np.inf)), dtype(-np.inf))
    assert check(low, step(low, count), ulp=count).verdict == "close"
    assert check(low, step(low, count), ulp=count - 1).verdict == "different"


def test_each_element_may_be_within_either_tolerance():
    expected, actual = np.array([1e-9, 1e9]), np.array([2e-9, step(np.float64(1e9))])
    assert check(expected, actual, ulp=1, atol=2e-9).verdict == "close"
    assert check(expected, actual, ulp=1).verdict == "different"
    assert check(expected, actual, atol=2e-9).verdict == "different"


def test_no_tolerance_covers_an_integer_or_an_infinity():
    assert check(np.int32(5), np.int32(6), ulp=9, atol=9).verdict == "different"
    assert check(np.finfo(F32).max, F32(np.inf), ulp=9, atol=1e300).verdict == "different"


def test_a_failure_says_how_many_how_far_and_where():
    expected = np.array([[4, 1, 1], [1, 1, 1]], F32)
    actual = expected.copy()
    actual[0, 2], actual[1, 0] = step(F32(1), 4), step(F32(1))
    found = check(expected, actual)
    assert found.summary == "2 of 6 elements differ, by at most 4 ULP"
    assert found.detail == (
        "largest error 4.77e-07: 1 epsilon of the largest element, 4",
        "first at [0, 2]: expected 1.0, found 1.0000005",
    )


def test_a_large_array_is_packed_and_compared_within_three_times_its_size(project):
    values = np.linspace(0, 1, 8_000_000, dtype=F32)
    accept(project, [recording("one", run(TEST, array(values)))])
    (path,) = project.root.rglob("*.golden")
    assert path.stat().st_size < values.nbytes / 2
    changed = [recording("one", run(TEST, array(values + F32(1e-3))))]
    tracemalloc.start()
    (result,) = judge(project, changed).results
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.summary.startswith("8,000,000 of 8,000,000")
    # The value itself is the third part.
    assert peak < 2 * values.nbytes


@pytest.mark.parametrize("wrong", ["text", {1, 2}, None, [object()], np.array([{}])])
def test_what_is_no_array_is_refused(wrong):
    with pytest.raises(TypeError, match=r"golden\.array"):
        array(wrong)
