#!/usr/bin/env python3
"""Rebuild the checkpoints in tests/models, and their reference outputs, with transformers.

    make_models.py --text book.txt               everything
    make_models.py --text book.txt qwen3 mamba2  only these
    make_models.py options                       all of tests/models/options, which need no text
    make_models.py options/mamba2-limits         one of them

Each folder's own config.json and tokenizer are kept, and its weights and references are replaced.
Every reference comes from loading the written folder again.
"""

from __future__ import annotations

import argparse
import shutil
import time
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer
from transformers import AutoConfig

# isort: split
from model_fixtures.hub import Storage, write_weights
from model_fixtures.options import build_option
from model_fixtures.references import (
    HELD_OUT_WINDOWS,
    Figures,
    write_gpt2,
    write_large_smollm2,
    write_reference,
    write_smollm2,
)
from model_fixtures.training import SEQUENCE, new_model, train

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "models"
SMOLLM2 = "smollm2-135m"
# The references of published checkpoints that need no text.
PUBLISHED = {"smollm2-1.7b": write_large_smollm2, "gpt2": write_gpt2}

# Steps of training, and how the architecture's published checkpoints are stored.
TRAINED = {
    "llama": (1400, Storage()),
    "qwen3": (1300, Storage(tied_head=True)),
    "gemma3": (1000, Storage()),
    "qwen3_5": (450, Storage()),
    "qwen3_5_moe": (450, Storage(shards=2, shard_stem="model.safetensors")),
    "kimi_linear": (400, Storage(shards=3)),
    "nemotron_h": (600, Storage()),
    "mamba2": (500, Storage()),
}


def split_text(text: str) -> tuple[str, str]:
    """The part to train on, and the last tenth, which is held out for the references."""
    boundary = len(text) * 9 // 10
    return text[:boundary], text[boundary:]


def build_trained(folder: Path, text: str, steps: int | None) -> Figures:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    training, held_out = (torch.tensor(tokenizer.encode(part).ids) for part in split_text(text))
    if len(held_out) < (needed := HELD_OUT_WINDOWS * SEQUENCE):
        raise SystemExit(f"the text's last tenth has {len(held_out)} tokens; it needs {needed}")
    usual_steps, storage = TRAINED[folder.name]
    model, mtp = new_model(AutoConfig.from_pretrained(folder), seed=0)
    train(model, mtp, training, usual_steps if steps is None else steps)
    write_weights(folder, model, mtp, storage)
    return write_reference(folder, held_out)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="folders to build (default: all)")
    parser.add_argument("--text", type=Path, help="UTF-8 prose, 100 KB or more, to train on")
    parser.add_argument("--steps", type=int, help="steps of training (default: the architecture's own)")
    parser.add_argument("--out", type=Path, default=FIXTURES, help="build copies here instead")
    args = parser.parse_args()

    options = sorted(f"options/{p.parent.name}" for p in FIXTURES.glob("options/*/config.json"))
    known = [*TRAINED, SMOLLM2, *PUBLISHED, *options]
    names = [n for name in args.names or known for n in (options if name == "options" else [name])]
    if unknown := set(names) - set(known):
        parser.error(f"unknown: {sorted(unknown)}; known: {known}")
    if set(names) - {*options, *PUBLISHED} and not (args.text and args.text.is_file()):
        parser.error("--text must name a file, unless only options, smollm2-1.7b or gpt2 are built")
    text = args.text.read_text(encoding="utf-8") if args.text else ""

    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    for name in names:
        started, folder = time.monotonic(), args.out / name
        if args.out.resolve() != FIXTURES:
            shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True)
        if name in TRAINED:
            figures = build_trained(folder, text, args.steps)
        elif name == SMOLLM2:
            figures = write_smollm2(folder, split_text(text)[1])
        elif name in PUBLISHED:
            figures = PUBLISHED[name](folder)
        else:
            figures = build_option(folder)
        summary = "  ".join(f"{key}={value:.3g}" for key, value in figures.items())
        print(f"{name}: {summary}  seconds={time.monotonic() - started:.0f}", flush=True)


if __name__ == "__main__":
    main()
