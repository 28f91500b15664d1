"""Any token or line of a dump may be changed, inserted or deleted, and the verdict moves.

The only exceptions are those of "What does not count" in docs/reference/diff.md, restated here
as patterns, apart from the readers: two texts that are equal without them may be `identical`.
"""

import random
import re

import pytest

import isoarch
from isoarch.cli.pairs import diff_folders
from isoarch.readers import read
from isoarch.record.values import Check
from tests.harness.support import samples
from tests.harness.support.mutants import is_noticed, mutants

HASH_COMMENT = r"#.*"
UNCOUNTED = {
    "torchscript": [HASH_COMMENT, r", (scope:|uses =).*", r"[,;]", r"-+(?= stage)|(?<=\d )-+$"],
    "fx": [
        HASH_COMMENT,
        r"(?<=; ) *(\w+ *= *)+None",
        r"(?<=users=)\d+|Range constraints: \{\}",
        r"ExportedProgram:|TRACED GRAPH\s+===== .* =====|^\w+\(\)$|^\S*wrap\(.*",
        r"""[,;%"']""",
    ],
    "jaxpr": [HASH_COMMENT, r"[,;]"],
    "hlo": [
        r", metadata\b.*?\}(?=,|\s*$)",
        r"//.*|/\*(?s:.*?)\*/",
        r"^(FileNames|FunctionNames|FileLocations|StackFrames)$|^ *\d+ +[\"{].*",
        r"%|\bROOT\b|\bENTRY\b",
    ],
    "onnx": [
        r'doc_string:.*|\w+: ""$|\b[if]: 0$',
        r"\btype: [A-Z]+$",
        r"^ *\d+ \|",
        HASH_COMMENT,
        r"[,;:{}\ufe0f]",
    ],
}
NUMBER = re.compile(r"(?<![\w.])(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def what_counts(text, format):
    for pattern in UNCOUNTED[format]:
        text = re.sub(pattern, "", text, flags=re.M)
    return "".join(NUMBER.sub(lambda match: repr(float(match[0])), text).split())


def missed(text, seed, count):
    format = read(text.encode(), "dump").dialect.name
    counted = what_counts(text, format)
    unnoticed = (m for m in mutants(text, seed, count) if not is_noticed(text, m.of(text)))
    return [m.shown(text) for m in unnoticed if what_counts(m.of(text), format) != counted]


def in_a_log(dump):
    return f"step 1 of 2\n{dump}loss 0.125, PASS\n{dump}done\n"


ONNX_PRINTED = """\
<
    ir_version=10,
    opset_imports={'': 18},
    producer_name='pytorch',
>
graph(
    name=main_graph,
    inputs=(
        %"x"<FLOAT,[2]>
    ),
    outputs=(
        %"y"<FLOAT,[2]>
    ),
) {
    0 |  # node_0
         %"y"<FLOAT,[2]> ⬅️ ::Softmax(%"x") {axis=-1}
    return %"y"<FLOAT,[2]>
}
"""
OWN = ("TORCHSCRIPT", "FX_GRAPH", "FX_CODE", "FX_PROGRAM", "JAXPR", "HLO")
DUMPS = {name: getattr(samples, name) for name in OWN} | {"ONNX_PRINTED": ONNX_PRINTED}
COUNTS = [120, pytest.param(None, marks=pytest.mark.slow)]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("name", DUMPS)
def test_no_change_to_a_dump_or_to_the_log_around_it_is_missed(name, count):
    assert missed(in_a_log(DUMPS[name]), 0, count) == []


def onnx_model():
    onnx = pytest.importorskip("onnx")
    return onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20, "local" : 1], producer_name: "p">
        main (bool p, float[N] x) => (float[N] z) <float[2] w = {1.5, 2.5}> {
            t = local.scale <k = 2.0> (x)
            z = If(p) <
                then_branch = yes () => (float[N] a) { a = Softmax <axis = -1> (t) },
                else_branch = no () => (float[N] b) { b = Clip(t, , w) }>
        }
        <domain: "local", opset_import: ["" : 20]>
        scale <k> (v) => (u) { c = Constant <value_float: float = @k> ()  u = Mul(v, c) }
    """)


def onnx_content(message):
    """Its fields, without comments, locations, and what protobuf or ONNX would fill in."""
    from google.protobuf.message import Message

    found = {}
    for field, value in message.ListFields():
        stated = field.full_name == "onnx.AttributeProto.type"
        placed = field.name == "metadata_props" and message.DESCRIPTOR.name != "ModelProto"
        if field.name == "doc_string" or stated or placed or value in ("", b""):
            continue
        if isinstance(value, Message):
            found[field.name] = onnx_content(value)
        else:
            found[field.name] = [*map(onnx_content, value)] if field.message_type else repr(value)
    return found


def missed_bytes(data, seed, count):
    import onnx

    rng, content = random.Random(seed), onnx_content(onnx.load_from_string(data))
    found = []
    for _ in range(count):
        at, byte = rng.randrange(len(data)), bytes([rng.randrange(256)])
        flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
        other = data[:at] + rng.choice([flipped, flipped, b"", byte + flipped]) + data[at + 1 :]
        if not is_noticed(data, other) and onnx_content(onnx.load_from_string(other)) != content:
            found.append((at, data[max(at - 8, 0) : at + 8], other[max(at - 8, 0) : at + 8]))
    return found


@pytest.mark.parametrize("count", COUNTS)
def test_no_change_to_an_onnx_model_is_missed(count):
    model = onnx_model()
    assert missed(in_a_log(str(model)), 0, count) == []
    assert missed_bytes(model.SerializeToString(), 0, 3 * (count or 5000)) == []


STEP = "HloModule m\nENTRY e {\n  x = f32[2] parameter(0)\n  ROOT y = f32[2] abs(x)\n}\n"
LOGS = {
    "llvm": "opt 14, on a.c\n"
    + "".join(
        f"*** IR Dump After {name} on f ***\ndefine i32 @f(i32 %x) {{\n  ret i32 %x\n}}\n{more}"
        for name, more in (("SROA", "remark: 2 loads\n"), ("GVN", ""))
    )
    + "# *** IR Dump After Selection (isel) ***:\nbb.0:\n  $eax = COPY $edi\n  RET 0\n",
    "mlir": "".join(
        f"// -----// IR Dump Before {name} (p) //----- //\n"
        "func.func @f(%x: i32) -> i32 {\n  return %x : i32\n}\ntook 2 steps\n"
        for name in ("CSE", "Inliner")
    ),
}


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("name", LOGS)
def test_no_change_to_a_log_of_passes_is_missed(name, count):
    log = LOGS[name]
    unnoticed = [m for m in mutants(log, 0, count) if not is_noticed(log, m.of(log))]
    # Only the frame of a pass's header may change.
    bare = re.compile(r"\s|[#:]|// -----//|//----- //")
    assert [m.shown(log) for m in unnoticed if bare.sub("", m.of(log)) != bare.sub("", log)] == []


@pytest.mark.parametrize("count", [15, pytest.param(None, marks=pytest.mark.slow)])
def test_no_change_to_a_file_of_a_folder_is_missed(tmp_path, count):
    files = {
        "module_0001.f.before_optimizations.txt": f"{STEP}checked\n",
        "module_0001.f.0000.simplify.after_cse.before_dce.txt": STEP,
        "more/module_0001.f.ptx": ".entry k() {\n  add.f32 %f3, %f1, %f2;\n}\n",
    }
    folders = tmp_path / "a", tmp_path / "b"
    for name, text in files.items():
        for folder in folders:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def is_seen():
        try:
            diff = diff_folders(*map(str, folders), Check())
        except isoarch.InputError:
            return True
        warnings = [each for file in diff.files.values() for each in file.finding.warnings]
        return diff.finding.verdict != "identical" or any("title" in each for each in warnings)

    assert not is_seen()
    for name, text in files.items():
        for mutant in mutants(text, 0, count):
            (folders[1] / name).write_text(other := mutant.of(text))
            assert is_seen() or what_counts(other, "hlo") == what_counts(text, "hlo"), other
        (folders[1] / name).unlink()
        assert is_seen()
        (folders[1] / name).write_text(text)


FOLDERS = ["seed_pair", "torchscript_2018", "fx", "jaxpr", "hlo", "onnx", "onnx_text", "variation"]
GENERATED = [f"generated/{name}" for name in ("torchscript", "fx", "jaxpr", "hlo")]


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS + GENERATED)
def test_no_change_to_a_real_dump_is_missed(shared, folder):
    pytest.importorskip("onnx")
    paths = sorted(path for path in (shared / "corpus" / folder).rglob("*") if path.is_file())
    small = [p for p in paths if p.stat().st_size < 20_000 and p.suffix not in (".md", ".mlir")]
    found, tried = {}, 0
    for seed, path in enumerate(small):
        try:
            read(data := path.read_bytes(), path.name)
        except isoarch.InputError:
            continue
        tried += 1
        if path.suffix == ".onnx":
            found[path.name] = missed_bytes(data, seed, 100)
        else:
            found[path.name] = missed(data.decode(), seed, 100)
    assert not any(found.values()), "\n".join(f"{n}: {each}" for n, each in found.items() if each)
    assert tried > 0.8 * len(small)
