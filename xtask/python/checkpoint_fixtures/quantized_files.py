"""A checkpoint in each quantized layout, as its library packs it, and what that library unpacks in f32."""

import importlib.util
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.quantization import QuantizeConfig
from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, convert_gptq_v2_to_v1_format_module
from safetensors.torch import save_file
from transformers import AwqConfig, FineGrainedFP8Config, GPTQConfig, PreTrainedModel
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

from .mxfp4 import GPT_OSS, save_mxfp4
from .tiny import Fields, change_config, random_model, write_digests

Tensors = dict[str, torch.Tensor]
#: Packs one layer. It gives the tensors to store, by their names within it, and their dequantization.
Packer = Callable[[str, torch.nn.Linear], tuple[Tensors, torch.Tensor]]
#: Saves a model, and gives its dequantized matrices.
Writer = Callable[[Path], Tensors]

GROUP = 32


def llama() -> PreTrainedModel:
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    sizes = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 96, "num_hidden_layers": 1}
    return random_model("llama", **heads, **sizes, tie_word_embeddings=True)


def projections(model: PreTrainedModel) -> dict[str, torch.nn.Linear]:
    return {name: module for name, module in model.named_modules() if name.endswith("_proj")}


def save(folder: Path, model: PreTrainedModel, tensors: Tensors) -> None:
    model.config.save_pretrained(folder)
    kept = {name: tensor.contiguous() for name, tensor in tensors.items() if name != "lm_head.weight"}
    save_file(kept, folder / "model.safetensors")


def layer_by_layer(folder: Path, pack: Packer, settings: Fields) -> Tensors:
    model = llama().half()
    tensors, dequantized = model.state_dict(), {}
    for name, linear in projections(model).items():
        del tensors[f"{name}.weight"]
        packed, dequantized[f"{name}.weight"] = pack(name, linear)
        tensors |= {f"{name}.{leaf}": tensor for leaf, tensor in packed.items()}
    save(folder, model, tensors)
    change_config(folder, {"quantization_config": settings})
    return dequantized


