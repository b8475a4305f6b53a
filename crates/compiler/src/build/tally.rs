//! The sum of some instructions' prices.

use millstream_cost_model::Prices;
use millstream_isa::{DramLayout, Op, Unit};

/// Prices do not depend on where in DRAM anything lies.
const ANY_DRAM: DramLayout = DramLayout { read_only_bytes: 0, total_bytes: u64::MAX };
/// Of the work that could hide behind the busiest unit's, this share is taken to show.
const UNHIDDEN_SHARE: f64 = 0.1;

/// In cycles, with each loop counted for its typical number of turns.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// From the first step to the last, if weights are there when they are wanted. Each instruction is taken to need
    /// the one before it.
    pub(crate) cycles: f64,
    /// From there until the last instruction is complete.
    pub(crate) latency: f64,
    pub(crate) issue: f64,
    pub(crate) busy: [f64; Unit::ALL.len()],
    /// For each unit, how many instructions it gets.
    pub(crate) executed: [f64; Unit::ALL.len()],
    pub(crate) memory: f64,
    pub(crate) scratchpad_reads: f64,
    /// Whether the sequencer waits for data.
    pub(crate) reads_data: bool,
    last_unit: Option<Unit>,
}

impl Tally {
    pub(super) fn add(&mut self, op: &Op, prices: &Prices) {
        let mut price = prices.price(op, ANY_DRAM);
        // Within a kernel, most vector instructions wait for the one before.
        if op.unit() == Some(Unit::Vector) {
            price.busy += std::mem::take(&mut price.latency);
        }
        self.issue += price.issue;
        self.reads_data |= matches!(op, Op::Read(_));
        let Some(unit) = op.unit() else { return };
        if self.last_unit != Some(unit) {
            self.cycles += self.latency;
        }
        self.cycles += match unit {
            Unit::Load | Unit::Store => price.busy.max(price.memory),
            Unit::Matrix | Unit::Vector => price.busy,
        };
        self.latency = price.latency;
        self.last_unit = Some(unit);
        self.busy[unit as usize] += price.busy;
        self.executed[unit as usize] += 1.0;
        self.memory += price.memory;
        self.scratchpad_reads += price.scratchpad_reads;
    }

    /// This, followed by `next` so many times.
    pub(super) fn then(mut self, next: Self, times: f64) -> Self {
        if next.last_unit.is_some() && times > 0.0 {
            let turn = (next.cycles + next.latency).max(next.issue);
            self.cycles += self.latency + times * turn - next.latency;
            self.latency = next.latency;
            self.last_unit = next.last_unit;
        } else if next.reads_data {
            self.cycles += times * next.issue;
        }
        self.issue += times * next.issue;
        self.memory += times * next.memory;
        self.scratchpad_reads += times * next.scratchpad_reads;
        self.reads_data |= next.reads_data;
        for unit in 0..Unit::ALL.len() {
            self.busy[unit] += times * next.busy[unit];
            self.executed[unit] += times * next.executed[unit];
        }
        self
    }

    pub(super) fn overlapped(self, lanes: usize) -> Self {
        // The vector unit has nothing to do during the first lane's first product, or the last lane's last.
        let filling = self.busy[Unit::Vector as usize] + self.busy[Unit::Matrix as usize] / lanes as f64;
        let shared = [filling, self.issue, self.memory, self.scratchpad_reads];
        let busiest = self.busy.into_iter().chain(shared).fold(0.0, f64::max);
        Self { cycles: busiest + UNHIDDEN_SHARE * (self.cycles - busiest).max(0.0), ..self }
    }

    pub(super) fn in_background(self) -> Self {
        Self { cycles: 0.0, latency: 0.0, last_unit: None, reads_data: false, ..self }
    }

    pub(crate) fn uses(&self, unit: Unit) -> bool {
        self.executed[unit as usize] > 0.0
    }
}
