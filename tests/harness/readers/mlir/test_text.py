"""The StableHLO and MLIR reader, on dumps written for these tests."""

import pytest

import isoarch
from tests.harness.support.graphs import edited, nodes, verdict
from tests.harness.support.samples import MLIR

F = "tensor<f32>"
UNARY = f"({F}) -> {F}"


def function(*operations, type=F, result="%a"):
    body = "".join(f"  {operation}\n" for operation in operations)
    inputs = f"%x: {type}, %y: {type}, %z: {type}"
    return f"func.func @main({inputs}) -> {type} {{\n{body}  return {result} : {type}\n}}\n"


def test_a_location_gives_its_innermost_frame():
    sources = {node.line: node.source for node in nodes(MLIR) if node.source}
    assert sources == {11: "model.py:7", 17: "model.py:9", 18: "main.py:30"}


def test_each_module_of_a_file_has_its_own_locations():
    both = MLIR + MLIR.replace("main.py", "other.py")
    sources = {node.line: node.source for node in nodes(both)}
    assert (sources[18], sources[24 + 18]) == ("main.py:30", "other.py:30")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("model.py", "other.py", "identical"),
        ("0.000000e+00", "0.0", "identical"),
        ("    return %2", "    // a comment }\n    func.return %2#0", "identical"),
        ("@pair", "@both", "renamed"),
        ("@jit_f", "@jit_g", "renamed"),
        ("%iterArg", "%i", "renamed"),
        ("@main", "@entry", "different"),
        ("private", "public", "different"),
        ("0.000000e+00", "-0.000000e+00", "different"),
        ("%0#1", "%0#0", "different"),
        ("applies stablehlo.add", "applies stablehlo.maximum", "different"),
        ("num_replicas = 1", "num_replicas = 2", "different"),
        ("FLOAT", "TOTALORDER", "different"),
    ],
)
def test_only_content_decides(old, new, expected):
    assert verdict(MLIR, edited(MLIR, old, new)) == expected


def test_functions_may_stand_in_any_order():
    lines = MLIR.splitlines(keepends=True)
    moved = "".join([lines[0], *lines[15:20], *lines[1:15], *lines[20:]])
    assert isoarch.graph_hash(moved) == isoarch.graph_hash(MLIR)


def test_a_function_that_nothing_calls_is_compared_too():
    def spare(name):
        unused = function(f"%a = stablehlo.{name} %x : {F}").replace("@main", "private @spare")
        return function(result="%x") + unused

    assert verdict(spare("sine"), spare("cosine")) == "different"


M = "tensor<2x2xf32>"
PRETTY_AND_GENERIC = {
    "slice": (
        f"slice %x [0:2, 0:4:2] : ({M}) -> {M}",
        "(%x) <{start_indices = array<i64: 0, 0>, "
        "limit_indices = array<i64: 2, 4>, strides = array<i64: 1, 2>}>",
    ),
    "transpose": (
        f"transpose %x, dims = [1, 0] : ({M}) -> {M}",
        "(%x) {permutation = array<i64: 1, 0>}",
    ),
    "reduce_precision": (
        f"reduce_precision %x, format = e5m10 : {M}",
        "(%x) {mantissa_bits = 10 : i32, exponent_bits = 5 : i32}",
    ),
    "cholesky": (f"cholesky %x : {M}", "(%x) <{lower = false}>"),
    "fft": (
        f"fft %x, type = FFT, length = [2] : ({M}) -> {M}",
        "(%x) {fft_length = array<i64: 2>, fft_type = #stablehlo<fft_type FFT>}",
    ),
    "get_tuple_element": (f"get_tuple_element %x[1] : ({M}) -> {M}", "(%x) {index = 1 : i32}"),
    "custom_call": (
        f'custom_call @"a b"(%x) : ({M}) -> {M}',
        '(%x) {call_target_name = "a b", has_side_effect = false}',
    ),
}


@pytest.mark.parametrize("name", PRETTY_AND_GENERIC)
def test_a_pretty_form_is_its_generic_form(name):
    pretty, generic = PRETTY_AND_GENERIC[name]
    first = function(f"%a = stablehlo.{pretty}", type=M)
    second = function(f'%a = "stablehlo.{name}"{generic} : ({M}) -> {M}', type=M)
    assert verdict(first, second) == "identical"


