"""The models that engine_models.py times, and the work that each does."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn

PROMPT, DECODED = 32, 16


class Row(NamedTuple):
    """`work(model, function)` gives the call to time. `function` may be the model compiled."""

    label: str
    load: Callable
    work: Callable
    passes: int = 1  # the time that is shown is that of one
    is_aside: bool = False  # nothing was tuned for it
    has_onnx: bool = True


def tokens(*shape, high=30000):
    return torch.from_numpy(np.random.default_rng(0).integers(1000, high, shape))


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))


class Forward(nn.Module):
    """A model with tensors in and one tensor out, as ONNX wants it."""

    def __init__(self, function, output, options):
        super().__init__()
        self.function, self.output, self.options = function, output, options

    def forward(self, x):
        result = self.function(x, **self.options)
        return result if self.output is None else result[self.output]


class Inference:
    def __init__(self, given, output="logits", **options):
        self.given, self.output, self.options = given, output, options

    def bound(self, model, function):
        weight = next(model.parameters())

        def placed(x):
            if not torch.is_tensor(x):
                return x
            return x.to(weight) if x.is_floating_point() else x.to(weight.device)

        options = {name: placed(x) for name, x in self.options.items()}
        return Forward(function, self.output, options), placed(self.given)

    def __call__(self, model, function):
        forward, x = self.bound(model, function)
        return torch.no_grad()(lambda: forward(x))


def decoding(model, function):
    """The time is that of one token. The prompt's own pass is not timed."""
    text = tokens(1, PROMPT + DECODED).to(model.device)
    with torch.no_grad():
        start = model(text[:, :PROMPT], use_cache=True).past_key_values

    @torch.no_grad()
    def run():
        cache = copy.copy(start)
        cache.layers = list(map(copy.copy, start.layers))
        for token in text[0, PROMPT:]:
            output = function(token.reshape(1, 1).clone(), past_key_values=cache, use_cache=True)
        return output.logits

    return run


def generating(model, function):
    """The time includes a prompt of two tokens. It gives the first new token's logits."""
    model, text = copy.copy(model), tokens(1, 2).to(model.device)
    model.forward = functools.wraps(model.forward)(
        lambda *args, **kwargs: function(*args, **kwargs)
    )
    lengths = {"min_new_tokens": DECODED, "max_new_tokens": DECODED}
    options = {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
    return lambda: model.generate(text, do_sample=False, **lengths, **options).logits[0].bfloat16()


class Training:
    def __init__(self, loss, given, optimiser):
        self.loss, self.given, self.optimiser = loss, given, optimiser

    def __call__(self, model, function):
        given = self.given.to(next(model.parameters()).device)
        optimiser = self.optimiser(model.parameters(), 1e-4)

        def step():
            optimiser.zero_grad()
            loss = self.loss(function, given)
            loss.backward()
            optimiser.step()
            return loss.detach()

        return step


def text_loss(function, text):
    return function(text, labels=text, use_cache=False).loss


def image_loss(function, images):
    return F.cross_entropy(function(images), torch.arange(len(images), device=images.device) % 10)


class Attention(nn.Module):
    def __init__(self, length=4096):
        super().__init__()
        self.given = nn.ParameterList(torch.randn(1, 8, length, 64) for _ in range(3))

    def forward(self):
        return F.scaled_dot_product_attention(*self.given, is_causal=True)


def attending(model, function):
    return torch.no_grad()(lambda: function())


def attention_gradients(model, function):
    return lambda: torch.autograd.grad(function(), list(model.given), model.given[0].detach())[0]


def layers(*channels):
    return nn.Sequential(
        *(
            layer
            for a, b in itertools.pairwise(channels)
            for layer in (nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
        )
    )


def convnet():
    stages = (
        layers(3, 32, 32),
        nn.MaxPool2d(2),
        layers(32, 64, 64),
        nn.MaxPool2d(2),
        layers(64, 128),
    )
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))


class UNet(nn.Module):
    def __init__(self, given=3, width=32, depth=3):
        super().__init__()
        self.down = layers(given, width, width)
        self.inner = UNet(width, 2 * width, depth - 1) if depth else None
        if depth:
            self.widen = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.up = layers(2 * width, width, width)

    def forward(self, x):
        x = self.down(x)
        if self.inner is None:
            return x
        return self.up(torch.cat([x, self.widen(self.inner(F.max_pool2d(x, 2)))], 1))


