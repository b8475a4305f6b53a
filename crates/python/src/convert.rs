//! Python's values as Rust's, with errors that name the argument.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFrozenSet, PyMapping, PySet, PyString};
use serde_json::Value;

use crate::errors::InputError;

/// A value, and what the caller knows it as.
pub struct Argument<'py> {
    pub name: String,
    pub value: Bound<'py, PyAny>,
}

pub trait Convert: Sized {
    fn convert(argument: &Argument) -> PyResult<Self>;
}

impl<'py> Argument<'py> {
    pub fn new(name: impl Into<String>, value: &Bound<'py, PyAny>) -> Self {
        Self { name: name.into(), value: value.clone() }
    }

    pub fn get<T: Convert>(&self) -> PyResult<T> {
        T::convert(self)
    }

    pub fn wrong_type(&self, expected: &str) -> PyErr {
        match self.value.get_type().name() {
            Ok(found) => PyTypeError::new_err(format!("`{}` must be {expected}, not {found}", self.name)),
            Err(error) => error,
        }
    }

    pub fn wrong_value(&self, expected: impl Display) -> PyErr {
        InputError::new_err(format!("`{}` is {:?}, but must be {expected}", self.name, self.value))
    }

    pub fn is_text(&self) -> bool {
        self.value.is_instance_of::<PyString>()
    }

    pub fn is_path(&self) -> bool {
        self.is_text() || self.value.hasattr("__fspath__").unwrap_or(false)
    }

    pub fn is_mapping(&self) -> bool {
        self.value.cast::<PyMapping>().is_ok()
    }

    /// The items of a list, an array or any other iterable that has an order and is not text.
    pub fn items(&self, expected: &str) -> PyResult<Vec<Self>> {
        let value = &self.value;
        let is_bytes = value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>();
        let is_set = value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>();
        let items =
            value.try_iter().ok().filter(|_| !(self.is_text() || self.is_mapping() || is_bytes || is_set));
        let items = items.ok_or_else(|| self.wrong_type(expected))?;
        items
            .enumerate()
            .map(|(index, item)| Ok(Self::new(format!("{}[{index}]", self.name), &item?)))
            .collect()
    }

    /// The entries of a mapping whose keys are text.
    pub fn entries(&self) -> PyResult<Vec<(String, Self)>> {
        let mapping = self.value.cast::<PyMapping>().map_err(|_| self.wrong_type("a dict"))?;
        let entry = |key: Bound<'py, PyAny>| {
            let text: String =
                key.extract().map_err(|_| self.wrong_value("a dict whose keys are strings"))?;
            Ok((text, Self::new(format!("{}[{key:?}]", self.name), &mapping.get_item(&key)?)))
        };
        mapping.keys()?.iter().map(entry).collect()
    }

    /// One of a few values, by its word in any letter case.
    pub fn one_of<T: Copy>(&self, choices: &[T], word: fn(T) -> &'static str) -> PyResult<T> {
        let given: String = self.get()?;
        choices.iter().copied().find(|&choice| word(choice).eq_ignore_ascii_case(&given)).ok_or_else(|| {
            self.wrong_value(format_args!(
                "one of {}",
                Vec::from_iter(choices.iter().copied().map(word)).join(", ")
            ))
        })
    }

    /// Python would take `True` for 1.
    fn number<T: FromPyObjectOwned<'py>>(&self, expected: &str) -> PyResult<T> {
        let number = self.value.extract().ok().filter(|_| !self.value.is_instance_of::<PyBool>());
        number.ok_or_else(|| self.wrong_type(expected))
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Convert for $type {
            fn convert(argument: &Argument) -> PyResult<Self> {
                let out_of_range = || argument.wrong_value(format_args!("from {} to {}", Self::MIN, Self::MAX));
                match argument.number::<i128>("an integer") {
                    Ok(number) => number.try_into().map_err(|_| out_of_range()),
                    Err(_) if argument.value.is_exact_instance_of::<pyo3::types::PyInt>() => Err(out_of_range()),
                    Err(error) => Err(error),
                }
            }
        }
    )*};
}

integers!(u32, u64, usize, i64);

impl Convert for f64 {
    fn convert(argument: &Argument) -> PyResult<Self> {
        argument.number("a number")
    }
}

impl Convert for f32 {
    fn convert(argument: &Argument) -> PyResult<Self> {
        argument.number("a number")
    }
}

impl Convert for bool {
    fn convert(argument: &Argument) -> PyResult<Self> {
        argument.value.extract().map_err(|_| argument.wrong_type("True or False"))
    }
}

impl Convert for String {
    fn convert(argument: &Argument) -> PyResult<Self> {
        if argument.is_text() { argument.value.extract() } else { Err(argument.wrong_type("a string")) }
    }
}

impl Convert for PathBuf {
    fn convert(argument: &Argument) -> PyResult<Self> {
        if argument.is_path() {
            argument.value.extract()
        } else {
            Err(argument.wrong_type("a string or a path"))
        }
    }
}

