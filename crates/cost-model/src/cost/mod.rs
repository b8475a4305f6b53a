//! The core's geometry and rules: what an instruction asks of each part, in what pieces, and what the buffers hold.
//!
//! Each rule stands here once. The simulator's units apply it cycle by cycle, and the [closed forms](crate::closed_form)
//! add it up.

mod instruction;
mod issue;
mod loop_nest;
mod matmul;
mod pieces;
mod product;
mod room;
mod runs;
mod shape;
mod sizes;
mod steps;
mod stored;

pub(crate) use instruction::{Cost, cost};
pub(crate) use issue::{FRONT_STAGES, Kind, awaited, burst_instructions};
pub(crate) use loop_nest::{LoopNest, Work};
pub use matmul::pinned_share;
pub(crate) use pieces::by_pieces;
pub(crate) use product::{Product, activation_ports, activation_reads, weight_reads, write_cycles};
pub(crate) use room::{Amounts, stream_room};
pub(crate) use runs::{PORT_REGISTERS, Runs, load_beat_bytes};
pub(crate) use sizes::{LINE, TILE, column_bytes};
pub(crate) use steps::{SideWork, Steps, Walk};
pub(crate) use stored::{Stored, store_beat_bytes};
