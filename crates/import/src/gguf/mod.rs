//! llama.cpp's files, read as the checkpoint that they were converted from.
//!
//! The keys become a config, the tensors get back their names and their order, and the vocabulary becomes a tokenizer's
//! files. So nothing after this module knows of GGUF.

mod architectures;
mod blocks;
mod files;
mod header;
mod metadata;
pub(crate) mod parts;
mod renaming;
mod rope;
mod settings;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

pub(crate) use files::Need;
use files::{Files, header_of};
use metadata::Metadata;
use millstream_graph::Model;
use renaming::Renaming;
use rope::Divisors;
use serde_json::{Map, Value};
use settings::Settings;
pub(crate) use text::NamedFiles;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::tensor::{Extent, Shard, Tensor};

/// A model's files, in transformers' terms.
pub(crate) struct Translation {
    pub config: Config,
    pub parts: Vec<Arc<Shard>>,
    /// By their names without prefixes.
    pub tensors: Vec<(String, Tensor)>,
    /// Each tensor's name in the file, and its bytes.
    pub stored: Vec<(String, Extent)>,
    pub remainder: Remainder,
}

/// What a config and tensors do not say of a GGUF model.
#[derive(Debug)]
pub(crate) struct Remainder {
    first_part: Arc<Shard>,
    architecture: String,
    vocabulary: usize,
    divisors: Divisors,
    /// The key behind each field of the config.
    origins: BTreeMap<&'static str, String>,
    /// llama.cpp's name for each tensor that is absent.
    absent: HashMap<String, String>,
}

pub(crate) fn translate(path: &Path, need: Need) -> Result<Translation> {
    let Files { parts, tensors, stored, .. } = Files::open(path, need)?;
    let first_part = parts[0].clone();
    let header = header_of(&parts[0])?;
    let metadata = Metadata { path: &parts[0].path, keys: &header.keys };
    let (architecture, translate) = architectures::find(metadata)?;
    let mut settings = Settings::new(metadata, architecture)?;
    let mut tensors = Renaming::new(tensors);

    let vocabulary = architectures::common_fields(metadata, &mut settings, &tensors)?;
    translate(&mut settings, &mut tensors)?;
    let divisors = Divisors::take(&mut settings, &mut tensors)?;
    settings.refuse_unread()?;
    tensors.pass_over(settings.layers..settings.layers + settings.prediction_layers);
    tensors.refuse_leftovers(architecture)?;

    let Settings { config, origins, .. } = settings;
    let Renaming { renamed, absent, .. } = tensors;
    let config = Config::from_fields(&first_part.path, config);
    let remainder = Remainder {
        first_part,
        architecture: architecture.to_owned(),
        vocabulary,
        divisors,
        origins,
        absent,
    };
    Ok(Translation { config, parts, tensors: renamed, stored, remainder })
}

impl Remainder {
    /// Completes the model that was built from the config.
    pub fn complete(&self, built: Result<Model>) -> Result<Model> {
        let mut model = built.map_err(|error| self.in_its_terms(error))?;
        self.divisors.apply(&mut model)?;
        Ok(model)
    }

    /// Adds what transformers needs in a config, and Millstream reads elsewhere or not at all.
    pub fn complete_config(&self, config: &mut Map<String, Value>) {
        self.divisors.state_in(config);
        // An architecture's default may lie outside this vocabulary.
        config.entry("pad_token_id").or_insert(Value::Null);
    }

    /// Names the key behind a field that is refused.
    fn in_its_terms(&self, error: Error) -> Error {
        let Error::Field { path, field, problem } = error else { return error };
        let outermost = field.split('.').next().unwrap_or_default();
        match self.origins.get(outermost) {
            Some(key) => Error::Field {
                path,
                field: key.clone(),
                problem: format!("gives `{field}`, which {problem}"),
            },
            None => Error::Field { path, field, problem },
        }
    }

    /// The error for a tensor that the model needs, by its name without prefixes.
    pub fn missing(&self, name: &str) -> Error {
        let name = self.absent.get(name).map_or(name, String::as_str);
        Error::file(
            &self.first_part.path,
            format!("tensor `{name}` is missing; download or convert the model again"),
        )
    }

    /// The error for a tensor that the model has no use for.
    pub fn left_out(&self, tensor: &Tensor) -> Error {
        tensor.error(renaming::no_place(&self.architecture))
    }

    /// The tokenizer, the template and the settings of generation, as transformers' files.
    pub fn text_files(&self) -> Result<NamedFiles> {
        let header = header_of(&self.first_part)?;
        let files =
            text::files(Metadata { path: &self.first_part.path, keys: &header.keys }, self.vocabulary)?;
        self.first_part.check_unchanged().map(|()| files)
    }
}
