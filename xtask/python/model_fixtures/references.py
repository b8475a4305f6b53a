"""The outputs of transformers for the trained checkpoints."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from .hub import load, write_json
from .modules import Model, recording, routers, text_decoder
from .training import SEQUENCE, cross_entropy

Figures = dict[str, float]

HIDDEN_POSITIONS = 48
PROMPT = 32
GREEDY = 32
HELD_OUT_WINDOWS = 16

SMOLLM2_HUB = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE_SMOLLM2_HUB = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GPT2_HUBS = ["openai-community/gpt2", "distilbert/distilgpt2"]
OPENINGS = [
    "The capital of France is",
    "def fibonacci(n):\n   ",
    "  Héllo, 世界! It's 2024 and I'm",
    "Once upon a time, in a mill by a stream,",
]
CONVERSATIONS = {
    "single_turn": [("user", "What is the capital of France?")],
    "system_prompt": [
        ("system", "You are a terse ship's engineer. Answer in one sentence."),
        ("user", "Why does a steel ship float?"),
    ],
    "multi_turn": [
        ("user", "My cat is called Biscuit."),
        ("assistant", "That is a lovely name for a cat."),
        ("user", "What is my cat called, and what do cats like to eat?"),
    ],
    "chinese_emoji": [("user", "你好，世界！🌍🙂 Please greet me in Chinese, with an emoji.")],
}


def greedy(
    model: Model, prompt: list[int], count: int, stop: int | None = None
) -> tuple[list[int], list[float]]:
    """Greedy tokens without a cache, and by how much each one's logit beat the runner-up."""
    tokens: list[int] = []
    margins: list[float] = []
    while len(tokens) < count and stop not in tokens:
        ids = torch.tensor([prompt + tokens])
        best = model(input_ids=ids, use_cache=False).logits[0, -1].topk(2)
        tokens.append(int(best.indices[0]))
        margins.append(float(best.values[0] - best.values[1]))
    return tokens, margins


def stepwise_logits(model: Model, ids: Tensor) -> Tensor:
    cache, rows = None, []
    for token in ids[0]:
        output = model(input_ids=token.view(1, 1), cache=cache, use_cache=True)
        cache = output.cache
        rows.append(output.logits[0, 0])
    return torch.stack(rows)


@torch.no_grad()
def write_reference(folder: Path, held_out: Tensor) -> Figures:
    """Writes reference.safetensors and returns figures about the checkpoint."""
    model, mtp = load(folder)
    decoder, ids = text_decoder(model), held_out[None, :SEQUENCE]
    layers = {f"hidden.{i}": layer for i, layer in enumerate(decoder.layers)}
    gates = routers(decoder.layers)
    with recording(layers | gates | ({"final": decoder.norm} if mtp else {})) as seen:
        logits = model(input_ids=ids, use_cache=False).logits[0]
    reference = {"input_ids": ids[0], "logits": logits}
    for key in layers:
        hidden = seen[key][0] if isinstance(seen[key], tuple) else seen[key]
        reference[key] = hidden[0, :HIDDEN_POSITIONS]
    for key in gates:
        layer = key.split(".")[0]
        reference[f"router_logits.{layer}"] = seen[key][0]
        reference[f"experts.{layer}"] = seen[key][2].sort().values
    if mtp:
        reference["mtp_logits"] = mtp(model, ids, seen["final"])[0]
    tokens, margins = greedy(model, ids[0, :PROMPT].tolist(), GREEDY)
    reference |= {"greedy_ids": torch.tensor(tokens), "greedy_margins": torch.tensor(margins)}
    save_file({k: v.clone() for k, v in reference.items()}, folder / "reference.safetensors")

    windows = held_out[: HELD_OUT_WINDOWS * SEQUENCE].view(-1, SEQUENCE)
    loss = cross_entropy(model(input_ids=windows, use_cache=False).logits[:, :-1], windows[:, 1:])
    figures = {
        "held_out_loss": float(loss),
        "cached_vs_full": float((stepwise_logits(model, ids) - logits).abs().max()),
        "least_greedy_margin": min(margins),
    }
    if mtp:
        figures["mtp_loss"] = float(F.cross_entropy(reference["mtp_logits"][:-1], ids[0, 2:]))
    return figures


