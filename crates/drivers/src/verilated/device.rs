//! The Verilated core as a [`Device`].

use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;

use millstream_cost_model::MemoryPort;
use millstream_io::{Progress, check_cancelled};
use millstream_isa::machine::sizes::{OPERATORS, PROFILED_INSTRUCTIONS};
use millstream_isa::{
    Arguments, Counters, Device, DeviceError, Entry, Fault, FaultCode, InstructionSet, LINE_BYTES, Machine,
    ReadOnlyDram,
};

use crate::verilated::dram::Dram;
use crate::verilated::error::HardwareBug;
use crate::verilated::pins::CorePins;
use crate::verilated::simulation::Simulation;
use crate::verilated::trace::{Retired, Trace};
use crate::verilated::waveform::WaveformFile;
use crate::verilated::{Build, Sources, Waveform};

/// Long enough to flush the delay lines that have no reset of their own.
const RESET_CYCLES: usize = 32;
/// The counters settle so long after a program, and one shows so long after it is selected.
const SETTLING_CYCLES: usize = 16;
const SELECTING_CYCLES: usize = 2;
/// The observer is asked after so many cycles, which take milliseconds.
pub(crate) const POLL_CYCLES: u64 = 1 << 10;

/// How the core is built and watched. None of it changes a result.
#[derive(Clone, Debug)]
pub struct CoreOptions {
    /// The folder that keeps builds.
    pub cache: PathBuf,
    /// What to dump.
    pub waveform: Option<Waveform>,
    /// A program that takes longer than this is abandoned, and the core is reset.
    pub cycle_limit: Option<u64>,
    /// Sources to build in place of [`Sources::for_machine`]. They must have the same ports.
    pub sources: Option<Sources>,
}

impl CoreOptions {
    /// The core as it is, with no waveform and no limit.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        Self { cache: cache.into(), waveform: None, cycle_limit: None, sources: None }
    }

    /// The build that a device with these options uses.
    pub fn build(&self, machine: &Machine) -> Result<Build, DeviceError> {
        let sources = self.sources.clone().map_or_else(|| Sources::for_machine(machine), Ok)?;
        Ok(Build::new::<CorePins>(sources, self.waveform.is_some(), &self.cache))
    }
}

/// The SystemVerilog core, simulated cycle by cycle.
pub struct Rtl {
    core: Simulation<CorePins>,
    /// Is dropped after the core, which closes it.
    waveform: Option<WaveformFile>,
    dumped: Range<u64>,
    pub(crate) dram: Dram,
    instruction_set: InstructionSet,
    scratchpad_bytes: u64,
    cycle_limit: u64,
    /// Runs on from one program to the next, as the memory's timing expects.
    cycle: u64,
    /// The last program was abandoned, so the next must begin with a reset.
    needs_reset: bool,
    counters: Counters,
    instruction_cycles: Vec<u64>,
}

impl Rtl {
    /// A device whose DRAM is `read_only` followed by `writable_bytes` of zeros, and answers as `memory` says.
    pub fn new(
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
        memory: Box<dyn MemoryPort + Send>,
        options: &CoreOptions,
    ) -> Result<Self, DeviceError> {
        let build = options.build(machine)?;
        let dram = Dram::new(machine, read_only, writable_bytes, memory)?;
        let waveform = options.waveform.as_ref();
        let file = waveform.map(|waveform| WaveformFile::create(&waveform.path)).transpose()?;
        let mut rtl = Self {
            core: Simulation::new(build.load()?, file.as_ref().and_then(WaveformFile::file)),
            waveform: file,
            dumped: waveform.map_or(0..0, |waveform| waveform.cycles.clone()),
            dram,
            instruction_set: build.instruction_set(),
            scratchpad_bytes: machine.core.scratchpad.bytes,
            cycle_limit: options.cycle_limit.unwrap_or(u64::MAX),
            cycle: 0,
            needs_reset: true,
            counters: Counters::default(),
            instruction_cycles: Vec::new(),
        };
        rtl.reset()?;
        Ok(rtl)
    }

    fn reset(&mut self) -> Result<(), DeviceError> {
        self.cycle = self.dram.abandon_bursts(self.cycle, &mut self.core.inputs);
        (self.core.inputs.reset, self.core.inputs.dump) = (true, false);
        (0..RESET_CYCLES).for_each(|_| self.core.tick());
        self.core.inputs.reset = false;
        // It zeroes at least a line of the scratchpad in each cycle, unless its sources have been edited.
        let mut zeroing = 0..=self.scratchpad_bytes / LINE_BYTES as u64;
        while self.core.outputs.busy != 0 {
            if zeroing.next().ok_or(HardwareBug::StaysBusy)?.is_multiple_of(POLL_CYCLES) {
                check_cancelled()?;
            }
            self.core.tick();
        }
        self.needs_reset = false;
        Ok(())
    }

    /// Replaces [`CoreOptions::cycle_limit`].
    pub fn set_cycle_limit(&mut self, cycles: Option<u64>) {
        self.cycle_limit = cycles.unwrap_or(u64::MAX);
    }

    /// Cycles of all programs so far.
    pub fn cycles(&self) -> u64 {
        self.cycle
    }

