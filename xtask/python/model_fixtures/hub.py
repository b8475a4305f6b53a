"""Writes and reads checkpoints with the hub's tensor names and layouts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig

from .modules import EAGER, Model, MtpHead, model_class, new_mtp_head

Tensors = dict[str, Tensor]

# Tensors that the published checkpoints keep in f32 beside their bf16 weights.
KEPT_IN_F32 = {
    "qwen3_5": r"linear_attn\.(A_log|norm\.weight)$",
    "qwen3_5_moe": r"linear_attn\.(A_log|norm\.weight)$",
    "kimi_linear": r"\.(A_log|dt_bias)$",
    "nemotron_h": r"\.e_score_correction_bias$",
}
PUBLISHED_FUSED = {"qwen3_5_moe", "gpt_oss", "gemma4"}
NUMBERED = {"gate_up_proj": ["w1", "w3"], "down_proj": ["w2"]}
GRANITE_NAMES = {
    "experts.gate_up_proj": "input_linear.weight",
    "experts.down_proj": "output_linear.weight",
    "router.weight": "router.layer.weight",
}


@dataclass(frozen=True)
class Storage:
    """What a config does not say about a checkpoint's files."""

    dtype: torch.dtype = torch.bfloat16
    shards: int = 1
    shard_stem: str = "model"
    tied_head: bool = False  # Whether a tied head is stored as a copy.


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def hub_tensors(architecture: str, name: str, tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Undoes the renaming and fusing that transformers does when it loads a checkpoint."""
    pieces = {"gate_up_proj": ["gate_proj", "up_proj"]}
    if architecture == "nemotron_h":
        name = re.sub(r"^model\.", "backbone.", name)
    elif architecture == "gpt2":
        name = name.removeprefix("transformer.")
    elif architecture == "granitemoehybrid":
        for held, published in GRANITE_NAMES.items():
            name = name.replace(held, published)
    elif architecture == "mixtral":
        name, pieces = name.replace(".mlp.", ".block_sparse_moe."), NUMBERED
    elif architecture == "kimi_linear":
        name = name.replace(".forget_gate.", ".")
        name = re.sub(r"\.mlp\.(?=(gate|experts|shared_experts)\.)", ".block_sparse_moe.", name)
        pieces = NUMBERED
        if name.endswith(".conv1d.weight"):
            for letter, part in zip("qkv", tensor.chunk(3)):
                yield name.replace("conv1d", f"{letter}_conv1d"), part
            return
    stem, _, leaf = name.rpartition(".")
    stays_fused = architecture in PUBLISHED_FUSED and not name.startswith("mtp.")
    if not stem.endswith(".experts") or stays_fused:
        yield name, tensor
        return
    leaves = pieces.get(leaf, [leaf])
    for expert, matrix in enumerate(tensor):
        for piece, part in zip(leaves, matrix.chunk(len(leaves))):
            yield f"{stem}.{expert}.{piece}.weight", part


def stored_state(model: Model, mtp: MtpHead | None, tied_head: bool) -> Tensors:
    state = dict(model.state_dict()) | (mtp.state_dict(prefix="mtp.") if mtp else {})
    if model.config.tie_word_embeddings and not tied_head:
        del state["lm_head.weight"]
    return state


def write_weights(folder: Path, model: Model, mtp: MtpHead | None, storage: Storage) -> None:
    for stale in folder.glob("model*.safetensors*"):
        stale.unlink()
    architecture = model.config.model_type.removesuffix("_text")
    tensors: Tensors = {}
    for key, value in stored_state(model, mtp, storage.tied_head).items():
        for name, tensor in hub_tensors(architecture, key, value):
            wide = architecture in KEPT_IN_F32 and re.search(KEPT_IN_F32[architecture], name)
            tensors[name] = tensor.to(torch.float32 if wide else storage.dtype).clone()
    if storage.shards == 1:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return
    weight_map = {
        name: f"{storage.shard_stem}-{1 + i * storage.shards // len(tensors):05}"
        f"-of-{storage.shards:05}.safetensors"
        for i, name in enumerate(tensors)
    }
    for file in set(weight_map.values()):
        shard = {name: tensor for name, tensor in tensors.items() if weight_map[name] == file}
        save_file(shard, folder / file, {"format": "pt"})
    write_json(folder / "model.safetensors.index.json", {
        "metadata": {"total_size": sum(tensor.nbytes for tensor in tensors.values())},
        "weight_map": dict(sorted(weight_map.items())),
    })  # fmt: skip


def load(folder: Path) -> tuple[Model, MtpHead | None]:
    """Loads a written folder in f32, and fails unless every tensor arrived with its stored value."""
    config = AutoConfig.from_pretrained(folder)
    model, report = model_class(config).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **EAGER
    )
    if any(report.values()):
        raise ValueError(f"{folder}: {report}")
    files = sorted(folder.glob("model*.safetensors"))
    unread = {name: tensor for file in files for name, tensor in load_file(file).items()}
    mtp = new_mtp_head(model)
    for key, value in stored_state(model, mtp, "lm_head.weight" in unread).items():
        for name, view in hub_tensors(config.model_type.removesuffix("_text"), key, value):
            stored = unread.pop(name).float()
            if name.startswith("mtp."):  # transformers skips these.
                view.copy_(stored)
            if not torch.equal(view, stored):
                raise ValueError(f"{folder}: {name} changed on loading")
    if unread:
        raise ValueError(f"{folder}: unused tensors {sorted(unread)}")
    return model.eval(), mtp.eval() if mtp else None
