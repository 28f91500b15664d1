"""Trainer or Lightning on two processes under torchrun. Each prints its weights' hash."""

import hashlib
import sys

import torch
from torch.utils.data import DataLoader

ROWS = [[(i * 7 + j * j) % 32 for j in range(8)] for i in range(8)]
torch.manual_seed(0)

if sys.argv[1] == "transformers":
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1))
    settings = {"max_steps": 2, "per_device_train_batch_size": 2, "disable_tqdm": True}
    settings = TrainingArguments("out", use_cpu=True, ddp_backend="gloo", **settings)
    Trainer(model, settings, train_dataset=[{"input_ids": x, "labels": x} for x in ROWS]).train()
else:
    import lightning
    from lightning.pytorch.demos import BoringModel

    model, batches = BoringModel(), DataLoader(torch.randn(8, 32), 2)
    lightning.Trainer(max_epochs=1, devices=2, enable_progress_bar=False).fit(model, batches)

weights = repr([x.tolist() for x in model.parameters()]).encode()
print(f"\n{torch.distributed.get_world_size()} {hashlib.sha256(weights).hexdigest()}")
