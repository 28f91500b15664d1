"""Each PyTorch rule gives its stored digests on a real GPU. `ci/gpu rules` runs this file."""

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs PyTorch on a GPU", allow_module_level=True)

from isoarch_kernels.torch.releases import digests  # noqa: E402

STORED = digests.stored()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STORED)
def test_a_rule_computed_on_the_gpu_gives_its_stored_digests(name):
    wanted = STORED[name]
    found = {case: digests.measure(name, case, "cuda")[: len(wanted[case])] for case in wanted}
    assert found == wanted
