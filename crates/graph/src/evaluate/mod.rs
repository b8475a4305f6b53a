//! The graph's meaning, written out in f64. It is the oracle of tests, and calibration runs it with faster products.

mod convolution;
mod experts;
mod products;
mod sequence;

use millstream_io::check_cancelled;
use products::Plain;
pub use products::Products;

use crate::error::{Error, Result};
use crate::graph::{BankId, Binary, Graph, Model, Node, Op, Operand, Rope, Unary, ValueId};
use crate::{Param, Weights};

/// One row for each token, holding all heads in order.
pub type Rows = Vec<Vec<f64>>;

/// Everything that a model computes for a sequence.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// Row `t` sees the tokens up to `t`.
    pub main: Trace,
    /// Has one row fewer: row `t` sees the tokens up to `t + 1`, at position `t`.
    pub draft: Option<Trace>,
}

/// Everything that one graph computes. Indexing it by a [`ValueId`] gives that node's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Each node's result. A cache's rows are the ones appended to it.
    pub values: Vec<Rows>,
    /// The head's result.
    pub logits: Rows,
}

impl std::ops::Index<ValueId> for Trace {
    type Output = Rows;

    fn index(&self, id: ValueId) -> &Rows {
        &self.values[id.0]
    }
}

/// Runs the model on `ids`, from position 0 and an empty state.
pub fn evaluate(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<Evaluation> {
    model.validate()?;
    let (main, products) = (Pass::new(model, weights, ids)?, Plain { model, weights });
    let next_tokens = main.embeddings.iter().skip(1).cloned().collect::<Rows>();
    let main = main.finish(&products)?;
    let hidden = main[model.main.head.input][..next_tokens.len()].to_vec();
    let draft = model.draft.as_ref().map(|graph| {
        Pass { model, weights, graph, embeddings: next_tokens, hidden, values: Vec::new() }.finish(&products)
    });
    Ok(Evaluation { main, draft: draft.transpose()? })
}

/// Runs the main graph on rows that take the place of embeddings, and are as wide.
pub fn evaluate_rows(model: &Model, weights: &dyn Weights, rows: Rows) -> Result<Rows> {
    model.validate()?;
    Ok(Pass::on(model, weights, rows).finish(&Plain { model, weights })?.logits)
}

/// One graph's evaluation, node by node over all the tokens of a sequence.
pub struct Pass<'a> {
    model: &'a Model,
    weights: &'a dyn Weights,
    graph: &'a Graph,
    embeddings: Rows,
    hidden: Rows,
    values: Vec<Rows>,
}

impl<'a> Pass<'a> {
    /// Stands before the first node of the main graph.
    pub fn new(model: &'a Model, weights: &'a dyn Weights, ids: &[u32]) -> Result<Self> {
        if let Some(limit) = model.max_context.filter(|&limit| ids.len() > limit) {
            return Err(Error::ContextFull { tokens: ids.len(), context: limit });
        }
        let embed = |&id: &u32| match id as usize {
            row if row < model.vocabulary() => read_row(weights, &model.embedding, row),
            _ => Err(Error::UnknownToken { id, vocabulary: model.vocabulary() }),
        };
        Ok(Self::on(model, weights, ids.iter().map(embed).collect::<Result<_>>()?))
    }

    fn on(model: &'a Model, weights: &'a dyn Weights, embeddings: Rows) -> Self {
        Self { model, weights, graph: &model.main, embeddings, hidden: Vec::new(), values: Vec::new() }
    }

    /// Computes the nodes before `end`, and drops the values that nothing will read again.
    pub fn advance(&mut self, end: usize, products: &dyn Products) -> Result<()> {
        self.compute(end, products)?;
        let mut needed = vec![false; self.graph.nodes.len()];
        let later = self.graph.nodes[end..].iter().flat_map(|node| node.op.inputs());
        later.chain([self.graph.head.input]).for_each(|id| needed[id.0] = true);
        self.values
            .iter_mut()
            .zip(needed)
            .filter(|(_, needed)| !needed)
            .for_each(|(rows, _)| *rows = Vec::new());
        Ok(())
    }

