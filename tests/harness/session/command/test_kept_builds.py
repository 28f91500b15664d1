"""A second run builds nothing again, unless anything that went into the build has changed."""

import os
import re
import subprocess

import pytest

from isoarch.session.command.kept_builds import evict
from tests.harness.support import ISOARCH

# The build leaves a mark that is another each time that it runs.
BUILD = "sh -c 'cc $FLAGS -I$FIRST -I$SECOND t.c -o t && date +%N > mark && rm old && {}'"


@pytest.fixture
def project(workspace, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    for name in ("first", "second"):
        (outside / name).mkdir()
        workspace.env[name.upper()] = str(outside / name)
    (outside / "second/n.h").write_text("#define N 1\n")
    workspace.env["ISOARCH_CACHE"] = str(outside / "cache")
    workspace.write(
        "t.c", "#include <n.h>\n#ifndef M\n#define M 0\n#endif\nint main() { return N + M; }"
    )
    workspace.write("old", "")
    workspace.write(".env", "PASSWORD=hunter2hunter2")
    workspace.outside = outside
    return workspace


def words(then="true"):
    shows = "sh -c './t; echo gives $? $(cat mark old 2>/dev/null) >&2; exit 1'"
    return ("run-matrix", "--build", BUILD.format(then), "--run", shows, "--arch=one", "--arch=two")


def built(project, then="true", **env):
    """The program's answer on the first target, and its build's mark."""
    ran = project.isoarch(*words(then), "--json=out.json", **env)
    answer, mark = re.search(r"gives (\d+) (\d+)\n", ran.out).groups()
    return int(answer), mark


def kept(project):
    return b"".join(path.read_bytes() for path in project.outside.glob("cache/targets/build-*"))


def test_a_second_run_builds_nothing_and_the_cache_has_no_source_or_secret(project):
    assert built(project) == built(project)
    assert b"ELF" in kept(project) and not re.search(b"hunter2|#ifndef M", kept(project))
    project.isoarch("cache", "--clear")
    assert not kept(project)


@pytest.mark.slow
def test_no_change_that_reaches_the_build_is_missed(project):
    assert built(project)[0] == 1
    (project.outside / "second/n.h").write_text("#define N 2\n")
    assert built(project)[0] == 2
    (project.outside / "first/n.h").write_text("#define N 3\n")
    assert built(project)[0] == 3
    source = project.root / "t.c"
    before = source.stat()
    source.write_text(source.read_text().replace("M 0", "M 1"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built(project)[0] == 4
    assert built(project, FLAGS="-DM=2")[0] == 5
    compiler = project.outside / "compiler"
    for number in (3, 4):
        compiler.write_text(f'#!/bin/sh\nexec /usr/bin/cc -DM={number} "$@"\n')
        compiler.chmod(0o755)
        assert built(project, CC=str(compiler))[0] == 3 + number


@pytest.mark.slow
@pytest.mark.parametrize(
    "then",
    ["cp .env copied", "mv .env moved", "echo $API_TOKEN > t.h", "echo > $FIRST/../installed"],
)
def test_a_build_that_takes_a_secret_or_writes_outside_is_not_kept(project, then):
    built(project, then, API_TOKEN="hunter2hunter2hunter2")
    assert not kept(project)


@pytest.mark.slow
def test_runs_at_once_and_a_damaged_entry_give_the_right_answer(project):
    options = {"cwd": project.root, "env": project.env, "stdout": subprocess.PIPE, "text": True}
    for run in [subprocess.Popen([ISOARCH, *words()], **options) for _ in range(3)]:
        assert "gives 1 " in run.communicate()[0]
    first = built(project)
    for entry in project.outside.glob("cache/targets/build-*"):
        entry.write_bytes(entry.read_bytes()[:-16000])
    assert built(project)[0] == 1 and built(project) != first


def test_the_builds_that_were_used_least_recently_go_first(tmp_path):
    for age, name in enumerate(["build-" + "b" * 12, "build-" + "a" * 12, "probe-" + "a" * 12]):
        (tmp_path / name).write_bytes(b"123")
        os.utime(tmp_path / name, (100 - age, 100 - age))
    evict(tmp_path, 5)
    assert sorted(path.name[:7] for path in tmp_path.iterdir()) == ["build-b", "probe-a"]


@pytest.mark.parametrize(
    "takes",
    [
        "ln -s $SECOND/n.h l.h && cp l.h got && rm l.h",
        "readlink $FIRST/current > got",
        *(
            pytest.param(takes, marks=pytest.mark.slow)
            for takes in (
                "ln $SECOND/n.h $TMPDIR/l.h && cp $TMPDIR/l.h got",
                "ln -s $FIRST d && (test -e d/later; echo $? > got) && rm d",
                "realpath $FIRST/current > got",
                "(cd $FIRST/current && pwd -P) > got",
            )
        ),
    ],
)
def test_what_a_build_learns_by_way_of_a_link_is_never_stale(project, takes):
    def got():
        steps = ("--build", f"sh -c '{takes}'", "--run", "sh -c 'echo got $(cat got) >&2; exit 1'")
        ran = project.isoarch("run-matrix", *steps, "--arch=one", "--arch=two")
        return re.search(r"got [#/\d].*", ran.out)[0]

    (current := project.outside / "first/current").symlink_to(project.outside / "first")
    before = got()
    current.unlink()
    current.symlink_to(project.outside / "second")
    (project.outside / "first/later").touch()
    (project.outside / "second/n.h").write_text("#define N 2\n")
    assert got() != before
