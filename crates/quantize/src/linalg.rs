//! The linear algebra of calibration: products by `matrixmultiply`, and a Cholesky factorisation on top. Threads share
//! work in pieces of fixed sizes, so their number changes no bit.

use std::hint::black_box;
use std::ops::{Index, IndexMut, Range};
use std::time::Instant;

use rayon::prelude::*;

/// Columns of a triangle that one product fills. Wider strips compute more of the other triangle.
const STRIP: usize = 128;
/// Columns of a product that a thread takes at once.
const SHARE: usize = 192;
/// Columns that are factored one by one, after a product has brought them up to date.
const PANEL: usize = 32;

/// A matrix whose columns lie end to end.
#[derive(Clone)]
pub(crate) struct Matrix {
    rows: usize,
    elements: Vec<f32>,
}

/// A matrix within a slice. Every element that the shape and the strides reach is in the slice.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    elements: &'a [f32],
    rows: usize,
    cols: usize,
    row_stride: usize,
    col_stride: usize,
}

impl<'a> View<'a> {
    /// Columns of `rows` elements, end to end.
    pub(crate) fn of_columns(elements: &'a [f32], rows: usize) -> Self {
        Self { elements, rows, cols: elements.len() / rows.max(1), row_stride: 1, col_stride: rows }
    }

    pub(crate) fn transposed(self) -> Self {
        let Self { elements, rows, cols, row_stride, col_stride } = self;
        Self { elements, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    pub(crate) fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let start = rows.start * self.row_stride + cols.start * self.col_stride;
        // Only an empty part can start past the end.
        let elements = self.elements.get(start..).unwrap_or_default();
        Self { elements, rows: rows.len(), cols: cols.len(), ..self }
    }
}

/// Adds `scale × a × b` to the matrix at the start of `out`, whose columns begin `stride` apart.
fn add_product(out: &mut [f32], stride: usize, scale: f32, a: View, b: View) {
    assert!(a.cols == b.rows);
    if a.rows == 0 || a.cols == 0 || b.cols == 0 {
        return;
    }
    assert!(a.rows <= stride && (b.cols - 1) * stride + a.rows <= out.len());
    // SAFETY: a view reaches only elements of its slice. The assertions keep the result within `out`, which nothing
    // else borrows, and keep its columns apart.
    unsafe {
        matrixmultiply::sgemm(
            a.rows,
            a.cols,
            b.cols,
            scale,
            a.elements.as_ptr(),
            a.row_stride as isize,
            a.col_stride as isize,
            b.elements.as_ptr(),
            b.row_stride as isize,
            b.col_stride as isize,
            1.0,
            out.as_mut_ptr(),
            1,
            stride as isize,
        );
    }
}

impl Matrix {
    pub(crate) fn zeros(rows: usize, cols: usize) -> Self {
        Self { rows, elements: vec![0.0; rows * cols] }
    }

    /// Columns of `rows` elements, end to end.
    pub(crate) fn of_columns(elements: Vec<f32>, rows: usize) -> Self {
        Self { rows, elements }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn cols(&self) -> usize {
        self.elements.len() / self.rows.max(1)
    }

    pub(crate) fn elements(&self) -> &[f32] {
        &self.elements
    }

    pub(crate) fn into_elements(self) -> Vec<f32> {
        self.elements
    }

    pub(crate) fn columns_mut(&mut self) -> std::slice::ChunksMut<'_, f32> {
        self.elements.chunks_mut(self.rows)
    }

    pub(crate) fn from_fn(rows: usize, cols: usize, element: impl Fn(usize, usize) -> f32) -> Self {
        let mut elements = Vec::with_capacity(rows * cols);
        (0..cols).for_each(|col| elements.extend((0..rows).map(|row| element(row, col))));
        Self { rows, elements }
    }

    pub(crate) fn product(a: View, b: View) -> Self {
        let mut product = Self::zeros(a.rows, b.cols);
        product.add_product(0, a, b);
        product
    }

    pub(crate) fn view(&self) -> View<'_> {
        View::of_columns(&self.elements, self.rows)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &[f32]> {
        self.elements.chunks(self.rows)
    }

    /// Adds `a × b` to the columns from `first` on.
    pub(crate) fn add_product(&mut self, first: usize, a: View, b: View) {
        add_product(&mut self.elements[first * self.rows..], self.rows, 1.0, a, b);
    }

    /// Adds `a × b`, with the threads sharing the columns.
    pub(crate) fn add_shared_product(&mut self, a: View, b: View) {
        let rows = self.rows;
        self.elements.par_chunks_mut(SHARE * rows).enumerate().for_each(|(number, share)| {
            let first = number * SHARE;
            add_product(share, rows, 1.0, a, b.part(0..b.rows, first..first + share.len() / rows));
        });
    }

    /// Adds `x × xᵀ` to the lower triangle. What lies above it means nothing afterwards.
    pub(crate) fn add_gram(&mut self, x: View) {
        let size = self.rows;
        self.elements.par_chunks_mut(STRIP * size).enumerate().for_each(|(number, columns)| {
            let first = number * STRIP;
            let strip = x.part(first..size.min(first + STRIP), 0..x.cols);
            add_product(&mut columns[first..], size, 1.0, x.part(first..size, 0..x.cols), strip.transposed());
        });
    }

