"""Dumps made by the real tools, judged against those tools' own answers."""

import random
import re
from collections import Counter

import pytest

import isoarch
from isoarch.comparison.passes import first_pass
from tests.harness.support import compilers
from tests.harness.support.compilers import run
from tests.harness.support.graphs import verdict


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


def compiled(seed, *flags):
    level = f"-O{(seed + 1) % 4}"
    arguments = [
        level,
        "-xc",
        "-S",
        "-emit-llvm",
        "-w",
        "-fno-unroll-loops",
        *flags,
        "-",
        "-o",
        "-",
    ]
    done = run("clang", *arguments, input=compilers.c_program(seed))
    assert not done.returncode, done.stderr
    return done


def named(seed):
    text = compiled(seed, "-Xclang", "-disable-O0-optnone").stdout
    return run("opt", "-S", "-passes=instnamer", input=text).stdout


def is_valid(text):
    return not run("opt", "-disable-output", input=text).returncode


@pytest.mark.parametrize("seed", seeds(40))
def test_llvm_renaming_and_valid_shuffles_keep_the_hash(seed):
    text, rng = named(seed), random.Random(seed)
    renamed, shuffled = compilers.renamed_llvm(text, rng), compilers.shuffled_llvm(text, rng)
    assert is_valid(renamed) and is_valid(shuffled)
    assert (verdict(text, renamed), verdict(text, shuffled)) == ("renamed", "reordered")
    others = compilers.renamed_llvm(shuffled, rng), run("opt", "-S", input=shuffled).stdout
    assert {isoarch.graph_hash(each) for each in others} == {isoarch.graph_hash(text)}
    assert isoarch.graph_hash(isoarch.canonical_text(text)) == isoarch.graph_hash(text)


def test_llvm_debug_information_is_a_location():
    plain, debug = compiled(0).stdout, compiled(0, "-g").stdout
    assert verdict(plain, debug) == "identical"
    changes = isoarch.compare(plain, debug.replace("icmp slt", "icmp sle", 1)).changes
    assert [re.fullmatch(r"<stdin>:\d+", change.b.source) is not None for change in changes] == [
        True
    ]


@pytest.mark.parametrize("seed", seeds(20))
def test_llvm_one_changed_token_is_seen_whenever_llvm_diff_or_the_printer_sees_it(seed, tmp_path):
    text, rng = named(seed), random.Random(seed)
    (tmp_path / "a.ll").write_text(text)
    printed = run("opt", "-S", input=text).stdout
    edits = list(
        compilers.token_edits(
            text, r"^source_filename|^!llvm.ident|clang version|distinct.*\"|^[\w.]+:"
        )
    )
    valid = 0
    for line, edited in rng.sample(edits, 60 if seed else 25):
        again = run("opt", "-S", input=edited)
        if again.returncode or (re.match(r"attributes #", line) and edited.count(line[:14]) > 1):
            continue
        valid += 1
        (tmp_path / "b.ll").write_text(edited)
        differs = run("llvm-diff", tmp_path / "a.ll", tmp_path / "b.ll").returncode
        result = isoarch.compare(text, compilers.shuffled_llvm(edited, rng))
        if differs or sorted(again.stdout.split("\n")) != sorted(printed.split("\n")):
            assert not result.verdict.within("reordered"), line
        if line.startswith("  ") and result.verdict == "different":
            assert len(isoarch.compare(text, edited).changes) <= 3, line
            assert len(result.changes) <= 3, line
    assert valid


@pytest.mark.slow
def test_llvms_log_names_the_first_pass_that_differs():
    def log(*flags):
        return compiled(0, "-mllvm", "-print-after-all", *flags).stderr.encode()

    usual = log()
    assert first_pass(usual, log("-fno-discard-value-names")) is None
    assert (
        first_pass(usual, log("-mllvm", "-rotation-max-header-size=0")).first_pass
        == "LoopRotatePass"
    )


def printed_by_mlir_opt(modules, *flags):
    done = run("mlir-opt", "--split-input-file", *flags, input="// -----\n".join(modules))
    assert not done.returncode, done.stderr
    return done.stdout.split("// -----\n")


