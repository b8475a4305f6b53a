//! Models of DRAM's timing.

mod bookings;
mod delays;
#[cfg(feature = "dramsim3")]
mod detailed;
mod fast;
mod port;
mod rates;
mod schedule;
mod stream;

pub(crate) use bookings::Bookings;
pub(crate) use delays::Delays;
#[cfg(feature = "dramsim3")]
pub use detailed::DetailedMemory;
pub use fast::FastMemory;
pub(crate) use fast::Unanswered;
pub use port::MemoryPort;
pub use rates::{Floor, HeldBack, RATE_KEYS, Rates};
pub use stream::Stream;

/// A memory that the `dramsim3` feature models bank by bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dram {
    /// LPDDR4X-4266 x32, as on the `edge` preset.
    Lpddr4x,
    /// Four stacks of HBM2 at 2 Gb/s a pin, as on the `hbm` preset.
    Hbm2,
}
