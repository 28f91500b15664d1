"""`isoarch init`."""

from __future__ import annotations

import importlib.metadata
import json
import re
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from isoarch.errors import IsoarchError
from isoarch.matrix.against.export import git
from isoarch.project import OWN_FILE, Project, find_project
from isoarch.provision import declared
from isoarch.shipped import shipped
from isoarch.tomlfile import TomlTable
from isoarch.wording import shown
from isoarch.work.layouts import LLVM_TOOLS, Layout, layout_of

_SETTINGS = """\
# The first target is the reference. `isoarch targets` lists the others.
targets = {targets}
golden = "{golden}"
profiles = "{profiles}"
"""
_ASSERTS = """\
asserts = true  # compare what the tests hand to their assertions
margin = 0.5  # a difference within this share of an assertion's own tolerance passes
"""
_COMMAND = """\
timeout = 1800  # seconds for each step, which an emulator slows down
"""
_TO_FILL_IN = """
# [[{}]]
# name = "tests"
# build = ["make"]
# run = "./tests"
"""
_NO_SCRUB = "# scrub = ['took \\d+ ms']  # for output that is meant to differ"
_SCRUB = "scrub = ['{}']  # line numbers; add other output that is meant to differ"
_SUBMODULES = r"\1\2\1  with:\n\1    submodules: recursive\n"
_FIRST_TEST = '''\
"""A first test. `isoarch run-matrix --accept` stores its value; later runs compare with that."""

import numpy as np


def test_polynomial_has_the_same_bits_everywhere(golden):
    x = np.arange(-4, 4, dtype=np.float32) / np.float32(3)
    golden.array(x * x * x - x, name="y")
'''
_PLACEHOLDER = "PATH-OR-GIT-URL-OF-ISOARCH"


def command() -> None:
    """See what kind of project this is, and give it settings and a CI job.

    It knows pytest, make, CMake, meson, autotools, cargo, Go and lit. A project with nothing to run
    gets a first test. Nothing is overwritten.
    """
    project = find_project(Path.cwd())
    layout, root = layout_of(project), project.root
    # It may refuse the project's files, and so comes before any change.
    packaging = _packaging(root)
    image = _image_for(packaging)
    if layout and not layout.lacks_a_command:
        print(f"This is a {layout.title} project.")
    if (root / OWN_FILE).exists() or not (root / "pyproject.toml").exists():
        _create(root / OWN_FILE, _settings(project, layout, ""))
    else:
        _add_settings(root / "pyproject.toml", _settings(project, layout, "tool.isoarch"))
    project = find_project(root)
    first_test = root / "tests/test_isoarch.py"
    if first_test.exists() or not (layout or project.commands):
        _create(first_test, _FIRST_TEST)
    source, gitlab = _source(), (root / ".gitlab-ci.yml").exists()
    job = _job(project, layout or Layout("pytest"), gitlab=gitlab, source=source)
    job = job.replace("debian:12", image) if image else job
    _create(root / ("ci/isoarch.gitlab-ci.yml" if gitlab else ".github/workflows/isoarch.yml"), job)
    if gitlab:
        print("Name ci/isoarch.gitlab-ci.yml under `include:` in .gitlab-ci.yml.")
    if source == _PLACEHOLDER or "file:" in source:
        print(f"The CI job installs isoarch from {source}; change that to a place CI can reach.")
    if layout and layout.is_a_guess and any(c.run == layout.run for c in project.commands):
        print(
            f"It has no tests, so the settings run {layout.run}; add any arguments that it needs."
        )
    if layout and layout.lacks_a_command and not project.commands:
        print("No tests or program were found. Fill in `build` and `run` in the settings.")
    print("Next: isoarch run-matrix --accept")


def _settings(project: Project, layout: Layout | None, table: str) -> str:
    is_a_command = bool(layout and (layout.run or layout.lacks_a_command))
    targets = [name for name in project.targets if not (is_a_command and name == "cuda")]
    text = f"[{table}]\n" if table else ""
    text += _SETTINGS.format_map(vars(project) | {"targets": json.dumps(targets)})
    if layout is None or not is_a_command:
        return text + (_ASSERTS if layout else "")
    commands = f"{table}.commands" if table else "commands"
    if layout.lacks_a_command:
        return text + _TO_FILL_IN.format(commands)
    lines = [
        f"\n[[{commands}]]",
        f'name = "{"program" if layout.is_a_guess else "tests"}"',
        *([f"build = {json.dumps(layout.build, ensure_ascii=False)}"] if layout.build else []),
        f"run = {json.dumps(layout.run, ensure_ascii=False)}",
        _SCRUB.format(layout.line_numbers) if layout.line_numbers else _NO_SCRUB,
    ]
    return text + "\n".join(lines) + "\n" + _COMMAND


