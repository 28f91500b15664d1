"""The donor's values, by site and inputs. Inputs that keep giving one value take no more room."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import marshal
import os
from typing import Any

from isoarch.session.probes import plan
from isoarch.session.probes.trees import Tree, digest

MOST_KEYS, MOST_BYTES = 500_000, 150 << 20
_ENTRY_BYTES = 60
_BYTES_PER_WORK = 64


class Table:
    """The same inputs may give a new value each time, so entries also go by process and count."""

    def __init__(self, folder: str, donor: str) -> None:
        self._folder, self._donor = folder, donor
        self._entries: dict[bytes, list[tuple[int, int, bytes, int, int]]] | None = None
        self.restart()
        os.register_at_fork(after_in_child=self.restart)

    def restart(self) -> None:
        self._process: int | None = None
        self._counts: dict[bytes, int] = {}
        self._last: dict[bytes, bytes] = {}
        self._bytes = self._length = 0

    @property
    def is_full(self) -> bool:
        return max(len(self._counts), self._length // _ENTRY_BYTES) > MOST_KEYS

    def record(self, key: bytes, value: Tree, allowance: int) -> bool:
        """False if there was no room for the value itself."""
        when, data = self._when(key), marshal.dumps(value, 2)
        if self._last.get(key) == (mark := digest(data)):
            return True
        self._last[key] = mark
        size = len(data) if len(data) < allowance * _BYTES_PER_WORK else 0
        if size and self._bytes + size < MOST_BYTES:
            self._bytes = plan.append(f"{self._folder}/{plan.VALUES}", data)
        else:
            size = 0
        entry = marshal.dumps((key, *when, mark, self._bytes - size, size))
        self._length = plan.append(f"{self._folder}/{plan.TABLE}", entry)
        return bool(size)

    def look_up(self, key: bytes, own: Tree) -> tuple[Any] | None:
        """The donor's value, which is `own` itself if they agree. None if it is not known."""
        if not (entries := self._read().get(key)):
            return None
        process, count = self._when(key)
        before = bisect.bisect(entries, (process, count + 1))
        *_, mark, start, size = entries[max(before - 1, 0)]
        if mark == digest(marshal.dumps(own, 2)):
            return (own,)
        with open(f"{self._donor}/{plan.VALUES}", "rb") as file:
            file.seek(start)
            return (marshal.loads(file.read(size)),) if size else None

    def _read(self) -> dict[bytes, list[tuple[int, int, bytes, int, int]]]:
        if self._entries is None:
            entries: dict[bytes, list[Any]] = {}
            for record in plan.records(f"{self._donor}/{plan.TABLE}"):
                entries.setdefault(record[0], []).append(record[1:])
            for each in entries.values():
                each.sort()
            self._entries = entries
        return self._entries

    def _when(self, key: bytes) -> tuple[int, int]:
        if self._process is None:
            self._process = self._claim()
        count = self._counts[key] = self._counts.get(key, -1) + 1
        return self._process, count

    def _claim(self) -> int:
        for number in itertools.count():
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{self._folder}/{number}")
                break
        return number
