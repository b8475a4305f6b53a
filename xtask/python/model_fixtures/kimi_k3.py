"""Kimi K3's language model in plain PyTorch, since transformers has none.

It follows the public descriptions of the model and shares no code with Millstream or with transformers. Attention is
not absorbed, and the recurrence goes token by token. Modules have the names of the published tensors.
"""

from __future__ import annotations

import functools
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .modules import Model, causal_mask

# The fields of `text_config`.
Config = SimpleNamespace

linear = functools.partial(nn.Linear, bias=False)


def norm(config: Config, width: int) -> nn.RMSNorm:
    return nn.RMSNorm(width, eps=config.rms_norm_eps)


def situ(config: Config, gate: Tensor, up: Tensor) -> Tensor:
    gate_cap, up_cap = config.activation_situ_beta, config.activation_situ_linear_beta
    return gate_cap * torch.tanh(gate / gate_cap) * torch.sigmoid(gate) * up_cap * torch.tanh(up / up_cap)


def mix(candidates: list[Tensor], candidate_norm: nn.Module, score: nn.Module) -> Tensor:
    """Attention over residuals: scores come from normed candidates, and weigh the plain ones."""
    stacked = torch.stack(candidates)
    return (score(candidate_norm(stacked)).softmax(0) * stacked).sum(0)


class Mlp(nn.Module):
    def __init__(self, config: Config, outer: int, width: int, names: tuple[str, str, str]) -> None:
        super().__init__()
        self.config, self.names = config, names
        for name, sizes in zip(names, [(outer, width), (outer, width), (width, outer)]):
            self.add_module(name, linear(*sizes))

    def forward(self, x: Tensor) -> Tensor:
        gate, up, down = map(self.get_submodule, self.names)
        return down(situ(self.config, gate(x), up(x)))


def dense_mlp(config: Config, width: int) -> Mlp:
    return Mlp(config, config.hidden_size, width, ("gate_proj", "up_proj", "down_proj"))


class Router(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.zeros(config.num_experts, config.hidden_size))
        self.e_score_correction_bias = nn.Parameter(torch.zeros(config.num_experts))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = x @ self.weight.T
        scores = logits.sigmoid()
        chosen = (scores + self.e_score_correction_bias).topk(self.config.num_experts_per_token).indices
        weights = scores.gather(-1, chosen)
        if self.config.moe_renormalize:
            weights = weights / weights.sum(-1, keepdim=True)
        return logits, weights * self.config.routed_scaling_factor, chosen


