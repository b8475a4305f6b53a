//! The emulator on published shapes, at full size and without any download.

use std::path::Path;

use crate::shapes::{SMALL_SHAPES, write_checkpoint};
use crate::shell::{Millstream, Result, json, median, number, work_folder};

const GENERATED_TOKENS: usize = 32;
const ROUNDS: usize = 7;

fn generate(millstream: &Millstream, image: &Path, flags: &[&str]) -> Result<serde_json::Value> {
    let prompt = ["--raw", "-p", "It was a dark night", "--max-tokens", &GENERATED_TOKENS.to_string()];
    json(millstream.command("chat", image).args(prompt).args(flags))
}

pub fn run() -> Result {
    let millstream = Millstream::build()?;
    let mut images = Vec::new();
    for shape in SMALL_SHAPES {
        eprintln!("Writing, compiling and running {shape}");
        let folder = work_folder(&format!("full-size/{shape}"))?;
        let image = folder.join("w8.image");
        write_checkpoint(shape, &folder)?;
        json(millstream.command("compile", &folder).arg("-o").arg(&image))?;
        let reply = |flags| generate(&millstream, &image, flags).map(|reply| reply["reply_ids"].clone());
        let ids = reply(&[])?;
        if ids.as_array().map(Vec::len) != Some(GENERATED_TOKENS) || reply(&["--speculate"])? != ids {
            return Err(format!("{shape} gave {ids}, which is too short or differs with speculation").into());
        }
        images.push((shape, image));
    }
    println!("| Shape | Decode tokens/s | GB/s of weights | Against Qwen3 |\n| --- | --- | --- | --- |");
    // The shapes take turns, so that all meet the same noise.
    let mut rates = vec![Vec::new(); images.len()];
    for _ in 0..ROUNDS {
        for ((_, image), rates) in images.iter().zip(&mut rates) {
            rates.push(number(&generate(&millstream, image, &[])?, "decode_tokens_per_s")?);
        }
    }
    let mut first = None;
    for ((shape, image), rates) in images.iter().zip(rates) {
        let decode = median(rates);
        let rate = decode * number(&json(&mut millstream.command("compile", image))?, "weight_bytes")? / 1e9;
        println!("| {shape} | {decode:.1} | {rate:.1} | {:.2} |", rate / *first.get_or_insert(rate));
    }
    Ok(())
}
