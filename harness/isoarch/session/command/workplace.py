"""Where a command runs: a private copy of what it can reach, built first if it has a build."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from isoarch.copying import (
    GENERATED,
    PATH_END,
    PATH_START,
    STALE,
    Plan,
    copy_tree,
    detach_from_git,
    reached,
    remove_tree,
    spellings,
    stamps,
)
from isoarch.record import environment, wire
from isoarch.record.recording import Outcome, Unexamined, UnexaminedKind
from isoarch.session import build_tools, followed
from isoarch.session.command import build_folders
from isoarch.session.command.cover import covering
from isoarch.session.command.inputs import READS, inputs_of, mark
from isoarch.session.command.kept_builds import KeptBuild, digest
from isoarch.session.command.programs import (
    MAX_DETAIL,
    Fault,
    Finished,
    MissingLanguage,
    run_program,
)
from isoarch.session.ready_made import now, products_among

_SCRIPT_BYTES = 1 << 16
"""A larger text is not searched for other spellings of the working folder."""
_PASSING = {"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "TMUX", "TMUX_PANE"}
_PASSING |= {"SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_AUTH_SOCK", "TERM_SESSION_ID"}
_PASSING |= {"ISOARCH_OWNER"}
"""Variables that differ from one terminal to the next. Any other change forces a new build."""


@dataclass
class _Prepared:
    """What later sessions need to know about the first one's build."""

    environments: list[tuple[Path, Path]] = field(default_factory=list)
    builds: list[Path] = field(default_factory=list)
    """The user's own build folders, which the copy lacks."""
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
        self._seen: list[followed.Entry] = []
        self._names = {str(source): source for source in self._sources}
        self._names |= dict.fromkeys(spec.aliases, self.original)
        self._cargos = build_folders.cargos(self.original) if self._may_call_cargo(words) else {}
        named = (
            p for each in (command.words, *command.builds) for p in build_folders.named_by(each)
        )
        found = sorted({Path(path) for path in (*self._cargos.values(), *named)})
        self._outside = [path for path in found if self._is_apart(path)]
        """Build folders of the user's. An empty one of the run's own stands for each."""
        self._names |= {str(path): path for path in self._outside}
        self.accounts = followed.Accounts(
            spec,
            (*self._sources, place),
            self.original_of,
            self.is_private,
            now(),
            self._linked_from,
        )

    @property
    def folder(self) -> Path:
        return self.copy_of(self.original)

    @property
    def temporary(self) -> Path:
        return self.area / "tmp"

    def copy_of(self, path: Path) -> Path:
        if path in self._outside:
            return self.area / "outside" / path.relative_to("/")
        return self.area / "copy" / (self._top.name or "root") / path.relative_to(self._top)

    def original_of(self, path: str) -> str:
        top = self.copy_of(self._top)
        inside = Path(path).is_relative_to(top)
        return str(self._top / Path(path).relative_to(top)) if inside else path

    def _linked_from(self, path: str) -> str:
        """A link that leads out of the project is copied as a file. Give what it led to."""
        original = Path(self.original_of(path))
        if not self.is_the_projects(original) or (real := original.resolve()) == original:
            return path
        return str(real) if self.is_as_copied(original) else path

    def is_as_copied(self, original: Path) -> bool:
        """Whether the copy has this file of the user's, and nothing has written it since."""
        with contextlib.suppress(OSError):
            times = (STALE * 10**9, GENERATED * 10**9, original.stat().st_mtime_ns)
            return self.copy_of(original).stat().st_mtime_ns in times
        return False

    def named_folders(self) -> list[Path]:
        """The working folder, and the folders of the project that a step's words name."""
        words = (word for each in (self._command.words, *self._command.builds) for word in each)
        paths = (Path(os.path.normpath(self.original / word)) for word in (".", *words))
        return [path for path in paths if os.path.isdir(path) and self.is_the_projects(path)]

    def is_private(self, path: Path) -> bool:
        """Whether a command that wrote there wrote to our own folder."""
        return any(map(path.is_relative_to, self._private()))

    def _private(self) -> list[Path]:
        covered = [*self._sources, *self._hidden()] if self.prepared.covered else []
        return [self.place, *covered]

    def _hidden(self) -> list[Path]:
        """The build folders that there is something to mount over."""
        return [path for path in self._outside if path.is_dir()]

    def _is_apart(self, path: Path) -> bool:
        real, ours = path.resolve(), (*self._sources, self.place)
        return not any(real.is_relative_to(each) or each.is_relative_to(real) for each in ours)

    def _may_call_cargo(self, words: Sequence[str]) -> bool:
        """With no build, a program that is named by its path may be one that the user built."""
        if not self._command.builds and os.path.isabs(words[0]) and "cargo" not in words[0]:
            return False
        is_given = any("cargo" in each.scripts for each in self._spec.target.toolchains)
        return is_given or (self.original / "Cargo.toml").exists()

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
        self.area, self.prepared = self.scratch / "here", _Prepared()
        record = self._kept / "prepared"
        if record.exists():
            copy_tree(self._kept / "here", self._made(self.area))
            self.prepared = pickle.loads(record.read_bytes())
            self._cover = self._covering() if self.prepared.covered else []
        else:
            sources = self._copy()
            if self._command.builds:
                self._build_once(sources, on_step)
                remove_tree(self._kept)
                copy_tree(self.area, self._made(self._kept / "here"))
                record.write_bytes(pickle.dumps(self.prepared))
        if self._spec.against and self._command.builds:
            self.accounts.products.update(products_among(filter(self._is_made, stamps(self.area))))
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

    def _is_made(self, path: Path) -> bool:
        """Whether the build made it. Compiled files that were there before have an old time."""
        installed = any(path.is_relative_to(place) for _, place in self.prepared.environments)
        return not installed and path.lstat().st_mtime_ns > GENERATED * 10**9

    def rebuild(self, stale: list[str], env: dict[str, str], on_step: Callable[[], None]) -> None:
        """The build's own tool then compiles only those files. The kept build stays as it was."""
        # They were seen in another build's place.
        inside = f"/{self.area.relative_to(self.place)}/"
        for name in self.translated(stale):
            path = (
                self.area / name.partition(inside)[2] if inside in name else Path(name)
            ).resolve()
            if path.is_relative_to(self.area) and path.is_file():
                path.touch()
        self._build(self.variables() | env, on_step)

    def clear(self) -> None:
        remove_tree(self.scratch)

    def variables(self) -> dict[str, str]:
        env = build_tools.variables(self._spec.target, self.scratch / "tools")
        env |= {name: path for name, path in self._cargos.items() if Path(path) in self._outside}
        names = map(str, self._outside) if self.prepared.covered else self._names
        own = [name for name in env if not name.startswith(("ISOARCH_", "QEMU_", "LD_PRE"))]
        if moved := list(names):
            env |= {name: self._translated(env[name], moved) for name in own}
        env |= {followed.LIBRARIES: "1"} if self._spec.against else {}
        facts = self._spec.target
        places = (self.place, *self._sources, *([facts.sysroot] if facts.sysroot else []))
        return env | {
            "PWD": str(self.folder),
            "ISOARCH_FOLDER": str(self.folder),
            "TMPDIR": str(self.temporary),
            build_tools.COMPILED: str(self.scratch / "compiled"),
            followed.LOG: str(self._made(self.scratch / "log")),
            followed.BUILD_LOG: str(self._made(self.scratch / "build-log")),
            wire.PRIVATE: "".join(f"{place.resolve()}/\n" for place in self._private()),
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
        # An image may have nothing but Python.
        if self._spec.target.follower and shutil.which("env") and os.path.exists("/bin/sh"):
            # A shell starts it, so that it is followed like any other. Nothing before that is.
            env = dict(env)
            late = [f"{name}={env.pop(name)}" for name in ("LD_PRELOAD", followed.LOG)]
            words = ["env", *late, "/bin/sh", "-c", 'exec "$@"', "sh", *words]
        done = run_program([*self._cover, *words], env, self.folder, self._spec.timeout)
        log, built = (followed.read_log(self.scratch / name) for name in ("log", "build-log"))
        self._seen += (*log, *built)
        self.prepared.strangers += self.accounts.strangers(built, followed.BUILD)
        names = [entry.name for entry in log if entry.is_a_program]
        if done.status and (
            why := build_tools.lack(self._spec.target, self.scratch / "tools", names)
        ):
            raise MissingLanguage(why, outcome=Outcome.NOT_RUN)
        return done, log

    def called_the_compiler(self) -> bool:
        return (self.scratch / "compiled").exists()

    def _translated(self, text: str, only: Sequence[str] = ()) -> str:
        names = "|".join(map(re.escape, sorted(only or self._names, key=len, reverse=True)))
        # An option may have its path joined to it, as in -o/project/out.
        return re.sub(
            rf"{PATH_START}(-[\w-]*)?({names}){PATH_END}",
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
        copies = [(source, self.copy_of(source)) for source in (*self._sources, *self._hidden())]
        copies += [p for p in environments if not any(map(p[0].is_relative_to, self._sources))]
        if any(map(self.place.is_relative_to, self._sources)):
            return []
        return covering(copies, environments, self.scratch / "mounts")

    def _copy(self) -> str:
        """Returns a digest that changes with any file that was copied."""
        builds, spec = self._command.builds, self._spec
        is_the_host = not (spec.target.emulated or spec.own_compiler)
        plan, to_build = (
            Plan(build_markers=build_folders.markers(builds, is_the_host)),
            bool(builds),
        )
        for source in self._sources:
            plan.add(source, self.copy_of(source))
        own = [path for path, _ in plan.files if not self._is_a_report(path)]
        folders = [path for path, _ in plan.folders if not self._is_a_report(path)]
        marks = sorted((path, mark(path)) for path in own if to_build)
        plan.carry_out()
        for path in plan.age_what_was_built(self.original) if to_build else ():
            name, why = os.path.relpath(path, self.original), "an earlier build may have left it"
            self.prepared.left_over.append(Unexamined(UnexaminedKind.FILE, name, why, True))
        for folder in (self.folder, self.temporary, *map(self.copy_of, self._outside)):
            self._made(folder)
        self.prepared.environments, self.prepared.builds = plan.environments, plan.builds
        self._cover = self._covering()
        self.prepared.covered = bool(self._cover)
        if not self._cover:
            plan.stand_alone(self._relocated)
        detach_from_git(plan, self.area, self.area / "git")
        return digest(marks, sorted(folders), sorted(plan.links), sorted(plan.environments))

    def _is_a_report(self, path: Path) -> bool:
        reports = (Path(report) for report in self._spec.reports)
        return any(path.is_relative_to(r) and not self.original.is_relative_to(r) for r in reports)

    def _build_once(self, sources: str, on_step: Callable[[], None]) -> None:
        """Take the build of an earlier run, if nothing that went into it has changed."""
        env, spec = self.variables(), self._spec
        if not (spec.builds and spec.target.follower):
            return self._build(env, on_step)
        settings = sorted((name, env[name]) for name in env if name not in _PASSING)
        tools = sorted(
            (p.name, p.read_bytes()) for p in (self.scratch / "tools").iterdir() if p.is_file()
        )
        machine = (environment.cpu_model(), self.prepared.covered, os.getuid(), mark(__file__))
        rules = (spec.target, spec.own_compiler, spec.host_programs, spec.aliases, spec.against)
        slot = digest(self.place, self._command.builds)
        key = digest(slot, sources, settings, tools, machine, rules)
        kept = KeptBuild(Path(spec.builds), slot, key, self.area)
        try:
            if found := kept.restore():
                self.prepared.strangers = found.strangers
                return None
        except OSError:
            self._spec = replace(spec, builds="")
            return self._start_again(on_step)
        (reads := self.scratch / "reads").touch()
        since = reads.stat().st_ctime_ns
        self._seen = []
        self._build(env | {READS: str(reads)}, on_step)
        inputs = inputs_of(
            reads.read_bytes(), self._seen, self.original_of, self._is_accounted_for, since
        )
        shown = [place for _, place in self.prepared.environments]
        return kept.keep(inputs, self.prepared.strangers, shown)

    def _start_again(self, on_step: Callable[[], None]) -> None:
        self.clear()
        self.prepared = _Prepared()
        self._build_once(self._copy(), on_step)

    def _is_accounted_for(self, path: Path, opened: bool) -> bool:
        """Whether it is ours, or is among the sources that have a digest."""
        unlisted = opened and self._is_a_report(path) and path.is_file()
        return path.is_relative_to(self.place) or (self.is_the_projects(path) and not unlisted)

    def _build(self, env: dict[str, str], on_step: Callable[[], None]) -> None:
        for words in self._command.builds:
            try:
                done, log = self.run(self.translated(words), env)
            except MissingLanguage:
                raise
            except Fault as fault:
                raise Fault(
                    f"the build failed: {fault.message}", fault.detail, fault.outcome
                ) from None
            if done.status:
                printed = (done.output[-MAX_DETAIL:] + done.errors).decode(errors="replace")
                raise Fault(f"the build failed: {done.how(words)}{self._lacking()}", printed)
            self._check_where_it_built(log)
            self.prepared.strangers += self.accounts.strangers(log, followed.BUILD)
            on_step()
        if self._spec.own_compiler and not self.called_the_compiler():
            raise Fault(
                f"the build never called cc or c++, so {self._spec.target.name}'s compiler and "
                "flags played no part. Have it use $CC and $CXX, as in make CC=cc."
            )
        (self.scratch / "compiled").unlink(missing_ok=True)

    def _lacking(self) -> str:
        for folder in self.named_folders():
            if folder in self.prepared.builds and not self.copy_of(folder).exists():
                name = os.path.relpath(folder, self.original)
                return f". Your {name} is set up for this machine, so set it up anew with --build"
        return ""

    def _check_where_it_built(self, log: Sequence[followed.Entry]) -> None:
        for path in (Path(e.path).resolve() for e in log if e.kind is followed.Kind.FILE):
            if not self.is_private(path) and build_folders.is_built(path):
                raise Fault(
                    f"the build wrote {path}, outside the working folder, where the targets would "
                    "build over each other. Have it build inside the working folder or $TMPDIR."
                )

    def _made(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        return folder
