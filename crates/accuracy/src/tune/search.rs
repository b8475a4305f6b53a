//! Finds the map that best meets a goal. Estimates only say which map to run next.

use millstream_io::note;
use millstream_quantize::{Methods, Precision};
use serde::Serialize;

use super::bar::Bar;
use super::costs::{Cost, Costs};
use super::ladder::Ladder;
use super::parts::{Choice, Parts, Setting};
use super::step::Step;
use crate::{Error, Figure, Measures, Result, Scores};

/// Full runs on one ladder, once one has passed. Until then, twice as many.
const RUNS: usize = 4;
/// A pass that uses this much of its budget leaves at most a twelfth of a bit to gain.
const NEARLY_ALL: f64 = 0.9;
/// The share of a budget that a run aims to use.
const AIM: f64 = (1.0 + NEARLY_ALL) / 2.0;
/// While nothing passes, the aim falls by growing powers of this.
const RETREAT: f64 = 0.8;
/// The usual KL with sequential fitting, as a share of that without: 0.85 of the mean, and 0.78 of its tail.
const SEQUENTIAL_SHARE: f64 = 0.8;
/// Nor is a refusal that is this near in size worth another run.
const NEARLY_THE_SAME: f64 = 1.01;
/// A uniform format is run too, unless it is expected to cost this many times what the ranked map does.
const CLEARLY_WORSE: f64 = 1.25;
/// The sizes at which a front is measured, in bits per weight, as far as they fit.
pub(super) const FRONT_BITS: [f64; 6] = [2.75, 3.5, 4.5, 5.5, 6.5, 8.5];

/// One full run of a composed map on the selection text.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    #[serde(skip)]
    pub(super) choice: Choice,
    #[serde(skip)]
    pub(super) scores: Scores,
    /// How the map was arrived at.
    pub origin: String,
    pub bits_per_weight: f64,
    /// The sum of the parts' costs.
    pub estimated_kl_mean: f64,
    /// Of all the sources together.
    #[serde(flatten)]
    pub measures: Measures,
    /// Why it was refused, if it was.
    pub refused: Option<String>,
}

pub(super) struct Search<'a> {
    pub(super) parts: &'a Parts<'a>,
    pub(super) step: &'a Step<'a>,
    pub(super) costs: &'a Costs,
    /// Whether the machine's DRAM has room for a choice.
    pub(super) has_room: &'a dyn Fn(&Choice) -> Result<bool>,
    /// Runs a choice on the selection text.
    pub(super) run: &'a dyn Fn(&Choice, Methods) -> Result<Scores>,
    pub(super) trials: Vec<Trial>,
}

/// The rung that should use the share `aim` of a budget, of which another `rung` was seen to use `excess`.
fn aiming(ladder: &Ladder<Setting>, rung: usize, excess: f64, aim: f64) -> usize {
    ladder.rung_within(ladder.cost(rung) * aim / excess.max(f64::MIN_POSITIVE))
}

