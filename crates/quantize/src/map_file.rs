//! Precision maps as TOML.

use millstream_io::{Scalar, Settings};
use millstream_isa::Format;
use toml::Value;

use crate::{CacheBits, FAMILIES, Precision, Rule, Runs, Scope, StateBits};

/// The version of the format that this release writes.
const MAP_VERSION: u64 = 1;
const MAX_RULES: usize = 4096;
const MAX_PATTERN_BYTES: usize = 256;

impl Precision {
    /// Reads a map. An error names the key and the remedy.
    pub fn from_toml(text: &str) -> Result<Self, String> {
        let mut map = Settings::parse(text, MAP_VERSION, &["weights", "cache_bits", "state_bits", "rule"])?;
        let tables = |rules: &Value| rules.as_array()?.iter().map(|rule| rule.as_table().cloned()).collect();
        let tables: Vec<toml::Table> =
            map.read("rule", "written as [[rule]] sections", tables)?.unwrap_or_default();
        if tables.len() > MAX_RULES {
            return Err(format!(
                "there are {} rules, but the limit is {MAX_RULES}; merge some",
                tables.len()
            ));
        }
        let numbered = |(table, number)| read_rule(table).map_err(|error| format!("rule {number}: {error}"));
        let default = Self::uniform(read_format(&mut map, "weights")?.unwrap_or(Format::W8));
        Ok(Self {
            cache: map.choice("cache_bits", &CacheBits::NAMED)?.unwrap_or(default.cache),
            state: map.choice("state_bits", &StateBits::NAMED)?.unwrap_or(default.state),
            rules: tables.into_iter().zip(1..).map(numbered).collect::<Result<_, _>>()?,
            ..default
        })
    }

    /// The map as [`Self::from_toml`] reads it.
    pub fn to_toml(&self) -> String {
        let mut text = format!(
            "version = {MAP_VERSION}\nweights = \"{}\"\ncache_bits = {}\nstate_bits = {}\n",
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

fn read_format(settings: &mut Settings, key: &str) -> Result<Option<Format>, String> {
    settings.choice(key, &Precision::WEIGHT_FORMATS.map(|format| (format.name(), format)))
}

fn read_rule(table: toml::Table) -> Result<Rule, String> {
    let mut rule = Settings::new(table, &["family", "layers", "tensor", "tokens", "format"])?;
    let pattern = |value: &Value| {
        value
            .as_str()
            .map(str::trim)
            .filter(|text| (1..=MAX_PATTERN_BYTES).contains(&text.len()))
            .map(str::to_owned)
    };
    let scope = Scope {
        family: rule.choice("family", &FAMILIES.map(|(name, _)| (name, name)))?.map(str::to_owned),
        layers: rule.read("layers", "layers from 0, such as \"0-3, 7\" or [0, 1, 7]", read_runs)?,
        tokens: rule.read("tokens", "runs of token ids, such as \"0-4095\"", read_runs)?.map(Runs::joined),
        tensor: rule.read(
            "tensor",
            &format!("a name in quotes, of at most {MAX_PATTERN_BYTES} bytes"),
            pattern,
        )?,
    };
    if scope == Scope::default() {
        return Err("it names no matrices; give `family`, `layers`, `tensor` or `tokens`".to_owned());
    }
    let format =
        read_format(&mut rule, "format")?.ok_or("`format` is missing; add one such as format = \"w6\"")?;
    Ok(Rule { scope, format })
}

fn read_runs(value: &Value) -> Option<Runs> {
    let parts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    Runs::parse(&parts.iter().map(Scalar::spelling).collect::<Option<Vec<_>>>()?.join(","))
}
