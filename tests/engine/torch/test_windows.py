"""Convolutions that are rewritten for speed keep the bits of their formula."""

import torch
import torch.nn.functional as F

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from isoarch_kernels.api.functional import apply
from suite.inputs import arrays
from tests.engine.support import assert_same_bits


def test_a_volume_that_is_spread_plane_by_plane_has_the_bits_of_the_formula():
    x, weight = arrays("volume", [(2, 4, 3, 5, 4), (4, 3, 3, 2, 3)])
    steps, before, dilations = (2, 1, 3), (1, 0, 1), (2, 1, 1)
    with ikt.same_bits():
        given = torch.from_numpy(x), torch.from_numpy(weight)
        found = F.conv_transpose3d(*given, None, steps, before, (1, 0, 0), 2, dilations)
    settings = {"steps": steps, "before": before, "dilations": dilations, "groups": 2}
    formula = ik.jit(lambda *xs: apply("spread", *xs, sizes=found.shape[2:], **settings), "oracle")
    assert_same_bits(found.numpy(), formula(x, weight))
