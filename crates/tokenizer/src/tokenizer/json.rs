//! `tokenizer.json`, through the `tokenizers` crate.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use millstream_io::names::{TOKENIZER, TOKENIZER_CONFIG};
use millstream_io::note;
use tokenizers::{
    AddedToken, Model, ModelWrapper, Normalizer, OffsetType, PreTokenizedString, PreTokenizer,
    PreTokenizerWrapper,
};

use super::spelling::Spelling;
use crate::config::TokenizerConfig;
use crate::error::{Error, in_file};
use crate::files::TextFiles;

const PREFIX_SPACE: &str = "add_prefix_space";

pub(super) struct JsonTokenizer {
    inner: tokenizers::Tokenizer,
    spelling: Spelling,
}

impl JsonTokenizer {
    pub fn new(json: &str, config: &TokenizerConfig, files: &TextFiles) -> Result<Self, Error> {
        let mut inner = guarded("is not a valid tokenizer", || load(json))?;
        let more = tokens_to_add(&inner, config, files)?;
        if !more.is_empty() {
            guarded("cannot take the added tokens of tokenizer_config.json", || inner.add_tokens(more))?;
        }
        inner.set_encode_special_tokens(config.is_on("split_special_tokens")?);
        if let Some(is_wanted) = config.switch(PREFIX_SPACE)? {
            set_prefix_space(&mut inner, is_wanted)?;
        }
        note_unapplied(config, matches!(inner.get_model(), ModelWrapper::BPE(_)))?;

        let decoder =
            guarded("has an unreadable decoder", || Ok(serde_json::to_value(inner.get_decoder())?))?;
        let spelling = Spelling::new(&decoder).map_err(|step| {
            let supported = "use a model with a byte-level or SentencePiece tokenizer";
            in_file(TOKENIZER, format!("the decoder step {step} is not supported; {supported}"))
        })?;
        Ok(Self { inner, spelling })
    }

    pub fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>, Error> {
        guarded("cannot encode the text", || {
            Ok(self.inner.encode_fast(text, add_special_tokens)?.get_ids().to_vec())
        })
    }

    /// The tokenizer's pipeline without its added tokens.
    pub fn encode_as_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        guarded("cannot encode the text", || {
            let mut words = PreTokenizedString::from(text);
            if let Some(normalizer) = self.inner.get_normalizer() {
                words.normalize(|text| normalizer.normalize(text))?;
            }
            if let Some(splitter) = self.inner.get_pre_tokenizer() {
                splitter.pre_tokenize(&mut words)?;
            }
            words.tokenize(|word| self.inner.get_model().tokenize(word.get()))?;
            Ok(words.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
        })
    }

    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    pub fn added_tokens(&self) -> Vec<AddedToken> {
        self.inner.get_added_tokens_decoder().into_values().collect()
    }

    pub fn spell(&self, id: u32, skip_special: bool, is_first: bool) -> Option<Vec<u8>> {
        let added = self.inner.get_added_vocabulary();
        let token = self.inner.id_to_token(id)?;
        match added.get_added_tokens_decoder().get(&id) {
            Some(added) if skip_special && added.special => None,
            Some(_) => {
                let is_in_model = self.inner.get_model().token_to_id(&token) == Some(id);
                Some(self.spelling.spell_added(token, is_in_model, is_first))
            }
            None => Some(self.spelling.spell(token, is_first)),
        }
    }

    pub fn leading_spaces(&self) -> usize {
        self.spelling.leading_spaces
    }
}

/// Loads without the settings that training leaves behind: truncation, padding and dropout.
fn load(json: &str) -> tokenizers::Result<tokenizers::Tokenizer> {
    let mut tokenizer: tokenizers::Tokenizer = json.parse()?;
    tokenizer.with_padding(None).with_truncation(None)?;
    if let ModelWrapper::BPE(model) = tokenizer.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        tokenizer.with_model(model);
    }
    Ok(tokenizer)
}

/// The added tokens that the other files have and `tokenizer.json` lacks, or has with other options. As in
/// transformers, each keeps its id in the vocabulary or else takes the next that is free.
fn tokens_to_add(
    tokenizer: &tokenizers::Tokenizer,
    config: &TokenizerConfig,
    files: &TextFiles,
) -> Result<Vec<AddedToken>, Error> {
    let present = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let listed = match config.added_tokens_decoder(false)? {
        Some(listed) => listed,
        None => config
            .older_added_tokens(files)?
            .into_iter()
            .filter(|(id, _)| !present.contains_key(id))
            .collect(),
    };
    let is_present = |token: &AddedToken| {
        tokenizer.token_to_id(&token.content).is_some_and(|id| present.get(&id) == Some(token))
    };
    let mut tokens: Vec<_> =
        listed.into_iter().map(|(_, token)| token).filter(|token| !is_present(token)).collect();

    let mut known: HashSet<_> = present.values().chain(&tokens).map(|token| token.content.clone()).collect();
    tokens.extend(config.special_tokens().filter(|token| known.insert(token.content.clone())).cloned());
    let with_roles: HashSet<_> = config.roles.iter().map(|(_, token)| &token.content).collect();
    for token in &mut tokens {
        token.special |= with_roles.contains(&token.content);
    }
    Ok(tokens)
}

fn note_unapplied(config: &TokenizerConfig, is_bpe: bool) -> Result<(), Error> {
    const CLEAN_UP: &str = "clean_up_tokenization_spaces";
    // transformers itself passes over this setting for BPE, unless the config insists.
    let would_clean_up =
        !is_bpe || config.is_on(&format!("{CLEAN_UP}_for_bpe_even_though_it_will_corrupt_output"))?;
    for (name, has_effect) in [(CLEAN_UP, would_clean_up), ("fix_mistral_regex", true)] {
        if has_effect && config.is_on(name)? {
            note_not_applied(name);
        }
    }
    Ok(())
}

fn note_not_applied(setting: &str) {
    note(format_args!(
        "Not applied from {TOKENIZER_CONFIG}, so replies may differ from transformers': {setting}"
    ));
}

/// Whether a text's first word is spelt as if a space stood before it. Only a plain byte-level tokenizer has a switch for it.
fn set_prefix_space(tokenizer: &mut tokenizers::Tokenizer, is_wanted: bool) -> Result<(), Error> {
    if let Some(&PreTokenizerWrapper::ByteLevel(splitter)) = tokenizer.get_pre_tokenizer() {
        tokenizer.with_pre_tokenizer(Some(splitter.add_prefix_space(is_wanted)));
        return Ok(());
    }
    let word = guarded("cannot encode the text", || tokenizer.encode("a", false))?;
    let has_space = word.get_tokens().first().is_some_and(|token| token.starts_with(['Ġ', '▁']));
    if has_space != is_wanted {
        note_not_applied(PREFIX_SPACE);
    }
    Ok(())
}

/// The library panics on some files that contradict themselves.
fn guarded<T>(problem: &'static str, call: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err("its parts do not fit together".into()))
        .map_err(|source| Error::TokenizerJson { problem, source })
}
