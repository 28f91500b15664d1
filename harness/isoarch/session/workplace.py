"""Where a command runs: a private copy of what it can reach, built first if it has a build."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from isoarch.record import wire
from isoarch.session import build_tools
from isoarch.session.private_copy import make_copy, reached
from isoarch.session.programs import MAX_DETAIL, Fault, run_program
from isoarch.session.target import is_of_the_host


class Workplace:
    def __init__(self, spec: wire.SessionSpec, command: wire.Command, scratch: Path) -> None:
        self._spec, self._command, self.scratch = spec, command, scratch
        self.original = Path.cwd()
        words = [word for each in (command.words, *command.builds) for word in each]
        self._sources = reached(self.original, words)
        self._top = Path(os.path.commonpath(self._sources))
        self.folder = self._copy_of(self.original)
        self.mark = scratch / "ran"
        """It appears when the target's compiler starts, or a program under its emulator."""

    def prepare(self, on_step: Callable[[], None]) -> None:
        """A build that can be kept is made by the first session that needs it."""
        if self._command.builds and self._spec.built:
            kept = Workplace(self._spec, self._command, Path(self._spec.built))
            if not (kept.scratch / "whole").exists():
                shutil.rmtree(kept.scratch / "copy", ignore_errors=True)
                kept._build(on_step)
                (kept.scratch / "whole").touch()
            make_copy(kept._copy_of(self._top), self._copy_of(self._top))
        elif self._command.builds:
            self._build(on_step)
        else:
            self._copy(to_build=False)

    def variables(self) -> dict[str, str]:
        env = build_tools.variables(self._spec.target, self.scratch / "tools")
        return env | {"PWD": str(self.folder), build_tools.RAN: str(self.mark)}

    def translated(self, words: Sequence[str]) -> list[str]:
        """A path into the working folder leads into the copy."""
        inside = re.compile(rf"(?<![\w./]){re.escape(str(self.original))}(?=/|$)")
        return [inside.sub(lambda _: str(self.folder), word) for word in words]

    def disable_the_hosts_programs(self) -> list[str]:
        """A script on an emulated target could start them, and nothing would tell."""
        files = (
            Path(at, name) for at, _, names in os.walk(self.scratch / "copy") for name in names
        )
        found = [
            f for f in files if not f.is_symlink() and is_of_the_host(self._spec.target, str(f))
        ]
        for path in found:
            path.chmod(path.stat().st_mode & ~0o111)
        return [os.path.relpath(path, self.folder) for path in found]

    def _copy_of(self, path: Path) -> Path:
        return self.scratch / "copy" / (self._top.name or "root") / path.relative_to(self._top)

    def _copy(self, *, to_build: bool) -> None:
        for source in self._sources:
            make_copy(source, self._copy_of(source), to_build=to_build)
        self.folder.mkdir(parents=True, exist_ok=True)

    def _build(self, on_step: Callable[[], None]) -> None:
        self._copy(to_build=True)
        env = self.variables()
        for words in self._command.builds:
            try:
                done = run_program(self.translated(words), env, self.folder, self._spec.timeout)
            except Fault as fault:
                raise Fault(
                    f"the build failed: {fault.message}", fault.detail, fault.outcome
                ) from None
            if done.status:
                printed = done.output[-MAX_DETAIL:].decode(errors="replace") + done.errors
                raise Fault(f"the build failed: {done.how(words)}", printed)
            on_step()
        if self._spec.own_compiler and not self.mark.exists():
            raise Fault(
                f"the build never called cc or c++, so {self._spec.target.name}'s compiler and "
                "flags played no part. Have it use $CC and $CXX, as in make CC=cc."
            )
        self.mark.unlink(missing_ok=True)
