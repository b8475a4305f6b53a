//! The resources that can bind, how long work holds each, and what doubles each.

use millstream_cost_model::{RATE_KEYS, Rates, Traffic};
use millstream_isa::Machine;
use millstream_isa::machine::{Key, MEMORY_TYPE_KEY, MemoryType, SramPort};
use serde::Serialize;

/// What can set the pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    /// The bandwidth of DRAM, and of the path to it.
    Memory,
    /// The multipliers, with what feeds and drains them.
    Matrix,
    /// The lanes.
    Vector,
    /// The issue of instructions, and the host that it waits for.
    Sequencer,
    /// Waiting, for DRAM's answers and for results in the pipelines.
    Latency,
}

impl Resource {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Memory, Self::Matrix, Self::Vector, Self::Sequencer, Self::Latency];

    /// Its name in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Matrix => "matrix",
            Self::Vector => "vector",
            Self::Sequencer => "sequencer",
            Self::Latency => "latency",
        }
    }

    /// The cycles for which some instructions hold it, whatever else runs meanwhile. Nothing holds latency.
    pub(crate) fn held_by(self, traffic: &Traffic, rates: &Rates) -> u64 {
        match self {
            Self::Memory => rates.cycles(traffic.dram_read_bytes, traffic.dram_write_bytes).ceil() as u64,
            Self::Matrix => traffic.matrix_cycles,
            Self::Vector => traffic.vector_cycles,
            Self::Sequencer => traffic.sequencer_cycles,
            Self::Latency => 0,
        }
    }

    /// The settings, as `KEY=VALUE`, that give a machine twice as much of it, or half its latency.
    pub fn doubled(self, machine: &Machine) -> Vec<String> {
        let (raised, lowered): (&[&str], &[&str]) = match self {
            Self::Memory => return doubled_memory(machine),
            Self::Matrix => (
                &["matrix.weights_per_cycle", "matrix.output_lanes", "stream_buffer.read_bytes_per_cycle"],
                &[],
            ),
            Self::Vector => (&["vector.lanes", "vector.special_lanes"], &[]),
            Self::Sequencer => (
                &["sequencer.queue_instructions", "sequencer.loop_buffer_instructions"],
                &["host.submission_ns", "host.task_ns"],
            ),
            Self::Latency => {
                (&[], &["memory.read_latency_ns", "memory.write_latency_ns", "memory.turnaround_ps"])
            }
        };
        scaled(machine, raised, lowered)
    }
}

pub(crate) fn has_sram_port(machine: &Machine) -> bool {
    machine.experiments.sram_bytes > 0 && machine.experiments.sram_port == SramPort::Own
}

/// A memory that has a name gets twice the width. Otherwise its whole path is doubled, and so is each rate of DRAM that
/// does not already go to waste. SRAM's own port takes a burst a cycle, so with that the bursts are doubled too.
fn doubled_memory(machine: &Machine) -> Vec<String> {
    if let Some(wider) =
        MemoryType::of(machine).filter(|_| !has_sram_port(machine)).and_then(MemoryType::twice_as_wide)
    {
        return with_room_to_stream(machine, vec![format!("{MEMORY_TYPE_KEY}={wider}")]);
    }
    let rates = Rates::of(machine);
    let spare = [rates.dram[0] / rates.read, rates.dram[1] / rates.write];
    let of_dram = RATE_KEYS.into_iter().zip(spare).filter(|&(_, spare)| spare < 2.0).map(|(key, _)| key);
    let of_path = [
        "memory.read_bytes_per_cycle",
        "memory.write_bytes_per_cycle",
        "memory.link_mb_per_s",
        "memory.link_pair_mb_per_s",
        "memory.bursts_in_flight",
    ];
    let of_sram = has_sram_port(machine).then_some("memory.burst_bytes");
    scaled(machine, &Vec::from_iter(of_dram.chain(of_path).chain(of_sram)), &["memory.link_gap_ps"])
}

/// Settings that double some keys and halve others, as far as each may go.
pub(crate) fn scaled(machine: &Machine, raised: &[&str], lowered: &[&str]) -> Vec<String> {
    let moved = |name: &str, to: fn(u64) -> u64| {
        let key = Key::named(name).expect("the keys are tested");
        let (old, new) = ((key.get)(machine), key.allowed.at_most(to((key.get)(machine))));
        (new != old).then(|| format!("{name}={new}"))
    };
    let raised = raised.iter().filter_map(|name| moved(name, |value| 2 * value));
    let lowered = lowered.iter().filter_map(|name| moved(name, |value| value.div_ceil(2)));
    with_room_to_stream(machine, raised.chain(lowered).collect())
}

/// A wider array or a longer burst can outgrow the stream buffer, which is then doubled too.
fn with_room_to_stream(machine: &Machine, mut settings: Vec<String>) -> Vec<String> {
    if machine.with_settings(&settings).is_err() {
        settings.push(format!("stream_buffer.bytes={}", 2 * machine.core.stream_buffer.bytes));
    }
    settings
}
