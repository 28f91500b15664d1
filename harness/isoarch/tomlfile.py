"""A TOML table whose errors name the file and line."""

from __future__ import annotations

import json
import math
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoarch.errors import InputError
from isoarch.wording import did_you_mean, shown

MAX_BYTES = 1 << 20
_EXPECTED: dict[object, str] = {
    str: "a string",
    bool: "true or false",
    float: "a number",
    list[dict[str, Any]]: "a list of tables, each under a heading in double brackets",
    tuple[str, ...]: 'a list of strings, such as ["…"]',
    dict: "a table",
}


@dataclass(frozen=True)
class TomlTable:
    path: Path
    text: str
    entries: dict[str, Any]
    start: int = 0
    """Where in the text to look for its keys."""

    @classmethod
    def read(cls, path: Path) -> TomlTable:
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(error.strerror or "can't be read", shown(path)) from None
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB", shown(path))
        try:
            text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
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

    def table(self, key: str) -> TomlTable:
        entries = self._typed(key, dict) if key in self.entries else {}
        return TomlTable(self.path, self.text, entries, self._offset(key) or self.start)

    def tables(self, key: str) -> list[TomlTable]:
        found = self._typed(key, list[dict[str, Any]]) if key in self.entries else []
        heading = rf"""^[ \t]*\[\[.*?\b{re.escape(key)}["']?[ \t]*\]\]"""
        starts = [each.start() for each in re.finditer(heading, self.text, re.MULTILINE)]
        at = self._offset(key) or self.start
        inline = re.compile(r"[\[,]\s*(?:#.*\s*)*\{")
        starts = starts or [each.end() for each in inline.finditer(self.text, at)]
        starts += [at] * len(found)
        return [TomlTable(self.path, self.text, *each) for each in zip(found, starts, strict=False)]

    def allow(self, keys: Iterable[str]) -> None:
        for key in self.entries:
            if key not in keys:
                raise self.error(key, f'unknown key "{key}". {did_you_mean(key, keys)}')

    def string(self, key: str, choices: Iterable[str] = ()) -> str:
        value: str = self._typed(key, str)
        self._check(key, value, r"[^\0]*")
        if choices and value.lower() not in choices:
            raise self.error(key, f'unknown {key} "{value}". {did_you_mean(value, choices)}')
        return value.lower() if choices else value

    def strings(self, key: str, pattern: str = r"[^\0]+") -> tuple[str, ...]:
        values: tuple[str, ...] = self._typed(key, tuple[str, ...])
        for value in values:
            self._check(key, value, pattern)
        return values

    def flag(self, key: str) -> bool:
        return bool(self._typed(key, bool))

    def number(self, key: str) -> float:
        """One that is finite, and not negative."""
        value: float = self._typed(key, float)
        if not 0 <= value < math.inf:
            raise self.error(key, f'"{key}" must be a finite number, and not negative')
        return value

    def error(self, key: str | None, cause: str) -> InputError:
        """With no key, it is placed at the table's heading."""
        offset = self.start if key is None else self._offset(key)
        line = None if offset is None else self.text.count("\n", 0, offset) + 1
        return InputError(cause, shown(self.path), line)

    def _typed(self, key: str, kind: Any) -> Any:
        import msgspec

        try:
            return msgspec.convert(self.entries[key], kind)
        except msgspec.ValidationError:
            raise self.error(key, f'"{key}" must be {_EXPECTED[kind]}') from None

    def _check(self, key: str, value: str, pattern: str) -> None:
        if not re.fullmatch(pattern, value):
            raise self.error(key, f'"{value}" is not valid in "{key}"')

    def _offset(self, key: str) -> int | None:
        # tomllib keeps no positions, so look for the key as it would be written.
        written = rf"""^(?:[^#\n]*?[\[.{{,])?[ \t]*["']?({re.escape(key)})["']?[ \t]*[=\].]"""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        found = re.compile(written, re.MULTILINE).search(self.text, line_start)
        return found.start(1) if found else None
