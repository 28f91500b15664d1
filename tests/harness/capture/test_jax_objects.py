"""What counts in a JAX function though its text leaves it out."""

import os

import numpy as np
import pytest

from tests.harness.support.graphs import assert_told_apart, assert_undecided, verdict

STAGES = {
    "jaxpr": lambda traced: traced,
    "lowered": lambda traced: traced.lower(),
    "compiled": lambda traced: traced.lower().compile(),
}


@pytest.mark.parametrize("stage", STAGES)
def test_a_callback_is_known_by_its_code(jax, stage):
    def make(k):
        function = jax.jit(lambda x: jax.pure_callback(lambda v: v * k, x, x))
        return STAGES[stage](function.trace(np.ones(2, np.float32)))

    assert_told_apart(make, 2, 3)
    assert_undecided(str(make(2).jaxpr) if stage == "jaxpr" else make(2).as_text())
    assert_undecided(make(os))


@pytest.mark.parametrize("stage", STAGES)
def test_the_keys_of_arguments_count(jax, stage):
    def make(keys):
        function = jax.jit(lambda d: d[keys[0]] - d[keys[1]])
        return STAGES[stage](function.trace(dict.fromkeys(keys, 1.0)))

    assert verdict(make("ab"), make("ab")) == "identical"
    assert verdict(make("ab"), make("bc")) == "different"


def test_a_pallas_index_map_counts_and_its_text_is_undecided(jax):
    pl = pytest.importorskip("jax.experimental.pallas")
    x = np.arange(4, dtype=np.float32)

    def kernel(source, out):
        out[...] = source[...]

    def make(index):
        specs = {
            "in_specs": [pl.BlockSpec((2,), index)],
            "out_specs": pl.BlockSpec((2,), lambda i: (i,)),
        }
        return jax.make_jaxpr(pl.pallas_call(kernel, x, grid=(2,), **specs))(x)

    assert_told_apart(make, lambda i: (i,), lambda i: (1 - i,))
    assert_undecided(str(make(lambda i: (i,))))


@pytest.mark.parametrize("call", ["ffi", "composite"])
def test_an_array_attribute_counts_to_its_last_bit(jax, call):
    x, w = np.ones(2, np.float32), np.float64([0.1])
    foreign = jax.ffi.ffi_call("kernel", x)
    function = foreign if call == "ffi" else jax.lax.composite(lambda x, *, w: x, name="my.op")

    def make(w):
        return jax.make_jaxpr(lambda x: function(x, w=w))(x)

    assert_told_apart(make, w, np.nextafter(w, 1))
    assert_undecided(str(make(w)))


def test_a_slice_of_a_ref_may_have_lost_its_stride_in_text(jax):
    jaxpr = jax.make_jaxpr(lambda x: jax.new_ref(x)[0:2])(np.ones(4, np.float32))
    assert verdict(jaxpr, jaxpr) == "identical"
    assert_undecided(str(jaxpr))
