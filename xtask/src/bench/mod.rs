//! The emulator beside llama.cpp, taking turns so that both meet the same noise.

pub mod cases;
mod cell;
mod host;
mod journal;
mod runner;
pub mod subject;
mod table;

use self::cases::{Model, Phase, Rows};
use self::cell::{Cell, Round};
use self::host::{Host, Limits};
use self::journal::Journal;
use self::runner::Runner;
use self::subject::Subject;
use self::table::Tables;
use crate::llama_cpp::{self, InstructionSet, LlamaCpp};
use crate::shell::{Engines, Millstream, Result, root, work_folder};

const LIMITS: &str = "limits";

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    rows: Rows,
    /// Only these phases
    #[arg(long, value_delimiter = ',', default_value = "prefill,decode,deep", hide_default_value = true)]
    phases: Vec<Phase>,
    /// Only these instruction sets
    #[arg(long, value_delimiter = ',', default_value = if host::has_avx2() { "native,avx2" } else { "native" }, hide_default_value = true)]
    instructions: Vec<InstructionSet>,
    #[command(flatten)]
    engines: Engines,
    /// How often the two take turns on each cell; rounds that were saved for this very binary count
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Forget what was saved for the chosen cells first
    #[arg(long)]
    fresh: bool,
    /// Only build, download, convert, compile, and find llama.cpp's best settings
    #[arg(long, conflicts_with = "fresh")]
    prepare: bool,
}

impl Plan {
    fn cells(&self, model: Model) -> Vec<Cell> {
        let mut cells = Vec::new();
        for &instructions in &self.instructions {
            for &phase in &self.phases {
                cells.extend(self.rows.formats_with_peer(&model).into_iter().map(|format| Cell {
                    model,
                    format,
                    phase,
                    instructions,
                }));
            }
        }
        cells
    }
}

/// A run of a plan, with what earlier runs have saved.
struct Run<'a> {
    plan: &'a Plan,
    runners: Vec<Runner>,
    flash_attention: Journal<bool>,
    rounds: Journal<Round>,
    limits: Journal<Limits>,
}

impl<'a> Run<'a> {
    fn new(plan: &'a Plan, millstream: &Millstream) -> Result<Self> {
        let threads = plan.engines.threads;
        let mut runners = Vec::new();
        for &instructions in &plan.instructions {
            runners.push(Runner { instructions, llama: LlamaCpp::build(instructions)?, threads });
        }
        let folder = work_folder("bench/saved")?;
        let setup = format!("{} {threads} {}", llama_cpp::PACKAGE, host::processor());
        let script = std::fs::read(root().join("xtask/python/run_llama.py"))?;
        let binary = std::fs::read(millstream.path())?;
        let both_engines = [setup.as_bytes(), &script, &binary];
        Ok(Self {
            plan,
            runners,
            flash_attention: Journal::open(&folder, "flash-attention", &[setup.as_bytes()])?,
            rounds: Journal::open(&folder, "rounds", &both_engines)?,
            limits: Journal::open(&folder, LIMITS, &both_engines)?,
        })
    }

    fn prepare(&mut self, subject: &Subject) -> Result {
        let formats = &self.plan.rows.formats_with_peer(&subject.model);
        for runner in &self.runners {
            subject.make_ggufs(formats, &runner.llama, runner.threads)?;
            for &phase in &self.plan.phases {
                runner.flash_attention(subject, phase, &mut self.flash_attention)?;
            }
        }
        for format in formats {
            eprintln!("{}: finding or compiling the `{}` image", subject.model.title, format.name);
            subject.image_bytes(format)?;
        }
        Ok(())
    }

    /// The cells of a model that have not had round `index`.
    fn waiting(&self, model: Model, index: usize) -> Vec<Cell> {
        let mut cells = self.plan.cells(model);
        cells.retain(|cell| self.rounds.get(&cell.key()).len() <= index);
        cells
    }

    /// A model has all its rounds before the next has any, since the files of all would not stay in memory.
    fn measure(&mut self, subject: &Subject, host: &Host) -> Result {
        for index in 0..self.plan.rounds.into() {
            let waiting = self.waiting(subject.model, index);
            for runner in &self.runners {
                let cells =
                    Vec::from_iter(waiting.iter().filter(|cell| cell.instructions == runner.instructions));
                if !cells.is_empty() {
                    self.limits.add(LIMITS, host.measure())?;
                }
                for cell in cells {
                    let flash_attention =
                        runner.flash_attention(subject, cell.phase, &mut self.flash_attention)?;
                    let round = runner.round(subject, cell, flash_attention, index)?;
                    eprintln!(
                        "Round {} of {}: {:.1} and {:.1} tokens/s",
                        index + 1,
                        cell.key(),
                        round.ours,
                        round.theirs
                    );
                    self.rounds.add(&cell.key(), round)?;
                }
            }
        }
        Ok(())
    }
}

pub fn run(plan: &Plan) -> Result {
    if plan.instructions.contains(&InstructionSet::Avx2) && !host::has_avx2() {
        return Err("this processor has no AVX2; leave `--instructions` out".into());
    }
    let millstream = plan.engines.millstream()?;
    let mut run = Run::new(plan, &millstream)?;
    if plan.prepare {
        return plan
            .rows
            .models
            .iter()
            .try_for_each(|&model| run.prepare(&Subject::new(model, &millstream)?));
    }
    if plan.fresh {
        let mut cells = plan.rows.models.iter().flat_map(|&model| plan.cells(model));
        cells.try_for_each(|cell| run.rounds.forget(&cell.key()))?;
        if run.rounds.is_empty() {
            run.limits.forget(LIMITS)?;
        }
    }
    let host = Host::new(plan.engines.threads)?;
    for &model in &plan.rows.models {
        if !run.waiting(model, usize::from(plan.rounds) - 1).is_empty() {
            let subject = Subject::new(model, &millstream)?;
            run.prepare(&subject)?;
            run.measure(&subject, &host)?;
        }
    }
    Tables { plan, rounds: &run.rounds, limits: run.limits.get(LIMITS) }.print();
    Ok(())
}
