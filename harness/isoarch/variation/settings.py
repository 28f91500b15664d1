"""What each between-runs factor does to a session. Adding one is a function and a row."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.runners.local import LocalTarget
from isoarch.targets.arches import host_machine
from isoarch.targets.target import PINNED, Target
from isoarch.variation import places

_THREAD_VARIABLES = (
    *(name for name in PINNED if name.endswith("_THREADS")),
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TVM_NUM_THREADS",
)
_THREAD_COUNTS = (2, 3, 4, 8, 5, 2)
_HELD_TIME = 1_750_000_000
_YEAR = 365 * 86400


@dataclass(frozen=True)
class Context:
    target: Target
    held: bool = False
    """Whether what changes by itself (addresses, entropy, the clock) is to be held still."""
    scratch: Path = Path()
    can_preload: Callable[[str], bool] = lambda name: False
    is_command: bool = False
    """The session runs a command, in a copy that it makes itself."""


@dataclass(frozen=True)
class Setting:
    """One factor at one level. Level 0 is that of an ordinary run."""

    words: str
    env: dict[str, str] = field(default_factory=dict)
    inside: dict[str, str] = field(default_factory=dict)
    shim: str = ""
    root: Path | None = None
    """Where the project is to be run, if not in its own place."""


def _hash_seed(level: int, context: Context) -> Setting:
    seed = str(level % 2**32) if level else context.target.variables({})["PYTHONHASHSEED"]
    return Setting(f"PYTHONHASHSEED={seed}", {"PYTHONHASHSEED": seed})


def _addresses(level: int, context: Context) -> Setting:
    words, shim = f"heap layout {level}", "arena" if context.held else "scatter"
    if not level and not context.held:
        return Setting("the usual heap")
    if not context.can_preload(shim):
        return Setting(words, inside={"heap": str(level)} if level else {}, shim=shim)
    # Python's own allocator would keep its objects in the order of their making.
    return Setting(words, {"ISOARCH_HEAP": str(level), "PYTHONMALLOC": "malloc"}, shim=shim)


def _listing(level: int, context: Context) -> Setting:
    if not level and not context.held:
        return Setting("the file system's order")
    words = f"directory order {level}" if level else "directories listed by name"
    return Setting(words, {"ISOARCH_LISTING": str(level)}, shim="listing")


def _threads(level: int, context: Context) -> Setting:
    if not level:
        return Setting(f"OMP_NUM_THREADS={context.target.variables({})['OMP_NUM_THREADS']}")
    count = _THREAD_COUNTS[(level - 2) % len(_THREAD_COUNTS)]
    env = dict.fromkeys(_THREAD_VARIABLES, str(count))
    # Threads that spin while they wait would make a small machine crawl.
    env |= {"OMP_WAIT_POLICY": "passive", "ISOARCH_MORE_CORES": str(count - 1)}
    return Setting(f"OMP_NUM_THREADS={count} and more cores", env, shim="cores")


def _entropy(level: int, context: Context) -> Setting:
    if not context.held:
        return Setting("fresh entropy")
    return Setting(f"entropy stream {level}", {"ISOARCH_ENTROPY": str(level)}, shim="entropy")


def _clock(level: int, context: Context) -> Setting:
    # Always back, so that a wait which we don't see ends early rather than in years.
    back = (2 + level % 17) * _YEAR + level * 3_456_789 % _YEAR if level else 0
    if context.held:
        words = time.strftime("the date %Y-%m-%d", time.gmtime(_HELD_TIME - back))
        return Setting(words, {"ISOARCH_CLOCK_START": str(_HELD_TIME - back)}, shim="clock")
    if not level:
        return Setting("the true date")
    words = f"the clock {back // _YEAR} years back"
    return Setting(words, {"ISOARCH_CLOCK_SHIFT": str(-back)}, shim="clock")


def _path(level: int, context: Context) -> Setting:
    if not level or not isinstance(context.target, LocalTarget):
        return Setting("the project's own folder")
    root, temporary = context.scratch / "elsewhere/moved-project", context.scratch / "t"
    if not temporary.exists():
        if not context.is_command:
            places.copy_project(context.target.project.root, root)
        temporary.mkdir()
    if context.is_command:
        return Setting("another folder, and another TMPDIR", {"TMPDIR": str(temporary)})
    env = {"PWD": str(root), "ISOARCH_MOVED_TO": str(root), "TMPDIR": str(temporary)}
    return Setting("a copy in another folder, with another TMPDIR", env, root=root)


def _locale(level: int, context: Context) -> Setting:
    if not level:
        return Setting("your locale and time zone")
    target = context.target
    zone = places.time_zone(level, on_this_machine=isinstance(target, LocalTarget))
    # The host's programs read the locale too, so it can't be of the other byte order.
    swapped = (target.profile.arch == "s390x") != (host_machine() == "s390x")
    if level % 2 == 0 or swapped or not isinstance(target, LocalTarget):
        return Setting(f"TZ={zone} and LC_ALL=C", {"TZ": zone, "LC_ALL": "C"})
    places.write_comma_locale(context.scratch / "locales")
    env = {"TZ": zone, "LOCPATH": str(context.scratch / "locales"), "LANG": "C.UTF-8"}
    env |= {"LC_ALL": "", "LC_NUMERIC": places.COMMA_LOCALE}
    return Setting(f"TZ={zone} and a locale with a decimal comma", env)


SETTINGS: dict[str, Callable[[int, Context], Setting]] = {
    "address-order": _addresses,
    "random": _entropy,
    "hash-seed": _hash_seed,
    "clock": _clock,
    "directory-order": _listing,
    "threads": _threads,
    "path": _path,
    "locale": _locale,
}
"""`history` is not here: it is the choice and the order of the tests."""
