//! The fast model against a KV260 board. The figures are from `docs/ddrbw/ddrbw_board.log` of openTARS v3.3,
//! which ran the HP ports at 250 MHz. `--nocapture` prints each error.

use millstream_cost_model::{FastMemory, Rates, Stream};
use millstream_isa::Machine;

const MHZ: u64 = 250;

fn board(ports: usize, burst_bytes: u64) -> Machine {
    let mut machine = Machine::preset("kv260").unwrap();
    // The board's shortest bursts are below a line, which the core never asks for, so `--set` would refuse them.
    (machine.platform.clock_mhz, machine.platform.memory.links, machine.core.port.burst_bytes) =
        (MHZ, ports as u64, burst_bytes);
    machine
}

fn gb_per_s(machine: &Machine, reads: u64, writes: u64) -> f64 {
    Stream { reads, writes, rounds: 4000 }.gb_per_s(machine, &mut FastMemory::new(machine))
}

fn check(what: &str, modelled: f64, measured: f64) {
    let error = 100.0 * (modelled / measured - 1.0);
    println!("{what}: {modelled:.2} against {measured}, {error:+.1}%");
    assert!(error.abs() <= 10.0, "{what} is off by {error:.1}%");
}

#[test]
fn latencies_in_nanoseconds() {
    let machine = board(1, 16);
    for (what, reads, writes, measured) in [("read latency", 1, 0, 145.0), ("write latency", 0, 1, 111.0)] {
        // The stream's last cycle is the one in which the answer is there.
        let cycles = Stream { reads, writes, rounds: 1 }.cycles(&machine, &mut FastMemory::new(&machine)) - 1;
        check(what, (cycles * 1000 / MHZ) as f64, measured);
    }
}

#[test]
fn one_to_four_ports() {
    for (ports, (read, write)) in (1..).zip([(3.97, 4.00), (7.91, 8.00), (10.36, 9.22), (12.51, 9.84)]) {
        check(&format!("{ports} reading"), gb_per_s(&board(ports, 256), 1, 0), read);
        check(&format!("{ports} writing"), gb_per_s(&board(ports, 256), 0, 1), write);
    }
}

#[test]
fn three_reading_while_one_writes() {
    check("3 reading and 1 writing", gb_per_s(&board(4, 256), 3, 1), 9.38);
}

#[test]
fn one_port_by_burst_size_and_bursts_in_flight() {
    for (burst_bytes, row) in [
        (16, [0.11, 0.21, 0.43, 0.86, 1.15]),
        (64, [0.40, 0.80, 1.59, 3.19, 3.85]),
        (256, [1.22, 2.43, 3.84, 3.97, 3.97]),
        (1024, [2.51, 3.90, 3.97, 3.97, 3.97]),
    ] {
        for (in_flight, measured) in [1, 2, 4, 8, 16].into_iter().zip(row) {
            let mut machine = board(1, burst_bytes);
            machine.core.port.bursts_in_flight = in_flight;
            check(&format!("{in_flight} of {burst_bytes} bytes"), gb_per_s(&machine, 1, 0), measured);
        }
    }
}

#[test]
fn the_preset_assumes_no_more_than_the_board_gave() {
    let machine = Machine::preset("kv260").unwrap();
    assert!(Rates::of(&machine).read * machine.platform.clock_mhz as f64 <= 12_500.0);
    assert!(gb_per_s(&machine, 1, 0) <= 12.5);
}
