//! The analytic engine. Each instruction's time is a closed form of its shared [cost](crate::cost), each starts at
//! the latest of what it waits for, and a long loop is its steady state times its turns.

mod clocks;
mod front;
mod memory;
mod outline;
mod pace;
mod products;
mod script;
mod semaphores;
mod shared;
mod window;

use millstream_isa::{INSTRUCTION_BYTES, Machine, Unit};

use self::clocks::Clocks;
pub use self::outline::Outline;
use self::pace::{Pace, Speeds};
use crate::cost::cost;
use crate::{Activity, Lane, Timing, Traffic};

impl Outline {
    /// Estimates the run on a machine that the program is valid for. Waits are not told apart by reason.
    pub fn estimate(&self, machine: &Machine) -> Timing {
        let speeds = Speeds::of(machine);
        let own_bytes = Traffic { dram_read_bytes: INSTRUCTION_BYTES as u64, ..Traffic::default() };
        let (mut instructions, mut busy) = (vec![own_bytes; self.instructions], [0.0; Lane::ALL.len()]);
        let mut paces = Vec::with_capacity(self.forms.len());
        for form in &self.forms {
            let cost = cost(&form.op, machine, self.dram);
            instructions[form.index] += cost.traffic(machine) * form.times;
            let pace = speeds.pace(&form.op, &cost);
            let (lane, cycles) = match &pace {
                Pace::Sequencer(_) => (Lane::Sequencer, 0.0),
                Pace::Load(load) => (Lane::Unit(Unit::Load), load.cycles()),
                Pace::Store(store) => (Lane::Unit(Unit::Store), store.cycles()),
                Pace::Vector(vector) => (Lane::Unit(Unit::Vector), vector.walk + vector.tail),
                Pace::Product(product) => {
                    busy[Lane::Fetch.number()] += product.fetch.cycles() * form.times as f64;
                    (Lane::Unit(Unit::Matrix), product.multiplying)
                }
            };
            busy[lane.number()] += cycles * form.times as f64;
            busy[Lane::Sequencer.number()] += front::ISSUE * form.times as f64;
            paces.push(pace);
        }
        let (charges, host_cycles) = Clocks::new(&speeds, self, &paces).finish();
        // Rounding the running sum keeps the total.
        let (mut exact, mut given) = (0.0, 0);
        for (traffic, cycles) in instructions.iter_mut().zip(charges) {
            exact += cycles;
            traffic.cycles = exact as u64 - std::mem::replace(&mut given, exact as u64);
        }
        let lanes = busy.map(|busy| Activity { busy: (busy as u64).min(given), ..Activity::default() });
        Timing { instructions, lanes, host_cycles: host_cycles as u64 }
    }
}
