"""`isoarch review`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from isoarch.cli.pieces import Piece
from isoarch.errors import IsoarchError
from isoarch.judge.accept import Plan, plan_accept
from isoarch.judge.results import Exit, Result
from isoarch.judge.values import Judge
from isoarch.judge.verdicts import keep_scrubs
from isoarch.matrix.last_run import last_request, last_run_folder
from isoarch.matrix.machines import as_targets
from isoarch.matrix.recordings import by_piece, load_all, standing_for
from isoarch.matrix.workflow import Matrix
from isoarch.project import Project, find_project
from isoarch.record.recording import Outcome, Recording, Run
from isoarch.record.values import Value
from isoarch.report import words
from isoarch.report.progress import live_progress
from isoarch.report.terminal import make_console, print_indented
from isoarch.store import writing
from isoarch.store.goldens import Store
from isoarch.store.names import Key
from isoarch.targets.profile import load_profile
from isoarch.wording import plain
from isoarch.work import Request

_ANSWERS = {"a": "accept", "accept": "accept", "y": "accept", "q": "quit", "quit": "quit"}
_ANSWERS |= dict.fromkeys(["s", "skip", "n", ""], "skip")


def command(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Recordings to review in place of the last run."),
    ] = None,
) -> None:
    """Step through the last run's differences, and accept or skip each.

    A test that has not had its repeats gets them first.
    """
    project = find_project(Path.cwd())
    if not folders and not last_run_folder(project).is_dir():
        raise IsoarchError("there is no run to review; run `isoarch run-matrix` first")
    review = _Review(make_console())
    for group in by_piece(load_all(project, folders or [last_run_folder(project)])):
        mode = next((each for each in group if each.runs), group[0]).mode
        found = as_targets([each for each in group if not each.stands_for])
        recordings = [standing_for(load_profile(project, each.target), each) for each in found]
        # The reference goes first: once it is accepted, the targets that agree need no answer.
        recordings.sort(key=lambda recording: recording.target != project.reference)
        piece = Piece(project, Request(mode=mode))
        with piece.in_its_folder():
            request = None if folders else last_request(project, mode)
            review.go_through(piece.project, recordings, request)
    review.conclude()
    raise typer.Exit(Exit.FAILED if review.left else Exit.OK)


class _Review:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._needs_run: set[str] = set()
        self._quit = False
        self.accepted = self.left = 0

    def go_through(
        self, project: Project, recordings: Sequence[Recording], request: Request | None
    ) -> None:
        """One piece of work. `request` is that of a run made here, whose tests can run again."""
        self._project, self._recordings, self._request = project, recordings, request
        self._declined: set[tuple[Key, str, str | None]] = set()
        self._look_again()
        holders: dict[Key, list[tuple[Recording, Run, Value]]] = {}
        for recording in recordings:
            for run in recording.runs:
                for value in run.values:
                    holders.setdefault(Key(run.test, value.name), []).append(
                        (recording, run, value)
                    )
        for key, found in holders.items():
            for recording, run, value in found:
                self._offer(recording, run, value, key)

    def _look_again(self) -> None:
        self._judge = Judge(Store(self._project), self._recordings)

    def _offer(self, recording: Recording, run: Run, value: Value, key: Key) -> None:
        """Ask about one value on one target, if it differs from its golden as that stands now."""
        result = self._judge.value(recording.target, run, value)
        if result.outcome.ok:
            return
        # The same bytes from another target need no second answer.
        seen = (key, value.sha256, result.golden)
        if not self._quit and seen not in self._declined and self._settle(result, key):
            self.accepted += 1
        else:
            self._declined.add(seen)
            self.left += 1

    def conclude(self) -> None:
        if self._needs_run:
            self._console.print(words.needs_run(sorted(self._needs_run)))
        said = f"\nAccepted {self.accepted}, left {self.left}."
        self._console.print(
            said if self.accepted or self.left else "There is no difference to review."
        )

    def _settle(self, result: Result, key: Key) -> bool:
        # Repeats take time, so they are run only for a value that is wanted.
        plan = self._plan(result.target, key, "to be asked", assume_stable=bool(self._request))
        planned = plan.results.get((result.target, key))
        acceptable = planned is not None and planned.outcome is Outcome.ACCEPTED
        self._console.print(f"\n{plain(result.test)}   {result.target}", style="bold")
        print_indented(self._console, words.describe(result if acceptable else planned or result))
        if planned is None or not acceptable or self._choose() != "accept":
            return False
        reason = None
        if planned.override:
            reason = self._ask(f"Why does {result.target} need a golden of its own? ")
        self._repeat(plan)
        with writing.locked(self._project):
            self._look_again()
            plan = self._plan(result.target, key, reason)
            if plan.writes:
                keep_scrubs(self._judge.store, self._recordings, plan)
            writing.apply(self._project, plan.writes, plan.removals)
        self._look_again()
        self._needs_run |= plan.needs_run
        final = plan.results[result.target, key]
        told = words.describe(final) if final.outcome is Outcome.UNSTABLE else words.advice(final)
        print_indented(
            self._console, map(plain, [f"Wrote {final.golden}"] if final.outcome.ok else told)
        )
        return final.outcome.ok

    def _plan(self, target: str, key: Key, reason: str | None, assume_stable: bool = False) -> Plan:
        only = {(target, key)}
        return plan_accept(
            self._judge, self._recordings, reason, assume_stable=assume_stable, only=only
        )

    def _repeat(self, plan: Plan) -> None:
        if not self._request or not plan.unchecked:
            return
        profiles = [load_profile(self._project, name) for name in plan.unchecked]
        with live_progress() as progress_of:
            matrix = Matrix(self._project, profiles, self._request, progress_of)
            self._recordings = [
                matrix.repeated(each, tests) if (tests := plan.unchecked.get(each.target)) else each
                for each in self._recordings
            ]

    def _choose(self) -> str:
        while (answer := _ANSWERS.get(self._ask("[a]ccept, [s]kip or [q]uit? ").lower())) is None:
            pass
        self._quit |= answer == "quit"
        return answer

    def _ask(self, question: str) -> str:
        try:
            return input(question).strip()
        except EOFError:
            self._quit = True
            return ""
