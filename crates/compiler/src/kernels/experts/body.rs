//! One expert's own operations.

use std::collections::HashMap;

use millstream_graph::Shape;
use millstream_isa::GROUP;

use crate::build::{Address, Builder, Num};
use crate::ir::{BufferId, Expert, Form, Kernel, Piece, TileOp, View};
use crate::kernels::site::{Operand, Site, Tile};
use crate::kernels::tensor::Tokens;

/// Emits one operation.
pub(in crate::kernels) type Expand = fn(&mut Builder, &Site);

/// An expert's operations on some tokens, with their buffers as temporaries.
pub(super) struct Body<'a> {
    site: &'a Site<'a>,
    expert: &'a Expert,
    expand: Expand,
    number: Num,
    tokens: Tokens,
    places: HashMap<BufferId, Address>,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        site: &'a Site,
        expert: &'a Expert,
        expand: Expand,
        number: Num,
        tokens: Tokens,
    ) -> Self {
        Self { site, expert, expand, number, tokens, places: HashMap::new() }
    }

    pub(super) fn bind(&mut self, view: View, address: Address) {
        self.places.insert(view.buffer, address);
    }

    pub(super) fn operand(&mut self, b: &mut Builder, view: View) -> Operand {
        let room = || Address::on_chip(b.temporary(view.bytes(self.tokens.most)));
        Operand { view, address: *self.places.entry(view.buffer).or_insert_with(room), tokens: self.tokens }
    }

    pub(super) fn run(&mut self, b: &mut Builder, ops: &[TileOp]) {
        // All at once, so that no buffer lands on a kernel's temporaries, which the vector unit may still be using.
        for view in ops.iter().flat_map(TileOp::views) {
            self.operand(b, view);
        }
        for op in ops {
            b.scope(|b| {
                let own = |symbol: &crate::ir::Symbol| {
                    b.advance(self.site.symbols[symbol.0], self.number, self.expert.strides[symbol.0])
                };
                let site = Site {
                    op,
                    tile: Tile { tokens: self.tokens, ..self.site.tile },
                    buffers: op.views().map(|view| self.places[&view.buffer]).collect(),
                    symbols: op.symbols.iter().map(own).collect(),
                };
                (self.expand)(b, &site);
            });
        }
    }
}

/// An expert that ends with a product, and perhaps functions of its elements, so that it can give some columns alone.
pub(crate) struct Slabs<'a> {
    /// What that product takes.
    pub(crate) inner: View,
    pub(super) front: &'a [TileOp],
    back: &'a [TileOp],
    output: View,
}

impl<'a> Slabs<'a> {
    pub(crate) fn of(expert: &'a Expert) -> Option<Self> {
        let last = expert.ops.iter().rposition(|op| matches!(op.kernel, Kernel::MatMul { .. }))?;
        let (front, back) = expert.ops.split_at(last);
        let inner = back[0].inputs[0];
        let is_made_before =
            |view: View, op: usize| back[..op].iter().any(|earlier| earlier.outputs[0].buffer == view.buffer);
        let stands_alone =
            (1..back.len()).all(|op| back[op].inputs.iter().all(|&view| is_made_before(view, op)));
        let is_sound = stands_alone && inner.can_spill() && is_made_before(expert.output, back.len());
        is_sound.then_some(Self { inner, front, back, output: expert.output })
    }

    /// The columns in each slab but the last.
    pub(super) fn width(&self, slabs: usize) -> usize {
        self.output.shape.width.div_ceil(slabs).next_multiple_of(GROUP)
    }

    /// The operations from the last product on, and their result, for some columns.
    pub(super) fn back(&self, first: usize, width: usize) -> (Vec<TileOp>, View) {
        let narrow = |view: View| match view.form {
            Form::Codes => view,
            _ => View { shape: Shape::flat(width), ..view },
        };
        let mut ops = self.back.to_vec();
        for op in &mut ops {
            op.piece = Piece { first, ..op.piece };
            op.views_mut().for_each(|view| *view = narrow(*view));
        }
        (ops, narrow(self.output))
    }
}
