"""Training on N micro-batches: by N processes under torchrun, or by one that accumulates them."""

import hashlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

COUNT = int(os.environ.get("WORLD_SIZE") or sys.argv[1])
WAYS = {
    "default": {},
    "small buckets": {"bucket_cap_mb": 0.001, "gradient_as_bucket_view": True},
    "unused": {"find_unused_parameters": True},
    "static": {"static_graph": True},
    "hook": {},
}


def train(way, dtype):
    torch.manual_seed(0)
    net = model = nn.Sequential(nn.Linear(191, 193), nn.GELU(), nn.Linear(193, 1)).to(dtype)
    batches = torch.randn(COUNT, 3, 191).to(dtype)
    if dist.is_initialized():
        net = nn.parallel.DistributedDataParallel(model, **WAYS[way])
        if way == "hook":
            net.register_comm_hook(None, allreduce_hook)
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimiser.zero_grad()
        if dist.is_initialized():
            net(batches[dist.get_rank()]).square().mean().backward()
        else:
            for batch in batches:
                (net(batch).square().mean() / COUNT).backward()
        optimiser.step()
    return repr([x.tolist() for x in model.parameters()])


if "RANK" in os.environ:
    dist.init_process_group("gloo")
for way in WAYS:
    weights = train(way, torch.float32) + train(way, torch.bfloat16)
    sys.stdout.write(hashlib.sha256(weights.encode()).hexdigest() + "\n")
if dist.is_initialized():
    dist.destroy_process_group()
