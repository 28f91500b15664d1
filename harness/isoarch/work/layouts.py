"""The kinds of project that `isoarch init` knows, and the work that suits each.

It only reads files. Those that git ignores are left out, since a CI job will not have them.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from isoarch.errors import InputError
from isoarch.project import Project
from isoarch.provision.languages import LANGUAGES
from isoarch.session.command.suites import runner_of
from isoarch.targets.files import sources_of

BUILD_FOLDER = "build-isoarch"
LLVM_TOOLS = "llvm"
"""It brings FileCheck."""
_COMPILED = "|".join(f".*{language.sources.pattern}" for language in LANGUAGES)
_PYTEST = r"(.*/)?(test_[^/]*|[^/]*_test)\.py"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


@dataclass(frozen=True)
class Layout:
    title: str
    run: str = ""
    """Empty for a pytest suite."""
    build: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    """Debian's, that a CI job needs for it. isoarch provisions Fortran, Rust and Go itself."""
    programs: tuple[str, ...] = ()
    """From PyPI."""
    is_a_guess: bool = False
    """It has no tests, so its command is just a program that it builds."""
    lacks_a_command: bool = False
    """It has compiled sources, but only its user knows how to build and run them."""
    out_of_tree: bool = False
    """It builds in BUILD_FOLDER, and so configures lit's suite there."""
    line_numbers: str = ""
    """A scrub for those that its runner prints, so that moving a line changes no golden."""


class Files:
    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._names = [path.relative_to(project.root).as_posix() for path in sources_of(project)]
        self._names.sort(key=lambda name: (name.count("/"), name))

    def named(self, pattern: str) -> list[str]:
        """Those nearest to the root come first."""
        return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, self._names))

    def has(self, name: str) -> bool:
        return name in self._names

    def raw(self, name: str) -> bytes:
        try:
            return (self._root / name).read_bytes()
        except OSError as error:
            raise InputError(error.strerror or "can't be read", name) from None

    def text(self, *names: str) -> str:
        """Without comments, which all these files start with a `#`."""
        data = b"\n".join(map(self.raw, names))
        return re.sub(r"#.*", "", data.decode("utf-8-sig", "replace").replace("\r\n", "\n"))


def _program(layout: Layout, path: str | None) -> Layout:
    """For one with no tests. With no program either, it has no command."""
    return replace(layout, run=shlex.quote(f"./{path}") if path else "", is_a_guess=True)


def _first(files: Files, names: list[str], pattern: str) -> str | None:
    """The first program that one of these declares, as a path in the build folder."""
    for name in names:
        if found := re.search(pattern, files.text(name), re.IGNORECASE):
            return str(PurePosixPath(BUILD_FOLDER, name).with_name(found[1]))
    return None


def _is_a_python_package(files: Files) -> bool:
    settings = files.text("pyproject.toml") if files.has("pyproject.toml") else ""
    return files.has("setup.py") or bool(re.search(r"(?m)^\[(project|tool\.poetry)\]", settings))


def _pytest(files: Files) -> Layout | None:
    return Layout("pytest") if files.named(_PYTEST) else None


def _cargo(files: Files) -> Layout | None:
    if not files.has("Cargo.toml"):
        return None
    sources = files.named(r".*\.rs")
    has_tests = any(re.search(rb"#\[\S*test\b|```", files.raw(name)) for name in sources)
    if has_tests or not files.has("src/main.rs"):
        return Layout("cargo", "cargo test", line_numbers=r"(?<=\.rs):\d+:\d+")
    return Layout("cargo", "cargo run --quiet", ("cargo build",), is_a_guess=True)


def _go(files: Files) -> Layout | None:
    if not files.has("go.mod"):
        return None
    if files.named(r".*_test\.go"):
        return Layout("Go", "go test ./...", line_numbers=r"(?<=_test\.go):\d+")
    mains = (n for n in files.named(r".*\.go") if re.search(rb"(?m)^package main\b", files.raw(n)))
    folder = next((f"./{PurePosixPath(name).parent}".removesuffix("/.") for name in mains), None)
    built = Layout("Go", build=(f"go build -o {BUILD_FOLDER} {shlex.quote(folder or '.')}",))
    return _program(built, folder and BUILD_FOLDER)


