//! Programs whose cycles a reader can count, on a memory that answers everything after 10 cycles.
//!
//! Every program starts alike. Its first instructions are asked for in cycle 0 and arrive in 10. They issue in
//! 11, 13, 15 and so on, and a unit can start each two cycles later: the first in 13. A run's length is the
//! cycle in which its last instruction is complete.

use std::collections::VecDeque;

use millstream_isa::assembly::assemble;
use millstream_isa::{DramLayout, Entry, Machine, MemoryPort, Unit};
use millstream_timing::{Lane, Router, Run, Timing, TimingError, Wait, simulate};

const MACHINE: &str = "
    sequencer = { queue_instructions = 8, loop_buffer_instructions = 64 }
    matrix = { weights_per_cycle = 256, rows_per_cycle = 2, accumulator_rows = 64, output_lanes = 4 }
    vector = { lanes = 32, special_lanes = 4 }
    scratchpad = { bytes = 65536, read_ports = 1, write_ports = 1 }
    stream_buffer = { bytes = 65536, read_bytes_per_cycle = 256 }
    memory = { read_bytes_per_cycle = 128, write_bytes_per_cycle = 128, burst_bytes = 256 }
";
const LATENCY: u64 = 10;
/// Programs lie below this address, and data from it on.
const DATA: u64 = 0x10000;

/// Ten steps of 32 lanes.
const ADD: &str = "binary.add dst=[0] a=[0] b=1.0 rows=1 cols=320";
/// A hundred steps, in 13 to 112 if it comes first, so complete in 121.
const LONG_ADD: &str = "binary.add dst=[0] a=[0] b=1.0 rows=1 cols=3200";
/// Five bursts, or ten beats.
const LOAD: &str = "load dst=[16384] src=dram[0x10000:0] rows=1 cols=320";
const STORE: &str = "store dst=dram[0x20000:0] src=[16384] rows=1 cols=320";
/// Each 16 outputs are a tile of 2,112 bytes: nine bursts, 17 beats, and 8 cycles out of the stream buffer.
const PRODUCT: &str =
    "matmul.w16.plain dst=[32768:256] src=[20480:128] step=[24576:4] weights=dram[0x10000:4096] inputs=64";

#[derive(Default)]
struct FixedLatency {
    reads: VecDeque<u64>,
    writes: VecDeque<u64>,
    /// The address and length of every burst of data.
    bursts: Vec<(u64, u64)>,
}

impl MemoryPort for FixedLatency {
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.bursts.extend((address >= DATA).then_some((address, bytes)));
        self.reads.push_back(cycle + LATENCY);
        true
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.reads.front().is_some_and(|&answer| answer <= cycle)
    }

    fn finish_read(&mut self) {
        self.reads.pop_front();
    }

    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.bursts.push((address, bytes));
        self.writes.push_back(cycle + LATENCY);
        true
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        self.writes.front().is_some_and(|&answer| answer <= cycle) && self.writes.pop_front().is_some()
    }
}

/// Always picks the last columns.
struct LastColumns;

impl Router for LastColumns {
    fn choose(&mut self, _: usize, _: usize, cols: usize, count: usize) -> Vec<usize> {
        (cols - count..cols).collect()
    }
}

fn try_run(lines: &[&str], settings: &[&str], memory: &mut FixedLatency) -> Result<Timing, TimingError> {
    let program = assemble(&lines.join("\n")).unwrap();
    let run = Run {
        machine: &Machine::from_toml(MACHINE).unwrap().with_settings(settings).unwrap(),
        program: &program,
        entry: Entry { address: 0, instructions: program.len() as u32 },
        dram: DramLayout { read_only_bytes: DATA, total_bytes: 1 << 20 },
        arguments: Default::default(),
        router: &mut LastColumns,
        trace: None,
        progress: &mut |_| {},
    };
    simulate(run, memory)
}

fn run(lines: &[&str], settings: &[&str]) -> Timing {
    try_run(lines, settings, &mut FixedLatency::default()).unwrap()
}

fn cycles(lines: &[&str], settings: &[&str]) -> u64 {
    run(lines, settings).total().cycles
}

