//! Multi-head latent attention, in the absorbed form.
//!
//! `kv_b_proj` would expand a latent into each head's key and value. Its key half is applied to the queries
//! instead, and its value half to the result, so that only the latent is cached.

use millstream_graph::{Attention, Builder, Cache, Norm, Param, Projection, Role, Rope, Shape, ValueId};

use super::attention::{gate_output, rotate};
use super::inverse_root;
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

/// The norms within do not follow `rms_norm_eps`.
const EPSILON: f32 = 1e-6;

/// The rotation of the shared key, and of the part of each query that meets it.
pub(crate) struct LatentRope {
    pub rope: Rope,
    /// Whether neighbours turn together, and not the two halves.
    pub is_interleaved: bool,
}

pub(crate) struct LatentAttention {
    pub heads: usize,
    /// The width that queries pass through, if they are factored.
    pub query_rank: Option<usize>,
    pub latent: usize,
    /// The part of a key that each head derives from the latent.
    pub own_key: usize,
    /// The part of a key that all heads share.
    pub shared_key: usize,
    pub value: usize,
    pub biased: bool,
    pub rope: Option<LatentRope>,
    pub scale: f32,
    /// Whether `g_proj` gates the heads' output.
    pub gated: bool,
}

impl LatentAttention {
    /// Reads the sizes, given the defaults of those that differ between architectures. There is no rotation and no gate.
    pub fn read(config: &Fields, layers: usize, heads: usize, query_rank: Option<usize>) -> Result<Self> {
        let heads = config.size("num_attention_heads", heads, limits::HEADS)?;
        config.only("num_key_value_heads", heads)?;
        let latent = config.size("kv_lora_rank", 512, limits::HEAD_WIDTH)?;
        let own_key = config.size("qk_nope_head_dim", 128, limits::HEAD_WIDTH)?;
        let shared_key = config.size("qk_rope_head_dim", 64, limits::HEAD_WIDTH)?;
        let value = config.size("v_head_dim", 128, limits::HEAD_WIDTH)?;
        let named_heads = ("num_attention_heads", heads);
        config.limit_product(&[("num_hidden_layers", layers), named_heads], limits::MATRIX_SETS)?;
        for width in [
            ("(kv_lora_rank + qk_rope_head_dim)", latent + shared_key),
            ("qk_nope_head_dim", own_key),
            ("v_head_dim", value),
        ] {
            config.limit_product(&[named_heads, width], limits::WIDTH)?;
        }
        Ok(Self {
            heads,
            query_rank: config.nullable_size("q_lora_rank", query_rank, limits::WIDTH)?,
            latent,
            own_key,
            shared_key,
            value,
            biased: config.flag("attention_bias", false)?,
            rope: None,
            scale: inverse_root((own_key + shared_key) as f64),
            gated: false,
        })
    }

    pub fn build(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let Self { heads, latent, own_key, shared_key, value, .. } = *self;
        let hidden = b.shape(x).width;
        let expansion = Param::matrix(format!("{name}.kv_b_proj.weight"), heads * (own_key + value), latent);
        let per_head = |skip: usize, rows: usize| {
            let starts = (0..heads).map(move |head| head * (own_key + value) + skip);
            let expansion = &expansion;
            starts.map(move |start| expansion.slice_rows(start..start + rows))
        };

        let cache = self.cache(b, x, name);
        let (input, query) = self.query_projection(b, x, name);
        let own = b.label("attention.qkv").project(input, query.slice_heads(heads, 0..own_key), Role::Mla);
        let own = b.split(own, heads);
        let shared =
            self.shared_part(b, input, query.slice_heads(heads, own_key..own_key + shared_key), heads);
        let to_latent = per_head(0, own_key).map(Param::transposed).collect();
        let absorbed = b.label("attention.absorb").linear(own, to_latent, Role::Mla);
        let queries = b.concat(absorbed, shared);

        let op =
            Attention { queries, keys: cache, values: cache, scale: self.scale, soft_cap: None, sinks: None };
        let attended = b.label("attention.core").push(op, Shape { heads, width: latent });
        let values =
            b.label("attention.absorb").linear(attended, per_head(own_key, value).collect(), Role::Mla);
        let mut values = b.label("attention.out").flatten(values);
        if self.gated {
            let gate = Projection::new(&format!("{name}.g_proj"), heads * value, hidden, false);
            values = gate_output(b, values, x, gate, Role::Mla);
        }
        b.label("attention.out").dense(values, &format!("{name}.o_proj"), hidden, self.biased, Role::Mla)
    }

    /// Caches the normed latent followed by the shared key.
    fn cache(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let width = self.latent + self.shared_key;
        let both =
            Projection::new(&format!("{name}.kv_a_proj_with_mqa"), width, b.shape(x).width, self.biased);
        let latent = b.label("attention.qkv").project(x, both.slice(0..self.latent), Role::Mla);
        let latent =
            b.label("attention.norm").norm(latent, &format!("{name}.kv_a_layernorm"), Norm::plain(EPSILON));
        let shared = self.shared_part(b, x, both.slice(self.latent..width), 1);
        let entry = b.label("attention.cache").concat(latent, shared);
        b.push_like(Cache { x: entry, window: None }, entry)
    }

    /// The shared key, or what meets it in each of `heads` queries, rotated.
    fn shared_part(&self, b: &mut Builder, x: ValueId, projection: Projection, heads: usize) -> ValueId {
        let mut project = |projection| {
            let flat = b.label("attention.qkv").project(x, projection, Role::Mla);
            b.split(flat, heads)
        };
        let halves = if self.rope.as_ref().is_some_and(|rope| rope.is_interleaved) {
            // Queries and keys are reordered alike, so their products are the same.
            let [even, odd] = [0, 1].map(|first| project(projection.every_other(first)));
            b.concat(even, odd)
        } else {
            project(projection)
        };
        self.rope.as_ref().map_or(halves, |rotation| rotate(b, halves, &rotation.rope))
    }

    /// The last projection on the way to the queries, and its input.
    fn query_projection(&self, b: &mut Builder, x: ValueId, name: &str) -> (ValueId, Projection) {
        let (input, leaf) = match self.query_rank {
            None => (x, "q_proj"),
            Some(rank) => {
                let low = b.label("attention.qkv").dense(
                    x,
                    &format!("{name}.q_a_proj"),
                    rank,
                    self.biased,
                    Role::Mla,
                );
                (
                    b.label("attention.norm").norm(
                        low,
                        &format!("{name}.q_a_layernorm"),
                        Norm::plain(EPSILON),
                    ),
                    "q_b_proj",
                )
            }
        };
        let outputs = self.heads * (self.own_key + self.shared_key);
        (input, Projection::new(&format!("{name}.{leaf}"), outputs, b.shape(input).width, false))
    }
}
