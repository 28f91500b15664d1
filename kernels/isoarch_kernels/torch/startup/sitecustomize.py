"""Run as a child Python starts, so that it enters the engine if it imports PyTorch.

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


class _Finder:
    """Finds PyTorch as Python would, and enters the engine once it has loaded."""

    enters_same_bits = True

    def __init__(self, device: str) -> None:
        self.device, self.is_asking = device, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # Another finder may ask all the others in its turn.
        if name != "torch" or self.is_asking:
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

        def load_and_enter(module: Any) -> None:
            load(module)
            if module.__name__ == "torch" and hasattr(module, "_C"):
                _enter(self.device)

        spec.loader.exec_module = load_and_enter
        return spec


def _watch(device: str | None) -> None:
    if not device or any(hasattr(x, "enters_same_bits") for x in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder(device))
    if "torch" in sys.modules:
        _enter(device)


_watch(os.environ.get("ISOARCH_SAME_BITS"))
if __name__ == "sitecustomize":
    # Make way for the one that this hides. If there is none, `site` expects the ImportError.
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]
    del sys.modules[__name__]
    importlib.import_module(__name__)
