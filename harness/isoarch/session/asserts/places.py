"""Which files are the project's own, and what a report calls them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

_OURS = os.path.abspath(os.path.join(__file__, "../../..")) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = "-packages/"


@dataclass
class Places:
    root: str = field(default_factory=os.getcwd)
    test_folders: set[str] = field(default_factory=set)
    """They may be outside the root, as with `--pyargs`."""
    _names: dict[str, str] = field(default_factory=dict)

    def set_root(self, root: str) -> None:
        self.root, self._names = root, {}

    def add_tests(self, folder: str) -> None:
        if folder not in self.test_folders:
            self.test_folders.add(folder)
            self._names = {}

    def name(self, file: str) -> str:
        """Empty for a file that is not the project's."""
        if (name := self._names.get(file)) is None:
            name = self._names[file] = "" if file[:1] == "<" else self._name(os.path.abspath(file))
        return name

    def _name(self, file: str) -> str:
        name = os.path.relpath(file, self.root)
        outside = name.startswith(os.pardir + os.sep)
        among_tests = os.path.dirname(file) in self.test_folders
        if file.startswith(_OURS):
            return ""
        if _INSTALLED not in (file if outside else name):
            return name if among_tests or not (outside or file.startswith(_STANDARD)) else ""
        # One target may import the project from its sources, and another from a build of them.
        name = file.rpartition(_INSTALLED)[2]
        sources = (n for n in (name, f"src/{name}") if os.path.isfile(os.path.join(self.root, n)))
        return next(sources, name if among_tests else "")


PLACES = Places()
