//! Cycles, from the cost model.

mod board;
mod prepared;
mod result;
mod routes;
mod work;

use std::io::Write;
use std::path::{Path, PathBuf};

use millstream_design_space::{
    self as design_space, Inquiry, LISTED_CHANGES, ProfileError, Profiler, Workload, show_progress,
};
use millstream_io::files;

pub(super) use self::prepared::{Prepared, blame_image};
use self::result::Round;
pub use self::result::{Operator, Profile};
pub use self::work::{Engine, MemoryModel, Work};
use super::exec::Launch;
use super::{Exec, Options, Program, TokenIds};
use crate::recipe::Recipe;
use crate::{Error, Result};

/// Some work, and how to time it. A bare [`Work`] converts to one with every default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Profiling {
    work: Option<Work>,
    launch: Exec,
    changes: usize,
    engine: Option<Engine>,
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

/// A model's default work, or one run of a program.
impl Default for Profiling {
    fn default() -> Self {
        Self {
            work: None,
            launch: Exec::new(),
            changes: LISTED_CHANGES,
            engine: None,
            memory: MemoryModel::Fast,
            trace: None,
            ids: None,
            on_device: false,
        }
    }
}

impl Profiling {
    /// With the default [engine](Self::engine), the fast model of DRAM and random routes.
    pub fn new(work: Work) -> Self {
        Self { work: Some(work), ..Self::default() }
    }

    /// Gives a program that was written by hand its arguments and inputs, as [`exec`](crate::exec) does.
    pub fn launch(self, launch: Exec) -> Self {
        Self { launch, ..self }
    }

    /// The most changes to run and list: by default 3. With 0, estimates alone say what binds, which is quicker.
    pub fn changes(self, changes: usize) -> Self {
        Self { changes, ..self }
    }

