"""`cargo test`, by libtest's events in JSON. A test is named `PROGRAM SOURCE::TEST`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from isoarch.session.command.suites.base import Case, Ending, TestRunner, Told, raw

_ENDINGS = {"ok": Ending.PASSED, "ignored": Ending.SKIPPED, "failed": Ending.FAILED}
_DOCS = "doc-tests "
_PROGRAM = re.compile(
    r" +Running (?:unittests )?(?P<source>.+) \(.*/(?P<program>[^/]+)-[0-9a-f]{16}\)"
    r"| +Doc-tests (?P<crate>\S+)"
)
_EVENT = re.compile(r'\{ "type": "(?:suite|test|report)".*\}$', re.MULTILINE)
_FAILURE = re.compile(r"^error: (?:doc)?test failed, to rerun pass (?s:.*)", re.MULTILINE)
_THREAD = re.compile(r"^(thread '.*') \(\d+\)(?= panicked| has overflowed)", re.MULTILINE)
_LAYOUT = {"-q", "--quiet", "-v", "-vv", "--verbose", "--no-fail-fast", "--exact"}
_LAYOUT |= {"--nocapture", "--no-capture", "--show-output"}


class Cargo(TestRunner):
    name, program, verbs = "cargo", "cargo", ("test", "t")
    other_jobs = "-h|--help|--no-run|--list|--format|--message-format"
    variables: ClassVar = {
        # libtest gives JSON only if this is set. It names no crate, so the compiler stays stable.
        "RUSTC_BOOTSTRAP": os.environ.get("RUSTC_BOOTSTRAP") or "isoarch_no_crate",
        "CARGO_TERM_COLOR": "never",
        "CARGO_TERM_QUIET": "false",
        "CARGO_TERM_VERBOSE": "false",
    }
    compiles = one_stream = True

    @staticmethod
    def building(arguments: Sequence[str]) -> list[str] | None:
        own, _ = _split(arguments)
        return None if "--doc" in own else [*own, "--no-run"]

    def listed(self) -> list[str]:
        names = []
        for program, text in _programs(self._answer(self._with("--list"))):
            found = re.findall(r"^(.+): (?:test|benchmark|bench)$", text, re.MULTILINE)
            has_harness = re.search(r"^\d+ tests?, \d+ benchmarks?$", text, re.MULTILINE)
            names += [f"{program}::{name}" for name in found] if has_harness else [program]
        return names

    def run(self, names: Sequence[str] | None) -> Told:
        chosen = [name.partition("::")[2] for name in names or ()]
        if any(name.startswith(_DOCS) for name in names or ()):
            # rustdoc splits a name at its spaces, so its last word has to do.
            chosen = [word for name in chosen for word in name.split()[-1:]]
        elif chosen:
            chosen = ["--exact", *(name or "-" for name in chosen)]
        json_too = ("-Zunstable-options", "--format=json", "--show-output")
        told = Told(self.call(self._with(*json_too, *chosen)))
        for program, text in _programs(told.done.output.decode(errors="backslashreplace")):
            failed, text = bool(_FAILURE.search(text)), _FAILURE.sub("", text)
            events = [json.loads(line, strict=False) for line in _EVENT.findall(text)]
            if not events:
                # With `harness = false`, the program is one test.
                ending = Ending.FAILED if failed else Ending.PASSED
                told.cases.append(Case(program, ending, _printed(text)))
                continue
            cases = sorted(_cases(program, events), key=lambda case: case.name)
            suites = [event for event in events if event["type"] == "suite"]
            planned = sum(suite.get("test_count", 0) for suite in suites)
            if len(cases) != planned or suites[-1]["event"] == "started":
                told.fault = f"{program} stopped half way"
            elif failed and not any(case.ending is Ending.FAILED for case in cases):
                told.fault = f"{program} failed outside any test"
            told.cases += cases
            told.rest += _printed(re.sub(f"{_EVENT.pattern}\n", "", text, flags=re.MULTILINE))
        return told

    def _with(self, *flags: str) -> list[str]:
        own, theirs = _split(self.arguments)
        exact = ["--exact"] if "--exact" in self.arguments and "--exact" not in flags else []
        return [*own, "--no-fail-fast", "--", *theirs, *exact, *flags]


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """cargo's and libtest's, without those that we give or that change how they report."""
    words = [*(word for word in arguments if word not in _LAYOUT), "--"]
    return words[: words.index("--")], words[words.index("--") + 1 : -1]


def _programs(text: str) -> Iterator[tuple[str, str]]:
    """Each, with all that was printed while it ran. What comes before the first is the build's."""
    text = re.sub(r"^error: \d+ targets? failed:\n(    .*\n)*\Z", "", text, flags=re.MULTILINE)
    starts = list(re.finditer(f"^(?:{_PROGRAM.pattern})\n", text, re.MULTILINE))
    for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(text)], strict=False):
        name = f"{start['program']} {start['source']}"
        yield _DOCS + start["crate"] if start["crate"] else name, text[start.end() : end]


def _cases(program: str, events: Sequence[dict[str, Any]]) -> Iterator[Case]:
    running: dict[str, None] = {}
    unseen = "what doc tests print, which rustdoc drops" if program.startswith(_DOCS) else ""
    for event in (event for event in events if event["type"] == "test"):
        name = f"{program}::{event['name']}"
        if event["event"] == "started":
            running[name] = None
        elif event["event"] != "timeout":  # That only warns of a slow test.
            running.pop(name, None)
            why = event.get("message") or event.get("reason") or ""
            output = _printed(event.get("stdout", ""))
            yield Case(name, _ENDINGS[event["event"]], output, why=why, unseen=unseen)
    yield from (Case(name, Ending.CRASHED) for name in running)


def _printed(text: str) -> bytes:
    """Without the number of a thread, which libtest started."""
    return raw(_THREAD.sub(r"\1", text))
