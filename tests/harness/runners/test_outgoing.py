"""What is sent to another machine, and what is held back."""

import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from isoarch.project import Project
from isoarch.runners import bundle, outgoing
from isoarch.targets.files import GitFailed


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
