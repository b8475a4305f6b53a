//! The banked DDR4 against a KV260. The figures are from `docs/ddrbw/ddrbw_board.log` of openTARS v3.3, whose generators
//! each streamed through a huge page of their own, all from its start. `--nocapture` prints each error.

use std::collections::VecDeque;

use millstream_cost_model::Direction::{self, Read, Write};
use millstream_cost_model::{Dram, DramModel, Interconnect};
use millstream_isa::Machine;
use millstream_isa::machine::zynq::{PIECE_BYTES, WORD_BYTES};

const PAGE_BYTES: u64 = 2 << 20;
const BURSTS: u64 = 4000;
const TOLERANCE: f64 = 0.08;

#[derive(Clone, Copy)]
struct Load {
    burst_bytes: u64,
    in_flight: u64,
}

const STREAM: Load = Load { burst_bytes: 256, in_flight: 32 };

/// One port's traffic. Times are in picoseconds.
struct Generator {
    port: usize,
    direction: Direction,
    /// Bytes that were asked for, and that have been answered.
    asked: u64,
    answered: u64,
    link_free_at: f64,
    asked_at: VecDeque<f64>,
    /// From each piece's request to its answer.
    latencies: Vec<f64>,
}

impl Generator {
    fn step(
        &mut self,
        memory: &mut Interconnect,
        Load { burst_bytes, in_flight }: Load,
        period: f64,
        now: f64,
    ) {
        let piece_bytes = burst_bytes.min(PIECE_BYTES);
        while let Some(at) = memory.answer(self.port, self.direction).filter(|&at| at <= now) {
            memory.retire(self.port, self.direction);
            self.latencies.push(at - self.asked_at.pop_front().unwrap());
            self.answered += piece_bytes;
        }
        if self.asked / burst_bytes < BURSTS.min(self.answered / burst_bytes + in_flight) {
            for _ in 0..burst_bytes / piece_bytes {
                let start =
                    (self.port as u64 + 4 * self.direction as u64) * PAGE_BYTES + self.asked % PAGE_BYTES;
                self.link_free_at = self.link_free_at.max(now) + (piece_bytes / WORD_BYTES) as f64 * period;
                let ready_at = if self.direction == Write { self.link_free_at } else { now };
                memory.offer(self.port, self.direction, start..start + piece_bytes, ready_at);
                self.asked_at.push_back(now);
                self.asked += piece_bytes;
            }
        }
    }
}

/// Gives the GB/s of all ports until the last has finished, and the first port's latencies in nanoseconds.
fn run(mhz: u64, load: Load, jobs: &[(usize, Direction)]) -> (f64, Vec<f64>) {
    let setting = format!("memory.link_mb_per_s={}", mhz * WORD_BYTES);
    let machine = Machine::preset("kv260").unwrap().with_settings(&[setting]).unwrap();
    let mut memory = Interconnect::new(&machine, DramModel::Banked(Dram::Ddr4)).unwrap();
    let mut generators = Vec::from_iter(jobs.iter().map(|&(port, direction)| Generator {
        port,
        direction,
        asked: 0,
        answered: 0,
        link_free_at: 0.0,
        asked_at: VecDeque::new(),
        latencies: Vec::new(),
    }));
    let (period, bytes, mut now) = (1e6 / mhz as f64, BURSTS * load.burst_bytes, 0.0);
    while generators.iter().any(|generator| generator.answered < bytes) {
        memory.run_until(now);
        generators.iter_mut().for_each(|generator| generator.step(&mut memory, load, period, now));
        now += period;
    }
    let latencies = generators[0].latencies.iter().map(|latency| latency / 1e3).collect();
    ((jobs.len() as u64 * bytes) as f64 * 1e3 / now, latencies)
}

