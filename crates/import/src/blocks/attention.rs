//! Grouped-query attention.

use millstream_graph::{
    Attention, Builder, Cache, Norm, Param, Projection, Role, Rope, Rotate, Unary, ValueId,
};

use super::inverse_root;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

/// How many heads there are, and how wide.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct HeadLayout {
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
}

impl HeadLayout {
    /// Reads the layout, with `self` as the defaults.
    pub fn read(self, config: &Fields) -> Result<Self> {
        const KEYS: &str = "num_key_value_heads";
        let queries = config.size("num_attention_heads", self.queries, limits::HEADS)?;
        let keys =
            config.size(KEYS, if config.is_null(KEYS) { queries } else { self.keys }, limits::HEADS)?;
        let width = config.size("head_dim", self.width, limits::HEAD_WIDTH)?;
        if !(1..=limits::HEAD_WIDTH).contains(&width) {
            let expected = format!("from 1 to {}; the other sizes make it {width}", limits::HEAD_WIDTH);
            return Err(config.must_be("head_dim", expected));
        }
        config.require_multiple(("num_attention_heads", queries), (KEYS, keys))?;
        config.limit_product(&[("num_attention_heads", queries), ("head_dim", width)], limits::WIDTH)?;
        Ok(Self { queries, keys, width })
    }
}

/// How the tensors of attention are named and stored.
#[derive(Clone, Copy)]
pub(crate) struct AttentionLayout {
    /// One projection to queries, keys and values, in that order, in place of `q_proj`, `k_proj` and `v_proj`.
    pub fused: Option<&'static str>,
    pub output: &'static str,
    pub query_norm: &'static str,
    pub key_norm: &'static str,
    /// Whether weights are stored as `inputs × outputs`.
    pub is_transposed: bool,
}

impl AttentionLayout {
    pub const USUAL: Self = Self {
        fused: None,
        output: "o_proj",
        query_norm: "q_norm",
        key_norm: "k_norm",
        is_transposed: false,
    };
}

/// Which projections have a bias.
#[derive(Clone, Copy)]
pub(crate) struct Biases {
    /// Those to queries, keys and values.
    pub inputs: bool,
    pub output: bool,
}

impl Biases {
    pub fn all(biased: bool) -> Self {
        Self { inputs: biased, output: biased }
    }
}

/// A norm on queries and keys, before the rotation.
#[derive(Clone, Copy)]
pub(crate) enum QkNorm {
    EachHead(Norm),
    AllHeads(Norm),
}

/// How one layer's attention treats positions.
#[derive(Clone, Default)]
pub(crate) struct Positioning {
    pub window: Option<usize>,
    pub rope: Option<Rope>,
}

/// A layer's cached keys and values.
#[derive(Clone, Copy)]
pub(crate) struct Caches {
    keys: ValueId,
    values: ValueId,
}

#[derive(Clone, Copy)]
enum Part {
    Queries,
    Keys,
    Values,
}

#[derive(Clone, Copy)]
pub(crate) struct SelfAttention {
    pub heads: HeadLayout,
    pub layout: AttentionLayout,
    pub biases: Biases,
    pub qk_norm: Option<QkNorm>,
    /// The epsilon of a norm, without a weight, on each head of values.
    pub value_norm: Option<f32>,
    /// Whether the values come from the keys' projection, and have none of their own.
    pub keys_are_values: bool,
    pub scale: f32,
    pub soft_cap: Option<f32>,
    pub has_sinks: bool,
    /// Whether `q_proj` follows each head's query with a gate for its output.
    pub gated: bool,
}

