//! A fork-join pool for work that lasts microseconds.
//!
//! A decode step forks hundreds of times, and waking a sleeping thread costs more than many of those jobs. So workers
//! spin, then yield, and only then sleep. The caller never waits for a worker that has not joined, and steals its
//! share instead, so a host with fewer free cores than threads loses little.

mod board;
mod sync;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(crate) use self::board::Tasks;
use crate::error::StartError;
use crate::prefetch::ReadAhead;

type Board = board::Board<ReadAhead>;
type Job<'a> = board::Job<'a, ReadAhead>;

/// Longer than most tasks, and than the work between two jobs. It is all that a thread can waste of a time slice.
const SPIN_TIME: Duration = Duration::from_micros(50);
const SPINS_PER_CLOCK_READING: usize = 32;
/// On a free core these outlast the sampling of a token. On a crowded one each gives the core away, and the system
/// still sees a thread that wants one: a worker that slept there would never be moved off the caller's core.
const YIELDS: usize = 4096;

/// Spins, and then yields. Gives up in the end.
fn wait_for(mut is_done: impl FnMut() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..SPINS_PER_CLOCK_READING {
            if is_done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return (0..YIELDS).any(|_| {
                thread::yield_now();
                is_done()
            });
        }
    }
}

fn work(board: &Board, seat: usize) {
    while !board.is_dismissed(seat) {
        let mut wanted = board.serve(seat).unwrap_or_default();
        while !board.has_news(seat) && wanted.step() {}
        if !wait_for(|| board.has_news(seat)) {
            board.sleep(seat, thread::park);
        }
    }
}

/// A worker that unwound would leave its tasks undone, and the caller waiting for ever.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

pub(crate) struct Pool {
    board: Arc<Board>,
    /// Of the seats from 1 on.
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    pub(crate) fn new(threads: usize) -> Result<Self, StartError> {
        let mut pool = Self { board: Arc::new(Board::new(threads)), workers: Vec::new() };
        for seat in 1..threads {
            let board = Arc::clone(&pool.board);
            let worker = thread::Builder::new().spawn(move || {
                let _guard = AbortOnPanic;
                work(&board, seat);
            });
            pool.workers.push(worker.map_err(|source| StartError::Spawn { threads, source })?);
        }
        Ok(pool)
    }

    pub(crate) fn threads(&self) -> usize {
        1 + self.workers.len()
    }

    /// Calls `job` on up to `seats` threads, which between them get each task in `0..total` once. The calling thread
    /// does `errand` before it joins them.
    pub(crate) fn run(&mut self, total: usize, seats: usize, job: Job, errand: &mut dyn FnMut()) {
        let board = &*self.board;
        let _closing = Closing { board, seats };
        // SAFETY: `self` is borrowed exclusively, and `Closing` withdraws the job.
        let tasks =
            unsafe { board.offer(job, total, seats, |seat| self.workers[seat - 1].thread().unpark()) };
        errand();
        job(tasks);
    }
}

/// Withdraws a job and waits for the workers inside it, even if the caller's share unwinds.
struct Closing<'a> {
    board: &'a Board,
    seats: usize,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        for seat in 1..self.seats {
            while !wait_for(|| self.board.withdraw(seat)) {
                // The worker has lost its core, and an idle one draws it over.
                thread::sleep(SPIN_TIME);
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for (seat, worker) in (1..).zip(&self.workers) {
            self.board.dismiss(seat);
            worker.thread().unpark();
        }
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    const PAUSE: Duration = Duration::from_millis(20);

    #[test]
    fn every_task_runs_once_even_after_the_workers_have_slept() {
        for threads in [1, 2, 7, 64] {
            let mut pool = Pool::new(threads).unwrap();
            for total in 0..300 {
                if total % 100 == 0 {
                    thread::sleep(PAUSE);
                }
                let runs: Vec<_> = (0..total).map(|_| AtomicUsize::new(0)).collect();
                let job = |tasks: Tasks| {
                    tasks.for_each(|(task, _)| _ = runs[task].fetch_add(1, Relaxed));
                    ReadAhead::default()
                };
                pool.run(total, 1 + total % threads, &job, &mut || ());
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            }
        }
    }

    #[test]
    fn workers_join_after_a_long_pause() {
        let (mut pool, all_inside) = (Pool::new(3).unwrap(), Barrier::new(3));
        thread::sleep(PAUSE);
        let arrivals = AtomicUsize::new(0);
        let job = |_: Tasks| {
            all_inside.wait();
            arrivals.fetch_add(1, Relaxed);
            ReadAhead::default()
        };
        pool.run(3, 3, &job, &mut || ());
        assert_eq!(arrivals.into_inner(), 3);
    }
}
