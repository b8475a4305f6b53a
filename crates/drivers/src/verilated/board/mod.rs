//! The Verilated board top as a [`Platform`], so that the board's own driver runs against it.

mod clocks;
mod ddr;
mod memory;
mod package;
mod pins;
mod ports;
mod wrapper;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use millstream_cost_model::DramModel;
use millstream_io::{Progress, check_cancelled};
use millstream_isa::{DeviceError, Machine};

use self::clocks::Clocks;
use self::memory::PagedMemory;
pub(crate) use self::package::{any_registers_package, registers_package};
use self::pins::{BoardPins, Outputs};
use self::ports::Ports;
pub use self::ports::{Traffic, Trouble};
pub use self::wrapper::vivado_wrapper;
use crate::kv260::Platform;
use crate::verilated::device::POLL_CYCLES;
use crate::verilated::error::HardwareBug;
use crate::verilated::simulation::Simulation;
use crate::verilated::stalls::Stalls;
use crate::verilated::{Build, Sources};

/// At least so many of the core's clock, and of the ports'.
const RESET_CYCLES: [u64; 2] = [32, 16];
/// A register that has not answered after so many never will.
const ACCESS_CYCLES: usize = 10_000;

/// How the board top is built and driven. None of it changes a result.
#[derive(Clone, Debug)]
pub struct BoardOptions {
    /// The folder that keeps builds.
    pub cache: PathBuf,
    /// An edited copy of `rtl/` to build.
    pub sources: Option<PathBuf>,
    /// Seeds clocks that are unrelated, and stalls on every AXI channel. Without it, the timing is a board's.
    pub stalls: Option<u64>,
    /// A model of DDR4 that knows addresses, in place of the machine's latencies and rates.
    pub dram: Option<DramModel>,
}

impl BoardOptions {
    /// The build that a board with these options uses.
    pub fn build(&self, machine: &Machine) -> Result<Build, DeviceError> {
        let mut sources = Sources::for_board(machine)?;
        if let Some(folder) = &self.sources {
            sources = sources.edited(folder)?;
        }
        Ok(Build::new::<BoardPins>(sources, false, &self.cache))
    }
}

/// A KV260 with the core in its FPGA. Its time passes only while the driver waits or uses a register.
pub struct SimulatedBoard {
    top: Simulation<BoardPins>,
    clocks: Clocks,
    ports: Ports,
    seed: u64,
    /// Of AXI-Lite's addresses, its data and its answers.
    stalls: Option<Stalls<3>>,
    cycle: u64,
}

impl SimulatedBoard {
    /// A board that has just been given the bitstream of this machine.
    pub fn new(machine: &Machine, options: &BoardOptions) -> Result<Self, DeviceError> {
        let mut board = Self {
            top: Simulation::new(options.build(machine)?.load()?, None),
            clocks: Clocks::new(machine, options.stalls),
            ports: Ports::new(ddr::new(machine, options.dram)?, PagedMemory::new(1, 0)?.0, options.stalls),
            seed: options.stalls.unwrap_or_default(),
            stalls: options.stalls.map(Stalls::new),
            cycle: 0,
        };
        board.top.inputs.reset = true;
        while !board.clocks.have_risen(RESET_CYCLES) {
            board.core_cycle()?;
        }
        board.top.inputs.reset = false;
        // AXI allows no VALID at the first edge after a reset.
        board.core_cycle()?;
        Ok(board)
    }

    /// What the ports have carried.
    pub fn traffic(&self) -> Traffic {
        self.ports.traffic
    }

    /// From now on, the bursts that hold this address of the core's DRAM meet this trouble.
    pub fn set_trouble(&mut self, trouble: Option<(Trouble, u64)>) {
        self.ports.trouble = trouble;
    }

