"""Very small untrained checkpoints that turn on the options which the trained ones leave off."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig

from .hub import Storage, load, write_weights
from .modules import Model, recording, routers, text_decoder
from .references import Figures
from .training import new_model

# A long input crosses an attention block of 256, and a short one a chunk of 64.
LONG, SHORT = 300, 70
SEEDS = 200
# Several times the error of 16-bit weights and activations.
ROUTER_NOISE = 1e-3


def choice_is_firm(router: Model, x: Tensor) -> bool:
    """Whether a little noise in the input leaves every token's experts as they are."""
    noisy = (x + ROUTER_NOISE * torch.randn_like(x) for _ in range(16))
    chosen = router(x)[2].sort().values
    return all(torch.equal(router(y)[2].sort().values, chosen) for y in noisy)


def reference(folder: Path, ids: Tensor) -> dict[str, Tensor] | None:
    """The outputs for `ids`, or None if they rest on a near tie between experts."""
    model, mtp = load(folder)
    decoder = text_decoder(model)
    routed: list[tuple[Model, Tensor]] = []
    hooks = [
        router.register_forward_pre_hook(lambda module, args: routed.append((module, args[0])))
        for router in routers(*filter(None, (model, mtp))).values()
    ]
    # Gemma 3's attention implements the cap, but transformers does not hand it the config's value.
    cap = getattr(decoder.config, "attn_logit_softcapping", None)
    extra = {"softcap": cap} if cap else {}
    with recording({"final": decoder.norm} if mtp else {}) as seen:
        logits = model(input_ids=ids[None], use_cache=False, **extra).logits[0]
    outputs = {"input_ids": ids, "logits": logits}
    if mtp:
        outputs["mtp_logits"] = mtp(model, ids[None], seen["final"])[0]
    for hook in hooks:
        hook.remove()
    return outputs if all(choice_is_firm(router, x) for router, x in routed) else None


@torch.no_grad()
def build_option(folder: Path) -> Figures:
    """Writes weights and a reference for the folder's config, from the first seed that suits."""
    length = LONG if folder.name.endswith("-long") else SHORT
    for seed in range(SEEDS):
        config = AutoConfig.from_pretrained(folder)
        storage = Storage(dtype=getattr(torch, str(config.dtype).removeprefix("torch.")))
        model, mtp = new_model(config, seed)
        # Untrained logits would be too small beside the tolerances that they are checked to.
        model.lm_head.weight.mul_(4.0)
        write_weights(folder, model, mtp, storage)
        if outputs := reference(folder, torch.randint(config.vocab_size, (length,))):
            save_file({k: v.clone() for k, v in outputs.items()}, folder / "reference.safetensors")
            return {"seed": seed, "largest_logit": float(outputs["logits"].abs().max())}
    raise ValueError(f"{folder}: each of {SEEDS} seeds has a near tie; use fewer experts or layers")
