//! Programs without routes, on the simulator.

use millstream_cost_model::{Router, Run, Simulator};
use millstream_isa::random::Generator;
use millstream_isa::{DramLayout, Entry, Instruction, Machine};

/// Its read-only part is that of random operations.
pub const DRAM: DramLayout =
    DramLayout { read_only_bytes: Generator::MEMORY_BYTES as u64, total_bytes: 1 << 25 };

pub struct FirstColumns;

impl Router for FirstColumns {
    fn choose(&mut self, _: usize, _: usize, count: usize) -> Vec<usize> {
        (0..count).collect()
    }
}

pub fn preset(name: &str, settings: &[&str]) -> Machine {
    Machine::preset(name).unwrap().with_settings(settings).unwrap()
}

/// Eight times the bandwidth and the lanes of `hbm`, and 64 times its multipliers.
pub fn huge() -> Machine {
    let text = "
        base = 'hbm'
        matrix = { weights_per_cycle = 32768, rows_per_cycle = 64, output_lanes = 1024 }
        vector = { lanes = 16384, special_lanes = 2048 }
        stream_buffer = { bytes = 67_108_864, read_bytes_per_cycle = 32768 }
        [memory]
        read_bytes_per_cycle = 8192
        write_bytes_per_cycle = 8192
        burst_bytes = 16384
        read_mb_per_s = 7_152_000
        write_mb_per_s = 7_344_000
        link_mb_per_s = 8_192_000
    ";
    Machine::from_toml(text).unwrap()
}

pub fn simulated(machine: &Machine, program: &[Instruction]) -> u64 {
    let run = Run {
        machine,
        program,
        entry: Entry { address: 0, instructions: program.len() as u32 },
        dram: DRAM,
        arguments: Default::default(),
        router: &mut FirstColumns,
        trace: None,
        progress: &mut |_| {},
    };
    Simulator::default().run(run).unwrap().total().cycles
}
