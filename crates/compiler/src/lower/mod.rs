//! Lowers a graph to one program, node by node. Each operator has a file.

mod attention;
mod cache;
mod chunked;
mod conv;
mod conv2d;
mod elementwise;
mod experts;
mod head;
mod layout;
mod linear;
mod norm;
mod recurrence;
mod rope;
mod routing;
mod stepwise;
mod target;
mod tensor;
mod values;

pub(crate) use chunked::CHUNKED_ROWS;
use millstream_graph::{Graph, Op, Operand, ValueId};
use millstream_image::{Argument, HEAD_LABEL, ProgramKind, Recurrence, Routes, Section, Slot};
use millstream_isa::op::ScalarFn;
use millstream_isa::operand::Reg;
use millstream_isa::{Instruction, MAX_COUNT};
pub(crate) use target::Target;

use self::cache::Cache;
use self::recurrence::{Rule, Slots, Stream};
use self::tensor::{Positions, Tensor, Tokens};
use self::values::Values;
use crate::CompileError;
use crate::build::{Builder, Result};
use crate::dram::Variable;

/// What every program takes in `r1` onwards.
pub(crate) const ARGUMENTS: [Argument; 5] =
    [Argument::Position, Argument::Rows, Argument::LogitRows, Argument::StateFrom, Argument::StateTo];

fn register_of(argument: Argument) -> Reg {
    let index = ARGUMENTS.iter().position(|&taken| taken == argument);
    index.and_then(|index| Reg::new(1 + index)).expect("every argument has a register")
}

/// Lowers the graph that a kind of program runs, for up to `max_rows` tokens.
pub(crate) fn program(
    target: &mut Target,
    kind: ProgramKind,
    max_rows: usize,
) -> Result<(Vec<Instruction>, Vec<Section>)> {
    let model = target.model;
    let graph = match kind {
        ProgramKind::Draft => model
            .draft
            .as_ref()
            .ok_or_else(|| CompileError::Options("the model has no draft network".to_owned()))?,
        ProgramKind::Decode | ProgramKind::Prefill | ProgramKind::Verify => &model.main,
    };
    let mut builder = Builder::new(&target.options.machine);
    let b = &mut builder;
    b.begin("arguments", None);
    let mut argument = |argument: Argument, most: usize| b.bounded(register_of(argument).into(), most);
    let first = argument(Argument::Position, target.context - 1);
    let (from, to) =
        (argument(Argument::StateFrom, Slot::COUNT - 1), argument(Argument::StateTo, Slot::WORKING));
    let (count, logit_rows) = match kind {
        ProgramKind::Decode => (1.into(), 1.into()),
        _ => (argument(Argument::Rows, max_rows), argument(Argument::LogitRows, max_rows)),
    };
    let end = b.compute(ScalarFn::Add, first, count);
    let positions = Positions { first, end: b.bounded(end, target.context) };

    let tokens = Tokens { count, most: max_rows };
    let feeds_draft = kind != ProgramKind::Draft && model.draft.is_some();
    let slots = Slots { from, to: (kind != ProgramKind::Verify).then_some(to) };
    let mut lowering =
        Lowering { target, graph, kind, positions, slots, values: Values::new(graph, tokens, feeds_draft) };
    for (index, node) in graph.nodes.iter().enumerate() {
        b.begin(node.label, node.layer);
        b.limit("elements for each token", node.shape.elements(), MAX_COUNT)?;
        b.limit("rows", node.shape.heads * max_rows, MAX_COUNT)?;
        b.scope(|b| lowering.node(b, ValueId(index)))?;
        b.scope(|b| lowering.values.finish(b, ValueId(index)))?;
    }

    b.begin(HEAD_LABEL, None);
    let Lowering { target, values, .. } = lowering;
    if feeds_draft {
        let hidden = values.tensor(graph.head.input);
        let buffer = target.buffer(Variable::Hidden, hidden.shape.width);
        b.store(buffer.address, buffer.stride, hidden.flat());
    }
    let Some(weights) = graph.head.weights else {
        let out = target.logits();
        b.store(out.address, out.stride, values.tensor(graph.head.input).flat());
        return Ok(builder.finish());
    };
    let centre = target.head_centre(weights);
    let bands = target.bands(b, weights)?;
    let wanted = Tokens { count: logit_rows, most: max_rows };
    let rows = head::last_rows(b, values.quantized(graph.head.input), tokens, wanted, bands[0].cols)?;
    head::logits(b, rows, wanted, centre, &bands, graph.head.soft_cap, target.logits())?;
    Ok(builder.finish())
}

struct Lowering<'a, 'model> {
    target: &'a mut Target<'model>,
    graph: &'model Graph,
    kind: ProgramKind,
    positions: Positions,
    slots: Slots,
    values: Values<'model>,
}

impl Lowering<'_, '_> {
    fn variable(&self, node: ValueId) -> Variable {
        Variable::Node { draft: self.kind == ProgramKind::Draft, node }
    }

    fn cache(&mut self, id: ValueId) -> Result<Cache> {
        let Op::Cache { window, .. } = self.graph[id].op else {
            return Err(CompileError::Internal("attention reads a value that is not a cache".to_owned()));
        };
        Ok(Cache::place(self.variable(id), self.graph[id].shape, window, self.target))
    }

