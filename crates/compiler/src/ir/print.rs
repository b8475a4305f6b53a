//! The tile IR as text.

use std::collections::HashMap;
use std::fmt::Write;

use millstream_graph::Model;

use super::buffer::{BufferId, Form, View};
use super::kernel::{Attention, AttentionPlan, Kernel, Source};
use super::op::TileOp;
use super::symbol::{CallRows, Constant, Item, Symbol, Symbols, Variable};

/// Text that grows an operation at a time. Buffers are numbered as they appear.
pub(crate) struct Listing<'a> {
    model: &'a Model,
    symbols: &'a Symbols,
    names: HashMap<BufferId, usize>,
    heading: Option<String>,
    text: String,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(model: &'a Model, symbols: &'a Symbols) -> Self {
        Self { model, symbols, names: HashMap::new(), heading: None, text: String::new() }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
        self.heading = None;
    }

    /// `place` may give each buffer's address, and `remark` follows the operation.
    pub(crate) fn op(&mut self, op: &TileOp, place: &dyn Fn(View) -> Option<u64>, remark: &str) {
        let heading = match op.layer {
            Some(layer) => format!("{} of layer {layer}", op.label.escape_debug()),
            None => op.label.escape_debug().to_string(),
        };
        if self.heading.as_ref() != Some(&heading) && !heading.is_empty() {
            let _ = writeln!(self.text, "  # {heading}");
        }
        self.heading = Some(heading);
        let line = self.describe(op, &op.symbols, place);
        let _ = writeln!(self.text, "  {line}{remark}");
        if let Kernel::Experts(expert) | Kernel::SpilledExperts(expert, _) = &op.kernel {
            let outside = std::mem::take(&mut self.names);
            let input = self.name(expert.input, true, &|_| None);
            let _ = writeln!(self.text, "    expert {input}");
            for inner in &expert.ops {
                let symbols = Vec::from_iter(inner.symbols.iter().map(|symbol| op.symbols[symbol.0]));
                let line = self.describe(inner, &symbols, &|_| None);
                let _ = writeln!(self.text, "      {line}");
            }
            self.names = outside;
        }
    }

    fn describe(&mut self, op: &TileOp, symbols: &[Symbol], place: &dyn Fn(View) -> Option<u64>) -> String {
        let mut operands = Vec::from_iter(op.inputs.iter().map(|&view| self.name(view, false, place)));
        operands.extend(symbols.iter().map(|&symbol| self.symbol(symbol)));
        let outputs = Vec::from_iter(op.outputs.iter().map(|&view| self.name(view, true, place)));
        let mut words = Vec::new();
        if !outputs.is_empty() {
            words.push(outputs.join(", ") + " =");
        }
        let (name, attributes) = spell(&op.kernel);
        words.extend([name, operands.join(", "), attributes]);
        if op.piece.first > 0 {
            words.push(format!("from={}", op.piece.first));
        }
        if op.stream > 0 {
            words.push(format!("stream={}", op.stream));
        }
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }

    /// A buffer's type and address stand where it first appears as an output.
    fn name(&mut self, view: View, is_output: bool, place: &dyn Fn(View) -> Option<u64>) -> String {
        let count = self.names.len();
        let number = *self.names.entry(view.buffer).or_insert(count);
        let name = format!("{}{number}", if view.spilled { "$" } else { "%" });
        if number < count || !is_output {
            return name;
        }
        let (heads, width) = (view.shape.heads, view.shape.width);
        let sizes = if heads == 1 { width.to_string() } else { format!("{heads}, {width}") };
        let kind = match view.form {
            Form::Floats => format!("f32[t, {sizes}]"),
            Form::Codes => format!("i16[t, {sizes}]"),
            Form::Queries => format!("queries[t, {sizes}]"),
            Form::Steps => "steps[t]".to_owned(),
            Form::Window(past) => format!("f32[{past}+t, {sizes}]"),
            Form::Fixed => format!("words[{sizes}]"),
        };
        let address = place(view).map_or_else(String::new, |address| format!(" at {address}"));
        format!("{name}: {kind}{address}")
    }

    fn symbol(&self, symbol: Symbol) -> String {
        match &self.symbols.items[symbol.0] {
            Item::Constant(Constant::Matrices(bank, ..)) => {
                format!("@{:?}", self.model[*bank].matrices[0].tensor)
            }
            Item::Constant(Constant::Rows(param, _) | Constant::Positions(param)) => {
                format!("@{:?}", param.tensor)
            }
            Item::Constant(Constant::HeadCentre(_)) => "@centre".to_owned(),
            Item::Constant(Constant::Hadamard(_)) => "@hadamard".to_owned(),
            Item::Constant(Constant::Rope(_)) => "@angles".to_owned(),
            Item::Variable(Variable::Rows { of, .. }) => match of {
                CallRows::Embeddings => "@embeddings",
                CallRows::Logits => "@logits",
                CallRows::Hidden => "@hidden",
                CallRows::Routes { .. } => "@routes",
            }
            .to_owned(),
            Item::Variable(Variable::Columns { of, first }) => format!("{}[{first}..]", self.symbol(*of)),
            Item::Variable(Variable::Cache { .. }) => format!("@cache{}", symbol.0),
            Item::Variable(Variable::State { .. }) => format!("@state{}", symbol.0),
        }
    }
}

