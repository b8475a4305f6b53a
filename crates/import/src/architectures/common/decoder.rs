//! A stack whose layers each have grouped-query attention and then a feed-forward block.

use millstream_graph::{Builder, Model, Rope, ValueId};

use super::{Description, FeedForward, Stack, sliding_layers};
use crate::architectures::Inputs;
use crate::blocks::{Biases, HeadLayout, Moe, Positioning, SelfAttention};
use crate::config::{Fields, RopeSpec};
use crate::error::Result;
use crate::limits;

/// It starts as Llama without biases. An architecture then changes the fields in which it differs.
pub(crate) struct Decoder<'a> {
    source: &'a Inputs<'a>,
    pub stack: Stack,
    pub attention: SelfAttention,
    /// What is known of the rotation, for an architecture that reads it in its own way.
    pub rope: RopeSpec,
    /// For each layer.
    pub positionings: Vec<Positioning>,
    pub feed_forward: FeedForward,
}

impl<'a> Decoder<'a> {
    /// With one rotation for all layers.
    pub fn read(source: &'a Inputs, description: &Description) -> Result<Self> {
        let mut decoder = Self::unrotated(source, description)?;
        decoder.rotate(&decoder.rope.read(&source.config)?, |_| true);
        Ok(decoder)
    }

    pub fn unrotated(source: &'a Inputs, description: &Description) -> Result<Self> {
        let config = &source.config;
        let stack = Stack::read(source, description)?;
        let queries = config.size("num_attention_heads", description.heads, limits::HEADS)?;
        let keys = description.key_heads.unwrap_or(queries);
        let width = description.head_width.unwrap_or(stack.hidden / queries);
        let heads = HeadLayout { queries, keys, width }.read(config)?;
        let rope = RopeSpec::new(heads.width, stack.positions(), description.theta);
        Ok(Self {
            source,
            stack,
            attention: SelfAttention::new(heads),
            rope: RopeSpec { partial: description.rotated, ..rope },
            positionings: vec![Positioning::default(); stack.layers],
            feed_forward: FeedForward::read(config, description)?,
        })
    }

    fn config(&self) -> &'a Fields<'a> {
        &self.source.config
    }

    /// Gives all four projections of attention a bias, if `attention_bias` or its default says so.
    pub fn read_attention_bias(&mut self, default: bool) -> Result<()> {
        self.attention.biases = Biases::all(self.config().flag("attention_bias", default)?);
        Ok(())
    }

    /// Gives the layers with these indices a rotation.
    pub fn rotate(&mut self, rope: &Rope, is_rotated: impl Fn(usize) -> bool) {
        for (_, positioning) in
            self.positionings.iter_mut().enumerate().filter(|(index, _)| is_rotated(*index))
        {
            positioning.rope = Some(rope.clone());
        }
    }

    /// Gives the window to the [sliding layers](sliding_layers), and says which they are.
    pub fn slide(&mut self, window: Option<usize>, usual: impl Fn(usize) -> bool) -> Result<Vec<bool>> {
        let is_sliding = sliding_layers(self.config(), self.stack.layers, window, usual)?;
        let window = self.stack.effective_window(window);
        for (positioning, &is_sliding) in self.positionings.iter_mut().zip(&is_sliding) {
            positioning.window = window.filter(|_| is_sliding);
        }
        Ok(is_sliding)
    }

    /// Gives every layer the window, whatever `layer_types` says.
    pub fn slide_all(&mut self, window: Option<usize>) {
        let window = self.stack.effective_window(window);
        self.positionings.iter_mut().for_each(|positioning| positioning.window = window);
    }

    /// Gives full and sliding layers a rotation of their own. `thetas` are their older fields, with the defaults.
    pub fn rotate_by_kind(
        &mut self,
        is_sliding: &[bool],
        thetas: [(Option<&'static str>, f64); 2],
    ) -> Result<()> {
        let by_kind = self.config().section("rope_parameters")?;
        for (kind, theta) in [false, true].into_iter().zip(thetas) {
            let rope = RopeSpec { theta, ..self.rope }.read_kind(self.config(), &by_kind, kind)?;
            self.rotate(&rope, |index| is_sliding[index] == kind);
        }
        Ok(())
    }

    /// Gives the layers with these indices experts in place of the MLP.
    pub fn route(&mut self, moe: Moe, is_sparse: impl Fn(usize) -> bool) {
        self.feed_forward.moe = Some((moe, (0..self.stack.layers).map(is_sparse).collect()));
    }

    /// The attention of the layer with this index and name.
    pub fn attend(&self, b: &mut Builder, x: ValueId, index: usize, layer: &str) -> ValueId {
        self.attention.build(b, x, &format!("{layer}.self_attn"), &self.positionings[index])
    }

    pub fn build(&self) -> Model {
        self.build_with(|b, x, index, layer| self.attend(b, x, index, layer))
    }

    /// With a `mixer` in place of [`Self::attend`].
    pub fn build_with(&self, mixer: impl Fn(&mut Builder, ValueId, usize, &str) -> ValueId) -> Model {
        self.stack.build_transformer(self.source, &self.feed_forward, mixer)
    }
}
