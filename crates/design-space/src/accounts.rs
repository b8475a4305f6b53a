//! Charges the timing of each call to the model's operators, whichever engine made it.

use std::collections::BTreeMap;

use millstream_cost_model::{Activity, Component, Rates, Timing, TimingError, Traffic, Wait};
use millstream_image::{Manifest, ProgramInfo};
use millstream_isa::{Machine, Unit};

use crate::floor::{Needs, multipliers};
use crate::{Assumptions, Engine, LayerProfile, Profile, Share, UnitProfile, Work};

/// What an operator, or a layer, took.
#[derive(Default)]
struct Account<'a> {
    label: &'a str,
    traffic: Traffic,
    flops: u64,
}

impl Account<'_> {
    fn add(&mut self, other: &Account) {
        self.traffic += other.traffic;
        self.flops += other.flops;
    }

    fn share(&self, whole: &Account, machine: &Machine) -> Share {
        let traffic = &self.traffic;
        let part = |of: fn(&Account) -> u64| ratio(of(self), of(whole), 1).unwrap_or(0.0);
        Share {
            name: self.label.to_owned(),
            cycles: traffic.cycles,
            flops: self.flops,
            dram_bytes: traffic.dram_bytes(),
            cycle_share: part(|account| account.traffic.cycles),
            flop_share: part(|account| account.flops),
            byte_share: part(|account| account.traffic.dram_bytes()),
            matrix_steps: traffic.matrix_steps,
            vector_steps: traffic.vector_steps,
            multiplier_utilisation: ratio(traffic.products, traffic.matrix_steps, multipliers(machine)),
            lane_utilisation: ratio(traffic.elements, traffic.vector_steps, machine.core.vector.lanes),
        }
    }
}

/// `part` over `count` times `width`, which may pass 64 bits.
fn ratio(part: u64, count: u64, width: u64) -> Option<f64> {
    (count > 0).then(|| part as f64 / (u128::from(count) * u128::from(width)) as f64)
}

/// The account with this label, added to the list if it is new.
fn labelled<'a, 'list>(accounts: &'list mut Vec<Account<'a>>, label: &'a str) -> &'list mut Account<'a> {
    let place = accounts.iter().position(|account| account.label == label).unwrap_or_else(|| {
        accounts.push(Account { label, ..Account::default() });
        accounts.len() - 1
    });
    &mut accounts[place]
}

/// The calls of some work so far. No count here is larger than its total, which is checked as it grows.
#[derive(Default)]
pub(crate) struct Accounts<'a> {
    pub(crate) total: Traffic,
    host_cycles: u64,
    components: [Activity; Component::ALL.len()],
    layers: BTreeMap<Option<usize>, Vec<Account<'a>>>,
}

impl<'a> Accounts<'a> {
    /// Adds a call that stands for so many.
    pub(crate) fn add(
        &mut self,
        info: &'a ProgramInfo,
        timing: &Timing,
        times: u64,
    ) -> Result<(), TimingError> {
        self.total += timing.total() * times;
        self.total.checked()?;
        self.host_cycles += timing.host_cycles * times;
        for (sum, activity) in self.components.iter_mut().zip(timing.components) {
            sum.busy += activity.busy * times;
            sum.waits.iter_mut().zip(activity.waits).for_each(|(sum, cycles)| *sum += cycles * times);
        }
        for (index, &traffic) in timing.instructions.iter().enumerate() {
            let (layer, label) =
                info.origin(index).map_or((None, ""), |origin| (origin.layer, &origin.label));
            labelled(self.layers.entry(layer).or_default(), label).traffic += traffic * times;
        }
        Ok(())
    }

    /// Raises the total to so many cycles, if it is less, and every operator in proportion.
    pub(crate) fn stretch_to(&mut self, least: u64) {
        let total = self.total.cycles;
        if !(1..least).contains(&total) {
            return;
        }
        // Scaling the running sum keeps the total exact.
        let (mut before, mut after) = (0, 0);
        for Account { traffic, .. } in self.layers.values_mut().flatten() {
            before += u128::from(traffic.cycles);
            let so_far = (before * u128::from(least) / u128::from(total)) as u64;
            traffic.cycles = so_far - after;
            after = so_far;
        }
        self.total.cycles = least;
    }

    fn unit(&self, component: Component, machine: &Machine) -> UnitProfile {
        let total = &self.total;
        let activity = self.components[component.number()];
        let waits = Wait::ALL.iter().map(|wait| (wait.name(), activity.waits[wait.number()]));
        UnitProfile {
            name: component.name(),
            busy_cycles: activity.busy,
            busy_share: activity.busy as f64 / total.cycles as f64,
            waits: waits.filter(|&(_, cycles)| cycles > 0).collect(),
            lane_utilisation: match component {
                Component::Unit(Unit::Matrix) => ratio(total.products, activity.busy, multipliers(machine)),
                Component::Unit(Unit::Vector) => {
                    ratio(total.elements, activity.busy, machine.core.vector.lanes)
                }
                Component::Unit(Unit::Load | Unit::Store) | Component::Fetch | Component::Sequencer => None,
            },
        }
    }

    pub(crate) fn close(
        mut self,
        engine: Engine,
        (manifest, machine): (&Manifest, &Machine),
        work: Work,
        needs: &Needs<'a>,
    ) -> Result<Profile, TimingError> {
        for &(origin, flops) in &needs.flops {
            labelled(self.layers.entry(origin.layer).or_default(), &origin.label).flops += flops;
        }
        let total = self.total;
        let whole = Account { label: "", traffic: total, flops: needs.total_flops() };
        let share = |account: &Account| account.share(&whole, machine);
        let mut operators = Vec::new();
        let mut layers = Vec::new();
        for (&layer, accounts) in &self.layers {
            let name = layer.map_or_else(|| "none".to_owned(), |layer| layer.to_string());
            let mut sum = Account { label: &name, ..Account::default() };
            for account in accounts {
                sum.add(account);
                labelled(&mut operators, account.label).add(account);
            }
            layers.push(LayerProfile {
                layer,
                total: share(&sum),
                operators: accounts.iter().map(share).collect(),
            });
        }
        operators.sort_by_key(|account| std::cmp::Reverse(account.traffic.cycles));
        let clock_mhz = machine.platform.clock_mhz;
        Ok(Profile {
            assumptions: Assumptions::new(manifest, machine, work),
            engine,
            cycles: total.cycles,
            seconds: total.cycles as f64 / (1e6 * clock_mhz as f64),
            host_cycles: self.host_cycles,
            floor_cycles: needs.floor_cycles(machine, manifest.dram)?,
            compute_floor_cycles: needs.compute_floor_cycles(machine),
            floor_bytes: needs.ledger.total(),
            floor_limit: Rates::of(machine).read_limit,
            ledger: needs.ledger,
            flops: whole.flops,
            dram_read_bytes: total.dram_read_bytes,
            dram_write_bytes: total.dram_write_bytes,
            tokens: needs.tokens,
            calls: needs.calls,
            executed_instructions: total.issued,
            clock_mhz,
            tokens_per_s: needs.tokens as f64 * clock_mhz as f64 * 1e6 / total.cycles as f64,
            operators: operators.iter().map(share).collect(),
            layers,
            units: Component::ALL.map(|component| self.unit(component, machine)).into(),
        })
    }
}
