"""Fine-tuning with Trainer: as it comes, resumed, in bfloat16, and with LoRA."""

import torch
from common import report, with_fixed_weights
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
)

ROWS = [[(i * 7 + j * j) % 32 for j in range(8)] for i in range(8)]
DATA = [{"input_ids": row, "labels": row} for row in ROWS]
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 32}
with_fixed_weights(LlamaForCausalLM(LlamaConfig(num_attention_heads=2, **SIZES))).save_pretrained(
    "base"
)


def load(**options):
    return AutoModelForCausalLM.from_pretrained("base", **options)


def train(model, folder, checkpoint=None, **settings):
    settings = {"max_steps": 4, "save_steps": 2, "learning_rate": 0.01} | settings
    trainer = Trainer(
        model, TrainingArguments(folder, **settings), train_dataset=DATA, eval_dataset=DATA
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    return trainer.evaluate()["eval_loss"], model(torch.tensor(ROWS)).logits.float()


report("defaults", *train(load(), "defaults"), within=1e-3)

drawn = {"per_device_train_batch_size": 2, "lr_scheduler_type": "cosine", "warmup_steps": 1}
drawn |= {"gradient_accumulation_steps": 2, "gradient_checkpointing": True}
whole = train(load(attention_dropout=0.1), "whole", **drawn)
resumed = train(load(attention_dropout=0.1), "resumed", "whole/checkpoint-2", **drawn)
assert torch.equal(whole[1], resumed[1])
report("resumed", *resumed, within=None)

report("autocast", *train(load(), "autocast", bf16=True, use_cpu=True), within=0.05)
report("bfloat16", *train(load(dtype=torch.bfloat16), "bfloat16"), within=0.05)

adapted = get_peft_model(load(), LoraConfig(r=2, task_type="CAUSAL_LM"))
report("LoRA as drawn", *train(adapted, "drawn"), within=None)
report("LoRA", *train(with_fixed_weights(adapted), "lora"), within=1e-3)
report("merged", adapted.merge_and_unload()(torch.tensor(ROWS)).logits, within=1e-3)
