"""The examples of comparing with a git revision."""

import pytest

from .pages import assert_shown, claims

PAGE = "docs/reference/against.md"
THIRD = (
    '#include <stdio.h>\nint main(void) {{ volatile double x = 5; printf("%.17g\\n", x {}); }}\n'
)
BEFORE, AFTER = THIRD.format("/ 3"), THIRD.format("* (1.0 / 3)")


@pytest.fixture
def project(reader):
    reader.write("isoarch.toml", 'targets = ["x86_64"]')
    reader.write("Makefile", "tool: tool.c")
    reader.write("tool.c", BEFORE)
    reader.commit()
    return reader


@claims(PAGE, example="--against main")
def test_a_refactoring_that_changes_a_bit_is_shown(project, example):
    project.git("branch", "-M", "main")
    project.write("tool.c", AFTER)
    command, *shown = example.lines
    ran = project.shell(command.removeprefix("$ ") + " --no-repeat")
    assert_shown("\n".join(shown), ran.out)


@pytest.mark.slow
@claims(PAGE, example="git bisect")
def test_git_bisect_finds_the_commit(project, example):
    project.git("tag", "v1.2")
    for number in range(6):
        project.write("tool.c", f"{AFTER if number >= 2 else BEFORE}// {number}\n")
        project.commit(f"step {number}")
    project.follow(example.text)
    assert project.git("log", "-1", "--format=%s", "refs/bisect/bad") == "step 2\n"
