"""The HLO reader, on dumps written for these tests."""

import pytest

import isoarch
from isoarch.readers import read
from tests.harness.support.graphs import edited, nodes, verdict
from tests.harness.support.samples import HLO


def entry(*instructions, type="f32[]"):
    parameters = [f"{name} = {type} parameter({i})" for i, name in enumerate("xyz")]
    return "ENTRY main {\n" + "".join(f"  {i}\n" for i in (*parameters, *instructions)) + "}\n"


def test_metadata_gives_sources_with_or_without_tables():
    assert {n.line: n.source for n in nodes(HLO) if n.source} == {
        18: "lib.py:3",
        25: "model.py:7",
    }


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("%", "", "identical"),
        ("{0} ", " ", "identical"),
        ("line=7", "line=8", "identical"),
        ("jit(f)/op", "jit(g)/op", "identical"),
        ("constant(0)", "constant(0.0)", "identical"),
        ("ROOT %out", "%out", "identical"),
        ("ENTRY ", "", "identical"),
        (" (a: f32[], b: f32[]) -> f32[]", "", "identical"),
        ("{%n, %y}", "{%y, %n}", "identical"),
        ('{"a":1,"b":[]}', '{"b": [], "a": 1}', "identical"),
        (
            "dimensions={0}, to_apply=%sum.1",
            "to_apply=%sum.1, // why\n dimensions={0}",
            "identical",
        ),
        ("sum.1", "region_7", "renamed"),
        ("jit_f", "jit_g", "renamed"),
        ("constant(0)", "constant(-0)", "different"),
        ("{%n, %y}", "{%y}", "different"),
        ("[2]<=[2]", "[4]<=[4]", "different"),
        ("%n = f32[4]{0}", "%n = f32[4]{0:S(1)}", "different"),
        ("-> f32[] {", "-> f16[] {", "different"),
        ("{(f32[4]{0},", "{(f32[4]{0:T(8)},", "different"),
        ("jit_f,", "jit_f, num_partitions=2,", "different"),
        ("\n}\n\nENTRY", '\n}, execution_thread="host"\n\nENTRY', "different"),
    ],
)
def test_only_content_decides(old, new, expected):
    assert verdict(HLO, edited(HLO, old, new)) == expected


def test_a_module_needs_no_header():
    assert verdict(HLO, HLO[HLO.index("%sum.1") :]) == "renamed"


def test_parameters_count_by_number_not_by_line():
    text = entry("a = f32[] divide(x, y)")
    lines = text.splitlines(keepends=True)
    assert verdict(text, "".join([lines[0], lines[2], lines[1], *lines[3:]])) == "reordered"
    swapped = text.replace("(0)", "(9)").replace("(1)", "(0)").replace("(9)", "(1)")
    assert verdict(text, swapped) == "different"


def test_a_computation_in_place_is_the_same_as_a_named_one():
    body = "{\n p = f32[] parameter(0)\n ROOT q = f32[] sine(p)\n}"
    named = f"f {body}\n" + entry("a = f32[] call(x), to_apply=f")
    assert verdict(named, entry(f"a = f32[] call(x), to_apply=\n{body}")) == "renamed"


def test_a_computation_that_nothing_calls_is_compared_too():
    pair = (f"spare {{\n a = f32[] constant({n})\n}}\n" + entry() for n in (1, 2))
    assert verdict(*pair) == "different"


def test_the_modules_of_a_test_file_are_separate_graphs():
    text = "f {\n a = f32[] constant(1)\n}\n"
    assert len(read(f"{text}// -----\n{text}".encode(), "dump").graphs) == 2


