//! Multi-head latent attention without rotation, in the absorbed form.
//!
//! `kv_b_proj` would expand a latent into each head's key and value. Its key half is applied to the queries
//! instead, and its value half to the result, so that only the latent is cached.

use millstream_graph::{Attention, Builder, Cache, Norm, Param, Projection, Role, Shape, ValueId};

use super::inverse_root;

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
    pub norm: Norm,
}

impl LatentAttention {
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
        let shared = b.project(input, query.slice_heads(heads, own_key..own_key + shared_key), Role::Mla);
        let shared = b.split(shared, heads);
        let to_latent = per_head(0, own_key).map(Param::transposed).collect();
        let absorbed = b.label("attention.absorb").linear(own, to_latent, Role::Mla);
        let queries = b.concat(absorbed, shared);

        let scale = inverse_root((own_key + shared_key) as f64);
        let op = Attention { queries, keys: cache, values: cache, scale, soft_cap: None };
        let attended = b.label("attention.core").push(op, Shape { heads, width: latent });
        let values =
            b.label("attention.absorb").linear(attended, per_head(own_key, value).collect(), Role::Mla);
        b.label("attention.out").dense(values, &format!("{name}.o_proj"), hidden, self.biased, Role::Mla)
    }

    /// Caches the normed latent followed by the shared key.
    fn cache(&self, b: &mut Builder, x: ValueId, name: &str) -> ValueId {
        let width = self.latent + self.shared_key;
        let both =
            Projection::new(&format!("{name}.kv_a_proj_with_mqa"), width, b.shape(x).width, self.biased);
        let latent = b.label("attention.qkv").project(x, both.slice(0..self.latent), Role::Mla);
        let latent = b.label("attention.norm").norm(latent, &format!("{name}.kv_a_layernorm"), self.norm);
        let shared = b.label("attention.qkv").project(x, both.slice(self.latent..width), Role::Mla);
        let entry = b.label("attention.cache").concat(latent, shared);
        b.push_like(Cache { x: entry, window: None }, entry)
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
                (b.label("attention.norm").norm(low, &format!("{name}.q_a_layernorm"), self.norm), "q_b_proj")
            }
        };
        let outputs = self.heads * (self.own_key + self.shared_key);
        (input, Projection::new(&format!("{name}.{leaf}"), outputs, b.shape(input).width, false))
    }
}
