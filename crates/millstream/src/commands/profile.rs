//! `millstream profile`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use millstream_explore::{Dram, ProfileError, Profiler, RecordedRoutes, Work};
use millstream_runtime::{Error, Progress, files};
use serde_json::json;

use crate::flags::RunFlags;
use crate::ids::Ids;
use crate::output::{Output, Result};
use crate::programs::Programs;

/// Progress is counted in so many steps.
const STEPS: u64 = 10_000;

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    /// Steps every unit once a cycle
    Cycle,
}

#[derive(Clone, Copy, ValueEnum)]
enum Memory {
    /// The machine's own latencies and rates
    Fast,
    /// DRAMsim3 with LPDDR4X-4266 x32, as on the edge preset
    Lpddr4x,
    /// DRAMsim3 with four stacks of HBM2, as on the hbm preset
    Hbm2,
}

#[derive(Args)]
pub struct Profile {
    /// A hub name, a checkpoint's folder, a bare config.json or an image
    model: PathBuf,
    /// Time one decode step at this position, counted from 0
    #[arg(long, value_name = "P", default_value_t = 16)]
    position: usize,
    /// Time a whole prompt of so many tokens instead, with the head on its last only
    #[arg(long, value_name = "N", conflicts_with_all = ["position", "speculate"])]
    prefill: Option<NonZeroUsize>,
    /// Time a round of speculation instead: one draft, and a pass that verifies two tokens
    #[arg(long)]
    speculate: bool,
    /// Route experts as a real run of these token ids does; this needs the weights
    #[arg(long, value_name = "FILE.json")]
    ids: Option<PathBuf>,
    /// Seeds the routes when there is no real run
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "cycle")]
    engine: Engine,
    /// The model of DRAM; the detailed ones need a build with `--features dramsim3`
    #[arg(long, ignore_case = true, default_value = "fast")]
    memory: Memory,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Also list each layer; the JSON always does
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

pub fn refusal(error: ProfileError) -> Error {
    Error::Request(error.to_string())
}

impl Profile {
    pub fn run(&self) -> Result {
        self.run.device.only_emulator("profile")?;
        let work = match self.prefill {
            Some(tokens) => Work::Prefill(tokens.get(), self.run.chunk.map_or(usize::MAX, usize::from)),
            None if self.run.chunk.is_some() => {
                return Err(Error::Request("--chunk applies only with --prefill".to_owned()));
            }
            None if self.speculate => Work::Round(self.position),
            None => Work::Decode(self.position),
        };
        let programs = Programs::load(&self.model, &self.run.compile, work.programs(), work.positions())?;
        let routes = self
            .ids
            .as_deref()
            .map(|path| self.record_routes(path, work.positions()))
            .transpose()?
            .unwrap_or_default();
        let mut profile = None;
        match &self.trace {
            Some(path) => files::write_with(path, |out| {
                self.simulate(&programs, &routes, work, Some(out)).map(|done| profile = Some(done))
            })?,
            None => profile = Some(self.simulate(&programs, &routes, work, None)?),
        }
        let (mut json, mut text) = (json!(profile), String::new());
        if let Some(profile) = profile {
            text = if self.layers { format!("{profile:#}") } else { profile.to_string() };
            if self.speculate {
                let plain = self.simulate(&programs, &routes, Work::Decode(self.position), None)?.cycles;
                let steps = profile.cycles as f64 / plain as f64;
                (json["plain_step_cycles"], json["plain_steps"]) = (json!(plain), json!(steps));
                text += &format!(
                    "\n\nThe round costs {steps:.3} plain steps, and yields two tokens if its draft hits."
                );
            }
        }
        json["engine"] = json!("cycle");
        json["memory"] = json!(self.memory.to_possible_value().as_ref().map(PossibleValue::get_name));
        self.output.report(&json, text)
    }

    fn simulate(
        &self,
        programs: &Programs,
        routes: &RecordedRoutes,
        work: Work,
        trace: Option<&mut dyn Write>,
    ) -> Result<millstream_explore::Profile> {
        let (mut bar, mut shown) = (Progress::new("Simulating", STEPS), 0);
        let mut progress = |share: f64| {
            let steps = shown.max((share * STEPS as f64) as u64);
            bar.advance(steps - std::mem::replace(&mut shown, steps));
        };
        let profiler = Profiler {
            routes: routes.clone(),
            seed: self.seed,
            dram: match self.memory {
                Memory::Fast => None,
                Memory::Lpddr4x => Some(Dram::Lpddr4x),
                Memory::Hbm2 => Some(Dram::Hbm2),
            },
            trace: trace.map(|trace| trace as &mut dyn Write),
            progress: Some(&mut progress),
            ..Profiler::new(&programs.manifest, &programs.instructions)
        };
        match self.engine {
            Engine::Cycle => profiler.run(work).map_err(refusal),
        }
    }

    /// Runs the first `positions` ids, and notes the experts that the device chooses.
    fn record_routes(&self, path: &Path, positions: usize) -> Result<RecordedRoutes> {
        let file = Ids::read(path)?;
        let too_few = || {
            Error::file(
                path,
                format!(
                    "there are {} ids, but the profile reaches {positions} positions; give more",
                    file.ids.len()
                ),
            )
        };
        let ids = file.ids.get(..positions).ok_or_else(too_few)?;
        let mut session = self.run.session(&self.model, positions)?;
        file.check(&session)?;
        let (layers, mut routes) = (session.image().manifest().routes.clone(), RecordedRoutes::new());
        let mut progress = Progress::new("Routing", positions as u64);
        for chunk in ids.chunks(session.chunk()) {
            let first = session.tokens().len();
            session.feed(chunk)?;
            for (layer, row) in layers.iter().flat_map(|layer| (0..chunk.len()).map(move |row| (layer, row)))
            {
                routes.insert((layer.layer, first + row), session.experts(layer, row)?);
            }
            progress.advance(chunk.len() as u64);
        }
        Ok(routes)
    }
}
