//! The tokens that a checkpoint names by role, such as `eos_token`.

use std::collections::BTreeMap;

use millstream_io::json::field;
use millstream_io::names::{SPECIAL_TOKENS, TOKENIZER_CONFIG};
use serde_json::Value;

use crate::Error;
use crate::files::TextFiles;

/// Maps each role to its token's text. `tokenizer_config.json` overrides the older map.
pub(crate) fn special_tokens(files: &TextFiles) -> Result<BTreeMap<String, String>, Error> {
    let mut tokens = BTreeMap::new();
    for file in [SPECIAL_TOKENS, TOKENIZER_CONFIG] {
        let fields = files.fields(file)?;
        let extra = field(&fields, "extra_special_tokens").and_then(Value::as_object).into_iter().flatten();
        let plain = fields.iter().map(|(key, token)| (key.trim().to_lowercase(), token));
        let extra = extra.map(|(role, token)| (role.clone(), token));
        for (role, token) in plain.filter(|(key, _)| key.ends_with("_token")).chain(extra) {
            // Switches such as `add_bos_token` share the suffix, and have no text.
            if let Some(text) = token_text(token) {
                tokens.insert(role, text.to_owned());
            }
        }
    }
    Ok(tokens)
}

/// A token is saved as a string, or as an object with its options.
pub(crate) fn token_text(token: &Value) -> Option<&str> {
    token.as_object().and_then(|options| field(options, "content")).unwrap_or(token).as_str()
}
