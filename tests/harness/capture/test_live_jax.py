"""Dumps and live objects from the installed JAX, with JAX as the oracle."""

import functools
import os
import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import isoarch
from isoarch.capture.graphs import capture_graph
from isoarch.readers import read
from tests.harness.support import REPOSITORY
from tests.harness.support.graphs import nodes, verdict

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax
X = np.arange(16, dtype=np.float32).reshape(4, 4)


def trace(function, *args):
    return jax.make_jaxpr(function)(*args or [X])


def lower(function):
    return jax.jit(function).lower(X)


def control_flow(x):
    def step(carry, row):
        return lax.cond(row[0] > 0, jnp.sin, lambda v: v * 2, carry + row), carry

    carry, rows = lax.scan(step, x[0], x)
    rows = lax.while_loop(lambda v: v.sum() < 100, lambda v: v + 1, rows)
    return lax.switch(1, [jnp.cos, jnp.tanh, jnp.exp], carry), rows


def indexing(x):
    i = jnp.argmax(x, axis=0)
    y = x.at[i].add(1.0).at[1:3, ::2].mul(2.0)
    return jnp.sort(y[i]), lax.top_k(y, 2), jnp.pad(y, 1)[::-1], jnp.cumsum(y, 1)


def convolution(x):
    y = lax.conv(x[None, None], x[None, None, :2, :2], (1, 1), "SAME")
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID").sum()


def linear_algebra(x):
    solved = jnp.linalg.solve(x, x[0])
    return solved, jnp.linalg.qr(x), jnp.fft.rfft(x) * (1 - 2j), jnp.linalg.cholesky(x)


def random_numbers(x):
    first, second = jax.random.split(jax.random.key(0))
    return x + jax.random.normal(first, x.shape) + jax.random.randint(second, x.shape, 0, 9)


def refs(x):
    ref = jax.new_ref(x)
    i = x[0, 0].astype(int)
    ref[i] = ref[0] + 1
    jax.ref.addupdate(ref, (1, slice(1, 3)), x[0, :2])
    old = jax.ref.swap(ref, (jax.ds(i, 2), 0), x[0, :2])
    return old, jax.ref.freeze(ref)


def effects(x):
    jax.debug.print('] a=[ "{}" # (\n  {{ lambda b=1\n]', x, ordered=True)
    y = jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)
    return lax.optimization_barrier(y) + lax.rng_uniform(0.0, 1.0, x.shape)


def names(x):
    for name in ("a]b", "a[b", "f(", "<x> y", "it's"):
        x = jax.ad_checkpoint.checkpoint_name(x, name)
    return x


def sharded(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("i",))
    spec = jax.sharding.PartitionSpec
    body = lambda v: lax.psum(v * 2, "i")  # noqa: E731
    return jax.shard_map(body, mesh=mesh, in_specs=spec("i"), out_specs=spec())(x)


def pallas(x):
    from jax.experimental import pallas as pl

    def kernel(source, target):
        target[...] = source[...] * 2 + pl.program_id(0)

    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, shape, grid=(1,), interpret=True)(x)


def gradient(x):
    block = jax.checkpoint(lambda v: jax.nn.softmax(jax.nn.relu(v) @ v).var())
    return jax.grad(lambda v: block(v) + convolution(v) + control_flow(v)[0].sum())(x)


def narrow_types(x):
    small = x.astype(jnp.bfloat16) * 0.1, x.astype(jnp.float8_e4m3fn), x.astype(jnp.int8) & 3
    return small, jnp.where(x > 1, jnp.nan, -jnp.inf), lax.reduce_precision(x, 5, 10)


PROGRAMS = [
    control_flow,
    indexing,
    convolution,
    linear_algebra,
    random_numbers,
    refs,
    effects,
    names,
    sharded,
    pallas,
    gradient,
    narrow_types,
]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda f: f.__name__)


@functools.cache
def traced(program):
    import jax.ad_checkpoint

    return jax.jit(program).trace(X)


@functools.cache
def lowered(program):
    return traced(program).lower()


def equations(jaxpr):
    def inner(value):
        if isinstance(value, tuple):
            return sum(map(inner, value))
        value = getattr(value, "jaxpr", value)
        return equations(value) if hasattr(value, "eqns") else 0

    return sum(1 + sum(map(inner, eqn.params.values())) for eqn in jaxpr.eqns)


def expanded(block):
    """A shared jaxpr counts at each use. JAX prints one of a linear solve's twice."""
    spare = [node for node in block.nodes if node.op.name == "unused function"]
    assert all(node.blocks[0].name == "_lu_solve" for node in spare)
    return sum(1 + sum(map(expanded, node.blocks)) for node in block.nodes if node not in spare)


