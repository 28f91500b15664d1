"""`isoarch judge`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import Accepting, refuse_for_peers, select_profiles
from isoarch.errors import IsoarchError
from isoarch.judge import verdicts
from isoarch.judge.peers import compare_targets
from isoarch.judge.values import Judge
from isoarch.matrix import machines, stand_ins
from isoarch.matrix.last_run import keep_differences
from isoarch.matrix.leeway import judged_with
from isoarch.matrix.recordings import load_all, standing_for
from isoarch.project import Project, find_project
from isoarch.record.recording import Recording
from isoarch.store.goldens import Store
from isoarch.store.writing import sweep
from isoarch.targets.profile import load_profile
from isoarch.work import work_of


@options.grouped
def command(
    *,
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="What --record wrote.")],
    arch: options.Arches = None,
    no_goldens: options.NoGoldens = False,
    margin: options.Margin = None,
    rtol: options.Rtol = 0.0,
    atol: options.Atol = 0.0,
    accepting: Accepting,
    outputs: Outputs,
) -> None:
    """Judge recordings made elsewhere. A required target with no recording fails the run."""
    project = find_project(Path.cwd())
    found = {r.target: judged_with(r, margin, rtol, atol) for r in load_all(project, folders)}
    twins = [found.pop(name) for name in list(found) if found[name].stands_for]
    if any(recording.profile for recording in found.values()):
        recordings = _machines(project, list(found.values()), arch or ())
        recordings = machines.as_targets(recordings) if accepting.accept else recordings
        required = {recording.target for recording in recordings}
    else:
        profiles, required = select_profiles(project, arch, also=found)
        recordings = [standing_for(profile, found.get(profile.name)) for profile in profiles]
    for recording in found.values():
        if recording.source is None:
            note = "its recording is of format 1, which does not say what source it was made from"
            print(f"{recording.target}: {note}", file=sys.stderr)
    if no_goldens or not all(work_of(recording.mode).has_goldens for recording in found.values()):
        refuse_for_peers(accepting.accept, (), alone_too=False)
        if len(recordings) < 2:
            raise IsoarchError(
                f"{recordings[0].target} alone has nothing to be compared with. Record on another "
                "machine too, under another name, and judge both."
            )
        judge = Judge(Store(project))
        recordings = stand_ins.settle(judge, [*recordings, *twins])
        outputs.finish(project, compare_targets(judge, recordings, required))
    sweep(project)
    if accepting.accept:
        report = verdicts.accept(project, recordings, required, accepting.reason, accepting.prune)
    else:
        report = verdicts.judge_recordings(Judge(Store(project), recordings), recordings, required)
    keep_differences(project, report)
    outputs.finish(project, report)


def _machines(
    project: Project, found: Sequence[Recording], names: Sequence[str]
) -> list[Recording]:
    """Where `--as` named some, the project's list of targets says nothing of what to expect."""
    checked = [r if r.profile else standing_for(load_profile(project, r.target), r) for r in found]
    chosen = machines.selected(checked, names)
    machines.refuse_unlike(chosen)
    return machines.with_builds(chosen)
