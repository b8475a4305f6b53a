//! A fork-join pool for work that lasts microseconds.
//!
//! A decode step forks hundreds of times, and waking a sleeping thread costs more than many of those jobs. So
//! workers spin briefly, then yield, and only then sleep. The caller never waits for a worker that has not
//! joined, and steals its share instead, so a machine with fewer free cores than threads loses little.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use millstream_isa::{DeviceError, LINE_BYTES};

use crate::error::StartError;
use crate::simd::prefetch;

/// The most threads that an emulator may be given.
pub const MAX_THREADS: usize = 256;

/// Pauses between yields: some microseconds. A yield slows whatever shares the core far more than a pause does.
const SPINS: u32 = 256;
/// What an idle worker reads ahead. It must fit the cache beside the scratchpad's busy part.
const READ_AHEAD_BYTES: usize = 384 << 10;
/// What it asks for between two looks at the board.
const READ_AHEAD_STEP: usize = 1 << 10;
/// Longer than sampling takes, so that workers stay awake through a reply.
const YIELD_TIME: Duration = Duration::from_millis(2);

// The state word holds the workers inside the job, two flags, and the job's number.
const INSIDE: u64 = 0xffff;
const OPEN: u64 = 1 << 16;
const QUIT: u64 = 1 << 17;
const NUMBER: u32 = 18;

type Job<'a> = &'a (dyn Fn(Tasks) + Sync);

/// Each on a cache line of its own, and its prefetched neighbour.
#[repr(align(128))]
#[derive(Default)]
struct Seat {
    next_task: AtomicUsize,
    asleep: AtomicBool,
}

#[repr(align(128))]
struct Board {
    state: AtomicU64,
    /// Written only while no worker is inside.
    job: UnsafeCell<Option<(Job<'static>, usize)>>,
    seats: Vec<Seat>,
    /// The address of bytes that the next job but one may want, or zero.
    read_ahead: AtomicUsize,
}

// SAFETY: `job` is read only between joining an open job and leaving it, and written only outside those times.
unsafe impl Sync for Board {}

/// The tasks that one thread gets: its own run of consecutive ones, then what is left of the others'.
pub(crate) struct Tasks<'a> {
    seats: &'a [Seat],
    total: usize,
    seat: usize,
    seats_left: usize,
    /// Counts the tasks of a job that is not shared, which needs no atomics.
    alone: std::ops::Range<usize>,
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.seats_left > 0 {
            let task = self.seats[self.seat].next_task.fetch_add(1, Relaxed);
            if task < (self.seat + 1) * self.total / self.seats.len() {
                return Some(task);
            }
            self.seat = (self.seat + 1) % self.seats.len();
            self.seats_left -= 1;
        }
        self.alone.next()
    }
}

impl Board {
    fn tasks(&self, seat: usize, total: usize) -> Tasks<'_> {
        Tasks { seats: &self.seats, total, seat, seats_left: self.seats.len(), alone: 0..0 }
    }

    fn serve(&self, seat: usize) {
        let mut served = 0;
        loop {
            let state = self.await_news(seat, served);
            if state & QUIT != 0 {
                return;
            }
            if state & OPEN == 0 {
                served = state >> NUMBER;
            } else if self.state.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                served = state >> NUMBER;
                // SAFETY: this worker is inside an open job, which `Pool::run` keeps alive until it leaves.
                if let Some((job, total)) = unsafe { *self.job.get() } {
                    job(self.tasks(seat, total));
                }
                self.state.fetch_sub(1, Release);
            }
        }
    }

    fn await_news(&self, seat: usize, served: u64) -> u64 {
        let news =
            || Some(self.state.load(SeqCst)).filter(|state| state >> NUMBER != served || state & QUIT != 0);
        let start = if seat == 0 { self.read_ahead.swap(0, Relaxed) } else { 0 };
        let mut ahead = (start..start + READ_AHEAD_BYTES).step_by(READ_AHEAD_STEP).filter(|_| start != 0);
        while let Some(address) = ahead.next().filter(|_| news().is_none()) {
            (address..address + READ_AHEAD_STEP)
                .step_by(LINE_BYTES)
                .for_each(|line| prefetch(line as *const u8));
        }
        let started = Instant::now();
        loop {
            for _ in 0..SPINS {
                if let Some(state) = news() {
                    return state;
                }
                std::hint::spin_loop();
            }
            if started.elapsed() < YIELD_TIME {
                thread::yield_now();
                continue;
            }
            self.seats[seat].asleep.store(true, SeqCst);
            if news().is_none() {
                thread::park();
            }
            self.seats[seat].asleep.store(false, SeqCst);
        }
    }
}

