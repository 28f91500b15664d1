"""Run steps that share large arrays a block at a time, so that the arrays stay in the cache.

The steps of a norm or a softmax, and of their gradients, work on each row or channel alone. So a
few rows can go through all of them before the next few do, and an array that no other step reads
only ever holds those. Each element is computed by the same kernel as before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from isoarch_kernels.core.plan import Chain, Link, Map, Matmul, Plan, Step, views_of, with_views
from isoarch_kernels.core.shapes import ceil_div
from isoarch_kernels.core.sizes import greater, hint, lesser
from isoarch_kernels.core.views import COUNTING, Buffer, View
from isoarch_kernels.schedule.cuts import (
    Cut,
    Slicing,
    as_traced,
    cut,
    matching_cuts,
    natural_cuts,
    outermost_cuts,
)
from isoarch_kernels.schedule.order import Effects, reported

# Smaller arrays stay in the cache anyway.
LARGE_BYTES = 256 << 10
# What a block touches, in all its arrays.
BLOCK_BYTES = 64 << 10
# A block takes at least so many neighbouring elements of each large array.
SHORTEST_RUN = 256
# How many steps ahead a chain may reach.
REACH = 20


class _Joint(NamedTuple):
    """A step joins a chain by one of the draft's `choices` for this operand."""

    position: int
    operand: int | None
    choice: int


class _Seed(NamedTuple):
    """One of the `natural_cuts` of a step, which slices the buffer of this operand.

    With no operand it gives only the number of slices, and steps that share nothing with the chain
    yet may join it too.
    """

    position: int
    operand: int | None
    choice: int


