//! What an operator must compute and move, in counts that no precision or machine changes.

use crate::param::Bank;
use crate::value::{BankId, Shape};

/// What one node demands. Each count is for one token, unless it says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// Floating-point operations, with two for each multiplication by a matrix's weight.
    pub flops: u64,
    /// More of them, for each position that the token attends to.
    pub position_flops: u64,
    /// Multiplications by cached keys and values, for each such position.
    pub position_multiplications: u64,
    /// The most positions that attention sees, if a window limits them.
    pub window: Option<usize>,
    /// One position of each distinct cache that attention reads.
    pub caches_read: Vec<Shape>,
    /// The position that is appended to a cache.
    pub cache_written: Option<Shape>,
    /// Elements in a recurrence's state, which a sequence keeps from token to token.
    pub state_elements: u64,
    /// Earlier inputs that a convolution keeps in the same way, always as f32.
    pub conv_state_elements: u64,
    /// Elements that are read from an input of the graph.
    pub input_elements: u64,
    /// Elements of parameters outside any bank, which all tokens share.
    pub param_elements: u64,
    /// The same within one expert.
    pub expert_param_elements: u64,
    /// How many experts the token goes to. If this is set, the [`matrices`](Self::matrices) are the experts'.
    pub chosen_experts: Option<u64>,
    /// The banks that it multiplies by.
    pub matrices: Vec<MatrixUse>,
}

/// How one token uses a bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixUse {
    /// The bank.
    pub bank: BankId,
    /// How many of its matrices are read.
    pub read: u64,
    /// Products of a matrix and a vector.
    pub products: u64,
    /// Multiplications by weights, in all those products.
    pub multiplications: u64,
}

impl MatrixUse {
    pub(crate) fn new(banks: &[Bank], bank: BankId, read: usize, products: usize) -> Self {
        let weights = banks[bank.0].matrices[0].elements() as u64;
        Self {
            bank,
            read: read as u64,
            products: products as u64,
            multiplications: products as u64 * weights,
        }
    }
}

impl Demand {
    /// Arithmetic alone: `flops` for each of a shape's elements.
    pub(crate) fn per_element(shape: Shape, flops: u64) -> Self {
        Self { flops: flops * shape.elements() as u64, ..Self::default() }
    }

    /// Matrix products alone.
    pub(crate) fn products(matrices: Vec<MatrixUse>) -> Self {
        let flops = matrices.iter().map(|used| 2 * used.multiplications).sum();
        Self { flops, matrices, ..Self::default() }
    }
}
