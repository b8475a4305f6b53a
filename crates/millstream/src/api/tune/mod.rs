//! The search for a precision map.

mod outputs;
mod report;
mod timing;

use std::path::{Path, PathBuf};

use millstream_accuracy::{Contract, Goal, Tuning};
use millstream_cost_model::Rates;
use millstream_isa::Format;
use millstream_quantize::{CacheBits, Precision, StateBits};

use self::outputs::Outputs;
pub use self::report::TuneReport;
use crate::source::Source;
use crate::{Error, Options, Result, Scoring};

const DEFAULT_MARGIN: f64 = 0.1;

/// What [`tune`] searches for, and on which texts. The model generates any text that is not given.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tune {
    contract: Option<String>,
    bits: Option<f64>,
    calibrate: Option<PathBuf>,
    selection: Option<PathBuf>,
    held_out: Option<PathBuf>,
    margin: Option<f64>,
    cache_bits: Option<u32>,
    state_bits: Option<u32>,
    scoring: Scoring,
}

impl Tune {
    /// A search that still needs its goal: a [`contract`](Self::contract) or a size in [`bits`](Self::bits).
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

    /// The text to fit the weights to.
    pub fn calibrate(self, file: impl Into<PathBuf>) -> Self {
        Self { calibrate: Some(file.into()), ..self }
    }

    /// Other text, to choose the map on.
    pub fn selection(self, file: impl Into<PathBuf>) -> Self {
        Self { selection: Some(file.into()), ..self }
    }

    /// A third text, which is scored once, at the end.
    pub fn held_out(self, file: impl Into<PathBuf>) -> Self {
        Self { held_out: Some(file.into()), ..self }
    }

    /// The share of each of a contract's budgets that a map must leave unused on the selection text: by default a tenth.
    pub fn margin(self, share: f64) -> Self {
        Self { margin: Some(share), ..self }
    }

    /// The width of the KV cache: 16, the default, or 8.
    pub fn cache_bits(self, bits: u32) -> Self {
        Self { cache_bits: Some(bits), ..self }
    }

    /// The width of recurrent state: 32, the default, or 16.
    pub fn state_bits(self, bits: u32) -> Self {
        Self { state_bits: Some(bits), ..self }
    }

    /// How much of the selection and held-out texts is scored.
    pub fn scoring(self, scoring: Scoring) -> Self {
        Self { scoring, ..self }
    }

    fn goal(&self) -> Result<Goal> {
        match (&self.contract, self.bits) {
            (Some(name), None) => Ok(Goal::Contract(Contract::find(name)?)),
            (None, Some(_)) if self.margin.is_some() => {
                Err(Error::refusal("the `margin` option applies only to a contract; leave it out"))
            }
            (None, Some(bits)) => Ok(Goal::Bits(bits)),
            _ => Err(Error::refusal("give either the `contract` option or the `bits` option")),
        }
    }

    /// The smallest map with the cache and the state that were asked for.
    fn smallest(&self) -> Result<Precision> {
        Ok(Precision {
            cache: width("cache_bits", self.cache_bits, CacheBits::NAMED)?,
            state: width("state_bits", self.state_bits, StateBits::NAMED)?,
            ..Precision::uniform(Format::W4)
        })
    }

    fn run(&self, model: &Path, out: &Path, options: &Options) -> Result<TuneReport> {
        if options.recipe.precision.is_some() {
            return Err(Error::refusal("the search finds the precision; leave out the `precision` option"));
        }
        let goal = self.goal()?;
        let scores_a_file = self.selection.is_some() || self.held_out.is_some();
        let compiling = millstream_compiler::Options {
            precision: self.smallest()?,
            ..self.scoring.compile_options(options, scores_a_file)?
        };
        let source = Source::find(model)?;
        let [calibration, selection, held_out] =
            [&self.calibrate, &self.selection, &self.held_out].map(Option::as_deref);
        let inputs =
            [Some(model), goal.contract().and_then(Contract::file), calibration, selection, held_out];
        let outputs = Outputs::beside(out);
        options.check_outputs(&outputs.all(), &Vec::from_iter(inputs.into_iter().flatten()))?;
        outputs.check()?;

        let place = source.checkpoint(&compiling)?;
        let cache = options.recipe.cache()?;
        let evaluator = cache.evaluator(&place)?;
        let tuning = Tuning {
            evaluator: &evaluator,
            goal,
            read_bytes_per_cycle: Rates::of(&compiling.machine).read,
            options: compiling,
            calibration,
            selection,
            held_out,
            windows: self.scoring.windows(&evaluator)?,
            seed: self.scoring.seed,
            margin: self.margin.unwrap_or(DEFAULT_MARGIN),
        };
        let (outcome, candidate) = tuning.run().map_err(|error| evaluator.diagnose(error))?;
        let Some((tuned, candidate)) = outcome.tuned.as_ref().zip(candidate) else {
            return Ok(TuneReport::new(outcome, None, None));
        };
        let mut page = timing::page(model, &outcome, tuned);
        let speedup = timing::speedup(candidate.image(), &evaluator.bundle.model, tuning.options, &mut page)?;
        let passes = tuned.held_out.enforce().is_ok();
        if passes {
            outputs.write(candidate.image(), &tuned.map, &page.finish())?;
            cache.remember_origin(&evaluator.bundle.provenance, &place);
        }
        Ok(TuneReport::new(outcome, speedup, passes.then_some(outputs)))
    }
}

/// The first of the `named` widths, unless another was `asked` for.
fn width<T: Copy, const N: usize>(option: &str, asked: Option<u32>, named: [(&str, T); N]) -> Result<T> {
    let names = named.map(|(name, _)| name);
    let asked = asked.map_or(names[0].to_owned(), |bits| bits.to_string());
    let found = named.into_iter().find(|(name, _)| *name == asked).map(|(_, width)| width);
    found.ok_or_else(|| {
        Error::refusal(format!("the `{option}` option is {asked}, but must be {}", names.join(" or ")))
    })
}

/// Searches for a format for each matrix, and writes the calibrated image to `out`. Its map and a page about it go beside
/// it, with `.toml` and `.html` added to the name.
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
