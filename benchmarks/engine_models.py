"""Real models on the engine, beside PyTorch eager and Inductor, in float32, as a caller sees them.

    python benchmarks/engine_models.py [--threads N]... [--no-inductor] [--device cuda] [ROW]...
    python benchmarks/engine_models.py --errors [ROW]...
    python benchmarks/engine_models.py --first-call [ROW]...

It downloads the models by name. A ratio above 1 means that the engine is faster. The limit is the
longer of two times: the products at the machine's best rate, and reading the weights once.
"""

import argparse
import contextlib
import copy
import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import torch
import transformers as hf
from engine_workloads import clock, print_header
from torch.utils.flop_counter import FlopCounterMode

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt

ROUNDS, LEAST_SECONDS = 5, 4.0
PROMPT, DECODED = 32, 16


def tokens(*shape, high=30000):
    return torch.from_numpy(np.random.default_rng(0).integers(1000, high, shape))


def image():
    return torch.from_numpy(np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))


def forward(given, output="logits", **options):
    def work(model, function):
        weight = next(model.parameters())
        x = given.to(weight) if given.is_floating_point() else given.to(weight.device)
        return torch.no_grad()(lambda: function(x, **options)[output])

    return work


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


def training(model, function):
    text = (tokens(8, 64) % 1000).to(model.device)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimiser.zero_grad()
        loss = function(text, labels=text, use_cache=False).loss
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def small_transformer():
    torch.manual_seed(0)
    sizes = {"n_embd": 256, "n_layer": 4, "n_head": 4, "n_positions": 64, "vocab_size": 1000}
    return hf.GPT2LMHeadModel(hf.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def pretrained(kind, name):
    return functools.partial(kind.from_pretrained, name)


GPT2 = pretrained(hf.AutoModelForCausalLM, "openai-community/gpt2")
CLASSIFIER = hf.AutoModelForImageClassification
# Each row's label, model, work and goal.
ROWS = {
    "gpt2": ("GPT-2, 128 tokens", GPT2, forward(tokens(1, 128), use_cache=False), 1.1),
    "decode": ("GPT-2, token by token", GPT2, decoding, 1.0),
    "minilm": (
        "all-MiniLM-L6-v2, 32 × 24 tokens",
        pretrained(hf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2"),
        forward(tokens(32, 24), "last_hidden_state"),
        1.2,
    ),
    "resnet": ("ResNet-50", pretrained(CLASSIFIER, "microsoft/resnet-50"), forward(image()), 1.0),
    "vit": ("ViT", pretrained(CLASSIFIER, "google/vit-base-patch16-224"), forward(image()), 1.0),
    "train": ("Training step, with AdamW", small_transformer, training, 1.2),
    "eager": (
        "GPT-2, 128 tokens, not compiled",
        GPT2,
        forward(tokens(1, 128), use_cache=False),
        0.7,
    ),
    "untuned": (
        "DistilBERT, 4 × 64 tokens (not tuned for)",
        pretrained(hf.AutoModel, "distilbert/distilbert-base-uncased"),
        forward(tokens(4, 64), "last_hidden_state"),
        None,
    ),
}


def contender(name, model, backend):
    """A call that does the row's work. `backend` is None for PyTorch eager."""
    block = ikt.same_bits if backend == "isoarch" else contextlib.nullcontext
    model = copy.deepcopy(model) if name == "train" else model
    is_compiled = backend and name != "eager"
    with block():
        call = ROWS[name][2](model, torch.compile(model, backend=backend) if is_compiled else model)

    def timed():
        with block():
            start = clock()
            result = call()
            if result.is_cuda:
                torch.cuda.synchronize()
            return clock() - start, result

    return timed


def best(call, count=5):
    def seconds():
        start = clock()
        call()
        return clock() - start

    return min(seconds() for _ in range(count))


@functools.cache
def machine_rates():
    """The best operations a second in a product, and bytes a second in a sum, of either library."""
    a, large = torch.ones(1024, 1024), torch.ones(1 << 26)
    product = min(best(lambda: a @ a), best(lambda: ik.matmul(a.numpy(), a.numpy())))
    reading = min(best(large.sum), best(lambda: ik.sum(large.numpy())))
    return 2 * len(a) ** 3 / product, large.nbytes / reading


def limit(name, model):
    call = contender(name, model, None)
    with FlopCounterMode(display=False) as counter:
        call()
    operations, reading = machine_rates()
    passes = DECODED if name == "decode" else 1
    weights = sum(x.nbytes for key, x in model.named_parameters() if "embeddings" not in key)
    return max(counter.get_total_flops() / operations, passes * weights / reading)


def speed(names, backends, device):
    peers = ["PyTorch eager", "Inductor"][: len(backends) - 1]
    print_header("Work", "Engine", *peers, "Goal", "Share of the limit")
    for name in names:
        label, load, _, goal = ROWS[name]
        torch.compiler.reset()
        model = load().eval().to(device)
        calls = [contender(name, model, backend) for backend in backends]
        for _ in range(2):
            ours, *theirs = (call()[1] for call in calls)
            assert all((ours - x).abs().max() <= 1e-4 * x.abs().max() for x in theirs), name
        rounds, end = [], time.perf_counter() + LEAST_SECONDS
        while len(rounds) < ROUNDS or time.perf_counter() < end:
            rounds.append([time.sleep(0.02) or call()[0] for call in calls])
        seconds = np.min(rounds, 0)
        share = f"{limit(name, model) / seconds[0]:.0%}" if device == "cpu" else ""
        each = seconds[0] * 1e3 / (DECODED if name == "decode" else 1)
        ratios = " | ".join(f"{x / seconds[0]:.2f}×" for x in seconds[1:])
        goal = 0.7 if device == "cuda" else goal
        print(
            f"| {label} | {each:.1f} ms | {ratios} | {f'{goal}×' if goal else ''} | {share} |",
            flush=True,
        )


def errors(names):
    print_header("RMS error against float64", "Engine", "PyTorch eager", "Ratio")
    for name in (name for name in names if name not in ("train", "eager")):
        model = ROWS[name][1]().eval()
        torch.compiler.reset()
        ours, theirs = (contender(name, model, backend)()[1] for backend in ("isoarch", None))
        truth = contender(name, model.double(), None)()[1]
        a, b = (float((x - truth).square().mean().sqrt()) for x in (ours, theirs))
        print(f"| {ROWS[name][0]} | {a:.2g} | {b:.2g} | {a / b:.2f} |", flush=True)


def first_call(name, backend):
    """In this process: the first call's seconds, and the peak megabytes after two."""
    call = contender(name, ROWS[name][1]().eval(), backend)
    print(call()[0], call() and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def first_calls(names):
    print_header("Work", "First call", "Inductor's", "Peak memory", "Against PyTorch eager's")
    for name in (name for name in names if name != "eager"):
        found = []
        for backend in ("isoarch", "inductor", "eager"):
            with tempfile.TemporaryDirectory() as folder:
                env = os.environ | {"ISOARCH_CACHE": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
                command = [sys.executable, __file__, "--first-call-of", backend, name]
                output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
                found.append(list(map(float, output.split())))
        (ours, peak), (theirs, _), (_, usual) = found
        cells = f"{ours:.0f} s | {theirs:.0f} s | {peak:,.0f} MB | {peak / usual:.2f}×"
        print(f"| {ROWS[name][0]} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--threads", type=int, action="append", help="default: one, then all")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--no-inductor", action="store_true")
    parser.add_argument("--errors", action="store_true", help="measure accuracy instead")
    parser.add_argument("--first-call", action="store_true", help="with empty caches; and memory")
    parser.add_argument("--first-call-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"unknown row {unknown[0]}")
    warnings.simplefilter("ignore")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    names = options.rows or list(ROWS)
    if options.first_call_of:
        return first_call(
            names[0], None if options.first_call_of == "eager" else options.first_call_of
        )
    if options.errors or options.first_call:
        return errors(names) if options.errors else first_calls(names)
    torch.backends.cudnn.allow_tf32 = False
    for threads in options.threads or dict.fromkeys([1, len(os.sched_getaffinity(0))]):
        print("\n### 1 thread" if threads == 1 else f"\n### {threads} threads")
        torch.set_num_threads(threads)
        ik.set_num_threads(threads)
        machine_rates.cache_clear()
        speed(names, ["isoarch", None, "inductor"][: 3 - options.no_inductor], options.device)
    return None


if __name__ == "__main__":
    main()
