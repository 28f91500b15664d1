"""`--run` compares what a command leaves as `isoarch diff` does."""

import dataclasses
import io

import numpy as np
import pytest

from isoarch.causes.between_targets.numbers import in_texts, printed_epsilon
from isoarch.cli.pairs import diff_files, diff_folders
from isoarch.judge.matching import compare
from isoarch.judge.values import as_golden
from isoarch.record.blobs import BlobFile
from isoarch.record.values import Check, Value
from isoarch.store.outputs import classified
from tests.harness.support import PRODUCT, REGROUPED

RENAMED = PRODUCT.replace("%a", "%t")
ELIDED = "graph():\n  %w : Tensor = prim::Constant[value=<Tensor>]()\n  return (%w)\n"


def under_run(a, b, check):
    """The finding for each value of two commands, which wrote these files."""
    blobs = BlobFile.temporary()
    ours, theirs = (
        classified([Value(n, "output", origin=n, data=data) for n, data in files.items()], blobs)
        for files in (a, b)
    )
    return {
        x.name: compare(as_golden(x), dataclasses.replace(y, check=check))
        for x, y in zip(ours, theirs, strict=True)
    }


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return str(folder)


def saved(*arrays, save=np.save):
    stream = io.BytesIO()
    for array in arrays:
        save(stream, array)
    return stream.getvalue()


def log(name="x", preds="%0", last="add"):
    return "".join(
        f"*** IR Dump After {step} on f ***\ndefine i32 @f(i32 %{name}) {{\n  br label %b\n"
        f"b: ; preds = {preds}\n  %r = {op} i32 %{name}, 1\n  ret i32 %r\n}}\n"
        for step, op in (("SROA", "add"), ("GVN", last))
    )


PAIRS = {
    "results in another order": (f"{PRODUCT}PASS\nFAIL\n", f"{RENAMED}FAIL\nPASS\n", "different"),
    "the same results": (f"{PRODUCT}PASS\n", f"{RENAMED}PASS\n", "renamed"),
    "a title": (PRODUCT, f"My graph\n{REGROUPED}", "reassociated"),
    "a comment": (PRODUCT, PRODUCT.replace("model.py:7", "model.py:8"), "identical"),
    "elided data": (ELIDED, ELIDED, "undecided"),
    "elided and renamed": (ELIDED, ELIDED.replace("%w", "%v"), "undecided"),
    "predecessors": (log(), log(preds="%0, %b"), "identical"),
    "names in a log": (log(), log("y"), "renamed"),
    "a pass": (log(), log("x", "%b", "sub"), "different"),
    "an error": (log(), log() + "LLVM ERROR: out of memory\n", "different"),
    "a program that holds a graph": (
        f"\x7fELF\0 \n{PRODUCT}",
        f"\x7fELF\0\t\n{PRODUCT}",
        "different",
    ),
    "a program that holds a log": (f"\x7fELF\0 \n{log()}", f"\x7fELF\0\t\n{log()}", "different"),
    "a second array": (saved([1.0], [2.0]), saved([1.0], [3.0]), "different"),
    "a further array": (saved([1.0]), saved([1.0], [3.0]), "different"),
    "equal arrays": (saved([1.0], [2.0]), saved([1.0], np.array([2.0], ">f8")), "identical"),
    "archives": (saved([1.0], save=np.savez), saved([1.0], save=np.savez_compressed), "identical"),
}


@pytest.mark.parametrize("level", ["identical", "reordered", "reassociated"])
@pytest.mark.parametrize("case", PAIRS)
def test_diff_and_run_give_the_same_answer(tmp_path, case, level):
    *contents, expected = PAIRS[case]
    a, b = ({"f.npz": each if isinstance(each, bytes) else each.encode()} for each in contents)
    paths = (f"{written(tmp_path / side, files)}/f.npz" for side, files in (("a", a), ("b", b)))
    diff, ran = diff_files(*paths, Check(level)), under_run(a, b, Check(level))["f.npz"]
    assert (diff.finding.verdict, ran.verdict) == (expected, expected)
    assert ran.passed == diff.finding.passed == ran.verdict.within(level)
    assert getattr(ran.evidence, "first_pass", None) == diff.first_pass
    assert case != "a pass" or diff.first_pass == "GVN"


def test_bytes_after_the_last_array_are_refused(workspace):
    (workspace.root / "a.npy").write_bytes(saved([1.0]) + b"more")
    ran = workspace.isoarch("diff", "a.npy", "a.npy")
    assert (ran.code, "a.npy: not a readable .npy file" in ran.err) == (2, True)


def test_written_dumps_of_passes_name_the_first_that_differs_and_their_text_counts(tmp_path):
    def folder(op, note=""):
        module = "HloModule m\nENTRY e {{\n x = f32[] parameter(0)\n ROOT y = f32[] {}(x)\n}}\n"
        texts = {"before_optimizations": module.format("abs") + note}
        texts["0000.p.after_cse.before_dce"] = module.format(op)
        return {f"out/module_0001.f.{name}.txt": text.encode() for name, text in texts.items()}

    for n, (other, name) in enumerate([(folder("sine"), "cse"), (folder("abs", "FAIL\n"), None)]):
        (ran,) = under_run(folder("abs"), other, Check()).values()
        paths = written(tmp_path / "a", folder("abs")), written(tmp_path / str(n), other)
        diff = diff_folders(*paths, Check())
        assert (ran.verdict, getattr(ran.evidence, "first_pass", None)) == ("different", name)
        assert (diff.finding.verdict, diff.first_pass) == ("different", name)


def test_a_models_external_weights_count_and_are_hidden_if_they_were_left_out(tmp_path):
    onnx = pytest.importorskip("onnx")

    def files(weight):
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["" : 20]> g (float[9] x) => (float[9] y) '
            "{ y = Add(x, w) }"
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(9, weight, "f"), "w"))
        (folder := tmp_path / str(weight)).mkdir()
        onnx.save(
            model, folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
        )
        return {f"out/{name}": (folder / name).read_bytes() for name in ("m.onnx", "w")}

    one, two = files(1), files(2)
    assert under_run(one, one, Check())["out/m.onnx"].verdict == "identical"
    assert under_run(one, two, Check())["out/m.onnx"].verdict == "different"
    del one["out/w"], two["out/w"]
    assert under_run(one, two, Check())["out/m.onnx"].verdict == "undecided"


@pytest.mark.parametrize(
    ("a", "b", "epsilon"),
    [
        ("1.2345678901234567", "1.2345678901434408", 2**-52),
        ("0.123456789012", "0.123456789015", 2**-52),
        ("1.2345679", "1.234568", 2**-23),
        ("0.100000001", "0.100000009", 2**-23),
        ("0.10000000149011612", "0.10000000894069672", 2**-23),
        ("1e300", "2e300", 2**-52),
    ],
)
def test_printed_numbers_are_measured_in_their_own_precision(a, b, epsilon):
    assert printed_epsilon(in_texts(a.encode(), b.encode())) == epsilon
