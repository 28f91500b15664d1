"""What counts in a PyTorch module though its text leaves it out."""

import pytest

import isoarch
from tests.harness.support.graphs import assert_told_apart, assert_undecided, captured, verdict


@pytest.mark.parametrize("form", ["fx", "export", "torchscript", "frozen"])
def test_the_layout_of_a_weight_counts(torch, form):
    def make(layout):
        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)).to(memory_format=layout)
        return isoarch.canonical_text(captured(torch, form, module, torch.ones(1, 3, 8, 8)))

    assert_told_apart(make, torch.contiguous_format, torch.channels_last)


@pytest.mark.parametrize("form", ["fx", "export", "torchscript"])
def test_where_buffers_overlap_counts(torch, form):
    class Writes(torch.nn.Module):
        def __init__(self, start):
            super().__init__()
            z = torch.zeros(4)
            self.register_buffer("a", z[:2])
            self.register_buffer("b", z[start : start + 2])

        def forward(self, x):
            self.a.add_(x)
            return self.b + x

    hashes = [
        isoarch.graph_hash(captured(torch, form, Writes(k), torch.zeros(2))) for k in (0, 1, 2, 2)
    ]
    assert len(set(hashes)) == 3


def test_fx_code_hides_the_keys_of_its_result(torch):
    class Keyed(torch.nn.Module):
        def forward(self, x):
            return {"a": x + 1}

    module = torch.export.export(Keyed(), (torch.ones(2),)).module(check_guards=False)
    assert_undecided(module.code)
    assert verdict(module, module) == "identical"
