//! Keys: the names by which files, settings and stored formats know a machine's fields.

use std::fmt::{self, Display};

use millstream_io::{Scalar, in_unit, same_word, size, switch, whole_number};

use self::Allowed::{Between, Multiple, PowerOfTwo, Switch, Width};
use super::{KEYS, Machine, MachineError};

const RATE_UNITS: [(&str, u64); 3] = [("mb/s", 1), ("gb/s", 1_000), ("tb/s", 1_000_000)];
const CLOCK_UNITS: [(&str, u64); 2] = [("mhz", 1), ("ghz", 1_000)];

/// The values that a key may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowed {
    /// Any whole number between these, both included.
    Between(u64, u64),
    /// A power of two between these.
    PowerOfTwo(u64, u64),
    /// A multiple of the first, up to the second.
    Multiple(u64, u64),
    /// A width of hardware: a power of two from the first up to the second, or a multiple of that up to the third.
    Width(u64, u64, u64),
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
            Width(least, unit, most) => {
                PowerOfTwo(least, unit).contains(value) || Multiple(unit, most).contains(value)
            }
            Switch => value <= 1,
        }
    }

    /// A value, or the most that is allowed if that is less.
    pub fn at_most(self, value: u64) -> u64 {
        match self {
            Between(_, most) | PowerOfTwo(_, most) | Multiple(_, most) | Width(_, _, most) => value.min(most),
            Switch => value.min(1),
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
            Width(least, unit, most) => {
                write!(
                    formatter,
                    "a power of two from {least} to {unit}, or a multiple of {unit} up to {most}"
                )
            }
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
        self.number(text).ok_or_else(|| {
            MachineError::Text(format!("`{}` is {text:?}, but must be {}", self.name, self.forms()))
        })
    }

    /// Its value in a stored machine that lacks it.
    pub fn default_value(&self) -> u64 {
        (self.get)(&Machine::default())
    }

    /// What it takes, with the units that a number may have.
    pub(super) fn forms(&self) -> String {
        let units = match self.name {
            name if name.ends_with("_mb_per_s") => ", with no unit or in GB/s or TB/s",
            name if name.ends_with("_mhz") => ", with no unit or in GHz",
            name if name.ends_with("_ns") || name.ends_with("_ps") => ", with no unit",
            _ => "",
        };
        format!("{}{units}", self.allowed)
    }

    pub(super) fn number(&self, value: &(impl Scalar + ?Sized)) -> Option<u64> {
        match self.name {
            _ if self.allowed == Switch => whole_number(value).or_else(|| switch(value).map(u64::from)),
            name if name.ends_with("_mb_per_s") => in_unit(value, &RATE_UNITS),
            name if name.ends_with("_mhz") => in_unit(value, &CLOCK_UNITS),
            name if name.ends_with("_ns") || name.ends_with("_ps") => whole_number(value),
            _ => size(value),
        }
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
