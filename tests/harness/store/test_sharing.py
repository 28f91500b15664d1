"""Golden folders that projects share, or that are links."""

import os
import tempfile
import threading
from pathlib import Path

import pytest

from isoarch.project import Project
from tests.harness.support import TEST, accept, goldens, recording, run, text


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
