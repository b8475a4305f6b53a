//! The architecture-neutral graph: what a network computes for each token, with no weights in it.

use crate::param::{Bank, Param};

/// A whole language model, or a network of separate samples, each of which then stands for a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The config's `model_type`.
    pub architecture: String,
    /// The most positions that the model allows; `None` if nothing limits them.
    pub max_context: Option<usize>,
    /// The `vocabulary × hidden` table that the host looks rows up in. Without tokens, only its width counts.
    pub embedding: Param,
    /// Every matrix, indexed by [`BankId`].
    pub banks: Vec<Bank>,
    /// Predicts the next token.
    pub main: Graph,
    /// Predicts the token after next, from [`Op::Hidden`] at `t` and [`Op::Embedding`] of token `t + 1`.
    pub draft: Option<Graph>,
}

/// Operators in the order that they run, and the head that turns the last value into logits.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    /// Each node reads only earlier ones.
    pub nodes: Vec<Node>,
    /// The output projection.
    pub head: Head,
}

/// `logits = cap × tanh(weights × input ÷ cap)`, or the plain product without a cap.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// A flat value: the hidden state after the final norm.
    pub input: ValueId,
    /// `vocabulary × hidden`. A network that is no language model has none, and gives the input as it is.
    pub weights: Option<BankId>,
    /// The soft cap.
    pub soft_cap: Option<f32>,
}

/// The result of the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub usize);

/// An index into [`Model::banks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BankId(pub usize);

/// The shape of a value for one token. A value with one head is *flat*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Number of heads.
    pub heads: usize,
    /// Elements in each head.
    pub width: usize,
}

/// One operator and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// The shape of its result.
    pub shape: Shape,
    /// The layer that it belongs to, from 0.
    pub layer: Option<usize>,
    /// The name that profiles group it under, such as `attention.qkv` or `mlp.down`.
    pub label: &'static str,
}

/// The operators. Where one has fewer heads in one operand than in another, consecutive heads share.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The token's embedding row, as stored.
    Embedding,
    /// In a draft graph, the input of the main graph's head.
    Hidden,
    /// Head `h` of `x` times matrix `h` of the bank. Usually there is one of each.
    Linear {
        /// The input.
        x: ValueId,
        /// As many matrices as `x` has heads.
        weights: BankId,
    },
    /// The same elements in the node's shape.
    Reshape(ValueId),
    /// Consecutive elements: part of a flat value, or whole heads of another.
    Slice {
        /// The input.
        x: ValueId,
        /// The first element.
        first: usize,
    },
    /// Each head of the first value followed by the same head of the second.
    Concat(ValueId, ValueId),
    /// A function of each element.
    Unary(Unary, ValueId),
    /// A function of each pair of elements.
    Binary(Binary, ValueId, Operand),
    /// Each head divided by `sqrt(mean of its squares + epsilon)`.
    RmsNorm {
        /// The input.
        x: ValueId,
        /// Added to the mean.
        epsilon: f32,
    },
    /// Each head less its mean, divided by `sqrt(its variance + epsilon)`.
    LayerNorm {
        /// The input.
        x: ValueId,
        /// Added to the variance.
        epsilon: f32,
    },
    /// The softmax of each head.
    Softmax(ValueId),
    /// Rotary position embedding of each head.
    Rope(ValueId, Rope),
    /// Appends the value to a cache of all positions. Only [`Op::Attention`] may read the result.
    Cache {
        /// Keys or values.
        x: ValueId,
        /// How many positions a token sees, itself included; `None` for all.
        window: Option<usize>,
    },
    /// Causal attention.
    Attention(Attention),
    /// A causal depthwise convolution over tokens.
    Conv {
        /// A flat value.
        x: ValueId,
        /// `taps × channels`; the last row meets the current token.
        taps: Param,
    },
    /// A convolution over a feature map.
    Conv2d(Conv2d),
    /// The gated delta rule.
    DeltaRule(DeltaRule),
    /// A selective state-space recurrence.
    StateSpace(StateSpace),
    /// Flat: 1 for each expert that the token goes to, and 0 for the others.
    Choose(Choose),
    /// The weighted sum of the chosen experts' outputs.
    Experts(Experts),
}

/// Functions of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// `x × sigmoid(x)`
    Silu,
    /// GELU in its tanh form.
    GeluTanh,
    /// `max(x, 0)`
    Relu,
    /// `max(x, 0)²`
    ReluSquared,
    /// `1 ÷ (1 + exp(-x))`
    Sigmoid,
    /// `ln(1 + exp(x))`
    Softplus,
}

/// Functions of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// The sum.
    Add,
    /// The product.
    Mul,
    /// The greater.
    Max,
    /// The lesser.
    Min,
}

/// The second operand of [`Op::Binary`].
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A value of the same shape, or of the same heads and width 1.
    Value(ValueId),
    /// `rows × cols` elements in row order, as many as one head is wide. All heads share them.
    Param(Param),
    /// A constant.
    Scalar(f32),
}

/// Turns element `j` of each head with element `j + frequencies.len()`; later elements pass through.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// Radians per position. An angle is the f32 product of a position and one of these.
    pub frequencies: Vec<f32>,
    /// Multiplies every sine and cosine.
    pub amplitude: f32,
}

/// `softmax(cap(scale × queries · keys)) × values`, over the positions in the caches' window.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// As wide as the keys.
    pub queries: ValueId,
    /// An [`Op::Cache`].
    pub keys: ValueId,
    /// An [`Op::Cache`] with the keys' heads and window, or the keys themselves. The node's width says
    /// how many leading elements of each head are read.
    pub values: ValueId,
    /// Multiplies the scores.
    pub scale: f32,
    /// With a cap, a score `s` becomes `cap × tanh(s ÷ cap)`.
    pub soft_cap: Option<f32>,
}