class LatentMoe(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        latent, width = config.routed_expert_hidden_size, config.moe_intermediate_size
        self.gate = Router(config)
        self.routed_expert_down_proj = linear(config.hidden_size, latent)
        self.experts = nn.ModuleList(Mlp(config, latent, width, ("w1", "w3", "w2")) for _ in range(config.num_experts))
        self.routed_expert_norm = norm(config, latent) if config.latent_moe_use_norm else nn.Identity()
        self.routed_expert_up_proj = linear(latent, config.hidden_size)
        self.shared_experts = dense_mlp(config, config.num_shared_experts * width)

    def forward(self, x: Tensor) -> Tensor:
        _, weights, chosen = self.gate(x)
        latent = self.routed_expert_down_proj(x)
        results = torch.stack([expert(latent) for expert in self.experts], dim=1)
        picked = results[torch.arange(len(x))[:, None], chosen]
        routed = self.routed_expert_norm((weights[..., None] * picked).sum(1))
        return self.routed_expert_up_proj(routed) + self.shared_experts(x)


class DeltaAttention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        own = SimpleNamespace(**config.linear_attn_config)
        hidden, size, taps = config.hidden_size, own.num_heads * own.head_dim, own.short_conv_kernel_size
        self.heads, self.least_log_decay = own.num_heads, own.gate_lower_bound
        for letter in "qkv":
            self.add_module(f"{letter}_proj", linear(hidden, size))
            self.add_module(f"{letter}_conv1d", nn.Conv1d(size, size, taps, padding=taps - 1, groups=size, bias=False))
        self.f_a_proj, self.f_b_proj = linear(hidden, own.head_dim), linear(own.head_dim, size)
        self.b_proj, self.g_proj = linear(hidden, own.num_heads), linear(hidden, size)
        # As published, it is as long as a head is wide, and only the first entry for each head counts.
        self.A_log = nn.Parameter(torch.zeros(max(own.head_dim, own.num_heads)))
        self.dt_bias = nn.Parameter(torch.zeros(size))
        self.o_norm, self.o_proj = norm(config, own.head_dim), linear(size, hidden)

    def convolved(self, letter: str, x: Tensor) -> Tensor:
        channels = self.get_submodule(f"{letter}_conv1d")(self.get_submodule(f"{letter}_proj")(x).T)
        return F.silu(channels.T[: len(x)]).unflatten(1, (self.heads, -1))

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = (self.convolved(letter, x) for letter in "qkv")
        queries, keys = (y * (y.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for y in (queries, keys))
        width = keys.shape[-1]
        steps = (self.f_b_proj(self.f_a_proj(x)) + self.dt_bias).view_as(keys)
        decays = (self.least_log_decay * torch.sigmoid(self.A_log[: self.heads, None].exp() * steps)).exp()

        state, results = torch.zeros(self.heads, width, width), []
        for query, key, value, decay, beta in zip(queries, keys, values, decays, self.b_proj(x).sigmoid()):
            state = state * decay[:, :, None]
            error = value - torch.einsum("hk,hkv->hv", key, state)
            state = state + torch.einsum("h,hk,hv->hkv", beta, key, error)
            results.append(torch.einsum("hk,hkv->hv", query, state) / width**0.5)
        return self.o_proj(self.o_norm(torch.stack(results)).flatten(1) * self.g_proj(x).sigmoid())


class GatedLatentAttention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        hidden, heads, rank = config.hidden_size, config.num_attention_heads, config.kv_lora_rank
        self.q_a_proj = linear(hidden, config.q_lora_rank)
        self.q_a_layernorm = nn.RMSNorm(config.q_lora_rank, eps=1e-6)
        self.q_b_proj = linear(config.q_lora_rank, heads * (config.qk_nope_head_dim + config.qk_rope_head_dim))
        self.kv_a_proj_with_mqa = linear(hidden, rank + config.qk_rope_head_dim)
        self.kv_a_layernorm = nn.RMSNorm(rank, eps=1e-6)
        self.kv_b_proj = linear(rank, heads * (config.qk_nope_head_dim + config.v_head_dim))
        self.g_proj, self.o_proj = linear(hidden, heads * config.v_head_dim), linear(heads * config.v_head_dim, hidden)

    def forward(self, x: Tensor) -> Tensor:
        config, heads = self.config, self.config.num_attention_heads
        queries = self.q_b_proj(self.q_a_layernorm(self.q_a_proj(x))).unflatten(1, (heads, -1))
        latent, shared_key = self.kv_a_proj_with_mqa(x).split([config.kv_lora_rank, config.qk_rope_head_dim], -1)
        expanded = self.kv_b_proj(self.kv_a_layernorm(latent)).unflatten(1, (heads, -1))
        own_keys, values = expanded.split([config.qk_nope_head_dim, config.v_head_dim], -1)
        keys = torch.cat([own_keys, shared_key[:, None].expand(-1, heads, -1)], -1)
        scores = torch.einsum("qhd,khd->hqk", queries, keys) / keys.shape[-1] ** 0.5 + causal_mask(len(x))
        attended = torch.einsum("hqk,khd->qhd", scores.softmax(-1), values).flatten(1)
        return self.o_proj(attended * self.g_proj(x).sigmoid())


class Layer(nn.Module):
    def __init__(self, config: Config, index: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.starts_a_block = index % config.attn_res_block_size == 0
        is_recurrent = index + 1 in config.linear_attn_config["kda_layers"]
        self.self_attn = DeltaAttention(config) if is_recurrent else GatedLatentAttention(config)
        is_dense = index < config.first_k_dense_replace
        self.mlp = dense_mlp(config, config.intermediate_size) if is_dense else None
        self.block_sparse_moe = None if is_dense else LatentMoe(config)
        self.input_layernorm, self.post_attention_layernorm = norm(config, hidden), norm(config, hidden)
        self.self_attention_res_norm, self.self_attention_res_proj = norm(config, hidden), linear(hidden, 1)
        self.mlp_res_norm, self.mlp_res_proj = norm(config, hidden), linear(hidden, 1)

    def forward(self, banked: list[Tensor], running: Tensor) -> tuple[list[Tensor], Tensor]:
        x = mix([*banked, running], self.self_attention_res_norm, self.self_attention_res_proj)
        if self.starts_a_block:
            banked, running = [*banked, running], torch.zeros_like(running)
        running = running + self.self_attn(self.input_layernorm(x))
        x = mix([*banked, running], self.mlp_res_norm, self.mlp_res_proj)
        feed_forward: Model = self.mlp or self.block_sparse_moe
        return banked, running + feed_forward(self.post_attention_layernorm(x))


class Decoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, hidden)
        self.layers = nn.ModuleList(Layer(config, index) for index in range(config.num_hidden_layers))
        self.output_attn_res_norm, self.output_attn_res_proj = norm(config, hidden), linear(hidden, 1)
        self.norm = norm(config, hidden)

    def forward(self, ids: Tensor) -> Tensor:
        banked: list[Tensor] = []
        running = self.embed_tokens(ids)
        for layer in self.layers:
            banked, running = layer(banked, running)
        return self.norm(mix([*banked, running], self.output_attn_res_norm, self.output_attn_res_proj))


class KimiK3(nn.Module):
    """Gives the logits of one sequence. A checkpoint has its tensors under `language_model`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.model = Decoder(config)
        self.lm_head = linear(config.hidden_size, config.vocab_size)

    def forward(self, ids: Tensor) -> Tensor:
        return self.lm_head(self.model(ids))