@each_program
def test_every_printed_form_of_a_jaxpr_has_all_its_equations(program):
    jaxpr = traced(program).jaxpr
    notes = {"source_info": True, "name_stack": True, "print_effects": True}
    for options in ({}, {"print_shapes": False}, {"custom_pp_eqn_rules": False}, notes):
        (graph,) = read(jaxpr.pretty_print(use_color=False, **options).encode(), "dump").graphs
        assert expanded(graph.body) == equations(jaxpr.jaxpr)


@each_program
def test_the_layout_of_a_jaxpr_does_not_count(program):
    jaxpr = traced(program).jaxpr
    notes = {"source_info": True, "name_stack": True, "use_color": True}
    for options in ({"width": 1}, {"width": 40}, {"width": 120}, notes):
        text = jaxpr.pretty_print(**options)
        assert verdict(str(jaxpr), text, ignore_hidden=True) == "identical"


@each_program
def test_a_live_object_hides_nothing(program):
    for live in (traced(program), lowered(program)):
        assert verdict(live, isoarch.canonical_text(live)).within(isoarch.Verdict.REORDERED)


@each_program
def test_pretty_and_generic_stablehlo_are_the_same_graph(program):
    module = lowered(program).compiler_ir()
    generic = module.operation.get_asm(print_generic_op_form=True)
    text = lowered(program).as_text()
    assert verdict(text, generic, ignore_hidden=True) in ("identical", "renamed")
    assert (
        verdict(lowered(program) if "callback" in text else text, lowered(program)) == "identical"
    )


@each_program
def test_every_printed_form_of_hlo_is_the_same_graph(program):
    module = lowered(program).compiler_ir("hlo").get_hlo_module()
    count = sum(len(computation.instructions()) for computation in module.computations())
    assert len(nodes(module)) == count
    short = lowered(program).as_text("hlo")
    assert verdict(short, module.to_string(), ignore_hidden=True) == "identical"


@pytest.mark.parametrize("program", [control_flow, indexing, effects], ids=lambda f: f.__name__)
def test_optimised_hlo_has_all_its_instructions(program):
    compiled = lowered(program).compile()
    (module,) = compiled.runtime_executable().hlo_modules()
    assert len(nodes(compiled)) == sum(len(c.instructions()) for c in module.computations())
    other = compiled if "callback" in compiled.as_text() else compiled.as_text()
    assert verdict(compiled, other, ignore_hidden=other is not compiled) == "identical"


STAGES = {
    "jaxpr": trace,
    "nested jaxpr": lambda f: trace(jax.jit(f)),
    "traced": lambda f: jax.jit(f).trace(X),
    "lowered": lower,
    "module": lambda f: lower(f).compiler_ir(),
    "computation": lambda f: lower(f).compiler_ir("hlo"),
    "exported": lambda f: jax.export.export(jax.jit(f))(X),
    "compiled": lambda f: lower(f).compile(),
}


def weighted(*, nudged):
    weights = np.sin(np.arange(4000, dtype=np.float32)).reshape(4, 1000)
    weights.view(np.uint32)[2, 500] ^= nudged
    return lambda x: x @ weights


@pytest.mark.parametrize("stage", STAGES)
def test_one_bit_of_a_large_constant_counts(stage):
    first, again, nudged = (STAGES[stage](weighted(nudged=n)) for n in (False, False, True))
    assert verdict(first, again) == "identical"
    assert verdict(first, nudged) == "different"


def test_constants_that_become_arguments_count():
    """JAX reads this setting when it is imported."""
    code = (
        "from tests.harness.capture.test_live_jax import STAGES, verdict, weighted\n"
        "for stage in 'jaxpr', 'lowered', 'compiled':\n"
        "    a, b, c = (STAGES[stage](weighted(nudged=n)) for n in (False, False, True))\n"
        "    print(verdict(a, b), verdict(a, c))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS": "1"},
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "identical different\n" * 3, done.stderr


def test_shared_functions_whose_printed_names_collide_stay_apart():
    def f1(x):
        return jnp.sin(x)

    def f(x):
        return jnp.cos(x)

    def program(x):
        calls = [(jax.jit(f1), x), (jax.jit(f), x), (jax.jit(f), x[0])]
        return [call(call(value)) for call, value in calls]

    assert str(trace(program)).count("let f1 =") == 2
    assert [node.op.name for node in nodes(trace(program))][:3] == ["sin", "cos", "cos"]


def test_text_that_hides_constants_is_undecided():
    first, nudged = weighted(nudged=False), weighted(nudged=True)
    assert verdict(str(trace(first)), str(trace(nudged))) == "undecided"
    assert verdict(trace(first).jaxpr, trace(nudged).jaxpr) == "undecided"
    assert verdict(*(lower(f).compile().as_text() for f in (first, nudged))) == "undecided"
    elided = [
        lower(f).compiler_ir().operation.get_asm(large_elements_limit=9) for f in (first,) * 2
    ]
    assert verdict(*elided) == "undecided"


