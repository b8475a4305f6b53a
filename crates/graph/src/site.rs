//! What an operator sees of the graph around it, and the rules that all nodes share.

use crate::graph::{Graph, Node};
use crate::ops::Op;
use crate::param::{Bank, Param};
use crate::value::{Axis, BankId, Shape, ValueId};

/// The rule that is broken, if any.
pub(crate) type Check<T = ()> = Result<T, &'static str>;

pub(crate) fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

pub(crate) fn is_positive(value: f32) -> bool {
    value.is_finite() && value > 0.0
}

/// The place of one node.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub banks: &'a [Bank],
    /// The nodes that it may read.
    pub nodes: &'a [Node],
    /// Within an expert's subgraph, how many experts there are.
    pub experts: Option<usize>,
}

/// The sizes of a bank.
#[derive(Clone, Copy)]
pub(crate) struct BankSize {
    pub matrices: usize,
    pub outputs: usize,
    pub inputs: usize,
}

impl<'a> Site<'a> {
    pub fn op(self, id: ValueId) -> &'a Op {
        &self.nodes[id.0].op
    }

    pub fn shape(self, id: ValueId) -> Shape {
        self.nodes[id.0].shape
    }

    pub fn bank(self, id: BankId) -> Check<BankSize> {
        let bank = self.banks.get(id.0).ok_or("the bank does not exist")?;
        Ok(BankSize { matrices: bank.matrices.len(), outputs: bank.outputs(), inputs: bank.inputs() })
    }

    /// Checks an operator here, and gives its shape, which must be the `stated` one if there is any.
    pub fn infer(self, op: &Op, stated: Option<Shape>) -> Check<Shape> {
        const SIZE: &str = "the shape is empty or absurd";
        let is_sound = |shape: Shape| shape.heads.checked_mul(shape.width).is_some_and(|count| count > 0);
        require(stated.is_none_or(is_sound), SIZE)?;
        require(self.experts.is_none() || op.fits_an_expert(), "an expert cannot hold this operator")?;
        for (operand, axis) in op.operands() {
            let node = self.nodes.get(operand.0).ok_or("a node may read only earlier ones")?;
            require(
                node.axis == axis,
                match axis {
                    Axis::Tokens => "an operand must have the axis `tokens`",
                    Axis::Positions => "an operand must have the axis `positions`, as a cache does",
                    Axis::Wanted => "an operand must have the axis `wanted`",
                },
            )?;
        }
        let shape = op.shape(self, stated)?;
        require(is_sound(shape), SIZE)?;
        require(
            stated.is_none_or(|stated| stated == shape),
            "the shape is not the one that the operator gives",
        )?;
        Ok(shape)
    }

    /// Checks each of the nodes against those before it, and names the first that breaks a rule.
    pub fn check_nodes(self) -> Result<(), (usize, &'static str)> {
        let check = |index: usize, node: &Node| {
            Self { nodes: &self.nodes[..index], ..self }.infer(&node.op, Some(node.shape))?;
            require(node.axis == node.op.axis(), "the axis is not the one that the operator gives")?;
            require(node.axis != Axis::Wanted || node.layer.is_none(), "a head belongs to no layer")
        };
        let mut nodes = self.nodes.iter().enumerate();
        nodes.try_for_each(|(index, node)| check(index, node).map_err(|rule| (index, rule)))
    }
}

pub(crate) fn check_view(param: &Param) -> Check {
    let is_sound = param.span().is_some() && param.rows.checked_mul(param.cols).is_some();
    require(is_sound, "the view is empty or leaves the tensor")
}

pub(crate) fn check_bank(bank: &Bank) -> Check {
    let is_uniform =
        bank.matrices.iter().all(|each| each.rows == bank.outputs() && each.cols == bank.inputs());
    require(!bank.matrices.is_empty() && is_uniform, "a bank must hold matrices, all of one shape")
}

/// Checks that a graph reads only the inputs that it is offered, each once, and that its outputs exist and are flat.
pub(crate) fn check_ends(graph: &Graph, offered: &[(&str, Shape)]) -> Check {
    let mut unread = offered.to_vec();
    for node in &graph.nodes {
        if let Op::Input(input) = &node.op {
            let found = unread.iter().position(|(name, _)| *name == input.name);
            let found = found.ok_or("an input is repeated, or is none that this graph is given")?;
            require(
                unread.swap_remove(found).1 == node.shape,
                "an input must be shaped as what it is given",
            )?;
        }
    }
    for output in &graph.outputs {
        let node = graph.nodes.get(output.value.0).ok_or("an output does not exist")?;
        require(
            node.shape.heads == 1 && node.axis != Axis::Positions,
            "an output must be flat, and no cache",
        )?;
    }
    Ok(())
}

/// Whether the graph's outputs have exactly these names, in any order.
pub(crate) fn has_outputs(graph: &Graph, names: &[&str]) -> bool {
    graph.outputs.len() == names.len() && names.iter().all(|name| graph.output(name).is_some())
}
