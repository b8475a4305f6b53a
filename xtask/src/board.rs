//! The board top's long runs, on `kv260`.

use clap::ValueEnum;

use crate::shell::{self, Millstream, Result, SMOLLM2, cargo, number};

const FAMILIES_FLAGS: &str = "--position 20 --prefill 3 --tokens 1";

#[derive(Clone, Copy, ValueEnum)]
pub enum Run {
    /// Measure a weight stream, with a board's latency and bandwidth, and with rows dealt over ports at 300 MHz
    Rate,
    /// Random programs, transfers and failures, under unrelated clocks and stalls
    Stress,
    /// Verify prefill and decode of the eight tiny models, in the same way
    Tiny,
    /// Verify a step of SmolLM2-135M-Instruct in the same way, and then with a board's timing
    Smollm2,
}

/// With none named, all are run.
pub fn run(runs: &[Run]) -> Result {
    crate::verilator::ensure()?;
    let runs = if runs.is_empty() { Run::value_variants() } else { runs };
    runs.iter().try_for_each(|run| match run {
        Run::Rate => {
            test(&["--lib", "--", "board::ports"])?;
            test(&["--test", "core", "--", "--ignored", "a_weight_stream"])
        }
        Run::Stress => test(&["--test", "core", "--", "--ignored", "board::on_kv260"]),
        Run::Tiny => {
            let millstream = Millstream::build()?;
            shell::FAMILIES.iter().enumerate().try_for_each(|(seed, family)| {
                verify(
                    &millstream,
                    &format!("tests/models/{family}"),
                    &format!("{FAMILIES_FLAGS} --stalls {seed}"),
                )
            })
        }
        Run::Smollm2 => {
            let (millstream, step) = (Millstream::build()?, "--position 16 --prefill 0 --tokens 1");
            verify(&millstream, SMOLLM2, &format!("{step} --stalls 3"))?;
            verify(&millstream, SMOLLM2, step)
        }
    })
}

fn test(arguments: &[&str]) -> Result {
    shell::run(cargo("test").arg("--workspace").args(arguments).arg("--nocapture"))
}

/// `verify` itself fails on a difference.
fn verify(millstream: &Millstream, model: &str, flags: &str) -> Result {
    let mut verify = millstream.command("verify", model);
    let result =
        shell::json(verify.args(["--device", "board-rtl"]).args(flags.split(' ')).stderr(std::io::stderr()))?;
    let (cycles, predicted) = (number(&result, "device_cycles")?, number(&result, "predicted_cycles")?);
    println!(
        "{model} {flags}: identical in {cycles} cycles, which is {:+.2}% on the simulator's, at {:.0} cycles/s",
        100.0 * (cycles / predicted - 1.0),
        number(&result, "cycles_per_s")?
    );
    Ok(())
}
