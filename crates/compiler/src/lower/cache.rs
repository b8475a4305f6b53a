//! A cache of keys or values: for each head, a packed matrix with a row for each position.

use millstream_graph::Shape;
use millstream_image::{MAX_CHUNK, Span};
use millstream_isa::Format;
use millstream_isa::op::{BinaryFn, ReduceFn, ScalarFn, SpecialFn};
use millstream_isa::operand::Space;

use super::Target;
use super::tensor::{Positions, Tensor};
use crate::build::{Block, Builder, Matrix, Num, Quantized, Result};
use crate::dram::Variable;

/// Attention visits positions in blocks of this many. It shapes the rounding, so no machine may change it.
pub(super) const ATTENTION_BLOCK: usize = 256;
/// A step whose power of two is 1.
const UNIT_STEP: f32 = 1.0;
const C8_LIMIT: f32 = 127.0;

#[derive(Clone, Copy)]
pub(super) struct Cache {
    /// The first head's matrix.
    matrix: Matrix,
    pub(super) heads: usize,
    pub(super) window: Option<usize>,
    /// Whether positions wrap. The matrix's rows are then a power of two.
    ring: bool,
}

impl Cache {
    pub(super) fn place(
        variable: Variable,
        shape: Shape,
        window: Option<usize>,
        target: &mut Target,
    ) -> Self {
        let whole = target.context.next_multiple_of(ATTENTION_BLOCK);
        let window = window.filter(|&window| window < target.context);
        // Sized for any chunk, so that the machine has no say in the layout.
        let ring = window.map(|window| (window + MAX_CHUNK).next_power_of_two()).filter(|&rows| rows < whole);
        let format = target.options.precision.cache.format();
        let mut matrix = Matrix {
            format,
            space: Space::Dram,
            address: 0.into(),
            rows: ring.unwrap_or(whole),
            cols: shape.width,
        };
        let bytes = shape.heads as u64 * matrix.bytes();
        let span = Span { address: target.dram.variable(variable, bytes), bytes };
        matrix.address = span.address.into();
        if let Some((rows, window)) = ring.zip(window).filter(|_| !target.rings.contains(&span)) {
            target.rings.push(span);
            target.ring_slack = Some(target.ring_slack.unwrap_or(usize::MAX).min(rows - window));
        }
        Self { matrix, heads: shape.heads, window, ring: ring.is_some() }
    }

    /// Wraps a count of `unit` positions to its place in the ring.
    fn wrap(self, b: &mut Builder, count: Num, unit: usize) -> Num {
        if self.ring { b.compute(ScalarFn::And, count, self.matrix.rows / unit - 1) } else { count }
    }

    /// The first head's part of a block of positions.
    pub(super) fn block(self, b: &mut Builder, block: Num) -> Matrix {
        let block = self.wrap(b, block, ATTENTION_BLOCK);
        b.part(self.matrix, ATTENTION_BLOCK, block)
    }

    /// Moves a matrix on by so many heads.
    pub(super) fn skip_heads(self, matrix: Matrix, heads: usize) -> Matrix {
        Matrix { address: matrix.address + heads as u64 * self.matrix.bytes(), ..matrix }
    }

    pub(super) fn append(self, b: &mut Builder, x: Tensor, positions: Positions) -> Result {
        let (rows, room) = (x.rows(b), b.quantized(x.most_rows(), x.shape.width)?);
        let quantized = match self.matrix.format {
            Format::C8 => to_bytes(b, x, rows, room.with_rows(rows.rows))?,
            _ => b.quantize(room, rows),
        };
        let first = self.wrap(b, positions.first, 1);
        for head in 0..self.heads {
            b.pack(
                self.skip_heads(self.matrix, head),
                first,
                quantized.down(head).every(self.heads).with_rows(x.tokens.count),
            );
        }
        Ok(())
    }
}

/// Eight bits cannot spare the one that a power-of-two step wastes, so each row's peak goes exactly to 127.
fn to_bytes(b: &mut Builder, x: Tensor, rows: Block, room: Quantized) -> Result<Quantized> {
    let (scales, inverses) = (room.steps.turned(), b.column(x.most_rows())?.with_rows(rows.rows));
    b.reduce(ReduceFn::Peak, room.steps, rows, 1.0 / C8_LIMIT);
    b.binary(BinaryFn::Max, scales, scales, f32::MIN_POSITIVE);
    b.special(SpecialFn::Recip, inverses.turned(), scales);
    let scaled = b.floats(x.most_rows(), x.shape.width)?.with_rows(rows.rows);
    b.mul(scaled, rows, inverses.column());
    b.round(room.codes, scaled, UNIT_STEP);
    Ok(room)
}
