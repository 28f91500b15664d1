"""In LLVM IR, MLIR and TVMScript, a line moves and a name goes only where that is safe."""

import itertools

import pytest

import isoarch
from tests.harness.support import compilers
from tests.harness.support.graphs import edited, error_of, verdict


def assert_verdict(a, b, expected):
    """Hashes and canonical text must tell the same."""
    result = isoarch.compare(a, b)
    assert result.verdict == expected
    assert result.changes or expected in ("identical", "renamed")
    assert (isoarch.graph_hash(a) == isoarch.graph_hash(b)) == result.verdict.within("reordered")
    for text in (a, b):
        assert isoarch.graph_hash(isoarch.canonical_text(text)) == isoarch.graph_hash(text)


def assert_swap(template, first, second, expected):
    a, b = (edited(template, "HERE", "\n".join(p)) for p in ((first, second), (second, first)))
    assert_verdict(a, b, expected)


def function(name, *lines, head="", tail=""):
    return "\n".join([f"define {head} void @{name}() {tail} {{", *lines, "ret void", "}\n"])


@pytest.mark.parametrize(
    "template",
    [
        'module asm(target_cpu: "x86-64")\n  "nop"\n  "movl $VALUE, %eax"\ndeclare void @f()\n',
        'target triple = "x"\nnovel feature VALUE\ndeclare void @f()\n',
        "@g = global i32 1\n  , align VALUE\ndeclare void @f()\n",
        '@s = constant [8 x i8] c", !dbg !VALUE"\n',
        function("f", 'call void asm "# !srcloc !VALUE", ""()'),
        function("f", tail="#0") + 'attributes #0 = { "key"="aSPACEb" }\n',
        '@s = global i8 0, section "aSPACEb"\n',
        '!named = !{!VALUE}\n!VALUE = distinct !{!"node !VALUE"}\ndeclare void @f()\n',
        '@g = global i8 0, !own !0\n!0 = distinct !{!0, !"mode VALUE"}\n',
        "@g = global i8 0, !llvm.preserve.access.index !0\n"
        '!0 = !DICompositeType(elements: !1)\n!1 = !{!2}\n!2 = !DIDerivedType(name: "fVALUE")\n',
        "%QubitVALUE = type opaque\ndeclare void @f(%QubitVALUE*)\n",
        "%dx.types.HandleVALUE = type { i8* }\ndeclare void @f(%dx.types.HandleVALUE)\n",
        'target triple = "air64"\n%struct.tVALUE = type opaque\ndeclare void @f(%struct.tVALUE*)\n',
        function("kVALUE", head="internal ptx_kernel"),
        function("kVALUE", head="internal") + '!a = !{!0}\n!0 = !{ptr @kVALUE, !"kernel", i32 1}\n',
        "@vVALUE = internal addrspace(1) externally_initialized global i32 0\n",
        'target triple = "bpf"\n@m = global ptr null, section ".maps", !dbg !0\n'
        "!0 = !DIGlobalVariable(type: !1)\n!1 = !DISubrange(count: VALUE)\n",
        'emitc.verbatim "#define N VALUE"\nemitc.func @f() {\n  return\n}\n',
        'func.func private @f()\n{-#\n  external_resources: { run: { pipeline: "VALUE" } }\n#-}\n',
        'func.func private @f()\n{-#\n  dialect_resources: { acme: { key: "0x0VALUE" } }\n#-}\n',
        "module {\n  acme.place loc(VALUE)\n}\n",
        '"tf.Const"() {value = dense<["a,GAPb"]> : tensor<1x!tf.string>} : () -> ()\n',
        "hw.module @m(in %pVALUE : i1) {\n  hw.output\n}\n",
        "hw.module.extern @m(in %pVALUE : i1)\n",
        "@I.ir_module(level=VALUE)\nclass M:\n  @T.prim_func\n  def f():\n    T.evaluate(0)\n",
        '@T.prim_func\ndef f():\n    T.call_extern("void", "a TAB")\n',
        "@T.prim_func\ndef f(A: T.Buffer((1,))):\n    xCOMMA = T.novel(A)\n",
    ],
)
def test_what_no_list_names_is_content(template):
    marks = "VALUE", "SPACE", "GAP", "TAB", "COMMA"
    a = b = template
    for mark, ours, theirs in zip(
        marks, ("1", " ", "", "\t", ""), ("2", "  ", " ", " ", ","), strict=True
    ):
        a, b = a.replace(mark, ours), b.replace(mark, theirs)
    assert_verdict(a, b, "different")