impl SelfAttention {
    /// Attention with every option off.
    pub fn new(heads: HeadLayout) -> Self {
        Self {
            heads,
            layout: AttentionLayout::USUAL,
            biases: Biases::all(false),
            qk_norm: None,
            value_norm: None,
            keys_are_values: false,
            scale: inverse_root(heads.width as f64),
            soft_cap: None,
            has_sinks: false,
            gated: false,
        }
    }

    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str, positioning: &Positioning) -> ValueId {
        let caches = self.cache(b, x, name, positioning);
        self.attend(b, x, name, positioning, caches)
    }

    /// Appends the keys and values of `x` to new caches.
    pub fn cache(&self, b: &mut Builder, x: ValueId, name: &str, positioning: &Positioning) -> Caches {
        let hidden = b.shape(x).width;
        let project = |b: &mut Builder, part| {
            b.label("attention.qkv").project(x, self.input(name, part, hidden), Role::Attention)
        };
        let cache = |b: &mut Builder, x| {
            b.label("attention.cache").push_like(Cache { x, window: positioning.window }, x)
        };

        let projected = project(b, Part::Keys);
        let norm_name = format!("{name}.{}", self.layout.key_norm);
        let keys = self.norm_and_rotate(b, projected, self.heads.keys, &norm_name, positioning);
        let keys = cache(b, keys);

        let values = if self.keys_are_values { projected } else { project(b, Part::Values) };
        let values = b.split(values, self.heads.keys);
        let values =
            self.value_norm.map_or(values, |epsilon| b.label("attention.norm").normalise(values, epsilon));
        Caches { keys, values: cache(b, values) }
    }

    /// Attends from `x` to caches, which may be an earlier layer's.
    pub fn attend(
        &self,
        b: &mut Builder,
        x: ValueId,
        name: &str,
        positioning: &Positioning,
        caches: Caches,
    ) -> ValueId {
        let HeadLayout { queries: heads, width, .. } = self.heads;
        let hidden = b.shape(x).width;
        let stored = self.input(name, Part::Queries, hidden);
        let (query, gate) = match self.gated {
            true => (stored.slice_heads(heads, 0..width), Some(stored.slice_heads(heads, width..2 * width))),
            false => (stored, None),
        };
        let queries = b.label("attention.qkv").project(x, query, Role::Attention);
        let norm_name = format!("{name}.{}", self.layout.query_norm);
        let queries = self.norm_and_rotate(b, queries, heads, &norm_name, positioning);

        let Caches { keys, values } = caches;
        let sinks = self.has_sinks.then(|| Param::vector(format!("{name}.sinks"), heads));
        let op = Attention { queries, keys, values, scale: self.scale, soft_cap: self.soft_cap, sinks };
        let attended = b.label("attention.core").push_like(op, queries);
        let attended = b.flatten(attended);
        let attended = gate.map_or(attended, |gate| gate_output(b, attended, x, gate, Role::Attention));
        let output = self.stored(name, self.layout.output, hidden, heads * width, self.biases.output);
        b.label("attention.out").project(attended, output, Role::Attention)
    }

    fn stored(&self, name: &str, leaf: &str, outputs: usize, inputs: usize, biased: bool) -> Projection {
        let projection = if self.layout.is_transposed { Projection::transposed } else { Projection::new };
        projection(&format!("{name}.{leaf}"), outputs, inputs, biased)
    }

    fn input(&self, name: &str, part: Part, hidden: usize) -> Projection {
        let queries = self.heads.queries * self.heads.width * if self.gated { 2 } else { 1 };
        let keys = self.heads.keys * self.heads.width;
        let (leaf, first, outputs) = match part {
            Part::Queries => ("q_proj", 0, queries),
            Part::Keys => ("k_proj", queries, keys),
            Part::Values => ("v_proj", queries + keys, keys),
        };
        let stored = |leaf, outputs| self.stored(name, leaf, outputs, hidden, self.biases.inputs);
        match self.layout.fused {
            Some(fused) => stored(fused, queries + 2 * keys).slice(first..first + outputs),
            None => stored(leaf, outputs),
        }
    }

    /// Takes a flat value, and gives it as `heads` heads.
    fn norm_and_rotate(
        &self,
        b: &mut Builder,
        mut x: ValueId,
        heads: usize,
        norm_name: &str,
        positioning: &Positioning,
    ) -> ValueId {
        if let Some(QkNorm::AllHeads(norm)) = self.qk_norm {
            x = b.label("attention.norm").norm(x, norm_name, norm);
        }
        x = b.split(x, heads);
        if let Some(QkNorm::EachHead(norm)) = self.qk_norm {
            x = b.label("attention.norm").norm(x, norm_name, norm);
        }
        positioning.rope.as_ref().map_or(x, |rope| rotate(b, x, rope))
    }
}

pub(super) fn rotate(b: &mut Builder, x: ValueId, rope: &Rope) -> ValueId {
    b.label("attention.rope").push_like(Rotate { x, rope: rope.clone() }, x)
}

/// The flat result of attention, times the sigmoid of a projection of the block's `input`.
pub(super) fn gate_output(
    b: &mut Builder,
    attended: ValueId,
    input: ValueId,
    gate: Projection,
    role: Role,
) -> ValueId {
    let gate = b.label("attention.gate").project(input, gate, role);
    let gate = b.unary(Unary::Sigmoid, gate);
    b.mul(attended, gate)
}
