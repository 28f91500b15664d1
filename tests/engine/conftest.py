import pytest

import isoarch_kernels as ik


@pytest.fixture(autouse=True)
def restored_thread_count():
    before = ik.get_num_threads()
    yield
    ik.set_num_threads(before)
