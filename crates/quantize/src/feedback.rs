//! GPTQ's error feedback: columns are rounded one by one, and those that remain make up for each one's error.
//!
//! With the inputs' second moments factored as `L·Lᵀ`, a row's error `e` costs `Σₖ (Σⱼ Lⱼₖ·eⱼ)²` at the output.
//! `L` is lower triangular, so going from the last column to the first leaves one free choice in each term.

use millstream_io::{Cancelled, check_cancelled};
use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::{Format, GROUP};

use crate::calibrate::Worth;
use crate::fit::Grid;
use crate::group::{Group, Lanes, fixed_place};
use crate::linalg::{Matrix, View};

/// An input may count as much as this many typical ones. A sequence's first token can outweigh all the rest.
const LOUDEST_INPUT: f32 = 64.0;
/// Added to the moments' diagonal, as a share of its median.
const DAMPING: f32 = 0.01;
/// Added again for each column per distinct input, since few inputs show correlations that are not there.
const SCARCITY_DAMPING: f32 = 2.0;

/// One window's inputs to a matrix.
pub(crate) struct Batch<'a> {
    /// End to end.
    pub(crate) rows: &'a [f32],
    pub(crate) worth: Worth,
}

/// How the errors of a matrix's columns add up at its output.
pub(crate) struct Feedback {
    /// Groups, and the columns within each, from the least to the most active.
    order: Vec<usize>,
    /// `L` in that order, with each column divided by its diagonal.
    spread: Matrix,
    /// The squares of that diagonal: what a rounding error costs.
    importance: Vec<f32>,
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.filter(|&value| value > 0.0).collect();
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Batch<'_> {
    /// The sum of what each row of `cols` counts for.
    pub(crate) fn total(batches: &[Self], cols: usize, value: impl Fn(Worth) -> f32) -> f32 {
        batches.iter().map(|batch| (batch.rows.len() / cols) as f32 * value(batch.worth)).sum()
    }
}

impl Feedback {
    /// Learns from batches of input rows. `None` if they say nothing: all zero, or beyond f32.
    ///
    /// If the products are `attended` to, each batch is a sequence. Most attention goes to its first token, whose error
    /// so reaches every other; it counts as much as all of them together.
    pub(crate) fn learn(
        batches: &[Batch],
        cols: usize,
        attended: bool,
        format: Format,
    ) -> Result<Option<Self>, Cancelled> {
        let energy = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>();
        let typical = median(batches.iter().flat_map(|batch| batch.rows.chunks(cols)).map(energy));
        let total_weight = Batch::total(batches, cols, |worth| worth.weight);
        let mut moments = Matrix::zeros(cols, cols);
        for batch in batches {
            check_cancelled()?;
            let mut scaled = batch.rows.to_vec();
            for (number, row) in scaled.chunks_mut(cols).enumerate() {
                let gain = match energy(row) {
                    sink if attended && number == 0 && sink.is_normal() => {
                        ((batch.rows.len() / cols) as f32).sqrt() / sink.sqrt()
                    }
                    energy => typical.max(energy / LOUDEST_INPUT).sqrt().recip(),
                };
                row.iter_mut().for_each(|x| *x *= gain);
            }
            moments.add_gram(batch.worth.weight / total_weight, View::of_columns(&scaled, cols));
        }
        let distinct = Batch::total(batches, cols, |worth| worth.novelty);
        Ok(Self::factor(&moments, cols, distinct, format).filter(|_| typical.is_normal()))
    }

