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
    fn choose(&mut self, _: usize, _: usize, _: usize, _: usize) -> Vec<usize> {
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
    assert!(errors.iter().all(|(error, fitted)| error.abs() < if *fitted { 0.25 } else { 0.4 }));
}

#[test]
fn other_traffic_slows_the_host_more_than_the_stream() {
    let slowdown = |shape| {
        let time = |other: u64| {
            microseconds(shape, 128, &["matrix.engines=1".to_owned(), format!("bus.other_mb_per_s={other}")])
        };
        time(23_500) / time(0)
    };
    let (fixed, streaming) = (slowdown([1, 32, 16]), slowdown([1, 3584, 3584]));
    println!(
        "Under 23.5 GB/s: the fixed cost {fixed:.2}×, against 2.23×; streaming {streaming:.2}×, against 1.26×"
    );
    assert!((fixed - 2.23).abs() < 0.05 && (1.0..1.3).contains(&streaming));
}
