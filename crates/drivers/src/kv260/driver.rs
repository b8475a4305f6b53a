//! The driver: an image in huge pages, the page table, runs, and the reset after one that does not end.

use std::ops::Range;
use std::time::Duration;

use millstream_io::{Progress, check_cancelled};
use millstream_isa::machine::zynq::{Arrangement, LINKS, PIECE_BYTES, PORTS};
use millstream_isa::{
    Arguments, Counters, Device, DeviceError, DramLayout, Entry, Fault, FaultCode, INSTRUCTION_BYTES,
    InstructionSet, LINE_BYTES, Machine,
};

use crate::kv260::bitstream::{Bitstream, check_identity};
use crate::kv260::error::BoardError;
use crate::kv260::registers::*;
use crate::kv260::{PAGE_BYTES, Platform, Result};

/// Four times what the largest model that fits takes for a chunk of 256 tokens.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// For the bursts that are under way when it begins, which take a few microseconds.
const DRAIN_TIME: Duration = Duration::from_millis(1);
/// A reset zeroes at least a line of the scratchpad in a cycle, and the kit builds for no slower clock than this.
const SLOWEST_MHZ: u64 = 50;
/// The status is read this often, so an interrupt that never comes costs time and nothing else.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Gives the time that a command took, if that was within `timeout`. Only a program's run can be cancelled.
fn carry_out(
    platform: &mut (impl Platform + ?Sized),
    command: u32,
    timeout: Duration,
) -> Result<Option<Duration>> {
    platform.write_register(REGISTER_COMMAND, command)?;
    let mut waited = Duration::ZERO;
    while platform.read_register(REGISTER_STATUS)? & STATUS_DONE == 0 {
        if waited >= timeout || command == COMMAND_START && check_cancelled().is_err() {
            return Ok(None);
        }
        waited += platform.await_interrupt((timeout - waited).min(LONGEST_SLEEP))?;
    }
    Ok(Some(waited))
}

fn reset(platform: &mut (impl Platform + ?Sized), timeout: Duration) -> Result {
    platform.write_register(REGISTER_INTERRUPT_ENABLE, 1)?;
    carry_out(platform, COMMAND_RESET, timeout)?.map(drop).ok_or_else(|| BoardError::StuckInReset.into())
}

/// Stops whatever a killed process left running, and then gives that process's pages back.
pub fn stop(platform: &mut (impl Platform + ?Sized)) -> Result {
    check_identity(platform)?;
    reset(platform, LONGEST_SLEEP)?;
    platform.release()
}

/// The core behind its board top. Dropping it stops the core, and only then gives the pages back.
pub struct Board<P: Platform + ?Sized = dyn Platform> {
    /// A program that takes longer is abandoned, and the core is reset.
    pub timeout: Duration,
    reset_timeout: Duration,
    layout: DramLayout,
    arrangement: Arrangement,
    instruction_set: InstructionSet,
    /// How long the last program was waited for.
    pub(super) waited: Duration,
    platform: Box<P>,
}

impl<P: Platform + ?Sized> Drop for Board<P> {
    fn drop(&mut self) {
        // If the core does not stop, its pages stay taken, which is safe.
        let _ = self.settle().and_then(|()| self.platform.release());
    }
}

impl<P: Platform + ?Sized> Board<P> {
    /// A device whose DRAM is a copy of `read_only` followed by `writable_bytes` of zeros.
    pub fn new(
        mut platform: Box<P>,
        machine: &Machine,
        read_only: &[u8],
        writable_bytes: u64,
    ) -> Result<Self> {
        let instruction_set = Bitstream::read(&mut *platform)?.admit(machine)?;
        let layout = DramLayout::within(machine, read_only.len() as u64, writable_bytes)?;
        let zeroing_cycles = machine.core.scratchpad.bytes / LINE_BYTES as u64;
        let zeroing = Duration::from_micros(zeroing_cycles / machine.platform.clock_mhz.min(SLOWEST_MHZ));
        let mut board = Self {
            timeout: DEFAULT_TIMEOUT,
            reset_timeout: DRAIN_TIME + zeroing,
            layout,
            arrangement: Arrangement::default(),
            instruction_set,
            waited: Duration::ZERO,
            platform,
        };
        board.load(read_only, machine.platform.memory.arrangement())?;
        Ok(board)
    }

