//! How fast a device runs a model, on the host's clock.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use millstream_io::Progress;
use millstream_runtime::Session;
use serde::Serialize;

use super::Options;
use crate::{Device, Error, Result};

const PROMPT_TOKENS: usize = 512;
const DECODE_STEPS: usize = 128;
/// Timed runs, after one that warms the caches. The median counts.
const RUNS: usize = 3;

/// Measured speeds. It prints as `millstream bench` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// Over a prompt of 512 tokens, or as many as the context holds.
    pub prefill_tokens_per_s: f64,
    /// Over 128 steps from an empty context.
    pub decode_tokens_per_s: f64,
    prompt_tokens: usize,
    decode_steps: usize,
    weight_bytes: u64,
    device: &'static str,
    threads: Option<usize>,
    kernels: Option<&'static str>,
}

/// Measures a model on the emulator or a board. Each figure is the median of three runs after a warm-up.
pub fn bench(model: impl AsRef<Path>, options: &Options) -> Result<Speed> {
    options.run(|| {
        let device = options.devices.kind();
        if let Device::Rtl | Device::BoardRtl = device {
            return Err(Error::refusal(
                "`bench` does not run the RTL, since it would time only the simulation; drop the `device` option, or use `verify` for the core's cycles and speed",
            ));
        }
        let mut session = options.recipe.session(model.as_ref(), PROMPT_TOKENS, &options.devices)?;
        let vocabulary = session.image().vocabulary();
        let ids = Vec::from_iter((100..).take(PROMPT_TOKENS.min(session.context())).map(|id| (id % vocabulary) as u32));
        let steps = &ids[..DECODE_STEPS.min(ids.len())];
        let mut progress = Progress::new("Measuring", 2 * (RUNS as u64 + 1));
        let is_emulated = device == Device::Emulator;
        Ok(Speed {
            prefill_tokens_per_s: rate(&mut session, &ids, ids.len(), &mut progress)?,
            decode_tokens_per_s: rate(&mut session, steps, 1, &mut progress)?,
            prompt_tokens: ids.len(),
            decode_steps: steps.len(),
            weight_bytes: session.image().manifest().weight_bytes,
            device: device.name(),
            threads: is_emulated.then(|| options.devices.threads.count()),
            kernels: is_emulated.then(|| options.devices.kernels().name()),
        })
    })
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

impl fmt::Display for Speed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "prefill {:8.1} tokens/s over {} tokens",
            self.prefill_tokens_per_s, self.prompt_tokens
        )?;
        writeln!(out, "decode  {:8.1} tokens/s over {} steps", self.decode_tokens_per_s, self.decode_steps)?;
        match self.kernels.zip(self.threads) {
            Some((kernels, threads)) => write!(out, "({kernels} kernels, {threads} threads)"),
            None => write!(out, "(the board)"),
        }
    }
}
