//! Asks for weights before they are needed. A core reads several streams of memory faster than one.

use millstream_isa::LINE_BYTES;
use millstream_isa::format::BLOCK_STEPS;

use crate::simd::prefetch;

/// How many streams a thread reads at once.
pub(crate) const STREAMS: usize = 4;
/// Of each stream. A core can wait for all of those lines at once.
const READ_AHEAD_STEP: usize = 256;

/// Addresses at which [`STREAMS`] evenly spaced streams start. They are only prefetched, so any will do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Streams {
    pub(crate) first: usize,
    pub(crate) spacing: usize,
}

impl Streams {
    /// The streams that make up one run of bytes.
    pub(crate) fn covering(first: usize, bytes: usize) -> Self {
        Self { first, spacing: bytes / STREAMS }
    }

    /// So much further along each.
    #[inline(always)]
    pub(crate) fn after(self, bytes: usize) -> Self {
        Self { first: self.first.wrapping_add(bytes), ..self }
    }

    /// Asks for the first line of each.
    #[inline(always)]
    fn request(self) {
        for stream in 0..STREAMS {
            prefetch(self.first.wrapping_add(stream * self.spacing) as *const u8);
        }
    }
}

/// What a thread asks for while it has nothing else to do.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReadAhead {
    pub(crate) streams: Streams,
    pub(crate) stream_bytes: usize,
}

impl ReadAhead {
    /// Asks for a little more, which takes no longer than the asking. Gives whether there was any.
    pub(crate) fn step(&mut self) -> bool {
        let bytes = self.stream_bytes.min(READ_AHEAD_STEP);
        (0..bytes).step_by(LINE_BYTES).for_each(|offset| self.streams.after(offset).request());
        (self.streams, self.stream_bytes) = (self.streams.after(bytes), self.stream_bytes - bytes);
        bytes > 0
    }
}

/// Asks for lines at an even pace. A burst of requests would stall the arithmetic behind it.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    pub(crate) next: Streams,
    /// Bytes to go on by after a round, which asks for a line of each stream: at most a line.
    pub(crate) pace: usize,
    /// The rounds to make each time that a block is multiplied.
    pub(crate) rounds: usize,
}

impl Prefetcher {
    #[inline(always)]
    pub(crate) fn round(&mut self) {
        self.next.request();
        self.next = self.next.after(self.pace);
    }

    /// Makes the round that falls to a step of a block, if any does. The steps have places for so many.
    #[inline(always)]
    pub(crate) fn at_step(&mut self, step: usize, places: usize) {
        let place = step * places / BLOCK_STEPS;
        if step * places % BLOCK_STEPS < places && (place == 0 || place < self.rounds) {
            self.round();
        }
    }
}
