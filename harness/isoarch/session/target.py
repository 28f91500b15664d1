"""The `target` fixture: where the test is running, and building and running programs there."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoarch.record.elf import machine_of
from isoarch.record.wire import Driver, TargetFacts

Arguments = Sequence[str | os.PathLike[str]]


class MissingTool(RuntimeError):
    """The target lacks something that any test would need, so this is no fault of the test."""


@dataclass
class Surroundings:
    """What the fixture learns from pytest, and tells it."""

    scratch: Path
    test_file: Callable[[], Path]
    on_device_read: Callable[[], None] = lambda: None
    on_compile: Callable[[], None] = lambda: None


class Target:
    def __init__(self, facts: TargetFacts, surroundings: Surroundings) -> None:
        self._facts, self._surroundings = facts, surroundings
        self.name = facts.name
        self.machine = platform.machine()
        self.emulated = facts.emulated

    def __repr__(self) -> str:
        return f"<target {self.name}>"

    @property
    def device(self) -> str:
        """`"cpu"` or `"cuda"`. On a GPU target, a test that never asks is skipped."""
        self._surroundings.on_device_read()
        return self._facts.device

    def compile(
        self,
        sources: Arguments | str | os.PathLike[str],
        flags: Arguments | str = (),
        *,
        shared: bool = False,
    ) -> Path:
        """Build a program or library from C or C++ `sources`, relative to the test's file."""
        __tracebackhide__ = True
        listed = [sources] if isinstance(sources, str | os.PathLike) else sources
        names = [os.fspath(source) for source in listed]
        if not names:
            raise ValueError("target.compile needs at least one source")
        self._surroundings.on_compile()
        # A later driver can link an earlier one's objects, as C++'s can C's.
        first, *later = self._facts.drivers
        driver = [first, *(d for d in later if any(n.endswith(d.suffixes) for n in names))][-1]
        stem = Path(names[0]).stem
        output = Path(tempfile.mkdtemp(dir=self._surroundings.scratch))
        output /= f"lib{stem}.so" if shared else stem
        command = [*_compiler(driver), *(["-shared", "-fPIC"] if shared else []), "-o", str(output)]
        for name in names:
            # The C++ driver would take a .c file for C++.
            is_c = driver is not first and name.endswith(".c")
            command += ["-xc", name, "-xnone"] if is_c else [name]
        command += shlex.split(flags) if isinstance(flags, str) else [os.fspath(f) for f in flags]
        command += self._facts.cflags
        folder = self._surroundings.test_file().parent
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(f"{', '.join(names)} did not compile:\n{done.stderr.strip()}")
        return output

    def run(
        self, args: Arguments | str | os.PathLike[str], *, check: bool | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run a program of this target, with its output as text. Options are `subprocess.run`'s.

        Unless `check` says otherwise, an exit status is returned, and death by a signal raises.
        """
        __tracebackhide__ = True
        listed = [args] if isinstance(args, str | os.PathLike) else args
        command = [os.fspath(a) if isinstance(a, os.PathLike) else str(a) for a in listed]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        options.pop("capture_output", None)
        search = os.environ.get("PATH", os.defpath)
        started = program_for(self._facts, command[0], options.get("cwd"), search, "target.compile")
        done = subprocess.run([*started, *command[1:]], check=bool(check), **options)
        if check is None and done.returncode < 0:
            cause = signal.strsignal(-done.returncode)
            raise RuntimeError(
                f"{Path(command[0]).name} died: {cause}\n{done.stderr or ''}".strip()
            )
        return done


def program_for(facts: TargetFacts, program: str, cwd: Any, path: str, builder: str) -> list[str]:
    """The words that start `program` on the target. One of another machine's is refused."""
    __tracebackhide__ = True
    if not facts.loader:
        return [program]
    first, _, rest = path.partition(os.pathsep)
    search = [first, os.path.dirname(sys.executable), f"{facts.sysroot}/usr/bin", rest]
    where = os.path.abspath(os.path.join(cwd or "", program)) if "/" in program else program
    found = shutil.which(where, path=os.pathsep.join(filter(None, search)))
    machine = machine_of(found) if found else None
    if found is None or machine is None:
        return [found or program]
    if machine == machine_of(f"{facts.sysroot}/usr/bin/python3"):
        return [found] if facts.guest_follower else [*facts.loader, found]
    raise _foreign(program, builder)


def _compiler(driver: Driver) -> list[str]:
    __tracebackhide__ = True
    command = shlex.split(os.environ.get(driver.variable, "")) or [driver.names[0]]
    if shutil.which(command[0]) is None:
        raise MissingTool(
            f'no {driver.title} compiler: "{command[0]}" was not found. '
            f"Install {driver.programs['gcc']}, or set {driver.variable}."
        )
    return command


def _foreign(program: str, builder: str) -> RuntimeError:
    return RuntimeError(
        f"{program} is not a {platform.machine()} program, so it would say nothing about this "
        f"target. Build it with {builder}, or add its package to the profile."
    )
