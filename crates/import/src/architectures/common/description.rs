//! The constant facts of an architecture: the names of its tensors and fields, and transformers' defaults.

use millstream_graph::{Norm, Unary};

/// The norms around one branch of a layer, by their names within the layer.
#[derive(Clone, Copy)]
pub(crate) struct Norms {
    pub before: Option<&'static str>,
    pub after: Option<&'static str>,
}

impl Norms {
    pub const fn before(name: &'static str) -> Self {
        Self { before: Some(name), after: None }
    }

    pub const fn after(name: &'static str) -> Self {
        Self { before: None, after: Some(name) }
    }

    pub const fn around(before: &'static str, after: &'static str) -> Self {
        Self { before: Some(before), after: Some(after) }
    }
}

/// The names of tensors outside the blocks.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    /// What the embedding, the layers and the final norm are under.
    pub root: &'static str,
    pub embedding: &'static str,
    pub layers: &'static str,
    pub final_norm: &'static str,
    pub head: &'static str,
    pub mixer_norms: Norms,
    pub feed_forward_norms: Norms,
    /// A layer's feed-forward block if it is dense, and if it has experts.
    pub dense: &'static str,
    pub sparse: &'static str,
}

impl Names {
    pub const LLAMA: Self = Self {
        root: "model",
        embedding: "embed_tokens",
        layers: "layers",
        final_norm: "norm",
        head: "lm_head",
        mixer_norms: Norms::before("input_layernorm"),
        feed_forward_norms: Norms::before("post_attention_layernorm"),
        dense: "mlp",
        sparse: "mlp",
    };
    pub const GEMMA: Self = Self {
        mixer_norms: Norms::around("input_layernorm", "post_attention_layernorm"),
        feed_forward_norms: Norms::around("pre_feedforward_layernorm", "post_feedforward_layernorm"),
        ..Self::LLAMA
    };
    pub const MAMBA: Self = Self {
        root: "backbone",
        embedding: "embeddings",
        final_norm: "norm_f",
        mixer_norms: Norms::before("norm"),
        ..Self::LLAMA
    };
}

/// The names of the fields that architectures spell in their own ways.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    pub context: &'static str,
    pub epsilon: &'static str,
    pub tied: &'static str,
    pub activation: &'static str,
}

impl Keys {
    pub const LLAMA: Self = Self {
        context: "max_position_embeddings",
        epsilon: "rms_norm_eps",
        tied: "tie_word_embeddings",
        activation: "hidden_act",
    };
}

/// Each number and switch is the default of a field.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    pub names: Names,
    pub keys: Keys,
    /// The kind of norm, from its epsilon.
    pub norm: fn(f32) -> Norm,
    pub epsilon: f64,
    pub vocabulary: usize,
    pub hidden: usize,
    pub layers: usize,
    /// `None` if nothing limits it.
    pub context: Option<usize>,
    pub tied: bool,
    pub heads: usize,
    /// `None` for one to each head.
    pub key_heads: Option<usize>,
    /// `None` if the heads share out the hidden size.
    pub head_width: Option<usize>,
    pub theta: f64,
    /// The share of a head that is rotated, in an architecture that can rotate less than all.
    pub rotated: Option<f64>,
    pub intermediate: usize,
    pub activation: Unary,
}

impl Description {
    pub const LLAMA: Self = Self {
        names: Names::LLAMA,
        keys: Keys::LLAMA,
        norm: Norm::plain,
        epsilon: 1e-6,
        vocabulary: 32_000,
        hidden: 4096,
        layers: 32,
        context: Some(2048),
        tied: false,
        heads: 32,
        key_heads: None,
        head_width: None,
        theta: 1e4,
        rotated: None,
        intermediate: 11_008,
        activation: Unary::Silu,
    };
}
