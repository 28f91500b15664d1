"""What one session has said so far."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec

from isoarch.matrix.discretion import on_arrival
from isoarch.record import wire
from isoarch.record.blobs import BlobFile
from isoarch.record.recording import Coverage, Environment, Outcome, Run, UnexaminedKind
from isoarch.record.secrets import Secrets, known_secrets
from isoarch.record.variation import Observed
from isoarch.store.outputs import classified
from isoarch.wording import listed


@dataclass(frozen=True)
class Death:
    test: str
    seconds: float
    """How long it had been running."""
    worker: str = ""


@dataclass
class Transcript:
    """`read` fills it, on a thread of its own if the session is still running."""

    blobs: BlobFile
    environment: Environment = field(default_factory=Environment)
    observed: Observed = field(default_factory=Observed)
    """What a varied run saw of its own conditions."""
    machines: set[str] = field(default_factory=set)
    collected: dict[str, None] = field(default_factory=dict)
    coverage: Coverage | None = None
    runs: dict[str, Run] = field(default_factory=dict)
    running: dict[str, float] = field(default_factory=dict)
    """When each test now in progress started."""
    deaths: list[Death] = field(default_factory=list)
    workers_down: dict[str, str] = field(default_factory=dict)
    wrong_answers: list[str] = field(default_factory=list)
    internal_error: str = ""
    """pytest's first. When a worker can't boot that is its own, and xdist's confusion follows."""
    compiles: bool = False
    failed_import: str = ""
    absent_module: str = ""
    """One whose failed import caused an error outside any test."""
    bad_usage: str = ""
    unavailable: str = ""
    missing_tool: str = ""
    no_device: str = ""
    """Why a test could not use the GPU, though the driver has one."""
    exit_code: int | None = None
    """pytest's, if the session reached its end."""
    fault: str = ""
    """Why the events could not be taken in."""
    secrets: Secrets = field(default_factory=known_secrets)
    heard: float = field(default_factory=time.monotonic)

    def read(self, stream: IO[bytes]) -> None:
        try:
            for event in wire.receive(stream):
                self.heard = time.monotonic()
                self._take(event, stream)
        except EOFError:
            pass  # The session died in the middle of a value, so that test has no result.
        except OSError as error:
            self.fault = f"can't store its values: {error.strerror or error}"
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            self.fault = f"its session sent something unreadable: {error}"

    def _take(self, event: dict[str, Any], stream: IO[bytes]) -> None:
        if "environment" in event:
            self.environment |= msgspec.convert(event["environment"], Environment)
            self.machines.add(event["machine"])
        if "observed" in event:
            self.observed.add(msgspec.convert(event["observed"], Observed))
        self.absent_module = self.absent_module or event.get("absent_module", "")
        match event["event"]:
            case "collected":
                self.collected |= dict.fromkeys(event["tests"])
            case "start":
                self.running[event["test"]] = self.heard
            case "run":
                self._take_run(event, stream)
            case "dropped":
                del self.running[event["test"]]
            case "died":
                # A worker that dies between tests takes none with it.
                if (started := self.running.pop(event["test"], None)) is not None:
                    self.deaths.append(Death(event["test"], self.heard - started, event["worker"]))
            case "worker_down":
                self.workers_down[event["worker"]] = event["cause"]
            case "internal_error":
                self.internal_error = self.internal_error or event["cause"]
            case "failed_import":
                self.failed_import = event["cause"]
            case "bad_usage":
                self.bad_usage = event["cause"]
            case "wrong":
                self.wrong_answers.append(event["answer"])
            case "unavailable":
                self.unavailable = event["reason"]
            case "end":
                self.exit_code = event["code"]

    def _take_run(self, event: dict[str, Any], stream: IO[bytes]) -> None:
        run = msgspec.convert(event["run"], Run)
        values = []
        for value, size in zip(run.values, event["sizes"], strict=True):
            blob = self.blobs.add(wire.chunks(stream, size))
            stored = dataclasses.replace(value, sha256=blob.sha256, data=blob)
            values.append(on_arrival(stored, self.blobs, self.secrets))
        if any(value.kind == "output" for value in values):
            values = list(classified(values, self.blobs))
        seconds = round(self.heard - self.running.pop(run.test, self.heard), 3)
        run = dataclasses.replace(run, values=tuple(values), seconds=seconds)
        self.runs[run.test] = _unless_done_elsewhere(run)
        self.missing_tool = event.get("missing_tool") or self.missing_tool
        self.no_device = event.get("no_device") or self.no_device
        self.compiles |= event.get("compiles", False)
        if "coverage" in event:
            self.coverage = msgspec.convert(event["coverage"], Coverage)


_DONE_ELSEWHERE = {
    UnexaminedKind.PROGRAM: "it ran a program that is not the target's: {}. Build it for the "
    "target, or list it under host_programs in the settings if it computes nothing.",
    UnexaminedKind.READY_MADE: "both sides would use the same {}. Have --build or the tests build "
    "it from each tree; or, if it is not this project's, list it under host_programs in the "
    "settings.",
}


def _unless_done_elsewhere(run: Run) -> Run:
    """A test that used the host's program, or both sides' build, is not run and has no values."""
    found = [each for each in run.unexamined if each.kind in _DONE_ELSEWHERE and each.fails]
    if not found:
        return run
    names = dict.fromkeys(each.what for each in found if each.kind is found[0].kind)
    message = _DONE_ELSEWHERE[found[0].kind].format(listed(list(names)))
    detail = "\n".join(filter(None, [run.message, run.detail]))
    return dataclasses.replace(
        run, outcome=Outcome.NOT_RUN, message=message, detail=detail, values=()
    )
