"""Each collective, against numpy's sum in the order of the ranks. It ends with a rank's death."""

import functools
import os
import time

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional
from torch.utils._mode_utils import no_dispatch

import isoarch_kernels as ik

dist.init_process_group("gloo")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
OPS = {"SUM": np.add, "PRODUCT": np.multiply, "MIN": np.minimum, "MAX": np.maximum}


def terms(count, dtype=np.float32):
    return (np.random.default_rng(count).random((SIZE, count)) * 4 - 2).astype(dtype)


def same(tensor, array):
    assert tensor.contiguous().numpy().tobytes() == array.tobytes()


for count in (0, 1, 6, 60_001):
    for dtype in (np.float32, np.float16, np.int64):
        given = terms(count, dtype)
        for name, combine in OPS.items():
            dist.all_reduce(x := torch.tensor(given[RANK]), getattr(dist.ReduceOp, name))
            same(x, functools.reduce(combine, given))
    given = terms(count * SIZE)
    own, total = given[RANK], functools.reduce(np.add, given)
    dist.all_reduce(x := torch.tensor(own), dist.ReduceOp.AVG)
    same(x, total / np.float32(SIZE))
    dist.all_reduce(x := torch.tensor(own).repeat_interleave(2)[::2])
    same(x, total)
    dist.reduce(x := torch.tensor(own), 1)
    same(x, total if RANK == 1 else own)
    for split in (lambda x: x, lambda x: list(x.tensor_split(SIZE))):
        parts = split(x := torch.tensor(own))
        scatter = dist.reduce_scatter_tensor if parts is x else dist.reduce_scatter
        scatter(share := torch.empty(count), parts)
        same(share, np.split(total, SIZE)[RANK])
        same(x, own)
    same(functional.all_reduce(torch.tensor(own), "sum", dist.group.WORLD) * 1, total)
assert (total != functools.reduce(np.add, given[::-1])).any()

with torch.inference_mode():
    dist.all_reduce(x := torch.tensor(own), async_op=True).wait()
    same(x, total)

with no_dispatch():
    dist.all_reduce(x := torch.tensor(own))
same(x, total)

# Calls don't block, may be many, and are all done after a barrier.
if RANK == 1:
    dist.recv(torch.empty(1), 0)
copies = [torch.tensor(own) for _ in range(20)]
works = [dist.all_reduce(x, async_op=True) for x in copies]
if RANK == 0:
    assert not works[0].is_completed()
    dist.send(torch.empty(1), 1)
dist.barrier()
for x in copies:
    same(x, total)
same(works[0].get_future().wait()[0], total)

ends = dist.new_group([0, SIZE - 1])
if RANK in (0, SIZE - 1):
    dist.all_reduce(x := torch.tensor(own), group=ends)
    same(x, given[0] + given[-1])
dist.all_gather_into_tensor(x := torch.empty(given.size), torch.tensor(own))
same(x, given)
dist.broadcast(x := torch.tensor(own), 1)
same(x, given[1])
dist.all_gather_object(ranks := [None] * SIZE, RANK)
assert ranks == list(range(SIZE))

try:
    dist.all_reduce(torch.eye(2).to_sparse())
except ik.UnsupportedError:
    print("checked")

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(300, 300))
loss = model(torch.ones(300)).sum()
if RANK == 1:
    time.sleep(0.2)
    os._exit(9)
if RANK == 0:
    loss.backward()
else:
    dist.all_reduce(torch.ones(90_300), async_op=True).wait()
print("went on")