@pytest.mark.parametrize("seed", seeds(60))
def test_mlirs_custom_and_generic_prints_get_the_same_verdict(seed):
    lines = compilers.mlir_lines(seed)
    variants = [lines, *compilers.mlir_variants(lines)]
    modules = list(map(compilers.mlir_module, variants))
    prints = [printed_by_mlir_opt(modules, *flags) for flags in ([], ["--mlir-print-op-generic"])]
    custom, generic = ([verdict(texts[0], text) for text in texts] for texts in prints)
    for variant, ours, theirs in zip(variants, custom, generic, strict=True):
        assert ours == theirs, [
            line for line, old in zip(variant, lines, strict=True) if line != old
        ]
    assert Counter(custom)["reordered"] > 1
    located = printed_by_mlir_opt(modules[:1], "--mlir-print-debuginfo")[0]
    assert verdict(prints[0][0], located) == "identical"


LOWERING = (
    "builtin.module(func.func(tosa-to-linalg),one-shot-bufferize{bufferize-function-boundaries},"
    "func.func(convert-linalg-to-affine-loops),lower-affine,convert-vector-to-scf,"
    "convert-scf-to-cf,canonicalize,convert-to-llvm)"
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_every_step_of_an_mlir_lowering_reads_and_sees_any_valid_change(seed):
    flags = [f"--pass-pipeline={LOWERING}", "--mlir-print-ir-after-all", "--mlir-disable-threading"]
    module, rng = compilers.mlir_module(compilers.mlir_lines(seed)), random.Random(seed)
    log = run("mlir-opt", *flags, "--mlir-print-ir-module-scope", input=module).stderr
    dumps = list(dict.fromkeys(re.split(r"// -----// IR Dump.*\n", log)[1:]))
    assert len(dumps) > 3
    for text in dumps:
        assert isoarch.graph_hash(isoarch.canonical_text(text)) == isoarch.graph_hash(text)
        for line, edited in rng.sample(list(compilers.token_edits(text, "twice")), 25):
            again = run("mlir-opt", input=edited)
            if not again.returncode and sorted(again.stdout.split()) != sorted(text.split()):
                result = isoarch.compare(text, edited)
                assert not result.verdict.within("reordered"), line
                assert len(result.changes) <= 3, line


def relax_module(tvm, seed, mutation=None):
    """A random function, its gradient, or both as TIR. `mutation` is the step that changes."""
    import numpy as np

    relax, rng = tvm.relax, random.Random(seed)
    builder, x = (
        relax.BlockBuilder(),
        relax.Var(f"x{mutation}", relax.TensorType((4, 4), "float32")),
    )
    with builder.function("main", [x]):
        with builder.dataflow():
            values = [x]
            for step in range(6):
                weights = np.float32([rng.random() * 10 ** rng.randrange(-30, 9) for _ in range(4)])
                name, left, kind = (
                    rng.choice(["add", "subtract", "multiply"]),
                    values[-1],
                    rng.randrange(3),
                )
                other = rng.choice(values)
                if step == mutation:
                    weights = np.nextafter(weights, np.float32(0))
                    name = "divide" if kind == 2 else name
                right = [relax.const(weights), relax.const(weights[0]), other][kind]
                values.append(builder.emit(getattr(relax.op, name)(left, right)))
            total = builder.emit_output(relax.op.sum(values[-1]))
        builder.emit_func_output(total)
    module = builder.get()
    for transform in [relax.transform.Gradient("main"), relax.transform.LegalizeOps()][: seed % 3]:
        module = transform(module)
    return module


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_tvm_modules_are_the_same_exactly_when_they_are_structurally_equal(seed):
    tvm = pytest.importorskip("tvm")
    equal = (
        getattr(tvm.ir, "structural_equal", None) or pytest.importorskip("tvm_ffi").structural_equal
    )
    module = relax_module(tvm, seed)
    for mutation in ["renamed", *range(6)]:
        other = relax_module(tvm, seed, mutation)
        assert equal(module, other) == (mutation == "renamed")
        assert verdict(module, other) == ("renamed" if equal(module, other) else "different")
        as_text = verdict(module.script(), other.script())
        assert as_text in (verdict(module, other), "undecided")


@pytest.mark.slow
def test_every_step_of_tvms_own_pipeline_reads():
    tvm = pytest.importorskip("tvm")
    modules = {}

    @tvm.instrument.pass_instrument
    class Keep:
        def run_after_pass(self, module, info):
            modules[module.script()] = module

    module = relax_module(tvm, 1)
    with tvm.transform.PassContext(instruments=[Keep()]):
        tvm.compile(module, target="llvm")
    assert len({isoarch.graph_hash(module) for module in modules.values()}) > 10
    for module in modules.values():
        assert isoarch.graph_hash(isoarch.canonical_text(module)) == isoarch.graph_hash(module)
        for function in module.functions.values():
            if hasattr(function, "params"):
                assert isoarch.canonical_text(function)
