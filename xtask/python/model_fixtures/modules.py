"""Access to the parts of a transformers model, and the draft heads that it leaves out."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import Tensor, nn

# A transformers module. Its attributes depend on the architecture, so no static type describes it.
Model = Any

EAGER = {"attn_implementation": "eager", "experts_implementation": "eager"}


class QwenMtpHead(nn.Module):
    """Qwen3.5's draft head: the final hidden state at t and token t+1 predict token t+2."""

    def __init__(self, decoder: Model) -> None:
        super().__init__()
        config, width = decoder.config, decoder.config.hidden_size
        norm = functools.partial(decoder.norm.__class__, width, eps=config.rms_norm_eps)
        attention_layer = config.layer_types.index("full_attention")
        self.pre_fc_norm_embedding = norm()
        self.pre_fc_norm_hidden = norm()
        self.fc = nn.Linear(2 * width, width, bias=False)
        self.layers = nn.ModuleList([type(decoder.layers[0])(config, attention_layer)])
        self.norm = norm()

    def forward(self, model: Model, ids: Tensor, final_hidden: Tensor) -> Tensor:
        decoder = text_decoder(model)
        tokens = self.pre_fc_norm_embedding(decoder.embed_tokens(ids[:, 1:]))
        states = self.pre_fc_norm_hidden(final_hidden[:, :-1])
        x = self.fc(torch.cat([tokens, states], dim=-1))
        length = x.shape[1]
        rotation = decoder.rotary_emb(x, torch.arange(length).expand(3, len(x), length))
        x = self.layers[0](x, position_embeddings=rotation, attention_mask=causal_mask(length)[None, None])
        return model.lm_head(self.norm(x))


class NemotronMtpHead(nn.Module):
    """Nemotron-3's draft head: the same inputs, joined in its first block and normed in its last."""

    def __init__(self, decoder: Model) -> None:
        super().__init__()
        config, width = copy.deepcopy(decoder.config), decoder.config.hidden_size
        config.layers_block_type = config.mtp_layers_block_type
        norm = functools.partial(nn.RMSNorm, width, eps=config.layer_norm_epsilon)
        block = type(decoder.layers[0])
        self.layers: Model = nn.ModuleList(block(config, i) for i in range(len(config.layers_block_type)))
        self.layers[0].enorm = norm()
        self.layers[0].hnorm = norm()
        self.layers[0].eh_proj = nn.Linear(2 * width, width, bias=False)
        self.layers[-1].final_layernorm = norm()

    def forward(self, model: Model, ids: Tensor, final_hidden: Tensor) -> Tensor:
        first = self.layers[0]
        tokens = first.enorm(model.get_input_embeddings()(ids[:, 1:]))
        x = first.eh_proj(torch.cat([tokens, first.hnorm(final_hidden[:, :-1])], dim=-1))
        for block in self.layers:
            x = block(x, attention_mask=causal_mask(x.shape[1])[None, None])
        return model.lm_head(self.layers[-1].final_layernorm(x))


MtpHead = QwenMtpHead | NemotronMtpHead


def causal_mask(length: int) -> Tensor:
    return torch.full((length, length), -math.inf).triu(1)


def model_class(config: Any) -> Any:
    return getattr(transformers, config.architectures[0])


def text_decoder(model: Model) -> Model:
    return getattr(model.base_model, "language_model", model.base_model)


def new_mtp_head(model: Model) -> MtpHead | None:
    decoder = text_decoder(model)
    if decoder.config.model_type == "nemotron_h" and decoder.config.num_nextn_predict_layers:
        return NemotronMtpHead(decoder)
    return QwenMtpHead(decoder) if getattr(decoder.config, "mtp_num_hidden_layers", 0) else None


def final_norm(decoder: Model) -> nn.Module:
    """The module whose output a draft head reads."""
    return decoder.norm_f if hasattr(decoder, "norm_f") else decoder.norm


def routers(*modules: nn.Module) -> dict[str, nn.Module]:
    """MoE routers by name. Each returns (logits, weights, chosen experts)."""
    named = (pair for module in modules for pair in module.named_modules())
    return {name: module for name, module in named if name.endswith((".gate", ".router"))}


@contextmanager
def recording(modules: dict[str, nn.Module]) -> Iterator[dict[str, Any]]:
    """Yields a dict that holds the latest output of each module."""
    outputs: dict[str, Any] = {}
    hooks = [
        module.register_forward_hook(lambda _m, _i, out, key=key: outputs.update({key: out}))
        for key, module in modules.items()
    ]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()