    /// Computes the remaining nodes and the head.
    pub fn finish(mut self, products: &dyn Products) -> Result<Trace> {
        self.compute(self.graph.nodes.len(), products)?;
        let head = &self.graph.head;
        let logits = match head.weights {
            Some(weights) => self.linear(weights, self.rows(head.input), products)?,
            None => self.rows(head.input).clone(),
        };
        Ok(Trace { logits: map(&logits, |logit| soft_cap(logit, head.soft_cap)), values: self.values })
    }

    fn compute(&mut self, end: usize, products: &dyn Products) -> Result<()> {
        for node in &self.graph.nodes[self.values.len()..end] {
            check_cancelled()?;
            let rows = self.node(node, products)?;
            self.values.push(rows);
        }
        Ok(())
    }

    /// A value that has been computed and not dropped.
    pub fn rows(&self, id: ValueId) -> &Rows {
        &self.values[id.0]
    }

    /// The head of value `id` that head `head` of `heads` reads at `token`. Consecutive heads share.
    fn head(&self, id: ValueId, token: usize, head: usize, heads: usize) -> &[f64] {
        let shape = self.graph[id].shape;
        &self.rows(id)[token][head / (heads / shape.heads) * shape.width..][..shape.width]
    }

    /// Builds a node's rows from `compute(token, head)`, called in order of tokens.
    fn by_head(&self, node: &Node, like: ValueId, mut compute: impl FnMut(usize, usize) -> Vec<f64>) -> Rows {
        let row = |token| (0..node.shape.heads).map(|head| compute(token, head)).collect::<Rows>().concat();
        (0..self.rows(like).len()).map(row).collect()
    }

    fn node(&self, node: &Node, products: &dyn Products) -> Result<Rows> {
        let at = |id: &ValueId, token, head| self.head(*id, token, head, node.shape.heads);
        Ok(match &node.op {
            Op::Embedding => self.embeddings.clone(),
            Op::Hidden => self.hidden.clone(),
            Op::Linear { x, weights } => self.linear(*weights, self.rows(*x), products)?,
            Op::Reshape(x) | Op::Cache { x, .. } => self.rows(*x).clone(),
            Op::Slice { x, first } => {
                self.rows(*x).iter().map(|row| row[*first..][..node.shape.elements()].to_vec()).collect()
            }
            Op::Concat(a, b) => self.by_head(node, *a, |t, h| [at(a, t, h), at(b, t, h)].concat()),
            Op::Unary(function, x) => map(self.rows(*x), |x| unary(*function, x)),
            Op::Binary(function, x, operand) => {
                let constant = match operand {
                    Operand::Value(_) => vec![],
                    Operand::Param(param) => widen(self.weights.read(param)?),
                    Operand::Scalar(scalar) => vec![f64::from(*scalar)],
                };
                self.by_head(node, *x, |t, h| {
                    let y = if let Operand::Value(y) = operand { at(y, t, h) } else { &constant };
                    at(x, t, h).iter().zip(y.iter().cycle()).map(|(&x, &y)| binary(*function, x, y)).collect()
                })
            }
            Op::RmsNorm { x, epsilon } => self.by_head(node, *x, |t, h| rms_norm(at(x, t, h), *epsilon)),
            Op::LayerNorm { x, epsilon } => {
                self.by_head(node, *x, |t, h| rms_norm(&centre(at(x, t, h)), *epsilon))
            }
            Op::Softmax(x) => self.by_head(node, *x, |t, h| softmax(at(x, t, h))),
            Op::Rope(x, rope) => self.by_head(node, *x, |t, h| rotate(at(x, t, h), rope, t)),
            Op::Attention(op) => self.attention(node, op, products)?,
            Op::Conv { x, taps } => sequence::convolve(self.rows(*x), &widen(self.weights.read(taps)?)),
            Op::Conv2d(op) => self.conv2d(op, products)?,
            Op::DeltaRule(op) => self.delta_rule(node, op),
            Op::StateSpace(op) => self.state_space(node, op),
            Op::Choose(op) => self.rows(op.scores).iter().map(|scores| experts::choose(op, scores)).collect(),
            Op::Experts(op) => self.experts(node, op, products)?,
        })
    }

