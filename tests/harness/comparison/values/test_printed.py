"""Numbers in text have a tolerance, and nothing else does. Bytes show where they differ."""

import difflib
import random
from pathlib import Path

import numpy as np
import pytest

from isoarch.cli.pairs import diff_files
from isoarch.comparison.lines import compare_lines
from isoarch.comparison.values.printed import compare_printed
from isoarch.readers import is_graph, limits
from isoarch.record.values import Check
from tests.harness.support import PRODUCT, Workspace

LOOSE = Check(rtol=0.1, atol=1e-9)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("loss=1.0, took 2.5ms.", "loss=1.1, took 2.4ms."),
        ("x 1", "x 0.99999"),
        ("[  0.000 1e-17]", "[ -0.000 -2E-17]"),
        ("(1.0+1e-17j)", "(1.0-1e-17j)"),
        ("0.10000D+01 .5", "0.10001D+01 .51"),
        ("0x1.8p+1", "0x1.8000001p+1"),
        ("nan 1e400", "nan 1.01e400"),
    ],
)
def test_floats_within_the_tolerance_are_close(a, b):
    old, new = (f"same 1\n{text}\nend".encode() for text in (a, b))
    assert (
        compare_printed(old, new, LOOSE).verdict,
        compare_printed(old, new, Check()).passed,
    ) == ("close", False)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("1.0", "1.11"),
        ("n 1000000", "n 1000001"),
        ("It took 1000.", "It took 1001."),
        ("a 1.0", "b 1.0"),
        ("1.0", "nan"),
        ("inf", "-inf"),
        ("v1.10", "v1.11"),
        ("1.10.0", "1.11.0"),
        ("10.0.0.10", "10.0.0.11"),
        ("0e5abc", "0e6abc"),
        ("0x100", "0x101"),
        ("a 1.0", "a  1.0"),
        ("1.0 2.0", "1.0\n2.0"),
        ("1.0\n", "1.01\n1.0\n"),
        ("1.0\n", "1.01"),
        ("1.0", ""),
    ],
)
def test_words_integers_and_the_lines_themselves_are_exact(a, b):
    assert not compare_printed(f"0.5\n{a}".encode(), f"0.51\n{b}".encode(), LOOSE).passed


def test_only_the_lines_beyond_the_tolerance_are_shown():
    found = compare_lines(b"a\n" * 9 + b"1.0\n2.0\n", b"a\n" * 9 + b"1.01\n3.0\n", LOOSE)
    assert [(c.a.line, c.a.text, c.b.text) for c in found.changes] == [(11, "2.0", "3.0")]
    assert found.explain()[1:] == ["at line 11", "- 2.0", "+ 3.0"]


@pytest.mark.parametrize("seed", range(40))
def test_cutting_the_shared_ends_loses_no_change_and_moves_no_line(seed):
    choose = random.Random(seed)
    old = [f"line {n}" if n % 3 else "" for n in range(30)]
    new, at = list(old), choose.randrange(31)
    new[at : at + choose.randrange(3)] = ["line"] * choose.randrange(1, 3)
    end = choose.choice(["\n", "\r\n"])
    found = compare_lines("\n".join(old).encode(), end.join(new).encode())
    for side, lines in (("a", old), ("b", new)):
        listed = filter(None, (getattr(change, side) for change in found.changes))
        assert all(lines[each.line - 1] == each.text for each in listed)
    added = [line for line in difflib.ndiff(old, new) if line.startswith("+")]
    assert len([change for change in found.changes if change.b]) == len(added)


def test_a_long_text_is_searched_for_graphs_at_its_ends(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SEARCHED", 100)
    monkeypatch.setattr(limits, "_HEAD", 400)
    monkeypatch.setattr(limits, "_TAIL", 400)
    prose, graph = b"step 1\n" * 100, PRODUCT.encode()
    texts = (graph + prose * 2, prose * 2 + graph, prose + graph + prose)
    assert list(map(is_graph, texts)) == [True, True, False]


@pytest.mark.parametrize(
    "middles",
    [
        (b"x 1.0\n", b"x 1.5\n"),
        (b"x\n", b"x\n"),
        (b"x\n", b"x\r\n"),
        (b"\0\n", b"\0\r\n"),
        (b"", b"more\n"),
    ],
)
@pytest.mark.parametrize("head", [b"", b"\xef\xbb\xbf", b".text\n.loc 1 2\n", PRODUCT.encode()])
def test_long_files_are_compared_as_short_ones_are(tmp_path, monkeypatch, head, middles):
    files = [str(tmp_path / name) for name in "ab"]
    for file, middle in zip(files, middles, strict=True):
        Path(file).write_bytes(head + b"step 1\n" * 100 + middle + b"step 2\n" * 100)
    short = diff_files(*files, Check())
    for name in ("MAX_SEARCHED", "_HEAD", "_TAIL"):
        monkeypatch.setattr(limits, name, 400)
    assert diff_files(*files, Check()) == short


def test_a_command_and_diff_take_the_tolerances_and_bytes_show_their_place(tmp_path):
    space = Workspace(tmp_path, ("one", "two"))
    for name, x in (("one", 1000.0), ("two", 1000.001)):
        np.save(tmp_path / f"{name}.npy", np.array([x + 0j, 1 + (x - 1000) * 1e-3j]))
        space.write(f"{name}.txt", f"x = {x}\n")
        (tmp_path / f"{name}.bin").write_bytes(b"a" * 40 + (b"\xff" if name == "two" else b"a"))
    script = "cat $WHO.txt; cp $WHO.npy out.npy; cp $WHO.bin out"
    ran = space.matrix("--run", f"sh -c '{script}'", "--rtol=1e-5", "--no-repeat")
    found = {r["name"]: r for r in ran.report["results"] if r["target"] == "two"}
    assert [found[name]["verdict"] for name in ("standard output", "out.npy")] == ["close"] * 2
    assert "from offset 40 (0x28)" in found["out"]["message"]
    assert "+ 00000020  61 61 61 61 61 61 61 61 ff " in found["out"]["message"]
    ran = space.isoarch("diff", "one.txt", "two.txt", "--atol=0.001")
    assert (ran.code, ran.out.split()[0]) == (0, "close")
