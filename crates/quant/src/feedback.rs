//! GPTQ's error feedback: columns are rounded one by one, and those that remain make up for each one's error.
//!
//! With the inputs' second moments factored as `L·Lᵀ`, a row's error `e` costs `Σₖ (Σⱼ Lⱼₖ·eⱼ)²` at the output.
//! `L` is lower triangular, so going from the last column to the first leaves one free choice in each term.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatRef, Par, Side};
use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::{Format, GROUP};

use crate::fit::Grid;

/// Columns whose errors reach the remaining ones in one product.
const BLOCK: usize = 32;
/// An input may count as much as this many typical ones. A sequence's first token can outweigh all the rest.
const LOUDEST_INPUT: f32 = 64.0;
/// Added to the moments' diagonal, as a share of its median.
const DAMPING: f32 = 0.01;
/// Added again for each column per input, since few inputs show correlations that are not there.
const SCARCITY_DAMPING: f32 = 0.5;

/// How the errors of a matrix's columns add up at its output.
pub(crate) struct Feedback {
    /// Columns from the least to the most active.
    order: Vec<usize>,
    /// `L` in that order, with each column divided by its diagonal.
    spread: Mat<f32>,
    /// The squares of that diagonal, by original column and padded to whole groups: what a rounding error costs.
    importance: Vec<f32>,
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.filter(|&value| value > 0.0).collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Feedback {
    /// Learns from batches of input rows. `None` if they say nothing: all zero, or beyond f32.
    ///
    /// If the products are `attended` to, each batch is a sequence. Most attention goes to its first token, whose error
    /// so reaches every other; it counts as much as all of them together.
    pub(crate) fn learn(batches: &[&[f32]], cols: usize, attended: bool) -> Option<Self> {
        let energy = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>();
        let rows = || batches.iter().flat_map(|batch| batch.chunks(cols));
        let (count, typical) = (rows().count(), median(rows().map(energy)));
        let mut moments = Mat::<f32>::zeros(cols, cols);
        for batch in batches {
            let mut scaled = batch.to_vec();
            for (number, row) in scaled.chunks_mut(cols).enumerate() {
                let gain = match energy(row) {
                    sink if attended && number == 0 && sink.is_normal() => {
                        ((batch.len() / cols) as f32).sqrt() / sink.sqrt()
                    }
                    energy => typical.max(energy / LOUDEST_INPUT).sqrt().recip(),
                };
                row.iter_mut().for_each(|x| *x *= gain);
            }
            let x = MatRef::from_column_major_slice(&scaled, cols, scaled.len() / cols);
            let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            let weight = 1.0 / count as f32;
            triangular::matmul(
                &mut moments,
                lower,
                Accum::Add,
                x,
                whole,
                x.transpose(),
                whole,
                weight,
                Par::Seq,
            );
        }
        let mut order: Vec<usize> = (0..cols).collect();
        order.sort_by(|&a, &b| moments[(a, a)].total_cmp(&moments[(b, b)]));
        let damping = median((0..cols).map(|col| moments[(col, col)]))
            * (DAMPING + SCARCITY_DAMPING * cols as f32 / count as f32);
        let factor = |damping: f32| {
            let ordered = Mat::from_fn(cols, cols, |j, k| {
                let (a, b) = (order[j], order[k]);
                moments[(a.max(b), a.min(b))] + if j == k { damping } else { 0.0 }
            });
            ordered.llt(Side::Lower).ok()
        };
        // Rounding can leave the moments of very uneven inputs short of positive.
        let factors = [1.0, 30.0, 1000.0].into_iter().find_map(|more| factor(damping * more))?;
        let lower = factors.L();
        let spread = Mat::from_fn(cols, cols, |j, k| if j > k { lower[(j, k)] / lower[(k, k)] } else { 0.0 });
        let mut importance = vec![0.0; cols.next_multiple_of(GROUP)];
        (0..cols).for_each(|k| importance[order[k]] = lower[(k, k)] * lower[(k, k)]);
        (typical.is_normal() && spread.is_all_finite()).then_some(Self { order, spread, importance })
    }

    /// Packs rows as `pack_rows` does. Also returns their squared error at the output, for an input of unit energy.
    pub(crate) fn pack(&self, format: Format, weights: &[f32]) -> (Vec<u8>, f64) {
        let (cols, grid) = (self.order.len(), Grid::new(format));
        let (rows, tile_bytes) = (weights.len() / cols, format.tile_bytes(cols));
        let mut tiles = vec![0; format.matrix_bytes(rows, cols) as usize];
        let steps = self.fix_scales(format, weights, &mut tiles);
        let originals = Mat::from_fn(rows, cols, |row, k| weights[row * cols + self.order[k]]);
        let (mut targets, mut errors) = (originals.clone(), Mat::<f32>::zeros(rows, cols));
        let (mut codes, mut loss) = (vec![0; rows], 0.0);
        for start in (0..cols).step_by(BLOCK).rev() {
            let end = cols.min(start + BLOCK);
            let (block, spread) = (targets.get_mut(.., start..end), self.spread.get(end.., start..end));
            matmul(block, Accum::Add, errors.get(.., end..), spread, 1.0, Par::Seq);
            for k in (start..end).rev() {
                let col = self.order[k];
                let (steps, error) = (steps.col_as_slice(col / GROUP), errors.col_as_slice_mut(k));
                let (target, original, mut missed) =
                    (targets.col_as_slice(k), originals.col_as_slice(k), 0.0);
                for row in 0..rows {
                    let (code, level) =
                        grid.nearest(if steps[row] == 0.0 { 0.0 } else { target[row] / steps[row] });
                    (codes[row], error[row]) = (code, original[row] - level * steps[row]);
                    missed += (target[row] - level * steps[row]).powi(2);
                }
                loss += f64::from(missed) * f64::from(self.importance[col]);
                for (tile, codes) in tiles.chunks_mut(tile_bytes).zip(codes.chunks(TILE_ROWS)) {
                    codes.iter().enumerate().for_each(|(row, &code)| format.set_code(tile, row, col, code));
                }
                for j in start..k {
                    let share = self.spread[(k, j)];
                    targets
                        .col_as_slice_mut(j)
                        .iter_mut()
                        .zip(&*error)
                        .for_each(|(target, error)| *target += share * error);
                }
            }
        }
        (tiles, loss)
    }

    /// Writes every scale, and returns what one unit of code is worth in each row and group.
    fn fix_scales(&self, format: Format, weights: &[f32], tiles: &mut [u8]) -> Mat<f32> {
        let (cols, grid) = (self.order.len(), Grid::new(format));
        let mut steps = Mat::zeros(weights.len() / cols, cols.div_ceil(GROUP));
        for (number, row) in weights.chunks(cols).enumerate() {
            let (tile, within) =
                (&mut tiles[number / TILE_ROWS * format.tile_bytes(cols)..], number % TILE_ROWS);
            let row_scale = grid.row_scale(row);
            format::set_row_scale(tile, within, row_scale);
            let groups = row.chunks(GROUP).zip(self.importance.as_chunks().0).enumerate();
            for (block, (weights, importance)) in groups.filter(|_| row_scale != 0.0) {
                let scale = grid.group_scale(&Grid::group(weights, row_scale), importance);
                tile[format.scales_offset(block) + within] = scale as u8;
                steps[(number, block)] = f32::from(scale) * row_scale;
            }
        }
        steps
    }
}
