"""A model that llama-quantize has given every type that is read, and what the gguf package makes of each."""

from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import torch

from .converter import convert, run
from .tiny import random_model, write_digests

TYPES = "f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q2_K q3_K q4_K q5_K q6_K iq4_nl iq4_xs mxfp4"
#: The matrices that have a row of the hidden size, under both names.
MATRICES = {
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
}


def write(folder: Path) -> None:
    places = [(layer, matrix) for layer in range(3) for matrix in MATRICES]
    kinds = dict(zip(places, TYPES.split(), strict=True))
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 4}
    sizes = {"vocab_size": 4, "hidden_size": 768, "intermediate_size": 4, "num_hidden_layers": 3}
    model = random_model("qwen3", **heads, **sizes, tie_word_embeddings=True)
    # Groups of very different sizes and means use every bit of their scales.
    for tensor in model.parameters():
        if tensor.dim() == 2:
            groups = tensor.view(-1, 32)
            groups.add_(0.05 * torch.randn(len(groups), 1)).mul_(torch.rand(len(groups), 1))

    with TemporaryDirectory() as scratch:
        model.save_pretrained(scratch)
        exact = Path(scratch) / "exact.gguf"
        convert(Path(scratch), exact, lambda converter: name_no_tokens(converter.gguf_writer), "ALL_F32")
        rules = [rf"blk\.{layer}\.{matrix}\.weight={kind}" for (layer, matrix), kind in kinds.items()]
        rules += ["attn_output=f16", "ffn_down=f16"]
        flags = [word for rule in rules for word in ["--tensor-type", rule]]
        run("llama-quantize", *flags, exact, folder / "model.gguf", "Q8_0")

    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(folder / "model.gguf").tensors}
    values = {}
    for (layer, matrix), kind in kinds.items():
        tensor = stored[f"blk.{layer}.{matrix}.weight"]
        assert tensor.tensor_type.name == kind.upper()
        values[f"model.layers.{layer}.{MATRICES[matrix]}.weight"] = gguf.dequantize(tensor.data, tensor.tensor_type)
    write_digests(folder / "dequantized.json", values)


def name_no_tokens(writer: gguf.GGUFWriter) -> None:
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(4)
