"""Seeded weights, and a little training."""

from __future__ import annotations

import functools
import math
import re
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.models.kimi_linear import modeling_kimi_linear

from .modules import (
    EAGER,
    Model,
    MtpHead,
    model_class,
    new_mtp_head,
    recording,
    routers,
    text_decoder,
)

SEQUENCE = 160
BATCH = 3
PEAK_RATE = 3e-3


def new_model(config: object, seed: int) -> tuple[Model, MtpHead | None]:
    torch.manual_seed(seed)
    model = model_class(config)._from_config(config, dtype=torch.float32, **EAGER).float()
    mtp = new_mtp_head(model)
    for module in filter(None, (model, mtp)):
        randomize(module)
    return model, mtp


@torch.no_grad()
def randomize(module: nn.Module) -> None:
    """Leaves no tensor at a constant, so that a runtime that skips one is visibly wrong."""
    for name, tensor in module.state_dict().items():
        if name.endswith("A_log"):
            tensor.uniform_(math.log(0.5), math.log(6.0))
        elif name.endswith("dt_bias"):  # Time steps of 0.003 to 0.3: long and short memories.
            tensor.uniform_(math.log(0.003), math.log(0.3)).exp_().expm1_().log_()
        elif name.endswith(".D"):
            tensor.uniform_(0.3, 1.7)
        elif name.endswith(".sinks"):
            tensor.normal_(1.0, 1.0)
        elif name.endswith("bias"):
            tensor.normal_(0.0, 0.08 if "e_score" in name else 0.15)
        elif tensor.ndim == 1:  # A norm weight, centred on 1 or on 0.
            tensor.add_(torch.empty_like(tensor).uniform_(-0.45, 0.45))
        elif "conv1d" in name:
            tensor.normal_(0.0, 0.4)
        elif re.search(r"embed|\.w[tp]e\.", name):
            tensor.normal_(0.0, 0.06)
        else:
            sharp = re.search(r"\.(q_proj|k_proj|gate|router)\.", name)
            tensor.normal_(0.0, (1.0 if sharp else 0.5) / math.sqrt(tensor.shape[-1]))


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def imbalance(logits: Tensor, chosen: Tensor) -> Tensor:
    """A loss that is least when the experts are chosen equally often."""
    experts = logits.shape[-1]
    load = chosen.flatten().bincount(minlength=experts) / chosen.numel()
    return experts * (load * logits.softmax(-1).mean(0)).sum()


def train(model: Model, mtp: MtpHead | None, tokens: Tensor, steps: int) -> None:
    trained = nn.ModuleList([model, mtp] if mtp else [model]).train()
    optimizer = torch.optim.AdamW(trained.parameters(), betas=(0.9, 0.95), weight_decay=0.0)
    watched = routers(trained) | ({"final": text_decoder(model).norm} if mtp else {})
    # Short KDA chunks give the same result several times faster on a CPU.
    kda = "chunk_kimi_delta_attention"
    short_chunks = functools.partial(getattr(modeling_kimi_linear, kda), chunk_size=16)
    with recording(watched) as seen, mock.patch.object(modeling_kimi_linear, kda, short_chunks):
        for step in range(steps):
            rate = PEAK_RATE * min((step + 1) / 20, 1.0, 0.05 + 2.5 * (1 - step / steps))
            optimizer.param_groups[0]["lr"] = rate
            starts = torch.randint(len(tokens) - SEQUENCE, (BATCH, 1))
            window = tokens[starts + torch.arange(SEQUENCE + 1)]
            ids, targets = window[:, :-1], window[:, 1:]
            loss = cross_entropy(model(input_ids=ids, use_cache=False).logits, targets)
            if mtp:
                loss = loss + 0.3 * cross_entropy(mtp(model, ids, seen.pop("final")), targets[:, 1:])
            loss = loss + sum(0.02 * imbalance(out[0], out[2]) for out in seen.values())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(trained.parameters(), 1.0, error_if_nonfinite=True)
            optimizer.step()
    trained.eval()
