"""Bisecting what came before a test, to the test or the import that changes its value."""

from __future__ import annotations

from collections.abc import Sequence

from isoarch.causes.changes import Comparer, Subject
from isoarch.matrix.recorder import Recorder
from isoarch.record.ids import file_of
from isoarch.variation.trial import Runs, Trial

Steps = tuple[str, ...]


class History:
    """For values that are known to be steady while their history stays the same."""

    def __init__(self, recorder: Recorder, comparer: Comparer, order: Sequence[str]) -> None:
        self._recorder, self._comparer, self._order = recorder, comparer, order
        self._known: dict[Steps, Runs] = {}
        self._culprits: dict[Steps, None] = {}

    def culprit(self, subject: Subject, showing: Trial) -> Steps:
        """The steps that change the value by running first, if there are any."""
        # One test often spoils many.
        before = next((steps for steps in self._culprits if self._changes(subject, steps)), None)
        for order in (self._order, showing.steps):
            before = before or self._bisect(subject, _before(subject.test, order))
        if not before or not self._changes(subject, before, afresh=True):
            return ()
        self._culprits[before] = None
        return before

    def _bisect(self, subject: Subject, steps: Steps) -> Steps | None:
        """A short run of `steps` that changes the value, and that needs its last step to."""
        if not steps or not self._changes(subject, steps):
            return None
        harmless, enough = 0, len(steps)
        while enough - harmless > 1:
            middle = (harmless + enough) // 2
            if self._changes(subject, steps[:middle]):
                enough = middle
            else:
                harmless = middle
        size = 1
        while size < enough and not self._changes(subject, steps[enough - size : enough]):
            size *= 2
        return steps[max(enough - size, 0) : enough]

    def _changes(self, subject: Subject, before: Steps, afresh: bool = False) -> bool:
        if subject.test in before:
            return False
        sessions = [(subject.test,), (*before, subject.test)]
        for steps in sessions:
            if afresh or steps not in self._known:
                self._known[steps] = self._recorder.again(Trial(steps, held=True), "bisecting").runs
        alone, after = (self._known[steps] for steps in sessions)
        return self._comparer.change(subject, alone, after) is not None


def _before(test: str, order: Sequence[str]) -> Steps:
    """pytest imports every file before it runs any test."""
    files = [file for file in dict.fromkeys(map(file_of, order)) if file != file_of(test)]
    return (*files, *order[: order.index(test)])
