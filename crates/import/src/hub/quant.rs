//! Which of a repository's files `owner/name:QUANT` means.

use std::collections::BTreeSet;

use super::Error;
use super::name::is_plain_path;
use crate::gguf::parts::{PartName, has_extension};

/// In the names of files that go with a model: its projector for pictures, its statistics, and its draft networks.
const COMPANIONS: [&str; 2] = ["mmproj", "imatrix.gguf"];
const DRAFTS: [&str; 4] = ["mtp-", "dflash-", "eagle3-", "dspark-"];
/// Marks Unsloth's variant of a quantization, which may stand beside the usual one.
const VARIANT: &str = "ud-";
/// A message names so many files.
const FILES_SHOWN: usize = 40;

/// The parts of the one model whose path is `quant`, or has it as a word in any letter case.
pub(super) fn choose(repo: &str, files: &[String], quant: &str) -> Result<Vec<String>, Error> {
    if files.iter().any(|file| file == quant) && has_extension(quant) {
        return Ok(parts_of(quant));
    }
    let models = Vec::from_iter(files.iter().map(String::as_str).filter(|file| is_a_model(file)));
    let with = |word: &str| Vec::from_iter(models.iter().copied().filter(|file| has_word(file, word)));
    let (mut matching, variants) = (with(quant), with(&format!("{VARIANT}{quant}")));
    if variants.len() < matching.len() {
        matching.retain(|file| !variants.contains(file));
    }
    // A model may be there both whole and in parts.
    let stems = BTreeSet::from_iter(matching.iter().map(|file| stem(file)));
    let refuse = |problem: &str, shown: &[&str]| {
        let shown = &shown[..shown.len().min(FILES_SHOWN)];
        let choices = if shown.is_empty() {
            "choose a repository with GGUF files".to_owned()
        } else {
            format!("name one of {}", shown.join(", "))
        };
        Error::Quant { repo: repo.to_owned(), problem: format!("{problem} for :{quant}; {choices}") }
    };
    match matching.iter().min_by_key(|file| file.len()) {
        Some(file) if stems.len() == 1 => Ok(parts_of(file)),
        Some(_) => Err(refuse("several GGUF files", &matching)),
        None => Err(refuse("no GGUF file", &models)),
    }
}

fn parts_of(file: &str) -> Vec<String> {
    PartName::parse(file).map_or_else(|| vec![file.to_owned()], |name| name.all())
}

fn stem(file: &str) -> &str {
    PartName::parse(file)
        .map_or_else(|| file.rsplit_once('.').map_or(file, |(stem, _)| stem), |name| name.stem)
}

/// Whether a file is a language model, or the first part of one.
fn is_a_model(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file).to_lowercase();
    has_extension(file)
        && is_plain_path(file)
        && PartName::parse(file).is_none_or(|name| name.number == 1)
        && !COMPANIONS.iter().any(|mark| name.contains(mark))
        && !DRAFTS.iter().any(|mark| name.starts_with(mark))
}

/// `F16` is no word of `BF16`, nor `Q4_K` of `Q4_K_M`.
fn has_word(file: &str, word: &str) -> bool {
    let (file, word) = (file.to_lowercase(), word.to_lowercase());
    file.match_indices(&word).any(|(at, _)| {
        (at == 0 || file[..at].ends_with(['-', '.', '/', '_']))
            && file[at + word.len()..].starts_with(['-', '.'])
    })
}
