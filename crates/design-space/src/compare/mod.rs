//! One A/B, with the checks that keep it from fooling its user.

mod domain;
mod outputs;
mod text;

use millstream_cost_model::{Area, AreaModel};
use millstream_graph::Model;
use millstream_io::note;
use millstream_isa::Machine;
use rayon::prelude::*;
use serde::Serialize;

use self::domain::Domain;
pub use self::outputs::{OutputCheck, check_outputs};
use crate::label::Preset;
use crate::{
    ANALYTIC_ERROR, Assumptions, Design, DesignError, Engine, MachineLabel, Profile, Profiler, Programs,
    Setting, Work, show_progress,
};

/// Rounding, and the few cycles by which work can shift against the memory's bursts.
const SLACK: f64 = 1.01;

/// Estimates that are out of range give no verdict unless they are further apart than this.
const OUT_OF_RANGE_SLACK: f64 = 1.25;

/// One side.
#[derive(Clone, Debug, Serialize)]
struct Arm {
    precision: String,
    chunk: Option<usize>,
    engine: Engine,
    out_of_range: Option<&'static str>,
    #[serde(flatten)]
    label: MachineLabel,
    cycles: u64,
    clock_mhz: u64,
    seconds: f64,
    floor_seconds: f64,
    area: Area,
    /// DRAM's traffic in GB/s: this core's, that of the other cores, the rest, and the most that it can carry.
    core_gb_per_s: f64,
    other_cores_gb_per_s: f64,
    other_gb_per_s: f64,
    peak_gb_per_s: f64,
}

/// A counter that differs between the arms.
#[derive(Clone, Debug, Serialize)]
struct Change {
    counter: String,
    a: u64,
    b: u64,
}

/// What some settings changed.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The work, and A.
    #[serde(flatten)]
    assumptions: Assumptions,
    settings: Vec<String>,
    a: Arm,
    b: Arm,
    /// A's time over B's.
    pub speedup: f64,
    /// Whether each setting changed some counter.
    fired: bool,
    evidence: Vec<Change>,
    /// What the settings govern, and its share of the slower arm's time.
    governs: String,
    governed_share: f64,
    /// The most that the faster arm could have gained, by that share and by its floor.
    most_speedup: f64,
    /// Why there is no verdict; empty if there is one.
    pub doubts: Vec<String>,
    /// Each arm's logits against a reference, if there were weights to run.
    outputs: Option<[OutputCheck; 2]>,
}

fn counters(profile: &Profile) -> Vec<(String, u64)> {
    let steps = |of: fn(&crate::Share) -> u64| profile.operators.iter().map(of).sum();
    let totals = [
        ("instructions", profile.executed_instructions),
        ("DRAM bytes read", profile.dram_read_bytes),
        ("DRAM bytes written", profile.dram_write_bytes),
        ("steps of the multipliers", steps(|share| share.matrix_steps)),
        ("steps of the lanes", steps(|share| share.vector_steps)),
        ("clock, MHz", profile.clock_mhz),
    ];
    let mut counters: Vec<_> = totals.map(|(name, count)| (name.to_owned(), count)).into();
    for unit in &profile.units {
        counters.push((format!("{} busy", unit.name), unit.busy_cycles));
        for reason in millstream_cost_model::Wait::ALL.map(|wait| wait.name()) {
            let name = format!("{} waiting: {}", unit.name, reason.replace('_', " "));
            counters.push((name, unit.waits.get(reason).copied().unwrap_or(0)));
        }
    }
    counters
}

fn changes(a: &Profile, b: &Profile) -> Vec<Change> {
    let pairs =
        counters(a).into_iter().zip(counters(b)).map(|((counter, a), (_, b))| Change { counter, a, b });
    pairs.filter(|change| change.a != change.b).collect()
}

