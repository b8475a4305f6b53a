//! RoPE, as a GGUF file states it: in keys, and in tensors that divide each pair's frequency.

use millstream_graph::{LongRope, Model, Op};
use serde_json::{Map, Value, json};

use super::renaming::Renaming;
use super::settings::Settings;
use crate::error::Result;
use crate::tensor::Tensor;

pub(super) const TYPE: &str = "rope.scaling.type";
/// The converter gives a pair that does not turn a divisor above this.
const STILL: f32 = 1e20;
const ORIGINAL_CONTEXT: &str = "rope.scaling.original_context_length";

/// The `rope_parameters` that the keys give, for heads of this width.
pub(super) fn parameters(settings: &mut Settings, head_width: usize) -> Result<Value> {
    let mut parameters = plain(base(settings)?);
    let turned = settings.get("rope.dimension_count")?.unwrap_or(head_width);
    // The half keeps the product from being rounded down to the number below.
    let share = if turned == head_width { 1.0 } else { (turned as f64 + 0.5) / head_width as f64 };
    parameters["partial_rotary_factor"] = json!(share);
    let factor = settings.nonzero("rope.scaling.factor")?.or(settings.nonzero("rope.scale_linear")?);
    match (settings.get(TYPE)?.unwrap_or("linear"), factor) {
        // LongRoPE is all in its tensors.
        ("none" | "longrope", _) | ("linear" | "yarn", None) => {}
        ("linear", Some(factor)) => {
            parameters["rope_type"] = json!("linear");
            parameters["factor"] = json!(factor);
        }
        ("yarn", Some(factor)) => {
            parameters["rope_type"] = json!("yarn");
            parameters["factor"] = json!(factor);
            parameters["original_max_position_embeddings"] = json!(settings.size_if_any(ORIGINAL_CONTEXT)?);
            parameters["attention_factor"] = json!(settings.nonzero("rope.scaling.yarn_attn_factor")?);
            parameters["beta_fast"] = json!(settings.nonzero("rope.scaling.yarn_beta_fast")?);
            parameters["beta_slow"] = json!(settings.nonzero("rope.scaling.yarn_beta_slow")?);
            if let Some(truncates) = settings.get::<bool>("rope.scaling.yarn_truncate")? {
                parameters["truncate"] = json!(truncates);
            }
        }
        _ => return Err(settings.unsupported(TYPE, "use a model with none, linear, yarn or longrope")),
    }
    Ok(parameters)
}

pub(super) fn base(settings: &mut Settings) -> Result<f64> {
    Ok(settings.get("rope.freq_base")?.unwrap_or(10_000.0))
}

/// Leaves the rotation that is set to the full layers, and gives sliding ones their own, without scaling.
pub(super) fn by_kind_of_layer(settings: &mut Settings, usual_local_base: f64) -> Result<()> {
    let local = plain(settings.get("rope.freq_base_swa")?.unwrap_or(usual_local_base));
    let full = settings.config.remove("rope_parameters");
    settings.set("rope_parameters", json!({"full_attention": full, "sliding_attention": local}));
    Ok(())
}

fn plain(base: f64) -> Value {
    json!({"rope_type": "default", "rope_theta": base})
}

/// The tensors that divide the frequencies, and what goes with them. They stay out of the config, so that a header
/// gives the same one as the whole file.
#[derive(Debug)]
pub(super) struct Divisors {
    /// Llama 3's scaling, Gemma 4's pairs that do not turn, or LongRoPE's short factors.
    usual: Option<Tensor>,
    /// LongRoPE's long factors, and the context beyond which they hold.
    long: Option<(Tensor, usize)>,
    amplitude: f32,
    /// Sliding layers have none of these.
    sliding_layers: Vec<bool>,
}

