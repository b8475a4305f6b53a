//! Grouped-query attention.

use millstream_graph::{Attention, Builder, Cache, Norm, Projection, Role, Rope, Rotate, Unary, ValueId};

use super::inverse_root;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

/// How many heads there are, and how wide.
#[derive(Clone, Copy)]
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

#[derive(Clone)]
pub(crate) struct SelfAttention {
    pub heads: HeadLayout,
    pub biased: bool,
    /// Norms each head of queries and keys, before the rotation.
    pub qk_norm: Option<Norm>,
    pub rope: Option<Rope>,
    pub window: Option<usize>,
    pub scale: f32,
    pub soft_cap: Option<f32>,
    /// Whether `q_proj` follows each head's query with a gate for its output.
    pub gated: bool,
}

impl SelfAttention {
    /// Attention with every option off.
    pub fn new(heads: HeadLayout) -> Self {
        let scale = inverse_root(heads.width as f64);
        Self {
            heads,
            biased: false,
            qk_norm: None,
            rope: None,
            window: None,
            scale,
            soft_cap: None,
            gated: false,
        }
    }

    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let HeadLayout { queries: heads, keys: key_heads, width } = self.heads;
        let hidden = b.shape(x).width;
        let stored = |leaf: &str, heads| {
            Projection::new(&format!("{name}.{leaf}"), heads * width, hidden, self.biased)
        };
        let project = |b: &mut Builder, projection, heads| {
            let flat = b.label("attention.qkv").project(x, projection, Role::Attention);
            b.split(flat, heads)
        };
        let cache =
            |b: &mut Builder, x| b.label("attention.cache").push_like(Cache { x, window: self.window }, x);

        let keys = project(b, stored("k_proj", key_heads), key_heads);
        let keys = self.norm_and_rotate(b, keys, &format!("{name}.k_norm"));
        let keys = cache(b, keys);
        let values = project(b, stored("v_proj", key_heads), key_heads);
        let values = cache(b, values);

        let (query, gate) = if self.gated {
            let both = stored("q_proj", 2 * heads);
            (both.slice_heads(heads, 0..width), Some(both.slice_heads(heads, width..2 * width)))
        } else {
            (stored("q_proj", heads), None)
        };
        let queries = project(b, query, heads);
        let queries = self.norm_and_rotate(b, queries, &format!("{name}.q_norm"));

        let op = Attention { queries, keys, values, scale: self.scale, soft_cap: self.soft_cap };
        let attended = b.label("attention.core").push_like(op, queries);
        let mut attended = b.flatten(attended);
        if let Some(gate) = gate {
            let gate = b.label("attention.gate").project(x, gate, Role::Attention);
            let gate = b.unary(Unary::Sigmoid, gate);
            attended = b.mul(attended, gate);
        }
        b.label("attention.out").dense(
            attended,
            &format!("{name}.o_proj"),
            hidden,
            self.biased,
            Role::Attention,
        )
    }

    fn norm_and_rotate(&self, b: &mut Builder, mut x: ValueId, norm_name: &str) -> ValueId {
        if let Some(norm) = self.qk_norm {
            x = b.label("attention.norm").norm(x, norm_name, norm);
        }
        if let Some(rope) = &self.rope {
            x = b.label("attention.rope").push_like(Rotate { x, rope: rope.clone() }, x);
        }
        x
    }
}
