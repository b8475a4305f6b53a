//! What a checkpoint says of its tokenizer outside `tokenizer.json`, resolved as transformers resolves it.

use millstream_io::json::field;
use millstream_io::names::{SPECIAL_TOKENS, TOKENIZER_CONFIG};
use millstream_io::{switch, whole_number};
use serde_json::{Map, Value};
use tokenizers::AddedToken;

use crate::error::{Error, bad_field};
use crate::files::{ADDED_TOKENS, TextFiles};

const DECODER: &str = "added_tokens_decoder";
const EXTRA: &str = "extra_special_tokens";
/// The older name of a list of [`EXTRA`].
const ADDITIONAL: &str = "additional_special_tokens";
/// In the order in which tokens that the vocabulary lacks get their ids.
const STANDARD_ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

pub(crate) struct TokenizerConfig {
    fields: Map<String, Value>,
    /// The tokens that are named by role, such as `eos_token`.
    pub roles: Vec<(String, AddedToken)>,
    /// Special tokens without a role.
    pub extra: Vec<AddedToken>,
}

impl TokenizerConfig {
    /// `special_tokens_map.json` overrules `tokenizer_config.json`, unless that is new enough to list its added tokens.
    pub fn read(files: &TextFiles) -> Result<Self, Error> {
        let fields = files.fields(TOKENIZER_CONFIG)?;
        let is_complete = field(&fields, DECODER).is_some();
        let map = if is_complete { Map::new() } else { files.fields_with_nulls(SPECIAL_TOKENS)? };

        let mut roles: Vec<(String, Option<AddedToken>)> =
            STANDARD_ROLES.map(|role| (role.into(), None)).into();
        for (role, token) in tokens_by_role(&fields).chain(tokens_by_role(&map)) {
            match roles.iter().position(|(known, _)| *known == role) {
                Some(index) if index < STANDARD_ROLES.len() => roles[index].1 = token,
                // For a model's own roles, the config has the last word.
                Some(_) => {}
                None => roles.extend(token.map(|token| (role, Some(token)))),
            }
        }
        let roles = roles.into_iter().filter_map(|(role, token)| Some((role, token?))).collect();

        let own = match list(TOKENIZER_CONFIG, &fields, EXTRA)?.filter(|tokens| !tokens.is_empty()) {
            None => list(TOKENIZER_CONFIG, &fields, ADDITIONAL)?,
            tokens => tokens,
        };
        let extra = match (own, list(SPECIAL_TOKENS, &map, EXTRA)?) {
            (None, None) => list(SPECIAL_TOKENS, &map, ADDITIONAL)?.unwrap_or_default(),
            (own, more) => own.into_iter().chain(more).flatten().collect(),
        };
        Ok(Self { fields, roles, extra })
    }

    /// The text of the token that has this role.
    pub fn role(&self, name: &str) -> Option<&str> {
        self.roles.iter().find(|(role, _)| role == name).map(|(_, token)| token.content.as_str())
    }

    /// A switch, unless it is left out.
    pub fn switch(&self, name: &str) -> Result<Option<bool>, Error> {
        let given = field(&self.fields, name).filter(|value| !value.is_null());
        given
            .map(|value| switch(value).ok_or_else(|| bad_field(TOKENIZER_CONFIG, name, "true or false")))
            .transpose()
    }

    pub fn is_on(&self, name: &str) -> Result<bool, Error> {
        Ok(self.switch(name)? == Some(true))
    }

    /// The added tokens that the template may write, if the config lists them.
    pub fn chat_control_tokens(&self) -> Result<Option<Vec<String>>, Error> {
        let tokens = list(TOKENIZER_CONFIG, &self.fields, "chat_control_tokens")?;
        Ok(tokens.map(|tokens| tokens.into_iter().map(|token| token.content).collect()))
    }

    /// The entries of `added_tokens_decoder` in order of id, if there is one. `special` is for those that do not say.
    pub fn added_tokens_decoder(&self, special: bool) -> Result<Option<Vec<(u32, AddedToken)>>, Error> {
        let Some(entries) = field(&self.fields, DECODER) else { return Ok(None) };
        let entries = entries.as_object().ok_or_else(|| bad_field(TOKENIZER_CONFIG, DECODER, "an object"))?;
        let read = |(key, token): (&String, &Value)| {
            whole_number(key.as_str()).zip(added_token(token, special)).ok_or_else(|| {
                bad_field(TOKENIZER_CONFIG, &format!("{DECODER}.{key}"), "a token with content, under its id")
            })
        };
        let mut tokens: Vec<(u32, _)> = entries.iter().map(read).collect::<Result<_, _>>()?;
        tokens.sort_by_key(|(id, _)| *id);
        Ok(Some(tokens))
    }

    /// The entries of the older `added_tokens.json` in order of id.
    pub fn older_added_tokens(&self, files: &TextFiles) -> Result<Vec<(u32, AddedToken)>, Error> {
        let read = |(text, id): (String, Value)| {
            let id = whole_number(&id)
                .ok_or_else(|| bad_field(ADDED_TOKENS, &format!("{text:?}"), "a token id"))?;
            let is_special = self.special_tokens().any(|token| token.content == text);
            Ok((id, AddedToken::from(text, is_special)))
        };
        let mut tokens: Vec<(u32, _)> =
            files.fields(ADDED_TOKENS)?.into_iter().map(read).collect::<Result<_, Error>>()?;
        tokens.sort_by_key(|(id, _)| *id);
        Ok(tokens)
    }

    pub fn special_tokens(&self) -> impl Iterator<Item = &AddedToken> {
        self.roles.iter().map(|(_, token)| token).chain(&self.extra)
    }
}

/// A role that is null has no token. Nor have switches such as `add_bos_token`, which share the suffix.
fn tokens_by_role(fields: &Map<String, Value>) -> impl Iterator<Item = (String, Option<AddedToken>)> {
    let extra = field(fields, EXTRA).and_then(Value::as_object).into_iter().flatten();
    let extra = extra.map(|(role, token)| (role.clone(), token));
    let plain = fields.iter().map(|(key, token)| (key.trim().to_lowercase(), token));
    let all = extra.chain(plain.filter(|(key, _)| key.ends_with("_token")));
    all.map(|(role, token)| (role, added_token(token, true)))
}

/// An object in the list's place gives roles, and no list.
fn list(file: &str, fields: &Map<String, Value>, name: &str) -> Result<Option<Vec<AddedToken>>, Error> {
    let tokens = match field(fields, name) {
        None | Some(Value::Null | Value::Object(_)) => return Ok(None),
        Some(value) => {
            value.as_array().and_then(|all| all.iter().map(|one| added_token(one, true)).collect())
        }
    };
    tokens.map(Some).ok_or_else(|| bad_field(file, name, "a list of tokens"))
}

/// A token is saved as a string, or as an object with its options.
fn added_token(token: &Value, special: bool) -> Option<AddedToken> {
    let option = |name: &str| field(token.as_object()?, name);
    let flag = |name: &str| option(name).and_then(switch);
    let content = option("content").unwrap_or(token).as_str()?;
    let special = flag("special").unwrap_or(special);
    Some(AddedToken {
        content: content.to_owned(),
        single_word: flag("single_word").unwrap_or(false),
        lstrip: flag("lstrip").unwrap_or(false),
        rstrip: flag("rstrip").unwrap_or(false),
        normalized: flag("normalized").unwrap_or(!special),
        special,
    })
}
