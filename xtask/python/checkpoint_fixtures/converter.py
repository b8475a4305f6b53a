"""llama.cpp's converter and programs."""

import json
import logging
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
from conversion import get_model_class

logging.disable(logging.WARNING)


def without_vocabulary(converter: Any) -> None:
    converter._set_vocab_none()


def convert(
    checkpoint: Path,
    target: Path,
    set_vocabulary: Callable[[Any], None] = without_vocabulary,
    file_type: str = "MOSTLY_BF16",
    **options: Any,
) -> None:
    """As convert_hf_to_gguf.py does, which would know no tokenizer of ours."""
    config = json.loads((checkpoint / "config.json").read_text())
    base = get_model_class(config["architectures"][0])
    if "hybrid_override_pattern" in config:
        # transformers would give the dense Nemotron its default experts.
        options["hparams"] = config
    # The converter keeps some of its options in its class.
    own = type("Converter", (base,), {"model_arch": base.model_arch, "no_mtp": options.pop("no_mtp", False)})
    converter = own(
        checkpoint, gguf.LlamaFileType[file_type], target, **({"eager": True, "model_name": "tiny"} | options)
    )
    converter.set_vocab = lambda: set_vocabulary(converter)
    converter.write()


def run(*command: str | Path, text: str = "") -> str:
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.decode(errors="replace")[-2000:])
    return result.stdout.decode(errors="replace")
