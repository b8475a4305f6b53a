//! The simulator's skipping and reuse against stepping every cycle, on compiled models.

mod common;

use common::{Compiled, FAMILIES};
use millstream_cost_model::{
    Event, FastMemory, Router, Run, Simulator, Timing, TimingError, simulate_every_cycle,
};
use millstream_image::{Call, ProgramKind, Slot};
use millstream_isa::Machine;

/// Neighbouring experts, from a place that moves with the row and the layer.
#[derive(Default)]
struct Rotating {
    rows: usize,
}

impl Router for Rotating {
    fn choose(&mut self, index: usize, cols: usize, count: usize) -> Vec<usize> {
        self.rows += 1;
        (0..count).map(|rank| (index + 3 * self.rows + rank) % cols).collect()
    }
}

fn outcome(
    programs: &Compiled,
    (kind, position): (ProgramKind, usize),
    simulate: impl FnOnce(Run) -> Result<Timing, TimingError>,
) -> (Timing, Vec<Event>) {
    let manifest = &programs.manifest;
    let info = manifest.program(kind).unwrap();
    let (_, program) = programs.instructions.iter().find(|(found, _)| *found == kind).unwrap();
    let slot = Slot::working(0);
    let call = Call { position, rows: info.max_rows.min(5), logit_rows: 1, from: slot, to: slot };
    let mut events = Vec::new();
    let timing = simulate(Run {
        machine: &manifest.machine,
        program,
        entry: info.entry,
        dram: manifest.dram,
        arguments: info.registers(&call),
        router: &mut Rotating::default(),
        trace: Some(&mut |event| events.push(event)),
        progress: &mut |_| {},
    });
    (timing.unwrap(), events)
}

#[test]
fn every_family_keeps_every_count_and_event_on_every_preset() {
    let calls = [
        (ProgramKind::Prefill, 0),
        (ProgramKind::Prefill, 5),
        (ProgramKind::Decode, 10),
        (ProgramKind::Decode, 40),
    ];
    for preset in ["kv260", "kv260-small", "ecp5", "tiny", "edge", "hbm", "rk3588"] {
        let machine = Machine::preset(preset).unwrap();
        let mut reused = 0;
        for family in FAMILIES {
            let programs = Compiled::tiny(family, machine.clone());
            let mut simulator = Simulator::default();
            for call in calls {
                let expected =
                    outcome(&programs, call, |run| simulate_every_cycle(run, &mut FastMemory::new(&machine)));
                let found = outcome(&programs, call, |run| simulator.run(run));
                assert!(found == expected, "{family} on {preset}: {call:?}");
            }
            assert!(simulator.effort().skipped > 0, "{family} on {preset}");
            reused += simulator.effort().reused;
        }
        assert!(reused > 0, "{preset}");
    }
}
