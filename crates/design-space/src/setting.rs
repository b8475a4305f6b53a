//! The settings that move a design.

use millstream_image::Recurrence;
use millstream_io::{ErrorKind, Failure, same_word, size};
use millstream_isa::machine::{Key, MEMORY_TYPE_KEY, MachineError, MemoryType};
use millstream_quantize::Precision;
use serde_json::Value;

/// A value for one key.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is named for its key")]
pub enum Setting {
    Machine(&'static Key, u64),
    Memory(MemoryType),
    /// With the name that it was given by.
    Precision(String, Precision),
    Recurrence(Recurrence),
    Chunk(usize),
    /// Room for so many positions, with the decode step at the last.
    Context(usize),
    Position(usize),
    Prefill(usize),
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Finds a format or a map by its name.
pub type FindPrecision<'a> = &'a dyn Fn(&str) -> Result<Precision, Cause>;

/// A setting, or an axis of them, that cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum SettingError {
    #[error("the `{option}` option {text}: {source}")]
    InOption { option: &'static str, text: String, source: Box<Self> },
    #[error("it should be KEY=VALUE, such as vector.lanes=64")]
    NoSetting,
    #[error("it should be KEY=V1,V2, such as vector.lanes=32,64")]
    NoAxis,
    #[error("{0}; and besides those precision, recurrence, chunk, context, position and prefill")]
    UnknownKey(#[source] MachineError),
    #[error(transparent)]
    Machine(#[from] MachineError),
    #[error(transparent)]
    Precision(Cause),
    #[error("`recurrence` is `{0}`, but must be stepwise or chunked")]
    Recurrence(String),
    #[error("`{key}` is `{value}`, but must be a whole number from {least}")]
    Count { key: String, value: String, least: usize },
    #[error("this changes the work and not the machine; give the `{0}` option")]
    OfWork(&'static str),
    #[error("{0} is given twice; keep one")]
    Repeated(String),
    #[error("`{0}` looks like the end of a number; commas part values, so write 1000 or 1_000")]
    Thousands(String),
    #[error("`{value}` should have one value, or one for each of the {keys} keys")]
    Parts { value: String, keys: usize },
}

impl SettingError {
    pub(crate) fn in_option(self, option: &'static str, text: &str) -> Self {
        Self::InOption { option, text: text.to_owned(), source: Box::new(self) }
    }
}

impl Failure for SettingError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}

impl Setting {
    /// A machine's value that is out of range is refused only later.
    pub(crate) fn parse(key: &str, value: &str, find: FindPrecision) -> Result<Self, SettingError> {
        let key = key.trim().to_ascii_lowercase();
        let value = value.trim();
        let count = |least: usize| {
            let number = size::<usize>(value).filter(|&number| number >= least);
            number.ok_or_else(|| SettingError::Count { key: key.clone(), value: value.to_owned(), least })
        };
        match key.as_str() {
            "precision" => {
                let map = find(value).map_err(SettingError::Precision)?;
                let is_plain = map.weights.name().eq_ignore_ascii_case(value);
                Ok(Self::Precision(if is_plain { map.to_string() } else { value.to_owned() }, map))
            }
            "recurrence" => {
                let found = Recurrence::ALL.into_iter().find(|form| form.name().eq_ignore_ascii_case(value));
                found.map(Self::Recurrence).ok_or_else(|| SettingError::Recurrence(value.to_owned()))
            }
            "chunk" => count(1).map(Self::Chunk),
            "context" => count(1).map(Self::Context),
            "position" => count(0).map(Self::Position),
            "prefill" => count(1).map(Self::Prefill),
            name if same_word(name, MEMORY_TYPE_KEY) => Ok(Self::Memory(MemoryType::parse(value)?)),
            _ => {
                let key = Key::named(&key).map_err(SettingError::UnknownKey)?;
                Ok(Self::Machine(key, key.parse(value)?))
            }
        }
    }

    /// Reads the `KEY=VALUE`s of an option that changes the machine, or how a model is compiled for it.
    pub fn parse_all(
        option: &'static str,
        texts: &[String],
        find: FindPrecision,
    ) -> Result<Vec<Self>, SettingError> {
        let mut settings = Vec::new();
        for text in texts {
            let setting =
                Self::parse_beside(text, &settings, find).map_err(|error| error.in_option(option, text))?;
            settings.push(setting);
        }
        Ok(settings)
    }

    fn parse_beside(text: &str, others: &[Self], find: FindPrecision) -> Result<Self, SettingError> {
        let (key, value) = text.split_once('=').ok_or(SettingError::NoSetting)?;
        let setting = Self::parse(key, value, find)?;
        match &setting {
            Self::Context(_) | Self::Position(_) | Self::Prefill(_) => {
                return Err(SettingError::OfWork(setting.key()));
            }
            Self::Machine(key, value) => key.check(*value)?,
            Self::Memory(_) | Self::Precision(..) | Self::Recurrence(_) | Self::Chunk(_) => {}
        }
        if others.iter().any(|other| other.key() == setting.key()) {
            return Err(SettingError::Repeated(format!("`{}`", setting.key())));
        }
        Ok(setting)
    }

    /// Its key.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Machine(key, _) => key.name,
            Self::Memory(_) => MEMORY_TYPE_KEY,
            Self::Precision(..) => "precision",
            Self::Recurrence(_) => "recurrence",
            Self::Chunk(_) => "chunk",
            Self::Context(_) => "context",
            Self::Position(_) => "position",
            Self::Prefill(_) => "prefill",
        }
    }

    /// Whether it changes the machine, and not the work or how that is compiled.
    pub(crate) fn is_of_machine(&self) -> bool {
        matches!(self, Self::Machine(..) | Self::Memory(_))
    }

    /// What its values are put in order by: the number, or a memory's peak rate.
    pub(crate) fn size(&self) -> f64 {
        match self {
            Self::Memory(memory) => memory.peak_mb_per_s() as f64,
            _ => self.value().as_f64().unwrap_or(0.0),
        }
    }

    /// Its value: a number or a name.
    pub fn value(&self) -> Value {
        match self {
            Self::Machine(_, number) => (*number).into(),
            Self::Memory(memory) => memory.to_string().into(),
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
