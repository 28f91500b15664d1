"""Repeats in another build, which may have values of its own."""

from isoarch.judge.stability import as_repeats
from isoarch.record.recording import Outcome
from tests.harness.support import TEST, run, text


def ran(order, binary):
    return run(TEST, text(order, "order"), text(binary, "binary"))


def test_only_what_changes_within_another_build_counts_against_a_run():
    own = ran("ab", "plain")
    assert as_repeats(own, [ran("ab", "seeded")] * 2) == []
    assert as_repeats(own, [ran("ab", "seeded"), ran("ba", "seeded")]) == [own, ran("ba", "plain")]
    failing = [own, run(TEST, outcome=Outcome.FAILED)]
    assert as_repeats(own, failing) == failing