    /// What the core counted during the last program.
    pub fn counters(&mut self) -> Result<Counters> {
        let counts: Result<Vec<_>> = (0..Counters::EVENTS).map(|counter| self.counter(counter)).collect();
        counts.map(|counts| Counters::gather(|counter| counts[usize::from(counter)]))
    }

    /// From now on, the instructions from `first` on count their cycles for these operators, and all others for operator 0.
    pub fn assign_operators(&mut self, first: u32, operators: &[u8]) -> Result {
        self.platform.write_register(REGISTER_FIRST_PROFILED, first)?;
        Counters::assignments(operators).try_for_each(|(place, operator)| {
            self.platform.write_register(REGISTER_ASSIGNMENT, place << 8 | u32::from(operator))
        })
    }

    /// Each operator's cycles in the last program.
    pub fn operator_cycles(&mut self) -> Result<Vec<u64>> {
        Counters::OPERATORS.map(|counter| self.counter(counter)).collect()
    }

    fn counter(&mut self, number: u8) -> Result<u64> {
        let offset = REGISTER_COUNTERS + 8 * usize::from(number);
        let low = self.platform.read_register(offset)?;
        Ok(u64::from(low) | u64::from(self.platform.read_register(offset + 4)?) << 32)
    }

    /// The system that it runs on.
    pub fn platform(&mut self) -> &mut P {
        &mut self.platform
    }

    /// Starts again in new pages, with an image of the same size.
    pub(super) fn load(&mut self, read_only: &[u8], arrangement: Arrangement) -> Result {
        // A process that was killed may have left a program writing to the very pages that come next.
        self.reset()?;
        self.arrangement = arrangement;
        let addresses =
            self.platform.allocate(self.layout.total_bytes.div_ceil(PAGE_BYTES as u64) as usize)?;
        let mut entries = vec![0; PAGES];
        for (entry, &address) in entries.iter_mut().zip(&addresses) {
            if address >> (PAGE_BITS + FRAME_BITS) != 0 {
                return Err(BoardError::PageBeyondDdr(address).into());
            }
            *entry = PAGE_MAPPED | (address >> PAGE_BITS) as u32;
        }
        let mut progress = Progress::new("Loading the board", addresses.len() as u64);
        let mut parts = read_only.chunks(PAGE_BYTES);
        for start in (0..addresses.len()).map(|page| page * PAGE_BYTES) {
            self.copy_in(start, parts.next().unwrap_or_default());
            // The kernel's zeros came through the caches too.
            self.platform.clean(start..start + PAGE_BYTES);
            progress.advance(1);
            check_cancelled()?;
        }
        // Every entry is written, so that none is left from an earlier process.
        let mut entries = (REGISTER_PAGES..).step_by(4).zip(entries);
        entries.try_for_each(|(offset, entry)| self.platform.write_register(offset, entry))?;
        let Arrangement { use_hpc, deal_rows } = arrangement;
        let setting =
            (u32::from(use_hpc) * ARRANGEMENT_USE_HPC) | (u32::from(deal_rows) * ARRANGEMENT_DEAL_ROWS);
        self.platform.write_register(REGISTER_ARRANGEMENT, setting)?;
        self.write_long(REGISTER_READ_ONLY_BYTES, self.layout.read_only_bytes)?;
        self.write_long(REGISTER_TOTAL_BYTES, self.layout.total_bytes)
    }

