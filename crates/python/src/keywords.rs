//! A call's keyword arguments, taken one by one so that any left over can be refused.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{Argument, Convert, Several};

pub struct Keywords<'py> {
    given: Bound<'py, PyDict>,
    known: Vec<&'static str>,
}

impl<'a, 'py> FromPyObject<'a, 'py> for Keywords<'py> {
    type Error = PyErr;

    fn extract(given: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { given: given.cast::<PyDict>()?.to_owned(), known: Vec::new() })
    }
}

impl<'py> Keywords<'py> {
    /// One that has no default.
    pub fn required(&mut self, name: &'static str) -> PyResult<Argument<'py>> {
        self.known.push(name);
        Ok(Argument::new(name, &self.given.as_any().get_item(name)?))
    }

    pub fn need<T: Convert>(&mut self, name: &'static str) -> PyResult<T> {
        self.required(name)?.get()
    }

    /// A keyword that is `None` counts as left out.
    pub fn argument(&mut self, name: &'static str) -> PyResult<Option<Argument<'py>>> {
        if !self.known.contains(&name) {
            self.known.push(name);
        }
        Ok(self
            .given
            .get_item(name)?
            .filter(|value| !value.is_none())
            .map(|value| Argument::new(name, &value)))
    }

    pub fn take<T: Convert>(&mut self, name: &'static str) -> PyResult<Option<T>> {
        self.argument(name)?.as_ref().map(Argument::get).transpose()
    }

    /// Sets a part of a request if its keyword is given.
    pub fn set<R, T: Convert>(&mut self, request: R, name: &'static str, set: fn(R, T) -> R) -> PyResult<R> {
        Ok(self.take(name)?.into_iter().fold(request, set))
    }

    /// Adds each item of a keyword that takes one or a list, as a flag that may be repeated does.
    pub fn each<R, T: Convert>(&mut self, request: R, name: &'static str, add: fn(R, T) -> R) -> PyResult<R> {
        let Some(argument) = self.argument(name)? else { return Ok(request) };
        match argument.get()? {
            Several(items) if items.is_empty() => Err(argument.wrong_value("one item or more, or left out")),
            Several(items) => Ok(items.into_iter().fold(request, add)),
        }
    }

    /// Refuses any keyword that has not been asked for.
    pub fn finish(self) -> PyResult<()> {
        match self
            .given
            .keys()
            .iter()
            .find(|key| !self.known.iter().any(|name| key.eq(name).unwrap_or(false)))
        {
            Some(unknown) => Err(PyTypeError::new_err(format!(
                "unexpected keyword argument {unknown:?}; the arguments are {}",
                self.known.join(", ")
            ))),
            None => Ok(()),
        }
    }
}
