"""The variables that load our libraries into a target's programs, and that `follow.c` reads."""

from __future__ import annotations

from collections.abc import Mapping

from isoarch.record.wire import TargetFacts

SHIMS = "ISOARCH_SHIMS"
"""Among a run's conditions, it lists the libraries to preload."""
_ABSENT_IS_STEADY = ("LC_", "LANG", "LOCPATH", "TMPDIR", "PWD", "PYTEST_")
"""A program that is started with a cleared environment doesn't get these back."""


def preloading(
    facts: TargetFacts, inherited: Mapping[str, str], own: Mapping[str, str]
) -> dict[str, str]:
    """`own` has the variables that a session gets from us and from its profile."""
    if not (facts.follower or SHIMS in own):
        return {}
    before = {**inherited, **own}
    carried = [name for name in own if not name.startswith(_ABSENT_IS_STEADY)]
    ours = _joined(":", own.get(SHIMS), facts.guest_follower or facts.follower)
    preloaded = _joined(":", ours, before.get("LD_PRELOAD"))
    found = {
        "ISOARCH_CARRY": " ".join([*carried, "ASAN_OPTIONS"]),
        # AddressSanitizer refuses to start behind another library, unless it is told to.
        "ASAN_OPTIONS": _joined(":", "verify_asan_link_order=0", before.get("ASAN_OPTIONS")),
    }
    if facts.plain_cpu:
        found["ISOARCH_LOADER"] = "\n".join(facts.plain_cpu)
    if not facts.guest_follower:
        return found | {"ISOARCH_PRELOAD": ours, "LD_PRELOAD": preloaded}
    return found | {
        "ISOARCH_PRELOAD": facts.follower,
        "LD_PRELOAD": facts.follower,
        "ISOARCH_LOADER": "\n".join(facts.loader),
        "QEMU_SET_ENV": _joined(",", before.get("QEMU_SET_ENV"), f"LD_PRELOAD={preloaded}"),
    }


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
