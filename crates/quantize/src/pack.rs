//! Rounds rows plainly into tiles, and compares tiles with their rows.

use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::{Format, GROUP};
use rayon::prelude::*;

use crate::fit::Grid;
use crate::group::{Group, Rounded, fixed_place};
use crate::lanes::{Lanes, by_row, select, vectorized};

/// Packs finite `weights`, in rows of `cols`, into tiles that follow each other. Rows of padding have a scale of zero.
pub fn pack_rows(format: Format, weights: &[f32], cols: usize) -> Vec<u8> {
    let mut order = Vec::from_iter(0..cols);
    order.chunks_mut(GROUP).for_each(|group| group.sort_by_key(|&col| fixed_place(format, col)));
    let mut tiles = vec![0; format.matrix_bytes(weights.len() / cols, cols) as usize];
    tiles.par_chunks_mut(format.tile_bytes(cols)).zip(weights.par_chunks(TILE_ROWS * cols)).for_each(
        |(tile, rows)| {
            vectorized(
                #[inline(always)]
                || pack_tile(format, rows, &order, tile),
            );
        },
    );
    tiles
}

#[inline(always)]
fn pack_tile(format: Format, rows: &[f32], order: &[usize], tile: &mut [u8]) {
    let mut row_scales = [0.0; TILE_ROWS];
    for (number, row) in rows.chunks(order.len()).enumerate() {
        row_scales[number] = Grid::new(format).row_scale(row);
        format::set_row_scale(tile, number, row_scales[number]);
    }
    let mut room: [Lanes; GROUP] = [[0.0; TILE_ROWS]; GROUP];
    for columns in order.chunks(GROUP) {
        let weights = &mut room[..columns.len()];
        for (number, row) in rows.chunks(order.len()).enumerate() {
            weights.iter_mut().zip(columns).for_each(|(column, &col)| column[number] = row[col]);
        }
        for column in &mut *weights {
            let scaled = by_row(|row| column[row] / row_scales[row]);
            *column = select(|row| row_scales[row] == 0.0, [0.0; TILE_ROWS], scaled);
        }
        let group = Group { originals: weights, targets: weights, spread: None, importance: &[1.0; GROUP] };
        let rounded = group.round(format);
        // The formats that are quickest to round get an arm of their own, in which the layout arithmetic is constant.
        match format {
            Format::W16 => write(Format::W16, &rounded, columns, tile),
            Format::W8 => write(Format::W8, &rounded, columns, tile),
            Format::W6 => write(Format::W6, &rounded, columns, tile),
            Format::W5 => write(Format::W5, &rounded, columns, tile),
            Format::W4 => write(Format::W4, &rounded, columns, tile),
            Format::Mxfp4 => write(Format::Mxfp4, &rounded, columns, tile),
            _ => write(format, &rounded, columns, tile),
        }
    }
}

#[inline(always)]
fn write(format: Format, rounded: &Rounded, columns: &[usize], tile: &mut [u8]) {
    for (row, &scale) in rounded.scales.iter().enumerate() {
        format.set_group_scale(tile, row, columns[0] / GROUP, scale as i32);
    }
    for (&col, codes) in columns.iter().zip(&rounded.codes) {
        for (row, &code) in codes.iter().enumerate() {
            format.set_code(tile, row, col, code);
        }
    }
}

/// The weights that one `row` of some tiles stands for, exactly.
pub fn unpack_row(format: Format, tiles: &[u8], row: usize, cols: usize) -> impl Iterator<Item = f64> {
    let (tile, row) = (&tiles[row / TILE_ROWS * format.tile_bytes(cols)..], row % TILE_ROWS);
    (0..cols).step_by(GROUP).flat_map(move |first| {
        let scale =
            f64::from(format.group_scale(tile, row, first / GROUP)) * f64::from(format::row_scale(tile, row));
        (first..cols.min(first + GROUP)).map(move |col| f64::from(format.code(tile, row, col)) * scale)
    })
}

/// The first so many `rows` of some tiles, end to end.
pub(crate) fn unpack_rows(format: Format, tiles: &[u8], rows: usize, cols: usize) -> Vec<f32> {
    let mut weights = vec![0.0; rows * cols];
    weights.par_chunks_mut(cols).enumerate().for_each(|(row, weights)| {
        unpack_row(format, tiles, row, cols)
            .enumerate()
            .for_each(|(col, stored)| weights[col] = stored as f32);
    });
    weights
}

/// How many rows of `weights` the `tiles` do not hold exactly.
pub fn rounded_rows(format: Format, weights: &[f32], cols: usize, tiles: &[u8]) -> usize {
    let is_rounded = |&(number, row): &(usize, &[f32])| {
        row.iter()
            .zip(unpack_row(format, tiles, number, cols))
            .any(|(&weight, stored)| f64::from(weight) != stored)
    };
    weights.par_chunks(cols).enumerate().filter(is_rounded).count()
}