impl Divisors {
    /// The config must have its `layer_types` already.
    pub fn take(settings: &mut Settings, tensors: &mut Renaming) -> Result<Self> {
        let amplitude = settings.get::<f64>("rope.scaling.attn_factor")?.unwrap_or(1.0) as f32;
        if !(amplitude.is_normal() && amplitude > 0.0) {
            return Err(settings.must_be("rope.scaling.attn_factor", "positive"));
        }
        let (usual, long) = match tensors.take("rope_factors_long.weight") {
            Some(long) => {
                let short = tensors.require(&long, "rope_factors_short.weight")?;
                (Some(short), Some((long, settings.size(ORIGINAL_CONTEXT)?)))
            }
            None if settings.get(TYPE)? == Some("longrope") => {
                return Err(
                    settings.unsupported(TYPE, "use a file that has `rope_factors_long.weight` for it")
                );
            }
            None => (tensors.take("rope_freqs.weight"), None),
        };
        let kinds = settings.config.get("layer_types").and_then(Value::as_array).into_iter().flatten();
        Ok(Self {
            usual,
            long,
            amplitude,
            sliding_layers: kinds.map(|kind| kind == "sliding_attention").collect(),
        })
    }

    /// Says the same in a config whose rotation is otherwise plain. LongRoPE's factors can stand for any divisors.
    pub fn state_in(&self, config: &mut Map<String, Value>) {
        let (Some(usual), Some(mut parameters)) = (&self.usual, config.get("rope_parameters").cloned())
        else {
            return;
        };
        let section = if parameters.get("full_attention").is_some() {
            &mut parameters["full_attention"]
        } else {
            &mut parameters
        };
        let usual = usual.values();
        let turning = usual.iter().take_while(|&&divisor| divisor == 1.0).count();
        if turning < usual.len() && usual[turning..].iter().all(|&divisor| divisor > STILL) {
            section["rope_type"] = json!("proportional");
            section["partial_rotary_factor"] = json!((turning as f64 + 0.5) / usual.len() as f64);
        } else {
            let original = self.long.as_ref().map(|(_, original)| json!(original));
            let original = original.or(config.get("max_position_embeddings").cloned()).unwrap_or_default();
            section["rope_type"] = json!("longrope");
            section["long_factor"] =
                json!(self.long.as_ref().map_or(usual.clone(), |(long, _)| long.values()));
            section["short_factor"] = json!(usual);
            section["attention_factor"] = json!(self.amplitude);
            section["original_max_position_embeddings"] = original.clone();
            config.insert("original_max_position_embeddings".to_owned(), original);
        }
        config.insert("rope_parameters".to_owned(), parameters);
    }

    pub fn apply(&self, model: &mut Model) -> Result<()> {
        let long =
            self.long.as_ref().filter(|(_, original)| model.max_context.is_none_or(|most| most > *original));
        for node in model.draft.iter_mut().chain([&mut model.main]).flat_map(|graph| &mut graph.nodes) {
            let slides = node.layer.is_some_and(|layer| self.sliding_layers.get(layer) == Some(&true));
            let (Op::Rope(op), false) = (&mut node.op, slides) else { continue };
            op.rope.amplitude *= self.amplitude;
            if let Some((divisors, original_context)) = long {
                let frequencies = divided(&op.rope.frequencies, divisors)?;
                op.rope.long = Some(LongRope { original_context: *original_context, frequencies });
            }
            if let Some(divisors) = &self.usual {
                op.rope.frequencies = divided(&op.rope.frequencies, divisors)?;
            }
        }
        Ok(())
    }
}

fn divided(frequencies: &[f32], divisors: &Tensor) -> Result<Vec<f32>> {
    divisors.require_shape(&[frequencies.len()])?;
    let values = divisors.values();
    if !values.iter().all(|&divisor| divisor.is_finite() && divisor > 1e-6) {
        return Err(divisors.error("must be positive and finite; download or convert the model again"));
    }
    Ok(frequencies.iter().zip(values).map(|(frequency, divisor)| frequency / divisor).collect())
}
