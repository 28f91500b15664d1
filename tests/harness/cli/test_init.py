"""The CI jobs, with their own steps run here."""

import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
import yaml

from isoarch.cli.init import published
from isoarch.project import find_project
from isoarch.shipped import shipped
from tests.harness.support import TEST, Workspace


def github(job):
    workflow = yaml.safe_load(job)["jobs"]
    steps = [
        [step["run"] for step in workflow[name]["steps"] if "run" in step] for name in workflow
    ]
    return workflow["record"]["strategy"]["matrix"]["target"], *steps


def gitlab(job):
    jobs = yaml.safe_load(job)
    steps = [
        jobs[".isoarch"]["before_script"] + jobs[f"isoarch-{n}"]["script"]
        for n in ("record", "judge")
    ]
    return jobs["isoarch-record"]["parallel"]["matrix"][0]["TARGET"], *steps


def run_job(checkout, steps, **env):
    """Every step but those that install, which this environment stands in for."""
    (checkout.root / ".venv").symlink_to(sys.prefix)
    script = "\n".join(step for step in steps if " install " not in step)
    return checkout.run("sh", "-ec", script, GITHUB_STEP_SUMMARY="summary.md", **env)


@pytest.mark.parametrize("system", [github, gitlab])
def test_jobs_record_and_the_last_one_judges(workspace, tmp_path_factory, system):
    def checkout():
        copy = Workspace(tmp_path_factory.mktemp("job"))
        shutil.copytree(workspace.root, copy.root, dirs_exist_ok=True)
        return copy

    def judged(*targets):
        last = checkout()
        for target in targets:
            shutil.copytree(uploads[target], last.root / "recordings" / f"recording-{target}")
        ran = run_job(last, judge)
        assert last.goldens() == workspace.goldens()
        assert (last.root / "report/index.html").exists()
        return ran.code, ET.parse(last.root / "report/junit.xml").getroot().attrib

    workspace.set_targets("one", "two", "cuda")
    if system is gitlab:
        workspace.write(".gitlab-ci.yml", "")
    assert workspace.isoarch("init").code == 0
    shutil.rmtree(workspace.root / "tests")
    workspace.store(TEST, v="one")
    workspace.write("test_a.py", "def test_x(golden, target): golden.text(target.name, name='v')")
    (job,) = workspace.root.glob("**/isoarch*.yml")
    targets, record, judge = system(job.read_text())
    assert targets == ["one", "two"]
    uploads = {}
    for target in targets:
        machine = checkout()
        assert run_job(machine, record, TARGET=target).code == 0
        assert machine.goldens() == workspace.goldens()
        uploads[target] = machine.root / "recordings"
    code, counts = judged("one", "two")
    assert (code, counts["failures"]) == (1, "1")
    code, counts = judged("one")
    assert (code, counts["errors"]) == (3, "1")


def test_actionlint_finds_nothing_in_the_workflow():
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint")
    done = subprocess.run(["actionlint", shipped("ci") / "github-actions.yml"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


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


def test_a_local_clone_is_named_by_a_remote_only_if_that_has_its_commit(tmp_path):
    def git(*words):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.org")
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path, text=True).strip()

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "first")
    git("remote", "add", "origin", "git@example.org:team/isoarch.git")
    assert published(tmp_path) is None
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert published(tmp_path) == ("ssh://git@example.org/team/isoarch.git", git("rev-parse", "@"))
    git("remote", "set-url", "origin", str(tmp_path))
    assert published(tmp_path) is None


def test_the_settings_for_go_leave_out_the_line_numbers_that_its_tests_print(tmp_path):
    space = Workspace(tmp_path)
    (space.root / "pyproject.toml").unlink()
    space.write("go.mod", "module g\n")
    space.write("a_test.go", "package g\n")
    assert space.isoarch("init").code == 0
    ((scrub,),) = (command.scrub for command in find_project(space.root).commands)
    assert re.sub(scrub, "", "    a_test.go:41: got 3:4") == "    a_test.go: got 3:4"
