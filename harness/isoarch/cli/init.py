"""`isoarch init`."""

from __future__ import annotations

import codecs
import importlib.metadata
import json
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

from isoarch.errors import IsoarchError
from isoarch.project import Project, find_project
from isoarch.shipped import shipped
from isoarch.tomlfile import Table
from isoarch.wording import shown

_SETTINGS = """\
[tool.isoarch]
# The first target is the reference. `isoarch targets` lists the others.
targets = ["x86_64", "ppc64le", "cuda"]
golden = "golden"
profiles = "arch_profiles"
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
    _add_settings(project.root / "pyproject.toml")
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


def _add_settings(path: Path) -> None:
    if not path.exists():
        _create(path, _SETTINGS)
        return
    table = Table.read(path)
    if "isoarch" in table.table("tool").entries:
        print(f"kept     {shown(path)}")
        return
    data = path.read_bytes()
    addition = "\n" * (1 if table.text.endswith("\n") else 2) + _SETTINGS
    try:
        tomllib.loads(table.text + addition)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError
    except ValueError:
        raise IsoarchError(
            f"can't append to {shown(path)}. Add this by hand:\n{_SETTINGS}"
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
    settings = Table.read(project.root / "pyproject.toml")
    if "project" in settings.entries or (project.root / "setup.py").exists():
        own += ["-e", "."]
    text = (shipped("ci") / name).read_text(encoding="utf-8")
    text = text.replace("[x86_64, ppc64le]", f"[{', '.join(targets)}]")
    return text.replace("pip install -e .", f"pip install {shlex.join([source, *own])}")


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
