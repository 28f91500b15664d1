"""The commands, options and calls that the manual names exist, in its prose as well."""

import argparse
import ast
import inspect
import re
import runpy
import shlex
import sys
import tomllib

import pytest

import isoarch
import isoarch_kernels as ik

from ..harness.support import REPOSITORY, Workspace
from .pages import PAGES, spans

INLINE = [(page, span.content) for page in PAGES for span in spans(page, "code_inline")]
OPTION = re.compile(r"(?<![\w-])(?:--[a-z][\w-]*|-[a-zA-Z]\b)")
OF_OTHER_PROGRAMS = {
    "-S",
    "--quiet",
    "--target-dir",
    "--device",
    "--dtype",
    "--samples",
    "--survey",
    "--keep",
    "--ranks",
    "--fmad",
    "--ftz",
    "--mlir-disable-threading",
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-module-scope",
    "--mlir-print-op-generic",
    "-E",
    "-I",
    "-m",
    "-p",
    "-g",
}
# One process serves, since ten would spend seconds on the same imports.
HELP_OF_EACH = """
import contextlib, runpy, sys
for command in sys.argv[1:]:
    sys.argv = ["isoarch", command, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_module("isoarch", run_name="__main__")
    print("\\f")
"""
BENCHMARKS = [code for _, code in INLINE if re.match(r"(\w+=\w+ )?python benchmarks/", code)]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """What `--help` lists for each command, for isoarch itself, and for pytest."""
    workspace = Workspace(tmp_path_factory.mktemp("help"))
    root = workspace.isoarch("--help").out
    commands = re.findall(r"^  (\S+)", root.partition("Commands:")[2].split("\n\n")[0], re.M)
    *texts, _ = workspace.run(sys.executable, "-c", HELP_OF_EACH, *commands).out.split("\f")
    helps = dict(zip(commands, texts, strict=True))
    assert not re.findall(r"<(?:list|str|int|float|Path).*|\[\[.*", "".join(texts))
    listing = workspace.pytest(
        "-p", "isoarch.plugin", "--help", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    ).out
    plugin = re.search(r"^golden graphs.*?\n\n", listing, re.M | re.S)
    helps |= {"isoarch": root, "pytest": plugin.group()}
    return {name: set(re.findall(r"^  (-[\w-]+)", text, re.M)) for name, text in helps.items()}


def test_inline_commands_and_options_exist(options):
    anywhere = set().union(*options.values(), OF_OTHER_PROGRAMS, ["--help"])
    wrong = []
    for page, code in INLINE:
        command = re.sub(r"^isoarch (?=[a-z])(?!graph )", "", code).split()[0]
        if command in options or code.startswith(f"isoarch {command}"):
            known = options.get(command)
        elif OPTION.match(code):
            known = anywhere
        else:
            continue
        if known is None or set(OPTION.findall(code)) - known:
            wrong.append((page, code))
    assert not wrong


def test_the_manual_names_every_command_and_option(options):
    named = set(re.findall(r"[\w-]+", " ".join(code for _, code in INLINE)))
    assert set(options).union(*options.values()) - named <= {"-h", "--show-completion"}


class Parsed(Exception):
    pass


@pytest.mark.parametrize("command", BENCHMARKS)
def test_a_benchmark_starts_and_takes_the_arguments_shown(command, monkeypatch):
    """Each takes minutes, so it is stopped once its own parser has taken them."""
    python, *arguments = shlex.split(command.removeprefix("CPU_TIME=1 "))
    assert python == "python"
    script = REPOSITORY / arguments[0]
    if "import torch" in script.read_text():
        pytest.importorskip("transformers" if "transformers" in script.read_text() else "torch")
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        raise Parsed(parse(parser))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    monkeypatch.setattr(sys, "argv", arguments)
    monkeypatch.syspath_prepend(script.parent)
    # The benchmarks remove it as they are imported. This has it put back.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    with pytest.raises(Parsed):
        runpy.run_path(str(script), run_name="__main__")


def test_pip_is_given_a_path_and_extras_that_exist():
    """tests/harness/test_installed.py does the installing."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    for page, code in INLINE:
        if code.startswith("pip install"):
            # isoarch is on no index, so its bare name could install a stranger's package.
            assert "isoarch" not in code, page
            for extra in re.findall(r"(?<=[\[,])\w+", code):
                assert extra in project["project"]["optional-dependencies"], page
            for group in re.findall(r"--group (\w+)", code):
                assert group in project["dependency-groups"], page


def test_inline_paths_in_the_repository_exist():
    folders = r"(?<![\w/.])(?:benchmarks|ci|examples|fuzz|harness|kernels|tests)/[\w/.-]+"
    paths = {path for _, code in INLINE for path in re.findall(folders, code)}
    assert paths
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []


def test_inline_calls_have_the_real_names_keywords_and_defaults(golden):
    owners = {"golden": golden, "ik": ik, "isoarch": isoarch}
    calls = [
        re.fullmatch(r"(golden|ik|isoarch)\.(?!toml)(\w+)(\(.*\))?", code) for _, code in INLINE
    ]
    for call in filter(None, calls):
        found = getattr(owners[call[1]], call[2])
        try:
            shown = ast.parse(f"def f{call[3]}: pass").body[0].args
        except SyntaxError:
            continue  # It shows a use, and no signature.
        real = inspect.signature(found).parameters
        defaults = [
            *zip(reversed(shown.args), reversed(shown.defaults), strict=False),
            *zip(shown.kwonlyargs, shown.kw_defaults, strict=True),
        ]
        for name, value in defaults:
            assert name.arg in real, call[0]
            assert "*" not in call[3] or real[name.arg].default == ast.literal_eval(value), call[0]
