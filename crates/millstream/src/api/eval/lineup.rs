//! The candidates of one `eval`, and the checkpoint that they share.

use std::path::{Path, PathBuf};

use millstream_accuracy::{Candidate, Entry, Evaluator, Windows};
use millstream_compiler::{Options as Compiling, compile_programs};
use millstream_graph::Model;
use millstream_image::Image;
use millstream_quantize::{AnyFormat, Fits, Precision};

use super::Eval;
use crate::api::precision::find_any;
use crate::recipe::Recipe;
use crate::source::Source;
use crate::{Error, Options, Result};

/// Whatever can be refused quickly has been, and nothing has been compiled yet.
pub(super) struct Lineup {
    /// The checkpoint's folder or file.
    pub(super) place: PathBuf,
    plans: Vec<(String, Plan)>,
}

enum Plan {
    Image(Box<Image>),
    Compile(Box<Compiling>, Option<Box<Precision<AnyFormat>>>),
}

/// A precision that was asked for.
struct Asked {
    name: String,
    /// The other options, with this precision or its stand-in.
    options: Options,
    own_formats: Option<Precision<AnyFormat>>,
}

impl Asked {
    /// That of the options, and then each of the request's.
    fn all(request: &Eval, options: &Options) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        if options.recipe.precision.is_some() || request.precisions.is_empty() {
            let name = options.precision_path.as_ref().map(|path| path.display().to_string());
            let name = name.unwrap_or(options.recipe.options(0)?.precision.to_string());
            all.push(Self { name, options: options.clone(), own_formats: None });
        }
        for name in &request.precisions {
            let (map, file) = find_any(name)?;
            let options = options.clone().precision(crate::Precision(map.with_stand_ins(), file));
            let own_formats = map.own_format().is_some().then_some(map);
            all.push(Self { name: name.display().to_string(), options, own_formats });
        }
        Ok(all)
    }

    fn plan(&self, graph: &Model, request: &Eval, window: usize) -> Result<(String, Plan)> {
        if self.own_formats.is_some() && request.calibrates() {
            return Err(Error::refusal(format!(
                "{} has formats that the device lacks, which are rounded plainly; leave out the `calibrate` option, \
                 and give the calibrated candidates as images",
                self.name
            )));
        }
        let compiling = self.options.recipe.on_a_machine_that_holds(|recipe, _| {
            let compiling = recipe.options(window)?;
            compile_programs(graph, &compiling, &[])?;
            Ok(compiling)
        });
        let compiling = compiling.map_err(|error| self.options.name_the_map(error))?;
        Ok((self.name.clone(), Plan::Compile(compiling.into(), self.own_formats.clone().map(Box::new))))
    }
}

impl Lineup {
    /// Each image, and the checkpoint at each precision, in the order of the `models`.
    pub(super) fn new(models: &[&Path], request: &Eval, options: &Options) -> Result<Self> {
        let window = request.scoring.compile_options(options, !request.texts.is_empty())?.least_context;
        let asked = Asked::all(request, options)?;
        let sources = models.iter().map(|model| Source::find(model)).collect::<Result<Vec<_>>>()?;
        let checkpoints = Vec::from_iter(sources.iter().filter(|source| !matches!(source, Source::Image(_))));
        let recipe = match (&checkpoints[..], &asked[..]) {
            ([_, _, ..], _) => {
                return Err(Error::refusal(
                    "candidates are compared on one checkpoint; give one, and any of its images",
                ));
            }
            ([_], _) if request.baseline.is_some() => {
                return Err(Error::refusal(
                    "the `baseline` option applies only to images, and a checkpoint is given",
                ));
            }
            // The precisions are then the checkpoint's, and say nothing of the images.
            ([_], _) => Recipe { precision: None, ..options.recipe.clone() },
            ([], [only]) if only.own_formats.is_none() && !request.calibrates() => {
                only.options.recipe.clone()
            }
            ([], _) => {
                let problem = "this image is compiled already; for other precisions or weights, give its checkpoint too";
                return Err(Error::file(models[0], problem));
            }
        };
        let (mut plans, mut checkpoint) = (Vec::new(), checkpoints.first().map(|&source| source.clone()));
        checkpoint = request.baseline.as_deref().map(Source::find).transpose()?.or(checkpoint);
        for source in &sources {
            if let Source::Image(path) = source {
                let (image, remedy) = (recipe.open(path)?, "name it with the `baseline` option");
                if checkpoint.is_none() {
                    checkpoint = Some(Source::of_image(&image, path, recipe.cache.as_ref(), remedy)?);
                }
                plans.push((path.display().to_string(), Plan::Image(image.into())));
            } else {
                let graph = source.checked_model()?;
                for asked in &asked {
                    plans.push(asked.plan(&graph, request, window)?);
                }
            }
        }
        let mut earlier = std::collections::HashSet::new();
        if let Some((name, _)) = plans.iter().find(|(name, _)| !earlier.insert(name)) {
            return Err(Error::refusal(format!("the candidate {name} is given twice; give it once")));
        }
        Ok(Self { place: checkpoint.expect("there is a model").weights()?, plans })
    }

    /// Refuses an image of another checkpoint, and a context that cannot hold a window.
    pub(super) fn check(&self, evaluator: &Evaluator, windows: Windows) -> Result {
        for (name, plan) in &self.plans {
            let context = match plan {
                Plan::Image(image) if !image.provenance().has_checkpoint_of(&evaluator.bundle.provenance) => {
                    return Err(Error::file(Path::new(name), millstream_accuracy::Error::OtherCheckpoint));
                }
                Plan::Image(image) => Some(image.manifest().context),
                Plan::Compile(compiling, _) => compiling.context,
            };
            context.map_or(Ok(()), |context| windows.check_context(context))?;
        }
        Ok(())
    }

    /// How many candidates are no image yet.
    pub(super) fn compiled(&self) -> usize {
        self.plans.iter().filter(|(_, plan)| matches!(plan, Plan::Compile(..))).count()
    }

    /// Compiles what is no image yet: plainly and through the cache, or with the `fits`.
    pub(super) fn entries(
        self,
        evaluator: &Evaluator,
        fits: Option<&Fits>,
        options: &Options,
    ) -> Result<Vec<Entry>> {
        let entry = |(name, plan)| {
            let (image, own_formats) = match plan {
                Plan::Image(image) => (*image, None),
                Plan::Compile(compiling, own) if fits.is_some() => {
                    (evaluator.bundle.image_in_memory(&compiling, fits)?, own)
                }
                Plan::Compile(compiling, own) => {
                    (options.recipe.cache()?.image(&self.place, &compiling)?, own)
                }
            };
            Ok(Entry { name, candidate: Candidate::new(image), own_formats: own_formats.map(|map| *map) })
        };
        self.plans.into_iter().map(entry).collect()
    }
}
