"""What was not varied follows from what the sessions saw."""

from isoarch.record.variation import Effect, Observed
from isoarch.variation.factors import FACTORS
from isoarch.variation.trial import not_varied


def unvaried(without=(), obstacles=None, **seen):
    effects = [effect for effect in Effect if effect not in without]
    observed = Observed(effects, **{"entropy": ["a", "b"], **seen})
    return {each.factor: each.why for each in not_varied(FACTORS, observed, obstacles or {})}


def test_a_factor_counts_as_varied_only_once_that_was_seen():
    assert unvaried() == {}
    assert unvaried(Effect, entropy=[]).keys() == {f.name for f in FACTORS if not f.reported_as}
    assert unvaried(entropy=["a", "a"]).keys() == {"random"}


def test_a_library_that_could_not_be_built_is_the_reason_given():
    assert unvaried([Effect.ALLOCATOR], {"scatter": "there is no C compiler"}) == {
        "address-order": "only in the test process, as there is no C compiler",
        "alignment": "there is no C compiler",
    }


def test_a_program_out_of_reach_is_named_under_the_factors_that_it_escapes():
    heap = {"address-order", "alignment", "uninitialised"}
    assert unvaried(own_allocator=["tool"]).keys() == heap
    static = unvaried(static=["tool"])
    assert static.keys() == heap | {"race", "clock", "directory-order"}
    assert static["clock"].startswith("not in tool")
