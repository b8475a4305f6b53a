#!/usr/bin/env python3
"""Export images, and print the mean KL from each image of transformers in f32 on its export. Fails if one is over 0.0001.

    pip install torch transformers
    export_kl.py tuned.image --text book.txt --windows 4
    export_kl.py tests/models/llama tests/checkpoints/gguf/*.gguf --precision w4

A model that is no image is compiled first. Without a text the ids are random. `millstream` must be on the PATH.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

# isort: split
from logits import divergences, millstream, millstream_logits
from model_fixtures.modules import EAGER

LIMIT = 1e-4


def is_image(model: Path) -> bool:
    if not model.is_file():
        return False
    with model.open("rb") as file:
        return file.read(8) == b"MILLSTRM"


def measure(image: Path, folder: Path, text: Path | None, windows: int, window: int) -> torch.Tensor:
    millstream("export", image, "-o", folder)
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **EAGER)
    if report["missing_keys"] or report["mismatched_keys"]:
        raise ValueError(f"transformers did not find every tensor: {report}")
    if text:
        tokens = AutoTokenizer.from_pretrained(folder)(text.read_text(encoding="utf-8")).input_ids
        ids = torch.tensor(tokens[: windows * window]).view(windows, window)
    else:
        vocabulary = model.config.get_text_config().vocab_size
        ids = torch.randint(vocabulary, (windows, window), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        pairs = ((millstream_logits(image, row.tolist()), model(row[None], use_cache=False).logits[0]) for row in ids)
        return torch.cat([divergences(ours, theirs) for ours, theirs in pairs])


def main(
    models: list[Path], precision: str, calibrate: Path | None, text: Path | None, windows: int, window: int
) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    failed = []
    print("| Model | Mean KL | Greatest |\n| --- | --- | --- |")
    for model in models:
        with TemporaryDirectory() as scratch:
            image = model if is_image(model) else Path(scratch) / "image"
            try:
                if image != model:
                    fitted = ["--calibrate", calibrate] if calibrate else []
                    millstream("compile", model, "--precision", precision, "--context", window, *fitted, "-o", image)
                found = measure(image, Path(scratch) / "export", text, windows, window)
                result, passed = f"{found.mean():.1e} | {found.max():.1e}", bool(found.mean() <= LIMIT)
            except Exception as error:  # noqa: BLE001 - transformers raises every kind, and the other models still count.
                result, passed = f"{type(error).__name__}: {' '.join(str(error).split()):.300} |", False
        print(f"| {model} | {result} |", flush=True)
        failed += [] if passed else [str(model)]
    if failed:
        raise SystemExit(f"not within {LIMIT}: {', '.join(failed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--precision", default="w4", help="for the models that are compiled")
    parser.add_argument("--calibrate", type=Path, help="for the models that are compiled")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--windows", type=int, default=1)
    parser.add_argument("--window", type=int, default=512, help="tokens in each")
    main(**vars(parser.parse_args()))
