//! Keys: the names by which files, settings and stored formats know a machine's fields.

use std::fmt::{self, Display};

use millstream_io::{Scalar, same_word, size, switch};

use self::Allowed::{Between, Multiple, PowerOfTwo, Switch};
use super::{KEYS, Machine, MachineError};

/// The values that a key may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowed {
    /// Any whole number between these, both included.
    Between(u64, u64),
    /// A power of two between these.
    PowerOfTwo(u64, u64),
    /// A multiple of the first, up to the second.
    Multiple(u64, u64),
    /// 0 for off or 1 for on.
    Switch,
}

impl Allowed {
    /// Whether a key may take this value.
    pub fn contains(self, value: u64) -> bool {
        match self {
            Between(least, most) => (least..=most).contains(&value),
            PowerOfTwo(least, most) => (least..=most).contains(&value) && value.is_power_of_two(),
            Multiple(unit, most) => (unit..=most).contains(&value) && value.is_multiple_of(unit),
            Switch => value <= 1,
        }
    }
}

impl Display for Allowed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Between(least, most) if least == most => write!(formatter, "{least}"),
            Between(least, most) => write!(formatter, "a whole number from {least} to {most}"),
            PowerOfTwo(least, most) => write!(formatter, "a power of two from {least} to {most}"),
            Multiple(unit, most) => write!(formatter, "a multiple of {unit} from {unit} to {most}"),
            Switch => write!(formatter, "0 or 1, or off or on"),
        }
    }
}

/// What a key describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The file itself.
    File,
    /// The [`Core`](super::Core).
    Core,
    /// The [`Platform`](super::Platform).
    Platform,
    /// One of the [`Experiments`](super::Experiments).
    Experiment,
}

impl Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::File => "file",
            Self::Core => "core",
            Self::Platform => "platform",
            Self::Experiment => "experiment",
        })
    }
}

/// One key of the description.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// Its name, with its section.
    pub name: &'static str,
    /// What it means.
    pub meaning: &'static str,
    /// What it describes.
    pub part: Part,
    /// Its range.
    pub allowed: Allowed,
    /// Reads it from a machine. A switch is 0 or 1.
    pub get: fn(&Machine) -> u64,
    pub(super) store: fn(&mut Machine, u64),
}

impl Key {
    /// The key with this name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self, MachineError> {
        KEYS.iter().find(|key| same_word(key.name, name)).ok_or_else(|| MachineError::UnknownKey(name.into()))
    }

    /// Reads a value for it, which may still be out of range.
    pub fn parse(&self, text: &str) -> Result<u64, MachineError> {
        self.number(text).ok_or_else(|| self.refusal(format!("{text:?}")))
    }

    /// Its value in a stored machine that lacks it.
    pub fn default_value(&self) -> u64 {
        (self.get)(&Machine::default())
    }

    pub(super) fn number(&self, value: &(impl Scalar + ?Sized)) -> Option<u64> {
        size(value).or_else(|| switch(value).filter(|_| self.allowed == Switch).map(u64::from))
    }

    /// Refuses a value that is out of its range.
    pub fn check(&self, value: u64) -> Result<(), MachineError> {
        if self.allowed.contains(value) { Ok(()) } else { Err(self.refusal(value.to_string())) }
    }

    pub(super) fn set(&self, machine: &mut Machine, value: u64) -> Result<(), MachineError> {
        self.check(value)?;
        (self.store)(machine, value);
        Ok(())
    }

    fn refusal(&self, value: String) -> MachineError {
        MachineError::OutOfRange { key: self.name, value, allowed: self.allowed }
    }
}

/// The type of a field that a key gives as a number.
pub(super) trait Numbered: Copy {
    fn number(self) -> u64;
    /// The number is in the key's range.
    fn from_number(number: u64) -> Self;
}

impl Numbered for u64 {
    fn number(self) -> u64 {
        self
    }

    fn from_number(number: u64) -> Self {
        number
    }
}

impl Numbered for bool {
    fn number(self) -> u64 {
        self.into()
    }

    fn from_number(number: u64) -> Self {
        number != 0
    }
}
