"""`python -m isoarch.session.build_wheel JOB`: a project's own backend, run on the target."""

from __future__ import annotations

import dataclasses
import os
import pickle
import pkgutil
import platform
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from isoarch.record.wire import TargetFacts
from isoarch.session import build_tools


@dataclass(frozen=True)
class WheelJob:
    target: TargetFacts
    backend: str
    first: tuple[str, ...]
    """Folders to import from before the target's own."""
    last: tuple[str, ...]
    folder: str
    """For the wheel, and for the tools."""


def main(job: WheelJob) -> None:
    folder = Path(job.folder)
    target = dataclasses.replace(job.target, machine=platform.machine(), python=sys.executable)
    os.environ.update(build_tools.variables(target, folder / "tools"))
    sys.path[:] = [*job.first, *sys.path, *job.last]
    # The backend's own helpers start this Python again.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    if job.target.emulated:
        # PyO3's build script runs on the host, and would not ask this Python.
        os.environ.setdefault("PYO3_CROSS_PYTHON_VERSION", sysconfig.get_python_version())
    settings = {}
    if job.backend.startswith("mesonpy") and job.target.emulated:
        settings = {"setup-args": [f"--cross-file={folder / 'tools' / build_tools.CROSS_FILE}"]}
    pkgutil.resolve_name(job.backend).build_wheel(job.folder, settings)


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
