"""Values' bytes, kept in one file so that a run's memory does not grow with them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO


class BlobFile:
    """An open file of blobs. It closes when its last blob is dropped."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._end = 0
        self._known: dict[str, Blob] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def temporary(cls) -> BlobFile:
        """A file with no name, so that nothing is left behind however the run ends."""
        with tempfile.TemporaryFile() as file:
            return cls(os.dup(file.fileno()))

    def add(self, chunks: Iterable[bytes]) -> Blob:
        """Append one blob. Bytes that the file already holds take no more room."""
        with self._lock:
            digest, end = hashlib.sha256(), self._end
            for chunk in chunks:
                digest.update(chunk)
                view = memoryview(chunk)
                while view:
                    written = os.pwrite(self.descriptor, view, end)
                    view, end = view[written:], end + written
            sha256 = digest.hexdigest()
            if sha256 not in self._known:
                self._known[sha256] = Blob(self, self._end, end - self._end, sha256)
                self._end = end
            return self._known[sha256]


@dataclass(frozen=True)
class Blob:
    file: BlobFile
    offset: int
    size: int
    sha256: str

    def read(self) -> bytes:
        return os.pread(self.file.descriptor, self.size, self.offset)

    def copy_to(self, file: IO[bytes]) -> int:
        """As `file.write(self.read())`, but large blobs pass through no memory of ours."""
        done = 0
        if self.size > 1 << 16:
            file.flush()
            source, left = self.file.descriptor, self.size
            # Some file systems can't. Any other fault shows again below.
            with contextlib.suppress(OSError):
                while sent := left and os.sendfile(file.fileno(), source, self.offset + done, left):
                    done, left = done + sent, left - sent
        return done + file.write(
            os.pread(self.file.descriptor, self.size - done, self.offset + done)
        )