impl Arm {
    fn new(machine: &Machine, profile: &Profile, preset: &Preset) -> Self {
        let seconds = |cycles: u64| cycles as f64 / (1e6 * machine.platform.clock_mhz as f64);
        let core =
            (profile.dram_read_bytes + profile.dram_write_bytes) as f64 / 1e9 / seconds(profile.cycles);
        let model = profile.assumptions.model.as_ref();
        Self {
            precision: model.map(|model| model.precision.clone()).unwrap_or_default(),
            chunk: model.and_then(|model| model.chunk),
            engine: profile.engine,
            out_of_range: profile.out_of_range,
            label: MachineLabel::new(machine, preset),
            cycles: profile.cycles,
            clock_mhz: machine.platform.clock_mhz,
            seconds: seconds(profile.cycles),
            floor_seconds: seconds(profile.floor_cycles),
            area: AreaModel::get().area(machine),
            core_gb_per_s: core,
            other_cores_gb_per_s: core * (machine.platform.bus.cores - 1) as f64,
            other_gb_per_s: machine.platform.bus.other_mb_per_s as f64 / 1e3,
            peak_gb_per_s: machine.platform.memory.read_mb_per_s.max(machine.platform.memory.write_mb_per_s)
                as f64
                / 1e3,
        }
    }

    fn gb_per_s(&self) -> f64 {
        self.core_gb_per_s + self.other_cores_gb_per_s + self.other_gb_per_s
    }
}

impl Comparison {
    /// Times some work on A, and on B, which is A with the `settings`.
    pub fn run(
        model: &Model,
        a: &Design,
        settings: &[Setting],
        work: Work,
        (engine, seed): (Engine, u64),
    ) -> Result<Self, DesignError> {
        let time = |name: &str, design: &Design, engine: Engine| {
            let programs = Programs::compile(model, &design.options, work.programs())?;
            let progress = &mut show_progress(&format!("Timing {name}"));
            let profiler = Profiler { progress: Some(progress), ..Profiler::default() };
            let profile = programs.workload(work)?.seeded(seed).time(engine, profiler)?;
            let lowered = design.options.chunk.and_then(|asked| programs.lowered_chunk(asked, work));
            Ok::<_, DesignError>((profile, lowered))
        };
        let b = a.with(settings)?;
        let time_both = |engine| {
            let (first, second) = rayon::join(|| time("A", a, engine), || time("B", &b, engine));
            Ok::<_, DesignError>([first?, second?])
        };
        let mut arms = time_both(engine)?;
        // The engines keep different counters, so once the simulator has taken over one arm, it times them all.
        if arms[0].0.engine != arms[1].0.engine {
            arms = time_both(Engine::Cycle)?;
        }
        let engine = arms[0].0.engine;
        for (name, (_, lowered)) in ["A", "B"].iter().zip(&arms) {
            lowered.iter().for_each(|lowered| note(format_args!("{name}: {lowered}")));
        }
        let [(of_a, _), (of_b, _)] = arms;

        let without = |left_out: &Setting| {
            let others = settings.iter().filter(|setting| setting.key() != left_out.key());
            let design = a.with(others).map_err(DesignError::from);
            match design.and_then(|design| time(&format!("B without {left_out}"), &design, engine)) {
                Ok((profile, _)) => Ok(Some(profile)),
                // A setting that B cannot do without has fired.
                Err(error) if error.is_of_design() => Ok(None),
                Err(error) => Err(error),
            }
        };
        let withouts: Vec<Option<Profile>> = match settings {
            [_] => vec![Some(of_a.clone())],
            _ => settings.par_iter().map(without).collect::<Result<_, _>>()?,
        };
        let settings = Vec::from_iter(settings.iter().zip(withouts.iter().map(Option::as_ref)));
        Ok(Self::new([(&a.options.machine, &of_a), (&b.options.machine, &of_b)], &settings))
    }

