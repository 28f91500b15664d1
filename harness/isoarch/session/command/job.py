"""Running the command once, and making a `Run` of all that it left."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from isoarch.copying import STALE
from isoarch.record import wire
from isoarch.record.elf import head_of, machine_of
from isoarch.record.recording import Outcome, Run, Unexamined, UnexaminedKind
from isoarch.record.secrets import Secrets
from isoarch.record.values import Check, Value
from isoarch.record.variation import STALE_FILES, Effect, Observed
from isoarch.session import followed
from isoarch.session.command.build_folders import CONFIGURED
from isoarch.session.command.leavings import Collector
from isoarch.session.command.probed_rustc import PROBES
from isoarch.session.command.programs import MAX_DETAIL, Fault, Finished, MissingLanguage
from isoarch.session.command.scrubbing import Scrubber
from isoarch.session.command.workplace import Workplace
from isoarch.session.host_tools import is_tool
from isoarch.session.observation import WITNESS, note_surroundings
from isoarch.session.probes import plan

_STREAMS = {"stdout": wire.STDOUT, "stderr": wire.STDERR}


def run_command(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    return Job(spec, stream).report()


class Job:
    def __init__(self, spec: wire.SessionSpec, stream: IO[bytes]) -> None:
        assert spec.command
        self.spec, self.command, self._stream = spec, spec.command, stream
        # The runner owns the folder, and removes it however the session ends.
        self.place = Workplace(spec, spec.command, Path(os.environ.pop(wire.PLACE)).resolve())
        self.tests = [spec.command.test]
        """Those that are known to need a result."""
        self.observed = Observed()
        """What a varied run saw of its own conditions."""
        self.unexamined: list[Unexamined] = []
        self.clear: set[str] = set()
        """The tests that were seen to run without any program that is not the target's."""
        self._scrubber = Scrubber(spec.target, self.place.place, spec.command.scrubs)

    def report(self) -> int:
        try:
            runs = self.runs()
        except Fault as fault:
            if isinstance(fault, MissingLanguage) and self.spec.optional:
                wire.send(self._stream, "unavailable", reason=fault.message)
                wire.send(self._stream, "dropped", test=self.tests[0])
                return 0
            runs = [Run(test, fault.outcome, fault.message, fault.detail) for test in self.tests]
        except OSError as error:
            runs = [Run(test, Outcome.ERROR, str(error)) for test in self.tests]
        finally:
            compiles = self.place.called_the_compiler()
            self.place.clear()
        # The controller masks its own secrets and the profiles'. A host may have others.
        own = {k: v for k, v in os.environ.items() if k not in self.spec.profile_variables}
        secrets, prepared = Secrets(own), self.place.prepared
        found = dict.fromkeys([*self.unexamined, *prepared.strangers, *prepared.left_over])
        failing, clear = tuple(each for each in found if each.fails), self.clear
        wire.send(self._stream, "collected", tests=[run.test for run in runs])
        for run in runs:
            blobs = [secrets.in_output(value.read()) for value in run.values]
            told = replace(
                run,
                message=secrets.masked(run.message),
                detail=secrets.masked(run.detail[-2 * MAX_DETAIL :])[-MAX_DETAIL:],
                unexamined=tuple(found)
                if run is runs[-1]
                else ()
                if run.test in clear
                else failing,
            )
            seen = self.observed.take()
            wire.send(self._stream, "run", blobs, run=told, observed=seen, compiles=compiles)
        if self.tests[0] not in (run.test for run in runs):
            wire.send(self._stream, "dropped", test=self.tests[0])
        return 0

    def runs(self) -> list[Run]:
        command, env = self.command, self.begin()
        words, collector = self.started(env), self.collector()
        done, log = self.place.run(words, env)
        self.account_for(log, done)
        left = collector.collect(self.written(log), succeeded=not done.status)
        self.unexamined += left.left_out
        values = self.values({wire.STDOUT: done.output, wire.STDERR: done.errors}, left.values)
        values = (*values, Value(wire.STATUS, "text", data=b"%d\n" % done.status))
        if done.status:
            detail = done.errors[-2 * MAX_DETAIL :].decode(errors="replace")
            return [Run(command.test, Outcome.FAILED, done.how(command.words), detail, values)]
        self.check_that_the_target_ran(log)
        if not self.reached_the_device():
            return [Run(command.test, Outcome.SKIPPED, "it never loaded the GPU's driver")]
        return [Run(command.test, Outcome.PASSED, values=values, wrote_outside=left.wrote_outside)]

    def alive(self) -> None:
        """Each step gets the whole of the time."""
        wire.send(self._stream, "start", test=self.tests[0])

    def begin(self) -> dict[str, str]:
        """Make a fresh copy, with its build, and give the command's environment."""
        self.alive()
        self.place.prepare(self.alive)
        if variation := self.spec.variation:
            if STALE_FILES in variation.env:
                self.place.rebuild(
                    variation.env[STALE_FILES].split("\n"), variation.env, self.alive
                )
            (witness := self.place.scratch / "witness").mkdir()
            os.environ.update(variation.env | {WITNESS: str(witness)})
        env = self.place.variables()
        if plan.VARIABLE in env:
            env[plan.COPY] = str(self.place.folder)
        if self.spec.target.device == "cuda":
            env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(self.place.scratch / "loaded")}
        return env

    def collector(self) -> Collector:
        ignored = [each for each in self.spec.ignored if each not in _STREAMS]
        return Collector(self.place, self.command, ignored)

    def written(self, log: Iterable[followed.Entry]) -> list[str]:
        paths = [entry.path for entry in log if entry.kind is followed.Kind.FILE]
        # What probes write is no value.
        ours = {Path(os.environ[v]).parent for v in (plan.VARIABLE, PROBES) if os.environ.get(v)}
        return [path for path in paths if ours.isdisjoint(Path(path).parents)]

    def reached_the_device(self) -> bool:
        logs = (log.read_bytes() for log in self.place.scratch.glob("loaded.*"))
        return self.spec.target.device != "cuda" or any(b"libcuda.so" in log for log in logs)

    def _observe(self, witnessed: list[Effect], moved: bool) -> None:
        self.observed.effects += witnessed
        self.observed.threaded += self.tests if Effect.THREADED in witnessed else []
        seeded, scattered = os.environ["PYTHONHASHSEED"] != "0", Effect.ALLOCATOR in witnessed
        self.observed.note(
            {Effect.HASH_SEED: seeded, Effect.SCATTERED: scattered, Effect.MOVED: moved}
        )
        note_surroundings(self.observed)

    def account_for(self, log: Sequence[followed.Entry], done: Finished) -> None:
        accounts, facts = self.place.accounts, self.spec.target
        if variation := self.spec.variation:
            witnessed = os.listdir(self.place.scratch / "witness")
            self._observe(list(map(Effect, witnessed)), variation.moved)
        self.unexamined += accounts.strangers(log, "the command")
        # What such a folder holds besides programs, as ctest's list of tests, is in no log.
        words = " ".join(self.place.translated(self.command.words))
        named = filter(os.path.isdir, re.findall(r"(?<![^\s=('\"])/[^\s;&|<>()'\"=]+", words))
        self.unexamined += accounts.ready_made(
            (), "the command", (Path(n).resolve() for n in named)
        )
        accounts.note_unreached(log, self.observed)
        if done.outlived:
            what = "one that was still running after the command had ended"
            self.unexamined.append(Unexamined(UnexaminedKind.PROGRAM, what, "the command"))
        unwatched = [f"{entry.name} is static" for entry in log if entry.is_static]
        for why in unwatched[:1] if facts.follower else ["there is no C compiler"]:
            what = "any outside the working folder"
            self.unexamined.append(Unexamined(UnexaminedKind.FILE, what, why, left_out=True))

    def values(self, streams: dict[str, bytes], files: Sequence[Value] = ()) -> tuple[Value, ...]:
        for option, name in _STREAMS.items():
            if option in self.spec.ignored and streams.pop(name, None) is not None:
                self.unexamined.append(Unexamined(UnexaminedKind.FILE, option, wire.IGNORED, True))
        scrubber, compiled = self._scrubber, self.place.called_the_compiler()
        # Text above a graph counts here: `diff` forgives it only because people add titles by hand.
        check = Check(ignore_hidden=self.command.ignore_hidden, titles=False)
        return tuple(
            replace(
                value,
                data=scrubber.masked(scrubber.scrubbed(value.read(), compiled=compiled)),
                check=check,
            )
            for value in (*(Value(n, "output", data=data) for n, data in streams.items()), *files)
        )

    def check_that_the_target_ran(self, log: Sequence[followed.Entry]) -> None:
        """Refuse a run that did not use the target's programs, compiler or configuration."""
        facts, program = self.spec.target, self.command.words[0]
        compiled = self.command.builds or self.place.called_the_compiler()
        folders = self.place.named_folders() if facts.emulated and compiled else []
        for kept in (folder / name for folder in folders for name in CONFIGURED):
            if self.place.is_as_copied(kept):
                raise Fault(
                    f"{os.path.relpath(kept, self.place.original)} is from this machine, so the "
                    f"build has its sizes and byte order and not {facts.name}'s. Configure it with "
                    "--build too.",
                    outcome=Outcome.NOT_RUN,
                )
        if self.place.called_the_compiler():
            return
        if facts.guest_follower and not self.place.accounts.reached_the_target(log):
            raise Fault(
                f"{program} started none of {facts.name}'s programs, so it would say nothing about "
                "that target. Build them with --build.",
                outcome=Outcome.NOT_RUN,
            )
        copy = self.place.copy_of
        own = (Path(self.place.original_of(entry.path)) for entry in log if entry.is_a_program)
        ready_made = (p for p in own if self.place.is_the_projects(p) and copy(p).is_file())
        if self.spec.own_compiler and not self.command.builds and (path := next(ready_made, None)):
            name = os.path.relpath(path, self.place.original)
            raise Fault(f"{facts.name}'s compiler and flags did not build {name}. Add --build.")

    def started(self, env: dict[str, str]) -> list[str]:
        facts, given, place = self.spec.target, self.command.words[0], self.place
        program, *rest = place.translated(self.command.words)
        if re.fullmatch(r"python3?", program):
            program = facts.python or program
        found = str(place.folder / program) if "/" in program else ""
        found = found or shutil.which(program, path=env["PATH"]) or ""
        is_ours = is_tool(found, ()) or Path(found).parent == place.scratch / "tools"
        packaged = Path(facts.sysroot, "usr/bin", program)
        if facts.sysroot and "/" not in program and packaged.is_file() and not is_ours:
            found = program = str(packaged)
        if not found or not (path := place.as_seen(Path(found))).exists():
            raise Fault(f"can't run {shlex.quote(given)}: there is no such program")
        if not path.is_file():
            return [program, *rest]
        if self.command.builds and path.stat().st_mtime_ns == STALE * 10**9:
            raise Fault(f"the build did not make {given}, so it would be the one you had before")
        # Its first line may name the host's own Python.
        is_python = re.match(rb"#!.*\bpython", head_of(path, 200))
        if facts.loader and facts.python and is_python and not is_ours:
            return [facts.python, found, *rest]
        needs_loader = facts.loader and not facts.guest_follower and machine_of(path)
        return [*facts.loader, found, *rest] if needs_loader else [program, *rest]
