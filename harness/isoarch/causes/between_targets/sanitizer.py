"""Building with the undefined-behaviour sanitizer, and reading what it reports."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from isoarch.causes.between_targets.sides import Side
from isoarch.variation.trial import Alteration, Trial

MAX_TESTS_ALONE = 20
# Misaligned loads and null arguments are undefined too, but move no value on these CPUs.
_CHECKS = "shift,signed-integer-overflow,integer-divide-by-zero,bounds,bool,enum,builtin,return"
_FLAGS = (f"-fsanitize={_CHECKS},float-cast-overflow",)
_REPORT = re.compile(r"^(\S.*?):(\d+):\d+: runtime error: (.*)", re.MULTILINE)
WRAPPING = Alteration("built with -O0 -fwrapv", ("-O0", "-fwrapv"))


@dataclass(frozen=True)
class Undefined:
    place: str
    what: str

    @property
    def is_cast(self) -> bool:
        return "outside the range of representable values" in self.what

    @property
    def follows_the_cpu(self) -> bool:
        """Signed arithmetic wraps alike everywhere, unless the optimiser assumes that it can't."""
        return not re.match(r"signed integer overflow|negation of|left shift of", self.what)


class Sanitizer:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._known: dict[tuple[str, ...], list[Undefined]] = {}

    @staticmethod
    def can_serve(side: Side) -> bool:
        """Its log must land on this machine."""
        return side.recorder.takes_flags and side.recording.runner in ("native", "qemu")

    def reports(self, test: str) -> list[Undefined]:
        # A line is reported once in a process, so only a run by itself shows a test's own.
        together = self._run(self._side.tests if test in self._side.tests else (test,))
        spent = len(self._known) > MAX_TESTS_ALONE and (test,) not in self._known
        return self._run((test,)) if together and not spent else []

    def _run(self, tests: Sequence[str]) -> list[Undefined]:
        side = self._side
        if tuple(tests) not in self._known:
            # gcc comes with its runtime, which an emulated target has only as an archive.
            flags = (*_FLAGS, *(["-static-libubsan"] if side.recording.emulated else []))
            with tempfile.TemporaryDirectory(prefix="isoarch-") as folder:
                options = (("UBSAN_OPTIONS", f'log_path="{folder}/log"'),)
                build = Alteration("built with the sanitizer", flags, options, "gcc")
                side.recorder.again(Trial(tuple(tests), alteration=build), build.words)
                log = "".join(
                    path.read_text(errors="replace") for path in sorted(Path(folder).iterdir())
                )
            found = (
                Undefined(f"{_short(file)}:{line}", what)
                for file, line, what in _REPORT.findall(log)
            )
            self._known[tuple(tests)] = list(dict.fromkeys(found))
        return self._known[tuple(tests)]


def _short(file: str) -> str:
    """Without the folder of the copy that it was built in."""
    return os.path.normpath(
        re.sub(r".*/(work/source|isoarch-run-\w+/run/here/copy/[^/]+)/", "", file)
    )
