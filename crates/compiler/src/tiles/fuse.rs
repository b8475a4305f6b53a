//! Fuses operations and their buffers: a reshape that moves nothing becomes a view, a multiplication and the addition
//! after it become one instruction, and a chain of functions of elements works in one buffer.

use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};
use millstream_graph::Binary;

use super::liveness::Liveness;
use crate::ir::{BufferId, Expert, Kernel, Segment, Source, TileOp};

pub(crate) fn fuse(mut segment: Segment) -> Segment {
    for op in &mut segment.ops {
        if let Kernel::Experts(expert) = &mut op.kernel {
            let body = Segment {
                imports: vec![expert.input],
                exports: vec![expert.output],
                ops: expert.ops.clone(),
            };
            *expert = Rc::new(Expert { ops: fuse(body).ops, ..Expert::clone(expert) });
        }
    }
    drop_reshapes(&mut segment);
    join_multiply_adds(&mut segment);
    work_in_place(&mut segment);
    segment
}

/// Buffers that have become one. Those that other segments know keep their names.
struct Merged {
    into: HashMap<BufferId, BufferId>,
    known_outside: Vec<BufferId>,
}

impl Merged {
    fn new(segment: &Segment) -> Self {
        let known_outside = segment.imports.iter().chain(&segment.exports).map(|view| view.buffer).collect();
        Self { into: HashMap::new(), known_outside }
    }

    fn name(&self, mut buffer: BufferId) -> BufferId {
        while let Some(&next) = self.into.get(&buffer) {
            buffer = next;
        }
        buffer
    }

    /// Fails if both must keep their names.
    fn merge(&mut self, earlier: BufferId, later: BufferId) -> bool {
        let [earlier, later] = [earlier, later].map(|buffer| self.name(buffer));
        match [earlier, later].map(|buffer| self.known_outside.contains(&buffer)) {
            [true, true] => return false,
            [false, true] => self.into.insert(earlier, later),
            [_, false] => self.into.insert(later, earlier),
        };
        true
    }

    fn rename(&self, ops: &mut [TileOp]) {
        ops.iter_mut().flat_map(TileOp::views_mut).for_each(|view| view.buffer = self.name(view.buffer));
    }
}

fn drop_reshapes(segment: &mut Segment) {
    let mut merged = Merged::new(segment);
    segment.ops.retain(|op| {
        let moves_nothing = op.kernel == Kernel::Reshape
            && (op.views().all(|view| view.is_dense()) || op.inputs[0].shape == op.outputs[0].shape);
        !(moves_nothing && merged.merge(op.inputs[0].buffer, op.outputs[0].buffer))
    });
    merged.rename(&mut segment.ops);
}

/// `muladd` rounds after the product, so it gives the same bits.
fn join_multiply_adds(segment: &mut Segment) {
    let liveness = Liveness::of(segment);
    let mut is_joined = vec![false; segment.ops.len()];
    for (index, is_joined) in is_joined.iter_mut().enumerate() {
        let product = &segment.ops[index];
        let Kernel::Binary(Binary::Mul, by) = product.kernel else { continue };
        let result = product.outputs[0];
        let life = liveness.life(result);
        let (&[reader], false) = (life.readers(), life.is_export) else { continue };
        let sum = &segment.ops[reader];
        let Kernel::Binary(Binary::Add, plus) = sum.kernel else { continue };
        let others = Vec::from_iter(sum.inputs.iter().copied().filter(|input| input.buffer != result.buffer));
        let is_a_term = sum.inputs[0] == result || plus == Source::Full && sum.inputs[1] == result;
        if is_a_term && others.len() + 1 == sum.inputs.len() {
            let inputs = product.inputs.iter().copied().chain(others).collect();
            segment.ops[reader] = sum.beside(Kernel::MulAdd(by, plus), inputs, sum.outputs.clone());
            *is_joined = true;
        }
    }
    let mut is_joined = is_joined.into_iter();
    segment.ops.retain(|_| is_joined.next() == Some(false));
}

/// Only the sole reader of a value may overwrite it, so that this puts no order on the operations.
fn work_in_place(segment: &mut Segment) {
    let liveness = Liveness::of(segment);
    let mut merged = Merged::new(segment);
    for op in &segment.ops {
        let is_free = |&&place: &&usize| {
            let input = op.inputs[place];
            let life = liveness.life(input);
            let is_named_once = op.inputs.iter().filter(|other| other.buffer == input.buffer).count() == 1;
            !life.is_import && !life.is_export && life.users.len() == life.writers.len() + 1 && is_named_once
        };
        if let Some(&place) = op.kernel.in_place().iter().find(is_free) {
            merged.merge(op.inputs[place].buffer, op.outputs[0].buffer);
        }
    }
    merged.rename(&mut segment.ops);
}
