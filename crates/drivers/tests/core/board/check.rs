//! The check of a board, on simulated boards whose memory it is not told of.

use millstream_drivers::kv260::check::{Effort, Findings, Measurements};
use millstream_drivers::verilated::{SimulatedBoard, Trouble};
use millstream_isa::Machine;

use super::{Bench, STEADY, eager};

fn check(board: SimulatedBoard) -> Findings {
    Findings::of(Ok(Box::new(board)), None, Effort::SIMULATED).unwrap()
}

/// Holds the fitted machine to the one that was simulated.
fn recover(machine: &Machine, settings: &str) -> Measurements {
    let machine = machine.with_settings(&Vec::from_iter(settings.split(' '))).unwrap();
    let findings = check(Bench::new(&machine, STEADY));
    let measurements = findings.measurements.unwrap_or_else(|| panic!("{:?}", findings.preconditions));
    let figures = |machine: &Machine| {
        let memory = &machine.platform.memory;
        let (rates, latencies) = (
            [memory.read_mb_per_s, memory.write_mb_per_s],
            [memory.read_latency_ns, memory.write_latency_ns],
        );
        [[machine.platform.clock_mhz, memory.link_mb_per_s], rates, latencies].concat()
    };
    let (found, truth) = (figures(&measurements.machine), figures(&machine));
    println!("{found:?}, of {truth:?}");
    assert!(
        found.iter().zip(&truth).all(|(found, &truth)| found.abs_diff(truth) as f64 <= 0.03 * truth as f64)
    );
    assert_eq!(measurements.machine.core, machine.core);
    measurements
}

#[test]
fn slower_memory_and_other_clocks_are_recovered_within_three_percent() {
    let settings = "clock_mhz=83 memory.links=4 memory.link_mb_per_s=3200 memory.read_mb_per_s=7300 memory.write_mb_per_s=5100 \
                    memory.read_latency_ns=210 memory.write_latency_ns=160";
    assert_eq!(recover(&eager(), settings).best, 0);
}

#[test]
fn hpc0_is_kept_where_the_shared_controller_port_holds_the_memory_back() {
    let settings = "clock_mhz=200 memory.links=4 memory.link_mb_per_s=4800 memory.link_pair_mb_per_s=6500 \
                    memory.read_mb_per_s=15500 memory.write_mb_per_s=11000 memory.read_latency_ns=121 memory.write_latency_ns=97";
    let Measurements { machine, memory, .. } = recover(&eager(), settings);
    assert!(
        machine.platform.memory.use_hpc && (memory[0].read_mb_per_s / 13_000.0 - 1.0).abs() < 0.03,
        "{memory:?}"
    );
}

#[test]
fn the_check_stops_at_what_is_wrong_and_names_it() {
    let mut board = <SimulatedBoard as Bench>::new(&eager(), STEADY);
    // Only the copy writes here.
    board.set_trouble(Some((Trouble::Refusal, 42 << 10)));
    let Findings { preconditions, measurements } = check(board);
    let (last, passed) = preconditions.split_last().unwrap();
    assert!(measurements.is_none() && passed.iter().all(|precondition| precondition.problem.is_none()));
    assert!(last.name.contains("copies") && last.problem.as_ref().unwrap().contains("DECERR"), "{last:?}");
}
