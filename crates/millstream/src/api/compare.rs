//! One guarded A/B.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use millstream_compiler::Bundle;
use millstream_design_space::{self as design_space, Design, DesignError, check_outputs};
use millstream_io::check_cancelled;
use millstream_runtime::Session;
use serde::Serialize;

use super::profiling::blame_image;
use super::{Engine, Options, Work, settings};
use crate::devices::Devices;
use crate::recipe::note_held_back;
use crate::source::bundle;
use crate::{Error, Result};

/// The check of outputs runs so many tokens in one prompt, and then so many one by one.
const PROMPT_TOKENS: usize = 40;
const STEPS: usize = 2;

/// The two arms of a [`compare`], and their work.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Compare {
    work: Work,
    engine: Engine,
    of_b: Vec<String>,
    of_both: Vec<String>,
}

impl Compare {
    /// Both arms do this work. B needs at least one [setting](Self::set).
    pub fn new(work: Work) -> Self {
        Self { work, ..Self::default() }
    }

    /// What counts the cycles: by default the simulator.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Changes B, as `KEY=VALUE`: a key of the machine, or `precision`, `recurrence` or `chunk`.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.of_b.push(setting.into());
        self
    }

    /// Changes both arms likewise.
    pub fn both(mut self, setting: impl Into<String>) -> Self {
        self.of_both.push(setting.into());
        self
    }
}

/// What some settings changed. It prints as `millstream compare` does, and serializes as that command's JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Comparison(design_space::Comparison);

impl Comparison {
    /// A's time over B's. It means nothing unless [`check`](Self::check) passes.
    pub fn speedup(&self) -> f64 {
        self.0.speedup
    }

    /// Fails if an arm's logits are wrong, or if the measurement cannot be trusted.
    pub fn check(&self) -> Result {
        match self.0.wrong_output() {
            Some(wrong) => Err(Error::check_failed(wrong)),
            None if self.0.doubts.is_empty() => Ok(()),
            None => Err(Error::untrusted(self.0.doubts.join("; "))),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Times work on A, which the options describe, and on B, and checks that the difference can be believed.
///
/// If the model's weights are on this computer, each arm's programs also run on the emulator. None are downloaded.
///
/// ```
/// use millstream::{Compare, Options, Work};
///
/// # let config = "../../tests/models/llama/config.json";
/// let narrower = Compare::new(Work::decode(16)).set("memory.read_bytes_per_cycle=32");
/// let comparison = millstream::compare(config, &narrower, &Options::new())?;
/// comparison.check()?;
/// assert!(comparison.speedup() < 1.0);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn compare(model: impl AsRef<Path>, request: &Compare, options: &Options) -> Result<Comparison> {
    let model = model.as_ref();
    options.run_parallel(|| {
        let of_b = settings::parse("set", &request.of_b)?;
        if of_b.is_empty() {
            return Err(Error::refusal(
                "B would be the same as A; give the `set` option, such as vector.lanes=64",
            ));
        }
        let of_both = settings::parse_shared("both", &request.of_both, options)?;
        // Each arm is compiled for its own chunk, which B may change.
        let work = request.work.in_chunks(options.recipe.chunk.map(|_| usize::MAX))?;
        let (source, graph, mut compiling) = options.recipe.graph(model)?;
        compiling.chunk = options.recipe.chunk;
        let base = Design { options: compiling, position: work.positions() - 1, prefill: None };
        let a = base.with(&of_both).map_err(|error| Error::refusal(format!("the `both` option: {error}")))?;
        let b = a.with(&of_b).map_err(|error| Error::refusal(format!("the `set` option: {error}")))?;

        note_held_back(&a.options.machine, &request.of_both);
        note_held_back(&b.options.machine, &request.of_b);

        let timed = design_space::Comparison::run(
            &graph,
            &a,
            &of_b,
            work,
            (request.engine.inner(), request.work.seed),
        );
        let mut comparison = timed.map_err(|error| match error {
            DesignError::Machine(error) => error.into(),
            DesignError::Compile(error) => error.into(),
            DesignError::Profile(error) => blame_image(error.into(), model),
        })?;
        comparison.name_file(options.machine_file.as_deref());
        if let Some(place) = source.weights_at_hand()? {
            let bundle = bundle(&place)?;
            let emulator = Devices { threads: options.devices.threads, ..Devices::default() };
            comparison
                .add_outputs(check_outputs([&a.options, &b.options], |arm| logits(&bundle, arm, &emulator))?);
        }
        Ok(Comparison(comparison))
    })
}

/// After a prompt, and after each step.
fn logits(bundle: &Bundle, arm: &millstream_compiler::Options, devices: &Devices) -> Result<Vec<f32>> {
    let image = Arc::new(bundle.image_in_memory(arm, None)?);
    let mut session = Session::new(image.clone(), devices.load(image.manifest(), image.dram())?);
    let places = 1..=session.context().min(PROMPT_TOKENS + STEPS);
    let ids = Vec::from_iter(places.map(|place| (place * place * 37 % image.vocabulary()) as u32));
    let (prompt, steps) = ids.split_at(ids.len().saturating_sub(STEPS).max(1));
    let mut logits = Vec::new();
    for ids in [prompt].into_iter().chain(steps.chunks(1)) {
        check_cancelled()?;
        session.spoil_logits(1)?;
        session.feed(ids)?;
        logits.extend(session.logits(0)?);
    }
    Ok(logits)
}
