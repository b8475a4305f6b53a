//! Appends nodes to a graph and works out their shapes.

use std::ops::Range;

use crate::graph::{EXPERT_INPUT, EXPERT_OUTPUT, Graph, Node, Output};
use crate::ops::{
    Binary, Concat, Head, Input, LayerNorm, Linear, Map, Op, Operand, Reshape, RmsNorm, Unary, Zip,
};
use crate::param::{Bank, Param, Role, Transform};
use crate::value::{BankId, Shape, ValueId};

/// A linear layer as stored, or some of its outputs.
#[derive(Clone)]
pub struct Projection {
    /// `outputs × inputs`.
    pub weight: Param,
    /// A term for each output.
    pub bias: Option<Param>,
}

impl Projection {
    /// `{name}.weight`, and `{name}.bias` if `biased`.
    pub fn new(name: &str, outputs: usize, inputs: usize, biased: bool) -> Self {
        Self {
            weight: Param::matrix(format!("{name}.weight"), outputs, inputs),
            bias: biased.then(|| Param::vector(format!("{name}.bias"), outputs)),
        }
    }

    /// The same, where the weight is stored as `inputs × outputs`.
    pub fn transposed(name: &str, outputs: usize, inputs: usize, biased: bool) -> Self {
        let weight = Param::matrix(format!("{name}.weight"), inputs, outputs).transposed();
        Self { weight, ..Self::new(name, outputs, inputs, biased) }
    }

    /// Its even outputs, or with `first` 1 its odd ones. Each head must have an even number.
    pub fn every_other(&self, first: usize) -> Self {
        Self {
            weight: self.weight.every_other_row(first),
            bias: self.bias.as_ref().map(|bias| bias.every_other_col(first)),
        }
    }

    /// Some of its outputs.
    pub fn slice(&self, outputs: Range<usize>) -> Self {
        Self {
            weight: self.weight.slice_rows(outputs.clone()),
            bias: self.bias.as_ref().map(|bias| bias.slice_cols(outputs)),
        }
    }

    /// The same `outputs` of each head.
    pub fn slice_heads(&self, heads: usize, outputs: Range<usize>) -> Self {
        let by_head =
            |bias: &Param| Param::leading(&bias.tensor, &bias.stored_shape, heads, bias.cols / heads);
        Self {
            weight: self.weight.slice_heads(heads, outputs.clone()),
            bias: self.bias.as_ref().map(|bias| by_head(bias).slice_cols(outputs)),
        }
    }
}

/// A kind of norm with a weight.
#[derive(Clone, Copy)]
pub struct Norm {
    /// Added to the mean square.
    pub epsilon: f32,
    /// What is done to the stored weight.
    pub transform: Transform,
    /// Whether it is a layer norm, which also has a bias, and not an RMS norm.
    pub is_centred: bool,
}

impl Norm {
    /// Multiplies by `w`.
    pub fn plain(epsilon: f32) -> Self {
        Self { epsilon, transform: Transform::Plain, is_centred: false }
    }

    /// Multiplies by `1 + w`.
    pub fn one_plus(epsilon: f32) -> Self {
        Self { transform: Transform::OnePlus, ..Self::plain(epsilon) }
    }

    /// Takes the mean away first, multiplies by `w` and adds a bias.
    pub fn centred(epsilon: f32) -> Self {
        Self { is_centred: true, ..Self::plain(epsilon) }
    }
}

/// The graph under construction. New nodes and banks take the current layer and label.
#[derive(Default)]
pub struct Builder {
    nodes: Vec<Node>,
    /// The matrices so far.
    pub banks: Vec<Bank>,
    /// The layer that new nodes and banks belong to.
    pub layer: Option<usize>,
    label: &'static str,
}

impl Builder {
    /// Starts a graph whose banks follow those of an earlier one.
    pub fn after(banks: Vec<Bank>) -> Self {
        Self { banks, ..Self::default() }
    }

    /// Sets the label of new nodes.
    pub fn label(&mut self, label: &'static str) -> &mut Self {
        self.label = label;
        self
    }

    /// The shape of a value.
    pub fn shape(&self, x: ValueId) -> Shape {
        self.nodes[x.0].shape
    }

    /// Appends an operator.
    pub fn push(&mut self, op: impl Into<Op>, shape: Shape) -> ValueId {
        let op = op.into();
        self.nodes.push(Node { axis: op.axis(), op, shape, layer: self.layer, label: self.label.into() });
        ValueId(self.nodes.len() - 1)
    }

    /// Appends an operator whose result is shaped as `like`.
    pub fn push_like(&mut self, op: impl Into<Op>, like: ValueId) -> ValueId {
        self.push(op, self.shape(like))
    }

    /// Adds matrices of one shape.
    pub fn bank(&mut self, matrices: Vec<Param>, role: Role) -> BankId {
        self.banks.push(Bank { matrices, role, layer: self.layer });
        BankId(self.banks.len() - 1)
    }