@pytest.mark.parametrize(
    "instruction",
    [
        "a = f32[] all-reduce(x), replica_groups=mesh['i'=2,'j'=2] {'i'}, channel_id=1",
        "a = f32[] all-reduce(x), replica_groups=[2,2]<=[2,2]T(1,0), channel_id=1",
        'a = f32[] custom-call(x), custom_call_target="f", literal=s32[] 1',
        'a = f32[] custom-call(x), custom_call_target="f", literal=s32[2]{0} {0, 1}',
        'a = f32[] custom-call(x), custom_call_target="// ) /*", backend_config="\\"1"',
        "a = (f32[], c64[2]) constant((f32[] 2, c64[2] {(2, 3), (nan(0x2), 1)}))",
        "a = f32[<=2,?]{0,1:T(2)} convolution(x, y), dim_labels=b0f_0io->b0f, window={size=1}",
        'a = add(x, y), frontend_attributes={k="1"}',
    ],
)
def test_an_unusual_instruction_is_read_to_its_end(instruction):
    head, _, tail = instruction.rpartition("1")
    assert verdict(entry(instruction), entry(instruction)) == "identical"
    assert verdict(entry(instruction), entry(f"{head}5{tail}")) == "different"


@pytest.mark.parametrize(
    ("instruction", "dtype", "expected"),
    [
        ("add({})", "f32", "commuted"),
        ("add({})", "c64", "commuted"),
        ("multiply({})", "f16", "commuted"),
        ("multiply({})", "c128", "different"),
        ("maximum({})", "s32", "commuted"),
        ("maximum({})", "f32", "different"),
        ("or({})", "pred", "commuted"),
        ("compare({}), direction=EQ", "f32", "commuted"),
        ("compare({}), direction=GT", "f32", "different"),
        ("dot({})", "f32", "different"),
    ],
)
def test_operands_commute_only_where_no_bit_can_change(instruction, dtype, expected):
    type = f"{dtype}[2]"
    pair = (entry(f"a = {type} {instruction.format(v)}", type=type) for v in ("x, y", "y, x"))
    assert verdict(*pair) == expected


def test_a_regrouped_sum_is_reassociated():
    first = entry("b = f32[] add(x, y)", "a = f32[] add(b, z)")
    assert verdict(first, entry("b = f32[] add(y, z)", "a = f32[] add(x, b)")) == "reassociated"


EFFECT = 'custom-call(x), custom_call_target="log", custom_call_has_side_effect=true'
RNG = "rng(x, y), distribution=rng_uniform"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("sine(x)", "cosine(x)", "reordered"),
        ("sine(x)", EFFECT, "reordered"),
        (EFFECT, 'custom-call(x), custom_call_target="solve"', "reordered"),
        (EFFECT, "all-gather-start(x), dimensions={0}", "different"),
        (EFFECT, "call(x), to_apply=logs", "different"),
        (RNG, RNG, "different"),
        ("sine(x)", "unheard-of(x)", "different"),
    ],
)
def test_instructions_swap_only_where_their_effects_allow(first, second, expected):
    logs = f"logs {{\n x = f32[] parameter(0)\n a = f32[] {EFFECT}\n}}\n"
    steps = f"a = f32[] {first}", f"b = f32[] {second}"
    pair = (logs + entry(*order, "r = f32[] divide(a, b)") for order in (steps, steps[::-1]))
    assert verdict(*pair) == expected


def test_an_elided_constant_is_undecided():
    text = entry("a = f32[99] constant({...})")
    assert verdict(text, text) == "undecided"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tanh(%x)", "tanh(%w)", r'dump:25: the value "w" is not defined'),
        ("tanh(%x)", "tanh(%s)", r"dump:25: .*a cycle"),
        ("{%n, %y}", "{%gone}", r'dump:27: the value "gone" is not defined'),
        ("to_apply=%sum.1", "to_apply=%gone", r"dump:27: the function gone is not defined"),
        ("%zero =", "%x =", r'dump:24: the value "x" is defined twice'),
        ("%n =", "ROOT %n =", r"dump:28: the computation has a second ROOT"),
        ("(f32[] %a,", "(f16[] %a,", r'dump:18: "a" is f32\[\]'),
        ("dimensions={0}", "dimensions={0", r"dump:\d+: .*"),
        ("negate(%y),", "negate(%y)", r"dump:26: expected a shape"),
        ("parameter(0)\n  %zero", "parameter(x)\n  %zero", r"dump:23: 'x' is no parameter number"),
        ("jit_f,", "jit_f", r"dump:1: expected"),
        ("ENTRY %main.2", "ENTRY: %main.2", r"dump:2\d: "),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(isoarch.InputError, match=message):
        nodes(HLO.replace(old, new))
