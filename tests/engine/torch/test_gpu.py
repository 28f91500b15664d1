"""Tensors on a real GPU give the CPU's bits. `ci/gpu pytorch` runs this file."""

import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

from .support import compiled, digest

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch on a GPU")


def assert_the_gpu_gives_the_cpus_bits(work, place="cuda", device="cpu"):
    """`work` takes a device, and gives tensors by name."""
    found = []
    for where, engine in ((place, device), ("cpu", "cpu")):
        with ikt.same_bits(engine):
            torch.manual_seed(0)
            results = work(where)
        assert {x.device.type for x in results.values()} == {where}
        found.append({name: digest(x) for name, x in results.items()})
    assert found[0] == found[1]


class Attention(nn.Module):
    def forward(self, query, key, value):
        causal = F.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True)
        return causal + F.scaled_dot_product_attention(query, key, value, query[..., :9] > -1)


LAYERS = {
    "convolution": (lambda: nn.Conv2d(32, 8, 3, stride=2, padding=1), [(2, 32, 9, 9)]),
    "depthwise": (lambda: nn.Conv1d(4, 8, 3, groups=4, dilation=2), [(2, 4, 11)]),
    "transposed": (lambda: nn.ConvTranspose2d(3, 4, 3, stride=2), [(2, 3, 5, 5)]),
    "attention": (Attention, [(2, 3, 9, 16)] * 3),
    "multihead": (lambda: nn.MultiheadAttention(16, 2), [(5, 2, 16)] * 3),
    "gru": (lambda: nn.GRU(5, 6), [(3, 2, 5)]),
    "gru_cell": (lambda: nn.GRUCell(5, 6), [(2, 5)]),
    "lstm_cell": (lambda: nn.LSTMCell(5, 6), [(2, 5)]),
    "rms_norm": (lambda: nn.RMSNorm(40), [(3, 40)]),
    "group_norm": (lambda: nn.GroupNorm(2, 4), [(3, 4, 5)]),
    "dropout": (nn.Dropout, [(3, 40)]),
    # Enough tiles for the large kernel, and more than one block of terms.
    "large_product": (lambda: nn.Linear(260, 1160), [(1160, 260)]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradients_have_the_cpus_bits(name):
    def work(place):
        make, shapes = LAYERS[name]
        with torch.device(place):
            layer, inputs = make(), [torch.randn(shape).requires_grad_() for shape in shapes]
        y = layer(*inputs)
        y = y[0] if isinstance(y, tuple) else y
        y.backward(torch.randn_like(y))
        variables = {**dict(enumerate(inputs)), **dict(layer.named_parameters())}
        return {"result": y, **{key: x.grad for key, x in variables.items()}}

    assert_the_gpu_gives_the_cpus_bits(work)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2)
        self.image, self.table = nn.Sequential(*layers), nn.Embedding(50, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 300, activation="gelu", batch_first=True)
        self.lstm = nn.LSTM(8, 50, batch_first=True)

    def encode(self, image, tokens):
        return self.layer(self.image(image).mT + self.table(tokens))


def trained(place, wrap=lambda function: function):
    model = Net().to(place)
    # torch.compile would give up on a function that also called the LSTM.
    encode, optimiser = wrap(model.encode), torch.optim.AdamW(model.parameters())
    for _ in range(3):
        tokens = torch.randint(50, (2, 9), device=place)
        logits = model.lstm(encode(torch.randn(2, 3, 8, 8, device=place), tokens))[0]
        optimiser.zero_grad()
        F.cross_entropy(logits.mT, tokens).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
    chosen = {"drawn": logits[:, -1].softmax(-1).multinomial(3), "best": logits.topk(4)[1]}
    return {**model.state_dict(), **chosen}


def test_training_on_the_gpu_gives_the_cpus_bits():
    assert_the_gpu_gives_the_cpus_bits(trained)


def test_compiled_training_on_the_gpu_gives_the_cpus_bits():
    whole = functools.partial(compiled, fullgraph=True)
    assert_the_gpu_gives_the_cpus_bits(
        lambda place: trained(place, whole) if place == "cuda" else trained(place)
    )


def test_cpu_tensors_computed_on_the_gpu_give_the_cpus_bits():
    assert_the_gpu_gives_the_cpus_bits(trained, place="cpu", device="cuda")


@pytest.mark.parametrize("name", ["gpt2", "llama", "vit", "resnet"])
def test_a_training_step_of_a_whole_model_gives_the_cpus_bits(name):
    pytest.importorskip("transformers")
    from .models import build

    def work(place):
        with torch.device(place):
            model, batch = build(name)
        output = model(**batch)
        output.loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9).step()
        return {"logits": output.logits, "loss": output.loss, **model.state_dict()}

    assert_the_gpu_gives_the_cpus_bits(work)


def test_the_engine_and_pytorch_take_turns_with_most_of_the_memory():
    size = torch.cuda.mem_get_info()[0] * 11 // 20 // 2**20
    fill = ik.jit(lambda column, row: column + row, "cuda")
    row = ik.to_device(np.ones(2**18, "float32"))
    for rows in (size, size + 100, size - 100):
        assert fill(np.ones((rows, 1), "float32"), row).shape == (rows, 2**18)
        assert torch.empty((rows + 50, 2**18), device="cuda").is_cuda
    torch.cuda.empty_cache()
