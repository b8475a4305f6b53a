"""A GGUF file of each architecture, with transformers' logits for the checkpoint that it was converted from."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from .converter import convert
from .mxfp4 import GPT_OSS, save_mxfp4
from .tiny import USUAL, Fields, change_config, logits, random_model

POSITIONS = 20
#: Within LongRoPE's original context.
FEWER_POSITIONS = 12


def save(model: PreTrainedModel, folder: Path) -> None:
    model.save_pretrained(folder)


def save_as_kimi(model: PreTrainedModel, folder: Path) -> None:
    """transformers saves the dense block under the name of the sparse ones."""
    save(model, folder)
    tensors = load_file(folder / "model.safetensors")
    renamed = {name.replace("layers.0.block_sparse_moe", "layers.0.mlp"): tensor for name, tensor in tensors.items()}
    save_file(renamed, folder / "model.safetensors")


def save_with_draft(model: PreTrainedModel, folder: Path) -> None:
    """transformers has no prediction layers, so they are made like the model's last."""
    save(model, folder)
    tensors = load_file(folder / "model.safetensors")
    if model.config.model_type == "nemotron_h":
        likes, projection = ["layers.1.", "layers.2."], "layers.0.eh_proj"
        norms = ["layers.0.enorm", "layers.0.hnorm", "layers.1.final_layernorm"]
    else:
        likes, projection, norms = ["layers.1."], "fc", ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"]
    hidden = model.config.hidden_size
    shapes = {f"mtp.{norm}.weight": (hidden,) for norm in norms} | {f"mtp.{projection}.weight": (hidden, 2 * hidden)}
    for index, like in enumerate(likes):
        shapes |= {f"mtp.layers.{index}.{key.split(like)[1]}": tensors[key].shape for key in tensors if like in key}
    tensors |= {name: torch.randn(shape) / 2 for name, shape in shapes.items()}
    save_file({name: tensor.bfloat16() for name, tensor in tensors.items()}, folder / "model.safetensors")


@dataclass
class Case:
    model_type: str
    fields: Fields
    #: Where the converter knows only the published spelling of a config.
    published: Fields = field(default_factory=dict)
    options: Fields = field(default_factory=dict)
    save: Callable[[PreTrainedModel, Path], None] = save


def rope(kind: str, **fields: object) -> Fields:
    return {"rope_type": kind, "rope_theta": 100.0, **fields}


WIDE = {"head_dim": 8}
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=16)
LLAMA3 = rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32)
LONGROPE = rope("longrope", short_factor=[1.0, 1.5, 2.0], long_factor=[2.0, 3.0, 5.0], partial_rotary_factor=0.75)
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
SHARED = EXPERTS | {"shared_expert_intermediate_size": 12}
GROUPED = {"n_routed_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "routed_scaling_factor": 1.5}
GROUPED |= {"n_group": 3, "topk_group": 2}
DELTA = WIDE | {"layer_types": [LINEAR, FULL], "rope_parameters": rope("default", partial_rotary_factor=0.5)}
DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 3, "linear_value_head_dim": 4}
LATENT = {"num_key_value_heads": 4, "kv_lora_rank": 10, "qk_nope_head_dim": 6, "qk_rope_head_dim": 4, "v_head_dim": 5}
GEMMA = WIDE | {"query_pre_attn_scalar": 8, "sliding_window": 5, "final_logit_softcapping": 3.0}
GEMMA4 = WIDE | {"sliding_window": 5, "global_head_dim": 16, "final_logit_softcapping": 3.0, "num_attention_heads": 2}
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.6, "attention_multiplier": 0.3, "logits_scaling": 0.7}
HYBRID_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 6, "mamba_chunk_size": 8}
NEMOTRON = WIDE | {"mamba_num_heads": 8, "mamba_head_dim": 8, "ssm_state_size": 5, "time_step_min": 1e-9}
NEMOTRON |= {"n_groups": 2, "chunk_size": 8}
# Powers of two, so that the weights that they are folded into stay exact.
FALCON = {f"{name}_multiplier": 0.5 for name in ["lm_head", "key", "attention_out", "ssm_in"]}
FALCON |= {f"{name}_multiplier": 2.0 for name in ["embedding", "attention_in", "ssm_out"]}

