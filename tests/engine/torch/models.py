"""Small models with random weights, as transformers and torch define them.

`python -m tests.engine.torch.models` exports them for the suite.
"""

import torch
import transformers as hf

import isoarch_kernels.torch as ikt
from suite.test_programs import FOLDER

VOCABULARY = 67
_SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def _text():
    tokens = torch.randint(1, VOCABULARY, (3, 9))
    mask = (torch.arange(9) < torch.tensor([[9], [6], [9]])).long()
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


def _images():
    return {"pixel_values": torch.randn(3, 3, 32, 32), "labels": torch.tensor([0, 2, 1])}


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = (
            torch.nn.Embedding(VOCABULARY, 8),
            torch.nn.Linear(24, VOCABULARY),
        )
        self.lstm = torch.nn.LSTM(8, 12, 2, batch_first=True, dropout=0.1, bidirectional=True)

    def forward(self, input_ids, attention_mask=None, labels=None):
        logits = self.head(self.lstm(self.embedding(input_ids))[0])
        loss = None if labels is None else torch.nn.functional.cross_entropy(logits.mT, labels)
        return hf.modeling_outputs.MaskedLMOutput(loss=loss, logits=logits)


_TEXT = {
    "vocab_size": VOCABULARY,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
    "use_cache": False,
}
MODELS = {
    "gpt2": (
        lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(n_embd=16, n_layer=2, n_head=4, n_positions=1100, **_TEXT)
        ),
        _text,
    ),
    "llama": (
        lambda: hf.LlamaForCausalLM(hf.LlamaConfig(num_key_value_heads=2, **_SIZES, **_TEXT)),
        _text,
    ),
    "bert": (lambda: hf.BertForMaskedLM(hf.BertConfig(**_SIZES, **_TEXT)), _text),
    "t5": (
        lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(
                d_model=16,
                d_kv=4,
                d_ff=32,
                num_layers=2,
                num_heads=4,
                decoder_start_token_id=0,
                **_TEXT,
            )
        ),
        _text,
    ),
    "vit": (
        lambda: hf.ViTForImageClassification(
            hf.ViTConfig(image_size=32, patch_size=8, num_labels=100, **_SIZES)
        ),
        _images,
    ),
    "resnet": (
        lambda: hf.ResNetForImageClassification(
            hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=100)
        ),
        _images,
    ),
    "lstm": (Recurrent, _text),
}


def build(name):
    """A model and a batch for it, from one seed."""
    torch.manual_seed(0)
    model, batch = MODELS[name]
    return model(), batch()


def inputs_of(name, batch):
    inputs = {key: x for key, x in batch.items() if key != "labels"}
    return inputs | ({"decoder_input_ids": batch["labels"]} if name == "t5" else {})


def for_the_suite(name):
    """A function that gives the logits, and inputs for it. Call this inside same_bits()."""
    model, batch = build(name)
    inputs = {k: x[:1] for k, x in inputs_of(name, batch).items() if k != "attention_mask"}
    model.eval()
    return lambda *given: model(**dict(zip(inputs, given, strict=True))).logits, [*inputs.values()]


if __name__ == "__main__":
    for name in MODELS:
        with ikt.same_bits():
            ikt.export(*for_the_suite(name)).save(FOLDER / f"{name}.ik")
