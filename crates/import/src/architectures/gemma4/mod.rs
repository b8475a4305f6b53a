//! Gemma 4's text model. Beyond Gemma 3, each layer may have an embedding of its own, experts beside its MLP, and an
//! earlier layer's keys and values.

mod attention;

use std::f32::consts::FRAC_1_SQRT_2;

use millstream_graph::{Builder, Lookup, Model, Norm, Param, Projection, Role, Shape, Unary, ValueId};

use self::attention::Attentions;
use super::common::{Decoder, Description, Names, Norms, Stack};
use super::gemma::{GEMMA2, root};
use super::{Architecture, Inputs};
use crate::blocks::{ExpertLayout, Mlp, Moe, RoutedExperts, Router, Scoring, inverse_root};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

pub(super) const ARCHITECTURE: Architecture = Architecture {
    wrapper: Some("gemma4"),
    unsupported: &["rope_scaling"],
    has_layer_configs: true,
    // Published checkpoints have these in the layers that read another's cache, too.
    spare: &["k_proj.weight", "k_proj.bias", "v_proj.weight", "v_proj.bias", "k_norm.weight"],
    ..Architecture::new("gemma4_text", build)
};

const GEMMA4: Description =
    Description { norm: Norm::plain, vocabulary: 262_144, layers: 30, context: Some(131_072), ..GEMMA2 };

fn build(source: &Inputs) -> Result<Model> {
    let config = &source.config;
    config.only("use_bidirectional_attention", "vision")?;
    let names = Names {
        root: if source.wrapper.is_some() { "model.language_model" } else { "model" },
        ..Names::GEMMA
    };
    let mut decoder = Decoder::unrotated(source, &Description { names, ..GEMMA4 })?;
    decoder.read_attention_bias(false)?;
    let stack = Stack {
        embedding_scale: root(decoder.stack.hidden),
        soft_cap: config.cap("final_logit_softcapping", None)?,
        ..decoder.stack
    };
    let mut attentions = Attentions::read(config, &decoder)?;
    let narrow = decoder.feed_forward.mlp;
    let widening = if config.flag("use_double_wide_mlp", false)? { 2 } else { 1 };
    config.limit_product(
        &[("intermediate_size", narrow.width), ("use_double_wide_mlp", widening)],
        limits::WIDTH,
    )?;
    let wide = Mlp { width: widening * narrow.width, ..narrow };
    let moe = read_experts(config, stack.layers, narrow)?;
    let own_embeddings = LayerEmbeddings::read(config, &stack)?;

    let (mut b, embedding) = stack.start();
    let x = stack.pass_layers(&mut b, embedding, |b, x, index, layer| {
        let mlp = if attentions.reads_earlier_cache(index) { wide } else { narrow };
        let attended =
            stack.residual(b, x, layer, names.mixer_norms, |b, x| attentions.build(b, x, index, layer));
        let mut x = stack.residual(b, attended, layer, names.feed_forward_norms, |b, x| {
            let dense = mlp.build(b, x, &format!("{layer}.mlp"));
            let Some(moe) = moe else { return dense };
            let dense = stack.norm_in(b, dense, layer, "post_feedforward_layernorm_1");
            let routed = experts(source, &stack, moe, b, attended, layer);
            b.add(dense, routed)
        });
        if let Some(own) = &own_embeddings {
            let norms = Norms::after("post_per_layer_input_norm");
            x = stack.residual(b, x, layer, norms, |b, x| own.build(&stack, b, x, embedding, index, layer));
        }
        b.mul(x, Param::vector(format!("{layer}.layer_scalar"), 1).repeated(stack.hidden))
    });
    Ok(stack.conclude(source, b, x))
}

