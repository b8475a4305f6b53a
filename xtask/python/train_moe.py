#!/usr/bin/env python3
"""Train a small hybrid model with experts, and measure how far they specialise. `cargo xtask train-moe` runs this."""

from __future__ import annotations

import argparse
import hashlib
import json
from pathlib import Path

import torch
import transformers

# isort: split
from small_moe.design import WINDOW, new_model, new_tokenizer
from small_moe.routing import print_tables
from small_moe.training import train

HELD_OUT_WINDOWS = 16
HELD_OUT_TOKENS = HELD_OUT_WINDOWS * (WINDOW + 1)


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise SystemExit(f"{path}: {error}; give a file of UTF-8 text") from None


def claim(folder: Path, recipe: dict[str, object]) -> None:
    """Refuses a folder that holds anything but a run of the same recipe."""
    record, text = folder / "training.json", json.dumps(recipe, indent=2) + "\n"
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        record.write_text(text)
    if not record.is_file() or record.read_text() != text:
        raise SystemExit(
            f"{folder} holds something other than a run with these texts, steps and seed; name a new folder"
        )


def main(paths: list[Path], output: Path, steps: int, seed: int) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    transformers.logging.disable_progress_bar()
    texts = [read(path) for path in paths]
    tokenizer = new_tokenizer(texts)
    tokens = [torch.tensor(tokenizer.backend_tokenizer.encode(text).ids) for text in texts]
    for path, ids in zip(paths, tokens):
        if len(ids) < 2 * HELD_OUT_TOKENS:
            raise SystemExit(f"{path} has {len(ids)} tokens; give a text of at least {2 * HELD_OUT_TOKENS}")
    digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    claim(output, {"version": 1, "texts": digests, "steps": steps, "seed": seed})

    model = new_model(seed)
    seconds = train(model, [ids[:-HELD_OUT_TOKENS] for ids in tokens], steps, seed, output / "training.state")
    tokenizer.save_pretrained(output)
    model.save_pretrained(output)
    print(
        f"{model.num_parameters():,} parameters, {steps * len(texts) * WINDOW:,} tokens, {seconds:.0f} processor seconds\n"
    )
    held_out = {str(path): ids[-HELD_OUT_TOKENS:].view(HELD_OUT_WINDOWS, -1) for path, ids in zip(paths, tokens)}
    print_tables(model, new_model(seed).eval(), held_out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    main(**vars(parser.parse_args()))
