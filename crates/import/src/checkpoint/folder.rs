//! Finds a checkpoint's files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use millstream_io::json;
use millstream_io::limits::CATALOGUE_BYTES;
use millstream_io::names::{CONFIG, WEIGHTS, WEIGHTS_INDEX};

use crate::error::{Error, Result};

pub(super) struct WeightFiles {
    pub index: Option<PathBuf>,
    pub shards: Vec<PathBuf>,
}

pub(super) fn config_file(folder: &Path) -> Result<PathBuf> {
    if !std::fs::metadata(folder).map_err(Error::io(folder))?.is_dir() {
        return Err(Error::file(
            folder,
            "is not a folder; name the folder that holds config.json and the weights",
        ));
    }
    let path = folder.join(CONFIG);
    if !path.exists() {
        return Err(Error::file(folder, "has no config.json; name a folder with a Hugging Face checkpoint"));
    }
    Ok(path)
}

pub(super) fn weight_files(folder: &Path) -> Result<WeightFiles> {
    let (index, single) = (folder.join(WEIGHTS_INDEX), folder.join(WEIGHTS));
    if index.exists() {
        Ok(WeightFiles { shards: listed_shards(folder, &index)?, index: Some(index) })
    } else if single.exists() {
        Ok(WeightFiles { index: None, shards: vec![single] })
    } else {
        Err(no_weights(folder))
    }
}

fn listed_shards(folder: &Path, index: &Path) -> Result<Vec<PathBuf>> {
    let root = json::read_object(index, CATALOGUE_BYTES)?;
    let names: BTreeSet<&str> = json::field(&root, "weight_map")
        .and_then(|map| map.as_object().filter(|map| !map.is_empty()))
        .and_then(|map| map.values().map(|file| file.as_str().map(str::trim)).collect())
        .ok_or_else(|| Error::file(index, "has no `weight_map` from tensors to files; download it again"))?;
    let locate = |name: &str| {
        // The name is checked, not the resolved path: the hub's cache links every file to another folder.
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            let problem =
                format!("names the shard \"{name}\", which leaves the folder; use a name within it");
            return Err(Error::file(index, problem));
        }
        let path = folder.join(name);
        if !path.exists() {
            return Err(Error::file(
                path,
                format!("is missing, though {WEIGHTS_INDEX} lists this shard; download it"),
            ));
        }
        Ok(path)
    };
    names.into_iter().map(locate).collect()
}

/// Says what the folder holds instead of weights.
fn no_weights(folder: &Path) -> Error {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let has = |endings: &[&str]| names.iter().any(|name| endings.iter().any(|ending| name.ends_with(ending)));
    let problem = if has(&[".safetensors"]) {
        format!("has safetensors files, but neither {WEIGHTS} nor {WEIGHTS_INDEX}; download the missing one")
    } else if has(&[".bin", ".pt", ".pth"]) {
        "has only pickled PyTorch weights (.bin, .pt or .pth); convert them to safetensors".to_owned()
    } else if has(&[".gguf"]) {
        "has only GGUF weights; use the original safetensors checkpoint".to_owned()
    } else {
        format!("has no weights; download {WEIGHTS}, or {WEIGHTS_INDEX} and its shards")
    };
    Error::file(folder, problem)
}
