//! The tables of `docs/studies.md`.

use millstream_compiler::Options;
use millstream_design_space::{Profile, Programs, Work};
use millstream_image::{ProgramKind, Recurrence};
use millstream_import::Config;
use millstream_isa::{Format, Machine};
use millstream_quantize::{Precision, StateBits};
use rayon::prelude::*;

use crate::shapes::config;
use crate::shell::{Result, root};

const KIMI: &str = "kimi-linear-48b";
const WIDTHS: [u64; 6] = [64, 128, 256, 512, 1024, 2048];
const STEP: Work = Work::Decode(16);
const FAR_STEP: Work = Work::Decode(4095);
const PROMPT: Work = Work::prefill(256);

/// A shape, compiled for a preset.
struct Compiled(Programs);

impl Compiled {
    fn new(shape: &str, preset: &str, change: impl FnOnce(&mut Options)) -> Result<Self> {
        let model = Config::read(root().join(config(shape)))?.model()?;
        let mut options = Options::new(Machine::preset(preset)?, Precision::uniform(Format::W8));
        change(&mut options);
        Ok(Self(Programs::compile(&model, &options, &ProgramKind::ALL)?))
    }

    /// The settings, which spaces separate, must not change the programs.
    fn machine(&self, settings: &str) -> Result<Machine> {
        Ok(self.0.manifest.machine.with_settings(&Vec::from_iter(settings.split_whitespace()))?)
    }

    fn estimate(&self, work: Work, settings: &str) -> Result<Profile> {
        Ok(self.0.workload(work)?.on(&self.machine(settings)?).estimate()?)
    }

    fn simulate(&self, work: Work, settings: &str) -> Result<f64> {
        Ok(self.0.workload(work)?.on(&self.machine(settings)?).simulate()?.cycles as f64)
    }
}

/// `hbm`, with its multipliers and lanes in proportion.
fn width(lanes: u64) -> String {
    let (weights, outputs, special) = (2 * lanes, lanes / 16, lanes / 8);
    format!(
        "vector.lanes={lanes} vector.special_lanes={special} matrix.weights_per_cycle={weights} matrix.output_lanes={outputs}"
    )
}

fn heading(title: &str, columns: impl IntoIterator<Item = impl ToString>) {
    let columns: Vec<String> = columns.into_iter().map(|column| column.to_string()).collect();
    println!("\n| {title} | {} |\n|{}", columns.join(" | "), " --- |".repeat(1 + columns.len()));
}

fn row<T: Copy + Sync>(name: &str, columns: &[T], cell: impl Fn(T) -> Result<String> + Sync) -> Result {
    let cells: std::result::Result<Vec<_>, _> =
        columns.par_iter().map(|&column| cell(column).map_err(|error| error.to_string())).collect();
    println!("| {name} | {} |", cells?.join(" | "));
    Ok(())
}

pub fn run(number: u8) -> Result {
    [mechanisms, bandwidth, tricks, speculation][usize::from(number) - 1]()
}

fn mechanisms() -> Result {
    let (kimi, nemotron) =
        (Compiled::new(KIMI, "hbm", |_| ())?, Compiled::new("nemotron-3-nano-30b", "hbm", |_| ())?);
    let operators = [
        ("KDA", &kimi, "delta.state"),
        ("Mamba-2", &nemotron, "mamba.state"),
        ("Attention", &nemotron, "attention.core"),
        ("MoE", &kimi, "moe.experts"),
    ];
    let operator = |case: &Compiled, label: &str, lanes: u64, packing: &str| {
        let profile = case.estimate(FAR_STEP, &format!("{} vector.row_packing={packing}", width(lanes)))?;
        Result::Ok(profile.operators.into_iter().find(|share| share.name == label).ok_or("no such operator")?)
    };
    heading("Steps for a million FLOPs, at this width", WIDTHS);
    for (name, case, label) in operators {
        for (packing, words) in [("on", "packed"), ("off", "not packed")] {
            row(&format!("{name}, {words}"), &WIDTHS, |lanes| {
                let share = operator(case, label, lanes, packing)?;
                Ok(format!(
                    "{:.0}",
                    1e6 * (share.matrix_steps + share.vector_steps) as f64 / share.flops as f64
                ))
            })?;
        }
    }
    heading("KDA's share of its lanes; of the decode step", WIDTHS);
    [("on", "Packed"), ("off", "Not packed")].into_iter().try_for_each(|(packing, name)| {
        row(name, &WIDTHS, |lanes| {
            let share = operator(&kimi, "delta.state", lanes, packing)?;
            Ok(format!(
                "{:.0}%; {:.0}%",
                100.0 * share.lane_utilisation.unwrap_or(0.0),
                100.0 * share.cycle_share
            ))
        })
    })
}

