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

    def add(self, path: Path, name: str) -> str:
        """Where the target will find this file or folder."""
        self.files[name] = path
        return f"{self.folder}/{name}"

    def pack(self, tar: tarfile.TarFile, under: str) -> None:
        for name, path in self.files.items():
            tar.add(path, f"{under}/{name}".lstrip("/"), filter=bundle.as_root)
        bundle.add_entry(tar, f"{under}/t", type=tarfile.DIRTYPE)

    @property
    def temporary(self) -> str:
        """An empty folder."""
        return f"{self.folder}/t"


@dataclass
class RemoteTarget(PreparedTarget):
    staging: Staging = field(default_factory=Staging)
    moved: bool = False
    """Whether its sessions find the project in another folder than usual."""
    fixed_addresses: bool = False
    """Whether its sessions are to start without address space randomisation, if they may."""

    @abstractmethod
    def system(self) -> str:
        """Changes whenever a library that was built there may have to be built again."""

    @abstractmethod
    def run_python(self, code: str, env: Mapping[str, str]) -> str:
        """Run a script wherever a session may run. Gives one's output, or raises CommandFailed."""

    def keep_order(self) -> None:
        """From now on, run the tests of a session in one process, and always in one place."""
