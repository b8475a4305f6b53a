//! How many threads the emulator and the packing of weights use.

use clap::Args;
use millstream_emulator::MAX_THREADS;
use millstream_runtime::{Error, Result};

#[derive(Args, Default)]
pub struct Threads {
    /// Threads to use [default: the cores available]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    pub threads: Option<u16>,
}

impl Threads {
    pub fn count(&self) -> usize {
        self.threads.map_or_else(|| millstream_emulator::Options::default().threads, usize::from)
    }

    /// Runs work that may pack weights, on this many threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.count()).build();
        pool.map_err(|error| {
            Error::Request(format!("cannot start {} threads: {error}; ask for fewer", self.count()))
        })?
        .install(work)
    }
}
