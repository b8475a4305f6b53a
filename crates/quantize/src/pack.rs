//! Writes fitted rows into tiles.

use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::{Format, GROUP};
use rayon::prelude::*;

use crate::fit::Grid;

/// Packs finite `weights`, in rows of `cols`, into tiles that follow each other. Padding is zero.
pub fn pack_rows(format: Format, weights: &[f32], cols: usize) -> Vec<u8> {
    let mut tiles = vec![0; format.matrix_bytes(weights.len() / cols, cols) as usize];
    tiles.par_chunks_mut(format.tile_bytes(cols)).zip(weights.par_chunks(TILE_ROWS * cols)).for_each(
        |(tile, rows)| {
            for (number, row) in rows.chunks(cols).enumerate() {
                // Each arm is compiled for its own format, which makes the layout arithmetic constant.
                match format {
                    Format::W16 => pack_row(Format::W16, row, tile, number),
                    Format::W8 => pack_row(Format::W8, row, tile, number),
                    Format::W6 => pack_row(Format::W6, row, tile, number),
                    Format::W5 => pack_row(Format::W5, row, tile, number),
                    Format::W4 => pack_row(Format::W4, row, tile, number),
                    Format::C8 => pack_row(Format::C8, row, tile, number),
                }
            }
        },
    );
    tiles
}

#[inline(always)]
fn pack_row(format: Format, row: &[f32], tile: &mut [u8], number: usize) {
    let grid = Grid::new(format);
    let row_scale = grid.row_scale(row);
    format::set_row_scale(tile, number, row_scale);
    if row_scale == 0.0 {
        return;
    }
    for (block, weights) in row.chunks(GROUP).enumerate() {
        let group = Grid::group(weights, row_scale);
        let mut scale = 1;
        if format.has_group_scales() {
            scale = grid.group_scale(&group);
            tile[format.scales_offset(block) + number] = scale as u8;
        }
        if scale != 0 {
            let inverse = 1.0 / f32::from(scale);
            for (within, x) in group[..weights.len()].iter().enumerate() {
                format.set_code(tile, number, block * GROUP + within, grid.nearest(x * inverse).0);
            }
        }
    }
}