    /// Also names the file that the machine was read from, if there is one.
    pub fn name_file(&mut self, file: Option<&str>) {
        for label in [&mut self.assumptions.label, &mut self.a.label, &mut self.b.label] {
            label.name_file(file);
        }
    }

    /// Adds the result of [`check_outputs`].
    pub fn add_outputs(&mut self, outputs: [OutputCheck; 2]) {
        self.outputs = Some(outputs);
        self.doubts.extend(self.wrong_output());
    }

    /// Which arm gave wrong logits, in words, if one did.
    pub fn wrong_output(&self) -> Option<String> {
        let (output, arm) =
            self.outputs.iter().flatten().zip(["A", "B"]).find(|(output, _)| !output.agrees)?;
        Some(format!("{arm}'s logits are {output}"))
    }

    /// B is A with the `settings`. Each comes with the profile of B without it, if that is a machine.
    pub fn new(arms: [(&Machine, &Profile); 2], settings: &[(&Setting, Option<&Profile>)]) -> Self {
        let preset = Preset::nearest(arms[0].0);
        let [a, b] = arms.map(|(machine, profile)| Arm::new(machine, profile, preset));
        let idle = settings
            .iter()
            .filter(|(_, without)| without.is_some_and(|without| changes(without, arms[1].1).is_empty()));
        let mut doubts: Vec<String> = idle
            .map(|(setting, _)| {
                format!("{setting} changed no counter, so it never fired; try other work or another value")
            })
            .collect();
        let fired = doubts.is_empty();
        let unknown = arms.iter().filter(|(_, profile)| profile.engine == Engine::Analytic);
        let is_close = a.seconds.max(b.seconds) < OUT_OF_RANGE_SLACK * a.seconds.min(b.seconds);
        doubts.extend(unknown.filter_map(|(_, profile)| profile.range_caveat()).take(usize::from(is_close)));

        let hosts = arms.map(|(machine, _)| millstream_cost_model::host_steps_in(machine));
        let mut domains: Vec<Domain> =
            settings.iter().flat_map(|(setting, _)| Domain::of(setting, hosts)).copied().collect();
        domains.sort();
        domains.dedup_by(|next, kept| next == kept || *kept == Domain::Everything);
        let (slower, faster, profile, other) = if a.seconds >= b.seconds {
            (&a, &b, arms[0].1, arms[1].1)
        } else {
            (&b, &a, arms[1].1, arms[0].1)
        };
        let governed_share = (domains.iter().map(|domain| domain.cycles(profile, other)).sum::<u64>() as f64
            / profile.cycles as f64)
            .min(1.0);
        let most_speedup = (1.0 / (1.0 - governed_share)).min(slower.seconds / faster.floor_seconds);
        let is_estimated = [&a, &b].iter().any(|arm| arm.engine == Engine::Analytic);
        let slack = if is_estimated { 1.0 + ANALYTIC_ERROR } else { SLACK };
        if slower.seconds / faster.seconds > slack * most_speedup {
            doubts.push(format!(
                "the arms differ by more than the {most_speedup:.3}× that the settings can account for"
            ));
        }
        for (name, arm) in
            [("A", &a), ("B", &b)].into_iter().filter(|(_, arm)| arm.gb_per_s() > SLACK * arm.peak_gb_per_s)
        {
            doubts.push(format!(
                "{name} moves {:.2} GB/s over a bus of {:.2}",
                arm.gb_per_s(),
                arm.peak_gb_per_s
            ));
        }
        Self {
            assumptions: arms[0].1.assumptions.clone(),
            outputs: None,
            settings: settings.iter().map(|(setting, _)| setting.to_string()).collect(),
            speedup: a.seconds / b.seconds,
            fired,
            evidence: changes(arms[0].1, arms[1].1),
            governs: domains.iter().map(|domain| domain.describe().0).collect::<Vec<_>>().join(" and "),
            governed_share,
            most_speedup,
            doubts,
            a,
            b,
        }
    }
}
