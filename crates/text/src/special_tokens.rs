//! The tokens that a checkpoint names by role, such as `eos_token`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Error;
use crate::files::{SPECIAL_TOKENS, TOKENIZER_CONFIG, TextFiles};

/// Maps each role to its token's text. `tokenizer_config.json` overrides the older map.
pub(crate) fn special_tokens(files: &TextFiles) -> Result<BTreeMap<String, String>, Error> {
    let mut tokens = BTreeMap::new();
    for file in [SPECIAL_TOKENS, TOKENIZER_CONFIG] {
        let fields = files.fields(file)?;
        let extra = fields.get("extra_special_tokens").and_then(Value::as_object).into_iter().flatten();
        for (role, token) in fields.iter().filter(|(key, _)| key.ends_with("_token")).chain(extra) {
            // Switches such as `add_bos_token` share the suffix, and have no text.
            if let Some(text) = token_text(token) {
                tokens.insert(role.clone(), text.to_owned());
            }
        }
    }
    Ok(tokens)
}

/// A token is saved as a string, or as an object with its options.
pub(crate) fn token_text(token: &Value) -> Option<&str> {
    token.get("content").unwrap_or(token).as_str()
}