    fn node(&mut self, b: &mut Builder, id: ValueId) -> Result {
        let (node, variable) = (&self.graph[id], self.variable(id));
        let (target, values) = (&mut *self.target, &mut self.values);
        match &node.op {
            Op::Embedding | Op::Hidden => {
                let buffer = if node.op == Op::Hidden {
                    target.buffer(Variable::Hidden, node.shape.width)
                } else {
                    target.embeddings()
                };
                let result = values.define(b, id)?;
                b.load(result.flat(), buffer.address, buffer.stride);
                Ok(())
            }
            Op::Linear { x, weights } => {
                let (result, weights) = (values.define(b, id)?, target.matrix(b, *weights)?);
                linear::linear(b, result, values.quantized(*x), weights)
            }
            Op::Reshape(x) if layout::same_bytes(self.graph[*x].shape, node.shape) => {
                values.alias(id, *x);
                Ok(())
            }
            Op::Reshape(x) => {
                let result = values.define(b, id)?;
                layout::reshape(b, result, values.tensor(*x))
            }
            Op::Slice { x, first } => {
                let result = values.define(b, id)?;
                layout::slice(b, result, values.tensor(*x), *first);
                Ok(())
            }
            Op::Concat(first, second) => {
                let result = values.define(b, id)?;
                layout::concat(b, result, values.tensor(*first), values.tensor(*second));
                Ok(())
            }
            Op::Unary(function, x) => {
                let (result, x) = (values.overwrite(b, id, *x)?, values.tensor(*x));
                let (dst, src) = (result.rows(b), x.rows(b));
                elementwise::unary(b, *function, dst, src, (x.most_rows(), x.shape.width))
            }
            Op::Binary(function, x, operand) => {
                let (result, x) = (values.overwrite(b, id, *x)?, values.tensor(*x));
                let operand = match operand {
                    Operand::Value(y) if self.graph[*y].shape == x.shape => values.tensor(*y).rows(b).into(),
                    Operand::Value(y) => values.tensor(*y).rows(b).column(),
                    Operand::Param(param) => target.load(b, param, x.shape.width)?.shared_row(),
                    Operand::Scalar(constant) => (*constant).into(),
                };
                elementwise::binary(b, *function, result, x, operand);
                Ok(())
            }
            Op::RmsNorm { x, epsilon } => {
                let result = values.overwrite(b, id, *x)?;
                norm::rms_norm(b, result, values.tensor(*x), *epsilon)
            }
            Op::LayerNorm { x, epsilon } => {
                let result = values.overwrite(b, id, *x)?;
                norm::layer_norm(b, result, values.tensor(*x), *epsilon)
            }
            Op::Softmax(x) => {
                let result = values.overwrite(b, id, *x)?;
                norm::softmax(b, result, values.tensor(*x))
            }
            Op::Rope(x, rope) => {
                let result = values.overwrite(b, id, *x)?;
                rope::rope(b, target, result, values.tensor(*x), rope, self.positions)
            }
            Op::Cache { x, .. } => self.cache(id)?.append(b, self.values.tensor(*x), self.positions),
            Op::Attention(op) => {
                let (keys, cached_values) = (self.cache(op.keys)?, self.cache(op.values)?);
                let (result, queries) = (self.values.define(b, id)?, self.values.tensor(op.queries));
                attention::Attention {
                    op,
                    result,
                    queries,
                    keys,
                    values: cached_values,
                    positions: self.positions,
                }
                .lower(b)
            }
            Op::Conv { x, taps } => {
                let (result, taps) =
                    (values.overwrite(b, id, *x)?, (target.load(b, taps, taps.cols)?, taps.rows));
                conv::conv(b, result, values.tensor(*x), taps, self.slots, |bytes| {
                    target.dram.variable(variable, bytes)
                })
            }
            Op::Conv2d(op) => {
                let (result, weights) = (values.define(b, id)?, target.matrix(b, op.weights)?);
                conv2d::conv2d(b, result, values.tensor(op.x), weights, op)
            }
            Op::DeltaRule(op) => {
                self.recurrence(b, id, Rule::Delta, [op.queries, op.keys, op.values, op.log_decay, op.beta])
            }
            Op::StateSpace(op) => {
                self.recurrence(b, id, Rule::Additive, [op.c, op.b, op.x, op.log_decay, op.step])
            }
            Op::Choose(op) => {
                let result = values.define(b, id)?;
                routing::choose(b, result, values.tensor(op.scores), op)
            }
            Op::Experts(op) => {
                let (result, chosen) = (values.define(b, id)?, values.tensor(op.chosen));
                let weights = routing::weights(b, chosen, values.tensor(op.scores), op)?;
                let record = target.buffer(variable, chosen.shape.width);
                b.store(record.address, record.stride, weights);
                if self.kind == ProgramKind::Decode {
                    target.routes.push(Routes { layer: node.layer, weights: record });
                }
                let gate = op.gate.map(|gate| target.matrix(b, gate)).transpose()?;
                let (up, down) = (target.matrix(b, op.up)?, target.matrix(b, op.down)?);
                let x = values.quantized(op.x);
                experts::Experts { result, x, chosen, weights, gate, up, down, activation: op.activation }
                    .lower(b)
            }
        }
    }

    fn recurrence(&mut self, b: &mut Builder, id: ValueId, rule: Rule, inputs: [ValueId; 5]) -> Result {
        let result = self.values.define(b, id)?;
        let [queries, keys, values, log_decay, strength]: [Tensor; 5] =
            inputs.map(|input| self.values.tensor(input));
        let options = self.target.options;
        let mut stream = Stream {
            rule,
            result,
            queries,
            keys,
            values,
            log_decay,
            strength,
            slots: self.slots,
            bits: options.precision.state,
            states: 0,
        };
        let variable = self.variable(id);
        stream.states = self.target.dram.variable(variable, stream.slot_bytes() * Slot::COUNT as u64);
        if self.kind == ProgramKind::Prefill && options.recurrence == Recurrence::Chunked {
            chunked::lower(b, &stream)
        } else {
            stepwise::lower(b, &stream)
        }
    }
}
