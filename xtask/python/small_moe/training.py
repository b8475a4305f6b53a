"""Training that resumes."""

from __future__ import annotations

import sys
import time
from pathlib import Path

import torch
from model_fixtures.modules import Model, recording, routers
from model_fixtures.training import cross_entropy, imbalance
from torch import Tensor, nn

from .design import WINDOW

PEAK_RATE = 4e-3
WARM_UP_STEPS = 50
BALANCE = 0.01
STEPS_BETWEEN_SAVES = 50


def batch(texts: list[Tensor], seed: int) -> Tensor:
    """A window of each text. Experts are balanced over the batch, so each is free to serve one kind of text."""
    generator = torch.Generator().manual_seed(seed)
    starts = (int(torch.randint(len(text) - WINDOW, (), generator=generator)) for text in texts)
    return torch.stack([text[start : start + WINDOW + 1] for text, start in zip(texts, starts)])


def new_optimizer(model: Model) -> torch.optim.Optimizer:
    matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)


def train(model: Model, texts: list[Tensor], steps: int, seed: int, saved: Path) -> float:
    """Goes on from the state in `saved`, if there is one. Returns the processor seconds of all the steps."""
    optimizer, done, seconds = new_optimizer(model), 0, 0.0
    if saved.exists():
        state = torch.load(saved)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done, seconds = state["done"], state["seconds"]
    started = time.process_time() - seconds
    with recording(routers(model.train())) as routes:
        for step in range(done, steps):
            for group in optimizer.param_groups:
                group["lr"] = PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1.0, 2.5 * (1 - step / steps))
            windows = batch(texts, seed * steps + step)
            loss = cross_entropy(model(input_ids=windows[:, :-1], use_cache=False).logits, windows[:, 1:])
            optimizer.zero_grad()
            (loss + BALANCE * sum(imbalance(logits, chosen) for logits, _, chosen in routes.values())).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
            optimizer.step()
            done, seconds = step + 1, time.process_time() - started
            if done % STEPS_BETWEEN_SAVES == 0 or done == steps:
                partial = saved.with_suffix(".partial")
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state | {"done": done, "seconds": seconds}, partial)
                partial.replace(saved)
                print(f"Step {done} of {steps}: loss {loss.item():.3f} after {seconds:.0f} s", file=sys.stderr)
    model.eval()
    return seconds
