"""Builds that are kept from one run of isoarch to the next.

An entry holds only what the build made or changed, to be laid over a fresh copy of the project. It
is one file, a header and then a tar archive, so it is whole or absent whoever else is at work.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isoarch.copying import Stamp, remove_tree, stamps
from isoarch.record.recording import Unexamined
from isoarch.record.secrets import Secrets
from isoarch.session.command.inputs import Inputs, are_unchanged, is_a_secret

MAX_BYTES = 4 << 30
"""Of all entries. Those that were used least recently go first."""
MAX_ENTRY_BYTES = 1 << 30
_LENGTH_BYTES, _CHUNK, _OVERLAP = 8, 1 << 24, 1 << 14


@dataclass(frozen=True)
class Header:
    key: str
    inputs: Inputs
    removed: list[Path]
    strangers: list[Unexamined]


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class KeptBuild:
    """Made when the copy in `area` is ready to be built.

    `slot` says which entry it is, so that a new build replaces the last. `key` must match too.
    """

    def __init__(self, folder: Path, slot: str, key: str, area: Path) -> None:
        self._file, self._key, self._area = folder / f"build-{slot[:12]}", key, area
        self._before: dict[Path, Stamp] = {}

    def restore(self) -> Header | None:
        """None if it must be built. Raises OSError if it has spoiled the copy."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(open(self._file, "rb", buffering=0))
                header = pickle.loads(file.read(int(file.read(_LENGTH_BYTES), 16)))
                usable = header.key == self._key and are_unchanged(header.inputs)
            except Exception:  # Whatever is wrong with an entry, the answer is to build.
                usable = False
            if not usable:
                self._before = stamps(self._area)
                return None
            for path in header.removed:
                remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
            try:
                self._tar("-xpf", "-", stdin=file)
            except OSError:
                self._file.unlink(missing_ok=True)
                raise
        with contextlib.suppress(OSError):
            os.utime(self._file)
        return header if isinstance(header, Header) else None

    def keep(self, inputs: Inputs | None, strangers: list[Unexamined], shown: list[Path]) -> None:
        """Unless it can't be trusted, or has a secret. `shown` has the places of environments."""
        partial = self._file.with_name(f"build-{os.urandom(6).hex()}.partial")
        with contextlib.suppress(OSError):
            self._file.unlink(missing_ok=True)
            after = stamps(self._area)
            changed = {p: stamp for p, stamp in after.items() if self._before.get(p) != stamp}
            removed = sorted(self._before.keys() - after)
            installed = any(p.is_relative_to(place) for place in shown for p in changed)
            if inputs is None or installed or not _may_be_kept(changed):
                return
            if any(is_a_secret(str(path), exists=True) for path in removed):
                return
            # Every folder, since some tools go by their times.
            paths = sorted(p for p in after if p in changed or stat.S_ISDIR(after[p].mode))
            names = b"".join(os.fsencode(f"./{p.relative_to(self._area)}\0") for p in paths)
            header = pickle.dumps(Header(self._key, inputs, removed, strangers))
            try:
                with open(partial, "xb", 0, opener=lambda p, f: os.open(p, f, 0o600)) as file:
                    file.write(b"%0*x" % (_LENGTH_BYTES, len(header)) + header)
                    options = ("--format=posix", "--no-recursion", "--null", "-T", "-")
                    self._tar("-cf", "-", *options, input=names, stdout=file)
                partial.rename(self._file)
            finally:
                partial.unlink(missing_ok=True)
            evict(self._file.parent, MAX_BYTES)

    def _tar(
        self,
        *words: str,
        input: bytes | None = None,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
    ) -> None:
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        done = subprocess.run(
            ["tar", *words], input=input, stdin=stdin, stdout=stdout, cwd=self._area, env=env
        )
        if done.returncode:
            raise OSError("tar failed")


def evict(folder: Path, most: int) -> None:
    entries: dict[Path, os.stat_result] = {}
    for path in folder.glob("build-" + "[0-9a-f]" * 12 + "*"):
        with contextlib.suppress(FileNotFoundError):
            entries |= {path: path.stat()} if path.is_file() else {}
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
        if (most := most - entries[path].st_size) < 0:
            path.unlink(missing_ok=True)


def _may_be_kept(changed: dict[Path, Stamp]) -> bool:
    files = [path for path, stamp in changed.items() if stat.S_ISREG(stamp.mode)]
    if sum(path.stat().st_size for path in files) > MAX_ENTRY_BYTES:
        return False
    secrets = Secrets(os.environ)
    return not any(is_a_secret(str(p)) or (secrets and _holds(p, secrets)) for p in files)


def _holds(path: Path, secrets: Secrets) -> bool:
    with open(path, "rb") as file:
        data = b""
        while chunk := file.read(_CHUNK):
            data = data[-_OVERLAP:] + chunk
            if secrets.in_output(data) != data:
                return True
    return False
