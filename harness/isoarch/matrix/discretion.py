"""Masking secrets in all that is shown or saved. Until then, tests keep their true ids."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from isoarch.record.blobs import BlobFile
from isoarch.record.secrets import Secrets, known_secrets
from isoarch.record.values import Value

T = TypeVar("T")
_IDS = ("test", "deselected")
_KEYS = ("name", "origin", "path")
"""Fields by which things are told apart, so two that differ must still differ."""
_OURS = ("sha256", "data", "source", "target", "against", "reference", "required", "kind", "gauge")


def discreet(item: T) -> T:
    """A report or a recording, with every text in it masked, wherever that stands."""
    secrets = known_secrets()
    masks = dict.fromkeys(_IDS, functools.cache(secrets.in_id))
    masks |= dict.fromkeys(_KEYS, functools.cache(secrets.in_name))
    prose = functools.cache(lambda text: secrets.masked(secrets.in_name(text)))

    def walk(part: Any, mask: Callable[[str], str]) -> Any:
        if isinstance(part, str):
            return part if isinstance(part, Enum) else mask(part)
        if isinstance(part, tuple | list):
            found = [walk(each, mask) for each in part]
            return part if found == list(part) else getattr(part, "_make", type(part))(found)
        if isinstance(part, dict):
            return {walk(key, mask): walk(each, mask) for key, each in part.items()}
        if not dataclasses.is_dataclass(part) or isinstance(part, type):
            return part
        changed = {
            name: new
            for name in _fields(part.__class__)
            if (old := getattr(part, name)) is not None
            if (new := walk(old, masks.get(name, prose))) is not old and new != old
        }
        if "test" in changed and vars(part).get("causes"):
            # A command with the masked id would select nothing.
            causes = changed.get("causes", vars(part)["causes"])
            changed["causes"] = tuple(dataclasses.replace(c, replay="") for c in causes)
        return dataclasses.replace(part, **changed) if changed else part

    masked: T = walk(item, prose)
    return masked


@functools.cache
def _fields(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if each.init and each.name not in _OURS]


def on_arrival(value: Value, blobs: BlobFile, secrets: Secrets) -> Value:
    """Masked here, a value reads alike from every target, whichever of them has the variable."""
    if not secrets:
        return value
    masks = {"output": secrets.in_output, "text": secrets.hashed, "assertion": secrets.in_place}
    if (mask := masks.get(value.kind)) and (masked := mask(data := value.read())) != data:
        blob = blobs.add([masked])
        value = dataclasses.replace(value, sha256=blob.sha256, data=blob)
    leaves = (dataclasses.replace(leaf, path=secrets.in_name(leaf.path)) for leaf in value.leaves)
    name, origin = secrets.in_name(value.name), secrets.in_name(value.origin)
    return dataclasses.replace(value, name=name, origin=origin, leaves=tuple(leaves))
