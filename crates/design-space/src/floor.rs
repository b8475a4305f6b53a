//! The FLOPs and the bytes that a run of tokens cannot do without.

use millstream_cost_model::{Rates, TimingError, pinned_share};
use millstream_image::{Call, Demand, HEAD_LABEL, Manifest, Origin, ProgramKind};
use millstream_isa::{DramLayout, Machine};

use crate::Ledger;
use crate::programs::Submission;
use crate::routes::UsedExperts;

/// Adds `count` times `each`. The sum saturates, and its total is checked later.
fn accrue(sum: &mut u64, count: u64, each: u64) {
    *sum = sum.saturating_add(count.saturating_mul(each));
}

pub(crate) fn multipliers(machine: &Machine) -> u64 {
    machine.experiments.engines * machine.core.matrix.weights_per_cycle * machine.core.matrix.rows_per_cycle
}

/// What some work needs, on any machine.
#[derive(Default)]
pub(crate) struct Needs<'a> {
    pub(crate) flops: Vec<(&'a Origin, u64)>,
    /// Of a multiplier.
    passes: u64,
    pub(crate) ledger: Ledger,
    /// Of the ledger's bytes.
    pub(crate) write_bytes: u64,
    /// Tokens that the main network runs on.
    pub(crate) tokens: usize,
    pub(crate) calls: usize,
}

impl<'a> Needs<'a> {
    pub(crate) fn of(
        manifest: &'a Manifest,
        submissions: &[Submission],
        used: &UsedExperts,
    ) -> Result<Self, TimingError> {
        let mut needs = Self { calls: submissions.len(), ..Self::default() };
        for (drafts, demands) in [(false, &manifest.demands), (true, &manifest.draft_demands)] {
            let own = submissions.iter().filter(|next| (next.info.kind == ProgramKind::Draft) == drafts);
            let join = |all: Call, call: Call| Call {
                rows: all.rows + call.rows,
                logit_rows: call.logit_rows,
                ..all
            };
            let Some(all) = own.map(|next| next.call).reduce(join) else { continue };
            needs.tokens += if drafts { 0 } else { all.rows };
            for demand in demands {
                needs.add(demand, all, used.get(&demand.origin.layer).map_or(0, |experts| experts.len()));
            }
        }
        TimingError::check_count("FLOPs", needs.total_flops())?;
        TimingError::check_count("bytes", needs.ledger.total())?;
        Ok(needs)
    }

    pub(crate) fn total_flops(&self) -> u64 {
        self.flops.iter().fold(0, |sum, (_, flops)| flops.saturating_add(sum))
    }

    /// The fewest cycles in which the memory could move what is needed and not pinned.
    pub(crate) fn floor_cycles(&self, machine: &Machine, dram: DramLayout) -> Result<u64, TimingError> {
        let pinned = pinned_share(machine, dram) * (self.ledger.weights + self.ledger.routed_experts) as f64;
        let read_bytes = (self.ledger.total() - self.write_bytes).saturating_sub(pinned.ceil() as u64);
        TimingError::check_count("cycles", Rates::of(machine).floor_cycles(read_bytes, self.write_bytes))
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
        self.flops.push((&demand.origin, flops));
        accrue(&mut self.passes, rows, demand.passes);
        accrue(&mut self.passes, pairs, demand.position_passes);

        let ledger = &mut self.ledger;
        accrue(&mut ledger.weights, 1, demand.weight_bytes);
        accrue(&mut ledger.routed_experts, experts as u64, demand.expert_bytes);
        accrue(&mut ledger.state, 2, demand.state_bytes);
        accrue(&mut ledger.cache, seen(tokens.position).saturating_sub(1), demand.position_bytes);
        accrue(&mut ledger.tokens, rows, demand.token_read_bytes);
        let written = if demand.origin.label == HEAD_LABEL { &mut ledger.tokens } else { &mut ledger.cache };
        accrue(written, rows, demand.token_write_bytes);
        accrue(&mut self.write_bytes, 1, demand.state_bytes);
        accrue(&mut self.write_bytes, rows, demand.token_write_bytes);
    }
}
