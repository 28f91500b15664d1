"""How many threads there are, and the order in which they run."""

from __future__ import annotations

from isoarch.record.recording import Cure
from isoarch.record.variation import Effect
from isoarch.targets.target import PINNED
from isoarch.variation.factors.base import Context, Factor, Setting, padded, saw

_VARIABLES = (
    *(name for name in PINNED if name.endswith("_THREADS")),
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TVM_NUM_THREADS",
)
_COUNTS = (2, 3, 4, 8, 5, 2)
_ONE_THREAD = tuple(
    Cure(env={f"{library}_NUM_THREADS": "1"}) for library in ("OMP", "OPENBLAS", "MKL", "RAYON")
)


def _count(level: int, context: Context) -> Setting:
    if not level:
        return Setting(f"OMP_NUM_THREADS={context.target.variables({})['OMP_NUM_THREADS']}")
    count = _COUNTS[(level - 2) % len(_COUNTS)]
    env = dict.fromkeys(_VARIABLES, str(count))
    # Threads that spin while they wait would make a small machine crawl.
    env |= {"OMP_WAIT_POLICY": "passive", "ISOARCH_MORE_CORES": str(count - 1)}
    return Setting(f"OMP_NUM_THREADS={count} and more cores", env, "cores")


THREADS = Factor(
    "threads",
    "`OMP_NUM_THREADS` and its like are 2 to 8, and more cores are reported.",
    "Split the work into chunks of a fixed size, and combine them in a fixed order.",
    _count,
    (saw(Effect.THREAD_COUNT, "the project sets OMP_NUM_THREADS itself"),),
    cures=_ONE_THREAD,
)


def _schedule(level: int, context: Context) -> Setting:
    # Taking turns hides an update that is lost only when two threads truly run at once.
    if (level or not context.held) and level % 4 == 0:
        return Setting("threads running freely")
    order = f"in order {level}" if level else "as they were started"
    # A thread that spins while it waits would never be seen to rest.
    env = {"ISOARCH_SCHEDULE": padded(level), "OMP_WAIT_POLICY": "passive"}
    env["ISOARCH_HELD"] = str(int(context.held))
    return Setting(f"threads taking turns {order}", env, "turns")


RACE = Factor(
    "race",
    "In three runs of four, threads take turns in a seeded order, and give way at locks. That "
    "covers POSIX, C++ and Python threads, and OpenMP.",
    "Give each piece of work a slot of its own, and combine the slots in a fixed order once the "
    "threads have ended. A lock or an atomic does not fix the order.",
    _schedule,
    (saw(Effect.TURNS),),
    shim="turns",
    follows_the_machine=True,
    backdrop={THREADS: 2 + _COUNTS.index(4)},
    cures=_ONE_THREAD,
)
