"""Which steps of a plan may change places, and which results may take an operand's."""

from __future__ import annotations

from collections.abc import Collection

from isoarch_kernels.core.plan import Map, Step, views_of
from isoarch_kernels.core.scalar import ON_OPERANDS
from isoarch_kernels.core.views import Buffer


class Effects:
    """The buffers that some steps read and write."""

    def __init__(self) -> None:
        self.read: set[Buffer] = set()
        self.written: set[Buffer] = set()

    def add(self, step: Step) -> None:
        self.read.update(view.buffer for view in step.reads)
        self.written.update(view.buffer for view in step.writes)

    def precede(self, step: Step) -> bool:
        """Whether a later step must stay after them."""
        return any(view.buffer in self.written for view in views_of(step)) or any(
            view.buffer in self.read for view in step.writes
        )


def may_store_over(loop: Map, reads: Collection[int], writes: Collection[int]) -> bool:
    """Whether the loop reads just its own element of these operands, and before these stores."""
    instructions, results = loop.program
    loads = [
        n for n, i in enumerate(instructions) if i.opcode in ON_OPERANDS and i.literal in reads
    ]
    return all(instructions[n].opcode == "load" for n in loads) and all(
        results[n] >= max(loads) for n in writes
    )
