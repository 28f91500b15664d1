"""Delta debugging finds the lines that matter, and any choice of lines can be applied."""

import random
from types import SimpleNamespace

import pytest

from isoarch.causes.between_revisions.decide import Seen, culprits
from isoarch.causes.between_revisions.edits import Edit, Edits, only_renamed

HUNKS = [tuple(range(start, start + 4)) for start in range(0, 256, 4)]


def test_one_line_among_hundreds_takes_a_few_runs():
    runs = set()

    def trying(chosen):
        runs.add(chosen)
        return Seen.NEW if 201 in chosen else Seen.OTHER

    assert culprits(HUNKS, trying).moving == (201,)
    assert len(runs) <= 18


def test_a_line_that_another_only_needs_in_order_to_run_is_not_blamed():
    def trying(chosen):
        if 200 in chosen and 3 not in chosen:
            return Seen.NOTHING
        return Seen.NEW if {200, 90} <= chosen else Seen.OTHER

    found = culprits(HUNKS, trying)
    assert (found.enough, found.moving) == ((3, 90, 200), (90, 200))


def test_the_line_that_does_more_than_follow_a_renaming_is_blamed():
    pure = Edit("f", 0, 0, b"n = 3\n", b"size = 3\n")
    impure = Edit("f", 1, 1, b"y = 5 / n\n", b"y = 5 * (1 / size)\n")

    def trying(chosen):
        lines, names = [pure.removes, impure.removes], {}
        for edit in chosen:
            lines[edit.old] = edit.adds
        try:
            exec(b"".join(lines), names)
        except NameError:
            return Seen.NOTHING
        return Seen.OTHER if names["y"] == 5 / 3 else Seen.NEW

    assert culprits([[pure, impure]], trying, (), only_renamed).moving == (impure,)


@pytest.mark.parametrize("always", [Seen.NEW, Seen.OTHER])
def test_no_line_is_blamed_for_what_the_changes_do_not_decide(always):
    assert culprits(HUNKS, lambda chosen: always) is None


@pytest.mark.parametrize("seed", range(8))
def test_all_the_lines_give_the_working_tree_and_none_the_revision(tmp_path, seed):
    choose = random.Random(seed)
    lines = [b"a\n", b"ab\n", b"b\r\n", b"\n", b"c = 1\n", b"c = 2\n", b"\x0c\n"]
    old, new = (b"".join(choose.choices(lines, k=12)) + choose.choice([b"", b"z"]) for _ in "ab")
    texts = {"old": {"f": old, "gone": old}, "new": {"f": new, "added": new}}
    trees = {name: SimpleNamespace(tree=tmp_path / name, texts=texts[name]) for name in texts}
    sides = SimpleNamespace(**trees, folder=tmp_path, content=lambda side, n: side.texts.get(n))
    edits = Edits(sides, ["f", "gone", "added"])
    for chosen, name in (([edit for hunk in edits.hunks for edit in hunk], "new"), ([], "old")):
        edits.apply(chosen)
        assert {p.name: p.read_bytes() for p in sides.old.tree.iterdir()} == texts[name]
