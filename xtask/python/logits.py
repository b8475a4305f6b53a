"""Millstream's logits, and how far others are from them. `millstream` must be on the PATH."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file


def millstream(*arguments: object) -> None:
    subprocess.run(["millstream", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def millstream_logits(model: Path, ids: list[int], *flags: object) -> torch.Tensor:
    with TemporaryDirectory() as scratch:
        given, written = Path(scratch) / "ids.json", Path(scratch) / "logits.safetensors"
        given.write_text(json.dumps(ids))
        millstream("logits", model, *flags, "--ids", given, "-o", written)
        return load_file(written)["logits"].clone()


def divergences(baseline: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The KL at each position."""
    return torch.kl_div(other.double().log_softmax(-1), baseline.double().log_softmax(-1), log_target=True).sum(-1)
