//! Which kind each layer is, by `layer_types` or by an architecture's own pattern.

use crate::config::Fields;
use crate::error::Result;
use crate::limits;

/// The entries of `layer_types` in a hybrid, and whether each is recurrent. The last two are older names.
pub(crate) const RECURRENT: &[(&str, bool)] =
    &[("full_attention", false), ("linear_attention", true), ("attention", false), ("mamba", true)];

const SLIDING: &[(&str, bool)] = &[("full_attention", false), ("sliding_attention", true)];

/// A pattern over layers' indices that leaves out the last of every `period`.
pub(crate) fn all_but_every(period: usize) -> impl Fn(usize) -> bool {
    move |index| !(index + 1).is_multiple_of(period)
}

/// `sliding_window`, which null turns off.
pub(crate) fn window(config: &Fields, default: Option<usize>) -> Result<Option<usize>> {
    config.nullable_size("sliding_window", default, limits::CONTEXT)
}

/// Whether each layer has the window: as `layer_types` says, or else by the `usual` pattern.
pub(crate) fn sliding_layers(
    config: &Fields,
    layers: usize,
    window: Option<usize>,
    usual: impl Fn(usize) -> bool,
) -> Result<Vec<bool>> {
    let listed = config.layer_list("layer_types", layers..=layers, SLIDING)?;
    let is_sliding = listed.unwrap_or_else(|| (0..layers).map(usual).collect());
    if window.is_none() && is_sliding.contains(&true) {
        let problem = "gives no window, though some layers are sliding; set it, with `use_sliding_window` if the \
                       config has that, or change `layer_types`";
        return Err(config.error("sliding_window", problem));
    }
    Ok(is_sliding)
}
