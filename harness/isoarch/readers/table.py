"""The formats that isoarch reads. A format is a module that exports `FORMAT`, and a name here."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module

from isoarch.errors import IsoarchError
from isoarch.readers.source import Format

ENTRY_POINT_GROUP = "isoarch.readers"

BUILT_IN = ("torchscript", "fx", "jaxpr", "mlir", "hlo", "onnx", "llvm", "tvm")
"""Packages of this one. Where two formats start at the same offset, the earlier wins."""

_ALIASES = {"stablehlo": "mlir"}


def formats() -> Iterator[Format]:
    """Every format that loads: those of installed plugins, then the built-in ones."""
    for name in _plugins():
        with suppress(IsoarchError):
            yield format_named(name)
    yield from map(format_named, BUILT_IN)


def plugin_problems() -> Iterator[str]:
    """Why each plugin that `formats` leaves out can't be loaded."""
    for name in _plugins():
        try:
            format_named(name)
        except IsoarchError as error:
            yield str(error)


@cache
def format_named(name: str) -> Format:
    """One format. Raises `IsoarchError` if there is none of that name, or it can't be loaded."""
    built_in = _ALIASES.get(name.lower(), name.lower())
    if built_in in BUILT_IN:
        found: Format = import_module(f"isoarch.readers.{built_in}").FORMAT
        return found
    if name in _plugins():
        return _load_plugin(name)
    if name == "text":
        raise IsoarchError("text can be compared, but has no canonical form")
    known = [*BUILT_IN, *_ALIASES, *_plugins()]
    near = difflib.get_close_matches(name, known, 1)
    hint = f'Did you mean "{near[0]}"?' if near else "Is the package that reads it installed?"
    raise IsoarchError(f"unknown format {name!r}. {hint} The formats are {', '.join(known)}.")


@cache
def _plugins() -> dict[str, str]:
    """Each plugin's name, and its "module:attribute"."""
    from importlib.metadata import entry_points

    points = entry_points(group=ENTRY_POINT_GROUP)
    return dict(sorted((p.name, p.value) for p in points if p.name not in BUILT_IN))


def _load_plugin(name: str) -> Format:
    from importlib.metadata import EntryPoint

    target = _plugins()[name]
    problem = f'the reader "{name}" ({target})'
    try:
        found = EntryPoint(name, target, ENTRY_POINT_GROUP).load()
    except Exception as error:
        raise IsoarchError(
            f"{problem} can't be loaded: {error!r}. Mend or uninstall it."
        ) from error
    if not isinstance(found, Format) or found.dialect.name != name:
        raise IsoarchError(f'{problem} must be an isoarch Format whose dialect is named "{name}"')
    return found
