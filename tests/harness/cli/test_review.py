"""`isoarch review`."""

import sys


def test_review_accepts_what_is_chosen_without_running_a_test(workspace):
    workspace.set_targets("one", "two")
    assert "no run to review" in workspace.isoarch("review").err
    test = workspace.write(
        "test_a.py",
        """
        import random

        def test_agreed(golden): golden.text("a")
        def test_random(golden): golden.array(random.random())
        def test_skip_me(golden): golden.text("a")
        def test_differs(golden, target): golden.text(target.name)
        """,
    )
    # However slow this machine is, the run has time for its repeats.
    patient = "from isoarch.cli import main, run_matrix; run_matrix.REVIEW_SECONDS = 1e9; main()"
    assert workspace.run(sys.executable, "-c", patient, "run-matrix").code == 1
    test.unlink()
    ran = workspace.isoarch("review", input="a\nwhat\ns\na\na\nits name\n")
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "Accepted 3, left 4.")
    assert "- one (no newline at the end)" in ran.out
    assert "unstable" in ran.out
    goldens = workspace.goldens()
    assert [name.replace("test_a/test_", "") for name in goldens] == [
        "shared/agreed.text.golden",
        "shared/differs.text.golden",
        "two/differs.text.golden",
    ]
    assert b"# reason: its name\n" in goldens["two/test_a/test_differs.text.golden"]
    assert workspace.isoarch("review", input="q\n").code == 1
    assert workspace.goldens() == goldens


def test_review_runs_the_repeats_that_it_lacks_but_not_on_edited_source(workspace):
    source = "import os\ndef test_x(golden): golden.text('a')\n"
    source += "def test_y(golden): golden.text(os.urandom(8).hex())"
    workspace.write("test_a.py", source)
    assert "a lucky run" in workspace.isoarch("run-matrix", "--accept", "--no-repeat").err
    assert workspace.matrix("--no-repeat").code == 1
    workspace.write("test_a.py", source + "\n# edited")
    assert "test_a.py changed since" in workspace.isoarch("review", input="a\n").err
    workspace.write("test_a.py", source)
    ran = workspace.isoarch("review", input="a\na\n")
    assert (ran.code, "unstable" in ran.out) == (1, True)
    assert list(workspace.goldens()) == ["shared/test_a/test_x.text.golden"]
