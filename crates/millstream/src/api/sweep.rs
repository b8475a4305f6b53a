//! Every combination of some settings, on some models.

use std::fmt;
use std::path::{Path, PathBuf};

use millstream_design_space::{
    self as design_space, Axis, DEFAULT_POSITION, Design, Results, Setting, Shard, SweptModel, result_files,
};
use serde::{Serialize, Serializer};

use super::{Engine, Options, settings};
use crate::recipe::Recipe;
use crate::{Error, Result};

const RECHECK_CYCLES: u64 = 400_000_000;
/// Changes with the sources of the compiler and the cost model.
const STAMP: &str = env!("MILLSTREAM_TIMING_FINGERPRINT");

/// What a [`sweep`] varies, and where its results go.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    folder: PathBuf,
    axes: Vec<String>,
    shard: Option<String>,
    position: Option<usize>,
    prefill: Option<usize>,
    engine: Engine,
    recheck_cycles: Option<u64>,
    seed: u64,
}

impl Sweep {
    /// Its results go to this folder. A sweep that the folder holds already is resumed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            axes: Vec::new(),
            shard: None,
            position: None,
            prefill: None,
            engine: Engine::Analytic,
            recheck_cycles: None,
            seed: 0,
        }
    }

    /// Adds an axis, as `KEY=V1,V2`: a key of the machine, or `precision`, `recurrence`, `chunk`, `context`, `position` or
    /// `prefill`. `KEY+KEY=V1+W1,V2+W2` moves keys together.
    pub fn vary(mut self, axis: impl Into<String>) -> Self {
        self.axes.push(axis.into());
        self
    }

    /// Does only every Nth point, as `I/N`. I may count from 0 or from 1.
    pub fn shard(self, shard: impl Into<String>) -> Self {
        Self { shard: Some(shard.into()), ..self }
    }

    /// The position of each point's decode step: by default 16.
    pub fn position(self, position: usize) -> Self {
        Self { position: Some(position), ..self }
    }

    /// The length of each point's prompt: by default 256, or as many as its context holds.
    pub fn prefill(self, tokens: usize) -> Self {
        Self { prefill: Some(tokens), ..self }
    }

    /// What counts the cycles: by default the analytic engine.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// The most cycles to simulate in rechecking the analytic engine's fronts: by default 400 million.
    pub fn recheck_cycles(self, cycles: u64) -> Self {
        Self { recheck_cycles: Some(cycles), ..self }
    }

    /// Seeds the routes of experts: by default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Refuses an option that an axis or the engine would overrule.
    fn check(&self, axes: &[Axis], fixed: &[Setting], options: &Options) -> Result {
        let is_given = |key: &&str| match *key {
            // Varying the context also moves the position to its end.
            "position" | "context" if self.position.is_some() => true,
            "prefill" => self.prefill.is_some(),
            key => settings::is_given(key, options) || fixed.iter().any(|setting| setting.key() == key),
        };
        if let Some(key) = axes.iter().flat_map(Axis::keys).find(is_given) {
            return Err(Error::refusal(format!(
                "`{key}` is varied, so the option that sets it would do nothing; drop one"
            )));
        }
        if self.engine == Engine::Cycle && self.recheck_cycles.is_some() {
            return Err(Error::refusal(
                "the cycle engine leaves nothing to recheck; drop the `recheck_cycles` option",
            ));
        }
        if self.prefill == Some(0) {
            return Err(Error::refusal("the `prefill` option is 0; time at least 1 token"));
        }
        Ok(())
    }

    fn design_space(&self, paths: &[&Path], options: &Options) -> Result<design_space::Sweep> {
        let fixed = settings::parse_shared("set", &options.recipe.settings, options)?;
        let axes: Vec<Axis> =
            self.axes.iter().map(|text| settings::parse_axis(text)).collect::<Result<_>>()?;
        self.check(&axes, &fixed, options)?;

        let recipe = Recipe { settings: Vec::new(), ..options.recipe.clone() };
        let mut models = Vec::new();
        let mut shared = None;
        for path in paths {
            let (source, graph, own) = recipe.graph(path)?;
            if *shared.get_or_insert_with(|| own.clone()) != own {
                let problem = "its machine, precision or context differs from the first model's; give checkpoints in place of images";
                return Err(Error::file(path, problem));
            }
            let name = path.to_string_lossy().into_owned();
            models.push(SweptModel { name, graph, config_digest: source.config_digest()? });
        }
        let mut shared =
            shared.ok_or_else(|| Error::refusal("there is no model to sweep; give at least one"))?;
        shared.chunk = recipe.chunk;
        Ok(design_space::Sweep {
            models,
            base: Design {
                options: shared,
                position: self.position.unwrap_or(DEFAULT_POSITION),
                prefill: self.prefill,
            },
            machine_file: options.machine_file.clone(),
            fixed,
            axes,
            engine: self.engine.inner(),
            seed: self.seed,
        })
    }
}

/// What all shards of a sweep have found so far. It prints as `millstream sweep` does, and serializes as its `sweep.json`.
#[derive(Clone, Debug)]
pub struct SweepReport {
    results: Results,
    files: [PathBuf; 3],
}

impl SweepReport {
    /// Whether every point is done, and [`check`](Self::check) finds nothing wrong.
    pub fn is_complete(&self) -> bool {
        self.results.complete
    }

    /// How many points have figures. Each of the others has the reason that it cannot work.
    pub fn working_points(&self) -> usize {
        self.results.working_points
    }

    /// The page of fronts and heat maps.
    pub fn html(&self) -> &str {
        &self.results.html
    }

    /// `sweep.json`, `sweep.csv` and `report.html` in the sweep's folder.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Fails if some model works at no point, or if a point's counts do not fit in 64 bits.
    pub fn check(&self) -> Result {
        self.results.shortfall.clone().map_or(Ok(()), |shortfall| Err(shortfall.into()))
    }
}

impl Serialize for SweepReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.results.json.serialize(serializer)
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [json, csv, page] = self.files.each_ref().map(|path| path.display());
        write!(out, "{}\n\nWrote {json}, {csv} and {page}", self.results.text)
    }
}

/// Times every combination of some settings on each model, and ranks them against their area.
///
/// The options give what the axes change. Their [`set`](Options::set) holds for every point, and need be a machine only
/// together with that point's own settings. No weights are needed.
///
/// ```
/// use millstream::{Options, Sweep};
///
/// # let (config, folder) = ("../../tests/models/llama/config.json", tempfile::tempdir().unwrap());
/// let widths = Sweep::new(folder.path()).vary("vector.lanes=32,64").prefill(8);
/// let found = millstream::sweep(&[config], &widths, &Options::new())?;
/// found.check()?;
/// assert_eq!(found.working_points(), 2);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn sweep(models: &[impl AsRef<Path>], request: &Sweep, options: &Options) -> Result<SweepReport> {
    let paths = Vec::from_iter(models.iter().map(AsRef::as_ref));
    let files = result_files(&request.folder);
    options.run_parallel(|| {
        let shard = request.shard.as_deref().map_or(Ok(Shard::WHOLE), str::parse)?;
        options.check_outputs(&files.each_ref().map(PathBuf::as_path), &paths)?;
        let recheck_cycles = request.recheck_cycles.unwrap_or(RECHECK_CYCLES);
        let results =
            request.design_space(&paths, options)?.run(&request.folder, shard, recheck_cycles, STAMP)?;
        Ok(SweepReport { results, files: files.clone() })
    })
}
