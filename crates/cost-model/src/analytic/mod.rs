//! The analytic engine. Each instruction's time is a closed form of its shared [cost](crate::cost), each starts at
//! the latest of what it waits for, and a long loop is its steady state times its turns.

mod clocks;
mod execution;
mod front;
mod memory;
mod occupancy;
mod price;
mod products;
mod script;
mod semaphores;
mod shared;
mod window;

use millstream_isa::{INSTRUCTION_BYTES, Machine, Unit};

use self::clocks::Clocks;
pub use self::execution::Execution;
use self::occupancy::{Occupancy, Throughput};
pub use self::price::{Price, Prices};
use crate::cost::cost;
use crate::{Activity, Component, Timing, TimingError, Traffic};

impl Execution {
    /// Estimates the run on a machine that the program is valid for. Waits are not told apart by reason.
    pub fn estimate(&self, machine: &Machine) -> Result<Timing, TimingError> {
        let throughput = Throughput::of(machine);
        let own_bytes = Traffic { dram_read_bytes: INSTRUCTION_BYTES as u64, ..Traffic::default() };
        let mut instructions = vec![own_bytes; self.instructions];
        let mut busy = [0.0; Component::ALL.len()];
        let mut occupancies = Vec::with_capacity(self.forms.len());
        for form in &self.forms {
            let cost = cost(&form.op, machine, self.dram);
            instructions[form.index] += cost.traffic(machine) * form.times;
            let occupancy = throughput.occupancy(&form.op, &cost);
            let (component, cycles) = match &occupancy {
                Occupancy::Sequencer(_) => (Component::Sequencer, 0.0),
                Occupancy::Load(load) => (Component::Unit(Unit::Load), load.cycles()),
                Occupancy::Store(store) => (Component::Unit(Unit::Store), store.cycles()),
                Occupancy::Vector(vector) => (Component::Unit(Unit::Vector), vector.walk + vector.tail),
                Occupancy::Product(product) => {
                    busy[Component::Fetch.number()] += product.fetch.cycles() * form.times as f64;
                    (Component::Unit(Unit::Matrix), product.work.multiplying)
                }
            };
            busy[component.number()] += cycles * form.times as f64;
            busy[Component::Sequencer.number()] += front::ISSUE * form.times as f64;
            occupancies.push(occupancy);
        }
        let (charges, host_cycles) = Clocks::new(&throughput, self, &occupancies).finish();
        // Rounding the running sum keeps the total.
        let mut exact = 0.0;
        let mut given = 0;
        for (traffic, cycles) in instructions.iter_mut().zip(charges) {
            exact += cycles;
            let so_far = if exact.is_nan() { u64::MAX } else { exact as u64 };
            traffic.cycles = TimingError::check_count("cycles", so_far)? - given;
            given = so_far;
        }
        let components = busy.map(|busy| Activity { busy: (busy as u64).min(given), ..Activity::default() });
        Ok(Timing { instructions, components, host_cycles: (host_cycles as u64).min(given) })
    }
}