def grids(linear: torch.nn.Linear, bits: int, groups: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A scale and a zero point for each row and group. The weights are put on them, and use every code of both."""
    shape = (linear.out_features, int(groups.max()) + 1)
    scales = ((0.5 + torch.rand(shape)) / 2 ** (bits + 1)).half()
    zeros = torch.randint(2**bits, shape)
    codes = torch.randint(2**bits, linear.weight.shape)
    linear.weight.data = (codes - zeros[:, groups]) * scales.float()[:, groups]
    return scales, zeros


def gptq(folder: Path, bits: int, group_size: int, desc_act: bool = False, **more: Any) -> Tensors:
    def pack(name: str, linear: torch.nn.Linear) -> tuple[Tensors, torch.Tensor]:
        own = more.get("dynamic", {}).get(rf"+:.*{name.split('.')[-1]}", {})
        width, size = own.get("bits", bits), own.get("group_size", group_size)
        inputs = linear.in_features
        groups = (torch.randperm(inputs) if desc_act else torch.arange(inputs)) // (size if size > 0 else inputs)
        scales, zeros = grids(linear, width, groups)
        layer = TorchLinear(width, size, False, desc_act, inputs, linear.out_features)
        layer.pack_original(linear, scales, zeros, groups.int())
        is_first_format = more.get("format") != "gptq_v2"
        if is_first_format:
            convert_gptq_v2_to_v1_format_module(layer, QuantizeConfig(bits=width))
        packed = {leaf: tensor.clone() for leaf, tensor in layer.state_dict().items()}
        if is_first_format:
            convert_gptq_v1_to_v2_format_module(layer, width, torch.int32)
        layer.scales = layer.scales.float()
        return packed, layer.dequantize_weight().T

    settings = GPTQConfig(bits=bits, group_size=group_size, desc_act=desc_act, sym=False).to_dict()
    names = {"checkpoint_format": more.get("format", "gptq")}
    return layer_by_layer(folder, pack, settings | more | names)


def awq(folder: Path, version: str) -> Tensors:
    # AutoAWQ's own start imports every model that it has, and the transformers of its day.
    spec = importlib.util.find_spec("awq") if "awq" not in sys.modules else None
    if spec:
        sys.modules["awq"] = importlib.util.module_from_spec(spec)
    from awq.modules.linear import WQLinear_GEMM, WQLinear_GEMV
    from awq.utils.packing_utils import dequantize_gemm

    def pack(_: str, linear: torch.nn.Linear) -> tuple[Tensors, torch.Tensor]:
        scales, zeros = grids(linear, 4, torch.arange(linear.in_features) // GROUP)
        gemm = WQLinear_GEMM.from_linear(linear, 4, GROUP, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
        gemv = WQLinear_GEMV.from_linear(linear, 4, GROUP, scales=scales, zeros=zeros)
        # It unpacks GEMV only on a GPU, and both hold the same codes.
        weights = dequantize_gemm(gemm.qweight, gemm.qzeros, gemm.scales.float(), 4, GROUP).T
        return (gemm if version == "gemm" else gemv).state_dict(), weights

    return layer_by_layer(folder, pack, AwqConfig(group_size=GROUP, version=version).to_dict())


def fp8(folder: Path, **fields: Any) -> Tensors:
    settings = FineGrainedFP8Config(**fields)
    quantizer = SimpleNamespace(quantization_config=settings)

    def pack(_: str, linear: torch.nn.Linear) -> tuple[Tensors, torch.Tensor]:
        # The smallest become subnormal.
        weights = linear.weight.float() * 2.0 ** -torch.randint(16, linear.weight.shape)
        codes, scales = Fp8Quantize(quantizer).convert({"layer.weight": weights}).values()
        dequantized = Fp8Dequantize(quantizer)._dequantize_one(codes, scales, torch.float32)
        return {"weight": codes, "weight_scale_inv": scales}, dequantized

    return layer_by_layer(folder, pack, settings.to_dict())


def mxfp4(folder: Path) -> Tensors:
    model = random_model("gpt_oss", **GPT_OSS, num_hidden_layers=1)
    save_mxfp4(model, folder)
    (folder / "generation_config.json").unlink()
    return {name: tensor for name, tensor in model.state_dict().items() if tensor.dim() == 3}


def calibrate(linear: Any) -> None:
    """Sets the scales and zero points from each block's extremes."""
    scheme = linear.quantization_scheme.weights
    rows, cols = linear.weight.shape
    height = rows if scheme.strategy == "tensor" else 1
    height, width = scheme.block_structure or (height, scheme.group_size or cols)
    blocks = [band.split(width, dim=1) for band in linear.weight.split(height)]
    least, most = (
        torch.stack([torch.stack([end(b) for b in band]) for band in blocks]) for end in [torch.min, torch.max]
    )
    for leaf, value in zip(["weight_scale", "weight_zero_point"], calculate_qparams(least, most, scheme), strict=True):
        if hasattr(linear, leaf):
            getattr(linear, leaf).data = value.reshape(getattr(linear, leaf).shape)
    for leaf in ["input_scale", "input_zero_point"]:
        if hasattr(linear, leaf):
            getattr(linear, leaf).data.fill_(1)


def compressed(folder: Path, *schemes: Fields) -> Tensors:
    model = llama().bfloat16()
    groups = {f"group_{index}": {"targets": ["Linear"]} | scheme for index, scheme in enumerate(schemes)}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for linear in projections(model).values():
        calibrate(linear)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    save(folder, model, model.state_dict())
    compressor.update_config(folder)
    for linear in projections(model).values():
        if linear.weight_scale.is_floating_point():
            linear.weight_scale.data = linear.weight_scale.data.float()
    compressor.decompress_model(model)
    return {f"{name}.weight": linear.weight for name, linear in projections(model).items()}


def weights(bits: int, strategy: str, **fields: Any) -> Fields:
    size = {"group_size": GROUP} if strategy == "group" else {}
    return {"weights": {"num_bits": bits, "strategy": strategy} | size | fields}


def of(*schemes: Fields) -> Writer:
    return lambda folder: compressed(folder, *schemes)


INT8_INPUTS = {"input_activations": {"num_bits": 8, "strategy": "tensor", "symmetric": False}}
FP8_INPUTS = {"input_activations": {"num_bits": 8, "type": "float", "strategy": "tensor"}}

WRITERS: dict[str, Writer] = {
    "gptq-4": partial(gptq, bits=4, group_size=GROUP),
    "gptq-3-act-order": partial(gptq, bits=3, group_size=GROUP, desc_act=True),
    "gptq-8-v2": partial(gptq, bits=8, group_size=-1, format="gptq_v2"),
    "gptq-2-dynamic": partial(gptq, bits=2, group_size=GROUP, dynamic={"+:.*down_proj": {"bits": 8, "group_size": 16}}),
    "awq-gemm": partial(awq, version="gemm"),
    "awq-gemv": partial(awq, version="gemv"),
    "fp8-blocks": partial(fp8, weight_block_size=(16, 32)),
    "fp8-exponents": partial(fp8, weight_block_size=(32, 16), scale_fmt="ue8m0"),
    "fp8-tensor": partial(fp8, weight_block_size=None),
    "mxfp4": mxfp4,
    "compressed-int4": of(weights(4, "group")),
    "compressed-int4-zeros": of(weights(4, "group", symmetric=False)),
    "compressed-mixed": of(
        weights(3, "channel", symmetric=False) | {"targets": ["re:.*mlp.*"]},
        weights(8, "group", group_size=16) | {"targets": ["re:.*self_attn.*"]},
    ),
    "compressed-int8": of(weights(8, "channel", symmetric=False) | INT8_INPUTS),
    "compressed-fp8-tensor": of(weights(8, "tensor", type="float") | FP8_INPUTS),
    "compressed-fp8-ragged": of(weights(8, "block", type="float", block_structure=[20, 64]) | FP8_INPUTS),
    "compressed-mxfp4": of(weights(4, "group", type="float", scale_dtype=torch.uint8)),
}


def write(folder: Path) -> None:
    for name, writer in WRITERS.items():
        print(name)
        (folder / name).mkdir()
        dequantized = {key: tensor.detach().float().numpy() for key, tensor in writer(folder / name).items()}
        write_digests(folder / name / "dequantized.json", dequantized)
        config = folder / name / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text())) + "\n")
