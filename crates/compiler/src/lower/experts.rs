//! Runs each chosen expert once, in ascending order, on all the tokens that chose it.

use millstream_graph::Unary;
use millstream_isa::op::Orientation;

use super::elementwise::unary;
use super::tensor::Tensor;
use crate::build::{Block, Builder, Matrix, Num, Quantized, Result};

pub(super) struct Experts {
    pub(super) result: Tensor,
    pub(super) x: Quantized,
    pub(super) chosen: Tensor,
    /// A row for each token and a column for each expert.
    pub(super) weights: Block,
    pub(super) gate: Option<Matrix>,
    pub(super) up: Matrix,
    pub(super) down: Matrix,
    pub(super) activation: Unary,
}

impl Experts {
    pub(super) fn lower(&self, b: &mut Builder) -> Result {
        let (tokens, experts) = (self.result.tokens, self.chosen.shape.width);
        b.copy(self.result.flat(), 0.0);
        if tokens.single() {
            return self.each_expert(b, self.chosen.flat().turned(), |b, expert| {
                let output = self.run(b, expert, self.x)?;
                self.add(b, expert, 0.into(), output);
                Ok(())
            });
        }
        // For each expert, how many tokens chose it and then which.
        let list_bytes = 4 * (tokens.most as u32 + 1);
        let lists = Block::new(b.temporary(experts as u64 * u64::from(list_bytes))?, list_bytes, experts, 1);
        b.repeat(experts, |b, expert| {
            let (list, marks) = (b.row(lists, expert), b.along(self.chosen.flat(), expert));
            b.find(list.address, marks);
            Ok(())
        })?;
        self.each_expert(b, lists, |b, expert| {
            let list = b.row(lists, expert).address;
            let count = b.read(list, tokens.most);
            let token_at = |b: &mut Builder, place: Num| {
                let entry = b.index(list + 4, place, 4);
                b.read(entry, tokens.most - 1)
            };
            let gathered = b.quantized(tokens.most, self.up.cols)?.with_rows(count);
            b.repeat(count, |b, place| {
                let token = token_at(b, place);
                b.copy_quantized((gathered, place), (self.x, token), self.up.cols);
                Ok(())
            })?;
            let outputs = self.run(b, expert, gathered)?;
            b.repeat(count, |b, place| {
                let (token, output) = (token_at(b, place), b.row(outputs, place));
                self.add(b, expert, token, output);
                Ok(())
            })
        })
    }

    /// Calls `body` for each expert whose word in the column `used` is not zero.
    fn each_expert(
        &self,
        b: &mut Builder,
        used: Block,
        body: impl Fn(&mut Builder, Num) -> Result,
    ) -> Result {
        let experts = self.chosen.shape.width;
        let list = b.column(experts + 1)?.address;
        b.find(list, used);
        // Once this read has waited, those in the loop need not, and fetches can run ahead of the experts' work.
        let count = b.read(list, experts);
        b.repeat(count, |b, place| {
            let entry = b.index(list + 4, place, 4);
            let expert = b.read(entry, experts - 1);
            body(b, expert)
        })
    }

    /// One expert's outputs for the rows of `x`, in a temporary.
    fn run(&self, b: &mut Builder, expert: Num, x: Quantized) -> Result<Block> {
        let (most, width) = (self.result.tokens.most, self.up.rows);
        let project = |b: &mut Builder, x: Quantized, bank: Matrix| -> Result<Block> {
            let (dst, matrix) = (b.floats(most, bank.rows)?.with_rows(x.codes.rows), b.nth(bank, expert));
            b.matmul(dst, x, matrix, Orientation::Plain);
            Ok(dst)
        };
        let inner = project(b, x, self.gate.unwrap_or(self.up))?;
        unary(b, self.activation, inner, inner, (most, width))?;
        if self.gate.is_some() {
            let up = project(b, x, self.up)?;
            b.mul(inner, inner, up);
        }
        let room = b.quantized(most, width)?;
        let inner = b.quantize(room, inner);
        project(b, inner, self.down)
    }

    /// Adds an expert's weighted output to a token's result.
    fn add(&self, b: &mut Builder, expert: Num, token: Num, output: Block) {
        let (dst, weights) = (b.row(self.result.flat(), token), b.row(self.weights, token));
        let weight = b.along(weights, expert);
        b.mul_add(dst, output, weight.scalar(), dst);
    }
}
