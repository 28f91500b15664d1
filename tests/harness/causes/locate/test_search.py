from hypothesis import given, settings
from hypothesis import strategies as st

from isoarch.causes.locate.case import Effect
from isoarch.causes.locate.search import MOST, needed


def program(culprits, fragile=frozenset()):
    def attempt(some):
        attempt.runs += 1
        if fragile & {*some}:
            return Effect.BROKE
        hit = culprits & {*some}
        return Effect.CURED if hit == culprits else Effect.MOVED if hit else Effect.NONE

    attempt.runs = 0
    return attempt


lines = st.frozensets(st.integers(0, 39), max_size=5)


@settings(derandomize=True, deadline=None)
@given(lines.filter(bool), lines)
def test_only_culprits_are_shown_whatever_else_breaks_the_program(culprits, fragile):
    found = needed(range(40), program(culprits, fragile - culprits))
    assert found.shown == sorted(culprits)[:MOST]
    assert culprits <= {*found.enough}


def test_nothing_is_shown_if_a_culprit_is_not_among_the_candidates():
    assert needed(range(10), program({3, 12})) is None


def test_one_line_in_a_thousand_takes_about_as_many_runs_as_its_logarithm():
    attempt = program({777})
    assert needed(range(1000), attempt).shown == [777]
    assert attempt.runs <= 14
