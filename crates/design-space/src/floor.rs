//! The FLOPs and the bytes that a run of tokens cannot do without.

use millstream_cost_model::{Floor, Rates, TimingError, Traffic, pinned_share};
use millstream_image::{Call, Demand, HEAD_LABEL, Manifest, Origin, ProgramKind};
use millstream_isa::{DramLayout, Machine};

use crate::routes::UsedExperts;
use crate::workload::Subject;
use crate::{Ledger, Work, Workload};

/// Adds `count` times `each`. The sum saturates, and its total is checked later.
fn accrue(sum: &mut u64, count: u64, each: u64) {
    *sum = sum.saturating_add(count.saturating_mul(each));
}

pub(crate) fn multipliers(machine: &Machine) -> u64 {
    machine.experiments.engines * machine.core.matrix.weights_per_cycle * machine.core.matrix.rows_per_cycle
}

/// The compute roof, in FLOPs a cycle: a multiplication and an addition on each multiplier, or on each lane if there are
/// more of those.
pub(crate) fn peak_flops(machine: &Machine) -> u64 {
    2 * multipliers(machine).max(machine.core.vector.lanes)
}

/// What one operator of one layer needs.
pub(crate) struct OperatorNeeds<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) flops: u64,
    pub(crate) bytes: u64,
}

/// What some work needs, on any machine.
#[derive(Default)]
pub(crate) struct Needs<'a> {
    pub(crate) operators: Vec<OperatorNeeds<'a>>,
    /// Of a multiplier.
    passes: u64,
    pub(crate) ledger: Ledger,
    /// Of the ledger's bytes.
    write_bytes: u64,
    /// Tokens that the main network runs on.
    pub(crate) tokens: usize,
}

impl<'a> Needs<'a> {
    /// A model's follow from its shapes, and the experts that were `used`. Nothing is known of a hand-written program
    /// but its `traffic`, so it needs all of that.
    pub(crate) fn of(
        workload: &Workload<'a>,
        used: &UsedExperts,
        traffic: impl Iterator<Item = (&'a Origin, Traffic)>,
    ) -> Result<Self, TimingError> {
        let needs = match workload.subject {
            Subject::Model(manifest, work) => Self::of_model(manifest, work, used),
            Subject::Kernel(_) => Self::of_traffic(traffic),
        };
        TimingError::check_count("FLOPs", needs.total_flops())?;
        TimingError::check_count("bytes", needs.ledger.total())?;
        Ok(needs)
    }

    fn of_traffic(traffic: impl Iterator<Item = (&'a Origin, Traffic)>) -> Self {
        let mut needs = Self::default();
        for (origin, traffic) in traffic {
            let flops = traffic.products.saturating_mul(2).saturating_add(traffic.elements);
            needs.operators.push(OperatorNeeds { origin, flops, bytes: traffic.dram_bytes() });
            accrue(&mut needs.passes, 1, traffic.products);
            accrue(&mut needs.ledger.program, 1, traffic.dram_bytes());
            accrue(&mut needs.write_bytes, 1, traffic.dram_write_bytes);
        }
        needs
    }

    fn of_model(manifest: &'a Manifest, work: Work, used: &UsedExperts) -> Self {
        let mut needs = Self::default();
        let calls = work.calls(manifest);
        for (drafts, demands) in [(false, &manifest.demands), (true, &manifest.draft_demands)] {
            let own = calls.iter().filter(|(kind, _)| (*kind == ProgramKind::Draft) == drafts);
            let join = |all: Call, call: Call| Call {
                rows: all.rows + call.rows,
                logit_rows: call.logit_rows,
                ..all
            };
            let Some(all) = own.map(|&(_, call)| call).reduce(join) else { continue };
            needs.tokens += if drafts { 0 } else { all.rows };
            for demand in demands {
                needs.add(demand, all, used.get(&demand.origin.layer).map_or(0, |experts| experts.len()));
            }
        }
        needs
    }

    pub(crate) fn total_flops(&self) -> u64 {
        self.operators.iter().fold(0, |sum, operator| operator.flops.saturating_add(sum))
    }

    /// The bytes to be read, less those that are pinned in SRAM, and the bytes to be written.
    pub(crate) fn dram_bytes(&self, machine: &Machine, dram: DramLayout) -> (u64, u64) {
        let pinned = pinned_share(machine, dram) * (self.ledger.weights + self.ledger.routed_experts) as f64;
        let read_bytes = (self.ledger.total() - self.write_bytes).saturating_sub(pinned.ceil() as u64);
        (read_bytes, self.write_bytes)
    }

    /// The fewest cycles in which the memory could move those.
    pub(crate) fn floor(&self, machine: &Machine, dram: DramLayout) -> Result<Floor, TimingError> {
        let (read_bytes, write_bytes) = self.dram_bytes(machine, dram);
        let floor = Rates::of(machine).floor(read_bytes, write_bytes);
        TimingError::check_count("cycles", floor.cycles).map(|_| floor)
    }

    /// The fewest cycles in which the multipliers could make the model's products.
    pub(crate) fn compute_floor_cycles(&self, machine: &Machine) -> u64 {
        self.passes.div_ceil(multipliers(machine))
    }

    /// `tokens` covers all the tokens as if they were one call, so weights and state count once however they are
    /// chunked. `experts` is how many of the operator's layer's experts they use.
    fn add(&mut self, demand: &'a Demand, tokens: Call, experts: usize) {
        let rows = if demand.origin.label == HEAD_LABEL { tokens.logit_rows } else { tokens.rows } as u64;
        let seen = |position: usize| (position + 1).min(demand.window.unwrap_or(usize::MAX)) as u64;
        let pairs: u64 = if demand.position_flops == 0 {
            0
        } else {
            (tokens.position..tokens.position + tokens.rows).map(seen).sum()
        };
        let mut flops = 0;
        accrue(&mut flops, rows, demand.flops);
        accrue(&mut flops, pairs, demand.position_flops);
        accrue(&mut self.passes, rows, demand.passes);
        accrue(&mut self.passes, pairs, demand.position_passes);

        let ledger = &mut self.ledger;
        let before = ledger.total();
        accrue(&mut ledger.weights, 1, demand.weight_bytes);
        accrue(&mut ledger.routed_experts, experts as u64, demand.expert_bytes);
        accrue(&mut ledger.state, 2, demand.state_bytes);
        accrue(&mut ledger.cache, seen(tokens.position).saturating_sub(1), demand.position_bytes);
        accrue(&mut ledger.tokens, rows, demand.token_read_bytes);
        let written = if demand.origin.label == HEAD_LABEL { &mut ledger.tokens } else { &mut ledger.cache };
        accrue(written, rows, demand.token_write_bytes);
        self.operators.push(OperatorNeeds { origin: &demand.origin, flops, bytes: ledger.total() - before });
        accrue(&mut self.write_bytes, 1, demand.state_bytes);
        accrue(&mut self.write_bytes, rows, demand.token_write_bytes);
    }
}
