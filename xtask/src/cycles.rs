//! The simulated cycles and the program sizes of the shapes in `tests/shapes`.

use crate::shapes::{FAMILY_SHAPES, SMALL_SHAPES, config};
use crate::shell::{Millstream, Result, json, number};
use crate::usage::print_row;

/// `hbm` with room for the largest shape.
const ROOMY: &str = "--machine hbm --set memory.bytes=4Ti --set sequencer.address_bits=42";

pub fn run() -> Result {
    let millstream = Millstream::build()?;
    let profile = |shape: &str, flags: &str| {
        json(
            millstream
                .command("profile", config(shape))
                .args(["--changes=0", "--engine=cycle"])
                .args(flags.split(' ')),
        )
    };
    println!(
        "| Shape | `w8`, position 16 | `w8`, position 250 | `w4`, position 16 | `w8`, `--prefill 20` ÷ 20 | Floor ÷ cycles at 4,096 |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for shape in SMALL_SHAPES {
        print!("| {shape} |");
        for flags in ["--position 16", "--position 250", "--position 16 --precision w4", "--prefill 20"] {
            let result = profile(shape, flags)?;
            print!(" {:.2} |", number(&result, "cycles")? / number(&result, "tokens")? / 1e6);
        }
        let far = profile(shape, "--position 4096")?;
        println!(" {:.3} |", number(&far, "floor_cycles")? / number(&far, "cycles")?);
    }
    println!(
        "\nAn MTP round of qwen3.5-0.8b costs {:.3} plain steps.",
        number(&profile("qwen3.5-0.8b", "--speculate")?, "plain_steps")?
    );

    println!(
        "\n| Shape on `hbm` | Static instructions | Executed | Million cycles | Floor ÷ cycles |\n| --- | --- | --- | --- | --- |"
    );
    for shape in ["kimi-linear-48b", "kda-93-layers"] {
        let stored = number(
            &json(millstream.command("compile", config(shape)).args(["--machine", "hbm"]))?,
            "instructions",
        )?;
        let step = profile(shape, "--machine hbm")?;
        let (executed, cycles) = (number(&step, "executed_instructions")?, number(&step, "cycles")?);
        println!(
            "| {shape} | {stored} | {executed} | {:.2} | {:.3} |",
            cycles / 1e6,
            number(&step, "floor_cycles")? / cycles
        );
    }

    println!("\n| Shape on a roomy `hbm` | Million cycles | Floor ÷ cycles |\n| --- | --- | --- |");
    for shape in FAMILY_SHAPES {
        let step = profile(shape, ROOMY)?;
        let cycles = number(&step, "cycles")?;
        println!("| {shape} | {:.2} | {:.3} |", cycles / 1e6, number(&step, "floor_cycles")? / cycles);
    }

    println!("\n| Command | Seconds | Peak MB |\n| --- | --- | --- |");
    for (subcommand, shape, flags) in [
        ("profile", "qwen3-0.6b", "--machine kv260"),
        ("profile", "kimi-linear-48b", "--machine hbm"),
        ("profile", "nemotron-3-super-120b", "--machine hbm"),
        ("compile", "kimi-linear-48b", "--machine hbm"),
        ("profile", "kimi-k3", ROOMY),
        ("compile", "kimi-k3", ROOMY),
    ] {
        print_row(
            &format!("`{subcommand} {shape} {flags}`"),
            millstream.command(subcommand, config(shape)).args(flags.split(' ')),
        )?;
    }
    Ok(())
}
