//! Books the timing of each call to the model's operators, whichever engine made it.

use std::collections::BTreeMap;

use millstream_cost_model::{Activity, Lane, Rates, Timing, Traffic, Wait, pinned_share};
use millstream_image::ProgramInfo;
use millstream_isa::{DramLayout, Machine, Unit};

use crate::floor::Needs;
use crate::{Engine, LaneProfile, LayerProfile, Profile, Share};

/// An operator's label, what it took, and its FLOPs.
type Account<'a> = (&'a str, Traffic, u64);

#[derive(Default)]
pub(crate) struct Books<'a> {
    pub(crate) total: Traffic,
    host_cycles: u64,
    lanes: [Activity; Lane::ALL.len()],
    layers: BTreeMap<Option<usize>, Vec<Account<'a>>>,
}

/// The account with this label, added to the list if it is new.
fn labelled<'a, 'list>(accounts: &'list mut Vec<Account<'a>>, label: &'a str) -> &'list mut Account<'a> {
    let place = accounts.iter().position(|account| account.0 == label).unwrap_or_else(|| {
        accounts.push((label, Traffic::default(), 0));
        accounts.len() - 1
    });
    &mut accounts[place]
}

fn add(sum: &mut Account, &(_, traffic, flops): &Account) {
    sum.1 += traffic;
    sum.2 += flops;
}

pub(crate) fn multipliers(machine: &Machine) -> u64 {
    machine.experiments.engines * machine.core.matrix.weights_per_cycle * machine.core.matrix.rows_per_cycle
}

/// The fewest cycles in which the memory could move what is needed and not pinned.
pub(crate) fn floor_cycles(machine: &Machine, dram: DramLayout, needs: &Needs) -> u64 {
    let pinned = pinned_share(machine, dram) * (needs.ledger.weights + needs.ledger.routed_experts) as f64;
    Rates::of(machine)
        .floor_cycles(needs.ledger.total() - needs.write_bytes - pinned.ceil() as u64, needs.write_bytes)
}

impl<'a> Books<'a> {
    /// Adds a call that stands for so many.
    pub(crate) fn add(&mut self, info: &'a ProgramInfo, timing: &Timing, times: u64) {
        self.total += timing.total() * times;
        self.host_cycles += timing.host_cycles * times;
        for (sum, lane) in self.lanes.iter_mut().zip(timing.lanes) {
            sum.busy += lane.busy * times;
            sum.waits.iter_mut().zip(lane.waits).for_each(|(sum, cycles)| *sum += cycles * times);
        }
        for (index, &traffic) in timing.instructions.iter().enumerate() {
            let (layer, label) =
                info.origin(index).map_or((None, ""), |origin| (origin.layer, &origin.label));
            labelled(self.layers.entry(layer).or_default(), label).1 += traffic * times;
        }
    }

    pub(crate) fn close(
        mut self,
        engine: Engine,
        machine: &Machine,
        dram: DramLayout,
        needs: &Needs<'a>,
    ) -> Profile {
        for &(origin, flops) in &needs.flops {
            labelled(self.layers.entry(origin.layer).or_default(), &origin.label).2 += flops;
        }
        let (total, flops) = (self.total, needs.flops.iter().map(|(_, flops)| flops).sum());
        let bytes = |traffic: &Traffic| traffic.dram_read_bytes + traffic.dram_write_bytes;
        let ratio = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let share = |(name, traffic, own_flops): &Account| Share {
            name: (*name).to_owned(),
            cycles: traffic.cycles,
            flops: *own_flops,
            dram_bytes: bytes(traffic),
            cycle_share: ratio(traffic.cycles, total.cycles).unwrap_or(0.0),
            flop_share: ratio(*own_flops, flops).unwrap_or(0.0),
            byte_share: ratio(bytes(traffic), bytes(&total)).unwrap_or(0.0),
            matrix_steps: traffic.matrix_steps,
            vector_steps: traffic.vector_steps,
            multiplier_utilisation: ratio(traffic.products, traffic.matrix_steps * multipliers(machine)),
            lane_utilisation: ratio(traffic.elements, traffic.vector_steps * machine.core.vector.lanes),
        };
        let (mut operators, mut layers) = (Vec::new(), Vec::new());
        for (&layer, accounts) in &self.layers {
            let name = layer.map_or_else(|| "none".to_owned(), |layer| layer.to_string());
            let mut sum = (name.as_str(), Traffic::default(), 0);
            for account in accounts {
                add(&mut sum, account);
                add(labelled(&mut operators, account.0), account);
            }
            layers.push(LayerProfile {
                layer,
                total: share(&sum),
                operators: accounts.iter().map(share).collect(),
            });
        }
        operators.sort_by_key(|account| std::cmp::Reverse(account.1.cycles));
        let unit = |(lane, activity): (Lane, Activity)| LaneProfile {
            name: lane.name(),
            busy_cycles: activity.busy,
            busy_share: activity.busy as f64 / total.cycles as f64,
            waits: Wait::ALL
                .iter()
                .map(|wait| (wait.name(), activity.waits[wait.number()]))
                .filter(|&(_, cycles)| cycles > 0)
                .collect(),
            lane_utilisation: match lane {
                Lane::Unit(Unit::Matrix) => ratio(total.products, activity.busy * multipliers(machine)),
                Lane::Unit(Unit::Vector) => ratio(total.elements, activity.busy * machine.core.vector.lanes),
                Lane::Unit(Unit::Load | Unit::Store) | Lane::Fetch | Lane::Sequencer => None,
            },
        };
        Profile {
            engine,
            cycles: total.cycles,
            host_cycles: self.host_cycles,
            floor_cycles: floor_cycles(machine, dram, needs),
            floor_bytes: needs.ledger.total(),
            floor_limit: Rates::of(machine).read_limit,
            ledger: needs.ledger,
            flops,
            dram_read_bytes: total.dram_read_bytes,
            dram_write_bytes: total.dram_write_bytes,
            tokens: needs.tokens,
            calls: needs.calls,
            executed_instructions: total.issued,
            clock_mhz: machine.platform.clock_mhz,
            tokens_per_s: needs.tokens as f64 * machine.platform.clock_mhz as f64 * 1e6 / total.cycles as f64,
            operators: operators.iter().map(share).collect(),
            layers,
            units: Lane::ALL.into_iter().zip(self.lanes).map(unit).collect(),
        }
    }
}
