"""Let a product run the loop that reads its result, on each piece as soon as it is finished."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from isoarch_kernels.core.plan import Map, Matmul, Plan, Step, views_of, with_shape
from isoarch_kernels.core.sizes import hint
from isoarch_kernels.core.views import Buffer, View
from isoarch_kernels.schedule.order import Effects, may_store_over

# The loop keeps the length of its rows, or else has at least this.
SHORTEST_ROW = 32
# How many steps a product may be put off by.
REACH = 8


def fuse_epilogues(plan: Plan, fewest_bytes: int = 0) -> Plan:
    uses = Counter(v.buffer for v in (*plan.outputs, *(v for s in plan.steps for v in views_of(s))))
    steps: list[Step] = []
    for step in plan.steps:
        steps.append(step)
        for at in _feeders(steps, fewest_bytes):
            product = steps[at]
            assert isinstance(product, Matmul) and isinstance(step, Map)
            if fused := _fused(product, step, uses):
                steps[at:] = [*steps[at + 1 : -1], fused]
                break
    return replace(plan, steps=tuple(steps))


def _feeders(steps: Sequence[Step], fewest_bytes: int) -> Iterator[int]:
    """If the last step is a loop, the products that it reads, and that can wait until then."""
    last = len(steps) - 1
    read = {view.buffer for view in steps[last].reads} if isinstance(steps[last], Map) else set()
    for at in reversed(range(max(last - REACH, 0), last) if read else ()):
        step = steps[at]
        if isinstance(step, Matmul) and not step.program and step.writes[0].buffer in read:
            own, is_large = Effects(), hint(step.writes[0].buffer.nbytes) >= fewest_bytes
            own.add(step)
            if is_large and not any(map(own.precede, steps[at + 1 : last])):
                yield at


def _fused(product: Matmul, loop: Map, uses: Counter[Buffer]) -> Matmul | None:
    (result,), written = product.writes, {view.buffer for view in loop.writes}
    taken = [n for n, view in enumerate(loop.reads) if view.buffer is result.buffer]
    if (
        # A depthwise convolution has too little in a row. A chain takes its loops.
        (product.ranks != (1, 1) and result.shape[-2] == 1)
        or loop.sums
        or any(i.opcode in ("fetch", "report") for i in loop.program.instructions)
        or any(view.buffer in written for view in (*product.reads, *loop.reads))
        or not all(view.fills_buffer for view in (result, *(loop.reads[n] for n in taken)))
        or not (shaped := _by_lines(loop, result))
    ):
        return None
    reads, writes = list(shaped.reads), shaped.writes
    for n, view in enumerate(writes if uses[result.buffer] == 1 + len(taken) else ()):
        if view.dtype is result.dtype and view.fills_buffer and may_store_over(loop, taken, [n]):
            # The product then needs no memory of its own.
            reads = [
                replace(x, buffer=view.buffer) if i in taken else x for i, x in enumerate(reads)
            ]
            result = replace(result, buffer=view.buffer)
            break
    return replace(
        product, reads=(*product.reads, *reads), writes=(result, *writes), program=loop.program
    )


def _by_lines(loop: Map, result: View) -> Map | None:
    """The loop in the product's shape, with its columns cut into lines."""
    *outer, columns = result.shape
    own = loop.writes[0].shape[-1]
    for width in (columns, own):
        if hint(width) < min(hint(own), SHORTEST_ROW) or hint(columns) % hint(width):
            continue
        if columns % width == 0 and (found := with_shape(loop, (*outer, columns // width, width))):
            return found
    return None