fn bursts(lines: &[&str], settings: &[&str]) -> Vec<(u64, u64)> {
    let mut memory = FixedLatency::default();
    try_run(lines, settings, &mut memory).unwrap();
    memory.bursts
}

fn waited(timing: &Timing, lane: Lane, wait: Wait) -> u64 {
    timing.lanes[lane.number()].waits[wait.number()]
}

#[test]
fn the_sequencer_issues_every_other_cycle() {
    assert_eq!(cycles(&[], &[]), 0);
    // The run ends with the cycle of the last issue.
    assert_eq!(cycles(&["sync"], &[]), 11 + 1);
    assert_eq!(cycles(&["reg.add dst=r1 a=1 b=2", "sync"], &[]), 11 + 2 + 1);
    assert_eq!(cycles(&["reg.mul dst=r1 a=1 b=2", "sync"], &[]), 11 + 4 + 1);
    assert_eq!(cycles(&["read dst=r1 src=0", "sync"], &[]), 11 + 5 + 1);
}

#[test]
fn a_loop_is_fetched_once_and_goes_round_for_free() {
    // The loop and ten more instructions issue.
    let total = run(&["loop index=r1 count=5 {", "sync", "sync", "}"], &[]).total();
    assert_eq!((total.cycles, total.issued, total.dram_read_bytes), (11 + 10 * 2 + 1, 11, 3 * 64));
    assert_eq!(cycles(&["loop index=r1 count=0 {", "sync", "sync", "}", "sync"], &[]), 11 + 2 + 1);
}

#[test]
fn a_small_loop_buffer_exposes_the_latency_of_instructions() {
    assert_eq!(cycles(&["sync"; 4], &[]), 11 + 3 * 2 + 1);
    // Each is asked for in the cycle after the last one issues, and issues in the cycle after it arrives.
    assert_eq!(
        cycles(&["sync"; 4], &["sequencer.loop_buffer_instructions=1"]),
        11 + 3 * (1 + LATENCY + 1) + 1
    );
}

#[test]
fn a_vector_instruction_takes_its_steps_and_its_latency() {
    for (line, steps, latency) in [
        (ADD, 10, 9),
        // Two operands through one read port.
        ("binary.add dst=[0] a=[0] b=[2048] rows=1 cols=320", 20, 9),
        // A broadcast row is read once.
        ("binary.add dst=[0:128] a=[0:128] b=[2048] rows=10 cols=32", 11, 9),
        ("muladd dst=[0] a=[0] b=[2048] c=[4096] rows=1 cols=320", 30, 9),
        ("quantize dst=[2048] src=[0] step=1.0 rows=1 cols=320", 10, 9),
        ("convert.narrow dst=[2048] src=[0] rows=1 cols=320", 10, 9),
        ("mask dst=[0] fill=0.0 last=3 width=2 repeat=1 rows=1 cols=320", 10, 5),
        // Four special lanes.
        ("special.exp dst=[0] src=[0] rows=1 cols=64", 16, 14),
        // The same operand twice is read once.
        ("reduce.sum dst=[2048] a=[0] b=[0] rows=1 cols=320", 10, 20),
        ("copy dst=[2048] src=[0] rows=1 cols=320", 10, 5),
        ("copy dst=[2048] src=[4] rows=1 cols=320", 20, 5),
        // Three passes of two steps, with a comparison's latency between them.
        ("topk dst=[2048] src=[0] count=2 rows=1 cols=64", 3 * 2 + 2 * 9, 5),
        ("find dst=2048 src=[0:4] rows=8", 9, 5),
    ] {
        assert_eq!(cycles(&[line], &[]), 12 + steps + latency, "{line}");
    }
}

#[test]
fn narrow_rows_are_packed_across_wide_lanes() {
    assert_eq!(
        cycles(&["binary.add dst=[0:128] a=[0:128] b=1.0 rows=8 cols=32"], &["vector.lanes=128"]),
        12 + 2 + 9
    );
}

