//! Products of two computed operands, one of which is packed in the scratchpad.

use millstream_isa::Format;
use millstream_isa::op::Orientation;

use crate::build::{Block, Builder, Matrix, Quantized};

/// Rows of f32 as a temporary matrix.
pub(super) struct Packed {
    matrix: Matrix,
    /// The rows' scales.
    scales: Block,
}

/// The identity matrix as activations.
#[derive(Clone, Copy)]
pub(super) struct Identity(Quantized);

pub(super) fn set_identity(b: &mut Builder, square: Block) {
    b.copy(square, 1.0);
    b.mask(square, 0.0, 0, Some(1), 1);
}

impl Identity {
    pub(super) fn new(b: &mut Builder, size: usize) -> Self {
        let room = b.quantized(size, size);
        b.scope(|b| {
            let square = b.floats(size, size);
            set_identity(b, square);
            Self(b.quantize(room, square))
        })
    }
}

impl Packed {
    /// `rows` has at most `most` rows and columns.
    pub(super) fn new(b: &mut Builder, rows: Block, most: (usize, usize)) -> Self {
        let (matrix, room) = (b.matrix(Format::W16, most.0, most.1), b.quantized(most.0, most.1));
        let quantized = b.quantize(room, rows);
        b.pack(matrix, 0, quantized);
        Self { matrix, scales: quantized.steps }
    }

    /// `dst = x × selfᵀ`, for an `x` of at most `most_rows`.
    pub(super) fn dot_rows(&self, b: &mut Builder, dst: Block, x: Block, most_rows: usize) {
        self.multiply(b, dst, x, (most_rows, self.matrix.cols), Orientation::Plain)
    }

    /// `dst = x × self`, for an `x` of at most `most_rows`. The scales are folded into `x`, which overwrites it.
    pub(super) fn mix_rows(&self, b: &mut Builder, dst: Block, x: Block, most_rows: usize) {
        b.mul(x, x, self.scales.turned().shared_row());
        self.multiply(b, dst, x, (most_rows, self.matrix.rows), Orientation::Transposed)
    }

    /// `dst = selfᵀ`
    pub(super) fn transpose(&self, b: &mut Builder, dst: Block, identity: Identity) {
        b.matmul(dst, identity.0, self.matrix, Orientation::Plain);
    }

    fn multiply(
        &self,
        b: &mut Builder,
        dst: Block,
        x: Block,
        most: (usize, usize),
        orientation: Orientation,
    ) {
        b.scope(|b| {
            let room = b.quantized(most.0, most.1);
            let x = b.quantize(room, x);
            b.matmul(dst, x, self.matrix, orientation);
        })
    }
}
