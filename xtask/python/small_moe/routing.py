"""Measures whether the experts have specialised."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

import torch
from model_fixtures.modules import Model, recording, routers
from model_fixtures.training import cross_entropy
from torch import Tensor

# A router's logits, its weights and its chosen experts, each with a row for each token.
Routes = tuple[Tensor, Tensor, Tensor]


def shuffled(routes: Routes) -> Routes:
    """Each token gets the route of another in the same text, so every expert keeps its load."""
    logits, weights, chosen = routes
    order = torch.randperm(len(chosen))
    return logits[order], weights[order], chosen[order]


def runners_up(routes: Routes) -> Routes:
    """The last of each token's experts gives way to the best one that was not chosen, as under a rounding error."""
    logits, weights, chosen = routes
    ranked = logits.topk(chosen.shape[1] + 1).indices
    return logits, weights, torch.cat([ranked[:, :-2], ranked[:, -1:]], dim=1)


@torch.no_grad()
def loss(model: Model, windows: Tensor, change: Callable[[Routes], Routes] = lambda routes: routes) -> float:
    torch.manual_seed(0)
    with ExitStack() as hooks:
        for router in routers(model).values():
            hooks.enter_context(router.register_forward_hook(lambda _router, _input, routes: change(routes)))
        return cross_entropy(model(input_ids=windows[:, :-1], use_cache=False).logits, windows[:, 1:]).item()


@torch.no_grad()
def loads(model: Model, texts: list[Tensor]) -> Tensor:
    """The share of each layer's routes that goes from each text to each expert, as layers x texts x experts."""
    counts = []
    with recording(routers(model)) as routes:
        for windows in texts:
            model(input_ids=windows[:, :-1], use_cache=False)
            chosen = (chosen.flatten() for _, _, chosen in routes.values())
            counts.append(torch.stack([layer.bincount(minlength=model.config.num_experts) for layer in chosen]))
    joint = torch.stack(counts, dim=1).double()
    return joint / joint.sum((1, 2), keepdim=True)


def information(joint: Tensor) -> float:
    """The mutual information of rows and columns, in bits."""
    independent = joint.sum(1, keepdim=True) * joint.sum(0, keepdim=True)
    return (joint * (joint / independent).log2()).nansum().item()


def print_tables(model: Model, untrained: Model, texts: dict[str, Tensor]) -> None:
    print("| Held-out text | Loss | With the runner-up as second expert | With shuffled routes |")
    print("| --- | --- | --- | --- |")
    for name, windows in texts.items():
        losses = [loss(model, windows), loss(model, windows, runners_up), loss(model, windows, shuffled)]
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in losses) + " |")

    print("\n| Layer | Bits that an expert tells of the text | Before training | Experts with most of their tokens from one text | Least and greatest load |")  # fmt: skip
    print("| --- | --- | --- | --- | --- |")
    after, before = (loads(each, list(texts.values())) for each in (model, untrained))
    for layer, joint in enumerate(after):
        load = joint.sum(0)
        specialists = int((joint.max(0).values > load / 2).sum())
        print(
            f"| {layer} | {information(joint):.2f} | {information(before[layer]):.2f} "
            f"| {specialists} of {len(load)} | {load.min():.1%}, {load.max():.1%} |"
        )
