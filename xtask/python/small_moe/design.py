"""The model's shape and its tokenizer."""

from __future__ import annotations

import torch
from model_fixtures.modules import Model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3_5MoeForCausalLM, Qwen3_5MoeTextConfig

VOCABULARY = 2048
END_OF_TEXT = "<|endoftext|>"
WINDOW = 512
LAYERS = ["linear_attention", "linear_attention", "full_attention", "linear_attention"]


def new_tokenizer(texts: list[str]) -> PreTrainedTokenizerFast:
    """Byte-level BPE, to which each text gives as many bytes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END_OF_TEXT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    shortest = min(len(text.encode()) for text in texts)
    tokenizer.train_from_iterator((text.encode()[:shortest].decode(errors="ignore") for text in texts), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END_OF_TEXT)


def new_model(seed: int) -> Model:
    config = Qwen3_5MoeTextConfig(
        vocab_size=VOCABULARY,
        eos_token_id=0,
        tie_word_embeddings=True,
        hidden_size=128,
        num_hidden_layers=len(LAYERS),
        layer_types=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        linear_key_head_dim=32,
        linear_value_head_dim=32,
        num_experts=16,
        num_experts_per_tok=2,
        moe_intermediate_size=96,
        shared_expert_intermediate_size=32,
        max_position_embeddings=8192,
        # Every frequency turns fully within a window, so longer ones bring no angle that training has not seen.
        rope_parameters={
            "rope_type": "default",
            "rope_theta": 100.0,
            "partial_rotary_factor": 0.25,
            "mrope_section": [2, 1, 1],
        },
    )
    torch.manual_seed(seed)
    model = Qwen3_5MoeForCausalLM._from_config(config, experts_implementation="grouped_mm")
    for name, parameter in model.named_parameters():
        # transformers starts every head forgetting within a token or two, and a short run would never undo that.
        if name.endswith("A_log"):
            parameter.data.zero_()
        elif name.endswith("dt_bias"):
            parameter.data.copy_(torch.logspace(-3, -0.5, len(parameter)).expm1().log())
    return model