    /// What the core counted during the last program.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// From now on, the instructions from `first` on count their cycles for these operators, and all others for operator 0.
    pub fn assign_operators(&mut self, first: u32, operators: &[u8]) {
        self.core.inputs.first_profiled = first;
        for (place, operator) in Counters::assignments(operators) {
            let valid = PROFILED_INSTRUCTIONS as u32;
            self.core.inputs.assignment = (valid | place) << OPERATORS.ilog2() | u32::from(operator);
            self.core.tick();
        }
        self.core.inputs.assignment = 0;
    }

    /// Each operator's cycles in the last program, as the core's own counters have them.
    pub fn operator_cycles(&mut self) -> Vec<u64> {
        Counters::OPERATORS.map(|number| self.counter(number)).collect()
    }

    /// For each instruction of the last program, the cycles in which it was the oldest unfinished one.
    pub fn instruction_cycles(&self) -> &[u64] {
        &self.instruction_cycles
    }

    /// Refuses a program that the core cannot run, and makes the core ready for one that it can.
    pub(crate) fn prepare(&mut self, entry: Entry) -> Result<(), DeviceError> {
        self.dram.layout().check_entry(entry)?;
        self.instruction_set.admit(entry.code((*self.dram.read_only).as_ref())?)?;
        if self.needs_reset { self.reset() } else { Ok(()) }
    }

    /// Runs a program that has been prepared for. `watch` sees each instruction retire, and may abandon the run.
    pub(crate) fn run_with<Reason>(
        &mut self,
        entry: Entry,
        arguments: &Arguments,
        mut watch: impl FnMut(Retired) -> Result<(), Reason>,
    ) -> Result<Result<(), DeviceError>, Reason> {
        self.start(entry, arguments);
        let mut progress = Progress::new("Running the core", entry.instructions.into());
        let mut trace = Trace::default();
        let (started, mut charged) = (self.cycle, self.cycle);
        let (mut last, mut furthest) = (0, 0);
        while self.core.outputs.busy != 0 {
            if let Err(error) = self.clock(self.cycle - started) {
                return Ok(Err(error));
            }
            trace.record(&self.core.outputs, &mut self.dram.answered);
            while let Some(retired) = trace.retire() {
                last = retired.index;
                self.charge(last, &mut charged);
                progress.advance(last.saturating_sub(furthest) as u64);
                furthest = furthest.max(last);
                watch(retired)?;
            }
        }
        self.needs_reset = false;
        self.charge(last, &mut charged);
        Ok(self.status())
    }

    fn start(&mut self, entry: Entry, arguments: &Arguments) {
        let layout = self.dram.layout();
        let inputs = &mut self.core.inputs;
        inputs.program_line = entry.address / LINE_BYTES as u64;
        inputs.program_length = entry.instructions;
        inputs.read_only_bytes = layout.read_only_bytes;
        inputs.total_bytes = layout.total_bytes;
        inputs.arguments = *arguments;
        inputs.start = true;
        self.core.tick();
        self.core.inputs.start = false;
        self.instruction_cycles = vec![0; entry.instructions as usize];
        self.needs_reset = true;
    }

    /// Must follow every run, however it ended.
    pub(crate) fn save_waveform(&mut self) -> Result<(), DeviceError> {
        self.waveform.as_mut().map_or(Ok(()), |file| file.flushed(self.core.flush()))
    }

    /// Gives an instruction the cycles since `charged`.
    fn charge(&mut self, index: usize, charged: &mut u64) {
        let cycles = self.cycle - std::mem::replace(charged, self.cycle);
        if let Some(sum) = self.instruction_cycles.get_mut(index) {
            *sum += cycles;
        }
    }

    #[inline]
    fn clock(&mut self, elapsed: u64) -> Result<(), DeviceError> {
        if elapsed >= self.cycle_limit {
            return Err(DeviceError::CycleLimit { limit: self.cycle_limit });
        }
        if elapsed.is_multiple_of(POLL_CYCLES) {
            check_cancelled()?;
        }
        self.dram.serve(self.cycle, &self.core.outputs, &mut self.core.inputs)?;
        self.core.inputs.dump = self.dumped.contains(&self.cycle);
        self.core.tick();
        self.cycle += 1;
        if self.core.outputs.failed != 0 { Err(HardwareBug::Assertion(elapsed).into()) } else { Ok(()) }
    }

    fn counter(&mut self, number: u8) -> u64 {
        self.core.inputs.counter_select = number;
        (0..SELECTING_CYCLES).for_each(|_| self.core.tick());
        self.core.outputs.counter
    }

    fn status(&mut self) -> Result<(), DeviceError> {
        (0..SETTLING_CYCLES).for_each(|_| self.core.tick());
        self.counters = Counters::gather(|number| self.counter(number));
        let (fault, index) = (self.core.outputs.fault, self.core.outputs.fault_index as usize);
        match FaultCode::numbered(fault.into()) {
            Some(code) => Err(Fault { code, index }.into()),
            None if fault == 0 => Ok(()),
            None => Err(HardwareBug::UnknownFault(fault).into()),
        }
    }
}

impl Device for Rtl {
    fn instruction_set(&self) -> InstructionSet {
        self.instruction_set.clone()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.dram.writable(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(self.dram.writable(address, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.prepare(entry)?;
        let Ok(status) = self.run_with(entry, arguments, |_| Ok::<(), Infallible>(()));
        self.save_waveform()?;
        status
    }
}
