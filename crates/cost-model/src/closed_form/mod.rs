//! The time of one instruction on an otherwise idle machine, as sums of the [rules](crate::cost).
//!
//! The analytic engine and the compiler's scheduler both plan with these.

mod occupancy;
mod price;
mod product;
mod store;
mod throughput;
mod traffic;
mod transfer;
mod vector;

pub(crate) use occupancy::Occupancy;
pub use price::{Price, Prices};
pub(crate) use product::ProductOccupancy;
pub(crate) use throughput::Throughput;
pub(crate) use traffic::traffic;
pub(crate) use transfer::{PORT_STAGES, Transfer};
