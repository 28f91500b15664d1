"""Where memory lies, and what it holds before it is set."""

from __future__ import annotations

from isoarch.record.recording import Cure
from isoarch.record.variation import Effect
from isoarch.variation.factors.base import Context, Factor, Setting, padded, saw

ZEROING = "-ftrivial-auto-var-init=zero"


def _addresses(level: int, context: Context) -> Setting:
    words, shim = f"heap layout {level}", "arena" if context.held else "scatter"
    if not level and not context.held:
        return Setting("the usual heap")
    if not context.can_preload(shim):
        return Setting(words, shim=shim, heap=level)
    env = {"ISOARCH_HEAP": padded(level)}
    if context.light:
        return Setting(words, env, shim, heap=level)
    # Python's own allocator would keep its objects in the order of their making.
    return Setting(words, env | {"PYTHONMALLOC": "malloc"}, shim)


ADDRESSES = Factor(
    "address-order",
    "`malloc` hands out blocks in a seeded order, in the test process and in programs that it "
    "runs. In three runs Python's objects go through it too; in the others, the test process's own "
    "heap is scattered before each test.",
    "Don't iterate a set or map that is keyed by pointer or by identity, and don't print "
    "addresses. Key by an id given at creation, or keep the order of insertion.",
    _addresses,
    (saw(Effect.SCATTERED), saw(Effect.ALLOCATOR, "only in the test process, as {}")),
    shim="scatter",
    in_the_heap=True,
    follows_the_machine=True,
)


def _reuse(level: int, context: Context) -> Setting:
    words = "freed blocks kept waiting" if level else "freed blocks reused at once"
    if not context.held:
        return Setting(words)
    return Setting(words, {"ISOARCH_DELAY": str(min(level, 1))}, "arena")


REUSE = Factor(
    "address-reuse",
    "A freed block waits before it is used again. It is reported as `address-order`.",
    "A dead object's id() or pointer passes to a new one, so it can't key a cache. Key by the "
    "content, keep the object alive beside its entry, or use a WeakKeyDictionary.",
    _reuse,
    shim="arena",
    in_the_heap=True,
    reported_as=ADDRESSES.name,
)


def _alignment(level: int, context: Context) -> Setting:
    env = {"ISOARCH_ALIGNMENT": padded(level)}
    if context.held:
        place = f"{16 * (1 + level % 3)} bytes past" if level else "on"
        return Setting(f"buffers {place} a 64-byte boundary", env, "arena")
    return Setting(f"alignment {level}", env, "scatter") if level else Setting("as aligned")


ALIGNMENT = Factor(
    "alignment",
    "Blocks of every size lie on a 64-byte boundary in some runs, and off it in others.",
    "Allocate the buffer at a multiple of 64 bytes, or use unaligned loads, so that the loop is "
    "split at the same element wherever the buffer lies.",
    _alignment,
    (saw(Effect.ALLOCATOR),),
    shim="scatter",
    in_the_heap=True,
)


def _fill(level: int, context: Context) -> Setting:
    if not level and not context.held:
        return Setting("new memory as it comes")
    words = f"new memory filled with pattern {level}" if level else "new memory filled with zeros"
    return Setting(words, {"ISOARCH_FILL": padded(level)}, "fill")


UNSET = Factor(
    "uninitialised",
    "New memory is filled with seeded bytes, which read as large floats or as NaN: on the heap at "
    "every size, in numpy's small arrays, and on the stack. What was asked for as zeros stays so.",
    "Set the memory before it is read: np.zeros for np.empty, calloc for malloc, and memset for a "
    "struct that is written whole. Valgrind or -fsanitize=memory finds the read.",
    _fill,
    (saw(Effect.FILLED),),
    shim="fill",
    in_the_heap=True,
    cures=(Cure((ZEROING,)),),
)
