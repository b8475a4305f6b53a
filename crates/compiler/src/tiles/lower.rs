//! Turns a graph's nodes into tile operations, with every load and every quantization an operation of its own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use millstream_graph as graph;
use millstream_graph::{BankId, Binary, Graph, Model, Node, Op, Operand, Param, Shape, ValueId};
use millstream_isa::{Format, GROUP, MAX_COUNT, MAX_INPUTS};
use millstream_quantize::{CacheBits, StateBits};

use super::liveness::segments;
use crate::build::{half_row_bytes, row_bytes};
use crate::ir::*;
use crate::token_row::TokenRow;
use crate::{CompileError, Options};

type Result<T = ()> = std::result::Result<T, CompileError>;

/// A graph in the tile IR.
pub(crate) struct Lowered {
    pub(crate) segments: Vec<Segment>,
    /// Numbers the buffers that later passes add.
    pub(crate) buffers: Buffers,
    /// The most tokens whose rows one instruction can count.
    pub(crate) most_tokens: usize,
}

/// The `graph` is the model's main one or its draft, in canonical order.
pub(crate) fn lower(
    model: &Model,
    graph: &Graph,
    is_main: bool,
    options: &Options,
    symbols: &mut Symbols,
) -> Result<Lowered> {
    let mut lowering = Lowering::new(model, graph, is_main, options, symbols);
    lowering.nodes()?;
    let most_heads = graph.nodes.iter().map(|node| node.shape.heads).max().unwrap_or(1);
    Ok(Lowered {
        segments: segments(lowering.ops),
        buffers: lowering.buffers,
        most_tokens: MAX_COUNT as usize / most_heads,
    })
}

struct Lowering<'a> {
    model: &'a Model,
    graph: &'a Graph,
    is_main: bool,
    options: &'a Options,
    symbols: &'a mut Symbols,
    buffers: Buffers,
    ops: Vec<TileOp>,
    floats: HashMap<ValueId, View>,
    /// Each layer that multiplies a value quantizes it, so that only f32 passes between layers.
    codes: HashMap<(ValueId, Option<usize>), View>,
    caches: HashMap<ValueId, (Symbol, Cache)>,
    /// The caches that a layer other than their own reads.
    read_later: HashSet<ValueId>,
    /// The tables of angles that have been loaded, with the layer that shares each.
    angles: HashMap<(Symbol, Option<usize>), View>,
    /// Those of the node that is being lowered.
    label: Cow<'static, str>,
    layer: Option<usize>,
}

fn caches_read_later(graph: &Graph) -> HashSet<ValueId> {
    let readers = graph.nodes.iter().filter(|node| matches!(node.op, Op::Attention(_)));
    let of_other_layers = |node: &Node| {
        Vec::from_iter(node.op.inputs().into_iter().filter(|&id| graph[id].layer != node.layer))
    };
    readers.flat_map(of_other_layers).collect()
}

impl<'a> Lowering<'a> {
    fn new(
        model: &'a Model,
        graph: &'a Graph,
        is_main: bool,
        options: &'a Options,
        symbols: &'a mut Symbols,
    ) -> Self {
        Self {
            model,
            graph,
            is_main,
            options,
            symbols,
            buffers: Buffers::default(),
            ops: Vec::new(),
            floats: HashMap::new(),
            codes: HashMap::new(),
            caches: HashMap::new(),
            read_later: caches_read_later(graph),
            angles: HashMap::new(),
            label: Cow::default(),
            layer: None,
        }
    }

