//! The settings of a sweep or a comparison, against the options that they could overrule.

use millstream_design_space::{Axis, Setting};

use super::{Options, Precision};
use crate::{Error, Result};

fn find_precision(
    name: &str,
) -> std::result::Result<millstream_quantize::Precision, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Precision::find(name)?.0)
}

pub(super) fn parse(option: &'static str, texts: &[String]) -> Result<Vec<Setting>> {
    Ok(Setting::parse_all(option, texts, &find_precision)?)
}

pub(super) fn parse_axis(text: &str) -> Result<Axis> {
    Ok(Axis::parse(text, &find_precision)?)
}

/// Whether the option of a key's name is given.
pub(super) fn is_given(key: &str, options: &Options) -> bool {
    let recipe = &options.recipe;
    match key {
        "precision" => recipe.precision.is_some(),
        "context" => recipe.context.is_some(),
        "recurrence" => recipe.recurrence.is_some(),
        "chunk" => recipe.chunk.is_some(),
        _ => false,
    }
}

/// The same as [`parse`], for settings that hold everywhere, and so would leave the option of the same name no effect.
pub(super) fn parse_shared(
    option: &'static str,
    texts: &[String],
    options: &Options,
) -> Result<Vec<Setting>> {
    let settings = parse(option, texts)?;
    match settings.iter().map(Setting::key).find(|key| is_given(key, options)) {
        Some(key) => Err(Error::refusal(format!(
            "the `{option}` option and the `{key}` option both give `{key}`; keep one"
        ))),
        None => Ok(settings),
    }
}
