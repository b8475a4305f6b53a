//! What compiling a real model and starting a chat take.

use crate::bench::cases::{LARGE_MODEL, W4, W8};
use crate::bench::subject::Subject;
use crate::llama_cpp::{InstructionSet, LlamaCpp};
use crate::shell::{
    Engines, Millstream, Result, SMOLLM2, SMOLLM2_LARGE, json, median_and_range, number, work_folder,
};
use crate::usage::{measure, print_row, seconds_to_output};

const QUESTION: &str = "Why is the sky blue?";
const ROUNDS: usize = 5;

pub fn run(engines: &Engines) -> Result {
    let millstream = engines.millstream()?;
    let large = Subject::new(LARGE_MODEL, &millstream)?;
    whole_commands(&millstream, engines.threads)?;
    first_token(&large, engines.threads)
}

fn whole_commands(millstream: &Millstream, threads: u16) -> Result {
    let empty = tempfile::tempdir_in(work_folder("startup")?)?;
    let command = |subcommand: &str, model: &str| {
        let mut command = millstream.command(subcommand, model);
        command.args(["--threads", &threads.to_string()]).env("MILLSTREAM_CACHE", empty.path().join("cache"));
        command
    };
    let mut small_chat = command("chat", SMOLLM2);
    small_chat.args(["-p", QUESTION, "--max-tokens=1"]);
    // Downloads the model and fills the cache.
    json(&mut small_chat)?;
    println!("| Command | Seconds | Peak MB |\n| --- | --- | --- |");
    for precision in ["w4", "w8"] {
        print_row(
            &format!("135M: `compile -o` at `{precision}`"),
            command("compile", SMOLLM2)
                .args(["--precision", precision, "-o"])
                .arg(empty.path().join("image")),
        )?;
    }
    print_row("135M: `chat --max-tokens 1`, image cached", &mut small_chat)?;
    for when in ["for the first time", "again"] {
        let usage = measure(command("chat", SMOLLM2_LARGE).args(["-p", QUESTION]), None)?;
        let reply: serde_json::Value = serde_json::from_slice(&usage.stdout)?;
        let tokens = reply["reply_ids"].as_array().ok_or("`chat` gave no ids")?.len();
        println!(
            "| 1.7B: `chat -p \"{QUESTION}\"` {when}, with a reply of {tokens} tokens | {:.1} | {:.0} |",
            usage.seconds, usage.peak_mb
        );
    }
    Ok(())
}

/// From the start of our command to its first word, against the time that llama.cpp takes to load its file and run the same ids.
fn first_token(subject: &Subject, threads: u16) -> Result {
    let llama = LlamaCpp::build(InstructionSet::Native)?;
    subject.make_ggufs(&[W8, W4], &llama, threads)?;
    println!(
        "\n| Seconds to the 1.7B's first token | Ours | llama.cpp's | Ours ÷ llama.cpp's |\n| --- | --- | --- | --- |"
    );
    for format in [W8, W4] {
        let flags = ["-p", QUESTION, "--max-tokens=1", "--threads", &threads.to_string()];
        // Each runs once first, which compiles the image and brings both files into memory.
        let ids = json(subject.ours("chat", &format).args(flags))?["prompt_ids"].to_string();
        let mut peer = llama.running("first-token", &subject.gguf(&format), threads, true)?;
        json(peer.args(["--ids", &ids]))?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(seconds_to_output(subject.ours_in_text("chat", &format).args(flags))?);
            theirs.push(number(&json(&mut peer)?, "seconds")?);
        }
        let ratios = Vec::from_iter(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs));
        let columns = [ours, theirs, ratios].map(|values| median_and_range(values, 2));
        println!("| `{}`, {} | {} |", format.name, format.peer(&subject.model), columns.join(" | "));
    }
    Ok(())
}
