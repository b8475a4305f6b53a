//! The search for a precision map: calibrate, probe, rank, run, and score the held-out text once at the end.

mod bar;
mod costs;
mod journal;
mod ladder;
mod outcome;
mod parts;
mod prices;
mod search;
mod step;
mod texts;

use std::path::PathBuf;

use millstream_compiler::{CompileError, Options, compile_programs};
use millstream_io::{Failure, Progress};
use millstream_isa::Format;
use millstream_quantize::{CacheBits, Fits, Methods, Precision, StateBits};

use self::bar::Bar;
use self::costs::Costs;
use self::journal::{Reference, remembered};
pub use self::outcome::{FrontPoint, Outcome, Tuned};
use self::parts::{Choice, Parts};
use self::search::{FRONT_BITS, Search, Trial};
use self::step::Step;
use self::texts::Texts;
use crate::duration::Work;
use crate::measure::{measure, summarise};
use crate::{
    Calibrating, Candidate, Contract, Corpus, Error, Evaluator, Invalid, Report, Result, Windows, health,
};

/// What to search for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// The fastest map that keeps a contract.
    Contract(Contract),
    /// The best map with at most so many bits per weight.
    Bits(f64),
    /// The best map whose decode step takes at most so many cycles.
    Cycles(u64),
    /// No one map.
    FrontAlone,
}

impl Goal {
    /// The contract, if it is one.
    pub fn contract(&self) -> Option<&Contract> {
        if let Self::Contract(contract) = self { Some(contract) } else { None }
    }
}

/// Gives the cycles of a decode step of the model, compiled so.
pub type Simulate<'a> = dyn Fn(&Options) -> Result<u64, Box<dyn Failure>> + 'a;