    /// Replaces each row `b` by the `x` for which `x × U = b`, or `x × Uᵀ = b` if `transposed`. `U` has ones on its
    /// diagonal, and the elements of `lower` below it.
    pub(crate) fn divide_by_triangle(&mut self, lower: View, transposed: bool) {
        let (rows, size) = (self.rows, self.cols());
        let mut panels = Vec::from_iter((0..size).step_by(STRIP).map(|first| first..size.min(first + STRIP)));
        if !transposed {
            panels.reverse();
        }
        let triangle = if transposed { lower.transposed() } else { lower };
        for panel in panels {
            let (before, rest) = self.elements.split_at_mut(panel.start * rows);
            let (columns, after) = rest.split_at_mut(panel.len() * rows);
            let (solved, places) =
                if transposed { (before, 0..panel.start) } else { (after, panel.end..size) };
            add_product(
                columns,
                rows,
                -1.0,
                View::of_columns(solved, rows),
                triangle.part(places, panel.clone()),
            );
            let mut columns = Vec::from_iter(panel.zip(columns.chunks_mut(rows)));
            if !transposed {
                columns.reverse();
            }
            for next in 1..columns.len() {
                let (solved, rest) = columns.split_at_mut(next);
                let (k, column) = &mut rest[0];
                for (j, other) in solved {
                    let share = triangle[(*j, *k)];
                    column.iter_mut().zip(other.iter()).for_each(|(element, x)| *element -= share * x);
                }
            }
        }
    }

    /// From the lower triangle of a symmetric matrix, that of the `L` for which it is `L × Lᵀ`. `None` unless it is
    /// positive definite.
    pub(crate) fn cholesky(mut self) -> Option<Self> {
        let size = self.rows;
        for first in (0..size).step_by(PANEL) {
            let end = size.min(first + PANEL);
            let (factored, panel) = self.elements[..end * size].split_at_mut(first * size);
            let factored = View::of_columns(factored, size);
            let beside = factored.part(first..end, 0..first).transposed();
            add_product(&mut panel[first..], size, -1.0, factored.part(first..size, 0..first), beside);
            for col in first..end {
                let (earlier, rest) = panel.split_at_mut((col - first) * size);
                let column = &mut rest[col..size];
                for other in earlier.chunks(size).map(|other| &other[col..]) {
                    column.iter_mut().zip(other).for_each(|(element, x)| *element -= other[0] * x);
                }
                let pivot = Some(column[0].sqrt()).filter(|pivot| pivot.is_normal())?;
                column.iter_mut().for_each(|element| *element /= pivot);
            }
        }
        Some(self)
    }
}

/// The pace of all the threads at large products. It is the best of some short rounds, since a cold start or another
/// process can slow any one of them.
pub fn measure_flops_per_second() -> f64 {
    const SIZE: usize = 512;
    const ROUNDS: usize = 24;
    let square = Matrix::from_fn(SIZE, SIZE, |row, col| (row ^ col) as f32);
    let round = || {
        let started = Instant::now();
        rayon::broadcast(|_| drop(black_box(Matrix::product(square.view(), square.view()))));
        started.elapsed().as_secs_f64()
    };
    let least_seconds = (0..ROUNDS).map(|_| round()).fold(f64::INFINITY, f64::min);
    (2 * SIZE.pow(3) * rayon::current_num_threads()) as f64 / least_seconds
}

impl Index<(usize, usize)> for Matrix {
    type Output = f32;

    #[inline]
    fn index(&self, (row, col): (usize, usize)) -> &f32 {
        &self.elements[col * self.rows + row]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut f32 {
        &mut self.elements[col * self.rows + row]
    }
}

impl Index<(usize, usize)> for View<'_> {
    type Output = f32;

    #[inline]
    fn index(&self, (row, col): (usize, usize)) -> &f32 {
        &self.elements[row * self.row_stride + col * self.col_stride]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_of_a_gram_matrix_is_the_triangle_that_made_it() {
        for size in [1, PANEL, STRIP + PANEL + 5] {
            let triangle = Matrix::from_fn(size, size, |row, col| match row.cmp(&col) {
                std::cmp::Ordering::Less => 0.0,
                std::cmp::Ordering::Equal => 2.0 + (row % 3) as f32,
                std::cmp::Ordering::Greater => 0.1 * ((row * row + 7 * col * row) as f32).sin(),
            });
            let mut gram = Matrix::zeros(size, size);
            (0..4).for_each(|_| gram.add_gram(triangle.view()));
            let factor = gram.cholesky().unwrap();
            for (row, col) in (0..size).flat_map(|row| (0..=row).map(move |col| (row, col))) {
                assert!((factor[(row, col)] - 2.0 * triangle[(row, col)]).abs() < 1e-4, "{row} {col}");
            }
        }
    }

    #[test]
    fn only_a_positive_definite_matrix_has_a_factor() {
        for off_diagonal in [1.0, 2.0, f32::NAN] {
            let matrix = Matrix::from_fn(2, 2, |row, col| if row == col { 1.0 } else { off_diagonal });
            assert!(matrix.cholesky().is_none(), "{off_diagonal}");
        }
    }
}
