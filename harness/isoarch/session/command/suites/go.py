"""`go test`, by its events in JSON. A test is named `PACKAGE::TEST`, and a subtest is one too."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, any_of, option, raw

_ENDINGS = {"pass": Ending.PASSED, "skip": Ending.SKIPPED, "fail": Ending.FAILED}
_FRAME = re.compile(
    r"(?:=== (?P<step>RUN|PAUSE|CONT|NAME) +(?P<name>\S*)"
    r"|(?:    )*--- (?P<ending>PASS|FAIL|SKIP): (?P<ended>\S+) \([\d.]+s\))\n"
)
_SUMMARY = re.compile(
    r"^(testing: warning: no tests to run|-test\.shuffle \d+)\n"
    r"|((PASS|FAIL)\n)?(exit status \d+\n)?(ok  |FAIL|\?   )\t.*\n\Z|^(PASS|FAIL)\n",
    re.MULTILINE,
)
_LOST = "\udcff"
"""Stands for a byte that was not UTF-8."""


class Go(TestRunner):
    name, program, verbs = "go", r"go(1[\d.]*)?", ("test",)
    other_jobs = r"--?(h|help|c|n|(test\.)?(list|bench|fuzz))"
    compiles = verbatim = True

    def listed(self) -> list[str]:
        own = option(self.arguments, "-run", "--run").partition("/")[0]
        return [
            f"{event['Package']}::{event['Output'].strip()}"
            for event in _events(self._answer(self._with(f"-list={own or '.'}")))
            if re.fullmatch(r"(Test|Example|Fuzz)\w*\n", event.get("Output", ""))
        ]

    def run(self, names: Sequence[str] | None) -> Told:
        tops = [name.partition("::")[2].partition("/")[0] for name in names or ()]
        _, slash, subtests = option(self.arguments, "-run", "--run").partition("/")
        chosen = [f"-run={any_of(tops)}{slash}{subtests}"] if tops else []
        told = Told(self.call(self._with(*chosen)))
        packages: dict[str, _Package] = defaultdict(_Package)
        for event in _events(told.done.output.decode(errors="replace")):
            if event["Action"] == "build-output":
                told.detail += event["Output"]
            else:
                packages[event.get("Package", "")].take(event)
        for path, package in sorted(packages.items()):
            cases = list(package.cases(path))
            rest = _SUMMARY.sub("", package.rest())
            told.cases += cases
            told.rest += raw(rest)
            if package.running:
                told.fault = f"{path} stopped half way"
            elif package.failed and not any(case.ending is Ending.FAILED for case in cases):
                told.fault = f"{path} failed outside any test, or did not build"
            elif _LOST in rest:
                told.fault = f"{path} {Ending.GARBLED}"
        told.cases.sort(key=lambda case: case.name)
        told.detail += (told.rest + told.done.errors).decode(errors="replace")
        return told

    def _with(self, *flags: str) -> list[str]:
        """Of two flags the later wins, but all after -args is the test program's."""
        words = self.arguments
        end = next((at for at, w in enumerate(words) if w in ("-args", "--args")), len(words))
        # Without a count, go would repeat the results of an earlier run.
        count = [] if option(words, "-count", "--count") else ["-count=1"]
        return [*words[:end], "-json", *count, *flags, *words[end:]]


class _Package:
    """Before 1.20, go misses its own framing lines after output that lacks a final newline."""

    def __init__(self) -> None:
        self.running: dict[str, None] = {}
        self.failed = False
        self._endings: dict[str, set[Ending]] = defaultdict(set)
        self._printed: dict[str, list[str]] = defaultdict(list)
        self._line, self._named = "", ""
        self._truly = ""
        """The test that is printing, where go has lost track."""

    def take(self, event: dict[str, str]) -> None:
        test, action = event.get("Test", ""), event["Action"]
        if action != "output" or test != self._named:
            self._flush()
            self._truly = ""
        self._named = test
        if action == "output":
            self._line += event["Output"]
            if self._line.endswith("\n"):
                self._flush()
        elif action in ("start", "run"):
            self.running[test] = None
        elif action in _ENDINGS:
            self._end(test, action)

    def cases(self, path: str) -> Iterator[Case]:
        self._flush()
        for test in filter(None, {**self._endings, **self.running}):
            output = "".join(self._printed.pop(test, ()))
            endings = {Ending.CRASHED} if test in self.running else self._endings[test]
            endings |= {Ending.GARBLED} if _LOST in output else set()
            yield Case(f"{path}::{test}", max(endings, key=list(Ending).index), raw(output))

    def rest(self) -> str:
        """What `cases` left, with go's summary last."""
        return "".join("".join(self._printed[test]) for test in sorted(self._printed)[::-1])

    def _end(self, test: str, action: str) -> None:
        self.running.pop(test, None)
        self._endings[test].add(_ENDINGS[action])
        self.failed |= action == "fail"

    def _flush(self) -> None:
        line, self._line, test = self._line, "", self._truly or self._named
        frame = _FRAME.search(line)
        if frame and (frame["step"] or frame["ended"] in {*self.running, *self._endings}):
            line = line[: frame.start()]
            self._truly = frame["name"] or frame["ended"] or ""
            if frame["step"] == "RUN":
                self.running[frame["name"]] = None
            elif frame["ending"]:
                self._end(frame["ended"], frame["ending"].lower())
        self._printed[test].append(line)


def _events(text: str) -> Iterator[dict[str, str]]:
    # go writes a true U+FFFD as it is, and this escape for a byte that it can't read.
    text = re.sub(r"\\(\\|ufffd)", lambda found: found[0].replace("ufffd", "udcff"), text)
    # Before 1.24, this one line was not JSON. The exit status tells of it.
    return (json.loads(line) for line in text.split("\n") if line and not line.startswith("FAIL\t"))