/// A search. Built-in text stands in for whichever of its three texts is not given.
pub struct Tuning<'a> {
    /// The checkpoint.
    pub evaluator: &'a Evaluator,
    /// What to search for.
    pub goal: Goal,
    /// Whether to measure the best map at each of several sizes too.
    pub front: bool,
    /// Shapes the final image, but for its precision.
    pub options: Options,
    /// The cache's width, unless that is searched.
    pub cache: Option<CacheBits>,
    /// The same for recurrent state.
    pub state: Option<StateBits>,
    /// That of the decode step whose time counts.
    pub position: usize,
    /// Times that step.
    pub simulate: &'a Simulate<'a>,
    /// The most that the machine's memory delivers, by which bytes are turned into cycles.
    pub read_bytes_per_cycle: f64,
    /// Text that matrices are fitted to.
    pub calibration: Calibrating,
    /// Text that maps are chosen on.
    pub selection: &'a [PathBuf],
    /// Text that the result is reported on.
    pub held_out: &'a [PathBuf],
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
        let (parts, context) = self.parts()?;
        let step = Step::new(&parts, &self.options.machine, self.read_bytes_per_cycle, self.position);
        if let Some(why_none) = self.check_goal(&parts)? {
            return Ok((Outcome { why_none, ..Outcome::default() }, None));
        }
        let texts = Texts::of(self)?;
        let fits = evaluator.fits(&texts.calibration)?;
        self.work(&parts, &texts).announce(&evaluator.bundle.model, &fits);
        let costs = self.probe(&parts, &fits, &texts.for_probes())?;

        let reference = Reference::new(evaluator, self.windows, &texts.selection, &fits);
        let run = |choice: &Choice, methods| {
            let map = parts.map(choice);
            remembered(&fits, &format!("{map:?} {methods:?}"), &texts.selection, || {
                let candidate = || evaluator.fitted(&map, Some(&fits.by(methods)), self.windows);
                summarise(&reference.compare("Trying a map", candidate)?)
            })
        };
        let is_roomy = self.has_room(&parts, &parts.widest(), context)?;
        let has_room = |choice: &Choice| Ok(is_roomy || self.has_room(&parts, choice, context)?);
        let mut search = Search {
            parts: &parts,
            step: &step,
            costs: &costs,
            has_room: &has_room,
            run: &run,
            trials: Vec::new(),
        };
        let best = match &self.goal {
            Goal::Contract(contract) => {
                search.keep_contract(&Bar { contract, share: 1.0 - self.margin, corpus: &texts.selection })?
            }
            Goal::Bits(bits) => search.fit_size(*bits)?,
            Goal::Cycles(most) => search.meet_time(|choice| Ok(self.cycles(&parts, choice)? <= *most))?,
            Goal::FrontAlone => None,
        };
        let on_front = if self.front { search.front()? } else { Vec::new() };
        let trials = search.trials;
        reference.finish()?;

        let point = |trial: Trial| Ok(FrontPoint::new(&parts, self.cycles(&parts, &trial.choice)?, trial));
        let finished = best.map(|trial| self.finish(parts.map(&trial.choice), trial, &fits, &texts));
        let (tuned, candidate) = finished.transpose()?.unzip();
        let why_none = match trials.last().and_then(|trial| trial.refused.as_ref()) {
            _ if tuned.is_some() => String::new(),
            Some(reason) => format!("in the last one tried, {reason}"),
            None => "no map is fast enough".to_owned(),
        };
        let has_routes = costs.total(&parts.uniform(Format::W4)).route > 0.0;
        let outcome = Outcome {
            tuned,
            moves: prices::by_move(&parts, &step, &costs),
            depth: prices::by_depth(&parts, &step, &costs, has_routes),
            front: on_front.into_iter().map(point).collect::<Result<_>>()?,
            pairs: costs.pairs,
            trials,
            why_none,
        };
        Ok((outcome, candidate))
    }

    fn options_for(&self, precision: Precision) -> Options {
        Options { precision, calibrated: true, ..self.options.clone() }
    }

    fn cycles(&self, parts: &Parts, choice: &Choice) -> Result<u64> {
        (self.simulate)(&self.options_for(parts.map(choice))).map_err(Error::Timing)
    }

    /// Whether the machine's DRAM holds the whole image, with so much context.
    fn has_room(&self, parts: &Parts, choice: &Choice, context: usize) -> Result<bool> {
        let options = Options { context: Some(context), ..self.options_for(parts.map(choice)) };
        match compile_programs(parts.model, &options, &[]) {
            Err(CompileError::Dram { .. }) => Ok(false),
            plan => Ok(plan.map(|_| true)?),
        }
    }

    /// What can be searched, and the context that the smallest weights then get. A width of the cache that leaves no room
    /// even for those is left out.
    fn parts(&self) -> Result<(Parts<'_>, usize)> {
        let model = &self.evaluator.bundle.model;
        let applies = |precision: Precision| precision.check(model).is_ok();
        let usual = || Precision::uniform(Format::W8);
        let caches = CacheBits::NAMED.into_iter().map(|(_, cache)| cache);
        let caches = caches.filter(|&cache| applies(Precision { cache, ..usual() }));
        let mut caches = self.cache.map_or_else(|| Vec::from_iter(caches), |pinned| vec![pinned]);
        let states = StateBits::NAMED.into_iter().map(|(_, state)| state);
        let states = states.filter(|&state| applies(Precision { state, ..usual() }));
        let states = self.state.map_or_else(|| Vec::from_iter(states), |pinned| vec![pinned]);
        loop {
            let parts = Parts::new(model, &caches, &states);
            let smallest = parts.smallest();
            match compile_programs(model, &self.options_for(parts.map(&smallest)), &[]) {
                Err(CompileError::Dram { .. }) if caches.len() > 1 => drop(caches.remove(0)),
                plan => {
                    let context = plan?.manifest.context;
                    return self.windows.check_context(context).map(|()| (parts, context));
                }
            }
        }
    }

    /// Refuses at once what could only fail after the search, or says why no map can meet the goal.
    fn check_goal(&self, parts: &Parts) -> Result<Option<String>> {
        if !(0.0..1.0).contains(&self.margin) {
            return Err(Error::Margin { margin: self.margin });
        }
        match self.goal.contract() {
            Some(contract) => self.evaluator.can_judge(contract, self.windows)?,
            None => health::enough_to_judge(self.windows.positions)?,
        }
        let (least, most) = (parts.bits(&parts.smallest()), parts.bits(&parts.widest()));
        Ok(match self.goal {
            Goal::Bits(bits) if !(bits > 0.0 && bits < most) => return Err(Error::Bits { bits, most }),
            Goal::Bits(bits) if bits < least => {
                Some(format!("even with everything at 2 bits, this model has {least:.4} bits per weight"))
            }
            Goal::Cycles(most) => {
                let cycles = self.cycles(parts, &parts.narrowest())?;
                let milliseconds = cycles as f64 / self.options.machine.platform.clock_mhz as f64 / 1e3;
                (cycles > most)
                    .then(|| format!("even at the narrowest widths, a token takes {milliseconds:.4} ms"))
            }
            Goal::Bits(_) | Goal::Contract(_) | Goal::FrontAlone => None,
        })
    }

    /// What the search has to do if the cache holds none of it, and if a contract takes the usual number of runs.
    fn work(&self, parts: &Parts, texts: &Texts) -> Work {
        let tokens = |corpus: &Corpus| corpus.sources.iter().map(|source| source.tokens()).sum::<usize>();
        let (for_goal, scouting_runs, held_out_runs) = match self.goal {
            Goal::Contract(_) => (2, 1, 2),
            Goal::Bits(_) | Goal::Cycles(_) => (1, 0, 2),
            Goal::FrontAlone => (0, 0, 0),
        };
        let (fits, probes) = (for_goal + if self.front { FRONT_BITS.len() } else { 0 }, costs::runs(parts));
        let scored_tokens = (1 + probes) * tokens(&texts.for_probes())
            + (1 + scouting_runs + fits) * tokens(&texts.selection)
            + held_out_runs * tokens(&texts.held_out);
        Work { fits, images: probes + fits + 3, scored_tokens }
    }

    fn probe(&self, parts: &Parts, fits: &Fits, corpus: &Corpus) -> Result<Costs> {
        let sensitivities = fits.sensitivities(&*self.evaluator.bundle.weights)?;
        // Such fits can be mixed freely, so each matrix is fitted once for all the probes.
        let independent = fits.by(Methods::INDEPENDENT);
        let reference = Reference::new(self.evaluator, self.windows, corpus, fits);
        let mut progress = Progress::new("Probing each scope", costs::runs(parts) as u64);
        let mut differs = false;
        let costs = Costs::measure(parts, &sensitivities, &mut |choice| {
            let map = parts.map(choice);
            // Channel scales alone change the rounding of activations, which would drown a slight cost.
            let fitted = Some(&independent).filter(|_| parts.bits(choice) < parts.bits(&parts.widest()));
            let scores = remembered(fits, &format!("probe {map:?}"), corpus, || {
                let comparison =
                    reference.compare("", || self.evaluator.fitted(&map, fitted, self.windows))?;
                health::not_flat(&comparison.positions)?;
                Ok(comparison.scores())
            })?;
            differs |= scores.pooled.kl_mean > 0.0;
            progress.advance(1);
            Ok(scores.pooled)
        })?;
        reference.finish()?;
        // One scope may be dead in a model, but not all.
        health::check(differs, Invalid::DeadProbes)?;
        Ok(costs)
    }

    /// Compiles the chosen map for the machine, and scores the held-out text on it.
    fn finish(
        &self,
        map: Precision,
        chosen: Trial,
        fits: &Fits,
        texts: &Texts,
    ) -> Result<(Tuned, Candidate)> {
        let Self { evaluator, windows, .. } = *self;
        let image = evaluator.bundle.image_in_memory(&self.options_for(map.clone()), Some(fits))?;
        let candidate = Candidate::new(image);
        let scores =
            remembered(fits, &format!("{:?}", candidate.image().checksum()), &texts.held_out, || {
                measure(&evaluator.baseline(windows)?, &candidate, &texts.held_out)
            })?;
        let tuned = Tuned {
            held_out: Report::new(scores, candidate.image(), &texts.held_out, self.goal.contract()),
            selection: Report::new(chosen.scores, candidate.image(), &texts.selection, self.goal.contract()),
            ledger: outcome::ledger(&evaluator.bundle.model, &map),
            cache_bits: map.cache.format().code_bits(),
            state_bits: 8 * map.state.bytes(),
            map,
        };
        Ok((tuned, candidate))
    }
}