    /// Takes the nodes as a graph with these outputs, and leaves the banks.
    pub fn finish(&mut self, outputs: &[(&str, ValueId)]) -> Graph {
        let outputs = outputs.iter().map(|&(name, value)| Output { name: name.to_owned(), value }).collect();
        Graph { nodes: std::mem::take(&mut self.nodes), outputs }
    }

    /// An input of the graph.
    pub fn input(&mut self, name: &str, shape: Shape) -> ValueId {
        self.push(Input { name: name.to_owned() }, shape)
    }

    /// The logits of `x`. They lie outside the layers, as does whatever is added later.
    pub fn head(&mut self, x: ValueId, matrix: Param, role: Role, soft_cap: Option<f32>) -> ValueId {
        self.layer = None;
        let shape = Shape::flat(matrix.rows);
        let weights = self.bank(vec![matrix], role);
        self.label("head").push(Head { x, weights, soft_cap }, shape)
    }

    /// The subgraph of an expert. `body` takes its input, which is shaped as `x`, and gives its output.
    pub fn expert(&mut self, x: ValueId, body: impl FnOnce(&mut Self, ValueId) -> ValueId) -> Graph {
        let shape = self.shape(x);
        let outer = std::mem::take(&mut self.nodes);
        let input = self.input(EXPERT_INPUT, shape);
        let output = body(self, input);
        let expert = self.finish(&[(EXPERT_OUTPUT, output)]);
        self.nodes = outer;
        expert
    }

    /// Each head of `x` times a matrix of its own. Within an expert, `x` times that expert's matrix.
    pub fn linear(&mut self, x: ValueId, matrices: Vec<Param>, role: Role) -> ValueId {
        let shape = Shape { width: matrices[0].rows, ..self.shape(x) };
        let weights = self.bank(matrices, role);
        self.push(Linear { x, weights }, shape)
    }

    /// `x` times a projection, plus its bias.
    pub fn project(&mut self, x: ValueId, projection: Projection, role: Role) -> ValueId {
        let product = self.linear(x, vec![projection.weight], role);
        self.add_bias(product, projection.bias)
    }

    /// A whole stored linear layer, applied to all heads of `x` together.
    pub fn dense(&mut self, x: ValueId, name: &str, outputs: usize, biased: bool, role: Role) -> ValueId {
        let x = self.flatten(x);
        self.project(x, Projection::new(name, outputs, self.shape(x).width, biased), role)
    }

    /// `x`, plus the bias if there is one.
    pub fn add_bias(&mut self, x: ValueId, bias: Option<Param>) -> ValueId {
        bias.map_or(x, |bias| self.add(x, bias))
    }

    /// The same elements as `heads` equal heads.
    pub fn split(&mut self, x: ValueId, heads: usize) -> ValueId {
        let shape = Shape { heads, width: self.shape(x).elements() / heads };
        if shape == self.shape(x) { x } else { self.push(Reshape { x }, shape) }
    }

    /// The same elements, as one head.
    pub fn flatten(&mut self, x: ValueId) -> ValueId {
        self.split(x, 1)
    }

    /// Each head of `a`, then that of `b`.
    pub fn concat(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let shape = Shape { heads: self.shape(a).heads, width: self.shape(a).width + self.shape(b).width };
        self.push(Concat { first: a, second: b }, shape)
    }

    /// A function of each element.
    pub fn unary(&mut self, function: Unary, x: ValueId) -> ValueId {
        self.push_like(Map { function, x }, x)
    }

    /// A function of each pair of elements.
    pub fn binary(&mut self, function: Binary, x: ValueId, y: impl Into<Operand>) -> ValueId {
        self.push_like(Zip { function, x, y: y.into() }, x)
    }

    /// `x + y`
    pub fn add(&mut self, x: ValueId, y: impl Into<Operand>) -> ValueId {
        self.binary(Binary::Add, x, y)
    }

    /// `x × y`
    pub fn mul(&mut self, x: ValueId, y: impl Into<Operand>) -> ValueId {
        self.binary(Binary::Mul, x, y)
    }

    /// `x × factor`, without a node if the factor is 1.
    pub fn scale(&mut self, x: ValueId, factor: f32) -> ValueId {
        if factor == 1.0 { x } else { self.mul(x, factor) }
    }

    /// Each head's RMS norm, without a weight.
    pub fn normalise(&mut self, x: ValueId, epsilon: f32) -> ValueId {
        self.push_like(RmsNorm { x, epsilon }, x)
    }

    /// Each head's norm, with the tensors under `name`.
    pub fn norm(&mut self, x: ValueId, name: &str, norm: Norm) -> ValueId {
        let Norm { epsilon, transform, is_centred } = norm;
        let width = self.shape(x).width;
        let x =
            if is_centred { self.push_like(LayerNorm { x, epsilon }, x) } else { self.normalise(x, epsilon) };
        let x = self.mul(x, Param::vector(format!("{name}.weight"), width).transformed(transform));
        self.add_bias(x, is_centred.then(|| Param::vector(format!("{name}.bias"), width)))
    }
}
