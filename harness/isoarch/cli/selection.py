"""From the command line to a project, its tests and its targets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from isoarch.errors import InputError, IsoarchError
from isoarch.project import Project, find_project
from isoarch.targets.profile import Profile, load_profile


def select_tests(given: Sequence[str]) -> tuple[Project, tuple[str, ...]]:
    """The project that the tests are in, and the tests relative to its root."""
    here = Path.cwd()
    pairs = []
    for test in given:
        file, separator, rest = test.partition("::")
        if not os.path.exists(file):
            raise InputError("no such file or folder", file)
        pairs.append((Path(os.path.abspath(file)), separator + rest))
    start = Path(os.path.commonpath([path for path, _ in pairs] or [here]))
    start = start if start.is_dir() else start.parent
    project = find_project(start, here if start.is_relative_to(here) else None)
    tests = tuple(f"{path.relative_to(project.root)}{rest}" for path, rest in pairs)
    # Naming the project's own root is no filter.
    return project, () if tests == (".",) else tests


def select_profiles(
    project: Project, named: Sequence[str] | None, also: Iterable[str] = ()
) -> tuple[list[Profile], set[str]]:
    """The targets to run, and the names of those that are required."""
    names = dict.fromkeys(name.lower() for name in named or (*project.targets, *also))
    profiles = [load_profile(project, name) for name in names]
    return profiles, {profile.name for profile in profiles if named or not profile.optional}


def checked_reason(accept: bool, reason: str | None, prune: bool) -> str | None:
    if not accept and (reason is not None or prune):
        raise IsoarchError(f"{'--prune' if prune else '--reason'} goes with --accept")
    return (reason or "").strip() or None
