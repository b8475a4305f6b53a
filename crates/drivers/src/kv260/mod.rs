//! The core on a Kria KV260 as a [`Device`](millstream_isa::Device).
//!
//! [`Board`] is the driver. All that it needs of a system is a [`Platform`], of which [`Linux`] is the real one.

mod bitstream;
pub mod check;
mod driver;
mod error;
mod linux;
mod platform;
pub mod registers;

pub use driver::{Board, DEFAULT_TIMEOUT, stop};
pub use linux::{Linux, PowerMonitor, give_up_root};
pub use platform::{PAGE_BYTES, Platform};

type Result<T = ()> = std::result::Result<T, millstream_isa::DeviceError>;
