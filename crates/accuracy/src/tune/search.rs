//! Finds the smallest map that a full run admits. Estimates only say which map to run next.

use millstream_io::note;
use millstream_isa::Format;
use serde::Serialize;

use super::costs::{Cost, Costs};
use super::ladder::Ladder;
use super::parts::{Choice, Parts};
use crate::contract::Line;
use crate::{Contract, Criterion, Figure, Measures, Result};

/// Full runs on one ladder, once one has passed. Until then, twice as many.
const RUNS: usize = 5;
/// A pass that uses this much of its budget leaves nothing worth another run.
const NEARLY_ALL: f64 = 0.97;
/// So does a refusal that is this near in size.
const NEARLY_THE_SAME: f64 = 1.003;
/// The usual ratio of the 99th percentile of KL to its mean, for a first guess.
const USUAL_TAIL: f64 = 5.0;

/// One full run of a composed map on the selection text.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    #[serde(skip)]
    pub(super) choice: Choice,
    /// How the map was arrived at.
    pub origin: String,
    pub bits_per_weight: f64,
    /// The sum of the parts' costs.
    pub(super) estimated_kl_mean: f64,
    #[serde(flatten)]
    pub measures: Measures,
    /// Why it was refused, if it was.
    pub refused: Option<String>,
}

pub(super) struct Search<'a> {
    pub(super) parts: &'a Parts<'a>,
    pub(super) costs: &'a Costs,
    /// The most bits per weight that the machine has room for.
    pub(super) room: f64,
    /// Runs a choice on the selection text.
    pub(super) run: &'a dyn Fn(&Choice) -> Result<Measures>,
    pub(super) trials: Vec<Trial>,
}

/// A contract, of whose budgets a map may use only a share, since other text will give other figures.
struct Bar<'a> {
    contract: &'a Contract,
    share: f64,
}

impl Bar<'_> {
    /// The fullest budget among some criteria, and its use as a share of what is allowed.
    fn binding(&self, measures: &Measures, among: impl Fn(Criterion) -> bool) -> Option<(Line, f64)> {
        let lines = self.contract.judge(measures).criteria.into_iter();
        // Covered mass belongs to the baseline and the text; no map changes it.
        let lines = lines.filter(|line| line.name != Criterion::CoveredMassMin && among(line.name));
        let uses = lines.filter_map(|line| line.budget_used.map(|used| (line, used / self.share)));
        uses.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The same as a ratio of costs. KL grows with the variance of the noise, and the others with its root.
    fn excess(&self, measures: &Measures, among: impl Fn(Criterion) -> bool) -> f64 {
        let used = |kl: bool| {
            self.binding(measures, |name| among(name) && name.is_kl() == kl).map_or(0.0, |(_, used)| used)
        };
        used(true).max(used(false).powi(2))
    }

    fn is_hopeless(&self, measures: &Measures) -> Option<Line> {
        let mut lines = self.contract.judge(measures).criteria.into_iter();
        lines.find(|line| line.name == Criterion::CoveredMassMin && line.is_broken())
    }

    fn refusal(&self, measures: &Measures) -> Option<String> {
        if let Some(line) = self.is_hopeless(measures) {
            return Some(format!("{line}, whatever the precision: the baseline is too unsure of this text"));
        }
        let (line, _) = self.binding(measures, |_| true).filter(|(_, used)| *used > 1.0)?;
        Some(if line.is_broken() { line.to_string() } else { format!("{line}, which is within the margin") })
    }
}

