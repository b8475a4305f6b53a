//! Runs the same programs on the core and on the emulator, and compares every byte.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use millstream_compiler::place_waits;
use millstream_cost_model::{Router, Run, simulate};
use millstream_drivers::verilated::{CoreOptions, RandomStalls, Rtl, Sources};
use millstream_emulator::{Emulator, Kernels};
use millstream_io::{Observer, observe};
use millstream_isa::access::Limits;
use millstream_isa::assembly::assemble;
use millstream_isa::random::Generator;
use millstream_isa::{
    Arguments, Counters, Device, DeviceError, DramLayout, Entry, Fault, Instruction, Machine, ReadOnlyDram,
    encode_program,
};

use crate::latency::FixedLatency;

/// The size of a test's image, and so the address of writable DRAM.
pub const WRITABLE: usize = Generator::MEMORY_BYTES;
/// Where a test's program lies. Its data goes before.
pub const PROGRAM: usize = WRITABLE / 2;
/// A core that hangs fails its test after so many.
const CYCLE_LIMIT: u64 = 500_000;

pub fn tiny() -> Machine {
    Machine::preset("tiny").unwrap()
}

/// `cargo xtask mutate` names a folder of altered sources.
pub fn edited_sources() -> Option<PathBuf> {
    std::env::var_os("MILLSTREAM_RTL_SOURCES").map(PathBuf::from)
}

pub fn builds() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("rtl")
}

pub fn options(machine: &Machine) -> CoreOptions {
    let sources =
        edited_sources().map(|folder| Sources::for_machine(machine).unwrap().edited(&folder).unwrap());
    CoreOptions { cycle_limit: Some(CYCLE_LIMIT), sources, ..CoreOptions::new(builds()) }
}

/// What is held to the emulator.
pub trait Hardware: Device {
    /// Even seeds stall the memory at random.
    fn open(machine: &Machine, read_only: ReadOnlyDram, writable_bytes: u64, seed: u64) -> Self;

    fn last_counters(&mut self) -> Counters;
}

impl Hardware for Rtl {
    fn open(machine: &Machine, read_only: ReadOnlyDram, writable_bytes: u64, seed: u64) -> Self {
        let steady = Box::new(FixedLatency::new(machine));
        let memory =
            if seed.is_multiple_of(2) { Box::new(RandomStalls::new(steady, seed)) as _ } else { steady as _ };
        Rtl::new(machine, read_only, writable_bytes, memory, &options(machine))
            .unwrap_or_else(|error| panic!("{error}"))
    }

    fn last_counters(&mut self) -> Counters {
        *self.counters()
    }
}

pub struct Pair<S = Rtl> {
    pub rtl: S,
    emulator: Emulator,
    writable: std::ops::Range<u64>,
}

impl Pair {
    pub fn new(machine: &Machine, read_only: Vec<u8>, writable_bytes: u64, seed: u64) -> Self {
        Self::open(machine, read_only, writable_bytes, seed)
    }
}

impl<S: Hardware> Pair<S> {
    pub fn open(machine: &Machine, read_only: Vec<u8>, writable_bytes: u64, seed: u64) -> Self {
        let writable = read_only.len() as u64..read_only.len() as u64 + writable_bytes;
        let read_only: ReadOnlyDram = Arc::new(read_only);
        let rtl = S::open(machine, read_only.clone(), writable_bytes, seed);
        let alone = millstream_emulator::EmulatorOptions { threads: 1, kernels: Kernels::best() };
        let emulator = Emulator::new(machine, read_only, writable_bytes, alone).unwrap();
        Self { rtl, emulator, writable }
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.rtl.write(address, bytes).unwrap();
        self.emulator.write(address, bytes).unwrap();
    }

    /// Gives the fault that both report, if any.
    pub fn run(&mut self, entry: Entry, arguments: &Arguments) -> Option<Fault> {
        let fault = |result| match result {
            Ok(()) => None,
            Err(DeviceError::Fault(fault)) => Some(fault),
            Err(error) => panic!("{error}"),
        };
        let ours = fault(self.rtl.run(entry, arguments));
        // The emulator's count of cycles must never pass the hardware's.
        self.emulator.set_cycle_limit(ours.is_none().then(|| self.rtl.last_counters().cycles));
        let theirs = fault(self.emulator.run(entry, arguments));
        assert_eq!(ours, theirs, "the core's fault, then the emulator's, in {entry:?} with {arguments:?}");
        ours
    }

