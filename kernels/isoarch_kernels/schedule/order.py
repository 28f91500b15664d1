"""Which steps of a plan may change places."""

from __future__ import annotations

from isoarch_kernels.core.plan import Step, views_of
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