fn read_experts(config: &Fields, layers: usize, mlp: Mlp) -> Result<Option<Moe>> {
    if !config.flag("enable_moe_block", false)? {
        return Ok(None);
    }
    let keys @ [experts, count, width] = ["num_experts", "top_k_experts", "moe_intermediate_size"];
    if let Some(key) = keys.into_iter().find(|key| config.get(key).is_none()) {
        return Err(config.must_be(key, "given, since `enable_moe_block` is on"));
    }
    let router = Router::read(config, layers, (experts, 1), (count, 1), Scoring::Softmax)?;
    let expert = Mlp { width: config.size(width, 1, limits::WIDTH)?, ..mlp };
    Ok(Some(Moe::new(
        Router { leaf: "router.proj", ..router },
        RoutedExperts::like(expert, ExpertLayout::FUSED),
    )))
}

/// The router and the experts each norm the stream `x` in their own way.
fn experts(source: &Inputs, stack: &Stack, moe: Moe, b: &mut Builder, x: ValueId, layer: &str) -> ValueId {
    let input = b.label("moe.route").normalise(x, stack.norm.epsilon);
    let input = b.mul(input, Param::vector(format!("{layer}.router.scale"), stack.hidden));
    let input = b.scale(input, inverse_root(stack.hidden as f64));
    let mut route = moe.router.build(b, input, layer);
    route.gains = Some(Param::vector(format!("{layer}.router.per_expert_scale"), moe.router.experts));
    let norms = Norms::around("pre_feedforward_layernorm_2", "post_feedforward_layernorm_2");
    stack.branch(b, x, layer, norms, |b, x| moe.experts.build(source, b, x, route, layer))
}

/// Each layer's own embedding of the token, which the stream gates and takes in.
struct LayerEmbeddings {
    width: usize,
    /// Has `width` columns for each layer.
    table: Param,
    activation: Unary,
}

impl LayerEmbeddings {
    fn read(config: &Fields, stack: &Stack) -> Result<Option<Self>> {
        const WIDTH: &str = "hidden_size_per_layer_input";
        const ROWS: &str = "vocab_size_per_layer_input";
        let width = config.integer(WIDTH, 0..=limits::WIDTH)?.unwrap_or(256);
        if width == 0 || config.is_null(WIDTH) {
            return Ok(None);
        }
        config.limit_product(&[("num_hidden_layers", stack.layers), (WIDTH, width)], limits::WIDTH)?;
        let rows = config.size(ROWS, GEMMA4.vocabulary, limits::VOCABULARY)?;
        if rows < stack.vocabulary {
            return Err(config.must_be(ROWS, format!("at least `vocab_size`, which is {}", stack.vocabulary)));
        }
        let table = Param::matrix(stack.name("embed_tokens_per_layer.weight"), rows, stack.layers * width);
        let activation = config.activation(GEMMA4.keys.activation, GEMMA4.activation)?;
        Ok(Some(Self { width, table: table.slice_rows(0..stack.vocabulary), activation }))
    }

    fn build(
        &self,
        stack: &Stack,
        b: &mut Builder,
        x: ValueId,
        embedding: ValueId,
        index: usize,
        layer: &str,
    ) -> ValueId {
        let Self { width, .. } = *self;
        let own = index * width..(index + 1) * width;
        let all =
            Projection::new(&stack.name("per_layer_model_projection"), self.table.cols, stack.hidden, false);
        let projected = b.label("layer_input").project(embedding, all.slice(own.clone()), Role::Mlp);
        let projected = b.scale(projected, inverse_root(stack.hidden as f64));
        let projected = b.norm(projected, &stack.name("per_layer_projection_norm"), stack.norm);
        let row = b.push(Lookup { table: self.table.slice_cols(own) }, Shape::flat(width));
        let row = b.scale(row, root(width));
        let input = b.add(row, projected);
        let input = b.scale(input, FRAC_1_SQRT_2);

        let gate = b.dense(x, &format!("{layer}.per_layer_input_gate"), width, false, Role::Mlp);
        let gate = b.unary(self.activation, gate);
        let gated = b.mul(gate, input);
        b.dense(gated, &format!("{layer}.per_layer_projection"), stack.hidden, false, Role::Mlp)
    }
}