    /// Gives writable DRAM. `describe` says what an address holds.
    pub fn compare(&mut self, describe: impl Fn(usize) -> String) -> Vec<u8> {
        let mut ours = vec![0; (self.writable.end - self.writable.start) as usize];
        let mut theirs = ours.clone();
        self.rtl.read(self.writable.start, &mut ours).unwrap();
        self.emulator.read(self.writable.start, &mut theirs).unwrap();
        let words = ours.as_chunks().0.iter().zip(theirs.as_chunks().0);
        if let Some((index, (ours, theirs))) = words.enumerate().find(|(_, (ours, theirs))| ours != theirs) {
            let address = self.writable.start as usize + 4 * index;
            let [ours, theirs] = [*ours, *theirs].map(u32::from_le_bytes);
            panic!("DRAM {address} holds {ours:#010x} and should hold {theirs:#010x}: {}", describe(address));
        }
        assert!(ours == theirs, "the last bytes of DRAM differ");
        ours
    }
}

/// A program with its data, ready to run.
pub struct Test<S = Rtl> {
    pub pair: Pair<S>,
    pub entry: Entry,
    program: Vec<Instruction>,
}

impl Test {
    pub fn new(machine: &Machine, text: &str, data: &[u8], writable_bytes: usize, seed: u64) -> Self {
        Self::open(machine, text, data, writable_bytes, seed)
    }
}

impl<S: Hardware> Test<S> {
    /// The waits that the program lacks are added.
    pub fn open(machine: &Machine, text: &str, data: &[u8], writable_bytes: usize, seed: u64) -> Self {
        let mut program: Vec<Instruction> = assemble(text).unwrap();
        place_waits(&mut program, machine, &limits(machine, writable_bytes)).unwrap();
        let (mut read_only, code) = (data.to_vec(), encode_program(&program));
        assert!(read_only.len() <= PROGRAM && PROGRAM + code.len() <= WRITABLE);
        read_only.resize(PROGRAM, 0);
        read_only.extend(code);
        read_only.resize(WRITABLE, 0);
        let entry = Entry { address: PROGRAM as u64, instructions: program.len() as u32 };
        Self { pair: Pair::open(machine, read_only, writable_bytes as u64, seed), entry, program }
    }

    /// Gives writable DRAM and the core's counters.
    pub fn run(&mut self, arguments: &Arguments, describe: impl Fn(usize) -> String) -> (Vec<u8>, Counters) {
        assert_eq!(self.pair.run(self.entry, arguments), None);
        (self.pair.compare(describe), self.pair.rtl.last_counters())
    }

    /// The simulator's cycles for a run with no arguments and no stalls.
    pub fn predicted(&self, machine: &Machine) -> u64 {
        let dram =
            DramLayout { read_only_bytes: self.pair.writable.start, total_bytes: self.pair.writable.end };
        predict(machine, &self.program, self.entry, dram)
    }
}

struct NoRoutes;

impl Router for NoRoutes {
    fn choose(&mut self, _: usize, _: usize, _: usize) -> Vec<usize> {
        Vec::new()
    }
}

pub fn predict(machine: &Machine, program: &[Instruction], entry: Entry, dram: DramLayout) -> u64 {
    let (router, progress) = (&mut NoRoutes, &mut |_| ());
    let run = Run { machine, program, entry, dram, arguments: [0; 8], router, trace: None, progress };
    simulate(run, &mut FixedLatency::new(machine)).unwrap().total().cycles
}

pub fn limits(machine: &Machine, writable_bytes: usize) -> Limits {
    let dram =
        DramLayout { read_only_bytes: WRITABLE as u64, total_bytes: (WRITABLE + writable_bytes) as u64 };
    Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram }
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Does some work under an observer that cancels it once it has asked so many times.
pub fn cancelled_after<T>(polls: usize, work: impl FnOnce() -> T) -> T {
    struct Countdown(AtomicIsize);
    impl Observer for Countdown {
        fn is_cancelled(&self) -> bool {
            self.0.fetch_sub(1, Ordering::Relaxed) <= 0
        }
    }
    observe(Arc::new(Countdown(AtomicIsize::new(polls as isize))), work)
}
