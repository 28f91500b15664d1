"""Which variations did not take effect, going by what the sessions themselves saw."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.causes.laboratory import Laboratory
from isoarch.record.recording import NotVaried
from isoarch.session.followed import Kind
from isoarch.session.observation import UNREACHED
from isoarch.wording import listed

_HEAP = ("address-order", "alignment", "uninitialised")
_OUT_OF_REACH = {
    Kind.HOST_STATIC: (
        (*_HEAP, "race", "directory-order", "clock"),
        "which is linked statically, or is not the target's",
    ),
    Kind.ALLOCATOR: (_HEAP, "which has an allocator of its own"),
}


def shortfalls(lab: Laboratory, tests: Sequence[str], alone: int | None) -> tuple[NotVaried, ...]:
    """Each factor that was not varied in full, with why. `alone` counts the tests run alone."""

    def seen(name: str) -> list[str]:
        return [facts[name] for facts in lab.observed if name in facts]

    def lacking(shim: str) -> str:
        return lab.preloader.obstacles.get(shim, unreached)

    no_effect = "the setting had no effect"
    unreached = "the library that varies it had no effect"
    checks = [
        ("hash-seed", seen("hash-seed"), no_effect),
        ("address-order", seen("allocator"), f"only in the test process, as {lacking('scatter')}"),
        ("address-order", seen("address-order"), lacking("scatter")),
        ("alignment", seen("allocator"), lacking("scatter")),
        ("uninitialised", seen("uninitialised"), lacking("fill")),
        ("race", seen("race"), lacking("turns")),
        ("directory-order", seen("directory-order"), lacking("listing")),
        ("threads", seen("threads"), "the project sets OMP_NUM_THREADS itself"),
        ("random", len(set(seen("random"))) == len(seen("random")) > 0, "the entropy repeats"),
        ("clock", seen("clock"), lacking("clock")),
        ("path", seen("path"), "the tests did not run in a copy of the project"),
        ("locale", seen("collation"), "all but the collation, which needs glibc's localedef here"),
        ("locale", seen("decimal comma"), "only the time zone, as no other locale was loaded"),
        ("locale", seen("time zone"), no_effect),
    ]
    found = {factor: why for factor, passed, why in checks if not passed}
    found = out_of_reach(lab) | found
    if len(tests) > 1 and (alone is None or not seen("alone")):
        why = "there were too few runs" if alone is None else "a process with threads can't fork"
        found["history"] = f"only the order: no test ran alone, as {why}"
    elif alone is not None and alone < len(tests):
        found["history"] = f"the order, but only {alone:,} of {len(tests):,} tests also ran alone"
    return tuple(NotVaried(factor, why) for factor, why in found.items())


def out_of_reach(lab: Laboratory) -> dict[str, str]:
    """For each factor, the programs in which it could not be varied."""
    found: dict[str, str] = {}
    for kind, (factors, why) in _OUT_OF_REACH.items():
        prefix = f"{UNREACHED}{kind} "
        if names := {seen[key] for seen in lab.observed for key in seen if key.startswith(prefix)}:
            found |= dict.fromkeys(factors, f"not in {listed(sorted(names))}, {why}")
    return found
