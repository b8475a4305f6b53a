//! OpenAI's models.

use serde_json::Value;

use super::layers::{
    ATTENTION, EXPERT_WIDTH, HEADS, MLP_WIDTH, NORMS_AS_NAMED, count_experts, transformer, windows,
};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::settings::Settings;

pub(super) fn gpt2(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    const EPSILON: &str = "attention.layer_norm_epsilon";
    settings.set("model_type", "gpt2");
    settings.copy_sizes(&[("num_attention_heads", HEADS), ("n_inner", MLP_WIDTH)])?;
    let epsilon: f64 = settings.require(EPSILON)?;
    settings.set_from("layer_norm_epsilon", EPSILON, epsilon);
    tensors.rename(
        "",
        &[("token_embd", "wte"), ("position_embd", "wpe"), ("output_norm", "ln_f"), ("output", "lm_head")],
    );
    let projections = [
        ("attn_qkv", "attn.c_attn"),
        ("attn_output", "attn.c_proj"),
        ("ffn_up", "mlp.c_fc"),
        ("ffn_down", "mlp.c_proj"),
    ];
    (0..settings.layers).try_for_each(|layer| {
        tensors.in_block(layer, format!("h.{layer}."), |tensors| {
            projections.iter().try_for_each(|(module, _)| by_inputs(tensors, module))?;
            tensors.rename("", &projections);
            tensors.rename("", &[("attn_norm", "ln_1"), ("ffn_norm", "ln_2")]);
            Ok(())
        })
    })
}

pub(super) fn gpt_oss(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let heads = transformer(settings, tensors, "gpt_oss")?;
    count_experts(settings, "num_local_experts")?;
    let width = settings.copy_size("intermediate_size", EXPERT_WIDTH)?;
    windows(settings, 2)?;
    // The model's own way, which files could not state at first.
    if let Some(rope) = settings.config.get_mut("rope_parameters").and_then(Value::as_object_mut) {
        rope.entry("truncate").or_insert(false.into());
    }
    tensors.in_layers(settings.layers, |tensors, _| {
        heads.separate(tensors)?;
        tensors.rename("", NORMS_AS_NAMED);
        tensors.rename("self_attn.", ATTENTION);
        tensors.rename_one("attn_sinks.weight", "self_attn.sinks");
        tensors.rename("mlp.", &[("ffn_gate_inp", "router")]);
        tensors.split("ffn_gate_up_exps", [("ffn_gate_exps", width), ("ffn_up_exps", width)])?;
        // Gate and up alternate.
        tensors.join(&["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", width)?;
        for (from, to) in [("ffn_gate_up_exps", "gate_up_proj"), ("ffn_down_exps", "down_proj")] {
            by_inputs(tensors, from)?;
            tensors.rename_one(&format!("{from}.weight"), &format!("mlp.experts.{to}"));
            tensors.rename_one(&format!("{from}.bias"), &format!("mlp.experts.{to}_bias"));
        }
        Ok(())
    })
}

/// Gives a module's weight a row for each input again.
fn by_inputs(tensors: &mut Renaming, module: &str) -> Result<()> {
    tensors.change(&format!("{module}.weight"), |weight| Ok(weight.transposed()))
}
