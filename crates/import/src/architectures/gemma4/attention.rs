//! Gemma 4's attention. Sliding and full layers have heads of different sizes, and the last layers cache nothing.

use millstream_graph::{Builder, ValueId};
use millstream_io::same_word;
use serde_json::json;

use crate::architectures::common::{Decoder, all_but_every, sliding_layers, window};
use crate::blocks::{Caches, HeadLayout, Positioning, QkNorm, SelfAttention};
use crate::config::{Fields, RopeSpec};
use crate::error::Result;
use crate::limits;

const SHARED: &str = "num_kv_shared_layers";
const LAYER_CONFIGS: &str = "per_layer_config";

struct Layer {
    attention: SelfAttention,
    positioning: Positioning,
    is_sliding: bool,
}

pub(super) struct Attentions {
    layers: Vec<Layer>,
    /// The layers from this one on read the last cache of their kind.
    first_sharing: usize,
    /// That cache so far, for full layers and for sliding ones.
    caches: [Option<Caches>; 2],
}

impl Attentions {
    pub fn read(config: &Fields, decoder: &Decoder) -> Result<Self> {
        let stack = decoder.stack;
        let window = window(config, Some(512))?;
        let mut is_sliding = sliding_layers(config, stack.layers, window, all_but_every(6))?;
        // transformers makes it so, whatever the config says.
        is_sliding[stack.layers - 1] = false;
        let full_keys_are_values = config.flag("attention_k_eq_v", false)?;
        let heads = heads(config, decoder.attention.heads, &is_sliding, full_keys_are_values)?;

        let usual_ropes =
            json!({"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}});
        let stated = config.section("rope_parameters")?;
        let ropes = if stated.is_empty() { config.stand_in("rope_parameters", &usual_ropes) } else { stated };
        let layer = |(heads, &is_sliding): (HeadLayout, &bool)| {
            let theta = (None, if is_sliding { 1e4 } else { 1e6 });
            let rope = RopeSpec { head_width: heads.width, theta, ..decoder.rope }
                .read_kind(config, &ropes, is_sliding)?;
            let attention = SelfAttention {
                heads,
                qk_norm: Some(QkNorm::EachHead(stack.norm)),
                value_norm: Some(stack.norm.epsilon),
                keys_are_values: full_keys_are_values && !is_sliding,
                scale: 1.0,
                ..decoder.attention
            };
            let window = stack.effective_window(window).filter(|_| is_sliding);
            Ok(Layer { attention, positioning: Positioning { window, rope: Some(rope) }, is_sliding })
        };
        let layers: Vec<_> = heads.into_iter().zip(&is_sliding).map(layer).collect::<Result<_>>()?;

        let first_sharing = stack.layers - config.integer(SHARED, 0..=stack.layers)?.unwrap_or(0);
        let (caching, sharing) = layers.split_at(first_sharing);
        for reader in sharing {
            let writer = caching.iter().rfind(|writer| writer.is_sliding == reader.is_sliding);
            if writer.is_none_or(|writer| writer.attention.heads != reader.attention.heads) {
                return Err(
                    config.must_be(SHARED, "few enough to leave each of those layers an earlier one like it")
                );
            }
        }
        Ok(Self { layers, first_sharing, caches: [None; 2] })
    }

    pub fn reads_earlier_cache(&self, index: usize) -> bool {
        index >= self.first_sharing
    }

    /// The layers must be built in order.
    pub fn build(&mut self, b: &mut Builder, x: ValueId, index: usize, layer: &str) -> ValueId {
        let Layer { attention, positioning, is_sliding } = &self.layers[index];
        let name = format!("{layer}.self_attn");
        let kind = usize::from(*is_sliding);
        let earlier = self.caches[kind].filter(|_| self.reads_earlier_cache(index));
        let caches = earlier.unwrap_or_else(|| attention.cache(b, x, &name, positioning));
        self.caches[kind] = Some(caches);
        attention.attend(b, x, &name, positioning, caches)
    }
}

/// Each layer's heads. Published configs have fields for those of full layers, and transformers saves them layer by layer.
fn heads(
    config: &Fields,
    usual: HeadLayout,
    is_sliding: &[bool],
    full_keys_are_values: bool,
) -> Result<Vec<HeadLayout>> {
    if config.get(LAYER_CONFIGS).is_none() && !config.is_null(LAYER_CONFIGS) {
        let keys = match full_keys_are_values {
            true => config.size("num_global_key_value_heads", usual.keys, limits::HEADS)?,
            false => usual.keys,
        };
        let width = config.size("global_head_dim", 512, limits::HEAD_WIDTH)?;
        let queries = ("num_attention_heads", usual.queries);
        config.require_multiple(queries, ("num_global_key_value_heads", keys))?;
        config.limit_product(&[queries, ("global_head_dim", width)], limits::WIDTH)?;
        let full = HeadLayout { keys, width, ..usual };
        return Ok(is_sliding.iter().map(|&is_sliding| if is_sliding { usual } else { full }).collect());
    }
    let by_layer = config.section(LAYER_CONFIGS)?;
    let mut heads = vec![usual; is_sliding.len()];
    for key in by_layer.keys() {
        let place = key.trim().parse().ok().and_then(|index: usize| heads.get_mut(index));
        let place = place
            .ok_or_else(|| by_layer.error(key, "names no layer; use an index below `num_hidden_layers`"))?;
        let own = by_layer.section(key)?;
        let is_known = |field: &&str| same_word(field, "head_dim") || same_word(field, "num_key_value_heads");
        if let Some(other) = own.keys().find(|field| !is_known(field)) {
            return Err(own.error(
                other,
                "is not implemented; only `head_dim` and `num_key_value_heads` may differ by layer",
            ));
        }
        *place = usual.read(&own)?;
    }
    Ok(heads)
}
