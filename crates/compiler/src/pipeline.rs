//! Pipelines recurrences by head, so that the matrix unit and the memory port have work during them.
//!
//! A recurrence is cut into groups of heads, and so is whatever makes its queries, keys and values. The next
//! group's projections are then issued before each group's recurrence, and the two run side by side. Rows of a
//! matrix are packed independently and heads never mix, so no bit of any result changes.

use std::collections::BTreeMap;
use std::ops::Range;

use millstream_graph::{Bank, BankId, Graph, Model, Node, Op, Operand, Shape, ValueId};
use millstream_isa::GROUP;
use millstream_isa::format::TILE_ROWS;

/// More groups would leave less to hide behind each, and cost instructions.
const MOST_GROUPS: usize = 4;

/// The same model, with its recurrences pipelined.
pub(crate) fn pipelined(model: &Model) -> Model {
    let mut banks = model.banks.clone();
    let main = Rewriter::new(&model.main, &mut banks).rewrite();
    Model { main, banks, ..model.clone() }
}

/// The bank of the original model that one of a pipelined model's is cut from, and its first row there.
pub(crate) fn origin(model: &Model, id: BankId) -> (BankId, usize) {
    let (part, rows) = (&model[id], model[id].outputs());
    if part.matrices.len() > 1 || !rows.is_multiple_of(TILE_ROWS) {
        return (id, 0);
    }
    let first_row = |whole: &Bank| {
        let related = (whole.role, whole.layer) == (part.role, part.layer) && whole.outputs() > rows;
        let is_part = |&first: &usize| whole.matrices[0].slice_rows(first..first + rows) == part.matrices[0];
        related.then(|| (0..=whole.outputs() - rows).step_by(rows).find(is_part)).flatten()
    };
    (0..id.0).find_map(|whole| Some((BankId(whole), first_row(&model.banks[whole])?))).unwrap_or((id, 0))
}

/// How one recurrence is cut.
struct Cut {
    groups: usize,
    /// The nodes that are computed group by group, in order: each reads only the one before it, or is a product.
    chains: Vec<ValueId>,
    /// A product that the recurrence does not need, which is held back to run beside the last group.
    filler: Option<ValueId>,
}

struct Rewriter<'a> {
    old: &'a Graph,
    banks: &'a mut Vec<Bank>,
    readers: Vec<Vec<ValueId>>,
    nodes: Vec<Node>,
    /// What each old value has become.
    renamed: BTreeMap<ValueId, ValueId>,
}

/// A group's share of a shape.
fn share(shape: Shape, groups: usize) -> Option<Shape> {
    match shape.heads {
        1 => shape.width.is_multiple_of(groups).then_some(Shape::flat(shape.width / groups)),
        heads => heads.is_multiple_of(groups).then_some(Shape { heads: heads / groups, ..shape }),
    }
}

impl<'a> Rewriter<'a> {
    fn new(old: &'a Graph, banks: &'a mut Vec<Bank>) -> Self {
        let mut readers = vec![Vec::new(); old.nodes.len()];
        for (index, node) in old.nodes.iter().enumerate() {
            node.op.inputs().into_iter().for_each(|input| readers[input.0].push(ValueId(index)));
        }
        Self { old, banks, readers, nodes: Vec::new(), renamed: BTreeMap::new() }
    }

    fn rewrite(mut self) -> Graph {
        let ids = || (0..self.old.nodes.len()).map(ValueId);
        let cuts: BTreeMap<ValueId, Cut> = ids().filter_map(|id| Some((id, self.cut(id)?))).collect();
        let held: Vec<ValueId> =
            cuts.values().flat_map(|cut| cut.chains.iter().copied().chain(cut.filler)).collect();
        for id in (0..self.old.nodes.len()).map(ValueId).filter(|id| !held.contains(id)) {
            match cuts.get(&id) {
                Some(cut) => self.emit_groups(id, cut),
                None => self.keep(id),
            }
        }
        let mut head = self.old.head.clone();
        head.input = self.renamed[&head.input];
        Graph { nodes: self.nodes, head }
    }

    fn cut(&self, id: ValueId) -> Option<Cut> {
        let projected = match &self.old[id].op {
            Op::DeltaRule(op) => [op.queries, op.keys, op.values],
            Op::StateSpace(op) => [op.c, op.b, op.x],
            _ => return None,
        };
        let [keys, values] = [projected[1], projected[2]].map(|input| self.old[input].shape);
        let groups = (2..=MOST_GROUPS).rev().find(|&groups| keys.heads.is_multiple_of(groups))?;
        if !keys.width.is_multiple_of(GROUP) || !values.width.is_multiple_of(GROUP) {
            return None;
        }
        let mut chains: Vec<ValueId> =
            projected.into_iter().filter_map(|input| self.chain(input, id, groups)).flatten().collect();
        chains.sort();
        let before = ValueId(id.0 - 1);
        let is_filler = matches!(self.old[before].op, Op::Linear { .. })
            && self.readers[before.0].iter().all(|&reader| reader > id);
        (!chains.is_empty()).then_some(Cut { groups, chains, filler: is_filler.then_some(before) })
    }

