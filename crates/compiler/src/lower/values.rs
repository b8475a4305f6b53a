//! Keeps each graph value in the scratchpad from the node that makes it to the last that reads it.

use std::collections::HashMap;

use millstream_graph::{Graph, Op, Shape, ValueId};

use super::tensor::{Tensor, Tokens};
use crate::build::{Builder, Quantized, Result};

/// A value is held as f32 for the vector unit, as int16 for the matrix unit, or both.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Float,
    Quantized,
}

pub(super) struct Values<'a> {
    graph: &'a Graph,
    tokens: Tokens,
    /// The last node that reads each form. The head counts as the node after the last.
    last_read: HashMap<(ValueId, Form), usize>,
    /// Addresses of the live forms. Values that differ only in shape may share one.
    live: Vec<(ValueId, Form, u64)>,
}

impl<'a> Values<'a> {
    /// With `keep_hidden`, the head's input also stays as f32.
    pub(super) fn new(graph: &'a Graph, tokens: Tokens, keep_hidden: bool) -> Self {
        let mut last_read = HashMap::new();
        for (index, node) in graph.nodes.iter().enumerate() {
            for (place, input) in node.op.inputs().into_iter().enumerate() {
                let multiplied = place == 0 && matches!(node.op, Op::Linear { .. } | Op::Experts(_));
                last_read.insert((input, if multiplied { Form::Quantized } else { Form::Float }), index);
            }
        }
        if graph.head.weights.is_some() {
            last_read.insert((graph.head.input, Form::Quantized), graph.nodes.len());
        }
        if keep_hidden || graph.head.weights.is_none() {
            last_read.insert((graph.head.input, Form::Float), graph.nodes.len());
        }
        Self { graph, tokens, last_read, live: Vec::new() }
    }

    fn address(&self, id: ValueId, form: Form) -> u64 {
        let found = self.live.iter().find(|live| (live.0, live.1) == (id, form));
        found.expect("a valid graph reads only values that earlier nodes have made").2
    }

    pub(super) fn tensor(&self, id: ValueId) -> Tensor {
        Tensor {
            address: self.address(id, Form::Float).into(),
            shape: self.graph[id].shape,
            tokens: self.tokens,
        }
    }

    /// A row for each head of each token; the caller says how many are in use.
    pub(super) fn quantized(&self, id: ValueId) -> Quantized {
        let Shape { heads, width } = self.graph[id].shape;
        Quantized::at(self.address(id, Form::Quantized).into(), self.tokens.most * heads, width)
    }

    /// Makes room for a node's result.
    pub(super) fn define(&mut self, b: &mut Builder, id: ValueId) -> Result<Tensor> {
        self.live.push((id, Form::Float, b.allocate(Tensor::bytes(self.graph[id].shape, self.tokens))?));
        Ok(self.tensor(id))
    }

    /// Lets a node's result share the bytes of its input.
    pub(super) fn alias(&mut self, id: ValueId, input: ValueId) -> Tensor {
        self.live.push((id, Form::Float, self.address(input, Form::Float)));
        self.tensor(id)
    }

    /// Like [`Self::define`], but takes over the bytes of `input`, of the same shape, if no later node needs them.
    pub(super) fn overwrite(&mut self, b: &mut Builder, id: ValueId, input: ValueId) -> Result<Tensor> {
        let address = self.address(input, Form::Float);
        let needed_later =
            self.live.iter().any(|&(other, form, at)| at == address && self.read_after(other, form, id));
        if needed_later { self.define(b, id) } else { Ok(self.alias(id, input)) }
    }

    fn read_after(&self, id: ValueId, form: Form, node: ValueId) -> bool {
        self.last_read.get(&(id, form)).is_some_and(|&last| last > node.0)
    }

    /// After a node: quantizes its result if a product will want it, and frees what no later node reads.
    pub(super) fn finish(&mut self, b: &mut Builder, id: ValueId) -> Result {
        self.release(b, |values, other, form| other != id && !values.read_after(other, form, id));
        if self.read_after(id, Form::Quantized, id) {
            let tensor = self.tensor(id);
            self.live.push((
                id,
                Form::Quantized,
                b.allocate(Quantized::bytes(tensor.most_rows(), tensor.shape.width))?,
            ));
            let rows = tensor.rows(b);
            b.quantize(self.quantized(id), rows);
        }
        self.release(b, |values, other, form| !values.read_after(other, form, id));
        Ok(())
    }

    fn release(&mut self, b: &mut Builder, is_dead: impl Fn(&Self, ValueId, Form) -> bool) {
        while let Some(dead) = self.live.iter().position(|&(id, form, _)| is_dead(self, id, form)) {
            let (_, _, address) = self.live.swap_remove(dead);
            if self.live.iter().all(|live| live.2 != address) {
                b.free(address);
            }
        }
    }
}
