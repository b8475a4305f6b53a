//! Seeded random models, machines and work.

use millstream_compiler::{CompileError, Options};
use millstream_design_space::{ProfileError, Programs, Work};
use millstream_graph::Model;
use millstream_image::Recurrence;
use millstream_isa::machine::Key;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::preset;

const PRESETS: [&str; 5] = ["kv260", "tiny", "edge", "hbm", "huge"];

/// The keys in the order of their draws, so that a seed gives the same machine however the key table grows.
const DRAWN_KEYS: &str = "version clock_mhz sequencer.queue_instructions sequencer.loop_buffer_instructions
    sequencer.address_bits matrix.weights_per_cycle matrix.rows_per_cycle
    matrix.accumulator_rows matrix.output_lanes matrix.engines matrix.keep_weights
    matrix.input_slices vector.lanes vector.special_lanes vector.row_packing
    scratchpad.bytes scratchpad.banks scratchpad.read_ports scratchpad.write_ports
    stream_buffer.bytes stream_buffer.read_bytes_per_cycle memory.bytes
    memory.read_bytes_per_cycle memory.write_bytes_per_cycle memory.burst_bytes
    memory.bursts_in_flight memory.read_latency_ns memory.write_latency_ns
    memory.read_mb_per_s memory.write_mb_per_s memory.turnaround_ps memory.links
    memory.link_mb_per_s memory.link_pair_mb_per_s memory.link_gap_ps
    memory.whole_blocks sram.bytes sram.own_port bus.cores bus.other_mb_per_s
    host.submission_ns host.task_ns host.chain_tasks host.contention_percent";

/// Where machines are drawn from.
#[derive(Clone, Copy)]
pub struct Space<'a> {
    pub presets: &'a [&'a str],
    /// Otherwise the memory's rates and gaps move together, and its bursts and links stay the preset's.
    pub lopsided: bool,
    pub most_tokens: usize,
    pub most_positions: f64,
    pub formats: &'static [Format],
}

pub const TINY: Space = Space {
    presets: &PRESETS,
    lopsided: false,
    most_tokens: 60,
    most_positions: 1e6,
    formats: &[Format::W16, Format::W8, Format::W6, Format::W5, Format::W4],
};

/// A preset with most keys moved by up to four times either way, and now and then each of the system's.
fn random_machine(rng: &mut ChaCha8Rng, space: Space) -> Machine {
    let mut machine = preset(space.presets.choose(rng).unwrap());
    let speed = 2f64.powi(rng.random_range(-2..=2));
    let mut set = |key: &str, value: &dyn Fn(&Machine) -> u64| {
        machine = machine.with_settings(&[format!("{key}={}", value(&machine))]).unwrap_or(machine.clone());
    };
    for key in DRAWN_KEYS.split_whitespace().map(|name| Key::named(name).unwrap()) {
        let (factor, is_used) = (2f64.powi(rng.random_range(-2..=2)), rng.random_bool(0.15));
        let choice = rng.random_range(1..=4);
        match key.name {
            "version" | "memory.bytes" | "sequencer.address_bits" | "sequencer.loop_buffer_instructions" => {}
            "matrix.engines" | "matrix.input_slices" | "scratchpad.banks" | "bus.cores" if is_used => {
                set(key.name, &|_| choice)
            }
            "matrix.keep_weights" | "sram.own_port" => set(key.name, &|_| choice % 2),
            "vector.row_packing" if is_used => set(key.name, &|_| 0),
            "memory.whole_blocks" if is_used => {
                set(key.name, &|machine| u64::from(machine.core.vector.lanes <= 128))
            }
            "sram.bytes" if is_used => set(key.name, &|_| 1 << (12 + 4 * choice)),
            "bus.other_mb_per_s" if is_used => {
                set(key.name, &|machine| machine.platform.memory.read_mb_per_s * choice / 5)
            }
            "host.submission_ns" | "host.task_ns" | "host.chain_tasks" | "host.contention_percent"
                if is_used =>
            {
                set(key.name, &|_| 50 * choice)
            }
            "matrix.engines"
            | "matrix.input_slices"
            | "scratchpad.banks"
            | "bus.cores"
            | "vector.row_packing" => {}
            "memory.burst_bytes" | "memory.bursts_in_flight" | "memory.links" if !space.lopsided => {}
            name if name.ends_with("_mb_per_s") && !space.lopsided => {
                set(name, &|machine| ((key.get)(machine) as f64 * speed) as u64)
            }
            name if name.ends_with("_ps") && !space.lopsided => {
                set(name, &|machine| ((key.get)(machine) as f64 / speed).ceil() as u64)
            }
            _ => set(key.name, &|machine| ((key.get)(machine) as f64 * factor).ceil() as u64),
        }
    }
    machine
}

/// Some work on a compiled model.
pub struct Case {
    pub options: Options,
    pub programs: Programs,
    pub work: Work,
    pub name: String,
}

impl Case {
    /// A random machine, precision and work, unless the machine is too small for them.
    pub fn draw(model: &Model, seed: u64, space: Space) -> Option<Self> {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (machine, format) = (random_machine(rng, space), *space.formats.choose(rng).unwrap());
        let recurrence = *Recurrence::ALL.choose(rng).unwrap();
        let position = space.most_positions.powf(rng.random_range(0.0..1.0)) as usize;
        let tokens = rng.random_range(2..space.most_tokens);
        let (step, continued) =
            (Work::Decode(position), Work::Prefill { position: position / tokens, tokens, chunk: tokens });
        let work =
            *[step, step, Work::prefill(tokens), continued, Work::Round(position)].choose(rng).unwrap();
        let options = Options {
            recurrence,
            least_context: work.positions(),
            ..Options::new(machine, Precision::uniform(format))
        };
        let name = format!("seed {seed}: {} in {format}, {work:?}", model.architecture);
        let programs = match Programs::compile(model, &options, work.programs()) {
            Ok(programs) => programs,
            Err(
                CompileError::Scratchpad { .. } | CompileError::Dram { .. } | CompileError::LoopBuffer { .. },
            ) => {
                return None;
            }
            Err(error) => panic!("{name}: {error}"),
        };
        match programs.workload(work).map(drop) {
            Ok(()) => Some(Self { options, programs, work, name }),
            // The scratchpad holds one token, and a round has two.
            Err(ProfileError::NoProgram { rows: 2, .. }) => None,
            Err(error) => panic!("{name}: {error}"),
        }
    }
}
