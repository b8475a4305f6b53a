//! What the bridge does to bursts: splitting, merging, ordering, and its rate.

use std::fmt::Write;

use millstream_drivers::kv260::{Board, PAGE_BYTES};
use millstream_drivers::verilated::{SimulatedBoard, Traffic};
use millstream_isa::machine::zynq::Arrangement;
use millstream_isa::random::{Data, Generator};
use millstream_isa::{Format, Machine};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Bench, SEEDS, STEADY, Top, arranged, eager};
use crate::bench::{Test, WRITABLE};

/// Runs a program whose writable DRAM is random up to `end`.
fn run<P: Bench>(machine: &Machine, text: &str, end: usize, seed: u64) -> Test<Board<P>> {
    let (mut test, mut data) =
        (Test::open(machine, text, &[], end - WRITABLE, seed), vec![0; end - WRITABLE]);
    Generator::new(seed).fill(&mut data, Data::Moderate);
    test.pair.write(WRITABLE as u64, &data);
    test.run(&[0; 8], |_| format!("seed {seed}"));
    test
}

fn traffic(machine: &Machine, text: &str, end: usize, seed: u64) -> Traffic {
    let test: &mut Test<Top> = &mut run(machine, text, end, seed);
    test.pair.rtl.platform().traffic()
}

/// Loads and stores of every length, from every line near the end of a page and of 4 KiB. Stores of different
/// data overlap with no wait between them, so they must land in order.
pub fn crowd_boundaries<P: Bench>(machine: &Machine, seed: u64) -> Test<Board<P>> {
    let (mut rng, mut text) = (ChaCha8Rng::seed_from_u64(seed), String::new());
    let (page, end) = (PAGE_BYTES, PAGE_BYTES + 0x8000);
    for (number, boundary) in [page, page + 0x1000].into_iter().enumerate() {
        let (rows, from) = (9, 0x4000 * number);
        for row in 0..rows {
            let (address, cols) = (boundary - 64 * row, rng.random_range(16 * row + 1..=160));
            writeln!(text, "load dst=[{}] src=dram[{address}] rows=1 cols={cols}", from + 1024 * row)
                .unwrap();
        }
        writeln!(
            text,
            "store dst=dram[{}] src=[{from}] rows=1 cols={}",
            page + 0x2000 + 0x3000 * number,
            256 * rows
        )
        .unwrap();
    }
    writeln!(text, "load dst=[0] src=dram[{}] rows=1 cols=8192", page - 0x9040).unwrap();
    for _ in 0..100 {
        let address = [page, page + 0x1000][rng.random_range(0..2)] - 64 * rng.random_range(0..8);
        let (src, cols) = (64 * rng.random_range(0..400), rng.random_range(1..=130usize));
        let (stride, rows) = (64 * (cols.div_ceil(16) + rng.random_range(0..2)), rng.random_range(1..4));
        writeln!(text, "store dst=dram[{address}:{stride}] src=[{src}:576] rows={rows} cols={cols}").unwrap();
    }
    // Many short bursts fill the queues of pieces, as the long ones fill those of lines.
    writeln!(text, "store dst=dram[{}:128] src=[0:64] rows=300 cols=16", page - 0x20000).unwrap();
    writeln!(text, "load dst=[0] src=dram[{}] rows=1 cols=2048", page - 512).unwrap();
    writeln!(text, "store dst=dram[{}] src=[0] rows=1 cols=8192", page - 0x10040).unwrap();
    run(machine, &text, end, seed)
}

fn check_boundaries(machine: &Machine) {
    let others = Arrangement::ALL[1..].iter().copied().zip(SEEDS);
    for (arrangement, seed) in SEEDS.map(|seed| (Arrangement::default(), seed)).into_iter().chain(others) {
        let test: &mut Test<Top> = &mut crowd_boundaries(&arranged(machine, arrangement), seed);
        let Traffic { reads, writes, overtaking_reads, overtaking_writes } =
            test.pair.rtl.platform().traffic();
        let used = [true, !arrangement.use_hpc, true, true, arrangement.use_hpc];
        assert_eq!([reads, writes].map(|bursts| bursts.map(|bursts| bursts > 0)), [used; 2]);
        assert!(overtaking_reads > 0 && overtaking_writes > 0);
    }
}

