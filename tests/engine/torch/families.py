"""Each family of causal language model in transformers, made tiny, with and without the engine.

    python -m tests.engine.torch.families [--keep FOLDER] [FAMILY ...]

A family is built, saved, loaded by `from_pretrained`, differentiated and asked to generate: on
stock PyTorch, and under the launcher at two CPU levels. Each of the three is one process.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch

from .scripts.common import with_fixed_weights
from .support import LAUNCHER, LEVELS, digest, environment

GOAL, MAX_WEIGHTS, TOLERANCE = 0.95, 30_000_000, 1e-3
SMALL = {
    name: size
    for size, names in {
        128: "vocab_size vocab_size_per_layer_input max_position_embeddings n_positions "
        "unpadded_vocab_size encoder_hash_byte_group_vocab ngram_vocab_size_base",
        64: "intermediate_size ffn_dim n_inner d_ff decoder_ffn_dim encoder_ffn_dim dff d_inner "
        "ffn_hidden_size intermediate_size_mlp dense_intermediate_size mamba_d_ssm",
        32: "hidden_size n_embd d_model emb_dim embedding_size word_embed_proj_dim lru_width "
        "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
        "attention_hidden_size embedding_dim expert_ffn_hidden_size input_embedding_size "
        "output_embedding_size hidden_size_global shared_experts_intermediate_size ple_embed_dim "
        "adapter_in_dim adapter_input_size adapter_out_dim",
        16: "head_dim d_head d_kv kv_channels kv_lora_rank q_lora_rank v_head_dim global_head_dim "
        "linear_key_head_dim linear_value_head_dim index_head_dim mamba_head_dim mamba_d_head "
        "qk_head_dim swa_head_dim linear_head_dim",
        8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_state state_size ssm_state_size "
        "hidden_size_per_layer_input mamba_chunk_size chunk_size",
        4: "num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads "
        "mamba_num_heads zero_expert_num index_topk",
        2: "num_attention_heads n_head n_heads num_heads num_key_value_heads num_kv_heads "
        "decoder_attention_heads encoder_attention_heads attention_heads num_experts_per_tok "
        "moe_topk moe_k linear_num_key_heads linear_num_value_heads index_n_heads "
        "num_decoder_attention_heads num_encoder_attention_heads num_experts_per_token "
        "linear_num_heads swa_num_attention_heads swa_num_key_value_heads",
        1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace num_expert_group "
        "num_dense_layers num_layers_per_stack",
    }.items()
    for name in names.split()
}
DEPTHS = (
    *("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"),
    *("encoder_layers", "num_decoder_layers", "num_encoder_layers", "num_blocks", "depth"),
)
ROPE = {"rope_type": "default", "rope_theta": 10000.0}
EXPERTS = {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2}
INDEXER = {"n_heads": 2, "kv_heads": 1, "head_dim": 16, "budget": 4, "compress_ratio": 2}
# What the defaults leave unset, or the sizes above leave inconsistent; for a text model's settings.
OWN = {
    **{name: {"head_dim": 16} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": ROPE | {"mrope_section": [3, 3, 2]}}
    },
    "dbrx": {"attn_config": {"kv_n_heads": 1, "rope_theta": 10000.0, "clip_qkv": 8.0}},
    "deepseek_v2": EXPERTS,
    "dory": {
        **{f"n_{kind}_layers": 2 for kind in ("input", "recurrent", "output")},
        "num_hidden_layers": 6,
        "layer_types": ["sliding_attention", "mlp"] + ["full_attention", "mlp"] * 2,
    },
    "dots1": EXPERTS,
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"]},
    "hrm_text": {"num_hidden_layers": 8},
    "kolibri1_1": {
        "index_layers": [1],
        "index_num_heads": 1,
        "kv_source_layers": [0, 1],
        "mlp_only_layers": [0],
    },
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "mimo_v2_flash": {"num_key_value_heads": 1, "head_dim": 24},
    "nemotron": {"num_key_value_heads": 2},
    "qwen4_exp_text": {f"indexer_{name}": size for name, size in INDEXER.items()},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "zamba": {
        "attention_hidden_size": 64,
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
    },
    "zamba2": {"mamba_headdim": 8, "hybrid_layer_ids": [1], "attention_hidden_size": 64},
    "zaya": {"num_experts_per_tok": 1},
    "codegen": {"n_head": 4},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "mamba2": {"num_heads": 4},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": {"attn_layer_indices": [1]},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "xmod": {"default_language": "en_XX"},
    "reformer": {
        "axial_pos_embds": False,
        "attn_layers": ["local", "local"],
        "hidden_dropout_prob": 0.0,
        "local_attention_probs_dropout_prob": 0.0,
        "local_attn_chunk_length": 8,
    },
}


def shrunk(settings):
    """Two layers: the first, and the first of another kind."""
    depth = next((settings[name] for name in DEPTHS if settings.get(name)), None)
    found = {}
    for name, x in settings.items():
        if name == "per_layer_config":
            x = {}
        elif isinstance(x, dict):
            x = shrunk(x) if name.endswith("config") else x
        elif isinstance(x, list) and len(x) == depth and not name.endswith("token_id"):
            x = [x[0], next((item for item in x if item != x[0]), x[0])]
            x = [SMALL[name]] * 2 if name in SMALL else x
        elif name.endswith(("token_id", "token_index")) and x is not None:
            x = x if isinstance(x, int) and x < 4 else 3
        elif type(x) is int and x > 0:
            x = 2 if name in DEPTHS else SMALL.get(name, x)
        found[name] = x
    if settings.get("head_dim") and settings["head_dim"] == settings.get("qk_rope_head_dim"):
        found["head_dim"] = found["qk_rope_head_dim"]
    found |= {"is_decoder": True} if "is_decoder" in found else {}
    return found | OWN.get(settings.get("model_type"), {})


def exercise(family, folder):
    from transformers import CONFIG_MAPPING, AutoModelForCausalLM

    kind = CONFIG_MAPPING[family]
    config = kind.from_dict(shrunk(kind().to_dict()))
    with torch.device("meta"):
        if AutoModelForCausalLM.from_config(config).num_parameters() > MAX_WEIGHTS:
            raise ValueError("this script can't make it tiny")
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    initial = digest([x for _, x in sorted(model.named_parameters())])
    with_fixed_weights(model).save_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    tokens = torch.from_numpy(np.random.default_rng(0).integers(4, 100, (2, 8)))
    # Reformer has no gradient outside training.
    logits = model.train(family == "reformer")(input_ids=tokens, use_cache=False).logits
    torch.nn.functional.cross_entropy(logits.flatten(0, -2), tokens.flatten()).backward()
    gradients = [x.grad for _, x in sorted(model.named_parameters()) if x.grad is not None]
    torch.manual_seed(1)
    text = model.eval().generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=2, do_sample=True
    )
    return {
        "hash": initial + digest(logits, gradients, text),
        "logits": logits.flatten()[::7].tolist(),
        "gradients": [math.hypot(*x.flatten()[:4096].tolist()) for x in gradients],
    }


def work(folder, names):
    import transformers

    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    for family in names:
        try:
            with tempfile.TemporaryDirectory() as saved:
                found = exercise(family, saved)
        except Exception as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            found = {"error": reason, "traceback": traceback.format_exc()}
        (folder / f"{family}.json").write_text(json.dumps(found))


def results(folder, names, launcher, settings):
    """Those that the folder has already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if missing := [name for name in names if not (folder / f"{name}.json").exists()]:
        command = [sys.executable, *launcher, "-m", __spec__.name, "--work", folder, *missing]
        subprocess.run(command, env=environment(**settings), check=True)
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in names}


