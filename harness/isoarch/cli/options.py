"""Options that several commands share."""

from __future__ import annotations

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from isoarch.errors import IsoarchError
from isoarch.verdict import LEVELS
from isoarch.wording import did_you_mean

PYTEST_ARGS = "pytest_args"


class Command(TyperCommand):
    """Its help names each argument as the manual does, where typer would add the Python type."""

    def _arguments(self) -> list[tuple[str, str]]:
        given = [each for each in self.params if isinstance(each, TyperArgument)]
        return [(each.metavar or str(each.name).upper(), each.help or "") for each in given]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        given = [each for each in self.get_params(ctx) if not isinstance(each, TyperArgument)]
        options = [record for each in given if (record := each.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class PassesOn(Command):
    """A command that keeps what follows `--` for pytest, in `context.meta[PYTEST_ARGS]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        ctx.meta[PYTEST_ARGS] = tuple(args[at + 1 :])
        return super().parse_args(ctx, args[:at])


def _target_names(incomplete: str) -> list[str]:
    from isoarch.project import find_project
    from isoarch.targets.profile import profile_names

    return [name for name in profile_names(find_project(Path.cwd())) if name.startswith(incomplete)]


def _level(name: str) -> str:
    if name.lower() not in LEVELS:
        raise IsoarchError(f'unknown level "{name}". {did_you_mean(name, LEVELS)}')
    return name.lower()


Tests = Annotated[
    list[str] | None,
    typer.Argument(metavar="[TESTS]...", help="Files, folders or test ids.", show_default=False),
]
Keyword = Annotated[
    str, typer.Option("-k", metavar="EXPR", help="Only tests that match, as in pytest.")
]
Arches = Annotated[
    list[str] | None,
    typer.Option(
        "--arch",
        metavar="NAME",
        autocompletion=_target_names,
        help="A target, which is then required. May be repeated.",
    ),
]
TargetNames = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="Targets.", autocompletion=_target_names)
]
Timeout = Annotated[
    float, typer.Option(metavar="S", min=0.01, max=1e6, help="Seconds for each test or step.")
]
NoGoldens = Annotated[
    bool, typer.Option("--no-goldens", help="Compare the targets with the reference, not goldens.")
]
Asserts = Annotated[
    bool, typer.Option("--asserts", help="Compare what the tests hand to their assertions.")
]
Run = Annotated[
    str | None,
    typer.Option("--run", metavar="CMD", help="Compare this command's output. No shell reads it."),
]
Output = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="Of the files that --run writes, compare only this. May be repeated."
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT",
        help="Leave out a path, stdout or stderr of --run; or a FILE:LINE or a test of --asserts. "
        "May be repeated.",
    ),
]
Scrub = Annotated[
    list[str] | None,
    typer.Option(metavar="REGEX", help="Mask its matches in the text of --run. May be repeated."),
]
Build = Annotated[
    list[str] | None,
    typer.Option(metavar="CMD", help="Run first, with the target's cc and c++. May be repeated."),
]
Accept = Annotated[bool, typer.Option("--accept", help="Write new and changed values as goldens.")]
Reason = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why a target needs goldens of its own.")
]
Prune = Annotated[bool, typer.Option("--prune", help="With --accept, delete unused goldens.")]
Level = Annotated[
    str,
    typer.Option(
        metavar="VERDICT",
        callback=_level,
        autocompletion=lambda: list(LEVELS),
        help=f"The gravest verdict that passes: {', '.join(LEVELS)}.",
    ),
]
Format = Annotated[
    str | None,
    typer.Option("--format", metavar="NAME", help="Read as this format, rather than detect it."),
]
IgnoreHidden = Annotated[
    bool, typer.Option("--ignore-hidden", help="Go by what is visible where a dump hides data.")
]
Json = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE", help='Write JSON. With "-", that is all the output.'),
]
Junit = Annotated[str | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]
Html = Annotated[str | None, typer.Option(metavar="FILE", help="Write one self-contained page.")]
Markdown = Annotated[str | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")]
Annotations = Annotated[
    bool, typer.Option("--annotations", help="Print annotations for GitHub Actions.")
]


def never_collect() -> None:
    """For a command that only builds graphs: collecting, even at exit, would find nothing."""
    gc.disable()
    atexit.register(gc.freeze)
