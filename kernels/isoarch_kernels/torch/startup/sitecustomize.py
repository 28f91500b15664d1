"""Run as a child Python starts, so that it enters the engine if it imports PyTorch.

Under the launcher, the child also takes the launcher's maths functions, from its first line.

The child may be any Python, so this imports nothing else of ours until then. It is found through
PYTHONPATH, or through `isoarch_same_bits.pth` where the child ignores or replaces that.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


def _enter(device: str) -> None:
    name = os.path.basename(_PACKAGE)
    if name not in sys.modules and importlib.util.find_spec(name) is None:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    try:
        block = importlib.import_module(name + ".torch.block")
    except ImportError as error:
        # No ImportError, which a program may take to mean that there is no PyTorch.
        raise RuntimeError(
            f"{sys.executable} was started inside same_bits(), but can't run the engine: {error}"
        ) from error
    block.enter_for_good(device)


def _take_maths(path: str) -> Callable[[Any], None] | None:
    """It returns what to do once numpy has loaded."""
    spec: Any = importlib.machinery.PathFinder.find_spec("isoarch_maths", [_HERE])
    maths: Any = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(maths)
        maths.install(path)
    except (ImportError, OSError):
        # As on another processor. If it imports PyTorch, it builds a library of its own.
        return None

    def cover_numpy(_: Any) -> None:
        if missed := maths.cover_numpy():
            raise RuntimeError(f"the launcher can't replace {missed[0]} in {sys.executable}")

    return cover_numpy


class _Finder:
    """Finds a package as Python would, and acts once it has loaded."""

    enters_same_bits = True

    def __init__(self, name: str, act: Callable[[Any], None]) -> None:
        self.name, self.act, self.is_asking = name, act, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Another finder may ask all the others in its turn.
        if name != self.name or self.is_asking:
            return None
        others = [x for x in sys.meta_path if x is not self and hasattr(x, "find_spec")]
        self.is_asking = True
        try:
            spec: Any = next(filter(None, (x.find_spec(name, path, target) for x in others)), None)
        finally:
            self.is_asking = False
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        load = spec.loader.exec_module

        def load_and_act(module: Any) -> None:
            load(module)
            if module.__name__ == self.name:
                self.act(module)

        spec.loader.exec_module = load_and_act
        return spec


def _watch(device: str | None) -> None:
    if not device or any(hasattr(x, "enters_same_bits") for x in sys.meta_path):
        return
    library = os.environ.get("ISOARCH_SAME_MATHS")
    acts = {
        "numpy": _take_maths(library) if library else None,
        "torch": lambda torch: _enter(device) if hasattr(torch, "_C") else None,
    }
    for name, act in acts.items():
        if act:
            sys.meta_path.insert(0, _Finder(name, act))
            if name in sys.modules:
                act(sys.modules[name])


_watch(os.environ.get("ISOARCH_SAME_BITS"))
if __name__ == "sitecustomize":
    # Make way for the one that this hides. If there is none, `site` expects the ImportError.
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]
    del sys.modules[__name__]
    importlib.import_module(__name__)
