//! Kernels that only move data between DRAM and the scratchpad.

use millstream_isa::Format;
use millstream_isa::format::TILE_ROWS;

use super::site::{Operand, Site, Tile};
use crate::build::{Address, Block, Builder, Matrix, Num};
use crate::ir::Form;

pub(super) fn input(b: &mut Builder, site: &Site, stride: u32) {
    let address = b.advance(site.symbols[0], site.tile.first_row, stride);
    b.load(site.output(0).tensor().flat(), address, stride);
}

pub(super) fn by_position(b: &mut Builder, site: &Site) {
    let result = site.output(0).tensor();
    let rows = result.heads(0, result.shape.heads);
    let address = b.advance(site.symbols[0], site.tile.positions.first, rows.stride);
    b.load(rows, address, rows.stride);
}

pub(super) fn output(b: &mut Builder, site: &Site) {
    let rows = site.input(0).tensor().flat();
    let address = b.advance(site.symbols[0], site.tile.first_row, rows.stride);
    b.store(address, rows.stride, rows);
}

pub(super) fn param(b: &mut Builder, site: &Site, stride: u32) {
    b.load(site.output(0).fixed(), site.symbols[0] + 4 * site.op.piece.first as u64, stride);
}

/// The buffer holds whole matrices of `outputs × inputs`, or the piece's rows of one.
pub(super) fn weights(b: &mut Builder, site: &Site, format: Format, inputs: usize, outputs: usize) {
    let dst = site.output(0);
    let matrix = Matrix { format, address: dst.address, rows: outputs, cols: inputs };
    let skipped = (site.op.piece.first / TILE_ROWS * matrix.tile_bytes()) as u64;
    let tiles = matrix.words().with_rows(dst.view.shape.heads);
    b.load(tiles, site.symbols[0] + skipped, tiles.stride);
}

pub(super) fn spill(b: &mut Builder, spilled: Operand, on_chip: Operand, tile: Tile) {
    for (block, address) in transfers(b, on_chip, spilled, tile.first_row) {
        b.store(address, block.stride, block);
    }
}

pub(super) fn reload(b: &mut Builder, on_chip: Operand, spilled: Operand, tile: Tile) {
    for (block, address) in transfers(b, on_chip, spilled, tile.first_row) {
        b.load(block, address, block.stride);
    }
}

/// The words of a tile's buffer, and where they are in the spilled one. No padding moves.
pub(super) fn transfers(
    b: &mut Builder,
    on_chip: Operand,
    spilled: Operand,
    first_row: Num,
) -> Vec<(Block, Address)> {
    let view = on_chip.view;
    let heads = view.shape.heads;
    let at = |b: &mut Builder, whole: Block| {
        b.advance(spilled.address_of(whole), first_row, heads * whole.stride as usize)
    };
    match view.form {
        Form::Floats if view.is_dense() => {
            vec![(on_chip.tensor().heads(0, heads), at(b, spilled.tensor().first_head()))]
        }
        Form::Floats => vec![(on_chip.tensor().rows(b), at(b, spilled.tensor().first_head()))],
        Form::Steps => vec![(on_chip.steps().turned().with_stride(0), at(b, spilled.steps()))],
        Form::Codes => {
            let rows = b.times(on_chip.tokens.count, heads);
            let tile = on_chip.quantized().with_rows(rows);
            let whole = spilled.quantized();
            vec![
                (tile.codes.with_cols(view.shape.width / 2), at(b, whole.codes)),
                (tile.steps.turned().with_stride(0), at(b, whole.steps)),
            ]
        }
        Form::Queries | Form::Window(_) | Form::Fixed => unreachable!("no stage ends while one is live"),
    }
}
