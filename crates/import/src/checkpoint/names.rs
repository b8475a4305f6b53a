//! What a tensor's name says, whichever code saved it.

/// Wrappers and converters put these in front of a name, in various orders.
const PREFIXES: [&str; 8] = [
    "model",
    "language_model",
    "backbone",
    "transformer",
    // DistributedDataParallel and DeepSpeed, PEFT, TRL's value head, and Lightning.
    "module",
    "base_model",
    "pretrained_model",
    "_forward_module",
];

/// `torch.compile`, FSDP, activation checkpointing and PEFT wrap a module at any depth.
const WRAPPERS: [&str; 4] = ["_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "base_layer"];

/// Networks beside the language model, which text never passes through, and draft networks, which change no reply.
const OTHER_NETWORKS: [&str; 9] = [
    "visual",
    "vision_tower",
    "vision_model",
    "audio_tower",
    "embed_vision",
    "embed_audio",
    "multi_modal_projector",
    "mm_projector",
    "mtp",
];

/// Buffers that transformers works out from the config, and Transformer Engine's bookkeeping.
const BUFFERS: [&str; 8] = [
    "inv_freq",
    "original_inv_freq",
    "cos_cached",
    "sin_cached",
    "position_ids",
    "causal_mask",
    "embed_scale",
    "_extra_state",
];

/// What quantizers store beside a `weight`, or in place of it.
const QUANTIZED_LEAVES: [&str; 5] =
    ["qweight", "weight_packed", "weight_scale", "weight_scale_inv", "scales"];

/// A name without [`PREFIXES`] and [`WRAPPERS`], by which tensors are looked up.
pub(super) fn key(name: &str) -> String {
    let parts = name.split('.').filter(|part| !WRAPPERS.contains(part));
    let key = Vec::from_iter(parts.skip_while(|part| PREFIXES.contains(part))).join(".");
    // Mamba's own code spells the table in the singular.
    if key == "embedding.weight" { "embeddings.weight".to_owned() } else { key }
}

/// The outermost module of a key.
pub(super) fn root(key: &str) -> &str {
    key.split_once('.').map_or(key, |(root, _)| root)
}

fn leaf(key: &str) -> &str {
    key.rsplit_once('.').map_or(key, |(_, leaf)| leaf)
}

/// The index of the layer that a key lies in.
pub(super) fn layer(key: &str) -> Option<usize> {
    root(key.strip_prefix("layers.").or(key.strip_prefix("h."))?).parse().ok()
}

/// Whether a reply is the same with and without the tensor.
pub(super) fn is_harmless(key: &str) -> bool {
    // Gemma 3 has one table of frequencies for each kind of layer.
    OTHER_NETWORKS.contains(&root(key)) || BUFFERS.contains(&leaf(key)) || key.ends_with("_inv_freq")
}

pub(super) fn is_of_a_quantizer(key: &str) -> bool {
    QUANTIZED_LEAVES.contains(&leaf(key))
}

pub(super) fn is_of_an_adapter(key: &str) -> bool {
    key.split('.').any(|part| part.starts_with("lora_") || part == "modules_to_save")
}

/// How many bytes two keys share at their starts and at their ends.
pub(super) fn likeness(one: &str, other: &str) -> usize {
    let start = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    start + one.bytes().rev().zip(other.bytes().rev()).take_while(|(a, b)| a == b).count()
}
