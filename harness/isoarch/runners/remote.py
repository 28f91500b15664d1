"""A target that can't see this machine's files, and what it takes to vary its sessions."""

from __future__ import annotations

import secrets
import tarfile
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from isoarch.runners import bundle
from isoarch.targets.target import PreparedTarget


@dataclass
class Staging:
    """Files of ours that each session finds in `folder`. LD_PRELOAD can't quote, so it is plain."""

    folder: str = field(default_factory=lambda: f"/tmp/isoarch-{secrets.token_hex(8)}")
    files: dict[str, Path] = field(default_factory=dict)

    def pack(self, tar: tarfile.TarFile, under: str) -> None:
        for name, path in self.files.items():
            tar.add(path, f"{under}/{name}".lstrip("/"), filter=bundle.as_root)
        for name in ("t", "tmp"):
            bundle.add_entry(tar, f"{under}/{name}", type=tarfile.DIRTYPE)


@dataclass
class RemoteTarget(PreparedTarget):
    staging: Staging = field(default_factory=Staging)

    def scratch(self) -> str:
        return self.staging.folder

    def temporary(self, *, moved: bool) -> str:
        return f"{self.scratch()}/{'t' if moved else 'tmp'}"

    def lend(self, path: Path, name: str) -> str:
        self.staging.files[name] = path
        return f"{self.scratch()}/{name}"

    @abstractmethod
    def system(self) -> str:
        """Changes whenever a library that was built there may have to be built again."""

    @abstractmethod
    def run_python(self, code: str, env: Mapping[str, str]) -> str:
        """Run a script wherever a session may run. Gives one's output, or raises CommandFailed."""
