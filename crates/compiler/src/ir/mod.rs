//! The tile IR: kernels that work on a tile of tokens in virtual buffers.
//!
//! Lowering does not know how many tokens a tile has, so one [`Segment`] serves every program of a graph. Later passes
//! group its operations into [`Stage`]s, which do.

mod buffer;
mod kernel;
mod op;
mod print;
mod symbol;

pub(crate) use buffer::{BufferId, Buffers, Form, View};
pub(crate) use kernel::*;
pub(crate) use op::{Piece, Segment, Stage, TileOp, Timing};
pub(crate) use print::Listing;
pub(crate) use symbol::{CallRows, Constant, Item, Symbol, Symbols, Variable};
