//! Prints the fast model's error against DRAMsim3 on a preset, in cycles: on the streams that its memory keys
//! are fitted to, then on a decode step of each `config.json` that is named.

use std::error::Error;
use std::path::Path;

use millstream_compiler::Options;
use millstream_cost_model::{DetailedMemory, Dram, FastMemory, Stream};
use millstream_design_space::{Profiler, Programs, Work};
use millstream_import::Config;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

/// Long enough to span many refreshes.
const STREAM_BURSTS: u64 = 16_384;
const STEP: Work = Work::Decode(16);

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (machine, dram) = match arguments.next().as_deref() {
        Some("edge") => (Machine::preset("edge")?, Dram::Lpddr4x),
        Some("hbm") => (Machine::preset("hbm")?, Dram::Hbm2),
        _ => return Err("usage: memory_error edge|hbm [CONFIG.json]...".into()),
    };
    println!("{:>12}{:>12}{:>9}  work", "fast", "DRAMsim3", "error");
    let print = |work: &str, fast: u64, detailed: u64| {
        let error = 100.0 * (fast as f64 / detailed as f64 - 1.0);
        println!("{fast:>12}{detailed:>12}{error:>+8.1}%  {work}");
    };
    let long = |reads, writes| Stream { reads, writes, rounds: STREAM_BURSTS / (reads + writes) };
    for (name, stream) in [
        ("one read", Stream { reads: 1, writes: 0, rounds: 1 }),
        ("one write", Stream { reads: 0, writes: 1, rounds: 1 }),
        ("reads", long(1, 0)),
        ("writes", long(0, 1)),
        ("three reads to a write", long(3, 1)),
        ("a read to a write", long(1, 1)),
    ] {
        let fast = stream.cycles(&machine, &mut FastMemory::new(&machine));
        print(name, fast, stream.cycles(&machine, &mut DetailedMemory::new(&machine, dram)?));
    }
    for path in arguments {
        let model = Config::read(Path::new(&path))?.model()?;
        let options = Options::new(machine.clone(), Precision::uniform(Format::W8));
        let programs = Programs::compile(&model, &options, STEP.programs())?;
        let workload = programs.workload(STEP)?;
        let profile = |dram| Profiler { dram, ..Profiler::default() }.run(&workload);
        print(&path, profile(None)?.cycles, profile(Some(dram))?.cycles);
    }
    Ok(())
}