def fault(stock, best, least):
    if error := best.get("error") or least.get("error"):
        return error
    if best["hash"] != least["hash"]:
        return "the two CPU levels differ"
    for part in ("logits", "gradients"):
        theirs, ours = np.array(stock[part]), np.array(best[part])
        if theirs.shape != ours.shape or not np.allclose(
            ours, theirs, 0, TOLERANCE * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        ):
            return f"its {part} are far from stock PyTorch's"
    return None


def sweep(folder, names):
    """Why each family doesn't run on stock PyTorch; and for the rest, the fault or None."""
    stock = results(folder / "stock", names, (), {})
    left_out = {name: x["error"] for name, x in stock.items() if "error" in x}
    names = [name for name in names if name not in left_out]
    runs = [results(folder / level, names, LAUNCHER, LEVELS[level]) for level in LEVELS]
    return left_out, {name: fault(stock[name], *(run[name] for run in runs)) for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="by default, all")
    parser.add_argument("--keep", type=Path, help="keep results here, and go on from those it has")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as known

    if unknown := set(options.families) - set(known):
        parser.error(f"transformers has no causal language model named {', '.join(unknown)}")
    names = options.families or list(known)
    if options.work:
        return work(options.work, names)
    with tempfile.TemporaryDirectory() as folder:
        left_out, faults = sweep(options.keep or Path(folder), names)
    for name, reason in left_out.items():
        print(f"not run, as this tiny form fails on stock PyTorch: {name}: {reason}")
    for name in filter(faults.get, faults):
        print(f"FAILED {name}: {faults[name]}")
    passed = list(faults.values()).count(None)
    print(f"{passed} of the {len(faults)} families that run on stock PyTorch pass")
    return int(not faults or passed < GOAL * len(faults))


if __name__ == "__main__":
    sys.exit(main())