    /// Runs through the core's next rising edge, and gives the outputs as that edge found them.
    fn core_cycle(&mut self) -> Result<Outputs, DeviceError> {
        let before = self.top.outputs;
        loop {
            let inputs = &mut self.top.inputs;
            [inputs.core_edge, inputs.hp_edge] = self.clocks.advance();
            if inputs.hp_edge && !inputs.reset {
                inputs.ports = self.ports.serve(self.clocks.time as f64, &self.top.outputs.ports)?;
            }
            self.top.tick();
            if self.top.outputs.failed {
                return Err(HardwareBug::Assertion(self.cycle).into());
            }
            if self.top.inputs.core_edge {
                self.cycle += 1;
                return Ok(before);
            }
        }
    }

    /// Whether an AXI-Lite address, its data, and the answer's READY may each be raised in this cycle.
    fn open_channels(&mut self) -> [bool; 3] {
        [0, 1, 2].map(|channel| self.stalls.as_mut().is_none_or(|stalls| stalls.is_open(channel, self.cycle)))
    }
}

impl Platform for SimulatedBoard {
    fn read_register(&mut self, offset: usize) -> Result<u32, DeviceError> {
        let mut asked = false;
        for _ in 0..ACCESS_CYCLES {
            let ([address, _, answer], inputs) = (self.open_channels(), &mut self.top.inputs);
            (inputs.address, inputs.r_ready) = (offset as u32, answer);
            inputs.ar_valid = !asked && (inputs.ar_valid || address);
            let seen = self.core_cycle()?;
            if seen.r_valid && answer {
                return if asked { Ok(seen.r_data) } else { Err(HardwareBug::EarlyAnswer(offset).into()) };
            }
            asked |= self.top.inputs.ar_valid && seen.ar_ready;
        }
        Err(HardwareBug::NoAnswer(offset).into())
    }

    fn write_register(&mut self, offset: usize, value: u32) -> Result<(), DeviceError> {
        let (mut addressed, mut sent) = (false, false);
        for _ in 0..ACCESS_CYCLES {
            let ([address, data, answer], inputs) = (self.open_channels(), &mut self.top.inputs);
            (inputs.address, inputs.w_data, inputs.b_ready) = (offset as u32, value, answer);
            inputs.aw_valid = !addressed && (inputs.aw_valid || address);
            inputs.w_valid = !sent && (inputs.w_valid || data);
            let seen = self.core_cycle()?;
            if seen.b_valid && answer {
                return if addressed && sent { Ok(()) } else { Err(HardwareBug::EarlyAnswer(offset).into()) };
            }
            addressed |= self.top.inputs.aw_valid && seen.aw_ready;
            sent |= self.top.inputs.w_valid && seen.w_ready;
        }
        Err(HardwareBug::NoAnswer(offset).into())
    }

    fn await_interrupt(&mut self, most: Duration) -> Result<Duration, DeviceError> {
        let started = self.clocks.time;
        let mut progress = Progress::new("Cycles of the board top", 0);
        loop {
            self.core_cycle()?;
            let passed = Duration::from_nanos((self.clocks.time - started).div_ceil(1000));
            if self.top.outputs.interrupt || passed >= most {
                return Ok(passed);
            }
            if self.cycle.is_multiple_of(POLL_CYCLES) {
                progress.advance(POLL_CYCLES);
                // A wait that is short for a board is long here. The driver sees the cancellation, and resets the core.
                if check_cancelled().is_err() {
                    return Ok(passed);
                }
            }
        }
    }

    fn allocate(&mut self, pages: usize) -> Result<Vec<u64>, DeviceError> {
        self.release()?;
        let (memory, addresses) = PagedMemory::new(pages, self.seed)?;
        self.ports.memory = memory;
        Ok(addresses)
    }

    fn release(&mut self) -> Result<(), DeviceError> {
        Ok(self.ports.give_back_pages()?)
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.ports.memory.cached
    }

    fn clean(&mut self, bytes: Range<usize>) {
        self.ports.memory.clean(bytes);
    }

    fn invalidate(&mut self, bytes: Range<usize>) {
        self.ports.memory.invalidate(bytes);
    }
}
