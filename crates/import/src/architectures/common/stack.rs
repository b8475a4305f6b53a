//! What all architectures share: an embedding, a stack of layers, a norm and a head.

use millstream_graph::{
    Builder, EMBEDDING, Graph, HIDDEN, LOGITS, Model, Norm, Output, Param, Role, Shape, ValueId,
};
use millstream_io::note;

use super::{Description, FeedForward, Names, Norms};
use crate::architectures::Inputs;
use crate::error::Result;
use crate::limits;

/// The output head's tensor, without prefixes.
pub(crate) const HEAD: &str = "lm_head.weight";

#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub names: Names,
    pub vocabulary: usize,
    pub hidden: usize,
    pub layers: usize,
    pub context: Option<usize>,
    pub tied: bool,
    pub norm: Norm,
    /// Factors of the embedding, of each branch before it joins the stream, and of the logits.
    pub embedding_scale: f32,
    pub residual_scale: f32,
    pub logit_scale: f32,
    pub soft_cap: Option<f32>,
}

/// The tensors of a multi-token prediction head, outside its blocks.
pub(crate) struct DraftNames<'a> {
    pub token_norm: &'a str,
    pub state_norm: &'a str,
    /// Takes both, the token first, to the hidden size.
    pub projection: &'a str,
    pub final_norm: &'a str,
}

impl Stack {
    /// Reads the sizes that every architecture has.
    pub fn read(source: &Inputs, description: &Description) -> Result<Self> {
        let config = &source.config;
        let keys = description.keys;
        let context = description.context.map(|default| config.size(keys.context, default, limits::CONTEXT));
        Ok(Self {
            names: description.names,
            vocabulary: config.size("vocab_size", description.vocabulary, limits::VOCABULARY)?,
            hidden: config.size("hidden_size", description.hidden, limits::WIDTH)?,
            layers: config.size("num_hidden_layers", description.layers, limits::LAYERS)?,
            context: context.transpose()?,
            tied: is_tied(source, description)?,
            norm: (description.norm)(config.epsilon(keys.epsilon, description.epsilon)?),
            embedding_scale: 1.0,
            residual_scale: 1.0,
            logit_scale: 1.0,
            soft_cap: None,
        })
    }

    /// The most positions that the model can be given.
    pub fn positions(&self) -> usize {
        self.context.unwrap_or(limits::CONTEXT)
    }

    /// A window that covers the whole context is no window.
    pub fn effective_window(&self, window: Option<usize>) -> Option<usize> {
        window.filter(|&window| window < self.positions())
    }

    /// The name of something beside the layers.
    pub fn name(&self, leaf: &str) -> String {
        format!("{}.{leaf}", self.names.root)
    }

    /// The norm with this name in a layer.
    pub fn norm_in(&self, b: &mut Builder, x: ValueId, layer: &str, leaf: &str) -> ValueId {
        b.label("norm").norm(x, &format!("{layer}.{leaf}"), self.norm)
    }

    /// A block between its norms: what it adds to the stream `x`.
    pub fn branch(
        &self,
        b: &mut Builder,
        x: ValueId,
        layer: &str,
        norms: Norms,
        block: impl FnOnce(&mut Builder, ValueId) -> ValueId,
    ) -> ValueId {
        let input = norms.before.map_or(x, |leaf| self.norm_in(b, x, layer, leaf));
        let output = block(b, input);
        let output = norms.after.map_or(output, |leaf| self.norm_in(b, output, layer, leaf));
        b.label("residual").scale(output, self.residual_scale)
    }

    /// The stream plus such a branch.
    pub fn residual(
        &self,
        b: &mut Builder,
        x: ValueId,
        layer: &str,
        norms: Norms,
        block: impl FnOnce(&mut Builder, ValueId) -> ValueId,
    ) -> ValueId {
        let branch = self.branch(b, x, layer, norms, block);
        b.add(x, branch)
    }

    /// The usual layer: a mixer and then a feed-forward block, each added to the stream.
    pub fn transformer_layer(
        &self,
        b: &mut Builder,
        x: ValueId,
        layer: &str,
        mixer: impl FnOnce(&mut Builder, ValueId) -> ValueId,
        feed_forward: impl FnOnce(&mut Builder, ValueId) -> ValueId,
    ) -> ValueId {
        let x = self.residual(b, x, layer, self.names.mixer_norms, mixer);
        self.residual(b, x, layer, self.names.feed_forward_norms, feed_forward)
    }

    /// A model of such layers. `mixer` takes its input, the layer's index and the layer's name.
    pub fn build_transformer(
        &self,
        source: &Inputs,
        feed_forward: &FeedForward,
        mixer: impl Fn(&mut Builder, ValueId, usize, &str) -> ValueId,
    ) -> Model {
        self.build(source, |b, x, index, layer| {
            let feed_forward = |b: &mut Builder, x| feed_forward.build(source, b, x, index, layer);
            self.transformer_layer(b, x, layer, |b, x| mixer(b, x, index, layer), feed_forward)
        })
    }

