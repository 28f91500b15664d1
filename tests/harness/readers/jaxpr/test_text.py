"""The jaxpr reader, on dumps written for these tests."""

import pytest

import isoarch
from isoarch.readers import read
from tests.harness.support.graphs import verdict
from tests.harness.support.samples import JAXPR


def jaxpr(*equations, inputs="x:f32[] y:f32[] z:f32[]", outputs="a,"):
    body = "".join(f"    {equation}\n" for equation in equations)
    return f"{{ lambda ; {inputs}. let\n{body}  in ({outputs}) }}\n"


def nodes(text):
    return read(text.encode(), "dump").graphs[0].body.nodes


def test_equations_have_their_operands_lines_and_text():
    found = nodes(JAXPR)
    assert [(n.op.name, n.line, [v.name for v in n.operands], len(n.blocks)) for n in found] == [
        ("jit", 3, ["c"], 1),
        ("dot_general", 4, ["d", "f"], 0),
        ("cond", 8, ["e", "g"], 2),
        ("split", 14, ["h"], 0),
        ("concatenate", 15, ["l", "f", "g"], 0),
    ]
    assert found[2].text == "h:f32[4] = cond[branches=( { lambda … } twice )] e g"


def test_the_name_of_a_jitted_function_is_only_a_name():
    assert verdict(JAXPR, JAXPR.replace("twice", "double")) == "renamed"


def test_the_name_of_a_checkpoint_is_content():
    first, second = (jaxpr(f"a:f32[] = name[name={name}] x") for name in "pq")
    assert verdict(first, second) == "different"


def test_a_shared_jaxpr_is_the_same_written_in_place():
    shared, rest = JAXPR.split("\n", 1)
    body = shared.removeprefix("let twice = ").removesuffix(" in")
    inline = rest.replace("jaxpr=twice", f"jaxpr={body}").replace(" twice", f" {body}")
    assert verdict(JAXPR, inline) in ("identical", "renamed")


def test_the_old_untyped_layouts_read_alike():
    oldest = "{ lambda  ;  ; x.\n  let a = f[ p=(  )\n             q=(1,2) ] x 2.\n  in [a] }"
    newer = "{ lambda ; x. let a = f[p=() q=(1, 2)] x 2.0 in (a,) }"
    assert verdict(oldest, newer) == "identical"


@pytest.mark.parametrize(
    ("primitive", "dtype", "expected"),
    [
        ("add", "f32", "commuted"),
        ("add_any", "bf16", "commuted"),
        ("add", "c64", "commuted"),
        ("mul", "f32", "commuted"),
        ("mul", "c64", "different"),
        ("max", "i32", "commuted"),
        ("max", "f32", "different"),
        ("xor", "u8", "commuted"),
        ("eq", "f32", "commuted"),
        ("lt", "f32", "different"),
        ("sub", "i32", "different"),
    ],
)
def test_operands_commute_only_where_no_bit_can_change(primitive, dtype, expected):
    inputs = f"x:{dtype}[] y:{dtype}[]"
    pair = (jaxpr(f"a:{dtype}[] = {primitive} {args}", inputs=inputs) for args in ("x y", "y x"))
    assert verdict(*pair) == expected


def test_untyped_operands_count_as_real_unless_a_literal_is_complex():
    for number, expected in (("2.0", "commuted"), ("(1+2j)", "different")):
        pair = (jaxpr(f"a = mul {args}", inputs="x") for args in (f"x {number}", f"{number} x"))
        assert verdict(*pair) == expected


def test_a_regrouped_sum_is_reassociated():
    first = jaxpr("b:f32[] = add x y", "a:f32[] = add b z")
    assert verdict(first, jaxpr("b:f32[] = add x z", "a:f32[] = add b y")) == "reassociated"


REFS = "x:f32[] r:Ref{f32[]} s:Ref{f32[]}"
PRINTING = "jit[name=f jaxpr={ lambda ; p:f32[]. let debug_print[fmt=hi] p in () }] x"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a:f32[] = sin x", "b:f32[] = cos x", "reordered"),
        ("a:f32[] = sin x", "debug_print[fmt=hi] x", "reordered"),
        ("debug_print[fmt=ho] x", "debug_print[fmt=hi] x", "different"),
        ("debug_print[fmt=ho] x", PRINTING, "different"),
        ("a:f32[] = rng_uniform[shape=()] x x", "b:f32[] = rng_uniform[shape=()] x x", "different"),
        ("a:f32[] = psum[axes=('i',)] x", "b:f32[] = pmax[axes=('i',)] x", "different"),
        ("a:f32[] = sin x", "b:f32[] = unheard_of x", "different"),
        ("a:f32[] = sin x", "b:f32[] = ffi_call[has_side_effect=True] x", "different"),
        ("a:f32[] = sin x", "b:f32[] = ffi_call[has_side_effect=False] x", "reordered"),
        ("a:f32[] <- r[...]", "b:f32[] <- r[...]", "reordered"),
        ("a:f32[] <- r[...]", "r[...] <- x", "different"),
        ("a:f32[] <- r[...]", "s[...] += x", "different"),
        ("a:f32[] <- r[...]", "b:f32[], r[...] <- r[...], x", "different"),
        ("a:f32[] <- r[...]", "t[...] <- x", "reordered"),
        ("a:f32[] <- t[...]", "b:f32[] = freeze t", "different"),
        (
            "a:f32[] <- t[...]",
            "jit[jaxpr={ lambda ; p:Ref{f32[]}. let p[] <- 1.0 in () }] t",
            "different",
        ),
    ],
)
def test_equations_swap_only_where_their_effects_allow(first, second, expected):
    outputs = "a," if first.startswith("a:") else "x,"
    pair = (
        jaxpr("t:Ref{f32[]} = new_ref x", *order, inputs=REFS, outputs=outputs)
        for order in ((first, second), (second, first))
    )
    assert verdict(*pair) == expected


