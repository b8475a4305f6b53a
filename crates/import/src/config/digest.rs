//! Tells configs apart by what they say, however they are spelt. Images and sweeps store the result, so it must
//! never change: this file has its own copy of the rules of spelling, as they were when the first digests were stored.

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

/// These record where and by what a config was saved.
const PROVENANCE: [&str; 2] = ["_name_or_path", "transformers_version"];

pub(super) fn digest(fields: &Map<String, Value>) -> u64 {
    xxh3_64(plain_fields(fields).as_bytes())
}

fn plain_fields(fields: &Map<String, Value>) -> String {
    let fields = fields.iter().map(|(key, value)| (plain_word(key), value));
    let kept = fields.filter(|(key, _)| !PROVENANCE.contains(&key.as_str()));
    let mut fields =
        Vec::from_iter(kept.map(|(key, value)| format!("{}:{}", Value::from(key), plain(value))));
    fields.sort_unstable();
    format!("{{{}}}", fields.join(","))
}

fn plain(value: &Value) -> String {
    match (scalar(value), value) {
        (Some(number), _) => format!("{:016x}", number.to_bits()),
        (None, Value::Object(fields)) => plain_fields(fields),
        (None, Value::Array(items)) => format!("[{}]", Vec::from_iter(items.iter().map(plain)).join(",")),
        (None, Value::String(word)) => Value::from(plain_word(word)).to_string(),
        (None, other) => other.to_string(),
    }
}

fn plain_word(word: &str) -> String {
    word.trim().replace(['-', ' '], "_").to_ascii_lowercase()
}

/// A number, or a switch as 0 or 1.
fn scalar(value: &Value) -> Option<f64> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Object(fields) => fields.get("__float__")?.as_str()?.to_owned(),
        Value::Null | Value::Array(_) => return None,
    };
    match plain_word(&text).as_str() {
        "true" | "on" | "yes" => Some(1.0),
        "false" | "off" | "no" => Some(0.0),
        _ => {
            let digits = text.trim().replace('_', "").to_ascii_lowercase();
            let number = digits.parse().ok().or_else(|| prefixed_integer(&digits))?;
            // Zero has one sign.
            Some(if number == 0.0 { 0.0 } else { number })
        }
    }
}

fn prefixed_integer(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefixed = |(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix));
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(prefixed)?;
    let magnitude =
        i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']))? as f64;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