def test_a_no_break_space_is_a_space_only_between_words():
    text = '@s = global i8 0, section "a b"\n'
    assert verdict(text, edited(text, "i8 0", "i8\xa00")) == "identical"
    assert verdict(text, edited(text, "a b", "a\xa0b")) == "different"


def test_prose_between_functions_is_text():
    a, b = (function("f") + f"took {n} ms\n" + function("g") for n in (1, 2))
    assert (verdict(a, b), verdict(a, b, graphs_only=True)) == ("different", "identical")


LONG = f'[3000 x i8] c"{"x" * 3000}"'


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("@NAME = global i32 0", "reordered"),
        ('@NAME = global i32 0, section ".rodata"', "reordered"),
        (function("NAME", tail='section ".text.startup"'), "reordered"),
        (function("NAME", 'call void asm "{ .reg .pred p; }", ""()'), "reordered"),
        ('@NAME = global ptr null, section ".init_array"', "different"),
        (f'@NAME = global {LONG}, section "table"', "different"),
        ("@NAME = global i32 0 #0", "different"),
        (function("NAME", tail='section ".init"'), "different"),
        (function("NAME", 'call void asm "nop\\0A.pushsection t", ""()'), "different"),
    ],
)
def test_llvm_definitions_swap_unless_a_program_can_tell(definition, expected):
    template = 'HERE\nattributes #0 = { "bss-section"="mine" }\n'
    assert_swap(template, *(definition.replace("NAME", name) for name in "ab"), expected)


def test_placed_globals_keep_their_order_though_they_use_one_another():
    lines = [
        '@a = internal global ptr @c, section "t", align 1',
        '@b = internal global ptr null, section "t", align 2',
        '@c = internal global ptr @b, section "t", align 4',
    ]
    texts = ["\n".join([*order, ""]) for order in itertools.permutations(lines)]
    assert len(set(map(isoarch.graph_hash, texts))) == 6
    for text in texts[1:]:
        assert_verdict(texts[0], text, "different")


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ('module asm "call other"', "renamed"),
        ('@s = constant [3 x i8] c"one"', "renamed"),
        ('!0 = distinct !{!0, !"one"}\n!1 = !{!"one", !0, i64 0}', "renamed"),
        ('module asm "call one"', "different"),
        ('module asm "\\09call\\09_one"', "different"),
        ('module asm ".irp n, ne"\nmodule asm "call o\\\\n"', "different"),
        (function("f", 'call void asm sideeffect "jmp .Lone", ""()'), "different"),
        ('declare void @f() #0\nattributes #0 = { "probe-stack"="one" }', "different"),
        ('!entry = !{!0}\n!0 = !{!"one"}', "different"),
    ],
)
def test_a_private_llvm_name_goes_unless_something_can_reach_it(user, expected):
    text = f"{function('one', head='internal')}{user}\n"
    assert_verdict(text, edited(text, "@one", "@two"), expected)


def test_a_back_end_can_call_a_private_memcpy():
    assert_verdict(*(function(n, head="internal") for n in ("memcpy", "copy")), "different")


def test_an_incomplete_c_type_is_only_a_name():
    text = "%struct.A = type opaque\ndeclare void @f(%struct.A*)\n"
    assert_verdict(text, edited(text, "struct.A", "struct.A.1"), "renamed")


def test_pairs_of_doubles_do_not_commute():
    text = "define T @f(T %a, T %b) {\n%c = fadd T %a, %b\nret T %c\n}\n"
    for type, expected in (("fp128", "commuted"), ("ppc_fp128", "different")):
        typed = text.replace("T", type)
        assert verdict(typed, edited(typed, "%a, %b", "%b, %a")) == expected


@pytest.mark.parametrize(
    ("callee", "expected"),
    [("puts", "reordered"), ("fesetround", "different"), ("llvm.set.rounding", "different")],
)
def test_arithmetic_stays_on_its_side_of_a_change_of_rounding(callee, expected):
    template = f"declare void @{callee}(i32)\n" + function("f", "HERE")
    assert_swap(template, f"call void @{callee}(i32 0)", "%x = fdiv float 1.0, 3.0", expected)


def test_an_empty_parameter_is_refused():
    assert ":1: a parameter of @f is empty" in str(error_of("declare void @f(, i32)\n"))


M, P = compilers.M, "!tt.ptr<f32>"
CHECK = 'cf.assert %b0, "no"'
FRESH = f"%a = memref.alloc() : {M}"
LOAD, STORE = f"%x = memref.load %a[%i0] : {M}", f"memref.store %f0, %a[%i0] : {M}"


