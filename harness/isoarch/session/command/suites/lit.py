"""LLVM's lit, by its report in JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, any_of, option, raw
from isoarch.session.command.suites.tap import LOST

_ENDINGS = {
    "PASS": Ending.PASSED,
    "UNSUPPORTED": Ending.SKIPPED,
    "XFAIL": Ending.XFAILED,
    "UNRESOLVED": Ending.NOT_RUN,
    "TIMEOUT": Ending.TIMEOUT,
}
"""Any other is a failure: a pass at a later attempt too, and a code of the suite's own."""
_STEP = r"(?:RUN: at line \d+|preamble command line)"
_ECHO = re.compile(
    rf"\AScript:\n--\n(?s:.*?)\n--\n|^# {_STEP}\n.*\n|^(?:# )?{_STEP}.*\n|^.* # {_STEP}\n"
    r'|^# executed command: .*\n|^\$ ".*"\n',
    re.MULTILINE,
)
"""How its releases repeat a test's commands."""
_TRACED = re.compile(r"^\++ '?([^\s']+).*\n", re.MULTILINE)
"""An external shell repeats them as well, and those of a pipeline in any order."""
_CUT = re.compile(r"^# `-+data was truncated", re.MULTILINE)


class Lit(TestRunner):
    name, program = "lit", r"(llvm-)?lit(-\d+|\.py)?"
    other_jobs = "-h|--help|--version|--show-(suites|tests|used-features)|--no-execute|-o|--output"

    def listed(self) -> list[str]:
        shown = self._answer([*self.arguments, "--show-tests"])
        # It lists its tests before it filters them.
        own = re.compile(option(self.arguments, "--filter"), re.IGNORECASE)
        return list(filter(own.search, re.findall(r"^  (.+ :: .+)$", shown, re.MULTILINE)))

    def run(self, names: Sequence[str] | None) -> Told:
        chosen = [f"--filter={any_of(names)}"] if names else []
        ours = [f"-Doutput_limit={1 << 30}", "-o", str(self.report)]
        told = Told(self.call([*self.arguments, *chosen, *ours]))
        if self.report.exists():
            tests = json.loads(self.report.read_bytes())["tests"]
            told.cases = sorted((_case(t, f"{self.folder}/") for t in tests), key=lambda c: c.name)
        # Its report leaves out those that it did not reach.
        planned = re.search(rb"^-- Testing: (\d+) ", told.done.output, re.MULTILINE)
        if planned and int(planned[1]) > len(told.cases):
            told.fault = f"it reported on {len(told.cases):,} of {int(planned[1]):,} tests"
        return told


def _case(test: dict[str, str], folder: str) -> Case:
    output, ending = test["output"] or "", _ENDINGS.get(test["code"], Ending.FAILED)
    if ending in (Ending.PASSED, Ending.XFAILED):
        ending = Ending.CUT if _CUT.search(output) else ending
        ending = Ending.GARBLED if "\ufffd" in _ECHO.sub("", output) else ending
    why = output.strip() if ending in (Ending.SKIPPED, Ending.NOT_RUN) else test["code"]
    commands = "".join(_ECHO.findall(output))
    output = _TRACED.sub(lambda line: "" if line[1] in commands else line[0], _ECHO.sub("", output))
    # It is lit that makes %s and %t absolute.
    return Case(test["name"], ending, raw(output.replace(folder, "")), why=why, unseen=LOST)
