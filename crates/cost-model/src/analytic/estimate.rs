//! An execution's accounts on one machine.

use millstream_isa::{INSTRUCTION_BYTES, Machine, Unit};

use super::clocks::Clocks;
use super::execution::Execution;
use crate::closed_form::{Occupancy, Throughput, traffic};
use crate::cost::{Kind, cost};
use crate::{Activity, Component, Timing, TimingError, Traffic, Wait};

impl Execution {
    /// Estimates the run on a machine that the program is valid for. Of the waits, it gives only the vector unit's for the
    /// scratchpad.
    pub fn estimate(&self, machine: &Machine) -> Result<Timing, TimingError> {
        let throughput = Throughput::of(machine);
        let own_bytes = Traffic { dram_read_bytes: INSTRUCTION_BYTES as u64, ..Traffic::default() };
        let mut instructions = vec![own_bytes; self.instructions];
        let mut busy = [0.0; Component::ALL.len()];
        // The sequencer counts as busy for the same time on every instruction.
        let issuing = Kind::Plain.issue_cycles(&machine.core.latencies) as f64;
        let mut occupancies = Vec::with_capacity(self.forms.len());
        for form in &self.forms {
            let cost = cost(&form.op, machine, self.dram);
            instructions[form.index] += traffic(&form.op, &cost, machine) * form.times;
            let occupancy = Occupancy::of(&throughput, &form.op, &cost);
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
            busy[Component::Sequencer.number()] += issuing * form.times as f64;
            occupancies.push(occupancy);
        }
        let (charges, host_cycles, port_waits) = Clocks::new(&throughput, self, &occupancies).finish();
        // Rounding the running sum keeps the total.
        let mut exact = 0.0;
        let mut given = 0;
        for (traffic, cycles) in instructions.iter_mut().zip(charges) {
            exact += cycles;
            let so_far = if exact.is_nan() { u64::MAX } else { exact as u64 };
            traffic.cycles = TimingError::check_count("cycles", so_far)? - given;
            given = so_far;
        }
        let mut components =
            busy.map(|busy| Activity { busy: (busy as u64).min(given), ..Activity::default() });
        components[Component::VECTOR.number()].waits[Wait::ScratchpadPort.number()] =
            (port_waits as u64).min(given);
        Ok(Timing { instructions, components, host_cycles: (host_cycles as u64).min(given) })
    }
}
