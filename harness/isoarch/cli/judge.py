"""`isoarch judge`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.pieces import has_goldens, settings_of, tolerances, unrecorded, with_other_shelves
from isoarch.cli.selection import Accepting, select_profiles
from isoarch.errors import IsoarchError
from isoarch.judge import verdicts
from isoarch.judge.peers import compare_targets
from isoarch.judge.results import Report
from isoarch.judge.values import Judge
from isoarch.matrix import machines, stand_ins
from isoarch.matrix.last_run import forget, keep_differences
from isoarch.matrix.leeway import judged_with
from isoarch.matrix.recordings import by_piece, load_all, standing_for
from isoarch.project import Project, find_project
from isoarch.record.recording import Recording, Status
from isoarch.record.wire import Mode
from isoarch.store.goldens import Store
from isoarch.store.writing import sweep
from isoarch.targets.profile import load_profile
from isoarch.wording import listed
from isoarch.work import work_of


@options.grouped
def command(
    *,
    context: typer.Context,
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="What --record wrote.")],
    arch: options.Arches = None,
    no_goldens: options.NoGoldens = False,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Allow some of the settings' work to have no recording."),
    ] = False,
    margin: options.Margin = None,
    rtol: options.Rtol = 0.0,
    atol: options.Atol = 0.0,
    accepting: Accepting,
    outputs: Outputs,
) -> None:
    """Judge recordings made elsewhere. A missing target or piece of work fails the run."""
    accepting.refuse(no_goldens=no_goldens)
    top, given = find_project(Path.cwd()), options.given(context)
    cases = []
    for group in by_piece(load_all(top, folders)):
        mode = next((each for each in group if each.status is Status.RAN), group[0]).mode
        own = settings_of(top, mode.command.words, mode.command.name) if mode.command else None
        set_rtol, set_atol = tolerances(top, own)
        share = top.margin if margin is None and mode.asserts else margin
        leeway = rtol if "rtol" in given else set_rtol, atol if "atol" in given else set_atol
        group = [judged_with(each, share, *leeway) for each in group]
        cases.append(_case(top, mode, group, arch, no_goldens=no_goldens, accept=accepting.accept))
    if not all(case.no_goldens for case in cases):
        forget(top)
    reports = [_judged(top, case, accepting) for case in cases]
    recorded = [report.mode for report in reports]
    missing = unrecorded(top, recorded)
    if not no_goldens and (top.asserts or top.commands):
        reports = with_other_shelves(top, reports, [*recorded, *missing])
    # The settings don't say what a machine that is named by `--as` must run.
    if not (partial or any(each.profile for case in cases for each in case.recordings)):
        reports += [_of_missing(mode, cases[0]) for mode in missing]
    outputs.finish(cases[0].project if len(reports) == 1 else top, *reports)


@dataclass(frozen=True)
class _Case:
    """One piece of work's recordings."""

    project: Project
    recordings: list[Recording]
    twins: list[Recording]
    required: set[str]
    no_goldens: bool


def _case(
    top: Project,
    mode: Mode,
    group: Sequence[Recording],
    arch: Sequence[str] | None,
    *,
    no_goldens: bool,
    accept: bool,
) -> _Case:
    project = work_of(mode).within(top)
    alike = all(work_of(each.mode).shelf == project.shelf for each in group)
    kept = accept or any(
        has_goldens(top, each.mode) for each in group if alike or each.mode.has_goldens
    )
    if kept and not no_goldens and not alike:
        headings = dict.fromkeys(work_of(each.mode).shelf or "tests" for each in group)
        raise IsoarchError(
            f"these recordings are of different work: {listed([*headings])}. Judge each by itself."
        )
    group = [replace(each, mode=replace(each.mode, has_goldens=kept)) for each in group]
    found = {each.target: each for each in group if not each.stands_for}
    if any(recording.profile for recording in found.values()):
        recordings = _machines(project, list(found.values()), arch or ())
        recordings = machines.as_targets(recordings) if accept else recordings
        required = {recording.target for recording in recordings}
    else:
        profiles, required = select_profiles(project, arch, also=found)
        recordings = [standing_for(profile, found.get(profile.name)) for profile in profiles]
        recordings = [r if r.target in found else replace(r, mode=mode) for r in recordings]
    for recording in found.values():
        if recording.source is None:
            note = "its recording is of format 1, which does not say what source it was made from"
            print(f"{recording.target}: {note}", file=sys.stderr)
    if (no_goldens or not kept) and len(recordings) < 2:
        raise IsoarchError(
            f"{recordings[0].target} alone has nothing to be compared with. Record on another "
            "machine too, under another name, and judge both."
        )
    twins = [each for each in group if each.stands_for]
    return _Case(project, recordings, twins, required, no_goldens or not kept)


def _judged(top: Project, case: _Case, accepting: Accepting) -> Report:
    project, recordings, required = case.project, case.recordings, case.required
    if case.no_goldens:
        judge = Judge(Store(project))
        return compare_targets(judge, stand_ins.settle(judge, recordings + case.twins), required)
    sweep(project)
    if accepting.accept:
        report = verdicts.accept(project, recordings, required, accepting.reason, accepting.prune)
    else:
        report = verdicts.judge_recordings(Judge(Store(project), recordings), recordings, required)
    keep_differences(top, report)
    return report


def _of_missing(mode: Mode, like: _Case) -> Report:
    why = f"there is no recording of {work_of(mode).heading}. To judge without it, give --partial."
    absent = (
        Recording(each.target, each.runner, Status.UNAVAILABLE, why, mode=mode)
        for each in like.recordings
    )
    return Report(tuple(absent), (), frozenset(like.required))


def _machines(
    project: Project, found: Sequence[Recording], names: Sequence[str]
) -> list[Recording]:
    """For recordings named by `--as`. The project's list of targets does not apply to them."""
    checked = [r if r.profile else standing_for(load_profile(project, r.target), r) for r in found]
    chosen = machines.selected(checked, names)
    machines.refuse_unlike(chosen)
    return machines.with_builds(chosen)