    /// The nodes from a product up to `last`, if each can be cut and nothing else needs it before the recurrence.
    fn chain(&self, last: ValueId, recurrence: ValueId, groups: usize) -> Option<Vec<ValueId>> {
        let mut chain = vec![last];
        loop {
            let id = chain[chain.len() - 1];
            let node = &self.old[id];
            share(node.shape, groups)?;
            if self.readers[id.0].iter().filter(|&&reader| reader <= recurrence).count() != 1 {
                return None;
            }
            let by_heads = node.shape.heads > 1;
            chain.push(match &node.op {
                Op::Linear { weights, .. } => {
                    let matrix = &self.banks[weights.0].matrices[0];
                    return (!by_heads && matrix.strides.run >= matrix.rows).then_some(chain);
                }
                Op::Reshape(x)
                | Op::Unary(_, x)
                | Op::Conv { x, .. }
                | Op::Binary(_, x, Operand::Scalar(_)) => *x,
                Op::RmsNorm { x, .. } if by_heads => *x,
                Op::Binary(_, x, Operand::Param(param)) if by_heads || param.rows == 1 => *x,
                _ => return None,
            });
        }
    }

    fn push(&mut self, like: ValueId, op: Op, shape: Shape) -> ValueId {
        let Node { layer, label, .. } = self.old[like];
        self.nodes.push(Node { op, shape, layer, label });
        ValueId(self.nodes.len() - 1)
    }

    fn keep(&mut self, id: ValueId) {
        let mut op = self.old[id].op.clone();
        op.inputs_mut().into_iter().for_each(|input| *input = self.renamed[input]);
        let new = self.push(id, op, self.old[id].shape);
        self.renamed.insert(id, new);
    }

    fn emit_groups(&mut self, recurrence: ValueId, cut: &Cut) {
        let (products, rest): (Vec<_>, Vec<_>) =
            cut.chains.iter().partition(|&&id| matches!(self.old[id].op, Op::Linear { .. }));
        let mut parts: BTreeMap<ValueId, Vec<ValueId>> = BTreeMap::new();
        let mut emit = |this: &mut Self, ids: &[ValueId], group: usize| {
            for &id in ids {
                let part = this.part(id, group, cut.groups, &parts);
                parts.entry(id).or_default().push(part);
            }
        };
        emit(self, &cut.chains, 0);
        for group in 1..cut.groups {
            emit(self, &products, group);
            emit(self, &[recurrence], group - 1);
            emit(self, &rest, group);
        }
        cut.filler.into_iter().for_each(|filler| self.keep(filler));
        emit(self, &[recurrence], cut.groups - 1);
        for (id, parts) in parts {
            if self.readers[id.0].iter().any(|&reader| reader > recurrence) {
                let whole = self.join(id, &parts);
                self.renamed.insert(id, whole);
            }
        }
    }

    /// One group's part of a node, from the parts of its inputs.
    fn part(
        &mut self,
        id: ValueId,
        group: usize,
        groups: usize,
        parts: &BTreeMap<ValueId, Vec<ValueId>>,
    ) -> ValueId {
        let (mut op, whole) = (self.old[id].op.clone(), self.old[id].shape);
        let shape = share(whole, groups).unwrap_or(whole);
        let columns: Range<usize> = group * shape.width..(group + 1) * shape.width;
        if let Op::Linear { x, weights } = &mut op {
            let bank = &self.banks[weights.0];
            self.banks.push(Bank { matrices: vec![bank.matrices[0].slice_rows(columns)], ..*bank });
            (*x, *weights) = (self.renamed[x], BankId(self.banks.len() - 1));
            return self.push(id, op, shape);
        }
        if let (Op::Conv { taps: param, .. } | Op::Binary(_, _, Operand::Param(param)), 1) =
            (&mut op, whole.heads)
        {
            *param = param.slice_cols(columns);
        }
        for input in op.inputs_mut() {
            *input = match parts.get(input) {
                Some(parts) => parts[group],
                None => {
                    let shape = share(self.old[*input].shape, groups).unwrap_or(self.old[*input].shape);
                    self.push(
                        id,
                        Op::Slice { x: self.renamed[input], first: group * shape.elements() },
                        shape,
                    )
                }
            };
        }
        self.push(id, op, shape)
    }

    /// The whole of a value from its groups' parts.
    fn join(&mut self, id: ValueId, parts: &[ValueId]) -> ValueId {
        let shape = self.old[id].shape;
        let width = shape.elements() / parts.len();
        let mut whole = self.push(id, Op::Reshape(parts[0]), Shape::flat(width));
        for (number, &part) in parts.iter().enumerate().skip(1) {
            let flat = self.push(id, Op::Reshape(part), Shape::flat(width));
            whole = self.push(id, Op::Concat(whole, flat), Shape::flat((number + 1) * width));
        }
        self.push(id, Op::Reshape(whole), shape)
    }
}

#[cfg(test)]
mod tests {
    use millstream_image::ProgramKind;

    use super::pipelined;
    use crate::driver;
    use crate::testing::{Fixture, options};

    #[test]
    fn pipelining_changes_no_bit() {
        for name in ["qwen3_5", "kimi_linear", "nemotron_h", "mamba2"] {
            let fixture = Fixture::open(name);
            let cut = pipelined(&fixture.model);
            cut.validate().unwrap();
            assert!(cut.main.nodes.len() > fixture.model.main.nodes.len(), "{name} was not cut");
            let [plain, cut] = [&fixture.model, &cut].map(|model| {
                let plan =
                    driver::plan(&fixture.model, model, &options("kv260"), &[ProgramKind::Prefill]).unwrap();
                let mut device = fixture.device(&plan, 9);
                device.run_in_order(plan.instructions(ProgramKind::Prefill).unwrap(), 0, 9);
                device.logits(&plan, 9)
            });
            assert!(plain == cut && plain.iter().any(|&byte| byte != 0), "{name}");
        }
    }
}
