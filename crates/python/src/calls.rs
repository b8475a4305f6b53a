//! The calls that take a model's name and give a result.

use std::path::PathBuf;

use millstream::{
    Bench, Compare, Compile, Eval, Export, ExportRtl, Profiling, Reporting, Sweep, TokenIds, Tune, Verify,
};
use pyo3::prelude::*;

use crate::convert::{Axes, Settings, Several, Word};
use crate::errors::InputError;
use crate::job::Job;
use crate::keywords::Keywords;
use crate::options::{RUN, cache, chunk, machine, precision, set, target, threads};
use crate::outcome::Outcome;

#[pyfunction]
pub fn compile(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let request = keywords.set::<_, PathBuf>(Compile::new(), "out", Compile::out)?;
    let request = keywords.each::<_, PathBuf>(request, "calibrate", Compile::calibrate)?;
    let request = keywords.set(request, "calibration_windows", Compile::calibration_windows)?;
    let request = keywords.set(request, "assistant_only", Compile::assistant_only)?;
    let request = keywords.set::<_, String>(request, "emit", Compile::emit)?;
    let options = keywords.options(&[machine, set, target, precision, threads, cache])?;
    Job::call(options, move |options| Ok(Outcome::of(&millstream::compile(model, &request, options)?)))
}

#[pyfunction]
pub fn write_logits(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let ids: TokenIds = keywords.need("ids")?;
    let out: PathBuf = keywords.need("out")?;
    Job::call(keywords.options(RUN)?, move |options| {
        Ok(Outcome::of(&millstream::write_logits(model, ids, out, options)?))
    })
}

#[pyfunction]
pub fn bench(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let request = keywords.set(Bench::new(), "position", Bench::position)?;
    let request = keywords.set(request, "prefill", Bench::prefill)?;
    let request = keywords.set(request, "tokens", Bench::tokens)?;
    let request = keywords.set(request, "runs", Bench::runs)?;
    Job::call(keywords.options(RUN)?, move |options| {
        Ok(Outcome::of(&millstream::bench(model, &request, options)?))
    })
}

#[pyfunction]
pub fn profile(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let request = keywords.given_work()?.map(Profiling::new).unwrap_or_default();
    let request = request.launch(keywords.launch()?).on_device();
    let request = keywords.set(request, "changes", Profiling::changes)?;
    let request = keywords.set::<_, TokenIds>(request, "ids", Profiling::ids)?;
    let request = keywords.set(request, "engine", Profiling::engine)?;
    let request = keywords.set(request, "memory", Profiling::memory)?;
    let request = keywords.set::<_, PathBuf>(request, "trace", Profiling::trace)?;
    let lists_layers = keywords.take("layers")?.unwrap_or(false);
    Job::call(keywords.options(RUN)?, move |options| {
        let profile = millstream::profile(model, request, options)?;
        Ok(if lists_layers {
            Outcome::with_text(&profile, format_args!("{profile:#}"))
        } else {
            Outcome::of(&profile)
        })
    })
}

#[pyfunction]
pub fn report(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let request = Reporting::new(keywords.work()?);
    let request = keywords.set(request, "engine", Reporting::engine)?;
    let request = keywords.set::<_, PathBuf>(request, "out", Reporting::out)?;
    let options = keywords.options(&[machine, set, target, precision, chunk, threads, cache])?;
    Job::call(options, move |options| {
        let report = millstream::report(model, request, options)?;
        Ok((Outcome::of(&report), report.html().to_owned()))
    })
}

#[pyfunction]
pub fn sweep(mut keywords: Keywords) -> PyResult<Job> {
    let Several::<PathBuf>(models) = keywords.need("models")?;
    let request = Sweep::new(keywords.need::<PathBuf>("out")?);
    let request =
        keywords.set(request, "vary", |sweep, Axes(axes)| axes.into_iter().fold(sweep, Sweep::vary))?;
    let request = keywords.set::<_, String>(request, "shard", Sweep::shard)?;
    let request = keywords.set(request, "position", Sweep::position)?;
    let request = keywords.set(request, "prefill", Sweep::prefill)?;
    let request = keywords.set(request, "engine", Sweep::engine)?;
    let request = keywords.set(request, "recheck_cycles", Sweep::recheck_cycles)?;
    let request = keywords.set(request, "seed", Sweep::seed)?;
    let options = keywords.options(&[machine, set, target, precision, chunk, threads, cache])?;
    Job::call(options, move |options| {
        let found = millstream::sweep(&models, &request, options)?;
        Ok((Outcome::of(&found).checked(found.check()), found.html().to_owned()))
    })
}

#[pyfunction]
pub fn compare(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let Settings(of_b) = keywords.need("set")?;
    let request = of_b.into_iter().fold(Compare::new(keywords.work()?), Compare::set);
    let request = keywords.set(request, "engine", Compare::engine)?;
    let request = keywords
        .set(request, "both", |request, Settings(both)| both.into_iter().fold(request, Compare::both))?;
    let options = keywords.options(&[machine, target, precision, chunk, threads, cache])?;
    Job::call(options, move |options| {
        let comparison = millstream::compare(model, &request, options)?;
        Ok(Outcome::of(&comparison).checked(comparison.check()))
    })
}

