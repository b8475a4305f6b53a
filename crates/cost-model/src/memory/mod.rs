//! Models of DRAM's timing.

mod addressed;
mod bookings;
mod delays;
mod fast;
mod port;
mod rates;
mod schedule;
mod stream;

pub use addressed::{AddressedMemory, Dram, DramModel, DramModelError, Interconnect};
pub(crate) use bookings::Bookings;
pub(crate) use delays::Delays;
pub use fast::FastMemory;
pub(crate) use fast::Unanswered;
pub use port::{Direction, MemoryPort};
pub use rates::{Floor, HeldBack, RATE_KEYS, Rates};
pub use stream::Stream;