def _meson(files: Files) -> Layout | None:
    if not files.has("meson.build"):
        return None
    scripts, options = (
        files.named(r"(.*/)?meson\.build"),
        files.named(r"meson(\.options|_options\.txt)"),
    )
    off = r"option\(\s*'([\w-]*test[\w-]*)'[^)]*?value\s*:\s*(false|'disabled')"
    switches = "".join(
        f" -D{name}={'true' if value == 'false' else 'enabled'}"
        for name, value in re.findall(off, files.text(*options))
        if _is_for_tests(name)
    )
    steps = f"meson setup {BUILD_FOLDER}{switches}", f"meson compile -C {BUILD_FOLDER}"
    run = f"meson test -C {BUILD_FOLDER}"
    layout = Layout("meson", run, steps, ("ninja-build",), ("meson",), out_of_tree=True)
    if re.search(r"(?<![\w.])test\s*\(", files.text(*scripts)):
        return layout
    return _program(layout, _first(files, scripts, r"\bexecutable\s*\(\s*'([^'/]+)'"))


def _cmake(files: Files) -> Layout | None:
    if not files.has("CMakeLists.txt"):
        return None
    scripts = files.named(r"(.*/)?CMakeLists\.txt")
    off = r'(?i)\boption\s*\(\s*(\w+)\s*(?:"(?:[^"\\]|\\.)*")?\s*(?:OFF|FALSE|NO|0)?\s*\)'
    top = files.text("CMakeLists.txt")
    # A variable that is only ever tested is an option too.
    declared = re.findall(r"(?i)\b(?:set|option)\s*\(\s*(\w+)", top)
    bare = (name for name in re.findall(r"(?i)\bif\s*\(\s*(\w+)\s*\)", top) if name not in declared)
    names = dict.fromkeys(filter(_is_for_tests, [*re.findall(off, top), *bare]))
    configure = f"cmake -S . -B {BUILD_FOLDER}" + "".join(f" -D{name}=ON" for name in names)
    steps, run = (configure, f"cmake --build {BUILD_FOLDER}"), f"ctest --test-dir {BUILD_FOLDER}"
    layout = Layout("CMake", run, steps, ("cmake", "make"), out_of_tree=True)
    text = files.text(*scripts, *files.named(r".*\.cmake"))
    if re.search(r"(?i)\b(\w*add_test|\w+_discover_tests|gtest_add_tests)\s*\(", text):
        return layout
    return _program(layout, _first(files, scripts, r"\badd_executable\s*\(\s*([\w.+-]+)\s"))


def _is_for_tests(option: str) -> bool:
    """Not one that leaves them out, nor one for a special kind of them."""
    special = r"(?i)(^|[_-])(no|skip|disable|without)[_-]|fuzz|bench|slow|cuda|gpu|install"
    return bool(re.search(r"(?i)test(s|ing)?$", option)) and not re.search(special, option)


def _autotools(files: Files) -> Layout | None:
    if not (files.has("configure.ac") or (files.has("configure") and not _makefile(files))):
        return None
    made = files.has("configure") and not files.has("configure.ac")
    steps = (*(() if made else ("autoreconf --install",)), "./configure", "make")
    packages = ("make", *(() if made else ("autoconf", "automake", "libtool")))
    text = files.text(*files.named(r"(.*/)?Makefile\.am"))
    if re.search(r"(?m)^\s*(TESTS\s*\+?=|check-local:)", text):
        # With no tests to run, `check` only builds them.
        ready = ("make check TESTS=",) if "check-local:" not in text else ()
        return Layout("autotools", "make --silent check", (*steps, *ready), packages)
    layout = Layout("autotools", "", steps, packages)
    for name in files.named(r"(.*/)?Makefile\.am"):
        if found := re.search(r"(?m)^\w+_PROGRAMS\s*\+?=\s*([\w./+-]+)", files.text(name)):
            return _program(layout, str(PurePosixPath(name).parent / found[1]))
    return _by_its_rules(layout, files.text(*files.named(r"Makefile\.in")))


