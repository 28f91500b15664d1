"""What each between-runs factor does to a session. Adding one is a function and a row."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.runners.local import LocalTarget
from isoarch.runners.remote import RemoteTarget
from isoarch.targets.target import PINNED, PreparedTarget
from isoarch.variation import locales, places

_THREAD_VARIABLES = (
    *(name for name in PINNED if name.endswith("_THREADS")),
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TVM_NUM_THREADS",
)
_THREAD_COUNTS = (2, 3, 4, 8, 5, 2)
_HELD_TIME = 1_750_000_000
_YEAR = 365 * 86400
_OTHER_CATEGORIES = (
    "ALL CTYPE TIME MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION"
)


@dataclass(frozen=True)
class Context:
    target: PreparedTarget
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


def _padded(level: int) -> str:
    """A variable of another length would move a program's stack, and a Python's objects."""
    return f"{level:015d}"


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
    return Setting(words, {"ISOARCH_HEAP": _padded(level), "PYTHONMALLOC": "malloc"}, shim=shim)


def _reuse(level: int, context: Context) -> Setting:
    """For experiments. Outside them, scattering the heap delays each reuse too."""
    words = "freed blocks kept waiting" if level else "freed blocks reused at once"
    if not context.held:
        return Setting(words)
    return Setting(words, {"ISOARCH_DELAY": str(min(level, 1))}, shim="arena")


def _alignment(level: int, context: Context) -> Setting:
    env = {"ISOARCH_ALIGNMENT": _padded(level)}
    if context.held:
        place = f"{16 * (1 + level % 3)} bytes past" if level else "on"
        return Setting(f"buffers {place} a 64-byte boundary", env, shim="arena")
    return Setting(f"alignment {level}", env, shim="scatter") if level else Setting("as aligned")


def _fill(level: int, context: Context) -> Setting:
    if not level and not context.held:
        return Setting("new memory as it comes")
    words = f"new memory filled with pattern {level}" if level else "new memory filled with zeros"
    return Setting(words, {"ISOARCH_FILL": _padded(level)}, shim="fill")


def _schedule(level: int, context: Context) -> Setting:
    # Taking turns hides an update that is lost only when two threads truly run at once.
    if (level or not context.held) and level % 4 == 0:
        return Setting("threads running freely")
    order = f"in order {level}" if level else "as they were started"
    # A thread that spins while it waits would never be seen to rest.
    env = {"ISOARCH_SCHEDULE": _padded(level), "OMP_WAIT_POLICY": "passive"}
    env["ISOARCH_HELD"] = str(int(context.held))
    return Setting(f"threads taking turns {order}", env, shim="turns")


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
    if not level:
        env = {}
        if context.held and isinstance(context.target, LocalTarget):
            # Held entropy draws the same temporary names, which another shake may have taken.
            (own := context.scratch / "tmp").mkdir(exist_ok=True)
            env["TMPDIR"] = str(own)
        return Setting("the project's own folder", env)
    if context.is_command:
        return Setting("another folder, and another TMPDIR", inside={"moved": "yes"})
    if isinstance(context.target, RemoteTarget):
        # Its runner puts the project there.
        env = {"TMPDIR": context.target.staging.temporary}
        return Setting("another folder, and another TMPDIR", env, {"moved": "yes"})
    assert isinstance(context.target, LocalTarget)
    root, temporary = context.scratch / "elsewhere/moved-project", context.scratch / "t"
    if not temporary.exists():
        places.copy_project(context.target.project.root, root)
        temporary.mkdir()
    env = {"PWD": str(root), "TMPDIR": str(temporary)}
    words = "a copy in another folder, with another TMPDIR"
    return Setting(words, env, {"moved": "yes"}, root=root)


def _locale(level: int, context: Context) -> Setting:
    if not level:
        return Setting("your locale and time zone")
    target = context.target
    zone = places.time_zone(level, on_this_machine=isinstance(target, LocalTarget))
    if level % 2 == 0:
        return Setting(f"TZ={zone} and LC_ALL=C", {"TZ": zone, "LC_ALL": "C"})
    made = locales.provide()
    folder = target.staging.add(made, "locales") if isinstance(target, RemoteTarget) else made
    # Python moves on from LANG=C to C.UTF-8 where there is one, for its children too.
    env = {"TZ": zone, "LANG": "C", "LC_NUMERIC": locales.NAME, "LC_COLLATE": ""}
    env |= {f"LC_{name}": "" for name in _OTHER_CATEGORIES.split()}
    env["LOCPATH"] = ":".join(f"{folder}/{order}" for order in locales.BYTE_ORDERS)
    if not locales.collates(made):
        return Setting(f"TZ={zone} and a locale with a decimal comma", env)
    words = f"TZ={zone} and a locale with a decimal comma and a dictionary's order"
    return Setting(words, env | {"LC_COLLATE": locales.NAME})


SETTINGS: dict[str, Callable[[int, Context], Setting]] = {
    "address-order": _addresses,
    "address-reuse": _reuse,
    "alignment": _alignment,
    "uninitialised": _fill,
    "race": _schedule,
    "random": _entropy,
    "hash-seed": _hash_seed,
    "clock": _clock,
    "directory-order": _listing,
    "threads": _threads,
    "path": _path,
    "locale": _locale,
}
"""`history` is not here: it is the choice and the order of the tests.

`address-reuse` is reported as `address-order`, with a remedy of its own.
"""


def backdrop(factor: str) -> dict[str, int]:
    """The levels that both sides of an experiment on `factor` have. A race needs threads."""
    return {"threads": 2 + _THREAD_COUNTS.index(4)} if factor == "race" else {}
