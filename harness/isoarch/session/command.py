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
from isoarch.session import build_tools
from isoarch.session.observation import varied_command
from isoarch.session.private_copy import STALE, TooLarge, make_copy
from isoarch.session.programs import PASS_LOG, Fault, run_program
from isoarch.session.target import program_for

MAX_OUTPUT_FILES = 10_000
MAX_DETAIL = 4000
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
    blobs = [secrets.hashed(_RANDOM_PART.sub(b"00000000", value.read())) for value in run.values]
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
        self._spec, self._command, self._scratch, self._stream = spec, command, scratch, stream
        self._original = Path.cwd()
        self.observed: dict[str, str] = {}
        """What a varied run saw of its own conditions."""

    def run(self) -> Run:
        command, ran = self._command, self._scratch / "ran"
        work = self._place(self._scratch)
        if command.builds and not self._spec.built:
            self._build(self._scratch)
        else:
            make_copy(self._built() if command.builds else self._original, work)
        before = {path: _stamp(path) for name in command.outputs for path in _files(work / name)}
        witness = self._scratch / "witness"
        with varied_command(self._spec.conditions, command.test, witness, self.observed):
            env = self._variables(self._scratch) | {build_tools.RAN: str(ran)}
            words = self._started(command.words, work, env)
            done = run_program(words, env, work, self._spec.timeout)
        values = [
            Value(STDOUT, "output", data=done.output),
            Value(STATUS, "text", data=b"%d\n" % done.status),
        ]
        # Compilers print their dumps after each pass there. Anything else on it is no value.
        if PASS_LOG.search(errors := done.errors.encode()):
            values.append(Value(STDERR, "output", data=errors))
        if done.status:
            return Run(
                command.test, Outcome.FAILED, done.how(command.words), done.errors, tuple(values)
            )
        facts = self._spec.target
        if facts.emulated and facts.loader and words[0] != facts.loader[0] and not ran.exists():
            raise Fault(
                f"{command.words[0]} started none of {facts.name}'s programs, so it would say "
                "nothing about that target. Build them with --build."
            )
        for name in command.outputs:
            values += self._outputs(work, name, before)
        return Run(command.test, Outcome.PASSED, values=tuple({v.name: v for v in values}.values()))

    def _place(self, scratch: Path) -> Path:
        return scratch / "copy" / (self._original.name or "root")

    def _variables(self, scratch: Path) -> dict[str, str]:
        env = build_tools.variables(self._spec.target, scratch / "tools")
        return env | {"PWD": str(self._place(scratch))}

    def _built(self) -> Path:
        """Built by the first session that needs it."""
        kept = Path(self._spec.built)
        if not (kept / "whole").exists():
            shutil.rmtree(kept / "copy", ignore_errors=True)
            self._build(kept)
            (kept / "whole").touch()
        return self._place(kept)

    def _build(self, scratch: Path) -> None:
        work = self._place(scratch)
        make_copy(self._original, work, to_build=True)
        env = self._variables(scratch)
        for words in self._command.builds:
            try:
                done = run_program(self._in(work, words), env, work, self._spec.timeout)
            except Fault as fault:
                raise Fault(
                    f"the build failed: {fault.message}", fault.detail, fault.outcome
                ) from None
            if done.status:
                printed = done.output[-MAX_DETAIL:].decode(errors="replace") + done.errors
                raise Fault(f"the build failed: {done.how(words)}", printed)
            # Each step gets the whole of the time.
            wire.send(self._stream, "start", test=self._command.test)

    def _in(self, work: Path, words: Sequence[str]) -> list[str]:
        """A path into the working folder leads into the copy."""
        inside = re.compile(rf"(?<![\w./]){re.escape(str(self._original))}(?=/|$)")
        return [inside.sub(lambda _: str(work), word) for word in words]

    def _started(self, given: Sequence[str], work: Path, env: dict[str, str]) -> list[str]:
        program, *rest = self._in(work, given)
        facts = self._spec.target
        if re.fullmatch(r"python3?", program):
            program = sys.executable
        found = str(work / program) if "/" in program else shutil.which(program, path=env["PATH"])
        if (
            found
            and self._command.builds
            and os.path.isfile(found)
            and _mtime(Path(found)) == STALE * 10**9
        ):
            raise Fault(f"the build did not make {given[0]}, so it would be the one you had before")
        if found and facts.exec_library and program in _STARTERS:
            return [found, *rest]
        if found and os.path.isfile(found) and facts.loader and _is_python_script(found):
            return [sys.executable, found, *rest]
        try:
            started = program_for(facts, program, work, env["PATH"], "--build")
        except RuntimeError as error:
            raise Fault(str(error)) from None
        if not (found and os.path.exists(found)) and started == [program]:
            raise Fault(f"can't run {shlex.quote(given[0])}: there is no such program")
        return [*started, *rest]

    def _outputs(self, work: Path, name: str, before: dict[Path, tuple[int, ...]]) -> list[Value]:
        """The files that the command or its build wrote. One from an earlier day proves nothing."""

        def is_fresh(path: Path) -> bool:
            if before.get(path) != _stamp(path):
                return True
            original = self._original / path.relative_to(work)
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
