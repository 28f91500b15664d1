"""The `isoarch` command: arguments and exit codes. Each command has a file of its own."""

from __future__ import annotations

import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Annotated

import typer

from isoarch.cli.options import PassesOn
from isoarch.errors import IsoarchError
from isoarch.judge.results import Exit
from isoarch.wording import plain

COMMANDS = (
    "run-matrix",
    "judge",
    "review",
    "shake",
    "diff",
    "canon",
    "targets",
    "prepare",
    "init",
    "import-expect",
)

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

app = typer.Typer(
    help="Do you get the same graph and the same bits on every target, and on every run?",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"isoarch {version('isoarch')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Cleaning up must not itself be interrupted.
    for each in _STOPPING:
        signal.signal(each, signal.SIG_IGN)
    raise _Interrupted(number)


class _Interrupted(BaseException):
    pass


def main() -> None:
    # Only the command at hand is imported, so that `diff` does not pay for `run-matrix`.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    for name in asked or COMMANDS:
        module = import_module(f"isoarch.cli.{name.replace('-', '_')}")
        kind = PassesOn if getattr(module, "PASSES_ON", False) else None
        app.command(name, cls=kind)(module.command)
    for each in _STOPPING:
        # Under nohup, a hang-up stays ignored.
        if each is not signal.SIGHUP or signal.getsignal(each) is not signal.SIG_IGN:
            signal.signal(each, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="isoarch")
    except (IsoarchError, OSError) as error:
        print("isoarch: " + "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
        sys.exit(Exit.USAGE)
    except _Interrupted as stop:
        print("isoarch: interrupted. Every golden is whole.", file=sys.stderr)
        sys.exit(128 + stop.args[0])
