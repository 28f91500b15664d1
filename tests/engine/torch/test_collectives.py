"""Several processes have one process's bits."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from .support import LAUNCHER, LEVELS, SCRIPTS, output_of, run

TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


def ranks(count, script, *args, levels=("best",), cwd=None):
    """Started one by one, so that nothing but the collective tells a rank that another has died."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(count)}

    def rank(i):
        settings = place | LEVELS[levels[i % len(levels)]]
        settings |= {"RANK": str(i), "LOCAL_RANK": str(i), "GLOO_SOCKET_IFNAME": "lo"}
        return run(*LAUNCHER, SCRIPTS / script, *args, cwd=cwd, **settings)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(rank, range(count)))


def accumulated(count):
    (found,) = set(output_of(*LAUNCHER, SCRIPTS / "ddp.py", str(count)).split())
    return found


def test_collectives_add_in_the_order_of_the_ranks_and_a_dead_rank_is_an_error():
    ran = ranks(3, "collectives.py")
    assert [(x.stdout, x.returncode) for x in ran] == [("checked\n", n) for n in (1, 9, 1)], ran
    assert "RuntimeError" in ran[0].stderr
    assert "RuntimeError" in ran[2].stderr


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 4])
def test_ranks_at_different_cpu_levels_have_the_bits_of_one_process(count):
    ran = ranks(count, "ddp.py", levels=list(LEVELS))
    assert [x.stdout.split() for x in ran] == [[accumulated(count)] * 5] * count, ran


@pytest.mark.slow
def test_torchrun_may_be_inside_the_launcher_or_outside():
    script, two = SCRIPTS / "ddp.py", "--nproc-per-node=2"
    inside = output_of(*LAUNCHER, *TORCHRUN, two, script, GLOO_SOCKET_IFNAME="lo")
    outside = output_of(*TORCHRUN, two, *LAUNCHER, script, GLOO_SOCKET_IFNAME="lo")
    assert inside.split() == outside.split() == [accumulated(2)] * 10


@pytest.mark.slow
@pytest.mark.parametrize("library", ["transformers", "lightning"])
def test_a_librarys_trainer_keeps_its_ranks_equal(library, tmp_path):
    pytest.importorskip(library)
    ran = ranks(2, "two_trainers.py", library, levels=list(LEVELS), cwd=tmp_path)
    assert [x.returncode for x in ran] == [0, 0], ran
    (last,) = {x.stdout.splitlines()[-1] for x in ran}
    assert last.startswith("2 ")