    /// What counts the cycles. By default it is the simulator, except that a decode step of more than 50 million cycles is
    /// estimated where the analytic engine is in range.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// The simulator's model of DRAM, which a simulated board then has too.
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
        if self.engine == Some(Engine::Analytic) && (self.trace.is_some() || self.memory != MemoryModel::Fast)
        {
            return Err(Error::refusal(
                "the `trace` option and the `memory` option are the cycle simulator's; drop them or the `engine` option",
            ));
        }
        let ids = self.ids.as_ref().and_then(TokenIds::file);
        let inputs = Vec::from_iter([model].into_iter().chain(ids).chain(self.launch.files()));
        options.check_outputs(self.trace.as_deref().as_slice(), &inputs)?;
        Ok(self.trace.iter().try_for_each(|path| files::check_folder(path))?)
    }

    fn profiler<'a>(&self, progress: &'a mut dyn FnMut(f64)) -> Profiler<'a> {
        Profiler { dram: self.memory.addressed(), progress: Some(progress), ..Profiler::default() }
    }

    fn inquire(
        &self,
        workload: &Workload,
        inquiry: Inquiry,
        options: &Options,
    ) -> Result<design_space::Profile> {
        let run = |trace: Option<&mut dyn Write>| {
            let progress = &mut show_progress("Simulating");
            let trace = trace.map(|trace| trace as &mut dyn Write);
            let mut profile = Inquiry { changes: self.changes, ..inquiry }
                .profile(workload, Profiler { trace, ..self.profiler(progress) })?;
            profile.assumptions.label.name_file(options.machine_file.as_deref());
            Ok(profile)
        };
        let Some(path) = &self.trace else { return Ok(run(None)?) };
        let mut profile = None;
        files::write_with(path, |out| match run(Some(out)) {
            Ok(done) => {
                profile = Some(done);
                Ok(())
            }
            Err(ProfileError::Trace(cause)) => Err(Error::io("write", path)(cause)),
            Err(error) => Err(error.into()),
        })?;
        Ok(profile.expect("the file is written only once it is filled"))
    }

    fn of_model(&self, model: &Path, options: &Options) -> Result<Profile> {
        let asked = self.work.unwrap_or_default();
        let prepared = Prepared::new(model, asked, options)?;
        let Prepared { programs, work, .. } = &prepared;
        // The chunk has had its note.
        let running = Options { recipe: Recipe { chunk: None, ..options.recipe.clone() }, ..options.clone() };
        let ids = self.ids.as_ref().map(|ids| routes::first_ids(ids, work.positions(), &programs.manifest));
        let ids = ids.transpose()?;
        let routes =
            ids.as_deref().map(|ids| routes::record(model, ids, &running)).transpose()?.unwrap_or_default();
        let workload =
            |work| programs.workload(work).map(|workload| workload.routed(&routes).seeded(asked.seed));

        let calls = workload(*work)?;
        let needs_simulator = self.trace.is_some() || self.memory != MemoryModel::Fast;
        let engine = match self.engine {
            None if !needs_simulator && calls.is_step_best_estimated()? => Engine::Analytic,
            chosen => chosen.unwrap_or_default(),
        };
        let timed = self.inquire(&calls, prepared.inquiry(engine), options)?;
        let engine = timed.engine;
        let mut profile = Profile::new(timed, &programs.manifest.machine);
        if let design_space::Work::Round(position) = *work {
            let progress = &mut show_progress("Simulating a plain step");
            let plain =
                workload(design_space::Work::Decode(position))?.time(engine, self.profiler(progress))?;
            let plain_steps = profile.cycles as f64 / plain.cycles as f64;
            profile.details.round = Some(Round { plain_step_cycles: plain.cycles, plain_steps });
        }
        if self.on_device && options.devices.kind().is_board() {
            let mut running = running;
            running.devices.rtl.dram = self.memory.addressed();
            profile.details.board = Some(board::measure(model, *work, ids, &running)?);
        }
        Ok(profile)
    }

    /// The emulator runs it first, so that timing follows what its `read`s really take.
    fn of_program(&self, path: &Path, options: &Options) -> Result<Profile> {
        let recipe = &options.recipe;
        let of_models = [
            ("any option that chooses a model's work", self.work.is_some()),
            ("the `ids` option", self.ids.is_some()),
            ("the `precision` option", recipe.precision.is_some()),
            ("the `context` option", recipe.context.is_some()),
            ("the `recurrence` option", recipe.recurrence.is_some()),
            ("the `chunk` option", recipe.chunk.is_some()),
            ("the `device` option", options.devices.kind() != crate::Device::Emulator),
            ("what it is to show or write afterwards", self.launch.takes_anything()),
        ];
        if let Some((option, _)) = of_models.into_iter().find(|&(_, is_given)| is_given) {
            return Err(Error::file(path, format!("this is timed as one finished program; drop {option}")));
        }
        let launch = Launch::new(&Program::open(path)?, &self.launch, recipe.machine()?)?;
        let kernel = launch.kernel(&launch.emulate(&options.devices)?).ok_or_else(|| {
            Error::file(
                path,
                "it reads millions of words into registers, which timing cannot follow; time a shorter run",
            )
        })?;
        let timed =
            self.inquire(&kernel.workload(), Inquiry::new(self.engine.unwrap_or_default().inner()), options)?;
        Ok(Profile::new(timed, &kernel.machine))
    }
}

/// Times work on the options' machine, and finds what binds it. Unless the [`Profiling`] asks for it, no model is run, and
/// the options' device plays no part.
///
/// `model` is a hub name, a checkpoint's folder, a bare `config.json` or a compiled image. No weights are needed,
/// and none are downloaded. Experts are routed at random, from the work's seed. It may also be a program that was
/// written by hand: assembly in a file named `.s` or `.asm`, or what [`assemble`](crate::assemble) wrote.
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
    options.run_parallel(|| {
        request.check(model, options)?;
        let mut profile = match Program::is_at(model) {
            true => request.of_program(model, options)?,
            false if request.launch.gives_anything() || request.launch.takes_anything() => {
                let problem = "only a hand-written program takes the `arg` option and those that go with it; \
                               drop them, or if this is assembly give it a name that ends in .s";
                return Err(Error::file(model, problem));
            }
            false => request.of_model(model, options)?,
        };
        profile.details.memory = request.memory.keyword();
        Ok(profile)
    })
}
