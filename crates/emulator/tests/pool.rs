//! The pool's protocol under loom, which tries the interleavings of threads and the outcomes that the memory model allows.

#[path = "../src/pool/board.rs"]
mod board;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, fence};
}

use std::sync::Arc;

use board::{Board, Tasks};
use loom::cell::Cell;
use loom::thread::{self, JoinHandle};

/// A word for each task, with no synchronisation of its own: loom fails the test if two accesses to one race.
struct Outputs(Vec<Cell<usize>>);

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Outputs {}

struct Pool {
    board: Arc<Board<()>>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// Its workers sleep whenever they can, which is the hardest case.
    fn new(threads: usize) -> Self {
        let board = Arc::new(Board::new(threads));
        let spawn = |seat| {
            let board = Arc::clone(&board);
            thread::spawn(move || {
                while !board.is_dismissed(seat) {
                    if board.serve(seat).is_none() {
                        board.sleep(seat, thread::park);
                    }
                }
            })
        };
        Self { workers: (1..threads).map(spawn).collect(), board }
    }

    fn run(&self, total: usize, seats: usize, job: board::Job<()>) {
        // SAFETY: the job is withdrawn below.
        job(unsafe { self.board.offer(job, total, seats, |seat| self.workers[seat - 1].thread().unpark()) });
        for seat in 1..seats {
            while !self.board.withdraw(seat) {
                thread::yield_now();
            }
        }
    }

    fn stop(self) {
        for (seat, worker) in (1..).zip(self.workers) {
            self.board.dismiss(seat);
            worker.thread().unpark();
            worker.join().unwrap();
        }
    }
}

/// Runs jobs of `tasks` tasks on so many seats in turn. Each task adds one to its word. `LOOM_MAX_PREEMPTIONS` searches
/// further than `preemptions`.
fn check_jobs(threads: usize, tasks: usize, seats: &'static [usize], preemptions: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.check(move || {
        let (pool, outputs) = (Pool::new(threads), &Outputs((0..tasks).map(|_| Cell::new(0)).collect()));
        for (done, &seats) in (1..).zip(seats) {
            pool.run(tasks, seats, &move |taken: Tasks| {
                assert!(taken.seat() < seats);
                for (task, following) in taken {
                    assert!(following.is_none_or(|following| following < tasks));
                    outputs.0[task].set(outputs.0[task].get() + 1);
                }
            });
            assert!(outputs.0.iter().all(|count| count.get() == done));
        }
        pool.stop();
    });
}

#[test]
fn each_task_runs_once_and_is_seen_by_the_next_job() {
    check_jobs(2, 3, &[2, 2], 2);
}

#[test]
fn two_thieves_never_take_one_task() {
    check_jobs(3, 3, &[3], 1);
}

/// The caller waits for the worker here, so a lost wake-up would be a deadlock.
#[test]
fn an_offer_always_wakes_a_sleeper() {
    loom::model(|| {
        let (pool, arrived) = (Pool::new(2), loom::sync::Notify::new());
        pool.run(2, 2, &|tasks| {
            if tasks.seat() == 0 { arrived.wait() } else { arrived.notify() }
        });
        pool.stop();
    });
}
