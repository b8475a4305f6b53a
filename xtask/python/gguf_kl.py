#!/usr/bin/env python3
"""Print the mean KL of Millstream at w16 on a GGUF file, from transformers in f32 on that file as `gguf` dequantizes it.

    pip install torch transformers accelerate gguf
    gguf_kl.py model.gguf book.txt --windows 4

`millstream` must be on the PATH.
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512


def millstream_logits(model: Path, ids: list[int]) -> torch.Tensor:
    with TemporaryDirectory() as scratch:
        given, written = Path(scratch) / "ids.json", Path(scratch) / "logits.safetensors"
        given.write_text(json.dumps(ids))
        flags = ["--precision", "w16", "--context", str(WINDOW), "--ids", str(given), "-o", str(written)]
        subprocess.run(["millstream", "logits", str(model), *flags], check=True)
        return load_file(written)["logits"].clone()


def main(model: Path, text: Path, windows: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model.parent, gguf_file=model.name)
    ids = torch.tensor(tokenizer(text.read_text()).input_ids[: windows * WINDOW]).view(windows, WINDOW)
    ours = torch.cat([millstream_logits(model, window.tolist()) for window in ids]).double()
    reference = AutoModelForCausalLM.from_pretrained(model.parent, gguf_file=model.name, dtype=torch.float32)
    with torch.no_grad():
        theirs = torch.cat([reference(window[None]).logits[0] for window in ids]).double()
    divergences = torch.kl_div(ours.log_softmax(-1), theirs.log_softmax(-1), log_target=True).sum(-1)
    agreement = (ours.argmax(-1) == theirs.argmax(-1)).double().mean()
    print(
        f"{len(ours)} positions: mean KL {divergences.mean():.2g}, greatest {divergences.max():.2g}, top-1 {agreement:.2%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--windows", type=int, default=1)
    main(**vars(parser.parse_args()))
