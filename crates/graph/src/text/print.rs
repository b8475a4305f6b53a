//! Writes a model as text.

use std::fmt::{self, Display, Formatter};

use super::literal::{Literal, Type};
use super::view::Series;
use crate::graph::Graph;
use crate::model::Model;
use crate::value::{Axis, BankId};

const INDENT: &str = "  ";

/// The terms of a statement that is being written.
#[derive(Default)]
pub(crate) struct Line<'a> {
    terms: String,
    subgraph: Option<&'a Graph>,
}

impl<'a> Line<'a> {
    fn push(&mut self, term: impl Display) -> &mut Self {
        self.terms += &format!(" {term}");
        self
    }

    /// A term without a key.
    pub fn next(&mut self, value: &impl Literal) -> &mut Self {
        self.push(value.write())
    }

    pub fn bank(&mut self, bank: BankId) -> &mut Self {
        self.push(format_args!("@{}", bank.0))
    }

    pub fn named(&mut self, key: &str, value: &impl Literal) -> &mut Self {
        self.push(format_args!("{key}={}", value.write()))
    }

    pub fn optional(&mut self, key: &str, value: &Option<impl Literal>) -> &mut Self {
        match value {
            Some(value) => self.named(key, value),
            None => self,
        }
    }

    /// Leaves out a value that the parser takes by default.
    pub fn unless<T: Literal + PartialEq>(&mut self, key: &str, value: &T, default: &T) -> &mut Self {
        if value == default { self } else { self.named(key, value) }
    }

    pub fn subgraph(&mut self, graph: &'a Graph) {
        self.subgraph = Some(graph);
    }
}

/// The text form. [`Model::parse`] reads it back as an equal model, if this one is valid.
impl Display for Model {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let mut header = Line::default();
        header.next(&self.architecture).optional("context", &self.max_context);
        writeln!(out, "model{}\nembedding {}", header.terms, self.embedding.write())?;
        for (index, bank) in self.banks.iter().enumerate() {
            let mut line = Line::default();
            line.bank(BankId(index));
            for series in Series::of(&bank.matrices) {
                line.next(&series);
            }
            line.named("role", &bank.role).optional("layer", &bank.layer);
            writeln!(out, "bank{}", line.terms)?;
        }
        for (name, graph) in ["main", "draft"].into_iter().zip(self.graphs()) {
            write!(out, "\n{name}")?;
            write_block(out, graph, "", None)?;
        }
        Ok(())
    }
}

/// Ends a line that has the indent `outer` with a graph in braces. `layer` is the one in force.
fn write_block(out: &mut Formatter, graph: &Graph, outer: &str, mut layer: Option<usize>) -> fmt::Result {
    let indent = format!("{outer}{INDENT}");
    writeln!(out, " {{")?;
    for (index, node) in graph.nodes.iter().enumerate() {
        if node.layer != layer && node.axis != Axis::Wanted {
            layer = node.layer;
            writeln!(out, "{indent}layer {}", layer.map_or("none".to_owned(), |layer| layer.write()))?;
        }
        let mut line = Line::default();
        for operand in node.op.inputs() {
            line.push(format_args!("%{}", operand.0));
        }
        node.op.print(&mut line);
        line.push(':').next(&Type { axis: Some(node.axis), shape: node.shape });
        line.unless("label", &node.label.to_string(), &node.op.name().to_owned());
        write!(out, "{indent}%{index} = {}{}", node.op.name(), line.terms)?;
        match line.subgraph {
            Some(subgraph) => write_block(out, subgraph, &indent, layer)?,
            None => writeln!(out)?,
        }
    }
    for output in &graph.outputs {
        writeln!(out, "{indent}output {} %{}", output.name.write(), output.value.0)?;
    }
    writeln!(out, "{outer}}}")
}
