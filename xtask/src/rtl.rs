//! The RTL's long runs: other machine shapes, and models at full size.

use std::path::Path;
use std::time::Instant;

use clap::ValueEnum;
use millstream_drivers::verilated::CoreOptions;
use millstream_isa::Machine;
use serde_json::Value;

use crate::shapes::write_checkpoint;
use crate::shell::{self, Millstream, Result, SMOLLM2, cargo, json, number, work_folder};

const QUESTION: &str = "What is the capital of France?";
const GENERATED_TOKENS: usize = 8;
/// Of the prompt's tokens, the last few go through the core's prefill.
const PREFILLED_TOKENS: usize = 2;
/// docs/rtl.md states these limits.
const WHOLE_ERROR: f64 = 0.02e-2;
const OPERATOR_ERROR: f64 = 0.1e-2;

#[derive(Clone, Copy, ValueEnum)]
pub enum Run {
    /// The tests that need other builds than `tiny`'s and `kv260`'s, or millions of cycles
    Shapes,
    /// Time a build of the `kv260` core
    Build,
    /// Verify eight generated tokens of SmolLM2-135M-Instruct
    Smollm2,
    /// Verify a step of a seeded random Qwen3-0.6B at position 16
    Qwen3,
    /// The same for Qwen3.5-0.8B
    #[value(name = "qwen3.5")]
    Qwen3_5,
    /// That step on `edge`, with DRAMsim3's LPDDR4X behind the core
    Dramsim3,
}

/// With none named, all are run.
pub fn run(runs: &[Run]) -> Result {
    crate::verilator::ensure()?;
    let runs = if runs.is_empty() { Run::value_variants() } else { runs };
    runs.iter().try_for_each(|run| match run {
        Run::Shapes => shell::run(cargo("test").args([
            "--workspace",
            "--test",
            "core",
            "--test",
            "rtl",
            "--",
            "--ignored",
            "--skip",
            "board::",
        ])),
        Run::Build => build(),
        Run::Smollm2 => smollm2(),
        Run::Qwen3 => step("qwen3-0.6b", 5.25e6),
        Run::Qwen3_5 => step("qwen3.5-0.8b", 7.2e6),
        Run::Dramsim3 => step_behind_dramsim3(),
    })
}

fn build() -> Result {
    let (cache, started) = (tempfile::tempdir()?, Instant::now());
    CoreOptions::new(cache.path()).build(&Machine::preset("kv260")?)?.make()?;
    println!("The kv260 core is built in {:.0} s", started.elapsed().as_secs_f64());
    Ok(())
}

fn smollm2() -> Result {
    let millstream = Millstream::build()?;
    let flags = ["-p", QUESTION, "--temperature", "0"];
    let chat = json(millstream.command("chat", SMOLLM2).args(flags))?;
    let [prompt, reply] =
        ["prompt_ids", "reply_ids"].map(|ids| chat[ids].as_array().cloned().unwrap_or_default());
    let ids = work_folder("rtl")?.join("prompt.json");
    std::fs::write(&ids, chat["prompt_ids"].to_string())?;
    let position = prompt.len().saturating_sub(PREFILLED_TOKENS);
    let flags =
        format!("--position {position} --prefill {PREFILLED_TOKENS} --tokens {GENERATED_TOKENS} --ids");
    let result = verify(&millstream, Path::new(SMOLLM2), flags.split(' ').chain(ids.to_str()))?;
    let generated = result["ids"].as_array().and_then(|ids| ids.get(prompt.len()..)).unwrap_or_default();
    if generated.len() <= GENERATED_TOKENS || !(generated.starts_with(&reply) || reply.starts_with(generated))
    {
        return Err(format!("the core generated {generated:?}, and the emulator {reply:?}").into());
    }
    println!("The core's tokens are those of the emulator's reply, {}", chat["reply"]);
    Ok(())
}

fn step(shape: &str, most_cycles: f64) -> Result {
    let (millstream, folder) = (Millstream::build()?, work_folder(&format!("full-size/{shape}"))?);
    write_checkpoint(shape, &folder)?;
    let image = folder.join("w8.image");
    json(millstream.command("compile", &folder).arg("-o").arg(&image))?;
    let result = verify(&millstream, &image, "--position 16 --prefill 0 --tokens 1".split(' '))?;
    if number(&result, "device_cycles")? > most_cycles {
        return Err(format!("a step of {shape} may take {most_cycles} cycles").into());
    }
    Ok(())
}

fn step_behind_dramsim3() -> Result {
    let folder = work_folder("full-size/qwen3.5-0.8b")?;
    write_checkpoint("qwen3.5-0.8b", &folder)?;
    crate::debian::ensure(&[("cmake", "cmake")])?;
    let mut verify = cargo("run");
    verify.args(["--release", "--features", "dramsim3", "--", "verify"]).arg(folder);
    shell::run(verify.args("--machine edge --memory lpddr4x --position 16 --prefill 0 --tokens 1".split(' ')))
}

/// Fails unless the bytes are identical, the simulator is close to the whole and to each operator that takes over
/// 5% of it.
fn verify<'a>(millstream: &Millstream, model: &Path, flags: impl Iterator<Item = &'a str>) -> Result<Value> {
    let result = json(millstream.command("verify", model).args(flags).stderr(std::io::stderr()))?;
    let error = |part: &Value| -> Result<f64> {
        Ok(number(part, "predicted_cycles")? / number(part, "device_cycles")? - 1.0)
    };
    let (cycles, whole, mut worst) = (number(&result, "device_cycles")?, error(&result)?, 0f64);
    for operator in result["operators"].as_array().ok_or("`verify` lists no operators")? {
        if number(operator, "device_cycles")? > 0.05 * cycles {
            worst = worst.max(error(operator)?.abs());
        }
    }
    println!(
        "{}: identical in {cycles} cycles, at {:.0} cycles/s. The simulator predicts {}: {:+.4}%, and within {:.4}% \
         for each large operator",
        model.display(),
        number(&result, "cycles_per_s")?,
        result["predicted_cycles"],
        100.0 * whole,
        100.0 * worst,
    );
    if whole.abs() > WHOLE_ERROR || worst > OPERATOR_ERROR {
        Err("the simulator is too far from the core".into())
    } else {
        Ok(result)
    }
}
