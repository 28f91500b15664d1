"""Options that several commands share."""

from __future__ import annotations

import atexit
import functools
import gc
import inspect
import math
from collections.abc import Callable
from dataclasses import is_dataclass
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


def _share(given: float | None) -> float | None:
    if given is not None and not 0 <= given <= 1:
        raise typer.BadParameter(f"{given:g} is no share of a tolerance. Give 0 to 1, such as 0.5.")
    return given


def _tolerance(given: float) -> float:
    if not 0 <= given < math.inf:
        raise typer.BadParameter(f"{given:g} is no tolerance. Give a finite number, 0 or more.")
    return given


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
        help="A target, which is then required, or all for every CPU. May be repeated.",
    ),
]
TargetNames = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="Targets.", autocompletion=_target_names)
]
Timeout = Annotated[
    float, typer.Option(metavar="S", min=0.01, max=1e6, help="Seconds for each test or step.")
]
Budget = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=0,
        max=1e6,
        envvar="ISOARCH_BUDGET",
        help="Time for finding the lines and the cures. 0 turns the search off.",
    ),
]
NoGoldens = Annotated[
    bool, typer.Option("--no-goldens", help="Compare the targets with the reference, not goldens.")
]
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
Margin = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        callback=_share,
        help="With --asserts, pass a difference within this share of its assertion's tolerance.",
    ),
]
Rtol = Annotated[
    float,
    typer.Option(
        metavar="X", callback=_tolerance, help="Relative tolerance for arrays and numbers in text."
    ),
]
Atol = Annotated[
    float,
    typer.Option(
        metavar="X", callback=_tolerance, help="Absolute tolerance for arrays and numbers in text."
    ),
]
Json = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE", help='Write JSON. With "-", that is all the output.'),
]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. typer wants each by itself."""
    own = inspect.signature(command, eval_str=True).parameters
    groups = {
        name: inspect.signature(each.annotation, eval_str=True).parameters
        for name, each in own.items()
        if isinstance(each.annotation, type) and is_dataclass(each.annotation)
    }

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        for name, fields in groups.items():
            given[name] = own[name].annotation(**{field: given.pop(field) for field in fields})
        command(**given)

    every = [each for name in own for each in groups.get(name, {name: own[name]}).values()]
    vars(flat)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in every])
    flat.__annotations__ = {each.name: each.annotation for each in every}
    return flat


def given(context: typer.Context) -> set[str]:
    """The names of the parameters that the command line has."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name != "DEFAULT"}


def never_collect() -> None:
    """For a command that only builds graphs: collecting, even at exit, would find nothing."""
    gc.disable()
    atexit.register(gc.freeze)
