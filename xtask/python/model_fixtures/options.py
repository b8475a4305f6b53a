"""Very small untrained checkpoints that turn on the options which the trained ones leave off."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoConfig

from . import kimi_k3
from .hub import Storage, Tensors, load, write_weights
from .modules import Model, final_norm, recording, routers, text_decoder
from .references import Figures
from .training import new_model, randomize

Routed = list[tuple[Model, Tensor]]

# A long input crosses an attention block of 256, and a short one a chunk of 64.
LONG, SHORT = 300, 70
SEEDS = 200
# Several times the error of 16-bit weights and activations.
ROUTER_NOISE = 1e-3
# Untrained logits would be too small beside the tolerances that they are checked to.
HEAD_GAIN = 4.0


def choice_is_firm(router: Model, x: Tensor) -> bool:
    """Whether a little noise in the input leaves every token's experts as they are."""
    noisy = (x + ROUTER_NOISE * torch.randn_like(x) for _ in range(16))
    chosen = router(x)[2].sort().values
    return all(torch.equal(router(y)[2].sort().values, chosen) for y in noisy)


@contextmanager
def recording_routes(routed: Routed, *modules: nn.Module) -> Iterator[None]:
    """Appends each router that runs, with its input."""
    hooks = [
        router.register_forward_pre_hook(lambda module, args: routed.append((module, args[0])))
        for router in routers(*modules).values()
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


def by_transformers(folder: Path, seed: int, length: int, routed: Routed) -> Tensors:
    """Writes the weights, and gives the outputs of the model that transformers loads from them."""
    config = AutoConfig.from_pretrained(folder)
    model, mtp = new_model(config, seed)
    model.lm_head.weight.mul_(HEAD_GAIN)
    if config.model_type.startswith("gemma4"):  # It has no scale of scores but the one that its norms learn.
        for layer in text_decoder(model).layers:
            layer.self_attn.q_norm.weight.mul_(layer.self_attn.head_dim**-0.5)
    write_weights(folder, model, mtp, Storage(dtype=getattr(torch, str(config.dtype).removeprefix("torch."))))
    ids = torch.randint(config.get_text_config().vocab_size, (length,))

    model, mtp = load(folder)
    decoder = text_decoder(model)
    # Gemma 3's attention implements the cap, but transformers does not hand it the config's value.
    extra = {"softcap": decoder.config.attn_logit_softcapping} if config.model_type == "gemma3_text" else {}
    outputs = {"input_ids": ids}
    with recording_routes(routed, *filter(None, (model, mtp))):
        with recording({"final": final_norm(decoder)} if mtp else {}) as seen:
            outputs["logits"] = model(input_ids=ids[None], use_cache=False, **extra).logits[0]
        if mtp:
            outputs["mtp_logits"] = mtp(model, ids[None], seen["final"])[0]
        if "longrope" in folder.name:
            outputs["doubled_logits"] = model(input_ids=ids.repeat(2)[None], use_cache=False).logits[0]
    return outputs


def by_own_kimi_k3(folder: Path, seed: int, length: int, routed: Routed) -> Tensors:
    """The same for Kimi K3, in bf16."""
    config = kimi_k3.Config(**json.loads((folder / "config.json").read_text(encoding="utf-8"))["text_config"])
    torch.manual_seed(seed)
    model = kimi_k3.KimiK3(config)
    randomize(model)
    model.lm_head.weight.mul_(HEAD_GAIN)
    save_file(model.bfloat16().state_dict(prefix="language_model."), folder / "model.safetensors", {"format": "pt"})
    ids = torch.randint(config.vocab_size, (length,))
    with recording_routes(routed, model):
        return {"input_ids": ids, "logits": model.float()(ids)}


@torch.no_grad()
def build_option(folder: Path) -> Figures:
    """Writes weights and a reference for the folder's config, from the first seed with no near tie between experts."""
    length = LONG if folder.name.endswith("-long") else SHORT
    build = by_own_kimi_k3 if folder.name.startswith("kimi_k3-") else by_transformers
    for seed in range(SEEDS):
        routed: Routed = []
        outputs = build(folder, seed, length, routed)
        if all(choice_is_firm(router, x) for router, x in routed):
            save_file({k: v.clone() for k, v in outputs.items()}, folder / "reference.safetensors")
            return {"seed": seed, "largest_logit": float(outputs["logits"].abs().max())}
    raise ValueError(f"{folder}: each of {SEEDS} seeds has a near tie; use fewer experts or layers")
