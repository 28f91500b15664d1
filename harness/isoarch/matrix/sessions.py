"""Running tests on one target, in as many sessions as it takes for each to have a result."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from isoarch.matrix.ledger import Ledger
from isoarch.matrix.transcript import Transcript
from isoarch.matrix.watch import run_session
from isoarch.record.blobs import BlobFile
from isoarch.record.ids import as_argument, file_of
from isoarch.record.secrets import Secrets
from isoarch.record.wire import DEFAULT_TIMEOUT, Mode, SessionSpec
from isoarch.session.observation import FOR_COMMAND
from isoarch.targets.target import Conditions, PreparedTarget, Progress, Unavailable

_ALWAYS = shlex.split(
    "-p isoarch -p xdist --continue-on-collection-errors --quiet --no-summary --tb=short --color=no"
)


@dataclass(frozen=True)
class Request:
    """What to run. Tests are given relative to the project's root."""

    tests: tuple[str, ...] = ()
    keyword: str = ""
    workers: int = 0
    timeout: float = DEFAULT_TIMEOUT
    pytest_args: tuple[str, ...] = ()
    folder: str = ""
    """Set when `pytest_args` is a whole command line, tests included, that was given there."""
    mode: Mode = dataclasses.field(default_factory=Mode)
    no_goldens: bool = False

    @property
    def shown_mode(self) -> Mode:
        """Without any token that the user's shell put into the command."""
        if not (command := self.mode.command):
            return self.mode
        masked = Secrets(os.environ).masked
        words, *builds = (tuple(map(masked, each)) for each in (command.words, *command.builds))
        shown = dataclasses.replace(command, words=words, builds=tuple(builds))
        return dataclasses.replace(self.mode, command=shown)

    @property
    def aliases(self) -> tuple[str, ...]:
        """Each way in which the command's words, or the user's shell, spell the working folder."""
        if not (command := self.mode.command):
            return ()
        here, found = os.getcwd(), {os.getcwd()}
        for word in (os.environ.get("PWD", ""), *command.words, *itertools.chain(*command.builds)):
            starts = [at for at, character in enumerate(word) if character == "/"]
            ends = [end.start() for end in re.finditer(r"[^\w.+-]|$", word)]
            for start in starts:
                for path in (word[start:end] for end in ends if start + 1 < end <= start + 1024):
                    if os.path.isdir(path) and os.path.samefile(path, here):
                        found.add(path)
                        break
        return tuple(sorted(found))

    @property
    def unfiltered(self) -> bool:
        return not (self.tests or self.keyword or self.pytest_args or os.getenv("PYTEST_ADDOPTS"))


def run_tests(
    target: PreparedTarget,
    request: Request,
    blobs: BlobFile,
    progress: Progress,
    only: Sequence[str] | None = None,
    conditions: Conditions = Conditions(),  # noqa: B008
) -> Ledger:
    """Run what `request` selects, or just the tests in `only`, in that order.

    Raises Unavailable, or BadUsage.
    """
    ledger = Ledger(collected=dict.fromkeys(only or ()))
    if request.mode.command:
        # Only the command is varied, and not its build or the session that starts it.
        usual, varied = target.variables({}), target.variables(conditions.env)
        changed = (
            name for name in varied if name in conditions.env or varied[name] != usual.get(name)
        )
        passed_on = {FOR_COMMAND + name: varied[name] for name in changed}
        conditions = dataclasses.replace(
            conditions, env={}, inside={**conditions.inside, **passed_on}
        )
    spec = SessionSpec(
        target.facts,
        _arguments(target, request, only),
        request.timeout,
        None if only is None else tuple(only),
        workers=request.workers,
        folder=request.folder,
        conditions=dict(conditions.inside),
        command=request.mode.command,
        ignored=request.mode.ignored,
        without=target.profile.without,
        own_compiler=target.profile.compiler != "gcc" or bool(target.profile.cflags),
        aliases=request.aliases,
        host_programs=target.project.host_programs,
        profile_variables=tuple(target.profile.env),
        probes=dict(conditions.probes),
    )

    def on_progress(transcript: Transcript) -> None:
        total = len(ledger.collected) or len(transcript.collected)
        done = len(ledger.runs) + len(transcript.runs)
        if command := request.mode.command:
            progress("building and running" if command.builds else "running", None)
        elif total:
            progress(f"{done} of {total} tests", done / total)
        else:
            progress("collecting", None)

    while True:
        spec = dataclasses.replace(spec, done=tuple(ledger.runs))
        try:
            ended = run_session(target, spec, conditions.env, blobs, on_progress)
        except Unavailable as error:
            if not ledger.collected or only is not None:
                raise
            ledger.failure = str(error)
            return ledger
        if not ledger.enter(ended, target, request.timeout) or ledger.complete():
            return ledger


def _arguments(
    target: PreparedTarget, request: Request, only: Sequence[str] | None
) -> tuple[str, ...]:
    tests = request.tests or target.project.tests
    if only is not None:
        tests = tuple(dict.fromkeys(file_of(test) for test in only))
    arguments = [*_ALWAYS, *(["-p", "isoarch.session.asserts"] if request.mode.asserts else [])]
    if request.keyword:
        arguments.append(f"-k={request.keyword}")
    arguments += request.pytest_args
    # These two come after the user's arguments, so that they win.
    arguments.append(f"--rootdir={target.project.root if request.folder else '.'}")
    # We restart a session ourselves: xdist would respawn for ever a worker that can't boot.
    arguments.append("--max-worker-restart=0")
    if not request.folder:
        arguments += map(as_argument, tests)
    return tuple(arguments)
