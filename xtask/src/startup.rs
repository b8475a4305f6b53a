//! The time and the peak memory of whole commands.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::shell::{Millstream, Result, SMOLLM2, json, number, work_folder};

/// Runs a command, and prints a row of a table with its seconds and its peak resident megabytes.
pub fn measure(what: &str, command: &mut Command) -> Result {
    let started = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, both pointers are to live values, and nothing else reaps the child.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage), usage)
    };
    if reaped < 0 || status != 0 {
        return Err(format!("{command:?} failed").into());
    }
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    println!(
        "| {what} | {:.2} | {:.0} |",
        started.elapsed().as_secs_f64(),
        usage.ru_maxrss as f64 * unit / 1e6
    );
    Ok(())
}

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
        measure(
            &format!("`compile -o` at `{precision}`"),
            compile.args(["--precision", precision, "-o"]).arg(&image),
        )?;
    }
    measure("`chat --max-tokens 1`, image cached", &mut chat("1"))?;
    measure("`chat --max-tokens 200`", &mut chat("200"))?;
    let weight_bytes = number(&json(&mut millstream.command("compile", &image))?, "weight_bytes")?;
    println!(
        "\nThe `w8` image has {:.0} MB, of which {:.0} are matrices.",
        image.metadata()?.len() as f64 / 1e6,
        weight_bytes / 1e6
    );
    Ok(())
}
