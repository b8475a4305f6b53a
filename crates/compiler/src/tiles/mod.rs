//! The passes over the tile IR, in the order in which they run.
//!
//! [`lower`] runs once for each graph. For each program, a search then decides on pieces, tiles and stages by trying
//! the later passes on one layer of each kind, and the passes carry those decisions out.

mod allocate;
mod decision;
mod emit;
mod fuse;
mod liveness;
mod lower;
mod on_chip;
mod price;
mod schedule;
mod split;
mod staged;
mod tile;
mod trial;

pub(crate) use allocate::Allocated;
pub(crate) use decision::{Decision, Estimate, Program};
pub(crate) use emit::{ARGUMENTS, emit};
pub(crate) use fuse::fuse;
pub(crate) use lower::{Lowered, lower};
pub(crate) use on_chip::{in_one_stage, interleaved};
pub(crate) use price::Pricer;
pub(crate) use schedule::{SHARES, Scheduled, schedule};
pub(crate) use split::split;
pub(crate) use staged::in_stages;
pub(crate) use tile::{Priced, tile};
pub(crate) use trial::Search;
