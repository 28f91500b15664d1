import os
import platform
import shutil
import sys
from pathlib import Path

import pytest

from ..harness.support import REPOSITORY, Workspace


class Reader(Workspace):
    """Someone who follows the manual, in an empty folder, with isoarch on their PATH."""

    def __init__(self, root):
        super().__init__(root)
        (root / "pyproject.toml").unlink()
        shutil.rmtree(root / "arch_profiles")
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            # The manual's machine has no GPU or Docker daemon, and no other plugins to load.
            "CUDA_VISIBLE_DEVICES": "",
            "DOCKER_HOST": f"unix://{root}/no-daemon",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }

    def shell(self, script, **options):
        return self.run("bash", "-ec", script, **options)

    def follow(self, script, **options):
        """Run commands that must all succeed, and give what they printed."""
        ran = self.shell(script, **options)
        assert ran.code == 0, ran.out + ran.err
        return ran.out

    def replay(self, transcript, **options):
        """Run each `$` line, and require the lines below it. Gives the exit codes."""
        codes = []
        for step in f"\n{transcript}".split("\n$ ")[1:]:
            command, *shown = step.splitlines()
            ran = self.shell(command, **options)
            assert ran.out.splitlines() == shown, ran.err
            codes.append(ran.code)
        return codes

    def copy(self, *names):
        """Bring these in from the repository, as a clone has them."""
        for name in names:
            if (REPOSITORY / name).is_dir():
                ignore = shutil.ignore_patterns("__pycache__")
                shutil.copytree(REPOSITORY / name, self.root / name, ignore=ignore)
            else:
                shutil.copy(REPOSITORY / name, self.root / name)

    def stand_in_for_power(self):
        """This machine plays ppc64le, since each emulated session would take four seconds."""
        self.profile("ppc64le", 'arch = "x86_64"')


@pytest.fixture
def reader(workspace):
    if platform.machine() != "x86_64":
        pytest.skip("the manual's examples are those of an x86_64 host")
    return Reader(workspace.root)
