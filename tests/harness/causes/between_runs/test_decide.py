"""From evidence to causes, with nothing run."""

from isoarch.causes.between_runs.decide import Evidence, Shown, Tally, decide
from isoarch.variation.factors.memory import ADDRESSES, REUSE
from isoarch.variation.factors.threads import RACE, THREADS

SURE = Tally(changes=3, tries=3, controls=7)


def decided(**evidence):
    causes = decide(Evidence(2, **evidence), lambda variation, after: " ".join([variation, *after]))
    return [(cause.factor, cause.confidence, cause.replay) for cause in causes]


def test_each_experiment_that_convinces_confirms_its_factor():
    assert decided(shown=[Shown(THREADS, 3, SURE), Shown(RACE, 5, SURE)]) == [
        ("threads", "confirmed", "threads=3"),
        ("race", "confirmed", "race=5"),
    ]


def test_reuse_is_reported_as_the_order_of_addresses_and_replayed_as_itself():
    assert decided(shown=[Shown(REUSE, 2, SURE)]) == [
        ("address-order", "confirmed", "address-reuse=2")
    ]


def test_no_experiment_tells_of_a_value_that_changes_with_all_held_still():
    shown = [Shown(ADDRESSES, 4, SURE)]
    assert decided(shown=shown, restless=True) == [("unknown", "suspected", "any=2")]
    assert decided(shown=shown, restless=True, threaded=True) == [("race", "suspected", "any=2")]


def test_threads_are_not_suspected_where_they_could_not_be_held_still():
    found = decided(restless=True, threaded=True, obstacle="there is no C compiler")
    assert found == [("unknown", "suspected", "any=2")]


def test_an_unset_variable_wins_over_the_addresses_that_it_held():
    layout = Shown(ADDRESSES, 4, SURE)
    assert decided(shown=[layout], initialised=layout) == [
        ("uninitialised", "confirmed", "address-order=4")
    ]


def test_all_of_memory_at_once_is_only_a_suspicion():
    assert decided(with_all_memory=6) == [("address-order", "suspected", "any=6")]


def test_history_names_what_ran_first():
    assert decided(after=("b.py",)) == [("history", "confirmed", "history b.py")]


def test_with_no_evidence_the_factor_is_unknown():
    assert decided() == [("unknown", "suspected", "any=2")]
