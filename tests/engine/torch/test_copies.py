"""PyTorch's own copies, which take one thread unless they are large."""

import pytest

torch = pytest.importorskip("torch")

from isoarch_kernels.torch import copies, same_bits  # noqa: E402


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("count", "threads"), [(1 << 16, 1), (1 << 23, 3)])
def test_only_a_large_copy_wakes_pytorchs_threads(count, threads):
    x = torch.zeros(1).expand(count)
    assert copies.move(torch.get_num_threads, (), {}, [x]) == threads


def test_the_users_number_of_threads_outlasts_a_copy_and_its_error():
    x = torch.ones(256, 256)
    with same_bits():
        assert torch.cat([x, x]).shape == (512, 256)
        with pytest.raises(RuntimeError):
            torch.cat([x, x[:, 1:]])
        assert torch.get_num_threads() == 3
