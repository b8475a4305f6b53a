//! Which files make a checkpoint. One walk serves the cache and the network alike.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use millstream_io::names::{CONFIG, OPTIONAL, TOKENIZERS, WEIGHTS, WEIGHTS_INDEX};

use crate::hub::error::Error;
use crate::hub::limits;
use crate::hub::name::is_plain_path;

/// How much of a model to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Only `config.json`. A later `Checkpoint` completes the same commit, so it can be vetted first.
    ConfigOnly,
    /// The configs, the tokenizer, the chat template and the safetensors weights.
    Checkpoint,
}

/// A way to put one commit's files into its snapshot folder.
pub(crate) trait Source {
    /// Whether `file` is in the folder already.
    fn has(&self, file: &str) -> bool;
    /// Puts `file` in the folder, or returns false if the commit has no such file.
    fn obtain(&self, file: &str) -> Result<bool, Error>;
}

pub(crate) fn gather(source: &dyn Source, repo: &str, snapshot: &Path, want: Want) -> Result<(), Error> {
    if !source.obtain(CONFIG)? {
        return Err(Error::NoConfig { repo: repo.to_owned() });
    }
    if want == Want::ConfigOnly {
        return Ok(());
    }
    // Weights come last, so that a snapshot with weights never lacks a small file through an interruption.
    for file in OPTIONAL {
        source.obtain(file)?;
    }
    obtain_either(source, TOKENIZERS)?;
    match obtain_either(source, [WEIGHTS, WEIGHTS_INDEX])? {
        None => Err(Error::NoSafetensors { repo: repo.to_owned() }),
        Some(WEIGHTS_INDEX) => obtain_shards(source, &snapshot.join(WEIGHTS_INDEX)),
        Some(_) => Ok(()),
    }
}

fn obtain_either(source: &dyn Source, files: [&'static str; 2]) -> Result<Option<&'static str>, Error> {
    if let Some(file) = files.into_iter().find(|file| source.has(file)) {
        return Ok(Some(file));
    }
    for file in files {
        if source.obtain(file)? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

fn obtain_shards(source: &dyn Source, path: &Path) -> Result<(), Error> {
    #[derive(serde::Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let refuse = |problem: String| Error::Index { path: path.to_owned(), problem };
    let text = millstream_io::files::read_text(path, limits::SMALL_FILE_BYTES)?;
    let index: Index = serde_json::from_str(&text).map_err(|cause| refuse(cause.to_string()))?;
    let shards: BTreeSet<String> = index.weight_map.into_values().collect();
    if !(1..=limits::SHARDS).contains(&shards.len()) {
        return Err(refuse(format!("weight_map names {} files, not 1 to {}", shards.len(), limits::SHARDS)));
    }
    if let Some(shard) = shards.iter().find(|shard| !is_plain_path(shard) || !is_weights(shard)) {
        return Err(refuse(format!(
            "weight_map names {shard:?}, which is not a safetensors file of the model"
        )));
    }
    for shard in shards {
        if !source.obtain(&shard)? {
            return Err(refuse(format!("weight_map names {shard}, which the hub does not have")));
        }
    }
    Ok(())
}

pub(crate) fn is_weights(file: &str) -> bool {
    file.ends_with(".safetensors")
}
