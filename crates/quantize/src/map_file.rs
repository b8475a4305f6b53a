//! The schema of a precision map's file. Version 2 added `image`, `image_checksum` and formats that the device lacks.

use std::path::{Path, PathBuf};

use millstream_io::{Scalar, Settings, files, limits, same_word, whole_number};
use millstream_isa::Format;
use toml::{Table, Value};

use crate::{
    AnyFormat, CacheBits, FAMILIES, MapError, Precision, Rule, RuleError, Runs, Scope, StateBits, TunedImage,
};

/// The keys that each version added, from version 1 on.
const KEYS: [&[&str]; 2] = [&["weights", "cache_bits", "state_bits", "rule"], &["image", "image_checksum"]];
const MAX_RULES: usize = 4096;
const MAX_PATTERN_BYTES: usize = 256;
const CHECKSUM_DIGITS: usize = 32;

impl Precision<AnyFormat> {
    /// Reads a map's file. An image that it names is looked for from the file's folder.
    pub fn read(path: &Path) -> Result<Self, millstream_io::Error> {
        let text = files::read_text(path, limits::SETTINGS_BYTES)?;
        let mut map = Self::read_toml(&text).map_err(|error| millstream_io::Error::file(path, error))?;
        if let Some(tuned) = &mut map.tuned {
            tuned.map = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        }
        Ok(map)
    }

    /// Reads a map of any version.
    pub fn read_toml(text: &str) -> Result<Self, MapError> {
        let bad = |problem| MapError::Setting { problem };
        let version = version_to_read(text);
        let mut map = Settings::parse(text, version as u64, &KEYS[..version].concat()).map_err(bad)?;
        let default = Precision::uniform(Format::W8);
        let read = Self {
            weights: AnyFormat::read(&mut map, "weights").map_err(bad)?.unwrap_or(default.weights.into()),
            cache: map.choice("cache_bits", &CacheBits::NAMED).map_err(bad)?.unwrap_or(default.cache),
            state: map.choice("state_bits", &StateBits::NAMED).map_err(bad)?.unwrap_or(default.state),
            rules: read_rules(&mut map)?,
            tuned: read_image(&mut map)?,
        };
        read.check_own_formats().map(|()| read)
    }
}

impl Precision {
    /// Reads a map of any version, which the device must be able to run.
    pub fn from_toml(text: &str) -> Result<Self, MapError> {
        Precision::read_toml(text)?.for_device()
    }

    /// The map as [`Self::from_toml`] reads it, in the oldest version that holds it.
    pub fn to_toml(&self) -> String {
        let mut text = match &self.tuned {
            None => "version = 1\n".to_owned(),
            Some(TunedImage { file, checksum, .. }) => format!(
                "version = 2\nimage = {}\nimage_checksum = \"{checksum}\"\n",
                Value::from(&*file.to_string_lossy())
            ),
        };
        text += &format!(
            "weights = \"{}\"\ncache_bits = {}\nstate_bits = {}\n",
            self.weights,
            self.cache.format().code_bits(),
            8 * self.state.bytes()
        );
        for Rule { scope, format } in &self.rules {
            text += &format!("\n[[rule]]\n{}\nformat = \"{format}\"\n", scope.conditions().join("\n"));
        }
        text
    }
}

/// The version that a map states, if this release has it, and otherwise the latest.
fn version_to_read(text: &str) -> usize {
    let table: Table = text.parse().unwrap_or_default();
    let stated = table.iter().find(|(key, _)| same_word(key, "version"));
    let stated = stated.and_then(|(_, version)| whole_number(version));
    stated.filter(|version| (1..=KEYS.len()).contains(version)).unwrap_or(KEYS.len())
}

fn read_image(map: &mut Settings) -> Result<Option<TunedImage>, MapError> {
    let bad = |problem| MapError::Setting { problem };
    let path = |value: &Value| value.as_str().filter(|name| !name.is_empty()).map(PathBuf::from);
    let digits = |value: &Value| {
        let digits = value.as_str()?.trim().to_ascii_lowercase();
        (digits.len() == CHECKSUM_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then_some(digits)
    };
    let file = map.read("image", "a file's name in quotes", path).map_err(bad)?;
    let must_be = format!("the {CHECKSUM_DIGITS} hexadecimal digits that `tune` wrote, in quotes");
    match (file, map.read("image_checksum", &must_be, digits).map_err(bad)?) {
        (Some(file), Some(checksum)) => Ok(Some(TunedImage { file, checksum, map: PathBuf::new() })),
        (None, None) => Ok(None),
        _ => Err(MapError::HalfAnImage),
    }
}

fn read_rules(map: &mut Settings) -> Result<Vec<Rule<AnyFormat>>, MapError> {
    let tables = |rules: &Value| rules.as_array()?.iter().map(|rule| rule.as_table().cloned()).collect();
    let tables = map.read("rule", "written as [[rule]] sections", tables);
    let tables: Vec<Table> = tables.map_err(|problem| MapError::Setting { problem })?.unwrap_or_default();
    if tables.len() > MAX_RULES {
        return Err(MapError::TooManyRules { count: tables.len(), most: MAX_RULES });
    }
    let numbered = |(table, number)| read_rule(table).map_err(|source| MapError::BadRule { number, source });
    tables.into_iter().zip(1..).map(numbered).collect()
}

fn read_rule(table: Table) -> Result<Rule<AnyFormat>, RuleError> {
    let bad = |problem| RuleError::Setting { problem };
    let mut rule = Settings::new(table, &["family", "layers", "tensor", "tokens", "format"]).map_err(bad)?;
    let pattern = |value: &Value| {
        let text = value.as_str()?.trim();
        (1..=MAX_PATTERN_BYTES).contains(&text.len()).then(|| text.to_owned())
    };
    let family = rule.choice("family", &FAMILIES.map(|(name, _)| (name, name))).map_err(bad)?;
    let layers =
        rule.read("layers", "layers from 0, such as \"0-3, 7\" or [0, 1, 7]", read_runs).map_err(bad)?;
    let tokens = rule.read("tokens", "runs of token ids, such as \"0-4095\"", read_runs).map_err(bad)?;
    let must_be = format!("a name in quotes, of at most {MAX_PATTERN_BYTES} bytes");
    let tensor = rule.read("tensor", &must_be, pattern).map_err(bad)?;
    let scope = Scope { family: family.map(str::to_owned), layers, tensor, tokens: tokens.map(Runs::joined) };
    if scope == Scope::default() {
        return Err(RuleError::NoCondition);
    }
    let format = AnyFormat::read(&mut rule, "format").map_err(bad)?.ok_or(RuleError::NoFormat)?;
    Ok(Rule { scope, format })
}

fn read_runs(value: &Value) -> Option<Runs> {
    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    Runs::parse(&parts.iter().map(Scalar::spelling).collect::<Option<Vec<_>>>()?.join(","))
}
