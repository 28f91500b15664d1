"""One of the two trees that `--against` compares: the user's checkout, or a revision of it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from isoarch.copying import PATH_END, PATH_START, is_environment
from isoarch.record.wire import Against


@dataclass(frozen=True)
class Side:
    checkout: Path
    tree: Path
    """The checkout itself, or a folder that stands for it."""
    hook: Path
    """A folder that goes first on PYTHONPATH, so that the project is imported from `tree`."""
    against: Against | None = None

    def moved(self, text: str) -> str:
        """With each path into the checkout led into the tree, but for installed environments."""
        if self.tree == self.checkout or str(self.checkout) not in text:
            return text

        def own(found: re.Match[str]) -> str:
            path = Path(f"{self.checkout}{found[2]}")
            inside = [each for each in (path, *path.parents) if self.checkout in each.parents]
            shared = any(map(is_environment, inside))
            return found[0] if shared else f"{found[1] or ''}{self.tree}{found[2]}"

        name = re.escape(str(self.checkout))
        return re.sub(rf"{PATH_START}(-\w)?{name}{PATH_END}((?:/[\w.+-]+)*)", own, text)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        ours = ("ISOARCH_", "LD_PRELOAD", "HOME", "TMPDIR", "XDG_")
        found = {
            name: text if name.startswith(ours) else self.moved(text) for name, text in env.items()
        }
        paths = [str(self.hook), *filter(None, found.get("PYTHONPATH", "").split(os.pathsep))]
        cache = shlex.join(["-o", f"cache_dir={self.hook}-cache"])
        found["PYTEST_ADDOPTS"] = f"{found.get('PYTEST_ADDOPTS', '')} {cache}"
        # Bytecode would be left in the checkout, and goes stale in a tree that is edited quickly.
        return found | {
            "PYTHONPATH": os.pathsep.join(dict.fromkeys(paths)),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