#[test]
fn only_a_wait_or_a_full_queue_exposes_a_latency() {
    // The first steps in 13 to 22 and is complete in 31. The second steps in 23 to 32.
    assert_eq!(cycles(&[ADD, ADD], &[]), 32 + 9);
    // It steps in 31 to 40.
    assert_eq!(cycles(&[ADD, &format!("{ADD} wait=vector:0")], &[]), 40 + 9);
    // It cannot issue in 13 to 30, and steps in 33 to 42.
    let timing = run(&[ADD, ADD], &["sequencer.queue_instructions=1"]);
    assert_eq!((timing.total().cycles, waited(&timing, Lane::Sequencer, Wait::BackPressure)), (42 + 9, 18));
}

#[test]
fn a_cycle_is_charged_to_the_oldest_unfinished_instruction() {
    // As above: they are complete in 31 and 41.
    let timing = run(&[ADD, ADD], &[]);
    assert_eq!([timing.instructions[0].cycles, timing.instructions[1].cycles], [31, 10]);
}

#[test]
fn transfers_take_their_beats_and_one_latency() {
    // Asked for from 13, with beats in 23 to 32.
    assert_eq!(cycles(&[LOAD], &[]), 32 + 2);
    // The second's beats follow at once.
    assert_eq!(cycles(&[LOAD, LOAD], &[]), 42 + 2);
    // Beats in 13 to 22.
    assert_eq!(cycles(&[STORE], &[]), 22 + LATENCY + 2);
    // One row touches all 1,088 bytes of its tile: beats in 13 to 21.
    let pack = "pack.w16 dst=dram[0x20000:1088] src=[0] scale=[128] first=0 capacity=16 rows=1 cols=32";
    assert_eq!(cycles(&[pack], &[]), 21 + LATENCY + 2);
}

#[test]
fn transfers_are_no_faster_than_a_port_of_the_scratchpad() {
    assert_eq!(cycles(&[LOAD], &["memory.read_bytes_per_cycle=256"]), cycles(&[LOAD], &[]));
    assert_eq!(cycles(&[STORE], &["memory.write_bytes_per_cycle=256"]), cycles(&[STORE], &[]));
    // One write holds the whole tile, but the scale is read in 13 and the row in 14.
    let pack = "pack.w16 dst=[8192:1088] src=[0] scale=[128] first=0 capacity=16 rows=1 cols=32";
    assert_eq!(cycles(&[pack], &["vector.lanes=512"]), 14 + 2);
}

#[test]
fn no_burst_crosses_a_page() {
    let expected = [(0x10fc0, 64), (0x11000, 256), (0x11100, 192)];
    assert_eq!(bursts(&["load dst=[0] src=dram[0x10fc0:0] rows=1 cols=128"], &[]), expected);
    assert_eq!(bursts(&["store dst=dram[0x10fc0:0] src=[0] rows=1 cols=128"], &[]), expected);
}

#[test]
fn a_load_overlaps_compute_and_wins_the_write_port() {
    // The load is complete in 34, and the sum then steps in 34 to 43.
    assert_eq!(cycles(&[LOAD, &format!("{ADD} wait=load:0")], &[]), 43 + 9);
    // The sum steps in 15 to 24, wholly hidden.
    assert_eq!(cycles(&[LOAD, ADD], &["scratchpad.write_ports=2"]), 34);
    // With one port it stalls for the beats in 23 to 32, and takes its last two steps in 33 and 34.
    let timing = run(&[LOAD, ADD], &[]);
    assert_eq!(timing.total().cycles, 34 + 9);
    assert_eq!(waited(&timing, Lane::Unit(Unit::Vector), Wait::ScratchpadPort), 10);
}

#[test]
fn a_store_wins_the_read_port() {
    // The store reads in 13 to 22, so the sum steps in 23 to 32.
    assert_eq!(cycles(&[STORE, ADD], &[]), 32 + 9);
    assert_eq!(cycles(&[STORE, ADD], &["scratchpad.read_ports=2"]), 34);
}

#[test]
fn a_product_fetches_multiplies_and_drains() {
    // Beats in 23 to 39, so the array starts in 40. Sixteen sums drain in 4 cycles.
    assert_eq!(cycles(&[&format!("{PRODUCT} rows=1 outputs=16")], &[]), 39 + 8 + 4 + 12);
    // Rows go two at a time.
    assert_eq!(cycles(&[&format!("{PRODUCT} rows=8 outputs=16")], &[]), 39 + 4 * 8 + 8 * 4 + 12);
    // With no rows, nothing is fetched.
    assert_eq!(cycles(&[&format!("{PRODUCT} rows=0 outputs=16")], &[]), 13 + 1);
}