CASES = {
    "llama": Case("llama", WIDE | {"rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True}),
    "llama-mistral": Case(
        "mistral", {"rope_parameters": rope("linear", factor=2.0), "sliding_window": None}, options={"fuse_qkv": True}
    ),
    "llama-mixtral": Case("mixtral", WIDE | {"num_local_experts": 4, "intermediate_size": 8}),
    "smollm3": Case("smollm3", {"num_hidden_layers": 4, "rope_parameters": rope("default")}),
    "granite": Case("granite", GRANITE),
    "phi3": Case(
        "phi3",
        {"hidden_size": 32, "rope_parameters": LONGROPE, "original_max_position_embeddings": 16, "sliding_window": 9},
    ),
    "olmo2": Case("olmo2", {}),
    "olmo2-olmo3": Case(
        "olmo3",
        {
            "layer_types": [SLIDING, FULL],
            "sliding_window": 5,
            "rope_parameters": {FULL: YARN, SLIDING: rope("default")},
        },
    ),
    "gpt2": Case("gpt2", {"intermediate_size": 64}, {"n_ctx": 64}),
    "qwen2": Case("qwen2", {"rope_parameters": YARN, "tie_word_embeddings": True}, options={"fuse_qkv": True}),
    "qwen3": Case("qwen3", WIDE | {"rope_parameters": YARN | {"beta_fast": 2.0, "attention_factor": 1.3}}),
    "qwen3moe": Case("qwen3_moe", WIDE | EXPERTS | {"norm_topk_prob": True}),
    "qwen3next": Case("qwen3_next", DELTA | SHARED, options={"no_mtp": True}),
    "qwen35": Case("qwen3_5_text", DELTA, {"mtp_num_hidden_layers": 1}, save=save_with_draft),
    "qwen35moe": Case("qwen3_5_moe_text", DELTA | SHARED, options={"no_mtp": True, "fuse_gate_up_exps": True}),
    "gemma2": Case("gemma2", GEMMA | {"attn_logit_softcapping": 2.0}),
    "gemma3": Case(
        "gemma3_text",
        GEMMA
        | {"num_hidden_layers": 6, "num_attention_heads": 2, "intermediate_size": 8}
        | {"rope_parameters": {FULL: rope("linear", factor=2.0), SLIDING: rope("default", rope_theta=30.0)}},
    ),
    "gemma4": Case(
        "gemma4_text",
        GEMMA4
        | {"num_hidden_layers": 4, "layer_types": [SLIDING, FULL] * 2, "num_kv_shared_layers": 2}
        | {"use_double_wide_mlp": True, "hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": 48},
    ),
    "gemma4-experts": Case(
        "gemma4_text",
        GEMMA4
        | {"layer_types": [SLIDING, FULL], "attention_k_eq_v": True, "num_global_key_value_heads": 1}
        | {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8}
        | {"hidden_size_per_layer_input": 0},
    ),
    "gpt-oss": Case("gpt_oss", GPT_OSS, save=save_mxfp4),
    "glm4moe": Case(
        "glm4_moe", WIDE | GROUPED | {"attention_bias": True, "use_qk_norm": True}, options={"no_mtp": True}
    ),
    "deepseek2": Case(
        "deepseek_v3",
        LATENT
        | GROUPED
        | {"q_lora_rank": 12, "first_k_dense_replace": 1}
        | {"rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}},
        {"scoring_func": "sigmoid"},
    ),
    "kimi-linear": Case(
        "kimi_linear",
        LATENT
        | {"layer_types": [LINEAR, FULL], "linear_num_heads": 4, "linear_head_dim": 6}
        | {"num_experts": 4, "num_experts_per_token": 2, "moe_intermediate_size": 8},
        {
            "first_k_dense_replace": 1,
            "moe_router_activation_func": "sigmoid",
            "linear_attn_config": {"full_attn_layers": [2], "head_dim": 6, "short_conv_kernel_size": 4},
        },
        save=save_as_kimi,
    ),
    "lfm2": Case("lfm2", {"layer_types": ["conv", FULL], "block_auto_adjust_ff_dim": False}),
    "mamba2": Case(
        "mamba2", {"num_heads": 4, "head_dim": 8, "state_size": 6, "n_groups": 1}, {"intermediate_size": ...}
    ),
    "nemotron_h": Case(
        "nemotron_h",
        NEMOTRON | {"layers_block_type": [LINEAR, FULL, "mlp"], "num_hidden_layers": 3},
        {"hybrid_override_pattern": "M*-", "num_hidden_layers": 3}
        | dict.fromkeys(["layers_block_type", "num_experts_per_tok", "n_routed_experts"], ...),
    ),
    "nemotron_h_moe": Case(
        "nemotron_h",
        NEMOTRON
        | GROUPED
        | {"layers_block_type": [LINEAR, FULL, "moe"], "num_hidden_layers": 3}
        | {"moe_shared_expert_intermediate_size": 12, "moe_latent_size": 10},
        {"num_nextn_predict_layers": 1},
        save=save_with_draft,
    ),
    "granitehybrid": Case(
        "granitemoehybrid",
        GRANITE
        | HYBRID_MAMBA
        | {"layer_types": [LINEAR, FULL], "num_local_experts": 4, "intermediate_size": 8}
        | {"shared_intermediate_size": 12},
        {"layer_types": ["mamba", "attention"]},
    ),
    "granitehybrid-dense": Case(
        "granitemoehybrid",
        GRANITE
        | HYBRID_MAMBA
        | {"layer_types": [LINEAR, FULL], "num_local_experts": 0, "num_experts_per_tok": 0}
        | {"shared_intermediate_size": 24},
        {"layer_types": ["mamba", "attention"]},
    ),
    "falcon-h1": Case(
        "falcon_h1",
        WIDE
        | FALCON
        | HYBRID_MAMBA
        | {"mamba_d_ssm": 32, "mamba_n_groups": 2, "mamba_rms_norm": True, "mamba_norm_before_gate": False}
        | {"mlp_multipliers": [2.0, 0.5], "ssm_multipliers": [1.0, 2.0, 4.0, 0.5, 2.0]},
    ),
}


def write_kimi_k3(folder: Path) -> dict[str, torch.Tensor]:
    """transformers lacks it, so it is the project's own checkpoint, with the start of that one's reference."""
    source = Path(__file__).resolve().parents[3] / "tests/models/options/kimi_k3-whole"
    with TemporaryDirectory() as scratch:
        checkpoint = Path(scratch)
        shutil.copy(source / "model.safetensors", checkpoint)
        config = json.loads((source / "config.json").read_text())
        config["text_config"]["moe_router_activation_func"] = "sigmoid"
        (checkpoint / "config.json").write_text(json.dumps(config))
        convert(checkpoint, folder / "kimi-k3.gguf")
    reference = load_file(source / "reference.safetensors")
    return {"kimi-k3": reference["logits"][:POSITIONS], "kimi-k3.ids": reference["input_ids"][:POSITIONS]}


def write(folder: Path) -> None:
    references = write_kimi_k3(folder)
    for name, case in CASES.items():
        print(name)
        model = random_model(case.model_type, **json.loads(json.dumps(case.fields)))
        with TemporaryDirectory() as scratch:
            checkpoint = Path(scratch)
            case.save(model, checkpoint)
            change_config(checkpoint, case.published)
            if case.save is save_with_draft:
                shutil.copytree(checkpoint, folder / f"{name}-source")
            # Gemma 3's converter counts the tokens.
            tokens = {"model": {"vocab": [""] * USUAL["vocab_size"]}, "added_tokens": []}
            (checkpoint / "tokenizer.json").write_text(json.dumps(tokens))
            convert(checkpoint, folder / f"{name}.gguf", **case.options)
        references[name] = logits(model, POSITIONS)
        if case.model_type == "phi3":
            references[f"{name}.short"] = logits(model, FEWER_POSITIONS)
    save_file(references, folder / "references.safetensors")
