"""What goes to a target that can't see this machine's files: a container or a remote host."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import io
import json
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, cast

from isoarch.project import Project
from isoarch.provision import dependencies, requirements
from isoarch.provision.languages import DRIVERS
from isoarch.record import environment
from isoarch.record.recording import Sent
from isoarch.runners.outgoing import Outgoing
from isoarch.targets.process import check_stop
from isoarch.targets.profile import Profile
from isoarch.targets.target import Progress, Unavailable

SURVEY = f"""{inspect.getsource(environment)}
import json
facts = system_versions() | dict(machine=platform.machine(), cpu=cpu_model())
facts["compiler"] = compiler_version()
facts["features"] = " ".join(cpu_features())
facts["cache"] = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
try:
    facts["gpu"] = find_gpu()
except LookupError as error:
    facts["no gpu"] = str(error)
print("\\n" + json.dumps(facts))
"""
"""A script that describes a Python which has nothing of ours yet."""


@contextlib.contextmanager
def archive() -> Iterator[tarfile.TarFile]:
    """A temporary tar file. What is added keeps its absolute path, less the leading slash."""
    with tempfile.TemporaryFile() as file, tarfile.open(fileobj=file, mode="w") as tar:
        yield tar


def finished(tar: tarfile.TarFile) -> IO[bytes]:
    tar.close()
    file = cast(IO[bytes], tar.fileobj)
    file.seek(0)
    return file


def as_root(info: tarfile.TarInfo) -> tarfile.TarInfo:
    check_stop()
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    return info


def add_contents(tar: tarfile.TarFile, paths: Iterable[Path]) -> None:
    """Files or folders, with what each link leads to in its place."""
    tar.dereference = True
    for path in paths:
        tar.add(path, filter=as_root)
    tar.dereference = False


def add_project(tar: tarfile.TarFile, outgoing: Outgoing) -> None:
    def relative(info: tarfile.TarInfo) -> tarfile.TarInfo:
        # On a remote host the project stands in another folder.
        if info.issym() and os.path.isabs(info.linkname):
            info.linkname = os.path.relpath(info.linkname, os.path.dirname(f"/{info.name}"))
        return as_root(info)

    for path in filter(os.path.lexists, outgoing.files):
        tar.add(path, recursive=False, filter=relative)
    add_contents(tar, outgoing.followed)


def add_entry(tar: tarfile.TarFile, path: str | Path, data: bytes = b"", **fields: Any) -> None:
    info = tarfile.TarInfo(str(path).lstrip("/"))
    for name, value in {"size": len(data), "mode": 0o755, **fields}.items():
        setattr(info, name, value)
    tar.addfile(info, io.BytesIO(data))


def summary(project: Project, outgoing: Outgoing, linked: Path) -> Sent:
    held_back = (os.path.relpath(path, project.root) for path in outgoing.held_back)
    count = len(outgoing.files) + len(outgoing.followed)
    return Sent(count, outgoing.size, dependencies.names_in(linked), tuple(held_back))


def held_back_hint(module: str) -> str:
    """For a module that this machine has, and that was not seen to be needed."""
    if dependencies.compiled_distribution(module) or not importlib.util.find_spec(module):
        return ""
    return f"No file that was sent imports {module} by name, so it stayed here. Import it in one."


def read_survey(output: str, where: str) -> dict[str, str]:
    try:
        facts: dict[str, str] = json.loads(output.strip().rpartition("\n")[2])
    except ValueError:
        raise Unavailable(f"{where} has no working Python: {output.strip()[-200:]}") from None
    if tuple(map(int, facts["python"].split(".")[:2])) < (3, 11):
        raise Unavailable(f"{where} has Python {facts['python']}; set `python` to 3.11 or later")
    return facts


def libraries(
    project: Project, profile: Profile, facts: dict[str, str], imports: set[str], progress: Progress
) -> tuple[list[Path], list[Path]]:
    """For a Python of the user's own: the folders to send, and those of them for its PYTHONPATH."""
    linked = dependencies.provide(progress, imports)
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
    return {d.variable: d.programs["clang"] for d in DRIVERS} if profile.compiler == "clang" else {}
