//! Cycles, from the cost model.

mod board;
mod result;
mod routes;
mod work;

use std::io::Write;
use std::path::{Path, PathBuf};

use millstream_design_space::{
    self as design_space, Estimator, ProfileError, Profiler, Programs, RecordedRoutes, show_progress,
};
use millstream_io::{files, note};

use self::result::Round;
pub use self::result::{Operator, Profile};
pub use self::work::{Engine, MemoryModel, Work};
use super::{Options, TokenIds};
use crate::recipe::Recipe;
use crate::source::Source;
use crate::{Error, Result};

/// Some work, and how to time it. A bare [`Work`] converts to one with every default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Profiling {
    work: Work,
    engine: Engine,
    memory: MemoryModel,
    trace: Option<PathBuf>,
    ids: Option<TokenIds>,
    on_device: bool,
}

impl From<Work> for Profiling {
    fn from(work: Work) -> Self {
        Self::new(work)
    }
}

impl Profiling {
    /// On the cycle simulator, with the fast model of DRAM and random routes.
    pub fn new(work: Work) -> Self {
        Self {
            work,
            engine: Engine::Cycle,
            memory: MemoryModel::Fast,
            trace: None,
            ids: None,
            on_device: false,
        }
    }

    /// What counts the cycles.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// The simulator's model of DRAM.
    pub fn memory(self, memory: MemoryModel) -> Self {
        Self { memory, ..self }
    }

    /// Writes the simulator's timeline to a file that Perfetto opens.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self { trace: Some(path.into()), ..self }
    }

    /// Routes experts as a real run of these token ids does. That needs the weights, and runs on the
    /// options' device.
    pub fn ids(self, ids: impl Into<TokenIds>) -> Self {
        Self { ids: Some(ids.into()), ..self }
    }

    /// If the options' device is a board, also runs the work there, and gives its counters beside the simulation.
    pub fn on_device(self) -> Self {
        Self { on_device: true, ..self }
    }

    fn check(&self, model: &Path, options: &Options) -> Result {
        if self.on_device || self.ids.is_some() {
            options.devices.no_bare_rtl("profile")?;
        }
        if self.engine == Engine::Analytic && (self.trace.is_some() || self.memory != MemoryModel::Fast) {
            return Err(Error::refusal(
                "the `trace` option and the `memory` option are the cycle simulator's; drop them or the `engine` option",
            ));
        }
        let inputs = Vec::from_iter([model].into_iter().chain(self.ids.as_ref().and_then(TokenIds::file)));
        options.check_outputs(self.trace.as_deref().as_slice(), &inputs)?;
        Ok(self.trace.iter().try_for_each(|path| files::check_folder(path))?)
    }

    fn time(
        &self,
        programs: &Programs,
        routes: &RecordedRoutes,
        work: design_space::Work,
        trace: Option<&mut dyn Write>,
    ) -> std::result::Result<design_space::Profile, ProfileError> {
        if self.engine == Engine::Analytic {
            return Estimator::new(programs, work, routes, self.work.seed)?
                .profile(&programs.manifest.machine);
        }
        let mut progress = show_progress("Simulating");
        let profiler = Profiler {
            routes: routes.clone(),
            seed: self.work.seed,
            dram: self.memory.detailed(),
            trace: trace.map(|trace| trace as &mut dyn Write),
            progress: Some(&mut progress),
            ..Profiler::new(programs)
        };
        profiler.run(work)
    }

    fn time_with_trace(
        &self,
        programs: &Programs,
        routes: &RecordedRoutes,
        work: design_space::Work,
    ) -> Result<design_space::Profile> {
        let Some(path) = &self.trace else { return Ok(self.time(programs, routes, work, None)?) };
        let mut profile = None;
        files::write_with(path, |out| match self.time(programs, routes, work, Some(out)) {
            Ok(done) => {
                profile = Some(done);
                Ok(())
            }
            Err(ProfileError::Trace(cause)) => Err(Error::io("write", path)(cause)),
            Err(error) => Err(error.into()),
        })?;
        Ok(profile.expect("the file is written only once it is filled"))
    }
}

