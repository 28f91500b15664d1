"""Compress text with distilgpt2. Decompressing needs the very same probabilities, bit for bit.

    python compressor.py compress TEXT_FILE PACKED_FILE [--runs-on RUNNER]
    python compressor.py decompress PACKED_FILE [--runs-on RUNNER]
    python compressor.py export

The runners are `same-bits` (PyTorch, in the engine), `exported` (what `export` wrote, with no
PyTorch) and `stock` (PyTorch's own kernels).
"""

import argparse
import contextlib
import json
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

import isoarch_kernels as ik

MODEL = "distilbert/distilgpt2"
PROGRAM, VOCABULARY = (Path(__file__).with_name(name) for name in ("model.ik", "vocabulary.json"))
LAYERS, HEADS, HEAD_SIZE, START = 6, 12, 64, 50256
# The model sees this many earlier tokens, and starts afresh when they are used up.
WINDOW = 64
# The number of tokens, and a checksum of the text.
HEADER = struct.Struct("<II")


def load_step():
    """A function from a token and the cache to each next token's frequency, and the new cache."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()

    @torch.no_grad()
    def step(token, position, past):
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        mask = torch.arange(WINDOW + 1) >= WINDOW - position
        logits = model(token, cache, attention_mask=mask, position_ids=position).logits
        kept = torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])
        return (logits[0, 0].softmax(0) * 2**30).long() + 1, kept[..., 1:, :]

    return step


def tokenizer():
    import transformers

    return transformers.AutoTokenizer.from_pretrained(MODEL)


def vocabulary():
    """The bytes of each token. GPT-2 spells a byte that is not printable as a later letter."""
    if VOCABULARY.exists():
        words = json.loads(VOCABULARY.read_text())
    else:
        words = tokenizer().convert_ids_to_tokens(range(START + 1))
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [n for n in range(256) if n not in plain]
    byte_of = {chr(n): n for n in plain} | {chr(256 + i): n for i, n in enumerate(moved)}
    return [bytes(byte_of[letter] for letter in word) for word in words]


def first_inputs():
    past = np.zeros((LAYERS, 2, 1, HEADS, WINDOW, HEAD_SIZE), "float32")
    return np.array([[START]]), np.array([[0]]), past


def export():
    import torch

    import isoarch_kernels.torch as ikt

    ikt.export(load_step(), tuple(map(torch.from_numpy, first_inputs()))).save(PROGRAM)
    VOCABULARY.write_text(json.dumps(tokenizer().convert_ids_to_tokens(range(START + 1))))


def predictor(runner):
    """A function from each token in turn to the running totals of the next one's frequencies."""
    if runner == "exported":
        step = ik.load(PROGRAM)
    else:
        import torch

        import isoarch_kernels.torch as ikt

        block, live = (
            ikt.same_bits if runner == "same-bits" else contextlib.nullcontext,
            load_step(),
        )

        def step(*arrays):
            with block():
                return [x.numpy() for x in live(*map(torch.from_numpy, arrays))]

    _, position, past = first_inputs()

    def predict(token):
        nonlocal position, past
        frequencies, past = step(np.array([[token]]), position, past)
        position = (position + 1) % (WINDOW + 1)
        return np.concatenate([[0], frequencies.cumsum()])

    return predict


def compress(text, runner):
    """Asymmetric numeral systems, in one large integer. It decodes last in, first out."""
    tokens, predict, spans = tokenizer().encode(text), predictor(runner), []
    for before, token in zip([START, *tokens], tokens, strict=False):
        totals = predict(before)
        spans.append((int(totals[token]), int(totals[token + 1] - totals[token]), int(totals[-1])))
    number = 0
    for start, size, total in reversed(spans):
        number = number // size * total + number % size + start
    header = HEADER.pack(len(tokens), zlib.crc32(text.encode()))
    return header + number.to_bytes((number.bit_length() + 7) // 8, "little")


def decompress(packed, runner):
    (count, checksum), number = (
        HEADER.unpack_from(packed),
        int.from_bytes(packed[HEADER.size :], "little"),
    )
    predict, words, token, data = predictor(runner), vocabulary(), START, b""
    for _ in range(count):
        totals = predict(token)
        number, slot = divmod(number, int(totals[-1]))
        token = int(totals.searchsorted(slot, "right")) - 1
        number = number * int(totals[token + 1] - totals[token]) + slot - int(totals[token])
        data += words[token]
    if zlib.crc32(data) != checksum:
        raise ValueError(f"the checksum does not match. It decoded as {data[:80]!r}")
    return data.decode()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["compress", "decompress", "export"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument(
        "--runs-on", default="same-bits", choices=["same-bits", "exported", "stock"]
    )
    options = parser.parse_args()
    if len(options.files) != {"compress": 2, "decompress": 1, "export": 0}[options.command]:
        parser.error("wrong number of files")
    try:
        if options.command == "export":
            export()
        elif options.command == "compress":
            text = options.files[0].read_bytes().decode()
            options.files[1].write_bytes(compress(text, options.runs_on))
        else:
            sys.stdout.write(decompress(options.files[0].read_bytes(), options.runs_on))
    except (OSError, ValueError, struct.error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
