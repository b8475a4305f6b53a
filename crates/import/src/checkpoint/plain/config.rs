//! The config of a checkpoint whose weights are plain f32.

use serde_json::{Map, Value};

use crate::{Checkpoint, Config, quantized};

const TIED: &str = "tie_word_embeddings";

/// The config keeps its head tied only if that `may_tie`.
pub(super) fn plain(checkpoint: &Checkpoint, may_tie: bool) -> Config {
    let mut root = checkpoint.config.root().clone();
    if let Some(gguf) = checkpoint.gguf() {
        gguf.complete_config(&mut root);
    }
    make_plain(&mut root, may_tie);
    if let Some(Value::Object(inner)) = root.get_mut("text_config") {
        make_plain(inner, may_tie);
    }
    Config::from_fields(checkpoint.config.path(), root)
}

/// As Python writes it. A bare `Infinity`, which was read as a string, becomes a number again.
pub(super) fn text(config: &Config) -> String {
    let line = |line: &str| {
        let is_infinite =
            line.trim_end_matches(',').ends_with(r#" "Infinity""#) && !line.contains(r#""__float__":"#);
        format!(
            "{}\n",
            if is_infinite { line.replace(r#" "Infinity""#, " Infinity") } else { line.to_owned() }
        )
    };
    format!("{:#}", Value::from(config.root().clone())).lines().map(line).collect()
}

fn make_plain(level: &mut Map<String, Value>, may_tie: bool) {
    level.retain(|key, _| !quantized::SECTIONS.contains(&key.as_str()) && key != "transformers_weights");
    let mut set = |key: &str, older_key: &str, value: Value| {
        if let Some(older) = level.get_mut(older_key) {
            *older = value.clone();
        }
        level.insert(key.to_owned(), value);
    };
    set("dtype", "torch_dtype", "float32".into());
    if !may_tie {
        set(TIED, "tie_embedding", false.into());
    }
}
