"""Runs that leave logs: what a sanitizer reports of a test, and what the test was seen to use."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

import msgspec

from isoarch.causes.between_targets.sides import Side
from isoarch.causes.locate.sites import project_file
from isoarch.provision.languages.base import Build, Language, Undefined
from isoarch.record.usage import LOADER_LOG, WATCHED, Usage, file_for
from isoarch.variation.trial import Alteration, Trial

MAX_TESTS_ALONE = 20
_FROM_LIBM = re.compile(r"binding file (.*) \[\d+\] to .*/libm\.so.* symbol `(\w+)'")
_NOT_THE_PROJECTS = re.compile(r"^[^/]*$|^/(lib|bin)|/usr/|-packages/|/(lib|bin)/(lib)?python")
"""Tools, and Python with its libraries, import all of libm whether or not they call it."""


def is_local(side: Side) -> bool:
    """Whether its logs land on this machine."""
    return side.setup.runner in ("native", "qemu")


def undefined(side: Side, language: Language, test: str) -> list[Undefined]:
    if not (sanitizer := language.sanitizer):
        return []
    known = side.reports.setdefault(language, {})

    def reports(tests: tuple[str, ...]) -> list[Undefined]:
        if tests not in known:
            flags = language.flags[Build.SANITIZED]
            flags += sanitizer.when_emulated if side.setup.emulated else ()
            with tempfile.TemporaryDirectory(prefix="isoarch-") as folder:
                env = tuple(sanitizer.logging_to(f"{folder}/log").items())
                build = Alteration("built with the sanitizer", flags, env, sanitizer.compiler)
                side.recorder.again(Trial(tests, alteration=build), build.words)
                found = sanitizer.read(_logs(folder, "log"))
            known[tests] = [_in_the_project(each, side.recorder.project.root) for each in found]
        return known[tests]

    # A line is reported once in a process, so only a run by itself shows a test's own.
    spent = len(known) > MAX_TESTS_ALONE and (test,) not in known
    return reports((test,)) if reports(side.with_others(test)) and not spent else []


def _in_the_project(report: Undefined, root: Path) -> Undefined:
    """The sanitizer names the copy that was built."""
    path, colon, position = report.place.partition(":")
    path = os.path.normpath(path)
    own = project_file(path, root, [Path.cwd()]) if os.path.isabs(path) else None
    return report._replace(place=f"{own or path}{colon}{position}")


def usage(side: Side, test: str) -> Usage:
    if test not in side.usage:
        with tempfile.TemporaryDirectory(prefix="isoarch-") as folder:
            env = ((WATCHED, folder), ("LD_DEBUG", "bindings"), (LOADER_LOG, f"{folder}/all"))
            tests = side.with_others(test)
            side.recorder.again(Trial(tests, alteration=Alteration(env=env)), "watching")
            for_all = _imported(folder, "all")
            for each in tests:
                file = Path(folder, file_for(each))
                found = (
                    msgspec.json.decode(file.read_bytes(), type=Usage) if file.exists() else Usage()
                )
                found.functions |= for_all | _imported(folder, file.name)
                side.usage[each] = found
    return side.usage[test]


def _imported(folder: str, stem: str) -> set[str]:
    """The maths functions that the loader bound for the project's programs and libraries."""
    bound = _FROM_LIBM.findall(_logs(folder, stem))
    return {name for file, name in bound if not _NOT_THE_PROJECTS.search(file)}


def _logs(folder: str, stem: str) -> str:
    """Each process adds its id to the name."""
    return "".join(p.read_text(errors="replace") for p in sorted(Path(folder).glob(f"{stem}.*")))
