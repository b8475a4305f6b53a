//! The Verilated core as a [`Device`].

use std::path::PathBuf;
use std::sync::Arc;

use millstream_isa::{
    Arguments, Device, DeviceError, Entry, Fault, FaultCode, INSTRUCTION_BYTES, LINE_BYTES, Machine,
    MemoryPort, Unit,
};

use crate::dram::Dram;
use crate::simulation::Simulation;
use crate::{Build, Counters, Sources};

/// The read-only part of DRAM. It is read in place, so it can be a mapped file.
pub type Image = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Long enough to flush the delay lines that have no reset of their own.
const RESET_CYCLES: usize = 16;

/// How the core is built and watched. None of it changes a result.
#[derive(Clone, Debug)]
pub struct Options {
    /// The folder that keeps builds.
    pub cache: PathBuf,
    /// A VCD file to dump every cycle to. This needs a build of its own.
    pub waveform: Option<PathBuf>,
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
        Ok(Build::new(sources, self.waveform.is_some(), &self.cache))
    }
}

/// The SystemVerilog core, simulated cycle by cycle.
pub struct Rtl {
    core: Simulation,
    dram: Dram,
    cycle_limit: u64,
    /// Runs on from one program to the next, as the memory's timing expects.
    cycle: u64,
    counters: Counters,
    completions: [Vec<u64>; 4],
}

impl Rtl {
    /// A device whose DRAM is `image` followed by `writable_bytes` of zeros, and answers as `memory` says.
    pub fn new(
        machine: &Machine,
        image: Image,
        writable_bytes: u64,
        memory: Box<dyn MemoryPort>,
        options: &Options,
    ) -> Result<Self, DeviceError> {
        let build = options.build(machine)?;
        let dram = Dram::new(machine, image, writable_bytes, memory)?;
        if let Some(path) = &options.waveform {
            // Verilator says nothing when it cannot open the file.
            std::fs::File::create(path).map_err(|error| {
                DeviceError::Unavailable(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        let mut core = Simulation::new(&build.make()?, options.waveform.as_deref())?;
        core.inputs.reset = true;
        (0..RESET_CYCLES).for_each(|_| core.tick());
        core.inputs.reset = false;
        while core.outputs.busy != 0 {
            core.tick();
        }
        let cycle_limit = options.cycle_limit.unwrap_or(u64::MAX);
        Ok(Self {
            core,
            dram,
            cycle_limit,
            cycle: 0,
            counters: Counters::default(),
            completions: Default::default(),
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

    /// The cycle of the last program, from its start, in which each of a unit's instructions completed.
    pub fn completions(&self, unit: Unit) -> &[u64] {
        &self.completions[unit as usize]
    }

    fn clock_until_done(&mut self) -> Result<(), String> {
        self.completions.iter_mut().for_each(Vec::clear);
        let started = self.cycle;
        while self.core.outputs.busy != 0 {
            let elapsed = self.cycle - started;
            if elapsed >= self.cycle_limit {
                return Err(format!("the program has not ended within its limit of {elapsed} cycles"));
            }
            self.dram.serve(self.cycle, &self.core.outputs, &mut self.core.inputs)?;
            self.core.tick();
            self.cycle += 1;
            if self.core.outputs.failed != 0 {
                return Err(format!("an assertion failed in cycle {elapsed}"));
            }
            for (unit, completions) in self.completions.iter_mut().enumerate() {
                completions.extend((self.core.outputs.complete >> unit & 1 != 0).then_some(elapsed));
            }
        }
        Ok(())
    }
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

    fn run(
        &mut self,
        Entry { address, instructions }: Entry,
        arguments: &Arguments,
    ) -> Result<(), DeviceError> {
        let stopped = |reason: String| DeviceError::Unavailable(format!("the RTL cannot go on: {reason}"));
        let (layout, bytes) = (self.dram.layout(), u64::from(instructions) * INSTRUCTION_BYTES as u64);
        if address.saturating_add(bytes) > layout.read_only_bytes {
            return Err(DeviceError::Range { address, bytes, part: "read-only" });
        }
        if !address.is_multiple_of(LINE_BYTES as u64) {
            return Err(DeviceError::Unavailable(format!(
                "the program at {address} does not start on a line"
            )));
        }
        if self.core.outputs.busy != 0 {
            return Err(stopped("an earlier program never ended".to_owned()));
        }
        let inputs = &mut self.core.inputs;
        (inputs.program_line, inputs.program_length) = (address / LINE_BYTES as u64, instructions);
        (inputs.read_only_bytes, inputs.total_bytes) = (layout.read_only_bytes, layout.total_bytes);
        (inputs.arguments, inputs.start) = (*arguments, true);
        self.core.tick();
        self.core.inputs.start = false;
        self.clock_until_done().map_err(stopped)?;
        self.counters = Counters::gather(|select| {
            self.core.inputs.counter_select = select;
            self.core.tick();
            self.core.outputs.counter
        });
        let (fault, index) = (self.core.outputs.fault, self.core.outputs.fault_index as usize);
        match FaultCode::ALL.into_iter().find(|&code| code as u8 == fault) {
            Some(code) => Err(Fault { code, index }.into()),
            None if fault == 0 => Ok(()),
            None => Err(stopped(format!("it reports the unknown fault {fault}"))),
        }
    }
}
