//! OLMo 2, and Olmo 3, which goes by its name and has windows.

use super::layers::{MLP_WIDTH, Modules, rename_layers, transformer, windows};
use crate::error::Result;
use crate::gguf::renaming::Renaming;
use crate::gguf::rope;
use crate::gguf::settings::Settings;

const NORMS: Modules =
    &[("post_attention_norm", "post_attention_layernorm"), ("post_ffw_norm", "post_feedforward_layernorm")];

pub(super) fn olmo(settings: &mut Settings, tensors: &mut Renaming) -> Result<()> {
    let has_windows = windows(settings, 4)?.contains(&true);
    let heads = transformer(settings, tensors, if has_windows { "olmo3" } else { "olmo2" })?;
    settings.copy_size("intermediate_size", MLP_WIDTH)?;
    if has_windows {
        let base = rope::base(settings)?;
        rope::by_kind_of_layer(settings, base)?;
    }
    rename_layers(settings, tensors, heads, NORMS)
}