    /// Cuts bytes of the core's DRAM into runs that lie together in the pages. Gives each one's place among those bytes,
    /// and in the pages.
    fn runs(
        &self,
        start: usize,
        bytes: usize,
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<P> {
        let (arrangement, mut done) = (self.arrangement, 0);
        std::iter::from_fn(move || {
            let (first, address) = (done, (start + done) as u64);
            let longest =
                if arrangement.deal_rows { (PIECE_BYTES - address % PIECE_BYTES) as usize } else { bytes };
            done = bytes.min(first + longest);
            let placed = arrangement.placed(address) as usize;
            (first < done).then(|| (first..done, placed..placed + done - first))
        })
    }

    fn copy_in(&mut self, start: usize, bytes: &[u8]) {
        for (ours, placed) in self.runs(start, bytes.len()) {
            self.platform.memory()[placed].copy_from_slice(&bytes[ours]);
        }
    }

    fn copy_out(&mut self, start: usize, bytes: &mut [u8]) {
        for (ours, placed) in self.runs(start, bytes.len()) {
            bytes[ours].copy_from_slice(&self.platform.memory()[placed]);
        }
    }

    fn write_long(&mut self, offset: usize, value: u64) -> Result {
        self.platform.write_register(offset, value as u32)?;
        self.platform.write_register(offset + 4, (value >> 32) as u32)
    }

    fn reset(&mut self) -> Result {
        reset(&mut *self.platform, self.reset_timeout)
    }

    /// Only a run or a reset that has not finished leaves the core busy.
    fn settle(&mut self) -> Result {
        if self.platform.read_register(REGISTER_STATUS)? & STATUS_BUSY == 0 { Ok(()) } else { self.reset() }
    }

    /// How the last program ended.
    fn status(&mut self) -> Result {
        let [code, port, response, _] = self.platform.read_register(REGISTER_ERROR)?.to_le_bytes();
        if code != 0 {
            let line = self.platform.read_register(REGISTER_ERROR_LINE)?;
            let port = PORTS[self.arrangement.port(usize::from(port) % LINKS)];
            return Err(BoardError::Bridge { code, port, response, line }.into());
        }
        let fault = self.platform.read_register(REGISTER_FAULT)?;
        if fault == 0 {
            return Ok(());
        }
        let code = FaultCode::numbered(fault).ok_or(BoardError::UnknownFault(fault))?;
        Err(Fault { code, index: self.platform.read_register(REGISTER_FAULT_INDEX)? as usize }.into())
    }

    /// Checks that bytes are writable, and drops any stale copy of them from the caches.
    fn refresh(&mut self, address: u64, bytes: usize) -> Result {
        let end = address.saturating_add(bytes as u64);
        if address < self.layout.read_only_bytes || end > self.layout.total_bytes {
            return Err(DeviceError::Range { address, bytes: bytes as u64, part: "writable" });
        }
        self.runs(address as usize, bytes).for_each(|(_, placed)| self.platform.invalidate(placed));
        Ok(())
    }
}

impl<P: Platform + ?Sized> Device for Board<P> {
    fn instruction_set(&self) -> InstructionSet {
        self.instruction_set.clone()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        // The rest of a line that is partly written goes back to DRAM with it, so it must be fresh.
        self.refresh(address, bytes.len())?;
        self.copy_in(address as usize, bytes);
        self.runs(address as usize, bytes.len()).for_each(|(_, placed)| self.platform.clean(placed));
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result {
        self.refresh(address, bytes.len())?;
        self.copy_out(address as usize, bytes);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result {
        self.layout.check_entry(entry)?;
        if self.instruction_set != InstructionSet::default() {
            let mut code = vec![0; entry.instructions as usize * INSTRUCTION_BYTES];
            self.copy_out(entry.address as usize, &mut code);
            self.instruction_set.admit(&code)?;
        }
        // A busy core would ignore all that follows.
        self.settle()?;
        self.platform.write_register(REGISTER_PROGRAM_LINE, (entry.address / LINE_BYTES as u64) as u32)?;
        self.platform.write_register(REGISTER_PROGRAM_LENGTH, entry.instructions)?;
        for (offset, &argument) in (REGISTER_ARGUMENTS..).step_by(8).zip(arguments) {
            self.write_long(offset, argument as u64)?;
        }
        let Some(waited) = carry_out(&mut *self.platform, COMMAND_START, self.timeout)? else {
            self.reset()?;
            check_cancelled()?;
            return Err(BoardError::Timeout(self.timeout).into());
        };
        self.waited = waited;
        self.status()
    }
}
