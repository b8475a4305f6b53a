//! `tokenizer.json`, through the `tokenizers` crate.

use std::panic::{AssertUnwindSafe, catch_unwind};

use millstream_io::names::TOKENIZER;
use tokenizers::ModelWrapper;

use super::spelling::Spelling;
use crate::error::{Error, in_file};

pub(super) struct JsonTokenizer {
    inner: tokenizers::Tokenizer,
    spelling: Spelling,
}

impl JsonTokenizer {
    pub fn new(json: &str) -> Result<Self, Error> {
        let inner = guarded("is not a valid tokenizer", || load(json))?;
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

    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    pub fn spell(&self, id: u32, skip_special: bool, is_first: bool) -> Option<Vec<u8>> {
        let token = self.inner.id_to_token(id)?;
        let skipped = skip_special && self.inner.get_added_vocabulary().is_special_token(&token);
        (!skipped).then(|| self.spelling.spell(token, is_first))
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

/// The library panics on some files that contradict themselves.
fn guarded<T>(problem: &str, call: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err("its parts do not fit together".into()))
        .map_err(|cause| in_file(TOKENIZER, format!("{problem}: {cause}; download it again")))
}
