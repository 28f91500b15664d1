"""Tensors on a real GPU give the CPU's bits. `ci/gpu` runs this file."""

import pytest
import torch
from torch import nn

import isoarch_kernels.torch as ikt

from .support import compiled, digest

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch on a GPU")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2)
        self.image, self.table = nn.Sequential(*layers), nn.Embedding(50, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 300, activation="gelu", batch_first=True)
        self.lstm = nn.LSTM(8, 50, batch_first=True)

    def forward(self, image, tokens):
        return self.lstm(self.layer(self.image(image).mT + self.table(tokens)))[0]


def trained(place, device="cpu", wrap=lambda model: model):
    with ikt.same_bits(device):
        torch.manual_seed(0)
        model = Net().to(place)
        function, optimiser = wrap(model), torch.optim.AdamW(model.parameters())
        for _ in range(3):
            tokens = torch.randint(50, (2, 9), device=place)
            logits = function(torch.randn(2, 3, 8, 8, device=place), tokens)
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits.mT, tokens).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        chosen = logits[:, -1].softmax(-1).multinomial(3), logits.topk(4)[1]
    assert logits.device.type == place
    return digest(dict(model.state_dict()), chosen)


def test_training_on_the_gpu_gives_the_cpus_bits():
    assert trained("cuda") == trained("cpu")


def test_compiled_training_on_the_gpu_gives_the_cpus_bits():
    assert trained("cuda", wrap=compiled) == trained("cpu")


def test_cpu_tensors_computed_on_the_gpu_give_the_cpus_bits():
    assert trained("cpu", "cuda") == trained("cpu")
