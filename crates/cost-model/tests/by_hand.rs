//! Programs whose cycles a reader can count, on a memory that answers everything after 10 cycles.
//!
//! Every program starts alike. The registers are set in cycles 0 to 31, by when its first instructions have
//! arrived. They issue in 38, 40, 42 and so on, and a unit can start each three cycles later: the first in 41. Its
//! work begins in the cycle after that.

use std::collections::VecDeque;

use millstream_cost_model::{Component, MemoryPort, Router, Run, Timing, TimingError, Wait, simulate};
use millstream_isa::assembly::assemble;
use millstream_isa::{DramLayout, Entry, Machine, Unit};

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
/// A hundred steps, in 42 to 141 if it comes first, so complete in 155.
const LONG_ADD: &str = "binary.add dst=[0] a=[0] b=1.0 rows=1 cols=3200";
/// Five bursts, or ten beats.
const LOAD: &str = "load dst=[16384] src=dram[0x10000:0] rows=1 cols=320";
const STORE: &str = "store dst=dram[0x20000:0] src=[16384] rows=1 cols=320";
/// Each 16 outputs are a tile of 2,112 bytes: nine bursts, 17 beats, and 8 cycles out of the stream buffer.
const PRODUCT: &str =
    "matmul.w16.plain dst=[32768:256] src=[20480:128] step=[24576:4] weights=dram[0x10000:4096] inputs=64";