/// Takes each figure's name, the model's value and the board's.
fn check(figures: impl IntoIterator<Item = (String, f64, f64)>) {
    let mut worst = 0f64;
    for (what, modelled, measured) in figures {
        let error = modelled / measured - 1.0;
        println!("{what}: {modelled:.2} against {measured}, {:+.1}%", 100.0 * error);
        worst = worst.max(error.abs());
    }
    assert!(worst < TOLERANCE, "{worst}");
}

/// Takes the rates of reading and of writing on one port to four, of HP1 with HP2, and of three that read while one writes.
fn check_together(mhz: u64, reads: [f64; 5], writes: [f64; 5], mixed: f64) {
    let ports: [&[usize]; 5] = [&[0], &[0, 3], &[0, 1, 3], &[0, 1, 2, 3], &[1, 2]];
    let jobs = |direction| ports.map(|ports| Vec::from_iter(ports.iter().map(|&port| (port, direction))));
    let mixing = vec![(0, Read), (1, Read), (3, Read), (2, Write)];
    let all =
        jobs(Read).into_iter().zip(reads).chain(jobs(Write).into_iter().zip(writes)).chain([(mixing, mixed)]);
    check(all.map(|(jobs, measured)| (format!("{mhz} MHz, {jobs:?}"), run(mhz, STREAM, &jobs).0, measured)));
}

#[test]
fn ports_together_at_250_mhz() {
    check_together(250, [3.97, 7.91, 10.36, 12.51, 7.81], [4.0, 8.0, 9.22, 9.84, 8.0], 9.38);
}

/// Four ports write faster at this clock, since the two that share a port of the controller then fall out of step with
/// the others, and into other banks.
#[test]
fn ports_together_at_200_mhz() {
    check_together(200, [3.2, 6.37, 9.52, 12.3, 6.35], [3.2, 6.4, 9.23, 12.63, 6.4], 9.78);
}

#[test]
fn ports_together_at_333_mhz() {
    check_together(333, [5.23, 10.29, 10.37, 10.72, 8.31], [5.33, 10.65, 9.18, 9.99, 8.33], 10.48);
}

#[test]
fn one_port_by_burst_size_and_bursts_in_flight() {
    let table = [
        (16, [0.11, 0.21, 0.43, 0.86, 1.15]),
        (64, [0.40, 0.80, 1.59, 3.19, 3.85]),
        (256, [1.22, 2.43, 3.84, 3.97, 3.97]),
        (1024, [2.51, 3.90, 3.97, 3.97, 3.97]),
    ];
    check(table.into_iter().flat_map(|(burst_bytes, row)| {
        [1, 2, 4, 8, 16].into_iter().zip(row).map(move |(in_flight, measured)| {
            let rate = run(250, Load { burst_bytes, in_flight }, &[(0, Read)]).0;
            (format!("{in_flight} of {burst_bytes} bytes"), rate, measured)
        })
    }));
}

fn lone_latencies(mhz: u64, burst_bytes: u64, direction: Direction) -> Vec<f64> {
    run(mhz, Load { burst_bytes, in_flight: 1 }, &[(0, direction)]).1
}

#[test]
fn latencies_on_average() {
    let mean = |latencies: Vec<f64>| latencies.iter().sum::<f64>() / latencies.len() as f64;
    check([(200, 153.0, 120.0), (250, 145.0, 111.0), (333, 138.0, 102.0)].into_iter().flat_map(
        |(mhz, read, write)| {
            [
                (format!("{mhz} MHz, ns to read"), mean(lone_latencies(mhz, 16, Read)), read),
                (format!("{mhz} MHz, ns to write"), mean(lone_latencies(mhz, 64, Write)), write),
            ]
        },
    ));
}

/// The slowest reads of the board's three runs at this clock took 524, 528 and 576 ns. The model has a refresh to wait for,
/// but none of the processor's traffic.
#[test]
fn the_slowest_read_waits_for_a_refresh() {
    let slowest = lone_latencies(250, 16, Read).into_iter().fold(0.0, f64::max);
    check([("250 MHz, ns at worst".to_owned(), slowest, 524.0)]);
}
