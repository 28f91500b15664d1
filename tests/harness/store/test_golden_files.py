"""Golden files as version control and editors leave them."""

import codecs

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoarch.comparison.values.text import compare_text
from isoarch.judge.matching import compare
from isoarch.store import envelope, text_format
from isoarch.store.goldens import parse_golden
from isoarch.store.names import Key
from tests.harness.support import (
    PRODUCT,
    TEST,
    accept,
    array,
    goldens,
    graph,
    judge,
    recording,
    run,
    text,
)

VALUES = {
    "text": text("a\r\nb \n\n<<<<<<< ours\n# end\nlast"),
    "array": array({"w": np.arange(20, dtype="f4") / 3, "n": 7}),
    "graph": graph(PRODUCT),
}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
each_kind = pytest.mark.parametrize("kind", VALUES)


class Stored:
    def __init__(self, project, value):
        self.project, self.recordings = project, [recording("one", run(TEST, value))]
        accept(project, self.recordings)
        (self.path,) = project.root.rglob("*.golden")
        self.data = self.path.read_bytes()

    def judged_as(self, data):
        self.path.write_bytes(data)
        report = judge(self.project, self.recordings)
        return report.results[0], report.exit_code()


@each_kind
def test_crlf_a_bom_and_utf16_read_like_the_clean_file(project, kind):
    golden = Stored(project, VALUES[kind])
    crlf = golden.data.replace(b"\n", b"\r\n")
    forms = (crlf, codecs.BOM_UTF8 + crlf, crlf.decode().encode("utf-16"))
    for form in (*forms, golden.data.rstrip(), golden.data + b"\n\n"):
        result, code = golden.judged_as(form)
        assert (result.verdict, code) == ("identical", 0)


@each_kind
def test_conflict_markers_are_named_wherever_they_are(project, kind):
    golden = Stored(project, VALUES[kind])
    lines = golden.data.splitlines(keepends=True)
    for at, line in enumerate(lines):
        merged = [*lines[:at], b"<<<<<<< HEAD\n", line, b"=======\n", line, b">>>>>>> x\n"]
        result, code = golden.judged_as(b"".join(merged + lines[at + 1 :]))
        assert code == 2
        assert f".golden:{at + 1}: it holds merge conflict markers" in result.summary


@each_kind
def test_a_truncated_golden_never_passes_and_can_be_accepted_again(project, kind):
    golden = Stored(project, VALUES[kind])
    for size in range(len(golden.data) - 1):
        result, code = golden.judged_as(golden.data[:size])
        assert (result.outcome, code) == ("error", 2), size
        assert "truncated" in result.summary, size
    assert accept(project, golden.recordings).exit_code() == 0
    assert golden.path.read_bytes() == golden.data


def test_spaces_at_the_ends_of_an_arrays_lines_are_ignored(project):
    golden = Stored(project, VALUES["array"])
    assert golden.judged_as(golden.data.replace(b"\n", b"  \n"))[1] == 0


def test_damage_to_packed_bytes_is_named(project):
    golden = Stored(project, array(np.arange(9000.0)))
    flipped = golden.data[:-1] + bytes([golden.data[-1] ^ 1])
    for data in (golden.data[:-1], golden.data[:300], golden.data + b"x", flipped):
        assert "truncated or corrupt" in golden.judged_as(data)[0].summary


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda data: LFS, "Git LFS pointer"),
        (lambda data: data.replace(b"golden 1", b"golden 4"), "newer than this release"),
        (lambda data: data.replace(b"kind: text", b"kind: sound"), "Upgrade isoarch"),
        (lambda data: b"my notes\n", "not a golden"),
    ],
)
def test_what_this_release_cannot_read_is_named_and_never_overwritten(project, damage, named):
    golden = Stored(project, VALUES["text"])
    result, code = golden.judged_as(damage(golden.data))
    assert named in result.summary
    assert code == accept(project, golden.recordings).exit_code() == 2
    assert golden.path.read_bytes() == damage(golden.data)


def test_a_wrong_element_is_named_with_its_line(project):
    golden = Stored(project, array(np.arange(4.0).reshape(2, 2)))
    result, _ = golden.judged_as(golden.data.replace(b"3.0", b"3,0"))
    assert result.summary.endswith(".golden:7: '3,0' is not a valid float64")


def test_line_ends_are_part_of_a_text(project):
    crlf = [recording("one", run(TEST, text("a\r\nb")))]
    accept(project, crlf)
    first = goldens(project.root)
    assert accept(project, crlf).written == ()
    assert goldens(project.root) == first
    (result,) = judge(project, [recording("one", run(TEST, text("a\nb")))]).results
    assert result.outcome == "failed"
    assert result.detail[1:3] == (r"- a\r", "+ a")


@settings(max_examples=200)
@given(st.text("a|~\\ \t\r\n\0\x85\u2028\ufeffé#") | st.sampled_from(["\ud800", "\ud83d\ude00"]))
def test_any_text_is_stored_exactly(content):
    value = text(content)
    header = envelope.header("text", Key(content, content), content)
    golden = parse_golden(header + b"".join(text_format.write(value.data)), "golden")
    assert golden.content == value.data
    assert not compare(golden, text(content + "\n")).passed


def test_scrubbing_masks_only_what_its_rule_matches():
    rule = [(r"0x[0-9a-f]+", "ADDRESS")]
    assert text("f at 0x7f, 1", scrub=rule).data == b"f at ADDRESS, 1"


@pytest.mark.parametrize("separator", [b"\n", b" "])
def test_a_huge_text_gives_a_short_diff_of_the_right_place(separator):
    words = [b"word %d" % n for n in range(500_000)]
    expected = separator.join(words)
    found = compare_text(expected, expected.replace(b"word 400000", b"word changed"))
    assert sum(map(len, found.detail)) < 1000
    assert any(line.startswith("+") and "word changed" in line for line in found.detail)


def test_inserting_one_operation_changes_few_lines_of_a_graph_golden(project):
    def chain(extra):
        names = ["sin", "cos", "exp", "neg", "tanh", "abs", "relu"] * 3
        names = [f"{name}" if i % 5 else "sqrt" for i, name in enumerate(names)]
        names[9:9] = ["erf"] * extra
        body = [f"  %{i + 1} : Float(4) = aten::{n}(%{i})\n" for i, n in enumerate(names)]
        return graph(f"graph(%0 : Float(4)):\n{''.join(body)}  return (%{len(names)})\n")

    before = Stored(project, chain(0)).data.splitlines()
    after = Stored(project, chain(1)).data.splitlines()
    assert 1 <= len(set(after) - set(before)) <= 5
