//! The search for a precision map.

mod outputs;
mod page;
mod report;
mod timing;

use std::path::{Path, PathBuf};

use millstream_accuracy::{Calibrating, Contract, Goal, Tuning};
use millstream_compiler::CompileError;
use millstream_cost_model::Rates;
use millstream_isa::{Format, Machine};
use millstream_quantize::{CacheBits, Precision, StateBits};

use self::outputs::Outputs;
pub use self::report::TuneReport;
use super::calibrate::{self, calibration_methods};
use crate::recipe::compile_error;
use crate::source::Source;
use crate::{Error, Options, Result, Scoring};

const DEFAULT_MARGIN: f64 = 0.1;
/// The decode step that counts unless a context is stated, which is the one that `profile` times by default.
const USUAL_POSITION: usize = 16;

/// What [`tune`] searches for, and on which texts. Built-in prose, chat, code and other languages stand in for any text
/// that is not given.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tune {
    contract: Option<String>,
    bits: Option<f64>,
    ms_per_token: Option<f64>,
    front: bool,
    calibration: Calibrating,
    selection: Vec<PathBuf>,
    held_out: Vec<PathBuf>,
    margin: Option<f64>,
    cache_bits: Option<u32>,
    state_bits: Option<u32>,
    scoring: Scoring,
}

impl Tune {
    /// A search that still needs its goal: a [`contract`](Self::contract), a size in [`bits`](Self::bits), a
    /// [time](Self::ms_per_token), or only the [`front`](Self::front).
    pub fn new() -> Self {
        Self::default()
    }

    /// Finds the fastest map that keeps `strict-v1`, `balanced-v1`, `compact-v1` or the contract in a file.
    pub fn contract(self, name: impl Into<String>) -> Self {
        Self { contract: Some(name.into()), ..self }
    }

    /// Finds the map of least KL with at most so many bits per weight.
    pub fn bits(self, bits: f64) -> Self {
        Self { bits: Some(bits), ..self }
    }

    /// Finds the map of least KL whose decode step takes at most so many milliseconds on the machine, in simulation.
    pub fn ms_per_token(self, milliseconds: f64) -> Self {
        Self { ms_per_token: Some(milliseconds), ..self }
    }

    /// Also runs the best map at each of several sizes, and draws quality against size and against cycles. Without another
    /// goal, only the page is written.
    pub fn front(self, front: bool) -> Self {
        Self { front, ..self }
    }

    calibration_methods!();

    /// Adds a file of other text, to choose the map on. A contract must hold on each.
    pub fn selection(mut self, file: impl Into<PathBuf>) -> Self {
        self.selection.push(file.into());
        self
    }

    /// Adds a file of a third text, which is scored once, at the end.
    pub fn held_out(mut self, file: impl Into<PathBuf>) -> Self {
        self.held_out.push(file.into());
        self
    }

    /// The share of each of a contract's budgets that a map must leave unused on the selection text: by default a tenth.
    pub fn margin(self, share: f64) -> Self {
        Self { margin: Some(share), ..self }
    }

    /// Pins the width of the KV cache, which is otherwise searched: 16, 8 or 4.
    pub fn cache_bits(self, bits: u32) -> Self {
        Self { cache_bits: Some(bits), ..self }
    }

    /// Pins the width of recurrent state: 32 or 16.
    pub fn state_bits(self, bits: u32) -> Self {
        Self { state_bits: Some(bits), ..self }
    }

    /// How much of the selection and held-out texts is scored.
    pub fn scoring(self, scoring: Scoring) -> Self {
        Self { scoring, ..self }
    }

    fn goal(&self, machine: &Machine) -> Result<Goal> {
        match (&self.contract, self.bits, self.ms_per_token) {
            (Some(name), None, None) => Ok(Goal::Contract(Contract::find(name)?)),
            (None, ..) if self.margin.is_some() => {
                Err(Error::refusal("the `margin` option applies only to a contract; leave it out"))
            }
            (None, Some(bits), None) => Ok(Goal::Bits(bits)),
            (None, None, Some(time)) if time > 0.0 && time.is_finite() => {
                Ok(Goal::Cycles((time * 1e3 * machine.platform.clock_mhz as f64) as u64))
            }
            (None, None, Some(time)) => {
                Err(Error::refusal(format!("the `ms_per_token` option is {time}, but must be above 0")))
            }
            (None, None, None) if self.front => Ok(Goal::FrontAlone),
            _ => Err(Error::refusal(
                "give either the `contract` option, the `bits` option or the `ms_per_token` option, or only the `front` option",
            )),
        }
    }

