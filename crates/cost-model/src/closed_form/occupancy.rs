//! How long each kind of cost keeps its unit, the scratchpad's ports and the memory, if nothing else is running.

use millstream_isa::Op;
use millstream_isa::machine::Latencies;

use super::product::ProductOccupancy;
use super::store::store;
use super::throughput::Throughput;
use super::transfer::Transfer;
use super::vector::VectorOccupancy;
use crate::cost::{Cost, Kind, load_beat_bytes};

pub(crate) enum Occupancy {
    /// From its issue to the next.
    Sequencer(f64),
    Load(Transfer),
    Product(ProductOccupancy),
    Vector(VectorOccupancy),
    Store(Transfer),
}

impl Occupancy {
    pub(crate) fn of(throughput: &Throughput, op: &Op, cost: &Cost) -> Self {
        let machine = throughput.machine;
        match cost {
            Cost::Sequencer => Self::Sequencer(Kind::of(op).issue_cycles(&machine.core.latencies) as f64),
            Cost::Load(runs) => {
                let beat = load_beat_bytes(machine);
                let beats = runs.total_runs() as f64 * runs.bytes.div_ceil(beat) as f64;
                let scratchpad = beats / machine.scratchpad_writes() as f64;
                Self::Load(Transfer { scratchpad, beats, ..throughput.read(runs, beat, u64::MAX) })
            }
            Cost::Matrix { fetch, product, fetch_waits } => {
                Self::Product(ProductOccupancy::of(throughput, fetch, product, *fetch_waits))
            }
            Cost::Vector(steps) => Self::Vector(VectorOccupancy::of(machine, steps)),
            Cost::Store(stored) => Self::Store(store(throughput, stored)),
        }
    }

    /// From its issue to the next.
    pub(crate) fn issue_cycles(&self, latencies: &Latencies) -> f64 {
        match self {
            Self::Sequencer(cycles) => *cycles,
            Self::Load(_) | Self::Product(_) | Self::Vector(_) | Self::Store(_) => {
                Kind::Plain.issue_cycles(latencies) as f64
            }
        }
    }
}