/// From the last read of such a tile's weights: two passes, the way to the sums, three more turns to drain, and the write.
const TAIL: u64 = 2 + 19 + 3 + 9;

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
    fn choose(&mut self, _: usize, cols: usize, count: usize) -> Vec<usize> {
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

/// The cycle in which the last instruction is complete. The core takes one more to find itself idle.
fn end(lines: &[&str], settings: &[&str]) -> u64 {
    run(lines, settings).total().cycles - 2
}

fn bursts(lines: &[&str], settings: &[&str]) -> Vec<(u64, u64)> {
    let mut memory = FixedLatency::default();
    try_run(lines, settings, &mut memory).unwrap();
    memory.bursts
}

fn waited(timing: &Timing, component: Component, wait: Wait) -> u64 {
    timing.components[component.number()].waits[wait.number()]
}

#[test]
fn the_sequencer_issues_every_other_cycle() {
    assert_eq!(run(&[], &[]).total().cycles, 0);
    // The pipeline is empty a cycle after the last issue.
    assert_eq!(end(&["sync"], &[]), 38 + 1);
    assert_eq!(end(&["reg.add dst=r1 a=1 b=2", "sync"], &[]), 38 + 2 + 1);
    assert_eq!(end(&["reg.mul dst=r1 a=1 b=2", "sync"], &[]), 38 + 4 + 1);
    assert_eq!(end(&["read dst=r1 src=0", "sync"], &[]), 38 + 11 + 1);
}

#[test]
fn a_loop_is_fetched_once_and_takes_a_turn_to_go_round() {
    let program = ["loop index=r1 count=5 {", "sync", "sync", "}"];
    let total = run(&program, &[]).total();
    assert_eq!((total.issued, total.dram_read_bytes), (11, 3 * 64));
    // What follows a `loop` issues five cycles after it.
    assert_eq!(end(&program, &[]), 38 + 5 + 4 * (3 * 2) + 2 + 1);
    assert_eq!(end(&["loop index=r1 count=0 {", "sync", "sync", "}", "sync"], &[]), 38 + 5 + 1);
}

#[test]
fn a_small_loop_buffer_exposes_the_latency_of_instructions() {
    assert_eq!(end(&["sync"; 12], &[]), 38 + 11 * 2 + 1);
    // The fifth leaves the buffer in 35. The last four are asked for in 37, can be fetched from 50, and issue from 59.
    assert_eq!(end(&["sync"; 12], &["sequencer.loop_buffer_instructions=4"]), 59 + 3 * 2 + 1);
}

#[test]
fn a_vector_instruction_takes_its_steps_and_its_latency() {
    for (line, steps, latency) in [
        (ADD, 10, 14),
        // Two operands through one read port.
        ("binary.add dst=[0] a=[0] b=[2048] rows=1 cols=320", 20, 14),
        // A broadcast row is read once, and a column once for every 16 words.
        ("binary.add dst=[0:128] a=[0:128] b=[2048] rows=10 cols=32", 10 + 1, 14),
        ("binary.add dst=[0:128] a=[0:128] b=col[8192:4] rows=40 cols=32", 40 + 3, 14),
        ("muladd dst=[0] a=[0] b=[2048] c=[4096] rows=1 cols=320", 30, 14),
        ("quantize dst=[2048] src=[0] step=1.0 rows=1 cols=320", 10, 14),
        ("convert.narrow dst=[2048] src=[0] rows=1 cols=320", 10, 14),
        ("mask dst=[0] fill=0.0 last=3 width=2 repeat=1 rows=1 cols=320", 10, 14),
        // Four special lanes.
        ("special.recip dst=[0] src=[0] rows=1 cols=61", 16, 25),
        ("special.exp dst=[0] src=[0] rows=1 cols=64", 16, 27),
        ("special.log dst=[0] src=[0] rows=1 cols=64", 16, 31),
        ("special.sigmoid dst=[0] src=[0] rows=1 cols=64", 16, 37),
        // The same operand twice is read once. A lone row waits four cycles for each of its partial sums.
        ("reduce.sum dst=[2048] a=[0] b=[0] rows=1 cols=320", 1 + 9 * 4, 42),
        // Three more rows fill those cycles. The tree takes a row every four.
        ("reduce.sum dst=[8192:4] a=[0:1280] b=1.0 rows=4 cols=320", 1 + 9 * 4 + 3 * 4, 42),
        ("reduce.sum dst=[2048:4] a=[0:128] b=1.0 rows=3 cols=32", 1 + 2 * 4, 42),
        ("copy dst=[2048] src=[0] rows=1 cols=320", 10, 14),
        ("copy dst=[2048] src=[4] rows=1 cols=320", 320, 14),
        // Three passes at four elements a cycle, and each waits for the threshold of the last.
        ("topk dst=[2048] src=[0] count=2 rows=1 cols=64", 3 * 16 + 2 * 11, 28),
        ("find dst=2048 src=[0:4] rows=8", 8 + 2 + 1, 14),
    ] {
        assert_eq!(end(&[line], &[]), 41 + steps + latency, "{line}");
    }
}

#[test]
fn a_reduction_runs_at_the_width_of_any_lanes() {
    let line = "reduce.sum dst=[32768:4] a=[0:2048] b=1.0 rows=16 cols=512";
    // The tree takes the last row in 8, 4 or 1 cycles. On 32 lanes the last four rows come to it at once, and on 128 each
    // passes three more slices first.
    for (lanes, tail) in [(8, 38 + 8), (32, 38 + 4 + 3 * 3), (128, 38 + 1 + 3 * 4)] {
        assert_eq!(
            end(&[line], &[&format!("vector.lanes={lanes}")]),
            41 + 16 * 512 / lanes + tail,
            "{lanes}"
        );
    }
}

#[test]
fn narrow_rows_are_packed_only_across_more_lanes_than_the_rtl_has() {
    let line = "binary.add dst=[0:128] a=[0:128] b=1.0 rows=8 cols=32";
    assert_eq!(end(&[line], &["vector.lanes=128"]), 41 + 8 + 14);
    assert_eq!(end(&[line], &["vector.lanes=256"]), 41 + 1 + 14);
}

#[test]
fn vector_instructions_overlap_unless_one_waits() {
    // The first makes its last step in 51, and is complete in 65.
    assert_eq!(end(&[ADD, ADD], &[]), 52 + 10 + 14);
    assert_eq!(end(&[ADD, &format!("{ADD} wait=vector:0")], &[]), 66 + 10 + 14);
    // The second cannot issue in 40 to 65.
    let one_place = ["sequencer.queue_instructions=1"];
    assert_eq!(end(&[ADD, ADD], &one_place), 69 + 10 + 14);
    assert_eq!(waited(&run(&[ADD, ADD], &one_place), Component::Sequencer, Wait::BackPressure), 26);
}

#[test]
fn a_cycle_is_charged_to_the_oldest_unfinished_instruction() {
    // As above: cycles 0 to 65, and then 66 to 77.
    let timing = run(&[ADD, ADD], &[]);
    assert_eq!([timing.instructions[0].cycles, timing.instructions[1].cycles], [66, 12]);
}

#[test]
fn transfers_take_their_beats_and_one_latency() {
    // Asked for from 42. With the port's two registers, the beats come in 54 to 63.
    assert_eq!(end(&[LOAD], &[]), 63);
    // The second's beats follow at once.
    assert_eq!(end(&[LOAD, LOAD], &[]), 73);
    // Reads in 42 to 51, and beats in 49 to 58.
    assert_eq!(end(&[STORE], &[]), 58 + LATENCY + 1);
    // One row touches all 1,088 bytes of its tile: beats in 49 to 57.
    let pack = "pack.w16 dst=dram[0x20000:1088] src=[0] scale=[128] first=0 capacity=16 rows=1 cols=32";
    assert_eq!(end(&[pack], &[]), 57 + LATENCY + 1);
}

#[test]
fn transfers_are_no_faster_than_a_port_of_the_scratchpad() {
    assert_eq!(end(&[LOAD], &["memory.read_bytes_per_cycle=256"]), end(&[LOAD], &[]));
    assert_eq!(end(&[STORE], &["memory.write_bytes_per_cycle=256"]), end(&[STORE], &[]));
    // One write would hold the whole tile, but the scale goes in 49 and the row in 50.
    let pack = "pack.w16 dst=[8192:1088] src=[0] scale=[128] first=0 capacity=16 rows=1 cols=32";
    assert_eq!(end(&[pack], &["vector.lanes=512"]), 50);
}

#[test]
fn a_row_is_cut_into_bursts_from_its_start() {
    let expected = [(0x10fc0, 256), (0x110c0, 256), (0x111c0, 64)];
    assert_eq!(bursts(&["load dst=[0] src=dram[0x10fc0:0] rows=1 cols=130"], &[]), expected);
    assert_eq!(bursts(&["store dst=dram[0x10fc0:0] src=[0] rows=1 cols=130"], &[]), expected);
}

#[test]
fn a_load_overlaps_compute_and_wins_the_write_port() {
    assert_eq!(end(&[LOAD, &format!("{ADD} wait=load:0")], &[]), 64 + 10 + 14);
    // The sum writes in 58 to 67.
    assert_eq!(end(&[LOAD, ADD], &["scratchpad.write_ports=2"]), 67);
    // With one port it stalls for the beats in 58 to 63, and then has all ten results to write.
    assert_eq!(end(&[LOAD, ADD], &[]), 63 + 10);
    assert_eq!(waited(&run(&[LOAD, ADD], &[]), Component::Unit(Unit::Vector), Wait::ScratchpadPort), 6);
}

#[test]
fn a_store_wins_the_read_port() {
    // The store reads in 42 to 51, so the sum steps in 52 to 61.
    assert_eq!(end(&[STORE, ADD], &[]), 61 + 14);
    assert_eq!(end(&[STORE, ADD], &["scratchpad.read_ports=2"]), end(&[STORE], &[]));
}

#[test]
fn a_product_fetches_multiplies_and_drains() {
    // Beats in 54 to 70, so the second block is read in 73 to 76.
    assert_eq!(end(&[&format!("{PRODUCT} rows=1 outputs=16")], &[]), 76 + TAIL);
    // In the first tile, each further row takes four cycles to read its step and four to drain.
    assert_eq!(end(&[&format!("{PRODUCT} rows=8 outputs=16")], &[]), 76 + TAIL + 7 * (4 + 4));
    // With no rows, nothing is fetched. It starts in 42, after its fetch, and passes a queue and the drain.
    assert_eq!(end(&[&format!("{PRODUCT} rows=0 outputs=16")], &[]), 42 + 3 + 9);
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
    // It starts in 156, reads its activations in 157, and its weights in 161 to 168.
    assert_eq!(end(&[LONG_ADD, &product], &[]), 168 + TAIL);
    // If the fetch waits too, all is as if it started in 156 and not in 41.
    assert_eq!(end(&[LONG_ADD, &format!("{product} fetch=vector:0")], &[]), 156 - 41 + 76 + TAIL);
}

#[test]
fn a_full_stream_buffer_holds_the_fetch_back() {
    let program = [LONG_ADD, &format!("{PRODUCT} rows=1 outputs=48 wait=vector:0")];
    assert_eq!(end(&program, &[]), 168 + 2 * 8 + TAIL);
    // Two tiles and a burst fit, and come in 56 to 91. The first tile leaves in 168, and the other 15 beats of
    // the third come in 182 to 196.
    let small = ["stream_buffer.bytes=4480"];
    assert_eq!(end(&program, &small), 202 + TAIL);
    assert_eq!(waited(&run(&program, &small), Component::Fetch, Wait::StreamBuffer), 169 - 91);
}

#[test]
fn few_output_lanes_set_the_pace() {
    // The first tile's sums are ready in 189, and the 48 outputs drain one at a time.
    let program = [LONG_ADD, &format!("{PRODUCT} rows=1 outputs=48 wait=vector:0")];
    assert_eq!(end(&program, &["matrix.output_lanes=1"]), 188 + 48 + 9);
}

/// Four half-blocks a step, with buffers and a drain to match.
const WIDE: [&str; 4] = [
    "matrix.weights_per_cycle=1024",
    "matrix.output_lanes=64",
    "stream_buffer.read_bytes_per_cycle=2048",
    "memory.burst_bytes=2048",
];

/// From a last step on that array: two passes, the way to the sums with the adders of one tile's dots, and the write.
fn wide_tail(panel_tiles: u64) -> u64 {
    2 + (19 + 2 - u64::from(panel_tiles.ilog2())) + 9
}

fn unpacked() -> Vec<&'static str> {
    [&WIDE[..], &["matrix.tile_packing=off"]].concat()
}

