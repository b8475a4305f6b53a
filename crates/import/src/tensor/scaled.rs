//! Matrices of codes, with a scale and perhaps a zero point for each block.

use std::ops::Range;
use std::sync::Arc;

use super::{Elements, Extent, Tensor};
use crate::error::Result;

/// A block's size along an axis that it covers whole.
pub(crate) const WHOLE: usize = usize::MAX;

/// How codes become weights: `(code - zero) × scale`, in f32.
pub(crate) struct Scaling {
    /// Rows and columns in a block. The last block along an axis may be shorter.
    pub block: [usize; 2],
    pub scales: Tensor,
    pub zeros: Option<Tensor>,
    /// Each column's block, if they are not in order.
    pub order: Option<Tensor>,
}

impl Tensor {
    /// The shape of the scales of its blocks.
    pub fn grid(&self, block: [usize; 2]) -> Vec<usize> {
        let mut grid = self.shape.clone();
        for (size, block) in grid.iter_mut().rev().zip(block.into_iter().rev()) {
            *size = size.div_ceil(block);
        }
        grid
    }

    /// The weights that these codes stand for.
    pub fn scaled(self, Scaling { block, scales, zeros, order }: Scaling) -> Result<Self> {
        let [.., rows, cols] = self.shape[..] else { return Err(self.misshapen("a matrix")) };
        let grid = self.grid(block);
        [&scales].into_iter().chain(&zeros).try_for_each(|tensor| tensor.require_shape(&grid))?;
        let blocks = [rows.div_ceil(block[0]), cols.div_ceil(block[1])];
        if let Some(order) = &order {
            order.require_shape(&[cols])?;
            if let Some(group) =
                order.values().into_iter().find(|group| !(0.0..blocks[1] as f32).contains(group))
            {
                let problem = format!(
                    "names group {group}, but there are {}; download or quantize the model again",
                    blocks[1]
                );
                return Err(order.error(problem));
            }
        }
        let [zeros, order] = [zeros, order].map(|tensor| tensor.map(|tensor| tensor.elements));
        let (codes, shape) = (self.elements.clone(), self.shape.clone());
        Ok(self
            .with(shape, Scaled { rows, cols, block, blocks, codes, scales: scales.elements, zeros, order }))
    }
}

#[derive(Debug)]
struct Scaled {
    rows: usize,
    cols: usize,
    block: [usize; 2],
    /// Along each axis of one matrix.
    blocks: [usize; 2],
    codes: Arc<dyn Elements>,
    scales: Arc<dyn Elements>,
    zeros: Option<Arc<dyn Elements>>,
    order: Option<Arc<dyn Elements>>,
}

impl Scaled {
    /// The first of the scales of a row, which counts through all the matrices.
    fn first_scale(&self, row: usize) -> usize {
        (row / self.rows * self.blocks[0] + row % self.rows / self.block[0]) * self.blocks[1]
    }

    /// Turns the codes of a row, from a column on, into weights.
    fn scale(&self, row: usize, col: usize, codes: &mut [f32]) {
        let width = self.block[1];
        let blocks = match self.order {
            Some(_) => 0..self.blocks[1],
            None => col / width..(col + codes.len()).div_ceil(width),
        };
        let mut both = vec![0.0; 2 * blocks.len()];
        let (scales, zeros) = both.split_at_mut(blocks.len());
        let first = self.first_scale(row) + blocks.start;
        self.scales.read(first, 1, scales);
        self.zeros.iter().for_each(|stored| stored.read(first, 1, zeros));

        if let Some(order) = &self.order {
            let mut groups = vec![0.0; codes.len()];
            order.read(col, 1, &mut groups);
            for (code, group) in codes.iter_mut().zip(groups) {
                // The groups were checked, but the file may have changed since.
                let group = (group as usize).min(scales.len() - 1);
                *code = (*code - zeros[group]) * scales[group];
            }
            return;
        }
        let (first, rest) = codes.split_at_mut((width - col % width).min(codes.len()));
        for (codes, (scale, zero)) in
            [first].into_iter().chain(rest.chunks_mut(width)).zip(scales.iter().zip(zeros))
        {
            codes.iter_mut().for_each(|code| *code = (*code - *zero) * scale);
        }
    }
}

impl Elements for Scaled {
    fn read(&self, mut start: usize, stride: usize, mut out: &mut [f32]) {
        self.codes.read(start, stride, out);
        while !out.is_empty() {
            let (row, col) = (start / self.cols, start % self.cols);
            let (now, later) = out.split_at_mut(if stride == 1 { out.len().min(self.cols - col) } else { 1 });
            self.scale(row, col, now);
            start += now.len() * stride;
            out = later;
        }
    }

    fn extents(&self, elements: Range<usize>) -> Vec<Extent> {
        let (first_row, last_row) = (elements.start / self.cols, elements.end.saturating_sub(1) / self.cols);
        let scales = self.first_scale(first_row)..self.first_scale(last_row) + self.blocks[1];
        let tables = self.zeros.iter().chain([&self.scales]).flat_map(|table| table.extents(scales.clone()));
        tables.chain(self.codes.extents(elements)).collect()
    }
}