def _add_settings(path: Path, settings: str) -> None:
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


def _job(project: Project, layout: Layout, *, gitlab: bool, source: str) -> str:
    """Our own job, with this project's targets, its tools, and its way of being installed."""
    from isoarch.targets.profile import load_profile

    root = project.root
    targets = [target for target in project.targets if not load_profile(project, target).optional]
    name = "gitlab-ci.yml" if gitlab else "github-actions.yml"
    text = (shipped("ci") / name).read_text(encoding="utf-8")
    text = text.replace("[x86_64, ppc64le]", f"[{', '.join(targets)}]")
    text = text.replace("git python3-venv", " ".join(["git python3-venv", *layout.packages]))
    text = text.replace("'arch_profiles/**'", f"'{project.profiles}/**'")
    if gitlab:
        text = text.replace("stage: test", f"stage: {_gitlab_stage(root)}")
    if (root / ".gitmodules").exists():
        text = re.sub(r"( +)(- uses: actions/checkout.*\n)", _SUBMODULES, text)
        text = text.replace(
            "  variables:\n", "  variables:\n    GIT_SUBMODULE_STRATEGY: recursive\n"
        )
    own = [] if layout.run and not project.asserts else _requirements(root)
    install = f"pip install {shlex.join([source, *layout.programs, *own])}"
    tools = [f'"$PWD/.venv/bin/{program}"' for program in layout.programs]
    if LLVM_TOOLS in layout.packages:
        tools += [f'"$(llvm-config --bindir)/{name}"' for name in ("FileCheck", "not", "count")]
    install += f" && ln -sf {' '.join(tools)} /usr/local/bin" if tools else ""
    return text.replace("pip install -e .", install)


def _packaging(root: Path) -> TomlTable:
    path = root / "pyproject.toml"
    return TomlTable.read(path) if path.is_file() else TomlTable(path, "", {})


def _requirements(root: Path) -> list[str]:
    """pip's arguments for the project, and for what its tests need."""
    settings = _packaging(root)
    extras = settings.table("project").table("optional-dependencies").entries
    groups = declared.read(root, {}).groups
    # A list for developers may be a whole workbench, so it serves only where tests have none.
    wanted = [name for name in groups if re.search(r"\btest", name.replace("_", "-"))]
    wanted = wanted or [name for name in groups if re.search(r"\bdev\b", name.replace("_", "-"))]
    files = [name for name in ("requirements.txt", *wanted) if (root / name).is_file()]
    words = [word for name in dict.fromkeys(files) for word in ("-r", name)]
    built = {"project", "build-system"} & {*settings.entries} or (root / "setup.py").exists()
    if built:
        named = ",".join(name for name in wanted if name in extras)
        words += ["-e", f".[{named}]" if named else "."]
    # pip knows dependency groups only from 25.1 on.
    listed = (groups[name] for name in wanted if name not in files and name not in extras)
    return words + [str(each) for group in listed for each in group]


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
    url, commit = origin["url"], origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:"):
        url, commit = published(Path(unquote(urlsplit(url).path)), commit) or (url, commit)
    if urlsplit(url).scheme.startswith("http"):
        url = re.sub(r"//[^/]*@", "//", url)
    return f"git+{url}@{commit}" if commit else str(url)


def published(clone: Path, commit: str | None = None) -> tuple[str, str] | None:
    """The address of a remote that is known to have the clone's commit, and that commit."""

    def said(*words: str) -> list[str]:
        return git(clone, *words).decode(errors="replace").split()

    if not (clone / ".git").exists():
        return None
    with suppress(IsoarchError):
        commit = commit or said("rev-parse", "HEAD")[0]
        for remote in sorted(said("remote"), key=lambda name: name != "origin"):
            url = " ".join(said("remote", "get-url", remote))
            url = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", url)
            has_it = said("for-each-ref", f"--contains={commit}", f"refs/remotes/{remote}")
            if has_it and url.startswith(("https://", "http://", "ssh://")):
                return url, commit
    return None