def _makefile(files: Files) -> str | None:
    return next(filter(files.has, _MAKEFILES), None)


def _make(files: Files) -> Layout | None:
    name = _makefile(files)
    if not (name and files.named(_COMPILED)):
        return None
    return _by_its_rules(Layout("make", "", ("make",), ("make",)), files.text(name))


def _by_its_rules(layout: Layout, makefile: str) -> Layout:
    """Its goal for tests, or else the first file that its default goal makes."""
    text = makefile.replace("\\\n", " ")
    variables = dict(re.findall(r"(?m)^(\w+)[ \t]*[:?]*=[ \t]*(.*)", text))
    for _ in range(3):
        text = re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], "")[:999], text)
    rules: dict[str, list[str]] = {}
    for targets, needs in re.findall(r"(?m)^([^\s:=][^:=\n]*):(?![:=])([^;\n]*)", text):
        for target in (each for each in targets.split() if each[0] != "." and "%" not in each):
            rules.setdefault(target, []).extend(needs.split())
    if goal := next((goal for goal in ("check", "test", "tests") if goal in rules), None):
        return replace(layout, run=f"make --silent {goal}")
    phony = {
        "all",
        "default",
        "build",
        *" ".join(re.findall(r"(?m)^\.PHONY\s*:(.*)", text)).split(),
    }
    first = next(iter(rules), "")
    made = [name for name in [first, *rules.get(first, ())] if name and name not in phony]
    return _program(layout, next((n for n in made if not re.search(r"\.(a|so|o)\b|\$", n)), None))


def _with_lit(files: Files, built: Layout | None) -> Layout | None:
    """lit runs the tests, after the build that the project has, if any."""
    configs = files.named(r"(.*/)?lit\.(site\.)?cfg(\.py)?(\.in)?")
    if not configs:
        return None
    folder = PurePosixPath(configs[0]).parent
    if built and built.out_of_tree and any(name.endswith(".in") for name in configs):
        folder = BUILD_FOLDER / folder
    steps = built.build if built else ()
    run = f"lit {shlex.quote(str(folder))}"
    layout = Layout("lit", run, steps, line_numbers=r"(?<=RUN: at line )\d+")
    tests = files.named(re.escape(f"{PurePosixPath(configs[0]).parent}/".removeprefix("./")) + ".*")
    checks = any(re.search(rb"RUN:.*\b(FileCheck|not|count)\b", files.raw(n)) for n in tests[:200])
    packages = (*(built.packages if built else ()), *([LLVM_TOOLS] if checks else ()))
    return replace(layout, packages=packages, programs=(*(built.programs if built else ()), "lit"))


def _unknown(files: Files) -> Layout | None:
    """A first test in Python would pass, and say nothing about such a project."""
    found = (each for each in LANGUAGES if files.named(f".*{each.sources.pattern}"))
    return next((Layout(each.name, lacks_a_command=True) for each in found), None)


_BUILDS: tuple[Callable[[Files], Layout | None], ...] = (
    _cargo,
    _go,
    _meson,
    _cmake,
    _autotools,
    _make,
)


def layout_of(project: Project) -> Layout | None:
    """None if it has nothing to run yet. Tests of any kind win over a guess at a program."""
    files = Files(project)
    builds = [found for kind in _BUILDS if (found := kind(files))]
    tested = next((each for each in builds if not each.is_a_guess), None)
    guess = next((each for each in builds if each.run), None)
    lit = _with_lit(files, tested or next(iter(builds), None))
    by_a_runner = tested if tested and runner_of(shlex.split(tested.run)) else None
    if _is_a_python_package(files):
        return _pytest(files) or by_a_runner or lit or tested or guess
    return by_a_runner or lit or tested or _pytest(files) or guess or _unknown(files)
