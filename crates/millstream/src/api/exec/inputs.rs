//! What a hand-written program finds in DRAM: plain numbers, and matrices that are packed for it.

use std::path::{Path, PathBuf};

use millstream_io::{files, float, json, note, same_word};
use millstream_isa::{DramLayout, Format, LINE_BYTES};
use millstream_quantize::pack_rows;
use serde::Serialize;

use crate::api::program::{WRITABLE_BYTES, WRITABLE_START};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Input {
    File(PathBuf),
    Floats(Vec<f32>),
}

/// A matrix that is to be packed.
#[derive(Clone, Debug)]
pub(super) struct Matrix {
    pub(super) address: u64,
    pub(super) format: String,
    pub(super) inputs: usize,
    pub(super) weights: PathBuf,
}

/// A matrix in DRAM, with what a `matmul` must know of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// Of its first tile.
    pub address: u64,
    /// From tile to tile.
    pub stride: usize,
    /// Such as `w4`.
    pub format: &'static str,
    /// The weights in a row.
    pub inputs: usize,
    /// Its rows.
    pub outputs: usize,
}

/// Bytes for an address.
pub(super) type Write = (u64, Vec<u8>);

impl Input {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Floats(_) => None,
        }
    }

    pub(super) fn write(&self, dram: DramLayout) -> Result<Write> {
        let bytes = match self {
            Self::File(path) => read_input(path)?,
            Self::Floats(values) => little_endian(values),
        };
        let room = dram.writable_bytes();
        if bytes.len() as u64 > room {
            return Err(Error::refusal(format!(
                "the `input` option gives {} bytes, but {room} of DRAM are writable; give fewer, or raise `memory.bytes`",
                bytes.len()
            )));
        }
        Ok((WRITABLE_START, bytes))
    }
}

impl Matrix {
    /// Packs it, unless it would lie outside writable DRAM or on any `earlier` bytes.
    pub(super) fn pack(&self, dram: DramLayout, earlier: &[Write]) -> Result<(Packed, Write)> {
        let Self { address, inputs, .. } = *self;
        let refusal = |problem: String| Error::file(&self.weights, format!("the `matrix` option: {problem}"));
        let format =
            Format::ALL.iter().copied().find(|format| same_word(format.name(), &self.format)).ok_or_else(
                || {
                    let names = Vec::from_iter(Format::ALL.iter().map(|format| format.name())).join(", ");
                    refusal(format!("the format is `{}`, but must be one of {names}", self.format))
                },
            )?;
        let finite = |text: &str| float(text).filter(|weight| weight.is_finite());
        let weights = json::read_numbers(&self.weights, "a finite f32", finite)?;
        if weights.is_empty() || !weights.len().is_multiple_of(inputs) {
            let count = weights.len();
            return Err(refusal(format!(
                "{count} weights are no whole rows of {inputs}; give one row after another"
            )));
        }
        let outputs = weights.len() / inputs;
        let end = address.saturating_add(format.matrix_bytes(outputs, inputs));
        if !address.is_multiple_of(LINE_BYTES as u64)
            || address < dram.read_only_bytes
            || end > dram.total_bytes
        {
            return Err(refusal(format!(
                "it would lie from {address:#x} to {end:#x}; start it at a multiple of {LINE_BYTES}, and keep it between \
                 {:#x} and {:#x}",
                dram.read_only_bytes, dram.total_bytes
            )));
        }
        let mut taken = earlier.iter().map(|(start, bytes)| *start..start + bytes.len() as u64);
        if let Some(other) = taken.find(|other| other.start < end && address < other.end) {
            return Err(refusal(format!(
                "from {address:#x} to {end:#x} it would cover what lies from {:#x} to {:#x}; move it",
                other.start, other.end
            )));
        }
        let packed =
            Packed { address, stride: format.tile_bytes(inputs), format: format.name(), inputs, outputs };
        Ok((packed, (address, pack_rows(format, &weights, inputs))))
    }
}

fn little_endian(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn read_input(path: &Path) -> Result<Vec<u8>> {
    const ENTRY: &str = "an f32";
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return Ok(little_endian(&json::read_numbers(path, ENTRY, float)?));
    }
    let bytes = files::read(path, WRITABLE_BYTES)?;
    let text = files::decode_text(path, &bytes).ok().filter(|text| is_printable(text));
    match text {
        Some(text) if is_meant_as_json(&text) => {
            return Ok(little_endian(&json::parse_numbers(path, &text, ENTRY, float)?));
        }
        Some(text) if text.contains(char::is_whitespace) => {
            note(format_args!(
                "{} looks like text, but is no JSON array, so its raw bytes are taken",
                path.display()
            ));
        }
        _ => {}
    }
    Ok(bytes)
}

fn is_printable(text: &str) -> bool {
    text.chars().all(|letter| !letter.is_control() || letter.is_whitespace())
}

/// Faulty, truncated or wrapped JSON counts too, since its bytes would make a wrong result.
fn is_meant_as_json(text: &str) -> bool {
    let text = text.trim();
    let is_closed = text.starts_with(['[', '{']) && text.ends_with([']', '}']);
    let is_cut = text.starts_with('[') && text.chars().all(|letter| "[+-.0123456789".contains(letter));
    is_closed || is_cut || text.contains('[') && text.contains(',')
}