@pytest.mark.parametrize(
    ("name", "element", "expected"),
    [
        ("add", "f32", "commuted"),
        ("add", "complex<f32>", "commuted"),
        ("add", "!quant.uniform<i8:f32, 0.5:3>", "different"),
        ("multiply", "bf16", "commuted"),
        ("multiply", "complex<f32>", "different"),
        ("minimum", "ui8", "commuted"),
        ("minimum", "f32", "different"),
        ("and", "i1", "commuted"),
        ("subtract", "i32", "different"),
    ],
)
def test_operands_commute_only_where_no_bit_can_change(name, element, expected):
    type = f"tensor<?x2x{element}>"
    pair = (
        function(f"%a = stablehlo.{name} {v} : {type}", type=type) for v in ("%x, %y", "%y, %x")
    )
    assert verdict(*pair) == expected


@pytest.mark.parametrize(("direction", "expected"), [("NE", "commuted"), ("LE", "different")])
def test_only_equality_commutes(direction, expected):
    compare = f"%a = stablehlo.compare {direction}, {{}} : ({F}, {F}) -> {F}"
    assert verdict(*(function(compare.format(v)) for v in ("%x, %y", "%y, %x"))) == expected


def test_a_regrouped_product_is_reassociated():
    def product(first, second):
        steps = f"%b = stablehlo.multiply %x, {first}", f"%a = stablehlo.multiply %b, {second}"
        return function(*(f"{step} : {F}" for step in steps))

    assert verdict(product("%y", "%z"), product("%z", "%y")) == "reassociated"


SINE = f"stablehlo.sine %x : {F}"
RNG = f"stablehlo.rng %x, %y, %z, distribution = UNIFORM : ({F}, {F}, {F}) -> {F}"
EFFECT = f"stablehlo.custom_call @log(%x) {{has_side_effect = true}} : {UNARY}"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (SINE, f"chlo.erf %x : {F} -> {F}", "reordered"),
        (SINE, EFFECT, "reordered"),
        (EFFECT, f"stablehlo.custom_call @solve(%x) : {UNARY}", "reordered"),
        (EFFECT, EFFECT.replace("%x", "%y"), "different"),
        (EFFECT, f'"stablehlo.all_gather"(%x) : {UNARY}', "different"),
        (EFFECT, f"call @logs(%x) : {UNARY}", "different"),
        (SINE, f"call @logs(%x) : {UNARY}", "reordered"),
        (RNG, RNG, "different"),
        (SINE, f"call @declared(%x) : {UNARY}", "different"),
        (SINE, f'"acme.poke"(%x) : {UNARY}', "different"),
        (SINE, f"stablehlo.unheard_of %x : {F}", "different"),
    ],
)
def test_operations_swap_only_where_their_effects_allow(first, second, expected):
    others = (
        f"func.func private @declared({F}) -> {F}\n"
        f"func.func private @logs(%x: {F}) -> {F} {{\n %a = {EFFECT}\n return %a : {F}\n}}\n"
    )
    steps = f"%a = {first}", f"%b = {second}"
    assert verdict(*(function(*order) + others for order in (steps, steps[::-1]))) == expected


