"""Where a command runs: a private copy of what it can reach, built first if it has a build."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from isoarch.copying import (
    Plan,
    copy_tree,
    detach_from_git,
    reached,
    remove_tree,
    spellings,
)
from isoarch.record import wire
from isoarch.record.recording import Unexamined, UnexaminedKind
from isoarch.session import build_tools, followed
from isoarch.session.command.cover import covering
from isoarch.session.command.programs import MAX_DETAIL, Fault, Finished, run_program

_SCRIPT_BYTES = 1 << 16
"""A larger text is not searched for other spellings of the working folder."""
_PATH_START, _PATH_END = r"(?:(?<![\w./+-])|(?<=://))", r"(?![\w.+-])"


@dataclass
class _Prepared:
    """What a later session must know of a build that it finds made."""

    environments: list[tuple[Path, Path]] = field(default_factory=list)
    covered: bool = False
    strangers: list[Unexamined] = field(default_factory=list)
    """The host's programs that the build ran."""
    left_over: list[Unexamined] = field(default_factory=list)


class Workplace:
    """All the sessions of a target have it in one place, so a run sees its build's paths."""

    def __init__(self, spec: wire.SessionSpec, command: wire.Command, place: Path) -> None:
        self._spec, self._command, self.place = spec, command, place
        self.scratch, self._kept = place / "run", place / "built"
        self.original = Path.cwd()
        words = [word for each in (command.words, *command.builds) for word in each]
        self._sources = reached(self.original, words)
        self._top = Path(os.path.commonpath(self._sources))
        self.area = self.scratch / "here"
        """It holds the copy and the command's TMPDIR, and nothing of ours."""
        self.prepared = _Prepared()
        self._cover: list[str] = []
        self._names = {str(source): source for source in self._sources}
        self._names |= dict.fromkeys(spec.aliases, self.original)
        self.accounts = followed.Accounts(spec, (*self._sources, place), self.original_of)

    @property
    def folder(self) -> Path:
        return self.copy_of(self.original)

    @property
    def temporary(self) -> Path:
        return self.area / "tmp"

    def copy_of(self, path: Path) -> Path:
        return self.area / "copy" / (self._top.name or "root") / path.relative_to(self._top)

    def original_of(self, path: str) -> str:
        top = self.copy_of(self._top)
        inside = Path(path).is_relative_to(top)
        return str(self._top / Path(path).relative_to(top)) if inside else path

    def is_private(self, path: Path) -> bool:
        """Whether a command that wrote there wrote to our own folder."""
        covered = self._sources if self.prepared.covered else []
        return any(map(path.is_relative_to, (self.place, *covered)))

    def is_the_projects(self, path: Path) -> bool:
        installed = any(path.is_relative_to(folder) for folder, _ in self.prepared.environments)
        return any(map(path.is_relative_to, self._sources)) and not installed

    def as_seen(self, path: Path) -> Path:
        """Where to look at a file of the copy from outside, where nothing is mounted."""
        shown = any(path.is_relative_to(place) for _, place in self.prepared.environments)
        return Path(self.original_of(str(path))) if shown and not path.exists() else path

    def prepare(self, on_step: Callable[[], None]) -> None:
        """The build is made by the first session, and kept for the others."""
        self.clear()
        record = self._kept / "prepared"
        if record.exists():
            copy_tree(self._kept / "here", self._made(self.area))
            self.prepared = pickle.loads(record.read_bytes())
            self._cover = self._covering() if self.prepared.covered else []
        else:
            self._copy()
            if self._command.builds:
                self._build(on_step)
                remove_tree(self._kept)
                copy_tree(self.area, self._made(self._kept / "here"))
                record.write_bytes(pickle.dumps(self.prepared))
        if self._spec.variation and self._spec.variation.moved:
            # The paths that the build has written down still lead to it.
            usual, self.area = self.area, self._made(self.scratch / "moved") / "elsewhere"
            usual.rename(self.area)
            usual.symlink_to(self.area)
            moved = [(e, self.area / p.relative_to(usual)) for e, p in self.prepared.environments]
            self.prepared = replace(self.prepared, environments=moved)
            self._cover = self._covering() if self.prepared.covered else []
        if self.prepared.covered and not self._cover:
            raise Fault("its copy could not be mounted again")

    def clear(self) -> None:
        remove_tree(self.scratch)

    def variables(self) -> dict[str, str]:
        env = build_tools.variables(self._spec.target, self.scratch / "tools")
        if not self.prepared.covered:
            own = (name for name in env if not name.startswith(("ISOARCH_", "QEMU_", "LD_PRE")))
            env |= {name: self._translated(env[name]) for name in own}
        facts = self._spec.target
        places = (self.place, *self._sources, *([facts.sysroot] if facts.sysroot else []))
        return env | {
            "PWD": str(self.folder),
            "TMPDIR": str(self.temporary),
            build_tools.COMPILED: str(self.scratch / "compiled"),
            followed.LOG: str(self._made(self.scratch / "log")),
            followed.INSIDE: f"{self.place}/",
            followed.TARGETS_PLACES: "".join(f"{place}/\n" for place in places),
        }

    def translated(self, words: Sequence[str]) -> list[str]:
        """A path into the working folder leads into the copy."""
        return list(map(self._translated, words))

    def run(
        self, words: Sequence[str], env: dict[str, str]
    ) -> tuple[Finished, list[followed.Entry]]:
        """One step, with what it started and wrote."""
        if self._spec.target.follower:
            # A shell starts it, so that it is followed like any other. Nothing before that is.
            env = dict(env)
            late = [f"{name}={env.pop(name)}" for name in ("LD_PRELOAD", followed.LOG)]
            words = ["env", *late, "/bin/sh", "-c", 'exec "$@"', "sh", *words]
        done = run_program([*self._cover, *words], env, self.folder, self._spec.timeout)
        return done, followed.read_log(self.scratch / "log")

    def called_the_compiler(self) -> bool:
        return (self.scratch / "compiled").exists()

    def _translated(self, text: str) -> str:
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        # An option may have its path joined to it, as in -o/project/out.
        return re.sub(
            rf"{_PATH_START}(-[\w-]*)?({names}){_PATH_END}",
            lambda found: f"{found[1] or ''}{self.copy_of(self._names[found[2]])}",
            text,
        )

    def _relocated(self, text: bytes) -> bytes:
        if len(text) <= _SCRIPT_BYTES:
            self._names |= dict.fromkeys(spellings(self.original, os.fsdecode(text)), self.original)
        if not any(os.fsencode(name) in text for name in self._names):
            return text
        return os.fsencode(self._translated(os.fsdecode(text)))

    def _covering(self) -> list[str]:
        environments = self.prepared.environments
        copies = [(source, self.copy_of(source)) for source in self._sources]
        copies += [p for p in environments if not any(map(p[0].is_relative_to, self._sources))]
        if any(map(self.place.is_relative_to, self._sources)):
            return []
        return covering(copies, environments, self.scratch / "mounts")

    def _copy(self) -> None:
        plan, to_build = Plan(), bool(self._command.builds)
        for source in self._sources:
            plan.add(source, self.copy_of(source), to_build=to_build)
        plan.carry_out()
        for path in plan.age_what_was_built(self.original) if to_build else ():
            name, why = os.path.relpath(path, self.original), "an earlier build may have left it"
            self.prepared.left_over.append(Unexamined(UnexaminedKind.FILE, name, why, True))
        self._made(self.folder), self._made(self.temporary)
        self.prepared.environments = plan.environments
        self._cover = self._covering()
        self.prepared.covered = bool(self._cover)
        if not self._cover:
            plan.stand_alone(self._relocated)
        detach_from_git(plan, self.area, self.area / "git")

    def _build(self, on_step: Callable[[], None]) -> None:
        env = self.variables()
        for words in self._command.builds:
            try:
                done, log = self.run(self.translated(words), env)
            except Fault as fault:
                raise Fault(
                    f"the build failed: {fault.message}", fault.detail, fault.outcome
                ) from None
            if done.status:
                printed = (done.output[-MAX_DETAIL:] + done.errors).decode(errors="replace")
                raise Fault(f"the build failed: {done.how(words)}", printed)
            strangers = self.accounts.strangers(log, followed.BUILD)
            self.prepared.strangers += (replace(each, left_out=True) for each in strangers)
            on_step()
        if self._spec.own_compiler and not self.called_the_compiler():
            raise Fault(
                f"the build never called cc or c++, so {self._spec.target.name}'s compiler and "
                "flags played no part. Have it use $CC and $CXX, as in make CC=cc."
            )
        (self.scratch / "compiled").unlink(missing_ok=True)

    def _made(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        return folder
