//! One point of the design space, and the settings that move it.

use millstream_compiler::Options;
use millstream_image::Recurrence;
use millstream_io::whole_number;
use millstream_isa::machine::Key;
use millstream_quantize::Precision;
use serde_json::Value;

/// A machine, a way to compile for it, and the work that it is judged by.
#[derive(Clone, Debug, PartialEq)]
pub struct Design {
    /// The machine and the rest of what shapes the programs.
    pub options: Options,
    /// Of the decode step.
    pub position: usize,
    /// Tokens in the prompt; by default 256, or as many as the context holds.
    pub prefill: Option<usize>,
}

/// A value for one key.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is named for its key")]
pub enum Setting {
    Machine(&'static Key, u64),
    /// With the name that it was given by.
    Precision(String, Precision),
    Recurrence(Recurrence),
    Chunk(usize),
    /// Room for so many positions, with the decode step at the last.
    Context(usize),
    Position(usize),
    Prefill(usize),
}

const OTHER_KEYS: &str = "precision, recurrence, chunk, context, position and prefill";

impl Setting {
    /// `precision` finds a format or a map by name. A machine's value that is out of range is refused only later.
    pub fn parse(
        key: &str,
        value: &str,
        precision: &dyn Fn(&str) -> Result<Precision, String>,
    ) -> Result<Self, String> {
        let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
        let count = |least: usize| {
            whole_number::<usize>(value)
                .filter(|&number| number >= least)
                .ok_or_else(|| format!("`{key}` is `{value}`, but must be a whole number from {least}"))
        };
        match key.as_str() {
            "precision" => {
                let map = precision(value)?;
                let is_plain = map.weights.name().eq_ignore_ascii_case(value);
                Ok(Self::Precision(if is_plain { map.to_string() } else { value.to_owned() }, map))
            }
            "recurrence" => {
                let found = Recurrence::ALL.into_iter().find(|form| form.name().eq_ignore_ascii_case(value));
                found
                    .map(Self::Recurrence)
                    .ok_or_else(|| format!("`recurrence` is `{value}`, but must be stepwise or chunked"))
            }
            "chunk" => count(1).map(Self::Chunk),
            "context" => count(1).map(Self::Context),
            "position" => count(0).map(Self::Position),
            "prefill" => count(1).map(Self::Prefill),
            _ => {
                let key =
                    Key::named(&key).map_err(|error| format!("{error}; and besides those {OTHER_KEYS}"))?;
                key.parse(value).map(|number| Self::Machine(key, number)).map_err(|error| error.to_string())
            }
        }
    }

    /// Its key.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Machine(key, _) => key.name,
            Self::Precision(..) => "precision",
            Self::Recurrence(_) => "recurrence",
            Self::Chunk(_) => "chunk",
            Self::Context(_) => "context",
            Self::Position(_) => "position",
            Self::Prefill(_) => "prefill",
        }
    }

    /// Its value: a number or a name.
    pub fn value(&self) -> Value {
        match self {
            Self::Machine(_, number) => (*number).into(),
            Self::Precision(name, _) => name.as_str().into(),
            Self::Recurrence(form) => form.name().into(),
            Self::Chunk(count) | Self::Context(count) | Self::Position(count) | Self::Prefill(count) => {
                (*count).into()
            }
        }
    }
}

/// A value without the quotes of JSON.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl std::fmt::Display for Setting {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}={}", self.key(), plain(&self.value()))
    }
}

impl Design {
    /// The same with some settings. An error says why there is no such machine.
    pub fn with<'a>(&self, settings: impl IntoIterator<Item = &'a Setting>) -> Result<Self, String> {
        let (mut design, mut of_machine) = (self.clone(), Vec::new());
        for setting in settings {
            match setting {
                Setting::Machine(..) => of_machine.push(setting.to_string()),
                Setting::Precision(_, precision) => design.options.precision = precision.clone(),
                Setting::Recurrence(form) => design.options.recurrence = *form,
                Setting::Chunk(tokens) => design.options.chunk = Some(*tokens),
                Setting::Context(room) => (design.options.context, design.position) = (Some(*room), room - 1),
                Setting::Position(position) => design.position = *position,
                Setting::Prefill(tokens) => design.prefill = Some(*tokens),
            }
        }
        design.options.machine =
            self.options.machine.with_settings(&of_machine).map_err(|error| error.to_string())?;
        design.options.least_context = design.prefill.unwrap_or(0).max(design.position.saturating_add(1));
        Ok(design)
    }
}
