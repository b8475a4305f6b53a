#!/usr/bin/env python3
"""Print the mean KL of Millstream at w16 on a GGUF file, from transformers in f32 on that file as `gguf` dequantizes it.

    pip install torch transformers accelerate gguf
    gguf_kl.py model.gguf book.txt --windows 4

`millstream` must be on the PATH.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# isort: split
from logits import divergences, millstream_logits

WINDOW = 512


def main(model: Path, text: Path, windows: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model.parent, gguf_file=model.name)
    ids = torch.tensor(tokenizer(text.read_text()).input_ids[: windows * WINDOW]).view(windows, WINDOW)
    flags = ["--precision", "w16", "--context", WINDOW]
    ours = torch.cat([millstream_logits(model, window.tolist(), *flags) for window in ids])
    reference = AutoModelForCausalLM.from_pretrained(model.parent, gguf_file=model.name, dtype=torch.float32)
    with torch.no_grad():
        theirs = torch.cat([reference(window[None]).logits[0] for window in ids])
    found = divergences(theirs, ours)
    agreement = (ours.argmax(-1) == theirs.argmax(-1)).double().mean()
    print(f"{len(ours)} positions: mean KL {found.mean():.2g}, greatest {found.max():.2g}, top-1 {agreement:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--windows", type=int, default=1)
    main(**vars(parser.parse_args()))
