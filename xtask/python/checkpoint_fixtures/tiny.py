"""Random models of a few thousand weights, each of which matters."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import xxhash
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

Fields = dict[str, Any]

USUAL: Fields = {
    "vocab_size": 48,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def random_model(model_type: str, **fields: Any) -> PreTrainedModel:
    """In f32, with values that bf16 holds."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **(USUAL | fields))
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager", experts_implementation="eager")
    model.eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if tensor.squeeze().dim() >= 2:
            tensor.normal_(0, tensor.shape[-1] ** -0.5)
        elif name.endswith(("A_log", "dt_bias")):
            tensor.normal_(-0.5, 0.5)
        else:
            tensor.add_(0.3 * torch.randn_like(tensor))
        tensor.copy_(tensor.bfloat16())
    return model


def logits(model: PreTrainedModel, positions: int) -> torch.Tensor:
    ids = [(7 * position * position + 3) % model.config.vocab_size for position in range(positions)]
    return model(torch.tensor([ids]), use_cache=False).logits[0].contiguous()


def change_config(folder: Path, changes: Fields) -> None:
    """Sets fields of a saved config. An ellipsis removes one."""
    path = folder / "config.json"
    config = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not ...}, indent=1) + "\n")


def write_digests(path: Path, tensors: dict[str, np.ndarray]) -> None:
    """Each tensor's shape, and a hash of its values in f32. Adding zero leaves zeros one sign."""
    lines = []
    for name, values in sorted(tensors.items()):
        digest = xxhash.xxh3_64_hexdigest((values.astype("<f4") + 0).tobytes())
        lines.append(f'"{name}": {json.dumps([values.shape, digest])}')
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