#[test]
fn a_wide_array_takes_short_tiles_side_by_side() {
    // Eight tiles of two half-blocks, which have all arrived when the product starts in 356.
    let product = format!("{PRODUCT} rows=1 outputs=128 wait=vector:0").replace("inputs=64", "inputs=32");
    let program = [&LONG_ADD.replace("3200", "9600"), product.as_str()];
    // Alone, each tile half fills a step of two cycles. The first step is in 361.
    assert_eq!(end(&program, &unpacked()), 361 + 7 * 2 + wide_tail(1));
    // In pairs they fill four steps.
    assert_eq!(end(&program, &WIDE), 361 + 3 * 2 + wide_tail(2));
}

#[test]
fn a_transposed_panel_is_one_run_of_each_stored_tile() {
    // Two stored tiles, each with a line of scales and then four half-blocks of 512 bytes.
    let product = format!("{PRODUCT} rows=1 outputs=64")
        .replace("plain", "transposed")
        .replace("inputs=64", "inputs=32");
    let halves = (0..4).flat_map(|half| [(0x10040 + 512 * half, 512), (0x11040 + 512 * half, 512)]);
    assert_eq!(bursts(&[&product], &unpacked()), Vec::from_iter(halves));
    assert_eq!(bursts(&[&product], &WIDE), [(0x10040, 2048), (0x11040, 2048)]);
}

