//! One method for each instruction, taking its shape from a block.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::*;
use millstream_isa::operand::{DramRows, Tiles, VectorSource};
use millstream_isa::{Format, Waits};

use super::{Address, Block, Builder, Num, Quantized};

/// A packed matrix whose tiles follow each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(crate) format: Format,
    pub(crate) address: Address,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
}

impl Matrix {
    pub(crate) fn tile_bytes(self) -> usize {
        self.format.tile_bytes(self.cols)
    }

    pub(crate) fn bytes(self) -> u64 {
        self.format.matrix_bytes(self.rows, self.cols)
    }

    fn tiles(self) -> Tiles {
        let stride = self.tile_bytes() as u32;
        Tiles { space: self.address.space(), address: self.address.offset.into(), stride }
    }

    /// The matrix so many places further on in a run of equal ones.
    pub(crate) fn skip(self, matrices: usize) -> Self {
        Self { address: self.address + matrices as u64 * self.bytes(), ..self }
    }

    /// A row of words for each tile of a matrix that is on chip.
    pub(crate) fn words(self) -> Block {
        let tile_bytes = self.tile_bytes();
        Block::new(self.address.offset, tile_bytes as u32, self.rows.div_ceil(TILE_ROWS), tile_bytes / 4)
    }
}

impl Builder<'_> {
    pub(crate) fn binary(
        &mut self,
        function: BinaryFn,
        dst: Block,
        a: impl Into<VectorSource>,
        b: impl Into<VectorSource>,
    ) {
        self.push(Binary {
            function,
            dst: dst.into(),
            a: a.into(),
            b: b.into(),
            rows: dst.rows.into(),
            cols: dst.cols.into(),
        });
    }

    pub(crate) fn add(&mut self, dst: Block, a: impl Into<VectorSource>, b: impl Into<VectorSource>) {
        self.binary(BinaryFn::Add, dst, a, b);
    }

    pub(crate) fn sub(&mut self, dst: Block, a: impl Into<VectorSource>, b: impl Into<VectorSource>) {
        self.binary(BinaryFn::Sub, dst, a, b);
    }

    pub(crate) fn mul(&mut self, dst: Block, a: impl Into<VectorSource>, b: impl Into<VectorSource>) {
        self.binary(BinaryFn::Mul, dst, a, b);
    }

    pub(crate) fn mul_add(
        &mut self,
        dst: Block,
        a: impl Into<VectorSource>,
        b: impl Into<VectorSource>,
        c: impl Into<VectorSource>,
    ) {
        let (rows, cols) = (dst.rows.into(), dst.cols.into());
        self.push(MulAdd { dst: dst.into(), a: a.into(), b: b.into(), c: c.into(), rows, cols });
    }

    pub(crate) fn special(&mut self, function: SpecialFn, dst: Block, src: impl Into<VectorSource>) {
        self.push(Special {
            function,
            dst: dst.into(),
            src: src.into(),
            rows: dst.rows.into(),
            cols: dst.cols.into(),
        });
    }

    /// Reduces each row of `a × b`, which has the shape of `a`, into a column.
    pub(crate) fn reduce(&mut self, function: ReduceFn, dst: Block, a: Block, b: impl Into<VectorSource>) {
        let dst = dst.with_rows(a.rows).into();
        self.push(Reduce {
            function,
            dst,
            a: a.into(),
            b: b.into(),
            rows: a.rows.into(),
            cols: a.cols.into(),
        });
    }

    pub(crate) fn copy(&mut self, dst: Block, src: impl Into<VectorSource>) {
        self.push(Move { dst: dst.into(), src: src.into(), rows: dst.rows.into(), cols: dst.cols.into() });
    }

    pub(crate) fn convert(&mut self, function: ConvertFn, dst: Block, src: Block) {
        self.push(Convert {
            function,
            dst: dst.into(),
            src: src.into(),
            rows: dst.rows.into(),
            cols: dst.cols.into(),
        });
    }

    /// Fills all but the `width` columns that end with column `last + row ÷ repeat`; `None` is any width.
    pub(crate) fn mask(
        &mut self,
        dst: Block,
        fill: f32,
        last: impl Into<Num>,
        width: Option<usize>,
        repeat: usize,
    ) {
        let (last, width) = (last.into().into(), width.map_or(u32::MAX, |width| width as u32));
        let (rows, cols) = (dst.rows.into(), dst.cols.into());
        self.push(Mask {
            dst: dst.into(),
            fill: fill.into(),
            last,
            width,
            repeat: repeat as u32,
            rows,
            cols,
        });
    }

    pub(crate) fn top_k(&mut self, dst: Block, src: Block, count: usize) {
        self.push(TopK {
            dst: dst.into(),
            src: src.into(),
            count: count as u32,
            rows: dst.rows.into(),
            cols: dst.cols.into(),
        });
    }

    /// Lists the rows of `src` whose first word is not zero.
    pub(crate) fn find(&mut self, list: Num, src: Block) {
        self.push(Find { dst: list.into(), src: src.into(), rows: src.rows.into() });
    }

    /// Rounds `src` to multiples of the power of two in `step`.
    pub(crate) fn round(&mut self, codes: Block, src: Block, step: impl Into<VectorSource>) {
        let dst = codes.with_rows(src.rows).into();
        self.push(Quantize {
            dst,
            src: src.into(),
            step: step.into(),
            rows: src.rows.into(),
            cols: src.cols.into(),
        });
    }

    /// Quantizes `src` into `room`, and returns the part that it fills.
    pub(crate) fn quantize(&mut self, room: Quantized, src: Block) -> Quantized {
        let filled = Quantized { codes: room.codes.with_cols(src.cols), ..room }.with_rows(src.rows);
        self.reduce(ReduceFn::Step, filled.steps, src, 1.0);
        self.round(filled.codes, src, filled.steps.column());
        filled
    }

    /// Copies one row of `width` codes, with its step.
    pub(crate) fn copy_quantized(
        &mut self,
        (dst, to): (Quantized, Num),
        (src, from): (Quantized, Num),
        width: usize,
    ) {
        self.scope(|b| {
            let (codes, source) = (b.row(dst.codes, to), b.row(src.codes, from));
            b.copy(codes.with_cols(width.div_ceil(2)), source);
        });
        self.scope(|b| {
            let (step, source) = (b.row(dst.steps, to), b.row(src.steps, from));
            b.copy(step, source);
        });
    }

    pub(crate) fn matmul(&mut self, dst: Block, src: Quantized, matrix: Matrix, orientation: Orientation) {
        self.push_at(
            matrix.address,
            MatMul {
                format: matrix.format,
                orientation,
                dst: dst.into(),
                src: src.codes.into(),
                step: src.steps.into(),
                weights: matrix.tiles(),
                rows: dst.rows.into(),
                inputs: src.codes.cols.into(),
                outputs: dst.cols.into(),
                fetch: Waits::NONE,
            },
        );
    }

    /// Writes the rows into a matrix from row `first` on, wrapping at its end. Their steps become row scales.
    pub(crate) fn pack(&mut self, matrix: Matrix, first: impl Into<Num>, src: Quantized) {
        self.push_at(
            matrix.address,
            Pack {
                format: matrix.format,
                dst: matrix.tiles(),
                src: src.codes.into(),
                scale: src.steps.into(),
                first: first.into().into(),
                capacity: matrix.rows as u32,
                rows: src.codes.rows.into(),
                cols: src.codes.cols.into(),
            },
        );
    }

    /// A temporary matrix.
    pub(crate) fn matrix(&mut self, format: Format, rows: usize, cols: usize) -> Matrix {
        let address = Address::on_chip(self.temporary(format.matrix_bytes(rows, cols)));
        Matrix { format, address, rows, cols }
    }

    /// The matrix `number` places further on in a run of equal ones.
    pub(crate) fn nth(&mut self, matrix: Matrix, number: Num) -> Matrix {
        Matrix { address: self.advance(matrix.address, number, matrix.bytes()), ..matrix }
    }

    /// Part `number` of a matrix that is cut into parts of `rows`, a whole number of tiles.
    pub(crate) fn part(&mut self, matrix: Matrix, rows: usize, number: Num) -> Matrix {
        debug_assert!(rows.is_multiple_of(TILE_ROWS));
        self.nth(Matrix { rows, ..matrix }, number)
    }

    pub(crate) fn load(&mut self, dst: Block, address: Address, stride: u32) {
        let src = DramRows { address: address.offset.into(), stride };
        self.push_at(address, Load { dst: dst.into(), src, rows: dst.rows.into(), cols: dst.cols.into() });
    }

    pub(crate) fn store(&mut self, address: Address, stride: u32, src: Block) {
        let dst = DramRows { address: address.offset.into(), stride };
        self.push_at(address, Store { dst, src: src.into(), rows: src.rows.into(), cols: src.cols.into() });
    }
}
