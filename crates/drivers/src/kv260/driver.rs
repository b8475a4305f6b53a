//! The driver: an image in huge pages, the page table, runs, and the reset after one that does not end.

use std::ops::Range;
use std::time::Duration;

use millstream_io::{Progress, check_cancelled};
use millstream_isa::{
    Arguments, Counters, Device, DeviceError, DramLayout, Entry, Fault, FaultCode, InstructionSet,
    LINE_BYTES, Machine,
};

use crate::kv260::error::BoardError;
use crate::kv260::registers::*;
use crate::kv260::{PAGE_BYTES, Platform, Result, bitstream};

/// Four times what the largest model that fits takes for a chunk of 256 tokens.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// For the bursts that are under way when it begins, which take a few microseconds.
const DRAIN_TIME: Duration = Duration::from_millis(1);
/// The status is read this often, so an interrupt that never comes costs time and nothing else.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// The core behind its board top.
pub struct Board<P: Platform + ?Sized = dyn Platform> {
    /// A program that takes longer is abandoned, and the core is reset.
    pub timeout: Duration,
    reset_timeout: Duration,
    layout: DramLayout,
    instruction_set: InstructionSet,
    platform: Box<P>,
}

impl<P: Platform + ?Sized> Board<P> {
    /// A device whose DRAM is a copy of `read_only` followed by `writable_bytes` of zeros.
    pub fn new(
        mut platform: Box<P>,
        machine: &Machine,
        read_only: &[u8],
        writable_bytes: u64,
    ) -> Result<Self> {
        let instruction_set = bitstream::check(&mut *platform, machine)?;
        let layout = DramLayout::within(machine, read_only.len() as u64, writable_bytes)?;
        // The firmware may have been built for half the machine's clock.
        let zeroing = Duration::from_micros(
            2 * machine.core.scratchpad.bytes / machine.core.port_bytes() / machine.platform.clock_mhz,
        );
        let mut board = Self {
            timeout: DEFAULT_TIMEOUT,
            reset_timeout: DRAIN_TIME + zeroing,
            layout,
            instruction_set,
            platform,
        };
        board.platform.write_register(REGISTER_INTERRUPT_ENABLE, 1)?;
        // A process that was killed may have left a program writing to the very pages that come next.
        board.reset()?;
        board.load(read_only)?;
        board.write_long(REGISTER_READ_ONLY_BYTES, layout.read_only_bytes)?;
        board.write_long(REGISTER_TOTAL_BYTES, layout.total_bytes)?;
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

    fn load(&mut self, read_only: &[u8]) -> Result {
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
            let part = parts.next().unwrap_or_default();
            self.platform.memory()[start..][..part.len()].copy_from_slice(part);
            // The kernel's zeros came through the caches too.
            self.platform.clean(start..start + PAGE_BYTES);
            progress.advance(1);
            check_cancelled()?;
        }
        // Every entry is written, so that none is left from an earlier process.
        let mut entries = (REGISTER_PAGES..).step_by(4).zip(entries);
        entries.try_for_each(|(offset, entry)| self.platform.write_register(offset, entry))
    }

    fn write_long(&mut self, offset: usize, value: u64) -> Result {
        self.platform.write_register(offset, value as u32)?;
        self.platform.write_register(offset + 4, (value >> 32) as u32)
    }

    fn is_busy(&mut self) -> Result<bool> {
        Ok(self.platform.read_register(REGISTER_STATUS)? & STATUS_BUSY != 0)
    }

    /// Returns whether the command was carried out in time. Only a program's run can be cancelled.
    fn command(&mut self, command: u32, timeout: Duration) -> Result<bool> {
        self.platform.write_register(REGISTER_COMMAND, command)?;
        let mut left = timeout;
        while self.platform.read_register(REGISTER_STATUS)? & STATUS_DONE == 0 {
            if left.is_zero() || command == COMMAND_START && check_cancelled().is_err() {
                return Ok(false);
            }
            left = left.saturating_sub(self.platform.await_interrupt(left.min(LONGEST_SLEEP))?);
        }
        Ok(true)
    }

    fn reset(&mut self) -> Result {
        if self.command(COMMAND_RESET, self.reset_timeout)? {
            Ok(())
        } else {
            Err(BoardError::StuckInReset.into())
        }
    }

    /// How the last program ended.
    fn status(&mut self) -> Result {
        let [code, port, response, _] = self.platform.read_register(REGISTER_ERROR)?.to_le_bytes();
        if code != 0 {
            let line = self.platform.read_register(REGISTER_ERROR_LINE)?;
            return Err(BoardError::Bridge { code, port, response, line }.into());
        }
        let fault = self.platform.read_register(REGISTER_FAULT)?;
        if fault == 0 {
            return Ok(());
        }
        let code = FaultCode::numbered(fault).ok_or(BoardError::UnknownFault(fault))?;
        Err(Fault { code, index: self.platform.read_register(REGISTER_FAULT_INDEX)? as usize }.into())
    }

    /// Finds writable bytes, and drops any stale copy of them from the caches.
    fn refreshed(&mut self, address: u64, bytes: usize) -> Result<Range<usize>> {
        let end = address.saturating_add(bytes as u64);
        if address < self.layout.read_only_bytes || end > self.layout.total_bytes {
            return Err(DeviceError::Range { address, bytes: bytes as u64, part: "writable" });
        }
        self.platform.invalidate(address as usize..end as usize);
        Ok(address as usize..end as usize)
    }
}

impl<P: Platform + ?Sized> Device for Board<P> {
    fn instruction_set(&self) -> InstructionSet {
        self.instruction_set.clone()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        // The rest of a line that is partly written goes back to DRAM with it, so it must be fresh.
        let range = self.refreshed(address, bytes.len())?;
        self.platform.memory()[range.clone()].copy_from_slice(bytes);
        self.platform.clean(range);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result {
        let range = self.refreshed(address, bytes.len())?;
        bytes.copy_from_slice(&self.platform.memory()[range]);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result {
        self.layout.check_entry(entry)?;
        self.instruction_set.admit(entry.code(self.platform.memory())?)?;
        // Only a reset that has not finished leaves it busy, and it would then ignore all that follows.
        if self.is_busy()? {
            self.reset()?;
        }
        self.platform.write_register(REGISTER_PROGRAM_LINE, (entry.address / LINE_BYTES as u64) as u32)?;
        self.platform.write_register(REGISTER_PROGRAM_LENGTH, entry.instructions)?;
        for (offset, &argument) in (REGISTER_ARGUMENTS..).step_by(8).zip(arguments) {
            self.write_long(offset, argument as u64)?;
        }
        if !self.command(COMMAND_START, self.timeout)? {
            self.reset()?;
            check_cancelled()?;
            return Err(BoardError::Timeout(self.timeout).into());
        }
        self.status()
    }
}