#[test]
fn a_wide_array_fetches_tiles_that_touch_as_one_run() {
    let product = format!("{PRODUCT} rows=1 outputs=32").replace("4096", "2112");
    assert_eq!(
        bursts(&[&product], &unpacked()),
        [(0x10000, 2048), (0x10800, 64), (0x10840, 2048), (0x11040, 64)]
    );
    assert_eq!(bursts(&[&product], &WIDE), [(0x10000, 2048), (0x10800, 2048), (0x11000, 128)]);
}

#[test]
fn an_array_of_one_half_block_has_nothing_to_pack() {
    let plain = format!("{PRODUCT} rows=3 outputs=64").replace("4096", "2112");
    for product in [&plain, &plain.replace("plain", "transposed")] {
        assert_eq!(run(&[product], &[]), run(&[product], &["matrix.tile_packing=off"]));
        assert_eq!(bursts(&[product], &[]), bursts(&[product], &["matrix.tile_packing=off"]));
    }
}

#[test]
fn a_product_is_not_complete_until_its_sums_are_written() {
    let product = format!("{PRODUCT} rows=1 outputs=16").replace("dram[0x10000", "[40960");
    // The tile is copied in 42 to 60, around the reads of the activations and the step. Its second block is read
    // in 64 to 67.
    assert_eq!(end(&[&product], &[]), 67 + TAIL);
    // A load has the write port in 54 to 153.
    assert_eq!(end(&["load dst=[0] src=dram[0x10000:0] rows=1 cols=3200", &product], &[]), 154);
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
    // `topk` is complete in 41 + 28 + 28 = 97, and `find` in 98 + 11 + 14 = 123. The loop issues in 135, and a turn
    // takes 4 + 11 + 4 + 2 + 2 cycles, so the loads issue in 159 and 182.
    assert_eq!(end(&program, &[]), 182 + 6 + LATENCY);
}

#[test]
fn a_fault_names_its_instruction() {
    let program = ["sync", "load dst=[65536] src=dram[0x10000:0] rows=1 cols=32"];
    let result = try_run(&program, &[], &mut FixedLatency::default());
    assert!(matches!(result, Err(TimingError::Fault(fault)) if fault.index == 1), "{result:?}");
}
