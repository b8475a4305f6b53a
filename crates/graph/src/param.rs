//! Parameters: views of a checkpoint's tensors, described by shapes alone.

use std::ops::Range;

/// A `rows × cols` view of one stored tensor.
///
/// Element `(r, c)` is the stored element at
/// `offset + (r / run) * run_stride + (r % run) * row_stride + c * col_stride`. That covers slices of
/// fused projections, rows interleaved by head, transposes and repeats, so no graph slices at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// The tensor's usual name on the hub.
    pub tensor: String,
    /// The shape that the config implies for the stored tensor.
    pub stored_shape: Vec<usize>,
    /// Rows of the view; 1 for a vector.
    pub rows: usize,
    /// Columns of the view.
    pub cols: usize,
    /// Where the view's elements lie in the stored tensor.
    pub strides: Strides,
    /// Applied to each element as it is read.
    pub transform: Transform,
}

/// The terms of [`Param`]'s index formula, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strides {
    /// The first element.
    pub offset: usize,
    /// Rows in each evenly spaced run.
    pub run: usize,
    /// From one run to the next.
    pub run_stride: usize,
    /// From one row to the next within a run.
    pub row_stride: usize,
    /// From one column to the next.
    pub col_stride: usize,
}

/// A function of a stored value that is worked out once, at compile time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// `w`
    Plain,
    /// `1 + w`
    OnePlus,
    /// `-exp(w)`
    NegExp,
}

/// What a matrix does in the network. Precision is assigned by role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    /// Attention projections.
    Attention,
    /// Latent attention projections.
    Mla,
    /// Projections into and out of a recurrence.
    Recurrent,
    /// Dense feed-forward matrices.
    Mlp,
    /// Routed experts.
    RoutedExpert,
    /// Shared experts, and the projections around latent experts.
    SharedExpert,
    /// Routers and narrow gate projections, which are small and sensitive.
    Gate,
    /// The output head.
    Head,
    /// The head as the draft network uses it. Its precision cannot change the output.
    DraftHead,
}

/// One matrix, or several of one shape that are indexed by head or by expert.
#[derive(Clone, Debug, PartialEq)]
pub struct Bank {
    /// The matrices, each `outputs × inputs`. Never empty.
    pub matrices: Vec<Param>,
    /// What they do.
    pub role: Role,
    /// The layer that they belong to, from 0.
    pub layer: Option<usize>,
}

impl Param {
    /// A whole stored matrix.
    pub fn matrix(tensor: impl Into<String>, rows: usize, cols: usize) -> Self {
        Self::leading(tensor, &[rows, cols], rows, cols)
    }

    /// A whole stored vector, as one row.
    pub fn vector(tensor: impl Into<String>, len: usize) -> Self {
        Self::leading(tensor, &[len], 1, len)
    }

    /// The first `rows × cols` elements of a tensor of any shape.
    pub fn leading(tensor: impl Into<String>, stored_shape: &[usize], rows: usize, cols: usize) -> Self {
        Self {
            tensor: tensor.into(),
            stored_shape: stored_shape.to_vec(),
            rows,
            cols,
            strides: Strides { offset: 0, run: rows, run_stride: 0, row_stride: cols, col_stride: 1 },
            transform: Transform::Plain,
        }
    }

    /// The same view, read through `transform`.
    pub fn transformed(self, transform: Transform) -> Self {
        Self { transform, ..self }
    }

    /// Elements in the view.
    pub fn elements(&self) -> usize {
        self.rows * self.cols
    }

    /// Where element `(row, col)` lies in the stored tensor.
    pub fn index(&self, row: usize, col: usize) -> usize {
        let Strides { offset, run, run_stride, row_stride, col_stride } = self.strides;
        offset + row / run * run_stride + row % run * row_stride + col * col_stride
    }

    /// The stored elements from the view's first to its last; `None` if it is empty or leaves the tensor.
    pub fn span(&self) -> Option<Range<usize>> {
        let Strides { offset, run, run_stride, row_stride, col_stride } = self.strides;
        let last_row = self.rows.checked_sub(1)?;
        let row_end = |row: usize| {
            let run_start = row.checked_div(run)?.checked_mul(run_stride)?;
            let in_row = self.cols.checked_sub(1)?.checked_mul(col_stride)?.checked_add(1)?;
            offset
                .checked_add(run_start)?
                .checked_add((row % run).checked_mul(row_stride)?)?
                .checked_add(in_row)
        };
        // A short last run may end before the whole one that precedes it.
        let end = row_end(last_row)?.max(row_end((last_row - last_row % run).saturating_sub(1))?);
        let stored = self.stored_shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size))?;
        (end <= stored).then_some(offset..end)
    }

    /// Some rows of a view that is one run.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let strides = Strides { offset: self.index(rows.start, 0), run: rows.len(), ..self.strides };
        Self { rows: rows.len(), strides, ..self.clone() }
    }

    /// Some columns.
    pub fn slice_cols(&self, cols: Range<usize>) -> Self {
        let strides = Strides { offset: self.index(0, cols.start), ..self.strides };
        Self { cols: cols.len(), strides, ..self.clone() }
    }

    /// The same `rows` out of each of `heads` equal blocks of a view that is one run.
    pub fn slice_heads(&self, heads: usize, rows: Range<usize>) -> Self {
        let mut view = self.slice_rows(rows);
        view.rows *= heads;
        view.strides.run_stride = self.rows / heads * self.strides.row_stride;
        view
    }

    /// Rows `first`, `first + 2` and so on, where `first` is 0 or 1 and each run has an even number.
    pub fn every_other_row(&self, first: usize) -> Self {
        let Strides { run, row_stride, .. } = self.strides;
        let strides = Strides {
            offset: self.index(first, 0),
            run: run / 2,
            row_stride: 2 * row_stride,
            ..self.strides
        };
        Self { rows: self.rows / 2, strides, ..self.clone() }
    }

    /// The same of an even number of columns.
    pub fn every_other_col(&self, first: usize) -> Self {
        let strides =
            Strides { offset: self.index(0, first), col_stride: 2 * self.strides.col_stride, ..self.strides };
        Self { cols: self.cols / 2, strides, ..self.clone() }
    }

    /// The transpose of a view that is one run.
    pub fn transposed(self) -> Self {
        let Strides { row_stride, col_stride, .. } = self.strides;
        let strides =
            Strides { run: self.cols, row_stride: col_stride, col_stride: row_stride, ..self.strides };
        Self { rows: self.cols, cols: self.rows, strides, ..self }
    }

    /// Each element of a vector `times` over, in a row of its own.
    pub fn repeated(self, times: usize) -> Self {
        let column = self.transposed();
        Self { cols: times, strides: Strides { col_stride: 0, ..column.strides }, ..column }
    }
}

impl Transform {
    /// The value that the network uses for a stored one.
    pub fn apply(self, stored: f32) -> f32 {
        match self {
            Self::Plain => stored,
            Self::OnePlus => 1.0 + stored,
            Self::NegExp => -libm::expf(stored),
        }
    }
}

impl Bank {
    /// Rows of each matrix.
    pub fn outputs(&self) -> usize {
        self.matrices[0].rows
    }

    /// Weights in all the matrices.
    pub fn weights(&self) -> u64 {
        (self.matrices.len() * self.outputs() * self.inputs()) as u64
    }

    /// Columns of each matrix.
    pub fn inputs(&self) -> usize {
        self.matrices[0].cols
    }
}
