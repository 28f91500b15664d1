"""`isoarch judge`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.cli.outputs import Outputs
from isoarch.cli.selection import checked_reason, select_profiles
from isoarch.judge import verdicts
from isoarch.judge.values import Judge
from isoarch.matrix.recordings import keep_differences, load_all
from isoarch.project import find_project
from isoarch.record.recording import Recording, Status
from isoarch.store.goldens import Store
from isoarch.store.writing import sweep
from isoarch.targets.arches import machine_named
from isoarch.targets.profile import Profile


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="What --record wrote.")],
    arch: options.Arches = None,
    accept: options.Accept = False,
    reason: options.Reason = None,
    prune: options.Prune = False,
    json: options.Json = None,
    junit: options.Junit = None,
    html: options.Html = None,
    markdown: options.Markdown = None,
    annotations: options.Annotations = False,
) -> None:
    """Judge recordings made elsewhere. A required target with no recording fails the run."""
    reason = checked_reason(accept, reason, prune)
    project = find_project(Path.cwd())
    found = {recording.target: recording for recording in load_all(folders)}
    profiles, required = select_profiles(project, arch, also=found)
    recordings = [_checked(profile, found.get(profile.name)) for profile in profiles]
    sweep(project)
    if accept:
        report = verdicts.accept(project, recordings, required, reason, prune)
    else:
        report = verdicts.judge_recordings(Judge(Store(project)), recordings, required)
    keep_differences(project, report)
    Outputs(json, junit, html, markdown, annotations).finish(project, report)


def _checked(profile: Profile, recording: Recording | None) -> Recording:
    if recording is None:
        return Recording(profile.name, profile.runner, Status.UNAVAILABLE, "there is no recording")
    # A profile with no architecture of its own, such as cuda, takes that of whatever host runs it.
    wrong = not profile.any_arch and machine_named(recording.machine or "") != profile.arch
    if recording.status is Status.RAN and wrong:
        reason = f"its recording is of the machine type {recording.machine}, not {profile.arch}"
        return dataclasses.replace(recording, status=Status.FAILED, reason=reason, runs=())
    return recording
