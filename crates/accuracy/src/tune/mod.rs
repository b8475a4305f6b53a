//! The search for a precision map: calibrate, probe, rank, run, and score the held-out text once at the end.

mod costs;
mod journal;
mod ladder;
mod outcome;
mod parts;
mod search;

use std::path::Path;

use millstream_compiler::{Options, compile_programs};
use millstream_graph::{Bank, Role};
use millstream_image::Manifest;
use millstream_io::Progress;
use millstream_isa::Format;
use millstream_quantize::{Fits, Precision};

use self::costs::{BACKGROUND_FORMAT, Costs};
use self::journal::{Reference, remembered};
pub use self::outcome::{Outcome, Tuned};
use self::parts::{Choice, Parts};
use self::search::Search;
use crate::measure::{measure, summarise};
use crate::{
    Candidate, Contract, Corpus, Error, Evaluator, Invalid, Report, Result, Scores, Source, Window, Windows,
    health,
};

/// The formats that a search chooses from, widest first.
const FORMATS: [Format; 5] = [Format::W16, Format::W8, Format::W6, Format::W5, Format::W4];

/// Calibration windows when the model must write them itself.
const GENERATED_WINDOWS: usize = 48;
/// A probe takes the start of a few of the selection text's windows, and scores most of each.
const PROBE_WINDOWS: usize = 4;
const PROBE_LENGTH: usize = 256;
/// Text that only steers the search is written by this faster model.
const DRAFTING_FORMAT: Format = Format::W8;

/// What to search for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// The fastest map that keeps a contract.
    Contract(Contract),
    /// The best map with at most so many bits per weight.
    Bits(f64),
}

impl Goal {
    /// The contract, if it is one.
    pub fn contract(&self) -> Option<&Contract> {
        if let Self::Contract(contract) = self { Some(contract) } else { None }
    }
}

/// A search. The model writes whichever texts are not given.
pub struct Tuning<'a> {
    /// The checkpoint.
    pub evaluator: &'a Evaluator,
    /// What to search for.
    pub goal: Goal,
    /// Shapes the final image. Of its precision, only the cache and the state count.
    pub options: Options,
    /// The most that the machine's memory delivers, by which bytes are turned into cycles.
    pub read_bytes_per_cycle: f64,
    /// Text that matrices are fitted to.
    pub calibration: Option<&'a Path>,
    /// Text that maps are chosen on.
    pub selection: Option<&'a Path>,
    /// Text that the result is reported on.
    pub held_out: Option<&'a Path>,
    /// How much of those two is scored.
    pub windows: Windows,
    /// Seeds generated text.
    pub seed: u64,
    /// The share of each budget that a map must leave unused on the selection text.
    pub margin: f64,
}

