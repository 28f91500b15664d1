"""The file name of each value.

A value's file is `FOLDER/TEST.NAME.golden`. Each part is spelled out when it is short and holds
only lower-case letters, digits, `_` and `-`. Any other part is simplified and gains `+` and a
hash, so that no two values share a file, even where names are compared without case.
"""

from __future__ import annotations

import functools
import hashlib
import re
from typing import NamedTuple

SUFFIX = ".golden"
_TEST_BYTES, _NAME_BYTES, _FOLDER_BYTES = 84, 36, 128
_PLAIN_TEST = re.compile(r"(\w+)(?:\[([\w-]+)\])?", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w-]+", re.ASCII)
_PLAIN_FILE = re.compile(r"(\w[\w-]*/)*\w[\w-]*\.py", re.ASCII)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


ASSERTIONS = "@asserts"
"""A shelf is the folder of one piece of work. No test file's folder has an `@`."""
NAMED, UNNAMED = "@command.", "@run."


class Key(NamedTuple):
    test: str
    name: str


@functools.cache
def folder_name(file: str) -> str:
    plain = file.removesuffix(".py").replace("/", ".") if _PLAIN_FILE.fullmatch(file) else None
    return _part(file, plain, _FOLDER_BYTES)


@functools.lru_cache(maxsize=64)
def stem(test: str) -> str:
    """`FOLDER/TEST`, which all the values of one test share."""
    file, _, function = test.partition("::")
    found = _PLAIN_TEST.fullmatch(function)
    plain = "-".join(filter(None, found.groups())) if found else None
    return f"{folder_name(file)}/{_part(function, plain, _TEST_BYTES)}"


def command_shelf(name: str, *, named: bool) -> str:
    """`name` is the one that the settings give to a command, or else its words."""
    plain = name if _PLAIN_NAME.fullmatch(name) else None
    return (NAMED if named else UNNAMED) + _part(name, plain, _TEST_BYTES)


def is_shelf(folder: str) -> bool:
    return folder.startswith("@")


def value_file(stem: str, name: str) -> str:
    return f"{stem}.{_name(name)}{SUFFIX}"


def file_name(key: Key) -> str:
    """The value's file, relative to `golden/shared` or to a target's folder."""
    return value_file(stem(key.test), key.name)


def stem_of(file: str) -> str:
    return file.rsplit(".", 2)[0]


@functools.lru_cache(maxsize=256)
def _name(name: str) -> str:
    return _part(name, name if _PLAIN_NAME.fullmatch(name) else None, _NAME_BYTES)


def _part(text: str, plain: str | None, limit: int) -> str:
    if (
        plain
        and len(plain) <= limit
        and plain == plain.lower()
        and not _WINDOWS_DEVICE.match(plain)
    ):
        return plain
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:12]
    simplified = re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-").lower()
    return f"{simplified[: limit - 13]}+{digest}"