    /// A model of any layers. `layer` takes the stream, the layer's index and its name, and returns the stream.
    pub fn build(
        &self,
        source: &Inputs,
        layer: impl FnMut(&mut Builder, ValueId, usize, &str) -> ValueId,
    ) -> Model {
        let (mut b, x) = self.start();
        let x = self.pass_layers(&mut b, x, layer);
        self.conclude(source, b, x)
    }

    /// The first step of [`Self::build`], for a model that does more before or after its layers: the scaled embedding.
    pub fn start(&self) -> (Builder, ValueId) {
        let mut b = Builder::default();
        let x = b.label("embedding").input(EMBEDDING, Shape::flat(self.hidden));
        let x = b.scale(x, self.embedding_scale);
        (b, x)
    }

    /// The second.
    pub fn pass_layers(
        &self,
        b: &mut Builder,
        mut x: ValueId,
        mut layer: impl FnMut(&mut Builder, ValueId, usize, &str) -> ValueId,
    ) -> ValueId {
        for index in 0..self.layers {
            b.layer = Some(index);
            x = layer(b, x, index, &format!("{}.{index}", self.name(self.names.layers)));
        }
        b.layer = None;
        x
    }

    /// The last.
    pub fn conclude(&self, source: &Inputs, mut b: Builder, x: ValueId) -> Model {
        let main = self.finish(source, &mut b, x, &self.name(self.names.final_norm), Role::Head);
        Model {
            architecture: source.model_type.to_owned(),
            max_context: self.context,
            embedding: self.embedding(source),
            banks: b.banks,
            main,
            draft: None,
        }
    }

    /// Adds a multi-token prediction head with these `blocks`. It counts as one more layer, after the last.
    pub fn add_draft(
        &self,
        source: &Inputs,
        model: &mut Model,
        names: DraftNames,
        blocks: impl FnOnce(&mut Builder, ValueId) -> ValueId,
    ) {
        let state = model.main.head().map(|head| Output { name: HIDDEN.to_owned(), value: head.x });
        model.main.outputs.extend(state);
        let mut b = Builder::after(std::mem::take(&mut model.banks));
        let token = b.label("embedding").input(EMBEDDING, Shape::flat(self.hidden));
        let state = b.input(HIDDEN, Shape::flat(self.hidden));
        b.layer = Some(self.layers);
        let token = b.label("norm").norm(token, names.token_norm, self.norm);
        let state = b.norm(state, names.state_norm, self.norm);
        let both = b.label("draft.in").concat(token, state);
        let x = b.dense(both, names.projection, self.hidden, false, Role::Mlp);
        let x = blocks(&mut b, x);
        model.draft = Some(self.finish(source, &mut b, x, names.final_norm, Role::DraftHead));
        model.banks = b.banks;
    }

    /// Ends a graph with a norm and a head. The head is linear, so its far narrower input takes the logits' scale.
    fn finish(&self, source: &Inputs, b: &mut Builder, x: ValueId, norm_name: &str, role: Role) -> Graph {
        b.layer = None;
        let input = b.label("norm").norm(x, norm_name, self.norm);
        let input = b.scale(input, self.logit_scale);
        let matrix = if self.tied { self.embedding(source) } else { self.stored_head() };
        let logits = b.head(input, matrix, role, self.soft_cap);
        b.finish(&[(LOGITS, logits)])
    }

    fn stored_head(&self) -> Param {
        Param::matrix(head_tensor(self.names), self.vocabulary, self.hidden)
    }

    fn embedding(&self, source: &Inputs) -> Param {
        let name = embedding_tensor(self.names);
        let head = self.stored_head();
        // Some writers keep the head's copy of a tied pair and drop the embedding's.
        if self.tied && !source.holds(&name, true) && source.holds(&head.tensor, false) {
            return head;
        }
        Param::matrix(name, self.vocabulary, self.hidden)
    }
}

fn embedding_tensor(names: Names) -> String {
    format!("{}.{}.weight", names.root, names.embedding)
}

fn head_tensor(names: Names) -> String {
    format!("{}.weight", names.head)
}

/// Whether the head is the embedding. As in transformers, a stored head of other values wins over the config.
fn is_tied(source: &Inputs, description: &Description) -> Result<bool> {
    let (names, key, default) = (description.names, description.keys.tied, description.tied);
    let inner = source.config.flag(key, default)?;
    let stated =
        source.wrapper.as_ref().map_or(Ok(inner), |wrapper| wrapper.switch(key, inner || default))?;
    let Some(checkpoint) = source.checkpoint else { return Ok(stated) };
    let head = head_tensor(names);
    if !checkpoint.holds(&head) {
        // Which of the two levels counts depends on the class that loads the model.
        return Ok(stated || inner);
    }
    if stated
        && checkpoint.holds(&embedding_tensor(names))
        && !checkpoint.are_equal(&head, &embedding_tensor(names))?
    {
        note(format_args!(
            "{}: `{head}` differs from the embedding, so both are read, though the config has `{key}`",
            checkpoint.folder().display()
        ));
        return Ok(false);
    }
    Ok(stated)
}
