//! How many threads the emulator and the packing of weights use.

use millstream_emulator::MAX_THREADS;

use crate::{Error, Result};

/// By default, the cores available.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threads(pub Option<usize>);

impl Threads {
    pub fn count(self) -> usize {
        self.0.unwrap_or_else(|| millstream_emulator::EmulatorOptions::default().threads)
    }

    pub fn check(self) -> Result {
        match self.0.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
            Some(threads) => Err(Error::refusal(format!(
                "the `threads` option is {threads}; use from 1 to {MAX_THREADS} threads"
            ))),
            None => Ok(()),
        }
    }

    /// Runs work that may fork on this many threads, all under the caller's observer.
    pub fn install<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.check()?;
        let observer = millstream_io::observer();
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.count())
            .start_handler(move |_| millstream_io::adopt_observer(observer.clone()))
            .build();
        let refusal =
            |error| Error::refusal(format!("cannot start {} threads: {error}; ask for fewer", self.count()));
        pool.map_err(refusal)?.install(work)
    }
}
