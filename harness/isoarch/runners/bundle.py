"""What goes to a target that can't see this machine's files: a container or a remote host."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from pathlib import Path

from isoarch.project import Project
from isoarch.provision import dependencies, requirements
from isoarch.record import environment
from isoarch.targets.files import project_files
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable

SURVEY = f"""{inspect.getsource(environment)}
import json
facts = describe() | hardware()
facts["cache"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
try:
    facts["gpu"] = find_gpu()
except LookupError as error:
    facts["no gpu"] = str(error)
print("\\n" + json.dumps(facts))
"""
"""A script that describes a Python which has nothing of ours yet."""


def files_below(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def working_files(project: Project, folders: Iterable[Path]) -> list[Path]:
    """The project without its goldens, and the folders that are edited in place."""
    files = project_files(project.root, project.root / project.golden)
    for folder in folders:
        if not folder.is_relative_to(project.root):
            files += project_files(folder)
    return list(dict.fromkeys(files))


def read_survey(output: str, where: str) -> dict[str, str]:
    try:
        facts: dict[str, str] = json.loads(output.strip().rpartition("\n")[2])
    except ValueError:
        raise Unavailable(f"{where} has no working Python: {output.strip()[-200:]}") from None
    if tuple(map(int, facts["python"].split(".")[:2])) < (3, 11):
        raise Unavailable(f"{where} has Python {facts['python']}; set `python` to 3.11 or later")
    return facts


def libraries(
    project: Project, profile: Profile, facts: dict[str, str], progress: Progress
) -> tuple[list[Path], list[Path]]:
    """For a Python of the user's own: the folders to send, and those of them for its PYTHONPATH."""
    linked = dependencies.provide(progress)
    sent, path = [linked], [linked / dependencies.BOOT, linked / dependencies.ESSENTIAL]
    if profile.requirements:
        wheels = requirements.Platform(facts["machine"], facts["python"], facts.get("libc", ""))
        site = requirements.provide(profile.requirements, wheels, project.root, progress)
        sent, path = [*sent, site], [*path, site]
    return sent, path


def refuse_what_needs_a_sysroot(profile: Profile) -> None:
    """Ignoring these keys would pass a target that is not what its profile says."""
    if profile.packages:
        raise Unavailable("`packages` can't be added to an image or a host of your own")
    if profile.cpu:
        raise Unavailable("`cpu` needs our emulator, which an image or a host of your own lacks")


def compiler_variables(profile: Profile) -> dict[str, str]:
    """Nothing is provisioned there, so clang must be its own."""
    return {"CC": "clang", "CXX": "clang++"} if profile.compiler == "clang" else {}
