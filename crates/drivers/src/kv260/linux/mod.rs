//! The platform on the board. It needs root, but no kernel module of its own: the registers and the interrupt come
//! through UIO, and memory through hugetlbfs and the page map.

mod cache;
mod huge_pages;
mod pin;
mod power;
mod privilege;
#[cfg(test)]
mod tests;
mod uio;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use millstream_isa::DeviceError;

use self::huge_pages::HugePages;
pub use self::power::PowerMonitor;
pub use self::privilege::give_up_root;
use self::uio::Uio;
use crate::kv260::error::BoardError;
use crate::kv260::{Platform, Result};

/// A KV260 that `fpga/kv260/setup.sh` has prepared. Only one process can hold it.
pub struct Linux {
    uio: Uio,
    pages: HugePages,
}

impl Linux {
    /// `root` is the folder that holds `sys`, `dev` and `proc`.
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { uio: Uio::open(root)?, pages: HugePages::lock(root)? })
    }
}

/// For `map_err`.
fn failed(action: &'static str, path: &Path) -> impl Fn(std::io::Error) -> DeviceError {
    move |source| BoardError::System { action, path: path.to_owned(), source }.into()
}

impl Platform for Linux {
    fn read_register(&mut self, offset: usize) -> Result<u32> {
        self.uio.read(offset)
    }

    fn write_register(&mut self, offset: usize, value: u32) -> Result {
        self.uio.write(offset, value)
    }

    fn await_interrupt(&mut self, most: Duration) -> Result<Duration> {
        self.uio.await_interrupt(most)
    }

    fn allocate(&mut self, pages: usize) -> Result<Vec<u64>> {
        self.pages.take(pages, pin::pin)
    }

    fn release(&mut self) -> Result {
        self.pages.release()
    }

    fn memory(&mut self) -> &mut [u8] {
        self.pages.memory()
    }

    fn clean(&mut self, bytes: Range<usize>) {
        cache::flush(&self.memory()[bytes]);
    }

    fn invalidate(&mut self, bytes: Range<usize>) {
        cache::flush(&self.memory()[bytes]);
    }
}
