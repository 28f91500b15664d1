"""Run a script with all its threads and child processes in the engine."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from isoarch_kernels.runtime.devices import DEVICES
from isoarch_kernels.torch.block import enter_for_good


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m isoarch_kernels.torch", description=__doc__)
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    parser.add_argument("script")
    parser.add_argument("args", nargs=argparse.REMAINDER, help="the script's own arguments")
    options = parser.parse_args()
    if not os.path.exists(options.script):
        parser.error(f"there is no file {options.script}")
    # From the command line itself, since argparse drops a `--`.
    sys.argv = sys.argv[sys.argv.index(options.script, 1) :]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(options.script))
    enter_for_good(options.device)
    runpy.run_path(options.script, run_name="__main__")


if __name__ == "__main__":
    main()