    /// Head `h` of each row times matrix `h` of the bank.
    fn linear(&self, bank: BankId, x: &Rows, products: &dyn Products) -> Result<Rows> {
        let (mut result, cols) = (vec![Vec::new(); x.len()], self.model[bank].inputs());
        for head in 0..self.model[bank].matrices.len() {
            let inputs: Vec<_> = x.iter().map(|row| &row[head * cols..][..cols]).collect();
            result
                .iter_mut()
                .zip(products.project(bank, head, &inputs)?)
                .for_each(|(row, part)| row.extend(part));
        }
        Ok(result)
    }
}

fn read_row(weights: &dyn Weights, param: &Param, row: usize) -> Result<Vec<f64>> {
    let mut elements = vec![0.0; param.cols];
    weights.read_rows(param, row..row + 1, &mut elements)?;
    Ok(widen(elements))
}

fn widen(elements: Vec<f32>) -> Vec<f64> {
    elements.into_iter().map(f64::from).collect()
}

fn map(rows: &Rows, function: impl Fn(f64) -> f64) -> Rows {
    rows.iter().map(|row| row.iter().map(|&x| function(x)).collect()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `sum += weight × x`, over the length of `sum`.
fn accumulate(sum: &mut [f64], weight: f64, x: &[f64]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += weight * x);
}

fn unary(function: Unary, x: f64) -> f64 {
    let sigmoid = || 1.0 / (1.0 + (-x).exp());
    // Unlike `max`, this keeps a NaN, as devices do.
    let relu = x.clamp(0.0, f64::INFINITY);
    match function {
        Unary::Silu => x * sigmoid(),
        Unary::GeluTanh => {
            0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Unary::Relu => relu,
        Unary::ReluSquared => relu.powi(2),
        Unary::Sigmoid => sigmoid(),
        Unary::Softplus => relu + (-x.abs()).exp().ln_1p(),
    }
}

fn binary(function: Binary, x: f64, y: f64) -> f64 {
    match function {
        Binary::Add => x + y,
        Binary::Mul => x * y,
        Binary::Max => x.max(y),
        Binary::Min => x.min(y),
    }
}

fn soft_cap(x: f64, cap: Option<f32>) -> f64 {
    cap.map(f64::from).map_or(x, |cap| cap * (x / cap).tanh())
}

fn centre(x: &[f64]) -> Vec<f64> {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter().map(|x| x - mean).collect()
}

fn rms_norm(x: &[f64], epsilon: f32) -> Vec<f64> {
    let root = (dot(x, x) / x.len() as f64 + f64::from(epsilon)).sqrt();
    x.iter().map(|x| x / root).collect()
}

fn softmax(x: &[f64]) -> Vec<f64> {
    let greatest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let powers: Vec<_> = x.iter().map(|x| (x - greatest).exp()).collect();
    let total: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / total).collect()
}

fn rotate(x: &[f64], rope: &Rope, position: usize) -> Vec<f64> {
    let (pairs, amplitude) = (rope.frequencies.len(), f64::from(rope.amplitude));
    let mut turned = x.to_vec();
    for (j, frequency) in rope.frequencies.iter().enumerate() {
        let (sin, cos) = f64::from(position as f32 * frequency).sin_cos();
        turned[j] = amplitude * (x[j] * cos - x[j + pairs] * sin);
        turned[j + pairs] = amplitude * (x[j + pairs] * cos + x[j] * sin);
    }
    turned
}