impl Search<'_> {
    fn measure(&self, choice: Choice, origin: &str, bar: Option<&Bar>) -> Result<Trial> {
        let scores = (self.run)(&choice, Methods::default())?;
        let trial = Trial {
            origin: origin.to_owned(),
            bits_per_weight: self.parts.bits(&choice),
            estimated_kl_mean: self.costs.total(&choice).kl,
            refused: bar.and_then(|bar| bar.refusal(&scores)),
            measures: scores.pooled.clone(),
            scores,
            choice,
        };
        note(&trial);
        Ok(trial)
    }

    fn trial(&mut self, choice: Choice, origin: &str, bar: Option<&Bar>) -> Result<Trial> {
        if let Some(known) = self.trials.iter().find(|trial| trial.choice == choice) {
            return Ok(known.clone());
        }
        let trial = self.measure(choice, origin, bar)?;
        self.trials.push(trial.clone());
        Ok(trial)
    }

    fn ladder(&self, point: impl Fn(usize, Setting) -> (f64, f64)) -> Ladder<Setting> {
        Ladder::new(self.parts.all.iter().map(|part| part.settings.as_slice()), point)
    }

    /// Ranks moves by the cycles that they save against a blend of the two costs.
    fn by_cycles(&self, blend: Cost) -> Ladder<Setting> {
        self.ladder(|part, setting| {
            let cost = self.costs.of(part, setting);
            (self.step.cycles(part, setting), blend.kl * cost.kl + blend.route * cost.route)
        })
    }

    /// The map that is expected to have the least KL within a size, and that there is room for.
    fn best_within(&self, bits: f64) -> Result<Choice> {
        let is_small = |choice: &Choice| self.parts.bits(choice) <= bits;
        let kl = |part, setting| self.costs.of(part, setting).kl;
        let choice = self
            .ladder(|part, setting| (self.parts.bytes(part, setting) as f64, kl(part, setting)))
            .fill(is_small);
        if (self.has_room)(&choice)? {
            return Ok(choice);
        }
        let in_dram = |part, setting| match setting {
            Setting::Weights(_) => self.parts.bytes(part, setting) as f64,
            Setting::Cache(_) | Setting::State(_) => self.step.bytes(part, setting),
        };
        let ladder = self.ladder(|part, setting| (in_dram(part, setting), kl(part, setting)));
        Ok(ladder
            .choice(ladder.first_rung::<Error>(|choice| Ok(is_small(choice) && (self.has_room)(choice)?))?))
    }

    /// The fastest map that keeps a contract, if there is one.
    pub(super) fn keep_contract(&mut self, bar: &Bar) -> Result<Option<Trial>> {
        let ladder = self.by_cycles(Cost { kl: 1.0, route: 0.0 });
        // Quick fits show how the budgets relate to the costs, so that the first full run lands near them.
        let guess = bar.kl_guess().map_or(ladder.last() / 2, |kl| ladder.rung_within(kl)).max(1);
        let scouted = (self.run)(&ladder.choice(guess), Methods::INDEPENDENT)?;
        let first = aiming(&ladder, guess, SEQUENTIAL_SHARE * bar.excess(&scouted, |_| true), AIM);
        let nearest_refusal = self.descend(&ladder, first, "ranked by KL", bar)?;

        // If routes bind, rank again with each cost counted by the budget that it was seen to use.
        if let Some(Trial { scores, choice, .. }) = nearest_refusal
            && bar.hopeless(&scores).is_none()
            && bar.binding(&scores, |_| true).is_some_and(|binding| binding.line.name.is_route())
        {
            let total = self.costs.total(&choice);
            let weight = |routes: bool, cost: f64| {
                if cost > 0.0 { bar.excess(&scores, |name| name.is_route() == routes) / cost } else { 0.0 }
            };
            let ladder =
                self.by_cycles(Cost { kl: weight(false, total.kl), route: weight(true, total.route) });
            self.descend(&ladder, ladder.rung_within(1.0), "ranked by routes", bar)?;
        }
        let cycles = |trial: &Trial| self.step.total_cycles(&trial.choice);
        let admitted = self.trials.iter().filter(|trial| trial.refused.is_none());
        Ok(admitted.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).cloned())
    }

    /// Closes in on the last rung that passes, and returns the refusal that is nearest to it.
    fn descend(
        &mut self,
        ladder: &Ladder<Setting>,
        mut rung: usize,
        origin: &str,
        bar: &Bar,
    ) -> Result<Option<Trial>> {
        let too_large = ladder.first_rung(self.has_room)? - 1;
        let (mut passed, mut refused, mut refusal) = (too_large, ladder.last() + 1, None);
        for runs in 1..=2 * RUNS {
            if passed + 1 == refused {
                break;
            }
            // The last run of a search in which nothing has passed is of the mildest map there is.
            rung = if runs == 2 * RUNS { 0 } else { rung }.clamp(passed + 1, refused - 1);
            let trial = self.trial(ladder.choice(rung), origin, Some(bar))?;
            let (excess, hopeless) =
                (bar.excess(&trial.scores, |_| true), bar.hopeless(&trial.scores).is_some());
            match trial.refused {
                Some(_) => (refused, refusal) = (rung, Some(trial)),
                None => passed = rung,
            }
            let size = |rung: usize| self.step.total_cycles(&ladder.choice(rung));
            let is_tight = (passed == rung && excess >= NEARLY_ALL)
                || (refusal.is_some() && size(passed) <= NEARLY_THE_SAME * size(refused));
            if hopeless || (passed > too_large && (is_tight || runs >= RUNS)) {
                break;
            }
            // Aim just inside the budget, and further inside each time that nothing has passed.
            let misses = if passed == too_large { runs as i32 - 1 } else { 0 };
            rung = aiming(ladder, rung, excess, AIM * RETREAT.powi(misses * misses));
            if passed > too_large && refusal.is_some() && !(passed + 1..refused).contains(&rung) {
                rung = passed.midpoint(refused);
            }
        }
        Ok(refusal)
    }

    /// The map of least KL within a size: the ranked one, unless a uniform format measures better.
    pub(super) fn fit_size(&mut self, bits: f64) -> Result<Option<Trial>> {
        let ranked = self.trial(self.best_within(bits)?, "ranked by KL", None)?;
        let uniform = Precision::WEIGHT_FORMATS.map(|format| (format, self.parts.uniform(format)));
        let is_rival = |(_, choice): &(_, Choice)| {
            self.parts.bits(choice) <= bits
                && self.costs.total(choice).kl < CLEARLY_WORSE * ranked.estimated_kl_mean
        };
        if let Some((format, choice)) = uniform.into_iter().find(is_rival)
            && (self.has_room)(&choice)?
        {
            self.trial(choice, &format!("uniform {format}"), None)?;
        }
        let least = self.trials.iter().map(|trial| trial.measures.kl_mean).fold(f64::INFINITY, f64::min);
        for trial in self.trials.iter_mut().filter(|trial| trial.measures.kl_mean > least) {
            trial.refused = Some("another map of the size has less KL".to_owned());
        }
        Ok(self.trials.iter().find(|trial| trial.refused.is_none()).cloned())
    }

    /// The map of least KL that `is_fast_enough`, if there is one.
    pub(super) fn meet_time(
        &mut self,
        is_fast_enough: impl Fn(&Choice) -> Result<bool>,
    ) -> Result<Option<Trial>> {
        let ladder = self.by_cycles(Cost { kl: 1.0, route: 0.0 });
        let fits = |choice: &Choice| Ok((self.has_room)(choice)? && is_fast_enough(choice)?);
        let choice = ladder.choice(ladder.first_rung::<Error>(fits)?);
        fits(&choice)?.then(|| self.trial(choice, "ranked by KL", None)).transpose()
    }

    /// The best map at each of several sizes, from the smallest.
    pub(super) fn front(&self) -> Result<Vec<Trial>> {
        let least = self.parts.bits(&self.parts.smallest());
        let choices = FRONT_BITS.map(|bits| self.best_within(bits.max(least)));
        let mut choices: Vec<Choice> = choices.into_iter().collect::<Result<_>>()?;
        choices.dedup();
        choices.into_iter().map(|choice| self.measure(choice, "on the front", None)).collect()
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { bits_per_weight, origin, measures, estimated_kl_mean, .. } = self;
        write!(
            out,
            "{bits_per_weight:6.3} bits, {origin}: KL {} (its parts sum to {})",
            Figure(measures.kl_mean),
            Figure(*estimated_kl_mean)
        )?;
        self.refused.iter().try_for_each(|reason| write!(out, "; refused: {reason}"))
    }
}
