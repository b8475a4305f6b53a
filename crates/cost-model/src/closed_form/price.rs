//! The price of one instruction on an otherwise idle machine, which is what a scheduler plans with.

use millstream_isa::{DramLayout, Machine, Op};

use super::occupancy::Occupancy;
use super::product::ProductOccupancy;
use super::throughput::Throughput;
use super::transfer::Transfer;
use crate::cost::cost;
use crate::host::Host;

/// What one instruction takes, in cycles of the core.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    /// From its issue until the sequencer can issue the next.
    pub issue: f64,
    /// How long its unit cannot start another, if DRAM keeps up.
    pub busy: f64,
    /// From the end of that until it is complete. For a load or a store, this includes a round trip to DRAM.
    pub latency: f64,
    /// What it takes of DRAM, the links or the port, whichever binds.
    pub memory: f64,
    /// What it takes of all the scratchpad's read ports together.
    pub scratchpad_reads: f64,
    /// The bytes that it reads from DRAM or writes to it.
    pub dram_bytes: f64,
}

/// Prices instructions on one machine, by the closed forms of the [analytic engine](crate::Execution).
pub struct Prices<'a>(Throughput<'a>);

impl<'a> Prices<'a> {
    /// The prices of a valid machine.
    pub fn of(machine: &'a Machine) -> Self {
        Self(Throughput::of(machine))
    }

    /// The price of a resolved operation. Its addresses need not be valid: they only tell whether a copy starts on
    /// lines, whether two operands are the same, and whether a matrix lies among the weights that SRAM may hold.
    pub fn price(&self, op: &Op, dram: DramLayout) -> Price {
        let cost = cost(op, self.0.machine, dram);
        let occupancy = Occupancy::of(&self.0, op, &cost);
        let issue = occupancy.issue_cycles(&self.0.machine.core.latencies);
        let issued = Price { issue, dram_bytes: cost.dram_bytes() as f64, ..Price::default() };
        match occupancy {
            Occupancy::Sequencer(_) => issued,
            Occupancy::Load(load) => transfer(&load, issued),
            // A lone store's own waits for the window are in its time on the port.
            Occupancy::Store(store) => Price {
                scratchpad_reads: store.scratchpad,
                ..transfer(&Transfer { windowed: 0.0, ..store }, issued)
            },
            Occupancy::Vector(vector) => {
                Price { busy: vector.busy(), latency: vector.tail, scratchpad_reads: vector.reads, ..issued }
            }
            Occupancy::Product(product) => self.product(&product, issued),
        }
    }

    fn product(&self, product: &ProductOccupancy, issued: Price) -> Price {
        let latencies = &self.0.machine.core.latencies;
        let work = &product.work;
        let scratchpad_reads = work.activation_reads + work.weight_reads;
        let busy = work.cycles();
        let multiplied =
            work.multiplying.max(scratchpad_reads).max(work.asking + work.shut_out + product.last_slice);
        let drained = (multiplied + product.last_sums).max(product.first_sums + work.draining);
        let memory = memory_cycles(&product.fetch);
        // A product that the host must start is not fetched ahead.
        let hosted = Host::of(self.0.machine).task * product.tasks as f64;
        Price {
            busy: if hosted > 0.0 { hosted + product.fetch.latency + busy.max(memory) } else { busy },
            latency: (1 + latencies.read() + latencies.drain()) as f64 + drained - busy,
            memory,
            scratchpad_reads,
            ..issued
        }
    }
}

/// A load or a store takes a cycle to start, and its semaphore a cycle to count it.
fn transfer(transfer: &Transfer, issued: Price) -> Price {
    Price {
        busy: 1.0 + transfer.beats.max(transfer.bursts),
        latency: transfer.latency + 1.0,
        memory: memory_cycles(transfer),
        ..issued
    }
}

fn memory_cycles(transfer: &Transfer) -> f64 {
    if transfer.bursts > 0.0 { transfer.cycles().max(transfer.windowed) } else { 0.0 }
}
