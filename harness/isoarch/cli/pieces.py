"""The pieces of work that a command line and the settings ask for, and which have goldens."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from isoarch.cli import options
from isoarch.cli.selection import WorkOptions, select_tests, select_work, words
from isoarch.errors import IsoarchError
from isoarch.judge.results import Report
from isoarch.project import CommandSettings, Project, find_project, words_of
from isoarch.record.wire import Mode
from isoarch.session.command.suites import TEST_RUNNERS, runner_of
from isoarch.store import names
from isoarch.store.goldens import Store
from isoarch.wording import did_you_mean, listed, plain
from isoarch.work import Request, work_of

_OF_ONE_PIECE = ("build", "output", "scrub", "ignore", "ignore_hidden")


@dataclass(frozen=True)
class Piece:
    """The test suite, or one command."""

    top: Project
    """The user's project. A command may run in a folder below it."""
    request: Request
    scrubs_are_set: bool = False
    """The settings list its scrubs, which override those stored with its goldens."""

    @property
    def project(self) -> Project:
        return work_of(self.request.mode).within(self.top)

    def in_its_folder(self) -> contextlib.AbstractContextManager[object]:
        own = self.request.mode.command
        return contextlib.chdir(self.project.root) if own else contextlib.nullcontext()


def select_pieces(
    context: typer.Context, request: Request, asked: WorkOptions, *, across: bool
) -> list[Piece]:
    """`request` has the command line's tests and options. Those given there win over the settings.

    The settings' tolerances are for differences `across` targets, and not for those between runs.
    """
    given = options.given(context)
    request = replace(request, pytest_args=context.meta[options.PYTEST_ARGS])
    of_runners = tuple(f"{runner.name}::" for runner in TEST_RUNNERS)
    files = [test for test in request.tests if not test.startswith(of_runners)]
    top = select_tests(files)[0] if asked.run is None else find_project(Path.cwd())
    suite, commands = _chosen(top, request, asked, bool(files or request.pytest_args))
    if suite + len(commands) > 1 and (own := given.intersection(_OF_ONE_PIECE)):
        raise IsoarchError(
            f"--{min(own).replace('_', '-')} is for one piece of work, and the settings have "
            "several. Choose one with --asserts or --command NAME."
        )
    tolerant = top if across else replace(top, margin=None, rtol=None, atol=None)
    pieces = []
    if suite:
        asserts = asked.asserts or top.asserts
        own_options = replace(asked, rtol=0.0, atol=0.0) if commands else asked
        margin = tolerant.margin if asserts and asked.margin is None else asked.margin
        piece = _piece(request, replace(own_options, asserts=asserts, margin=margin), across)
        ignored = (*(top.ignore if asserts else ()), *piece.request.mode.ignored)
        piece = _changed(piece, ignored=tuple(dict.fromkeys(ignored)))
        pieces.append(_timed(piece, None if "timeout" in given else top.timeout))
    for command in commands:
        own_options = replace(asked, asserts=False, margin=None) if suite else asked
        command = command if across else replace(command, rtol=None, atol=None)
        pieces.append(_of_command(tolerant, command, request, own_options, given, across))
    return pieces


def _chosen(
    top: Project, request: Request, asked: WorkOptions, for_pytest: bool
) -> tuple[bool, list[CommandSettings]]:
    """Whether the suite runs, and which commands do."""
    if asked.run is not None:
        if asked.command:
            raise IsoarchError("--run gives a command, and --command names one. Use one of them.")
        wanted, at_root = words("--run", asked.run), Path.cwd() == top.root
        same = [each for each in top.commands if at_root and words_of(each.run) == wanted]
        if len(same) > 1:
            choice = listed([shlex.quote(each.name) for each in same if each.name])
            raise IsoarchError(f"several commands run that. Choose with --command: {choice}")
        return False, same or [CommandSettings(asked.run)]
    if asked.command:
        return asked.asserts, [_named(top, name) for name in dict.fromkeys(asked.command)]
    if asked.asserts or for_pytest or not top.commands:
        return True, []
    fixtures = not all(map(names.is_shelf, Store(top).folders()))
    suite = top.asserts or bool(top.tests) or fixtures
    if not (request.tests or request.keyword):
        return suite, list(top.commands)
    if suite and not request.tests:
        return True, []
    kinds = {test.partition("::")[0] for test in request.tests}
    runners = [
        each
        for each in top.commands
        if (runner := runner_of(words_of(each.run))) and kinds <= {runner.name}
    ]
    if not runners:
        raise IsoarchError("no command in the settings has such tests. To choose one: --command")
    return False, runners


def unrecorded(top: Project, modes: Sequence[Mode]) -> list[Mode]:
    """The rest of the settings' work, if some of it is among `modes`."""

    def key(mode: Mode) -> str | None:
        return work_of(mode).shelf if mode.command else None

    request, asked = Request(), WorkOptions()
    suite, commands = _chosen(top, request, asked, for_pytest=False)
    wanted = [Mode(asserts=top.asserts)] if suite else []
    wanted += [_of_command(top, c, request, asked, (), across=True).request.mode for c in commands]
    recorded = set(map(key, modes))
    missing = [mode for mode in wanted if key(mode) not in recorded]
    return missing if len(missing) < len(wanted) else []


