//! Maps the core for several machines with Yosys, and writes the runs that the area model is fitted to and judged by.

use std::collections::HashMap;
use std::fmt::Write;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;
use xxhash_rust::xxh3::xxh3_128;

use crate::netlist::Area;
use crate::shell::{Result, root, work_folder};
use crate::yosys::{PARTS, elaborate, map};

const RUNS: &str = "crates/cost-model/src/area/runs.csv";

const KEYS: [&str; 13] = [
    "matrix.weights_per_cycle",
    "matrix.rows_per_cycle",
    "matrix.accumulator_rows",
    "matrix.output_lanes",
    "vector.special_lanes",
    "sequencer.queue_instructions",
    "sequencer.loop_buffer_instructions",
    "scratchpad.bytes",
    "stream_buffer.bytes",
    "stream_buffer.read_bytes_per_cycle",
    "memory.read_bytes_per_cycle",
    "memory.write_bytes_per_cycle",
    "memory.bursts_in_flight",
];
const K: u64 = 1024;
/// Each changes `kv260`. Those marked are held out of the fit.
const MACHINES: [(bool, [u64; KEYS.len()]); 11] = [
    (false, [256, 2, 64, 4, 4, 64, 256, 1024 * K, 1024 * K, 256, 128, 128, 32]),
    (false, [32, 1, 4, 1, 1, 4, 128, 256 * K, 16 * K, 64, 64, 64, 4]),
    (false, [256, 4, 256, 16, 16, 120, 1024, 4096 * K, 256 * K, 256, 128, 128, 32]),
    (false, [64, 4, 16, 2, 32, 64, 256, 1024 * K, 2048 * K, 128, 64, 64, 64]),
    (false, [128, 1, 128, 8, 2, 16, 256, 256 * K, 128 * K, 256, 128, 128, 16]),
    (true, [128, 2, 32, 4, 8, 32, 512, 512 * K, 512 * K, 128, 128, 64, 32]),
    (true, [256, 1, 16, 2, 4, 64, 256, 2048 * K, 64 * K, 256, 64, 128, 8]),
    (true, [64, 2, 128, 8, 16, 16, 128, 1024 * K, 1024 * K, 64, 64, 64, 16]),
    (false, [256, 1, 8, 1, 1, 64, 256, 1024 * K, 512 * K, 64, 64, 64, 32]),
    (true, [128, 4, 64, 8, 8, 64, 256, 768 * K, 256 * K, 128, 128, 128, 32]),
    (true, [32, 2, 8, 2, 2, 4, 128, 1536 * K, 32 * K, 128, 64, 64, 8]),
];

/// A part's own area, and how many of each other part it holds.
type Mapped = ([usize; 4], Vec<usize>);

pub fn run() -> Result {
    let folder = work_folder("area")?;
    let mut csv = format!("held_out,{},part,luts,dsps,bram18s,ultra_rams\n", KEYS.join(","));
    for (number, (held_out, values)) in (1..).zip(MACHINES) {
        let settings: Vec<String> =
            KEYS.iter().zip(values).map(|(key, value)| format!("{key}={value}")).collect();
        let sources = Sources::for_machine(&Machine::preset("kv260")?.with_settings(&settings)?)?;
        sources.write(&folder)?;
        let mut copies = HashMap::from([(Sources::TOP, 1)]);
        for part in PARTS {
            eprintln!("Mapping {part} for machine {number} of {}", MACHINES.len());
            // Many parts are the same on several machines, and an interrupted run need not start again.
            let kept = folder
                .join(format!("{:032x}.json", xxh3_128(elaborate(part, &sources, &folder)?.as_bytes())));
            if !kept.exists() {
                let netlist = map(part, &sources, &folder)?;
                let Area { luts, dsps, bram18s, ultra_rams, .. } = netlist.area()?;
                let inner = PARTS.map(|inner| netlist.instances(inner)).into();
                let mapped: Mapped = ([luts, dsps, bram18s, ultra_rams], inner);
                std::fs::write(&kept, serde_json::to_vec(&mapped)?)?;
            }
            let (area, inner): Mapped = serde_json::from_slice(&std::fs::read(&kept)?)?;
            let times = copies.get(part).copied().unwrap_or(0);
            PARTS
                .iter()
                .zip(inner)
                .for_each(|(part, count)| *copies.entry(part).or_default() += times * count);
            let [values, area] = [values.to_vec(), area.map(|amount| (times * amount) as u64).to_vec()]
                .map(|numbers| numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(","));
            writeln!(csv, "{held_out},{values},{part},{area}")?;
        }
    }
    Ok(std::fs::write(root().join(RUNS), csv)?)
}
