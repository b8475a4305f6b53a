//! Charges the timing of each call to the model's operators, whichever engine made it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use millstream_cost_model::{Activity, Component, Rates, Timing, TimingError, Traffic, Wait};
use millstream_image::Origin;
use millstream_isa::{Machine, Unit};

use crate::attribution::{Claim, settle, share_out};
use crate::floor::{Needs, multipliers, peak_flops};
use crate::routes::UsedExperts;
use crate::workload::Submission;
use crate::{Assumptions, Engine, LayerProfile, Profile, Resource, Share, UnitProfile, Workload};

/// Of instructions that lie in no section.
static NO_ORIGIN: Origin = Origin { label: String::new(), layer: None };

/// What an operator, or a layer, took and needed.
#[derive(Clone, Copy, Default)]
struct Account {
    traffic: Traffic,
    flops: u64,
    needed_bytes: u64,
}

impl Account {
    fn add(&mut self, other: &Self) {
        self.traffic += other.traffic;
        self.flops += other.flops;
        self.needed_bytes += other.needed_bytes;
    }

    fn share(&self, name: &str, whole: &Self, machine: &Machine, rates: &Rates) -> Share {
        let traffic = &self.traffic;
        let part = |of: fn(&Self) -> u64| ratio(of(self), of(whole), 1).unwrap_or(0.0);
        Share {
            name: name.to_owned(),
            cycles: traffic.cycles,
            dram_cycles: Resource::Memory.held_by(traffic, rates),
            matrix_cycles: traffic.matrix_cycles,
            vector_cycles: traffic.vector_cycles,
            flops: self.flops,
            dram_bytes: traffic.dram_bytes(),
            needed_bytes: self.needed_bytes,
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

/// The calls of some work so far. No count here is larger than its total, which is checked as it grows.
#[derive(Default)]
pub(crate) struct Accounts<'a> {
    pub(crate) total: Traffic,
    host_cycles: u64,
    components: [Activity; Component::ALL.len()],
    /// Each program's sections, in order, by the program's address.
    programs: IndexMap<u64, Vec<(&'a Origin, Traffic)>>,
}

impl<'a> Accounts<'a> {
    /// Adds a call that stands for so many.
    pub(crate) fn add(
        &mut self,
        call: &Submission<'a>,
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
        let sections = self.programs.entry(call.entry.address).or_insert_with(|| {
            let origins = [&NO_ORIGIN].into_iter().chain(call.sections.iter().map(|section| &section.origin));
            origins.map(|origin| (origin, Traffic::default())).collect()
        });
        for (index, &traffic) in timing.instructions.iter().enumerate() {
            sections[call.sections.partition_point(|section| section.start <= index)].1 += traffic * times;
        }
        Ok(())
    }

    fn sections(&self) -> impl Iterator<Item = (&'a Origin, Traffic)> {
        self.programs.values().flatten().copied().filter(|(_, traffic)| *traffic != Traffic::default())
    }

    /// What the work needs, if it `used` these experts.
    pub(crate) fn needs(
        &self,
        workload: &Workload<'a>,
        used: &UsedExperts,
    ) -> Result<Needs<'a>, TimingError> {
        Needs::of(workload, used, self.sections())
    }

    /// The resource that is held for the longest, and for how long.
    pub(crate) fn busiest(&self, rates: &Rates) -> (Resource, u64) {
        let held = Resource::ALL.map(|resource| (resource, resource.held_by(&self.total, rates)));
        held.into_iter().fold(held[0], |most, next| if next.1 > most.1 { next } else { most })
    }

    /// Raises the total to so many cycles, if it is less, and every operator in proportion.
    pub(crate) fn stretch_to(&mut self, least: u64) {
        if !(1..least).contains(&self.total.cycles) {
            return;
        }
        let charged = Vec::from_iter(self.programs.values().flatten().map(|(_, traffic)| traffic.cycles));
        for ((_, traffic), cycles) in
            self.programs.values_mut().flatten().zip(share_out(least.into(), &charged))
        {
            traffic.cycles = cycles;
        }
        self.total.cycles = least;
    }

    /// Each operator of each layer, in the order in which they first run. It has the cycles in which it held the busiest
    /// resource, and no fewer than either roof allows it. The rest stay with the oldest unfinished instruction.
    fn attribute(
        &self,
        needs: &Needs<'a>,
        machine: &Machine,
        rates: &Rates,
    ) -> IndexMap<&'a Origin, Account> {
        let (busiest, _) = self.busiest(rates);
        let claim = |traffic: &Traffic, least: u64| Claim {
            charged: traffic.cycles,
            held: busiest.held_by(traffic, rates).max(least),
            least,
        };
        let mut claims = Vec::from_iter(self.sections().map(|(_, traffic)| claim(&traffic, 0)));
        settle(&mut claims);
        let mut accounts = IndexMap::<_, Account>::new();
        for ((origin, traffic), claim) in self.sections().zip(claims) {
            accounts.entry(origin).or_default().traffic += Traffic { cycles: claim.charged, ..traffic };
        }
        for operator in &needs.operators {
            let needed =
                Account { flops: operator.flops, needed_bytes: operator.bytes, ..Account::default() };
            accounts.entry(operator.origin).or_default().add(&needed);
        }

        let under_roofs = |Account { traffic, flops, .. }: &Account| {
            let memory = rates.least_cycles(traffic.dram_read_bytes, traffic.dram_write_bytes).ceil() as u64;
            claim(traffic, memory.max(flops.div_ceil(peak_flops(machine))))
        };
        let mut claims = Vec::from_iter(accounts.values().map(under_roofs));
        settle(&mut claims);
        accounts.values_mut().zip(claims).for_each(|(account, claim)| account.traffic.cycles = claim.charged);
        accounts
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

    /// The memory as one more unit, which is busy for as long as the bytes take at its best rates.
    fn dram(&self, engine: Engine, rates: &Rates) -> UnitProfile {
        let cycles = self.total.cycles;
        let busy_cycles = Resource::Memory.held_by(&self.total, rates).min(cycles);
        let idle = (engine == Engine::Cycle).then_some((Wait::Idle.name(), cycles - busy_cycles));
        UnitProfile {
            name: UnitProfile::DRAM,
            busy_cycles,
            busy_share: busy_cycles as f64 / cycles as f64,
            waits: idle.into_iter().collect(),
            lane_utilisation: None,
        }
    }

    pub(crate) fn close(
        self,
        engine: Engine,
        workload: &Workload,
        needs: &Needs<'a>,
    ) -> Result<Profile, TimingError> {
        let machine = workload.machine;
        let rates = &Rates::of(machine);
        let total = self.total;
        let whole =
            Account { traffic: total, flops: needs.total_flops(), needed_bytes: needs.ledger.total() };
        let share = |name: &str, account: &Account| account.share(name, &whole, machine, rates);

        let mut by_label = IndexMap::<&str, Account>::new();
        let mut by_layer = BTreeMap::<Option<usize>, (Account, Vec<Share>)>::new();
        for (origin, account) in self.attribute(needs, machine, rates) {
            by_label.entry(&origin.label).or_default().add(&account);
            let (sum, operators) = by_layer.entry(origin.layer).or_default();
            sum.add(&account);
            operators.push(share(&origin.label, &account));
        }
        let mut operators = Vec::from_iter(by_label.iter().map(|(label, account)| share(label, account)));
        operators.sort_by_key(|share| std::cmp::Reverse(share.cycles));
        let layers = by_layer.into_iter().map(|(layer, (sum, operators))| {
            let name = layer.map_or_else(|| "none".to_owned(), |layer| layer.to_string());
            LayerProfile { layer, total: share(&name, &sum), operators }
        });

        let floor = needs.floor(machine, workload.dram)?;
        let (floor_read_bytes, floor_write_bytes) = needs.dram_bytes(machine, workload.dram);
        let clock_mhz = machine.platform.clock_mhz;
        let seconds = total.cycles as f64 / (1e6 * clock_mhz as f64);
        let assumptions = Assumptions::new(workload);
        let units = Component::ALL.map(|component| self.unit(component, machine));
        Ok(Profile {
            bottleneck: None,
            engine,
            out_of_range: None,
            cycles: total.cycles,
            seconds,
            time_to_first_token_s: assumptions.is_of_prompt().then_some(seconds),
            host_cycles: self.host_cycles,
            floor_cycles: floor.cycles,
            floor_bytes: floor.bytes,
            floor_moved: floor.moved,
            floor_limit: floor.limit,
            floor_read_bytes,
            floor_write_bytes,
            compute_floor_cycles: needs.compute_floor_cycles(machine),
            ledger: needs.ledger,
            flops: whole.flops,
            dram_read_bytes: total.dram_read_bytes,
            dram_write_bytes: total.dram_write_bytes,
            tokens: needs.tokens,
            calls: workload.submissions.len(),
            executed_instructions: total.issued,
            clock_mhz,
            tokens_per_s: needs.tokens as f64 / seconds,
            operators,
            layers: layers.collect(),
            units: [self.dram(engine, rates)].into_iter().chain(units).collect(),
            assumptions,
        })
    }
}
