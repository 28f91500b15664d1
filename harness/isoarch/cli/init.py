"""`isoarch init`."""

from __future__ import annotations

import importlib.metadata
import json
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from isoarch.errors import IsoarchError
from isoarch.project import Project, find_project
from isoarch.shipped import shipped
from isoarch.tomlfile import TomlTable
from isoarch.wording import shown

_SETTINGS = """\
[tool.isoarch]
# The first target is the reference. `isoarch targets` lists the others.
targets = ["x86_64", "ppc64le", "cuda"]
golden = "{golden}"
profiles = "{profiles}"
"""
_FIRST_TEST = '''\
"""A first test. `isoarch run-matrix --accept` stores its value; later runs compare with that."""

import numpy as np


def test_polynomial_has_the_same_bits_everywhere(golden):
    x = np.arange(-4, 4, dtype=np.float32) / np.float32(3)
    golden.array(x * x * x - x, name="y")
'''
_PLACEHOLDER = "PATH-OR-GIT-URL-OF-ISOARCH"


def command() -> None:
    """Give this project its settings, a first test and a CI job. Nothing is overwritten."""
    project = find_project(Path.cwd())
    _add_settings(project.root / "pyproject.toml", _SETTINGS.format_map(vars(project)))
    _create(project.root / "tests/test_isoarch.py", _FIRST_TEST)
    source = _source()
    if (project.root / ".gitlab-ci.yml").exists():
        _create(project.root / "ci/isoarch.gitlab-ci.yml", _job(project, "gitlab-ci.yml", source))
        print("Name ci/isoarch.gitlab-ci.yml under `include:` in .gitlab-ci.yml.")
    else:
        job = _job(project, "github-actions.yml", source)
        _create(project.root / ".github/workflows/isoarch.yml", job)
    if source == _PLACEHOLDER or "file:" in source:
        print(f"The CI job installs isoarch from {source}; change that to a place CI can reach.")
    print("Next: isoarch run-matrix --accept")


def _add_settings(path: Path, settings: str) -> None:
    if not path.exists():
        _create(path, settings)
        return
    table = TomlTable.read(path)
    if "isoarch" in table.table("tool").entries:
        print(f"kept     {shown(path)}")
        return
    data = path.read_bytes()
    addition = "\n" * (1 if table.text.endswith("\n") else 2) + settings
    try:
        tomllib.loads(data.decode("utf-8-sig") + addition)
    except ValueError:
        raise IsoarchError(
            f"can't append to {shown(path)}. Add this by hand:\n{settings}"
        ) from None
    with open(path, "a", newline="\r\n" if b"\r\n" in data else "\n") as file:
        file.write(addition)
    print(f"added to {shown(path)}")


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
        print(f"created  {shown(path)}")
    except FileExistsError:
        print(f"kept     {shown(path)}")


def _job(project: Project, name: str, source: str) -> str:
    """Our own job, with this project's targets and its way of being installed."""
    from isoarch.targets.profile import load_profile

    targets = [target for target in project.targets if not load_profile(project, target).optional]
    own = []
    if (project.root / "requirements.txt").exists():
        own += ["-r", "requirements.txt"]
    settings = TomlTable.read(project.root / "pyproject.toml")
    if "project" in settings.entries or (project.root / "setup.py").exists():
        own += ["-e", "."]
    text = (shipped("ci") / name).read_text(encoding="utf-8")
    text = text.replace("[x86_64, ppc64le]", f"[{', '.join(targets)}]")
    if image := _image_for(settings):
        text = text.replace("debian:12", image)
    if name.startswith("gitlab"):
        text = text.replace("stage: test", f"stage: {_gitlab_stage(project.root)}")
    text = text.replace("'arch_profiles/**'", f"'{project.profiles}/**'")
    return text.replace("pip install -e .", f"pip install {shlex.join([source, *own])}")


def _image_for(settings: TomlTable) -> str | None:
    """Another image, if the project does not allow Debian 12's Python."""
    try:
        allowed = SpecifierSet(str(settings.table("project").entries.get("requires-python", "")))
    except InvalidSpecifier as error:
        raise settings.table("project").error("requires-python", str(error)) from None
    if "3.11.2" in allowed:
        return None
    # A sysroot has its release's Python: 3.11 in bookworm, and 3.13 in trixie.
    minor = next(
        (n for n in (13, 11, 12, *range(14, 20)) if f"3.{n}.99" in allowed or f"3.{n}" in allowed),
        13,
    )
    return f"python:3.{minor}-slim-{'bookworm' if minor == 11 else 'trixie'}"


def _gitlab_stage(root: Path) -> str:
    """A job in a stage that `stages` does not list makes the whole pipeline invalid."""
    text = re.sub(r"#.*", "", (root / ".gitlab-ci.yml").read_text("utf-8-sig", "replace"))
    found = re.search(r"^stages:\s*(\[[^\]]*\]|(?:\s*-.*)+)", text, re.MULTILINE)
    names = [name.strip(" \t-[]\"'") for name in re.split(r"[,\n]", found[1])] if found else []
    stages = [name for name in names if name and not name.startswith(".")]
    return "test" if "test" in stages or not stages else json.dumps(stages[0])


def _source() -> str:
    """Where this copy was installed from. isoarch is on no index, so its bare name won't do."""
    origin = json.loads(
        importlib.metadata.distribution("isoarch").read_text("direct_url.json") or "{}"
    )
    if "url" not in origin:
        return _PLACEHOLDER
    url = origin["url"]
    if urlsplit(url).scheme.startswith("http"):
        url = re.sub(r"//[^/]*@", "//", url)
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"git+{url}@{commit}" if commit else str(url)
