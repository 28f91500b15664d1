"""Run a script with all its threads and child processes in the engine."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from isoarch_kernels.errors import KernelError
from isoarch_kernels.runtime.devices import DEVICES
from isoarch_kernels.torch import refusals
from isoarch_kernels.torch.block import enter_for_good
from isoarch_kernels.torch.maths import library


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m isoarch_kernels.torch", description=__doc__)
    parser.add_argument(
        "--device", default="cpu", choices=DEVICES, help="where the engine computes"
    )
    parser.add_argument(
        "--survey",
        action="store_true",
        help="list all that the engine lacks, with PyTorch's kernels standing in, and exit 1",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the script is a module")
    parser.add_argument("script")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    return parser


def _is_module(name: str) -> bool:
    """Python itself reports on the rest of the name, which takes importing the package."""
    package = name.partition(".")[0]
    return bool(package and importlib.util.find_spec(package))


def main(words: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse_args(words)
    script, exists = options.script, _is_module if options.is_module else os.path.exists
    if not exists(script):
        parser.error(f"there is no {'module' if options.is_module else 'file'} {script}")
    if options.survey and not refusals.is_surveyed():
        return refusals.survey(sys.orig_argv[1:])
    # From the command line itself, since argparse drops a `--`.
    sys.argv = list(words[words.index(script) :])
    if not sys.flags.safe_path and not options.is_module:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    try:
        library.install()
        enter_for_good(options.device)
    except KernelError as error:
        parser.error(str(error))
    if options.is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(script, run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