impl Tuning<'_> {
    /// Searches, and gives the image of the map that it admits. Whatever an earlier search has measured is not measured again.
    pub fn run(&self) -> Result<(Outcome, Option<Candidate>)> {
        let evaluator = self.evaluator;
        let parts = Parts::new(&evaluator.bundle.model, &self.options.machine, self.read_bytes_per_cycle);
        let smallest = parts.choose(|_| Format::W4);
        let room = self.check(&parts, &smallest)?;
        let least = parts.bits(&smallest);
        if matches!(self.goal, Goal::Bits(bits) if bits < least) {
            let why_none = format!("even with everything at w4, this model has {least:.4} bits per weight");
            return Ok((Outcome { tuned: None, depth: Vec::new(), trials: Vec::new(), why_none }, None));
        }
        let [calibration, selection, held_out] = self.texts()?;
        let fits = evaluator.fits(calibration)?;
        let is_tuned = |bank| evaluator.bundle.model[bank].role != Role::Gate;
        fits.prepare(&evaluator.bundle.model, &*evaluator.bundle.weights, &|bank| {
            if is_tuned(bank) { FORMATS.to_vec() } else { Vec::new() }
        })?;
        let costs = self.probe(&parts, &fits, &selection)?;

        let baseline = evaluator.baseline(self.windows)?;
        let reference = Reference::new(&baseline, &selection, &fits);
        let score = |choice: &Choice| {
            let map = parts.map(choice, &self.options.precision);
            remembered(&fits, &reference.key(&map), &selection, || {
                summarise(&reference.compare("Trying a map", &evaluator.fitted(&map, &fits, self.windows)?)?)
            })
        };
        let run = |choice: &Choice| Ok(score(choice)?.pooled);
        let mut search = Search { parts: &parts, costs: &costs, room, run: &run, trials: Vec::new() };
        let best = match &self.goal {
            Goal::Contract(contract) => search.keep_contract(contract, self.margin)?,
            Goal::Bits(bits) => search.fit_size(*bits)?,
        };
        let trials = search.trials;
        let best = best.map(|trial| score(&trial.choice).map(|scores| (trial.choice, scores))).transpose()?;
        reference.finish()?;

        let finish = |choice: &Choice, selected: Scores| {
            let options =
                Options { precision: parts.map(choice, &self.options.precision), ..self.options.clone() };
            let candidate = Candidate::new(evaluator.bundle.image_in_memory(&options, Some(&fits))?);
            let key = format!("{:?}", candidate.image().checksum());
            let measures = remembered(&fits, &key, &held_out, || measure(&baseline, &candidate, &held_out))?;
            let tuned = Tuned {
                held_out: Report::new(measures, candidate.image(), &held_out, self.goal.contract()),
                selection: Report::new(selected, candidate.image(), &selection, self.goal.contract()),
                ledger: outcome::ledger(&evaluator.bundle.model, &options.precision),
                map: options.precision,
            };
            Ok::<_, Error>((tuned, candidate))
        };
        let (tuned, candidate) = best.map(|(choice, scores)| finish(&choice, scores)).transpose()?.unzip();
        let last_refusal = trials.last().and_then(|trial| trial.refused.as_ref()).filter(|_| tuned.is_none());
        let why_none =
            last_refusal.map(|reason| format!("in the last one tried, {reason}")).unwrap_or_default();
        Ok((Outcome { tuned, depth: costs.depth, trials, why_none }, candidate))
    }

    /// Refuses at once what could only fail after the search. Returns the most bits per weight that fit the DRAM.
    fn check(&self, parts: &Parts, smallest: &Choice) -> Result<f64> {
        if !(0.0..1.0).contains(&self.margin) {
            return Err(Error::Margin { margin: self.margin });
        }
        let precision = parts.map(smallest, &self.options.precision);
        let options = Options { precision, calibrated: true, ..self.options.clone() };
        let Manifest { context, dram, .. } = compile_programs(parts.model, &options, &[])?.manifest;
        self.windows.check_context(context)?;
        let most = parts.bits(&parts.choose(|_| Format::W16));
        match self.goal {
            Goal::Contract(ref contract) => self.evaluator.can_judge(contract, self.windows)?,
            Goal::Bits(bits) if bits > 0.0 && bits < most => health::enough_to_judge(self.windows.positions)?,
            Goal::Bits(bits) => return Err(Error::Bits { bits, most }),
        }
        let weights: u64 = parts.model.banks.iter().map(Bank::weights).sum();
        Ok(parts.bits(smallest)
            + 8.0 * (options.machine.platform.memory.bytes - dram.total_bytes) as f64 / weights as f64)
    }

    /// The calibration, selection and held-out texts. Files come first, so that a bad one is refused at once.
    fn texts(&self) -> Result<[Corpus; 3]> {
        let Self { evaluator, windows, seed, .. } = *self;
        let read = |file: Option<&Path>| file.map(|file| evaluator.read(&[file], windows)).transpose();
        let files = [
            self.calibration.map(|file| evaluator.sample(file)).transpose()?,
            read(self.selection)?,
            read(self.held_out)?,
        ];
        for (first, second) in [(0, 1), (0, 2), (1, 2)] {
            if let (Some(first), Some(second)) = (&files[first], &files[second])
                && let Some(second) = second.source_with_any(&first.fingerprints())
            {
                return Err(Error::SharedPassage {
                    first: first.name(),
                    second: second.name.clone(),
                    judged: self.goal.contract().is_some(),
                });
            }
        }
        let length = evaluator.usual_window();
        let many = Windows { length, positions: GENERATED_WINDOWS * length.div_ceil(2), ..windows };
        let [calibration, selection, held_out] = files;
        Ok([
            calibration
                .map_or_else(|| evaluator.generate(DRAFTING_FORMAT, "calibration", seed, many, true), Ok)?,
            selection
                .map_or_else(|| evaluator.generate(DRAFTING_FORMAT, "selection", seed, windows, false), Ok)?,
            held_out.map_or_else(|| evaluator.held_out(self.held_out.as_slice(), seed, windows), Ok)?,
        ])
    }

    fn probe(&self, parts: &Parts, fits: &Fits, selection: &Corpus) -> Result<Costs> {
        let all = Vec::from_iter(selection.windows());
        let start = |window: &&Window| {
            let length = PROBE_LENGTH.min(window.ids.len());
            Window::scored_from(length / 8, window.ids[..length].to_vec())
        };
        let windows = all.iter().step_by(all.len().div_ceil(PROBE_WINDOWS)).map(start).collect();
        let corpus = Corpus::from(Source { windows, ..selection.sources[0].clone() });
        let uniform = Precision::uniform(BACKGROUND_FORMAT);
        let background = self.evaluator.fitted(&uniform, fits, self.windows)?;
        let reference = Reference::new(&background, &corpus, fits);
        let mut progress = Progress::new("Probing each scope", costs::probes(parts).concat().len() as u64);
        let mut differs = false;
        let costs = Costs::measure(parts, fits, &mut |choice| {
            let map = parts.map(choice, &uniform);
            let measures = remembered(fits, &reference.key(&map), &corpus, || {
                let comparison = reference.compare("", &self.evaluator.fitted(&map, fits, self.windows)?)?;
                health::not_flat(&comparison.positions)?;
                Ok(comparison.scores())
            })?
            .pooled;
            differs |= measures.kl_mean > 0.0;
            progress.advance(1);
            Ok(measures)
        })?;
        reference.finish()?;
        // One scope may be dead in a model, but not all.
        health::check(differs, Invalid::DeadProbes)?;
        Ok(costs)
    }
}
