//! The simulated cycles and the program sizes of the shapes in `tests/shapes`.

use crate::shapes::{SMALL_SHAPES, config};
use crate::shell::{Millstream, Result, json, number};
use crate::usage::print_row;

pub fn run() -> Result {
    let millstream = Millstream::build()?;
    let profile =
        |shape: &str, flags: &str| json(millstream.command("profile", config(shape)).args(flags.split(' ')));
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

    println!("\n| Command | Seconds | Peak MB |\n| --- | --- | --- |");
    for (subcommand, shape, machine) in [
        ("profile", "qwen3-0.6b", "kv260"),
        ("profile", "kimi-linear-48b", "hbm"),
        ("compile", "kimi-linear-48b", "hbm"),
    ] {
        print_row(
            &format!("`{subcommand}` of {shape} on `{machine}`"),
            millstream.command(subcommand, config(shape)).args(["--machine", machine]),
        )?;
    }
    Ok(())
}
