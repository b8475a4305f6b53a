//! The texts that come with Millstream: prose, chat, code and other languages, all of them model-written.

use super::documents::first_windows;
use super::{Text, Window};
use crate::{Encoder, Error, Result};

/// How many kinds of text there are.
pub(crate) const KINDS: usize = 4;
const KIND_NAMES: [&str; KINDS] = ["prose", "chat", "code", "other languages"];

/// Each has documents of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Calibration,
    Selection,
    HeldOut,
}

macro_rules! kinds_in {
    ($folder:literal) => {
        [
            include_str!(concat!("../../texts/", $folder, "/prose.jsonl")),
            include_str!(concat!("../../texts/", $folder, "/chat.jsonl")),
            include_str!(concat!("../../texts/", $folder, "/code.jsonl")),
            include_str!(concat!("../../texts/", $folder, "/languages.jsonl")),
        ]
    };
}

impl Purpose {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Calibration => "calibration",
            Self::Selection => "selection",
            Self::HeldOut => "held-out",
        }
    }

    /// Each kind's name, and a window of up to `length` tokens from the start of each of its documents.
    pub(crate) fn windows(self, encoder: &Encoder, length: usize) -> Result<Vec<(String, Vec<Window>)>> {
        let records = match self {
            Self::Calibration => kinds_in!("calibration"),
            Self::Selection => kinds_in!("selection"),
            Self::HeldOut => kinds_in!("held-out"),
        };
        let of_kind = |(kind, records): (&str, &str)| {
            let name = format!("built-in {kind}");
            let read = |records: &str| Text::new(&name, records).documents(encoder, false);
            let documents = match read(records) {
                // A base model has no chat template, and some templates refuse a system message.
                Err(Error::Record { .. }) => read(&as_transcripts(records))?,
                documents => documents?,
            };
            Ok((name.clone(), first_windows(&documents.unwrap_or_default(), encoder, length)?))
        };
        KIND_NAMES.into_iter().zip(records).map(of_kind).collect()
    }
}

/// Records of conversations as records of text, in which each turn follows its role's name.
fn as_transcripts(records: &str) -> String {
    let transcript = |line: &str| {
        let record: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        let turn = |turn: &serde_json::Value| {
            Some(format!("{}: {}\n\n", turn["role"].as_str()?, turn["content"].as_str()?))
        };
        let text = String::from_iter(record["messages"].as_array().into_iter().flatten().filter_map(turn));
        format!("{}\n", serde_json::json!({ "text": text }))
    };
    records.lines().map(transcript).collect()
}

/// The windows of all kinds, in an order of which any start has each kind in its proportion.
pub(crate) fn interleaved(kinds: Vec<(String, Vec<Window>)>) -> Vec<Window> {
    let mut placed = Vec::new();
    for (_, windows) in kinds {
        let count = windows.len() as f64;
        placed.extend(
            windows.into_iter().enumerate().map(|(number, window)| ((number as f64 + 0.5) / count, window)),
        );
    }
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, window)| window).collect()
}
