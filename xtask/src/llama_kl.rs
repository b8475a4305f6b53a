//! What llama.cpp's formats lose, by its own tools, on windows like those of `eval --from-start`.

use std::path::Path;
use std::process::Command;

use millstream_import::hub::{self, Want};

use crate::shell::{self, Result, SMOLLM2, command, work_folder};
use crate::{conda, llama_cpp};

/// This build multiplies in floats, through BLAS, so it adds no error from rounded activations.
const PACKAGE: &str = "llama.cpp=9222=cpu*";
const CALIBRATION_WINDOWS: usize = 16;
const SCORED_WINDOWS: usize = 32;
/// Each row's name, and the flags and the type that `llama-quantize` takes for it.
const FORMATS: [(&str, &[&str], &str); 4] = [
    ("Q8_0", &[], "Q8_0"),
    ("Q5_K_M", &[], "Q5_K_M"),
    ("IQ4_NL", &[], "IQ4_NL"),
    ("IQ4_NL throughout", &["--pure"], "IQ4_NL"),
];

/// All that a tool prints, since each puts results on both streams.
fn log(tool: &mut Command) -> Result<String> {
    let output = shell::output(tool)?;
    Ok(String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned())
}

/// The number after the last `label`.
fn after(log: &str, label: &str) -> Result<f64> {
    let word = log.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word
        .and_then(|word| word.parse().ok())
        .ok_or_else(|| format!("no number follows `{label}` in:\n{log}"))?)
}

/// llama.cpp makes do with fewer windows than it was asked for, which would be another measurement.
fn read_windows(tool: &mut Command, text: &Path, windows: usize) -> Result {
    let path = std::path::absolute(text)?;
    let log = log(tool.args(["-c", "512", "--chunks", &windows.to_string(), "-f"]).arg(path))?;
    match log.contains(&format!(" over {windows} chunks")) {
        true => Ok(()),
        false => Err(format!(
            "{} has fewer than {windows} windows of 512 tokens; give a longer text",
            text.display()
        )
        .into()),
    }
}

pub fn run(calibration: &Path, text: &Path) -> Result {
    let folder = work_folder("llama-kl")?;
    let (tools, scratch) = (conda::ensure(&folder, &[PACKAGE])?, tempfile::tempdir_in(&folder)?);
    let [exact, importance, logits, quantized] =
        ["f32.gguf", "importance.gguf", "logits", "quantized.gguf"].map(|name| scratch.path().join(name));
    llama_cpp::convert(&hub::fetch(SMOLLM2, Want::Checkpoint)?, &exact, "f32")?;
    let perplexity = |model: &Path| {
        let mut tool = command(tools.join("llama-perplexity"));
        tool.arg("-m").arg(model).arg("--kl-divergence-base").arg(&logits);
        tool
    };
    eprintln!("Calibrating");
    let mut imatrix = command(tools.join("llama-imatrix"));
    read_windows(imatrix.arg("-m").arg(&exact).arg("-o").arg(&importance), calibration, CALIBRATION_WINDOWS)?;
    eprintln!("Scoring the f32 model");
    read_windows(&mut perplexity(&exact), text, SCORED_WINDOWS)?;
    println!("| Format | Bits per weight | Mean KL | Top-1 agreement |\n| --- | --- | --- | --- |");
    for (name, flags, kind) in FORMATS {
        let mut quantize = command(tools.join("llama-quantize"));
        let sizes = log(quantize
            .arg("--imatrix")
            .arg(&importance)
            .args(flags)
            .arg(&exact)
            .arg(&quantized)
            .arg(kind))?;
        let scores = log(perplexity(&quantized).arg("--kl-divergence"))?;
        println!(
            "| {name} | {:.2} | {:.4} | {:.1}% |",
            after(&sizes, "MiB (")?,
            after(&scores, "Mean    KLD:")?,
            after(&scores, "Same top p:")?
        );
    }
    Ok(())
}