def test_a_live_jaxpr_without_constants_is_its_text():
    jaxpr = trace(control_flow)
    assert verdict(jaxpr, str(jaxpr)) == "identical"
    assert verdict(jaxpr.jaxpr, str(jaxpr)) == "identical"


def test_capture_leaves_the_jaxpr_as_it_was():
    jaxpr = trace(jax.jit(weighted(nudged=False)))
    before = str(jaxpr)
    capture_graph(jaxpr)
    assert str(jaxpr) == before


def test_constants_that_are_first_used_in_another_order_are_reordered():
    a, b = X + 1, X + 2
    assert verdict(trace(lambda x: (x * a, x - b)), trace(lambda x: (x - b, x * a)[::-1])) == (
        "reordered"
    )


def test_a_constant_key_counts():
    first, second = (trace(lambda x, k=jax.random.key(s): jax.random.bits(k)) for s in (1, 2))  # noqa: B008
    assert verdict(first, second) == "different"


def test_the_payload_of_a_nan_counts():
    first, second = np.array([0x7FC00000, 0x7FC00001], np.uint32).view(np.float32)
    assert verdict(trace(lambda x: x + first), trace(lambda x: x + second)) == "different"


def test_the_stride_of_a_ref_counts():
    def reading(index):
        return trace(lambda x: jax.new_ref(x)[index])

    assert verdict(reading(slice(0, 2)), reading(slice(0, 4, 2))) == "different"


def test_the_layout_of_random_bits_counts():
    def drawing(partitionable):
        with jax.threefry_partitionable(partitionable):
            return trace(lambda x: jax.random.bits(jax.random.key(0), (4,)))

    assert verdict(drawing(True), drawing(False)) == "different"


def test_xla_metadata_counts():
    from jax.experimental.xla_metadata import set_xla_metadata

    def tagged(value):
        with set_xla_metadata(tag=value):
            return trace(lambda x: lax.sin(x))

    assert verdict(tagged("a"), tagged("b")) == "different"


def test_an_array_in_a_parameter_counts_to_the_bit():
    from jax.extend.core import Primitive

    lookup = Primitive("lookup")
    lookup.def_abstract_eval(lambda x, table: x)

    class Hashable(np.ndarray):
        __hash__ = object.__hash__

    def looking_up(last):
        table = np.array([1.0, last]).view(Hashable)
        return trace(lambda x: lookup.bind(x, table=table))

    first, second = looking_up(0.1), looking_up(np.nextafter(0.1, 1))
    assert str(first) == str(second)
    assert verdict(first, second) == "different"


def test_results_that_a_caller_drops_keep_their_place_in_its_body():
    def calling(choice):
        def inner(x):
            both = jnp.sin(x), jnp.cos(x)
            return *both, both[choice] * 2

        return trace(lambda x: jax.jit(inner)(x)[2])

    assert verdict(calling(0), calling(1)) == "different"
    assert verdict(calling(0), calling(0)) == "identical"
    assert verdict(str(calling(0)), str(calling(1))) in ("different", "undecided")


@pytest.mark.parametrize("stage", ["jaxpr", "lowered", "compiled"])
def test_a_change_names_its_line_of_python(stage):
    first, second = (lambda x: jnp.sin(x)), (lambda x: jnp.cos(x))
    (change,) = isoarch.compare(STAGES[stage](first), STAGES[stage](second)).changes
    assert change.b.source == f"{__file__}:{second.__code__.co_firstlineno}"


def test_variables_called_in_let_inf_and_nan_are_variables():
    def chain(x):
        for _ in range(8900):
            x = lax.mul(x, x)
        return x

    text = str(trace(chain))
    assert all(re.search(rf" {name}:f32", text) for name in ("in", "let", "inf", "nan"))
    found = nodes(text)
    assert len(found) == 8900
    assert all(b.operands == a.results * 2 for a, b in pairwise(found))


@pytest.mark.parametrize(
    "stage",
    [
        lambda f: f.lower(X, X),
        lambda f: f.lower(X, X).compile(),
        lambda f: jax.export.export(f)(X, X),
    ],
    ids=["lowered", "compiled", "exported"],
)
def test_it_counts_which_arguments_lowering_dropped(stage):
    first, second = jax.jit(lambda x, y: jnp.sin(x)), jax.jit(lambda x, y: jnp.sin(y))
    assert verdict(stage(first), stage(second)) == "different"
    assert verdict(stage(second), stage(second)) == "identical"