/// Slides a window over a feature map whose pixels are heads, row by row, and whose channels are their elements.
/// Each pair is a height, then a width.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv2d {
    /// The feature map.
    pub x: ValueId,
    /// One matrix with a row for each output channel: the window's pixels in order, each with all its channels.
    pub weights: BankId,
    /// The feature map's pixels.
    pub size: [usize; 2],
    /// The window's pixels.
    pub window: [usize; 2],
    /// From one place of the window to the next.
    pub stride: [usize; 2],
    /// Zeros on each side of the feature map.
    pub padding: [usize; 2],
}

/// For each value head, with a state `S` of `value width × key width`:
/// `S ← S × exp(log_decay)`, then `S ← S + beta × (value − S·key) ⊗ key`, and the result is `S·query`.
#[derive(Clone, Debug, PartialEq)]
pub struct DeltaRule {
    /// Shaped as the keys.
    pub queries: ValueId,
    /// Key heads × key width.
    pub keys: ValueId,
    /// Shaped as the result.
    pub values: ValueId,
    /// Never positive. Flat with one element for each value head, or value heads × key width.
    pub log_decay: ValueId,
    /// Flat, one element for each value head.
    pub beta: ValueId,
}

/// For each head, with a state `S` of `head width × state size`:
/// `S ← S × exp(log_decay) + (step × x) ⊗ b`, and the result is `S·c`.
#[derive(Clone, Debug, PartialEq)]
pub struct StateSpace {
    /// Shaped as the result.
    pub x: ValueId,
    /// Groups × state size.
    pub b: ValueId,
    /// Groups × state size.
    pub c: ValueId,
    /// Never positive. Flat, one element for each head.
    pub log_decay: ValueId,
    /// Flat, one element for each head.
    pub step: ValueId,
}

/// Picks the experts with the highest scores. Ties go to the lower index.
#[derive(Clone, Debug, PartialEq)]
pub struct Choose {
    /// Flat, one element for each expert.
    pub scores: ValueId,
    /// How many experts a token goes to.
    pub count: usize,
    /// Limits the choice to the best groups of experts.
    pub groups: Option<Groups>,
}

/// Experts form equal runs. A run is ranked by the sum of its two best scores, and only kept runs are chosen from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Groups {
    /// Number of runs.
    pub total: usize,
    /// How many runs are kept.
    pub kept: usize,
}

/// Each expert is `down(activation(gate(x)) × up(x))`, or `down(activation(up(x)))` without a gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Experts {
    /// A flat value.
    pub x: ValueId,
    /// An [`Op::Choose`].
    pub chosen: ValueId,
    /// Flat, one element for each expert: the weight of its output if it is chosen.
    pub scores: ValueId,
    /// Whether the chosen scores are first divided by their sum.
    pub normalise: bool,
    /// Multiplies the weights.
    pub scale: f32,
    /// One matrix for each expert.
    pub gate: Option<BankId>,
    /// One matrix for each expert.
    pub up: BankId,
    /// One matrix for each expert.
    pub down: BankId,
    /// The nonlinearity.
    pub activation: Unary,
}

impl Shape {
    /// One head of `width` elements.
    pub const fn flat(width: usize) -> Self {
        Self { heads: 1, width }
    }

    /// Elements for one token.
    pub const fn elements(self) -> usize {
        self.heads * self.width
    }
}

impl Conv2d {
    /// The feature map's pixels with the padding.
    pub fn padded(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.padding[axis].saturating_mul(2).saturating_add(self.size[axis]))
    }

    /// The result's pixels: the places that the window can take. An axis with none has 0.
    pub fn places(&self) -> [usize; 2] {
        let along =
            |axis: usize| self.padded()[axis].checked_sub(self.window[axis])?.checked_div(self.stride[axis]);
        [0, 1].map(|axis| along(axis).map_or(0, |steps| steps.saturating_add(1)))
    }
}

impl Op {
    /// The values that the operator reads.
    pub fn inputs(&self) -> Vec<ValueId> {
        self.clone().inputs_mut().into_iter().map(|input| *input).collect()
    }

    /// The same, to be changed.
    pub fn inputs_mut(&mut self) -> Vec<&mut ValueId> {
        match self {
            Op::Embedding | Op::Hidden => vec![],
            Op::Linear { x, .. }
            | Op::Reshape(x)
            | Op::Slice { x, .. }
            | Op::Unary(_, x)
            | Op::Binary(_, x, Operand::Param(_) | Operand::Scalar(_))
            | Op::RmsNorm { x, .. }
            | Op::LayerNorm { x, .. }
            | Op::Softmax(x)
            | Op::Rope(x, _)
            | Op::Cache { x, .. }
            | Op::Conv { x, .. } => vec![x],
            Op::Concat(a, b) | Op::Binary(_, a, Operand::Value(b)) => vec![a, b],
            Op::Attention(op) => vec![&mut op.queries, &mut op.keys, &mut op.values],
            Op::DeltaRule(op) => {
                vec![&mut op.queries, &mut op.keys, &mut op.values, &mut op.log_decay, &mut op.beta]
            }
            Op::StateSpace(op) => vec![&mut op.x, &mut op.b, &mut op.c, &mut op.log_decay, &mut op.step],
            Op::Conv2d(op) => vec![&mut op.x],
            Op::Choose(op) => vec![&mut op.scores],
            Op::Experts(op) => vec![&mut op.x, &mut op.chosen, &mut op.scores],
        }
    }
}

impl std::ops::Index<ValueId> for Graph {
    type Output = Node;

    fn index(&self, id: ValueId) -> &Node {
        &self.nodes[id.0]
    }
}
