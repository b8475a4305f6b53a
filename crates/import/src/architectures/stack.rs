//! What all architectures share: an embedding, a stack of layers, a norm and a head.

use millstream_graph::{Builder, EMBEDDING, Graph, LOGITS, Model, Norm, Param, Role, Shape, ValueId};
use millstream_io::note;

use super::Inputs;
use crate::error::Result;
use crate::limits;

/// The output head's tensor, without prefixes.
pub(crate) const HEAD: &str = "lm_head.weight";

/// The tensor names outside the layers.
#[derive(Clone, Copy)]
pub(super) struct Names {
    /// What the embedding, the layers and the final norm are under.
    pub root: &'static str,
    pub embedding: &'static str,
    pub final_norm: &'static str,
    pub head: &'static str,
}

impl Names {
    pub const TRANSFORMER: Self =
        Self { root: "model", embedding: "embed_tokens", final_norm: "norm", head: "lm_head" };
    pub const MAMBA: Self =
        Self { root: "backbone", embedding: "embeddings", final_norm: "norm_f", head: "lm_head" };

    fn embedding(self) -> String {
        format!("{}.{}.weight", self.root, self.embedding)
    }

    fn head(self) -> String {
        format!("{}.weight", self.head)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub names: Names,
    pub vocabulary: usize,
    pub hidden: usize,
    pub layers: usize,
    pub context: Option<usize>,
    pub tied: bool,
    pub norm: Norm,
    pub scales_embedding: bool,
    pub soft_cap: Option<f32>,
}

impl Stack {
    /// Reads the sizes that every architecture names alike, given the architecture's defaults for them.
    pub fn read(source: &Inputs, names: Names, norm: Norm, defaults: Defaults) -> Result<Self> {
        let config = &source.config;
        let context = defaults.context.map(|(key, default)| config.size(key, default, limits::CONTEXT));
        Ok(Self {
            names,
            vocabulary: config.size("vocab_size", defaults.vocabulary, limits::VOCABULARY)?,
            hidden: config.size("hidden_size", defaults.hidden, limits::WIDTH)?,
            layers: config.size("num_hidden_layers", defaults.layers, limits::LAYERS)?,
            context: context.transpose()?,
            tied: is_tied(source, names, defaults.tied)?,
            norm,
            scales_embedding: false,
            soft_cap: None,
        })
    }

    /// The most positions that the model can be given.
    pub fn positions(&self) -> usize {
        self.context.unwrap_or(limits::CONTEXT)
    }

    /// A window that covers the whole context is no window.
    pub fn effective_window(&self, window: usize) -> Option<usize> {
        (window < self.positions()).then_some(window)
    }

    /// The usual layer: a mixer and then a feed-forward block, each normed first and added to the stream.
    pub fn transformer_layer(
        &self,
        b: &mut Builder,
        x: ValueId,
        name: &str,
        mixer: impl FnOnce(&mut Builder, ValueId) -> ValueId,
        feed_forward: impl FnOnce(&mut Builder, ValueId) -> ValueId,
    ) -> ValueId {
        let x = b.residual(x, &format!("{name}.input_layernorm"), self.norm, mixer);
        b.residual(x, &format!("{name}.post_attention_layernorm"), self.norm, feed_forward)
    }

    /// Builds the model. `layer` takes the stream, the layer's index and its name, and returns the stream.
    pub fn build(
        &self,
        source: &Inputs,
        layer: impl Fn(&mut Builder, ValueId, usize, &str) -> ValueId,
    ) -> Model {
        let mut b = Builder::default();
        let mut x = b.label("embedding").input(EMBEDDING, Shape::flat(self.hidden));
        if self.scales_embedding {
            x = b.mul(x, (self.hidden as f64).sqrt() as f32);
        }
        for index in 0..self.layers {
            b.layer = Some(index);
            x = layer(&mut b, x, index, &format!("{}.layers.{index}", self.names.root));
        }
        let final_norm = format!("{}.{}", self.names.root, self.names.final_norm);
        let main = self.finish(source, &mut b, x, &final_norm, Role::Head);
        Model {
            architecture: source.model_type.to_owned(),
            max_context: self.context,
            embedding: self.embedding(source),
            banks: b.banks,
            main,
            draft: None,
        }
    }

    /// Ends a graph with a norm and a head.
    pub fn finish(&self, source: &Inputs, b: &mut Builder, x: ValueId, norm_name: &str, role: Role) -> Graph {
        b.layer = None;
        let input = b.label("norm").norm(x, norm_name, self.norm);
        let matrix = if self.tied { self.embedding(source) } else { self.stored_head() };
        let logits = b.head(input, matrix, role, self.soft_cap);
        b.finish(&[(LOGITS, logits)])
    }

    fn stored_head(&self) -> Param {
        Param::matrix(self.names.head(), self.vocabulary, self.hidden)
    }

    fn embedding(&self, source: &Inputs) -> Param {
        let name = self.names.embedding();
        let head = self.stored_head();
        // Some writers keep the head's copy of a tied pair and drop the embedding's.
        if self.tied && !source.holds(&name, true) && source.holds(&head.tensor, false) {
            return head;
        }
        Param::matrix(name, self.vocabulary, self.hidden)
    }
}

/// Whether the head is the embedding. As in transformers, a stored head of other values wins over the config.
fn is_tied(source: &Inputs, names: Names, default: bool) -> Result<bool> {
    const KEY: &str = "tie_word_embeddings";
    let inner = source.config.flag(KEY, default)?;
    let stated =
        source.wrapper.as_ref().map_or(Ok(inner), |wrapper| wrapper.switch(KEY, inner || default))?;
    let Some(checkpoint) = source.checkpoint else { return Ok(stated) };
    let head = names.head();
    if !checkpoint.holds(&head) {
        // Which of the two levels counts depends on the class that loads the model.
        return Ok(stated || inner);
    }
    if stated && checkpoint.holds(&names.embedding()) && !checkpoint.are_equal(&head, &names.embedding())? {
        note(format_args!(
            "{}: `{head}` differs from the embedding, so both are read, though the config has `{KEY}`",
            checkpoint.folder().display()
        ));
        return Ok(false);
    }
    Ok(stated)
}

/// What transformers takes for omitted fields.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub vocabulary: usize,
    pub hidden: usize,
    pub layers: usize,
    /// The field that limits the context, and its default.
    pub context: Option<(&'static str, usize)>,
    pub tied: bool,
}

/// The usual field for the context limit.
pub(super) const CONTEXT: &str = "max_position_embeddings";

/// The entries of `layer_types` in an architecture with sliding windows, and whether each has one.
pub(super) const WINDOWED: &[(&str, bool)] = &[("full_attention", false), ("sliding_attention", true)];

/// The entries of `layer_types` in a hybrid, and whether each is recurrent.
pub(super) const RECURRENT: &[(&str, bool)] = &[("full_attention", false), ("linear_attention", true)];
