//! Maps the core for several machines, and writes the runs that the area model is fitted to and judged by.

use std::fmt::Write;
use std::path::PathBuf;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;
use millstream_isa::machine::Key;

use super::Options;
use super::asap7::{Footprint, Library};
use super::ultrascale::{self, Resources};
use super::yosys::Yosys;
use crate::shell::{Result, root};

const RUNS: &str = "crates/cost-model/src/area/runs.csv";

const KEYS: [&str; 15] = [
    "matrix.weights_per_cycle",
    "matrix.rows_per_cycle",
    "matrix.accumulator_rows",
    "matrix.output_lanes",
    "vector.lanes",
    "vector.special_lanes",
    "sequencer.queue_instructions",
    "sequencer.loop_buffer_instructions",
    "scratchpad.bytes",
    "scratchpad.read_ports",
    "stream_buffer.bytes",
    "stream_buffer.read_bytes_per_cycle",
    "memory.read_bytes_per_cycle",
    "memory.write_bytes_per_cycle",
    "memory.bursts_in_flight",
];
/// Whether each is held out of the fit, its preset, and what it changes. Staying near the presets lets them share
/// most of their netlists with each other and with `synth` and `sta`.
const MACHINES: [(bool, &str, &[&str]); 6] = [
    (false, "kv260", &[]),
    (false, "edge", &[]),
    (false, "kv260-small", &[]),
    (false, "ecp5", &[]),
    (true, "kv260-small", &["matrix.rows_per_cycle=4", "matrix.output_lanes=4", "scratchpad.read_ports=2"]),
    (true, "kv260", &["vector.lanes=16", "vector.special_lanes=2", "matrix.weights_per_cycle=128"]),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// As for `sta`. With modules, `--machine` or `--set`, the rows of one machine are printed, and no file is written
    #[arg(long, value_name = "DIR")]
    liberty: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub fn run(Arguments { liberty, options }: &Arguments) -> Result {
    let is_trial = options.machine.is_some() || !options.settings.is_empty() || !options.modules.is_empty();
    let listed = |&(held_out, preset, settings): &(bool, &str, &[&str])| -> Result<_> {
        Ok((held_out, Machine::preset(preset)?.with_settings(settings)?))
    };
    let machines = if is_trial {
        vec![(false, options.machine(MACHINES[0].1)?)]
    } else {
        MACHINES.iter().map(listed).collect::<Result<_>>()?
    };
    // A machine that cannot be built should not fail only after the others are mapped.
    machines.iter().try_for_each(|(_, machine)| options.sources(machine, Sources::TOP).map(drop))?;
    let (yosys, mut library) = (Yosys::ensure(options.jobs)?, Library::open(liberty)?);
    let mut csv = format!("held_out,{},part,luts,dsps,bram18s,ultra_rams,cell_um2,ram_um2\n", KEYS.join(","));
    for (number, (held_out, machine)) in (1..).zip(&machines) {
        eprintln!("Machine {number} of {}", machines.len());
        let values = KEYS.iter().map(|name| Ok((Key::named(name)?.get)(machine).to_string()));
        let values = values.collect::<Result<Vec<_>>>()?.join(",");
        for top in options.tops(Sources::TOP) {
            let sources = options.sources(machine, top)?;
            let (fpga, asic) = (ultrascale::map(&yosys, &sources, top)?, library.map(&yosys, &sources, top)?);
            for part in &fpga.parts {
                let (module, mut resources) = (&part.module, Resources::default());
                resources.add(Resources::of(part)?, fpga.copies(module));
                let Resources { luts, dsps, bram18s, ultra_rams, .. } = resources;
                let on_asic = asic.part(module).ok_or_else(|| format!("{module} is missing on ASAP7"))?;
                let Footprint { cells, rams } = library.footprint(on_asic)?;
                let [cells, rams] = [cells, rams].map(|area| area * asic.copies(module) as f64);
                writeln!(
                    csv,
                    "{held_out},{values},{module},{luts},{dsps},{bram18s},{ultra_rams},{cells:.0},{rams:.0}"
                )?;
            }
        }
    }
    if is_trial {
        print!("{csv}");
        return Ok(());
    }
    Ok(std::fs::write(root().join(RUNS), csv)?)
}