@pytest.mark.parametrize(
    ("above", "first", "second", "expected"),
    [
        ("", CHECK, "%x = arith.mulf %f0, %f1 : f32", "reordered"),
        ("", CHECK, "%x = arith.cmpi slt, %i0, %i1 : index", "reordered"),
        ("", "vector.print %f0 : f32", "%x = arith.divsi %i0, %i1 : index", "reordered"),
        ("", CHECK, "%x = arith.remui %i0, %i1 : index", "different"),
        ("", CHECK, f"%x = tensor.extract %t0[%i0] : {compilers.T}", "different"),
        ("", CHECK, "%x = func.call @twice(%f0) : (f32) -> f32", "different"),
        ("", f"scf.if %b1 {{\n{CHECK}\n}}", "%x = arith.divsi %i0, %i1 : index", "different"),
        (FRESH, CHECK, LOAD, "different"),
        (FRESH, 'tt.assert %b0, "no" : i1', STORE, "different"),
        (
            FRESH,
            STORE,
            f"%o = memref.atomic_rmw addf %f0, %m0[%i0] : (f32, {M}) -> f32",
            "different",
        ),
        (
            FRESH,
            LOAD,
            f"linalg.pack %m0 padding_value(%f0 : f32) into %a padded(%f1) : {M}",
            "different",
        ),
        (FRESH, LOAD, f"linalg.map {{ acme.draw }} ins(%m0 : {M}) outs(%m1 : {M})", "different"),
        (FRESH, LOAD, f"linalg.map {{ math.exp }} ins(%m0 : {M}) outs(%m1 : {M})", "reordered"),
        (
            f"{FRESH}\n%c = arith.bitcast %a : {M} to memref<4xi32>",
            "%x = memref.load %c[%i0] : memref<4xi32>",
            STORE,
            "different",
        ),
        (
            f"%p = tt.int_to_ptr %i0 : i64 -> {P}\n%t = tensor.splat %p : tensor<4x{P}>\n"
            f"%q = tensor.extract %t[%i0] : tensor<4x{P}>",
            f"tt.store %q, %f0 : {P}",
            f"%x = tt.load %p : {P}",
            "different",
        ),
        (
            "%s = ttg.local_alloc %t0 {allocation.offset = 0 : i32} : () -> !ttg.memdesc<4xf32>",
            "%x = ttg.local_load %s : !ttg.memdesc<4xf32> -> tensor<4xf32>",
            "%y = tt.trans %t1 {allocation.offset = 0 : i32} : tensor<4xf32>",
            "different",
        ),
    ],
)
def test_mlir_operations_swap_only_where_that_is_safe(above, first, second, expected):
    assert_swap(compilers.mlir_module([above, "HERE"]), first, second, expected)


def test_an_unknown_operation_may_give_its_region_a_global():
    template = f"""acme.kernel @k(%a: {M}, %i0: index, %f0: f32) {{
      %g = memref.get_global @g : {M}
      HERE
    }}"""
    assert_swap(template, LOAD, STORE.replace("%a", "%g"), "different")


def test_a_callee_may_keep_the_buffer_that_it_is_given():
    template = f"""func.func private @keep(%m: {M}) {{
      acme.keep %m : {M}
      return
    }}
    func.func @f(%i0: index, %f0: f32) {{
      {FRESH}
      func.call @keep(%a) : ({M}) -> ()
      %g = acme.kept : {M}
      HERE
      return
    }}"""
    assert_swap(template, LOAD, STORE.replace("%a", "%g"), "different")


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (f"memref.global @NAME : {M}", "reordered"),
        ("llvm.mlir.global external @NAME(0 : i32) : i32", "reordered"),
        ('llvm.mlir.global external @NAME(0 : i32) {section = ".init_array"} : i32', "different"),
        ("acme.global @NAME = ctor {\n  acme.start\n}", "different"),
    ],
)
def test_mlir_definitions_swap_only_where_their_dialect_is_known(definition, expected):
    assert_swap("module {\nHERE\n}\n", *(definition.replace("NAME", n) for n in "ab"), expected)


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ('cf.assert %b, "one"', "renamed"),
        ('emitc.verbatim "other();"', "renamed"),
        ('emitc.verbatim "one();"', "different"),
        ('emitc.call_opaque "one"() : () -> ()', "different"),
        ("builtin.module {\nacme.use @one\n}", "different"),
    ],
)
def test_a_private_mlir_name_goes_unless_something_can_reach_it(user, expected):
    rest = f"() {{\nreturn\n}}\nfunc.func @f(%b: i1) {{\n{user}\nreturn\n}}\n"
    assert_verdict(*(f"func.func private @{name}{rest}" for name in ("one", "two")), expected)


