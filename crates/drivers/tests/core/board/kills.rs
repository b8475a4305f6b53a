//! Processes that are killed or interrupted at any moment. The simulated board fails on a burst to pages that have been
//! given back.

use std::ops::Range;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use millstream_drivers::kv260::registers::*;
use millstream_drivers::kv260::{Board, Platform, stop};
use millstream_drivers::verilated::SimulatedBoard;
use millstream_io::Cancelled;
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DeviceError, Entry, encode_program};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Bench, eager};
use crate::bench::cancelled_after;

type Result<T = ()> = std::result::Result<T, DeviceError>;

const OUTPUT: u64 = 4096;
const WORDS: usize = 4096;
/// Writes without a pause, as often as its first argument says.
const PROGRAM: &str = "copy dst=[0] src=1.5 rows=1 cols=4096
    loop index=r9 count=r1 {
    store dst=dram[4096] src=[0] rows=1 cols=4096 wait=vector:0
    }";
const ENTRY: Entry = Entry { address: 0, instructions: 3 };
/// Far longer than any burst takes.
const AFTERMATH: Duration = Duration::from_micros(20);

/// A process's view of the board, which outlives it. Once it is dead, none of its calls has any effect.
struct Process {
    board: Option<SimulatedBoard>,
    /// The calls that it still makes. A wait is cut into many.
    calls: usize,
    survivor: Sender<SimulatedBoard>,
}

impl Process {
    fn board(&mut self) -> Result<&mut SimulatedBoard> {
        self.calls = self.calls.checked_sub(1).ok_or(Cancelled)?;
        Ok(self.board.as_mut().unwrap())
    }

    /// Gives the board as the process left it.
    fn run(board: SimulatedBoard, calls: usize, work: impl FnOnce(Box<Self>)) -> SimulatedBoard {
        let (survivor, left) = channel();
        work(Box::new(Self { board: Some(board), calls, survivor }));
        left.recv().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.survivor.send(self.board.take().unwrap()).unwrap();
    }
}

impl Platform for Process {
    fn read_register(&mut self, offset: usize) -> Result<u32> {
        self.board()?.read_register(offset)
    }

    fn write_register(&mut self, offset: usize, value: u32) -> Result {
        self.board()?.write_register(offset, value)
    }

    fn await_interrupt(&mut self, most: Duration) -> Result<Duration> {
        self.board()?.await_interrupt(most.min(Duration::from_nanos(300)))
    }

    fn allocate(&mut self, pages: usize) -> Result<Vec<u64>> {
        self.board()?.allocate(pages)
    }

    /// The driver's drop would swallow the error.
    fn release(&mut self) -> Result {
        self.board()?.release().unwrap();
        Ok(())
    }

    fn memory(&mut self) -> &mut [u8] {
        self.board.as_mut().unwrap().memory()
    }

    fn clean(&mut self, bytes: Range<usize>) {
        self.board.as_mut().unwrap().clean(bytes);
    }

    fn invalidate(&mut self, bytes: Range<usize>) {
        self.board.as_mut().unwrap().invalidate(bytes);
    }
}

fn open(process: Box<Process>) -> Result<Board<Process>> {
    let mut image = encode_program(&assemble(PROGRAM).unwrap());
    image.resize(OUTPUT as usize, 0);
    Board::new(process, &eager(), &image, 4 * WORDS as u64)
}

/// Gives whether the core was running.
fn let_time_pass(board: &mut SimulatedBoard) -> Result<bool> {
    let is_busy = board.read_register(REGISTER_STATUS)? & STATUS_BUSY != 0;
    board.write_register(REGISTER_INTERRUPT_ENABLE, 0)?;
    board.await_interrupt(Duration::from_nanos(50))?;
    board.await_interrupt(AFTERMATH).map(|_| is_busy)
}

/// It dies after so many calls of an endless run.
fn killed_in_a_run(board: SimulatedBoard, calls: usize) -> SimulatedBoard {
    Process::run(board, usize::MAX, |process| {
        let mut driver = open(process).unwrap();
        driver.platform().calls = calls;
        driver.run(ENTRY, &[1_000_000; 8]).unwrap_err();
    })
}

fn works(board: SimulatedBoard) -> SimulatedBoard {
    Process::run(board, usize::MAX, |process| {
        let (mut driver, mut output) = (open(process).unwrap(), [1; 4 * WORDS]);
        driver.read(OUTPUT, &mut output).unwrap();
        assert_eq!(output, [0; 4 * WORDS], "an earlier program has written to new pages");
        driver.run(ENTRY, &[1; 8]).unwrap();
        driver.read(OUTPUT, &mut output).unwrap();
        assert_eq!(output.as_chunks().0, [1.5f32.to_le_bytes(); WORDS]);
    })
}

#[test]
fn nothing_is_written_to_pages_that_were_given_back_and_the_next_run_works() {
    let (mut rng, mut left_running) = (ChaCha8Rng::seed_from_u64(9), 0);
    let mut board = <SimulatedBoard as Bench>::new(&eager(), 0);
    for round in 0..24 {
        board = match round % 4 {
            0 | 1 => killed_in_a_run(board, rng.random_range(0..120)),
            // One dies in a run, and the next while it resets the core or loads its pages.
            2 => Process::run(killed_in_a_run(board, 60), rng.random_range(255..400), |process| {
                drop(open(process))
            }),
            _ => Process::run(board, usize::MAX, |process| {
                let mut driver = open(process).unwrap();
                cancelled_after(rng.random_range(1..40), || driver.run(ENTRY, &[1_000_000; 8])).unwrap_err();
            }),
        };
        left_running += usize::from(let_time_pass(&mut board).unwrap());
        // What `setup.sh` does before it frees the pool, and loads a bitstream.
        if rng.random_ratio(1, 3) {
            stop(&mut board).unwrap();
            assert!(!let_time_pass(&mut board).unwrap());
            board = <SimulatedBoard as Bench>::new(&eager(), round);
        }
        board = works(board);
        assert!(!let_time_pass(&mut board).unwrap());
    }
    assert!(left_running >= 8, "only {left_running} kills found the core running");
}

#[test]
fn pages_that_went_back_with_their_process_would_be_written_to() {
    let mut board = killed_in_a_run(<SimulatedBoard as Bench>::new(&eager(), 1), 60);
    assert!(board.release().and_then(|()| let_time_pass(&mut board)).is_err());
}
