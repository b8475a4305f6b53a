//! The Verilated core as a [`Device`].

use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use millstream_cost_model::MemoryPort;
use millstream_isa::{
    Arguments, Counters, Device, DeviceError, Entry, Fault, FaultCode, LINE_BYTES, Machine,
};

use crate::verilated::dram::Dram;
use crate::verilated::pins::CorePins;
use crate::verilated::simulation::Simulation;
use crate::verilated::trace::{Retired, Trace};
use crate::verilated::waveform::PartialFile;
use crate::verilated::{Build, Sources, Waveform};

/// The read-only part of DRAM. It is read in place, so it can be a mapped file.
pub type Image = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Is told the index of each instruction of a run as it retires.
pub type Watcher = Box<dyn FnMut(usize)>;

/// Long enough to flush the delay lines that have no reset of their own.
const RESET_CYCLES: usize = 16;

/// How the core is built and watched. None of it changes a result.
#[derive(Clone, Debug)]
pub struct Options {
    /// The folder that keeps builds.
    pub cache: PathBuf,
    /// What to dump.
    pub waveform: Option<Waveform>,
    /// A program that takes longer than this is an error, after which the device refuses to run.
    pub cycle_limit: Option<u64>,
    /// Sources to build in place of [`Sources::for_machine`]. They must have the same ports.
    pub sources: Option<Sources>,
}

impl Options {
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
    waveform: Option<PartialFile>,
    dumped: Range<u64>,
    pub(crate) dram: Dram,
    /// Starts as [`Options::cycle_limit`].
    pub cycle_limit: u64,
    /// Runs on from one program to the next, as the memory's timing expects.
    cycle: u64,
    counters: Counters,
    instruction_cycles: Vec<u64>,
    /// Is called as each run starts.
    pub progress: Box<dyn FnMut(Entry) -> Watcher + Send>,
}

impl Rtl {
    /// A device whose DRAM is `image` followed by `writable_bytes` of zeros, and answers as `memory` says.
    pub fn new(
        machine: &Machine,
        image: Image,
        writable_bytes: u64,
        memory: Box<dyn MemoryPort + Send>,
        options: &Options,
    ) -> Result<Self, DeviceError> {
        let build = options.build(machine)?;
        let dram = Dram::new(machine, image, writable_bytes, memory)?;
        let waveform = options.waveform.as_ref();
        let file = waveform.map(|waveform| PartialFile::create(&waveform.path)).transpose()?;
        let mut core =
            Simulation::<CorePins>::new(&build.make()?, file.as_ref().map(|file| file.path.as_path()))?;
        core.inputs.reset = true;
        (0..RESET_CYCLES).for_each(|_| core.tick());
        core.inputs.reset = false;
        // It zeroes at least a line of the scratchpad in each cycle, unless its sources have been edited.
        let mut zeroing = 0..machine.core.scratchpad.bytes / LINE_BYTES as u64;
        while core.outputs.busy != 0 {
            zeroing.next().ok_or_else(|| stopped("the core stays busy after its reset"))?;
            core.tick();
        }
        let cycle_limit = options.cycle_limit.unwrap_or(u64::MAX);
        Ok(Self {
            core,
            waveform: file,
            dumped: waveform.map_or(0..0, |waveform| waveform.cycles.clone()),
            dram,
            cycle_limit,
            cycle: 0,
            counters: Counters::default(),
            instruction_cycles: Vec::new(),
            progress: Box::new(|_| Box::new(|_| ())),
        })
    }

    /// Cycles of all programs so far.
    pub fn cycles(&self) -> u64 {
        self.cycle
    }

    /// What the core counted during the last program.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// For each instruction of the last program, the cycles in which it was the oldest unfinished one.
    pub fn instruction_cycles(&self) -> &[u64] {
        &self.instruction_cycles
    }

    pub(crate) fn check_entry(&self, entry: Entry) -> Result<(), DeviceError> {
        self.dram.layout().check_entry(entry)?;
        if self.core.outputs.busy != 0 {
            return Err(stopped("an earlier program never ended"));
        }
        Ok(())
    }

    /// Runs a program whose entry has been checked. `watch` sees each instruction retire, and may abandon the run.
    pub(crate) fn run_with<Reason>(
        &mut self,
        entry: Entry,
        arguments: &Arguments,
        mut watch: impl FnMut(Retired) -> Result<(), Reason>,
    ) -> Result<Result<(), DeviceError>, Reason> {
        let (inputs, layout) = (&mut self.core.inputs, self.dram.layout());
        (inputs.program_line, inputs.program_length) =
            (entry.address / LINE_BYTES as u64, entry.instructions);
        (inputs.read_only_bytes, inputs.total_bytes) = (layout.read_only_bytes, layout.total_bytes);
        (inputs.arguments, inputs.start) = (*arguments, true);
        self.core.tick();
        self.core.inputs.start = false;

        self.instruction_cycles = vec![0; entry.instructions as usize];
        let mut progress = (self.progress)(entry);
        let (mut trace, started, mut charged, mut last) = (Trace::default(), self.cycle, self.cycle, 0);
        while self.core.outputs.busy != 0 {
            if let Err(reason) = self.clock(self.cycle - started) {
                return Ok(Err(stopped(&reason)));
            }
            trace.record(&self.core.outputs, &mut self.dram.answered);
            while let Some(retired) = trace.retire() {
                last = retired.index;
                self.charge(last, &mut charged);
                progress(last);
                watch(retired)?;
            }
        }
        self.charge(last, &mut charged);
        Ok(self.status())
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
    fn clock(&mut self, elapsed: u64) -> Result<(), String> {
        if elapsed >= self.cycle_limit {
            return Err(format!("the program has not ended within its limit of {elapsed} cycles"));
        }
        self.dram.serve(self.cycle, &self.core.outputs, &mut self.core.inputs)?;
        self.core.inputs.dump = self.dumped.contains(&self.cycle);
        self.core.tick();
        self.cycle += 1;
        if self.core.outputs.failed != 0 {
            Err(format!("an assertion failed in cycle {elapsed}"))
        } else {
            Ok(())
        }
    }

    fn status(&mut self) -> Result<(), DeviceError> {
        self.counters = Counters::gather(|select| {
            self.core.inputs.counter_select = select;
            self.core.tick();
            self.core.outputs.counter
        });
        let (fault, index) = (self.core.outputs.fault, self.core.outputs.fault_index as usize);
        match FaultCode::numbered(fault.into()) {
            Some(code) => Err(Fault { code, index }.into()),
            None if fault == 0 => Ok(()),
            None => Err(stopped(&format!("it reports the unknown fault {fault}"))),
        }
    }
}

fn stopped(reason: &str) -> DeviceError {
    DeviceError::Unavailable(format!("the RTL cannot go on: {reason}"))
}

impl Device for Rtl {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.dram.writable(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        bytes.copy_from_slice(self.dram.writable(address, bytes.len())?);
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        self.check_entry(entry)?;
        let Ok(status) = self.run_with(entry, arguments, |_| Ok::<(), Infallible>(()));
        self.save_waveform()?;
        status
    }
}
