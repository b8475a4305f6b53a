//! How fast a device runs a model, on the host's clock.

use std::collections::BTreeSet;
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
const FIRST_ID: usize = 100;
/// Enough to load a program and to wake the threads.
const WARM_UP_TOKENS: usize = 32;
const WARM_UP_STEPS: usize = 2;
const SMALLEST_PAGE_BYTES: usize = 4096;

/// The work that [`bench()`] times.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bench {
    position: usize,
    prefill: Option<usize>,
    tokens: Option<usize>,
    runs: usize,
}

impl Default for Bench {
    fn default() -> Self {
        Self { position: 0, prefill: None, tokens: None, runs: 3 }
    }
}

impl Bench {
    /// A prompt of 512 tokens and 128 decode steps, or as many as the context holds. Each starts from an empty
    /// context, and runs three times.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where both start. The earlier tokens are not run: their keys and values are zeros in resident memory.
    pub fn position(self, position: usize) -> Self {
        Self { position, ..self }
    }

    /// Tokens in the prompt; 0 leaves prefill out.
    pub fn prefill(self, tokens: usize) -> Self {
        Self { prefill: Some(tokens), ..self }
    }

    /// Decode steps; 0 leaves decode out.
    pub fn tokens(self, steps: usize) -> Self {
        Self { tokens: Some(steps), ..self }
    }

    /// Timed runs, of which the median counts.
    pub fn runs(self, runs: usize) -> Self {
        Self { runs, ..self }
    }

    fn check(&self) -> Result {
        if self.runs == 0 {
            return Err(Error::refusal("the `runs` option must be at least 1"));
        }
        if self.prefill == Some(0) && self.tokens == Some(0) {
            return Err(Error::refusal(
                "there is nothing to time; raise the `prefill` option or the `tokens` option",
            ));
        }
        Ok(())
    }

    /// The positions that the work reaches, if the context has room for the defaults.
    fn positions(&self) -> usize {
        let longest = self.prefill.unwrap_or(PROMPT_TOKENS).max(self.tokens.unwrap_or(DECODE_STEPS));
        self.position.saturating_add(longest)
    }

    /// Counted ids for a phase. Only a default length gives way to the context.
    fn ids(&self, session: &Session, asked: Option<usize>, default: usize) -> Result<Vec<u32>> {
        let room = session.context().saturating_sub(self.position);
        let count = asked.unwrap_or(default.min(room).max(1));
        session.check_room(self.position.saturating_add(count))?;
        let vocabulary = session.image().vocabulary();
        Ok((FIRST_ID..).take(count).map(|id| (id % vocabulary) as u32).collect())
    }
}

/// Measured speeds. It prints as `millstream bench` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// Over the prompt, unless it was left out.
    pub prefill_tokens_per_s: Option<f64>,
    /// Over the decode steps, unless they were left out.
    pub decode_tokens_per_s: Option<f64>,
    position: usize,
    prompt_tokens: usize,
    decode_steps: usize,
    /// The share of a layer's experts that the decode steps chose, in the layer where it is least.
    experts_reached: Option<f64>,
    weight_bytes: u64,
    image_bytes: usize,
    device: &'static str,
    threads: Option<usize>,
    kernels: Option<&'static str>,
}