class _Draft:
    """The cuts of a chain's steps so far."""

    def __init__(self, count: int, strides: dict[Buffer, int]) -> None:
        self.count, self.strides = count, strides
        self.cuts: list[Cut] = []
        self.written: set[Buffer] = set()
        self.reported: set[Buffer] = set()
        self.touches: dict[Buffer, list[tuple[Cut, int]]] = {}
        self.parts: list[set[Buffer]] = []  # the buffers of steps that share some
        self.saved = 0  # the bytes that a step finds in the cache

    @classmethod
    def seeded(cls, steps: Sequence[Step], seed: _Seed) -> _Draft:
        step = steps[seed.position]
        axis, length, count = list(natural_cuts(step))[seed.choice]
        found = cut(step, axis, length, count)
        if not found or seed.operand is None:
            return cls(count, {})
        return cls(count, {views_of(step)[seed.operand].buffer: found.strides[seed.operand]})

    def slicing(self, buffer: Buffer) -> Slicing:
        return Slicing(self.strides[buffer], self.count)

    def choices(self, step: Step, operand: int | None) -> list[tuple[int, int, int]]:
        if operand is None:
            return list(outermost_cuts(step, self.count))
        return list(matching_cuts(step, operand, self.slicing(views_of(step)[operand].buffer)))

    def add(self, found: Cut | None) -> bool:
        """Unless some slice could touch what another writes."""
        if not found:
            return False
        views, strides = views_of(found.step), found.strides
        if any(view.buffer in self.reported - reported(found.step) for view in views):
            return False
        written = {view.buffer for view in found.step.writes}
        own = {v.buffer: strides[n] for n, v in enumerate(views)}
        checks = [(found, n) for n, v in enumerate(views) if v.buffer in written | self.written] + [
            x for b in written - self.written for x in self.touches.get(b, ())
        ]
        for other, n in checks:
            buffer = views_of(other.step)[n].buffer
            stride = self.strides[buffer] if buffer in self.written else own[buffer]
            if _is_indexed(other.step, n) or not other.keeps_to(n, Slicing(stride, self.count)):
                return False
        for buffer, stride in own.items():
            if buffer in self.touches and _is_large(buffer):
                self.saved += hint(buffer.nbytes) * (hint(stride) == hint(self.strides[buffer]))
            if buffer in written - self.written or buffer not in self.touches:
                self.strides[buffer] = stride
        for n, view in enumerate(views):
            self.touches.setdefault(view.buffer, []).append((found, n))
        linked = [part for part in self.parts if not part.isdisjoint(own)]
        self.parts = [part for part in self.parts if part.isdisjoint(own)]
        self.parts.append(set(own).union(*linked))
        self.written |= written
        self.reported |= reported(found.step)
        self.cuts.append(found)
        return True

    def is_worth_ending(self) -> bool:
        """Not with steps that share nothing, nor between a product and its readers."""
        products = [c.step.writes[0] for c in self.cuts if isinstance(c.step, Matmul)]
        return (
            len(self.parts) == 1
            and all(len(self.touches[x.buffer]) > 1 or x.shape[-2] <= 2 for x in products)
            and 2 * hint(self.block()) <= self.count
        )

    def block(self) -> int:
        """The number of slices in a block."""
        sliced = {b: s for b, s in self.strides.items() if hint(s) > 0 and b is not COUNTING}
        each = ceil_div(sum(buffer.nbytes for buffer in sliced), self.count)
        slices = greater(BLOCK_BYTES // greater(each, 1), 1)
        for stride in (s for buffer, s in sliced.items() if _is_large(buffer)):
            slices = greater(slices, ceil_div(SHORTEST_RUN, greater(stride, 1)))
        # Whole vectors, where a step's elements are the slices.
        unit = 1 + 15 * lesser(slices // 16, 1)
        return lesser(ceil_div(slices, unit) * unit, self.count)


def _is_large(buffer: Buffer) -> bool:
    return hint(buffer.nbytes) >= LARGE_BYTES


def _is_indexed(step: Step, operand: int) -> bool:
    """Whether the step may read anywhere in this operand's buffer."""
    return isinstance(step, Map) and any(
        i.opcode in ("fetch", "report") and i.literal == operand for i in step.program.instructions
    )


class _Found(NamedTuple):
    saved: int
    seed: _Seed
    joints: list[_Joint]
    later: set[int]  # the steps between, which must wait for the chain


def chain_steps(plan: Plan) -> Plan:
    uses = Counter(v.buffer for step in plan.steps for v in views_of(step))
    shared = [buffer for buffer, n in uses.items() if n > 1 and buffer.constant is None]
    # The guard: a plan that was made for small arrays is not kept for large ones.
    if not shared or max(shared, key=lambda buffer: hint(buffer.nbytes)).nbytes < LARGE_BYTES:
        return plan
    outer = {view.buffer for view in (*plan.inputs, *plan.outputs)}
    traced = {step: as_traced(step) for step in plan.steps}
    done: list[Step] = []
    left = list(plan.steps)
    while left:
        ahead = [traced[step] for step in left[:REACH]]
        options = (_grown(ahead, seed) for seed in _seeds(ahead))
        best = max(filter(None, options), key=lambda found: found.saved, default=None)
        draft = best and _replayed(left, best)
        if not best or not draft:
            done.append(left.pop(0))
            continue
        taken = {joint.position for joint in best.joints}
        between = [i for i in range(max(taken)) if i not in taken]
        own = [b for b in draft.touches if b in draft.written and b not in outer]
        local = [b for b in own if uses[b] == len(draft.touches[b])]
        done += [*(left[i] for i in between if i not in best.later), _chain(draft, local)]
        left[: max(taken) + 1] = [left[i] for i in between if i in best.later]
    return replace(plan, steps=tuple(done))


def _seeds(steps: Sequence[Step]) -> Iterator[_Seed]:
    """The ways in which these steps would slice a large array that the first shares with them."""
    large = {view.buffer for view in views_of(steps[0]) if _is_large(view.buffer)}
    large &= {view.buffer for step in steps[1:] for view in views_of(step)}
    seen: set[tuple[int | None, int]] = set()
    for position, step in enumerate(steps if large else ()):
        buffers = [view.buffer for view in views_of(step)]
        operand = next((n for n, buffer in enumerate(buffers) if buffer in large), None)
        for choice, way in enumerate(natural_cuts(step) if any(map(_is_large, buffers)) else ()):
            found = operand is not None and cut(step, *way)
            options = [(operand, found.strides[operand or 0])] if found else []
            for n, stride in [*options, *[(None, None)] * (choice == 0)]:
                if (stride, way[-1]) not in seen:
                    seen.add((stride, way[-1]))
                    yield _Seed(position, n, choice)


def _grown(steps: Sequence[Step], seed: _Seed) -> _Found | None:
    """The chain that starts at the first step. It ends with its last saving."""
    draft = _Draft.seeded(steps, seed)
    best, joints, later = None, [], set()
    inside, after = Effects(), Effects()
    for position, step in enumerate(steps):
        saved = draft.saved
        joint = None if after.precede(step) else _joined(draft, step, position, seed)
        if joint:
            joints.append(joint)
            inside.add(step)
        elif not joints:
            return None
        elif inside.precede(step) or after.precede(step):
            later.add(position)
            after.add(step)
        if draft.saved > saved and draft.is_worth_ending():
            best = _Found(draft.saved, seed, joints.copy(), later)
    return best


def _joined(draft: _Draft, step: Step, position: int, seed: _Seed) -> _Joint | None:
    shared: list[int | None] = [
        n
        for n, view in enumerate(views_of(step))
        if view.buffer in draft.written or (view.buffer in draft.strides and _is_large(view.buffer))
    ]
    if not shared and seed.operand is None and any(_is_large(v.buffer) for v in views_of(step)):
        shared = [None]
    for operand in shared:
        for choice, way in enumerate(draft.choices(step, operand)):
            if draft.add(cut(step, *way)):
                return _Joint(position, operand, choice)
    return None


def _replayed(steps: Sequence[Step], found: _Found) -> _Draft | None:
    """With symbolic sizes, so that all that the chain depends on is guarded."""
    draft = _Draft.seeded(steps, found.seed)
    for position, operand, choice in found.joints:
        step = steps[position]
        if not draft.add(cut(step, *draft.choices(step, operand)[choice])):
            return None
    return draft


def _chain(draft: _Draft, local: Sequence[Buffer]) -> Chain:
    slices = draft.block()
    blocks = ceil_div(draft.count, slices)
    small = {}
    for buffer in local:
        slicing = draft.slicing(buffer)
        size = ceil_div(buffer.size, slicing.period) * slicing.stride * slices
        small[buffer] = Buffer(buffer.dtype, size)

    def placed(view: View, axis: int) -> View:
        """A local buffer has a block's slices where it had them all."""
        if view.buffer not in small:
            return view
        stride, period = draft.strides[view.buffer], draft.slicing(view.buffer).period

        def moved(n: int) -> int:
            return n // period * (stride * slices) + n % period

        strides = [
            n if i == axis or 0 <= n < stride else moved(n) for i, n in enumerate(view.strides)
        ]
        return View(small[view.buffer], view.shape, tuple(strides), moved(view.offset))

    links = []
    for found in draft.cuts:
        axes = [axis for axis, _ in found.spans]
        whole, last = (
            with_views(found.step, list(map(placed, found.narrowed(first, slices), axes)))
            for first in (0, (blocks - 1) * slices)
        )
        pairs = zip(views_of(found.step), found.strides, strict=True)
        links.append(
            Link(whole, last, tuple(0 if v.buffer in small else n * slices for v, n in pairs))
        )
    steps = [found.step for found in draft.cuts]
    reads = tuple(v for step in steps for v in step.reads if v.buffer not in small)
    writes = tuple(v for step in steps for v in step.writes if v.buffer not in small)
    return Chain(reads, writes, tuple(links), blocks, tuple(small.values()))
