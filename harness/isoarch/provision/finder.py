"""Copied beside a project's build as `sitecustomize`, so that every Python of the target has it.

The project's Python is imported from the working tree. Its compiled modules come from the wheel,
and win over the host's builds beside the source. So does Python that only the build makes.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder

_WHEEL = os.path.join(os.path.dirname(os.path.dirname(__file__)), "wheel")


class TargetBuild:
    tops: frozenset[str] = frozenset()

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        *parents, _ = parts = name.split(".")
        if parts[0] not in cls.tops:
            return None
        built = PathFinder.find_spec(name, [os.path.join(_WHEEL, *parents)])
        if built and isinstance(built.loader, ExtensionFileLoader):
            return built
        # Always an answer, since an editable install's own finder would load the host's build.
        own = PathFinder.find_spec(name, path)
        return own if own and (own.loader or not built or not built.loader) else built


if __name__ == "sitecustomize":
    TargetBuild.tops = frozenset(name.partition(".")[0] for name in os.listdir(_WHEEL))
    sys.meta_path.insert(0, TargetBuild)