/// Measures a model on the emulator or a board. Each figure is the median of its runs, after a short warm-up.
pub fn bench(model: impl AsRef<Path>, request: &Bench, options: &Options) -> Result<Speed> {
    options.run(|| {
        request.check()?;
        let device = options.devices.kind();
        if let Device::Rtl | Device::BoardRtl = device {
            return Err(Error::refusal(
                "`bench` does not run the RTL, since it would time only the simulation; drop the `device` option, or use `verify` for the core's cycles and speed",
            ));
        }
        let mut session = options.recipe.session(model.as_ref(), request.positions(), &options.devices)?;
        let prompt = request.ids(&session, request.prefill, PROMPT_TOKENS)?;
        let steps = request.ids(&session, request.tokens, DECODE_STEPS)?;
        let image = session.image().clone();
        let is_emulated = device == Device::Emulator;
        if is_emulated {
            // A short warm-up does not reach every expert, and the first use of a mapped page is slow.
            std::hint::black_box(image.bytes().iter().step_by(SMALLEST_PAGE_BYTES).copied().max());
        }
        let phases = [&prompt, &steps].iter().filter(|ids| !ids.is_empty()).count();
        let progress = Progress::new("Measuring", (phases as u64).saturating_mul(request.runs as u64));
        let mut timer = Timer { session: &mut session, request, progress };
        Ok(Speed {
            prefill_tokens_per_s: timer.rate(&prompt, prompt.len(), WARM_UP_TOKENS)?,
            decode_tokens_per_s: timer.rate(&steps, 1, WARM_UP_STEPS)?,
            position: request.position,
            prompt_tokens: prompt.len(),
            decode_steps: steps.len(),
            experts_reached: timer.experts_reached(&steps)?,
            weight_bytes: image.manifest().weight_bytes,
            image_bytes: image.bytes().len(),
            device: device.name(),
            threads: is_emulated.then(|| options.devices.threads.count()),
            kernels: is_emulated.then(|| options.devices.kernels().name()),
        })
    })
}

struct Timer<'a> {
    session: &'a mut Session,
    request: &'a Bench,
    progress: Progress,
}

impl Timer<'_> {
    /// Tokens a second, with the logits read after each `batch` of them.
    fn rate(&mut self, ids: &[u32], batch: usize, warm_up: usize) -> Result<Option<f64>> {
        if ids.is_empty() {
            return Ok(None);
        }
        self.seconds(&ids[..warm_up.min(ids.len())], batch)?;
        let mut seconds = Vec::new();
        for _ in 0..self.request.runs {
            seconds.push(self.seconds(ids, batch)?);
            self.progress.advance(1);
        }
        seconds.sort_by(f64::total_cmp);
        let median = f64::midpoint(seconds[(seconds.len() - 1) / 2], seconds[seconds.len() / 2]);
        Ok(Some(ids.len() as f64 / median))
    }

    fn seconds(&mut self, ids: &[u32], batch: usize) -> Result<f64> {
        self.session.skip_to(self.request.position)?;
        let started = Instant::now();
        for batch in ids.chunks(batch) {
            self.session.feed(batch)?;
            self.session.logits(0)?;
        }
        Ok(started.elapsed().as_secs_f64())
    }

    /// Runs the steps again, untimed. Few experts would stay in the host's caches, and flatter the rate.
    fn experts_reached(&mut self, ids: &[u32]) -> Result<Option<f64>> {
        let layers = self.session.image().manifest().routes.clone();
        if layers.is_empty() || ids.is_empty() {
            return Ok(None);
        }
        let mut reached = vec![BTreeSet::new(); layers.len()];
        self.session.skip_to(self.request.position)?;
        for &id in ids {
            self.session.feed(&[id])?;
            for (layer, reached) in layers.iter().zip(&mut reached) {
                reached.extend(self.session.experts(layer, 0)?);
            }
        }
        let shares = layers
            .iter()
            .zip(&reached)
            .map(|(layer, reached)| reached.len() as f64 / layer.weights.width as f64);
        Ok(shares.reduce(f64::min))
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let from =
            if self.position == 0 { String::new() } else { format!(" from position {}", self.position) };
        if let Some(rate) = self.prefill_tokens_per_s {
            writeln!(out, "prefill {rate:8.1} tokens/s over {} tokens{from}", self.prompt_tokens)?;
        }
        if let Some(rate) = self.decode_tokens_per_s {
            writeln!(out, "decode  {rate:8.1} tokens/s over {} steps{from}", self.decode_steps)?;
        }
        if let Some(share) = self.experts_reached {
            writeln!(
                out,
                "The steps chose at least {:.0}% of each layer's experts",
                (100.0 * share).floor()
            )?;
        }
        match self.kernels.zip(self.threads) {
            Some((kernels, threads)) => write!(out, "({kernels} kernels, {threads} threads)"),
            None => write!(out, "(the board)"),
        }
    }
}
