//! Changes an image's header or description. Flipping bytes at random would only ever hit weights. Programs are left
//! alone too: other targets cover them, and a changed one may rightly run for hours.

use libfuzzer_sys::fuzzer_mutate;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{CHECKSUM_BYTES, HEADER_BYTES};

const PAGE_BYTES: usize = 4096;

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = xxh3_64(&self.0.to_le_bytes());
        self.0 as usize % bound
    }
}

/// As libFuzzer's mutators: the image is the first `size` of `bytes`, and may grow to `most`.
pub fn image(bytes: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut dice = Dice(seed.into());
    let Some((mut description, sections)) = parts(&bytes[..size]).filter(|_| dice.below(16) > 0) else {
        let header = size.min(HEADER_BYTES);
        fuzzer_mutate(bytes, header, HEADER_BYTES.min(most));
        return if dice.below(2) == 0 { size } else { dice.below(size + 1) }.min(most);
    };
    change(&mut description, &mut dice);
    let text = description.to_string();
    let mut file = [&bytes[..24], &(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    file.resize(file.len().next_multiple_of(PAGE_BYTES), 0);
    let length = section_bytes(&description).unwrap_or(0).saturating_add(file.len() + CHECKSUM_BYTES);
    file.extend(sections);
    file.resize(length.min(most), 0);
    bytes[..file.len()].copy_from_slice(&file);
    file.len()
}

fn parts(file: &[u8]) -> Option<(Value, &[u8])> {
    let length = u64::from_le_bytes(*file.get(24..)?.first_chunk()?) as usize;
    let description = serde_json::from_slice(file[HEADER_BYTES..].get(..length)?).ok()?;
    Some((description, file.get((HEADER_BYTES + length).next_multiple_of(PAGE_BYTES)..)?))
}

/// What a description says that its sections take, so that a changed one can still match its file.
fn section_bytes(description: &Value) -> Option<usize> {
    let (table, count) = (&description["embedding"], |value: &Value| Some(value.as_u64()? as usize));
    let element_bytes = if table["element"] == "f32" { 4 } else { 2 };
    let embeddings =
        count(&table["rows"])?.checked_mul(count(&table["cols"])?)?.checked_mul(element_bytes)?;
    let files = description["text_files"].as_array()?.iter().map(|file| &file[1]);
    // Version 1 keeps most fields in its manifest.
    let dram = &description.get("manifest").unwrap_or(description)["dram"];
    let mut lengths = files.chain([&dram["read_only_bytes"]]);
    lengths.try_fold(embeddings, |sum, length| sum.checked_add(count(length)?))
}

/// Walks down at random, so that long lists get no more than their share.
fn change(value: &mut Value, dice: &mut Dice) {
    match value {
        Value::Object(fields) => {
            let chosen = dice.below(fields.len().max(1));
            // Most of what can go wrong in version 1 is in its manifest.
            let favour = fields.contains_key("manifest") && dice.below(2) == 0;
            let field = if favour { fields.get_mut("manifest") } else { fields.values_mut().nth(chosen) };
            field.into_iter().for_each(|field| change(field, dice));
        }
        Value::Array(items) if !items.is_empty() => {
            let chosen = dice.below(items.len());
            match dice.below(8) {
                0 => drop(items.remove(chosen)),
                1 => items.push(items[chosen].clone()),
                _ => change(&mut items[chosen], dice),
            }
        }
        Value::Number(_) | Value::Null => {
            let (old, power) = (value.as_u64().unwrap_or(0), 1 << dice.below(64));
            let new = [0, 1, old.wrapping_add(1), old.wrapping_sub(1), old / 2, old ^ power, power, u64::MAX];
            *value = new[dice.below(new.len())].into();
        }
        Value::Bool(on) => *on = !*on,
        Value::String(text) => {
            let mut bytes = [text.as_bytes(), &[0; 8]].concat();
            let length = fuzzer_mutate(&mut bytes, text.len(), text.len() + 8);
            *text = String::from_utf8_lossy(&bytes[..length]).into_owned();
        }
        Value::Array(_) => {}
    }
}
