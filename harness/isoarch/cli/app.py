"""Choosing the command, and turning its errors into a message and an exit code."""

from __future__ import annotations

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from isoarch.cli import help_text
from isoarch.cli.help_text import COMMANDS
from isoarch.cli.options import Command, PassesOn
from isoarch.errors import IsoarchError
from isoarch.judge.results import Exit
from isoarch.wording import plain

app = typer.Typer(
    help="Do you get the same graph and the same bits on every target, and on every run?",
    epilog=help_text.epilog(help_text.FIRST_STEPS, exit_codes=True),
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


def run() -> None:
    # Only the command at hand is imported, so that `diff` does not pay for `run-matrix`.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    for name in asked or COMMANDS:
        module = import_module(f"isoarch.cli.{name.replace('-', '_')}")
        kind = PassesOn if getattr(module, "PASSES_ON", False) else Command
        summary, examples = COMMANDS[name]
        epilog = help_text.epilog(examples, exit_codes=name in help_text.JUDGING)
        if name in help_text.READING:
            from isoarch.readers.table import BUILT_IN

            epilog = f"--format takes: {', '.join(dict.fromkeys([*BUILT_IN, 'text']))}.\n\n{epilog}"
        app.command(name, cls=kind, short_help=summary, epilog=epilog)(module.command)
    # Imports leave no garbage, and the collector would add a sixth to their time.
    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="isoarch")
    except (IsoarchError, OSError) as error:
        print("isoarch: " + "\n".join(map(plain, str(error).split("\n"))), file=sys.stderr)
        sys.exit(Exit.USAGE)
