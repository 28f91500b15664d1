"""Rewrites the parts of the manual that the code already holds.

    python docs/generate.py

A part stands between `<!-- generated: NAME -->` and `<!-- end -->`, and `PARTS` has its function.
The list of operators needs PyTorch.
"""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperArgument

from isoarch.cli.help_text import COMMANDS

PART = re.compile(r"<!-- generated: ([\w-]+) -->.*?<!-- end -->", re.DOTALL)
# In a help or a remedy: a flag, a keyword argument, a call, or a name with an underscore.
CODE = re.compile(
    r"(?<![\w`.-])(--?[a-z][\w=-]*|\w+=(?!\w)|\w+\([^)]*\)|np\.\w+|\[env\]|\w*_[\w=-]+)"
)


def marked(text: str) -> str:
    """Plain text as Markdown."""
    return text if "`" in text else CODE.sub(r"`\1`", text)


def bullet(text: str) -> str:
    return textwrap.fill(
        f"- {text}", 100, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    heads = list(heads)
    yield f"| {' | '.join(heads)} |"
    yield "|" + "---|" * len(heads)
    yield from (f"| {' | '.join(row)} |" for row in rows)


def parameters(command: str) -> list[Any]:
    app = typer.Typer(add_completion=False)
    app.command()(import_module(f"isoarch.cli.{command.replace('-', '_')}").command)
    return typer.main.get_command(app).params


@functools.cache
def takers() -> dict[tuple[str, str], list[str]]:
    """Each option's usage and help, and the commands that have just those."""
    found: dict[tuple[str, str], list[str]] = {}
    for name in COMMANDS:
        for each in parameters(name):
            if not isinstance(each, TyperArgument) and not each.hidden:
                usage = f"{each.opts[0]} {each.metavar or ''}".strip()
                default = f"{each.default:g}" if isinstance(each.default, float) else each.default
                text = marked(each.help) + (f" Default: {default}." if each.default else "")
                found.setdefault((usage, text), []).append(name)
    return found


def commands() -> Iterator[str]:
    for name, (summary, _) in COMMANDS.items():
        given = [each for each in parameters(name) if isinstance(each, TyperArgument)]
        usage = " ".join([name, *(each.metavar or str(each.name).upper() for each in given)])
        yield bullet(f"**`{usage}`**: {summary}")
        for (option, text), names in takers().items():
            if names == [name]:
                yield textwrap.indent(bullet(f"`{option}`: {text}"), "  ")


def shared_options() -> Iterator[str]:
    for (option, text), names in takers().items():
        if len(names) > 1:
            yield bullet(f"`{option}` ({', '.join(names)}): {text}")


def between_runs() -> Iterator[str]:
    from isoarch.variation.factors import FACTORS
    from isoarch.variation.factors.surroundings import HISTORY

    rows = [(f"`{each.name}`", each.how, marked(each.remedy)) for each in (*FACTORS, HISTORY)]
    return table(("Factor", "How it is varied", "Remedy"), rows)


def between_targets() -> Iterator[str]:
    from isoarch.causes.between_targets.factors import FACTORS

    rows = [
        (f"`{each.name}`", each.confirmed_by, each.suspected_from, marked(each.remedy))
        for each in FACTORS
    ]
    return table(("Factor", "Confirmed by", "Suspected from", "Remedy"), rows)


def operators() -> Iterator[str]:
    """By the module that holds their rules, whose docstring starts with what they are."""
    from isoarch_kernels.torch.rules import table as rules

    modules = [each for each in vars(rules).values() if hasattr(each, "RULES")]
    for module in modules:
        kind = re.split(r"\.\s|\.$", module.__doc__)[0]
        names = [name for name in module.RULES if "backward" not in name and "." not in name]
        names.sort(key=lambda name: name.strip("_"))
        yield bullet(f"**{kind}:** " + ", ".join(f"`{name}`" for name in names))


PARTS: dict[str, Callable[[], Iterable[str]]] = {
    "commands": commands,
    "shared-options": shared_options,
    "between-runs": between_runs,
    "between-targets": between_targets,
    "operators": operators,
}


def part(name: str) -> str:
    return "\n".join([f"<!-- generated: {name} -->", "", *PARTS[name](), "", "<!-- end -->"])


if __name__ == "__main__":
    for page in Path(__file__).parent.rglob("*.md"):
        text = page.read_text(encoding="utf-8")
        if (new := PART.sub(lambda found: part(found[1]), text)) != text:
            page.write_text(new, encoding="utf-8")
