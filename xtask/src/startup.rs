//! What compiling a real model and starting a chat take.

use crate::shell::{Millstream, Result, SMOLLM2, json, number, work_folder};
use crate::usage::print_row;

pub fn run() -> Result {
    let (millstream, folder) = (Millstream::build()?, work_folder("startup")?);
    let chat = |tokens: &str| {
        let mut chat = millstream.command("chat", SMOLLM2);
        chat.args(["-p", "Tell me a long story.", "--max-tokens", tokens]).env("MILLSTREAM_CACHE", &folder);
        chat
    };
    // Downloads the model and fills the cache.
    json(&mut chat("1"))?;
    println!("| Command | Seconds | Peak MB |\n| --- | --- | --- |");
    let image = folder.join("smollm2.image");
    for precision in ["w4", "w8"] {
        let mut compile = millstream.command("compile", SMOLLM2);
        print_row(
            &format!("`compile -o` at `{precision}`"),
            compile.args(["--precision", precision, "-o"]).arg(&image),
        )?;
    }
    print_row("`chat --max-tokens 1`, image cached", &mut chat("1"))?;
    print_row("`chat --max-tokens 200`", &mut chat("200"))?;
    let weight_bytes = number(&json(&mut millstream.command("compile", &image))?, "weight_bytes")?;
    println!(
        "\nThe `w8` image has {:.0} MB, of which {:.0} are matrices.",
        image.metadata()?.len() as f64 / 1e6,
        weight_bytes / 1e6
    );
    Ok(())
}
