"""Which operations of a trace differ by themselves, by how much, and their reproducers."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from isoarch.causes.changes import Subject
from isoarch.causes.traces.operations import examine
from isoarch.record.recording import Outcome, Run
from isoarch.record.variation import Observed
from isoarch.session.golden import Golden, close
from isoarch.variation.trial import Observation
from tests.harness.support import Workspace
from tests.harness.support.causes import needs_avx2


def examined_here(model, x, faults):
    """Each target is this process, with its own fault in `model`."""

    def values(name, probes):
        model.fault, golden = faults[name], Golden(probes)
        golden.trace(model, x)
        return close(golden)[0]

    def side(name):
        def again(trial, doing):
            run = Run("t", Outcome.PASSED, values=values(name, trial.probes["t"]))
            return Observation({"t": run}, Observed())

        return SimpleNamespace(name=name, recorder=SimpleNamespace(again=again))

    traces = tuple(values(name, {})[0] for name in faults)
    home, away = map(side, faults)
    difference = SimpleNamespace(subject=Subject("t", "trace"), home=home, away=away, values=traces)
    return examine(difference, drift=True).findings


@pytest.mark.parametrize(
    "faults, wrong",
    [({"a": 0, "b": 2**-22}, None), ({"a": 0, "b": 0.01}, "b"), ({"a": 0.01, "b": 0}, "a")],
)
def test_an_operation_is_listed_only_if_it_differs_from_the_same_inputs(faults, wrong):
    torch = pytest.importorskip("torch")

    def kernel(x):
        return x * (1 + model.fault * (x.dtype == torch.float32))

    library = torch.library.Library(f"planted_{wrong}", "DEF")
    library.define("copy(Tensor x) -> Tensor")
    library.impl("copy", kernel, "CPU")

    class Block(torch.nn.Module):
        def forward(self, x):
            return getattr(torch.ops, f"planted_{wrong}").copy(x).add_(1).t()

    model = torch.nn.Sequential(Block(), torch.nn.Tanh(), Block())
    found = examined_here(model, torch.arange(12.0).reshape(3, 4) / 7, faults)
    listed = [(each.op, each.module, each.rounding, each.wrong) for each in found.departures]
    assert listed == [(f"planted_{wrong}.copy", module, not wrong, wrong) for module in "02"]
    assert sum(gap > 0 for _, gap in found.drift) > 2


PLANTED = """
    import os, torch

    @torch.library.custom_op("mine::scale", mutates_args=())
    def scale(x: torch.Tensor, fault: float) -> torch.Tensor:
        wrong = os.environ["WHO"] == ("two" if fault > 0 else "one") and x.dtype == torch.float32
        return x * 3 * (1 + abs(fault) * wrong)

    class Block(torch.nn.Module):
        def forward(self, x): return scale(x, self.fault) + 1

    def model(*faults):
        blocks = [Block() for _ in faults]
        for block, fault in zip(blocks, faults): block.fault = fault
        return torch.nn.Sequential(*blocks, torch.nn.Flatten(0))

    X = torch.arange(1, 41).reshape(5, 8) / 7
    def test_rounding(golden): golden.trace(model(2**-22, 0.0, 2**-22), X)
    def test_two_is_wrong(golden): golden.trace(model(2**-22, 0.01), X)
    def test_one_is_wrong(golden): golden.trace(model(-0.01), X)
    """


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    pytest.importorskip("torch")
    workspace = Workspace(tmp_path_factory.mktemp("planted"), ("one", "two"))
    workspace.write("test_a.py", PLANTED)
    arguments = ["--no-goldens", "--no-repeat", "--explain", "--html", "page.html"]
    return workspace, workspace.matrix(*arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


@pytest.mark.slow
class TestPlantedFaults:
    def test_only_the_operations_that_start_a_difference_are_listed(self, planted):
        found = planted[1].result("test_rounding", "two")
        listed = [(each["op"], each["module"], each["source"]) for each in found["operations"]]
        assert listed == [("mine.scale", module, "test_a.py:9") for module in "02"]
        assert all(0 < each["ulp"] <= 4 for each in found["operations"])
        assert "all of rounding size" in found["message"]
        assert "mine.scale ×2" in found["message"]

    @pytest.mark.parametrize("wrong, right", [("two", "one"), ("one", "two")])
    def test_the_target_that_is_far_from_float64_is_called_wrong(self, planted, wrong, right):
        found = planted[1].result(f"test_{wrong}_is_wrong", "two")
        error = found["operations"][-1]["error"]
        assert (error[wrong], error[right]) == pytest.approx((0.01, 0), abs=1e-6)
        assert f"{wrong} is wrong in mine.scale" in found["message"]

    def test_the_page_marks_where_each_difference_starts(self, planted):
        page = (planted[0].root / "page.html").read_text()
        assert (page.count("mine.scale 1 test_a.py:9"), page.count('class="chart"')) == (1, 3)


REAL = {
    "torch": """
        import torch
        X = torch.arange(24 * 700).reshape(24, 700) % 1013 / 77
        def test_x(golden): golden.trace(lambda x: torch.softmax(-x, 1), X)
        """,
    "jax": """
        import jax, numpy
        X = (numpy.arange(24 * 700).reshape(24, 700) % 1013 / 77).astype("float32")
        def test_x(golden): golden.trace(lambda x: jax.numpy.tanh(-x / 9), jax.numpy.asarray(X))
        """,
}


@needs_avx2
@pytest.mark.slow
@pytest.mark.parametrize("framework", REAL)
def test_a_reproducer_is_small_and_shows_the_difference_without_isoarch(workspace, framework):
    pytest.importorskip(framework)
    workspace.set_targets("x86_64", "x86_64-baseline")
    workspace.write("test_a.py", REAL[framework])
    ran = workspace.matrix("--no-goldens", "--no-repeat", "--reproducer", "out")
    found = ran.result("test_x", "x86_64-baseline")
    (operation,) = found["operations"]
    assert operation["rounding"]
    assert ("same_bits()" in found["causes"][0]["remedy"]) == (framework == "torch")
    script = workspace.root / found["reproducer"]
    assert "isoarch" not in script.read_text().rpartition("\n#")[2]
    assert sum(path.stat().st_size for path in script.parent.glob("*.npy")) < 24 * 700
    baseline = ran.report["targets"][1]["environment"]
    settings = {key[4:]: value for key, value in baseline.items() if key.startswith("env ")}
    printed = [
        subprocess.run(
            [sys.executable, script], env=workspace.env | env, capture_output=True, check=True
        ).stdout
        for env in ({}, settings)
    ]
    assert printed[0] != printed[1]
