"""Seeding the global random generators, so that every target draws the same inputs."""

from __future__ import annotations

import random
import sys
import zlib
from typing import Any

from isoarch.session.after_import import AfterImport


class Seeds:
    def __init__(self) -> None:
        self.seed = 0
        self._generators = {"numpy.random": self._numpy, "torch": self._torch}
        self.reseed("")
        AfterImport(self._generators | {"hypothesis.core": _fix_hypothesis})

    def reseed(self, key: str) -> None:
        self.set_seed(zlib.crc32(ascii(key).encode()))

    def set_seed(self, seed: int) -> None:
        self.seed = seed
        random.seed(seed)
        for name, apply in self._generators.items():
            if name in sys.modules:
                apply(sys.modules[name])

    def _numpy(self, module: Any) -> None:
        module.seed(self.seed)

    def _torch(self, torch: Any) -> None:
        torch.default_generator.manual_seed(self.seed)
        if torch.version.cuda or torch.version.hip:
            torch.cuda.manual_seed_all(self.seed)


def _fix_hypothesis(core: Any) -> None:
    """As `--hypothesis-seed` does, which still has the last word."""
    if getattr(core, "global_force_seed", 0) is None:
        core.global_force_seed = 0