#[pyfunction]
pub fn verify(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let request = keywords.set(Verify::new(), "position", Verify::position)?;
    let request = keywords.set(request, "prefill", Verify::prefill)?;
    let request = keywords.set(request, "tokens", Verify::tokens)?;
    let request = keywords.set::<_, TokenIds>(request, "ids", Verify::ids)?;
    let request = keywords.set(request, "memory", Verify::memory)?;
    Job::call(keywords.options(RUN)?, move |options| {
        let verification = millstream::verify(model, &request, options)?;
        Ok(Outcome::of(&verification).checked(verification.check()))
    })
}

#[pyfunction]
pub fn eval(mut keywords: Keywords) -> PyResult<Job> {
    let Several::<PathBuf>(models) = keywords.need("model")?;
    let mut models = models.into_iter();
    let model = models.next().ok_or_else(|| InputError::new_err("`model` is empty; name one or more"))?;
    let request = models.fold(Eval::new().scoring(keywords.scoring()?), Eval::model);
    let request = keywords.each::<_, PathBuf>(request, "precision", Eval::precision)?;
    let request = keywords.set(request, "float_baseline", Eval::float_baseline)?;
    let request = keywords.set(request, "layer_errors", Eval::layer_errors)?;
    let request = keywords.set::<_, PathBuf>(request, "per_token", Eval::per_token)?;
    let request = keywords.each::<_, PathBuf>(request, "text", Eval::text)?;
    let request = keywords.set(request, "contract", |request, Word(name)| request.contract(name))?;
    let request = keywords.each::<_, PathBuf>(request, "calibrate", Eval::calibrate)?;
    let request = keywords.set(request, "calibration_windows", Eval::calibration_windows)?;
    let request = keywords.set::<_, PathBuf>(request, "baseline", Eval::baseline)?;
    let options = keywords.options(&[machine, set, target, threads, cache])?;
    Job::call(options, move |options| {
        let report = millstream::eval(model, &request, options)?;
        Ok(Outcome::of(&report).checked(report.check()))
    })
}

#[pyfunction]
pub fn tune(mut keywords: Keywords) -> PyResult<Job> {
    let model: PathBuf = keywords.need("model")?;
    let out: PathBuf = keywords.need("out")?;
    let request = Tune::new().scoring(keywords.scoring()?);
    let request = keywords.set(request, "contract", |request, Word(name)| request.contract(name))?;
    let request = keywords.set(request, "bits", Tune::bits)?;
    let request = keywords.set(request, "ms_per_token", Tune::ms_per_token)?;
    let request = keywords.set(request, "front", Tune::front)?;
    let request = keywords.each::<_, PathBuf>(request, "calibrate", Tune::calibrate)?;
    let request = keywords.set(request, "calibration_windows", Tune::calibration_windows)?;
    let request = keywords.each::<_, PathBuf>(request, "selection", Tune::selection)?;
    let request = keywords.each::<_, PathBuf>(request, "held_out", Tune::held_out)?;
    let request = keywords.set(request, "margin", Tune::margin)?;
    let request = keywords.set(request, "cache_bits", Tune::cache_bits)?;
    let request = keywords.set(request, "state_bits", Tune::state_bits)?;
    let options = keywords.options(&[machine, set, target, threads, cache])?;
    Job::call(options, move |options| {
        let report = millstream::tune(model, out, &request, options)?;
        Ok(Outcome::of(&report).checked(report.check()))
    })
}

#[pyfunction]
pub fn export(mut keywords: Keywords) -> PyResult<Job> {
    let image: PathBuf = keywords.need("image")?;
    let request = Export::new(keywords.need::<PathBuf>("out")?);
    let request = keywords.set::<_, PathBuf>(request, "baseline", Export::baseline)?;
    Job::call(keywords.options(&[cache])?, move |options| {
        Ok(Outcome::of(&millstream::export(image, &request, options)?))
    })
}

#[pyfunction]
pub fn export_rtl(mut keywords: Keywords) -> PyResult<Job> {
    let request = ExportRtl::new(keywords.need::<PathBuf>("out")?);
    let request = keywords.set::<_, PathBuf>(request, "model", ExportRtl::model)?;
    let options = keywords.options(&[machine, set, target, precision, threads, cache])?;
    Job::call(options, move |options| Ok(Outcome::of(&millstream::export_rtl(&request, options)?)))
}

#[pyfunction]
pub fn list_cache(keywords: Keywords) -> PyResult<Job> {
    Job::call(keywords.options(&[cache])?, |options| Ok(Outcome::of(&millstream::list_cache(options)?)))
}

#[pyfunction]
pub fn clear_cache(mut keywords: Keywords) -> PyResult<Job> {
    let entries: Vec<String> = match keywords.take("entries")? {
        // To the library no names mean everything, which a filter that matched nothing did not ask for.
        Some(Several(entries)) if entries.is_empty() => {
            return Err(InputError::new_err(
                "`entries` is empty; name some, or leave it out to clear everything",
            ));
        }
        Some(Several(entries)) => entries,
        None => Vec::new(),
    };
    Job::call(keywords.options(&[cache])?, move |options| {
        Ok(Outcome::of(&millstream::clear_cache(&entries, options)?))
    })
}
