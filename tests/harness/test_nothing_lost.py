"""Neighbours' goldens, links, private files and tokens."""

import os
import shutil
import signal
import stat
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml
from isoarch.session.operands import Operands

from isoarch.project import Project, find_project
from isoarch.provision import dependencies
from isoarch.record.secrets import Secrets
from isoarch.runners import bundle, outgoing
from isoarch.targets.files import GitFailed
from isoarch.targets.target import no_progress
from tests.harness.support import TEST, accept, goldens, recording, run, text

TOKEN = "ghp_x7Kq2mZp9Lw4Rt8Yv1Bn6Cd3Fs5Hj0Ae"


def neighbours(folder):
    projects = [Project(folder / name, ("one",), "../golden") for name in "ab"]
    for project in projects:
        project.root.mkdir()
        (project.root / f"test_{project.root.name}.py").touch()
    return projects


def own_values(project, count=1):
    name = project.root.name
    return [recording("one", *(run(f"test_{name}.py::test_{n}", text(name)) for n in range(count)))]


@pytest.mark.parametrize("from_the_release", [False, True])
def test_pruning_leaves_the_goldens_of_a_project_that_shares_the_folder(tmp_path, from_the_release):
    a, b = neighbours(tmp_path)
    accept(b, own_values(b))
    (theirs,) = tmp_path.rglob("*.golden")
    if from_the_release:
        lines = theirs.read_text().replace("golden 2", "golden 1").splitlines(keepends=True)
        theirs.write_text("".join(line for line in lines if not line.startswith("# project")))
    accept(a, own_values(a, 2))
    assert accept(a, own_values(a), prune=True).removed == (
        "../golden/shared/test_a/test_1.v.golden",
    )
    assert theirs.exists()


def test_a_neighbours_golden_for_a_test_of_the_same_name_is_not_overwritten(tmp_path):
    a, b = neighbours(tmp_path)
    (b.root / "test_a.py").touch()
    accept(a, [recording("one", run(TEST, text("a")))])
    before = goldens(tmp_path)
    (result,) = accept(b, [recording("one", run(TEST, text("b")))]).results
    assert ("belongs to the project in" in result.advice, goldens(tmp_path)) == (True, before)