FOREIGN = """\
#map = affine_map<(d0) -> (d0 + 1)>
!cell = memref<4xf32>
"acme.kernel"() <{sym_name = "k"}> ({
^entry(%p: !cell, %c: i1):
  %v:2 = "acme.load"(%p) {map = #map, "odd key", note = "} // %p"} : (!cell) -> (f32, f32)
  "cf.cond_br"(%c, %v#1)[^left, ^right] : (i1, f32) -> ()
^left(%w: f32):
  "acme.store"(%w, %p) : (f32, memref<4xf32>) -> ()
  "cf.br"()[^right] : () -> ()
^right:
  "acme.done"() : () -> ()
}) : () -> ()
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("#map", "#shift", "identical"),
        ("^left", "^bb1", "renamed"),
        ("%w", "%u", "renamed"),
        ("d0 + 1", "d0 + 2", "different"),
        ("[^left, ^right]", "[^right, ^left]", "different"),
        ("[^right]", "[^left]", "different"),
        ("// %p", "// %q", "different"),
    ],
)
def test_any_dialect_reads_in_the_generic_form(old, new, expected):
    assert verdict(FOREIGN, edited(FOREIGN, old, new)) == expected


def constant(value, trailer=""):
    return function(f"%a = stablehlo.constant {value} : {M}", type=M) + trailer


@pytest.mark.parametrize(
    "value",
    [
        "dense_resource<__elided__>",
        "dense_resource<weights>",
        'opaque<"elided_large_const", "0xDEADBEEF">',
    ],
)
def test_an_elided_constant_is_undecided(value):
    assert verdict(constant(value), constant(value)) == "undecided"


def test_a_resource_is_compared_by_its_data():
    def with_blob(name, data):
        trailer = f'{{-#\n dialect_resources: {{ builtin: {{ {name}: "0x{data}" }} }}\n#-}}\n'
        return constant(f"dense_resource<{name}>", trailer)

    assert verdict(with_blob("p", "04AA"), with_blob("q", "04AA")) == "identical"
    assert verdict(with_blob("p", "04AA"), with_blob("p", "04AB")) == "different"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("0.1", "1.00000001E-1", "identical"),
        ("0.1", "0.100000009", "different"),
        ("[[1.0, 1.0], [1.0, 1.0]]", "1.0", "identical"),
        ("0x7FC00000", "0x7FC00001", "different"),
        (f'"0x{"00" * 9000}"', f'"0x{"00" * 4000}01{"00" * 4999}"', "different"),
    ],
    ids=range(5),
)
def test_constants_compare_by_their_bits(first, second, expected):
    assert verdict(constant(f"dense<{first}>"), constant(f"dense<{second}>")) == expected


def test_the_address_of_a_callback_is_different_with_a_warning():
    call = '%a = stablehlo.custom_call @xla_python_cpu_callback(%x) {{backend_config = "{}"}} : '
    pair = (function(call.format(n) + UNARY) for n in (94203856421936, 140234981273648))
    result = isoarch.compare(*pair)
    assert result.verdict == "different"
    assert any("address" in warning for warning in result.warnings)


def test_a_python_callback_is_undecided():
    text = function(f"%a = stablehlo.custom_call @xla_ffi_python_cpu_callback(%x) : {UNARY}")
    assert verdict(text, text) == "undecided"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("negate %0", "negate %9", r'dump:18: the value "9" is not defined'),
        ("%0#1", "%0#2", r'dump:5: the value "0#2" is not defined'),
        ("negate %arg0", "negate %1", r"dump:17: .*a cycle"),
        ("return %2", "return %3", r'dump:14: the value "3" is not defined'),
        ("call @pair", "call @gone", r"dump:4: the function @gone is not defined"),
        ("private @pair", "private @main", r'dump:16: the symbol "main" is defined twice'),
        ("negate %0 : tensor<4xf32>", "negate %0 : tensor<5xf32>", r"dump:18: %0 is tensor<4xf32>"),
        ("%0:2", "%0:3", r"dump:4: 3 results have 2 types"),
        ("across dimensions", "across axes", r'dump:5: stablehlo.reduce has no "axes"'),
        ("{mhlo.num_replicas = 1 : i32}", "{a = #gone}", r"dump:1: the alias #gone is not defined"),
        (
            "#loc1 =",
            "oops\n  %5, %6 is lost\n  acme.abs %0\n#loc1 =",
            r"dump:24: an operation outside any graph",
        ),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(isoarch.InputError, match=message):
        nodes(MLIR.replace(old, new))


def test_the_bytes_of_a_pointer_in_a_string_look_like_an_address():
    call = '%0 = mhlo.custom_call @k() {{backend_config = "{}\\00\\00"}} : () -> tensor<f32>\n'
    result = isoarch.compare(
        *(call.format(raw) for raw in (r"\80\12\AB\04qU", r"\10a\0B\D8\1A\7F"))
    )
    assert result.verdict == "different"
    assert "looks like a memory address" in result.warnings[0]
