//! The fast model against a KV260 board. The figures are from `docs/ddrbw/ddrbw_board.log` of openTARS v3.3,
//! which ran the HP ports at 250 MHz. The preset is fitted to that log, so these tests check the form of the model, and
//! leave out the figures that its keys simply repeat. `--nocapture` prints each error.

use millstream_cost_model::{FastMemory, Rates, Stream};
use millstream_isa::Machine;

fn board() -> Machine {
    Machine::preset("kv260").unwrap().with_settings(&["clock_mhz=250"]).unwrap()
}

fn using(board: &Machine, ports: u64, burst_bytes: u64) -> Machine {
    let mut machine = board.clone();
    machine.platform.memory.links = ports;
    // The board's shortest bursts are below a line, which the core never asks for, so a setting would be refused.
    machine.core.port.burst_bytes = burst_bytes;
    machine
}

fn gb_per_s(machine: &Machine, reads: u64, writes: u64) -> f64 {
    Stream { reads, writes, rounds: 4000 }.gb_per_s(machine, &mut FastMemory::new(machine))
}

/// In percent.
fn error(what: &str, modelled: f64, measured: f64) -> f64 {
    let error = 100.0 * (modelled / measured - 1.0);
    println!("{what}: {modelled:.2} against {measured}, {error:+.1}%");
    error.abs()
}

/// Holds the worst of some errors to what `docs/memory.md` states, and shows that it would be far larger if the model
/// lacked the effect that the figures show.
fn check(errors: impl Fn(&Machine) -> Vec<f64>, stated: f64, remove_effect: fn(&mut Machine)) {
    let worst = |machine: &Machine| errors(machine).into_iter().fold(0.0, f64::max);
    let mut machine = board();
    assert!(worst(&machine) < stated + 0.05);
    println!("Without the effect:");
    remove_effect(&mut machine);
    assert!(worst(&machine) > 2.0 * stated);
}

/// No key is any of these figures: they follow from the rate of a port, its latency and its gap together.
#[test]
fn one_port_by_burst_size_and_bursts_in_flight() {
    let errors = |machine: &Machine| {
        let mut errors = Vec::new();
        for (burst_bytes, row) in [
            (16, [0.11, 0.21, 0.43, 0.86]),
            (64, [0.40, 0.80, 1.59, 3.19]),
            (256, [1.22, 2.43, 3.84, 3.97]),
            (1024, [2.51, 3.90, 3.97, 3.97]),
        ] {
            for (in_flight, measured) in [1, 2, 4, 8].into_iter().zip(row) {
                let mut machine = using(machine, 1, burst_bytes);
                machine.core.port.bursts_in_flight = in_flight;
                errors.push(error(
                    &format!("{in_flight} of {burst_bytes} bytes"),
                    gb_per_s(&machine, 1, 0),
                    measured,
                ));
            }
        }
        errors
    };
    check(errors, 4.7, |machine| machine.platform.memory.read_latency_ns = 1);
}

#[test]
fn short_bursts_are_held_to_the_links_gap() {
    let errors = |machine: &Machine| {
        let of_burst = |(burst_bytes, measured)| {
            let mut machine = using(machine, 1, burst_bytes);
            machine.core.port.bursts_in_flight = 16;
            error(&format!("16 of {burst_bytes} bytes"), gb_per_s(&machine, 1, 0), measured)
        };
        [(16, 1.15), (64, 3.85), (256, 3.97), (1024, 3.97)].map(of_burst).into()
    };
    check(errors, 3.7, |machine| machine.platform.memory.link_gap_ps = 1);
}

/// The rates of one port and of four are the preset's own keys, and so prove nothing.
#[test]
fn three_ports_are_held_back_by_the_pair_that_shares_a_controller_port() {
    let errors = |machine: &Machine| {
        let rate = |ports, reads| gb_per_s(&using(machine, ports, 256), reads, 1 - reads);
        vec![
            error("2 reading", rate(2, 1), 7.91),
            error("2 writing", rate(2, 0), 8.00),
            error("3 reading", rate(3, 1), 10.36),
            error("3 writing", rate(3, 0), 9.22),
        ]
    };
    check(errors, 6.0, |machine| machine.platform.memory.link_pair_mb_per_s = 0);
}

#[test]
fn reads_beside_writes_lose_time_to_turnarounds() {
    let errors = |machine: &Machine| {
        vec![error("3 reading and 1 writing", gb_per_s(&using(machine, 4, 256), 3, 1), 9.38)]
    };
    check(errors, 5.4, |machine| machine.platform.memory.turnaround_ps = 1);
}

#[test]
fn the_preset_assumes_no_more_than_the_board_gave() {
    let machine = Machine::preset("kv260").unwrap();
    assert!(Rates::of(&machine).read * machine.platform.clock_mhz as f64 <= 12_510.0);
    assert!(gb_per_s(&machine, 1, 0) <= 12.51 && gb_per_s(&machine, 0, 1) <= 9.84);
}