def _named(top: Project, name: str) -> CommandSettings:
    known = {each.name.lower(): each for each in top.commands if each.name}
    if name.lower() not in known:
        hint = did_you_mean(name, known) if known else "They name none."
        raise IsoarchError(f'the settings have no command "{plain(name)}". {hint}')
    return known[name.lower()]


def _of_command(
    top: Project,
    command: CommandSettings,
    request: Request,
    asked: WorkOptions,
    given: Collection[str],
    across: bool,
) -> Piece:
    is_set = asked.run is None or settings_of(top, words_of(command.run)) is not None
    rtol, atol = tolerances(top, command)
    merged = replace(
        asked,
        run=command.run,
        build=asked.build or list(command.build),
        output=asked.output or list(command.output),
        ignore=list(dict.fromkeys([*command.ignore, *(asked.ignore or ())])),
        scrub=list(dict.fromkeys([*(command.scrub or ()), *(asked.scrub or ())])),
        ignore_hidden=asked.ignore_hidden or command.ignore_hidden,
        rtol=asked.rtol if "rtol" in given else rtol,
        atol=asked.atol if "atol" in given else atol,
    )
    with contextlib.chdir(top.root if asked.run is None else Path.cwd()):
        piece = _piece(request, merged, across)
    own = piece.request.mode.command
    assert own
    own = replace(
        own,
        name=command.name,
        test=f"run::{command.name}" if command.name else own.test,
        as_set=is_set and not own.folder and not {*given} & {*_OF_ONE_PIECE},
    )
    piece = replace(_changed(piece, command=own), scrubs_are_set=command.scrub is not None)
    return _timed(piece, None if "timeout" in given else command.timeout or top.timeout)


def tolerances(top: Project, command: CommandSettings | None) -> tuple[float, float]:
    """Its `rtol` and `atol`, or else the project's."""
    rtol = top.rtol if command is None or command.rtol is None else command.rtol
    atol = top.atol if command is None or command.atol is None else command.atol
    return rtol or 0.0, atol or 0.0


def settings_of(top: Project, run: Sequence[str], name: str = "") -> CommandSettings | None:
    fitting = (c for c in top.commands if (c.name == name if name else words_of(c.run) == run))
    return next(fitting, None)


def _piece(request: Request, asked: WorkOptions, across: bool) -> Piece:
    top, tests, mode = select_work(
        request.tests, asked, request.keyword, for_pytest=bool(request.pytest_args), across=across
    )
    return Piece(top, replace(request, tests=tests, mode=mode))


def _changed(piece: Piece, **fields: object) -> Piece:
    mode = replace(piece.request.mode, **fields)  # type: ignore[arg-type]
    return replace(piece, request=replace(piece.request, mode=mode))


def _timed(piece: Piece, timeout: float | None) -> Piece:
    return replace(piece, request=replace(piece.request, timeout=timeout or piece.request.timeout))


def has_goldens(top: Project, mode: Mode) -> bool:
    """Once some of the settings' work has goldens, the rest is `new` until it has them too."""
    shelf, folders = work_of(mode).shelf, Store(top).folders()
    if not shelf or shelf in folders:
        return True
    command = mode.command
    if not ((command.name or command.as_set) if command else top.asserts):
        return False
    signs = [names.NAMED, *([names.ASSERTIONS] if top.asserts else [])]
    signs += [names.UNNAMED] if not all(each.name for each in top.commands) else []
    # A run with `--asserts` also checks the values of the `golden` fixture.
    return any(f.startswith(tuple(signs)) or not (command or names.is_shelf(f)) for f in folders)


def with_goldens(piece: Piece, *, accept: bool) -> Piece:
    """Set it to be judged against its goldens, if it has any, with their stored scrubs."""
    mode = piece.request.mode
    if not (accept or has_goldens(piece.top, mode)):
        return replace(piece, request=replace(piece.request, no_goldens=True))
    piece = _changed(piece, has_goldens=bool(work_of(mode).shelf))
    command = mode.command
    if not command or piece.request.no_goldens or piece.scrubs_are_set:
        return piece
    if accept and command.scrubs:
        return piece
    kept = Store(piece.project).scrubs()
    for scrub in (each for each in kept if each not in command.scrubs):
        print(f"As its goldens were made: --scrub {plain(shlex.quote(scrub))}", file=sys.stderr)
    scrubs = tuple(dict.fromkeys([*kept, *command.scrubs]))
    return _changed(piece, command=replace(command, scrubs=scrubs))


def with_other_shelves(
    top: Project, reports: Sequence[Report], modes: Sequence[Mode]
) -> list[Report]:
    """After a run of all the settings' work: list the goldens of work that was not among it."""
    ran = {work_of(mode).shelf for mode in modes}
    others = [
        at for name, at in Store(top).folders().items() if names.is_shelf(name) and name not in ran
    ]
    return [*reports[:-1], *(replace(last, kept=(*last.kept, *others)) for last in reports[-1:])]