#[test]
fn rows_beyond_the_accumulators_fetch_the_same_weights_again() {
    let plain = format!("{PRODUCT} rows=8 outputs=32");
    for product in [&plain, &plain.replace("plain", "transposed")] {
        assert_eq!(bursts(&[product], &["matrix.accumulator_rows=4"]), bursts(&[product], &[]).repeat(2));
    }
}

#[test]
fn weights_are_fetched_while_the_product_waits() {
    let product = format!("{PRODUCT} rows=1 outputs=16 wait=vector:0");
    // The array starts in 121.
    assert_eq!(cycles(&[LONG_ADD, &product], &[]), 120 + 8 + 4 + 12);
    // If the fetch waits too, its beats come in 131 to 147.
    assert_eq!(cycles(&[LONG_ADD, &format!("{product} fetch=vector:0")], &[]), 147 + 8 + 4 + 12);
}

#[test]
fn a_full_stream_buffer_holds_the_fetch_back() {
    let program = [LONG_ADD, &format!("{PRODUCT} rows=1 outputs=48 wait=vector:0")];
    assert_eq!(cycles(&program, &[]), 120 + 3 * 8 + 4 + 12);
    // Two tiles and a burst fit, and come in 25 to 60. The first tile leaves in 128, and the other 15 beats of
    // the third come in 138 to 152.
    let timing = run(&program, &["stream_buffer.bytes=4480"]);
    assert_eq!(timing.total().cycles, 152 + 8 + 4 + 12);
    assert_eq!(waited(&timing, Lane::Fetch, Wait::StreamBuffer), 127 - 60);
}

#[test]
fn a_tile_cannot_finish_until_the_last_has_drained() {
    // The first tile ends in 128, and each takes 16 cycles to drain.
    let program = [LONG_ADD, &format!("{PRODUCT} rows=1 outputs=48 wait=vector:0")];
    assert_eq!(cycles(&program, &["matrix.output_lanes=1"]), 128 + 3 * 16 + 12);
}

#[test]
fn a_product_is_not_complete_until_its_sums_are_written() {
    let product = format!("{PRODUCT} rows=1 outputs=16").replace("dram[0x10000", "[40960");
    // The tile is copied from the scratchpad in 13 to 29.
    assert_eq!(cycles(&[&product], &[]), 29 + 8 + 4 + 12);
    // A load has the write port in 23 to 122.
    assert_eq!(cycles(&["load dst=[0] src=dram[0x10000:0] rows=1 cols=3200", &product], &[]), 123 + 12);
}

#[test]
fn routes_decide_loop_counts_and_addresses() {
    let program = [
        "topk dst=[128] src=[0] count=2 rows=1 cols=8",
        "find dst=256 src=[128:4] rows=8 wait=vector:0",
        "read dst=r1 src=256 wait=vector:0",
        "loop index=r2 count=r1 {",
        "reg.mul dst=r3 a=r2 b=4",
        "read dst=r3 src=r3+260",
        "reg.mul dst=r3 a=r3 b=0x1000",
        "load dst=[1024] src=dram[r3+0x10000:0] rows=1 cols=32",
        "}",
    ];
    assert_eq!(bursts(&program, &[]), [(0x16000, 128), (0x17000, 128)]);
    // `topk` is complete in 12 + 21 + 5 = 38, and `find` in 37 + 9 + 5 = 51. The loop issues in 56, and its body
    // takes 4 + 5 + 4 + 2 cycles, so the loads issue in 71 and 86.
    assert_eq!(cycles(&program, &[]), 86 + 2 + LATENCY + 2);
}

#[test]
fn a_fault_names_its_instruction() {
    let program = ["sync", "load dst=[65536] src=dram[0x10000:0] rows=1 cols=32"];
    let result = try_run(&program, &[], &mut FixedLatency::default());
    assert!(matches!(result, Err(TimingError::Fault(fault)) if fault.index == 1), "{result:?}");
}