fn check_merging(machine: &Machine) {
    let writes = |rows: usize, stride: usize| {
        let text = format!("store dst=dram[{WRITABLE}:{stride}] src=[0:64] rows={rows} cols=16");
        traffic(machine, &text, WRITABLE + rows * stride, STEADY).writes
    };
    // Each row is a burst of the core's, of one line. Four that touch fill a block.
    assert_eq!([4, 5].map(|rows| writes(rows, 64).iter().sum::<u64>()), [1, 2]);
    assert_eq!(writes(64, 128), [16, 16, 16, 16, 0]);
    assert_eq!(writes(64, 4096), [16, 16, 16, 16, 0]);
}

pub fn check_on(machine: &Machine) {
    check_boundaries(machine);
    check_merging(machine);
}

#[test]
fn bursts_across_pages_keep_their_order_on_ports_that_are_out_of_step() {
    check_boundaries(&eager());
}

#[test]
fn rows_that_touch_merge_and_others_spread_over_the_ports() {
    check_merging(&eager());
}

#[test]
fn with_rows_dealt_an_address_has_one_port_however_many_bursts_want_it() {
    // Every row lies in the third piece of its four.
    let text = format!(
        "load dst=[0:256] src=dram[{first}:1024] rows=200 cols=64
         store dst=dram[{first}:1024] src=[256:256] rows=199 cols=64 wait=load:0",
        first = WRITABLE + 512
    );
    let Traffic { reads, writes, .. } =
        traffic(&arranged(&eager(), Arrangement::ALL[1]), &text, WRITABLE + 0x40000, SEEDS[0]);
    // The first port has read the program.
    assert_eq!(reads, [1, 0, 200, 0, 0]);
    assert_eq!(writes.map(|bursts| bursts > 0), [false, false, true, false, false]);
}

/// The GB/s of products with 16 MiB of weights, each from its program's start to its end, so that the latencies count too.
fn weight_streams(machine: &Machine, title: &str) -> [f64; 3] {
    // The widths of SmolLM2-135M and of Qwen3-0.6B.
    [(Format::W8, 576), (Format::W8, 1024), (Format::W16, 1024)].map(|(format, inputs)| {
        let stride = format.tile_bytes(inputs);
        let tiles = (16 << 20) / stride;
        let text = format!(
            "matmul.{format}.plain dst=[0x4000] src=[0] step=[0x2000] weights=dram[{WRITABLE}:{stride}] rows=1 \
             inputs={inputs} outputs={}",
            16 * tiles
        );
        let test = &mut run::<SimulatedBoard>(machine, &text, WRITABLE + tiles * stride, STEADY);
        let cycles = test.pair.rtl.counters().unwrap().cycles;
        let gb_per_s = (tiles * stride) as f64 / cycles as f64 * machine.platform.clock_mhz as f64 / 1e3;
        println!("{title}, {format}, {inputs} inputs: {gb_per_s:.3} GB/s");
        gb_per_s
    })
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn on_kv260_a_weight_stream_gets_98_percent_of_the_boards_rate() {
    let rates = weight_streams(&Machine::preset("kv260").unwrap(), "kv260");
    assert!(rates.iter().all(|rate| (0.98..=1.002).contains(&(rate / 12.5))));
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn on_kv260_fast_a_weight_stream_with_rows_dealt_gets_17_gb_per_s_of_a_memory_that_has_them() {
    let machine = Machine::preset("kv260-fast").unwrap();
    let machine =
        machine.with_settings(&["memory.link_mb_per_s=4800", "memory.read_mb_per_s=19200"]).unwrap();
    let rates = weight_streams(&arranged(&machine, Arrangement::ALL[3]), "kv260-fast");
    assert!(rates.iter().all(|&rate| rate >= 17.0));
}
