//! Prints the errors in cycles of the fast and the banked model against DRAMsim3 on a preset: on plain streams, and then
//! on a decode step and a prompt of each `config.json` that is named.

use std::error::Error;
use std::path::Path;

use millstream_compiler::Options;
use millstream_cost_model::{AddressedMemory, Dram, DramModel, FastMemory, Stream};
use millstream_design_space::{Profiler, Programs, Work};
use millstream_import::Config;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Long enough to span many refreshes.
const STREAM_BURSTS: u64 = 16_384;
const WORK: [(&str, Work); 2] =
    [("decode", Work::Decode(16)), ("prefill", Work::Prefill { position: 0, tokens: 8, chunk: 8 })];

/// `cycles` is given no model for the fast one.
fn print_row(work: &str, dram: Dram, cycles: impl Fn(Option<DramModel>) -> Result<u64>) -> Result {
    let reference = cycles(Some(DramModel::Dramsim3(dram)))?;
    let error = |model| -> Result<f64> { Ok(100.0 * (cycles(model)? as f64 / reference as f64 - 1.0)) };
    println!(
        "{reference:>12}{:>+8.1}%{:>+8.1}%  {work}",
        error(None)?,
        error(Some(DramModel::Banked(dram)))?
    );
    Ok(())
}

fn main() -> Result {
    let mut arguments = std::env::args().skip(1);
    let (machine, dram) = match arguments.next().as_deref() {
        Some("kv260-fast") => (Machine::preset("kv260-fast")?, Dram::Ddr4),
        Some("edge") => (Machine::preset("edge")?, Dram::Lpddr4x),
        Some("hbm") => (Machine::preset("hbm")?, Dram::Hbm2),
        _ => return Err("usage: memory_error kv260-fast|edge|hbm [CONFIG.json]...".into()),
    };
    println!("{:>12}{:>9}{:>9}  work", "DRAMsim3", "fast", "banked");
    let long = |reads, writes| Stream { reads, writes, rounds: STREAM_BURSTS / (reads + writes) };
    for (name, stream) in [
        ("one read", Stream { reads: 1, writes: 0, rounds: 1 }),
        ("one write", Stream { reads: 0, writes: 1, rounds: 1 }),
        ("reads", long(1, 0)),
        ("writes", long(0, 1)),
        ("three reads to a write", long(3, 1)),
        ("a read to a write", long(1, 1)),
    ] {
        print_row(name, dram, |model| match model {
            None => Ok(stream.cycles(&machine, &mut FastMemory::new(&machine))),
            Some(model) => Ok(stream.cycles(&machine, &mut AddressedMemory::new(&machine, model)?)),
        })?;
    }
    for path in arguments {
        let model = Config::read(Path::new(&path))?.model()?;
        let options = Options::new(machine.clone(), Precision::uniform(Format::W8));
        for (name, work) in WORK {
            let programs = Programs::compile(&model, &options, work.programs())?;
            let workload = programs.workload(work)?;
            let cycles = |dram| Ok(Profiler { dram, ..Profiler::default() }.run(&workload)?.cycles);
            print_row(&format!("{name}, {path}"), dram, cycles)?;
        }
    }
    Ok(())
}
