//! Experts on all the tokens of a long call, whose inputs and result are in DRAM. Each expert is read once.
//!
//! The result is summed on chip. If it does not fit, each expert first runs up to its last product and spills what that
//! takes. Then the last products run once for each slab of the result's columns, so their weights are still read once.

use millstream_graph::Shape;
use millstream_isa::op::ScalarFn;
use millstream_isa::{GROUP, LINE_BYTES};

use super::body::{Body, Expand, Slabs};
use super::on_chip::typical_use;
use crate::build::{Address, Block, Builder, Num, half_row_bytes};
use crate::ir::{Expert, ExpertsPlan, TileOp, View};
use crate::kernels::site::{Operand, Site};
use crate::kernels::tensor::Tokens;
use crate::kernels::transfer;

const LINE_WORDS: usize = LINE_BYTES / 4;

/// The lists have, for each expert, how many tokens chose it and then which.
fn list_words(tokens: usize, experts: usize, chosen: usize) -> usize {
    tokens * chosen + experts
}

/// For each word of the lists, the inner row's codes and then a line with its step and its weight.
fn inner_row_bytes(inner: View) -> u32 {
    half_row_bytes(inner.shape.width) + LINE_BYTES as u32
}

/// The shape of the fixed buffer that holds the inner rows of all experts, for calls of up to so many tokens.
pub(crate) fn experts_scratch(expert: &Expert, slabs: &Slabs, experts: usize, tokens: usize) -> Shape {
    Shape {
        heads: list_words(tokens, experts, expert.chosen),
        width: inner_row_bytes(slabs.inner) as usize / 4,
    }
}

/// Some of the tokens that chose one expert.
#[derive(Clone, Copy)]
struct Batch {
    number: Num,
    /// The place in the lists of the first of them.
    place: Num,
    tokens: Tokens,
}

struct Experts<'a> {
    site: &'a Site<'a>,
    expert: &'a Expert,
    plan: ExpertsPlan,
    expand: Expand,
    count: usize,
    tokens: Tokens,
    lists: Num,
}

pub(in crate::kernels) fn spilled(
    b: &mut Builder,
    site: &Site,
    expert: &Expert,
    plan: ExpertsPlan,
    expand: Expand,
) {
    let tokens = site.tile.call;
    let count = site.input(1).view.shape.width;
    let lists = b.temporary(4 * (list_words(tokens.most, count, expert.chosen) + 2 * tokens.most) as u64);
    let experts = Experts { site, expert, plan, expand, count, tokens, lists };
    b.scope(|b| experts.list(b));
    let width = expert.output.shape.width;
    let Some(slabs) = Slabs::of(expert).filter(|_| plan.slabs > 1) else {
        let x = experts.keep_input(b);
        return experts.sum(b, 0, width, |b, batch| {
            let mut body = experts.body(batch);
            let weights = experts.run(b, &mut body, &expert.ops, x, batch);
            (body.operand(b, expert.output).tensor().flat(), weights)
        });
    };
    b.scope(|b| {
        let x = experts.keep_input(b);
        experts.each_batch(b, |b, batch| experts.spill_inner(b, &slabs, x, batch));
    });
    for first in (0..width).step_by(slabs.width(plan.slabs)) {
        let cols = slabs.width(plan.slabs).min(width - first);
        let (ops, output) = slabs.back(first, cols);
        b.scope(|b| {
            experts.sum(b, first, cols, |b, batch| {
                let mut body = experts.body(batch);
                let inner = body.operand(b, slabs.inner);
                let weights = experts.reload_inner(b, inner, batch);
                body.run(b, &ops);
                (body.operand(b, output).tensor().flat(), weights)
            });
        });
    }
}