    fn run(&self, model: &Path, out: &Path, options: &Options) -> Result<TuneReport> {
        if options.recipe.precision.is_some() {
            return Err(Error::refusal("the search finds the precision; leave out the `precision` option"));
        }
        let scores_a_file = !(self.selection.is_empty() && self.held_out.is_empty());
        let compiling = self.scoring.compile_options(options, scores_a_file)?;
        let goal = self.goal(&compiling.machine)?;
        let cache_bits = width("cache_bits", self.cache_bits, CacheBits::NAMED)?;
        let state_bits = width("state_bits", self.state_bits, StateBits::NAMED)?;
        let source = Source::find(model)?;
        let scored = self.selection.iter().chain(&self.held_out).map(Path::new);
        let others = [model].into_iter().chain(goal.contract().and_then(Contract::file));
        let inputs = Vec::from_iter(calibrate::files(&self.calibration).chain(scored).chain(others));
        let outputs =
            if matches!(goal, Goal::FrontAlone) { Outputs::page_alone(out) } else { Outputs::beside(out) };
        options.check_outputs(&outputs.all(), &inputs)?;
        outputs.check()?;

        let narrowest = |cache| millstream_compiler::Options {
            precision: Precision { cache, ..Precision::uniform(Format::W2) },
            ..compiling.clone()
        };
        let place =
            match cache_bits {
                Some(pinned) => source.checkpoint(&narrowest(pinned))?,
                None => source.checkpoint(&narrowest(CacheBits::Sixteen)).or_else(
                    |error| match compile_error(&error) {
                        Some(CompileError::Dram { .. }) => {
                            source.checkpoint(&narrowest(CacheBits::Four)).map_err(|_| error)
                        }
                        _ => Err(error),
                    },
                )?,
            };
        let cache = options.recipe.cache()?;
        let evaluator = cache.evaluator(&place)?;
        let (graph, windows) = (&evaluator.bundle.model, self.scoring.windows(&evaluator)?);
        let position = compiling
            .context
            .map_or(USUAL_POSITION.min(windows.length - 1), |context| context.saturating_sub(1));
        let tuning = Tuning {
            evaluator: &evaluator,
            goal,
            front: self.front,
            read_bytes_per_cycle: Rates::of(&compiling.machine).read,
            options: compiling,
            cache: cache_bits,
            state: state_bits,
            position,
            simulate: &|options| timing::cycles(graph, options, position).map_err(Error::into_failure),
            calibration: Calibrating { assistant_only: windows.assistant_only, ..self.calibration.clone() },
            selection: &self.selection,
            held_out: &self.held_out,
            windows,
            seed: self.scoring.seed,
            margin: self.margin.unwrap_or(DEFAULT_MARGIN),
        };
        let (outcome, candidate) = tuning.run().map_err(|error| evaluator.diagnose(error))?;
        if matches!(tuning.goal, Goal::FrontAlone) {
            outputs.write(&page::page(model, &outcome).finish(), None)?;
            return Ok(TuneReport::new(outcome, None, Some(outputs)));
        }
        let Some((tuned, candidate)) = outcome.tuned.as_ref().zip(candidate) else {
            return Ok(TuneReport::new(outcome, None, None));
        };
        let mut page = page::page(model, &outcome);
        let round = |options: &_| cache.image(&place, options);
        let speedup = timing::speedup(&candidate, graph, &tuning.options, position, round, &mut page)?;
        let passes = tuned.held_out.enforce().is_ok();
        if passes {
            outputs.write(&page.finish(), Some((candidate.image(), &tuned.map)))?;
            cache.remember_origin(&evaluator.bundle.provenance, &place);
        }
        Ok(TuneReport::new(outcome, speedup, passes.then_some(outputs)))
    }
}

/// The one of the `named` widths that was `asked` for, if any was.
fn width<T: Copy, const N: usize>(
    option: &str,
    asked: Option<u32>,
    named: [(&str, T); N],
) -> Result<Option<T>> {
    let find = |asked: u32| {
        let found = named.into_iter().find(|(name, _)| *name == asked.to_string()).map(|(_, width)| width);
        let names = named.map(|(name, _)| name).join(" or ");
        found.ok_or_else(|| Error::refusal(format!("the `{option}` option is {asked}, but must be {names}")))
    };
    asked.map(find).transpose()
}

/// Searches for a format for each matrix, and writes the calibrated image to `out`. Its map and a page about it go beside
/// it, with `.toml` and `.html` added to the name.
///
/// The widths of the cache and the state are searched too, for a decode step at the end of the [context](Options::context)
/// if one is stated.
///
/// A search that finds nothing writes nothing, and still gives a report.
pub fn tune(
    model: impl AsRef<Path>,
    out: impl AsRef<Path>,
    request: &Tune,
    options: &Options,
) -> Result<TuneReport> {
    let (model, out) = (model.as_ref(), out.as_ref());
    options.run_parallel(|| request.run(model, out, options))
}
