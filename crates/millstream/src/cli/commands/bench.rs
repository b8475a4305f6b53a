//! `millstream bench`

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use millstream_io::Progress;
use millstream_runtime::Session;
use serde_json::json;

use crate::cli::flags::RunFlags;
use crate::cli::ids;
use crate::cli::output::Output;
use crate::{Device as DeviceKind, Error, Result};

const PROMPT_TOKENS: usize = 512;
const DECODE_STEPS: usize = 128;
/// Timed runs, after one that warms the caches. The median counts.
const RUNS: usize = 3;

#[derive(Args)]
pub struct Bench {
    /// A hub name, a checkpoint's folder or an image
    model: PathBuf,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

impl Bench {
    pub fn run(&self) -> Result {
        self.run.device.devices().no_bare_rtl("bench")?;
        let kind = self.run.device.devices().kind();
        if kind == DeviceKind::BoardRtl {
            return Err(Error::refusal(
                "`bench` would time only the simulation; use `profile` or `verify` for the board top's cycles".to_owned(),
            ));
        }
        let mut session = self.run.session(&self.model, PROMPT_TOKENS)?;
        // A model with a short context is measured on what fits.
        let ids = ids::counted(session.image(), PROMPT_TOKENS.min(session.context()));
        let steps = &ids[..DECODE_STEPS.min(ids.len())];
        let mut progress = Progress::new("Measuring", 2 * (RUNS as u64 + 1));
        let prefill = rate(&mut session, &ids, ids.len(), &mut progress)?;
        let decode = rate(&mut session, steps, 1, &mut progress)?;
        drop(progress);

        let (threads, kernels) =
            (self.run.device.devices().threads.count(), self.run.device.devices().kernels().name());
        let on_board = kind.is_board();
        let means =
            if on_board { "the board".to_owned() } else { format!("{kernels} kernels, {threads} threads") };
        let json = json!({
            "prefill_tokens_per_s": prefill,
            "decode_tokens_per_s": decode,
            "prompt_tokens": ids.len(),
            "decode_steps": steps.len(),
            "weight_bytes": session.image().manifest().weight_bytes,
            "device": kind.name(),
            "threads": (!on_board).then_some(threads),
            "kernels": (!on_board).then_some(kernels),
        });
        let text = format!(
            "prefill {prefill:8.1} tokens/s over {} tokens\ndecode  {decode:8.1} tokens/s over {} steps\n({means})",
            ids.len(),
            steps.len(),
        );
        self.output.report(&json, text)
    }
}

/// Tokens a second from an empty context, with the logits read after each `batch` of them.
fn rate(session: &mut Session, ids: &[u32], batch: usize, progress: &mut Progress) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..=RUNS {
        session.reset();
        let started = Instant::now();
        for batch in ids.chunks(batch) {
            session.feed(batch)?;
            session.logits(0)?;
        }
        seconds.push(started.elapsed().as_secs_f64());
        progress.advance(1);
    }
    seconds[1..].sort_by(f64::total_cmp);
    Ok(ids.len() as f64 / seconds[1 + RUNS / 2])
}