def test_projects_that_share_the_folder_accept_in_turn(tmp_path):
    threads = [
        threading.Thread(target=accept, args=(p, own_values(p, 60))) for p in neighbours(tmp_path)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    stored = goldens(tmp_path)
    assert len(stored) == 120
    assert all(f"|{name[12]}\n".encode() in content for name, content in stored.items())


def test_a_golden_that_is_a_link_is_written_through(project, tmp_path_factory):
    accept(project, [recording("one", run(TEST, text("a")))])
    (link,) = project.root.rglob("*.golden")
    link.symlink_to(real := link.rename(tmp_path_factory.mktemp("store") / "kept"))
    accept(project, [recording("one", run(TEST, text("b")))])
    assert (link.is_symlink(), "|b\n" in real.read_text()) == (True, True)


def test_a_golden_folder_on_another_file_system_is_written_through(project):
    if (
        not os.access("/dev/shm", os.W_OK)
        or os.stat("/dev/shm").st_dev == project.root.stat().st_dev
    ):
        pytest.skip("needs a second file system at /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as far:
        (project.root / "golden").mkdir()
        (project.root / "golden/shared").symlink_to(far)
        assert accept(project, [recording("one", run(TEST, text("a")))]).exit_code() == 0
        assert [path.name for path in Path(far).rglob("*.*")] == ["test_x.v.golden"]


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def members(project):
    with bundle.archive() as tar:
        bundle.add_project(tar, outgoing.choose(project))
        with tarfile.open(fileobj=bundle.finished(tar)) as packed:
            return {Path("/", member.name): member for member in packed}


@pytest.mark.parametrize("in_git", [True, False])
def test_only_the_project_and_what_it_imports_leave_the_machine(
    workspace, tmp_path_factory, monkeypatch, in_git
):
    root, outside = workspace.root, tmp_path_factory.mktemp("outside")
    for name, content in {
        "used.py": "import deeper",
        "deeper.py": "",
        "diary.py": "",
        "x.txt": "",
    }.items():
        (outside / name).write_text(content)
    monkeypatch.setenv("PYTHONPATH", str(outside))
    workspace.write("run.sh", "").chmod(0o750)
    workspace.write("data.txt", "")
    (root / "inner").symlink_to(root / "data.txt")
    (root / "outer.py").symlink_to(outside / "x.txt")
    if in_git:
        git(root, "init")
        git(root, "add", ".")
        workspace.write("notes.txt", "never added")
        workspace.write("nested/.gitignore", "local.py")
        workspace.write("nested/local.py", "")
        git(root / "nested", "init")
    workspace.write("test_new.py", "import used")
    workspace.write("big/a.npy", "").chmod(0o600)
    workspace.write("settings_local.py", "").chmod(0o600)
    workspace.write("sub/.gitignore", "*.csv")
    for name in (".env", "deploy.pem", ".aws/config", "secrets.py", "secrets/a.py", "sub/a.csv"):
        workspace.write(name, "private")
    sent = members(Project(root, include=("big/*.npy",)))
    own = {str(path.relative_to(root)) for path in sent if path.is_relative_to(root)}
    settings = {"pyproject.toml", "arch_profiles/one.toml", "arch_profiles/two.toml"}
    assert own - settings == {"run.sh", "data.txt", "inner", "test_new.py", "big/a.npy"}
    assert {path.name for path in sent if path.parent == outside} == {"used.py", "deeper.py"}
    assert [stat.S_IMODE(sent[root / name].mode) for name in ("run.sh", "big/a.npy")] == [
        0o750,
        0o600,
    ]
    assert sent[root / "inner"].linkname == "data.txt"
    assert {root / ".env", root / "outer.py"} <= set(outgoing.choose(Project(root)).held_back)


def test_nothing_is_sent_when_git_fails(workspace):
    workspace.write(".git/HEAD", "damaged")
    with pytest.raises(GitFailed, match="none was sent"):
        outgoing.choose(Project(workspace.root))


def test_only_the_packages_that_are_imported_are_sent_with_what_they_need():
    names = dependencies.names_in(dependencies.provide(no_progress, {"markdown_it", "os"}))
    assert {"markdown-it-py", "mdurl"} <= set(names)
    assert "networkx" not in names


def test_a_token_from_the_environment_reaches_no_recording_and_no_report(workspace):
    workspace.write(
        "test_a.py",
        """
        import os, sys, pytest

        TOKEN = os.environ["DEPLOY"]
        def test_shortened(): assert "Bearer " + TOKEN + " and more besides" == ""
        def test_printed(): print(os.environ["DATABASE"], file=sys.stderr); assert False
        def test_skipped(): pytest.skip(os.environ["MY_PASSWORD"])
        def test_recorded(golden): golden.text(TOKEN)
        @pytest.mark.parametrize("given", [TOKEN, os.environ["DATABASE"]])
        def test_id(given): pass
        def test_dies(): os.write(2, TOKEN.encode()); os._exit(3)
        """,
    )
    secrets = {"DEPLOY": TOKEN, "MY_PASSWORD": "hunter22", "DATABASE": "pg://me:s3same@db/x"}
    reports = ["--junit", "out/j.xml", "--html", "out/p.html", "--markdown", "out/m.md"]
    ran = workspace.matrix("--record", "out", "--no-repeat", *reports, **secrets)
    files = [path for path in (workspace.root / "out").rglob("*") if path.is_file()]
    told = "".join([ran.out, ran.err, str(ran.report), *(path.read_text() for path in files)])
    assert "pg://me:***@db/x" in told
    pieces = [TOKEN[at : at + 8] for at in range(len(TOKEN) - 7)]
    assert [piece for piece in (*pieces, "hunter22", "s3same") if piece in told] == []


def test_a_token_in_a_commands_words_is_masked_too(workspace):
    arguments = ["--run", f"echo {TOKEN}", "--arch", "one", "--arch", "two", "--record", "out"]
    ran = workspace.matrix(*arguments, DEPLOY=TOKEN)
    files = [path for path in (workspace.root / "out").rglob("*") if path.is_file()]
    assert ran.code == 0
    assert TOKEN not in "".join([ran.out, str(ran.report), *(path.read_text() for path in files)])


def test_an_assertions_strings_are_kept_only_as_digests():
    operands = Operands()
    operands.add("a.py:1", {"n": 1, "key": TOKEN}, {"n": 1, "key": TOKEN})
    ((value,), _) = operands.take()
    assert TOKEN.encode() not in value.read()


def test_masking_spares_ordinary_settings_and_keeps_texts_that_differ_apart():
    plain = {
        "SSH_AUTH_SOCK": "/tmp/agent.sock",
        "TOKENIZERS_PARALLELISM": "false",
        "BRANCH": "Fix-2-Failing-Tests-On-Power9",
    }
    message = " ".join(plain.values())
    assert Secrets(plain).masked(message) == message
    secrets = Secrets({"A_TOKEN": TOKEN, "B_TOKEN": TOKEN[::-1]})
    assert secrets.hashed(TOKEN.encode()) != secrets.hashed(TOKEN[::-1].encode())


def test_a_flat_setuptools_project_still_builds_once_it_has_goldens(workspace):
    finder = pytest.importorskip("setuptools.discovery").FlatLayoutPackageFinder
    shutil.rmtree(workspace.root / "arch_profiles")
    workspace.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    workspace.write("mine/__init__.py", "")
    assert find_project(workspace.root).golden == "tests/golden"
    assert workspace.isoarch("init").code == 0
    accept(find_project(workspace.root), [recording("x86_64", run(TEST, text("a")))])
    assert len(list(workspace.root.rglob("*.golden"))) == 1
    assert finder.find(workspace.root) == ["mine"]


@pytest.mark.parametrize(
    "stages, stage",
    [("", "test"), ("stages: [.pre, build, ship]", "build"), ("stages:\n  - a\n  - test", "test")],
)
def test_the_gitlab_job_has_a_stage_that_exists_and_a_python_that_is_allowed(
    workspace, stages, stage
):
    workspace.write("pyproject.toml", '[project]\nname = "mine"\nrequires-python = ">=3.12"')
    workspace.write(".gitlab-ci.yml", stages)
    assert workspace.isoarch("init").code == 0
    job = yaml.safe_load((workspace.root / "ci/isoarch.gitlab-ci.yml").read_text())[".isoarch"]
    assert (job["stage"], job["image"]) == (stage, "python:3.13-slim-trixie")


def test_github_is_given_no_more_annotations_than_it_shows(workspace):
    workspace.write(
        "test_a.py", "".join(f"def test_{n}(golden): golden.text('a')\n" for n in range(14))
    )
    errors = [
        line
        for line in workspace.matrix("--no-repeat", "--annotations").out.splitlines()
        if line.startswith("::error")
    ]
    assert (len(errors), "And 5 more" in errors[-1]) == (10, True)


def test_ctrl_c_during_start_up_ends_quietly(workspace):
    workspace.write("slow/typer.py", "import os, time\nos.kill(os.getpid(), 2)\ntime.sleep(60)")
    ran = workspace.isoarch("targets", PYTHONPATH=str(workspace.root / "slow"))
    assert (ran.code, ran.err) == (
        128 + signal.SIGINT,
        "isoarch: interrupted. Every golden is whole.\n",
    )


def test_operands_past_the_limit_are_told_apart_by_their_digests(monkeypatch):
    def kept(array):
        operands = Operands()
        operands.add("t.py:1", array, None)
        return operands.take()[0][0].read()

    monkeypatch.setattr("isoarch.session.operands.MAX_LINE_BYTES", 1000)
    x = np.arange(4096.0).reshape(64, 64)
    assert len(kept(x)) < 100
    assert kept(x) == kept(x.astype(">f8")) == kept(np.asfortranarray(x))
    assert len({*map(kept, [x, x.T, x.ravel(), x.view("i8"), np.where(x == 4095, 0, x)])}) == 5
