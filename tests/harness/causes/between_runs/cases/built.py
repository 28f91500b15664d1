"""Each program is compiled once, since a shake runs its test dozens of times."""

import os
import shutil
from pathlib import Path


def built(target, source, flags=(), shared=False):
    path = Path(os.environ["CASES_BUILD"], f"{target.name}-{source}.{'so' if shared else 'out'}")
    if not path.exists():
        shutil.copy(target.compile([source], flags, shared=shared), path)
    return path


def native(target, source, case):
    flags = ["-O1", "-pthread", *(["-fopenmp"] if source.endswith(".c") else [])]
    return target.run([built(target, source, flags), case]).stdout
