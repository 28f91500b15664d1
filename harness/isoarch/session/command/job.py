"""Running the command once, and making a `Run` of all that it left."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from isoarch.copying import STALE
from isoarch.record import wire
from isoarch.record.elf import head_of, machine_of
from isoarch.record.recording import Outcome, Run, Unexamined, UnexaminedKind
from isoarch.record.secrets import Secrets
from isoarch.record.values import Check, Value
from isoarch.record.variation import Effect, Observed
from isoarch.session import followed
from isoarch.session.command.leavings import Collector
from isoarch.session.command.programs import MAX_DETAIL, Fault, Finished
from isoarch.session.command.scrubbing import Scrubber
from isoarch.session.command.workplace import Workplace
from isoarch.session.host_tools import is_tool
from isoarch.session.observation import WITNESS, note_surroundings

_STREAMS = {"stdout": wire.STDOUT, "stderr": wire.STDERR}


def run_command(spec: wire.SessionSpec, stream: IO[bytes]) -> int:
    assert spec.command
    test = spec.command.test
    wire.send(stream, "collected", tests=[test])
    wire.send(stream, "start", test=test)
    # The runner owns the folder, and removes it however the session ends.
    place = Workplace(spec, spec.command, Path(os.environ.pop(wire.PLACE)).resolve())
    job = _Job(spec, spec.command, place, stream)
    try:
        run = job.run()
    except Fault as fault:
        run = Run(test, fault.outcome, fault.message, fault.detail)
    except OSError as error:
        run = Run(test, Outcome.ERROR, str(error))
    finally:
        place.clear()
    # The controller masks its own secrets and the profiles'. A host may have others.
    secrets = Secrets({k: v for k, v in os.environ.items() if k not in spec.profile_variables})
    blobs = [secrets.in_output(value.read()) for value in run.values]
    detail = secrets.masked(run.detail[-2 * MAX_DETAIL :])[-MAX_DETAIL:]
    prepared = place.prepared
    unexamined = tuple(dict.fromkeys([*job.unexamined, *prepared.strangers, *prepared.left_over]))
    run = replace(run, message=secrets.masked(run.message), detail=detail, unexamined=unexamined)
    wire.send(stream, "run", blobs, run=run, observed=job.observed)
    return 0


class _Job:
    def __init__(
        self, spec: wire.SessionSpec, command: wire.Command, place: Workplace, stream: IO[bytes]
    ) -> None:
        self._spec, self._command, self._place, self._stream = spec, command, place, stream
        self.observed = Observed()
        """What a varied run saw of its own conditions."""
        self.unexamined: list[Unexamined] = []

    def run(self) -> Run:
        command, place, facts = self._command, self._place, self._spec.target
        # Each step gets the whole of the time.
        place.prepare(lambda: wire.send(self._stream, "start", test=command.test))
        witness, loaded = place.scratch / "witness", place.scratch / "loaded"
        if variation := self._spec.variation:
            witness.mkdir()
            os.environ.update(variation.env | {WITNESS: str(witness)})
        env = place.variables()
        if facts.device == "cuda":
            env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(loaded)}
        words = self._started(env)
        collector = Collector(place, command, [i for i in self._spec.ignored if i not in _STREAMS])
        done, log = place.run(words, env)
        if variation:
            self._observe([Effect(name) for name in os.listdir(witness)], variation.moved)
        self._account_for(log, done)
        written = (entry.path for entry in log if entry.kind is followed.Kind.FILE)
        left = collector.collect(written, succeeded=not done.status)
        self.unexamined += left.left_out
        values = self._values(done, left.values)
        if done.status:
            detail = done.errors[-2 * MAX_DETAIL :].decode(errors="replace")
            return Run(command.test, Outcome.FAILED, done.how(command.words), detail, values)
        self._check_that_it_tells(log)
        logs = (log.read_bytes() for log in place.scratch.glob(f"{loaded.name}.*"))
        if facts.device == "cuda" and not any(b"libcuda.so" in log for log in logs):
            return Run(command.test, Outcome.SKIPPED, "it never loaded the GPU's driver")
        return Run(command.test, Outcome.PASSED, values=values, wrote_outside=left.wrote_outside)

    def _observe(self, witnessed: list[Effect], moved: bool) -> None:
        self.observed.effects += witnessed
        self.observed.threaded += [self._command.test] if Effect.THREADED in witnessed else []
        seeded, scattered = os.environ["PYTHONHASHSEED"] != "0", Effect.ALLOCATOR in witnessed
        self.observed.note(
            {Effect.HASH_SEED: seeded, Effect.SCATTERED: scattered, Effect.MOVED: moved}
        )
        note_surroundings(self.observed)

    def _account_for(self, log: Sequence[followed.Entry], done: Finished) -> None:
        accounts, facts = self._place.accounts, self._spec.target
        self.unexamined += accounts.strangers(log, "the command")
        accounts.note_unreached(log, self.observed)
        if done.outlived:
            what = "one that was still running after the command had ended"
            self.unexamined.append(Unexamined(UnexaminedKind.PROGRAM, what, "the command"))
        unwatched = [f"{entry.name} is static" for entry in log if entry.is_static]
        for why in unwatched[:1] if facts.follower else ["there is no C compiler"]:
            what = "any outside the working folder"
            self.unexamined.append(Unexamined(UnexaminedKind.FILE, what, why, left_out=True))

    def _values(self, done: Finished, files: Sequence[Value]) -> tuple[Value, ...]:
        streams = {wire.STDOUT: done.output, wire.STDERR: done.errors}
        for option, name in _STREAMS.items():
            if option in self._spec.ignored:
                del streams[name]
                self.unexamined.append(Unexamined(UnexaminedKind.FILE, option, "--ignore", True))
        scrubber = Scrubber(self._spec.target, self._place.place, self._command.scrubs)
        compiled = self._place.called_the_compiler()
        values = [
            replace(value, data=scrubber.masked(scrubber.scrubbed(value.read(), compiled=compiled)))
            for value in (*(Value(n, "output", data=data) for n, data in streams.items()), *files)
        ]
        # One program printed both sides, so no person added a title to either.
        check = Check(ignore_hidden=self._command.ignore_hidden, titles=False)
        values = [replace(value, check=check) for value in values]
        rest = (value.read().replace(b"<scrubbed>", b"").strip() for value in values)
        if done.output.strip() and not done.status and not any(rest):
            raise Fault("--ignore and --scrub leave nothing to compare but its exit status")
        return (*values, Value(wire.STATUS, "text", data=b"%d\n" % done.status))

    def _check_that_it_tells(self, log: Sequence[followed.Entry]) -> None:
        """A run that owes nothing to the target must not pass in its name."""
        facts, program = self._spec.target, self._command.words[0]
        if self._place.called_the_compiler():
            return
        if facts.guest_follower and not self._place.accounts.reached_the_target(log):
            raise Fault(
                f"{program} started none of {facts.name}'s programs, so it would say nothing about "
                "that target. Build them with --build.",
                outcome=Outcome.NOT_RUN,
            )
        copy = self._place.copy_of
        own = (Path(self._place.original_of(entry.path)) for entry in log if entry.is_a_program)
        ready_made = (p for p in own if self._place.is_the_projects(p) and copy(p).is_file())
        if (
            self._spec.own_compiler
            and not self._command.builds
            and (path := next(ready_made, None))
        ):
            name = os.path.relpath(path, self._place.original)
            raise Fault(f"{facts.name}'s compiler and flags did not build {name}. Add --build.")

    def _started(self, env: dict[str, str]) -> list[str]:
        facts, given, place = self._spec.target, self._command.words[0], self._place
        program, *rest = place.translated(self._command.words)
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
        if self._command.builds and path.stat().st_mtime_ns == STALE * 10**9:
            raise Fault(f"the build did not make {given}, so it would be the one you had before")
        # Its first line may name the host's own Python.
        is_python = re.match(rb"#!.*\bpython", head_of(path, 200))
        if facts.loader and facts.python and is_python and not is_ours:
            return [facts.python, found, *rest]
        needs_loader = facts.loader and not facts.guest_follower and machine_of(path)
        return [*facts.loader, found, *rest] if needs_loader else [program, *rest]