/// Times work on the options' machine. Unless the [`Profiling`] asks for it, nothing is run, and the options' device and
/// threads play no part.
///
/// `model` is a hub name, a checkpoint's folder, a bare `config.json` or a compiled image. No weights are needed,
/// and none are downloaded. Experts are routed at random, from the work's seed.
///
/// ```
/// use millstream::{Engine, Machine, Options, Profiling, Work};
///
/// # let config = "../../tests/models/llama/config.json";
/// let narrow = Options::new().machine(Machine::preset("kv260")?.with(["memory.read_bytes_per_cycle=64"])?);
/// let step = millstream::profile(config, Work::decode(100), &narrow)?;
/// assert!(step.floor_cycles < step.cycles);
///
/// let prompt = millstream::profile(config, Profiling::new(Work::prefill(500)).engine(Engine::Analytic), &narrow)?;
/// assert!(prompt.tokens_per_s > step.tokens_per_s);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn profile(model: impl AsRef<Path>, work: impl Into<Profiling>, options: &Options) -> Result<Profile> {
    let (model, request) = (model.as_ref(), work.into());
    options.run(|| {
        request.check(model, options)?;
        let (programs, work) = prepare(model, request.work, options)?;
        // The chunk has had its note.
        let running = Options { recipe: Recipe { chunk: None, ..options.recipe.clone() }, ..options.clone() };
        let ids =
            request.ids.as_ref().map(|ids| routes::first_ids(ids, work.positions(), &programs.manifest));
        let ids = ids.transpose()?;
        let routes =
            ids.as_deref().map(|ids| routes::record(model, ids, &running)).transpose()?.unwrap_or_default();

        let mut timed = request.time_with_trace(&programs, &routes, work)?;
        timed.assumptions.label.name_file(options.machine_file.as_deref());
        let mut profile = Profile::new(timed, &programs);
        profile.details.memory = request.memory.keyword();
        if let design_space::Work::Round(position) = work {
            let plain_step_cycles =
                request.time(&programs, &routes, design_space::Work::Decode(position), None)?.cycles;
            let plain_steps = profile.cycles as f64 / plain_step_cycles as f64;
            profile.details.round = Some(Round { plain_step_cycles, plain_steps });
        }
        if request.on_device && options.devices.kind().is_board() {
            profile.details.board = Some(board::measure(model, work, ids, &running)?);
        }
        Ok(profile)
    })
}

/// A model's programs, and the work in the options' chunks.
pub(super) fn prepare(model: &Path, work: Work, options: &Options) -> Result<(Programs, design_space::Work)> {
    let work = work.in_chunks(options.recipe.chunk)?;
    let programs = options.recipe.programs(model, work.programs(), work.positions())?;
    programs.check_room(work).map_err(|error| blame_image(error.into(), model))?;
    options.recipe.chunk.and_then(|asked| programs.lowered_chunk(asked, work)).into_iter().for_each(note);
    if let Some(limit) = programs.manifest.max_context.filter(|&limit| work.positions() > limit) {
        note(format_args!("This model allows {limit} positions; timing goes on as if it allowed more"));
    }
    Ok((programs, work))
}

/// No option raises an image's context, so it needs another remedy.
pub(super) fn blame_image(error: Error, model: &Path) -> Error {
    match error.downcast_ref() {
        Some(ProfileError::Context { needed, context })
            if matches!(Source::find(model), Ok(Source::Image(_))) =>
        {
            let problem = format!(
                "{}: {needed} positions are needed, but the context is {context} in this image; ask for fewer, or give the checkpoint",
                model.display()
            );
            Error::new(error.kind(), problem)
        }
        _ => error,
    }
}