fn lowercase(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn source(source: Source) -> String {
    if let Source::Scalar(value) = source { format!("{value:?}") } else { lowercase(source) }
}

fn attention(attention: &Attention) -> String {
    let AttentionPlan { heads, tokens, blocks, staged } = attention.plan;
    let choices = [
        Some(format!("group={}", attention.group)),
        attention.keys.window.map(|window| format!("window={window}")),
        attention.soft_cap.map(|cap| format!("cap={cap:?}")),
        (heads > 1).then(|| format!("heads={heads}")),
        tokens.map(|tokens| format!("tokens={tokens}")),
        (blocks > 0).then(|| format!("blocks={blocks}")),
        staged.then(|| "staged".to_owned()),
    ];
    Vec::from_iter(choices.into_iter().flatten()).join(" ")
}

/// A kernel's name, and its attributes.
fn spell(kernel: &Kernel) -> (String, String) {
    let plain = |name: &str| (name.to_owned(), String::new());
    let with = |name: &str, attributes: String| (name.to_owned(), attributes);
    match kernel {
        Kernel::Input { .. } => plain("input"),
        Kernel::Output => plain("output"),
        Kernel::Param { .. } => plain("param"),
        Kernel::ByPosition => plain("by_position"),
        Kernel::Weights { format, .. } => plain(&format!("weights.{format}")),
        Kernel::Spill => plain("spill"),
        Kernel::Reload => plain("reload"),
        Kernel::Reshape => plain("reshape"),
        Kernel::Concat => plain("concat"),
        Kernel::Slice => plain("slice"),
        Kernel::Place => plain("place"),
        Kernel::Unary(function) => plain(&lowercase(function)),
        Kernel::Binary(function, by) => with(&lowercase(function), format!("by={}", source(*by))),
        Kernel::MulAdd(by, plus) => with("muladd", format!("by={} plus={}", source(*by), source(*plus))),
        Kernel::RmsNorm { epsilon } => with("rms_norm", format!("epsilon={epsilon:?}")),
        Kernel::LayerNorm { epsilon } => with("layer_norm", format!("epsilon={epsilon:?}")),
        Kernel::Softmax => plain("softmax"),
        Kernel::Mix { epsilon } => with("mix", format!("epsilon={epsilon:?}")),
        Kernel::Rope => plain("rope"),
        Kernel::Quantize => plain("quantize"),
        Kernel::QuantizeBytes(_) => plain("quantize_bytes"),
        Kernel::Hadamard => plain("hadamard"),
        Kernel::Step => plain("step"),
        Kernel::Round => plain("round"),
        Kernel::MatMul { format } => plain(&format!("matmul.{format}")),
        Kernel::Append(cache) => plain(&format!("append.{}", cache.format)),
        Kernel::Queries { scale, .. } => with("queries", format!("scale={scale:?}")),
        Kernel::Attention(kernel) => with("attention", attention(kernel)),
        Kernel::LoadHistory { .. } => plain("load_history"),
        Kernel::Conv => plain("conv"),
        Kernel::StoreHistory { .. } => plain("store_history"),
        Kernel::LoadState(_) => plain("load_state"),
        Kernel::Recurrence(kernel) => {
            with(&format!("recurrence.{}", lowercase(kernel.rule)), lowercase(kernel.method))
        }
        Kernel::StoreState(_) => plain("store_state"),
        Kernel::Choose { count, .. } => with("choose", format!("count={count}")),
        Kernel::Weigh { normalise, scale } => with("weigh", format!("normalise={normalise} scale={scale:?}")),
        Kernel::Experts(_) => plain("experts"),
        Kernel::SpilledExperts(_, plan) => with(
            "spilled_experts",
            format!("rows={} keeps_input={} slabs={}", plan.rows, plan.keeps_input, plan.slabs),
        ),
        Kernel::Conv2d(kernel) => with(&format!("conv2d.{}", kernel.format), format!("band={}", kernel.band)),
        Kernel::Head(head) => with("head", format!("part={}", head.part)),
    }
}
