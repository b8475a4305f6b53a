//! Tells configs apart by what they say, however they are spelt. Images and sweeps store the result, so it must
//! never change.

use millstream_io::{number, plain_word, switch};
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
    match (switch(value).map(f64::from).or_else(|| number(value)), value) {
        (Some(number), _) => format!("{:016x}", number.to_bits()),
        (None, Value::Object(fields)) => plain_fields(fields),
        (None, Value::Array(items)) => format!("[{}]", Vec::from_iter(items.iter().map(plain)).join(",")),
        (None, Value::String(word)) => Value::from(plain_word(word)).to_string(),
        (None, other) => other.to_string(),
    }
}