fn bandwidth() -> Result {
    let kimi = Compiled::new(KIMI, "hbm", |_| ())?;
    let rate =
        |work, settings: String| Result::Ok(format!("{:.1}", kimi.estimate(work, &settings)?.tokens_per_s));
    heading("Decode, tokens/s, at this width", WIDTHS);
    for gb in [56, 224, 894] {
        let memory = format!("memory.read_mb_per_s={gb}000 memory.write_mb_per_s={gb}000");
        row(&format!("{gb} GB/s"), &WIDTHS, |lanes| rate(STEP, format!("{} {memory}", width(lanes))))?;
    }
    heading("Tokens/s at 894 GB/s, at this width", WIDTHS);
    for (name, work, blocks) in [
        ("Decode, by row", STEP, 0),
        ("Decode, whole blocks", STEP, 1),
        ("Prefill, by row", PROMPT, 0),
        ("Prefill, whole blocks", PROMPT, 1),
    ] {
        row(name, &WIDTHS, |lanes| rate(work, format!("{} memory.whole_blocks={blocks}", width(lanes))))?;
    }
    heading("Prefill, chunked over stepwise speed, at so many lanes", WIDTHS);
    for (name, shape) in
        [("KDA", KIMI), ("Gated DeltaNet", "qwen3.5-0.8b"), ("Mamba-2", "nemotron-3-nano-30b")]
    {
        let [stepwise, chunked] =
            Recurrence::ALL.map(|form| Compiled::new(shape, "hbm", |options| options.recurrence = form));
        let (stepwise, chunked) = (stepwise?, chunked?);
        row(name, &WIDTHS, |lanes| {
            let settings = format!("vector.lanes={lanes} vector.special_lanes={}", lanes / 8);
            Ok(format!(
                "{:.2}",
                stepwise.estimate(PROMPT, &settings)?.cycles as f64
                    / chunked.estimate(PROMPT, &settings)?.cycles as f64
            ))
        })?;
    }
    Ok(())
}

fn tricks() -> Result {
    const LOADED: &str = "bus.other_mb_per_s=23500";
    let qwen = Compiled::new("qwen3-0.6b", "rk3588", |_| ())?;
    let columns = [(STEP, ""), (STEP, LOADED), (PROMPT, ""), (PROMPT, LOADED)];
    heading("Speed-up", ["Decode, quiet", "Decode, loaded", "Prefill, quiet", "Prefill, loaded"]);
    for (name, without, with) in [
        ("1 MB of SRAM", "", "sram.bytes=1e6"),
        ("256 MB of SRAM, on the same port", "", "sram.bytes=256e6"),
        ("256 MB of SRAM, on its own port", "", "sram.bytes=256e6 sram.own_port=on"),
        ("A second engine", "matrix.engines=1", "matrix.engines=2"),
        ("A third engine", "matrix.engines=2", "matrix.engines=3"),
        ("Keeping weights, with tiles of 128 rows", "", "matrix.keep_weights=on"),
        (
            "Keeping weights, with tiles of 16 rows",
            "matrix.accumulator_rows=16",
            "matrix.accumulator_rows=16 matrix.keep_weights=on",
        ),
        ("K in 2 slices", "", "matrix.input_slices=2"),
        ("K in 8 slices", "", "matrix.input_slices=8"),
        ("Chaining, against a submission for each task", "host.chain_tasks=1", ""),
    ] {
        row(name, &columns, |(work, bus)| {
            let cycles =
                |settings: &str| Result::Ok(qwen.estimate(work, &format!("{settings} {bus}"))?.cycles as f64);
            Ok(format!("{:.2}", cycles(without)? / cycles(with)?))
        })?;
    }
    Ok(())
}

fn speculation() -> Result {
    let cases = [("qwen3-0.6b", "kv260"), ("qwen3.5-0.8b", "kv260"), (KIMI, "hbm")];
    heading("Simulated", cases.map(|(shape, preset)| format!("{shape} on `{preset}`")));
    let ratio = |(shape, preset), [first, second]: [(Work, &str); 2]| {
        let case = Compiled::new(shape, preset, |_| ())?;
        Result::Ok(case.simulate(first.0, first.1)? / case.simulate(second.0, second.1)?)
    };
    for (name, settings) in [
        ("Hit rate at which a round pays", ""),
        ("The same with one row of multipliers", "matrix.rows_per_cycle=1"),
    ] {
        row(name, &cases, |case| {
            Ok(format!(
                "{:.0}%",
                100.0 * (ratio(case, [(Work::Round(16), settings), (STEP, settings)])? - 1.0)
            ))
        })?;
    }
    for (name, work) in
        [("16-bit state, decode", STEP), ("16-bit state, a prompt of 32", Work::prefill_in_chunks(32, 32))]
    {
        row(name, &cases, |(shape, preset)| {
            let wide = Compiled::new(shape, preset, |_| ())?;
            if !wide.0.manifest.recurrent {
                return Ok("no state".to_owned());
            }
            let narrow =
                Compiled::new(shape, preset, |options| options.precision.state = StateBits::Sixteen)?;
            Ok(format!("{:.3}×", wide.simulate(work, "")? / narrow.simulate(work, "")?))
        })?;
    }
    for (name, work, banks) in [
        ("2 banks, decode", STEP, 2),
        ("2 banks, a prompt of 32", Work::prefill_in_chunks(32, 32), 2),
        ("4 banks, a prompt of 32", Work::prefill_in_chunks(32, 32), 4),
    ] {
        row(name, &cases, |case| {
            Ok(format!("{:.3}×", ratio(case, [(work, ""), (work, &format!("scratchpad.banks={banks}"))])?))
        })?;
    }
    Ok(())
}
