//! A result of the library as plain data, from which `millstream.results` makes its objects.

use std::fmt::Display;

use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::exception;

#[derive(IntoPyObject)]
pub struct Outcome {
    /// What the command line prints.
    text: String,
    /// What it prints with `--json`.
    json: String,
    /// Why it would not exit with 0.
    failure: Option<PyErr>,
}

impl Outcome {
    pub fn of(result: &(impl Serialize + Display)) -> Self {
        Self::with_text(result, result)
    }

    pub fn with_text(result: &impl Serialize, text: impl Display) -> Self {
        let json = serde_json::to_string(result).expect("the library's results serialize");
        Self { text: text.to_string(), json, failure: None }
    }

    pub fn checked(self, check: millstream::Result) -> Self {
        Self { failure: check.err().map(exception), ..self }
    }
}
