import json

import numpy as np
import pytest

from isoarch.project import Project
from tests.harness.support import PRODUCT, REGROUPED, TEST, accept, graph, recording, run


def test_diff_gives_the_verdict_the_changes_and_the_exit_code(workspace):
    workspace.write("a", PRODUCT)
    workspace.write("b", "a log line\n" + REGROUPED)
    ran = workspace.isoarch("diff", "a", "b", "--json", "-")
    report = json.loads(ran.out)
    assert (ran.code, report["schema"], report["verdict"]) == (1, 1, "reassociated")
    last = report["changes"][-1]
    assert (last["a"]["line"], last["b"]["line"], last["b"]["source"]) == (3, 4, "model.py:7")
    assert workspace.isoarch("diff", "a", "b", "--level", "Reassociated").code == 0


def test_canonical_text_and_a_golden_read_back_as_the_graph(workspace):
    workspace.write("a", PRODUCT)
    workspace.write("canonical", workspace.isoarch("canon", "-", input=PRODUCT).out)
    (golden,) = accept(
        Project(workspace.root, ("one",)), [recording("one", run(TEST, graph(PRODUCT)))]
    ).written
    hashes = {workspace.isoarch("canon", "--hash", name).out for name in ("a", "canonical", golden)}
    assert [found[:3] for found in hashes] == ["g2:"]
    assert workspace.isoarch("diff", golden, "a").out == "identical\n"


def test_canon_for_git_passes_other_text_through(workspace):
    for text in ("no graph\n", PRODUCT[:80]):
        ran = workspace.isoarch("canon", "--textconv", "-", input=text)
        assert (ran.code, ran.out) == (0, text)
    assert workspace.isoarch("canon", "--textconv", "-", input=PRODUCT).out.startswith("isoarch g")
    logged = workspace.isoarch("canon", "--textconv", "-", input=f"{PRODUCT}loss nan\n")
    assert logged.out.endswith("end\nbelow 1 graphs: loss nan\n")


def test_diff_compares_npy_files_by_their_bits(workspace):
    np.save(workspace.root / "a", np.array([0.0, 1.0]))
    np.save(workspace.root / "big", np.array([0.0, 1.0], ">f8"))
    np.save(workspace.root / "b", np.array([-0.0, 1.0]))
    assert workspace.isoarch("diff", "a.npy", "big.npy").code == 0
    ran = workspace.isoarch("diff", "a.npy", "b.npy")
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "  first at [0]: expected 0.0, found -0.0")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cut", "cut:2:"),
        ("prose", "no graph found in a known format"),
        ("missing", "missing: No such file"),
        ("objects.npy", "not a readable .npy file"),
        ("numbers.npy", "can't compare the graph in a with the array"),
    ],
)
def test_a_file_that_cannot_be_read_is_one_message(workspace, name, message):
    workspace.write("a", PRODUCT)
    workspace.write("cut", PRODUCT[:80])
    workspace.write("prose", "Dear \x1b[2Jreader")
    np.save(workspace.root / "objects", np.array([{}]))
    np.save(workspace.root / "numbers", np.zeros(1))
    ran = workspace.isoarch("diff", "a", name)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert "\x1b" not in ran.err


def test_a_second_graph_in_another_format_is_never_passed_over_as_the_same(workspace):
    for name in ("sin", "cos"):
        workspace.write(name, f"{PRODUCT}{{ lambda ; a:f32[]. let b:f32[] = {name} a in (b,) }}\n")
    ran = workspace.isoarch("diff", "sin", "cos")
    assert (ran.code, ran.out.split()[0]) == (1, "different")
    ran = workspace.isoarch("diff", "sin", "cos", "--graphs-only")
    assert (ran.code, ran.out.split()[0]) == (1, "undecided")
    assert "a graph that is not read, first at cos:5" in ran.out