def test_refs_keep_their_order_without_printed_types():
    steps = "a <- r[...]", "r[...] <- x"
    assert verdict(*(jaxpr(*order, inputs="x r") for order in (steps, steps[::-1]))) == "different"


def test_the_variables_of_an_index_are_operands():
    def reading(index, inputs="i:i32[] j:i32[]"):
        return jaxpr(f"a:f32[2] <- r[{index}]", inputs=f"r:Ref{{f32[4,4]}} {inputs}")

    assert verdict(reading("i:i+2,j"), reading("j:j+2,i")) == "different"
    assert (
        verdict(reading("i:i+2,j"), reading("p:p+2,q", "p:i32[] q:i32[]"), ignore_hidden=True)
        == "renamed"
    )


@pytest.mark.parametrize(
    "text",
    [
        "{ lambda w:f32[3]; x:f32[3]. let a:f32[3] = add w x in (a,) }",
        jaxpr("a:f32[3] = add x [...]:f32[3]"),
        jaxpr(outputs="[...]:f32[3],"),
        jaxpr("a:f32[] = lookup[table=array([0, 1, ..., 8, 9])] x"),
        jaxpr("_:f32[] = sin x", "_:f32[] = cos x", "a:f32[] = neg _"),
        jaxpr(
            "_ a = jit[jaxpr={ lambda ; x. let",
            "  _ = jit[jaxpr={ lambda ; x. let _ _ = split x in (_,) }] x",
            "  a = neg _",
            "in (_, a) }] x",
        ),
    ],
)
def test_text_that_hides_data_is_undecided(text):
    assert verdict(text, text) == "undecided"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("0.0:f32[]", "-0.0:f32[]", "different"),
        ("1:i32[]", "1:u32[]", "different"),
        ("nan:f32[]", "nan:f32[]", "identical"),
        ("1e-05:f32[]", "0.00001:f32[]", "identical"),
    ],
)
def test_literals_compare_by_value_and_type(first, second, expected):
    assert verdict(*(jaxpr(f"a:f32[] = div x {v}") for v in (first, second))) == expected


def test_white_space_in_a_format_string_counts():
    first, second = (
        jaxpr(f"debug_print[\n      fmt={t}\n    ] x", outputs="") for t in ("a b", "a  b")
    )
    assert verdict(first, second) == "different"


def test_a_printed_address_is_different_with_a_warning():
    pair = (
        jaxpr(f"a:f32[] = pure_callback[callback=<function f at {address}>] x")
        for address in ("0x7f3a2c1d5e40", "0x7f9b10aa2b80")
    )
    result = isoarch.compare(*pair)
    assert result.verdict == "different"
    assert any("address" in warning for warning in result.warnings)


@pytest.mark.parametrize("name", ["pure_callback", "io_callback", "debug_callback"])
def test_a_python_callback_is_undecided(name):
    text = jaxpr(f"a:f32[] = {name}[callback=<function <lambda> at 0xXXXX>] x")
    assert verdict(text, text) == "undecided"


def test_annotations_give_sources_and_are_no_content():
    text = jaxpr(
        "b:f32[] = sin x   # model.py:3:8 (f)",
        "c:f32[] = sin b   # model.py:4:8 (f)",
        "d:f32[] = cos c; a:f32[] = neg d  # model.py:5 (f)",
        "                                  # model.py:6 (f)",
    )
    assert [node.source for node in nodes(text)] == [f"model.py:{n}" for n in (3, 4, 5, 6)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("] d f", "] d zz", r'dump:4: the value "zz" is not defined'),
        ("      g\n", "      zz\n", r'dump:15: the value "zz" is not defined'),
        ("] d f", "] d h", r"dump:4: .*a cycle"),
        ("tanh i", "tanh c", r'dump:10: the value "c" is not defined'),
        ("jaxpr=twice", "jaxpr=thrice", r"dump:3: the jaxpr thrice is not defined"),
        ("l:f32[2] _", "f:f32[2] _", r'dump:14: the value "f" is defined twice'),
        ("] e g", "] e @g", r"dump:13: expected an operand"),
        ("mul a 2.0:f32[]", "jit[jaxpr=twice] a", r"dump:1: a cycle of calls"),
        ("{ lambda ; c", "{ lambda c", r"dump:2: expected a constant"),
        ("-inf:f32[]) }", "-inf:f32[]) }\n    n:f32[] = sin c", r"dump:18: an operation outside"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(isoarch.InputError, match=message):
        nodes(JAXPR.replace(old, new))


def test_a_set_of_axes_has_no_order():
    def jaxpr(first, second, spec="'x', 'y'"):
        return (
            f"{{ lambda ; a:f32[1]{{{first},{second}}}. let b:f32[1] = mark[spec=P({spec}) "
            f"manual_axes=frozenset({{'{first}', '{second}'}})] a in (b,) }}"
        )

    assert verdict(jaxpr("x", "y"), jaxpr("y", "x")) == "identical"
    assert verdict(jaxpr("x", "y"), jaxpr("x", "z")) == "different"
    assert verdict(jaxpr("x", "y"), jaxpr("x", "y", "'y', 'x'")) == "different"
