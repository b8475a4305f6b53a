//! `millstream profile`

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use millstream_design_space::{AreaModel, Dram, Engine, Estimator, Profiler, Programs, RecordedRoutes, Work};
use millstream_io::{Progress, files};
use serde_json::json;

use crate::cli::choice::one_of;
use crate::cli::flags::RunFlags;
use crate::cli::ids::Ids;
use crate::cli::output::Output;
use crate::cli::timed::{WorkFlags, progress, refusal};
use crate::{Error, Result};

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
    #[command(flatten)]
    work: WorkFlags,
    /// Route experts as a real run of these token ids does; this needs the weights
    #[arg(long, value_name = "FILE.json")]
    ids: Option<PathBuf>,
    /// What counts the cycles
    #[arg(long, ignore_case = true, default_value = "cycle", value_parser = one_of(&Engine::ALL, Engine::name))]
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

impl Profile {
    pub fn run(&self) -> Result {
        self.run.device.devices().no_bare_rtl("profile")?;
        let work = self.work.work(self.run.chunk)?;
        if self.engine == Engine::Analytic && (self.trace.is_some() || !matches!(self.memory, Memory::Fast)) {
            return Err(Error::refusal(
                "--trace and --memory are the cycle simulator's; drop them or --engine".to_owned(),
            ));
        }
        let programs = self.run.compile.recipe()?.programs(&self.model, work.programs(), work.positions())?;
        let routes = self
            .ids
            .as_deref()
            .map(|path| self.record_routes(path, work.positions()))
            .transpose()?
            .unwrap_or_default();
        let mut profile = None;
        match &self.trace {
            Some(path) => files::write_with(path, |out| {
                self.time(&programs, &routes, work, Some(out)).map(|done| profile = Some(done))
            })?,
            None => profile = Some(self.time(&programs, &routes, work, None)?),
        }
        let (mut json, mut text) = (json!(profile), String::new());
        if let Some(profile) = profile {
            text = if self.layers { format!("{profile:#}") } else { profile.to_string() };
            if self.work.speculate {
                let plain = self.time(&programs, &routes, Work::Decode(self.work.position), None)?.cycles;
                let steps = profile.cycles as f64 / plain as f64;
                (json["plain_step_cycles"], json["plain_steps"]) = (json!(plain), json!(steps));
                text += &format!(
                    "\n\nThe round costs {steps:.3} plain steps, and yields two tokens if its draft hits."
                );
            }
        }
        let area = AreaModel::get().area(&programs.manifest.machine);
        (json["area"], text) = (json!(area), format!("{text}\n\nThe core takes {area}."));
        if self.run.device.devices().kind().is_board() {
            let measured =
                crate::cli::board_profile::measure(&self.run, &self.model, work, self.ids.as_deref())?;
            (json["board"], text) = (measured.json(), format!("{measured}\n\nSimulated:\n{text}"));
        }
        json["memory"] = json!(self.memory.to_possible_value().as_ref().map(PossibleValue::get_name));
        self.output.report(&json, text)
    }

    fn time(
        &self,
        programs: &Programs,
        routes: &RecordedRoutes,
        work: Work,
        trace: Option<&mut dyn Write>,
    ) -> Result<millstream_design_space::Profile> {
        if self.engine == Engine::Analytic {
            let estimator = Estimator::new(programs, work, routes, self.work.seed).map_err(refusal)?;
            return Ok(estimator.profile(&programs.manifest.machine));
        }
        let mut progress = progress("Simulating");
        let profiler = Profiler {
            routes: routes.clone(),
            seed: self.work.seed,
            dram: match self.memory {
                Memory::Fast => None,
                Memory::Lpddr4x => Some(Dram::Lpddr4x),
                Memory::Hbm2 => Some(Dram::Hbm2),
            },
            trace: trace.map(|trace| trace as &mut dyn Write),
            progress: Some(&mut progress),
            ..Profiler::new(programs)
        };
        profiler.run(work).map_err(refusal)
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
