"""A TOML table whose errors name the file and line."""

from __future__ import annotations

import codecs
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoarch.errors import InputError
from isoarch.wording import did_you_mean, shown

MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Table:
    path: Path
    text: str
    entries: dict[str, Any]
    start: int = 0
    """Where in the text to look for its keys."""

    @classmethod
    def read(cls, path: Path) -> Table:
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(error.strerror or "can't be read", shown(path)) from None
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB", shown(path))
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            text = re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
            return cls(path, text, tomllib.loads(text))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError("not UTF-8; save it as that", shown(path), line) from None
        except RecursionError:
            raise InputError("nested too deeply", shown(path)) from None
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).rpartition(" (at ")
            found = re.match(r"line (\d+)", place)
            line = int(found[1]) if found else text.rstrip().count("\n") + 1
            raise InputError(f"not valid TOML: {cause}", shown(path), line) from None

    def table(self, key: str) -> Table:
        entries = self.entries.get(key, {})
        if not isinstance(entries, dict):
            raise self.error(key, f'"{key}" must be a table')
        return Table(self.path, self.text, entries, self._offset(key) or self.start)

    def allow(self, keys: Iterable[str]) -> None:
        for key in self.entries:
            if key not in keys:
                raise self.error(key, f'unknown key "{key}". {did_you_mean(key, keys)}')

    def string(self, key: str, choices: Iterable[str] = ()) -> str:
        value = self.entries[key]
        if not isinstance(value, str) or "\0" in value:
            raise self.error(key, f'"{key}" must be a string')
        if not choices:
            return value
        if value.lower() not in choices:
            raise self.error(key, f'unknown {key} "{value}". {did_you_mean(value, choices)}')
        return value.lower()

    def strings(self, key: str, pattern: str = r"[^\0]+") -> tuple[str, ...]:
        values = self.entries[key]
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise self.error(key, f'"{key}" must be a list of strings, such as {key} = ["…"]')
        for value in values:
            if not re.fullmatch(pattern, value):
                raise self.error(key, f'"{value}" is not valid in "{key}"')
        return tuple(values)

    def flag(self, key: str) -> bool:
        value = self.entries[key]
        if not isinstance(value, bool):
            raise self.error(key, f'"{key}" must be true or false')
        return value

    def error(self, key: str, cause: str) -> InputError:
        offset = self._offset(key)
        line = None if offset is None else self.text.count("\n", 0, offset) + 1
        return InputError(cause, shown(self.path), line)

    def _offset(self, key: str) -> int | None:
        # tomllib keeps no positions, so look for the key as it would be written.
        written = rf"""^(?:[^#\n]*?[\[.{{,])?[ \t]*["']?({re.escape(key)})["']?[ \t]*[=\].]"""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        found = re.compile(written, re.MULTILINE).search(self.text, line_start)
        return found.start(1) if found else None
