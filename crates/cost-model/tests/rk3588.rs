//! The `rk3588` preset against the times that oRKLLM's ork-driver reports for single products.

use millstream_cost_model::{FastMemory, Router, Run, simulate};
use millstream_isa::assembly::assemble;
use millstream_isa::{DramLayout, Entry, Format, Machine};

/// Rows, inputs and outputs; the row tile; cores; microseconds; whether the preset is fitted to it.
const REPORTED: [([u64; 3], u64, u64, f64, bool); 10] = [
    ([1, 2048, 128], 128, 1, 80.0, true),
    ([16, 2048, 128], 128, 1, 80.0, false),
    ([36, 2048, 128], 128, 1, 93.0, false),
    ([512, 2048, 2048], 31, 1, 11_700.0, true),
    ([512, 2048, 2048], 31, 3, 4550.0, false),
    ([512, 2048, 2048], 128, 1, 5100.0, true),
    ([512, 2048, 2048], 128, 3, 2800.0, false),
    ([256, 3584, 3584], 15, 1, 25_700.0, true),
    ([256, 3584, 3584], 15, 2, 12_000.0, false),
    ([256, 3584, 3584], 15, 3, 9400.0, false),
];
const WEIGHTS: u64 = 1 << 16;
const DATA: u64 = 1 << 26;

struct NoRoutes;

impl Router for NoRoutes {
    fn choose(&mut self, _: usize, _: usize, _: usize) -> Vec<usize> {
        Vec::new()
    }
}

/// For each row tile: its activations in, its product, and its results out.
fn microseconds([rows, inputs, outputs]: [u64; 3], tile: u64, settings: &[String]) -> f64 {
    let machine = Machine::preset("rk3588")
        .unwrap()
        .with_settings(&[format!("matrix.accumulator_rows={tile}")])
        .unwrap();
    let machine = machine.with_settings(settings).unwrap();
    let (codes, sums, stride) = (2 * inputs, 4 * outputs, Format::W8.tile_bytes(inputs as usize));
    let step = |first: u64| {
        let (count, src, dst) =
            (tile.min(rows - first), 4096 + first * codes, 4096 + rows * codes + first * sums);
        format!(
            "load dst=[{src}:{codes}] src=dram[{}:{codes}] rows={count} cols={}
             matmul.w8.plain dst=[{dst}:{sums}] src=[{src}:{codes}] step=[0:4] weights=dram[{WEIGHTS}:{stride}] rows={count} inputs={inputs} outputs={outputs} wait=load:0
             store dst=dram[{}:{sums}] src=[{dst}:{sums}] rows={count} cols={outputs} wait=matrix:0\n",
            DATA + src,
            inputs / 2,
            DATA + dst
        )
    };
    let program = assemble(&String::from_iter((0..rows).step_by(tile as usize).map(step))).unwrap();
    let run = Run {
        machine: &machine,
        program: &program,
        entry: Entry { address: 0, instructions: program.len() as u32 },
        dram: DramLayout { read_only_bytes: DATA, total_bytes: 2 * DATA },
        arguments: Default::default(),
        router: &mut NoRoutes,
        trace: None,
        progress: &mut |_| (),
    };
    simulate(run, &mut FastMemory::new(&machine)).unwrap().total().cycles as f64
        / machine.platform.clock_mhz as f64
}

#[test]
fn the_reported_products() {
    let errors = REPORTED.map(|(shape, tile, cores, reported, fitted)| {
        let error = microseconds(shape, tile, &[format!("matrix.engines={cores}")]) / reported - 1.0;
        println!(
            "{shape:?}, tile {tile}, {cores} cores: {reported} µs, {:+.0}%{}",
            100.0 * error,
            if fitted { ", fitted" } else { "" }
        );
        (error, fitted)
    });
    assert!(errors.iter().all(|(error, fitted)| error.abs() < if *fitted { 0.235 } else { 0.345 }));
}

/// The slowdown of a product on one engine under other traffic.
fn slowdown(shape: [u64; 3], other_mb_per_s: u64, settings: &[&str]) -> f64 {
    let time = |other: u64| {
        let settings = settings.iter().chain(&["matrix.engines=1"]).map(|&setting| setting.to_owned());
        microseconds(shape, 128, &Vec::from_iter(settings.chain([format!("bus.other_mb_per_s={other}")])))
    };
    time(other_mb_per_s) / time(0)
}

/// The preset's `host.contention_percent` comes from the one report of this, so that report cannot check it.
#[test]
fn the_hosts_cost_grows_with_the_share_of_the_bus_that_others_take() {
    let nearly_empty = [1, 32, 16];
    // Half of a bus of 32 GB/s, which would triple the cost if it were full.
    assert!((slowdown(nearly_empty, 16_000, &["host.contention_percent=200"]) - 2.0).abs() < 0.02);
    assert!(slowdown(nearly_empty, 16_000, &["host.contention_percent=0"]) < 1.001);
}

#[test]
fn a_stream_slows_once_others_leave_it_less_than_its_link_carries() {
    let streaming = |other| slowdown([1, 3584, 3584], other, &["host.submission_ns=0"]);
    // An engine's link carries 8.6 GB/s: 16 are left of the bus, and then half of 8.6.
    assert!(streaming(16_000) < 1.001);
    assert!((streaming(27_700) - 2.0).abs() < 0.02, "{}", streaming(27_700));
}

/// The preset does not reproduce this report, and `docs/system.md` says so.
#[test]
fn streaming_under_load_slows_by_as_little_as_is_stated() {
    let modelled = slowdown([1, 3584, 3584], 23_500, &[]);
    println!("Streaming under 23.5 GB/s: {modelled:.2}×, against a reported 1.26×");
    assert!((modelled - 1.05).abs() < 0.005);
}