    fn nodes(&mut self) -> Result {
        let graph = self.graph;
        for (index, node) in graph.nodes.iter().enumerate() {
            let id = ValueId(index);
            self.node(id, node)?;
            for output in graph.outputs.iter().filter(|output| output.value == id) {
                let rows = if output.name == graph::HIDDEN { CallRows::Hidden } else { CallRows::Logits };
                if !matches!(node.op, Op::Head(_)) {
                    let symbol = self.symbols.rows(rows, node.shape.width);
                    self.push(Kernel::Output, &[self.floats[&id]], &[], &[symbol]);
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, kernel: Kernel, inputs: &[View], outputs: &[View], symbols: &[Symbol]) {
        self.ops.push(TileOp {
            kernel,
            inputs: inputs.to_vec(),
            outputs: outputs.to_vec(),
            symbols: symbols.to_vec(),
            piece: Piece::default(),
            stream: 0,
            label: self.label.clone(),
            layer: self.layer,
        });
    }

    /// Pushes an operation whose one output is new.
    fn make(
        &mut self,
        kernel: Kernel,
        inputs: &[View],
        form: Form,
        shape: Shape,
        symbols: &[Symbol],
    ) -> View {
        let output = self.buffers.view(form, shape);
        self.push(kernel, inputs, &[output], symbols);
        output
    }

    /// Refuses a dimension that no instruction could cover.
    fn limit(&self, what: &'static str, found: usize, most: u64) -> Result {
        if found as u64 <= most {
            return Ok(());
        }
        let operator =
            millstream_image::Origin { label: self.label.to_string(), layer: self.layer }.to_string();
        Err(CompileError::TooLarge { operator, what, found, most })
    }

    /// A value as the matrix unit takes it. The work is charged to the node that made the value.
    fn codes(&mut self, id: ValueId) -> View {
        if let Some(&codes) = self.codes.get(&(id, self.layer)) {
            return codes;
        }
        let own_label = std::mem::replace(&mut self.label, self.graph[id].label.clone());
        let codes = self.make(Kernel::Quantize, &[self.floats[&id]], Form::Codes, self.graph[id].shape, &[]);
        self.label = own_label;
        self.codes.insert((id, self.layer), codes);
        codes
    }

    /// Loads so many rows of a parameter, each `width` long.
    fn param(&mut self, param: &Param, rows: usize, width: usize) -> View {
        let symbol = self.symbols.constant(Constant::Rows(param.clone(), width));
        let kernel = Kernel::Param { stride: row_bytes(width) };
        self.make(kernel, &[], Form::Fixed, Shape { heads: rows, width }, &[symbol])
    }

    /// A bank in bands of rows that each have one format. Only a head can have several.
    fn bands(&mut self, id: BankId) -> Result<Vec<(Symbol, usize, Format)>> {
        let bank = &self.model[id];
        self.limit("inputs", bank.inputs(), MAX_INPUTS)?;
        let bands = self.options.precision.bands(bank).into_iter().map(|(rows, format)| {
            (self.symbols.constant(Constant::Matrices(id, rows.clone(), format)), rows.len(), format)
        });
        Ok(bands.collect())
    }

    fn node(&mut self, id: ValueId, node: &Node) -> Result {
        self.label = node.label.clone();
        self.layer = node.layer;
        let shape = node.shape;
        if !matches!(node.op, Op::Head(_)) {
            self.limit("elements for each token", shape.elements(), MAX_COUNT)?;
        }
        let plain = |this: &mut Self, kernel: Kernel| {
            let inputs = Vec::from_iter(node.op.inputs().iter().map(|input| this.floats[input]));
            this.make(kernel, &inputs, Form::Floats, shape, &[])
        };
        let result = match &node.op {
            Op::Input(input) if input.name == graph::HIDDEN => {
                let symbol = self.symbols.rows(CallRows::Hidden, shape.width);
                self.make(
                    Kernel::Input { stride: row_bytes(shape.width) },
                    &[],
                    Form::Floats,
                    shape,
                    &[symbol],
                )
            }
            Op::Input(_) => self.look_up(&self.model.embedding),
            Op::Lookup(op) => self.look_up(&op.table),
            Op::AddPositions(op) => self.add_positions(op, shape),
            Op::Linear(op) => {
                let x = self.codes(op.x);
                let (symbol, _, format) = self.bands(op.weights)?[0];
                self.make(Kernel::MatMul { format }, &[x], Form::Floats, shape, &[symbol])
            }
            Op::Reshape(_) => plain(self, Kernel::Reshape),
            Op::Concat(_) => plain(self, Kernel::Concat),
            Op::Unary(op) => plain(self, Kernel::Unary(op.function)),
            Op::Binary(op) => self.binary(op, shape),
            Op::RmsNorm(op) => plain(self, Kernel::RmsNorm { epsilon: op.epsilon.into() }),
            Op::LayerNorm(op) => plain(self, Kernel::LayerNorm { epsilon: op.epsilon.into() }),
            Op::Softmax(_) => plain(self, Kernel::Softmax),
            Op::Choose(op) => plain(self, Kernel::Choose { count: op.count, groups: op.groups }),
            Op::Mix(op) => self.mix(op, shape),
            Op::Rope(op) => self.rope(op, shape),
            Op::Attention(op) => self.attention(op, shape),
            Op::Conv(op) => self.conv(op, shape),
            Op::Conv2d(op) => self.conv2d(op, shape)?,
            Op::DeltaRule(op) => {
                self.recurrence(Rule::Delta, [op.queries, op.keys, op.values, op.log_decay, op.beta])
            }
            Op::StateSpace(op) => self.recurrence(Rule::Additive, [op.c, op.b, op.x, op.log_decay, op.step]),
            Op::Experts(op) => self.experts(op, shape)?,
            Op::Cache(op) => {
                self.cache(id, op, shape);
                return Ok(());
            }
            Op::Head(op) => return self.head(op),
        };
        self.floats.insert(id, result);
        Ok(())
    }

    /// Loads a table's part of the rows that the host has given.
    fn look_up(&mut self, table: &Param) -> View {
        let row = TokenRow::of(self.model);
        let rows = self.symbols.rows(CallRows::Embeddings, row.width);
        let symbol = match row.first_column(table) {
            0 => rows,
            first => self.symbols.private(Variable::Columns { of: rows, first }),
        };
        let kernel = Kernel::Input { stride: row_bytes(row.width) };
        self.make(kernel, &[], Form::Floats, Shape::flat(table.cols), &[symbol])
    }

    fn add_positions(&mut self, op: &graph::AddPositions, shape: Shape) -> View {
        let table = self.symbols.constant(Constant::Positions(op.table.clone()));
        let rows = self.make(Kernel::ByPosition, &[], Form::Floats, shape, &[table]);
        self.make(
            Kernel::Binary(Binary::Add, Source::Full),
            &[self.floats[&op.x], rows],
            Form::Floats,
            shape,
            &[],
        )
    }

    fn mix(&mut self, op: &graph::Mix, shape: Shape) -> View {
        let params = [&op.gain, &op.query].map(|param| self.param(param, 1, shape.width));
        let inputs =
            Vec::from_iter(op.candidates.iter().map(|candidate| self.floats[candidate]).chain(params));
        self.make(Kernel::Mix { epsilon: op.epsilon.into() }, &inputs, Form::Floats, shape, &[])
    }

    fn binary(&mut self, op: &graph::Zip, shape: Shape) -> View {
        let (source, operand) = match &op.y {
            Operand::Value(y) if self.graph[*y].shape == shape => (Source::Full, Some(self.floats[y])),
            Operand::Value(y) => (Source::Column, Some(self.floats[y])),
            Operand::Param(param) => (Source::Row, Some(self.param(param, 1, shape.width))),
            Operand::Scalar(value) => (Source::Scalar((*value).into()), None),
        };
        let inputs = Vec::from_iter([self.floats[&op.x]].into_iter().chain(operand));
        self.make(Kernel::Binary(op.function, source), &inputs, Form::Floats, shape, &[])
    }

    fn rope(&mut self, op: &graph::Rotate, shape: Shape) -> View {
        let table = self.symbols.constant(Constant::Rope(op.rope.clone()));
        let angles = self.angles.get(&(table, self.layer)).copied().unwrap_or_else(|| {
            let both = Shape { heads: 2, width: 2 * op.rope.frequencies.len() };
            self.make(Kernel::ByPosition, &[], Form::Floats, both, &[table])
        });
        self.angles.insert((table, self.layer), angles);
        self.make(Kernel::Rope, &[self.floats[&op.x], angles], Form::Floats, shape, &[])
    }

    fn cache(&mut self, id: ValueId, op: &graph::Cache, shape: Shape) {
        let format = self.options.precision.cache.format();
        let cache = Cache {
            width: shape.width,
            format,
            window: op.window,
            is_read_later: self.read_later.contains(&id),
        };
        let symbol = self.symbols.private(Variable::Cache { cache, heads: shape.heads });
        let rounding = if format.is_wide() { Kernel::Quantize } else { Kernel::QuantizeBytes(format) };
        let floats = self.in_basis_of(id, self.floats[&op.x]);
        let codes = self.make(rounding, &[floats], Form::Codes, shape, &[]);
        self.push(Kernel::Append(cache), &[codes], &[], &[symbol]);
        self.caches.insert(id, (symbol, cache));
    }

    /// Turns rows as those of a cache are turned. Only keys of four bits are, and only if they never serve as values.
    fn in_basis_of(&mut self, cache: ValueId, x: View) -> View {
        let has_values = |node: &Node| matches!(&node.op, Op::Attention(op) if op.values == cache);
        if self.options.precision.cache != CacheBits::Four || self.graph.nodes.iter().any(has_values) {
            return x;
        }
        let matrix = self.symbols.constant(Constant::Hadamard(x.shape.width));
        self.make(Kernel::Hadamard, &[x], Form::Floats, x.shape, &[matrix])
    }

    fn attention(&mut self, op: &graph::Attention, shape: Shape) -> View {
        let [(key_symbol, keys), (value_symbol, values)] = [op.keys, op.values].map(|id| self.caches[&id]);
        let floats = self.in_basis_of(op.keys, self.floats[&op.queries]);
        let group = shape.heads / self.graph[op.keys].shape.heads;
        let scaling = Kernel::Queries { scale: op.scale.into(), group };
        let queries = self.make(scaling, &[floats], Form::Queries, floats.shape, &[]);
        let kernel = Kernel::Attention(Attention {
            keys,
            values,
            shared: op.keys == op.values,
            group,
            soft_cap: op.soft_cap.map(Float::from),
            plan: AttentionPlan::PLAIN,
        });
        let sinks = op.sinks.as_ref().map(|sinks| self.param(sinks, 1, shape.heads));
        let inputs = Vec::from_iter([queries].into_iter().chain(sinks));
        self.make(kernel, &inputs, Form::Floats, shape, &[key_symbol, value_symbol])
    }

    fn conv(&mut self, op: &graph::Conv, shape: Shape) -> View {
        let past = op.taps.rows - 1;
        let stride = row_bytes(shape.width);
        let state = self.symbols.private(Variable::State { slot_bytes: past as u64 * u64::from(stride) });
        let taps = self.param(&op.taps, op.taps.rows, shape.width);
        let window = self.make(Kernel::LoadHistory { stride }, &[], Form::Window(past), shape, &[state]);
        let result = self.buffers.view(Form::Floats, shape);
        self.push(Kernel::Conv, &[self.floats[&op.x], taps, window], &[result, window], &[]);
        self.push(Kernel::StoreHistory { stride }, &[window], &[], &[state]);
        result
    }

    fn conv2d(&mut self, op: &graph::Conv2d, shape: Shape) -> Result<View> {
        let x = self.floats[&op.x];
        let padded = op.padded();
        self.limit("lines with their padding", padded[0], MAX_COUNT)?;
        self.limit("elements in a line with its padding", padded[1] * x.shape.width, MAX_COUNT)?;
        let (symbol, _, format) = self.bands(op.weights)?[0];
        let graph::Conv2d { size, window, stride, padding, .. } = *op;
        let kernel = Conv2d { format, size, window, stride, padding, padded, places: op.places(), band: 1 };
        Ok(self.make(Kernel::Conv2d(kernel), &[x], Form::Floats, shape, &[symbol]))
    }

    fn recurrence(&mut self, rule: Rule, inputs: [ValueId; 5]) -> View {
        let inputs = inputs.map(|input| self.floats[&input]);
        let (keys, values) = (inputs[1].shape, inputs[2].shape);
        let bits = self.options.precision.state;
        let row_bytes = match bits {
            StateBits::ThirtyTwo => row_bytes(keys.width),
            StateBits::Sixteen => half_row_bytes(keys.width),
        };
        let kernel = Recurrence {
            rule,
            method: Method::Streamed,
            bits,
            rows: values.width,
            row_bytes,
            all_heads: values.heads,
        };
        let state = self.symbols.private(Variable::State { slot_bytes: kernel.slot_bytes() });
        self.make(Kernel::Recurrence(kernel), &inputs, Form::Floats, values, &[state])
    }

    fn experts(&mut self, op: &graph::Experts, shape: Shape) -> Result<View> {
        let marks = self.floats[&op.chosen];
        let weighing = Kernel::Weigh { normalise: op.normalise, scale: op.scale.into() };
        let mut weights =
            self.make(weighing, &[marks, self.floats[&op.scores]], Form::Floats, marks.shape, &[]);
        if let Some(gains) = &op.gains {
            let inputs = [weights, self.param(gains, 1, marks.shape.width)];
            weights =
                self.make(Kernel::Binary(Binary::Mul, Source::Row), &inputs, Form::Floats, marks.shape, &[]);
        }
        let of = CallRows::Routes { layer: self.layer, is_main: self.is_main };
        let routes = self.symbols.private(Variable::Rows { of, width: marks.shape.width });
        self.push(Kernel::Output, &[weights], &[], &[routes]);

        let (expert, symbols) = self.expert(op)?;
        let x = if expert.input.form == Form::Codes { self.codes(op.x) } else { self.floats[&op.x] };
        Ok(self.make(Kernel::Experts(Rc::new(expert)), &[x, marks, weights], Form::Floats, shape, &symbols))
    }

    /// The subgraph's operations, and the symbols that they name by their places in this list.
    fn expert(&mut self, op: &graph::Experts) -> Result<(Expert, Vec<Symbol>)> {
        let subgraph = &op.expert;
        let mut inner = Lowering::new(self.model, subgraph, self.is_main, self.options, self.symbols);
        let is_input = |id: &ValueId| matches!(subgraph[*id].op, Op::Input(_));
        let result = subgraph.outputs[0].value;
        // If only products read the input, it is quantized once for all experts.
        let reads_floats = is_input(&result)
            || subgraph
                .nodes
                .iter()
                .any(|node| !matches!(node.op, Op::Linear(_)) && node.op.inputs().iter().any(is_input));
        let input =
            inner.buffers.view(if reads_floats { Form::Floats } else { Form::Codes }, self.graph[op.x].shape);
        for (id, node) in (0..).map(ValueId).zip(&subgraph.nodes) {
            match (is_input(&id), reads_floats) {
                (true, true) => drop(inner.floats.insert(id, input)),
                (true, false) => drop(inner.codes.insert((id, self.layer), input)),
                (false, _) => {
                    inner.node(id, &Node { label: self.label.clone(), layer: self.layer, ..node.clone() })?
                }
            }
        }
        let output = inner.floats[&result];
        let mut ops = inner.ops;
        let mut symbols = Vec::new();
        let mut strides = Vec::new();
        for op in &mut ops {
            (op.label, op.layer) = Default::default();
            for symbol in &mut op.symbols {
                let width = op.outputs[0].shape.width;
                strides.push(match op.kernel {
                    Kernel::MatMul { format } => format.matrix_bytes(width, op.inputs[0].shape.width),
                    _ => row_bytes(width).into(),
                });
                symbols.push(std::mem::replace(symbol, Symbol(symbols.len())));
            }
        }
        let chosen = if let Op::Choose(choice) = &self.graph[op.chosen].op { choice.count } else { 1 };
        Ok((Expert { input, ops, output, strides, chosen }, symbols))
    }

    fn head(&mut self, op: &graph::Head) -> Result {
        let x = self.codes(op.x);
        let logits = self.symbols.rows(CallRows::Logits, self.model[op.weights].outputs());
        // The draft's head is never calibrated.
        let centred = self.is_main && self.options.centres_head(self.model);
        let centre = centred.then(|| self.symbols.constant(Constant::HeadCentre(op.weights)));
        let bands = self.bands(op.weights)?;
        let symbols =
            Vec::from_iter([logits].into_iter().chain(bands.iter().map(|band| band.0)).chain(centre));
        let kernel = Head {
            bands: bands.iter().map(|&(_, rows, format)| (rows, format)).collect(),
            centred,
            soft_cap: op.soft_cap.map(Float::from),
            part: GROUP,
        };
        self.push(Kernel::Head(kernel), &[x], &[], &symbols);
        Ok(())
    }
}