impl Convert for Duration {
    fn convert(argument: &Argument) -> PyResult<Self> {
        let time = Self::try_from_secs_f64(argument.get()?).ok().filter(|time| !time.is_zero());
        time.ok_or_else(|| argument.wrong_value("a positive number of seconds"))
    }
}

impl<T: Convert> Convert for Vec<T> {
    fn convert(argument: &Argument) -> PyResult<Self> {
        argument.items("a list")?.iter().map(Argument::get).collect()
    }
}

impl<A: Convert, B: Convert> Convert for (A, B) {
    fn convert(argument: &Argument) -> PyResult<Self> {
        match &argument.items("a pair")?[..] {
            [first, second] => Ok((first.get()?, second.get()?)),
            _ => Err(argument.wrong_value("a pair")),
        }
    }
}

impl Convert for Range<u64> {
    fn convert(argument: &Argument) -> PyResult<Self> {
        let (first, end) = argument.get()?;
        if first < end { Ok(first..end) } else { Err(argument.wrong_value("two rising numbers")) }
    }
}

/// Whatever `json.dumps` takes, and NumPy's arrays and scalars.
impl Convert for Value {
    fn convert(argument: &Argument) -> PyResult<Self> {
        let py = argument.value.py();
        let options = PyDict::new(py);
        options.set_item("allow_nan", false)?;
        options.set_item("default", py.import("operator")?.call_method1("methodcaller", ("tolist",))?)?;
        let refusal = || {
            PyTypeError::new_err(format!(
                "`{}` must be made of valid strings, finite numbers, lists and dicts",
                argument.name
            ))
        };
        match py.import("json")?.call_method("dumps", (&argument.value,), Some(&options)) {
            Ok(text) => serde_json::from_str(text.extract()?).map_err(|_| refusal()),
            Err(error) if error.is_instance_of::<PyException>(py) => Err(refusal()),
            Err(interruption) => Err(interruption),
        }
    }
}

/// What a flag that may be repeated takes: a list, or one string or path alone.
pub struct Several<T>(pub Vec<T>);

impl<T: Convert> Convert for Several<T> {
    fn convert(argument: &Argument) -> PyResult<Self> {
        Ok(Self(if argument.is_path() { vec![argument.get()?] } else { argument.get()? }))
    }
}

/// A value as it is typed after a flag: a name, a path or a number.
pub struct Word(pub String);

impl Convert for Word {
    fn convert(argument: &Argument) -> PyResult<Self> {
        if argument.is_path() {
            let path = argument.get::<PathBuf>()?.into_os_string();
            return path.into_string().map(Self).map_err(|_| argument.wrong_value("UTF-8"));
        }
        match argument.get() {
            Ok(scalar @ (Value::Bool(_) | Value::Number(_))) => Ok(Self(scalar.to_string())),
            _ => Err(argument.wrong_type("a string, a path or a finite number")),
        }
    }
}

/// `KEY=VALUE`s, as such or as a dict.
pub struct Settings(pub Vec<String>);

impl Convert for Settings {
    fn convert(argument: &Argument) -> PyResult<Self> {
        keyed(argument, |value| Ok(value.get::<Word>()?.0)).map(Self)
    }
}

/// `KEY=V1,V2`s, as such or as a dict of lists. A tuple among the values is `V+W`.
pub struct Axes(pub Vec<String>);

impl Convert for Axes {
    fn convert(argument: &Argument) -> PyResult<Self> {
        keyed(argument, |values| joined(values, &[",", "+"])).map(Self)
    }
}

fn keyed(argument: &Argument, spell: impl Fn(&Argument) -> PyResult<String>) -> PyResult<Vec<String>> {
    if argument.is_mapping() {
        return argument
            .entries()?
            .iter()
            .map(|(key, value)| Ok(format!("{key}={}", spell(value)?)))
            .collect();
    }
    let strings = argument.get::<Several<String>>();
    Ok(strings.map_err(|_| argument.wrong_type("a dict, or strings of the form KEY=VALUE"))?.0)
}

/// A word, or lists of them, with a separator for each level of nesting.
fn joined(argument: &Argument, separators: &[&str]) -> PyResult<String> {
    match (separators.split_first(), argument.items("a list")) {
        (Some((separator, inner)), Ok(items)) => {
            Ok(items.iter().map(|item| joined(item, inner)).collect::<PyResult<Vec<_>>>()?.join(separator))
        }
        _ => Ok(argument.get::<Word>()?.0),
    }
}

/// An address, a format, the inputs of a row, and a file of weights.
pub struct Matrix(pub u64, pub String, pub usize, pub PathBuf);

impl Convert for Matrix {
    fn convert(argument: &Argument) -> PyResult<Self> {
        const MUST_BE: &str = "an address, a format, a number of inputs and a file";
        match &argument.items(MUST_BE)?[..] {
            [address, format, inputs, file] => {
                Ok(Self(address.get()?, format.get()?, inputs.get()?, file.get()?))
            }
            _ => Err(argument.wrong_value(MUST_BE)),
        }
    }
}
