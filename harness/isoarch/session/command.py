"""A session for `--run`: build, run the command in a private copy, and send what it made."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from isoarch.record import wire
from isoarch.record.recording import Outcome, Run
from isoarch.record.secrets import Secrets
from isoarch.record.values import MAX_VALUE_BYTES, Value
from isoarch.session.observation import varied_command
from isoarch.session.private_copy import STALE, TooLarge, is_compiled
from isoarch.session.programs import MAX_DETAIL, PASS_LOG, Fault, run_program
from isoarch.session.target import program_for
from isoarch.session.workplace import Workplace
from isoarch.wording import listed

MAX_OUTPUT_FILES = 10_000
STDOUT, STDERR, STATUS = "standard output", "standard error", "exit status"
_STARTERS = ("sh", "bash", "env", "make", "ninja", "ctest")
"""This machine's own serve on an emulated target, as long as they start a program of its."""
_PREFIX = "isoarch-run-"
_RANDOM_PART = re.compile(rb"(?<=isoarch-run-)\w{8}")


def run_command(spec: wire.SessionSpec, stream: IO[bytes]) -> None:
    assert spec.command
    test, secrets = spec.command.test, Secrets(os.environ)
    wire.send(stream, "collected", tests=[test])
    wire.send(stream, "start", test=test)
    scratch = Path(spec.place or tempfile.mkdtemp(prefix=_PREFIX))
    job = _Job(spec, spec.command, scratch, stream)
    try:
        run = job.run()
    except Fault as fault:
        run = Run(test, fault.outcome, fault.message, fault.detail)
    except (TooLarge, OSError) as error:
        run = Run(test, Outcome.ERROR, str(error))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    # The copy's own name is no difference, and one of the same length leaves a binary whole.
    blobs = [secrets.in_output(_RANDOM_PART.sub(b"00000000", value.read())) for value in run.values]
    message, detail = (
        secrets.masked(run.message),
        secrets.masked(run.detail[-2 * MAX_DETAIL :])[-MAX_DETAIL:],
    )
    run = Run(test, run.outcome, message, detail, run.values)
    wire.send(stream, "run", blobs, run=run, observed=job.observed)


