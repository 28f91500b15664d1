"""Reading the golden folder. `writing` changes it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from isoarch.errors import InputError
from isoarch.project import Project
from isoarch.store import envelope, names
from isoarch.store.kinds import kind_named

SHARED = "shared"


@dataclass(frozen=True)
class Golden:
    kind: str
    content: Any
    reason: str | None = None


def parse_golden(data: bytes, origin: str) -> Golden:
    found = envelope.parse(data, origin)
    return Golden(found.kind, kind_named(found.kind, origin).read(found), found.reason)


class Store:
    """The goldens as they stand at one moment: each folder is listed only once.

    Paths are strings relative to the project's root, as reports show them. An owner is SHARED or
    a target's name.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self._root = f"{project.root}/"
        self._folder = os.path.normpath(project.golden)
        self._listings: dict[str, dict[str, list[str]]] = {}

    def path(self, owner: str, key: names.Key) -> str:
        return f"{self._folder}/{owner}/{names.file_name(key)}"

    def stem(self, owner: str, test: str) -> str:
        return f"{self._folder}/{owner}/{names.stem(test)}"

    def files(self, stem: str) -> list[str]:
        """The goldens of one test."""
        return self._listing(stem.rpartition("/")[0]).get(stem, [])

    def exists(self, path: str) -> bool:
        return path in self.files(names.stem_of(path))

    def owners(self) -> list[str]:
        return self._entries(self._folder)

    def all_files(self, owner: str) -> Iterator[str]:
        for folder in self._entries(f"{self._folder}/{owner}"):
            for files in self._listing(f"{self._folder}/{owner}/{folder}").values():
                yield from files

    def load(self, path: str) -> Golden:
        """Raises InputError."""
        return parse_golden(self._read(path, envelope.MAX_FILE_BYTES), path)

    def key(self, path: str) -> names.Key | None:
        """Whose golden this says it is, if its header can be read."""
        try:
            with open(self._absolute(path), "rb") as file:
                return envelope.parse(file.read(1 << 20), path).key
        except (OSError, InputError):
            return None

    def _absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._root + path

    def _read(self, path: str, limit: int) -> bytes:
        try:
            with open(self._absolute(path), "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                if size > limit:
                    raise InputError(f"larger than the limit of {limit >> 30} GiB", path)
                return file.read(size)
        except OSError as error:
            raise InputError(error.strerror or "can't be read", path) from None

    def _entries(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self._absolute(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise InputError(error.strerror or "can't be listed", folder) from None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            by_stem = self._listings[folder] = {}
            for name in self._entries(folder):
                if name.endswith(names.SUFFIX) and name.count(".") == 2:
                    path = f"{folder}/{name}"
                    by_stem.setdefault(names.stem_of(path), []).append(path)
        return self._listings[folder]
