//! How a job passes between the caller and the workers. It never waits by itself, and takes its atomics from its
//! parent module, so that `tests/pool.rs` can model-check it with loom.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{AtomicBool, AtomicU8, AtomicU64, UnsafeCell, fence};

// A seat's states. The caller offers and withdraws; the worker accepts and finishes.
const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const WORKING: u8 = 2;
const DISMISSED: u8 = 3;

/// What a thread does with its tasks. It gives a `Hint` of what it is likely to want next.
pub(crate) type Job<'a, Hint> = &'a (dyn Fn(Tasks) -> Hint + Sync);

/// Each is on a cache line of its own, so that a worker waits and takes its tasks without disturbing the others.
#[repr(align(128))]
#[derive(Default)]
struct Seat {
    state: AtomicU8,
    is_asleep: AtomicBool,
    /// Tasks taken from the front of its share, in the low half, and from the back, in the high half.
    taken: AtomicU64,
}

#[derive(Clone, Copy)]
struct Posting<Hint: 'static> {
    job: Job<'static, Hint>,
    total: usize,
    seats: usize,
}

/// Seat 0 is the caller's.
pub(crate) struct Board<Hint: 'static> {
    posting: UnsafeCell<Option<Posting<Hint>>>,
    seats: Vec<Seat>,
}

// SAFETY: workers read `posting` only while they are `WORKING`, and the caller writes it only while none is.
unsafe impl<Hint> Sync for Board<Hint> {}

impl<Hint: Copy> Board<Hint> {
    pub(crate) fn new(threads: usize) -> Self {
        Self { posting: UnsafeCell::new(None), seats: (0..threads).map(|_| Seat::default()).collect() }
    }

    /// Offers a job to the first `seats` seats, calls `wake` for those that sleep, and gives the caller's tasks.
    ///
    /// # Safety
    /// One thread at a time may do this, and must [`withdraw`](Self::withdraw) the job from each of those seats before
    /// it offers another, and before the borrow of `job` ends.
    pub(crate) unsafe fn offer(
        &self,
        job: Job<Hint>,
        total: usize,
        seats: usize,
        wake: impl Fn(usize),
    ) -> Tasks<'_> {
        // SAFETY: the caller's promise.
        self.posting.with_mut(|posting| unsafe {
            *posting = Some(Posting {
                job: std::mem::transmute::<Job<Hint>, Job<'static, Hint>>(job),
                total,
                seats,
            });
        });
        self.seats[..seats].iter().for_each(|seat| seat.taken.store(0, Relaxed));
        self.seats[1..seats].iter().for_each(|seat| seat.state.store(OFFERED, Release));
        // With the fence in `sleep`: either the worker sees the offer, or this sees that it sleeps.
        fence(SeqCst);
        (1..seats).filter(|&seat| self.seats[seat].is_asleep.load(Relaxed)).for_each(wake);
        Tasks::new(&self.seats[..seats], total, 0)
    }

    /// Takes the offer back from a seat. Fails while its worker is inside the job.
    pub(crate) fn withdraw(&self, seat: usize) -> bool {
        let state = &self.seats[seat].state;
        match state.load(Acquire) {
            OFFERED => state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok(),
            other => other == IDLE,
        }
    }

    /// Tells a worker to end, between jobs. It must then be woken.
    pub(crate) fn dismiss(&self, seat: usize) {
        self.seats[seat].state.store(DISMISSED, Release);
    }

    pub(crate) fn is_dismissed(&self, seat: usize) -> bool {
        self.seats[seat].state.load(Relaxed) == DISMISSED
    }

    pub(crate) fn has_news(&self, seat: usize) -> bool {
        self.seats[seat].state.load(Relaxed) != IDLE
    }

    /// Does a worker's part of the job that it is offered, if there is one.
    pub(crate) fn serve(&self, seat: usize) -> Option<Hint> {
        let state = &self.seats[seat].state;
        state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed).ok()?;
        // SAFETY: the job cannot be withdrawn until this seat is idle again.
        let posting = self.posting.with(|posting| unsafe { *posting });
        let hint =
            posting.map(|Posting { job, total, seats }| job(Tasks::new(&self.seats[..seats], total, seat)));
        state.store(IDLE, Release);
        hint
    }

    /// Calls `park` unless there is news. An offer that comes later wakes the seat.
    pub(crate) fn sleep(&self, seat: usize, park: impl FnOnce()) {
        self.seats[seat].is_asleep.store(true, Relaxed);
        fence(SeqCst);
        if !self.has_news(seat) {
            park();
        }
        self.seats[seat].is_asleep.store(false, Relaxed);
    }
}

/// The tasks that one thread gets: its own share from the front, so that its streams run on, and then what is left of
/// the others' from the back. Each comes with the task that is likely to follow it.
pub(crate) struct Tasks<'a> {
    seats: &'a [Seat],
    total: usize,
    own: usize,
    /// How many shares have been found empty.
    emptied: usize,
}

impl<'a> Tasks<'a> {
    fn new(seats: &'a [Seat], total: usize, own: usize) -> Self {
        Self { seats, total, own, emptied: 0 }
    }

    /// The first task of a seat's share.
    pub(crate) fn first(total: usize, seats: usize, seat: usize) -> usize {
        seat * total / seats
    }

    pub(crate) fn seat(&self) -> usize {
        self.own
    }

    fn take_from(&self, seat: usize) -> Option<(usize, Option<usize>)> {
        let [start, end] = [seat, seat + 1].map(|seat| Self::first(self.total, self.seats.len(), seat));
        let left = |taken: u64| start + taken as u32 as usize..end.saturating_sub((taken >> 32) as usize);
        let taken = &self.seats[seat].taken;
        if seat == self.own {
            let mut left = left(taken.fetch_add(1, Relaxed));
            Some((left.next()?, left.next()))
        } else if left(taken.load(Relaxed)).is_empty() {
            // Only looking leaves the line with its owner.
            None
        } else {
            let mut left = left(taken.fetch_add(1 << 32, Relaxed));
            Some((left.next_back()?, left.next_back()))
        }
    }
}

impl Iterator for Tasks<'_> {
    type Item = (usize, Option<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        while self.emptied < self.seats.len() {
            if let Some(task) = self.take_from((self.own + self.emptied) % self.seats.len()) {
                return Some(task);
            }
            self.emptied += 1;
        }
        None
    }
}
