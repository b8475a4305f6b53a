//! The emulator's peak memory, against the image, the cache in use, and a fixed allowance.

use crate::bench::cases::Rows;
use crate::bench::subject::Subject;
use crate::shell::{Engines, Result, number};
use crate::usage::measure;

const ALLOWANCE_MB: f64 = 100.0;
/// More than one chunk of prefill in any tokenizer.
const PROMPT_SENTENCES: usize = 30;
const SENTENCE: &str = "The mill stood by the stream, and its wheel turned. ";

pub fn run(rows: &Rows, engines: &Engines) -> Result {
    let millstream = engines.millstream()?;
    let mut excesses = 0;
    println!("| Model | Format | Tokens | Image | Cache in use | Limit | Peak MB |\n|{}", " --- |".repeat(7));
    for &model in &rows.models {
        let subject = Subject::new(model, &millstream)?;
        for format in &rows.formats {
            let image_mb = subject.image_bytes(format)? / 1e6;
            let mut chat = subject.ours("chat", format);
            chat.args(["--raw", "--max-tokens=16", "-p", &SENTENCE.repeat(PROMPT_SENTENCES)]);
            let usage = measure(chat.args(["--threads", &engines.threads.to_string()]), None)?;
            let reply: serde_json::Value = serde_json::from_slice(&usage.stdout)?;
            let length = |field: &str| reply[field].as_array().map(Vec::len).ok_or("`chat` gave no ids");
            let tokens = length("prompt_ids")? + length("reply_ids")?;
            // The next step reads all of the cache that is in use, and reads one state and writes another.
            let ledger = &subject.counts(format, &format!("--position={tokens}"))?["ledger"];
            let cache_mb = (number(ledger, "cache")? + number(ledger, "state")?) / 1e6;
            let limit_mb = image_mb + cache_mb + ALLOWANCE_MB;
            excesses += usize::from(usage.peak_mb > limit_mb);
            println!(
                "| {} | `{}` | {tokens} | {image_mb:.0} | {cache_mb:.0} | {limit_mb:.0} | {:.0} |",
                model.title, format.name, usage.peak_mb
            );
        }
    }
    if excesses == 0 { Ok(()) } else { Err(format!("{excesses} of the peaks are over their limits").into()) }
}
