"""Copied beside each side of `--against` as `sitecustomize`, so that every Python of it has it.

However the project is installed, its modules then come from this side's tree or not at all. A
command may start any Python, so this needs nothing recent.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))


def _is_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class OwnSources:
    def __init__(self, checkout: str, tree: str, folders: list[str], modules: list[str]) -> None:
        """`modules` are the project's top-level ones, and `folders` is where this tree has them."""
        self._checkout, self._tree = checkout, os.path.realpath(os.path.join(_HERE, tree))
        self._folders = [os.path.normpath(os.path.join(self._tree, each)) for each in folders]
        self._modules = modules

    def moved(self, path: str) -> str:
        """Its counterpart in this tree, if it is among the checkout's sources."""
        real = os.path.realpath(path)
        if self._tree == self._checkout or not _is_in(real, self._checkout):
            return path
        rest = real[len(self._checkout) :]
        pythons = (prefix for prefix in _PYTHON if prefix.startswith(self._checkout + os.sep))
        installed = "/site-packages" in rest or any(_is_in(real, each) for each in pythons)
        return path if installed else self._tree + rest

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] == "isoarch":
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        later = (each for each in others if "_pytest" not in type(each).__module__)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        origin = spec.origin if spec and spec.has_location else None
        if name in self._modules and (spec is None or "-packages" in (origin or "")):
            return self._or_missing(name, PathFinder.find_spec(name, self._folders))
        if origin and (own := self.moved(origin)) != origin:
            # The module may have become a package since, or have moved to another folder.
            home = os.path.dirname(own)
            home = os.path.dirname(home) if os.path.basename(own).startswith("__init__.") else home
            found = PathFinder.find_spec(name, [home, *(path or self._folders)])
            if os.path.isfile(own):
                found = importlib.util.spec_from_file_location(name, own)
            stays = found and found.origin and self.moved(found.origin) != found.origin
            return self._or_missing(name, None if stays else found)
        if spec and not origin and spec.submodule_search_locations:
            places = list(spec.submodule_search_locations)
            if (own_places := list(map(self.moved, places))) != places:
                spec.submodule_search_locations = own_places
        return spec

    def _or_missing(self, name: str, spec: ModuleSpec | None) -> ModuleSpec:
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r} in this revision", name=name)
        return spec


_PYTHON = {os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)}


def _start() -> None:
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]
    with open(os.path.join(_HERE, "side.json"), encoding="utf-8") as file:
        finder = OwnSources(**json.load(file))
    # This module hides any other of its name, such as the one that finds a target's build.
    if hidden := PathFinder.find_spec(__name__):
        assert hidden.loader
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    sys.path[:] = [own if os.path.exists(own := finder.moved(path)) else path for path in sys.path]
    sys.meta_path.insert(0, finder)


if __name__ == "sitecustomize":
    _start()
