"""One command, perhaps with a build, whose values are all that it prints and writes."""

from __future__ import annotations

import glob
import itertools
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from isoarch.copying import spellings
from isoarch.project import Project
from isoarch.record.variation import Observed, Variation
from isoarch.record.wire import PLACE, Command, Mode, SessionSpec
from isoarch.store.names import command_shelf
from isoarch.work.base import Request, Work

if TYPE_CHECKING:
    from isoarch.targets.target import Conditions, PreparedTarget


class OneCommand(Work):
    session = "isoarch.session.command.job:run_command"
    failure_is_an_answer = True

    @staticmethod
    def serves(mode: Mode) -> bool:
        return mode.command is not None

    @property
    def _command(self) -> Command:
        assert self.mode.command
        return self.mode.command

    @property
    def heading(self) -> str:
        return self._command.test.partition("::")[2]

    @property
    def shelf(self) -> str:
        command = self._command
        where = f" in {command.folder}" if command.folder and not command.name else ""
        return command_shelf(self.heading + where, named=bool(command.name))

    def within(self, project: Project) -> Project:
        """Its root is the folder that the command runs in, with the profiles of the one around."""
        command, here = self._command, (project.root / self._command.folder).resolve()
        inside = command.folder and here.is_dir() and here.is_relative_to(project.root.resolve())
        here = here if inside else project.root
        golden, profiles, *include = (
            os.path.relpath(project.root / name, here)
            for name in (project.golden, project.profiles, *project.include)
        )
        paths = (here / word for each in (command.words, *command.builds) for word in each)
        named = (os.path.relpath(path, here) for path in paths if os.path.isfile(path))
        include += [glob.escape(name) for name in named if not name.startswith(os.pardir)]
        return Project(
            here,
            project.targets,
            golden,
            profiles,
            include=tuple(include),
            host_programs=project.host_programs,
            shelf=self.shelf,
            runs_python=re.search(r"python|pytest|\.py$", command.words[0]) is not None,
        )

    def start(
        self, spec: SessionSpec, request: Request, target: PreparedTarget, conditions: Conditions
    ) -> tuple[SessionSpec, Conditions]:
        spec = replace(spec, command=self._command, aliases=self._aliases())
        goldens = os.path.normpath(target.project.root / target.project.golden)
        spec = replace(spec, builds=target.kept_builds(), reports=(*request.reports, goldens))
        if spec.variation or conditions.env:
            # Only the command is varied, and not its build or the session that starts it.
            usual, varied = target.variables({}), target.variables(conditions.env)
            changed = {name: varied[name] for name in varied if varied[name] != usual.get(name)}
            spec = replace(spec, variation=replace(spec.variation or Variation(), env=changed))
        # It moves its own copy, and takes one machine.
        return spec, replace(conditions, env={PLACE: target.scratch()}, moved=False, ordered=True)

    def selecting(self, test: str) -> list[str]:
        command = self._command
        if command.as_set and command.name:
            return ["--command", command.name, *self._options()]
        words = [word for build in command.builds for word in ("--build", shlex.join(build))]
        words += (
            ["--command", command.name] if command.name else ["--run", shlex.join(command.words)]
        )
        words += self._options()
        words += ["--ignore-hidden"] if command.ignore_hidden else []
        words += [f"--scrub={pattern}" for pattern in command.scrubs]
        return words + [word for output in command.outputs for word in ("--output", output)]

    def title(self, test: str, name: str | None) -> str:
        return name or test.partition("::")[2]

    def file_of(self, test: str) -> None:
        return None

    def progress(self, done: int, total: int) -> tuple[str, None]:
        return "building and running" if self._command.builds else "running", None

    def compiles(self, test: str, observed: Observed) -> bool:
        return bool(self._command.builds)

    def _aliases(self) -> tuple[str, ...]:
        """Each way in which the command's words, or the user's shell, spell the working folder."""
        words = itertools.chain(
            [os.environ.get("PWD", "")], self._command.words, *self._command.builds
        )
        return tuple(sorted({os.getcwd(), *spellings(Path.cwd(), "\n".join(words))}))
