//! Parameters: views of a checkpoint's tensors, described by shapes alone.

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
