//! What one issue of an instruction adds to its account, whichever engine runs it.

use millstream_isa::{Machine, Op};

use super::vector::VectorOccupancy;
use crate::Traffic;
use crate::cost::{Cost, Kind, LoopNest, Walk};

/// All but the cycles that it is charged with.
pub(crate) fn traffic(op: &Op, cost: &Cost, machine: &Machine) -> Traffic {
    let sequencer_cycles = Kind::of(op).issue_cycles(&machine.core.latencies);
    let one = Traffic { issued: 1, sequencer_cycles, ..Traffic::default() };
    match cost {
        Cost::Sequencer => one,
        Cost::Load(runs) => Traffic { dram_read_bytes: runs.dram_bytes(), ..one },
        Cost::Store(stored) => Traffic { dram_write_bytes: stored.runs.dram_bytes(), ..one },
        Cost::Matrix { fetch, product, .. } => Traffic {
            dram_read_bytes: fetch.dram_bytes(),
            products: product.multiplications,
            matrix_steps: product.multiplier_cycles(machine),
            matrix_cycles: match product.multiplications {
                0 => 0,
                _ => {
                    let work = LoopNest::new(machine, product).work(fetch);
                    work.multiplying.max(work.draining) as u64
                }
            },
            ..one
        },
        Cost::Vector(steps) => {
            let row = (steps.turns * steps.walk.interleaving().parts).max(match steps.walk {
                Walk::Reduce(_) => 0,
                Walk::Map | Walk::Rank(_) | Walk::List => steps.side_cycles(),
            });
            Traffic {
                elements: steps.elements,
                vector_steps: steps.rows * row,
                vector_cycles: VectorOccupancy::of(machine, steps).busy() as u64,
                ..one
            }
        }
    }
}