impl Search<'_> {
    fn trial(&mut self, choice: Choice, origin: &str, bar: Option<&Bar>) -> Result<Trial> {
        if let Some(known) = self.trials.iter().find(|trial| trial.choice == choice) {
            return Ok(known.clone());
        }
        let measures = (self.run)(&choice)?;
        let trial = Trial {
            origin: origin.to_owned(),
            bits_per_weight: self.parts.bits(&choice),
            estimated_kl_mean: self.costs.total(&choice).kl,
            refused: bar.and_then(|bar| bar.refusal(&measures)),
            measures,
            choice,
        };
        note(&trial);
        self.trials.push(trial.clone());
        Ok(trial)
    }

    /// Ranks moves by the cycles that they save against a blend of the two costs.
    fn by_cycles(&self, blend: Cost) -> Ladder {
        Ladder::new(self.parts.all.len(), |part, format| {
            let cost = self.costs.of(part, format);
            (self.parts.cycles(part, format), blend.kl * cost.kl + blend.route * cost.route)
        })
    }

    /// The fastest map that keeps a contract with `margin` of each budget to spare, if there is one.
    pub(super) fn keep_contract(&mut self, contract: &Contract, margin: f64) -> Result<Option<Trial>> {
        let (bar, ladder) =
            (Bar { contract, share: 1.0 - margin }, self.by_cycles(Cost { kl: 1.0, route: 0.0 }));
        let as_mean = |&(name, limit): &(Criterion, f64)| {
            name.is_kl().then_some(if name == Criterion::KlP99 { limit / USUAL_TAIL } else { limit })
        };
        let guess = contract.limits.iter().filter_map(as_mean).reduce(f64::min);
        let first = guess.map_or(ladder.last() / 2, |kl| ladder.rung_within(kl * bar.share));
        let nearest_refusal = self.descend(&ladder, first, "ranked by KL", &bar)?;

        // If routes bind, rank again with each cost counted by the budget that it was seen to use.
        if let Some(Trial { measures, choice, .. }) = nearest_refusal
            && bar.is_hopeless(&measures).is_none()
            && bar.binding(&measures, |_| true).is_some_and(|(line, _)| line.name.is_route())
        {
            let total = self.costs.total(&choice);
            let weight = |routes: bool, cost: f64| {
                if cost > 0.0 { bar.excess(&measures, |name| name.is_route() == routes) / cost } else { 0.0 }
            };
            let ladder =
                self.by_cycles(Cost { kl: weight(false, total.kl), route: weight(true, total.route) });
            self.descend(&ladder, ladder.rung_within(1.0), "ranked by routes", &bar)?;
        }
        let cycles = |trial: &Trial| self.parts.total_cycles(&trial.choice);
        let admitted = self.trials.iter().filter(|trial| trial.refused.is_none());
        Ok(admitted.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).cloned())
    }

    /// Closes in on the last rung that passes, and returns the refusal that is nearest to it.
    fn descend(
        &mut self,
        ladder: &Ladder,
        mut rung: usize,
        origin: &str,
        bar: &Bar,
    ) -> Result<Option<Trial>> {
        let too_large =
            (1..ladder.last()).take_while(|&rung| self.parts.bits(&ladder.choice(rung)) > self.room).count();
        let (mut passed, mut refused, mut refusal) = (too_large, ladder.last() + 1, None);
        for runs in 1..=2 * RUNS {
            if passed + 1 == refused {
                break;
            }
            // The last run of a search in which nothing has passed is of the mildest map there is.
            rung = if runs == 2 * RUNS { 0 } else { rung }.clamp(passed + 1, refused - 1);
            let trial = self.trial(ladder.choice(rung), origin, Some(bar))?;
            let (excess, hopeless) =
                (bar.excess(&trial.measures, |_| true), bar.is_hopeless(&trial.measures).is_some());
            match trial.refused {
                Some(_) => (refused, refusal) = (rung, Some(trial)),
                None => passed = rung,
            }
            let size = |rung: usize| self.parts.total_cycles(&ladder.choice(rung));
            let is_tight = (passed == rung && excess >= NEARLY_ALL)
                || (refusal.is_some() && size(passed) <= NEARLY_THE_SAME * size(refused));
            if hopeless || (passed > too_large && (is_tight || runs >= RUNS)) {
                break;
            }
            // Aim just inside the budget, and further inside each time that nothing has passed.
            let aim = NEARLY_ALL.powi(if passed == too_large { (runs * runs) as i32 } else { 0 })
                * (1.0 + NEARLY_ALL)
                / 2.0;
            rung = ladder.rung_within(ladder.cost(rung) * aim / excess.max(f64::MIN_POSITIVE));
            if passed > too_large && refusal.is_some() && !(passed + 1..refused).contains(&rung) {
                rung = passed.midpoint(refused);
            }
        }
        Ok(refusal)
    }

    /// The map of least KL within a size: the ranked one, unless the widest uniform format that fits measures better.
    pub(super) fn fit_size(&mut self, bits: f64) -> Result<Option<Trial>> {
        let (parts, costs, bits) = (self.parts, self.costs, bits.min(self.room));
        let fits = |choice: &Choice| parts.bits(choice) <= bits;
        let point = |part, format| (parts.bytes(part, format) as f64, costs.of(part, format).kl);
        self.trial(Ladder::new(parts.all.len(), point).fill(fits), "ranked by KL", None)?;
        let uniform = |format: Format| (format, parts.choose(|_| format));
        if let Some((format, choice)) =
            crate::tune::FORMATS.map(uniform).into_iter().find(|(_, choice)| fits(choice))
        {
            self.trial(choice, &format!("uniform {format}"), None)?;
        }
        let least = self.trials.iter().map(|trial| trial.measures.kl_mean).fold(f64::INFINITY, f64::min);
        for trial in self.trials.iter_mut().filter(|trial| trial.measures.kl_mean > least) {
            trial.refused = Some("another map of the size has less KL".to_owned());
        }
        Ok(self.trials.iter().find(|trial| trial.refused.is_none()).cloned())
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
