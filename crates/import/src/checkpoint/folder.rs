//! Finds a checkpoint's files.

use std::path::{Component, Path, PathBuf};

use millstream_io::names::{CONFIG, WEIGHTS, WEIGHTS_INDEX};
use millstream_io::note;

use super::index::read_shards;
use crate::Config;
use crate::error::{Error, Result};
use crate::gguf::parts::has_extension;

/// Beside it, transformers applies an adapter to the weights.
const ADAPTER_CONFIG: &str = "adapter_config.json";

pub(super) struct WeightFiles {
    pub index: Option<PathBuf>,
    pub shards: Vec<PathBuf>,
}

pub(super) fn config_file(folder: &Path) -> Result<PathBuf> {
    if !folder.metadata().map_err(millstream_io::Error::io("read", folder))?.is_dir() {
        return Err(Error::file(
            folder,
            "is not a folder; name the folder that holds config.json and the weights, or a GGUF file",
        ));
    }
    if folder.join(ADAPTER_CONFIG).exists() {
        return Err(Error::Adapter { path: folder.to_owned(), evidence: ADAPTER_CONFIG.to_owned() });
    }
    let path = folder.join(CONFIG);
    if !path.exists() {
        let problem = "has no config.json; name a folder with a Hugging Face checkpoint";
        return Err(only_gguf(folder).unwrap_or_else(|| Error::file(folder, problem)));
    }
    Ok(path)
}

/// Chooses as transformers does: the file that the config names, or else the whole file, or else the index.
pub(super) fn weight_files(folder: &Path, config: &Config) -> Result<WeightFiles> {
    if let Some(name) = config.weights_file()? {
        let path = listed_file(folder, name, config.path())?;
        return if name.ends_with(".json") { sharded(folder, path) } else { Ok(whole(path)) };
    }
    let single = folder.join(WEIGHTS);
    let index = folder.join(WEIGHTS_INDEX);
    match (single.exists(), index.exists()) {
        (false, false) => Err(no_weights(folder)),
        (false, true) => sharded(folder, index),
        (true, false) => Ok(whole(single)),
        (true, true) => match sharded(folder, index) {
            // The file is then not the whole model, but one of its shards. MLX writes an index even for one.
            Ok(files) if files.shards.contains(&single) => Ok(files),
            _ => {
                note(format_args!(
                    "Reading {}, and not the {WEIGHTS_INDEX} beside it, as transformers does",
                    single.display()
                ));
                Ok(whole(single))
            }
        },
    }
}

fn whole(path: PathBuf) -> WeightFiles {
    WeightFiles { index: None, shards: vec![path] }
}

fn sharded(folder: &Path, index: PathBuf) -> Result<WeightFiles> {
    let shards =
        read_shards(&index)?.iter().map(|name| listed_file(folder, name, &index)).collect::<Result<_>>()?;
    Ok(WeightFiles { index: Some(index), shards })
}

/// A file that another, `lister`, names.
fn listed_file(folder: &Path, name: &str, lister: &Path) -> Result<PathBuf> {
    // The name is checked, not the resolved path: the hub's cache links every file to another folder.
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        let problem =
            format!("names the file \"{name:.200}\", which leaves the folder; use a name within it");
        return Err(Error::file(lister, problem));
    }
    let path = folder.join(name);
    if !path.exists() {
        return Err(Error::file(
            lister,
            format!("names the file \"{name:.200}\", which is missing; download it"),
        ));
    }
    Ok(path)
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// A folder often has several, and each is a whole model.
fn only_gguf(folder: &Path) -> Option<Error> {
    let first = file_names(folder).into_iter().filter(|name| has_extension(name)).min()?;
    Some(Error::file(
        folder,
        format!("has its weights as GGUF; name the file, such as {}", folder.join(first).display()),
    ))
}

/// Says what the folder holds instead of weights.
fn no_weights(folder: &Path) -> Error {
    let names = file_names(folder);
    let has = |endings: &[&str]| names.iter().any(|name| endings.iter().any(|ending| name.ends_with(ending)));
    let problem = if has(&[".safetensors"]) {
        format!("has safetensors files, but neither {WEIGHTS} nor {WEIGHTS_INDEX}; download the missing one")
    } else if has(&[".bin", ".pt", ".pth"]) {
        "has only pickled PyTorch weights (.bin, .pt or .pth); convert them to safetensors".to_owned()
    } else if let Some(error) = only_gguf(folder) {
        return error;
    } else {
        format!("has no weights; download {WEIGHTS}, or {WEIGHTS_INDEX} and its shards")
    };
    Error::file(folder, problem)
}
