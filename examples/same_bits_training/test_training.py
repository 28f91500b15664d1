import pytest
from train import train

import isoarch_kernels.torch as ikt


@pytest.mark.same_everywhere
def test_the_trained_weights_have_one_golden(golden):
    with ikt.same_bits():
        losses, weights = train()
    assert losses[-1] < losses[0] / 2
    golden.array(weights, name="weights")