impl Experts<'_> {
    fn body(&self, batch: Batch) -> Body<'_> {
        Body::new(self.site, self.expert, self.expand, batch.number, batch.tokens)
    }

    /// The address of the list at `cursor`.
    fn list_at(&self, b: &mut Builder, cursor: Num) -> Num {
        let place = b.bounded(cursor, list_words(self.tokens.most, self.count, self.expert.chosen));
        b.index(self.lists, place, 4)
    }

    /// Makes the lists from the marks, a group of experts at a time.
    fn list(&self, b: &mut Builder) {
        let all = self.site.input(1);
        let marks = b.floats(self.tokens.most, GROUP).with_rows(self.tokens.count);
        let cursor = b.counter();
        b.repeat(self.count.div_ceil(GROUP), |b, group| {
            let first = b.times(group, GROUP);
            let experts = b.piece(self.count.into(), first, GROUP);
            let address = b.advance(all.address, first, 4);
            b.load(marks.with_cols(experts), address, all.tensor().head_stride());
            b.repeat(experts, |b, within| {
                let list = self.list_at(b, cursor);
                let column = b.along(marks, within);
                b.find(list, column);
                let found = b.read(list, self.tokens.most);
                b.count_on(cursor, found + 1);
            });
        });
    }

    fn each_batch(&self, b: &mut Builder, work: impl Fn(&mut Builder, Batch)) {
        let typical = b.typical(self.tokens.count) as usize;
        let (_, rows_each) = typical_use(self.count, self.expert.chosen, typical);
        let rows = self.plan.rows;
        let cursor = b.counter();
        b.settle();
        b.repeat(self.count, |b, number| {
            let list = self.list_at(b, cursor);
            let count = b.read(list, self.tokens.most);
            b.expect(count, rows_each);
            let batches = b.pieces(count, rows);
            b.repeat(batches, |b, batch| {
                let first = b.times(batch, rows);
                let tokens = Tokens { count: b.piece(count, first, rows), most: rows };
                let place = b.compute(ScalarFn::Add, cursor + 1, first);
                work(b, Batch { number, place, tokens });
            });
            b.count_on(cursor, count + 1);
        });
    }

    /// Calls `work` with each row of a batch, and the token that it is.
    fn each_row(&self, b: &mut Builder, batch: Batch, work: impl Fn(&mut Builder, Num, Num)) {
        b.scope(|b| {
            let entries = b.index(self.lists, batch.place, 4);
            b.repeat(batch.tokens.count, |b, row| {
                let entry = b.index(entries, row, 4);
                let token = b.read(entry, self.tokens.most - 1);
                work(b, row, token);
            });
        });
    }

    /// The input with its steps on chip, and its codes too if the plan keeps them.
    fn keep_input(&self, b: &mut Builder) -> Operand {
        let spilled = self.site.input(0);
        let view = spilled.view;
        let bytes =
            if self.plan.keeps_input { view.bytes(self.tokens.most) } else { 4 * self.tokens.most as u64 };
        let kept = Operand { address: Address::on_chip(b.temporary(bytes)), ..spilled };
        let codes_then_steps = transfer::transfers(b, kept, spilled, 0.into());
        for (block, address) in codes_then_steps.into_iter().skip(usize::from(!self.plan.keeps_input)) {
            b.load(block, address, block.stride);
        }
        kept
    }

    /// Loads a row of `dst` for each token of a batch, from the token's row in DRAM.
    fn load_rows(&self, b: &mut Builder, batch: Batch, dst: Block, first: Address, stride: u32) {
        self.each_row(b, batch, |b, row, token| {
            let (dst, address) = (b.row(dst, row), b.advance(first, token, stride));
            b.in_background(|b| b.load(dst, address, 0));
        });
    }

    /// Brings a batch's inputs together. Loads and copies have a loop each, so that neither waits for the other.
    fn gather(&self, b: &mut Builder, body: &mut Body, x: Operand, batch: Batch) {
        let gathered = body.operand(b, self.expert.input).quantized();
        let width = x.view.shape.width;
        if self.plan.keeps_input {
            return self.each_row(b, batch, |b, row, token| {
                b.copy_quantized((gathered, row), (x.quantized(), token), width);
            });
        }
        let spilled = self.site.input(0);
        let all = spilled.quantized().codes;
        self.load_rows(b, batch, gathered.codes.with_cols(width / 2), spilled.address_of(all), all.stride);
        self.each_row(b, batch, |b, row, token| {
            let (step, source) = (b.row(gathered.steps, row), b.row(x.quantized().steps, token));
            b.copy(step, source);
        });
    }

    /// Runs some of the expert's operations on a batch. Gives a column of its weights, which are loaded meanwhile.
    fn run(&self, b: &mut Builder, body: &mut Body, ops: &[TileOp], x: Operand, batch: Batch) -> Block {
        let lines = self.lines(b, batch, LINE_WORDS);
        self.gather(b, body, x, batch);
        body.run(b, ops);
        b.scope(|b| {
            let weights = self.site.input(2);
            let line_start = b.compute(ScalarFn::And, batch.number, !(LINE_WORDS as i64 - 1));
            let first = b.advance(weights.address, line_start, 4);
            b.in_background(|b| self.load_rows(b, batch, lines, first, weights.tensor().head_stride()));
        });
        let within = b.compute(ScalarFn::And, batch.number, LINE_WORDS - 1);
        b.along(lines, within).with_cols(1)
    }

    /// A temporary with so many words of a line for each row of a batch.
    fn lines(&self, b: &mut Builder, batch: Batch, words: usize) -> Block {
        let address = b.temporary((batch.tokens.most * LINE_BYTES) as u64);
        Block::new(address, LINE_BYTES as u32, batch.tokens.count, words)
    }

    /// Where a batch's inner rows are spilled: their codes, their lines, and the stride of both.
    fn inner_rows(&self, b: &mut Builder, inner: View, batch: Batch) -> (Address, Address, u32) {
        let stride = inner_row_bytes(inner);
        let codes = b.advance(self.site.output(1).address, batch.place, stride);
        (codes, codes + u64::from(half_row_bytes(inner.shape.width)), stride)
    }

    fn spill_inner(&self, b: &mut Builder, slabs: &Slabs, x: Operand, batch: Batch) {
        let mut body = self.body(batch);
        let lines = self.lines(b, batch, 2);
        let inner = body.operand(b, slabs.inner).quantized().with_rows(batch.tokens.count);
        let weights = self.run(b, &mut body, slabs.front, x, batch);
        b.copy(lines.with_cols(1), inner.steps.column());
        b.copy(lines.along(1).with_cols(1), weights.column());
        let (codes_at, lines_at, stride) = self.inner_rows(b, slabs.inner, batch);
        b.store(codes_at, stride, inner.codes.with_cols(slabs.inner.shape.width / 2));
        b.store(lines_at, stride, lines);
    }

    /// Gives a column of the rows' weights.
    fn reload_inner(&self, b: &mut Builder, inner: Operand, batch: Batch) -> Block {
        let rows = inner.quantized().with_rows(batch.tokens.count);
        let lines = self.lines(b, batch, 2);
        let (codes_at, lines_at, stride) = self.inner_rows(b, inner.view, batch);
        b.load(rows.codes.with_cols(inner.view.shape.width / 2), codes_at, stride);
        b.load(lines, lines_at, stride);
        b.copy(rows.steps, lines.column());
        lines.along(1).with_cols(1)
    }

    /// Sums and stores some columns of the result. `run` gives a batch's outputs and their weights.
    fn sum(
        &self,
        b: &mut Builder,
        first: usize,
        cols: usize,
        run: impl Fn(&mut Builder, Batch) -> (Block, Block),
    ) {
        let sums = b.floats(self.tokens.most, cols).with_rows(self.tokens.count);
        b.copy(sums, 0.0);
        self.each_batch(b, |b, batch| {
            let (outputs, weights) = run(b, batch);
            self.each_row(b, batch, |b, row, token| {
                let (dst, output) = (b.row(sums, token), b.row(outputs, row));
                let weight = b.row(weights, row);
                b.mul_add(dst, output, weight.scalar(), dst);
            });
        });
        let result = self.site.output(0);
        b.store(result.address + 4 * first as u64, result.tensor().head_stride(), sums);
    }
}
