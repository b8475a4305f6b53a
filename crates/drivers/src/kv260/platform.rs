//! All that the driver needs of the system around the core.

use std::ops::Range;
use std::time::Duration;

use crate::kv260::Result;
use crate::kv260::registers::PAGE_BITS;

/// The size of a page of the core's DRAM.
pub const PAGE_BYTES: usize = 1 << PAGE_BITS;

/// Registers, an interrupt, and memory that the core reaches without passing the processor's caches.
pub trait Platform: Send {
    /// Reads one of the [registers](crate::kv260::registers).
    fn read_register(&mut self, offset: usize) -> Result<u32>;

    /// Writes one.
    fn write_register(&mut self, offset: usize, value: u32) -> Result;

    /// Sleeps until the interrupt is high, for `most` at the longest, and gives the time that has passed.
    fn await_interrupt(&mut self, most: Duration) -> Result<Duration>;

    /// Makes [`Self::memory`] so many pages of zeros that cannot move, and gives each one's physical address. It begins
    /// with a [`release`](Self::release).
    fn allocate(&mut self, pages: usize) -> Result<Vec<u64>>;

    /// Gives the pages back, whichever process took them. The core must have stopped. Nothing else gives them back, not
    /// even the end of the process, since the core could then write to memory that others own.
    fn release(&mut self) -> Result;

    /// Those pages in order, as the processor sees them through its caches.
    fn memory(&mut self) -> &mut [u8];

    /// Writes back the cache lines that hold these bytes of the memory, so that the core sees them.
    fn clean(&mut self, bytes: Range<usize>);

    /// Drops those lines, which must be clean, so that the processor sees what the core wrote.
    fn invalidate(&mut self, bytes: Range<usize>);
}
