"""Which steps of a plan may change places, and which results may take an operand's."""

from __future__ import annotations

from collections.abc import Collection

from isoarch_kernels.core.plan import Map, Step, views_of
from isoarch_kernels.core.scalar import ON_OPERANDS
from isoarch_kernels.core.views import Buffer


def reported(step: Step) -> set[Buffer]:
    """Where a loop reports indices that are out of range. It lists those among its reads."""
    instructions = step.program.instructions if isinstance(step, Map) else ()
    return {step.reads[i.literal].buffer for i in instructions if i.opcode == "report"}


class Effects:
    """The buffers that some steps read and write."""

    def __init__(self) -> None:
        self.read: set[Buffer] = set()
        self.written: set[Buffer] = set()

    def add(self, step: Step) -> None:
        self.read.update(view.buffer for view in step.reads)
        self.written.update(view.buffer for view in step.writes)
        self.written |= reported(step)

    def precede(self, step: Step) -> bool:
        """Whether a later step must stay after them."""
        written = reported(step).union(view.buffer for view in step.writes)
        is_affected = any(view.buffer in self.written for view in views_of(step))
        return is_affected or not self.read.isdisjoint(written)


def may_store_over(loop: Map, reads: Collection[int], writes: Collection[int]) -> bool:
    """Whether the loop reads just its own element of these operands, and before these stores."""
    instructions, results = loop.program
    loads = [
        n for n, i in enumerate(instructions) if i.opcode in ON_OPERANDS and i.literal in reads
    ]
    return all(instructions[n].opcode == "load" for n in loads) and all(
        results[n] >= max(loads) for n in writes
    )
