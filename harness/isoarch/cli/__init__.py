"""The `isoarch` command. Each of its commands has a file of its own."""

from __future__ import annotations

import gc
import signal
import sys
from types import FrameType

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Interrupted(BaseException):
    pass


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Cleaning up must not itself be interrupted.
    for each in _STOPPING:
        signal.signal(each, signal.SIG_IGN)
    raise _Interrupted(number)


def main() -> None:
    try:
        for each in _STOPPING:
            # Under nohup, a hang-up stays ignored.
            if each is not signal.SIGHUP or signal.getsignal(each) is not signal.SIG_IGN:
                signal.signal(each, _interrupt)
        # Only now, since Ctrl-C may come during these imports too.
        gc.disable()
        from isoarch.cli.app import run

        run()
    except BaseException as error:
        # Python wraps what is raised while a class is being made.
        stop = error.__cause__ or error
        if not isinstance(stop, _Interrupted):
            raise
        print("isoarch: interrupted. Every golden is whole.", file=sys.stderr)
        sys.exit(128 + stop.args[0])