    /// From the second moments of so many `distinct` inputs.
    fn factor(moments: &Matrix, cols: usize, distinct: f32, format: Format) -> Option<Self> {
        let mut order: Vec<usize> = (0..cols).collect();
        let activity = |col: &usize| moments[(*col, *col)];
        let of_group: Vec<f32> = order
            .chunks(GROUP)
            .map(|group| group.iter().map(activity).sum::<f32>() / group.len() as f32)
            .collect();
        order.sort_by(|a, b| {
            let by_group =
                of_group[a / GROUP].total_cmp(&of_group[b / GROUP]).then((a / GROUP).cmp(&(b / GROUP)));
            by_group
                .then(fixed_place(format, *a).cmp(&fixed_place(format, *b)))
                .then(activity(a).total_cmp(&activity(b)))
        });
        let damping = median((0..cols).map(|col| moments[(col, col)]))
            * (DAMPING + SCARCITY_DAMPING * cols as f32 / distinct);
        let factor = |damping: f32| {
            let ordered = Matrix::from_fn(cols, cols, |j, k| {
                let (a, b) = (order[j], order[k]);
                moments[(a.max(b), a.min(b))] + if j == k { damping } else { 0.0 }
            });
            ordered.cholesky()
        };
        // Rounding can leave the moments of very uneven inputs short of positive.
        let lower = [1.0, 30.0, 1000.0].into_iter().find_map(|more| factor(damping * more))?;
        let spread =
            Matrix::from_fn(cols, cols, |j, k| if j > k { lower[(j, k)] / lower[(k, k)] } else { 0.0 });
        let importance = (0..cols).map(|k| lower[(k, k)] * lower[(k, k)]).collect();
        let is_finite = spread.columns().flatten().all(|share| share.is_finite());
        is_finite.then_some(Self { order, spread, importance })
    }

    /// Packs rows as `pack_rows` does. Also returns their squared error at the output, for an input of unit energy.
    pub(crate) fn pack(&self, format: Format, weights: &[f32]) -> (Vec<u8>, f64) {
        let (cols, grid) = (self.order.len(), Grid::new(format));
        let (rows, tile_bytes) =
            ((weights.len() / cols).next_multiple_of(TILE_ROWS), format.tile_bytes(cols));
        let mut tiles = vec![0; format.matrix_bytes(rows, cols) as usize];
        let mut row_scales: Vec<f32> = weights.chunks(cols).map(|row| grid.row_scale(row)).collect();
        row_scales.resize(rows, 0.0);
        // From here on, weights are in units of their row's scale.
        let originals = Matrix::from_fn(rows, cols, |row, k| match row_scales[row] {
            0.0 => 0.0,
            scale => weights[row * cols + self.order[k]] / scale,
        });
        let (mut targets, mut errors, mut loss) = (originals.clone(), Matrix::zeros(rows, cols), 0.0);
        let mut end = cols;
        for columns in self.order.chunk_by(|a, b| a / GROUP == b / GROUP).rev() {
            let places = end - columns.len()..end;
            let spread = self.spread.view().part(end..cols, places.clone());
            targets.add_product(places.start, errors.view().part(0..rows, end..cols), spread);
            for (tile, first) in tiles.chunks_mut(tile_bytes).zip((0..rows).step_by(TILE_ROWS)) {
                let lanes = |all: &Matrix| -> Vec<Lanes> {
                    places.clone().map(|k| std::array::from_fn(|row| all[(first + row, k)])).collect()
                };
                let group = Group {
                    originals: &lanes(&originals),
                    targets: &lanes(&targets),
                    spread: Some(self.spread.view().part(places.clone(), places.clone())),
                    importance: &self.importance[places.clone()],
                };
                let rounded = group.round(format);
                for (row, &row_scale) in row_scales[first..][..TILE_ROWS].iter().enumerate() {
                    format::set_row_scale(tile, row, row_scale);
                    format.set_group_scale(tile, row, columns[0] / GROUP, rounded.scales[row] as i32);
                    loss += f64::from(rounded.losses[row]) * f64::from(row_scale).powi(2);
                    for (k, &col) in columns.iter().enumerate() {
                        format.set_code(tile, row, col, rounded.codes[k][row]);
                        errors[(first + row, places.start + k)] = rounded.errors[k][row];
                    }
                }
            }
            end = places.start;
        }
        (tiles, loss)
    }
}
