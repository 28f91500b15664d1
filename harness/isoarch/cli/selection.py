"""From the command line to a project, its tests and its targets."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from isoarch.cli import options
from isoarch.errors import InputError, IsoarchError
from isoarch.project import Project, find_project, words_of
from isoarch.record.assertions import file_in
from isoarch.record.secrets import Secrets
from isoarch.record.wire import Command, Mode
from isoarch.runners.without_python import lacks_python
from isoarch.session.command.selecting import matcher
from isoarch.session.command.suites import runner_of
from isoarch.targets.arches import cpu_targets
from isoarch.targets.profile import Profile, load_profile, profile_names

ALL = "all"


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
    project: Project, named: Sequence[str] | None, also: Iterable[str] = (), *, python: bool = False
) -> tuple[list[Profile], set[str]]:
    """The targets to run, and the names of those that are required. `python` is the work's."""
    names = dict.fromkeys(name.lower() for name in named or (*project.targets, *also))
    profiles: dict[str, Profile] = {}
    spared = set()
    for name in names:
        if name == ALL and ALL not in profile_names(project):
            for profile in (load_profile(project, each) for each in cpu_targets()):
                # With no packages, it may also lack the command's language.
                if limited := lacks_python(profile) and profile.name not in names:
                    spared.add(profile.name)
                    profile = replace(profile, optional=True)
                if not (limited and python):
                    profiles.setdefault(profile.name, profile)
        else:
            profiles.setdefault(name, load_profile(project, name))
    required = {name for name, profile in profiles.items() if named or not profile.optional}
    return [*profiles.values()], required - spared


@dataclass
class Accepting:
    accept: Annotated[
        bool, typer.Option("--accept", help="Write new and changed values as goldens.")
    ] = False
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why a target needs goldens of its own.")
    ] = None
    prune: Annotated[
        bool, typer.Option("--prune", help="With --accept, delete unused goldens.")
    ] = False

    def __post_init__(self) -> None:
        if not self.accept and (self.reason is not None or self.prune):
            raise IsoarchError(f"{'--prune' if self.prune else '--reason'} goes with --accept")
        self.reason = (self.reason or "").strip() or None

    def refuse(self, *, no_goldens: bool) -> None:
        if self.accept and no_goldens:
            raise IsoarchError("--accept stores goldens, so it can't go with --no-goldens")


@dataclass(frozen=True)
class WorkOptions:
    asserts: Annotated[
        bool, typer.Option("--asserts", help="Compare what the tests hand to their assertions.")
    ] = False
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="CMD", help="Compare this command's output. No shell reads it."
        ),
    ] = None
    command: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this command of the settings. May be repeated."),
    ] = None
    output: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Of the files that --run writes, compare only this. May be repeated.",
        ),
    ] = None
    build: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CMD", help="Run first, with the target's cc and c++. May be repeated."
        ),
    ] = None
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHAT",
            help="Leave out a path, stdout or stderr of --run; or a FILE:LINE or a test of "
            "--asserts. May be repeated.",
        ),
    ] = None
    scrub: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REGEX", help="Mask its matches in the text of --run. May be repeated."
        ),
    ] = None
    ignore_hidden: options.IgnoreHidden = False
    margin: options.Margin = None
    rtol: options.Rtol = 0.0
    atol: options.Atol = 0.0


def select_work(
    tests: Sequence[str] | None,
    asked: WorkOptions,
    keyword: str,
    *,
    for_pytest: bool,
    across: bool,
) -> tuple[Project, tuple[str, ...], Mode]:
    """The project, its tests, and where the values come from."""
    run, asserts, ignored = asked.run, asked.asserts, asked.ignore
    if asked.margin is not None and not asserts:
        raise IsoarchError("--margin goes with --asserts. A command takes --rtol and --atol")
    if run is None:
        if asked.rtol or asked.atol:
            raise IsoarchError("--rtol and --atol go with --run. --asserts takes --margin")
        own = {"--output": asked.output, "--build": asked.build, "--scrub": asked.scrub}
        for option, given in (*own.items(), ("--ignore-hidden", asked.ignore_hidden)):
            if given:
                raise IsoarchError(f"{option} goes with --run")
        if ignored and not asserts:
            raise IsoarchError(
                "--ignore goes with --run or --asserts. For pytest's, put it after --"
            )
        project, selected = select_tests(tests or ())
        from_root = tuple(_from_root(project, each) for each in ignored or ())
        return project, selected, Mode(asserts, ignored=from_root, margin=asked.margin)
    runner = runner_of(words("--run", run))
    strays = [test for test in tests or () if not (runner and test.startswith(f"{runner.name}::"))]
    try:
        matcher(keyword if runner else "")
    except ValueError as error:
        raise IsoarchError(f"-k {shlex.quote(keyword)}: {error}") from None
    if strays or asserts or for_pytest or (keyword and not runner):
        raise IsoarchError(
            "--run takes the place of tests, -k and --asserts. "
            "Put the whole command in quotes, as in --run './tool a.txt'."
        )
    project = find_project(Path.cwd())
    command = Command(
        words("--run", run),
        tuple(map(_inside, asked.output or ())),
        tuple(words("--build", build) for build in asked.build or ()),
        f"run::{Secrets(os.environ).masked(shlex.join(words('--run', run)))}",
        tuple(map(_pattern, asked.scrub or ())),
        asked.ignore_hidden,
        across,
        folder="" if Path.cwd() == project.root else os.path.relpath(Path.cwd(), project.root),
    )
    left_out = tuple(map(_ignored_path, ignored or ()))
    mode = Mode(command=command, ignored=left_out, rtol=asked.rtol, atol=asked.atol)
    return project, tuple(tests or ()), mode


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise IsoarchError(f"--scrub {shlex.quote(pattern)}: {error}") from None
    return pattern


def _ignored_path(given: str) -> str:
    """As the command's values name it."""
    if not given:
        raise IsoarchError("--ignore needs a path, stdout or stderr")
    if not os.path.isabs(given):
        return os.path.normpath(given)
    path, home = Path(os.path.realpath(given)), Path.home()
    if path.is_relative_to(Path.cwd()):
        return os.path.relpath(path)
    at_home = len(home.parts) > 1 and path.is_relative_to(home)
    return str("~" / path.relative_to(home) if at_home else path)


def _from_root(project: Project, pattern: str) -> str:
    """A line or a test may be named from the working folder, or from the root as reports do."""
    file = file_in(pattern)
    if not os.path.exists(file):
        return pattern
    return os.path.relpath(file, project.root) + pattern.removeprefix(file)


def words(option: str, command: str) -> tuple[str, ...]:
    try:
        return words_of(command)
    except ValueError as error:
        cause = f": {str(error).lower()} in {command}" if command.strip() else " needs a command"
        raise IsoarchError(option + cause) from None


def _inside(output: str) -> str:
    name = os.path.relpath(output or os.pardir)
    if Path(name).parts[:1] == (os.pardir,):
        raise IsoarchError(
            f'--output "{output}" is outside the working folder. Only that is copied for each run, '
            "so the runs would write over each other."
        )
    return name
