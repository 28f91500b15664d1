"""Small models' training steps in eager mode, where Python's cost for each operator shows.

Each is timed on one thread by CPU time, in turns with PyTorch eager. Above 1, the engine is faster.
"""

import argparse
import time

import torch
from engine_operators import keep_freed_memory, times
from torch import nn

import isoarch_kernels as ik

CLASSES, ROUNDS = 10, 10


def mlp():
    layers = [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, CLASSES)]
    return nn.Sequential(*layers), torch.randn(32, 32)


def recurrent(kind, width, batch):
    return kind(width // 2, width, 2, batch_first=True), torch.randn(batch, 32, width // 2)


def step_of(model, x):
    optimiser, labels = torch.optim.Adam(model.parameters()), torch.arange(len(x)) % CLASSES

    def step():
        optimiser.zero_grad()
        y = model(x)
        nn.functional.cross_entropy(y if torch.is_tensor(y) else y[0][:, -1], labels).backward()
        optimiser.step()

    return step


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    ik.set_num_threads(1)
    torch.manual_seed(0)
    rows = {"An MLP of 32, 64, 64 and 10, batch 32": mlp()}
    for kind in (nn.LSTM, nn.GRU):
        for width, batch in ((128, 16), (256, 32)):
            label = f"{kind.__name__}, 2 layers of {width}, {batch} × 32 steps"
            rows[label] = recurrent(kind, width, batch)
    print("| A step of Adam | ms | PyTorch eager |\n|---|--:|--:|")
    for label, (model, x) in rows.items():
        step = step_of(model, x)
        theirs, ours = times(lambda step=step: step, ROUNDS, time.thread_time)
        print(f"| {label} | {ours * 1e3:.2f} | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