pub(crate) struct Pool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    jobs: u64,
}

impl Pool {
    pub(crate) fn new(threads: usize) -> Result<Self, DeviceError> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(StartError::ThreadCount(threads).into());
        }
        let seats = (0..threads).map(|_| Seat::default()).collect();
        let board = Arc::new(Board {
            state: AtomicU64::new(0),
            job: UnsafeCell::new(None),
            seats,
            read_ahead: AtomicUsize::new(0),
        });
        let mut pool = Self { board, workers: Vec::new(), jobs: 0 };
        // The caller takes the last seat, which leaves the tasks that are read ahead to the first worker.
        for seat in 0..threads - 1 {
            let board = Arc::clone(&pool.board);
            let worker = thread::Builder::new().spawn(move || board.serve(seat));
            pool.workers.push(worker.map_err(|source| StartError::Spawn { threads, source })?);
        }
        Ok(pool)
    }

    /// Asks that the start of `bytes` be brought into cache while there is no job to do.
    pub(crate) fn read_ahead_after_next_job(&self, bytes: &[u8]) {
        self.board.read_ahead.store(bytes.as_ptr() as usize, Relaxed);
    }

    /// Calls `job` on one or more threads, which between them get each task in `0..total` once.
    pub(crate) fn run(&mut self, total: usize, worth_sharing: bool, job: Job) {
        if !worth_sharing || total < 2 || self.is_alone() {
            return job(Tasks { seats: &[], total, seat: 0, seats_left: 0, alone: 0..total });
        }
        self.run_after(total, job, &mut |_| ());
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.workers.is_empty()
    }

    /// Like [`Self::run`], but the caller joins only after an `errand`, which can ask whether tasks are left.
    pub(crate) fn run_after(&mut self, total: usize, job: Job, errand: &mut dyn FnMut(&dyn Fn() -> bool)) {
        let board = &*self.board;
        for (number, seat) in board.seats.iter().enumerate() {
            seat.next_task.store(number * total / board.seats.len(), Relaxed);
        }
        // SAFETY: no worker is inside, and `Closing` outwaits any that join before `job`'s borrow ends.
        unsafe { *board.job.get() = Some((std::mem::transmute::<Job, Job<'static>>(job), total)) };
        self.jobs += 1;
        board.state.store(self.jobs << NUMBER | OPEN, SeqCst);
        let _closing = Closing(&board.state);
        for (seat, worker) in board.seats.iter().zip(&self.workers) {
            if seat.asleep.load(SeqCst) {
                worker.thread().unpark();
            }
        }
        errand(&|| board.seats[self.workers.len()].next_task.load(Relaxed) < total);
        job(board.tasks(self.workers.len(), total));
    }
}

/// Closes a job and waits for the workers inside it, even if the caller's share unwinds.
struct Closing<'a>(&'a AtomicU64);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let mut state = self.0.fetch_and(!OPEN, AcqRel);
        let mut spins = 0;
        while state & INSIDE != 0 {
            spins = (spins + 1) % SPINS;
            if spins == 0 {
                thread::yield_now()
            } else {
                std::hint::spin_loop()
            }
            state = self.0.load(Acquire);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.state.fetch_or(QUIT, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_even_after_the_workers_have_slept() {
        for threads in [1, 2, 7] {
            let mut pool = Pool::new(threads).unwrap();
            for total in 0..300 {
                if total % 100 == 0 {
                    thread::sleep(5 * YIELD_TIME);
                }
                let runs: Vec<_> = (0..total).map(|_| AtomicUsize::new(0)).collect();
                pool.run(total, true, &|tasks| tasks.for_each(|task| _ = runs[task].fetch_add(1, Relaxed)));
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            }
        }
    }

    #[test]
    fn a_sleeping_worker_is_woken_to_share() {
        let mut pool = Pool::new(2).unwrap();
        while !pool.board.seats[0].asleep.load(SeqCst) {
            thread::yield_now();
        }
        let (both_inside, arrivals) = (std::sync::Barrier::new(2), AtomicUsize::new(0));
        pool.run(2, true, &|_| {
            both_inside.wait();
            arrivals.fetch_add(1, Relaxed);
        });
        assert_eq!(arrivals.into_inner(), 2);
    }
}
