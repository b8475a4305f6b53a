//! The emulator beside llama.cpp, taking turns so that both meet the same noise.

use crate::llama_cpp;
use crate::shell::{Millstream, Result, SMOLLM2, command, json, median, number, work_folder};

const PAIRS: [(&str, &str); 2] = [("w8", "Q8_0"), ("w4", "Q4_0")];
const PHASES: [&str; 2] = ["prefill", "decode"];

pub fn run(threads: usize, rounds: u8) -> Result {
    let (millstream, folder, threads) = (Millstream::build()?, work_folder("bench")?, threads.to_string());
    let (python, gguf) = (llama_cpp::python()?, llama_cpp::smollm2()?);
    println!(
        "| Ours | Theirs | Phase | Our tokens/s | Their tokens/s | Ratio | Range of the ratio |\n| --- | --- | --- | --- | --- | --- | --- |"
    );
    for (precision, kind) in PAIRS {
        let mut results = Vec::new();
        for round in 1..=rounds {
            eprintln!("{precision} and {kind}, round {round} of {rounds}");
            let ours = json(
                millstream
                    .command("bench", SMOLLM2)
                    .args(["--precision", precision, "--threads", &threads])
                    .env("MILLSTREAM_CACHE", &folder),
            )?;
            results.push((
                ours,
                json(command(&python).arg("xtask/python/bench_llama.py").arg(&gguf).args([kind, &threads]))?,
            ));
        }
        for phase in PHASES {
            let field = format!("{phase}_tokens_per_s");
            let rates =
                results.iter().map(|(ours, theirs)| Ok((number(ours, &field)?, number(theirs, &field)?)));
            let (ours, theirs): (Vec<f64>, Vec<f64>) = rates.collect::<Result<_>>()?;
            let ratios: Vec<f64> = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
            let (least, most) = ratios
                .iter()
                .fold((f64::MAX, f64::MIN), |(least, most), &ratio| (least.min(ratio), most.max(ratio)));
            println!(
                "| `{precision}` | {kind} | {phase} | {:.0} | {:.0} | {:.2} | {least:.2} to {most:.2} |",
                median(ours),
                median(theirs),
                median(ratios)
            );
        }
    }
    Ok(())
}