def small_transformer():
    sizes = {"n_embd": 256, "n_layer": 4, "n_head": 4, "n_positions": 64, "vocab_size": 1000}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def mobilenet():
    """One pass in training gives the norms their statistics, or the values would fade to zero."""
    model = hf.MobileNetV2ForImageClassification(hf.MobileNetV2Config(num_labels=1000))
    with torch.no_grad():
        model.train()(noise(1, 3, 224, 224))
    return model


def convnext():
    return hf.ConvNextForImageClassification(hf.ConvNextConfig(num_labels=1000))


def t5():
    sizes = {"d_model": 256, "d_ff": 1024, "num_layers": 4, "num_heads": 4}
    return hf.T5ForConditionalGeneration(hf.T5Config(**sizes, feed_forward_proj="gated-gelu"))


def swin():
    return hf.SwinForImageClassification(hf.SwinConfig(depths=[2, 2, 2, 2], num_labels=1000))


def pretrained(kind, name, **options):
    return lambda: kind.from_pretrained(name, **options).eval()


def seeded(make, is_training=False):
    return lambda: torch.manual_seed(0) and make().train(is_training)


GPT2 = pretrained(hf.AutoModelForCausalLM, "openai-community/gpt2")
LLAMA = pretrained(hf.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M", dtype=torch.bfloat16)
TEXT, IMAGE = Inference(tokens(1, 128), use_cache=False), Inference(noise(1, 3, 224, 224))
classifier = functools.partial(pretrained, hf.AutoModelForImageClassification)
ROWS = {
    "gpt2": Row("GPT-2, 128 tokens", GPT2, TEXT),
    "decode": Row("GPT-2, token by token", GPT2, decoding, DECODED),
    "minilm": Row(
        "all-MiniLM-L6-v2, 32 × 24 tokens",
        pretrained(hf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2"),
        Inference(tokens(32, 24), "last_hidden_state"),
    ),
    "resnet": Row("ResNet-50", classifier("microsoft/resnet-50"), IMAGE),
    "vit": Row("ViT", classifier("google/vit-base-patch16-224"), IMAGE),
    "train": Row(
        "A transformer's training step, with AdamW",
        seeded(small_transformer),
        Training(text_loss, tokens(8, 64) % 1000, torch.optim.AdamW),
    ),
    "distilbert": Row(
        "DistilBERT, 4 × 64 tokens",
        pretrained(hf.AutoModel, "distilbert/distilbert-base-uncased"),
        Inference(tokens(4, 64), "last_hidden_state"),
    ),
    "attention": Row("Causal attention, 8 heads of 4,096 tokens", seeded(Attention), attending),
    "attention-grad": Row("The same, with gradients", seeded(Attention), attention_gradients),
    "llama": Row("SmolLM2-135M in bfloat16, 128 tokens", LLAMA, TEXT),
    "generate": Row("SmolLM2-135M in bfloat16, `generate()`", LLAMA, generating, DECODED),
    "mobilenet": Row("MobileNetV2", seeded(mobilenet), IMAGE),
    "unet": Row("A UNet, 128 × 128", seeded(UNet), Inference(noise(1, 3, 128, 128), None)),
    "gru": Row(
        "A GRU of 256, 16 × 32 steps",
        seeded(lambda: nn.GRU(256, 256, batch_first=True)),
        Inference(noise(16, 32, 256), 0),
    ),
    "train-convnet": Row(
        "A convnet's training step, 32 images of 32 × 32",
        seeded(convnet, is_training=True),
        Training(
            image_loss, noise(32, 3, 32, 32), functools.partial(torch.optim.SGD, momentum=0.9)
        ),
    ),
    "whisper": Row(
        "Whisper tiny, 30 s and 16 tokens",
        pretrained(hf.WhisperForConditionalGeneration, "openai/whisper-tiny"),
        Inference(noise(1, 80, 3000), decoder_input_ids=tokens(1, 16), use_cache=False),
        is_aside=True,
    ),
    "convnext": Row("ConvNeXt tiny", seeded(convnext), IMAGE, is_aside=True),
    # PyTorch 2.13 fails to export these two, at a view of their attention's result.
    "t5": Row(
        "A T5 of 4 + 4 layers, 4 × 96 tokens and 4 × 32",
        seeded(t5),
        Inference(tokens(4, 96), decoder_input_ids=tokens(4, 32), use_cache=False),
        is_aside=True,
        has_onnx=False,
    ),
    "swin": Row(
        "A Swin transformer of 8 layers", seeded(swin), IMAGE, is_aside=True, has_onnx=False
    ),
}