def test_a_wire_keeps_the_name_that_verbatim_text_uses():
    text = compilers.CIRCUIT
    assert_verdict(text, edited(text, "%difference", "%d"), "renamed")
    assert_verdict(text, edited(text, "%probe", "%p"), "different")


@pytest.mark.parametrize(
    ("element", "expected"), [("f32", "reassociated"), ("i1", "different"), ("si8", "different")]
)
def test_a_narrow_sum_does_not_regroup_with_a_wider_one(element, expected):
    narrow, wide = f"!torch.vtensor<[4],{element}>", "!torch.vtensor<[4],f64>"

    def total(*sums):
        types = {"%a": narrow, "%b": narrow, "%c": wide}
        lines = []
        for result, left, right in sums:
            types[result] = wide if wide in (types[left], types[right]) else narrow
            lines.append(
                f'{result} = "torch.aten.add.Tensor"({left}, {right}, %k) : '
                f"({types[left]}, {types[right]}, !torch.int) -> {types[result]}"
            )
        head = f"func.func @f(%a: {narrow}, %b: {narrow}, %c: {wide}) -> {wide} {{"
        return "\n".join([head, "%k = torch.constant.int 1", *lines, f"return %r : {wide}", "}\n"])

    left = total(("%s", "%a", "%b"), ("%r", "%s", "%c"))
    assert verdict(left, total(("%s", "%b", "%c"), ("%r", "%a", "%s"))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "hw.module @Sink(in %a : i8) {}",
        "util.func private @ext(%arg0: i8) -> i8",
        "stream.cmd.func private @run(%buffer[%from for %length]: !stream.resource<*>, %n: i8)",
        'firrtl.circuit "T" {\n  firrtl.module @T(in %d: !d, in %x: i8 domains [%d]) {\n  }\n}',
        "util.func @f(%a: i8)\n  -> i8\n{\n  util.return %a : i8\n}",
        "vm.func @f(%a: i8) {\n  vm.br_table %a {\n    default: ^bb1\n  }\n^bb1:\n  vm.return\n}",
        "#map = affine_map<\n  (d0) -> (d0)\n>\nfunc.func private @f(memref<4xi8, #map>)",
    ],
)
def test_declarations_and_circuits_read(text):
    text = text.replace("!d", "!firrtl.domain") + "\n"
    assert_verdict(text, edited(text, "i8", "i9"), "different")


def test_a_declarations_parameter_is_only_a_name():
    text = "util.func private @ext(%arg0: i8) -> i8\n"
    assert verdict(text, edited(text, "%arg0", "%x")).within("renamed")


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ("C = T.alloc_buffer((2,), scope='local')", "reordered"),
        ("T.call_extern('void', 'show', B[4])\nC = T.decl_buffer((2,), data=A.data)", "reordered"),
        ("p = T.address_of(B[4])\nC = T.decl_buffer((2,), data=p)", "different"),
        ("p = T.novel_pointer(B[4:6])\nC = T.decl_buffer((2,), data=p)", "different"),
        ("C = T.alloc_buffer((2,), data=B.data)", "different"),
        ("C = B", "different"),
        ("C = T.if_then_else(A[0] < 1, A, B)", "different"),
    ],
)
def test_a_tir_load_crosses_a_store_only_to_other_storage(made, expected):
    def text(*lines):
        body = "\n".join(["B = T.alloc_buffer((8,))", made, *lines]).replace("\n", "\n    ")
        return f"@T.prim_func\ndef f(A: T.Buffer((2,))):\n    {body}\n"

    pair = "x = C[0]", "B[4] = T.float32(3)"
    assert_verdict(text(*pair), text(*pair[::-1]), expected)


def test_a_tvm_name_that_a_string_uses_is_content():
    text = """@I.ir_module
class Module:
    @T.prim_func(private=True)
    def helper():
        T.evaluate(0)

    @R.function
    def main(x: R.Tensor((rows, columns))):
        R.func_attr({"tir_var_upper_bound": {"rows": 8}})
        y = R.call_packed("helper", x)
        return y
"""
    assert_verdict(text, edited(text, "columns", "width"), "renamed")
    assert_verdict(text, edited(text, "(rows, columns)", "(columns, rows)"), "different")
    assert_verdict(text, edited(text, "def helper", "def other"), "different")