@torch.no_grad()
def write_smollm2(folder: Path, held_out: str) -> Figures:
    """References for the one real checkpoint; its weights are not stored."""
    tokenizer: Any = AutoTokenizer.from_pretrained(SMOLLM2_HUB)
    model: Model = AutoModelForCausalLM.from_pretrained(
        SMOLLM2_HUB, dtype=torch.float32, attn_implementation="eager"
    ).eval()
    ids = torch.tensor([tokenizer.encode(held_out[:4000])[:256]])
    logits = model(input_ids=ids, use_cache=False).logits[0]
    top = logits.topk(32)
    save_file({
        "input_ids": ids[0], "top_ids": top.indices, "top_logits": top.values,
        "logsumexp": logits.logsumexp(-1),
        "next_logits": logits[:-1].gather(1, ids[0, 1:, None])[:, 0],
    }, folder / "reference.safetensors")  # fmt: skip
    chats = []
    for name, turns in CONVERSATIONS.items():
        messages = [{"role": role, "content": content} for role, content in turns]
        render = functools.partial(
            tokenizer.apply_chat_template, messages, add_generation_prompt=True
        )
        prompt_ids = render(return_dict=True)["input_ids"]
        reply, margins = greedy(model, prompt_ids, 40, stop=tokenizer.eos_token_id)
        chats.append({
            "name": name, "messages": messages,
            "prompt": render(tokenize=False), "prompt_ids": prompt_ids,
            "reply": tokenizer.decode(reply, skip_special_tokens=True), "reply_ids": reply,
            "reply_margins": [round(margin, 4) for margin in margins],
        })  # fmt: skip
    write_json(folder / "chats.json", chats)
    return {"held_out_loss": float(F.cross_entropy(logits[:-1], ids[0, 1:]))}


@torch.no_grad()
def write_large_smollm2(folder: Path) -> Figures:
    """Greedy replies of the largest real checkpoint, from transformers' own `generate` in f32."""
    tokenizer: Any = AutoTokenizer.from_pretrained(LARGE_SMOLLM2_HUB)
    model: Any = AutoModelForCausalLM.from_pretrained(LARGE_SMOLLM2_HUB, dtype=torch.float32).eval()
    chats: list[dict[str, Any]] = []
    for name, turns in CONVERSATIONS.items():
        messages = [{"role": role, "content": content} for role, content in turns]
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        made = model.generate(
            **prompt, max_new_tokens=40, do_sample=False,
            output_logits=True, return_dict_in_generate=True,
        )  # fmt: skip
        prompt_ids = prompt["input_ids"][0].tolist()
        reply = made.sequences[0, len(prompt_ids) :].tolist()
        best = torch.cat(made.logits).topk(2).values
        chats.append({
            "name": name, "messages": messages, "prompt_ids": prompt_ids,
            "reply": tokenizer.decode(reply, skip_special_tokens=True), "reply_ids": reply,
            "reply_margins": [round(margin, 4) for margin in (best[:, 0] - best[:, 1]).tolist()],
        })  # fmt: skip
    folder.mkdir(exist_ok=True)
    write_json(folder / "chats.json", chats)
    return {"reply_tokens": sum(len(chat["reply_ids"]) for chat in chats)}


@torch.no_grad()
def write_gpt2(folder: Path) -> Figures:
    """How the published GPT-2 and its distilled form continue a few texts; no weights are stored."""
    cases, least_margin = [], float("inf")
    for name in GPT2_HUBS:
        tokenizer: Any = AutoTokenizer.from_pretrained(name)
        model: Model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
        for prompt in OPENINGS:
            prompt_ids = tokenizer.encode(prompt)
            reply, margins = greedy(model, prompt_ids, 40, stop=tokenizer.eos_token_id)
            least_margin = min(least_margin, *margins)
            cases.append({
                "model": name, "prompt": prompt, "prompt_ids": prompt_ids,
                "reply": tokenizer.decode(reply, skip_special_tokens=True), "reply_ids": reply,
            })  # fmt: skip
    folder.mkdir(exist_ok=True)
    write_json(folder / "continuations.json", cases)
    return {"least_greedy_margin": least_margin}
