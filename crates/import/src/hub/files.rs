//! Which files make a checkpoint. One walk serves the cache and the network alike.

use std::path::Path;

use millstream_io::names::{CONFIG, OPTIONAL, TOKENIZERS, WEIGHTS, WEIGHTS_INDEX};

use super::Error;
use super::name::is_plain_path;
use crate::Config;
use crate::checkpoint::index;

/// How much of a model to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Only `config.json`, or the header of each part of a GGUF file. A later `Checkpoint` completes the same commit, so it can be vetted first.
    ConfigOnly,
    /// The configs, the tokenizer, the chat template and the safetensors weights, or all of a GGUF file.
    Checkpoint,
}

pub(super) enum Presence {
    /// It is in the snapshot's folder.
    Present,
    /// The commit has no such file.
    Absent,
    /// Nobody can be asked. The error is for a file that the model cannot do without.
    Unknown(Error),
}

/// Puts a file of one commit into its snapshot's folder, if it can.
pub(super) type Obtain<'a> = &'a dyn Fn(&str) -> Result<Presence, Error>;

pub(super) fn gather(obtain: Obtain, repo: &str, snapshot: &Path, want: Want) -> Result<(), Error> {
    first_of(obtain, &[CONFIG])?.ok_or_else(|| Error::NoConfig { repo: repo.to_owned() })?;
    if want == Want::ConfigOnly {
        return Ok(());
    }
    // Weights come last, so that a snapshot with weights never lacks a small file through an interruption.
    for file in OPTIONAL {
        obtain(file)?;
    }
    first_of(obtain, &TOKENIZERS)?;

    // A config that cannot be read is refused when the model is built.
    let config = Config::read(snapshot.join(CONFIG)).ok();
    let named = config.as_ref().and_then(|config| config.weights_file().ok()?);
    let choices =
        named.filter(|file| is_plain_path(file)).map_or(vec![WEIGHTS, WEIGHTS_INDEX], |file| vec![file]);
    match first_of(obtain, &choices)? {
        None => Err(Error::NoSafetensors { repo: repo.to_owned() }),
        Some(file) if is_safetensors(file) => Ok(()),
        Some(file) => obtain_shards(obtain, &snapshot.join(file)),
    }
}

/// Obtains each part of a GGUF file.
pub(super) fn gather_parts(obtain: Obtain, repo: &str, parts: &[String]) -> Result<(), Error> {
    for part in parts {
        let lacking =
            || Error::Quant { repo: repo.to_owned(), problem: format!("no {part}; try another revision") };
        first_of(obtain, &[part])?.ok_or_else(lacking)?;
    }
    Ok(())
}

/// The first of these files that the commit has.
fn first_of<'a>(obtain: Obtain, files: &[&'a str]) -> Result<Option<&'a str>, Error> {
    let mut doubt = None;
    for &file in files {
        match obtain(file)? {
            Presence::Present => return Ok(Some(file)),
            Presence::Absent => {}
            Presence::Unknown(error) => doubt = doubt.or(Some(error)),
        }
    }
    doubt.map_or(Ok(None), Err)
}

fn obtain_shards(obtain: Obtain, path: &Path) -> Result<(), Error> {
    let refuse =
        |shard: &str, problem| Error::Shard { index: path.to_owned(), shard: shard.to_owned(), problem };
    let shards = index::read_shards(path)?;
    if let Some(shard) = shards.iter().find(|shard| !is_plain_path(shard) || !is_safetensors(shard)) {
        return Err(refuse(shard, "is not a safetensors file of the model"));
    }
    for shard in &shards {
        first_of(obtain, &[shard])?.ok_or_else(|| refuse(shard, "the hub does not have"))?;
    }
    Ok(())
}

pub(super) fn is_safetensors(file: &str) -> bool {
    file.ends_with(".safetensors")
}
