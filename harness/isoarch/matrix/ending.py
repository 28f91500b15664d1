"""How a session ended. Python says some of that only in the log, which is read here alone."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass
from typing import NamedTuple

from isoarch.matrix.transcript import Death, Transcript
from isoarch.record.ids import function_name
from isoarch.record.printed import absent_module, error_lines
from isoarch.record.recording import Outcome, Run

_STACKS = re.compile(
    r"(?:Fatal Python error(?:: )?(.*)|(Timeout \().*)\n((?:(?:Thread|Current|Stack|  ).*\n|\n)*)"
)


class Stacks(NamedTuple):
    """What faulthandler printed, on a crash or a timeout."""

    cause: str = ""
    timed_out: bool = False
    frames: str = ""

    def down_to(self, function: str) -> str:
        """The stack of this function, without pytest's frames below it. Empty if none has it."""
        above, found, _ = self.frames.partition(f" in {function}\n")
        lines = above.rpartition("first):\n")[2].splitlines()
        return "\n".join(line.strip() for line in lines[-20:]) + f" in {function}" if found else ""


class Log(NamedTuple):
    last_words: str
    absent_module: str
    stacks: list[Stacks]

    @classmethod
    def parse(cls, text: str) -> Log:
        last_words = "\n".join(error_lines(text) or text.strip().splitlines()[-6:])
        stacks = [
            Stacks(cause, bool(late), frames) for cause, late, frames in _STACKS.findall(text)
        ]
        return cls(last_words, absent_module(last_words), stacks)


@dataclass(frozen=True)
class Ended:
    transcript: Transcript
    log: Log
    status: int | None
    """The process's exit status; None if we had to end it."""

    def why(self) -> str:
        """What to say of a session that died before its time."""
        if self.status is None:
            return "it hung"
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"it exited with status {self.status}"

    def casualty(self, death: Death, timeout: float) -> Run:
        function, stacks = function_name(death.test), self.log.stacks
        ours = self.status is None or any(each.timed_out for each in stacks)
        late = ours and death.seconds >= timeout * 0.8
        fitting = (s for s in reversed(stacks) if s.timed_out == late and s.down_to(function))
        own = next(fitting, Stacks())
        if late:
            message = f"it did not end within {timeout:g} s"
            return Run(death.test, Outcome.TIMEOUT, message, own.down_to(function))
        if self.status == 0 and self.transcript.exit_code is not None and not death.worker:
            return Run(death.test, Outcome.ERROR, "it ended the pytest session")
        message = own.cause or ("its worker died" if death.worker else self.why())
        return Run(death.test, Outcome.CRASHED, message, own.down_to(function))