class _Job:
    def __init__(
        self, spec: wire.SessionSpec, command: wire.Command, scratch: Path, stream: IO[bytes]
    ) -> None:
        self._spec, self._command, self._stream = spec, command, stream
        self._place = Workplace(spec, command, scratch)
        self.observed: dict[str, str] = {}
        """What a varied run saw of its own conditions."""

    def run(self) -> Run:
        command, place, facts = self._command, self._place, self._spec.target
        # Each step gets the whole of the time.
        place.prepare(lambda: wire.send(self._stream, "start", test=command.test))
        witness, loaded = place.scratch / "witness", place.scratch / "loaded"
        with varied_command(self._spec.conditions, command.test, witness, self.observed):
            env = place.variables()
            if facts.device == "cuda":
                env |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(loaded)}
            words = self._started(env)
            disabled = place.disable_the_hosts_programs() if facts.emulated and facts.loader else []
            outputs = (place.folder / name for name in command.outputs)
            before = {path: _stamp(path) for output in outputs for path in _files(output)}
            done = run_program(words, env, place.folder, self._spec.timeout)
        values = [
            Value(STDOUT, "output", data=done.output),
            Value(STATUS, "text", data=b"%d\n" % done.status),
        ]
        # Compilers print their dumps after each pass there. Anything else on it is no value.
        if PASS_LOG.search(errors := done.errors.encode()):
            values.append(Value(STDERR, "output", data=errors))
        if done.status:
            note = f"\n{listed(disabled)}: built for the host, so not allowed to run. Use --build."
            detail = done.errors + (note if disabled else "")
            return Run(command.test, Outcome.FAILED, done.how(command.words), detail, tuple(values))
        self._check_that_it_tells(words)
        logs = (log.read_bytes() for log in place.scratch.glob(f"{loaded.name}.*"))
        if facts.device == "cuda" and not any(b"libcuda.so" in log for log in logs):
            return Run(command.test, Outcome.SKIPPED, "it never loaded the GPU's driver")
        for name in command.outputs:
            values += self._outputs(place.folder, name, before)
        return Run(command.test, Outcome.PASSED, values=tuple({v.name: v for v in values}.values()))

    def _check_that_it_tells(self, words: Sequence[str]) -> None:
        """A run that owes nothing to the target must not pass in its name."""
        facts, program = self._spec.target, self._command.words[0]
        if self._place.mark.exists():
            return
        if facts.emulated and facts.loader and words[0] != facts.loader[0]:
            raise Fault(
                f"{program} started none of {facts.name}'s programs, so it would say nothing about "
                "that target. Build them with --build."
            )
        path = self._place.folder / program
        ready_made = (
            "/" in program and not self._command.builds and path.is_file() and is_compiled(path)
        )
        if self._spec.own_compiler and ready_made:
            raise Fault(f"{facts.name}'s compiler and flags did not build {program}. Add --build.")

    def _started(self, env: dict[str, str]) -> list[str]:
        facts, given, work = self._spec.target, self._command.words[0], self._place.folder
        program, *rest = self._place.translated(self._command.words)
        if re.fullmatch(r"python3?", program):
            program = sys.executable
        found = str(work / program) if "/" in program else shutil.which(program, path=env["PATH"])
        is_file = bool(found) and os.path.isfile(found or "")
        if found and is_file and self._command.builds and _mtime(Path(found)) == STALE * 10**9:
            raise Fault(f"the build did not make {given}, so it would be the one you had before")
        if found and facts.exec_library and program in _STARTERS:
            return [found, *rest]
        if found and is_file and facts.loader and _is_python_script(found):
            return [sys.executable, found, *rest]
        try:
            started = program_for(facts, program, work, env["PATH"], "--build")
        except RuntimeError as error:
            raise Fault(str(error)) from None
        if not (found and os.path.exists(found)) and started == [program]:
            raise Fault(f"can't run {shlex.quote(given)}: there is no such program")
        return [*started, *rest]

    def _outputs(self, work: Path, name: str, before: dict[Path, tuple[int, ...]]) -> list[Value]:
        """The files that the command or its build wrote. One from an earlier day proves nothing."""

        def is_fresh(path: Path) -> bool:
            if before.get(path) != _stamp(path):
                return True
            original = self._place.original / path.relative_to(work)
            return not original.is_file() or _mtime(path) not in (_mtime(original), STALE * 10**9)

        if not (work / name).exists():
            raise Fault(f"it never wrote {name}")
        files = list(filter(is_fresh, _files(work / name)))
        if not files:
            raise Fault(f"it never wrote {name}, which was there before and is unchanged")
        if len(files) > MAX_OUTPUT_FILES or sum(f.stat().st_size for f in files) > MAX_VALUE_BYTES:
            limit = f"{MAX_OUTPUT_FILES:,} files or {MAX_VALUE_BYTES >> 30} GiB"
            raise Fault(f"{name} is past the limit of {limit}")
        names = [str(path.relative_to(work)) for path in files]
        values = [Value(n, "output", origin=n, data=(work / n).read_bytes()) for n in names]
        if (work / name).is_dir():
            links = sorted(path for path in (work / name).rglob("*") if path.is_symlink())
            names += [f"{link.relative_to(work)} -> {link.readlink()}" for link in links]
            listing = "".join(f"{each}\n" for each in names).encode(errors="backslashreplace")
            values.insert(0, Value(f"{name}/", "text", data=listing))
        return values


def _files(path: Path) -> Iterator[Path]:
    return (each for each in [path, *sorted(path.rglob("*"))] if each.is_file())


def _mtime(path: Path) -> int:
    return path.stat().st_mtime_ns


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _is_python_script(path: str) -> bool:
    """Its first line may name the host's own Python."""
    with open(path, "rb") as file:
        return re.match(rb"#!.*\bpython", file.readline(200)) is not None
